/* The batching and forward-mode rules that many ops share, and the parts that the others are made of. */
#include "dispatch/call.h"
#include "ops/batches.h"
#include "ops/ops.h"

#include <string.h>

void arg_values(const tn_op_call *call, tn_value *values) {
    for (int i = 0; i < tn_arg_count(call); i++)
        values[i] = tn_arg_value(call, i);
}

void call_again(tn_op_call *call, const tn_value *values) {
    const tn_op *op = tn_call_op(call);
    tn_value results[TN_MAX_RESULTS];
    int count = tn_op_result_count(op);
    if (tn_call(op, values, tn_arg_count(call), results, count) != TN_OK)
        return;
    for (int i = 0; i < count; i++)
        tn_set_result(call, i, results[i].as.tensor);
}

/* ---- Batching ---- */

tn_tensor *batched_arg(tn_op_call *call, const tn_batch *batch, int arg) {
    tn_tensor *tensor = tn_arg_tensor(call, arg);
    return !tensor || is_batched(batch, arg) ? tensor : repeat_for_batch(tensor, batch->size);
}

tn_tensor *merged_arg(tn_op_call *call, const tn_batch *batch, int arg) {
    return arg_is_none(call, arg) ? NULL : tn_flatten(batched_arg(call, batch, arg), 0, 1);
}

int64_t sample_ndim(const tn_op_call *call, const tn_batch *batch, int arg) {
    if (!(call->lists >> arg & 1))
        return tn_arg_array(call, arg)->ndim - is_batched(batch, arg);
    const tn_array_list *items = tn_arg_arrays(call, arg);
    int64_t ndim = items->count > 0 ? items->at[0].ndim : 0;
    for (int64_t i = 1; i < items->count; i++)
        if (items->at[i].ndim != ndim)
            return 0;
    return ndim - is_batched(batch, arg);
}

tn_tensor *aligned_arg(tn_op_call *call, const tn_batch *batch, int arg, int64_t ndim) {
    tn_tensor *tensor = tn_arg_tensor(call, arg);
    for (int64_t d = is_batched(batch, arg) ? sample_ndim(call, batch, arg) : ndim; d < ndim; d++)
        tensor = tn_unsqueeze(tensor, 1);
    return tensor;
}

/* The call's values, in which each tensor has the samples, except a single value beside larger tensors. False if that
   one has them, or if the op asks for a memory format that names dimensions by their place. */
static bool batch_tensors(tn_op_call *call, const tn_batch *batch, tn_value *values) {
    const struct schema *schema = &call->entry->schema;
    arg_values(call, values);
    for (int i = 0; i < schema->arg_count; i++) {
        bool given = values[i].kind != TN_VALUE_NONE;
        if (schema->parameters[i].type == ARG_FORMAT && given && values[i].as.integer > TN_CONTIGUOUS_FORMAT)
            return false;
        if ((call->lists >> i & 1) && !is_batched(batch, i))
            return false;
        if (!(schema->tensors >> i & 1) || !given)
            continue;
        if (tn_arg_is_number(call, i) || (sample_ndim(call, batch, i) == 0 && sample_ndim(call, batch, 0) > 0)) {
            if (is_batched(batch, i))
                return false;
        } else {
            values[i] = TENSOR(batched_arg(call, batch, i));
        }
    }
    return true;
}

void batch_leading(tn_op_call *call, const tn_batch *batch) {
    tn_value values[TN_MAX_ARGS];
    if (batch_tensors(call, batch, values))
        call_again(call, values);
}

static int position_of_dim(const tn_op_call *call) {
    const struct schema *schema = &call->entry->schema;
    int arg = 0;
    while (strncmp(schema->parameters[arg].name, "dim", 3) != 0)
        arg++;
    return arg;
}

void batch_along_dim(tn_op_call *call, const tn_batch *batch) {
    tn_value values[TN_MAX_ARGS];
    int arg = position_of_dim(call);
    int64_t ndim = sample_ndim(call, batch, 0);
    if (ndim <= 0 || arg_is_none(call, arg) || !batch_tensors(call, batch, values))
        return;
    FOR_EACH_BIT (i, call->entry->schema.tensors)
        if (!arg_is_none(call, (int)i) && !tn_arg_is_number(call, (int)i) && sample_ndim(call, batch, (int)i) != ndim)
            return;
    bool single = values[arg].kind == TN_VALUE_INT;
    tn_dims dims = single ? TN_DIMS(values[arg].as.integer) : tn_arg_dims(call, arg);
    if (dims.count == 0 || !wrap_dims(call, &dims, ndim))
        return;
    single ? tn_set_arg_int(call, arg, dims.at[0]) : tn_set_arg_dims(call, arg, dims);
    for (int64_t d = 0; d < dims.count; d++)
        dims.at[d]++;
    values[arg] = single ? INT(dims.at[0]) : DIMS(&dims);
    call_again(call, values);
}

void merged_values(tn_op_call *call, const tn_batch *batch, tn_value *values) {
    arg_values(call, values);
    FOR_EACH_BIT (i, call->entry->schema.tensors)
        values[i] = TENSOR(merged_arg(call, batch, (int)i));
}

void batch_items(tn_op_call *call, const tn_batch *batch) {
    tn_value values[TN_MAX_ARGS];
    merged_values(call, batch, values);
    call_again(call, values);
}

void batch_by_loop(tn_op_call *call, const tn_batch *batch) {
    (void)call, (void)batch;
}

/* ---- Forward mode ---- */

static tn_value zeros_like_value(tn_op_call *call, int arg) {
    return tn_arg_is_number(call, arg) ? INT(0) : TENSOR(tn_zeros_like(tn_arg_tensor(call, arg)));
}

void tangent_of_linear(tn_op_call *call, const tn_value *tangents, tn_list *results) {
    (void)results;
    tn_value values[TN_MAX_ARGS];
    arg_values(call, values);
    FOR_EACH_BIT (i, call->entry->schema.tensors | call->lists) {
        const tn_array *array = call->lists >> i & 1 ? NULL : tn_arg_array(call, (int)i);
        if (tangents[i].kind != TN_VALUE_NONE)
            values[i] = tangents[i];
        else if (array && (dtype_is_inexact(array->dtype) || call->entry->op.tags & TN_OP_POINTWISE))
            values[i] = zeros_like_value(call, (int)i);
    }
    call_again(call, values);
}

void tangent_of_bilinear(tn_op_call *call, const tn_value *tangents, tn_list *results) {
    (void)results;
    tn_value values[TN_MAX_ARGS];
    tn_tensor *sum = NULL;
    bool moves[2] = {tangents[0].kind != TN_VALUE_NONE, tangents[1].kind != TN_VALUE_NONE};
    for (int side = 0; side < 2; side++) {
        if (!moves[side] && (side == 0 || moves[0]))
            continue;
        arg_values(call, values);
        values[side] = moves[side] ? tangents[side] : zeros_like_value(call, side);
        FOR_EACH_BIT (i, call->entry->schema.tensors & ~UINT32_C(3))
            values[i] = sum ? NONE : tangents[i];
        tn_tensor *term = tn_call_tensor(tn_call_op(call), values, tn_arg_count(call));
        sum = sum ? tn_add(sum, term) : term;
    }
    tn_set_result(call, 0, sum);
}
