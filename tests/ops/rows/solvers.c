/* Rows for linear systems, and the factorizations that solve them. A batch of five reaches the CPU's own loops. */
#include "ops/rows/conditioning.h"

static void no_results(const struct model *model) {
    (void)model;
}

ROW("_linalg_check_info", 1 << TN_INT32,
    {"<2,3>{0} 'inv' 'fails'", "<0> 'inv' 'fails'", "<>{3} 'inv' 'fails' ! ARGUMENT inv: the matrix fails 3",
     "<2,2>{0,0,5,6} 'inv' 'fails' ! ARGUMENT matrix [1, 0] of the batch fails 5",
     "<2>{0,-1} 'inv' 'fails' ! ARGUMENT matrix [1] of the batch holds NaN"},
    .model = no_results, .flags = READS_VALUES);

/* ---- Triangular systems ---- */

ROW("_solve_triangular", SOLVABLE,
    {"<2,2>{2,9,1,4} <2,1>{2,9} False -> <2,1>{1,2}", "<5,2,2>{2,1,9,4} <2,1>{4,8} True -> <5,2,1>{1,2}",
     "<2,2>{2,1,9,4} <2,1>{4,8} True True -> <2,1>{-4,8}", "<3,3> <3,2> False", "<5,3,3> <5,3,2> True",
     "<5,3,3> <3,1> False True", "<1,3,3> <2,2,3,2> True True", "<2,1,3,3> <3,3,2> False -> <2,3,3,2>",
     "+<5,1,1> <1,2> True", "<0,0> <2,0,2> True -> <2,0,2>", "<3,3> <3,0> True -> <3,0>"},
    .prepare = first_dominant);
ROW("linalg_solve_triangular", SOLVABLE,
    {"<2,2>{2,9,1,4} <1,2>{4,8} False False -> <1,2>{1,2}", "<3,3> <2,3> True False True", "<3,3> <3,2> True",
     "<2,2> <3,2> True ! SHAPE linalg_solve_triangular: cannot solve A X = B for an A of shape [2, 2]",
     "<2,3> <2,2> True ! SHAPE `A` must be square", "<2,2> <2> True ! SHAPE `B` must be a matrix",
     "<2,2,2> <3,2,2> True ! SHAPE do not broadcast", "<2,2> int64<2,2> True ! DTYPE one dtype"},
    .prepare = first_dominant);
ROW("triangular_solve", SOLVABLE,
    {"<2,1>{2,9} <2,2>{2,1,9,4} True True -> <2,1>{1,2} <2,2>{2,1,9,4}", "<2,3,2> <3,3> False -> <2,3,2> <2,3,3>"},
    .prepare = second_dominant);

/* ---- Cholesky ---- */

static void positive_definite(tn_value *args) {
    first_dominant(args);
    if (is_solvable(args[0].as.tensor, 3))
        args[0].as.tensor = tn_matmul(args[0].as.tensor, tn_adjoint(args[0].as.tensor));
}

/* The gradient of a factor fills the triangle that is not read, so that one is held at zero. */
static void make_factor(tn_value *factor, const tn_value *upper) {
    make_dominant(factor, 0);
    if (is_solvable(factor->as.tensor, 3))
        factor->as.tensor = (upper->as.integer ? tn_triu : tn_tril)(factor->as.tensor, 0);
}

static void first_factor(tn_value *args) {
    make_factor(&args[0], &args[1]);
}

static void second_factor(tn_value *args) {
    make_factor(&args[1], &args[2]);
}

ROW("_cholesky", SOLVABLE,
    {"<2,2>{4,9,2,10} -> <2,2>{2,0,1,3} int32<>{0}", "<5,2,2>{4,2,9,10} True -> <5,2,2>{2,1,0,3} int32<5>{0}",
     "<3,3> True -> <3,3> int32<>", "<5,4,4> -> <5,4,4> int32<5>", "<2,0,0> -> <2,0,0> int32<2>",
     "<0,3,3> -> <0,3,3> int32<0>"},
    .prepare = positive_definite);
