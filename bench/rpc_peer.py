#!/usr/bin/env python3
"""Times a small call and a large one in libtensor and in PyTorch's RPC, and prints a Markdown table or JSON lines.

The two take turns for several rounds, each as two processes with their default options. A time is the median over the
rounds of each round's median call. PyTorch's RPC listens on every interface, so this script first moves to a network
namespace of its own.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from distributed_peer import FLOATS_IN_MIB, count
from peer import Row, median_ms, print_cells
from torch.distributed import rpc
from twins import Step, Variant


def isolate() -> None:
    """Starts this script again where loopback is the only interface, unless it is already."""
    if [name for _, name in socket.if_nameindex()] != ["lo"] and "TN_BENCH_ISOLATED" not in os.environ:
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        loopback = ["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]
        os.execvpe(
            unshare[0], [*unshare, *loopback, sys.executable, *sys.argv], os.environ | {"TN_BENCH_ISOLATED": "1"}
        )


def echo(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def drop(_: torch.Tensor) -> None:
    pass


def call(variant: Variant) -> Step:
    tensor = torch.ones(variant.batch)
    return lambda: rpc.rpc_sync("worker1", echo, (tensor,))


def transfer(variant: Variant) -> Step:
    tensor = torch.ones(variant.batch * FLOATS_IN_MIB)
    return lambda: rpc.rpc_sync("worker1", drop, (tensor,))


WORKLOADS = {"call": call, "transfer": transfer}


def pytorch_worker(rank: int, rows: list[Row], folder: Path) -> None:
    options = rpc.TensorPipeRpcBackendOptions(init_method=f"file://{folder / 'store'}")
    rpc.init_rpc(f"worker{rank}", rank=rank, world_size=2, rpc_backend_options=options)
    if rank == 0:
        times = {}
        for row in rows:
            variant = Variant(torch.device("cpu"), torch.float32, row["batch"], False, lambda same: same)
            times[row["name"]] = median_ms(WORKLOADS[row["name"]], variant, seconds=0, fewest=row["samples"])
        (folder / "times").write_text(json.dumps(times))
    rpc.shutdown()


def one_round(programs: Path, steps: int) -> list[Row]:
    command = [
        str(programs / "tensor-run"),
        "-n",
        "2",
        str(programs / "tensor-bench-rpc"),
        "--json",
        f"--steps={steps}",
    ]
    ours = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if ours.returncode:
        sys.exit(ours.returncode)
    small, large, plain = map(json.loads, ours.stdout.splitlines())
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(pytorch_worker, ([small, large], Path(folder)), 2)
        theirs = json.loads(Path(folder, "times").read_text())
    pairs = [
        (small, "PyTorch", theirs["call"]),
        (large, "PyTorch", theirs["transfer"]),
        (large, "plain ZeroMQ", plain["ms"]),
    ]
    return [{"name": row["name"], "ms": row["ms"], "peer": peer, "peer_ms": ms} for row, peer, ms in pairs]


def summary(rounds: tuple[Row, ...]) -> Row:
    ours, theirs = (statistics.median(row[key] for row in rounds) for key in ("ms", "peer_ms"))
    speed_ups = [row["peer_ms"] / row["ms"] for row in rounds]
    return rounds[0] | {"ms": ours, "peer_ms": theirs, "speed_up": theirs / ours, "rounds": speed_ups}


def print_table(rows: list[Row]) -> None:
    print(f"Median milliseconds a call, beside PyTorch {torch.__version__}.\n")
    print_cells("Workload", "libtensor", "Peer", "Its time", "Speed-up", "Its range")
    print_cells(*["---"] * 6)
    for row in rows:
        spread = f"{min(row['rounds']):.2f} to {max(row['rounds']):.2f}"
        ours, theirs = f"{row['ms']:.3g}", f"{row['peer_ms']:.3g}"
        print_cells(row["name"], ours, row["peer"], theirs, f"{row['speed_up']:.2f}", spread)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="their folder (default: %(default)s)")
    parser.add_argument("--steps", type=count, default=200, help="in each round (default: %(default)s)")
    parser.add_argument("--rounds", type=count, default=3, help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print an object a line")
    arguments = parser.parse_args()
    programs = arguments.programs.resolve()
    for name in ("tensor-run", "tensor-bench-rpc"):
        if not (programs / name).is_file():
            parser.error(f"{programs / name} is missing: build it, or name its folder with --programs")
    isolate()
    os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo", TP_SOCKET_IFNAME="lo")

    rounds = [one_round(programs, arguments.steps) for _ in range(arguments.rounds)]
    rows = [summary(each) for each in zip(*rounds, strict=True)]
    if arguments.json:
        print(*map(json.dumps, rows), sep="\n")
    else:
        print_table(rows)


if __name__ == "__main__":
    main()
