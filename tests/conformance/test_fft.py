"""Long transforms, the options of the short-time transforms, and the windows, against PyTorch."""

import itertools
import math

import bridge
import pytest
import torch
from libtensor import lib, scope, tn, to_torch
from torch.signal import windows

aten = torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def seeded_in_a_scope():
    torch.manual_seed(0)
    with scope():
        yield


def expect_same(op, *args):
    """Values, and the gradients of every tensor."""
    args = [arg.detach().requires_grad_() if isinstance(arg, torch.Tensor) else arg for arg in args]
    leaves = [arg for arg in args if isinstance(arg, torch.Tensor)]
    (ours,), theirs = bridge.call(op, *args), op(*args)
    weights = torch.randn_like(theirs)
    found, expected = ([y, *torch.autograd.grad(y, leaves, weights)] for y in (ours, theirs))
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("length", [1024, 65537, 2**20])
@pytest.mark.parametrize("dtype", [torch.complex64, torch.float32])
def test_long_transforms_lose_only_a_few_roundings(length, dtype):
    op = aten.fft_fft.default if dtype.is_complex else aten.fft_rfft.default
    x = torch.randn(2, length, dtype=dtype)
    (ours,), exact = bridge.call(op, x), op(x.to(torch.promote_types(dtype, torch.float64)))
    assert (ours - exact).norm() < 5e-7 * exact.norm()


@pytest.mark.parametrize(("n_fft", "win_length"), [(16, 16), (16, 12), (15, 11), (16, 11)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_short_time_transforms(n_fft, win_length, dtype):
    x, window = torch.randn(2, 61, dtype=dtype), torch.rand(win_length, dtype=dtype) + 1
    for center, normalized, onesided in itertools.product([True, False], [True, False], [None, False]):
        args = (n_fft, 4, win_length, window, center)
        expect_same(aten.stft.center, x, *args, "reflect", normalized, onesided, True)
        terms = torch.randn_like(aten.stft.center(x, *args, "reflect", normalized, onesided, True))
        for length in [None, 40, 70] if n_fft == win_length else [40] * center:
            expect_same(aten.istft.default, terms, *args, normalized, onesided, length, dtype.is_complex)


@pytest.mark.parametrize(("n_fft", "win_length"), [(16, 12), (15, 11), (16, 11)])
def test_frames_aligned_to_their_window(n_fft, win_length):
    x, window = torch.randn(2, 61, dtype=torch.float64), torch.rand(win_length, dtype=torch.float64)
    expect_same(aten.stft.default, x, n_fft, 4, win_length, window, False, None, False, True)


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("length", [0, 1, 2, 7, 64])
def test_windows(length, periodic):
    plain = {name: {} for name in ["hann", "hamming", "blackman", "nuttall", "bartlett", "cosine"]}
    others = {"kaiser": {"beta": 8.5}, "gaussian": {"std": 2.5}, "exponential": {"center": None, "tau": 3.0}}
    for name, parameters in (plain | others).items():
        values = [math.nan if value is None else value for value in parameters.values()]
        ours = getattr(tn, f"{name}_window")(length, periodic, *values, lib.TN_FLOAT64, tn.cpu())
        theirs = getattr(windows, name)(length, sym=not periodic, dtype=torch.float64, **parameters)
        torch.testing.assert_close(to_torch(ours), theirs, rtol=1e-12, atol=1e-14, msg=name)
