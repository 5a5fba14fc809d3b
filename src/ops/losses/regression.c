/* Losses that measure how far values are from their targets. */
#include "core/options.h"
#include "ops/checks.h"
#include "ops/losses/losses.h"
#include "ops/pointwise/pointwise.h"

#include <math.h>

/* ---- Functions of the difference ---- */

static tn_tensor *difference(tn_op_call *call, tn_dtype dtype) {
    tn_dims shape = tn_array_shape(tn_arg_array(call, 0));
    broadcast_with(call, &shape, tn_arg_array(call, 1));
    return tn_sub(loss_operand(call, 0, dtype), loss_operand(call, 1, dtype));
}

static void mse_loss_shape(tn_op_call *call) {
    tn_dtype dtype = define_promoted(call, 2, REALS);
    if (check_reduction(call, 2) && tn_arg_int(call, 2) != TN_REDUCE_NONE)
        tn_define_result(call, 0, dtype, TN_NO_DIMS, TN_CONTIGUOUS_FORMAT);
    tn_skip_kernels(call);
}

static void mse_loss_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    tn_tensor *error = difference(call, dtype);
    set_loss(call, tn_mul(error, error), 2, dtype);
}

static void mse_loss_derivative(tn_backward_step *step) {
    tn_tensor *error = tn_sub(saved_wide(step, 0), saved_wide(step, 1));
    double count = tn_saved_int(step, 2) == TN_REDUCE_MEAN ? (double)tn_numel(error) : 1;
    tn_tensor *grad = tn_mul(CALL(mul_op, TENSOR(error), FLOAT(2 / count)), tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, grad);
    if (tn_needs_grad(step, 1))
        tn_set_arg_grad(step, 1, tn_neg(grad));
}

static void mse_loss_batch(tn_op_call *call, const tn_batch *batch) {
    int64_t ndim = sample_ndim(call, batch, 0), reduction = tn_arg_int(call, 2);
    if (sample_ndim(call, batch, 1) != ndim || tn_arg_array(call, 0)->dtype != tn_arg_array(call, 1)->dtype)
        return;
    tn_tensor *losses = tn_mse_loss(widened(tn_arg_tensor(call, 0)), widened(tn_arg_tensor(call, 1)), TN_REDUCE_NONE);
    if (reduction != TN_REDUCE_NONE && ndim > 0)
        losses = (reduction == TN_REDUCE_MEAN ? tn_mean_dim : tn_sum_dim)(tn_flatten(losses, 1, -1), TN_DIMS(1), false);
    tn_set_result(call, 0, losses);
}

const tn_op mse_loss_op = {
    SCHEMA("mse_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor"),
    .shape = mse_loss_shape,
    .compose = mse_loss_compose,
    .derivative = mse_loss_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_ARG(1), TN_SAVE_ARG(0) | TN_SAVE_ARG(1)},
    AUTOCAST(FLOAT32, FLOAT32),
    .batch = mse_loss_batch,
};

tn_tensor *tn_mse_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return CALL(mse_loss_op, TENSOR(input), TENSOR(target), INT(reduction));
}

static void l1_loss_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    if (check_reduction(call, 2) && check_dtype(call, dtype, tn_arg_int(call, 2) == TN_REDUCE_MEAN ? INEXACT : NUMERIC))
        set_loss(call, tn_abs(difference(call, dtype)), 2,
                 dtype_is_inexact(dtype) || tn_arg_int(call, 2) == TN_REDUCE_NONE ? dtype_real(dtype) : TN_INT64);
}

const tn_op l1_loss_op = {
    SCHEMA("l1_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor"),
    .compose = l1_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_l1_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return CALL(l1_loss_op, TENSOR(input), TENSOR(target), INT(reduction));
}

/* With c the error clamped to the width: c * (error - c / 2). No large error is ever squared. */
static tn_tensor *huber(tn_tensor *error, double width) {
    tn_tensor *clamped = tn_clamp(error, tn_float(-width), tn_float(width));
    return tn_mul(clamped, tn_sub_with(error, clamped, tn_float(0.5)));
}

