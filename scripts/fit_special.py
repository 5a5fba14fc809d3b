#!/usr/bin/env python3
"""Writes kernels/math/special/fits.h. It needs mpmath and clang-format; the build needs neither it nor them.

A fit interpolates a smooth function at Chebyshev's nodes in 50 digits, and keeps the terms that a double can feel.
"""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from mpmath import mp

Real = Any
NODES = 64
NEGLIGIBLE = 2.0**-55  # beside the largest term
TEMME_TERMS = 26
TARGET = Path(__file__).resolve().parents[1] / "kernels/math/special/fits.h"


@dataclass
class Fit:
    name: str
    meaning: str
    low: float
    high: float
    function: Callable[[Real], Real]

    def terms(self) -> list[Real]:
        angles = [mp.pi * (2 * node + 1) / (2 * NODES) for node in range(NODES)]
        middle, radius = mp.mpf(self.high + self.low) / 2, mp.mpf(self.high - self.low) / 2
        values = [self.function(middle + radius * mp.cos(angle)) for angle in angles]
        terms = [mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * 2 / NODES for k in range(NODES)]
        terms[0] /= 2
        floor = NEGLIGIBLE * max(abs(term) for term in terms)
        count = 1 + max(k for k, term in enumerate(terms) if abs(term) > floor)
        if count > NODES - 8:
            raise ValueError(f"{self.name} does not converge; narrow its interval")
        return terms[:count]

    def source(self) -> str:
        terms = self.terms()
        return f"""/* {self.meaning} */
SPECIAL_FORMULA double fit_{self.name}(double u) {{
static const double terms[] = {{{literals(terms)}}};
return chebyshev_series(terms, {len(terms)}, u, {self.low}, {self.high});
}}
"""


def literals(values: list[Real]) -> str:
    return ", ".join(repr(float(value)) for value in values)


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda u: function(mp.sqrt(u))


def wave_fits(name: str, wave: str, high: float, envelope: Callable[[Real], Real]) -> Iterator[Fit]:
    """The parts of a complex envelope P + i Q, which is a function of x, as functions of 1 / x^2."""
    yield Fit(f"{name}_p", f"P, where {wave}; u = 1 / x^2.", 0, high, of_square(lambda r: envelope(1 / r).real))
    yield Fit(f"{name}_q", "x Q for the same.", 0, high, of_square(lambda r: envelope(1 / r).imag / r))


def hankel_envelope(order: Real, x: Real) -> Real:
    return mp.sqrt(mp.pi * x / 2) * mp.hankel1(order, x) * mp.expj((2 * order + 1) * mp.pi / 4 - x)


def far_bessel_fits(n: int) -> Iterator[Fit]:
    def scaled_i(u: Real) -> Real:
        return mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)

    def scaled_k(u: Real) -> Real:
        return mp.hyperu(n + 0.5, 2 * n + 1, 2 / u) * mp.sqrt(mp.pi / u) * (2 / u) ** n

    yield Fit(f"i{n}_far", f"sqrt(x) exp(-x) I{n}(x), with u = 1 / x.", 0, 1 / 8, scaled_i)
    yield Fit(f"k{n}_far", f"sqrt(x) exp(x) K{n}(x), with u = 1 / x.", 0, 1 / 2, scaled_k)
    wave = f"J{n} + i Y{n} = (P + i Q) exp(i (x - {2 * n + 1} pi / 4)) sqrt(2 / (pi x))"
    yield from wave_fits(f"hankel{n}", wave, 1 / 25, lambda x: hankel_envelope(n, x))


