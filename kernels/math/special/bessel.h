/* Bessel functions of orders 0 and 1, and Airy's. Near 0 each is its singular part, if it has one, and a fit in x^2.
   Further out it is an exponential or a wave, times a fit in 1 / x. fits.h says what each fit stands for. */
#ifndef KERNELS_MATH_SPECIAL_BESSEL_H
#define KERNELS_MATH_SPECIAL_BESSEL_H

#include "math/special/fits.h"

/* Where the near fits end. */
#define BESSEL_I_REACH 8
#define BESSEL_K_REACH 2
#define BESSEL_J_REACH 5

/* ---- I, and I exp(-|x|) ---- */

/* scaled * exp(x), where the second factor alone may overflow. */
FORMULA double times_exp(double scaled, double x) {
    double root = exp(x / 2);
    return isinf(root) ? root : scaled * root * root;
}

SPECIAL_FORMULA double bessel_i(int order, double x, bool scaled) {
    double size = fabs(x), square = x * x, value;
    if (size <= BESSEL_I_REACH) {
        value = order == 0 ? 1 + square * fit_i0_near(square) : size * (0.5 + square * fit_i1_near(square));
        value = scaled ? value * exp(-size) : value;
    } else {
        value = (order == 0 ? fit_i0_far(1 / size) : fit_i1_far(1 / size)) / sqrt(size);
        value = scaled ? value : times_exp(value, size);
    }
    return order == 0 ? value : copysign(value, x);
}

FORMULA double special_i0(double x) {
    return bessel_i(0, x, false);
}

FORMULA double special_i1(double x) {
    return bessel_i(1, x, false);
}

FORMULA double special_i0e(double x) {
    return bessel_i(0, x, true);
}

FORMULA double special_i1e(double x) {
    return bessel_i(1, x, true);
}

/* ---- K, and K exp(x) ---- */

SPECIAL_FORMULA double bessel_k(int order, double x, bool scaled) {
    if (x <= 0)
        return x == 0 ? SPECIAL_INFINITY : SPECIAL_NAN;
    if (x <= BESSEL_K_REACH) {
        double singular = log(x) * bessel_i(order, x, false);
        double value = order == 0 ? fit_k0_near(x * x) - singular : x * fit_k1_near(x * x) + singular + 1 / x;
        return scaled ? value * exp(x) : value;
    }
    double value = (order == 0 ? fit_k0_far(1 / x) : fit_k1_far(1 / x)) / sqrt(x);
    return scaled ? value : value * exp(-x);
}

FORMULA double special_k0(double x) {
    return bessel_k(0, x, false);
}

FORMULA double special_k1(double x) {
    return bessel_k(1, x, false);
}

FORMULA double special_k0e(double x) {
    return bessel_k(0, x, true);
}

FORMULA double special_k1e(double x) {
    return bessel_k(1, x, true);
}

/* ---- J and Y ---- */

/* The real part of (p + i q) exp(i (x - pi / 4)) sqrt(2 / pi). The phase is not subtracted from x, which would round.
 */
SPECIAL_FORMULA double bessel_wave(double p, double q, double x) {
    return isinf(x) ? 0 : ((p + q) * cos(x) + (p - q) * sin(x)) * (M_2_SQRTPI / 2);
}

/* A higher order and the second kind each put the phase back by a quarter turn. */
SPECIAL_FORMULA double far_bessel(int order, bool second_kind, double x) {
    double inverse = 1 / x, u = inverse * inverse;
    double p = order == 0 ? fit_hankel0_p(u) : fit_hankel1_p(u);
    double q = (order == 0 ? fit_hankel0_q(u) : fit_hankel1_q(u)) * inverse;
    int turns = order + (second_kind ? 1 : 0);
    double wave = turns == 1 ? bessel_wave(q, -p, x) : bessel_wave(p, q, x);
    return (turns == 2 ? -wave : wave) / sqrt(x);
}

SPECIAL_FORMULA double special_j0(double x) {
    return fabs(x) <= BESSEL_J_REACH ? 1 + x * x * fit_j0_near(x * x) : far_bessel(0, false, fabs(x));
}

SPECIAL_FORMULA double special_j1(double x) {
    if (fabs(x) <= BESSEL_J_REACH)
        return x * (0.5 + x * x * fit_j1_near(x * x));
    return copysign(1.0, x) * far_bessel(1, false, fabs(x));
}

SPECIAL_FORMULA double special_y0(double x) {
    if (x <= 0)
        return x == 0 ? -SPECIAL_INFINITY : SPECIAL_NAN;
    return x <= BESSEL_J_REACH ? fit_y0_near(x * x) + M_2_PI * log(x) * special_j0(x) : far_bessel(0, true, x);
}

SPECIAL_FORMULA double special_y1(double x) {
    if (x <= 0)
        return x == 0 ? -SPECIAL_INFINITY : SPECIAL_NAN;
    if (x <= BESSEL_J_REACH)
        return x * fit_y1_near(x * x) + M_2_PI * log(x) * special_j1(x) - M_2_PI / x;
    return far_bessel(1, true, x);
}

SPECIAL_FORMULA double special_spherical_j0(double x) {
    if (isinf(x))
        return 0;
    return x == 0 ? 1 : sin(x) / x;
}

/* ---- Ai ---- */

SPECIAL_FORMULA double special_airy_ai(double z) {
    if (z >= -4 && z <= 2)
        return fit_airy_near(z);
    double root = sqrt(fabs(z)), x = 2 * fabs(z) * root / 3, inverse = 1 / x;
    if (z > 0)
        return fit_airy_far(inverse) / sqrt(root) * exp(-x);
    double u = inverse * inverse;
    return bessel_wave(fit_airy_p(u), fit_airy_q(u) * inverse, x) / sqrt(2 * root);
}

#endif
