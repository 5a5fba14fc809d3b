"""Every layer against its namesake in torch.nn.

A case loads PyTorch's state dict, in float64. It then takes two training steps and one in eval mode, and after each
compares the outputs, all gradients and the whole state. Our side runs through tn_module_forward with PyTorch's own
positional arguments, unless the case names a typed call.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from libtensor import (
    NONE,
    dict_to_torch,
    dims,
    ffi,
    from_torch,
    lib,
    list_from_torch,
    list_to_torch,
    options,
    scope,
    tn,
    to_torch,
)
from torch import nn
from torch.nn.utils import rnn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
torch.manual_seed(0)
# Its fused paths skip the dropout modules and zero padded positions; the ordinary path is the reference.
torch.backends.mha.set_fastpath_enabled(False)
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
    plain = "ReLU ReLU6 Hardsigmoid Hardswish SELU SiLU Mish GELU Softplus Tanh Sigmoid Tanhshrink Softsign Softmax2d"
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
        (nn.CELU, "celu", 0.7),
        (nn.Softplus, "softplus_with", 2.0, 5.0),
        (nn.Softmax, "softmax", 1),
        (nn.LogSoftmax, "log_softmax", -1),
        (nn.Softmin, "softmin", 0),
        (nn.GLU, "glu", 1),
    ]:
        case(theirs(*settings), name, settings, value)
    case(nn.GELU("tanh"), "gelu_with", (lib.TN_GELU_TANH,), value)
    case(nn.RReLU(), "rrelu", (1 / 8, 1 / 3), value, modes=(False,))
    case(nn.RReLU(0.3, 0.3), "rrelu", (0.3, 0.3), value)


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


def with_states(layer, value, *states):
    return layer(value, None if states[0] is None else states if len(states) == 2 else states[0])


def packed_case(theirs, name, made, states, in_order):
    lengths = [5, 3, 1] if in_order else [3, 5, 1]
    packed = rnn.pack_padded_sequence(torch.randn(5, 3, 3, dtype=torch.float64), lengths, enforce_sorted=in_order)
    forward = tn.nn_lstm_forward_packed if name == "lstm" else tn.nn_rnn_forward_packed

    def call_theirs(layer, data, batch_sizes, order, *first):
        output, last = with_states(layer, rnn.PackedSequence(data, batch_sizes, order), *first)
        return output.data, last

    arguments = packed.data.requires_grad_(), packed.batch_sizes, packed.sorted_indices, *states
    case(
        theirs,
        name,
        made,
        *arguments,
        call_theirs=call_theirs,
        call_ours=lambda *given: results_of(forward, 1 + len(states), *given),
    )


def add_recurrent_layers(name):
    theirs, is_lstm = getattr(nn, name.upper()), name == "lstm"
    forward = tn.nn_lstm_forward if is_lstm else tn.nn_rnn_forward
    special = {"rnn": {"nonlinearity": "relu"}, "gru": {}, "lstm": {"proj_size": 2}}[name]
    for settings in [
        {},
        {"num_layers": 2, "bidirectional": True, "batch_first": True, **special},
        {"num_layers": 3, "bias": False, "dropout": 1.0, **special},
    ]:
        made = 3, 4, options("nn_rnn", **{key: 1 if value == "relu" else value for key, value in settings.items()})
        passes = settings.get("num_layers", 1) * (1 + settings.get("bidirectional", False))
        widths = [settings.get("proj_size", 4), 4][: 1 + is_lstm]
        batch = x(3, 5, 3) if settings.get("batch_first") else x(5, 3, 3)
        for value, states in [
            (batch, [None for _ in widths]),
            (batch, [x(passes, 3, width) for width in widths]),
            (x(5, 3), [x(passes, width) for width in widths]),
        ]:
            typed = lambda *given: results_of(forward, len(given) - 1, *given)  # noqa: E731
            case(theirs(3, 4, **settings), name, made, value, *states, call_theirs=with_states, call_ours=typed)
        packed_case(theirs(3, 4, **settings), name, made, [None for _ in widths], True)
        packed_case(theirs(3, 4, **settings), name, made, [x(passes, 3, width) for width in widths], False)


def add_cells():
    lstm = {"call_ours": lambda *given: results_of(tn.nn_lstm_cell_forward, 2, *given), "call_theirs": with_states}
    other = {"call_ours": tn.nn_rnn_cell_forward}
    for bias, batch, given in [(True, (2,), True), (False, (), True), (True, (2,), False), (True, (), False)]:
        value, hx, cx = x(*batch, 3), *(x(*batch, 4) if given else None for _ in range(2))
        case(nn.RNNCell(3, 4, bias), "rnn_cell", (3, 4, bias, lib.TN_RNN_TANH), value, hx, **other)
        case(nn.RNNCell(3, 4, bias, "relu"), "rnn_cell", (3, 4, bias, lib.TN_RNN_RELU), value, hx)
        case(nn.GRUCell(3, 4, bias), "gru_cell", (3, 4, bias), value, hx, **other)
        case(nn.LSTMCell(3, 4, bias), "lstm_cell", (3, 4, bias), value, hx, cx, **lstm)


def hiding(*shape):
    """A bool mask that leaves each query its first key."""
    mask = torch.rand(*shape) < 0.4
    mask[..., 0] = False
    return mask


def causal(queries, keys):
    return torch.ones(queries, keys, dtype=torch.bool).triu(1)


def sequence(length, features, batch, batch_first):
    return x(*batch, length, features) if batch_first else x(length, *batch, features)


def masks(attn_mask, key_padding_mask, is_causal):
    handles = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
    given = {name: handle for name, handle in handles.items() if handle}
    return options("nn_mask", is_causal=tn.is_nonzero(is_causal), **given)


def typed_attention(layer, query, key, value, padding, need_weights, mask, average, is_causal):
    """Gives a causal call no `attn_mask`, which only PyTorch needs."""
    given = masks(None if tn.is_nonzero(is_causal) else mask, padding, is_causal)
    if not tn.is_nonzero(need_weights):
        return tn.nn_multihead_attention_forward(layer, query, key, value, given), ffi.NULL
    forward = tn.nn_multihead_attention_forward_with_weights
    return results_of(forward, 2, layer, query, key, value, given, tn.is_nonzero(average))


def add_attention(settings, batch):
    made = 6, 2, options("nn_multihead_attention", **settings)
    first, count = settings.get("batch_first", False), math.prod(batch)
    query, other = sequence(4, 6, batch, first), sequence(4, 6, batch, first)
    key, value = (sequence(5, settings.get(name, 6), batch, first) for name in ("kdim", "vdim"))
    inputs = [(query, key, value)]
    if "kdim" not in settings:
        inputs += [(query, query, query), (query, key, key), (query, query, other)]
    for i, sequences in enumerate(inputs):
        case(nn.MultiheadAttention(6, 2, **settings), "multihead_attention", made, *sequences)
        arguments = *sequences, None, False, None, True, False
        case(nn.MultiheadAttention(6, 2, **settings), "multihead_attention", made, *arguments)
        if i > 0:
            continue
        for (padding, mask, is_causal), (need_weights, average) in itertools.product(
            [
                (hiding(*batch, 5), None, False),
                (hiding(*batch, 5), hiding(2 * count, 4, 5), False),
                (x(*batch, 5), x(4, 5), False),
                (hiding(*batch, 5), causal(4, 5), True),
                (None, causal(4, 5), True),
            ],
            [(False, True), (True, False)],
        ):
            # There PyTorch's hint also hides the extra keys, although the mask that it stands for does not.
            hint_differs = is_causal and padding is None and not need_weights and "add_bias_kv" in settings
            arguments = *sequences, padding, need_weights, mask, average, is_causal
            case(
                nn.MultiheadAttention(6, 2, **settings),
                "multihead_attention",
                made,
                *arguments,
                call_theirs=(lambda layer, *given: layer(*given[:-1])) if hint_differs else None,
                call_ours=typed_attention,
            )


def typed_with_masks(function, sequences):
    def call(layer, *arguments):
        rest = arguments[sequences:]
        count = len(rest) // 3
        return function(layer, *arguments[:sequences], *(masks(*rest[i::count]) for i in range(count)))

    return call


def add_transformers(settings, activation, batch):
    first, is_module = settings.get("batch_first", False), activation == "prelu"
    src, tgt = sequence(5, 6, batch, first), sequence(4, 6, batch, first)
    settings = {"dim_feedforward": 7, "dropout": 0.0, **settings}

    def their_settings():
        return settings | {"activation": nn.PReLU() if is_module else activation}

    def our_settings():
        makers = {"relu": lambda: ffi.NULL, "gelu": tn.nn_gelu, "prelu": lambda: tn.nn_prelu(1, 0.25)}
        return options("nn_transformer", activation=makers[activation](), **settings)

    def layer_settings():
        return 6, 2, our_settings()

    def stack_settings(name, with_norm):
        def made():
            layer = getattr(tn, f"nn_{name}_layer")(*layer_settings())
            return layer, 2, tn.nn_layer_norm(dims(6)) if with_norm else None

        return made

    src_masks = x(5, 5), x(*batch, 5), False
    tgt_masks = causal(4, 4), hiding(*batch, 4), True
    memory_masks = hiding(4, 5), hiding(*batch, 5), False
    for name, theirs, sequences, all_masks in [
        ("transformer_encoder", "TransformerEncoder", (src,), [src_masks]),
        ("transformer_decoder", "TransformerDecoder", (tgt, src), [tgt_masks, memory_masks]),
        ("transformer", "Transformer", (src, tgt), [src_masks, tgt_masks, memory_masks]),
    ]:
        typed = typed_with_masks(getattr(tn, f"nn_{name}_forward"), len(sequences))
        masked = *sequences, *itertools.chain(*zip(*all_masks, strict=True))
        for arguments, extras in [(sequences, {}), (masked, {}), (masked, {"call_ours": typed})]:
            if name != "transformer":
                layer = getattr(nn, f"{theirs}Layer")(6, 2, **their_settings())
                case(layer, f"{name}_layer", layer_settings, *arguments, **extras)
            # PyTorch's copies of a decoder layer fall back to ReLU if its activation is a module.
            if is_module and name != "transformer_encoder":
                continue
            if name == "transformer":
                whole = nn.Transformer(6, 2, 2, 1, **their_settings())
                case(whole, name, lambda: (6, 2, 2, 1, our_settings()), *arguments, **extras)
            else:
                stack = getattr(nn, theirs)(layer, 2, nn.LayerNorm(6) if extras else None)
                case(stack, name, stack_settings(name, bool(extras)), *arguments, **extras)


for add in (add_linear_maps, add_patches, add_other_norms, add_embeddings, add_activations, add_dropouts):
    add()
for add in (add_convolutions, add_poolings, add_sized_poolings, add_unpoolings, add_running_norms, add_paddings):
    for axes in (1, 2, 3):
        add(axes)
add_reshapings()
for kind in ("rnn", "gru", "lstm"):
    add_recurrent_layers(kind)
add_cells()
add_attention({}, (3,))
add_attention({"batch_first": True, "bias": False}, (3,))
add_attention({"kdim": 3, "vdim": 5, "add_bias_kv": True, "add_zero_attn": True}, (3,))
add_attention({"add_bias_kv": True, "batch_first": True}, ())
add_attention({"dropout": 1.0}, (2,))
add_transformers({}, "relu", (3,))
add_transformers({"norm_first": True, "batch_first": True, "layer_norm_eps": 0.1}, "gelu", (3,))
add_transformers({"bias": False}, "prelu", ())
add_transformers({"dropout": 1.0}, "relu", (2,))


# ---- The comparison ----


def assert_close(ours, theirs, what):
    torch.testing.assert_close(ours, theirs, rtol=1e-9, atol=1e-10, msg=lambda text: f"{what}: {text}")


def flattened(results):
    if not isinstance(results, tuple | list):
        return [results]
    return [each for result in results for each in flattened(result)]


def load_random_state(theirs, ours):
    """Random values tell parameters apart that start out alike."""
    with torch.no_grad():
        for name, tensor in theirs.state_dict().items():
            if tensor.is_floating_point() and name != "_random_samples":
                tensor.uniform_(0.5 if "running_var" in name else -1, 1)
    tn.module_to_dtype(ours, lib.TN_FLOAT64)
    if getattr(theirs, "_random_samples", None) is not None:
        tn.module_register_buffer(ours, "_random_samples", from_torch(torch.zeros_like(theirs._random_samples)))
    tn.module_load_state_dict(ours, list_from_torch(theirs.state_dict()))


def step_arguments(arguments, step):
    """Both sides' arguments, which change from step to step. A tensor that is given twice stays one tensor."""
    made = {}
    for value in arguments:
        if isinstance(value, torch.Tensor):
            leaf = (value.detach() * (1 + step / 4)).requires_grad_() if value.requires_grad else value
            made.setdefault(id(value), (leaf, from_torch(leaf)))
        else:
            made[id(value)] = value, None if value is None else tn.bool(value)
    return zip(*(made[id(value)] for value in arguments), strict=True)


