"""Distributions and bijectors match PyTorch within 1e-9 in float64; or SciPy, where PyTorch is coarser."""

import itertools
import math

import pytest
import torch
from libtensor import dims, from_torch, scope, tn, to_torch
from scipy import special, stats
from torch import distributions as td


@pytest.fixture(autouse=True)
def float64_in_a_scope():
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    with scope():
        yield
    torch.set_default_dtype(before)


def assert_close(ours, theirs):
    torch.testing.assert_close(to_torch(ours), torch.as_tensor(theirs).detach(), rtol=1e-9, atol=1e-9, equal_nan=True)


def real(*shape):
    return torch.randn(shape or (4, 6))


def positive(*shape):
    return real(*shape).exp()


def unit():
    return real().sigmoid()


def definite():
    root = real(4, 1, 3, 5)
    return root @ root.mT


def normal(shape):
    loc, scale = real(*shape), positive(*shape)
    return tn.normal_distribution(from_torch(loc), from_torch(scale)), td.Normal(loc, scale)


TRIALS = torch.tensor(17.0, dtype=torch.float64)

# Our constructor's name, PyTorch's class, and a function for each parameter.
FAMILIES = {
    "normal_distribution": (td.Normal, {"loc": real, "scale": positive}),
    "log_normal_distribution": (td.LogNormal, {"loc": real, "scale": lambda: unit() * 2}),
    "laplace_distribution": (td.Laplace, {"loc": real, "scale": positive}),
    "cauchy_distribution": (td.Cauchy, {"loc": real, "scale": positive}),
    "gumbel_distribution": (td.Gumbel, {"loc": real, "scale": positive}),
    "student_t_distribution": (td.StudentT, {"df": lambda: 2 * positive(), "loc": real, "scale": positive}),
    "uniform_distribution": (td.Uniform, {"low": lambda: unit() - 0.5, "high": lambda: unit() + 0.5}),
    "exponential_distribution": (td.Exponential, {"rate": positive}),
    "gamma_distribution": (td.Gamma, {"concentration": positive, "rate": lambda: positive(6)}),
    "beta_distribution": (
        td.Beta,
        {"concentration1": lambda: positive() + 0.4, "concentration0": lambda: unit() + 0.6},
    ),
    "dirichlet_distribution": (td.Dirichlet, {"concentration": positive}),
    "multivariate_normal_distribution": (
        td.MultivariateNormal,
        {"loc": lambda: real(6, 3), "covariance_matrix": definite},
    ),
    "multivariate_normal_distribution_from_precision": (
        td.MultivariateNormal,
        {"loc": lambda: real(6, 3), "precision_matrix": definite},
    ),
    "multivariate_normal_distribution_from_scale_tril": (
        td.MultivariateNormal,
        {"loc": lambda: real(6, 3), "scale_tril": lambda: torch.linalg.cholesky(definite())},
    ),
    "bernoulli_distribution": (td.Bernoulli, {"probs": unit}),
    "bernoulli_distribution_from_logits": (td.Bernoulli, {"logits": real}),
    "binomial_distribution": (td.Binomial, {"total_count": lambda: TRIALS, "probs": unit}),
    "binomial_distribution_from_logits": (td.Binomial, {"total_count": lambda: TRIALS, "logits": real}),
    "categorical_distribution": (td.Categorical, {"probs": positive}),
    "categorical_distribution_from_logits": (td.Categorical, {"logits": real}),
    "poisson_distribution": (td.Poisson, {"rate": positive}),
}


def both(name):
    """The two distributions, and their parameters in pairs."""
    kind, makers = FAMILIES[name]
    given = {key: make().clone().requires_grad_(key != "total_count") for key, make in makers.items()}
    handles = [from_torch(tensor) for tensor in given.values()]
    return (
        getattr(tn, name)(*handles),
        kind(**given),
        dict(zip(given, zip(handles, given.values(), strict=True), strict=True)),
    )


