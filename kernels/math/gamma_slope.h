/* How a gamma draw x moves with its concentration a while its quantile P(a, x) stays fixed: -(dP/da) / density. */
#ifndef KERNELS_MATH_GAMMA_SLOPE_H
#define KERNELS_MATH_GAMMA_SLOPE_H

#include "math/special/gamma.h"

/* The series and the fraction converge in under 200 terms wherever they are used. */
#define GAMMA_SLOPE_TERMS 400

/* P is the sum over n of exp(-x) x^(a + n) / gamma(a + n + 1), which is differentiated term by term. */
FORMULA double gamma_slope_by_series(double a, double x) {
    double term = x / a, factor = special_digamma(a + 1) - log(x), sum = term * factor;
    for (int n = 1; n < GAMMA_SLOPE_TERMS && term > 0x1p-55 * fabs(sum); n++) {
        double step = 1 / (a + n);
        term *= x * step;
        factor += step;
        sum += term * factor;
    }
    return sum;
}

/* 1 - P is x times the density, over Legendre's continued fraction. Lentz's method finds that as a product of ratios
   c * d, and each quantity carries the derivative of its logarithm along. */
FORMULA double gamma_slope_by_fraction(double a, double x) {
    double b = x - a + 1, fraction = b, c = b, d = 0;
    double fraction_slope = -1 / b, c_slope = -1 / b, d_slope = 0;
    for (int n = 1; n < GAMMA_SLOPE_TERMS; n++) {
        double above = n * (a - n), next_c = b + 2 * n + above / c, next_d = 1 / (b + 2 * n + above * d);
        c_slope = ((n - above * c_slope) / c - 1) / next_c;
        d_slope = (1 - (n + above * d_slope) * d) * next_d;
        c = next_c;
        d = next_d;
        fraction *= c * d;
        fraction_slope += c_slope + d_slope;
        if (fabs(c * d - 1) + fabs(c_slope + d_slope) < 0x1p-50)
            break;
    }
    return x / fraction * (log(x) - special_digamma(a) - fraction_slope);
}

/* The slope g keeps the density p conserved: dp/da + d(p g)/dx = 0. This solves that in powers of 1 / a, for
   x = a (1 + excess). The error is below 1e-9 for a >= 200 and |excess| < 1/4, where the others need many terms. */
FORMULA double gamma_slope_by_expansion(double a, double excess) {
    double leading = excess == 0 ? 1 : log1p(excess) / excess, first = 0;
    for (int k = 11; k >= 0; k--)
        first = 1.0 / ((k + 2) * (k + 3)) - excess * first;
    double second = 1.0 / 60 - excess * excess / 210, third = -(1 + excess) / 105;
    return (1 + excess) * (leading + (first + (second + third / a) / a) / a);
}

FORMULA double gamma_slope(double a, double x) {
    if (!(a > 0 && x > 0))
        return a > 0 && x == 0 ? 0 : NAN;
    if (a >= 200 && fabs(x - a) < a / 4)
        return gamma_slope_by_expansion(a, (x - a) / a);
    return x < a + 3 ? gamma_slope_by_series(a, x) : gamma_slope_by_fraction(a, x);
}

#endif