def through_list(layer, *arguments):
    outputs = tn.module_forward(layer, tn.list_from([each or ffi.NULL for each in arguments], len(arguments)))
    return [tn.list_get(outputs, i) for i in range(tn.list_size(outputs))]


def compare_gradients(their_results, our_results, their_leaves, our_leaves):
    pairs = [pair for pair in zip(their_results, our_results, strict=True) if pair[0] is not None]
    assert [bool(tn.requires_grad(ours)) for _, ours in pairs] == [theirs.requires_grad for theirs, _ in pairs]
    pairs = [pair for pair in pairs if pair[0].requires_grad]
    if not pairs:
        return
    upstream = [torch.randn_like(theirs) for theirs, _ in pairs]
    expected = torch.autograd.grad([theirs for theirs, _ in pairs], their_leaves, upstream, materialize_grads=True)
    outputs = tn.list_from([ours for _, ours in pairs], len(pairs))
    inputs = tn.list_from(our_leaves, len(our_leaves))
    found = tn.autograd_grad(outputs, inputs, list_from_torch(upstream), options("backward", allow_unused=True))
    for i, (ours, theirs) in enumerate(zip(list_to_torch(found), expected, strict=True)):
        assert_close(torch.zeros_like(theirs) if ours is None else ours, theirs, f"gradient {i}")


