#!/usr/bin/env python3
"""Times an all-reduce and DDP steps on Gloo, in libtensor and in PyTorch, and prints a Markdown table or JSON lines.

The two take turns for several rounds, on loopback, with the same number of threads in each rank. A time is the median
over the rounds of each round's median step. The names are those of tensor-bench-distributed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from peer import Row, median_ms, print_cells
from torch import distributed, nn
from twins import WORKLOADS, Network, Step, Variant

FLOATS_IN_MIB = 2**18


def all_reduce(variant: Variant) -> Step:
    tensor = torch.zeros(variant.batch * FLOATS_IN_MIB)
    return lambda: distributed.all_reduce(tensor)


def replicated(network: Network) -> Network:
    """DDP in its fastest form: the gradients stay in their buckets, as libtensor's do."""
    module = nn.Module()
    module.parts = network.parts
    module.forward = lambda inputs: network.forward(inputs)  # a module here would become a child instead
    return Network(module, nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True))


def pytorch_rank(rank: int, ranks: int, rows: list[Row], folder: Path) -> None:
    """Runs what each row of tensor-bench-distributed describes. The ranks meet in a file, which opens no port."""
    torch.set_num_threads(rows[0]["threads"])
    distributed.init_process_group("gloo", f"file://{folder / 'store'}", world_size=ranks, rank=rank)
    times = []
    for row in rows:
        variant = Variant(torch.device("cpu"), torch.float32, row["batch"], False, lambda same: same, replicated)
        workload = all_reduce if row["name"] == "all_reduce" else WORKLOADS[row["name"]]
        times.append(median_ms(workload, variant, seconds=0, fewest=row["samples"]))
    if rank == 0:
        (folder / "times").write_text(json.dumps(times))
    distributed.destroy_process_group()


def one_round(arguments: argparse.Namespace) -> list[Row]:
    launcher, bench = arguments.programs / "tensor-run", arguments.programs / "tensor-bench-distributed"
    command = [launcher, "-n", str(arguments.ranks), bench, "--json", "--steps", str(arguments.steps), *arguments.names]
    ours = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if ours.returncode:
        sys.exit(ours.returncode)
    rows = [json.loads(line) for line in ours.stdout.splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(pytorch_rank, (arguments.ranks, rows, Path(folder)), arguments.ranks)
        times = json.loads(Path(folder, "times").read_text())
    return [row | {"pytorch_ms": ms} for row, ms in zip(rows, times, strict=True)]


def summary(rounds: tuple[Row, ...]) -> Row:
    ours, theirs = (statistics.median(row[key] for row in rounds) for key in ("ms", "pytorch_ms"))
    speed_ups = [row["pytorch_ms"] / row["ms"] for row in rounds]
    return {"name": rounds[0]["name"], "ms": ours, "pytorch_ms": theirs, "speed_up": theirs / ours, "rounds": speed_ups}


def print_table(rows: list[Row], arguments: argparse.Namespace) -> None:
    print(f"Median milliseconds a step on {arguments.ranks} ranks, beside PyTorch {torch.__version__}.\n")
    print_cells("Workload", "libtensor", "PyTorch", "Speed-up", "Its range")
    print_cells(*["---"] * 5)
    for row in rows:
        figures = (f"{row[key]:.2f}" for key in ("ms", "pytorch_ms", "speed_up"))
        print_cells(row["name"], *figures, f"{min(row['rounds']):.2f} to {max(row['rounds']):.2f}")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all_reduce mlp cnn")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="their folder (default: %(default)s)")
    parser.add_argument("--ranks", type=count, default=2, help="default: %(default)s")
    parser.add_argument("--threads", type=count, default=1, help="in each rank (default: %(default)s)")
    parser.add_argument("--steps", type=count, default=50, help="in each round (default: %(default)s)")
    parser.add_argument("--rounds", type=count, default=3, help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print an object a line")
    arguments = parser.parse_args()
    arguments.programs = arguments.programs.resolve()
    for name in ("tensor-run", "tensor-bench-distributed"):
        if not (arguments.programs / name).is_file():
            parser.error(f"{arguments.programs / name} is missing: build it, or name its folder with --programs")
    os.environ.update(OMP_NUM_THREADS=str(arguments.threads), GLOO_SOCKET_IFNAME="lo")

    rows = [summary(rounds) for rounds in zip(*(one_round(arguments) for _ in range(arguments.rounds)), strict=True)]
    if arguments.json:
        print(*map(json.dumps, rows), sep="\n")
    else:
        print_table(rows, arguments)


if __name__ == "__main__":
    main()
