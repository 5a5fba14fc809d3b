#!/usr/bin/env python3
"""Times tensor-bench's workloads in libtensor and in PyTorch, and prints one Markdown table.

PyTorch runs eagerly, with its fused AdamW. On a GPU both sides also replay each step as a CUDA graph.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

Step = Callable[[], object]
Times = dict[str, float]

WARM_UP_STEPS = 3
FEWEST_SAMPLES = 5


@dataclass(frozen=True)
class Mode:
    device: torch.device
    graph: bool
    seconds: float


def chain(mode: Mode) -> Step:
    weight = torch.rand(8, device=mode.device, requires_grad=True)

    def step() -> object:
        value = weight
        for _ in range(500):
            value = (value + weight).tanh()
        return torch.autograd.grad(value.sum(), weight)

    return step


def training(layers: list[nn.Module], input_shape: tuple[int, ...], classes: int, mode: Mode) -> Step:
    model = nn.Sequential(*layers).to(mode.device)
    inputs = torch.randn(input_shape, device=mode.device)
    targets = torch.randint(classes, input_shape[:1], device=mode.device)
    if inputs.dim() == 4:
        model.to(memory_format=torch.channels_last)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True, capturable=mode.graph)

    def step() -> None:
        optimizer.zero_grad()
        functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()

    return step


def perceptron(*widths: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.ReLU(), nn.Linear(before, after)]
    return layers[1:]


def cnn(mode: Mode) -> Step:
    layers: list[nn.Module] = []
    for before, after in pairwise((1, 32, 64)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return training([*layers, nn.Flatten(), *perceptron(3136, 128, 10)], (128, 1, 28, 28), 10, mode)


def operation(function: Callable[..., object], operands: int, side: int, mode: Mode) -> Step:
    return functools.partial(function, *(torch.randn(side, side, device=mode.device) for _ in range(operands)))


WORKLOADS: dict[str, Callable[[Mode], Step]] = {
    "chain": chain,
    "mlp_tiny": lambda mode: training(perceptron(16, 64, 64, 4), (32, 16), 4, mode),
    "mlp": lambda mode: training(perceptron(784, 256, 128, 10), (128, 784), 10, mode),
    "cnn": cnn,
    "matmul": lambda mode: operation(torch.matmul, 2, 2048, mode),
    "add": lambda mode: operation(torch.add, 2, 4096, mode),
    "gelu": lambda mode: operation(functional.gelu, 1, 4096, mode),
    "softmax": lambda mode: operation(lambda matrix: matrix.softmax(1), 1, 4096, mode),
    "sum_dim0": lambda mode: operation(lambda matrix: matrix.sum(0), 1, 4096, mode),
    "transpose": lambda mode: operation(lambda matrix: matrix.t().contiguous(), 1, 4096, mode),
}


def warm_up(step: Step) -> None:
    for _ in range(WARM_UP_STEPS):
        step()


def captured(step: Step) -> Step:
    """The replay of a step. PyTorch asks for a warm-up away from the default stream."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        warm_up(step)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    replay: Step = graph.replay
    return replay


def median_ms(name: str, mode: Mode) -> float:
    """Measures as tensor-bench does: each sample is one step, from an idle device until it has finished."""
    torch.manual_seed(0)
    # This name keeps the step's tensors alive while a graph holds their addresses.
    eager = WORKLOADS[name](mode)
    step = captured(eager) if mode.graph else eager
    synchronize = torch.get_device_module(mode.device).synchronize
    warm_up(step)
    synchronize()
    samples: list[float] = []
    end = time.perf_counter() + mode.seconds
    while len(samples) < FEWEST_SAMPLES or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e3


def time_pytorch(names: list[str], mode: Mode) -> Times:
    times = {}
    for name in names:
        try:
            times[name] = median_ms(name, mode)
        except RuntimeError as error:
            print(f"PyTorch: {name}: {error}", file=sys.stderr)
    return times


def time_libtensor(program: Path, names: list[str], mode: Mode) -> Times:
    """A workload that fails is left out; the program says why on standard error."""
    command = [str(program.resolve()), "--json", "--device", str(mode.device), "--seconds", str(mode.seconds)]
    command += ["--graph"] if mode.graph else []
    output = subprocess.run([*command, *names], stdout=subprocess.PIPE, text=True, check=False).stdout
    return {row["name"]: row["ms"] for row in map(json.loads, output.splitlines())}


def cells(name: str, ours: Times, theirs: Times) -> list[str]:
    speed_up = f"{theirs[name] / ours[name]:.2f}" if name in ours and name in theirs else "-"
    return [*(f"{times[name]:.4f}" if name in times else "failed" for times in (ours, theirs)), speed_up]


def print_table(names: list[str], results: dict[Mode, tuple[Times, Times]]) -> None:
    heading = ["Workload"]
    for mode in results:
        suffix = ", graph" if mode.graph else ""
        heading += [f"libtensor{suffix}", f"PyTorch{suffix}", "Speed-up"]
    rows = [[name, *(cell for pair in results.values() for cell in cells(name, *pair))] for name in names]
    for row in [heading, ["---"] * len(heading), *rows]:
        print("|", " | ".join(cell.rjust(max(9, len(title))) for cell, title in zip(row, heading, strict=True)), "|")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(WORKLOADS)}; the default is all")
    parser.add_argument("--bench", type=Path, default=Path("build/bin/tensor-bench"), help="default: %(default)s")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seconds", type=float, default=2, help="for each workload and column (default: 2)")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(WORKLOADS):
        parser.error(f"no workload is named {name}")
    if not arguments.bench.is_file():
        parser.error(f"{arguments.bench} is missing: build it, or name it with --bench")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    names = list(dict.fromkeys(arguments.names or WORKLOADS))
    on_gpu = arguments.device == "cuda"
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cudnn.benchmark = True

    graphs = (False, True) if on_gpu else (False,)
    modes = [Mode(torch.device(arguments.device), graph, arguments.seconds) for graph in graphs]
    results = {mode: (time_libtensor(arguments.bench, names, mode), time_pytorch(names, mode)) for mode in modes}

    machine = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    print(f"Median milliseconds a step in float32, on {machine}, beside PyTorch {torch.__version__}.")
    if on_gpu:
        print("On both sides TF32 is off for matrix products and on for convolutions, and cuDNN's plans are timed.")
    print()
    print_table(names, results)
    return 0 if all(len(times) == len(names) for pair in results.values() for times in pair) else 1


if __name__ == "__main__":
    sys.exit(main())