def compare_step(case, layer, step):
    theirs, ours = step_arguments(case.arguments, step)
    their_results = flattened(case.call_theirs(case.theirs, *theirs) if case.call_theirs else case.theirs(*theirs))
    our_results = flattened((case.call_ours or through_list)(layer, *ours))
    assert_close([to_torch(each) for each in our_results], their_results, f"results of step {step}")

    leaves = list(zip(theirs, ours, strict=True))
    leaves += [(value, tn.module_get_parameter(layer, name)) for name, value in case.theirs.named_parameters()]
    leaves = [pair for pair in leaves if getattr(pair[0], "requires_grad", False)]
    compare_gradients(their_results, our_results, [pair[0] for pair in leaves], [pair[1] for pair in leaves])
    state, expected = dict_to_torch(tn.module_state_dict(layer)), case.theirs.state_dict()
    assert list(state) == list(expected)
    assert_close(state, dict(expected), f"state after step {step}")


@pytest.mark.parametrize("case", CASES)
def test_layer_follows_pytorch(case):
    with scope():
        layer = case.ours()
        load_random_state(case.theirs, layer)
        for step, training in enumerate(case.modes):
            case.theirs.train(training)
            tn.module_train(layer, training)
            compare_step(case, layer, step)


@pytest.mark.parametrize("case", [each for each in CASES if each.values[0].same_description])
def test_summary_starts_as_pytorchs(case):
    """Ours may say more."""
    with scope():
        text = ffi.new("char[]", 1 << 14)
        tn.module_format(case.ours(), text, len(text))
    description = case.theirs.extra_repr().replace(", inplace=False", "")
    assert ffi.string(text).decode().startswith(f"{type(case.theirs).__name__}({description}")


