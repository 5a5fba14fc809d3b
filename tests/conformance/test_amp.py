"""Autocast and the gradient scaler against PyTorch's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from libtensor import (
    DTYPES,
    LIBRARY,
    dict_to_torch,
    dims,
    from_torch,
    lib,
    list_from_torch,
    list_to_torch,
    options,
    scope,
    tn,
    to_torch,
)

EMULATOR = Path(LIBRARY).with_name("libtensor_cuda_emulator.so")

# docs/mixed-precision.md gives the reason for each.
DIFFERENCES = {"cpu": {"corrcoef", "cov", "einsum", "inner", "pad"}, "cuda": {"cholesky", "lu_solve", "svd"}}


@pytest.mark.parametrize("device", DIFFERENCES)
def test_result_dtypes(device):
    """In a process of its own, since the emulator would become the best device of every later test."""
    if device == "cuda" and not EMULATOR.exists():
        pytest.skip("the CUDA emulator was not built")
    command = [sys.executable, str(Path(__file__).with_name("autocast_dtypes.py")), device]
    environment = os.environ | {"TN_CUDA_PLUGIN": str(EMULATOR)}
    report = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    assert set(report["differing"]) == DIFFERENCES[device], report["differing"]
    assert len(report["agreeing"]) > 380
    assert {"linear", "conv2d", "layer_norm", "softmax", "cross_entropy_loss"} <= set(report["agreeing"])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_network_has_the_same_loss_and_gradients(dtype):
    torch.manual_seed(0)
    shapes = [(4, 2, 3, 3), (16,), (16, 16), (5, 64)]
    weights = [(torch.randn(shape) / 3).requires_grad_() for shape in shapes]
    images, targets = torch.randn(8, 2, 6, 6), torch.randint(5, (8,))
    with torch.autocast("cpu", dtype):
        tokens = F.layer_norm(F.gelu(F.conv2d(images, weights[0])).flatten(2), (16,), weights[1])
        mixed = F.scaled_dot_product_attention(F.linear(tokens, weights[2]), tokens, tokens)
        expected = F.cross_entropy(F.linear(mixed.flatten(1), weights[3]), targets)
    expected.backward()
    with scope():
        ours = [from_torch(weight) for weight in weights]
        tn.autocast(lib.TN_DEVICE_CPU, DTYPES.index(dtype))
        tokens = tn.flatten(tn.gelu(tn.conv2d(from_torch(images), ours[0], None, 1, 0)), 2, -1)
        tokens = tn.layer_norm(tokens, dims(16), ours[1], None)
        mixed = tn.scaled_dot_product_attention(tn.linear(tokens, ours[2], None), tokens, tokens, None, 0, False)
        logits = tn.linear(tn.flatten(mixed, 1, -1), ours[3], None)
        loss = tn.cross_entropy(logits, from_torch(targets), lib.TN_REDUCE_MEAN)
        tn.backward(loss)
        bound = 2 * torch.finfo(dtype).eps
        torch.testing.assert_close(to_torch(loss), expected.detach(), rtol=bound, atol=0)
        for actual, weight in zip(ours, weights, strict=True):
            largest = weight.grad.abs().max().item()
            torch.testing.assert_close(to_torch(tn.grad(actual)), weight.grad, rtol=0, atol=2 * bound * largest)


def overflowing_slopes(steps):
    """For each step, the gradients of two parameters. They pass through float16, so a large scale overflows them."""
    generator = torch.Generator().manual_seed(0)
    for step in range(steps):
        slopes = [torch.randn(5, generator=generator).half() for _ in range(2)]
        if step % 17 == 16:
            slopes[step % 2][3] = torch.nan
        yield slopes


@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"growth_interval": 3},
        {"init_scale": 1000.0, "growth_factor": 3.7, "backoff_factor": 0.3, "growth_interval": 2},
        {"init_scale": 2.0**30, "growth_interval": 1},
    ],
)
def test_the_scaler_follows_pytorch_through_overflows(settings, clip):
    """Two optimizers share the scaler, which is replaced halfway by one that loads its state."""
    weights = [torch.ones(5, requires_grad=True) for _ in range(2)]
    optimizers = [torch.optim.SGD(weights[:1], lr=0.01, momentum=0.9), torch.optim.AdamW(weights[1:], lr=0.01)]
    scaler = torch.amp.GradScaler("cpu", **settings)
    skipped = 0
    with scope():
        lists = [list_from_torch([weight]) for weight in weights]
        our_optimizers = [
            tn.sgd(lists[0], options("sgd", lr=0.01, momentum=0.9)),
            tn.adamw(lists[1], options("adamw", lr=0.01)),
        ]
        ours = tn.grad_scaler(tn.cpu(), options("scaler", **settings))
        for step, slopes in enumerate(overflowing_slopes(100)):
            before = scaler.get_scale()
            for weight, slope, optimizer in zip(weights, slopes, optimizers, strict=True):
                optimizer.zero_grad()
                scaler.scale((weight.half() * slope).float().sum()).backward()
                if clip:
                    scaler.unscale_(optimizer)
                    torch.nn.utils.clip_grad_norm_(weight, 1.5)
                scaler.step(optimizer)
            scaler.update()
            skipped += scaler.get_scale() < before

            for parameters, slope, optimizer in zip(lists, slopes, our_optimizers, strict=True):
                tn.optimizer_zero_grad(optimizer)
                terms = tn.mul(tn.to_dtype(tn.list_get(parameters, 0), lib.TN_FLOAT16), from_torch(slope))
                tn.backward(tn.scaler_scale(ours, tn.sum(tn.to_dtype(terms, lib.TN_FLOAT32))))
                if clip:
                    tn.scaler_unscale_(ours, optimizer)
                    tn.clip_grad_norm_(parameters, 1.5)
                tn.scaler_step(ours, optimizer)
            tn.scaler_update(ours)

            state = tn.scaler_state_dict(ours)
            assert {name: value.item() for name, value in dict_to_torch(state).items()} == scaler.state_dict()
            for parameters, weight in zip(lists, weights, strict=True):
                torch.testing.assert_close(list_to_torch(parameters)[0], weight.detach())
            if step == 50:
                ours = tn.grad_scaler(tn.cpu(), None)
                tn.scaler_load_state_dict(ours, state)
    assert 10 < skipped < 70
