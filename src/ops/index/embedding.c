/* Looking up rows of a table. */
#include "ops/index/embedding.h"
#include "core/options.h"

#include <math.h>

bool check_table(const tn_op_call *call) {
    const tn_array *weight = tn_arg_array(call, 0);
    if (check_index_dtype(call, 1, "indices") && weight->ndim != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "the weight must be a matrix, but has shape %s",
                     array_shape_text(weight).text);
    return !tn_error();
}

tn_tensor *count_lookups(tn_tensor *indices, int64_t rows) {
    tn_tensor *counts = tn_zeros(TN_DIMS(rows), TN_INT64, tn_tensor_device(indices));
    tn_scatter_add_(counts, 0, indices, tn_int(1));
    return counts;
}

/* ---- embedding ---- */

static void embedding_shape(tn_op_call *call) {
    const tn_array *weight = tn_arg_array(call, 0);
    tn_dims shape = tn_array_shape(tn_arg_array(call, 1));
    if (!check_table(call) || !check_ndim(call, shape.count + 1))
        return;
    shape.at[shape.count++] = weight->shape[1];
    tn_require_arg(call, 1, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, weight->dtype, shape, TN_CONTIGUOUS_FORMAT);
    if (weight->numel == 0)
        tn_skip_kernels(call);
}

static void embedding_compose(tn_op_call *call) {
    select_from_empty(call, 1, 0);
}

static void embedding_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0,
                    CALL(embedding_backward_op, TENSOR(tn_result_grad(step, 0)), TENSOR(tn_saved_arg(step, 1)),
                         INT(tn_saved_array(step, 0)->shape[0]), INT(tn_saved_int(step, 2)),
                         BOOL(tn_saved_int(step, 3))));
}

static void embedding_batch(tn_op_call *call, const tn_batch *batch) {
    tn_value values[TN_MAX_ARGS];
    arg_values(call, values);
    /* Scaling by frequency would count the lookups of all the samples together. */
    if (!is_batched(batch, 0) && !tn_arg_int(call, 3))
        call_again(call, values);
}

const tn_op embedding_op = {
    SCHEMA("embedding(Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=False, bool "
           "sparse=False) -> Tensor"),
    .shape = embedding_shape,
    .compose = embedding_compose,
    .derivative = embedding_derivative,
    .saves = {TN_SAVE_ARG(1)},
    .batch = embedding_batch,
};

static void embedding_backward_compose(tn_op_call *call) {
    const tn_array *given = tn_arg_array(call, 0);
    tn_dims shape = tn_array_shape(tn_arg_array(call, 1));
    int64_t rows = tn_arg_int(call, 2), padding = tn_arg_int(call, 3);
    if (!check_dtype(call, given->dtype, INEXACT) || !check_index_dtype(call, 1, "indices") ||
        !check_ndim(call, shape.count + 1))
        return;
    int64_t width = size_along(given, given->ndim - 1);
    shape.at[shape.count++] = width;
    if (!check_shape(call, 0, "a gradient", shape))
        return;
    tn_tensor *indices = flattened(tn_arg_tensor(call, 1));
    tn_tensor *grad = tn_reshape(tn_arg_tensor(call, 0), TN_DIMS(tn_numel(indices), width));
    if (tn_arg_int(call, 4)) {
        tn_tensor *counts = tn_gather(count_lookups(indices, rows), 0, indices);
        grad = tn_div(widened(grad), tn_unsqueeze(counts, 1));
    }
    tn_tensor *total = tn_zeros(TN_DIMS(rows, width), tn_tensor_dtype(grad), given->device);
    tn_index_add_(total, 0, indices, grad);
    if (padding >= 0 && padding < rows)
        tn_index_fill_(total, 0, tn_full(TN_NO_DIMS, tn_int(padding), TN_INT64, given->device), tn_int(0));
    tn_set_result(call, 0, tn_to_dtype(total, given->dtype));
}

