/* Rows for differences, and for the integrals and derivatives of sampled functions. */
#include "ops/table/row.h"

ROW("diff", ALL,
    {"<4>{0,1,1,1} 0 -> <4>{0,1,1,1}", "<3>{0,1,1} -> <2>{1,0}",
     "inexact: <2,4>{1,4,9,16,0,1,0,5} 2 -> <2,2>{2,2,-2,6}",
     "inexact: <2,1>{2,4} 1 0 <1,1>{1} <2,1>{8,7} -> <4,1>{1,2,4,-1}", "<2,3> 1 -2 None <1,3> -> <2,3>",
     "<2,3> 9223372036854775807 -> <2,0>", "<0,3> 2 -> <0,1>",
     "<> ! INDEX diff: ", "<3> -1 ! ARGUMENT `n` must be at least 0",
     "<2,3> 1 1 <3,1> ! SHAPE expected `prepend` of shape [2, 1], but got [3, 1]"});

ROW("trapezoid.x", NUMBERS,
    {"<2,3>{1,2,4,100,100,100} <3>{0,1,3} -> <2>{7.5,300}", "<2,2>{1,2,3,5} <2,1>{1,4} 0 -> <2>{6,10.5}",
     "inexact: <2,3,2> <3,2> 1 -> <2,2>", "inexact: <4> <4>", "<1> <1> -> <>{0}", "inexact: <0,2> <0> 0 -> <2>{0}",
     "<2,3> <2> ! SHAPE dimension 1 of shape [2, 3] needs a vector of 3 coordinates, but got shape [2]"},
    .results = {FLOATING});
ROW("trapezoid.dx", NUMBERS,
    {"<3>{1,2,4} -> <>{4.5}", "<2,2>{1,2,3,5} 0.5 0 -> <2>{1,1.75}", "<2,4> 3", "<> ! INDEX trapezoid: "},
    .results = {FLOATING});
ROW("cumulative_trapezoid.x", NUMBERS, {"<2,3>{1,2,4} <3>{0,1,3} -> <2,2>{1.5,7.5}", "inexact: <3,2> <3,2> 0 -> <2,2>"},
    .results = {FLOATING});
ROW("cumulative_trapezoid.dx", NUMBERS, {"<3>{1,2,4} 2 -> <2>{3,9}", "<3,2> 0.5 0 -> <2,2>", "<0,2> 1 0 -> <0,2>"},
    .results = {FLOATING});

/* With an `edge_order` of 2, the slopes of the parabola x^2 are exact. */
ROW("gradient.scalarint", NUMBERS,
    {"<4>{0,1,4,9} -> <4>{1,2,4,5}", "<4>{9,4,1,0} 0.5 0 2 -> <4>{-12,-8,-4,0}", "<3,3> 2 -1 2 -> <3,3>",
     "<2,1> ! SHAPE dimension 1 of shape [2, 1] must be longer than the `edge_order` of 1",
     "<4> 1 0 3 ! ARGUMENT `edge_order` must be 1 or 2", "<> 1 0 ! INDEX no dimension"},
    .results = {FLOATING});
ROW("gradient.array", NUMBERS, {"<2,2>{1,2,4,8} [1,0] -> <2,2>{1,1,4,4} <2,2>{3,6}", "<2,3> [1]"},
    .results = {FLOATING, FLOATING});
ROW("gradient.scalarrayint", NUMBERS,
    {"<2,2>{1,2,4,8} [0.5,2] -> <2,2>{6,12} <2,2>{0.5,0.5,2,2}", "<2,3> [2.5] 1",
     "<2,3> [2.5] ! ARGUMENT expected a spacing for each of 2 dimensions, but got 1"},
    .results = {FLOATING, FLOATING});
ROW("gradient.tensorarrayint", NUMBERS,
    {"<4>{0,1,9,25} (<4>{0,1,3,5}) None 2 -> <4>{0,2,6,10}", "<2,3>{0,1,9} (<3>{0,1,3}) 1 -> <2,3>{1,2,4}",
     "inexact: <4,2> (<4>{0,1,3,5}) 0 2", "<3> (<2>) ! SHAPE needs a vector of 3 coordinates",
     "<3> (<>) ! SHAPE expected vectors of coordinates"},
    .results = {FLOATING});
