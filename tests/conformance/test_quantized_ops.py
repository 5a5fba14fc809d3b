"""Holds quantization and the integer kernels to PyTorch's decomposed ops, fake quantization and float layers."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from libtensor import DTYPES, dims, ffi, from_torch, options, scope, tn, to_torch

decomposed = torch.ops.quantized_decomposed
BYTES = [torch.int8, torch.uint8]


@pytest.fixture(autouse=True)
def _scope():
    torch.manual_seed(0)
    with scope():
        yield


def limits(dtype):
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max


@pytest.mark.parametrize("dtype", BYTES)
def test_a_round_trip_has_the_same_bits(dtype):
    x = torch.randn(50, 201) + 0.7
    scale, zero_point = decomposed.choose_qparams.tensor(x, *limits(dtype), torch.finfo().eps, dtype)
    ours = ffi.new("tn_tensor *[2]")
    tn.choose_qparams(from_torch(x), *limits(dtype), ours, ours + 1)
    assert (to_torch(ours[0]).item(), to_torch(ours[1]).item()) == (scale.item(), zero_point.item())
    expected = decomposed.quantize_per_tensor.tensor(x, scale, zero_point, *limits(dtype), dtype)
    values = tn.quantize_per_tensor(from_torch(x), ours[0], ours[1], DTYPES.index(dtype))
    assert torch.equal(to_torch(values), expected)
    restored = decomposed.dequantize_per_tensor.tensor(expected, scale, zero_point, *limits(dtype), dtype)
    assert torch.equal(to_torch(tn.dequantize_per_tensor(values, ours[0], ours[1])), restored)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_fake_quantization_and_its_gradient(axis):
    x = torch.randn(9, 9, 9, requires_grad=True)
    scales, zero_points = torch.rand(9) / 50 + 0.001, torch.randint(-9, 9, [9], dtype=torch.int32)
    expected = torch.fake_quantize_per_channel_affine(x, scales, zero_points, axis, -100, 90)
    expected.sum().backward()
    leaf = from_torch(x)
    actual = tn.fake_quantize_per_channel_affine(leaf, from_torch(scales), from_torch(zero_points), axis, -100, 90)
    tn.backward(tn.sum(actual))
    assert torch.equal(to_torch(actual), expected)
    assert torch.equal(to_torch(tn.grad(leaf)), x.grad)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("groups", [1, 2, 24])
def test_a_convolution_rounds_the_float_one(dtype, groups):
    least, most = limits(dtype)
    x = torch.randint(least, most + 1, [2, 24, 11, 9], dtype=dtype)
    weight = torch.randint(-128, 128, [24, 24 // groups, 3, 3], dtype=torch.int8)
    scales, bias = torch.rand(24) / 500, torch.randn(24)
    reals = torch.conv2d(
        (x.double() - 17) * 0.02, weight * scales.double().view(-1, 1, 1, 1), bias.double(), 2, 1, 1, groups
    )
    actual = tn.quantized_conv(
        [from_torch(x), tn.float(0.02), tn.int(17)],
        *map(from_torch, (weight, scales, bias)),
        options("conv", stride=dims(2), padding=dims(1), groups=groups),
        options("quantized", output_scale=tn.float(0.05), output_zero_point=tn.int(40)),
    )
    assert (to_torch(actual) - (reals / 0.05 + 40).clamp(least, most)).abs().max() < 0.501
