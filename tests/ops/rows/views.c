/* Rows for views. */
#include "ops/table/row.h"

ROW("view", ALL,
    {"<2,3>{..} [3,-1] -> <3,2>{..}", "<2,3,4> [4,6]", "<> [1,1] -> <1,1>", "<0,3> [3,0,2] -> <3,0,2>",
     "<2,3> [4,-1] ! SHAPE view: cannot arrange the 6 elements of [2, 3] as [4, -1]"},
    .flags = VIEW | CONTIGUOUS);
ROW("_unsafe_view", ALL, {"<2,3>{..} [3,-1] -> <3,2>{..}", "<2,3> [6]"}, .flags = VIEW | CONTIGUOUS);
ROW("reshape", ALL,
    {"<2,3>{..} [3,-1] -> <3,2>{..}", "<2,3,4> [4,6]", "<1> [] -> <>", "<0,3> [-1] -> <0>",
     "<2,3> [-1,-1] ! SHAPE reshape: cannot arrange", "<0,3> [0,-1] ! SHAPE reshape: cannot arrange"},
    .flags = VIEW);
ROW("flatten.using_ints", ALL,
    {"<2,3>{..} -> <6>{..}", "<2,3,4,2> 1 -2 -> <2,12,2>", "<> -> <1>", "<2,0,3> 1 -> <2,0>",
     "<2,3> 1 0 ! ARGUMENT flatten: `start_dim` 1 comes after `end_dim` 0"},
    .flags = VIEW);
ROW("squeeze", ALL, {"<1,3,1,2>{..} -> <3,2>{..}", "<1,1> -> <>", "<2,3> -> <2,3>", "<0,1> -> <0>"}, .flags = VIEW);
ROW("squeeze.dim", ALL,
    {"<1,3,1>{..} -1 -> <1,3>{..}", "<2,1,3> 1 -> <2,3>", "<2,3> 0 -> <2,3>", "<> 0 -> <>",
     "<2> 1 ! INDEX squeeze: dimension 1 is out of range"},
    .flags = VIEW);
ROW("unsqueeze", ALL,
    {"<2,3>{..} 1 -> <2,1,3>{..}", "<2,3> -1 -> <2,3,1>", "<> 0 -> <1>", "<0> 0 -> <1,0>",
     "<2> 2 ! INDEX unsqueeze: dimension 2 is out of range; expected -2 to 1"},
    .flags = VIEW);
ROW("detach", ALL, {"<2,3>{..} -> <2,3>{..}", "<> -> <>"}, .flags = VIEW | CUTS_GRADIENT);
ROW("detach_", ALL, {"<2,3>{..} -> <2,3>{..}"}, .flags = VIEW | CUTS_GRADIENT);
ROW("permute", ALL,
    {"<2,1,3>{..} [2,0,1] -> <3,2,1>{0,3,1,4,2,5}", "<2,3,4> [1,-1,0] -> <3,4,2>", "<> [] -> <>",
     "<2,3> [0] ! SHAPE permute: [0] does not name each dimension of shape [2, 3]",
     "<2,3> [0,-2] ! ARGUMENT permute: dimension 0 is named twice"},
    .flags = VIEW);
ROW("transpose.int", ALL,
    {"<2,3>{..} 0 1 -> <3,2>{0,3,1,4,2,5}", "<2,3,4> -1 0 -> <4,3,2>", "<> 0 -1", "<0,2> 1 1",
     "<2,3> 0 -3 ! INDEX transpose: dimension -3 is out of range"},
    .flags = VIEW);
ROW("t", ALL,
    {"<2,3>{..} -> <3,2>{0,3,1,4,2,5}", "<3,3>", "<3> -> <3>", "<> -> <>",
     "<2,3,4> ! SHAPE t: takes at most 2 dimensions"},
    .flags = VIEW);
ROW("expand", ALL,
    {"<2,1>{..} [2,-1,2] -> <2,2,2>{0,0,1,1}", "<3,1> [2,3,4] -> <2,3,4>", "<> [3] -> <3>", "<1,2> [0,2] -> <0,2>",
     "<2,3> [4,3] ! SHAPE expand: cannot broadcast [2, 3] to [4, 3]",
     "<3> [-1,3] ! SHAPE expand: the shape [-1, 3] has a negative size"},
    .flags = VIEW);
ROW("slice.Tensor", ALL,
    {"<2,5>{..} 1 1 None 2 -> <2,2>{1,3,6,8}", "<5>{..} 0 -2 99 -> <2>{3,4}", "<5>{..} 0 -99 -3 -> <2>{0,1}",
     "<3,7> -1 1 6 3 -> <3,2>", "<3,2> -> <3,2>", "<5> 0 4 2 -> <0>",
     "<5> 0 0 5 -1 ! ARGUMENT slice: `step` must be positive, but is -1",
     "<> ! INDEX slice: the tensor has no dimensions"},
    .flags = VIEW);
