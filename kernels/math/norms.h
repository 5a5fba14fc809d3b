/* The terms of p-norms and their slopes, in double precision. The includer defines math_pow. */
#ifndef KERNELS_MATH_NORMS_H
#define KERNELS_MATH_NORMS_H

#include "math/formula.h"

/* The orders that need no power, and the rest. A loop that is given one as a constant becomes vector code. */
typedef enum norm_kind { NORM_COUNT, NORM_SUM, NORM_EUCLIDEAN, NORM_LARGEST, NORM_SMALLEST, NORM_GENERAL } norm_kind;

FORMULA norm_kind norm_kind_of(double p) {
    if (isinf(p))
        return p > 0 ? NORM_LARGEST : NORM_SMALLEST;
    return p == 0 ? NORM_COUNT : p == 1 ? NORM_SUM : p == 2 ? NORM_EUCLIDEAN : NORM_GENERAL;
}

FORMULA double norm_term(norm_kind kind, double x, double p) {
    if (kind == NORM_COUNT)
        return x != 0 ? 1 : 0;
    return kind == NORM_EUCLIDEAN ? x * x : kind == NORM_GENERAL ? math_pow(fabs(x), p) : fabs(x);
}

/* NaN wins. */
FORMULA double norm_join(norm_kind kind, double a, double b) {
    if (kind != NORM_LARGEST && kind != NORM_SMALLEST)
        return a + b;
    bool keeps = (kind == NORM_LARGEST ? a > b : a < b) | (isnan(a) != 0);
    return keeps ? a : b;
}

FORMULA double norm_of_total(norm_kind kind, double total, double p) {
    return kind == NORM_EUCLIDEAN ? sqrt(total) : kind == NORM_GENERAL ? math_pow(total, 1 / p) : total;
}

/* The slope of a distance in one of the differences that it is the norm of, for p >= 0. With `single`, the distance has
   been rounded to float. */
FORMULA double distance_slope(norm_kind kind, double difference, double distance, double p, bool single) {
    double sign = (difference > 0 ? 1.0 : 0.0) - (difference < 0 ? 1.0 : 0.0), size = fabs(difference);
    if (kind == NORM_COUNT || kind == NORM_SUM)
        return kind == NORM_SUM ? sign : 0;
    if (kind == NORM_LARGEST)
        return (single ? (double)(float)size : size) == distance ? sign : 0;
    double slope = kind == NORM_EUCLIDEAN ? difference * (1 / distance) : sign * math_pow(size / distance, p - 1);
    bool flat = (difference == 0) | (distance == 0);
    return flat ? 0 : slope;
}

#endif
