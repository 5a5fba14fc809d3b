/* The primitive behind layer, RMS, group, instance and batch norm, and its gradient. */
#include "ops/norms/standardize.h"

#include <math.h>

/* The input, seen as [samples, groups, members, positions]. Each channel is a member of one group. */
struct grouping {
    tn_dims shape, channel_shape;
    bool per_sample;
};

static struct grouping grouping_of(const tn_array *input, int64_t trailing, int64_t groups) {
    tn_dims shape = tn_array_shape(input);
    int64_t first = trailing > 0 ? shape.count - trailing : 1, end = trailing > 0 ? shape.count : 2;
    int64_t channels = dims_product(&shape, first, end);
    return (struct grouping){TN_DIMS(dims_product(&shape, 0, first), groups > 0 ? groups : channels,
                                     groups > 0 ? channels / groups : 1, dims_product(&shape, end, shape.count)),
                             tn_dims_from(shape.at + first, end - first), groups > 0};
}

static tn_dims statistic_shape(const struct grouping *grouping) {
    const int64_t *sizes = grouping->shape.at;
    return grouping->per_sample ? TN_DIMS(sizes[0], sizes[1]) : TN_DIMS(sizes[1]);
}

/* The dimensions that a statistic is taken over. */
static tn_dims pooled_dims(const struct grouping *grouping) {
    return grouping->per_sample ? TN_DIMS(2, 3) : TN_DIMS(0, 3);
}

/* These three give views that broadcast to the grouped shape. */
static tn_tensor *grouped(const struct grouping *grouping, tn_tensor *values) {
    return tn_reshape(widened(values), grouping->shape);
}

static tn_tensor *by_statistic(const struct grouping *grouping, tn_tensor *values) {
    return tn_reshape(values, TN_DIMS(grouping->per_sample ? grouping->shape.at[0] : 1, grouping->shape.at[1], 1, 1));
}

static tn_tensor *by_channel(const struct grouping *grouping, tn_tensor *values) {
    return tn_reshape(widened(values), TN_DIMS(grouping->shape.at[1], grouping->shape.at[2], 1));
}

/* ---- Shapes ---- */

bool check_has_channels(const tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    if (input->ndim < 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of [N, C, ...], but got %s",
                     array_shape_text(input).text);
    return input->ndim >= 2 && check_dtype(call, input->dtype, REALS);
}

/* Reads (trailing, groups, centered) from argument `first` on, and checks them against the input in argument 0. */
static bool arg_grouping(const tn_op_call *call, int first, struct grouping *grouping) {
    const tn_array *input = tn_arg_array(call, 0);
    int64_t trailing = tn_arg_int(call, first), groups = tn_arg_int(call, first + 1);
    if (trailing == 0 ? !check_has_channels(call) : !check_dtype(call, input->dtype, REALS))
        return false;
    bool fits = trailing == 0 ? tn_arg_int(call, first + 2) && groups >= 0 && (!groups || input->shape[1] % groups == 0)
                              : trailing > 0 && trailing <= input->ndim && groups == 1;
    if (!fits) {
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot take %lld groups and %lld trailing dimensions from a shape of %s",
                     (long long)groups, (long long)trailing, array_shape_text(input).text);
        return false;
    }
    *grouping = grouping_of(input, trailing, groups);
    return true;
}

/* Kernels read parameters in the input's dtype or in the one that it is computed in. */
static void require_parameter(tn_op_call *call, int arg, const char *name, tn_dims shape) {
    const tn_array *parameter = tn_arg_array(call, arg);
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (parameter && check_shape(call, arg, name, shape))
        tn_require_arg(call, arg, parameter->dtype == dtype ? dtype : compute_dtype(dtype), TN_CONTIGUOUS_FORMAT);
}

/* Requires the input in the layout that the kernels will work in, and returns that. */
static tn_memory_format require_input(tn_op_call *call, int64_t trailing) {
    const tn_array *input = tn_arg_array(call, 0);
    tn_memory_format format = trailing > 0 ? TN_CONTIGUOUS_FORMAT : tn_array_memory_format(input);
    tn_require_arg(call, 0, input->dtype, format);
    if (input->numel == 0)
        tn_skip_kernels(call);
    return format;
}

/* ---- The backward pass ---- */

enum { BACKWARD_GROUPING = 5, FIXED = 8, WANTS_INPUT, WANTS_PARAMETERS };

