"""Every layer against its namesake in torch.nn.

A case loads PyTorch's state dict, in float64. It then takes two training steps and one in eval mode, and after each
compares the outputs, all gradients and the whole state. Our side runs through tn_module_forward with PyTorch's own
positional arguments, unless the case names a typed call. TN_TEST_DEVICE names our device.
"""

import math
import os
import warnings

import pytest
import torch
from layer_cases import CASES, DROPOUTS
from libtensor import (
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
from sequence_cases import add_sequence_cases
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
with warnings.catch_warnings(action="ignore", category=UserWarning):
    add_sequence_cases()
DEVICE = tn.device_parse(os.environ.get("TN_TEST_DEVICE", "cpu"))


@pytest.fixture(autouse=True)
def ordinary_attention():
    """PyTorch's fused paths skip the dropout modules and zero padded positions; the ordinary path is the reference."""
    torch.backends.mha.set_fastpath_enabled(False)
    yield
    torch.backends.mha.set_fastpath_enabled(True)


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
    tn.module_to_device(ours, DEVICE)
    tn.module_load_state_dict(ours, list_from_torch(theirs.state_dict()))


def placed(tensor):
    """Our leaf with these values, on the device under test."""
    made = tn.to_device(from_torch(tensor.detach()), DEVICE)
    tn.requires_grad_(made, tensor.requires_grad)
    return made


def step_arguments(arguments, step):
    """Both sides' arguments, which change from step to step. A tensor that is given twice stays one tensor."""
    made = {}
    for value in arguments:
        if isinstance(value, torch.Tensor):
            leaf = (value.detach() * (1 + step / 4)).requires_grad_() if value.requires_grad else value
            made.setdefault(id(value), (leaf, placed(leaf)))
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
    weights = tn.list_from([placed(each) for each in upstream], len(upstream))
    found = tn.autograd_grad(outputs, inputs, weights, options("backward", allow_unused=True))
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
    quantizers = {"observer", "fake_quantize"}  # test_quantization.py and tests/quant have these
    assert constructors - containers - quantizers == {each.id.split("-")[0] for each in CASES}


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