def near_bessel_fits() -> Iterator[Fit]:
    i, j, k, y, log = mp.besseli, mp.besselj, mp.besselk, mp.bessely, mp.log
    rests: list[tuple[str, str, int, Callable[[Real], Real]]] = [
        ("i0", "(I0(x) - 1) / u", 8, lambda x: (i(0, x) - 1) / x**2),
        ("i1", "(I1(x) / x - 1 / 2) / u", 8, lambda x: (i(1, x) / x - 0.5) / x**2),
        ("k0", "K0(x) + log(x) I0(x)", 2, lambda x: k(0, x) + log(x) * i(0, x)),
        ("k1", "(K1(x) - log(x) I1(x) - 1 / x) / x", 2, lambda x: (k(1, x) - log(x) * i(1, x) - 1 / x) / x),
        ("j0", "(J0(x) - 1) / u", 5, lambda x: (j(0, x) - 1) / x**2),
        ("j1", "(J1(x) / x - 1 / 2) / u", 5, lambda x: (j(1, x) / x - 0.5) / x**2),
        ("y0", "Y0(x) - 2 log(x) J0(x) / pi", 5, lambda x: y(0, x) - 2 * log(x) * j(0, x) / mp.pi),
        (
            "y1",
            "(Y1(x) - 2 (log(x) J1(x) - 1 / x) / pi) / x",
            5,
            lambda x: (y(1, x) - 2 * (log(x) * j(1, x) - 1 / x) / mp.pi) / x,
        ),
    ]
    for name, meaning, reach, rest in rests:
        yield Fit(f"{name}_near", f"{meaning}, with u = x^2.", 0, reach**2, of_square(rest))


def airy_fits() -> Iterator[Fit]:
    def argument(x: Real) -> Real:
        return mp.cbrt(1.5 * x) ** 2

    def decay(u: Real) -> Real:
        return mp.airyai(argument(1 / u)) * mp.exp(1 / u) * mp.root(argument(1 / u), 4)

    yield Fit("airy_near", "Ai(u).", -4, 2, mp.airyai)
    yield Fit("airy_far", "z^(1/4) exp(x) Ai(z), with x = 2 z^(3/2) / 3 and u = 1 / x.", 0, 0.54, decay)

    def envelope(x: Real) -> Real:
        z = argument(x)
        return (mp.airyai(-z) - 1j * mp.airybi(-z)) * mp.root(z, 4) * mp.sqrt(mp.pi) * mp.expj(mp.pi / 4 - x)

    wave = "Ai(-z) - i Bi(-z) = (P + i Q) exp(i (x - pi / 4)) / sqrt(pi sqrt(z))"
    yield from wave_fits("airy", wave, 0.036, envelope)


def quantile_fits() -> Iterator[Fit]:
    def tail(u: Real) -> Real:
        depth = mp.exp(u)
        return mp.findroot(lambda x: mp.log(mp.ncdf(x)) + depth, -mp.sqrt(2 * depth)) / mp.sqrt(depth)

    body = of_square(lambda q: mp.sqrt(2) * mp.erfinv(2 * q) / q)
    yield Fit("ndtri_body", "ndtri(1 / 2 + q) / q, with u = q^2.", 0, 0.140625, body)
    yield Fit("ndtri_tail", "ndtri(exp(-d)) / sqrt(d), with u = log(d).", 0.73, 3, tail)
    yield Fit("ndtri_far_tail", "The same, as far as the smallest double.", 3, 6.62, tail)


def temme_source() -> str:
    """With eta^2 / 2 = mu - log(1 + mu), mu mu' = eta (1 + mu) gives the series of mu, which is then inverted."""
    mu = [Fraction(0), Fraction(1)]
    for m in range(2, TEMME_TERMS + 1):
        mu.append(mu[m - 1] / (m + 1) - sum((mu[k] * mu[m + 1 - k] for k in range(2, m)), Fraction(0)) / 2)
    terms = [Fraction(1)]
    for m in range(1, TEMME_TERMS):
        terms.append(-sum((mu[k + 1] * terms[m - k] for k in range(1, m + 1)), Fraction(0)))
    return f"""#define TEMME_TERMS {TEMME_TERMS}

/* The coefficient of eta^m in eta / mu, where eta^2 / 2 = mu - log(1 + mu). */
SPECIAL_FORMULA double temme_term(int m) {{
static const double terms[TEMME_TERMS] = {{{literals(terms)}}};
return terms[m];
}}
"""


def main() -> None:
    mp.dps = 50
    fits = [*near_bessel_fits(), *far_bessel_fits(0), *far_bessel_fits(1), *airy_fits(), *quantile_fits()]
    body = "\n".join([*(fit.source() for fit in fits), temme_source()])
    TARGET.write_text(f"""/* The coefficients of the special functions. scripts/fit_special.py writes this file. */
#ifndef KERNELS_MATH_SPECIAL_FITS_H
#define KERNELS_MATH_SPECIAL_FITS_H

#include "math/special/series.h"

{body}
#endif
""")
    subprocess.run(["clang-format", "-i", TARGET], check=True)


if __name__ == "__main__":
    main()
