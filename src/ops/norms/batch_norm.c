/* The norms that keep running statistics: batch norm, in each of ATen's forms, and instance norm. */
#include "ops/norms/standardize.h"

#define DEFAULT_MOMENTUM 0.1
#define DEFAULT_EPS 1e-5

#define PARAMETERS "Tensor input, Tensor? weight, Tensor? bias"
#define WRITTEN_STATISTICS "Tensor(a!)? running_mean, Tensor(b!)? running_var"
#define SETTINGS "float momentum, float eps"

enum { INPUT, WEIGHT, BIAS, RUNNING_MEAN, RUNNING_VAR, TRAINING, MOMENTUM, EPS };

/* ---- Running statistics. Every check comes before the first write. ---- */

static void check_running(tn_op_call *call, int arg, const char *name, bool training) {
    tn_tensor *running = tn_arg_tensor(call, arg);
    if (!running)
        return;
    if (tn_is_grad_enabled() && tn_requires_grad(running))
        tn_call_fail(call, TN_ERROR_AUTOGRAD, "%s cannot require a gradient", name);
    else if (training && array_is_expanded(tn_arg_array(call, arg)))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot update %s whose elements share an address", name);
}

/* Checks the arguments from INPUT to EPS, and returns the parameters' dtype; or TN_DTYPE_AUTO, with an error. */
static tn_dtype check_arguments(tn_op_call *call) {
    bool training = tn_arg_int(call, TRAINING), has_running = !arg_is_none(call, RUNNING_MEAN);
    if (!check_has_channels(call))
        return TN_DTYPE_AUTO;
    if (has_running == arg_is_none(call, RUNNING_VAR))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`running_mean` and `running_var` must be given together");
    else if (!has_running && !training)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "needs running statistics when it does not use the input's");
    check_running(call, RUNNING_MEAN, "a running mean", training);
    check_running(call, RUNNING_VAR, "a running variance", training);
    return tn_error() ? TN_DTYPE_AUTO : check_parameters(call, WEIGHT, 4, TN_DIMS(tn_arg_array(call, INPUT)->shape[1]));
}

/* How many values each statistic is taken over. */
static int64_t value_count(const tn_op_call *call, bool per_sample) {
    tn_dims shape = tn_array_shape(tn_arg_array(call, INPUT));
    return (per_sample ? 1 : shape.at[0]) * dims_product(&shape, 2, shape.count);
}

static bool check_enough_values(const tn_op_call *call, bool per_sample) {
    if (tn_arg_int(call, TRAINING) && value_count(call, per_sample) == 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "needs more than one value for each statistic, but the input is %s",
                     array_shape_text(tn_arg_array(call, INPUT)).text);
    return !tn_error();
}

static void update_running(tn_op_call *call, const struct standardized *results, bool per_sample) {
    double momentum = tn_arg_float(call, MOMENTUM), count = (double)value_count(call, per_sample);
    tn_tensor *running[] = {tn_arg_tensor(call, RUNNING_MEAN), tn_arg_tensor(call, RUNNING_VAR)};
    tn_tensor *found[] = {results->mean, results->variance}, *kept[2];
    double shares[] = {momentum, momentum * count / (count - 1)};
    if (!running[0] || !tn_arg_int(call, TRAINING) || tn_arg_array(call, INPUT)->numel == 0)
        return;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    for (int i = 0; i < 2; i++) {
        kept[i] = tn_mul(widened(running[i]), tn_float(1 - momentum));
        /* Forward mode goes on under tn_no_grad. */
        found[i] = tn_detach(per_sample ? tn_mean_dim(found[i], TN_DIMS(0), false) : found[i]);
    }
    for (int i = 0; i < 2; i++)
        tn_call_into(&add_op, TN_ARGS(TENSOR(kept[i]), TENSOR(found[i]), FLOAT(shares[i])), &running[i], 1);
    tn_scope_end(scope);
}

