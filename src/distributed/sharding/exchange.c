/* A unit's two collectives: the all-gather of its parameters, and the reduce-scatter of their gradients. Each is one
   message, with a row for every rank, in which every parameter takes `stride` elements. */
#include "distributed/sharding/fsdp.h"

void transfer_drop(struct transfer *transfer) {
    tn_free(transfer->work);
    tn_free(transfer->result);
    *transfer = (struct transfer){0};
}

/* The result, which the current stream may use. */
static tn_tensor *transfer_finish(struct transfer *transfer) {
    tn_tensor *result = tn_ref(transfer->result);
    tn_work_wait(transfer->work);
    tn_record_stream(result, tn_current_stream(transfer->unit->fsdp->options.device));
    transfer_drop(transfer);
    return result;
}

/* ---- Parameters ---- */

/* The parameter's part of a message of bytes: [ranks, stride]. */
static tn_tensor *columns_of(const struct parameter *parameter, tn_tensor *message) {
    tn_dtype dtype = tn_tensor_dtype(parameter->whole);
    int64_t bytes = parameter->stride * (int64_t)tn_dtype_size(dtype);
    return tn_view_dtype(tn_narrow(message, 1, parameter->offset, bytes), dtype);
}

static struct transfer begin_gather(struct unit *unit) {
    const struct fsdp *fsdp = unit->fsdp;
    tn_scope scope = plain_scope();
    tn_tensor *message = tn_empty(TN_DIMS(fsdp->world_size, unit->message_bytes), TN_UINT8, fsdp->options.device);
    for (int64_t i = 0; i < unit->parameter_count; i++) {
        const struct parameter *parameter = &unit->parameters[i];
        if (tn_numel(parameter->shard) == 0)
            continue;
        tn_tensor *values = tn_ravel(parameter->shard);
        /* The GPU fetches a copy in its own time, and the host may write to the shard meanwhile. */
        if (fsdp->options.device.type != TN_DEVICE_CPU && tn_tensor_device(values).type == TN_DEVICE_CPU)
            values = tn_pin_memory(values);
        tn_tensor *row = tn_select(columns_of(parameter, message), 0, fsdp->rank);
        tn_copy_with_(tn_narrow(row, 0, 0, tn_numel(values)), values, true);
    }
    tn_work *work = tn_all_gather_async(message, tn_select(message, 0, fsdp->rank), fsdp->group);
    struct transfer transfer = {unit, tn_keep(work), tn_keep(message)};
    tn_scope_end(scope);
    return transfer;
}

void unit_prefetch(struct fsdp *fsdp, struct unit *unit) {
    if (fsdp->prefetch.unit == unit)
        return;
    if (fsdp->prefetch.unit) {
        tn_work_wait(fsdp->prefetch.work);
        transfer_drop(&fsdp->prefetch);
    }
    if (unit && unit->message_bytes > 0)
        fsdp->prefetch = begin_gather(unit);
}

void unit_gather(struct unit *unit) {
    struct fsdp *fsdp = unit->fsdp;
    unit_reshard(unit);
    if (unit->message_bytes == 0)
        return;
    tn_scope scope = plain_scope();
    struct transfer own = fsdp->prefetch.unit == unit ? (struct transfer){0} : begin_gather(unit);
    tn_tensor *message = transfer_finish(own.unit ? &own : &fsdp->prefetch);
    for (int64_t i = 0; i < unit->parameter_count; i++) {
        const struct parameter *parameter = &unit->parameters[i];
        if (parameter->stride > 0)
            tn_storage_refill(parameter->whole, tn_clone_with(columns_of(parameter, message), TN_CONTIGUOUS_FORMAT));
    }
    tn_scope_end(scope);
}

void unit_reshard(struct unit *unit) {
    unit->keeper = NULL;
    for (int64_t i = 0; i < unit->parameter_count; i++)
        tn_storage_release(unit->parameters[i].whole);
}

/* ---- Gradients. After them, a row has a flag for each parameter: whether this rank used it. One that no rank used
   gets no gradient, as in one process, so that the optimizer leaves it alone. ---- */

void unit_collect_gradients(struct unit *unit, tn_list *leaves) {
    const struct fsdp *fsdp = unit->fsdp;
    for (int64_t i = 0; i < unit->parameter_count; i++) {
        struct parameter *parameter = &unit->parameters[i];
        tn_scope scope = plain_scope();
        tn_tensor *leaf = tn_list_get(leaves, i), *grad = tn_grad(leaf);
        if (grad && parameter->unreduced)
            tn_add_(parameter->unreduced, grad);
        else if (grad)
            parameter->unreduced = tn_keep(fsdp->sync_gradients ? grad : tn_to_dtype(grad, fsdp->options.reduce_dtype));
        tn_set_grad(leaf, NULL);
        tn_scope_end(scope);
    }
    unit->owes_reduction = true;
}

