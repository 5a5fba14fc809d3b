"""The families of calls that sweep.py times. Each draws one call, of a size and layout that people use."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

aten = torch.ops.aten


@dataclass(frozen=True)
class Case:
    overload: Callable[..., object]
    arguments: tuple[object, ...]
    has_gradient: bool = True


def near(draw: Random, size: float) -> int:
    """A round size half of the time, and otherwise any within a factor of 1.5."""
    return max(1, round(size if draw.random() < 0.5 else size * 1.5 ** draw.uniform(-1, 1)))


def shape_of(draw: Random, elements: int, dimensions: int) -> list[int]:
    """Some dimensions come out long and some very short."""
    shares = [draw.random() ** 2 + 0.05 for _ in range(dimensions)]
    return [near(draw, 2 ** round(math.log2(elements) * share / sum(shares))) for share in shares]


def large(draw: Random, dimensions: int | None = None) -> Tensor:
    """A few million elements, and one time in four with their dimensions out of order."""
    x = torch.randn(shape_of(draw, 1 << 22, dimensions or draw.randint(2, 4)))
    return x.permute(draw.sample(range(x.dim()), x.dim())) if draw.random() < 0.25 else x


def images(draw: Random, batch: int, channels: int, sides: list[int]) -> Tensor:
    x = torch.randn(batch, channels, *sides)
    return x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 and draw.random() < 0.5 else x


def feature_maps(draw: Random) -> Tensor:
    channels = near(draw, draw.choice([3, 16, 32, 64, 128, 256, 512]))
    side = draw.choice([7, 14, 28, 56] if channels > 100 else [28, 56, 112])
    return images(draw, max(2, (1 << 21) // (channels * side * side)), channels, [near(draw, side), near(draw, side)])


def convolution(draw: Random, axes: int, kind: str) -> Case:
    before = near(draw, draw.choice([3, 16, 32, 64, 128, 256] if kind == "plain" else [32, 64, 128, 256]))
    after = near(draw, draw.choice([3, 32, 64, 128, 256]))
    groups = {"depthwise": before, "grouped": draw.choice([2, 4, 8, 32])}.get(kind, 1)
    before, after = (-(-channels // groups) * groups for channels in (before, before if kind == "depthwise" else after))
    size = draw.choice({"plain": [1, 3, 3, 5, 7], "transposed": [2, 3, 4]}.get(kind, [3, 3, 5, 7]) if axes < 3 else [3])
    stride = 2 if kind == "transposed" else draw.choice([1, 1, 2])
    dilation = draw.choice([2, 4, 6]) if kind == "dilated" else 1
    pixels = min(4e8 / (before * after // groups * size**axes), 4e6 / max(before, after))
    batch = draw.choice([1, 4, 8, 32])
    x = images(draw, batch, before, [max(7, near(draw, (pixels / batch) ** (1 / axes))) for _ in range(axes)])
    filters = (before, after // groups) if kind == "transposed" else (after, before // groups)
    settings = ([value] * axes for value in (stride, (size - 1) // 2 * dilation, dilation))
    weight, bias = torch.randn(*filters, *[size] * axes), torch.randn(after)
    return Case(aten.convolution.default, (x, weight, bias, *settings, kind == "transposed", [0] * axes, groups))


def matrix(draw: Random, *shape: int) -> Tensor:
    return torch.randn(shape) if draw.random() < 0.5 else torch.randn(*shape[:-2], shape[-1], shape[-2]).mT


def product(draw: Random) -> Case:
    m, k, n = (near(draw, draw.choice([256, 512, 1024])) for _ in range(3))
    return Case(aten.matmul.default, (matrix(draw, m, k), matrix(draw, k, n)))


def skinny_product(draw: Random) -> Case:
    long = draw.choice([2048, 4096, 32768])
    m, k, n = draw.sample([near(draw, draw.choice([1, 2, 4, 8, 16, 32])), near(draw, long), near(draw, 8e6 / long)], 3)
    return Case(aten.matmul.default, (matrix(draw, m, k), matrix(draw, k, n)))


def batched_product(draw: Random) -> Case:
    side = draw.choice([3, 4, 8, 16, 32, 64, 128])
    m, k, n = (near(draw, side) for _ in range(3))
    batch = near(draw, 1e6 / side**2)
    return Case(aten.matmul.default, (matrix(draw, batch, m, k), matrix(draw, batch, k, n)))


def reduction(draw: Random) -> Case:
    x = large(draw)
    dims = sorted(draw.sample(range(x.dim()), draw.randint(1, x.dim() - 1)))
    overload = draw.choice(
        [aten.sum.dim_IntList, aten.mean.dim, aten.amax.default, aten.var.dim, aten.logsumexp.default]
    )
    return Case(overload, (x, dims))


def along_one_dim(overloads: list[Callable[..., object]], has_gradient: bool = True) -> Callable[[Random], Case]:
    def family(draw: Random) -> Case:
        x = large(draw)
        return Case(draw.choice(overloads), (x, draw.randrange(x.dim())), has_gradient)

    return family


def broadcast(draw: Random) -> Case:
    x = large(draw)
    other = torch.randn([draw.choice([1, size]) for size in x.shape])
    return Case(draw.choice([aten.add.Tensor, aten.mul.Tensor, aten.div.Tensor]), (x, other))


def activation(draw: Random) -> Case:
    overloads = [aten.relu, aten.sigmoid, aten.tanh, aten.gelu, aten.silu, aten.exp, aten.softplus, aten.sin]
    return Case(draw.choice(overloads).default, (large(draw),))


def permuted_copy(draw: Random) -> Case:
    x = large(draw)
    return Case(aten.contiguous.default, (x.transpose(*draw.sample(range(x.dim()), 2)),), False)


def layer_norm(draw: Random) -> Case:
    width = near(draw, draw.choice([16, 64, 256, 768, 4096]))
    return Case(aten.layer_norm.default, (torch.randn(4_000_000 // width, width), [width], *torch.randn(2, width)))


def batch_norm(draw: Random) -> Case:
    x = feature_maps(draw)
    return Case(aten.batch_norm.default, (x, *torch.randn(2, x.size(1)), None, None, True, 0.1, 1e-5, False))


def group_norm(draw: Random) -> Case:
    x = feature_maps(draw)
    return Case(aten.group_norm.default, (x, math.gcd(x.size(1), 32), *torch.randn(2, x.size(1))))


def pooling(draw: Random) -> Case:
    x = feature_maps(draw)
    if draw.random() < 0.3:
        return Case(aten.adaptive_avg_pool2d.default, (x, [draw.choice([1, 1, 3])] * 2))
    window = draw.choice([(2, 2, 0), (3, 2, 1), (3, 1, 1)])
    return Case(draw.choice([aten.max_pool2d, aten.avg_pool2d]).default, (x, *([value] * 2 for value in window)))


def resizing(draw: Random) -> Case:
    x = feature_maps(draw)
    size = [near(draw, 2 * side) for side in x.shape[2:]]
    if draw.random() < 0.5:
        return Case(aten.upsample_nearest2d.default, (x, size))
    return Case(aten.upsample_bilinear2d.default, (x, size, False))


def attention(draw: Random) -> Case:
    length, width = near(draw, draw.choice([32, 128, 512, 1024])), draw.choice([16, 32, 64, 80, 128])
    heads = draw.choice([4, 8, 12])
    operands = torch.randn(3, max(1, 2_000_000 // (heads * length * length)), heads, length, width)
    return Case(aten.scaled_dot_product_attention.default, (*operands, None, 0.0, draw.random() < 0.5))


def sorting(draw: Random) -> Case:
    x = torch.randn(shape_of(draw, 1 << 19, 2))
    return Case(aten.sort.default, (x, draw.randrange(2)), False)


def selection(draw: Random) -> Case:
    length = near(draw, draw.choice([64, 1000, 50000, 1000000]))
    x, dim = torch.randn(max(1, 2_000_000 // length), length), draw.choice([0, 1, 1])
    return Case(aten.topk.default, (x if dim else x.t().contiguous(), draw.choice([1, 5, 10, 40]), dim), False)


def indexing(draw: Random) -> Case:
    x, dim = large(draw, 2), draw.randrange(2)
    if draw.random() < 0.5:
        return Case(aten.index_select.default, (x, dim, torch.randint(x.size(dim), (x.size(dim),))))
    return Case(aten.gather.default, (x, dim, torch.randint(x.size(dim), x.shape)))


FAMILIES: dict[str, Callable[[Random], Case]] = {
    "conv1d": lambda draw: convolution(draw, 1, draw.choice(["plain", "plain", "dilated", "depthwise"])),
    "conv2d": lambda draw: convolution(draw, 2, "plain"),
    "conv3d": lambda draw: convolution(draw, 3, "plain"),
    "depthwise": lambda draw: convolution(draw, 2, "depthwise"),
    "grouped": lambda draw: convolution(draw, 2, "grouped"),
    "dilated": lambda draw: convolution(draw, 2, "dilated"),
    "transposed": lambda draw: convolution(draw, draw.choice([1, 2, 2]), "transposed"),
    "product": product,
    "skinny": skinny_product,
    "batched": batched_product,
    "reduction": reduction,
    "extreme": along_one_dim([aten.max.dim, aten.argmax.default], False),
    "softmax": along_one_dim([aten.softmax.int, aten.log_softmax.int]),
    "scan": along_one_dim([aten.cumsum.default]),
    "broadcast": broadcast,
    "activation": activation,
    "copy": permuted_copy,
    "layer_norm": layer_norm,
    "batch_norm": batch_norm,
    "group_norm": group_norm,
    "pooling": pooling,
    "resizing": resizing,
    "attention": attention,
    "sort": sorting,
    "topk": selection,
    "indexing": indexing,
}
