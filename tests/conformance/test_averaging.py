"""Weight averages follow PyTorch's AveragedModel for 100 updates, and batch-norm statistics its update_bn."""

import pytest
import torch
from libtensor import dict_to_torch, ffi, lib, list_from_torch, options, scope, tn
from torch.optim import swa_utils

STEPS = 100


@pytest.fixture(autouse=True)
def float64_in_a_scope():
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    with scope():
        yield
    torch.set_default_dtype(before)


def models():
    theirs = torch.nn.Sequential(
        torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 2), torch.nn.BatchNorm1d(2)
    )
    layers = [tn.nn_linear(3, 4, True), tn.nn_batch_norm1d(4), tn.nn_linear(4, 2, True), tn.nn_batch_norm1d(2)]
    ours = tn.nn_sequential_from(layers, len(layers))
    tn.module_to_dtype(ours, lib.TN_FLOAT64)
    tn.module_load_state_dict(ours, list_from_torch(theirs.state_dict()))
    return ours, theirs


def assert_same_state(ours, theirs):
    torch.testing.assert_close(dict_to_torch(ours), dict(theirs.state_dict()), rtol=1e-9, atol=1e-12)


@ffi.callback("tn_average_function")
def warming_up(averaged, current, count, _):
    # An integer buffer times a number has PyTorch's default dtype.
    averaged, current = tn.to_dtype(averaged, lib.TN_FLOAT64), tn.to_dtype(current, lib.TN_FLOAT64)
    return tn.add(tn.mul(averaged, tn.float(count / (count + 3))), tn.mul(current, tn.float(3 / (count + 3))))


def their_warming_up(averaged, current, count):
    return averaged * (count / (count + 3)) + current * (3 / (count + 3))


AVERAGES = {
    "swa": (tn.swa_model, {}),
    "ema": (lambda m, o: tn.ema_model(m, 0.9, o), {"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.9)}),
    "slow_ema": (lambda m, o: tn.ema_model(m, 0.999, o), {"avg_fn": swa_utils.get_ema_avg_fn(0.999)}),
    "function": (lambda m, o: tn.averaged_model(m, warming_up, None, None, o), {"avg_fn": their_warming_up}),
}


@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize("kind", AVERAGES)
def test_average(kind, use_buffers):
    make, settings = AVERAGES[kind]
    model, their_model = models()
    ours = make(model, options("average", use_buffers=use_buffers))
    theirs = swa_utils.AveragedModel(their_model, use_buffers=use_buffers, **settings)
    optimizer = torch.optim.SGD(their_model.parameters(), lr=0.05)
    for step in range(STEPS):
        optimizer.zero_grad()
        (their_model(torch.randn(8, 3)) - torch.randn(8, 2)).square().mean().backward()
        optimizer.step()
        tn.module_load_state_dict(model, list_from_torch(their_model.state_dict()))
        tn.average_update_parameters(ours, model)
        theirs.update_parameters(their_model)
        assert_same_state(tn.average_state_dict(ours), theirs)
        if step == STEPS // 2:
            ours = make(model, options("average", use_buffers=use_buffers))
            tn.average_load_state_dict(ours, list_from_torch(theirs.state_dict()))


def test_update_bn():
    ours, theirs = models()
    inputs = 3 * torch.randn(45, 3) + 1
    loader = tn.loader_new(tn.tensor_dataset(list_from_torch([inputs])), options("loader", batch_size=8))
    for _ in range(2):
        tn.update_bn(loader, ours)
        swa_utils.update_bn(inputs.split(8), theirs)
        assert_same_state(tn.module_state_dict(ours), theirs)