ROW("linalg_cholesky_ex", SOLVABLE,
    {"<2,2>{4,9,2,10} False True -> <2,2>{2,0,1,3} int32<>{0}", "<3,3> -> <3,3> int32<>",
     "<2,2>{1,2,2,1} False True ! ARGUMENT linalg_cholesky_ex: the matrix is not positive definite"},
    .prepare = positive_definite, .flags = READS_VALUES);
ROW("linalg_cholesky", SOLVABLE,
    {"<2,2>{4,2,9,10} True -> <2,2>{2,1,0,3}", "<2,3,3>",
     "<2,2,2>{1,0,0,1,1,2,2,1} ! ARGUMENT matrix [1] of the batch is not positive definite",
     "<2,2>{1,2,2,1} ! ARGUMENT it fails at the leading minor of order 2", "<1,1>{nan} ! ARGUMENT minor of order 1",
     "<2> ! SHAPE linalg_cholesky: `A` must be a matrix"},
    .prepare = positive_definite, .flags = READS_VALUES);
ROW("cholesky_solve", SOLVABLE,
    {"<2,1>{8,22} <2,2>{2,9,1,3} -> <2,1>{1,2}", "<2,1>{8,22} <2,2>{2,1,9,3} True -> <2,1>{1,2}", "<2,3,2> <3,3>",
     "<3,2> <2,3,3> True"},
    .prepare = second_factor);
ROW("cholesky_inverse", SOLVABLE,
    {"<2,2>{1,9,2,1} -> <2,2>{5,-2,-2,1}", "<2,2>{1,2,9,1} True -> <2,2>{5,-2,-2,1}", "<2,3,3>", "<3,3> True"},
    .prepare = first_factor);

/* ---- LU ---- */

static void ready_for_lu(tn_value *args) {
    make_dominant(&args[0], args[1].kind == TN_VALUE_BOOL ? args[1].as.integer : 1);
}

ROW("_exchange_rows", SOLVABLE,
    {"<3,1>{..} int32<2>{2,3} -> <3,1>{1,2,0}", "<3,1>{..} int32<2>{2,3} True -> <3,1>{2,0,1}",
     "<2,1,3,9> int32<2,3>{3,3,3,1,3,3} -> <2,2,3,9>", "<3,2> int32<0>", "<2,2> int32<1>{3} ! INDEX out of range",
     "<2,2> int32<1>{0} ! INDEX out of range", "<2,2> int32<3>{1} ! SHAPE do not fit"});
ROW("_lu_factor", SOLVABLE,
    {"<2,2>{1,2,2,2} -> <2,2>{2,2,0.5,1} int32<2>{2,2} int32<>{0}",
     "<5,2,2>{1,2,2,2} False -> <5,2,2>{1,2,2,-2} int32<5,2>{1,2} int32<5>{0}",
     "<5,2,2>{1,2,2,4} -> <5,2,2>{2,4,0.5,0} int32<5,2>{2,2} int32<5>{2}",
     "<2,2>{0,1,0,2} -> <2,2>{0,1,0,2} int32<2>{1,2} int32<>{1}",
     "<2,2>{1,2,2,4} False -> <2,2>{1,2,2,0} int32<2>{1,2} int32<>{2}", "<5,3,3> -> <5,3,3> int32<5,3> int32<5>",
     "<3,5> -> <3,5> int32<3> int32<>", "<5,3> -> <5,3> int32<3> int32<>", "<4,4> False -> <4,4> int32<4> int32<>",
     "<2,0,3> -> <2,0,3> int32<2,0> int32<2>"},
    .prepare = ready_for_lu);
ROW("linalg_lu_factor_ex", SOLVABLE,
    {"<2,2>{1,2,2,4} -> <2,2>{2,4,0.5,0} int32<2>{2,2} int32<>{2}", "<3,3> -> <3,3> int32<3> int32<>",
     "<2,2>{1,2,2,4} True True ! ARGUMENT linalg_lu_factor_ex: the matrix is singular: it has a zero at pivot 2"},
    .prepare = ready_for_lu, .flags = READS_VALUES);
ROW("_lu_with_info", SOLVABLE,
    {"<2,2>{1,2,2,4} -> <2,2>{2,4,0.5,0} int32<2>{2,2} int32<>{2}", "<3,3> -> <3,3> int32<3> int32<>"},
    .prepare = ready_for_lu);
