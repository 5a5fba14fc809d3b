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

REAL_POINTWISE("relu", ORDERED, a < 0 ? 0 : a, {"x"});
REAL_POINTWISE("threshold_backward", ORDERED, b <= c ? 0 : a, {"x x 0", "real: x x 0.5"});
REAL_POINTWISE("leaky_relu", REAL, a > 0 ? a : a * b, {"x 0.2", "x -1.5", "<2>{-100,3} -> <2>{-1,3}"});
REAL_POINTWISE("_leaky_relu_backward", REAL, b > 0 ? a : a * c, {"x x 0.2"});
REAL_POINTWISE("elu", REAL, a > 0 ? c * a : c * b * expm1(a * d), {"x", "x 0.5", "x 1.5 2 0.5"});
REAL_POINTWISE("silu", REAL, (a * logistic(a)), {"x"});
REAL_POINTWISE("silu_backward", REAL, (a * logistic(b) * (1 + b * logistic(-b))), {"x x"}, .flags = FINITE);
REAL_POINTWISE("softplus", REAL, (a * b > c ? a : log1p(exp(a * b)) / b),
               {"x 1 20", "x 2 1", "x -1 20", "<3>{-1,0,30} -> <3>{0.313262,0.693147,30}"});
REAL_POINTWISE("gelu", REAL, (a * normal_below(a)),
               {"x", "x 'none'", "<3>{-2,1,3} 'tanh' -> <3>{-0.0454023,0.841192,2.996363}",
                "<2> 'fast' ! ARGUMENT gelu: `approximate` must be"});
REAL_POINTWISE("_gelu_erf", REAL, (a * normal_below(a)), {"x"});
REAL_POINTWISE("_gelu_erf_backward", REAL, a *(normal_below(b) + b * normal_density(b)), {"x x"}, .flags = FINITE);
REAL_POINTWISE("_gelu_tanh", REAL, a *(1 + cubic_gate(a)) / 2, {"x"});
REAL_POINTWISE("_gelu_tanh_backward", REAL, (a * cubic_gelu_slope(b)), {"x x"}, .flags = FINITE);
