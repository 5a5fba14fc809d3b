/* Rows for the elementary and special functions. Where few samples lie in a function's domain, traps/pointwise_traps.c
   checks its gradient. */
#include "ops/table/row.h"

static number log_of_sum(number a, number b) {
    number high = creal(a) < creal(b) ? b : a;
    return high + log(exp(a - high) + exp(b - high));
}

static double inverse_erf(double y) {
    double low = -7, high = 7;
    for (int step = 0; step < 60; step++)
        *(erf((low + high) / 2) < y ? &low : &high) = (low + high) / 2;
    return fabs(y) < 1 ? low : fabs(y) == 1 ? y * INFINITY : NAN;
}

static double log_odds(double p, double margin) {
    p = margin < 0 || isnan(p) ? p : fmin(fmax(p, margin), 1 - margin);
    return log(p / (1 - p));
}

POINTWISE("reciprocal", ALL, 1 / a, {"x"}, .results = {FLOATING});
POINTWISE("sqrt", ALL, sqrt(a), {"+x", "complex: x"}, .results = {FLOATING});
POINTWISE("rsqrt", ALL, 1 / sqrt(a), {"+x", "complex: x"}, .results = {FLOATING});
POINTWISE("exp", ALL, exp(a), {"x"}, .results = {FLOATING});
POINTWISE("log", ALL, log(a), {"+x", "complex: x"}, .results = {FLOATING});
POINTWISE("sin", ALL, sin(a), {"x"}, .results = {FLOATING});
POINTWISE("cos", ALL, cos(a), {"x"}, .results = {FLOATING});
POINTWISE("tanh", ALL, tanh(a), {"x"}, .results = {FLOATING});
POINTWISE("tanh_backward", INEXACT, (a * conj(1 - b * b)), {"x x"}, .flags = FINITE);
POINTWISE("sigmoid", ALL, 1 / (1 + exp(-a)), {"x"}, .results = {FLOATING});
POINTWISE("sigmoid_backward", INEXACT, (a * conj(b - b * b)), {"x x"}, .flags = FINITE);
REAL_POINTWISE("erf", BOOL | ORDERED, erf(a), {"x"}, .results = {FLOATING});

POINTWISE("exp2", ALL, pow(2, a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("expm1", ALL, exp(a) - 1, {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("log2", ALL, log(a) / M_LN2, {"+<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("log10", ALL, log(a) / M_LN10, {"+<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("log1p", ALL, log(1 + a), {"+<19>", "complex: <67>", "float32: x"}, .results = {FLOATING});
POINTWISE("logaddexp", INEXACT, log_of_sum(a, b),
          {"<2,19> <19>", "real: <4>{inf,-inf,inf,nan} <4>{inf,-inf,-inf,1} -> <4>{inf,-inf,inf,nan}"});
REAL_POINTWISE("logaddexp2", REAL, log2(exp2(a) + exp2(b)), {"<2,19> <19>", "float32: x x"});
REAL_POINTWISE("xlogy.Tensor", BOOL | ORDERED, a == 0 && !isnan(b) ? 0 : a * log(b),
               {"<2,19> +<19>", "float32: x x", "2 +<5>"}, .results = {FLOATING});
REAL_POINTWISE("_logit", BOOL | ORDERED, log_odds(a, b), {"<19> 0.125", "float32: x -1"}, .results = {FLOATING});
REAL_POINTWISE("logit", BOOL | ORDERED, log_odds(a, b), {"<19> 0.125", "real: <4>{0,0.5,1,2} -> <4>{-inf,0,inf,nan}"},
               .results = {FLOATING});

POINTWISE("tan", ALL, tan(a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("asin", ALL, asin(a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("acos", ALL, acos(a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("atan", ALL, atan(a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("sinh", ALL, sinh(a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("cosh", ALL, cosh(a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("asinh", ALL, asinh(a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("acosh", ALL, acosh(a), {"<19>", "float32: x"}, .results = {FLOATING});
POINTWISE("atanh", ALL, atanh(a), {"<19>", "float32: x"}, .results = {FLOATING});
REAL_POINTWISE("atan2", BOOL | ORDERED, atan2(a, b), {"<2,19> <19>", "float32: x x"}, .results = {FLOATING});
REAL_POINTWISE("hypot", REAL, hypot(a, b), {"<2,19> <19>", "float32: x x"});
REAL_POINTWISE("deg2rad", BOOL | ORDERED, (a * M_PI / 180), {"<5>"}, .results = {FLOATING});
REAL_POINTWISE("rad2deg", BOOL | ORDERED, (a * 180 / M_PI), {"<5>"}, .results = {FLOATING});

REAL_POINTWISE("erfc", BOOL | ORDERED, erfc(a), {"<19>", "float32: x"}, .results = {FLOATING});
REAL_POINTWISE("erfinv", BOOL | ORDERED, inverse_erf(a), {"real: x", "<19>"}, .results = {FLOATING});
POINTWISE("sinc", ALL, a == 0 ? 1 : sin(M_PI * a) / (M_PI * a), {"<19>", "float32: x"}, .results = {FLOATING});