/* Deals a whole gradient, or NULL for zeros, out to the rows of `columns`. */
static void spread(tn_tensor *columns, tn_tensor *grad) {
    if (!grad || tn_numel(grad) == 0 || tn_dim(grad) == 0) {
        tn_copy_(columns, grad && tn_dim(grad) == 0 ? grad : tn_int(0));
        return;
    }
    int64_t stride = tn_size(columns, 1), full_rows = tn_numel(grad) / stride, rest = tn_numel(grad) % stride;
    tn_tensor *values = tn_ravel(grad);
    tn_copy_(tn_narrow(columns, 0, 0, full_rows),
             tn_view(tn_narrow(values, 0, 0, full_rows * stride), TN_DIMS(full_rows, stride)));
    tn_zero_(tn_slice(columns, 0, full_rows, TN_NONE, 1));
    if (rest > 0)
        tn_copy_(tn_narrow(tn_select(columns, 0, full_rows), 0, 0, rest), tn_narrow(values, 0, -rest, rest));
}

/* Sets each parameter's contribution, and returns room for the message; or NULL if all are frozen. */
static tn_tensor *plan_reduction(struct unit *unit) {
    const struct fsdp *fsdp = unit->fsdp;
    tn_dtype dtype = TN_DTYPE_AUTO;
    int64_t width = unit->parameter_count;
    for (int64_t i = 0; i < unit->parameter_count; i++) {
        struct parameter *parameter = &unit->parameters[i];
        parameter->contribution = TAKES_NO_PART;
        if (!tn_requires_grad(parameter->shard))
            continue;
        parameter->contribution = parameter->unreduced ? GAVE_GRADIENT : GAVE_ZEROS;
        dtype = tn_promote_types(dtype ? dtype : tn_tensor_dtype(parameter->whole), tn_tensor_dtype(parameter->whole));
        width += parameter->stride;
    }
    if (!dtype)
        return NULL;
    dtype = fsdp->options.reduce_dtype ? fsdp->options.reduce_dtype : dtype;
    return tn_empty(TN_DIMS(fsdp->world_size, width), dtype, fsdp->options.device);
}

static void begin_reduction(struct unit *unit) {
    struct fsdp *fsdp = unit->fsdp;
    tn_scope scope = plain_scope();
    tn_tensor *message = plan_reduction(unit);
    tn_tensor *flags = message ? tn_narrow(message, 1, -unit->parameter_count, unit->parameter_count) : NULL;
    if (flags)
        tn_fill_(flags, tn_int(1));
    for (int64_t i = 0, start = 0; i < unit->parameter_count; i++) {
        struct parameter *parameter = &unit->parameters[i];
        tn_scope turn = tn_scope_begin();
        if (parameter->contribution != TAKES_NO_PART && !tn_error()) {
            spread(tn_narrow(message, 1, start, parameter->stride), parameter->unreduced);
            start += parameter->stride;
        }
        if (parameter->contribution == GAVE_ZEROS)
            tn_zero_(tn_select(flags, 1, i));
        tn_scope_end(turn);
        tn_free(parameter->unreduced);
        parameter->unreduced = NULL;
    }
    unit->owes_reduction = false;
    if (message) {
        tn_tensor *average = tn_new_empty(message, TN_DIMS(tn_size(message, 1)));
        tn_work *work = tn_reduce_scatter_async(average, message, TN_COLLECTIVE_AVG, fsdp->group);
        fsdp->reduction = (struct transfer){unit, tn_keep(work), tn_keep(average)};
    }
    tn_scope_end(scope);
}

/* A backward pass from the shards themselves adds to their gradients, and runs their hooks. */
static void finish_reduction(struct fsdp *fsdp) {
    const struct unit *unit = fsdp->reduction.unit;
    tn_scope scope = plain_scope();
    tn_tensor *average = transfer_finish(&fsdp->reduction);
    if (fsdp->options.cpu_offload)
        average = tn_to_device(average, tn_cpu());
    tn_list *shards = tn_list_new(), *grads = tn_list_new();
    for (int64_t i = 0, start = 0; i < unit->parameter_count && !tn_error(); i++) {
        const struct parameter *parameter = &unit->parameters[i];
        tn_tensor *shard = parameter->shard;
        if (parameter->contribution == TAKES_NO_PART)
            continue;
        tn_tensor *grad = tn_view_as(tn_narrow(average, 0, start, tn_numel(shard)), shard);
        start += parameter->stride;
        /* Only a rank that did not use the parameter waits for its device, to read the flag. */
        if (parameter->contribution == GAVE_ZEROS && !tn_is_nonzero(tn_select(average, 0, i - unit->parameter_count)))
            continue;
        tn_list_append(shards, shard);
        tn_list_append(grads, tn_to(grad, tn_tensor_device(shard), tn_tensor_dtype(shard), false, TN_PRESERVE_FORMAT));
    }
    if (tn_list_size(shards) > 0)
        tn_backward_with(shards, grads, NULL);
    tn_scope_end(scope);
}

void unit_reduce(struct fsdp *fsdp, struct unit *unit) {
    if (fsdp->reduction.unit)
        finish_reduction(fsdp);
    if (unit && !tn_error())
        begin_reduction(unit);
}