static void backward_shape(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    tn_dims shape = tn_array_shape(input);
    tn_dtype wide = compute_dtype(input->dtype);
    struct grouping grouping;
    if (!arg_grouping(call, BACKWARD_GROUPING, &grouping) || !check_same_dtype(call, 0, 1) ||
        !check_shape(call, 1, "a gradient", shape))
        return;
    if (tn_arg_int(call, FIXED) && grouping.per_sample)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "only the statistics of a whole batch can be fixed");
    tn_memory_format format = require_input(call, tn_arg_int(call, BACKWARD_GROUPING));
    tn_require_arg(call, 1, input->dtype, format);
    require_parameter(call, 2, "a weight", grouping.channel_shape);
    for (int arg = 3; arg <= 4 && check_shape(call, arg, "a statistic", statistic_shape(&grouping)); arg++)
        tn_require_arg(call, arg, wide, TN_CONTIGUOUS_FORMAT);
    if (tn_arg_int(call, WANTS_INPUT))
        tn_define_result(call, 0, input->dtype, shape, format);
    else
        tn_define_result(call, 0, input->dtype, TN_DIMS(0), TN_CONTIGUOUS_FORMAT);
    for (int result = 1; result <= 2; result++)
        tn_define_result(call, result, wide, tn_arg_int(call, WANTS_PARAMETERS) ? grouping.channel_shape : TN_DIMS(0),
                         TN_CONTIGUOUS_FORMAT);
}

/* With z = (x - mean) * rstd and g = dy * weight: dx = rstd * (g - mean(g) - z * mean(g * z)). */
static tn_tensor *input_gradient(tn_op_call *call, const struct grouping *grouping, tn_tensor *dy, tn_tensor *z) {
    tn_tensor *weight = tn_arg_tensor(call, 2), *g = weight ? tn_mul(dy, by_channel(grouping, weight)) : dy, *dx = g;
    if (!tn_arg_int(call, FIXED)) {
        dx = tn_sub(dx, tn_mul(z, tn_mean_dim(tn_mul(g, z), pooled_dims(grouping), true)));
        if (tn_arg_int(call, BACKWARD_GROUPING + 2))
            dx = tn_sub(dx, tn_mean_dim(g, pooled_dims(grouping), true));
    }
    const tn_array *input = tn_arg_array(call, 0);
    dx = tn_mul(dx, by_statistic(grouping, tn_arg_tensor(call, 4)));
    return tn_to_dtype(tn_reshape(dx, tn_array_shape(input)), input->dtype);
}

static void backward_compose(tn_op_call *call) {
    struct grouping grouping;
    if (!arg_grouping(call, BACKWARD_GROUPING, &grouping))
        return;
    tn_tensor *x = grouped(&grouping, tn_arg_tensor(call, 0)), *dy = grouped(&grouping, tn_arg_tensor(call, 1));
    tn_tensor *deviation = tn_sub(x, by_statistic(&grouping, tn_arg_tensor(call, 3)));
    tn_tensor *z = tn_mul(deviation, by_statistic(&grouping, tn_arg_tensor(call, 4)));
    tn_set_result(call, 0,
                  tn_arg_int(call, WANTS_INPUT) ? input_gradient(call, &grouping, dy, z) : tn_empty_result(call, 0));
    for (int result = 1; result <= 2; result++) {
        tn_tensor *sum = NULL;
        if (tn_arg_int(call, WANTS_PARAMETERS))
            sum = tn_sum_dim(result == 1 ? tn_mul(dy, z) : dy, TN_DIMS(0, 3), false);
        tn_set_result(call, result, sum ? tn_reshape(sum, grouping.channel_shape) : tn_empty_result(call, result));
    }
}

const tn_op standardize_backward_op = {
    SCHEMA(
        "_standardize_backward(Tensor input, Tensor grad, Tensor? weight, Tensor mean, Tensor rstd, int trailing, "
        "int groups, bool centered, bool fixed, bool wants_input, bool wants_parameters) -> (Tensor, Tensor, Tensor)"),
    .shape = backward_shape,
    .compose = backward_compose,
};

/* ---- The forward pass ---- */

enum { INPUT, WEIGHT, BIAS, GIVEN_MEAN, GIVEN_VARIANCE, TRAILING, GROUPS, CENTERED, EPS };
enum { OUTPUT, MEAN, RSTD, VARIANCE, RESULT_COUNT };

