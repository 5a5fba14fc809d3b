/* Rows for QR, singular values, eigenvalues and least squares. tests/ops/reconstructions.c multiplies larger factors
   back together.

   A lone matrix has given values. A batch is random, and is drawn towards a diagonal whose values lie well apart, so
   that its factors are well conditioned and each vector is led by its diagonal element. */
#include "ops/rows/decompositions.h"

static void shrink_reflectors(tn_value *args) {
    for (int arg = 0; arg < 2 && tn_dim(args[0].as.tensor) > 2; arg++)
        args[arg].as.tensor = tn_mul(args[arg].as.tensor, tn_float(0.25));
}

static void separate_ascending(tn_value *args) {
    args[0].as.tensor = near_diagonal(args[0].as.tensor, -3);
}

static void make_hermitian(tn_value *args) {
    tn_tensor *A = args[0].as.tensor;
    if (tn_dim(A) > 2)
        args[0].as.tensor = near_diagonal(tn_mul(tn_add(A, tn_adjoint(A)), tn_float(0.5)), -3);
}

static void make_hermitian_if_asked(tn_value *args) {
    (args[3].as.integer ? make_hermitian : separate)(args);
}

/* ---- Unique vectors ---- */

/* Makes the diagonal positive. Columns that have no diagonal element are any basis of the rest, and become zeros. */
static tn_tensor *turned(tn_tensor *columns, tn_tensor *phases) {
    int64_t count = tn_size(phases, -1);
    tn_tensor *first = tn_mul(tn_narrow(columns, -1, 0, count), tn_unsqueeze(tn_conj(phases), -2));
    return tn_cat(TN_LIST(first, tn_zeros_like(tn_slice(columns, -1, count, INT64_MAX, 1))), -1);
}

static tn_tensor *phases_of(tn_tensor *columns, int64_t count) {
    return tn_sgn(tn_narrow(tn_diagonal(columns, 0, -2, -1), -1, 0, count));
}

static void settle_old_svd(tn_list *results) {
    tn_tensor *U = tn_list_get(results, 0), *phases = phases_of(U, tn_size(tn_list_get(results, 1), -1));
    tn_list_set(results, 0, turned(U, phases));
    tn_list_set(results, 2, turned(tn_list_get(results, 2), phases));
}

static void settle_svd(tn_list *results) {
    if (tn_dim(tn_list_get(results, 0)) < 2)
        return;
    tn_list_set(results, 2, tn_adjoint(tn_list_get(results, 2)));
    settle_old_svd(results);
    tn_list_set(results, 2, tn_adjoint(tn_list_get(results, 2)));
}

static void settle_eigh(tn_list *results) {
    tn_tensor *V = tn_list_size(results) > 1 ? tn_list_get(results, 1) : NULL;
    if (V && tn_dim(V) >= 2)
        tn_list_set(results, 1, turned(V, phases_of(V, tn_size(V, -1))));
}

static void settle_eig(tn_list *results) {
    tn_tensor *values = tn_list_get(results, 0), *order = tn_argsort(tn_real(values), -1, false);
    tn_tensor *V = tn_list_size(results) > 1 ? tn_list_get(results, 1) : NULL;
    tn_list_set(results, 0, tn_gather(values, -1, order));
    if (V && tn_dim(V) >= 2)
        tn_list_set(results, 1, tn_gather(V, -1, tn_expand_as(tn_unsqueeze(order, -2), V)));
    settle_eigh(results);
}

/* ---- QR ---- */

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): samples are joined from named parts. */
#define SQUARE "<2,2>{3,0,4,5}"
#define PACKED "<2,2>{-5,-4,0.5,3}"
#define Q_AND_R "<2,2>{-0.6,-0.8,-0.8,0.6} <2,2>{-5,-4,0,3}"
/* The reflector [1, 1], which swaps two elements and their signs. */
#define SWAP "<2,1>{7,1} <1>{1}"

