/* Rows for joins. */
#include "ops/table/row.h"

ROW("cat", ALL,
    {"(<2,1>{0,3} <2,2>{1,2,4,5}) 1 -> <2,3>{..}", "(<2,3> <0,3> <1,3>) -> <3,3>", "(<2,3>) -> <2,3>",
     "(<2,3,2,2> <2,1,2,2>) -3 -> <2,4,2,2>", "(<0> <2,3>) 1 -> <2,3>", "(<0> <0>) -> <0>",
     "(<2,3> <2,4>) ! SHAPE cat: cannot join [2, 3] and [2, 4] (item 1) along dimension 0",
     "(<> <>) ! SHAPE cat: cannot join tensors with no dimensions", "() ! ARGUMENT cat: the list of tensors is empty"});
ROW("stack", ALL,
    {"(<2>{0,2} <2>{1,3}) 1 -> <2,2>{..}", "(<2,3> <2,3> <2,3>) -> <3,2,3>", "(<> <>) -1 -> <2>",
     "(<2> <3>) ! SHAPE stack: expected one shape, but item 0 is [2] and item 1 is [3]"});
