/* Rows for determinants, powers, the exponential and chains of products. */
#include "ops/rows/conditioning.h"

ROW("_det_factored", SOLVABLE, {"<2,2>{1,2,3,4} <2,2>{0} int32<2> -> <>{-2}", "<5,3,3> <5,3,3>{0} int32<5,3>"},
    .prepare = with_factors);
ROW("linalg_det", SOLVABLE,
    {"<2,2,2>{1,2,3,4,1,2,2,4} -> <2>{-2,0}", "<3,3>{0,1,0,0,0,2,3,0,0} -> <>{6}", "<3,3>", "<5,2,2>", "<1,1>",
     "<2,0,0> -> <2>{1}", "<2,3> ! SHAPE linalg_det: `A` must be square"});
ROW("_slogdet_factored", SOLVABLE,
    {"<2,2>{1,2,3,4} <2,2>{0} int32<2> -> <>{-1} <>{0.693147}", "<5,3,3> <5,3,3>{0} int32<5,3>"},
    .prepare = with_factors, .results = {SAME, REAL_PART});
ROW("linalg_slogdet", SOLVABLE,
    {"<2,2,2>{1,2,3,4,1,2,2,4} -> <2>{-1,0} <2>{0.693147,-inf}", "<4,4>", "<0,0> -> <>{1} <>{0}"},
    .prepare = first_invertible, .results = {SAME, REAL_PART});
ROW("logdet", SOLVABLE,
    {"<2,2>{3,4,1,2} -> <>{0.693147}", "real: <2,2,2>{1,2,3,4,0,0,0,0} -> <2>{nan,-inf}", "<2,3,3>"},
    .prepare = first_dominant);

static void invertible_if_needed(tn_value *args) {
    if (args[1].as.integer < 0)
        first_invertible(args);
}

ROW("linalg_matrix_power", NUMBERS,
    {"<2,2>{1,1,1,0} 7 -> <2,2>{21,13,13,8}", "<2,2,2> 0 -> <2,2,2>{1,0,0,1}", "<2,2> 1", "<2,3,3> 2",
     "float64: <3,3> -3", "float32: <2,2>{1,1,1,0} -2 -> <2,2>{1,-1,-1,2}",
     "float64: <2,2>{0,1,1,0} -9223372036854775807 -> <2,2>{0,1,1,0}", "integer: <2,2> -1 ! DTYPE must be float32",
     "<2,3> 2 ! SHAPE must be square"},
    .prepare = invertible_if_needed, .flags = READS_VALUES);

/* The series itself, which loses nothing in double precision at these norms. */
static void exponential_series(const struct model *model) {
    struct array A = model_array(model, 0), sum = model_result(model, A.shape);
    int64_t order = A.shape.at[A.shape.count - 1];
    for (int64_t start = 0; start < A.count; start += order) {
        const number *matrix = A.at + start / (order * order) * order * order;
        number term[4] = {0}; /* one row of A^k / k! */
        term[start / order % order] = 1;
        for (int k = 1; k < 60; k++) {
            number next[4] = {0};
            for (int64_t i = 0; i < order * order; i++)
                next[i % order] += term[i / order] * matrix[i] / k;
            for (int64_t j = 0; j < order; j++) {
                sum.at[start + j] += term[j];
                term[j] = next[j];
            }
        }
    }
}

ROW("linalg_matrix_exp", INEXACT,
    {"<2,2>{0,1,0,0} -> <2,2>{1,1,0,1}", "<3,3>", "<2,2,2>", "<2,1,1>", "<2,2,2>{0.0078125,0,0.00390625,0}",
     "<2,2>{0.125,0.0625}", "<2,2>{0.5,-0.25}", "<2,2,2>{0,0.125,0.25,0,0,3,-3,0}", "<0,0> -> <0,0>",
     "real: <2,2,2>{inf,0,0,0,0,0,0,0} -> <2,2,2>{nan,nan,nan,nan,1,0,0,1}", "<2,3> ! SHAPE must be square"},
    .model = exponential_series, .flags = READS_VALUES);

ROW("linalg_multi_dot", NUMBERS,
    {"(<2>{1,2} <2,2>{..} <2>{1,3}) -> <>{25}", "(<2,2>{..} <2,1>{1} <1,3>{..} <3>{1}) -> <2>{3,15}",
     "float64: (<2,3> <3,1> <1,4> <4,2>)", "(<2> <2,3>) -> <3>", "(<2,0> <0,2>) -> <2,2>{0}",
     "(<2,2>) ! ARGUMENT takes 2 to 1024 tensors", "(<2,2> <2> <2,2>) ! SHAPE tensor 1 must be a matrix",
     "(<2,2> <2,3> <2,2>) ! SHAPE cannot multiply tensor 1 of shape [2, 3] by tensor 2"});
ROW("chain_matmul", NUMBERS,
    {"(<1,2>{1,2} <2,2>{..} <2,1>{1,3}) -> <1,1>{25}", "(<2,3>)", "(<2,3> <3,2>)",
     "(<2> <2,2>) ! SHAPE must be a matrix"});

ROW("linalg_vander", NUMBERS,
    {"<3>{0,2,3} -> <3,3>{1,0,0,1,2,4,1,3,9}", "<2,3> 3 -> <2,3,3>", "<> 2 -> <1,2>", "<2> 1 -> <2,1>{1}",
     "<2> 0 -> <2,0>", "<2> -1 ! ARGUMENT must not be negative"},
    .results = {SUMMED});
ROW("vander", NUMBERS, {"<2>{2,3} 3 -> <2,3>{4,2,1,9,3,1}", "<3> None True", "<2,2> ! SHAPE expected a vector"},
    .results = {SUMMED});
