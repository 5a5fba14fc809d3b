"""Where PyTorch's operator tests find a difference, these show by an independent account that our answer is right."""

import bridge
import pytest
import torch
from scipy import special

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def pytorch(overload, *args, **kwargs):
    return overload(*args, **kwargs)


def gradient(call, overload, x, weights, *args, **kwargs):
    leaf = x.clone().requires_grad_()
    return torch.autograd.grad(call(overload, leaf, *args, **kwargs), leaf, weights.to(x.dtype))[0]


def test_as_strided_scatter_has_the_gradient_of_finite_differences():
    """PyTorch gives `self` the gradient of the part that is overwritten, instead of the part that stays."""
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(3, 3), (2, 2)]]
    torch.autograd.gradcheck(lambda *both: bridge.call(aten.as_strided_scatter.default, *both, [2, 2], [1, 2]), inputs)


def test_logcumsumexp_of_large_values_has_the_gradient_of_float64():
    """PyTorch's float32 gradient carries the rounding of the result, which is large if the result is."""
    x, weights = torch.randn(5, 5, 5), torch.randn(5, 5, 5)
    x[0] = 10000
    exact = gradient(pytorch, aten.logcumsumexp.default, x.double(), weights, 0)
    actual = gradient(bridge.call, aten.logcumsumexp.default, x, weights, 0)
    torch.testing.assert_close(actual, exact.float())


def test_a_sparse_embedding_has_the_same_gradient_but_dense():
    arguments = aten.embedding.default, torch.randn(6, 3), torch.randn(4, 3), torch.tensor([1, 4, 1, 0])
    expected = gradient(pytorch, *arguments, sparse=True).to_dense()
    torch.testing.assert_close(gradient(bridge.call, *arguments, sparse=True), expected)


@pytest.mark.parametrize("mode", [0, 1])
def test_a_sparse_embedding_bag_has_the_same_gradient_but_dense(mode):
    def bags(call):
        return lambda *args, **kwargs: call(*args, **kwargs)[0]

    indices, offsets = torch.tensor([1, 4, 1, 0]), torch.tensor([0, 3])
    arguments = aten.embedding_bag.default, torch.randn(6, 3), torch.randn(2, 3), indices, offsets, False, mode
    expected = gradient(bags(pytorch), *arguments, sparse=True).to_dense()
    torch.testing.assert_close(gradient(bags(bridge.call), *arguments, sparse=True), expected)


def test_cov_in_float64_widens_float32_weights_first():
    """PyTorch adds them up in float32."""
    x, weights = torch.randn(3, 5, dtype=torch.float64), torch.rand(5)
    expected = torch.cov(x, aweights=weights.double())
    (actual,) = bridge.call(aten.cov.default, x, aweights=weights)
    torch.testing.assert_close(actual, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_bessel_functions_in_float64_have_all_their_digits(name):
    """Just beyond 5, PyTorch's have about six."""
    x = torch.linspace(5, 9, 100, dtype=torch.float64)
    (actual,) = bridge.call(getattr(aten, f"special_bessel_{name}").default, x)
    torch.testing.assert_close(actual, torch.from_numpy(getattr(special, name)(x.numpy())), rtol=0, atol=1e-14)
