/* Rows for the ops that only exported graphs call. */
#include "ops/table/row.h"

/* ---- Numbers ---- */

ROW("sym_numel", ALL, {"<2,3> -> int64<>{6}", "<2,0> -> int64<>{0}"}, .results = {HOST_INDEX}, .flags = CUTS_GRADIENT);
ROW("sym_stride.int", ALL, {"<2,3> 0 -> int64<>{3}", "<2,3> 2 ! INDEX 2"}, .results = {HOST_INDEX},
    .flags = CUTS_GRADIENT | CONTIGUOUS);
ROW("sym_storage_offset", ALL, {"<2,3> -> int64<>{0}"}, .results = {HOST_INDEX}, .flags = CUTS_GRADIENT | CONTIGUOUS);
ROW("sym_is_contiguous", ALL, {"<2,3> -> bool<>{1}", "<1,2,3,4> channels_last -> bool<>{0}"}, .results = {HOST_TRUTH},
    .flags = CUTS_GRADIENT | CONTIGUOUS);
ROW("sym_int", ALL,
    {"2.75 -> int64<>{2}", "-2.75 -> int64<>{-2}", "True -> int64<>{1}", "1e300 ! ARGUMENT cannot hold"},
    .results = {HOST_INDEX});
ROW("_local_scalar_dense", ALL, {"<1,1>{1} -> <>{1}", "<>", "<2> ! SHAPE one element"}, .results = {HOST_NUMBER},
    .flags = CUTS_GRADIENT | READS_VALUES);

/* ---- New tensors and conversions ---- */

ROW("to.device", ALL,
    {"<2,3>{..} device dtype -> <2,3>{..}", "<2,3> device dtype",
     "<2>{0,1} device float64 False True -> float64<2>{0,1}"},
    .flags = MAY_ALIAS);
ROW("to.dtype_layout", ALL,
    {"<2,3>{..} -> <2,3>{..}", "<2,3> None None False True", "<2>{0,1} float64 device -> float64<2>{0,1}"},
    .flags = MAY_ALIAS);
ROW("to.other", ALL, {"<2>{0,1} float64<3>{0} -> float64<2>{0,1}", "<2,3> const <1> False True"}, .flags = MAY_ALIAS);
ROW("new_empty_strided", ALL, {"<1> [2,3] [1,4] -> <2,3>", "<1> [2,3] [1] ! SHAPE strides [1]"},
    .flags = UNINITIALISED | CUTS_GRADIENT);
ROW("empty_permuted", ALL,
    {"[2,3,4] [2,0,1] dtype device -> <2,3,4>", "[2,3] [0] dtype device ! ARGUMENT not an order",
     "[2,3] [1,1] dtype device ! ARGUMENT 1"},
    .flags = UNINITIALISED);
ROW("resize", ALL,
    {"<2,3>{..} [2,2] -> <2,2>{..}", "<2>{1} [2,2] -> <2,2>{1,1,0,0}", "<2,3> [7]", "<2> [-1] ! SHAPE -1"});
ROW("fill_diagonal", ALL,
    {"<2,3>{0} 1 -> <2,3>{1,0,0,0,1,0}", "<5,2>{0} 1 -> <5,2>{1,0,0,1,0,0,0,0,0,0}",
     "<5,2>{0} 1 True -> <5,2>{1,0,0,1,0,0,1,0,0,1}", "<2,2,2>{0} 1 -> <2,2,2>{1,0,0,0,0,0,0,1}", "<3,3> 1",
     "<2,2,3> 1 ! SHAPE of one size"});

/* ---- Layers ---- */

ROW("_weight_norm", REAL,
    {"<2,2>{3,4,0,2} <2,1>{10,3} -> <2,2>{6,8,0,3}", "<2,2>{3,0,4,2} <1,2>{10,3} 1 -> <2,2>{6,0,8,3}",
     "<2,2>{1,1,1,-1} <>{4} -1 -> <2,2>{2,2,2,-2}", "<2>{-3,2} <2>{5,1} -> <2>{-5,1}", "+<2,3,2> <1,1,2> 2"});
ROW("_safe_softmax", REAL, {"<3,2>{-inf,-inf,1,1,-inf,0} 1 -> <3,2>{0,0,0.5,0.5,0,1}", "<2,3> 0"});
ROW("_trilinear", NUMBERS,
    {"<1,2>{1,2} <1,2,2>{1,2,3,4} <1,2>{1,3} [1,3] [0] [1,2] [2,3] -> <1,1>{37}",
     "inexact: <2,3> <2,3,2> <2,2> [1,3] [0] [1,2] [2,3]"});