static void forward_shape(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, INPUT);
    bool fixed = !arg_is_none(call, GIVEN_MEAN);
    struct grouping grouping;
    if (!arg_grouping(call, TRAILING, &grouping))
        return;
    if (fixed == arg_is_none(call, GIVEN_VARIANCE) || (fixed && grouping.per_sample))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "a mean and a variance are given together, and for a whole batch");
    require_parameter(call, WEIGHT, "a weight", grouping.channel_shape);
    require_parameter(call, BIAS, "a bias", grouping.channel_shape);
    require_parameter(call, GIVEN_MEAN, "a mean", grouping.channel_shape);
    require_parameter(call, GIVEN_VARIANCE, "a variance", grouping.channel_shape);
    tn_memory_format format = require_input(call, tn_arg_int(call, TRAILING));
    tn_define_result(call, OUTPUT, input->dtype, tn_array_shape(input), format);
    for (int result = MEAN; result < RESULT_COUNT; result++)
        tn_define_result(call, result, compute_dtype(input->dtype), statistic_shape(&grouping), TN_CONTIGUOUS_FORMAT);
}

/* Only an empty input is composed. As in PyTorch, its mean is 0 and its spread NaN. */
static void forward_compose(tn_op_call *call) {
    if (!check_composable(call, tn_arg_array(call, INPUT)->numel == 0))
        return;
    for (int result = OUTPUT; result < RESULT_COUNT; result++) {
        tn_tensor *values = tn_empty_result(call, result);
        tn_fill_(values, tn_float(result == MEAN ? 0 : NAN));
        tn_set_result(call, result, values);
    }
}

/* What reaches the input through the statistics, as it does in a second derivative; or NULL. Over n elements,
   dx = (dmean + (x - mean) * (2 * dvariance - drstd * rstd^3)) / n. */
static tn_tensor *through_statistics(tn_backward_step *step) {
    tn_tensor *dmean = tn_saved_int(step, CENTERED) ? tn_result_grad(step, MEAN) : NULL;
    tn_tensor *drstd = tn_result_grad(step, RSTD), *dvariance = tn_result_grad(step, VARIANCE);
    if (!dmean && !drstd && !dvariance)
        return NULL;
    const tn_array *input = tn_saved_array(step, INPUT);
    struct grouping grouping = grouping_of(input, tn_saved_int(step, TRAILING), tn_saved_int(step, GROUPS));
    tn_tensor *rstd = tn_saved_result(step, RSTD);
    tn_tensor *slope = dvariance ? tn_mul(dvariance, tn_int(2)) : tn_zeros_like(rstd);
    if (drstd)
        slope = tn_sub(slope, tn_mul(drstd, tn_pow(rstd, tn_int(3))));
    tn_tensor *x = grouped(&grouping, tn_saved_arg(step, INPUT));
    tn_tensor *deviation = tn_sub(x, by_statistic(&grouping, tn_saved_result(step, MEAN)));
    tn_tensor *dx = tn_mul(deviation, by_statistic(&grouping, slope));
    if (dmean)
        dx = tn_add(dx, by_statistic(&grouping, dmean));
    int64_t count = grouping.shape.at[grouping.per_sample ? 2 : 0] * grouping.shape.at[3];
    return tn_reshape(tn_div(dx, tn_int(count)), tn_array_shape(input));
}

static void forward_derivative(tn_backward_step *step) {
    bool fixed = tn_saved_array(step, GIVEN_MEAN) != NULL, wants_input = tn_needs_grad(step, INPUT);
    bool wants_parameters = tn_needs_grad(step, WEIGHT) || tn_needs_grad(step, BIAS);
    tn_tensor *dy = tn_result_grad(step, OUTPUT), *dx = NULL, *dweight = NULL, *dbias = NULL;
    if (dy && (wants_input || wants_parameters))
        call_for_tensors(&standardize_backward_op,
                         TN_ARGS(TENSOR(tn_saved_arg(step, INPUT)), TENSOR(dy),
                                 TENSOR(wants_input ? tn_saved_arg(step, WEIGHT) : NULL),
                                 TENSOR(tn_saved_result(step, MEAN)), TENSOR(tn_saved_result(step, RSTD)),
                                 INT(tn_saved_int(step, TRAILING)), INT(tn_saved_int(step, GROUPS)),
                                 BOOL(tn_saved_int(step, CENTERED)), BOOL(fixed), BOOL(wants_input),
                                 BOOL(wants_parameters)),
                         (tn_tensor * *const[]){&dx, &dweight, &dbias}, 3);
    tn_tensor *indirect = wants_input && !fixed ? through_statistics(step) : NULL;
    if (indirect)
        dx = dx ? tn_add(dx, indirect) : indirect;
    tn_set_arg_grad(step, INPUT, dx);
    tn_set_arg_grad(step, WEIGHT, dweight);
    tn_set_arg_grad(step, BIAS, dbias);
}

