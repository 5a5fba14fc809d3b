/* Rows for diagonals, triangles, repeats, reversals and padding. */
#include "ops/table/row.h"

ROW("diagonal", ALL,
    {"<2,3>{..} 1 -> <2>{1,5}", "<3,2>{..} -1 -> <2>{2,5}", "<3,2,4> -1 2 0 -> <2,3>", "<2,3> 3 -> <0>",
     "<2,3> 0 1 -1 ! ARGUMENT diagonal: needs two different dimensions"},
    .flags = VIEW);
ROW("trace", ALL, {"<2,3>{1,0,0,0,0,1} -> <>{1}", "<3,3>", "<0,2> -> <>{0}", "<3> ! SHAPE trace: expected a matrix"},
    .results = {SUMMED});
ROW("diag_embed", ALL,
    {"<2>{1,2} 1 -> <3,3>{0,1,0,0,0,2,0,0,0}", "<2>{1,2} 1 1 0 -> <3,3>{0,0,0,1,0,0,0,2,0}", "<2,3> -1 2 0 -> <4,2,4>",
     "<0> 1 -> <1,1>{0}", "<> ! SHAPE diag_embed: the tensor has no dimensions"});
ROW("diag", ALL,
    {"<2>{1,2} -> <2,2>{1,0,0,2}", "<2,3>{..} 1 -> <2>{1,5}", "<3> -1 -> <4,4>", "<3,2> -> <2>",
     "<2,2,2> ! SHAPE diag: expected a vector or a matrix"});
ROW("diagflat", ALL, {"<2,1>{1,2} -> <2,2>{1,0,0,2}", "<2,2> 1 -> <5,5>", "<> -> <1,1>"});
ROW("eye.m", ALL, {"2 3 dtype device -> <2,3>{1,0,0,0,1,0}", "0 2 dtype device -> <0,2>"});
ROW("tril", ALL,
    {"<2,3>{1,2,3,4,5,6} -> <2,3>{1,0,0,4,5,0}", "<2,3>{1} -9 -> <2,3>{0}", "<2,3,3> 1", "<2,0>",
     "<3> ! SHAPE tril: expected matrices"});
ROW("triu", ALL, {"<2,3>{1,2,3,4,5,6} 1 -> <2,3>{0,2,3,0,0,6}", "<2,3>{1} -9 -> <2,3>{1}", "<2,3,3> -1"});

ROW("repeat", ALL,
    {"<2,1>{0,1} [2,1,2] -> <2,2,2>{0,0,1,1}", "<2,3> [2,2] -> <4,6>", "<2> [1] -> <2>", "<> [] -> <>",
     "<2,3> [0,2] -> <0,6>", "<2,3> [2] ! SHAPE repeat: cannot repeat [2, 3] by [2]",
     "<2> [-1] ! SHAPE repeat: cannot repeat"});
ROW("tile", ALL, {"<2,1>{0,1} [2] -> <2,2>{0,0,1,1}", "<2> [2,2] -> <2,4>"});
ROW("flip", ALL,
    {"<2,3>{..} [1] -> <2,3>{2,1,0,5,4,3}", "<2,3,2> [0,-1]", "<2> []", "<> [0]", "<0,2> [0,1]",
     "<2> [0,0] ! ARGUMENT flip: dimension 0 is named twice"});
ROW("rot90", ALL,
    {"<2,3>{..} -> <3,2>{2,5,1,4,0,3}", "<2,3>{..} -1 -> <3,2>{3,0,4,1,5,2}", "<2,3>{..} 6 -> <2,3>{5,4,3,2,1,0}",
     "<2,3> 4 -> <2,3>", "<2,3,4> 1 [2,0] -> <4,3,2>", "<2,3> 1 [0] ! ARGUMENT rot90: `dims` must name two"});