def test_every_layer_has_a_case():
    constructors = {
        name.removeprefix("tn_nn_")
        for name in dir(lib)
        if name.startswith("tn_nn_") and ffi.typeof(getattr(lib, name)).result == ffi.typeof("tn_module *")
    }
    containers = {"sequential", "sequential_from", "module_list", "module_dict", "parameter_list", "parameter_dict"}
    assert constructors - containers == {each.id.split("-")[0] for each in CASES}


# ---- What is random ----


@pytest.mark.parametrize(("theirs", "name", "shape"), DROPOUTS)
def test_dropout_drops_what_pytorch_drops(theirs, name, shape):
    """The same two values, about as often, and constant along the same dimensions."""
    ones = torch.ones(shape, dtype=torch.float64)
    with scope():
        found = to_torch(tn.forward(getattr(tn, f"nn_{name}")(0.3), from_torch(ones)))
    expected = theirs(0.3)(ones)
    assert_close(found.unique(), expected.unique(), "values")
    assert (found == found.min()).double().mean() == pytest.approx(0.3, abs=0.07)
    for dim in range(len(shape)):
        assert torch.equal(found.amax(dim), found.amin(dim)) == torch.equal(expected.amax(dim), expected.amin(dim))


def wide_layers():
    """Each of their random parameters has at least 2,000 elements."""
    yield nn.Linear(30, 2000), "linear", (30, 2000, True)
    yield nn.Bilinear(3, 20, 2000), "bilinear", (3, 20, 2000, True)
    grouped = {"groups": 4}
    yield nn.Conv2d(8, 2000, 3, **grouped), "conv2d_with", (8, 2000, dims(3), True, 0, options("conv", **grouped))
    made = 8, 2000, dims(3), True, options("conv_transpose", **grouped)
    yield nn.ConvTranspose1d(8, 2000, 3, **grouped), "conv_transpose1d_with", made
    yield nn.BatchNorm2d(3), "batch_norm2d", (3,)
    yield nn.LayerNorm(3), "layer_norm", (dims(3),)
    yield nn.RMSNorm(3), "rms_norm", (dims(3),)
    yield nn.GroupNorm(1, 3), "group_norm", (1, 3)
    yield nn.PReLU(3, 0.5), "prelu", (3, 0.5)
    yield nn.Embedding(2, 4000, 1), "embedding_with", (2, 4000, options("embedding", padding_idx=1))
    yield nn.EmbeddingBag(50, 50), "embedding_bag", (50, 50, 1)
    yield nn.LSTM(3, 500, proj_size=7), "lstm", (3, 500, options("nn_rnn", proj_size=7))
    yield nn.GRUCell(3, 700), "gru_cell", (3, 700, True)
    for settings in [{"add_bias_kv": True}, {"kdim": 3, "vdim": 900}]:
        made = 2048, 2, options("nn_multihead_attention", **settings)
        yield nn.MultiheadAttention(2048, 2, **settings), "multihead_attention", made


