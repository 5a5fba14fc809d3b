/* The matrix exponential, by scaling and squaring: exp(A) = r(A / 2^s)^(2^s), for a diagonal Pade approximant r.

   The bounds are from N. J. Higham, "The scaling and squaring method for the matrix exponential revisited" (2005).
   His highest degrees are left out: they would save about one product, and their denominators cancel far more. */
#include "ops/linalg/systems.h"

#include <math.h>

/* Up to this 1-norm, the approximant of this degree is exact to the precision of its dtype. */
struct approximant {
    int degree;
    double reach;
};

static const struct approximant singles[] = {{3, 0.425}, {5, 1.88}, {0, 0}};
static const struct approximant doubles[] = {{3, 0.0149}, {5, 0.253}, {7, 0.950}, {9, 2.09}, {0, 0}};

static struct approximant approximant_for(tn_dtype dtype, double norm) {
    const struct approximant *choice = dtype_real(dtype) == TN_FLOAT32 ? singles : doubles;
    while (choice->reach < norm && choice[1].degree > 0)
        choice++;
    return *choice;
}

/* p(A) / p(-A), where `even` and `odd` are the two parts of p. */
static tn_tensor *pade(tn_tensor *A, int degree) {
    tn_tensor *identity = identity_for(A, tn_size(A, -1)), *square = tn_matmul(A, A), *power = square;
    double coefficient = 0.5;
    tn_tensor *parts[2] = {identity, tn_mul(identity, tn_float(coefficient))};
    for (int j = 2; j <= degree; j++) {
        coefficient *= (double)(degree - j + 1) / (j * (2 * degree - j + 1));
        if (j > 2 && j % 2 == 0)
            power = tn_matmul(power, square);
        parts[j % 2] = tn_add_with(parts[j % 2], power, tn_float(coefficient));
    }
    /* As I + 2 odd / (even - odd), so that the solve's rounding is relative to what is added to I. */
    tn_tensor *odd = tn_matmul(A, parts[1]);
    tn_tensor *ratio = factored_solution(factor_values(tn_sub(parts[0], odd)), odd, false);
    return tn_add_with(identity, ratio, tn_int(2));
}

/* Each matrix is scaled for its own norm, so a large one costs its neighbours time but no accuracy. */
static tn_tensor *scale_and_square(tn_tensor *A) {
    tn_dtype dtype = tn_tensor_dtype(A);
    tn_tensor *norms = tn_amax(tn_sum_with(tn_abs(A), TN_DIMS(-2), true, TN_FLOAT64), TN_DIMS(-1), true);
    tn_tensor *finite = tn_isfinite(norms);
    norms = tn_where(finite, norms, tn_int(0));
    double largest = tn_tensor_device(A).type == TN_DEVICE_META ? 0 : tn_item(tn_max(norms));
    if (tn_error_code() != TN_OK)
        return NULL;
    struct approximant approximant = approximant_for(dtype, largest);
    tn_tensor *squarings = tn_ceil(tn_log2(tn_clamp_min(tn_div(norms, tn_float(approximant.reach)), tn_int(1))));
    tn_tensor *scales = tn_to_dtype(tn_exp2(tn_neg(squarings)), dtype_real(dtype));
    tn_tensor *result = pade(tn_mul(A, scales), approximant.degree);
    int most = largest > approximant.reach ? (int)tn_item_int(tn_max(squarings)) : 0;
    for (int done = 0; done < most && result; done++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *square = tn_matmul(result, result);
        tn_assign(result, tn_numel(squarings) == 1 ? square : tn_where(tn_gt(squarings, tn_int(done)), square, result));
        tn_scope_end(scope);
    }
    return tn_where(finite, result, tn_dtype_is_complex(dtype) ? tn_complex_number(NAN, NAN) : tn_float(NAN));
}

static void matrix_exp_compose(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0);
    if (!check_dtype(call, a->dtype, INEXACT) || !check_square_shape(call, 0, "A"))
        return;
    tn_tensor *A = tn_arg_tensor(call, 0);
    tn_tensor *result = a->numel == 0 || rows_of(a) == 1 ? tn_exp(A) : scale_and_square(widened(A));
    tn_set_result(call, 0, tn_contiguous(tn_to_dtype(result, a->dtype)));
}

/* The gradient is the upper right block of exp([[A^H, G], [0, A^H]]). That is linear in G, which goes in with
   a norm of 1, so that its size decides nothing about the squarings. */
static void matrix_exp_derivative(tn_backward_step *step) {
    const tn_array *a = tn_saved_array(step, 0);
    tn_tensor *AH = tn_adjoint(widened(tn_saved_arg(step, 0))), *G = widened(tn_result_grad(step, 0));
    int64_t order = rows_of(a);
    if (a->numel == 0 || order == 1) {
        tn_set_arg_grad(step, 0, tn_mul(G, tn_exp(AH)));
        return;
    }
    tn_tensor *norms = tn_amax(tn_sum_dim(tn_abs(tn_detach(G)), TN_DIMS(-2), true), TN_DIMS(-1), true);
    tn_tensor *scales = tn_where(tn_gt(norms, tn_int(0)), norms, tn_int(1));
    tn_tensor *top = tn_cat(TN_LIST(AH, tn_div(G, scales)), -1), *bottom = tn_cat(TN_LIST(tn_zeros_like(AH), AH), -1);
    tn_tensor *whole = tn_linalg_matrix_exp(tn_cat(TN_LIST(top, bottom), -2));
    tn_set_arg_grad(step, 0, tn_mul(tn_narrow(tn_narrow(whole, -2, 0, order), -1, order, order), scales));
}

const tn_op matrix_exp_op = {
    SCHEMA("linalg_matrix_exp(Tensor self) -> Tensor"),
    .aliases = "matrix_exp",
    .compose = matrix_exp_compose,
    .derivative = matrix_exp_derivative,
    .saves = {TN_SAVE_ARG(0)},
    .batch = batch_matrices,
};

tn_tensor *tn_linalg_matrix_exp(tn_tensor *A) {
    return CALL(matrix_exp_op, TENSOR(A));
}