const tn_op embedding_backward_op = {
    SCHEMA("embedding_dense_backward(Tensor grad_output, Tensor indices, int num_weights, int padding_idx, bool "
           "scale_grad_by_freq) -> Tensor"),
    .compose = embedding_backward_compose,
};

/* ---- embedding_renorm ---- */

/* PyTorch adds this to a norm, so that rounding leaves the row within the limit. */
#define NORM_MARGIN 1e-7

/* A row that is named twice is written twice, with the same values. */
static void embedding_renorm_compose(tn_op_call *call) {
    const tn_array *weight = tn_arg_array(call, 0);
    if (!check_table(call) || !check_dtype(call, weight->dtype, INEXACT))
        return;
    tn_tensor *indices = checked_index(flattened(tn_arg_tensor(call, 1)), weight->shape[0], true, "embedding_renorm");
    tn_tensor *rows = widened(tn_index_select(tn_arg_tensor(call, 0), 0, indices));
    tn_tensor *limit = tn_float(tn_arg_float(call, 2));
    tn_tensor *norms = tn_linalg_vector_norm(rows, tn_arg_float(call, 3), TN_DIMS(1), true);
    tn_tensor *scales = tn_where(tn_gt(norms, limit), tn_div(limit, tn_add(norms, tn_float(NORM_MARGIN))), tn_int(1));
    FORWARD(call, index_copy_op, TENSOR(tn_arg_tensor(call, 0)), INT(0), TENSOR(indices),
            TENSOR(tn_to_dtype(tn_mul(rows, scales), weight->dtype)));
}

const tn_op embedding_renorm_op = {
    SCHEMA("embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> Tensor"),
    .compose = embedding_renorm_compose,
};

tn_status tn_embedding_renorm_(tn_tensor *weight, tn_tensor *indices, double max_norm, double norm_type) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_status status =
        CALL_IN_PLACE(embedding_renorm_op, TENSOR(weight), TENSOR(indices), FLOAT(max_norm), FLOAT(norm_type));
    tn_scope_end(scope);
    return status;
}

/* ---- Options ---- */

static const tn_embedding_options default_options = {
    .size = sizeof(tn_embedding_options),
    .padding_idx = TN_NONE,
    .max_norm = INFINITY,
    .norm_type = 2,
};

void tn_embedding_options_init(tn_embedding_options *options, size_t size) {
    options_write(options, size, &default_options, sizeof default_options);
}

int64_t padding_row(const char *op, int64_t padding_idx, int64_t rows) {
    if (padding_idx == TN_NONE)
        return TN_NONE;
    if (padding_idx < -rows || padding_idx >= rows)
        tn_error_set(TN_ERROR_INDEX, "%s: `padding_idx` %lld is out of range for size %lld", op, (long long)padding_idx,
                     (long long)rows);
    return padding_idx < 0 ? padding_idx + rows : padding_idx;
}

tn_embedding_options apply_options(const char *op, tn_tensor *input, tn_tensor *weight,
                                   const tn_embedding_options *given) {
    tn_embedding_options options = default_options;
    const tn_array *table = array_of(weight, op);
    if (!table || !options_read(&options, sizeof options, given, op))
        return default_options;
    options.padding_idx = padding_row(op, options.padding_idx, size_along(table, 0));
    if (options.max_norm != INFINITY)
        tn_embedding_renorm_(weight, input, options.max_norm, options.norm_type);
    return options;
}

tn_tensor *tn_embedding(tn_tensor *input, tn_tensor *weight) {
    return CALL(embedding_op, TENSOR(weight), TENSOR(input));
}

tn_tensor *tn_embedding_with(tn_tensor *input, tn_tensor *weight, const tn_embedding_options *given) {
    tn_embedding_options options = apply_options("embedding", input, weight, given);
    return CALL(embedding_op, TENSOR(weight), TENSOR(input),
                INT(options.padding_idx == TN_NONE ? -1 : options.padding_idx), BOOL(options.scale_grad_by_freq));
}
