/* Rows for NumPy's indexing, and for the ops that work out their own indices. */
#include "ops/table/row.h"

/* ---- NumPy's indexing ---- */

ROW("_index", ALL,
    {"<2,3>{..} (int64<2,1>{1,-2} int32<2>{2,0}) [0,1] -> <2,2>{5,3,2,0}",
     "<2,3,2>{..} (int64<2>{1,0} int64<>{1}) [0,2] -> <2,3>{7,9,11,1,3,5}",
     "<2,3,2,2> (int64<3>{2,2,0} int64<3>{1,1,0}) [1,2] -> <2,3,2>", "<2,3,2,2> (int64<2,1>{-1}) [2] -> <2,3,2,1,2>",
     "<2,0> (int64<1>{1}) [0] -> <1,0>", "<2,3> (int64<0> int64<1>{0}) [0,1] -> <0>",
     "<2,3> (int64<1>{0} int64<1>{3}) [0,1] ! INDEX index: index 3 is out of range for size 3",
     "<2,3> (int64<1>{-3} int64<1>{0}) [0,1] ! INDEX index: index -3 is out of range for size 2",
     "<0,3> (int64<1>{0}) [0] ! INDEX index: index 0 is out of range for size 0",
     "<2,3> (int64<2>{0} int64<3>{0}) [0,1] ! SHAPE index: cannot broadcast",
     "<2,3> (int64<1>{0} int64<1>{0}) [1,0] ! ARGUMENT a rising dimension"});

ROW("index.Tensor", ALL,
    {"<2,3>{..} (None int64<2>{2,-3}) -> <2,2>{2,0,5,3}", "<2,3>{..} (bool<2,3>{1,0}) -> <3>{0,2,4}",
     "<2,2,3> (uint8<2>{0,1} None int64<2>{1,1}) -> <2,2>", "<2,2,3> (None bool<2,3>{0}) -> <2,0>",
     "<2> (None int64<1>{0}) ! INDEX index: too many indices for a tensor of shape [2]",
     "<2,3> (None bool<2>) ! SHAPE a mask of shape [2] does not match [2, 3] from dimension 1",
     "<2> (float32<1>) ! DTYPE an index must be int64, int32 or bool", "<2> (None) ! ARGUMENT at least one index"},
    .flags = READS_VALUES);

ROW("_index_put", ALL,
    {"<2,3>{0} (int64<2>{1,0} int64<2>{-1,0}) [0,1] <2>{1,2} -> <2,3>{2,0,0,0,0,1}",
     "<2,2,2>{1} (int64<3>{1,1,0} int64<>{0}) [0,2] <3,2>{..} True -> <2,2,2>{5,1,6,1,3,1,5,1}",
     "<2,3,2> (int64<2>{2,0}) [1] <1,1,2,1>", "<3,2> (int64<2,2>{2,0,2,2}) [0] <2> True", "<3> (int64<2>{2,0}) [0] <>",
     "<3> (int64<0>) [0] <1>", "<3> (int64<1>{3}) [0] <1> ! INDEX index_put: index 3",
     "<3> (int64<2>{0,1}) [0] <3> ! SHAPE cannot broadcast values of shape [3] to the selection of shape [2]",
     "real: <3> (int64<1>{0}) [0] int64<1> ! DTYPE expected tensors of one dtype"});

ROW("index_put", ALL,
    {"<2,3>{0} (None bool<3>{1,0,1}) <2>{1,2} -> <2,3>{1,0,2,1,0,2}",
     "<2,3>{..} (bool<2>{0,1}) 0 -> <2,3>{0,1,2,0,0,0}", "<2,2,2> (None bool<2>{1,0}) <>",
     "<2,3> (bool<2,3>{1,0}) <> True", "<2,3> (None int64<2>{1,1}) <2,2> True"},
    .flags = READS_VALUES);

ROW("take", ALL,
    {"<2,3>{..} int64<2,2>{4,-1,0,4} -> <2,2>{4,5,0,4}", "<2,3,2> int32<3>{11,3,3} -> <3>", "<> int64<>{-1} -> <>",
     "<0> int64<0> -> <0>", "<2,3> int64<1>{6} ! INDEX take: index 6 is out of range for size 6"});

ROW("put", ALL,
    {"<2,3>{0} int64<2>{4,-6} <1,2>{1,2} -> <2,3>{2,0,0,0,1,0}", "<2,3> int64<2,2>{1,5,1,1} <4> True",
     "<2,3> int64<2>{3,1} <2>", "<> int64<>{0} <1>", "<2> int64<1>{-3} <1> ! INDEX put: index -3",
     "<2> int64<1>{0} <2> ! SHAPE the index has 1 elements, but the source has 2"});

