/* Jacobians and Hessians: vjp or jvp, mapped over the rows of an identity matrix. */
#include "transforms/func.h"

/* One batch for each tensor. Together their samples are the unit vectors of all the tensors' elements. */
static tn_list *unit_vectors(tn_list *tensors) {
    int64_t total = 0, start = 0;
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        total += tn_numel(tn_list_get(tensors, i));
    tn_list *batches = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(tensors); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        int64_t count = tn_numel(tensor);
        tn_tensor *batch = tn_zeros(TN_DIMS(total, count), tn_tensor_dtype(tensor), tn_tensor_device(tensor));
        tn_fill_(tn_diagonal(batch, -start, 0, 1), tn_int(1));
        tn_list_append(batches, tn_view(batch, tn_shape(repeat_for_batch(tensor, total))));
        start += count;
    }
    return batches;
}

/* The samples of `batch` from `start` on, one for each element of `like`, in its shape. */
static tn_tensor *block_for(tn_tensor *batch, int64_t start, tn_tensor *like) {
    tn_dims shape = tn_shape(like), rest = tn_shape(batch);
    if (shape.count + rest.count - 1 > TN_MAX_DIMS)
        tn_error_set(TN_ERROR_SHAPE, "a Jacobian can have at most %d dimensions", TN_MAX_DIMS);
    for (int64_t d = 1; d < rest.count && !pending_error(); d++)
        shape.at[shape.count++] = rest.at[d];
    return tn_reshape(tn_narrow(batch, 0, start, tn_numel(like)), shape);
}

/* ---- Reverse mode ---- */

static tn_list *pull_back_row(tn_list *cotangents, void *recording) {
    return pull_back(recording, cotangents, "jacrev");
}

static tn_list *call_jacrev(tn_list *inputs, void *data) {
    const struct func *func = data;
    int64_t first = func->options.derivative.first, count = count_variables(func, inputs, false, "jacrev");
    struct recording recording;
    tn_list *outputs = run_recorded(func->inner->callable, inputs, first, count, &recording);
    int64_t values = count_values(func, outputs, "jacrev");
    if (values < 0)
        return NULL;
    tn_vmap_options options = tn_vmap_defaults();
    tn_list *units = unit_vectors(list_part(outputs, 0, values)), *jacobians = tn_list_new();
    tn_list *rows = run_batched((struct callable){pull_back_row, &recording}, units, &options);
    for (int64_t o = 0, start = 0; rows && o < values; start += tn_numel(tn_list_get(outputs, o++)))
        for (int64_t i = first; i < first + count; i++)
            tn_list_append_named(jacobians, tn_list_name(inputs, i),
                                 block_for(tn_list_get(rows, i), start, tn_list_get(outputs, o)));
    return with_outputs(func, jacobians, outputs);
}

/* ---- Forward mode ---- */

struct column_job {
    const struct func *func;
    tn_list *inputs;
};

/* The outputs' tangents, and then the outputs. */
static tn_list *push_forward_column(tn_list *units, void *data) {
    const struct column_job *job = data;
    int64_t first = job->func->options.derivative.first;
    tn_list *tangents = tn_list_new(), *outputs;
    for (int64_t i = 0; i < tn_list_size(job->inputs); i++)
        tn_list_append(tangents, i >= first && i - first < tn_list_size(units) ? tn_list_get(units, i - first) : NULL);
    tn_list *both = run_with_tangents(job->func->inner->callable, job->inputs, tangents, &outputs);
    tn_list_extend(both, outputs);
    return both;
}

/* Moves the first `count` dimensions to the end. */
static tn_tensor *rotate(tn_tensor *tensor, int64_t count) {
    tn_dims order = tn_shape(tensor);
    for (int64_t d = 0; d < order.count; d++)
        order.at[d] = (d + count) % order.count;
    return tn_permute(tensor, order);
}

static tn_list *call_jacfwd(tn_list *inputs, void *data) {
    const struct func *func = data;
    int64_t first = func->options.derivative.first, count = count_variables(func, inputs, false, "jacfwd");
    tn_vmap_options options = tn_vmap_defaults();
    options.randomness = TN_RANDOMNESS_SAME;
    tn_list *columns = run_batched((struct callable){push_forward_column, &(struct column_job){func, inputs}},
                                   unit_vectors(list_part(inputs, first, first + count)), &options);
    if (!columns)
        return NULL;
    tn_list *outputs = list_part(columns, tn_list_size(columns) / 2, tn_list_size(columns)), *jacobians = tn_list_new();
    int64_t values = count_values(func, outputs, "jacfwd");
    for (int64_t o = 0; o < values; o++)
        for (int64_t i = first, start = 0; i < first + count; start += tn_numel(tn_list_get(inputs, i++))) {
            tn_tensor *input = tn_list_get(inputs, i);
            tn_list_append_named(jacobians, tn_list_name(inputs, i),
                                 rotate(block_for(tn_list_get(columns, o), start, input), tn_dim(input)));
        }
    /* The outputs are the same for every column. */
    for (int64_t o = func->options.derivative.with_value ? 0 : values; values > 0 && o < tn_list_size(outputs); o++)
        if (tn_list_get(outputs, o))
            tn_list_set(outputs, o, tn_select(tn_list_get(outputs, o), 0, 0));
    return with_outputs(func, jacobians, outputs);
}

/* ---- The Hessian ---- */

/* To the outer Jacobian, the outputs that `with_value` adds are auxiliary. Their number is known once the function has
   run. */
struct hessian_job {
    const struct func *func;
    struct func *outer;
};

static tn_list *first_derivatives(tn_list *inputs, void *data) {
    const struct hessian_job *job = data;
    const tn_derivative_options *options = &job->func->options.derivative;
    tn_list *results = call_jacrev(inputs, (void *)job->func);
    int64_t count = count_variables(job->func, inputs, false, "hessian");
    if (results && count > 0 && options->with_value)
        job->outer->options.derivative.aux_count += (tn_list_size(results) - options->aux_count) / (count + 1);
    return results;
}

static tn_list *call_hessian(tn_list *inputs, void *data) {
    struct func inner = {0}, outer = {.inner = &inner};
    struct hessian_job job = {data, &outer};
    inner.callable = (struct callable){first_derivatives, &job};
    outer.options.derivative = job.func->options.derivative;
    outer.options.derivative.with_value = false;
    return call_jacfwd(inputs, &outer);
}

/* ---- The public functions ---- */

tn_func *tn_func_jacrev_with(tn_func *func, const tn_derivative_options *options) {
    return derivative_of(func, call_jacrev, options, "func_jacrev");
}

tn_func *tn_func_jacrev(tn_func *func, int64_t count) {
    tn_derivative_options options = options_for_first(count);
    return tn_func_jacrev_with(func, &options);
}

tn_func *tn_func_jacfwd_with(tn_func *func, const tn_derivative_options *options) {
    return derivative_of(func, call_jacfwd, options, "func_jacfwd");
}

tn_func *tn_func_jacfwd(tn_func *func, int64_t count) {
    tn_derivative_options options = options_for_first(count);
    return tn_func_jacfwd_with(func, &options);
}

tn_func *tn_func_hessian_with(tn_func *func, const tn_derivative_options *options) {
    return derivative_of(func, call_hessian, options, "func_hessian");
}

tn_func *tn_func_hessian(tn_func *func, int64_t count) {
    tn_derivative_options options = options_for_first(count);
    return tn_func_hessian_with(func, &options);
}