ROW("_grouped_mm", NUMBERS,
    {"<4,1>{1,2,3,4} <3,1,2>{1,2,5,5,3,4} int32<3>{1,1,3} -> <4,2>{1,2,6,8,9,12,0,0}", "<4,2> <2,2,3> int32<2>{1,4}",
     "<2,1,2> <2,2,3>", "<2,1> <2,1,1> int32<2>{2,1} ! INDEX run 1", "<2,1> <1,1> ! SHAPE [2, 1] and [1, 1]"},
    .flags = READS_VALUES);

/* ---- Gradients. tests/conformance compares a whole training graph with PyTorch's. ---- */

ROW("convolution_backward", REAL,
    {"<1,1,2>{1,2} <1,1,3>{1,2,3} <1,1,2>{3,4} None 1 0 1 False 0 1 1 -> <1,1,3>{3,10,8} <1,1,2>{5,8} <1>{3}",
     "<1,1,3>{1,2,3} <1,1,2>{1,2} <1,1,2>{3,4} None [1] [0] [1] True [0] 1 [1,1,0] -> <1,1,2>{11,18} <1,1,2>{5,8} <0>",
     "<1,1,4>{1,2,3,4} <1,1,1>{2} <1,1,2>{3,4} None [1] [0] [2] True [1] 1 [1,1,1] -> <1,1,1>{15} <1,1,2>{2,6} <1>{10}",
     "<1,2,2,1> <1,2,3,2> <2,1,2,2> None [2] [1,0] [1,1] False [0] 2 [1,1,1]",
     "<1,1,3> <1,1,3> <1,1,2> None [1] [0] [1] False [0] 1 [1,1,1] ! SHAPE a gradient"});
ROW("avg_pool2d_backward", REAL,
    {"<1,1,2>{2,3} const <1,1,3> [1,2] [] [0,0] True True None -> <1,1,3>{1,1,3}",
     "<1,1,1,2>{2,4} const <1,1,1,2> [1,2] [1,2] [0,1] False True None -> <1,1,1,2>{1,2}",
     "<1,2,2,2> const <1,2,3,3> [2,2] [1,1] [0,0] False False 3",
     "<1,1,2> <1,1,3> [1,2] [] [0,0] False True None ! SHAPE a gradient"});
ROW("_adaptive_avg_pool2d_backward", REAL,
    {"<1,1,2>{2,4} const <1,1,3> -> <1,1,3>{1,3,2}", "<2,1,2,2> const <2,1,3,4>",
     "<2,1,1> <1,2,2> ! SHAPE a gradient"});
ROW("max_pool2d_with_indices_backward", REAL,
    {"<1,1,2>{2,3} const <1,1,3> [1,2] [1,1] [0,0] [1,1] False int64<1,1,2>{1,1} -> <1,1,3>{0,5,0}",
     "<2,1,1,1> const <2,1,2,2> [2,2] [] [0,0] [1,1] False int64<2,1,1,1>{3,0}"});
ROW("native_layer_norm_backward", REAL,
    {"<1,4>{4,0,0,0} <1,4>{3,3,-1,-1} [4] <1,1>{1} <1,1>{0.5} <4>{2} None [1,1,1] -> <1,4>{2,-2,0,0} <4>{4,0,0,0} "
     "<4>{4,0,0,0}",
     "<2,3> <2,3> [3] <2,1> +<2,1> <3> None [1,1,1]",
     "<2,3> <2,3> [2] <2,1> <2,1> None None [1,0,0] ! SHAPE does not end"});
ROW("native_group_norm_backward", REAL,
    {"<1,2,2>{4,0,0,0} <1,2,2>{3,3,-1,-1} <1,1>{1} <1,1>{0.5} None 1 2 2 1 [1,1,0] -> <1,2,2>{1,-1,0,0} <2>{4,0} <0>",
     "<2,4,1> <2,4,1> <2,2> +<2,2> <4> 2 4 1 2 [1,1,1]",
     "<1,3> <1,3> <1,2> <1,2> None 1 3 1 2 [1,1,1] ! ARGUMENT 2 groups"});