/* ---- Making indices ---- */

ROW("repeat_interleave.Tensor", ALL,
    {"int64<4>{2,0,1,0} -> int64<3>{0,0,2}", "int32<2>{0,2} 2 -> int32<2>{1,1}", "int64<0> -> int64<0>",
     "int64<2>{2,-1} ! ARGUMENT a count of repeats is negative",
     "int64<2>{1,1} 3 ! ARGUMENT `output_size` is not the sum of the repeats",
     "int64<1,1>{1} ! SHAPE expected a vector"},
    .flags = READS_VALUES | CUTS_GRADIENT);

ROW("repeat_interleave.self_Tensor", ALL,
    {"<2,2>{..} 2 1 -> <2,4>{0,0,1,1,2,2,3,3}", "<2,2>{..} int64<2>{1,2} 0 -> <3,2>{0,1,2,3,2,3}", "<2,2> 2 -> <8>",
     "<2,3> int32<3>{2,0,1} -1 3 -> <2,3>", "<> int64<>{3} -> <3>", "<2,0> 3 0 -> <6,0>", "<2> 0 -> <0>",
     "<2> -1 ! ARGUMENT negative", "<2> 2 0 5 ! ARGUMENT `output_size`",
     "<2> int64<3>{1} ! SHAPE `repeats` must hold 1 or 2 counts", "<4> 4611686018427387904 ! SHAPE overflows"},
    .flags = READS_VALUES);

ROW("one_hot", ALL,
    {"int64<2>{2,0} -> int64<2,3>{0,0,1,1,0,0}", "int32<>{1} 3 -> int64<3>{0,1,0}", "int64<0> 2 -> int64<0,2>",
     "int64<1>{2} 2 ! INDEX one_hot: index 2 is out of range for size 2",
     "int64<0> ! ARGUMENT cannot count the classes", "float32<1> 2 ! DTYPE one_hot"},
    .flags = READS_VALUES | CUTS_GRADIENT);

ROW("unravel_index", INTEGER,
    {"<2>{23,7} [2,3,4] -> int64<2>{1,0} int64<2>{2,1} int64<2>{3,3}", "<>{2} [3] -> int64<>{2}",
     "<1>{6} [2,3] ! INDEX unravel_index: index 6 is out of range for size 6",
     "<1>{0} [-2,-3] ! SHAPE a negative size"});

ROW("tril_indices", 1 << TN_INT32 | 1 << TN_INT64,
    {"3 2 0 dtype device -> <2,5>{0,1,1,2,2,0,0,1,0,1}", "3 4 -1 dtype device -> <2,3>{1,2,2,0,0,1}",
     "2 3 1 dtype device -> <2,5>{0,0,1,1,1,0,1,0,1,2}", "1 2 9223372036854775807 dtype device -> <2,2>{0,0,0,1}",
     "2 2 -5 dtype device -> <2,0>", "100000000000 0 0 dtype device -> <2,0>",
     "-1 2 0 dtype device ! ARGUMENT `row` cannot be negative"});

ROW("triu_indices", 1 << TN_INT32 | 1 << TN_INT64,
    {"2 3 0 dtype device -> <2,5>{0,0,0,1,1,0,1,2,1,2}", "4 3 1 dtype device -> <2,3>{0,0,1,1,2,2}",
     "3 2 -1 dtype device -> <2,5>{0,0,1,1,2,0,1,0,1,1}", "100000000000 1 0 dtype device -> <2,1>{0,0}",
     "4294967296 4294967296 0 dtype device ! SHAPE overflows"});

ROW("combinations", ALL,
    {"<4>{..} 3 -> <4,3>{0,1,2,0,1,3,0,2,3,1,2,3}", "<3>{..} 2 True -> <6,2>{0,0,0,1,0,2,1,1,1,2,2,2}", "<3> -> <3,2>",
     "<3> 0 -> <0>", "<2> 3 -> <0,3>", "<0> 1 True -> <0,1>", "<200> 100 ! SHAPE overflows",
     "<2,2> ! SHAPE expected a vector"});

ROW("cartesian_prod", ALL,
    {"(<2>{0,1} <1>{2} <2>{3,4}) -> <4,3>{0,2,3,0,2,4,1,2,3,1,2,4}", "(<2> <3>) -> <6,2>", "(<2>) -> <2>",
     "(<2> <0>) -> <0,2>", "(<2> <>) ! SHAPE expected a vector", "real: (<2> int64<2>) ! DTYPE of one dtype"});
