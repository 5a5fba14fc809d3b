/* One op for all the samples of a vmap: by its rule, by broadcasting, or by a loop. */
#include "core/generator.h"
#include "core/heap.h"
#include "transforms/lowering.h"

/* ---- By a rule ---- */

static tn_tensor *as_batch(const struct lowering *lowering, int64_t input) {
    struct parts parts = lowering->inputs[input];
    return parts.batched || !parts.value ? parts.value : repeat_for_batch(parts.value, lowering->transform->batch_size);
}

/* Each batch gets the rank of the result, so that its samples broadcast as they would alone. A sample with no
   dimensions promotes weakly, which its batch would not, so it takes the dtype that the op computes in. It may also be
   a number on the CPU beside another device. Gives NULL if it declines. */
static tn_list *broadcast(const struct lowering *lowering, const tn_batch *batch, tn_list *tensors) {
    const tn_op_call *call = lowering->call;
    uint64_t tags = call->entry->op.tags;
    int rank = 0;
    FOR_EACH_BIT (arg, call->entry->schema.tensors)
        rank = call->args[arg].tensor && call->args[arg].array.ndim > rank ? call->args[arg].array.ndim : rank;
    FOR_EACH_BIT (arg, batch->args) {
        const tn_array *sample = &call->args[arg].array;
        tn_tensor *tensor = tn_list_get(tensors, lowering->first[arg]);
        if (sample->ndim == 0 && !(tags & TN_OP_LIKE_SELF)) {
            if (!batch->results && rank > 0)
                return NULL;
            bool converts = batch->results && sample->dtype != TN_BOOL &&
                            dtype_category(sample->dtype) == dtype_category(call->dtype);
            tensor = tn_to(tensor, call->device->id, converts ? call->dtype : sample->dtype, false, TN_PRESERVE_FORMAT);
        }
        for (int ndim = sample->ndim; ndim < rank; ndim++)
            tensor = tn_unsqueeze(tensor, 1);
        tn_list_set(tensors, lowering->first[arg], tensor);
    }
    if ((tags & TN_OP_LIKE_SELF) && !(batch->args & 1))
        tn_list_set(tensors, 0, as_batch(lowering, 0));
    return lowering_call(tensors, (void *)lowering);
}

static tn_list *by_rule(const struct lowering *lowering, tn_batch *batch) {
    const tn_op_call *call = lowering->call;
    const tn_op *op = &call->entry->op;
    tn_list *tensors = lowering_values(lowering);
    FOR_EACH_BIT (arg, call->entry->schema.tensors | call->lists)
        for (int64_t i = lowering->first[arg]; i < lowering->first[arg + 1]; i++)
            batch->args |= (uint32_t)lowering->inputs[i].batched << arg;
    if (!op->batch)
        return batch->args && !call->lists ? broadcast(lowering, batch, tensors) : NULL;
    FOR_EACH_BIT (arg, batch->args & call->lists)
        for (int64_t i = lowering->first[arg]; i < lowering->first[arg + 1]; i++)
            tn_list_set(tensors, i, as_batch(lowering, i));
    struct lowered_call for_rule;
    if (lowering_begin(lowering, tensors, &for_rule))
        op->batch(&for_rule.call, batch);
    return lowering_end(lowering, &for_rule);
}

/* Code that follows may rely on a result's layout: that it is contiguous, or as the shape rule says. */
static tn_tensor *fit_result(tn_tensor *result, const tn_array *expected, int64_t size) {
    if (pending_error())
        return NULL;
    if (!expected) {
        tn_tensor *first = size > 0 ? tn_select(result, 0, 0) : result;
        return size > 0 && tn_is_non_overlapping_and_dense(first) ? with_sample_strides(result, tn_strides(first))
                                                                  : tn_contiguous(result);
    }
    tn_dims shape = with_first(tn_array_shape(expected), size);
    if (!tn_dims_equal(tn_shape(result), shape))
        result = tn_reshape(result, shape);
    if (tn_tensor_dtype(result) != expected->dtype)
        result = tn_to_dtype(result, expected->dtype);
    return array_is_dense(expected) ? with_sample_strides(result, array_strides(expected)) : tn_contiguous(result);
}

/* ---- By a loop ---- */

static tn_list *call_for_sample(const struct lowering *lowering, tn_list *const *samples, int64_t sample) {
    tn_list *tensors = lowering_values(lowering);
    for (int64_t i = 0; i < lowering->count; i++)
        if (samples[i])
            tn_list_set(tensors, i, tn_list_get(samples[i], sample));
    return lowering_call(tensors, (void *)lowering);
}

