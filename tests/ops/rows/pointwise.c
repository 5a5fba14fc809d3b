/* Rows for arithmetic, rounding, bits, and the parts of real and complex numbers. */
#include "ops/table/model.h"

/* Python's %, and the quotient that goes with it. */
static double modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest * b < 0 ? rest + b : rest;
}

static double floored(double a, double b) {
    return b == 0 ? a / b : round((a - fmod(a, b)) / b) - (fmod(a, b) * b < 0);
}

static double common_divisor(double a, double b) {
    return b == 0 ? fabs(a) : common_divisor(b, fmod(a, b));
}

static double exponent_of(double x) {
    int exponent;
    return isfinite(frexp(x, &exponent)) ? exponent : 0;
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
REAL_POINTWISE("sign", BOOL | ORDERED, (a > 0) - (a < 0), {"<2,3>", "real: <3>{nan,-inf,0}"});
POINTWISE("positive", NUMBERS, a, {"<2,3>"}, .flags = MAY_ALIAS);
POINTWISE("rsub.Tensor", NUMBERS, b - c * a, {"<2,3> <3>", "<2,3> 2 3"});
POINTWISE("square", ALL, (a * a), {"numbers: <2,3>", "bool: <2>{0,1} -> int64<2>{0,1}"});
ROW("float_power.Tensor_Tensor", ALL,
    {"float64: +<2,3> <3>", "ordered: <2>{4,9} 0.5 -> float64<2>{2,3}",
     "ordered: 2 <2>{3,40} -> float64<2>{8,1099511627776}", "complex: <2>{2,3} 2 -> complex128<2>{4,9}"});
POINTWISE("addcmul", NUMBERS, a + d * b * c, {"<2,3> <3> <2,1> 3", "float32: x x x", "inexact: <19> <19> <19> -0.5"});
POINTWISE("addcdiv", INEXACT, a + d * b / c,
          {"<2,3> <3> <2,1> 3", "float32: x x x", "<2> int8<2> int8<2> ! DTYPE addcdiv: cannot take int8"});
POINTWISE("lerp.Tensor", INEXACT, a + c * (b - a),
          {"<2,3> <3> <2,1>", "<19> <19> 0.25", "<19> <19> 0.75",
           "float32: <2> float64<2> 0.5 ! DTYPE lerp: expected tensors of one dtype"});

REAL_POINTWISE("floor", ORDERED, floor(a), {"<19>", "float32: x"});
REAL_POINTWISE("ceil", ORDERED, ceil(a), {"<19>", "float32: x"});
REAL_POINTWISE("trunc", ORDERED, trunc(a), {"<19>", "float32: x"});
REAL_POINTWISE("round", ORDERED, rint(a), {"<19>", "float32: x", "real: <4>{0.5,1.5,2.5,-2.5} -> <4>{0,2,2,-2}"});
REAL_POINTWISE("round.decimals", ORDERED, rint(a *pow(10, b)) / pow(10, b),
               {"<5> 0", "real: <19> 1", "real: <3>{14,25,-160} -1", "integer: <2> 1 ! DTYPE round: cannot take"});
REAL_POINTWISE("frac", REAL, a - trunc(a), {"<19>", "float32: x"});
REAL_POINTWISE("_trunc_divide", ORDERED, trunc(a / b), {"<2,19> <19>", "float32: x x"});
REAL_POINTWISE("fmod.Tensor", ORDERED, fmod(a, b), {"<2,19> <19>", "float32: x x", "<5> 3"});
REAL_POINTWISE("div.Tensor_mode", ORDERED, trunc(a / b),
               {"<2,3> <3> 'trunc'", "signed: <2>{-7,7} 2 'floor' -> <2>{-4,3}",
                "float32: <2>{-7,7} 2 None -> <2>{-3.5,3.5}", "<2> <2> 'up' ! ARGUMENT div: `rounding_mode` must be"});
REAL_POINTWISE("gcd", INTEGER, common_divisor(a, b), {"<19> <2,19>", "<3>{0,12,0} <3>{0,18,5}"});
REAL_POINTWISE("lcm", INTEGER, fabs(a *b) / common_divisor(a, b), {"<19> <2,19>", "<3>{0,12,0} <3>{0,18,5}"});

ROW("bitwise_not", BOOL | INTEGER,
    {"signed: <3>{0,5,-1} -> <3>{-1,-6,0}", "bool: <2>{0,1} -> <2>{1,0}", "uint8<2>{0,5} -> uint8<2>{255,250}"});
REAL_POINTWISE("bitwise_and.Tensor", BOOL | INTEGER, (double)((int)a &(int)b),
               {"<19> <19>", "<2,3> <3>", "integer: <5> 6"});
REAL_POINTWISE("bitwise_or.Tensor", BOOL | INTEGER, (double)((int)a | (int)b),
               {"<19> <19>", "<2,3> <3>", "integer: <5> 6"});
REAL_POINTWISE("bitwise_xor.Tensor", BOOL | INTEGER, (double)((int)a ^ (int)b),
               {"<19> <19>", "<2,3> <3>", "integer: <5> 6"});
REAL_POINTWISE("bitwise_left_shift.Tensor", INTEGER, b<0 || b> 63 ? 0 : a *exp2(b), {"<19> <2,19>", "<5> 64"});
REAL_POINTWISE("bitwise_right_shift.Tensor", INTEGER, floor(a / exp2(b < 0 ? 64 : b)), {"<19> <2,19>", "<5> 64"});

REAL_POINTWISE("copysign.Tensor", BOOL | ORDERED, copysign(a, b), {"<2,19> <19>", "float32: x x", "<5> -0.0"},
               .results = {FLOATING});
REAL_POINTWISE("_nextafter", REAL, nextafter(a, b), {"<2,3> <3> 53"});
REAL_POINTWISE("nextafter", REAL, nextafter(a, b), {"<2,3> <3>", "float64: x x"});
REAL_POINTWISE("_ldexp", BOOL | ORDERED, ldexp(a, (int)b), {"<2,19> int32<19>", "float32: x 3"}, .results = {FLOATING});
POINTWISE("ldexp.Tensor", ALL, (a * pow(2, b)), {"<2,3> <3>", "float32: x x", "inexact: <3> int32<3>{-2,0,5}"},
          .results = {FLOATING});
REAL_POINTWISE("_exponent", REAL, exponent_of(a), {"<5>{0,0.5,-12,inf,nan} -> int32<5>", "<19> -> int32<19>"});
ROW("frexp.Tensor", REAL,
    {"<5>{0,0.5,-12,inf,nan} -> <5>{0,0.5,-0.75,inf,nan} int32<5>{0,0,4,0,0}", "<2,3> -> <2,3> int32<2,3>"});
POINTWISE("_nan_to_num", INEXACT, a, {"<5> 1 2 3", "<4>{nan,inf,-inf,5} 1 2 3 -> <4>{1,2,3,5}"});
POINTWISE("nan_to_num", ALL, a,
          {"<5>", "inexact: <4>{nan,inf,-inf,5} 1 2 3 -> <4>{1,2,3,5}",
           "float16<3>{nan,inf,-inf} -> float16<3>{0,65504,-65504}"});

POINTWISE("conj", ALL, conj(a), {"x"}, .flags = MAY_ALIAS);
POINTWISE("_conj_physical", COMPLEX, conj(a), {"x"});
POINTWISE("resolve_conj", ALL, a, {"<3>"}, .flags = MAY_ALIAS);
POINTWISE("angle", ALL, carg(a + 0.0),
          {"inexact: <19>", "real: <3>{0,-inf,nan}", "signed: <2>{-1,1} -> float32<2>{3.141593,0}"},
          .results = {REAL_PART});
POINTWISE("isreal", ALL, cimag(a) == 0, {"<5>", "<2>{0,1}"}, .results = {TRUTH});

static void from_parts(const struct model *model) {
    struct array real = model_array(model, 0), imag = model_array(model, 1), result = model_result(model, real.shape);
    for (int64_t i = 0; i < result.count; i++)
        result.at[i] = real.at[i] + I * imag.at[i % imag.count];
}

static void from_polar(const struct model *model) {
    struct array size = model_array(model, 0), angle = model_array(model, 1), result = model_result(model, size.shape);
    for (int64_t i = 0; i < result.count; i++)
        result.at[i] = size.at[i] * exp(I * angle.at[i % angle.count]);
}

#define FROM_REALS                                                                                                     \
    1 << TN_FLOAT32 | 1 << TN_FLOAT64, {                                                                               \
        "float32: <2,3> <3> -> complex64<2,3>", "float64: <2,3> <3> -> complex128<2,3>",                               \
            "float32: <2> float64<2> ! DTYPE expected tensors of one dtype"                                            \
    }

ROW("complex", FROM_REALS, .model = from_parts);
ROW("polar", FROM_REALS, .model = from_polar);
