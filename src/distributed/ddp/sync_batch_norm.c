/* Synchronised batch norm. The forward pass gathers each rank's count, means and variances, and combines them in double
   precision: sums of squares would cancel for data far from zero. The backward pass reduces two sums for each channel.
 */
#include "core/caller.h"
#include "distributed/ddp/replicas.h"

#include <tensor/distributed/sync_batch_norm.h>

static const char caller[] = "sync_batch_norm";

enum { INPUT, WEIGHT, BIAS };
enum { SAVED_INPUT, SAVED_WEIGHT, SAVED_MEAN, SAVED_VARIANCE, SAVED_COUNT };

/* Of all ranks' batches, as float64 vectors with an element for each channel. */
struct statistics {
    tn_tensor *mean, *variance, *count;
};

/* What the tape keeps of one call. */
struct call {
    tn_process_group *group;
    double eps;
    struct statistics statistics; /* borrowed, for the forward pass */
};

/* NULL stays NULL. */
static tn_tensor *widened(tn_tensor *vector, tn_tensor *input) {
    return vector ? tn_to_dtype(vector, working_dtype(input)) : NULL;
}

static tn_dims all_but_channels(tn_tensor *input) {
    tn_dims dims = TN_DIMS(0);
    for (int64_t dim = 2; dim < tn_dim(input); dim++)
        dims.at[dims.count++] = dim;
    return dims;
}

static tn_tensor *per_channel(tn_tensor *vector, tn_tensor *input) {
    tn_dims shape = TN_DIMS(tn_size(input, 1));
    while (shape.count < tn_dim(input) - 1)
        shape.at[shape.count++] = 1;
    return tn_reshape(widened(vector, input), shape);
}

static int64_t values_per_channel(tn_tensor *input) {
    int64_t count = tn_size(input, 0);
    for (int64_t dim = 2; dim < tn_dim(input); dim++)
        count *= tn_size(input, dim);
    return count;
}

/* ---- The statistics ---- */

/* Rows of means, variances and counts. */
static tn_tensor *own_statistics(tn_tensor *input) {
    tn_tensor *own = tn_zeros(TN_DIMS(3, tn_size(input, 1)), TN_FLOAT64, tn_tensor_device(input));
    if (tn_numel(input) > 0) {
        tn_tensor *mean = NULL, *variance = NULL;
        tn_var_mean(widened(input, input), all_but_channels(input), 0, false, &variance, &mean);
        tn_copy_(tn_select(own, 0, 0), mean);
        tn_copy_(tn_select(own, 0, 1), variance);
        tn_fill_(tn_select(own, 0, 2), tn_int(values_per_channel(input)));
    }
    return own;
}

static struct statistics gather_statistics(tn_tensor *input, tn_process_group *group) {
    tn_tensor *own = own_statistics(input);
    tn_tensor *all = tn_new_empty(own, TN_DIMS(tn_get_world_size(group), 3, tn_size(input, 1)));
    tn_all_gather(all, own, group);
    tn_tensor *means = tn_select(all, 1, 0), *variances = tn_select(all, 1, 1), *counts = tn_select(all, 1, 2);
    tn_tensor *count = tn_sum_dim(counts, TN_DIMS(0), false), *divisor = tn_clamp_min(count, tn_float(1));
    tn_tensor *mean = tn_div(tn_sum_dim(tn_mul(means, counts), TN_DIMS(0), false), divisor);
    tn_tensor *spread = tn_mul(tn_add(variances, tn_square(tn_sub(means, mean))), counts);
    return (struct statistics){mean, tn_div(tn_sum_dim(spread, TN_DIMS(0), false), divisor), count};
}

/* Whether any rank had values. A rank with two of its own knows that there are enough, and need not wait to read. */
static bool check_count(tn_tensor *input, tn_tensor *count) {
    if (tn_size(input, 1) == 0 || values_per_channel(input) > 1)
        return true;
    double total = tn_item(tn_select(count, 0, 0));
    if (total == 1)
        tn_error_set(TN_ERROR_SHAPE, "%s: needs more than one value for each channel, but all ranks together have one",
                     caller);
    return total > 1;
}