ROW("geqrf", FACTORED,
    {SQUARE " -> " PACKED " <2>{1.6,0}", "<2,4,3>", "<2,2,3>", "<2,3,0>", "<3> ! SHAPE must be a matrix"},
    .flags = NO_DERIVATIVE, .prepare = separate);
ROW("linalg_householder_product", FACTORED,
    {SWAP " -> <2,1>{0,-1}", "<2,4,3> <2,3>", "<2,3,3> <2,2>", "<2,3,2> <2,0>", "<2,3,0> <2,0>",
     "<2,3> <2> ! SHAPE no more columns than rows", "<3,2> <3> ! SHAPE at most 2 values",
     "<3,2> <1,2> ! SHAPE for each matrix"},
    .prepare = shrink_reflectors);
ROW("ormqr", FACTORED,
    {SWAP " <2,2>{1,2,3,4} -> <2,2>{-3,-4,-1,-2}", SWAP " <1,2>{1,2} False -> <1,2>{-2,-1}", "<2,4,3> <2,3> <2,4,2>",
     "<2,3,4> <2,3> <2,3,2> True True", "<2,3,3> <2,2> <2,2,3> False", "<2,3,2> <2,2> <2,4,3> False True",
     "<2,3,2> <2,0> <2,3,2>", "<3,2> <2> <2,3> ! SHAPE cannot multiply [2, 3] from the left"},
    .prepare = shrink_reflectors);
ROW("linalg_qr", FACTORED,
    {SQUARE " -> " Q_AND_R, "<2,3,3>", "<2,4,2>", "<2,2,4>", "<2,2,3> 'complete'", "const <2,3,2> 'complete'",
     "const <2,3,2> 'r' -> <0> <2,2,2>", "<2,0,3>", "<0,3,2>", "<2,0>{} 'complete' -> <2,2>{1,0,0,1} <2,0>{}",
     "<2,2> 'full' ! ARGUMENT must be \"reduced\""},
    .prepare = separate);
ROW("qr", FACTORED, {SQUARE " -> " Q_AND_R, "<2,3,2>", "const <2,3,2> False -> <2,3,3> <2,3,2>"}, .prepare = separate);

/* ---- Singular values ---- */

#define H "0.70710678"
#define SYMMETRIC "<2,2>{2,1,1,2}"
#define TURN "<2,2>{" H ",-" H "," H "," H "}"
#define TURN_BACK "<2,2>{" H "," H ",-" H "," H "}"
#define NOT_FINITE "<2,2>{1,inf,nan,1}"
#define HOLDS_NAN " ! ARGUMENT the matrix holds NaN"

ROW("_svd", FACTORED,
    {SYMMETRIC " False True -> " TURN " <2>{3,1} " TURN_BACK " int32<>{0}", "<2,3,2> False True", "<2,2,3> True True",
     "const <2,3,2> False False -> <0> <2,2> <0> int32<2>", "<2,0,2> True True"},
    .results = {SAME, REAL_PART, SAME, INFO}, .prepare = separate, .settle = settle_svd);
ROW("linalg_svd", FACTORED,
    {SYMMETRIC " -> " TURN " <2>{3,1} " TURN_BACK, "<2,3,3>", "<2,4,2>", "<1,2,4> False", "<1,3,2> False", "<0,2,3>",
     NOT_FINITE HOLDS_NAN, "<2,2> True 'gesvda' ! ARGUMENT `driver` must be None"},
    .results = {SAME, REAL_PART, SAME}, .flags = READS_VALUES, .prepare = separate, .settle = settle_svd);
ROW("linalg_svdvals", FACTORED, {SYMMETRIC " -> <2>{3,1}", "<2,3,2>", "<1,2,3>", "<2,0,3>", NOT_FINITE HOLDS_NAN},
    .results = {REAL_PART}, .flags = READS_VALUES, .prepare = separate);
ROW("svd", FACTORED,
    {SYMMETRIC " -> " TURN " <2>{3,1} " TURN, "<2,3,2>", "const <2,2,3> False -> <2,2,2> <2,2> <2,3,3>",
     "<1,2>{3,4} True False -> <1,1>{0} <1>{5} <2,2>{0}"},
    .results = {SAME, REAL_PART, SAME}, .flags = READS_VALUES, .prepare = separate, .settle = settle_old_svd);

