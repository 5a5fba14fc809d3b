#!/usr/bin/env python3
"""Times inference at batch 1 in libtensor and in ONNX Runtime, and prints a Markdown table or JSON lines.

Each model is exported once, with random weights: to .pt2, in its default and its decomposed form, and to ONNX. The two
runtimes must agree with PyTorch on its output. They then take turns, so that a noisy machine slows both alike.
It needs the packages in bench/requirements.txt.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from torch import Tensor, nn

WARM_UP_RUNS = 3
TOLERANCE = 1e-3  # of the output's scale
FORMS = ("default", "decomposed")

Example = tuple[nn.Module, tuple[Tensor, ...]]


def resnet(layer_type: str, depths: list[int], width: int) -> Example:
    sizes = [width, 2 * width, 4 * width, 8 * width]
    config = transformers.ResNetConfig(layer_type=layer_type, depths=depths, hidden_sizes=sizes, num_labels=1000)
    return image_classifier(config)


def image_classifier(config: transformers.PreTrainedConfig) -> Example:
    model = transformers.AutoModelForImageClassification.from_config(config)
    # One batch gives the norms real statistics. Without them, activations vanish or explode.
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0
    model.train()(torch.randn(2, 3, 224, 224))
    return model, (torch.randn(1, 3, 224, 224),)


def text_encoder(config: transformers.PreTrainedConfig, length: int) -> Example:
    tokens = torch.randint(config.vocab_size, (1, length))
    return transformers.AutoModel.from_config(config), (tokens, torch.ones_like(tokens))


MODELS: dict[str, Callable[[], Example]] = {
    "resnet18": lambda: resnet("basic", [2, 2, 2, 2], 64),
    "distilbert": lambda: text_encoder(transformers.DistilBertConfig(), 32),
    "resnet50": lambda: resnet("bottleneck", [3, 4, 6, 3], 256),
    "mobilenet_v2": lambda: image_classifier(transformers.MobileNetV2Config(num_labels=1000)),
    "vit": lambda: image_classifier(transformers.ViTConfig(num_labels=1000)),
}


class FirstOutput(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(*inputs)[0]


@dataclass(frozen=True)
class Exported:
    folder: Path

    @property
    def inputs(self) -> list[Path]:
        return sorted(self.folder.glob("input*.npy"))

    @property
    def expected(self) -> Path:
        return self.folder / "expected.npy"

    def check(self, runtime: str, output: np.ndarray) -> None:
        expected = np.load(self.expected)
        error = np.abs(output - expected).max() / np.abs(expected).max()
        if output.shape != expected.shape or not error <= TOLERANCE:
            sys.exit(f"{self.folder.name}: {runtime} is off by {error:.2g} of the output's scale")


def export(name: str, folder: Path) -> Exported:
    exported = Exported(folder)
    if exported.expected.exists():
        return exported
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model, inputs = MODELS[name]()
    model = FirstOutput(model).eval()
    program = torch.export.export(model, inputs)
    torch.export.save(program, folder / "default.pt2")
    torch.export.save(program.run_decompositions(), folder / "decomposed.pt2")
    torch.onnx.export(program, f=folder / "model.onnx", verbose=False)
    for index, tensor in enumerate(inputs):
        np.save(folder / f"input{index}.npy", tensor.numpy())
    np.save(exported.expected, model(*inputs).numpy())
    return exported


def run_tool(command: str, exported: Exported, form: str, arguments: argparse.Namespace, *options: str) -> str:
    files = [exported.folder / f"{form}.pt2", *exported.inputs]
    words = [arguments.tool.resolve(), command, "--threads", str(arguments.threads), *options, *files]
    finished = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    if finished.returncode != 0:
        sys.exit(finished.returncode)
    return finished.stdout


def time_libtensor(exported: Exported, form: str, arguments: argparse.Namespace) -> float:
    report = run_tool("bench", exported, form, arguments, "--runs", str(arguments.runs))
    return float(re.findall(r"^median +([0-9.]+) ms", report, re.MULTILINE)[0])


def time_onnx_runtime(exported: Exported, arguments: argparse.Namespace) -> float:
    """The session ends with the call, so its threads do not spin while libtensor runs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(exported.folder / "model.onnx", options, ["CPUExecutionProvider"])
    feed = {given.name: np.load(path) for given, path in zip(session.get_inputs(), exported.inputs, strict=True)}
    exported.check("ONNX Runtime", session.run(None, feed)[0])
    samples = []
    for _ in range(WARM_UP_RUNS + arguments.runs):
        start = time.perf_counter()
        session.run(None, feed)
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[WARM_UP_RUNS:]) * 1e3


def compare(exported: Exported, arguments: argparse.Namespace) -> dict[str, Any]:
    output = exported.folder / "output.npy"
    for form in FORMS:
        run_tool("run", exported, form, arguments, "--optimize", "--output", str(output))
        exported.check(f"libtensor's {form} form", np.load(output))
    rounds = [
        {form: time_libtensor(exported, form, arguments) for form in FORMS}
        | {"onnxruntime": time_onnx_runtime(exported, arguments)}
        for _ in range(arguments.rounds)
    ]
    ms = {column: statistics.median(times[column] for times in rounds) for column in rounds[0]}
    speed_up = {form: ms["onnxruntime"] / ms[form] for form in FORMS}
    return {"name": exported.folder.name, "threads": arguments.threads, "ms": ms, "speed_up": speed_up}


def print_cells(*cells: str) -> None:
    print("|", " | ".join(cell.rjust(12) for cell in cells), "|", flush=True)


def print_heading(threads: int) -> None:
    print(f"Median milliseconds at batch 1, on {threads} threads, beside ONNX Runtime {onnxruntime.__version__}.\n")
    heading = ["Model", "Default", "Decomposed", "ONNX Runtime", "Speed-up", "Decomposed"]
    print_cells(*heading)
    print_cells(*["---"] * len(heading))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)}; by default the first two")
    parser.add_argument("--tool", type=Path, default=Path("build/bin/tensor-model"), help="default: %(default)s")
    parser.add_argument("--threads", type=positive, default=torch.get_num_threads(), help="default: one for each core")
    parser.add_argument("--rounds", type=positive, default=5, help="turns of each runtime (default: %(default)s)")
    parser.add_argument("--runs", type=positive, default=50, help="in each turn (default: %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="export the models there, unless they are already")
    parser.add_argument("--json", action="store_true", help="print an object a line")
    arguments = parser.parse_args()
    if not arguments.tool.is_file():
        parser.error(f"{arguments.tool} is missing: build it, or name it with --tool")
    for name in set(arguments.names) - set(MODELS):
        parser.error(f"no model is named {name}; --help lists them")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    torch.set_grad_enabled(False)
    if not arguments.json:
        print_heading(arguments.threads)
    for name in arguments.names or list(MODELS)[:2]:
        with tempfile.TemporaryDirectory() as temporary:
            row = compare(export(name, (arguments.keep or Path(temporary)) / name), arguments)
        if arguments.json:
            print(json.dumps(row), flush=True)
        else:
            times, ratios = row["ms"].values(), row["speed_up"].values()
            print_cells(name, *(f"{ms:.2f}" for ms in times), *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
