"""Holds the special functions to SciPy's values, over their whole range, and their gradients to PyTorch's."""

import numpy as np
import pytest
import torch
from libtensor import from_torch, scope, tn, to_torch
from scipy import special

TOLERANCES = {np.float32: 1e-6, np.float64: 1e-12}
COUNT = 4000
random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _seed():
    random.bit_generator.state = np.random.PCG64(1).state


def between(low, high):
    return random.uniform(low, high, COUNT)


def decades(low, high):
    return 10 ** between(low, high)


def joined(*parts):
    return np.concatenate(parts)


def both_signs(values):
    return joined(values, -values)


def ours(name, *args):
    with scope():
        values = [from_torch(torch.from_numpy(arg)) if isinstance(arg, np.ndarray) else arg for arg in args]
        return to_torch(getattr(tn, name)(*values)).numpy()


def worst_error(name, reference, args, dtype, floor=None):
    """Relative to the true value; near a function's zeros, to `floor` of the arguments if that is larger."""
    with np.errstate(all="ignore"):
        narrow = [arg.astype(dtype) if isinstance(arg, np.ndarray) else arg for arg in args]
        wide = [arg.astype(np.float64) if isinstance(arg, np.ndarray) else arg for arg in narrow]
        actual, expected = ours(name, *narrow), reference(*wide)
        scale = np.maximum(abs(expected), floor(*wide) if floor else 0)
        kept = (scale > np.finfo(dtype).tiny * 1e3) & (scale < np.finfo(dtype).max / 1e3)
        for arg in wide:
            kept &= np.isfinite(arg)
        errors = np.where(kept, abs(actual - expected) / scale, 0)
    assert actual.dtype == dtype
    assert kept.mean() > 0.1
    at = np.argmax(errors)
    return errors[at], [float(np.broadcast_to(arg, errors.shape)[at]) for arg in wide]


def check(name, reference, args, dtype, floor=None):
    error, place = worst_error(name, reference, args, dtype, floor)
    print(f"{name} {dtype.__name__} {error:.1e} at {place}")
    assert error <= TOLERANCES[dtype], place


POSITIVE = joined(decades(-300, 300), decades(-37, 37), decades(-3, 3), between(0, 30), between(30, 712))
REAL = both_signs(POSITIVE)
# Beyond these, SciPy's own phase is rounded by more than the tolerance.
WAVES = joined(decades(-300, 0), decades(-3, 0), between(0, 30), between(30, 500))
CHANCES = joined(decades(-307, 0), decades(-37, 0), between(0, 1), 1 - decades(-16, 0), 0.5 + decades(-16, -1))
NEGATIVE = -joined(between(0, 30), decades(-30, 3))


def ripple(x):
    return np.where(abs(x) > 0.5, 0.1 / np.sqrt(abs(x)), 0)


def exact_sinc(x):
    return special.sindg(180 * np.fmod(x, 2)) / (np.pi * x)


# A name, SciPy's function, the arguments, and the floor.
UNARY = [
    ("lgamma", special.gammaln, joined(POSITIVE, NEGATIVE), lambda x: 0.01),
    ("digamma", special.psi, joined(POSITIVE, NEGATIVE), lambda x: 0.1),
    ("erf", special.erf, REAL, None),
    ("erfc", special.erfc, REAL, None),
    ("erfinv", special.erfinv, both_signs(CHANCES), None),
    ("sigmoid", special.expit, REAL, None),
    ("logit", special.logit, CHANCES, None),
    ("log_sigmoid", special.log_expit, REAL, None),
    ("exp2", special.exp2, REAL, None),
    ("expm1", special.expm1, REAL, None),
    ("log1p", special.log1p, joined(POSITIVE, -CHANCES), None),
    ("sinc", exact_sinc, both_signs(joined(decades(-30, 6), between(0, 30))), lambda x: 0.01 / (1 + abs(x))),
    ("special_erfcx", special.erfcx, REAL, None),
    ("special_ndtr", special.ndtr, REAL, None),
    ("special_log_ndtr", special.log_ndtr, REAL, None),
    ("special_ndtri", special.ndtri, CHANCES, None),
    ("special_entr", special.entr, POSITIVE, None),
    ("i0", special.i0, REAL, None),
    ("special_i1", special.i1, REAL, None),
    ("special_i0e", special.i0e, REAL, None),
    ("special_i1e", special.i1e, REAL, None),
    ("special_modified_bessel_i0", special.i0, REAL, None),
    ("special_modified_bessel_i1", special.i1, REAL, None),
    ("special_modified_bessel_k0", special.k0, POSITIVE, None),
    ("special_modified_bessel_k1", special.k1, POSITIVE, None),
    ("special_scaled_modified_bessel_k0", special.k0e, POSITIVE, None),
    ("special_scaled_modified_bessel_k1", special.k1e, POSITIVE, None),
    ("special_bessel_j0", special.j0, both_signs(WAVES), ripple),
    ("special_bessel_j1", special.j1, both_signs(WAVES), ripple),
    ("special_bessel_y0", special.y0, WAVES, ripple),
    ("special_bessel_y1", special.y1, WAVES, ripple),
    ("special_spherical_bessel_j0", lambda x: special.spherical_jn(0, x), both_signs(WAVES), None),
    ("special_airy_ai", lambda x: special.airy(x)[0], joined(between(-30, 8), between(8, 100)), lambda x: (x < 0) / 10),
]
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