ROW("roll", ALL,
    {"<2,3>{..} 1 -> <2,3>{5,0,1,2,3,4}", "<2,3>{..} [-4,1] [1,0] -> <2,3>{4,5,3,1,2,0}", "<2,3> [1,1] [1,1]", "<> 1 0",
     "<0,2> 1 0", "<2,3> [1,1] [0] ! ARGUMENT roll: the shifts [1, 1] do not match",
     "<2> 1 1 ! INDEX roll: dimension 1"});
ROW("unfold", ALL,
    {"<5>{..} 0 3 2 -> <2,3>{0,1,2,2,3,4}", "<4,2> 0 2 1 -> <3,2,2>", "<2,5> -1 2 9 -> <2,1,2>", "<> 0 1 1 -> <1>",
     "<2> 0 0 1 -> <3,0>", "<2> 0 3 1 ! ARGUMENT unfold: cannot take windows of 3 in steps of 1 from 2 slices"},
    .flags = VIEW);

ROW("constant_pad_nd", ALL,
    {"<2,2>{..} [1,-1,0,1] 1 -> <3,2>{1,0,1,2,1,1}", "<2,3> [2,1] -> <2,6>", "<3> [-4,2] -> <1>{0}",
     "<3> [2,-4] -> <1>{0}", "<2> [] -> <2>", "<2> [1] ! SHAPE constant_pad_nd: cannot pad [2] by [1]",
     "<2> [-2,-1] ! SHAPE cannot pad"});
ROW("pad", ALL,
    {"<1,3>{..} [2,1] 'reflect' -> <1,6>{2,1,0,1,2,1}", "<1,3>{..} [2,-1] 'replicate' -> <1,4>{0,0,0,1}",
     "<1,3>{..} [2,1] 'circular' -> <1,6>{1,2,0,1,2,0}", "<1,3>{..} [-1,1] 'circular' -> <1,3>{1,2,1}",
     "<2>{0} [1,0] 'constant' 1.0 -> <3>{1,0,0}", "<2,3,3> [1,2,2,0] 'reflect' -> <2,5,6>", "<2,2> [0,1] -> <2,3>",
     "<1,3> [3,0] 'reflect' ! SHAPE pad: \"reflect\" cannot add 3 and 0",
     "<1,3> [1,0] 'mirror' ! ARGUMENT pad: `mode` must be", "<1,3> [1,0] 'reflect' 2.0 ! ARGUMENT takes no value"});

ROW("flipud", ALL, {"<2,2>{..} -> <2,2>{2,3,0,1}", "<3>", "<> ! SHAPE flipud: the shape [] has no dimension 0"});
ROW("fliplr", ALL, {"<2,2>{..} -> <2,2>{1,0,3,2}", "<2,3,2>", "<3> ! SHAPE fliplr: the shape [3] has no dimension 1"});
ROW("eye", ALL, {"2 dtype device -> <2,2>{1,0,0,1}"});
ROW("linalg_diagonal", ALL, {"<1,2,2>{..} -> <1,2>{0,3}", "<2,3> 1 -> <2>"}, .flags = VIEW);
ROW("block_diag", ALL,
    {"(<>{1} <2>{2,3} <2,1>{4,5}) -> <4,4>{1,0,0,0,0,2,3,0,0,0,0,4,0,0,0,5}", "(<2,3> <0,2> <2> <>) -> <4,8>",
     "(<1,1,1>) ! SHAPE block_diag: a block has at most 2 dimensions"});
ROW("select_scatter", ALL,
    {"<2,2>{..} <2>{7,8} 1 -1 -> <2,2>{0,7,2,8}", "<2,3> <3> 0 1",
     "<2,3> <1> 0 1 ! SHAPE select_scatter: expected a source of shape [3], but got [1]"});
ROW("slice_scatter", ALL, {"<4>{..} <2>{7,8} 0 1 None 2 -> <4>{0,7,2,8}", "<2,3> <2,2> 1 None 2", "<3> <0> 0 2 1"});
ROW("diagonal_scatter", ALL, {"<2,2>{..} <2>{7,8} -> <2,2>{7,1,2,8}", "<2,3,3> <2,2> 1 2 1"});