ROW("linalg_lu_factor", SOLVABLE,
    {"<2,2>{1,2,2,2} -> <2,2>{2,2,0.5,1} int32<2>{2,2}", "<3,4> -> <3,4> int32<3>", "<2,2>{0} ! ARGUMENT singular"},
    .prepare = ready_for_lu, .flags = READS_VALUES);
ROW("linalg_lu", SOLVABLE,
    {"<2,2>{1,2,2,2} -> <2,2>{0,1,1,0} <2,2>{1,0,0.5,1} <2,2>{2,2,0,1}", "<2,4,3> -> <2,4,4> <2,4,3> <2,3,3>",
     "<3,4> False -> <0> <3,3> <3,4>", "<0,2> -> <0,0> <0,0> <0,2>"},
    .prepare = ready_for_lu);
ROW("lu_unpack", INEXACT,
    {"<3,2>{..} int32<2>{2,3} -> <3,3>{0,0,1,1,0,0,0,1,0} <3,2>{1,0,2,1,4,5} <2,2>{0,1,0,3}",
     "<2,2,3> int32<2,2>{2} -> <2,2,2> <2,2,2> <2,2,3>", "<2,2> int32<2>{2} False -> <2,2> <0> <0>",
     "<2,2> int32<0> True False -> <0> <2,2> <2,2>", "<2,2> int64<2>{1} ! DTYPE `pivots` must be int32",
     "<2,2> int32<3>{1} ! SHAPE expected pivots of shape [2]"});
ROW("linalg_lu_solve", SOLVABLE,
    {"<2,2>{2,2,0.5,1} int32<2>{2,2} <2,1>{5,6} -> <2,1>{1,2}", "<3,3> int32<3>{3,3,3} <2,3,2>",
     "<2,3,3> int32<2,3>{2,3,3} <3,2> True True", "<3,3> int32<3>{2,3,3} <2,3> False",
     "<3,3> int32<3>{2,3,3} <2,3> False True", "<2,2>{1} int32<2>{1,7} <2,1> ! INDEX out of range"},
    .prepare = first_dominant);
ROW("lu_solve", SOLVABLE, {"<2,1>{5,6} <2,2>{2,2,0.5,1} int32<2>{2,2} -> <2,1>{1,2}", "<3,2> <3,3> int32<3>{3,3,3}"},
    .prepare = second_dominant);

/* ---- General systems ---- */

ROW("_solve_factored", SOLVABLE,
    {"<2,2>{1,3,2,2} <2,2>{0} int32<2> <2,1>{5,7} True -> <2,1>{1,2}", "<3,3> <3,3>{0} int32<3> <2,3,2>",
     "<5,3,3> <5,3,3>{0} int32<5,3> <3,2> True"},
    .prepare = with_factors);
ROW("linalg_solve_ex", SOLVABLE,
    {"<2,2>{1,3,2,2} <2>{7,6} -> <2>{1,2} int32<>{0}", "<2,3,3> <3,2> -> <2,3,2> int32<2>",
     "<2,2>{1} <2> True True ! ARGUMENT linalg_solve_ex: the matrix is singular"},
    .prepare = first_invertible, .flags = READS_VALUES);
ROW("linalg_solve", SOLVABLE,
    {"<2,2>{1,3,2,2} <1,2>{5,7} False -> <1,2>{1,2}", "<2,2,2>{1,3,2,2} <2,2>{7,6} -> <2,2>{1,2}",
     "<2,3,3> <3> -> <2,3>", "<3,3> <2,2,3> False", "<0,0> <0> -> <0>",
     "<3,2,2>{1,0,0,1,1,2,2,4} <2> ! ARGUMENT linalg_solve: matrix [1] of the batch is singular",
     "<2,2> <3> ! SHAPE vectors B of shape [3]", "<2,2> <2> False ! SHAPE cannot solve X A = B",
     "<2,2> <> ! SHAPE `B` must be a matrix"},
    .prepare = first_invertible, .flags = READS_VALUES);
