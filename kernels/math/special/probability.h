/* The normal distribution's functions, and the terms of entropies. */
#ifndef KERNELS_MATH_SPECIAL_PROBABILITY_H
#define KERNELS_MATH_SPECIAL_PROBABILITY_H

#include "math/special/fits.h"

/* From 10 on, the asymptotic series 1 - 1 / (2 x^2) + 1 * 3 / (2 x^2)^2... reaches double precision in 13 terms. */
SPECIAL_FORMULA double special_erfcx(double x) {
    if (x < 10)
        return exp(x * x) * erfc(x);
    double step = 0.5 / (x * x), sum = 1;
    for (int odd = 25; odd > 0; odd -= 2)
        sum = 1 - odd * step * sum;
    return M_2_SQRTPI / 2 * sum / x;
}

SPECIAL_FORMULA double special_ndtr(double x) {
    return erfc(-x * M_SQRT1_2) / 2;
}

SPECIAL_FORMULA double special_log_ndtr(double x) {
    if (x > 0)
        return log1p(-special_ndtr(-x));
    return x > -20 ? log(special_ndtr(x)) : log(special_erfcx(-x * M_SQRT1_2) / 2) - x / 2 * x;
}

SPECIAL_FORMULA double special_ndtri(double p) {
    double offset = p - 0.5, tail = offset < 0 ? p : 1 - p;
    if (tail >= 0.125)
        return offset * fit_ndtri_body(offset * offset);
    if (!(tail > 0))
        return tail == 0 ? copysign(SPECIAL_INFINITY, offset) : SPECIAL_NAN;
    double depth = -log(tail), u = log(depth);
    return copysign(sqrt(depth) * (u < 3 ? fit_ndtri_tail(u) : fit_ndtri_far_tail(u)), offset);
}

SPECIAL_FORMULA double special_entr(double x) {
    if (x <= 0)
        return x == 0 ? 0 : -SPECIAL_INFINITY;
    return -x * log(x);
}

SPECIAL_FORMULA double special_xlog1py(double x, double y) {
    return x == 0 && !isnan(y) ? 0 : x * log1p(y);
}

#endif
