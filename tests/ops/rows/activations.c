/* Rows for activations and their backward kernels. */
#include "ops/table/row.h"

static double logistic(double x) {
    return 1 / (1 + exp(-x));
}

static double normal_below(double x) {
    return erfc(-x / M_SQRT2) / 2;
}

static double normal_density(double x) {
    return exp(-x * x / 2) / sqrt(2 * M_PI);
}

static double cubic_gate(double x) {
    return tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

static double cubic_gelu_slope(double x) {
    double gate = cubic_gate(x);
    return (1 + gate) / 2 + x * (1 - gate * gate) * sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x) / 2;
}

static double mish_slope(double x) {
    double gate = tanh(log1p(exp(x)));
    return gate + x * logistic(x) * (1 - gate * gate);
}

static double clamped(double x, double low, double high) {
    return isnan(x) ? x : fmin(fmax(x, low), high);
}

REAL_POINTWISE("relu", ORDERED, a < 0 ? 0 : a, {"x"});
REAL_POINTWISE("threshold_backward", ORDERED, b <= c ? 0 : a, {"x x 0", "real: x x 0.5"});
REAL_POINTWISE("leaky_relu", REAL, a > 0 ? a : a * b, {"x 0.2", "x -1.5", "<2>{-100,3} -> <2>{-1,3}"});
REAL_POINTWISE("_leaky_relu_backward", REAL, b > 0 ? a : a * c, {"x x 0.2", "<2,3> <2,3> <3>"});
REAL_POINTWISE("elu", REAL, a > 0 ? c * a : c * b * expm1(a * d), {"x", "x 0.5", "x 1.5 2 0.5"});
POINTWISE("silu", INEXACT, a / (1 + exp(-a)), {"real: x", "complex: <19>"});
REAL_POINTWISE("silu_backward", REAL, (a * logistic(b) * (1 + b * logistic(-b))), {"x x"}, .flags = FINITE);
REAL_POINTWISE("softplus", REAL, (a * b > c ? a : log1p(exp(a * b)) / b),
               {"x 1 20", "x 2 1", "x -1 20", "<3>{-1,0,30} -> <3>{0.313262,0.693147,30}"});
REAL_POINTWISE("softplus_backward", REAL, (b * c > d ? a : a * logistic(b * c)), {"x x 1 20", "x x -2 1"},
               .flags = FINITE);
REAL_POINTWISE("_elu_backward", REAL, (b > 0 ? a : a * c * exp(b * d)), {"x x 1 1", "x x 0.75 0.5"}, .flags = FINITE);
REAL_POINTWISE("gelu", REAL, (a * normal_below(a)),
               {"x", "x 'none'", "<3>{-2,1,3} 'tanh' -> <3>{-0.0454023,0.841192,2.996363}",
                "<2> 'fast' ! ARGUMENT gelu: `approximate` must be"});
REAL_POINTWISE("_gelu_erf", REAL, (a * normal_below(a)), {"x"});
REAL_POINTWISE("_gelu_erf_backward", REAL, a *(normal_below(b) + b * normal_density(b)), {"x x"}, .flags = FINITE);
REAL_POINTWISE("_gelu_tanh", REAL, a *(1 + cubic_gate(a)) / 2, {"x"});
REAL_POINTWISE("_gelu_tanh_backward", REAL, (a * cubic_gelu_slope(b)), {"x x"}, .flags = FINITE);
REAL_POINTWISE("celu", REAL, a > 0 ? a : b * expm1(a / b),
               {"<5>", "<19> 0.5", "<2> 0 ! ARGUMENT celu: `alpha` cannot be 0"});
REAL_POINTWISE("selu", REAL, a > 0 ? 1.0507009873554805 * a : 1.7580993408473766 * expm1(a), {"<19>"});
REAL_POINTWISE("mish", REAL, (a * tanh(log1p(exp(a)))), {"<19>", "float32: x"});
REAL_POINTWISE("mish_backward", REAL, (a * mish_slope(b)), {"<2,19> <19>", "<4>{1} <4>{-100,19,21,100}"});
REAL_POINTWISE("log_sigmoid", REAL, log(logistic(a)), {"<19>", "float32: x"});
POINTWISE("tanhshrink", NUMBERS, a - tanh(a), {"<19>"}, .results = {FLOATING});
POINTWISE("softsign", NUMBERS, a / (1 + fabs(a)), {"<19>"}, .results = {FLOATING});

