#!/usr/bin/env python3
"""Looks for cliffs: times seeded random calls on the CPU, forward and backward, in libtensor and in PyTorch.

A cliff is a call of a millisecond or more that takes over 1.3 times PyTorch's time. Both sides run in this process on
the same buffers, through the conformance tests' bridge, whose own cost counts against libtensor. TN_LIBRARY names the
library, if it is not build/lib/libtensor.so. The exit status is 1 if there is a cliff, or if results
differ.
"""

import argparse
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

import torch
from sweep_cases import FAMILIES, Case
from torch.utils._pytree import tree_leaves

Step = Callable[[], object]

LEAST_MS = 1.0
WORST_RATIO = 1.3

bridge = runpy.run_path(str(Path(__file__).parents[1] / "tests/conformance/bridge.py"))["call"]


def describe(argument: object) -> str:
    if not isinstance(argument, torch.Tensor):
        return str(argument).replace(" ", "")
    order = "".join(map(str, argument.dim_order()))
    return "x".join(map(str, argument.shape)) + ("" if argument.is_contiguous() else f"@{order}")


def as_leaf(argument: object) -> object:
    if isinstance(argument, torch.Tensor) and argument.is_floating_point():
        return argument.detach().requires_grad_()
    return argument


def steps_of(case: Case, function: Callable[..., torch.Tensor | tuple[torch.Tensor, ...]]) -> dict[str, Step]:
    steps: dict[str, Step] = {"forward": partial(function, *case.arguments)}
    if case.has_gradient:
        arguments = [as_leaf(value) for value in case.arguments]
        leaves = [value for value in arguments if isinstance(value, torch.Tensor) and value.requires_grad]
        outputs = function(*arguments)
        output = outputs[0] if isinstance(outputs, tuple) else outputs
        weights = torch.empty_like(output).copy_(torch.rand(output.shape, generator=torch.Generator().manual_seed(0)))
        steps["backward"] = partial(torch.autograd.grad, output, leaves, weights, retain_graph=True)
    return steps


def best_times(steps: tuple[Step, Step], rounds: int) -> list[float]:
    """In milliseconds. The sides take turns, so that a slow spell of the machine falls on both."""
    best = [float("inf")] * len(steps)
    for _ in range(rounds):
        for side, step in enumerate(steps):
            for _ in range(3):
                start = time.perf_counter()
                step()
                best[side] = min(best[side], (time.perf_counter() - start) * 1e3)
    return best


def results_agree(ours: object, theirs: object) -> bool:
    """Within the rounding of long float32 sums, relative to the largest value. Ties make indices differ."""
    pairs = zip(tree_leaves(ours), tree_leaves(theirs), strict=True)
    return all(
        a.shape == b.shape
        and torch.allclose(a, b, rtol=0, atol=2e-3 * float(b.nan_to_num(0, 0, 0).abs().max()) + 1e-3, equal_nan=True)
        for a, b in pairs
        if b.is_floating_point()
    )


def is_cliff(ours: float, theirs: float) -> bool:
    return ours >= LEAST_MS and ours > WORST_RATIO * theirs


def sweep_family(name: str, arguments: argparse.Namespace) -> int:
    """Prints the family's cliffs and its summary, and returns their count."""
    speed_ups, cliffs = [], 0
    for index in range(arguments.cases):
        case = FAMILIES[name](Random(f"{name} {arguments.seed} {index}"))
        our_steps, their_steps = steps_of(case, partial(bridge, case.overload)), steps_of(case, case.overload)
        for direction, step in our_steps.items():
            ours, theirs = best_times((step, their_steps[direction]), 2)
            if is_cliff(ours, theirs):
                ours, theirs = best_times((step, their_steps[direction]), 5)
            speed_ups.append(theirs / ours)
            differs = not results_agree(step(), their_steps[direction]())
            cliffs += differs or is_cliff(ours, theirs)
            if arguments.verbose or differs or is_cliff(ours, theirs):
                call = f"{case.overload}({', '.join(map(describe, case.arguments))})".removeprefix("aten.")
                print(f"{index:4} {ours:8.2f} ms against {theirs:8.2f}, {direction:8} {call}", "DIFFERS" * differs)
    summary = f"median speed-up {statistics.median(speed_ups):5.2f}, least {min(speed_ups):5.2f}"
    print(f"{name:11} {len(speed_ups):3} calls, {summary}, cliffs {cliffs}", flush=True)
    return cliffs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAMILY", help=f"any of {', '.join(FAMILIES)}; the default is all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=8, help="for each family (default: %(default)s)")
    parser.add_argument("--verbose", action="store_true", help="print every call; @ gives an order of dimensions")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(FAMILIES):
        parser.error(f"no family is named {name}")
    if arguments.cases < 1:
        parser.error("--cases must be at least 1")
    cliffs = sum(sweep_family(name, arguments) for name in arguments.names or FAMILIES)
    print(f"{cliffs} cliffs, beside PyTorch {torch.__version__} on {torch.get_num_threads()} threads")
    return int(cliffs > 0)


if __name__ == "__main__":
    sys.exit(main())
