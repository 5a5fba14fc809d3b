"""Runs both halves of the training guide, and checks that the names and links in the docs lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from libtensor import LIBRARY, ROOT
from safetensors.torch import load_file

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NAME = re.compile(r"\b(?:tn|TN)_\w+")


def page_name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def known_names():
    """The API's, and in capitals also the variables of the environment and of the build."""
    folders = [ROOT / name for name in ("src", "kernels", "tests", "cmake", "scripts", ".ci")]
    sources = [ROOT / "CMakeLists.txt", *(path for folder in folders for path in folder.rglob("*") if path.is_file())]
    others = {name for path in sources for name in NAME.findall(path.read_text(errors="replace")) if name.isupper()}
    return others | {name for header in (ROOT / "include").rglob("*.h") for name in NAME.findall(header.read_text())}


def is_known(name, known_names):
    """In a name such as tn_KIND_options, the capitals stand for any words. A final underscore may end a prefix."""
    pattern = re.sub(r"[A-Z]+", r"\\w+", name) if name.startswith("tn_") else name
    pattern += r"\w*" if name.endswith("_") else ""
    return name in known_names or any(re.fullmatch(pattern, known) for known in known_names)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_names_exist(page, known_names):
    assert [name for name in NAME.findall(page.read_text()) if not is_known(name, known_names)] == []


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL))
    assert [target for target in targets if not (page.parent / target).exists()] == []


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
