"""The cases of test_layers.py for recurrent layers, attention and transformers."""

import itertools
import math

import torch
from layer_cases import case, results_of, x
from libtensor import (
    dims,
    ffi,
    lib,
    options,
    tn,
)
from torch import nn
from torch.nn.utils import rnn


def with_states(layer, value, *states):
    return layer(value, None if states[0] is None else states if len(states) == 2 else states[0])


def packed_case(theirs, name, made, states, in_order):
    lengths = [5, 3, 1] if in_order else [3, 5, 1]
    packed = rnn.pack_padded_sequence(torch.randn(5, 3, 3, dtype=torch.float64), lengths, enforce_sorted=in_order)
    forward = tn.nn_lstm_forward_packed if name == "lstm" else tn.nn_rnn_forward_packed

    def call_theirs(layer, data, batch_sizes, order, *first):
        output, last = with_states(layer, rnn.PackedSequence(data, batch_sizes, order), *first)
        return output.data, last

    def call_ours(layer, data, batch_sizes, *rest):
        return results_of(forward, 1 + len(states), layer, data, tn.to_device(batch_sizes, tn.cpu()), *rest)

    arguments = packed.data.requires_grad_(), packed.batch_sizes, packed.sorted_indices, *states
    case(
        theirs,
        name,
        made,
        *arguments,
        call_theirs=call_theirs,
        call_ours=call_ours,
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


def add_sequence_cases():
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