ROW("linalg_inv_ex", SOLVABLE,
    {"<2,2>{1,2,3,4} -> <2,2>{-2,1,1.5,-0.5} int32<>{0}", "<5,3,3> -> <5,3,3> int32<5>",
     "<2,2>{1} True ! ARGUMENT singular"},
    .prepare = first_invertible, .flags = READS_VALUES);
ROW("linalg_inv", SOLVABLE,
    {"<2,2>{1,2,3,4} -> <2,2>{-2,1,1.5,-0.5}", "<4,4>", "<2,0,0> -> <2,0,0>",
     "<2,2>{1} ! ARGUMENT linalg_inv: the matrix is singular", "<2,3> ! SHAPE must be square"},
    .prepare = first_invertible, .flags = READS_VALUES);

/* For a tensor of 16 elements. */
static void invertible_as_matrix(tn_value *args) {
    if (tn_numel(args[0].as.tensor) != 16)
        return;
    tn_value matrix = tn_value_tensor(tn_reshape(args[0].as.tensor, TN_DIMS(4, 4)));
    first_invertible(&matrix);
    args[0].as.tensor = tn_reshape_as(matrix.as.tensor, args[0].as.tensor);
}

ROW("linalg_tensorinv", SOLVABLE,
    {"<1,2,2>{1,2,3,4} -> <2,1,2>{-2,1,1.5,-0.5}", "<4,2,2> 1 -> <2,2,4>",
     "<2,2> 0 ! ARGUMENT `ind` must be from 1 to 2", "<2,3,2> 1 ! SHAPE hold 2 elements, but the others 6",
     "<2,2>{1} 1 ! ARGUMENT singular"},
    .prepare = invertible_as_matrix, .flags = READS_VALUES);
ROW("linalg_tensorsolve", SOLVABLE,
    {"<2,2,1>{1,3,2,2} <2>{7,6} -> <2,1>{1,2}", "<2,2>{1,3,2,2} <2>{5,7} [0] -> <2>{1,2}", "<2,2,4> <2,2> -> <4>",
     "<2> <2,2> ! SHAPE has more dimensions", "<2,2> <2> [2] ! INDEX out of range"},
    .prepare = invertible_as_matrix, .flags = READS_VALUES);

/* ---- LDL ---- */

ROW("_ldl_factor", SOLVABLE,
    {"<2,2>{2,9,1,3} -> <2,2>{2,0,0.5,2.5} int32<2>{1,2} int32<>{0}",
     "<3,2,2>{0,9,1,0} True -> <3,2,2>{0,0,1,0} int32<3,2>{-2} int32<3>{0}",
     "<2,2>{1} -> <2,2>{1,0,1,0} int32<2>{1,2} int32<>{2}", "<2,3,3> True -> <2,3,3> int32<2,3> int32<2>",
     "<2,0,0> -> <2,0,0> int32<2,0> int32<2>"},
    .prepare = first_dominant, .flags = NO_DERIVATIVE | READS_VALUES);
ROW("linalg_ldl_factor_ex", SOLVABLE,
    {"<2,2>{1} -> <2,2>{1,0,1,0} int32<2>{1,2} int32<>{2}", "<2,2>{1} False True ! ARGUMENT singular"},
    .flags = NO_DERIVATIVE | READS_VALUES);
ROW("linalg_ldl_factor", SOLVABLE,
    {"<2,2>{2,9,1,3} -> <2,2>{2,0,0.5,2.5} int32<2>{1,2}",
     "<2,2>{1} ! ARGUMENT linalg_ldl_factor: the matrix is singular"},
    .flags = NO_DERIVATIVE | READS_VALUES);
ROW("linalg_ldl_solve", SOLVABLE,
    {"<2,2>{2,0,0.5,2.5} int32<2>{1,2} <2,1>{4,7} -> <2,1>{1,2}",
     "<2,2,2>{0,0,1,0,2,0,0,1} int32<2,2>{-2,-2,1,2} <2,1>{4,6} True -> <2,2,1>{6,4,2,6}",
     "<3,3> int32<3>{1,3,3} <2,3,2>", "<2,2> int32<2>{1,3} <2,1> ! INDEX out of range",
     "<2,2> int32<2>{1,-2} <2,1> ! INDEX not one of a pair"},
    .prepare = first_dominant, .flags = NO_DERIVATIVE | READS_VALUES);