/* The random samples lie between the corners at -3 and 3. */
#define CORNERS "<7>{-4,-3,-1,0,3,4,7}"

REAL_POINTWISE("threshold", ORDERED, a <= b ? c : a, {"<19> 1 7", "float32: x 0.5 -2"});
REAL_POINTWISE("hardtanh", ORDERED, clamped(a, b, c),
               {"<19> 0 1", "float32: x -0.5 1.5", "signed: <3>{-5,0,5} -> <3>{-1,0,1}",
                "signed: <2>{-5,5} -1.5 2.5 -> <2>{-1,2}",
                "uint8<2> ! ARGUMENT hardtanh: uint8 cannot have the negative bound -1"});
REAL_POINTWISE("hardtanh_backward", REAL, b <= c || b >= d ? 0 : a, {"<2,19> <19> -1 1", "<7> " CORNERS " -3 3"});
REAL_POINTWISE("relu6", ORDERED, clamped(a, 0, 6), {"<19>", "real: " CORNERS});
REAL_POINTWISE("hardsigmoid", REAL, clamped(a / 6 + 0.5, 0, 1), {"<19>", CORNERS, "float32: x"});
REAL_POINTWISE("hardsigmoid_backward", REAL, fabs(b) < 3 ? a / 6 : 0, {"<2,19> <19>", "<7> " CORNERS});
REAL_POINTWISE("hardswish", REAL, (a * clamped(a / 6 + 0.5, 0, 1)), {"<19>", CORNERS, "float32: x"});
REAL_POINTWISE("hardswish_backward", REAL,
               b <= -3  ? 0
               : b >= 3 ? a
                        : a * (2 * b + 3) / 6,
               {"<2,19> <19>", "<7> " CORNERS});
REAL_POINTWISE("hardshrink", REAL, fabs(a) <= b ? 0 : a, {"<19> 1", "float32: x 0.5", "<2>{0.5,0.75} -> <2>{0,0.75}"});
REAL_POINTWISE("hardshrink_backward", REAL, fabs(b) <= c ? 0 : a, {"<2,19> <19> 1", "<7> " CORNERS " 3"});
REAL_POINTWISE("softshrink", REAL, a - clamped(a, -b, b),
               {"<19> 1", "float32: x 0.5", "<2> -1 ! ARGUMENT softshrink: `lambd` cannot be negative"});
REAL_POINTWISE("_prelu_kernel", REAL, a > 0 ? a : a * b, {"<2,19> <19>", "float32: x x"});
REAL_POINTWISE("prelu", REAL, a > 0 ? a : a * b,
               {"<2,3> <3>", "<2,3,2> <1>", "<> <>", "<1,2,2>{-4,4} <2>{0.5,0.25} -> <1,2,2>{-2,4,-1,4}",
                "<2,3> <2> ! SHAPE prelu: `weight` must be one slope"});
ROW("rrelu", REAL, {"<2,19> 0.1 0.5 True", "<5>", "<2> 0.5 0.1 ! ARGUMENT rrelu: `lower` cannot be above `upper`"},
    .flags = RANDOM);

ROW("glu", REAL,
    {"<2,6>", "<4,3> 0", "<2,0>", "<2,2>{2,6,0,1} 0 -> <1,2>{1,4.386351}",
     "<2,3> ! SHAPE glu: cannot halve dimension 1"});
ROW("softmin", REAL, {"<2,3> 1", "<2>{1,2} 0 -> <2>{0.731059,0.268941}", "int8<2>{1,1} 0 float64 -> float64<2>{0.5}"});
ROW("gumbel_softmax", REAL, {"<2,5>", "<3,2> 0.5 False 0", "const <2,5> 1 True", "const <> 1 True", "<2,0> 1 True"},
    .flags = RANDOM);
