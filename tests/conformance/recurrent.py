"""Compares the recurrent ops, which OpInfo leaves out, with PyTorch's: values, layouts and gradients.

Run it with a Python that has PyTorch. It prints each case that differs, and fails if there is one.
"""

import itertools
import sys

import torch
from bridge import call
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-10, torch.complex128: 1e-10}
FEATURES, HIDDEN, STEPS, BATCH = 3, 19, 4, 5
BATCH_SIZES = torch.tensor([5, 4, 4, 1])
FLAGS = (False, True)


def weights(random, name, features, width, biases):
    rows = GATES[name] * HIDDEN
    shapes = [(rows, features), (rows, width)] + [(rows,)] * 2 * biases + [(width, HIDDEN)] * (width != HIDDEN)
    return [random(*shape) for shape in shapes]


def states(random, name, leading, width):
    return [random(*leading, width), random(*leading, HIDDEN)] if name == "lstm" else random(*leading, width)


def recurrent_cases(random, name):
    packet = getattr(aten, name)
    widths = (HIDDEN, 7) if name == "lstm" else (HIDDEN,)
    for layers, both, biases, width in itertools.product((1, 3), FLAGS, FLAGS, widths):
        sizes = [FEATURES] * (1 + both) + [(1 + both) * width] * (1 + both) * (layers - 1)
        params = [weight for size in sizes for weight in weights(random, name, size, width, biases)]
        rest = (states(random, name, (len(sizes), BATCH), width), params, biases, layers, 0.5, False, both)
        yield packet.input, (random(STEPS, BATCH, FEATURES), *rest, False)
        yield packet.input, (random(BATCH, STEPS, FEATURES), *rest, True)
        yield packet.data, (random(int(BATCH_SIZES.sum()), FEATURES), BATCH_SIZES, *rest)
    for biases in FLAGS:
        first = (random(BATCH, FEATURES), states(random, name, (BATCH,), HIDDEN))
        yield getattr(aten, f"{name}_cell").default, (*first, *weights(random, name, FEATURES, HIDDEN, biases))


def packing_cases(random):
    for batch_first in FLAGS:
        yield aten._pack_padded_sequence.default, (random(5, 5, 2, 3), torch.tensor([4, 3, 3, 3, 1]), batch_first)
        for total_length in (-1, 4, 6):
            yield aten._pad_packed_sequence.default, (random(14, 2), BATCH_SIZES, batch_first, -1.5, total_length)
        for side in ("left", "right"):
            yield aten.pad_sequence.default, ([random(2, 3), random(0, 3), random(4, 3)], batch_first, 2.0, side)


def outcome(results, args):
    results = tree_leaves(results)
    outputs = [result for result in results if result.requires_grad]
    inputs = [arg for arg in tree_leaves(args) if isinstance(arg, torch.Tensor) and arg.requires_grad]
    torch.manual_seed(1)
    seeds = [torch.randn(output.shape, dtype=output.dtype) for output in outputs]
    return [result.stride() for result in results], [*results, *torch.autograd.grad(outputs, inputs, seeds)]


def difference(op, args, tolerance):
    (strides, values), (expected_strides, expected) = outcome(call(op, *args), args), outcome(op(*args), args)
    try:
        torch.testing.assert_close(values, expected, rtol=tolerance, atol=tolerance)
    except AssertionError as error:
        return str(error)
    return None if strides == expected_strides else f"strides {strides}, but expected {expected_strides}"


def cases(dtype):
    def random(*shape):
        return (0.1 * torch.randn(shape, dtype=dtype)).requires_grad_()

    for name in GATES:
        if name != "rnn_relu" or not dtype.is_complex:
            yield from recurrent_cases(random, name)
    if not dtype.is_complex:  # PyTorch has no gradient for those
        yield from packing_cases(random)


def main():
    torch.manual_seed(0)
    count = failures = 0
    for dtype, tolerance in TOLERANCES.items():
        for op, args in cases(dtype):
            count += 1
            if problem := difference(op, args, tolerance):
                failures += 1
                print(op, dtype, [arg for arg in args if not isinstance(arg, torch.Tensor | list)], problem)
    print(f"{count - failures} of {count} cases agree with PyTorch")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
