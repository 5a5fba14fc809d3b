/* Rows for making, filling, copying and converting tensors, and for random numbers. */
#include "ops/table/row.h"

ROW("empty.memory_format", ALL,
    {"[2,3] dtype device -> <2,3>", "[] dtype device -> <>",
     "[2,-3] dtype device ! SHAPE empty: the shape [2, -3] has a negative size"},
    .flags = UNINITIALISED);
ROW("empty_strided", ALL,
    {"[2,3] [1,4] dtype device -> <2,3>",
     "[2,3] [1] dtype device ! SHAPE empty_strided: the shape [2, 3] and strides [1]"},
    .flags = UNINITIALISED);
ROW("empty_like", ALL, {"<2,3> -> <2,3>", "<0> -> <0>"}, .flags = UNINITIALISED);
ROW("zeros", ALL, {"[2,67] dtype device -> <2,67>{0}", "[0] dtype device -> <0>", "[] None device -> float32<>{0}"});
ROW("ones", ALL, {"[2,67] dtype device -> <2,67>{1}", "[0] dtype device -> <0>", "[] None device -> float32<>{1}"});
ROW("full", ALL,
    {"[2,3] 7 dtype device -> <2,3>{7}", "[2] 7 None device -> int64<2>{7}", "[2] 0.5 None device -> float32<2>{0.5}",
     "[2] True None device -> bool<2>{1}", "[2] 300 int8 device ! ARGUMENT full: int8 cannot hold 300"});
ROW("zeros_like", ALL, {"<2,3> -> <2,3>{0}", "<> -> <>{0}"});
ROW("ones_like", ALL, {"<2,3> -> <2,3>{1}", "<> -> <>{1}"});
ROW("full_like", ALL, {"<2,3> 7 -> <2,3>{7}", "<0> 7 -> <0>", "integer: <2> nan ! ARGUMENT cannot hold nan"});
ROW("arange.start_step", ORDERED,
    {"0 67 1 dtype device -> <67>{..}", "9 2 -3 dtype device -> <3>{9,6,3}", "3 3 1 dtype device -> <0>",
     "real: 1 2 0.25 dtype device -> <4>{1,1.25,1.5,1.75}", "0 2 1 None device -> int64<2>{..}",
     "0 1.5 1 None device -> float32<2>{..}",
     "0 3 0 dtype device ! ARGUMENT arange: cannot go from 0 to 3 in steps of 0",
     "0 3 -1 dtype device ! ARGUMENT in steps of -1"});

POINTWISE("fill.Tensor", ALL, b,
          {"x <>", "x 3", "<2> <2> ! SHAPE fill: the value must have no dimensions, but has shape [2]"});
POINTWISE("zero", ALL, 0, {"x"});
POINTWISE("copy", ALL, b,
          {"<2,3> <2,3>", "<2,19> <19>", "<67> <>", "<0,3> <3>", "<3> bool<3>", "<67> uint8<67>", "<67> int8<67>",
           "<67> int16<67>", "<67> int32<67>", "<67> int64<67>", "<67> float16+<67>", "<67> bfloat16+<67>",
           "<67> float32+<67>", "<67> float64+<67>", "inexact: <67> complex64<67>", "inexact: <67> complex128<67>",
           "<35,37> <35,37>", "<3> <2,3> ! SHAPE copy: cannot broadcast [2, 3] to [3]"});
POINTWISE("clone", ALL, a,
          {"x", "<2,3> channels_last ! SHAPE clone: channels-last needs 4 dimensions, but the shape is [2, 3]"});
POINTWISE("_to_copy", ALL, a, {"x", "ordered: <2,3> float64 -> float64<2,3>", "<2,3> complex64 -> complex64<2,3>"});

ROW("rand", INEXACT, {"[2,67] dtype device -> <2,67>"}, .flags = RANDOM);
ROW("randn", INEXACT, {"[2,67] dtype device -> <2,67>"}, .flags = RANDOM);
ROW("rand_like", INEXACT, {"<2,67> -> <2,67>"}, .flags = RANDOM);
ROW("randn_like", INEXACT, {"<2,67> -> <2,67>"}, .flags = RANDOM);
ROW("randint.low", BOOL | ORDERED, {"0 2 [2,67] dtype device -> <2,67>", "-5 5 [3] None device -> int64<3>"},
    .flags = RANDOM);
ROW("uniform", INEXACT, {"x", "x -3 5", "<2> 1 0 ! ARGUMENT uniform: `from` must not exceed `to`"},
    .flags = RANDOM | FINITE);
ROW("normal_functional", INEXACT, {"x", "x 3 0.5", "<2> 0 -1 ! ARGUMENT `std` must not be negative, but is -1"},
    .flags = RANDOM | FINITE);
ROW("random.from", BOOL | ORDERED,
    {"x 0 2", "ordered: x 3 100", "<2> 1 1 ! ARGUMENT random: there are no whole numbers in [1, 1)",
     "float32: <2> 0 20000000 ! ARGUMENT float32 cannot hold every whole number"},
    .flags = RANDOM | FINITE);
ROW("bernoulli.p", BOOL | ORDERED, {"x 0.3", "<2> 1.5 ! ARGUMENT bernoulli: `p` must be from 0 to 1, but is 1.5"},
    .flags = RANDOM | FINITE);
ROW("dropout", REAL,
    {"x 0.3 True", "x 0.3 False", "x 0 True", "x 1 True", "<2> nan False ! ARGUMENT dropout: `p` must be from 0 to 1"},
    .flags = RANDOM | MAY_ALIAS);
ROW("native_dropout", REAL, {"x 0.3 True", "x 1 True", "<2,3> 0.3 False"}, .results = {SAME, TRUTH}, .flags = RANDOM);
REAL_POINTWISE("native_dropout_backward", REAL, (a * b * c), {"<2,67> bool<2,67> 1.25", "<> bool<> 2"});