/* ---- Eigenvalues ---- */

#define LOWER "<2,2>{2,9,1,2}"
#define UPPER "<2,2>{2,1,9,2}"
#define TRIANGLE "<2,2>{1,3,0,5}"
#define ITS_EIGENVECTORS "<2>{1,5} <2,2>{1,0.6,0,0.8}"

ROW("_eigh", FACTORED,
    {LOWER " True False -> <2>{1,3} " TURN_BACK " int32<>{0}", "<2,3,3> True True",
     "const <2,3,3> False False -> <2,3> <0> int32<2>", "<2,0,0> True False"},
    .results = {REAL_PART, SAME, INFO}, .prepare = make_hermitian, .settle = settle_eigh);
ROW("linalg_eigh", FACTORED,
    {LOWER " -> <2>{1,3} " TURN_BACK, UPPER " 'U' -> <2>{1,3} " TURN_BACK, "<2,3,3>", "<1,2,2> 'U'", "<0,2,2>",
     NOT_FINITE HOLDS_NAN, "<2,3> ! SHAPE must be square", "<2,2> 'X' ! ARGUMENT `UPLO` must be"},
    .results = {REAL_PART, SAME}, .flags = READS_VALUES, .prepare = make_hermitian, .settle = settle_eigh);
ROW("linalg_eigvalsh", FACTORED, {LOWER " -> <2>{1,3}", UPPER " 'U' -> <2>{1,3}", "<2,3,3>", "<2,0,0>"},
    .results = {REAL_PART}, .flags = READS_VALUES, .prepare = make_hermitian);
ROW("_eig", FACTORED,
    {TRIANGLE " True -> " ITS_EIGENVECTORS " int32<>{0}", "<2,2,2> True", "const <2,3,3> False -> <2,3> <0> int32<2>",
     "const <2,0,0> True"},
    .results = {AS_COMPLEX, AS_COMPLEX, INFO}, .flags = READS_VALUES, .prepare = separate_ascending,
    .settle = settle_eig);
ROW("linalg_eig", FACTORED,
    {TRIANGLE " -> " ITS_EIGENVECTORS, "<2,3,3>", "<0,2,2>", NOT_FINITE HOLDS_NAN, "<2,3> ! SHAPE must be square"},
    .results = {AS_COMPLEX, AS_COMPLEX}, .flags = READS_VALUES, .prepare = separate_ascending, .settle = settle_eig);
ROW("linalg_eigvals", FACTORED, {TRIANGLE " -> <2>{1,5}", "<2,3,3>", NOT_FINITE HOLDS_NAN}, .results = {AS_COMPLEX},
    .flags = READS_VALUES, .prepare = separate_ascending, .settle = settle_eig);

/* ---- Rank and least squares ---- */

#define RANK_ONE "<2,3>{1,2,2,0,0,0}"
#define ITS_INVERSE "<3,2>{0.11111111,0,0.22222222,0,0.22222222,0}"
#define STEPS "<3,3>{8,0,0,0,-2,0,0,0,0.5}"

ROW("linalg_matrix_rank.atol_rtol_tensor", FACTORED,
    {RANK_ONE " -> <>{1}", STEPS " 1 -> <>{2}", STEPS " None 0.5 -> <>{1}", STEPS " 1 0.01 True -> <>{2}",
     STEPS " float32<3>{0,1,9} -> <3>{3,2,0}", "<2,3,4> -> <2>{3}", "<2,0,3> -> <2>{0}", NOT_FINITE HOLDS_NAN,
     "<2,3> None None True ! SHAPE must be square", "<2,3,3> float32<3> ! SHAPE does not broadcast",
     "<2,2> complex64<> ! DTYPE complex64"},
    .results = {INDEX}, .flags = READS_VALUES | CUTS_GRADIENT, .prepare = separate);
