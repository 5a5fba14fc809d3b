/* Rows for the norms of matrices, and for condition numbers. */
#include "ops/rows/decompositions.h"

/* Its columns sum to 7 and 5 in magnitude, and its rows to 3 and 9. Its singular values are 3 and 1 times sqrt(5). */
#define A "<2,2>{3,0,-4,5}"

ROW("linalg_matrix_norm", INEXACT,
    {A " 1 -> <>{7}", A " -1 -> <>{5}", A " inf -> <>{9}", A " -inf [0,1] True -> <1,1>{3}", A " 1 [1,0] -> <>{9}",
     "float32: " A " 2 -> <>{6.7082039}", "complex: " A " -2 -> <>{2.236068}", "float64: <2,3,4> 1 [2,0] True",
     "complex: <2,3,4> -inf", "float64: <2,3,2> 2", "complex: <2,2,3> -2 [2,1]", "<2,3,0> 1 -> <2>{0}",
     "float32: " A " 1 [0,1] False float64 -> float64<>{7}", "<2,0> -1 ! SHAPE no norm of this negative order",
     "<2,2> 3 ! ARGUMENT but not 3", "<3> 1 ! SHAPE takes two dimensions", "<2,2> 1 [0,-2] ! ARGUMENT twice",
     "float32: float16<2,2> 2 ! DTYPE needs singular values", "float64: <2,2> 1 [0,1] False float32 ! DTYPE wider"},
    .results = {REAL_PART}, .flags = READS_VALUES);
ROW("linalg_matrix_norm.str_ord", INEXACT,
    {A " -> <>{7.0710678}", "float64: " A " 'nuc' -> <>{8.9442719}", "<2,3,4> 'fro' [0,2] True",
     "complex: <2,3,2> 'nuc'", "float32: <2,0,2> 'nuc' -> <2>{0}", "<2,2> 'max' ! ARGUMENT must be \"fro\" or \"nuc\""},
    .results = {REAL_PART}, .flags = READS_VALUES);
ROW("linalg_norm", INEXACT,
    {A " -> <>{7.0710678}", A " 1 -> <>{7}", A " 1 [0] -> <2>{7,5}", "<2>{3,-4} inf -> <>{4}", "<2,3,4>",
     "<2,3,4> None [0,2] True", "<2,3> 3 [1]", "float64: <2,3,2> 2 [1,2]", "<2,2,2> 2 ! SHAPE one or two dimensions",
     "<2,2,2> None [0,1,2] ! SHAPE one or two dimensions"},
    .results = {REAL_PART}, .flags = READS_VALUES);
ROW("linalg_norm.ord_str", INEXACT,
    {A " 'fro' -> <>{7.0710678}", "float32: " A " 'nuc' None True -> <1,1>{8.9442719}", "<2,3,4> 'fro' [1,2]",
     "<3> 'fro' ! SHAPE takes two dimensions"},
    .results = {REAL_PART}, .flags = READS_VALUES);
ROW("frobenius_norm.dim", INEXACT, {A " [0] -> <2>{5,5}", "<2,3,4> [0,2] True"}, .results = {REAL_PART});
ROW("nuclear_norm", FACTORED, {A " -> <>{8.9442719}", "float64: <3,2> True", "<2,2,2> ! SHAPE dimensions"},
    .results = {REAL_PART}, .flags = READS_VALUES);
ROW("nuclear_norm.dim", FACTORED, {A " [1,0] True -> <1,1>{8.9442719}", "<2,3,2> [1,2]"}, .results = {REAL_PART},
    .flags = READS_VALUES, .prepare = separate);

ROW("linalg_cond", FACTORED,
    {A " -> <>{3}", A " -2 -> <>{0.33333333}", A " 1 -> <>{4.2}", A " -inf -> <>{1}", "<2,3,2>", "<2,3,3> 1",
     "<2,2>{1,2,2,4} inf -> <>{inf}", "<2,0,0> -1 -> <2>{0}", "<2,3> 1 ! SHAPE must be square"},
    .results = {REAL_PART}, .flags = READS_VALUES, .prepare = separate);
ROW("linalg_cond.p_str", FACTORED,
    {A " 'fro' -> <>{3.3333333}", A " 'nuc' -> <>{5.3333333}", "<2,3,3> 'nuc'", "<2,2>{0} 'nuc' -> <>{inf}"},
    .results = {REAL_PART}, .flags = READS_VALUES, .prepare = separate);
