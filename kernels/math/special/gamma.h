/* The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function. */
#ifndef KERNELS_MATH_SPECIAL_GAMMA_H
#define KERNELS_MATH_SPECIAL_GAMMA_H

#include "math/special/series.h"

/* From this argument on, so many of Bernoulli's numbers give the asymptotic series to double precision. */
#define STIRLING_REACH 10
#define BERNOULLI_TERMS 10

/* B(2k) / 2k, for k from 1. */
FORMULA double bernoulli_term(int k) {
    static const double terms[BERNOULLI_TERMS] = {1.0 / 12,        -1.0 / 120,      1.0 / 252, -1.0 / 240,
                                                  1.0 / 132,       -691.0 / 32760,  1.0 / 12,  -3617.0 / 8160,
                                                  43867.0 / 14364, -174611.0 / 6600};
    return terms[k - 1];
}

/* The C library's plain form writes the sign to a global, which threads would share. */
SPECIAL_FORMULA double special_lgamma(double x) {
#ifdef __CUDA_ARCH__
    return lgamma(x);
#else
    int sign;
    return lgamma_r(x, &sign);
#endif
}

/* log(gamma(x + 1)) less the logarithm of Stirling's sqrt(2 pi x) (x / e)^x, from STIRLING_REACH on. */
SPECIAL_FORMULA double stirling_error(double x) {
    double inverse_square = 1 / (x * x), sum = 0;
    for (int k = BERNOULLI_TERMS; k > 0; k--)
        sum = sum * inverse_square + bernoulli_term(k) / (2 * k - 1);
    return sum / x;
}

/* psi(x) = psi(x + 1) - 1 / x takes x to where the asymptotic series holds. The steps add up as one fraction. */
SPECIAL_FORMULA double digamma_of_positive(double x) {
    double steps = 0, denominator = 1;
    while (x < STIRLING_REACH) {
        steps = steps * x + denominator;
        denominator *= x;
        x += 1;
    }
    double inverse = 1 / x, inverse_square = inverse * inverse, sum = 0;
    for (int k = BERNOULLI_TERMS; k > 0; k--)
        sum = (sum + bernoulli_term(k)) * inverse_square;
    return log(x) - (inverse / 2 + sum) - steps / denominator;
}

SPECIAL_FORMULA double special_digamma(double x) {
    if (x == 0)
        return -1 / x;
    if (!(x < 0))
        return digamma_of_positive(x);
    double offset = x - rint(x);
    return offset == 0 ? SPECIAL_NAN : digamma_of_positive(1 - x) - M_PI / tan(M_PI * offset);
}

/* polygamma(1, x) in the same way. The gradients of common entropies need it, and the general order is slower. */
SPECIAL_FORMULA double trigamma_of_positive(double x) {
    double steps = 0;
    while (x < STIRLING_REACH) {
        steps += 1 / (x * x);
        x += 1;
    }
    double inverse = 1 / x, inverse_square = inverse * inverse, sum = 0;
    for (int k = BERNOULLI_TERMS; k > 0; k--)
        sum = (sum + 2 * k * bernoulli_term(k)) * inverse_square;
    return (1 + (inverse / 2 + sum)) * inverse + steps;
}

/* ---- Hurwitz's zeta function, and polygamma(n, q) = (-1)^(n + 1) n! zeta(n + 1, q) ---- */

/* For the first few orders, a product is much cheaper than pow. */
FORMULA double zeta_power(double base, double s) {
    if (s > 8 || s != (int)s)
        return pow(base, s);
    double power = base;
    for (int k = (int)s; k > 1; k--)
        power *= base;
    return power;
}

/* q^(s - 1) zeta(s, q) for s > 1 and a finite q > 0, which stays in range when its factors do not. Terms are added
   until Euler and Maclaurin's series holds for the rest; within 64 of them, it does or they have died away. */
SPECIAL_FORMULA double scaled_zeta(double s, double q) {
    double sum = 0, at = q, term = 1;
    for (int k = 1; at < s + 8; k++) {
        sum += term;
        at = q + k;
        term = zeta_power(q / at, s);
        if (term < sum * SPECIAL_NEGLIGIBLE || k == 64)
            return sum / q;
    }
    double inverse = 1 / at, rising = s * inverse, rest = 0.5;
    for (int k = 1; k <= BERNOULLI_TERMS; k++) {
        rest += bernoulli_term(k) * rising;
        rising *= (s + 2 * k - 1) * inverse * ((s + 2 * k) * inverse) / (2 * k * (2 * k + 1));
    }
    return (sum + term * rest) / q + term * (at / q) / (s - 1);
}

/* n! / q^n. On the way the product sinks to about exp(-min(n, q)), which must not underflow. */
FORMULA double factorial_over_power(double n, double q) {
    if (n > 700)
        return exp(special_lgamma(n + 1) - n * log(q));
    double product = 1;
    for (int k = 1; k <= n; k++)
        product *= k / q;
    return product;
}

/* zeta(s, q) for q > 0, or that times (s - 1)!. */
SPECIAL_FORMULA double zeta_of_positive(double s, double q, bool times_factorial) {
    double scale = times_factorial ? factorial_over_power(s - 1, q) : pow(q, 1 - s);
    return scale == 0 || isinf(scale) ? scale : scale * scaled_zeta(s, q);
}

/* The same for any q. Below 0 the terms are those of the two series that lead away from 0, less those before q. */
SPECIAL_FORMULA double zeta_of_any(double s, double q, bool times_factorial) {
    if (q > 0)
        return zeta_of_positive(s, q, times_factorial);
    if (q == floor(q))
        return SPECIAL_INFINITY;
    if (s != floor(s) || isnan(q))
        return SPECIAL_NAN;
    double above = q - floor(q), below = ceil(q) - q, sign = whole_is_odd(s) ? -1 : 1;
    double both = zeta_of_positive(s, above, times_factorial) + sign * zeta_of_positive(s, below, times_factorial);
    if (isnan(both)) /* Both have overflowed, and the nearer pole wins. */
        both = above == below ? 0 : copysign(SPECIAL_INFINITY, below - above);
    return isinf(both) ? both : both - sign * zeta_of_positive(s, 1 - q, times_factorial);
}

SPECIAL_FORMULA double special_zeta(double s, double q) {
    if (s == 1)
        return SPECIAL_INFINITY;
    return s > 1 ? zeta_of_any(s, q, false) : SPECIAL_NAN;
}

/* n is whole, and not negative. */
SPECIAL_FORMULA double special_polygamma(double x, double n) {
    if (n == 0)
        return special_digamma(x);
    if (n == 1 && x > 0)
        return trigamma_of_positive(x);
    double size = zeta_of_any(n + 1, x, true);
    return whole_is_odd(n) ? size : -size;
}

#endif