static void huber_loss_compose(tn_op_call *call) {
    double delta = tn_arg_float(call, 3);
    if (!(delta > 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`delta` must be positive, but is %g", delta);
    tn_dtype dtype = loss_dtype(call, 2, 2);
    if (dtype)
        set_loss(call, huber(difference(call, dtype), delta), 2, dtype);
}

const tn_op huber_loss_op = {
    SCHEMA("huber_loss(Tensor self, Tensor target, int reduction=Mean, float delta=1.0) -> Tensor"),
    .compose = huber_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_huber_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction, double delta) {
    return CALL(huber_loss_op, TENSOR(input), TENSOR(target), INT(reduction), FLOAT(delta));
}

static void smooth_l1_loss_compose(tn_op_call *call) {
    double beta = tn_arg_float(call, 3);
    if (!(beta >= 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`beta` must not be negative, but is %g", beta);
    tn_dtype dtype = loss_dtype(call, 2, 2);
    if (!dtype)
        return;
    tn_tensor *error = difference(call, dtype);
    set_loss(call, beta > 0 ? tn_div(huber(error, beta), tn_float(beta)) : tn_abs(error), 2, dtype);
}

const tn_op smooth_l1_loss_op = {
    SCHEMA("smooth_l1_loss(Tensor self, Tensor target, int reduction=Mean, float beta=1.0) -> Tensor"),
    .compose = smooth_l1_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_smooth_l1_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction, double beta) {
    return CALL(smooth_l1_loss_op, TENSOR(input), TENSOR(target), INT(reduction), FLOAT(beta));
}

/* ---- Negative log-likelihoods ---- */

/* Stirling's approximation to log(k!), and 0 up to 1. */
static tn_tensor *log_factorial(tn_tensor *counts) {
    tn_tensor *small = tn_le(counts, tn_int(1)), *k = tn_where(small, tn_int(1), counts), *log_k = tn_log(k);
    tn_tensor *rest = tn_sub(tn_float(0.5 * log(2 * M_PI)), k);
    return tn_where(small, tn_int(0), tn_add(tn_mul(tn_add(k, tn_float(0.5)), log_k), rest));
}

static void poisson_nll_loss_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    if (!check_dtype(call, dtype, SIGNED_ORDERED) || !check_reduction(call, 5))
        return;
    dtype = dtype_is_inexact(dtype) ? dtype : TN_FLOAT32;
    tn_tensor *input = loss_operand(call, 0, dtype), *target = loss_operand(call, 1, dtype);
    bool is_log = tn_arg_int(call, 2);
    tn_tensor *log_rate = is_log ? input : tn_log(tn_add(input, tn_float(tn_arg_float(call, 4))));
    tn_tensor *losses = tn_sub(is_log ? tn_exp(input) : input, tn_mul(target, log_rate));
    set_loss(call, tn_arg_int(call, 3) ? tn_add(losses, log_factorial(target)) : losses, 5, dtype);
}

const tn_op poisson_nll_loss_op = {
    SCHEMA(
        "poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction) -> Tensor"),
    .compose = poisson_nll_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

static const tn_poisson_nll_options poisson_defaults = {
    .size = sizeof poisson_defaults, .eps = 1e-8, .log_input = true};

void tn_poisson_nll_options_init(tn_poisson_nll_options *options, size_t size) {
    options_write(options, size, &poisson_defaults, sizeof poisson_defaults);
}

tn_tensor *tn_poisson_nll_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return tn_poisson_nll_loss_with(input, target, reduction, NULL);
}

tn_tensor *tn_poisson_nll_loss_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                    const tn_poisson_nll_options *given) {
    tn_poisson_nll_options options = poisson_defaults;
    options_read(&options, sizeof options, given, "poisson_nll_loss");
    return CALL(poisson_nll_loss_op, TENSOR(input), TENSOR(target), BOOL(options.log_input), BOOL(options.full),
                FLOAT(options.eps), INT(reduction));
}

/* The variance, laid out to broadcast to the input, and raised to `eps` in a way that its gradient does not see. */
static tn_tensor *floored_variance(tn_op_call *call, tn_dtype dtype) {
    const tn_array *input = tn_arg_array(call, 0), *given = tn_arg_array(call, 2);
    tn_tensor *variance = loss_operand(call, 2, dtype), *eps = tn_float(tn_arg_float(call, 4));
    if (input->ndim > 1 && array_same_shape(given, &(tn_array){.shape = input->shape, .ndim = input->ndim - 1}))
        variance = tn_unsqueeze(variance, -1);
    else if (!array_broadcasts_to(given, input))
        tn_call_fail(call, TN_ERROR_SHAPE, "a variance of shape %s does not fit an input of shape %s",
                     array_shape_text(given).text, array_shape_text(input).text);
    check_values(call, tn_logical_not(tn_lt(variance, tn_int(0))), "a variance is negative");
    return tn_where(tn_lt(variance, eps), tn_add(tn_sub(variance, tn_detach(variance)), eps), variance);
}

static void gaussian_nll_loss_compose(tn_op_call *call) {
    tn_dtype dtype = loss_dtype(call, 3, 5);
    if (!dtype)
        return;
    tn_tensor *error = difference(call, dtype), *variance = floored_variance(call, dtype);
    tn_tensor *twice = tn_add(tn_log(variance), tn_div(tn_mul(error, error), variance));
    if (tn_arg_int(call, 3))
        twice = tn_add(twice, tn_float(log(2 * M_PI)));
    set_loss(call, tn_mul(twice, tn_float(0.5)), 5, dtype);
}

const tn_op gaussian_nll_loss_op = {
    SCHEMA("gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full=False, float eps=1e-06, "
           "int reduction=Mean) -> Tensor"),
    .compose = gaussian_nll_loss_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_gaussian_nll_loss(tn_tensor *input, tn_tensor *target, tn_tensor *variance, tn_reduction reduction) {
    return tn_gaussian_nll_loss_with(input, target, variance, reduction, false, 1e-6);
}

tn_tensor *tn_gaussian_nll_loss_with(tn_tensor *input, tn_tensor *target, tn_tensor *variance, tn_reduction reduction,
                                     bool full, double eps) {
    return CALL(gaussian_nll_loss_op, TENSOR(input), TENSOR(target), TENSOR(variance), BOOL(full), FLOAT(eps),
                INT(reduction));
}
