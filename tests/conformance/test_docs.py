"""Runs both halves of the training guide, in Python and in C, and passes weights between them."""

import re
import subprocess
import sys
from pathlib import Path

import torch
from libtensor import LIBRARY, ROOT
from safetensors.torch import load_file


def guide_code(language, heading="A script, ported"):
    section = (ROOT / "docs/training.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL))


def accuracy(command, folder):
    output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(output.removeprefix("accuracy "))


def compiled(source, program):
    folder = Path(LIBRARY).parent
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}"]
    subprocess.run(["cc", *flags, "-xc", "-", "-ltensor", "-o", program], input=source, text=True, check=True)
    return [program]


def test_the_guides_programs_learn_the_same_task_and_share_weights(tmp_path):
    assert accuracy([sys.executable, "-c", guide_code("python")], tmp_path) > 0.95
    assert accuracy(compiled(guide_code("c"), tmp_path / "train"), tmp_path) > 0.95
    theirs, ours = torch.load(tmp_path / "model.pt"), load_file(tmp_path / "model.safetensors")
    assert {name: each.shape for name, each in ours.items()} == {name: each.shape for name, each in theirs.items()}

    # Without any training, the accuracy can only come from PyTorch's weights.
    start = guide_code("c", "Starting from PyTorch's weights") + "(void)optimizer;"
    source = guide_code("c").replace("< EPOCHS", "< 0").replace("double score", f"{{{start}}} double score")
    (tmp_path / "run.safetensors").unlink()
    assert accuracy(compiled(source, tmp_path / "start"), tmp_path) > 0.95


def test_the_guides_program_resumes_to_the_same_bits(tmp_path):
    source = guide_code("c")
    whole = compiled(source, tmp_path / "whole")
    accuracy(whole, tmp_path)
    expected = (tmp_path / "model.safetensors").read_bytes()
    (tmp_path / "run.safetensors").unlink()
    accuracy(compiled(source.replace("< EPOCHS", "< 2"), tmp_path / "part"), tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() != expected
    accuracy(whole, tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == expected
    # A run from the start would also have got there; this one does only if it loads the checkpoint.
    accuracy([tmp_path / "part"], tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == expected
