/* Rows for indexing. */
#include "ops/table/row.h"

ROW("index_select", ALL,
    {"<2,3>{..} 1 int64<3>{2,2,0} -> <2,3>{2,2,0,5,5,3}", "<3,2>{..} 0 int32<2>{2,0} -> <2,2>{4,5,0,1}",
     "<2,3,19> 1 int64<4>{1,1,0,1} -> <2,4,19>", "<3,2> -2 int64<>{1} -> <1,2>", "<> 0 int64<1>{0} -> <>",
     "<2,3> 1 int64<0> -> <2,0>", "<2,3> 1 int64<1>{3} ! INDEX ", "<2,3> 1 int64<1>{-1} ! INDEX ",
     "<3> 0 float32<1> ! DTYPE index_select: `index` must be int64 or int32, but is float32",
     "<3> 0 int64<1,1> ! SHAPE index_select: an index of shape [1, 1]"});

#define INDEX_ADD_SAMPLES                                                                                              \
    "<2,3>{1} 1 int64<3>{2,2,0} <2,3>{..} -> <2,3>{3,1,2,6,1,8}", "<2,3,19> 1 int64<4>{1,1,0,1} <2,4,19>",             \
        "<3,2> -2 int32<2>{2,0} <2,2>", "<> 0 int64<1>{0} <>", "<2,3> 1 int64<0> <2,0>",                               \
        "<3> 0 int64<1>{3} <1> ! INDEX "

ROW("index_add", ALL,
    {INDEX_ADD_SAMPLES, "numbers: <2>{1} 0 int64<1>{1} <1>{2} 3 -> <2>{1,7}", "inexact: <3> 0 int64<2>{1,1} <2> 0.5",
     "<3> 0 int64<2>{1} <3> ! SHAPE index_add: expected a source of shape [2], but got [3]"});
ROW("_index_add_", ALL, {INDEX_ADD_SAMPLES}, .flags = NO_DERIVATIVE);