static void move_towards(tn_tensor *running, tn_tensor *statistic, double momentum) {
    tn_tensor *kept = tn_mul(tn_to_dtype(running, TN_FLOAT64), tn_float(1 - momentum));
    tn_copy_(running, tn_add_with(kept, statistic, tn_float(momentum)));
}

/* ---- The function on the tape ---- */

static tn_tensor *normalize(tn_tensor *input, tn_tensor *mean, tn_tensor *variance, tn_tensor *weight, tn_tensor *bias,
                            double eps) {
    return tn_batch_norm_with(input, widened(mean, input), widened(variance, input), widened(weight, input),
                              widened(bias, input), false, 0, eps);
}

static tn_list *forward(tn_function_context *context, tn_list *inputs, void *data) {
    const struct call *call = data;
    const struct statistics *statistics = &call->statistics;
    tn_tensor *input = tn_list_get(inputs, INPUT), *weight = tn_list_get(inputs, WEIGHT);
    tn_save_for_backward(context, TN_LIST(input, weight, statistics->mean, statistics->variance, statistics->count));
    return TN_LIST(
        normalize(input, statistics->mean, statistics->variance, weight, tn_list_get(inputs, BIAS), call->eps));
}

/* With z the normalised input, and means over all ranks: dx = (dy - mean(dy) - z * mean(dy * z)) * weight / deviation.
 */
static tn_tensor *input_gradient(const struct call *call, tn_list *saved, tn_tensor *dy, tn_tensor *z, tn_list *sums) {
    tn_tensor *means = tn_stack(sums, 0), *weight = tn_list_get(saved, SAVED_WEIGHT);
    tn_all_reduce(means, TN_COLLECTIVE_SUM, call->group);
    means = tn_div(means, tn_clamp_min(tn_list_get(saved, SAVED_COUNT), tn_float(1)));
    tn_tensor *gain = tn_rsqrt(tn_add(tn_list_get(saved, SAVED_VARIANCE), tn_float(call->eps)));
    tn_tensor *dx = tn_sub(dy, per_channel(tn_select(means, 0, 0), z));
    tn_addcmul_with_(dx, z, per_channel(tn_select(means, 0, 1), z), tn_float(-1));
    tn_mul_(dx, per_channel(weight ? tn_mul(gain, weight) : gain, z));
    return dx;
}

static tn_list *backward(tn_function_context *context, tn_list *grads, void *data) {
    const struct call *call = data;
    if (tn_is_grad_enabled())
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: there is no second derivative, so create_graph cannot be used", caller);
    tn_list *saved = tn_saved_tensors(context);
    tn_tensor *input = tn_list_get(saved, SAVED_INPUT), *dy = widened(tn_list_get(grads, 0), input);
    tn_tensor *z = normalize(widened(input, input), tn_list_get(saved, SAVED_MEAN), tn_list_get(saved, SAVED_VARIANCE),
                             NULL, NULL, call->eps);
    tn_dims dims = all_but_channels(input);
    tn_tensor *dbias = tn_sum_dim(dy, dims, false), *dweight = tn_sum_dim(tn_mul(dy, z), dims, false);
    tn_tensor *dx =
        tn_needs_input_grad(context, INPUT) ? input_gradient(call, saved, dy, z, TN_LIST(dbias, dweight)) : NULL;
    tn_list *results = TN_LIST(dx, tn_needs_input_grad(context, WEIGHT) ? dweight : NULL,
                               tn_needs_input_grad(context, BIAS) ? dbias : NULL);
    abort_on_error(call->group);
    return results;
}

static void call_destroy(void *call) {
    tn_free(((struct call *)call)->group);
    free(call);
}

/* ---- The public functions ---- */

