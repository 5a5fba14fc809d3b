/* The checks and shape rules that linear algebra shares. */
#include "ops/linalg/linalg.h"

/* ---- Checks ---- */

bool check_two_dims(const tn_op_call *call, int arg, const char *name) {
    const tn_array *array = tn_arg_array(call, arg);
    if (array->ndim < 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "`%s` must be a matrix or a batch of them, but has shape %s", name,
                     array_shape_text(array).text);
    return array->ndim >= 2;
}

bool check_matrices(const tn_op_call *call, int arg, const char *name) {
    tn_dtype dtype = tn_arg_array(call, arg)->dtype;
    if (dtype_is_inexact(dtype) && compute_dtype(dtype) == dtype)
        return check_two_dims(call, arg, name);
    tn_call_fail(call, TN_ERROR_DTYPE, "`%s` must be float32, float64, complex64 or complex128, but is %s", name,
                 tn_dtype_name(dtype));
    return false;
}

bool check_square_shape(const tn_op_call *call, int arg, const char *name) {
    const tn_array *array = tn_arg_array(call, arg);
    if (!check_two_dims(call, arg, name))
        return false;
    if (rows_of(array) != columns_of(array))
        tn_call_fail(call, TN_ERROR_SHAPE, "`%s` must be square, but has shape %s", name, array_shape_text(array).text);
    return rows_of(array) == columns_of(array);
}

bool check_square_matrices(const tn_op_call *call, int arg, const char *name) {
    return check_matrices(call, arg, name) && check_square_shape(call, arg, name);
}

static void report_failure(tn_op_call *call, int64_t item, int32_t code) {
    tn_dims place = tn_array_shape(tn_arg_array(call, 0));
    for (int64_t d = place.count - 1; d >= 0; d--) {
        int64_t size = place.at[d];
        place.at[d] = item % size;
        item /= size;
    }
    char subject[TN_ERROR_MESSAGE_SIZE] = "the matrix";
    if (place.count > 0)
        snprintf(subject, sizeof subject, "matrix %s of the batch", tn_dims_text(place).text);
    const char *name = tn_arg_string(call, 1);
    if (code == INFO_NOT_FINITE)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s holds NaN or an infinity", name, subject);
    else
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s %s %d", name, subject, tn_arg_string(call, 2), (int)code);
}

static void check_info_compose(tn_op_call *call) {
    const tn_array *info = tn_arg_array(call, 0);
    if (info->dtype != TN_INT32)
        tn_call_fail(call, TN_ERROR_DTYPE, "`info` must be int32, but is %s", tn_dtype_name(info->dtype));
    if (info->dtype != TN_INT32 || info->numel == 0 || info->device.type == TN_DEVICE_META)
        return;
    tn_tensor *on_host = tn_contiguous(tn_to_device(tn_arg_tensor(call, 0), tn_cpu()));
    const int32_t *codes = on_host ? tn_data_ptr(on_host) : NULL;
    for (int64_t item = 0; codes && item < info->numel; item++) {
        if (codes[item] != 0) {
            report_failure(call, item, codes[item]);
            return;
        }
    }
}

const tn_op check_info_op = {
    SCHEMA("_linalg_check_info(Tensor info, str name, str problem) -> ()"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = check_info_compose,
    .batch = batch_leading,
};

bool check_info(const tn_op_call *call, tn_tensor *info, const char *problem) {
    const char *name = op_label(tn_call_op(call));
    return tn_call(&check_info_op, TN_ARGS(TENSOR(info), STRING(name), STRING(problem)), NULL, 0) == TN_OK;
}

/* ---- Shapes ---- */

bool broadcast_batches(const tn_op_call *call, int first, int second, tn_dims *batch) {
    const tn_array *a = tn_arg_array(call, first), *b = tn_arg_array(call, second);
    *batch = batch_of(a);
    if (dims_broadcast(batch, b->shape, b->ndim - 2))
        return true;
    tn_call_fail(call, TN_ERROR_SHAPE, "the batches of %s and %s do not broadcast", array_shape_text(a).text,
                 array_shape_text(b).text);
    return false;
}

void define_matrices(tn_op_call *call, int index, tn_dtype dtype, tn_dims batch, int64_t rows, int64_t columns) {
    /* As contiguous transposes first, which checks that the sizes do not overflow. */
    tn_dims turned = matrices_shape(batch, columns, rows), strides = turned;
    tn_define_result(call, index, dtype, turned, TN_CONTIGUOUS_FORMAT);
    if (tn_error_code() != TN_OK)
        return;
    uint64_t step = 1;
    for (int64_t d = turned.count - 1; d >= 0; d--) {
        strides.at[d] = (int64_t)step;
        step *= turned.at[d] > 0 ? (uint64_t)turned.at[d] : 1;
    }
    strides.at[batch.count + 1] = strides.at[batch.count];
    strides.at[batch.count] = 1;
    tn_define_result_strided(call, index, dtype, matrices_shape(batch, rows, columns), strides);
}

void define_vectors(tn_op_call *call, int index, tn_dtype dtype, tn_dims batch, int64_t length) {
    tn_define_result(call, index, dtype, vectors_shape(batch, length), TN_CONTIGUOUS_FORMAT);
}

void define_info(tn_op_call *call, int index, tn_dims batch) {
    tn_define_result(call, index, TN_INT32, batch, TN_CONTIGUOUS_FORMAT);
}

/* ---- Several results ---- */

bool call_for_several(const tn_op *op, const tn_value *args, int arg_count, tn_tensor **results, int count) {
    tn_value values[TN_MAX_RESULTS];
    tn_status status = tn_call(op, args, arg_count, values, count);
    for (int i = 0; i < count; i++)
        results[i] = values[i].as.tensor;
    return status == TN_OK;
}

void set_results(tn_op_call *call, tn_tensor *const *results, int count) {
    for (int i = 0; i < count; i++)
        tn_set_result(call, i, results[i]);
}
