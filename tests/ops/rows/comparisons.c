/* Rows for comparisons, logic and choices. */
#include "ops/table/row.h"

static double larger(double a, double b) {
    return isnan(a) || isnan(b) ? NAN : fmax(a, b);
}

static double smaller(double a, double b) {
    return -larger(-a, -b);
}

static bool near(number a, number b, number relative, number absolute) {
    return a == b || (isfinite(fabs(a - b)) && fabs(a - b) <= creal(absolute) + creal(relative) * fabs(b));
}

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
REAL_POINTWISE("clamp_min.Tensor", BOOL | ORDERED, larger(a, b), {"<2,3> <3>", "ordered: <5> 1"});
REAL_POINTWISE("clamp_max.Tensor", BOOL | ORDERED, smaller(a, b), {"<2,3> <3>", "ordered: <5> 1"});
REAL_POINTWISE("fmax", BOOL | ORDERED, fmax(a, b), {"<2,19> <19>", "float32: x x"});
REAL_POINTWISE("fmin", BOOL | ORDERED, fmin(a, b), {"<2,19> <19>", "float32: x x"});
REAL_POINTWISE("heaviside", BOOL | ORDERED, a == 0 ? b : a > 0,
               {"<2,3> <3>", "<4>{0,1} <4>", "float32: <2> int8<2> ! DTYPE heaviside: expected tensors of one dtype"},
               .flags = NO_DERIVATIVE);

#define KINDS {"<5>", "inexact: <19>{0,-0.0,-1,inf,-inf,nan}"}, .results = {TRUTH}

POINTWISE("isnan", ALL, isnan(creal(a)) != 0, KINDS);
POINTWISE("isinf", ALL, isinf(creal(a)) != 0, KINDS);
POINTWISE("isfinite", ALL, isfinite(creal(a)) != 0, KINDS);
REAL_POINTWISE("isposinf", BOOL | ORDERED, a == INFINITY, KINDS);
REAL_POINTWISE("isneginf", BOOL | ORDERED, a == -INFINITY, KINDS);
REAL_POINTWISE("signbit", BOOL | ORDERED, signbit(a) != 0, KINDS);

#define TRUTHS {"<2,19>{0,1,2} <19>{0,0,1,3}", "<5> <5>", "<2>{0,1} float64<2,1>{0,0.5}"}, .results = {TRUTH}

POINTWISE("logical_not", ALL, a == 0, {"<19>{0,1,2}", "<5>"}, .results = {TRUTH});
POINTWISE("logical_and", ALL, a != 0 && b != 0, TRUTHS);
POINTWISE("logical_or", ALL, a != 0 || b != 0, TRUTHS);
POINTWISE("logical_xor", ALL, (a != 0) != (b != 0), TRUTHS);

POINTWISE("_isclose", ALL, near(a, b, c, d), {"<2,19> <19> 0.5 0.25", "float32: x x 0.5 0.25"}, .results = {TRUTH});
POINTWISE("isclose", ALL, near(a, b, c, d),
          {"<2,3> <3> 0.5 0.25", "float32: <3>{1,1,nan} <3>{0x1.00001p0,0x1.001p0,nan} -> bool<3>{1,0,0}",
           "inexact: <2>{nan,nan} <2>{nan,1} 0 0 True -> bool<2>{1,0}",
           "<2> <2> -1 ! ARGUMENT isclose: `rtol` and `atol` cannot be negative",
           "float32: <2> int8<2> ! DTYPE isclose: expected tensors of one dtype"},
          .results = {TRUTH});
ROW("allclose", ALL,
    {"<2,2>{0,1} <2>{0,1} -> <>{1}", "<2>{0,1} <2>{1} -> <>{0}", "<2>{0,1} <2>{1} 0 1 -> <>{1}", "<0> <0> -> <>{1}"},
    .results = {TRUTH}, .flags = READS_VALUES);
ROW("equal", ALL,
    {"<2>{0,1} <2>{0,1} -> <>{1}", "<2>{0,1} <2>{1} -> <>{0}", "<2>{1} <1>{1} -> <>{0}", "<0> <0> -> <>{1}",
     "real: <1>{nan} <1>{nan} -> <>{0}"},
    .results = {TRUTH}, .flags = READS_VALUES);
ROW("is_nonzero", ALL,
    {"<1,1>{1} -> <>{1}", "inexact: <1> -> <>{1}", "<>{0} -> <>{0}", "<2> ! SHAPE is_nonzero: needs one element"},
    .results = {TRUTH}, .flags = READS_VALUES);
