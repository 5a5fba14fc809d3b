/* Average pooling with sliding and adaptive windows, and the pooling of norms. */
#include "core/options.h"
#include "ops/windows/pooling.h"

#include <math.h>

/* ---- Sliding windows ---- */

static void sliding_compose(tn_op_call *call) {
    struct sliding_window window = {tn_arg_dims(call, 1), tn_arg_dims(call, 2), tn_arg_dims(call, 3),
                                    dims_repeated(1, op_axes(call)), tn_arg_int(call, 4)};
    int64_t divisor = tn_arg_int(call, 6);
    struct pooling pooling;
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, SIGNED_ORDERED) || !sliding_pooling(call, window, &pooling))
        return;
    if (divisor == 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`divisor_override` must not be 0");
    else
        tn_set_result(call, 0, pool_averages(pooling, tn_arg_tensor(call, 0), tn_arg_int(call, 5), divisor));
}

#define SLIDING_ARGS(n)                                                                                                \
    "(Tensor self, int[" #n "] kernel_size, int[" #n "] stride=[], int[" #n "] padding=0, bool ceil_mode=False, "      \
    "bool count_include_pad=True, int? divisor_override=None) -> Tensor"

const tn_op avg_pool1d_op = {SCHEMA("avg_pool1d" SLIDING_ARGS(1)), .compose = sliding_compose};
const tn_op avg_pool2d_op = {SCHEMA("avg_pool2d" SLIDING_ARGS(2)), .compose = sliding_compose};
const tn_op avg_pool3d_op = {SCHEMA("avg_pool3d" SLIDING_ARGS(3)), .compose = sliding_compose, AUTOCAST(FLOAT32, KEEP)};

/* ---- Adaptive windows ---- */

static void adaptive_compose(tn_op_call *call) {
    struct pooling pooling;
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, REALS) && adaptive_pooling(call, 1, &pooling))
        tn_set_result(call, 0, pool_averages(pooling, tn_arg_tensor(call, 0), false, TN_NONE));
}

const tn_op adaptive_avg_pool1d_op = {
    SCHEMA("adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor"),
    .compose = adaptive_compose,
};
const tn_op adaptive_avg_pool2d_op = {
    SCHEMA("adaptive_avg_pool2d(Tensor self, int[2] output_size) -> Tensor"),
    .aliases = "_adaptive_avg_pool2d",
    .compose = adaptive_compose,
};
const tn_op adaptive_avg_pool3d_op = {
    SCHEMA("adaptive_avg_pool3d(Tensor self, int[3] output_size) -> Tensor"),
    .aliases = "_adaptive_avg_pool3d",
    .compose = adaptive_compose,
    AUTOCAST(FLOAT32, KEEP),
};

/* ---- Norms ---- */

/* A window that sums to 0 has a gradient of 0, so the root must not see it. */
static tn_tensor *finite_norms(const struct pooling *pooling, tn_tensor *input, double p) {
    tn_tensor *means = pool_averages(*pooling, tn_pow(input, tn_float(p)), true, TN_NONE);
    double area = 1;
    for (int axis = 0; axis < pooling->batch.axes; axis++)
        area *= (double)pooling->window.kernel.at[axis];
    tn_tensor *sums = tn_mul(means, tn_float(area));
    tn_tensor *is_zero = tn_eq(sums, tn_int(0));
    tn_tensor *roots = tn_pow(tn_where(is_zero, tn_int(1), sums), tn_float(1 / p));
    return tn_where(is_zero, tn_float(p > 0 ? 0 : INFINITY), roots);
}

static tn_tensor *extreme_norms(const struct pooling *pooling, tn_tensor *input, double p) {
    tn_tensor *sign = tn_int(p > 0 ? 1 : -1);
    return tn_mul(pool_maxima(*pooling, tn_mul(tn_abs(input), sign), NULL, NULL), sign);
}

static void norm_compose(tn_op_call *call) {
    int axes = op_axes(call);
    struct sliding_window window = {tn_arg_dims(call, 2), tn_arg_dims(call, 3), dims_repeated(0, axes),
                                    dims_repeated(1, axes), tn_arg_int(call, 4)};
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    double p = tn_arg_float(call, 1);
    struct pooling pooling;
    if (!check_dtype(call, dtype, ORDERED) || !sliding_pooling(call, window, &pooling))
        return;
    if (p == 0 || isnan(p)) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`norm_type` must not be %g", p);
        return;
    }
    dtype = dtype_is_inexact(dtype) ? dtype : TN_FLOAT32;
    tn_tensor *input = tn_to_dtype(tn_arg_tensor(call, 0), compute_dtype(dtype));
    tn_set_result(call, 0, tn_to_dtype((isinf(p) ? extreme_norms : finite_norms)(&pooling, input, p), dtype));
}