def assert_same_functions(ours, theirs):
    """Everything that PyTorch implements, we do."""
    assert to_torch(tn.distribution_sample(ours, dims(5), None)).shape == theirs.sample((5,)).shape
    assert tn.distribution_has_rsample(ours) == theirs.has_rsample
    x = theirs.sample((5,))
    u = torch.rand(5, *theirs.batch_shape)
    calls = {
        "log_prob": [x],
        "cdf": [x],
        "icdf": [u],
        "entropy": [],
        "mean": None,
        "mode": None,
        "variance": None,
        "stddev": None,
    }
    for name, args in calls.items():
        try:
            expected = getattr(theirs, name) if args is None else getattr(theirs, name)(*args)
        except NotImplementedError:
            continue
        if name in ("cdf", "icdf") and theirs.event_shape:
            continue
        assert_close(getattr(tn, f"distribution_{name}")(ours, *map(from_torch, args or [])), expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_functions(name):
    ours, theirs, _ = both(name)
    assert_same_functions(ours, theirs)
    for key in theirs.arg_constraints:
        assert_close(tn.distribution_parameter(ours, key), getattr(theirs, key))


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients_of_log_prob(name):
    ours, theirs, parameters = both(name)
    x = theirs.sample((5,))
    tn.backward(tn.sum(tn.distribution_log_prob(ours, from_torch(x))))
    theirs.log_prob(x).sum().backward()
    for key, (handle, tensor) in parameters.items():
        if tensor.requires_grad:
            assert_close(tn.grad(handle), tensor.grad.tril() if key == "scale_tril" else tensor.grad)


def test_every_divergence_that_pytorch_has():
    compared = 0
    for first, second in itertools.product(FAMILIES, repeat=2):
        (p, their_p, _), (q, their_q, _) = both(first), both(second)
        try:
            expected = td.kl_divergence(their_p, their_q)
        except NotImplementedError:
            continue
        assert_close(tn.kl_divergence(p, q), expected)
        compared += 1
    assert compared >= 70


def affine():
    loc, scale = real(3), real(3)
    return tn.affine_bijector(from_torch(loc), from_torch(scale)), td.AffineTransform(loc, scale)


def chain(*pairs):
    ours, theirs = zip(*pairs, strict=True)
    return tn.compose_bijectors(list(ours), len(ours)), td.ComposeTransform(list(theirs))


BIJECTORS = {
    "exp": lambda: (tn.exp_bijector(), td.ExpTransform()),
    "softplus": lambda: (tn.softplus_bijector(), td.SoftplusTransform()),
    "sigmoid": lambda: (tn.sigmoid_bijector(), td.SigmoidTransform()),
    "tanh": lambda: (tn.tanh_bijector(), td.TanhTransform()),
    "affine": affine,
    "power": lambda: chain(
        BIJECTORS["exp"](), (tn.power_bijector(tn.float(-0.5)), td.PowerTransform(torch.tensor(-0.5)))
    ),
    "stick_breaking": lambda: (tn.stick_breaking_bijector(), td.StickBreakingTransform()),
    "chain": lambda: chain(affine(), BIJECTORS["stick_breaking"]()),
}


@pytest.mark.parametrize("name", BIJECTORS)
def test_bijector(name):
    ours, theirs = BIJECTORS[name]()
    x = real(4, 3)
    y = theirs(x)
    assert_close(tn.bijector_forward(ours, from_torch(x)), y)
    assert_close(tn.bijector_inverse(ours, from_torch(y)), theirs.inv(y))
    assert_close(tn.bijector_log_abs_det_jacobian(ours, from_torch(x)), theirs.log_abs_det_jacobian(x, y))
    base, their_base = tn.normal_distribution(from_torch(x), tn.float(0.5)), td.Normal(x, 0.5)
    assert_same_functions(tn.transformed_distribution(base, ours), td.TransformedDistribution(their_base, theirs))


def test_independent():
    (p, their_p), (q, their_q) = normal((2, 3, 4)), normal((3, 4))
    ours, theirs = tn.independent_distribution(p, 2), td.Independent(their_p, 2)
    assert_same_functions(ours, theirs)
    assert_close(
        tn.kl_divergence(ours, tn.independent_distribution(q, 2)), td.kl_divergence(theirs, td.Independent(their_q, 2))
    )


@pytest.mark.parametrize("event", [(), (2,)])
def test_mixture(event):
    logits, (components, theirs) = real(4, 3), normal((4, 3, *event))
    if event:
        components, theirs = tn.independent_distribution(components, 1), td.Independent(theirs, 1)
    ours = tn.mixture_distribution(tn.categorical_distribution_from_logits(from_torch(logits)), components)
    assert_same_functions(ours, td.MixtureSameFamily(td.Categorical(logits=logits), theirs))


def test_von_mises():
    """PyTorch's Bessel functions here are polynomials that are good to about 1e-7."""
    loc, concentration, x = real(17), torch.logspace(-4, 4, 17), real(5, 1)
    ours = tn.von_mises_distribution(from_torch(loc), from_torch(concentration))
    logs = tn.distribution_log_prob(ours, from_torch(x))
    assert_close(logs, stats.vonmises.logpdf(x, concentration, loc))
    assert_close(tn.distribution_entropy(ours), stats.vonmises.entropy(concentration))
    assert_close(
        tn.distribution_variance(ours), 1 - special.i1e(concentration.numpy()) / special.i0e(concentration.numpy())
    )
    torch.testing.assert_close(to_torch(logs), td.VonMises(loc, concentration).log_prob(x), rtol=0, atol=1e-6)


def test_entropy_of_large_counts():
    counts = torch.arange(30000.0)[:, None]
    rates, chances = torch.logspace(-3, 4, 29), torch.logspace(-6, -0.001, 29)
    ours = tn.distribution_entropy(tn.poisson_distribution(from_torch(rates)))
    assert_close(ours, special.entr(stats.poisson.pmf(counts, rates)).sum(0))
    ours = tn.distribution_entropy(tn.binomial_distribution(tn.int(20000), from_torch(chances)))
    assert_close(ours, special.entr(stats.binom.pmf(counts, 20000, chances)).sum(0))


@pytest.mark.parametrize("concentration", [0.02, 0.5, 1, 7, 150, 199.9, 200, 1e3, 1e5])
def test_gradient_of_gamma_draws(concentration):
    """PyTorch's is a fit that is good to about 1e-3, so this differentiates SciPy's quantile function."""
    leaf = from_torch(torch.full((2000,), float(concentration), requires_grad=True))
    draws = tn.distribution_rsample(tn.gamma_distribution(leaf, tn.int(1)), dims(), None)
    tn.backward(tn.sum(draws))
    quantiles = special.gammainc(concentration, to_torch(draws).numpy())
    step = 1e-3 * min(concentration, math.sqrt(concentration))
    logs = [torch.tensor(special.gammaincinv(concentration + k * step, quantiles)).log() for k in (-2, -1, 1, 2)]
    expected = to_torch(draws) * (logs[0] - 8 * logs[1] + 8 * logs[2] - logs[3]) / (12 * step)
    torch.testing.assert_close(to_torch(tn.grad(leaf)), expected, rtol=1e-8, atol=0)
