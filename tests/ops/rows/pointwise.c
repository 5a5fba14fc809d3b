/* Rows for arithmetic, functions, comparisons and choices. */
#include "ops/table/row.h"

/* Python's %, and the quotient that goes with it. */
static double modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest * b < 0 ? rest + b : rest;
}

static double floored(double a, double b) {
    return b == 0 ? a / b : round((a - fmod(a, b)) / b) - (fmod(a, b) * b < 0);
}

static double larger(double a, double b) {
    return isnan(a) || isnan(b) ? NAN : fmax(a, b);
}

static double smaller(double a, double b) {
    return -larger(-a, -b);
}

POINTWISE("add.Tensor", ALL, a + c * b,
          {"x x", "numbers: x x 3", "numbers: <2,3> 2", "inexact: x x -0.5",
           "<2,3> <4> ! SHAPE add: cannot broadcast [2, 3] with [4]",
           "integer: <2> <2> 0.5 ! DTYPE add: `alpha` cannot be a float"});
POINTWISE("sub.Tensor", NUMBERS, a - c * b,
          {"x x", "x x 3", "2 <2,3>", "inexact: x x -0.5", "<2> bool<2> ! DTYPE sub: cannot take bool"});
POINTWISE("mul.Tensor", ALL, (a * b), {"x x", "numbers: x 3", "inexact: x 0.1", "complex: <2,3> float32<3>{1,2,3}"});
POINTWISE("div.Tensor", ALL, a / b, {"x +x", "inexact: x x", "x 4", "numbers: 3 +x"}, .results = {FLOATING});
REAL_POINTWISE("floor_divide", ORDERED, floored(a, b), {"x x", "x 3"});
REAL_POINTWISE("remainder.Tensor", ORDERED, modulo(a, b), {"x x", "x 3"});
POINTWISE("_pow", NUMBERS, pow(a, b), {"inexact: +x x", "integer: x x"});
POINTWISE("pow.Tensor_Tensor", NUMBERS, pow(a, b),
          {"inexact: +x x", "integer: x x", "ordered: x 2", "ordered: x 3", "inexact: +x 0", "inexact: +x 1",
           "inexact: +<67> 0.5", "inexact: +<67> -0.5", "inexact: +x -1", "inexact: +x -2", "inexact: +x 1.5",
           "inexact: 2 x", "complex: x 2",
           "integer: <2> -1 ! ARGUMENT pow: cannot raise integers to the negative power -1"});
POINTWISE("neg", NUMBERS, -a, {"x"});
POINTWISE("abs", NUMBERS, fabs(a), {"x"}, .results = {REAL_PART});
POINTWISE("sgn", ALL, a == 0 ? 0 : a / fabs(a), {"x", "real: <4>{inf,-inf,nan,0} -> <4>{1,-1,0,0}"}, .flags = FINITE);
POINTWISE("conj", ALL, conj(a), {"x"}, .flags = MAY_ALIAS);
POINTWISE("_conj_physical", COMPLEX, conj(a), {"x"});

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

POINTWISE("eq.Tensor", ALL, a == b, {"x x", "x 1", "<3>{1,2,3} <3>{1,0,3}"}, .results = {TRUTH});
POINTWISE("ne.Tensor", ALL, a != b, {"x x", "x 1", "<3>{1,2,3} <3>{1,0,3}"}, .results = {TRUTH});
REAL_POINTWISE("lt.Tensor", BOOL | ORDERED, a < b, {"x x", "x 1"}, .results = {TRUTH});
REAL_POINTWISE("le.Tensor", BOOL | ORDERED, a <= b, {"x x", "x 1"}, .results = {TRUTH});
REAL_POINTWISE("gt.Tensor", BOOL | ORDERED, a > b, {"x x", "x 1"}, .results = {TRUTH});
REAL_POINTWISE("ge.Tensor", BOOL | ORDERED, a >= b, {"x x", "x 1"}, .results = {TRUTH});

REAL_POINTWISE("maximum", BOOL | ORDERED, larger(a, b), {"x x"});
REAL_POINTWISE("minimum", BOOL | ORDERED, smaller(a, b), {"x x"});
REAL_POINTWISE("clamp.Tensor", BOOL | ORDERED, smaller(larger(a, b), c),
               {"x x x", "ordered: x 0 1", "ordered: <3>{1,2,3} 2 None -> <3>{2,2,3}",
                "ordered: <3>{1,2,3} None 2 -> <3>{1,2,2}", "<2> ! ARGUMENT clamp: needs `min`, `max` or both"});
POINTWISE("where.self", ALL, a != 0 ? b : c,
          {"boolx x x", "numbers: boolx x 2",
           "uint8<2> <2> <2> ! DTYPE where: `condition` must be bool, but is uint8"});