ROW("linalg_matrix_rank.tol_tensor", FACTORED, {STEPS " 1 -> <>{2}", STEPS " float32<>{4} True -> <>{1}"},
    .results = {INDEX}, .flags = READS_VALUES | CUTS_GRADIENT);
ROW("linalg_pinv.atol_rtol_tensor", FACTORED,
    {RANK_ONE " -> " ITS_INVERSE, STEPS " 1 None True -> <3,3>{0.125,0,0,0,-0.5,0,0,0,0}", "<2,3,3>", "<2,4,2>",
     "<2,2,3> float32<2>{0.125}", "<2,3,3> None None True", "<2,0,3>", NOT_FINITE HOLDS_NAN},
    .flags = READS_VALUES, .prepare = make_hermitian_if_asked);
ROW("linalg_pinv.rcond_tensor", FACTORED,
    {STEPS " 0.5 -> <3,3>{0.125,0,0,0,0,0,0,0,0}", "<2,2>{0,9,2,0} 0 True -> <2,2>{0,0.5,0.5,0}", "<2,3,2> 0.001"},
    .flags = READS_VALUES, .prepare = separate);
ROW("pinverse", FACTORED, {RANK_ONE " -> " ITS_INVERSE, STEPS " 0.5 -> <3,3>{0.125,0,0,0,0,0,0,0,0}", "<2,2,3>"},
    .flags = READS_VALUES, .prepare = separate);

/* The mean of 1 and 3; and the shortest vector with a sum of 4. */
#define MEAN "<2,1>{1} <2,1>{1,3}"
#define SUM "<1,2>{1} <1,1>{4}"

ROW("_lstsq", FACTORED,
    {MEAN " 0 'gelsy' -> <1,1>{2} <>{1} <0>{} int32<>{0}", "<2,3,2> <2,3,2> 1e-6 'gelsy'",
     "<2,2,3> <2,2,1> 1e-6 'gels'"},
    .results = {SAME, INDEX, REAL_PART, INFO}, .flags = READS_VALUES, .prepare = separate);
ROW("linalg_lstsq", FACTORED,
    {MEAN " -> <1,1>{2} <0>{} <>{1} <0>{}",
     MEAN " None 'gels' -> <1,1>{2} <1>{2} <0>{} <0>{}",
     MEAN " None 'gelsd' -> <1,1>{2} <1>{2} <>{1} <1>{1.4142136}",
     SUM " -> <2,1>{2} <0>{} <>{1} <0>{}",
     SUM " None 'gels' -> <2,1>{2} <0>{} <0>{} <0>{}",
     SUM " None 'gelss' -> <2,1>{2} <0>{} <>{1} <1>{1.4142136}",
     STEPS " <3>{8} 0.125 -> <3>{1,-4,0} <0>{} <>{2} <0>{}",
     "<3,2>{2,0,0,0,0,0} <3>{4} None 'gelsd' -> <2>{2,0} <0>{} <>{1} <2>{2,0}",
     "<2,4,2> <2,4,2> None 'gels'",
     "<2,2,3> <2,2>",
     "<1,3,2> <2,3,1> -> <2,2,1> <0> <1> <0>",
     "const <2,3,2> <1,3,2> None 'gelsd'",
     "<2,0,2> <2,0,1>",
     "<2,3,0> <2,3,1> None 'gels'",
     "<2,3,2> <2,3,0>",
     NOT_FINITE " <2>" HOLDS_NAN,
     "<2,2>{1,0,0,0} <2> None 'gels' ! ARGUMENT a zero at pivot 2",
     "<3,2> <2,1> ! SHAPE do not fit",
     "<3,2> <2,3,1> ! SHAPE do not fit",
     "<3,2> <3> None 'qr' ! ARGUMENT `driver` must be"},
    .results = {SAME, REAL_PART, INDEX, REAL_PART}, .flags = READS_VALUES, .prepare = separate);
/* NOLINTEND(bugprone-suspicious-missing-comma) */