#define NORM_ARGS(n)                                                                                                   \
    "(Tensor input, float norm_type, int[" #n "] kernel_size, int[" #n "] stride=[], bool ceil_mode=False) -> Tensor"

const tn_op lp_pool1d_op = {SCHEMA("lp_pool1d" NORM_ARGS(1)), .compose = norm_compose, AUTOCAST(KEEP, FLOAT32)};
const tn_op lp_pool2d_op = {SCHEMA("lp_pool2d" NORM_ARGS(2)), .compose = norm_compose, AUTOCAST(KEEP, FLOAT32)};
const tn_op lp_pool3d_op = {SCHEMA("lp_pool3d" NORM_ARGS(3)), .compose = norm_compose, AUTOCAST(KEEP, FLOAT32)};

/* ---- Typed functions ---- */

static const tn_avg_pool_options defaults = {
    .size = sizeof defaults, .padding = {1, {0}}, .divisor_override = TN_NONE, .count_include_pad = true};

void tn_avg_pool_options_init(tn_avg_pool_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static tn_tensor *pool_with(const tn_op *op, tn_tensor *input, tn_dims kernel_size, const tn_avg_pool_options *given) {
    tn_avg_pool_options options = defaults;
    options_read(&options, sizeof options, given, op_label(op));
    return CALL(*op, TENSOR(input), DIMS(&kernel_size), DIMS(&options.stride), DIMS(&options.padding),
                BOOL(options.ceil_mode), BOOL(options.count_include_pad), INT(options.divisor_override));
}

tn_tensor *tn_avg_pool1d(tn_tensor *input, int64_t kernel_size) {
    return CALL(avg_pool1d_op, TENSOR(input), INT(kernel_size));
}

tn_tensor *tn_avg_pool2d(tn_tensor *input, int64_t kernel_size) {
    return CALL(avg_pool2d_op, TENSOR(input), INT(kernel_size));
}

tn_tensor *tn_avg_pool3d(tn_tensor *input, int64_t kernel_size) {
    return CALL(avg_pool3d_op, TENSOR(input), INT(kernel_size));
}

tn_tensor *tn_avg_pool1d_with(tn_tensor *input, tn_dims kernel_size, const tn_avg_pool_options *options) {
    return pool_with(&avg_pool1d_op, input, kernel_size, options);
}

tn_tensor *tn_avg_pool2d_with(tn_tensor *input, tn_dims kernel_size, const tn_avg_pool_options *options) {
    return pool_with(&avg_pool2d_op, input, kernel_size, options);
}

tn_tensor *tn_avg_pool3d_with(tn_tensor *input, tn_dims kernel_size, const tn_avg_pool_options *options) {
    return pool_with(&avg_pool3d_op, input, kernel_size, options);
}

tn_tensor *tn_adaptive_avg_pool1d(tn_tensor *input, int64_t output_size) {
    return CALL(adaptive_avg_pool1d_op, TENSOR(input), INT(output_size));
}

tn_tensor *tn_adaptive_avg_pool2d(tn_tensor *input, tn_dims output_size) {
    return CALL(adaptive_avg_pool2d_op, TENSOR(input), DIMS(&output_size));
}

tn_tensor *tn_adaptive_avg_pool3d(tn_tensor *input, tn_dims output_size) {
    return CALL(adaptive_avg_pool3d_op, TENSOR(input), DIMS(&output_size));
}

tn_tensor *tn_lp_pool1d(tn_tensor *input, double norm_type, int64_t kernel_size) {
    return CALL(lp_pool1d_op, TENSOR(input), FLOAT(norm_type), INT(kernel_size));
}

tn_tensor *tn_lp_pool2d(tn_tensor *input, double norm_type, int64_t kernel_size) {
    return CALL(lp_pool2d_op, TENSOR(input), FLOAT(norm_type), INT(kernel_size));
}

tn_tensor *tn_lp_pool3d(tn_tensor *input, double norm_type, int64_t kernel_size) {
    return CALL(lp_pool3d_op, TENSOR(input), FLOAT(norm_type), INT(kernel_size));
}

tn_tensor *tn_lp_pool1d_with(tn_tensor *input, double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode) {
    return CALL(lp_pool1d_op, TENSOR(input), FLOAT(norm_type), DIMS(&kernel_size), DIMS(&stride), BOOL(ceil_mode));
}

tn_tensor *tn_lp_pool2d_with(tn_tensor *input, double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode) {
    return CALL(lp_pool2d_op, TENSOR(input), FLOAT(norm_type), DIMS(&kernel_size), DIMS(&stride), BOOL(ceil_mode));
}

tn_tensor *tn_lp_pool3d_with(tn_tensor *input, double norm_type, tn_dims kernel_size, tn_dims stride, bool ceil_mode) {
    return CALL(lp_pool3d_op, TENSOR(input), FLOAT(norm_type), DIMS(&kernel_size), DIMS(&stride), BOOL(ceil_mode));
}
