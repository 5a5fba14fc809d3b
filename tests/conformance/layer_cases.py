"""The cases of test_layers.py: a layer of torch.nn, how to make ours, and the arguments of both."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from libtensor import (
    NONE,
    dims,
    ffi,
    from_torch,
    lib,
    options,
    tn,
)
from torch import nn

torch.manual_seed(0)
NO_FLOATS = {"count": 0}


@dataclass
class Case:
    theirs: nn.Module
    ours: Callable
    arguments: tuple
    call_theirs: Callable | None = None
    call_ours: Callable | None = None
    modes: tuple = (True, True, False)
    same_description: bool = True


CASES = []


def case(theirs, name, settings, *arguments, **extras):
    """`name` and `settings` make our layer."""
    made = Case(theirs.double(), lambda: getattr(tn, f"nn_{name}")(*resolved(settings)), arguments, **extras)
    CASES.append(pytest.param(made, id=f"{name}-{len(CASES)}"))


def resolved(settings):
    """Settings that hold handles come as a function, so that they are made in the test's scope."""
    return settings() if callable(settings) else settings


def x(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def sizes(value):
    """A tn_dims from PyTorch's int or tuple."""
    values = value if isinstance(value, tuple | torch.Size) else (value,)
    return dims(*(NONE if each is None else each for each in values))


def floats(value):
    values = value if isinstance(value, tuple) else (value,)
    return {"count": len(values), "at": list(values)}


def window(kind, settings):
    lists = ("stride", "padding", "dilation", "output_padding")
    return options(kind, **{name: sizes(value) if name in lists else value for name, value in settings.items()})


def results_of(function, count, *arguments):
    """Calls a function that ends in `count` out-pointers."""
    results = ffi.new("tn_tensor *[]", count)
    function(*arguments, *(results + i for i in range(count)))
    return list(results)


# ---- The cases ----


def add_linear_maps():
    case(nn.Identity(), "identity", (), x(2, 3))
    for bias in (True, False):
        case(nn.Linear(3, 4, bias), "linear", (3, 4, bias), x(2, 5, 3))
        case(nn.Bilinear(3, 4, 2, bias), "bilinear", (3, 4, 2, bias), x(5, 3), x(5, 4))
    case(nn.Bilinear(3, 4, 2), "bilinear", (3, 4, 2, True), x(3), x(4), call_ours=tn.nn_bilinear_forward)
    pair = x(4, 3), x(4, 3)
    case(nn.PairwiseDistance(), "pairwise_distance", (), *pair, call_ours=tn.nn_distance_forward)
    case(nn.PairwiseDistance(3, 0.1, True), "pairwise_distance_with", (3, 0.1, True), *pair)
    case(nn.CosineSimilarity(), "cosine_similarity", (1,), *pair)
    case(nn.CosineSimilarity(0, 1e-3), "cosine_similarity_with", (0, 1e-3), *pair)


def add_convolutions(n):
    image, kernel = (7, 6, 5)[:n], (3, 2, 4)[:n]
    conv, transposed = getattr(nn, f"Conv{n}d"), getattr(nn, f"ConvTranspose{n}d")
    case(conv(2, 3, 3, 2, 1), f"conv{n}d", (2, 3, 3, 2, 1, True), x(2, 2, *image))
    case(transposed(2, 3, 3, 2, 1, bias=False), f"conv_transpose{n}d", (2, 3, 3, 2, 1, False), x(2, 2, *image))
    varied = [
        ({"stride": (2, 1, 2)[:n], "padding": (1, 2, 0)[:n], "dilation": (2, 1, 1)[:n], "groups": 2}, True, (2,)),
        ({"padding": "same", "dilation": (1, 3, 1)[:n]}, False, ()),
        ({}, True, (1,)),
    ]
    for (settings, bias, batch), (index, mode) in itertools.product(
        varied, enumerate(["zeros", "reflect", "replicate", "circular"])
    ):
        ours = dict(settings)
        if ours.get("padding") == "same":
            ours |= {"padding": 0, "same_padding": True}
        theirs = conv(4, 6, kernel, bias=bias, padding_mode=mode, **settings)
        made = 4, 6, sizes(kernel), bias, index, window("conv", ours)
        case(theirs, f"conv{n}d_with", made, x(*batch, 4, *image))

    settings = {"stride": (2, 3, 2)[:n], "padding": 1, "output_padding": (1, 2, 0)[:n], "dilation": 2, "groups": 2}
    name = f"conv_transpose{n}d_with"
    made = 4, 6, sizes(kernel), True, window("conv_transpose", settings)
    case(transposed(4, 6, kernel, **settings), name, made, x(2, 4, *image))
    for batch, size in [((2,), (15, 17, 14)[:n]), ((2,), (2, 6, 16, 16, 13)[: n + 2]), ((), (6, 15, 18, 13)[: n + 1])]:
        case(
            transposed(4, 6, kernel, **settings),
            name,
            made,
            x(*batch, 4, *image),
            call_theirs=lambda layer, value, size=size: layer(value, size),
            call_ours=lambda layer, value, size=size: tn.nn_conv_transpose_forward(layer, value, sizes(size)),
        )


def add_patches():
    case(nn.Unfold((2, 3)), "unfold", (dims(2, 3),), x(2, 3, 5, 6))
    case(nn.Unfold(2, (2, 1), 1, (1, 2)), "unfold_with", (dims(2), dims(2, 1), dims(1), dims(1, 2)), x(3, 5, 6))
    case(nn.Fold((4, 5), 2), "fold", (dims(4, 5), dims(2)), x(2, 12, 12))
    case(nn.Fold(5, (2, 3), 2, 1, (1, 2)), "fold_with", (dims(5), dims(2, 3), dims(2), dims(1), dims(1, 2)), x(12, 10))


def add_poolings(n):
    image, kernel = (9, 8, 7)[:n], (3, 2, 3)[:n] if n > 1 else 3
    batch, sample = x(2, 3, *image), x(3, *image)
    maximum, average, norm = (getattr(nn, f"{kind}Pool{n}d") for kind in ("Max", "Avg", "LP"))
    case(maximum(2), f"max_pool{n}d", (2,), sample)
    case(average(2), f"avg_pool{n}d", (2,), sample)
    settings = {"stride": 2, "padding": 1, "dilation": 2, "ceil_mode": True}
    made = sizes(kernel), window("max_pool", settings)
    case(maximum(kernel, **settings), f"max_pool{n}d_with", made, batch)
    case(
        maximum(kernel, return_indices=True, **settings),
        f"max_pool{n}d_with_indices",
        made,
        batch,
        call_ours=lambda *arguments: results_of(tn.nn_max_pool_forward, 2, *arguments),
    )
    for settings in [{"stride": 2, "padding": 1, "ceil_mode": True, "count_include_pad": False}] + (
        [{"divisor_override": 5}] if n > 1 else []
    ):
        case(average(kernel, **settings), f"avg_pool{n}d_with", (sizes(kernel), window("avg_pool", settings)), batch)
    case(norm(2.0, 2, 2), f"lp_pool{n}d", (2, 2), sample)
    case(norm(4.0, kernel, 2, True), f"lp_pool{n}d_with", (4, sizes(kernel), dims(2), True), batch)


def add_sized_poolings(n):
    batch = x(2, 3, *(9, 8, 7)[:n])
    for size in [4] + ([(5, None, 2)[:n]] if n > 1 else []):
        made = (sizes(size) if n > 1 else size,)
        maximum = getattr(nn, f"AdaptiveMaxPool{n}d")
        case(getattr(nn, f"AdaptiveAvgPool{n}d")(size), f"adaptive_avg_pool{n}d", made, batch)
        case(maximum(size), f"adaptive_max_pool{n}d", made, batch)
        case(maximum(size, True), f"adaptive_max_pool{n}d_with_indices", made, batch)
    if n == 1:
        return
    samples, ratio = torch.rand(2, 3, n), (0.5, 0.7, 0.4)[:n]
    for indices, (settings, made) in itertools.product(
        (False, True), [({"output_size": 4}, (dims(4), NO_FLOATS)), ({"output_ratio": ratio}, (dims(), floats(ratio)))]
    ):
        theirs = getattr(nn, f"FractionalMaxPool{n}d")(2, return_indices=indices, _random_samples=samples, **settings)
        case(theirs, f"fractional_max_pool{n}d" + "_with_indices" * indices, (dims(2), *made), batch)


def add_unpoolings(n):
    image, unpool = (9, 7, 7)[:n], getattr(nn, f"MaxUnpool{n}d")
    pool = getattr(nn.functional, f"max_pool{n}d")
    values, indices = pool(torch.randn(3, *image, dtype=torch.float64), 2, return_indices=True)
    case(
        unpool(2),
        f"max_unpool{n}d",
        (2,),
        values.requires_grad_(),
        indices,
        call_theirs=lambda layer, *pair: layer(*pair, image),
        call_ours=lambda *arguments: tn.nn_max_unpool_forward(*arguments, sizes(image)),
    )
    values, indices = pool(torch.randn(2, 3, *(7,) * n, dtype=torch.float64), 3, 3, 1, return_indices=True)
    case(unpool(3, 3, 1), f"max_unpool{n}d_with", (dims(3), dims(), dims(1)), values.requires_grad_(), indices)


def add_running_norms(n):
    image = (5, 4, 3)[:n]
    for kind, theirs in [("batch", getattr(nn, f"BatchNorm{n}d")), ("instance", getattr(nn, f"InstanceNorm{n}d"))]:
        case(theirs(3), f"{kind}_norm{n}d", (3,), x(2, 3, *image))
        for settings in [
            {"eps": 0.01, "momentum": 0.3, "affine": True, "track_running_stats": True},
            {"affine": False, "track_running_stats": True},
            {"affine": True, "bias": False, "track_running_stats": False},
        ]:
            made = 3, options(f"nn_{kind}_norm", **settings)
            case(theirs(3, **settings), f"{kind}_norm{n}d_with", made, x(2, 3, *image))
            if kind == "instance":
                case(theirs(3, **settings), f"{kind}_norm{n}d_with", made, x(3, *image))
    made = 3, options("nn_batch_norm", momentum=math.nan)
    shape = (6, 3) if n == 1 else (2, 3, *image)
    theirs = getattr(nn, f"BatchNorm{n}d")(3, momentum=None)
    case(theirs, f"batch_norm{n}d_with", made, x(*shape), modes=(True, True, True, False, True))


def add_other_norms():
    value = x(2, 6, 4, 3)
    case(nn.LayerNorm(3), "layer_norm", (dims(3),), value)
    case(nn.GroupNorm(2, 6), "group_norm", (2, 6), value)
    case(nn.RMSNorm(3), "rms_norm", (dims(3),), value)
    case(nn.LocalResponseNorm(3), "local_response_norm", (3,), value)
    case(nn.LocalResponseNorm(2, 0.5, 0.6, 2.0), "local_response_norm_with", (2, 0.5, 0.6, 2), value)
    for affine, bias in [(True, True), (True, False), (False, True)]:
        case(nn.LayerNorm((4, 3), 0.1, affine, bias), "layer_norm_with", (dims(4, 3), 0.1, affine, bias), value)
        case(nn.GroupNorm(3, 6, 0.1, affine, bias=bias), "group_norm_with", (3, 6, 0.1, affine, bias), value)
    for affine in (True, False):
        case(nn.RMSNorm((4, 3), 0.1, affine), "rms_norm_with", (dims(4, 3), 0.1, affine), value)


def add_embeddings():
    matrix, vector = torch.tensor([[1, 4, 4], [0, 5, 1]]), torch.tensor([1, 4, 4, 0, 5, 1])
    case(nn.Embedding(6, 3), "embedding", (6, 3), matrix)
    for settings in [{"padding_idx": -2}, {"max_norm": 1.0, "norm_type": 1.5}, {"scale_grad_by_freq": True}]:
        case(nn.Embedding(6, 3, **settings), "embedding_with", (6, 3, options("embedding", **settings)), matrix)
    table = torch.randn(6, 3, dtype=torch.float64)
    for freeze in (True, False):
        theirs = nn.Embedding.from_pretrained(table.clone(), freeze)
        case(theirs, "embedding_from_pretrained", lambda f=freeze: (from_torch(table), f, None), matrix)
        theirs = nn.EmbeddingBag.from_pretrained(table.clone(), freeze)
        made = lambda f=freeze: (from_torch(table), f, lib.TN_BAG_MEAN, False, None)  # noqa: E731
        case(theirs, "embedding_bag_from_pretrained", made, matrix)
    for index, mode in enumerate(["sum", "mean", "max"]):
        case(nn.EmbeddingBag(6, 3, mode=mode), "embedding_bag", (6, 3, index), vector, torch.tensor([0, 2, 2]))
        settings = {"padding_idx": 1, "max_norm": 1.5}
        case(
            nn.EmbeddingBag(6, 3, mode=mode, include_last_offset=True, **settings),
            "embedding_bag_with",
            (6, 3, index, True, options("embedding", **settings)),
            vector,
            torch.tensor([0, 4, 6]),
            x(6) if mode == "sum" else None,
            call_ours=tn.nn_embedding_bag_forward,
            same_description=False,
        )


def add_activations():
    value = (4 * x(2, 4, 3, 3)).detach().requires_grad_()
    plain = "ReLU ReLU6 Hardswish SELU SiLU Mish GELU Softplus Tanh Sigmoid Tanhshrink Softsign Softmax2d"
    for name in plain.split():
        case(getattr(nn, name)(), name.lower(), (), value)
    for theirs, name, *settings in [
        (nn.LogSigmoid, "log_sigmoid"),
        (nn.Hardtanh, "hardtanh", -0.5, 2.0),
        (nn.Threshold, "threshold", 0.3, -7.0),
        (nn.LeakyReLU, "leaky_relu", 0.2),
        (nn.PReLU, "prelu", 1, 0.25),
        (nn.PReLU, "prelu", 4, -0.5),
        (nn.Hardshrink, "hardshrink", 1.5),
        (nn.Softshrink, "softshrink", 1.5),
        (nn.ELU, "elu", 0.7),
        (nn.CELU, "celu", 0.5),  # PyTorch's gradient rounds alpha to float32
        (nn.Softplus, "softplus_with", 2.0, 5.0),
        (nn.Softmax, "softmax", 1),
        (nn.LogSoftmax, "log_softmax", -1),
        (nn.Softmin, "softmin", 0),
        (nn.GLU, "glu", 1),
    ]:
        case(theirs(*settings), name, settings, value)
    # PyTorch's own gradient is 1/6 rounded to float32, so the formula stands in for it.
    case(nn.Hardsigmoid(), "hardsigmoid", (), value, call_theirs=lambda _, v: nn.functional.relu6(v + 3) / 6)
    case(nn.GELU("tanh"), "gelu_with", (lib.TN_GELU_TANH,), value)
    case(nn.RReLU(), "rrelu", (1 / 8, 1 / 3), value, modes=(False,))
    case(nn.RReLU(0.3, 0.3), "rrelu", (0.3, 0.3), value)


def add_adaptive_softmaxes():
    theirs, name = nn.AdaptiveLogSoftmaxWithLoss, "adaptive_log_softmax_with_loss"
    typed = {"call_ours": lambda *given: results_of(tn.nn_adaptive_log_softmax_forward, 2, *given)}
    for cutoffs, div_value, bias in [([2, 5, 9], 2.0, True), ([1], 4.0, False), ([3, 4], 0.8, False)]:
        settings, made = (8, 10, cutoffs, div_value, bias), (8, 10, dims(*cutoffs), div_value, bias)
        case(theirs(*settings), name, made, x(10, 8), torch.randperm(10))
        case(theirs(*settings), name, made, x(8), torch.tensor(4), **typed)
        for method in ("log_prob", "predict"):
            ours = getattr(tn, f"nn_adaptive_log_softmax_{method}")
            case(theirs(*settings), name, made, x(40, 8), call_theirs=getattr(theirs, method), call_ours=ours)


DROPOUTS = [
    (nn.Dropout, "dropout", (20, 30, 3)),
    (nn.Dropout1d, "dropout1d", (20, 30, 3)),
    (nn.Dropout1d, "dropout1d", (600, 3)),
    (nn.Dropout2d, "dropout2d", (20, 30, 2, 3)),
    (nn.Dropout2d, "dropout2d", (20, 30, 3)),
    (nn.Dropout3d, "dropout3d", (20, 30, 2, 2, 3)),
    (nn.Dropout3d, "dropout3d", (600, 2, 2, 3)),
    (nn.AlphaDropout, "alpha_dropout", (20, 30, 3)),
    (nn.FeatureAlphaDropout, "feature_alpha_dropout", (20, 30, 3)),
]


def add_dropouts():
    for theirs, name, shape in DROPOUTS:
        case(theirs(0.4), name, (0.4,), x(*shape), modes=(False,))
        case(theirs(1.0), name, (1,), x(*shape))


def add_paddings(n):
    value = x(2, 3, *(5, 4, 6)[:n])
    for amounts in (2, (1, 3, 0, 2, 2, 1)[: 2 * n]):
        case(getattr(nn, f"ConstantPad{n}d")(amounts, 1.5), f"constant_pad{n}d", (sizes(amounts), 1.5), value)
        for kind in ("Zero", "Reflection", "Replication", "Circular"):
            case(getattr(nn, f"{kind}Pad{n}d")(amounts), f"{kind.lower()}_pad{n}d", (sizes(amounts),), value)


def add_reshapings():
    modes = [("nearest", 3), ("nearest-exact", 2), ("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)]
    for index, (mode, n) in enumerate([*modes, ("area", 2)]):
        value, size = x(2, 3, *(5, 4, 3)[:n]), (7, 3, 4)[:n] if n > 1 else 7
        aligned = {"align_corners": True} if mode.endswith(("linear", "cubic")) else {}
        case(nn.Upsample(scale_factor=2.5, mode=mode), "upsample", (2.5, index), value)
        made = index, options("interpolate", output_size=sizes(size), **aligned)
        case(nn.Upsample(size, mode=mode, **aligned), "upsample_with", made, value)
    made = 3, options("interpolate", scale_factor=floats((1.5, 0.7)), recompute_scale_factor=True)
    case(nn.Upsample(None, (1.5, 0.7), "bilinear", None, True), "upsample_with", made, x(2, 3, 5, 4))
    value = x(2, 8, 4, 6)
    case(nn.PixelShuffle(2), "pixel_shuffle", (2,), value)
    case(nn.PixelUnshuffle(2), "pixel_unshuffle", (2,), value)
    case(nn.ChannelShuffle(2), "channel_shuffle", (2,), value)
    case(nn.Flatten(), "flatten", (), value)
    case(nn.Flatten(0, -2), "flatten_with", (0, -2), value)
    case(nn.Unflatten(1, (2, -1)), "unflatten", (1, dims(2, -1)), value)


for add in (add_linear_maps, add_patches, add_other_norms, add_embeddings, add_activations, add_dropouts):
    add()
for add in (add_convolutions, add_poolings, add_sized_poolings, add_unpoolings, add_running_norms, add_paddings):
    for axes in (1, 2, 3):
        add(axes)
add_reshapings()
add_adaptive_softmaxes()
