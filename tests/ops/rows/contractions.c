/* Rows for products with vectors, added products, tensordot and einsum. */
#include "ops/table/row.h"

ROW("dot", NUMBERS,
    {"<3>{1,2,3} <3>{4,0,1} -> <>{7}", "<3> <3>", "<0> <0> -> <>{0}", "<2> <3> ! SHAPE dot: cannot multiply [2] by [3]",
     "<1,2> <2> ! SHAPE dot: expected tensors of 1 and 1 dimensions"});
ROW("vdot", NUMBERS, {"<3>{1,2,3} <3>{4,0,1} -> <>{7}", "<3> <3>"});
ROW("mv", NUMBERS, {"<2,3>{..} <3>{1,0,2} -> <2>{4,13}", "<2,3> <3>", "<2,3> <2> ! SHAPE mv: cannot multiply"});
ROW("outer", ALL, {"<2>{1,0} <3>{1,0,1} -> <2,3>{1,0,1,0,0,0}", "<2> <3>", "<0> <2> -> <0,2>"});
ROW("inner", NUMBERS,
    {"<2,3>{..} <1,3>{1,0,2} -> <2,1>{4,13}", "<2,2,3> <4,3> -> <2,2,4>", "<2,3> <2,1> ! SHAPE inner: the last sizes"});
ROW("kron", ALL,
    {"<2,1>{1,0} <1,2>{0,1} -> <2,2>{0,1,0,0}", "<2>{0,1} <2>{1,1} -> <4>{0,0,1,1}", "<2,3> <2> -> <2,6>",
     "<> <2> -> <2>", "<2,0> <2,2> -> <4,0>"});

ROW("addmm", NUMBERS,
    {"<1>{1} <2,3>{..} <3,1>{1,0,2} 2 3 -> <2,1>{14,41}", "<2,4> <2,3> <3,4>", "<4> <2,3> <3,4> 0 2",
     "real: <1>{nan} <1,1>{2} <1,1>{3} 0 -> <1,1>{6}",
     "<3> <2,3> <3,4> ! SHAPE addmm: cannot broadcast [3] to the product's shape [2, 4]"});
ROW("addmv", NUMBERS,
    {"<2>{1,2} <2,3>{..} <3>{1,0,2} 2 3 -> <2>{14,43}", "<2> <2,3> <3>", "inexact: <> <2,3> <3> 0.5 -0.25"});
ROW("addr", ALL, {"<2>{0,1} <2>{1,0} <2>{1,0} -> <2,2>{1,1,0,1}", "<2,3> <2> <3>", "inexact: <3> <2> <3> 0.5 -2"});
ROW("baddbmm", NUMBERS,
    {"<>{1} <2,1,2>{..} <2,2,1>{1,2} 2 3 -> <2,1,1>{8,26}", "<2,2,4> <2,2,3> <2,3,4>",
     "<> <2,2,3> <1,3,4> ! SHAPE baddbmm: cannot multiply"});

ROW("tensordot", NUMBERS,
    {"<2,3>{..} <2>{1,2} [0] [0] -> <3>{6,9,12}", "<2,3>{..} <1,2>{1,2} [1] [0] -> <2,2>{3,6,12,24}",
     "<2,3,4> <4,2,2> [-1,0] [0,1] -> <3,2>", "<2> <3> [] [] -> <2,3>", "<2,0> <0,3> [1] [0] -> <2,3>{0}",
     "<2,3> <2,3> [1] [0] ! SHAPE tensordot: dimension 0 of the operand [2, 3] is paired with one of size 3",
     "<2> <2> [0] [] ! ARGUMENT tensordot: cannot pair"});
ROW("einsum", NUMBERS,
    {"'ij,j' (<2,3>{..} <3>{1,0,2}) -> <2>{4,13}", "'ba' (<2,3>{..}) -> <3,2>{0,3,1,4,2,5}",
     "'ii' (<2,2>{..}) -> <>{3}", "'iji->ji' (<2,2,2>{..}) -> <2,2>{0,5,2,7}",
     "'...i,...i->...' (<2,3>{..} <1>{2}) -> <2>{6,24}", "'i,i,i' (<2>{1,2} <2>{1,2} <2>{3,1}) -> <>{7}",
     "'...j->j' (<2,3>{..}) -> <3>{3,5,7}", "'bij,bjk->kbi' (<2,2,3> <2,3,4>) -> <4,2,2>",
     "'i...,j...' (<2,3,1> <4,2>) -> <3,2,2,4>", "',ij' (<> <2,3>) -> <2,3>",
     "'ij,jk' (<2,3> <2,3>) ! SHAPE einsum: dimension 0 of the operand [2, 3] is paired with one of size 3",
     "'ii' (<1,3>) ! SHAPE is paired with",
     "'ijk' (<2,3>) ! SHAPE einsum: \"ijk\" does not fit an operand of 2 dimensions",
     "'i,j' (<2>) ! ARGUMENT has 2 terms, but there are 1 operands", "'i->j' (<2>) ! ARGUMENT 'j' in the output",
     "'i->ii' (<2>) ! ARGUMENT 'i' in the output", "'i.j' (<2,2>) ! ARGUMENT cannot read the equation from \".j\" on"},
    .flags = MAY_ALIAS);

ROW("addbmm", NUMBERS,
    {"<>{1} <2,1,2>{..} <2,2,1>{1,2} 2 3 -> <1,1>{32}", "<2,4> <2,2,3> <2,3,4>",
     "<> <2,2,3> <1,3,4> ! SHAPE addbmm: cannot multiply"});
ROW("bilinear", NUMBERS,
    {"<2>{1,2} <3>{1,0,2} <1,2,3>{..} <1>{5} -> <1>{35}", "<2,2,3> <2,2,2> <4,3,2> <4> -> <2,2,4>",
     "<0,3> <0,2> <4,3,2> -> <0,4>",
     "<2,3> <3,2> <4,3,2> ! SHAPE bilinear: expected a second input of shape [2, 2], but got [3, 2]"});
ROW("linalg_cross", NUMBERS,
    {"<3>{0,2,0} <3>{0,0,3} -> <3>{6,0,0}", "signed: <3>{1,2,3} <3>{4,5,7} -> <3>{-1,5,-3}", "<3,2> <3,1> 0 -> <3,2>",
     "<2> <2> ! SHAPE linalg_cross: [2] and [2] must have as many dimensions, and the size 3 in dimension 0"});
ROW("cross", NUMBERS, {"<1,3>{0,0,2} <1,3>{3,0,0} -> <1,3>{0,6,0}", "<3,3> <3,3>", "<3,3> <3,3> 1"});
