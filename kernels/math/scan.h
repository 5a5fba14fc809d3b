/* How scans join two running values. They run in double precision, so that long float32 scans do not drift. */
#ifndef KERNELS_MATH_SCAN_H
#define KERNELS_MATH_SCAN_H

#include "math/formula.h"

FORMULA tn_complex128 complex_sum(tn_complex128 a, tn_complex128 b) {
    tn_complex128 sum = {a.real + b.real, a.imag + b.imag};
    return sum;
}

FORMULA tn_complex128 complex_product(tn_complex128 a, tn_complex128 b) {
    tn_complex128 product = {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
    return product;
}

/* Products in which zero wins over infinities and NaN. */
FORMULA double real_damped(double a, double b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

FORMULA tn_complex128 complex_damped(tn_complex128 a, tn_complex128 b) {
    tn_complex128 zero = {0, 0};
    return (a.real == 0 && a.imag == 0) || (b.real == 0 && b.imag == 0) ? zero : complex_product(a, b);
}

/* log(e^a + e^b). Two like infinities have no difference. */
FORMULA double real_log_sum(double a, double b) {
    return (a > b ? a : b) + log1p(a == b ? 1 : exp(-fabs(a - b)));
}

/* The imaginary part is the one within a quarter turn of that of the larger term. */
FORMULA tn_complex128 complex_log_sum(tn_complex128 a, tn_complex128 b) {
    tn_complex128 high = a.real > b.real ? a : b, low = a.real > b.real ? b : a;
    if (low.real == -(double)INFINITY)
        return high;
    double length = low.real == high.real ? 1 : exp(low.real - high.real), angle = low.imag - high.imag;
    double x = 1 + length * cos(angle), y = length * sin(angle);
    tn_complex128 gain = {log(hypot(x, y)), atan2(y, x)};
    return complex_sum(high, gain);
}

#endif