#define STANDARDIZED_INPUT (TN_SAVE_ARG(INPUT) | TN_SAVE_RESULT(MEAN) | TN_SAVE_RESULT(RSTD))

/* Statistics that are given, or taken for each item, do not mix the samples. */
static void forward_batch(tn_op_call *call, const tn_batch *batch) {
    bool fixed = !arg_is_none(call, GIVEN_MEAN);
    if (batch->args != 1 << INPUT || (tn_arg_int(call, GROUPS) == 0 && !fixed))
        return;
    tn_value values[TN_MAX_ARGS], results[RESULT_COUNT];
    arg_values(call, values);
    if (tn_arg_int(call, TRAILING) == 0)
        values[INPUT] = TENSOR(merged_arg(call, batch, INPUT));
    tn_call(&standardize_op, values, tn_arg_count(call), results, RESULT_COUNT);
    for (int i = OUTPUT; i < RESULT_COUNT; i++) {
        tn_tensor *result = results[i].as.tensor;
        tn_set_result(call, i, fixed && i != OUTPUT ? tn_expand(result, TN_DIMS(batch->size, -1)) : result);
    }
}

const tn_op standardize_op = {
    SCHEMA("_standardize(Tensor input, Tensor? weight, Tensor? bias, Tensor? mean, Tensor? variance, int trailing, "
           "int groups, bool centered, float eps) -> (Tensor, Tensor, Tensor, Tensor)"),
    .shape = forward_shape,
    .compose = forward_compose,
    .derivative = forward_derivative,
    .saves = {STANDARDIZED_INPUT | TN_SAVE_ARG(WEIGHT), STANDARDIZED_INPUT, STANDARDIZED_INPUT},
    .batch = forward_batch,
};

/* ---- For the norms ---- */

/* Two of a volume's dimensions merge, so that it keeps its layout as a channels-last image does. */
static bool is_channels_last_volume(const struct norm *norm) {
    const tn_array *input = array_of(norm->input, "standardize");
    return input && norm->trailing == 0 && input->ndim == 5 && input->strides[1] == 1 && input->shape[1] > 1;
}

struct standardized standardize(struct norm norm) {
    struct standardized results;
    bool merged = is_channels_last_volume(&norm);
    call_for_tensors(&standardize_op,
                     TN_ARGS(TENSOR(merged ? tn_flatten(norm.input, 2, 3) : norm.input), TENSOR(norm.weight),
                             TENSOR(norm.bias), TENSOR(norm.mean), TENSOR(norm.variance), INT(norm.trailing),
                             INT(norm.groups), BOOL(!norm.uncentered), FLOAT(norm.eps)),
                     (tn_tensor * *const[]){&results.output, &results.mean, &results.rstd, &results.variance},
                     RESULT_COUNT);
    if (merged)
        results.output = tn_view(results.output, tn_shape(norm.input));
    return results;
}

tn_dtype check_parameters(const tn_op_call *call, int first, int count, tn_dims shape) {
    static const char *const names[] = {"a weight", "a bias", "a running mean", "a running variance"};
    tn_dtype input = tn_arg_array(call, 0)->dtype, shared = TN_DTYPE_AUTO;
    for (int arg = first; arg < first + count; arg++) {
        const tn_array *parameter = tn_arg_array(call, arg);
        if (!parameter)
            continue;
        tn_dtype expected = shared ? shared : parameter->dtype == compute_dtype(input) ? parameter->dtype : input;
        if (parameter->dtype != expected)
            tn_call_fail(call, TN_ERROR_DTYPE, "beside an input of %s, expected %s in %s, but got %s",
                         tn_dtype_name(input), names[arg - first], tn_dtype_name(expected),
                         tn_dtype_name(parameter->dtype));
        if (parameter->dtype != expected || !check_shape(call, arg, names[arg - first], shape))
            return TN_DTYPE_AUTO;
        shared = expected;
    }
    return shared ? shared : input;
}

void set_norm_results(tn_op_call *call, struct standardized results, tn_dims shape, tn_dtype dtype) {
    tn_set_result(call, OUTPUT, results.output);
    if (tn_op_result_count(tn_call_op(call)) == 1)
        return;
    tn_set_result(call, MEAN, tn_to_dtype(tn_view(results.mean, shape), dtype));
    tn_set_result(call, RSTD, tn_to_dtype(tn_view(results.rstd, shape), dtype));
}