static void check_vector(tn_tensor *vector, const char *name, tn_tensor *input) {
    if (!vector || tn_error())
        return;
    if (!tn_dims_equal(tn_shape(vector), TN_DIMS(tn_size(input, 1))))
        tn_error_set(TN_ERROR_SHAPE, "%s: `%s` is %s, but the input is %s", caller, name,
                     tn_dims_text(tn_shape(vector)).text, tn_dims_text(tn_shape(input)).text);
    else if (tn_tensor_dtype(vector) != tn_tensor_dtype(input) && tn_tensor_dtype(vector) != working_dtype(input))
        tn_error_set(TN_ERROR_DTYPE, "%s: `%s` is %s, but the input is %s", caller, name,
                     tn_dtype_name(tn_tensor_dtype(vector)), tn_dtype_name(tn_tensor_dtype(input)));
    else if (!tn_device_equal(tn_tensor_device(vector), tn_tensor_device(input)))
        tn_error_set(TN_ERROR_DEVICE, "%s: `%s` is on %s, but the input is on %s", caller, name,
                     tn_device_text(tn_tensor_device(vector)).text, tn_device_text(tn_tensor_device(input)).text);
}

static void check_input(tn_tensor *input, double eps) {
    if (tn_dim(input) < 2)
        tn_error_set(TN_ERROR_SHAPE, "%s: the input must be [N, C, ...], but is %s", caller,
                     tn_dims_text(tn_shape(input)).text);
    else if (!tn_dtype_is_floating_point(tn_tensor_dtype(input)))
        tn_error_set(TN_ERROR_DTYPE, "%s: the input must be of a real dtype, but is %s", caller,
                     tn_dtype_name(tn_tensor_dtype(input)));
    else if (!(eps > 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `eps` must be positive, but is %g", caller, eps);
}

static tn_tensor *record(tn_list *inputs, struct statistics statistics, double eps, tn_process_group *group) {
    static const tn_function function = {sizeof function, "sync_batch_norm", forward, backward};
    struct call *call = tn_error() ? NULL : heap_alloc(sizeof *call);
    if (!call)
        return NULL;
    *call = (struct call){tn_keep(tn_ref(group)), eps, statistics};
    return tn_list_get(tn_function_apply(&function, inputs, call, call_destroy), 0);
}

tn_tensor *tn_sync_batch_norm(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var, tn_tensor *weight,
                              tn_tensor *bias, double momentum, double eps, tn_process_group *group) {
    NAME_HANDLE_ERRORS();
    check_input(input, eps);
    check_vector(running_mean, "running_mean", input);
    check_vector(running_var, "running_var", input);
    check_vector(weight, "weight", input);
    check_vector(bias, "bias", input);
    if (!running_mean != !running_var)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `running_mean` and `running_var` must be given together", caller);
    if (abort_on_error(group))
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_no_autocast();
    struct statistics statistics = gather_statistics(tn_detach(input), group);
    bool has_values = check_count(input, statistics.count);
    tn_tensor *output = record(TN_LIST(input, weight, bias), statistics, eps, group);
    tn_no_grad();
    if (running_mean && has_values) {
        tn_tensor *correction = tn_div(statistics.count, tn_sub(statistics.count, tn_float(1)));
        move_towards(running_mean, statistics.mean, momentum);
        move_towards(running_var, tn_mul(statistics.variance, correction), momentum);
    }
    return tn_scope_end_with(scope, tn_error() ? NULL : output);
}

static tn_tensor *train_over_group(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var, tn_tensor *weight,
                                   tn_tensor *bias, double momentum, double eps, void *group) {
    return tn_sync_batch_norm(input, running_mean, running_var, weight, bias, momentum, eps, group);
}

bool tn_nn_is_sync_batch_norm(tn_module *module) {
    NAME_HANDLE_ERRORS();
    return tn_nn_is_batch_norm(module) && tn_nn_batch_norm_get_training_function(module) == train_over_group;
}

static void convert(tn_module *module, const char *path, void *group) {
    (void)path;
    if (group && tn_nn_is_batch_norm(module))
        tn_nn_batch_norm_set_training_function(module, train_over_group, tn_keep(tn_ref(group)), free_handle);
    else if (tn_nn_is_sync_batch_norm(module))
        tn_nn_batch_norm_set_training_function(module, NULL, NULL, NULL);
}

tn_status tn_convert_sync_batchnorm(tn_module *module, tn_process_group *group) {
    NAME_HANDLE_ERRORS();
    return group && tn_get_rank(group) < 0 ? tn_error_code() : tn_module_visit(module, convert, group);
}