ROW("narrow", ALL,
    {"<2,3>{..} 1 1 2 -> <2,2>{1,2,4,5}", "<4,3> 0 -3 2 -> <2,3>", "<3> 0 3 0 -> <0>",
     "<3> 0 2 2 ! INDEX narrow: cannot take 2 slices from 2 on in dimension 0, of size 3"},
    .flags = VIEW);
ROW("select.int", ALL,
    {"<2,3>{..} 1 -1 -> <2>{2,5}", "<2,3,4> 1 1 -> <2,4>", "<3> 0 2 -> <>", "<2,0> 0 1 -> <0>",
     "<2,3> 1 -4 ! INDEX select: index -4 is out of range for dimension 1, of size 3"},
    .flags = VIEW);
ROW("as_strided", ALL,
    {"<6>{..} [2,2] [1,2] 1 -> <2,2>{1,3,2,4}", "<2,3> [3,3] [1,1]", "<2,3> [2,2] [0,3] 2", "<2,3> [2] [2] 1",
     "<4> [0] [1]", "<4> [3] [2] ! INDEX do not fit a storage of 4 elements",
     "<4> [2] [-1] 2 ! SHAPE as_strided: the shape [2] and strides [-1]"},
    .flags = VIEW | CONTIGUOUS);
ROW("as_strided_scatter", ALL,
    {"<2,3>{..} <2>{7,8} [2] [2] 1 -> <2,3>{0,7,2,8,4,5}", "<2,3> <2,2> [2,2] [1,3]",
     "<4> <3> [2] [1] ! SHAPE expected a source of shape [2], but got [3]"},
    .flags = CONTIGUOUS);
ROW("split.Tensor", ALL,
    {"<5>{..} 2 -> <2>{0,1} <2>{2,3} <1>{4}", "<2,5> 3 -1 -> <2,3> <2,2>", "<0,2> 2 -> <0,2>",
     "<5> 0 ! ARGUMENT split: cannot cut 5 slices into pieces of 0"},
    .flags = VIEW);
ROW("unbind.int", ALL,
    {"<2,2>{..} 1 -> <2>{0,2} <2>{1,3}", "<3,2> -> <2> <2> <2>", "<2> -> <> <>",
     "<> ! INDEX unbind: the tensor has no dimensions"},
    .flags = VIEW);

ROW("alias", ALL, {"<2,3>{..} -> <2,3>{..}", "<2,3>"}, .flags = VIEW);
ROW("narrow.Tensor", ALL,
    {"<4>{..} 0 int64<>{1} 2 -> <2>{1,2}", "<2,3> 1 int32<>{-2} 1 -> <2,1>",
     "<4> 0 float32<>{1} 2 ! DTYPE narrow: cannot take float32"},
    .flags = VIEW | READS_VALUES);

ROW("view_as_real", COMPLEX, {"<2>{3,4} -> <2,2>{3,0,4,0}", "<2,3> -> <2,3,2>", "<> -> <2>", "<0> -> <0,2>"},
    .results = {REAL_PART}, .flags = VIEW);
ROW("view_as_complex", 1 << TN_FLOAT32 | 1 << TN_FLOAT64,
    {"float32: <2,2>{3,0,4,0} -> complex64<2>{3,4}", "float64: <2,3,2> -> complex128<2,3>",
     "float64: <2> -> complex128<>", "<2,3> ! SHAPE view_as_complex: the last size must be 2, but the shape is [2, 3]"},
    .flags = VIEW | CONTIGUOUS);
POINTWISE("real", ALL, creal(a), {"x"}, .results = {REAL_PART}, .flags = VIEW);
POINTWISE("imag", COMPLEX, cimag(a), {"x"}, .results = {REAL_PART}, .flags = VIEW);
ROW("view.dtype", ALL,
    {"<2>{0,1} dtype -> <2>{0,1}", "float32: <2>{1,-2} int32 -> int32<2>{1065353216,-1073741824}",
     "float32: <1,1>{1} int16 -> int16<1,2>{0,16256}", "float32: <2,2>{0} int64 -> int64<2,1>{0}", "<2> dtype",
     "float32: <3> float64 ! SHAPE view: float32 of shape [3] and strides [1] does not split",
     "float32: <4> bool ! DTYPE cannot see other bytes as bool"},
    .flags = VIEW | CONTIGUOUS | CUTS_GRADIENT);
