/* Rows for quantized ops, with values worked out from their definitions. tests/kernels/quantized.c has the large cases.
   Fake quantization has its true gradient only where it clamps; the rest is tested with the functions. */
#include "ops/table/row.h"

enum { BYTES = 1 << TN_INT8 | 1 << TN_UINT8 };

/* ---- Conversions ---- */

ROW("quantize_per_tensor", REAL,
    {"<7>{-3,-0.25,0.25,0.75,1,2,200} 0.5 4 0 255 uint8 -> uint8<7>{0,4,4,6,6,8,255}",
     "<2,2>{-9,-1,1,9} float32<1>{0.5} None -7 7 int8 -> int8<2,2>{-7,-2,2,7}", "<0> 1 0 0 255 uint8 -> uint8<0>",
     "<2> 1 0 0 255 int8 ! ARGUMENT 0 to 255 is not a range of int8", "<2> 1 0 0 9 int32 ! DTYPE must be int8 or uint8",
     "<2> float32<2> 0 0 9 int8 ! SHAPE expected one scale", "<2> 1 0.5 0 9 int8 ! DTYPE a zero point cannot be"},
    .flags = CUTS_GRADIENT);

ROW("quantize_per_channel", REAL,
    {"<2,2>{1,2,-3,4} float32<2>{0.5,2} int64<2>{1,-1} 0 -128 127 int8 -> int8<2,2>{3,5,-3,1}",
     "<2,2>{1,2,-3,4} float64<2>{0.5,2} None -1 -5 5 int8 -> int8<2,2>{2,1,-5,2}",
     "<2,3> float32<2> None 1 0 9 int8 ! SHAPE or a vector of 3",
     "<2> float32<2> None 1 0 9 int8 ! INDEX out of range"},
    .flags = CUTS_GRADIENT);

ROW("dequantize_per_tensor", BYTES,
    {"<3>{0,4,127} 0.5 4 -> float32<3>{-2,0,61.5}", "<>{3} float64<>{2} None 0 9 dtype float64 -> float64<>{6}",
     "<2> 1 0 0 9 int32 ! DTYPE `dtype` is int32"});

ROW("dequantize_per_channel", BYTES,
    {"<2,2>{1,2,3,4} float32<2>{0.5,2} int32<2>{1,5} 0 -> float32<2,2>{0,0.5,-4,-2}",
     "<2,2,2>{..} float32<2>{0.5,2} None 1 -> float32<2,2,2>{0,0.5,4,6,2,2.5,12,14}",
     "<2,2>{1,2,3,4} float32<2>{0.5,2} 1 -1 -> float32<2,2>{0,2,1,6}"});

ROW("fake_quantize_per_tensor_affine", REAL,
    {"<5>{-3,-0.25,0.75,1.125,9} 0.5 2 0 7 -> <5>{-1,0,1,1,2.5}",
     "<3>{-300,0.75,200} float32<1>{0.5} int32<1>{0} -512 511 -> <3>{-256,1,200}", "+<3> 0.03125 0 0 8 -> <3>{0.25}",
     "<2> 1 0 3 2 ! ARGUMENT 3 to 2 is not a range"});

ROW("fake_quantize_per_channel_affine", REAL,
    {"<2,2>{0.75,9,3,-9} float32<2>{0.5,2} int32<2>{0,1} 0 -2 3 -> <2,2>{1,1.5,4,-6}",
     "+<2> float64<2>{0.03125,0.0625} None 0 -4 4 -> <2>{0.125,0.25}"});

ROW("choose_qparams", REAL,
    {"<3>{-1,0.5,3} 0 8 -> float32<>{0.5} int32<>{2}", "<2>{1,2} -4 4 -> float32<>{0.25} int32<>{-4}",
     "<2>{0} 0 255 0.125 -> float32<>{0.125} int32<>{0}", "<0> 0 255 0.125 -> float32<>{0.125} int32<>{0}"},
    .flags = CUTS_GRADIENT);

ROW("_requantize", BYTES | REAL,
    {"<2,2>{1,2,3,4} float32<2>{1,2} 1 float32<2>{0.5,-3} 1 int8 0.5 -1 'relu6' uint8<2>{1,3} 2 1 "
     "-> int8<2,2>{0,5,4,11}",
     "<2>{1,2} None None None 0 float32 None None 'none' float32<2>{3,4} -> float32<2>{4,6}",
     "<2> 1 0 None 0 int8 ! ARGUMENT with no output scale",
     "<2> 1 0 None 0 int8 1 0 'none' float32<3,2> ! SHAPE expected an input"},
    .flags = CUTS_GRADIENT);

