/* The regularised incomplete gamma functions P(a, x) and Q(a, x) = 1 - P(a, x). Whichever is small is computed
   directly, by one of four methods, none of which takes more than about a hundred steps for any a and x. */
#ifndef KERNELS_MATH_SPECIAL_INCOMPLETE_GAMMA_H
#define KERNELS_MATH_SPECIAL_INCOMPLETE_GAMMA_H

#include "math/special/fits.h"
#include "math/special/gamma.h"

#define INCOMPLETE_GAMMA_STEPS 200
/* The least shape for Temme's method, which serves for x between a / 2 and 2 a. */
#define TEMME_REACH 20

/* x - a - a log(x / a). Near a its terms cancel, so it is a series in t, with x / a = (1 + t) / (1 - t). */
SPECIAL_FORMULA double gamma_deviance(double a, double x) {
    double t = (x - a) / (x / 2 + a / 2) / 2;
    if (fabs(t) > 0.5)
        return x - a - a * log(x / a);
    double square = t * t, sum = 0;
    for (int k = fabs(t) < 0.125 ? 19 : 53; k > 1; k -= 2)
        sum = (sum + 2.0 / k) * square;
    return t * (x - a - a * sum);
}

/* x^a exp(-x) / gamma(a + 1), the factor in front of every expansion. */
SPECIAL_FORMULA double gamma_prefix(double a, double x) {
    if (a >= STIRLING_REACH)
        return exp(-gamma_deviance(a, x) - stirling_error(a)) / (sqrt(2 * M_PI) * sqrt(a));
    double root = exp(-x / 2);
    return root == 0 ? 0 : pow(x, a) * root / tgamma(a + 1) * root;
}

/* P, for x below a or 1. */
SPECIAL_FORMULA double lower_gamma_by_series(double a, double x) {
    double sum = 1, term = 1;
    for (int k = 1; k < INCOMPLETE_GAMMA_STEPS && term > sum * SPECIAL_NEGLIGIBLE; k++) {
        term *= x / (a + k);
        sum += term;
    }
    return fmin(gamma_prefix(a, x) * sum, 1.0);
}

/* Q, for x above a and 1: Legendre's continued fraction, by Lentz's method. No denominator there can be 0. */
SPECIAL_FORMULA double upper_gamma_by_fraction(double a, double x) {
    double prefix = gamma_prefix(a, x);
    if (prefix == 0)
        return 0;
    double fraction = x - a + 1, upper = fraction, lower = 0;
    for (int k = 1; k < INCOMPLETE_GAMMA_STEPS; k++) {
        double numerator = k * (a - k), denominator = x - a + (2 * k + 1);
        lower = 1 / (denominator + numerator * lower);
        upper = denominator + numerator / upper;
        fraction *= upper * lower;
        if (fabs(upper * lower - 1) <= 4 * SPECIAL_NEGLIGIBLE)
            break;
    }
    return prefix * (a / fraction);
}

/* Q, for a and x below 1, where it shrinks with a. P is x^a / gamma(a + 1) times 1 + a sum((-x)^k / (k! (a + k))). */
SPECIAL_FORMULA double upper_gamma_of_small(double a, double x) {
    double sum = 0, term = 1;
    for (int k = 1; k <= 18; k++) {
        term *= -x / k;
        sum += term / (a + k);
    }
    double rounded = a + 1, lost = a - (rounded - 1);
    double log_lead = a * log(x) - (special_lgamma(rounded) + lost * digamma_of_positive(rounded));
    return -expm1(log_lead) - exp(log_lead) * a * sum;
}

/* Temme's uniform expansion. With a eta^2 / 2 as the deviance, Q is a Gaussian integral of the series of temme_term.
   By parts that is erfc(eta sqrt(a / 2)) / 2 + prefix * sum(b[m] eta^m), where
   b[m - 1] = temme_term(m) + (m + 1) b[m + 1] / a. */
SPECIAL_FORMULA double incomplete_gamma_by_temme(double a, double x, bool upper) {
    double root = copysign(sqrt(gamma_deviance(a, x)), x - a), eta = root * sqrt(2 / a);
    double sum = 0, last = 0, before = 0;
    for (int m = TEMME_TERMS - 1; m > 0; m--) {
        double next = temme_term(m) + (m + 1) * before / a;
        sum = sum * eta + next;
        before = last;
        last = next;
    }
    double sign = upper ? 1 : -1;
    return erfc(sign * root) / 2 + sign * gamma_prefix(a, x) * sum;
}

SPECIAL_FORMULA double incomplete_gamma(double a, double x, bool upper) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a))))
        return SPECIAL_NAN;
    if (x == 0 || isinf(a))
        return upper ? 1 : 0;
    if (a == 0 || isinf(x))
        return upper ? 0 : 1;
    if (a >= TEMME_REACH && x > a / 2 && x / 2 < a)
        return incomplete_gamma_by_temme(a, x, upper);
    if (upper && a < 1 && x < 1)
        return upper_gamma_of_small(a, x);
    bool from_above = x >= a && x >= 1;
    double share = from_above ? upper_gamma_by_fraction(a, x) : lower_gamma_by_series(a, x);
    return from_above == upper ? share : 1 - share;
}

SPECIAL_FORMULA double special_igamma(double a, double x) {
    return incomplete_gamma(a, x, false);
}

SPECIAL_FORMULA double special_igammac(double a, double x) {
    return incomplete_gamma(a, x, true);
}

#endif
