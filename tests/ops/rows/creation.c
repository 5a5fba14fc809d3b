/* Rows for making, filling, copying and converting tensors. */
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
     "0 1.5 1 None device -> float32<2>{..}", "1 10 2.5 int64 device -> int64<5>{1,3,5,7,9}",
     "0.5 4 1.5 int32 device -> int32<3>{..}", "0 2 0.5 int64 device ! ARGUMENT in steps of 0.5",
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

ROW("scalar_tensor", ALL, {"1 dtype device -> <>{1}", "3 None device -> float32<>{3}"});
ROW("new_empty", ALL, {"<2> [3,1] -> <3,1>", "<2> [] int8 -> int8<>"}, .flags = UNINITIALISED);
ROW("new_zeros", ALL, {"<2> [3,1] -> <3,1>{0}", "<2> [2] int8 -> int8<2>{0}"}, .flags = CUTS_GRADIENT);
ROW("new_ones", ALL, {"<2> [3,1] -> <3,1>{1}", "<> [2] int8 device -> int8<2>{1}"}, .flags = CUTS_GRADIENT);
ROW("new_full", ALL, {"<2> [3,1] 1 -> <3,1>{1}", "<0> [2] 7 int8 -> int8<2>{7}"}, .flags = CUTS_GRADIENT);
ROW("type_as", ALL, {"<2>{0,1} float64<3>{0} -> float64<2>{0,1}", "<2,3> const <1>"}, .flags = MAY_ALIAS);

ROW("arange", ORDERED, {"5 dtype device -> <5>{..}", "2.5 None device -> float32<3>{..}"});
ROW("arange.start", ORDERED, {"2 5 dtype device -> <3>{2,3,4}"});
ROW("linspace", NUMBERS,
    {"0 66 67 dtype device -> <67>{..}", "9 3 4 dtype device -> <4>{9,7,5,3}", "2 5 1 dtype device -> <1>{2}",
     "2 5 0 dtype device -> <0>", "integer: 0.9 5.9 3 dtype device -> <3>{0,2,5}",
     "inexact: <>{0} <>{1} 5 dtype -> <5>{0,0.25,0.5,0.75,1}", "real: <> 1 3 dtype",
     "0 1 2 None device -> float32<2>{..}",
     "0 1 -1 dtype device ! ARGUMENT linspace: `steps` must not be negative, but is -1",
     "<1> 1 2 ! SHAPE linspace: expected a start of shape []"},
    .flags = CUTS_GRADIENT);
ROW("logspace", NUMBERS,
    {"0 2 3 10.0 dtype device -> <3>{1,10,100}", "inexact: 1 -2 4 2.0 dtype device -> <4>{2,1,0.5,0.25}"},
    .flags = CUTS_GRADIENT);
