#!/usr/bin/env python3
"""Times tensor-bench's workloads in libtensor and in PyTorch, and prints a Markdown table or JSON lines.

PyTorch uses its fused AdamW and, for images, channels-last tensors. Any option that is not listed here, such as
--dtype, --threads, --scale or --graph, goes to tensor-bench, and PyTorch follows it.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from twins import WORKLOADS, Step, Variant

Row = dict[str, Any]

WARM_UP_STEPS = 3
FEWEST_SAMPLES = 5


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


def median_ms(workload: Callable[[Variant], Step], variant: Variant, seconds: float, fewest: int) -> float:
    """Measures as tensor-bench does: each sample is one step, from an idle device until it has finished."""
    torch.manual_seed(0)
    # This name keeps the step's tensors alive while a graph holds their addresses.
    eager = workload(variant)
    step = captured(eager) if variant.graph else eager
    synchronize = torch.get_device_module(variant.device).synchronize
    warm_up(step)
    synchronize()
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e3


def add_pytorch_times(row: Row, arguments: argparse.Namespace) -> bool:
    """Runs what a row of tensor-bench describes. A form that fails is reported and left out."""
    torch.set_num_threads(row["threads"])
    forms = {"eager": lambda function: function} | ({"compiled": torch.compile} if arguments.compile else {})
    row["pytorch"] = torch.__version__
    row["pytorch_ms"] = {}
    for form, wrap in forms.items():
        variant = Variant(
            torch.device(arguments.device), getattr(torch, row["dtype"]), row["batch"], row["graph"], wrap
        )
        try:
            row["pytorch_ms"][form] = median_ms(WORKLOADS[row["name"]], variant, arguments.seconds, FEWEST_SAMPLES)
        except RuntimeError as error:
            print(f"PyTorch, {form}: {row['name']}: {error}", file=sys.stderr)
        if arguments.device == "cuda":
            torch.cuda.empty_cache()
    if row["pytorch_ms"]:
        row["speed_up"] = min(row["pytorch_ms"].values()) / row["ms"]
    return len(row["pytorch_ms"]) == len(forms)


def print_cells(*cells: str) -> None:
    print("|", " | ".join(cell.rjust(12) for cell in cells), "|", flush=True)


def print_heading(row: Row, forms: list[str]) -> None:
    manner = "as CUDA graphs" if row["graph"] else f"with {row['threads']} threads on the host"
    print(f"Median milliseconds a step on {row['device']}, {manner}, beside PyTorch {torch.__version__}.\n")
    heading = ["Workload", "Dtype", "libtensor", *(form.capitalize() for form in forms), "Speed-up"]
    print_cells(*heading)
    print_cells(*["---"] * len(heading))


def print_row(row: Row, forms: list[str]) -> None:
    times = [f"{row['pytorch_ms'][form]:.4f}" if form in row["pytorch_ms"] else "failed" for form in forms]
    speed_up = f"{row['speed_up']:.2f}" if row["pytorch_ms"] else "-"
    print_cells(row["name"], row["dtype"], f"{row['ms']:.4f}", *times, speed_up)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, usage="%(prog)s [OPTION...] [NAME...]", allow_abbrev=False)
    parser.add_argument("--bench", type=Path, default=Path("build/bin/tensor-bench"), help="default: %(default)s")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seconds", type=float, default=2, help="for each workload and column (default: 2)")
    parser.add_argument("--compile", action="store_true", help="time torch.compile too, and compare with the faster")
    parser.add_argument("--json", action="store_true", help="print tensor-bench's objects, with PyTorch's times added")
    arguments, rest = parser.parse_known_args()
    if not arguments.bench.is_file():
        parser.error(f"{arguments.bench} is missing: build it, or name it with --bench")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    return arguments, rest


def main() -> int:
    arguments, rest = parse_arguments()
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cudnn.benchmark = True

    command = [arguments.bench.resolve(), "--json", "--device", arguments.device, "--seconds", str(arguments.seconds)]
    ours = subprocess.run([*command, *rest], stdout=subprocess.PIPE, text=True, check=False)
    rows = [json.loads(line) for line in ours.stdout.splitlines()]
    forms = ["eager", "compiled"] if arguments.compile else ["eager"]
    if rows and not arguments.json:
        print_heading(rows[0], forms)
    complete = True
    for row in rows:
        complete &= add_pytorch_times(row, arguments)
        if arguments.json:
            print(json.dumps(row), flush=True)
        else:
            print_row(row, forms)
    return ours.returncode or int(not complete)


if __name__ == "__main__":
    sys.exit(main())