@each_dtype
@pytest.mark.parametrize(("name", "reference", "x", "floor"), UNARY, ids=[case[0] for case in UNARY])
def test_functions_of_one_argument(name, reference, x, floor, dtype):
    check(name, reference, [x], dtype, floor)


@each_dtype
@pytest.mark.parametrize("n", [1, 2, 3, 8, 25, 100])
def test_polygamma(n, dtype):
    """SciPy's x^-n underflows before its factor n! makes up for that. Even orders have zeros below 0."""
    x = joined(decades(-3, 2), between(0, n), decades(-10, 250 / (n + 1)), *([-between(0, 30)] if n % 2 else []))
    check("polygamma", special.polygamma, [n, x], dtype)


@each_dtype
def test_zeta(dtype):
    s = joined(1 + decades(-6, 2), between(1, 10), np.rint(between(1, 10)) * 2)
    check("special_zeta", special.zeta, [s, joined(decades(-2, 3), decades(-10, 7), -between(0, 30))], dtype)


@each_dtype
@pytest.mark.parametrize("p", [1, 2, 7])
def test_mvlgamma(p, dtype):
    check("mvlgamma", lambda x, p: special.multigammaln(x, p), [p / 2 + decades(-2, 6), p], dtype, lambda x, p: 0.01)


@each_dtype
@pytest.mark.parametrize(("name", "reference"), [("igamma", special.gammainc), ("igammac", special.gammaincc)])
def test_incomplete_gamma(name, reference, dtype):
    """In the far tails of large shapes SciPy loses digits; tests/ops/traps/special_traps.c has values there."""
    large = decades(2, 12)
    a = joined(decades(-12, 2), between(0, 60), between(0, 3), large)
    x = joined(decades(-12, 2.5), between(0, 150), between(0, 3), large + between(-4, 4) * np.sqrt(large))
    check(name, reference, [a, x], dtype)


@each_dtype
def test_products_with_logarithms(dtype):
    x = between(-10, 10)
    check("xlogy", special.xlogy, [x, decades(-30, 30)], dtype)
    check("special_xlog1py", special.xlog1py, [x, decades(-30, 30)], dtype)


def chebyshev_with_neighbour(sign):
    """SciPy lacks the third and fourth kinds, which are U(n) - U(n - 1) and U(n) + U(n - 1)."""
    return lambda n, x: special.eval_chebyu(n, x) + sign * special.eval_chebyu(n - 1, x)


CHEBYSHEV = {
    "t": special.eval_chebyt,
    "u": special.eval_chebyu,
    "v": chebyshev_with_neighbour(-1),
    "w": chebyshev_with_neighbour(1),
}
POLYNOMIALS = [
    *((f"chebyshev_polynomial_{kind}", each, -1.5, 1.5) for kind, each in CHEBYSHEV.items()),
    *(
        (f"shifted_chebyshev_polynomial_{kind}", lambda n, x, each=each: each(n, 2 * x - 1), -0.2, 1.2)
        for kind, each in CHEBYSHEV.items()
    ),
    ("hermite_polynomial_h", special.eval_hermite, -12, 12),
    ("hermite_polynomial_he", special.eval_hermitenorm, -12, 12),
    ("laguerre_polynomial_l", special.eval_laguerre, -5, 100),
    ("legendre_polynomial_p", special.eval_legendre, -1.5, 1.5),
]


@each_dtype
@pytest.mark.parametrize(("name", "family", "low", "high"), POLYNOMIALS, ids=[case[0] for case in POLYNOMIALS])
def test_polynomials(name, family, low, high, dtype):
    def reference(x, n):
        return family(n.astype(np.int64), x)

    def neighbour(x, n):
        """Its zeros lie between ours."""
        return abs(reference(x, np.maximum(n - 1, 0)))

    check(f"special_{name}", reference, [between(low, high), np.floor(between(0, 60))], dtype, neighbour)


SLOPES = [
    *((name, -5, 5) for name in ("lgamma", "digamma", "i0")),
    *((f"special_{name}", -20, 20) for name in ("i1", "i0e", "i1e", "erfcx", "ndtr", "log_ndtr")),
    *((f"special_{name}", 0, 1) for name in ("ndtri", "entr")),
]


@pytest.mark.parametrize(("name", "low", "high"), SLOPES)
def test_gradients(name, low, high):
    x = torch.from_numpy(between(low, high)).requires_grad_()
    getattr(torch.ops.aten, name)(x).sum().backward()
    with scope():
        leaf = from_torch(x)
        tn.backward(tn.sum(getattr(tn, name)(leaf)))
        # PyTorch's trigamma has nine digits.
        torch.testing.assert_close(to_torch(tn.grad(leaf)), x.grad, rtol=1e-8, atol=1e-14)