static tn_tensor *stack_result(const struct lowering *lowering, tn_list *all, int64_t index, int64_t count) {
    tn_list *items = tn_list_new();
    tn_tensor *first = tn_list_get(all, index);
    for (int64_t i = index; first && i < tn_list_size(all); i += count) {
        tn_tensor *item = tn_list_get(all, i);
        if (!tn_dims_equal(tn_shape(item), tn_shape(first)))
            tn_call_fail(lowering->call, TN_ERROR_SHAPE, "gave shapes %s and %s for two samples of vmap",
                         tn_dims_text(tn_shape(first)).text, tn_dims_text(tn_shape(item)).text);
        tn_list_append(items, item);
    }
    if (!first)
        return NULL;
    tn_tensor *stacked = tn_stack(items, 0);
    return tn_is_non_overlapping_and_dense(first) ? with_sample_strides(stacked, tn_strides(first)) : stacked;
}

/* With the same randomness, the first sample's draws are logged, and replayed for the others. */
static tn_list *run_samples(const struct lowering *lowering, tn_list *const *samples) {
    const struct transform *transform = lowering->transform;
    bool replays = (lowering->call->entry->op.tags & TN_OP_RANDOM) && transform->randomness == TN_RANDOMNESS_SAME;
    struct random_log *draws = NULL;
    tn_list *all = tn_list_new();
    for (int64_t sample = 0; sample < transform->batch_size && !pending_error(); sample++) {
        tn_scope scope = tn_scope_begin();
        if (draws)
            random_log_replay(draws);
        else if (replays)
            draws = random_log_begin();
        tn_list *results = call_for_sample(lowering, samples, sample);
        if (results && tn_list_size(all) != sample * tn_list_size(results))
            tn_call_fail(lowering->call, TN_ERROR_SHAPE, "gave different numbers of results for two samples of vmap");
        tn_list_extend(all, results);
        tn_scope_end(scope);
    }
    object_release(draws);
    return all;
}

static tn_list *by_loop(const struct lowering *lowering) {
    int64_t size = lowering->transform->batch_size;
    if (size == 0) {
        tn_call_fail(lowering->call, TN_ERROR_SHAPE, "has no rule for vmap, and so needs at least one sample");
        return NULL;
    }
    tn_list **samples = heap_zeroed((size_t)lowering->count, sizeof *samples);
    if (!samples)
        return NULL;
    for (int64_t i = 0; i < lowering->count; i++)
        samples[i] = lowering->inputs[i].batched ? tn_unbind(lowering->inputs[i].value, 0) : NULL;
    tn_list *all = run_samples(lowering, samples), *results = tn_list_new();
    free(samples);
    int64_t count = pending_error() ? 0 : tn_list_size(all) / size;
    for (int64_t i = 0; i < count; i++)
        tn_list_append(results, stack_result(lowering, all, i, count));
    return results;
}

/* ---- The choice ---- */

static bool check_batchable(const struct lowering *lowering) {
    const tn_op_call *call = lowering->call;
    uint64_t tags = call->entry->op.tags;
    if ((tags & TN_OP_RANDOM) && lowering->transform->randomness == TN_RANDOMNESS_ERROR)
        tn_call_fail(call, TN_ERROR_STATE, "draws random numbers under vmap; choose its `randomness`");
    else if (tags & TN_OP_DYNAMIC_SHAPE)
        tn_call_fail(call, TN_ERROR_UNSUPPORTED, "cannot run under vmap, since its shape depends on values");
    else if (call->entry->schema.returns_bool)
        tn_call_fail(call, TN_ERROR_UNSUPPORTED, "cannot give one bool for all the samples of vmap");
    return !call_failed(call);
}

tn_list *call_batched(struct lowering *lowering) {
    tn_op_call *call = lowering->call;
    const tn_op *op = &call->entry->op;
    tn_array expected[TN_MAX_RESULTS] = {0};
    tn_batch batch = {.size = lowering->transform->batch_size};
    if (!check_batchable(lowering))
        return NULL;
    if (op->tags & TN_OP_VIEW)
        return lowering_call(lowering_values(lowering), lowering);
    /* A shape rule may read the values of a tensor on the host. */
    bool loops = (op->tags & TN_OP_RANDOM) && lowering->transform->randomness == TN_RANDOMNESS_SAME;
    FOR_EACH_BIT (arg, call->entry->schema.tensors)
        loops |= call->entry->schema.parameters[arg].on_host && tensor_transform(call->args[arg].tensor);
    if (loops || !(op->batch || (op->tags & TN_OP_POINTWISE)))
        return by_loop(lowering);
    if (op->shape && !call_apply_shape_rule(call))
        return NULL;
    for (int i = 0; op->shape && i < call->entry->schema.result_count; i++)
        expected[i] = call->layouts[i].array;
    batch.results = op->shape ? expected : NULL;
    tn_list *results = by_rule(lowering, &batch);
    for (int64_t i = 0; results && i < tn_list_size(results); i++)
        tn_list_set(results, i, fit_result(tn_list_get(results, i), op->shape ? &expected[i] : NULL, batch.size));
    return results || call_failed(call) ? results : by_loop(lowering);
}