static struct standardized standardize_arguments(tn_op_call *call, tn_tensor *input, int64_t groups) {
    struct norm norm = {input, tn_arg_tensor(call, WEIGHT), tn_arg_tensor(call, BIAS), .eps = tn_arg_float(call, EPS)};
    if (tn_arg_int(call, TRAINING)) {
        norm.groups = groups;
    } else {
        norm.mean = tn_arg_tensor(call, RUNNING_MEAN);
        norm.variance = tn_arg_tensor(call, RUNNING_VAR);
    }
    return standardize(norm);
}

/* ---- Batch norm ---- */

static void batch_norm_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, INPUT);
    /* PyTorch lets an empty vector through, although it has no channels. */
    if (input->ndim == 1 && input->numel == 0) {
        tn_set_result(call, 0, tn_clone(tn_arg_tensor(call, INPUT)));
        return;
    }
    if (!check_arguments(call) || !check_enough_values(call, false))
        return;
    double eps = tn_arg_float(call, EPS);
    if (eps < 0 || (eps == 0 && tn_arg_int(call, TRAINING))) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`eps` must be positive, or 0 outside training, but is %g", eps);
        return;
    }
    struct standardized results = standardize_arguments(call, tn_arg_tensor(call, INPUT), 0);
    tn_set_result(call, 0, results.output);
    update_running(call, &results, false);
}

const tn_op batch_norm_op = {
    SCHEMA("batch_norm(" PARAMETERS ", " WRITTEN_STATISTICS ", bool training, " SETTINGS ", bool cudnn_enabled=True) "
           "-> Tensor"),
    .compose = batch_norm_compose,
};

tn_tensor *tn_batch_norm(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var, tn_tensor *weight,
                         tn_tensor *bias, bool training) {
    return tn_batch_norm_with(input, running_mean, running_var, weight, bias, training, DEFAULT_MOMENTUM, DEFAULT_EPS);
}

tn_tensor *tn_batch_norm_with(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var, tn_tensor *weight,
                              tn_tensor *bias, bool training, double momentum, double eps) {
    return CALL(batch_norm_op, TENSOR(input), TENSOR(weight), TENSOR(bias), TENSOR(running_mean), TENSOR(running_var),
                BOOL(training), FLOAT(momentum), FLOAT(eps));
}

/* ---- The forms that exported programs call. They also give the batch's mean and rstd, or empty ones. ---- */

static void native_compose(tn_op_call *call) {
    tn_dtype dtype = check_arguments(call);
    bool training = tn_arg_int(call, TRAINING);
    if (dtype && training && tn_arg_array(call, INPUT)->numel == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot train on an empty input, of shape %s",
                     array_shape_text(tn_arg_array(call, INPUT)).text);
    if (tn_error())
        return;
    struct standardized results = standardize_arguments(call, tn_arg_tensor(call, INPUT), 0), shown = results;
    shown.mean = training ? tn_detach(results.mean) : tn_empty(TN_DIMS(0), dtype, tn_call_device(call));
    shown.rstd = training ? tn_detach(results.rstd) : tn_empty_like(shown.mean);
    set_norm_results(call, shown, tn_shape(shown.mean), dtype);
    update_running(call, &results, false);
}

const tn_op native_batch_norm_op = {
    SCHEMA("native_batch_norm(" PARAMETERS ", " WRITTEN_STATISTICS ", bool training, " SETTINGS ") "
           "-> (Tensor, Tensor, Tensor)"),
    .aliases = "_native_batch_norm_legit",
    .compose = native_compose,
};

/* Sets the first three results from native_batch_norm. `momentum` and `eps` are the call's last arguments. */
static void call_native(tn_op_call *call, tn_tensor *running_mean, tn_tensor *running_var, bool training) {
    int count = tn_arg_count(call);
    tn_value results[3];
    tn_call(&native_batch_norm_op,
            TN_ARGS(tn_arg_value(call, INPUT), tn_arg_value(call, WEIGHT), tn_arg_value(call, BIAS),
                    TENSOR(running_mean), TENSOR(running_var), BOOL(training), tn_arg_value(call, count - 2),
                    tn_arg_value(call, count - 1)),
            results, 3);
    for (int i = 0; i < 3; i++)
        tn_set_result(call, i, results[i].as.tensor);
}

