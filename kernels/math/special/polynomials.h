/* The classical orthogonal polynomials, by their three-term recurrences. */
#ifndef KERNELS_MATH_SPECIAL_POLYNOMIALS_H
#define KERNELS_MATH_SPECIAL_POLYNOMIALS_H

#include "math/special/series.h"

/* The highest degree that is reached by recurrence, and the one beyond which Chebyshev's closed forms are used. */
#define POLYNOMIAL_MAX_DEGREE 0x1p20
#define CHEBYSHEV_MAX_STEPS 32

typedef enum polynomial_family {
    CHEBYSHEV_T,
    CHEBYSHEV_U,
    CHEBYSHEV_V,
    CHEBYSHEV_W,
    HERMITE_H,
    HERMITE_HE,
    LAGUERRE_L,
    LEGENDRE_P
} polynomial_family;

FORMULA double polynomial_of_degree_one(polynomial_family family, double x) {
    switch (family) {
    case CHEBYSHEV_U:
    case HERMITE_H:
        return 2 * x;
    case CHEBYSHEV_V:
        return 2 * x - 1;
    case CHEBYSHEV_W:
        return 2 * x + 1;
    case LAGUERRE_L:
        return 1 - x;
    default:
        return x;
    }
}

/* The value of degree k + 1, from those of degrees k and k - 1. */
FORMULA double polynomial_step(polynomial_family family, double x, double k, double last, double before) {
    switch (family) {
    case HERMITE_H:
        return 2 * (x * last - k * before);
    case HERMITE_HE:
        return x * last - k * before;
    case LAGUERRE_L:
        return ((2 * k + 1 - x) * last - k * before) / (k + 1);
    case LEGENDRE_P:
        return ((2 * k + 1) * x * last - k * before) / (k + 1);
    default:
        return 2 * x * last - before;
    }
}

/* For a degree of at least 2. Large values give up their exponent on the way, so that a result out of range is an
   infinity of the right sign, and not a difference of two. Any x beyond 1e200 gives such a result. */
SPECIAL_FORMULA double polynomial_by_recurrence(polynomial_family family, double x, int degree) {
    x = fabs(x) > 1e200 ? copysign(1e200, x) : x;
    double before = 1, last = polynomial_of_degree_one(family, x);
    int exponent = 0;
    for (int k = 1; k < degree; k++) {
        if (fabs(last) > 0x1p256) {
            int shed;
            last = frexp(last, &shed);
            before = ldexp(before, -shed);
            exponent += shed;
        }
        double next = polynomial_step(family, x, k, last, before);
        before = last;
        last = next;
    }
    return exponent == 0 ? last : ldexp(last, exponent);
}

/* At x = cos(t) >= 0, each kind is f((n + h) t) / f(h t), where f is a sine or a cosine; beyond 1 they are hyperbolic.
   At -x it is (-1)^n times as much, with V and W changing places. */
SPECIAL_FORMULA double chebyshev_by_angle(polynomial_family family, double x, double n) {
    double h = family == CHEBYSHEV_T ? 0 : family == CHEBYSHEV_U ? 1 : 0.5;
    double size = fabs(x), sign = x < 0 && whole_is_odd(n) ? -1 : 1;
    bool is_sine = family == CHEBYSHEV_U || family == (x < 0 ? CHEBYSHEV_V : CHEBYSHEV_W);
    if (size == 1)
        return is_sine ? sign * (n + h) / h : sign;
    if (size < 1) {
        double t = acos(size);
        return sign * (is_sine ? sin((n + h) * t) / sin(h * t) : cos((n + h) * t) / cos(h * t));
    }
    double t = acosh(size > 1e200 ? 1e200 : size), root = exp(n * t / 2), far = -2 * (n + h) * t, near = -2 * h * t;
    return sign * root * (is_sine ? expm1(far) / expm1(near) : (1 + exp(far)) / (1 + exp(near))) * root;
}

SPECIAL_FORMULA double special_polynomial(polynomial_family family, double x, double n) {
    n = trunc(n);
    if (n <= 1)
        return n < 0 ? 0 : n == 0 ? 1 : polynomial_of_degree_one(family, x);
    if (family <= CHEBYSHEV_W && n > CHEBYSHEV_MAX_STEPS)
        return chebyshev_by_angle(family, x, n);
    return n <= POLYNOMIAL_MAX_DEGREE ? polynomial_by_recurrence(family, x, (int)n) : SPECIAL_NAN;
}

#endif