/* ---- Products. The input less its zero point is [[0, 1], [2, 3]], and its sums are [[-2, 4], [-4, 18]]. ---- */

#define ROWS "<2,2>{1,2,3,4} 0.5 1 "
#define MATRIX_ARGS "int8<2,2>{1,-2,3,4} float32<2>{1,2} "

ROW("quantized_linear", BYTES | REAL,
    {"integer: " ROWS MATRIX_ARGS "-> float32<2,2>{-1,4,-2,18}",
     "integer: " ROWS MATRIX_ARGS "float32<2>{2,-1} 2 3 'relu' -> <2,2>{3,5,3,11}",
     "integer: " ROWS MATRIX_ARGS "None None None 'relu6' int8<2,2>{4} 0.5 -2 -> float32<2,2>{2,6,1,6}",
     "inexact: <2,2>{0,0.5,1,1.5} 0.5 1 " MATRIX_ARGS "None 1 2 -> uint8<2,2>{1,6,0,20}",
     "inexact: <2>{-55,200} None None " MATRIX_ARGS "-> float32<2>{-455,1270}",
     "<0,2> 1 0 " MATRIX_ARGS "-> float32<0,2>", "integer: <2> None None " MATRIX_ARGS "! ARGUMENT has no scale",
     "<3> 1 0 " MATRIX_ARGS "! SHAPE does not fit", ROWS "uint8<2,2> 1 ! DTYPE the weight must be int8",
     ROWS "int8<2,2,1> 1 ! SHAPE a weight of 2 dimensions",
     ROWS MATRIX_ARGS "None None 3 ! ARGUMENT a zero point, but no scale",
     ROWS MATRIX_ARGS "None None None 'tanh' ! ARGUMENT relu6",
     ROWS MATRIX_ARGS "None None None 'none' float32<2> ! SHAPE expected a residual",
     ROWS MATRIX_ARGS "None None None 'none' float32<2,2> 2 ! ARGUMENT only a quantized residual"},
    .flags = CUTS_GRADIENT);

#define PLAIN "None None None 'none' None None None "

ROW("quantized_conv", BYTES | REAL,
    {"integer: <1,1,4>{1,2,3,4} 1 1 int8<1,1,2>{1,10} 1 " PLAIN "[1] [1] -> float32<1,1,5>{0,10,21,32,3}",
     "integer: <1,1,4>{1,2,3,4} 1 1 int8<1,1,2>{1,10} 1 " PLAIN "[1] [0,1] [2] -> float32<1,1,3>{20,31,2}",
     "integer: <1,2,2,2>{..} 1 0 int8<2,1,1,2>{1,1,2,-1} 1 " PLAIN "[] [] [] 2 -> float32<1,2,2,1>{1,5,3,5}",
     "<1,2,2,2>{..} 1 0 int8<2,2,2,2>{1} float32<2>{1,0.5} -> float32<1,2,1,1>{28,14}",
     "<1,1,3,1,1>{1,2,3} 1 0 int8<1,1,1,1,1>{2} 1 " PLAIN "[2] -> float32<1,1,2,1,1>{2,6}",
     "<1,3,4> 1 0 int8<2,2,1> 1 ! SHAPE does not fit", "<1,1,1> 1 0 int8<1,1,2> 1 ! SHAPE does not fit",
     "<1,2,4> 1 0 int8<3,1,1> 1 " PLAIN "[] [] [] 2 ! SHAPE does not split into 2 groups",
     "<1,1,4> 1 0 int8<1,1,1> 1 " PLAIN "[0] ! ARGUMENT `stride` must be"},
    .flags = CUTS_GRADIENT);

/* The same matrix, as its columns' sums and then their bytes. */
#define PACKED                                                                                                         \
    "int32<1,1,2,16>{-1,7,0,0,0,0,0,0,0,0,0,0,0,0,0,0,65025,1027,0,0,0,0,0,0,0,0,0,0,0,0,0,0} float32<2>{1,2} "

