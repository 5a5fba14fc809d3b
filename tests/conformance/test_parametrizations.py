"""Holds the parametrizations to PyTorch's: the keys of a state dict, the first values, and weights and gradients."""

import pytest
import torch
from libtensor import NONE, dict_to_torch, from_torch, lib, list_from_torch, options, scope, tn, to_torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.testing import assert_close

DTYPES = [torch.float64, torch.complex128]
MAPS = {
    None: lib.TN_ORTHOGONAL_AUTO,
    "matrix_exp": lib.TN_ORTHOGONAL_MATRIX_EXP,
    "cayley": lib.TN_ORTHOGONAL_CAYLEY,
    "householder": lib.TN_ORTHOGONAL_HOUSEHOLDER,
}


@pytest.fixture(autouse=True)
def seeded_scope():
    torch.manual_seed(0)
    tn.seed(0)
    with scope():
        yield


def assert_same(ours, theirs):
    assert_close(ours, theirs, rtol=0, atol=1e-9)


def holders(shape, dtype):
    """A module of each library, with the same weight."""
    ours, theirs = tn.nn_identity(), nn.Module()
    theirs.weight = nn.Parameter(torch.randn(shape, dtype=dtype))
    tn.module_register_parameter(ours, "weight", from_torch(theirs.weight))
    return ours, theirs


def weight_of(module):
    return tn.module_get_parameter(module, "weight")


def assert_same_training(ours, theirs):
    """From PyTorch's state, with each parameter moved: the weights, gradients and state of three passes."""
    with torch.no_grad():
        for parameter in theirs.parameters():
            # PyTorch's Householder map needs whole numbers on the diagonal.
            change = torch.randn_like(parameter)
            parameter += change.tril(-1) + change.triu(1) if parameter.ndim > 1 else change
    assert list(dict_to_torch(tn.module_state_dict(ours))) == list(theirs.state_dict())
    tn.module_load_state_dict(ours, list_from_torch(theirs.state_dict()))
    for training in (True, True, False):
        tn.module_train(ours, training)
        weight, expected = weight_of(ours), theirs.train(training).weight
        assert_same(to_torch(weight), expected)
        upstream = torch.randn_like(expected)
        expected.backward(upstream)
        tn.backward_with(tn.list_from([weight], 1), list_from_torch([upstream]), None)
        for name, parameter in theirs.named_parameters():
            assert_same(to_torch(tn.grad(tn.module_get_parameter(ours, name))), parameter.grad)
        assert_same(dict_to_torch(tn.module_state_dict(ours)), dict(theirs.state_dict()))


@pytest.mark.parametrize(
    ("shape", "dim"),
    [((4, 3), 0), ((4, 3), 1), ((4, 3), -1), ((4, 3), None), ((2, 3, 4), 1), ((2, 3, 4), 2), ((5,), 0)],
)
def test_weight_norm(shape, dim):
    ours, theirs = holders(shape, torch.float64)
    parametrizations.weight_norm(theirs, dim=dim)
    tn.parametrize_weight_norm(ours, "weight", NONE if dim is None else dim)
    assert_same(dict_to_torch(tn.module_state_dict(ours)), dict(theirs.state_dict()))
    assert_same_training(ours, theirs)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("shape", "dim", "iterations"), [((4, 3), 0, 1), ((2, 3, 4), 1, 3), ((2, 5), -1, 1), ((5,), 0, 1)]
)
def test_spectral_norm(shape, dim, iterations, dtype):
    ours, theirs = holders(shape, dtype)
    parametrizations.spectral_norm(theirs, dim=dim, n_power_iterations=iterations)
    tn.parametrize_spectral_norm(ours, "weight", options("spectral_norm", dim=dim, n_power_iterations=iterations))
    assert_same_training(ours, theirs)


@pytest.mark.parametrize("use_trivialization", [True, False])
@pytest.mark.parametrize("shape", [(4, 4), (6, 3), (3, 6), (2, 4, 3)], ids=str)
@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in MAPS for dtype in DTYPES if name != "householder" or not dtype.is_complex],
)
def test_orthogonal(name, dtype, shape, use_trivialization):
    ours, theirs = holders(shape, dtype)
    parametrizations.orthogonal(theirs, orthogonal_map=name, use_trivialization=use_trivialization)
    settings = options("orthogonal", orthogonal_map=MAPS[name], use_trivialization=use_trivialization)
    tn.parametrize_orthogonal(ours, "weight", settings)
    assert_same(to_torch(weight_of(ours)), theirs.weight)
    assert_same_training(ours, theirs)