def assert_same_distribution(ours, theirs, name):
    """By the two-sample Kolmogorov-Smirnov test, at a level of 1e-6; or, for constants, exactly."""
    assert ours.shape == theirs.shape and ours.dtype == theirs.dtype, name
    ours, theirs = (each.flatten()[:: max(1, each.numel() // 20000)].sort().values for each in (ours, theirs))
    if theirs[0] == theirs[-1]:
        assert torch.equal(ours, theirs), name
        return
    points = torch.cat([ours, theirs])
    gap = (torch.searchsorted(ours, points, right=True) - torch.searchsorted(theirs, points, right=True)).abs().max()
    assert gap / len(ours) < 2.7 * math.sqrt(2 / len(ours)), name


def assert_same_start(theirs, ours):
    state = dict_to_torch(tn.module_state_dict(ours))
    assert list(state) == list(theirs.state_dict())
    for name, expected in theirs.state_dict().items():
        assert_same_distribution(state[name], expected, f"{type(theirs).__name__}.{name}")


def test_layers_start_from_pytorchs_distributions():
    for theirs, name, settings in wide_layers():
        with scope():
            assert_same_start(theirs, getattr(tn, f"nn_{name}")(*settings))
    with scope():
        assert_same_start(nn.Transformer(128, 2, 2, 1), tn.nn_transformer(128, 2, 2, 1, None))
        assert_same_start(nn.TransformerEncoderLayer(128, 2), tn.nn_transformer_encoder_layer(128, 2, None))


def test_square_subsequent_mask():
    with scope():
        found = to_torch(tn.nn_square_subsequent_mask(4, lib.TN_DTYPE_AUTO, tn.cpu()))
    assert_close(found, nn.Transformer.generate_square_subsequent_mask(4), "mask")