ROW("_packed_quantized_product", BYTES | REAL,
    {"integer: " ROWS PACKED PLAIN "[] [] [] [2,2] -> float32<2,2>{-1,4,-2,18}",
     "inexact: <2>{-55,200} None None " PACKED PLAIN "[] [] [] [2,2] -> float32<2>{-455,1270}",
     "<5> 1 0 " PACKED PLAIN "[] [] [] [2,5] ! ARGUMENT is not the packed form",
     "<5> 1 0 " PACKED PLAIN "[] [] [] [2,65537] ! SHAPE a sum can have 65536 terms"},
    .flags = CUTS_GRADIENT);

/* ---- Between products ---- */

ROW("quantized_add", BYTES,
    {"<3>{1,2,9} 0.5 2 int8<3>{-4,0,1} 2 None 0.5 3 'relu' -> <3>{3,3,14}",
     "<2>{1,2} 1 0 uint8<2,1>{10,20} 1 0 -> float32<2,2>{11,12,21,22}", "<2> 1 0 <3> 1 0 ! SHAPE cannot broadcast"});

ROW("quantized_batch_norm", BYTES,
    {"<1,2,2>{1,3,5,9} 0.5 1 float32<2>{0,1} float32<2>{1,4} None None None None 'none' 0 "
     "-> float32<1,2,2>{0,1,0.5,1.5}",
     "<2,2>{1,3,5,9} 0.5 1 float32<2>{0,1} float32<2>{0,3} float32<2>{2,-4} float32<2>{1,2} 0.5 1 'relu' 1 "
     "-> <2,2>{3,5,11,1}",
     "<2,2> 1 0 float32<3> float32<2> ! SHAPE expected a running mean",
     "<2> 1 0 float32<2> float32<2> ! SHAPE expected an input of [N, C, ...]"});

#define IMAGE "<1,2,2,2>{1,2,3,4,9,5,8,8} "

ROW("quantized_max_pool2d", BYTES,
    {IMAGE "2 -> <1,2,1,1>{4,9}", IMAGE "[1,2] 1 [0,1] -> <1,2,2,3>{1,2,2,3,4,4,9,9,5,8,8,8}",
     "<1,2,2>{..} 2 -> <1,1,1>{3}", IMAGE "3 ! SHAPE does not fit"});

ROW("quantized_avg_pool2d", BYTES,
    {IMAGE "2 -> <1,2,1,1>{2,8}", IMAGE "2 [] 0 False True None 1 -> <1,2,1,1>{3,7}",
     IMAGE "2 2 1 False True None 1 -> <1,2,2,2>{1,1,1,2,3,2,3,3}", IMAGE "2 [] 0 False True 1 -> <1,2,1,1>{10,30}",
     IMAGE "2 [] 0 False True 0 ! ARGUMENT a divisor must be positive"});

ROW("quantized_adaptive_avg_pool2d", BYTES, {IMAGE "1 1 -> <1,2,1,1>{3,7}", IMAGE "[1,2] -> <1,2,1,2>{2,3,8,6}"});

ROW("_quantized_pool2d", BYTES,
    {IMAGE "None [] [2,2] [1,1] [0,0] [1,1] True False None False -> <1,2,1,1>{4,9}",
     IMAGE "1 [1,1] [] [] [] [] False False None False -> <1,2,1,1>{3,7}",
     IMAGE "None [] [1,1] [1,1] [0,0] [2,2] False False None False ! ARGUMENT an average has no dilation"});

/* ---- Weight-only ---- */

ROW("weight_only_linear", REAL,
    {"<2,2>{..} int8<2,2>{1,-2,3,4} <2>{1,0.5} <2>{1,2} -> <2,2>{-1,4,-3,11}", "<2,1,19> int8<5,19> <5> <5> -> <2,1,5>",
     "<3> int8<2,3> 0.25 -> <2>", "<2,0> int8<1,0> <1> <1>{3} -> <2,1>{3}", "<3> int8<2,2> <2> ! SHAPE does not fit",
     "<2> int8<2,2> <3> ! SHAPE or a vector of 2", "<2> <2,2> <2> ! DTYPE the weight must be int8"});

ROW("weight_only_embedding", REAL,
    {"int8<3,2>{1,-2,3,4,5,6} int64<1,2>{2,0} <3>{1,2,0.5} -> <1,2,2>{2.5,3,1,-2}",
     "int8<3,2> int64<2>{1,1} <1> -> <2,2>", "int8<3> int64<1>{0} <1> ! SHAPE the weight must be a matrix"});