static void no_stats_compose(tn_op_call *call) {
    call_native(call, NULL, NULL, tn_arg_int(call, 3));
}

const tn_op batch_norm_no_stats_op = {
    SCHEMA("_native_batch_norm_legit.no_stats(" PARAMETERS ", bool training, " SETTINGS
           ") -> (Tensor, Tensor, Tensor)"),
    .compose = no_stats_compose,
};

static void functional_compose(tn_op_call *call) {
    tn_tensor *mean = tn_clone(tn_arg_tensor(call, RUNNING_MEAN)), *var = tn_clone(tn_arg_tensor(call, RUNNING_VAR));
    call_native(call, mean, var, tn_arg_int(call, TRAINING));
    tn_set_result(call, 3, mean);
    tn_set_result(call, 4, var);
}

const tn_op batch_norm_functional_op = {
    SCHEMA("_native_batch_norm_legit_functional(" PARAMETERS ", Tensor running_mean, Tensor running_var, "
           "bool training, " SETTINGS ") -> (Tensor, Tensor, Tensor, Tensor, Tensor)"),
    .compose = functional_compose,
};

/* These three have their mode in their names. A fourth result is a workspace for cuDNN, and is empty. */
static void named_mode_compose(tn_op_call *call) {
    const tn_op *op = tn_call_op(call);
    call_native(call, tn_arg_tensor(call, RUNNING_MEAN), tn_arg_tensor(call, RUNNING_VAR),
                op == &batch_norm_with_update_op);
    if (tn_op_result_count(op) == 4)
        tn_set_result(call, 3, tn_empty(TN_DIMS(0), TN_UINT8, tn_call_device(call)));
}

const tn_op batch_norm_no_training_op = {
    SCHEMA("_native_batch_norm_legit_no_training(" PARAMETERS ", Tensor running_mean, Tensor running_var, " SETTINGS
           ") -> (Tensor, Tensor, Tensor)"),
    .compose = named_mode_compose,
};

const tn_op batch_norm_no_update_op = {
    SCHEMA("_batch_norm_no_update(" PARAMETERS ", Tensor? running_mean, Tensor? running_var, " SETTINGS
           ") -> (Tensor, Tensor, Tensor, Tensor)"),
    .compose = named_mode_compose,
};

const tn_op batch_norm_with_update_op = {
    SCHEMA("_batch_norm_with_update(" PARAMETERS ", " WRITTEN_STATISTICS ", " SETTINGS
           ") -> (Tensor, Tensor, Tensor, Tensor)"),
    .compose = named_mode_compose,
};

/* ---- Instance norm, which is group norm with a group for each channel ---- */

static void instance_norm_compose(tn_op_call *call) {
    if (!check_arguments(call) || !check_enough_values(call, true))
        return;
    tn_tensor *input = tn_contiguous(tn_arg_tensor(call, INPUT));
    struct standardized results = standardize_arguments(call, input, tn_arg_array(call, INPUT)->shape[1]);
    tn_set_result(call, 0, results.output);
    update_running(call, &results, true);
}

const tn_op instance_norm_op = {
    SCHEMA("instance_norm(" PARAMETERS ", " WRITTEN_STATISTICS ", bool use_input_stats, " SETTINGS
           ", bool cudnn_enabled=True) -> Tensor"),
    .compose = instance_norm_compose,
};

tn_tensor *tn_instance_norm(tn_tensor *input, tn_tensor *weight, tn_tensor *bias) {
    return tn_instance_norm_with(input, NULL, NULL, weight, bias, true, DEFAULT_MOMENTUM, DEFAULT_EPS);
}

tn_tensor *tn_instance_norm_with(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var, tn_tensor *weight,
                                 tn_tensor *bias, bool use_input_stats, double momentum, double eps) {
    return CALL(instance_norm_op, TENSOR(input), TENSOR(weight), TENSOR(bias), TENSOR(running_mean),
                TENSOR(running_var), BOOL(use_input_stats), FLOAT(momentum), FLOAT(eps));
}
