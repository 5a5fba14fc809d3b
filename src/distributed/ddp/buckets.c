/* Buckets of gradients: how parameters are dealt into them, their rounds of communication, and what a hook sees. */
#include "core/caller.h"
#include "distributed/ddp/reducer.h"

#include <math.h>

/* The first bucket is small, so that communication starts early. */
#define FIRST_BUCKET_MB 1.0
#define BYTES_PER_MB 1048576.0

/* ---- The plan ---- */

static int compare_turns(const struct slot *a, const struct slot *b) {
    return (a->turn > b->turn) - (a->turn < b->turn);
}

static int compare_slots(const void *a, const void *b) {
    return compare_turns(*(struct slot *const *)a, *(struct slot *const *)b);
}

static int compare_buckets(const void *a, const void *b) {
    return compare_turns(((const tn_grad_bucket *)a)->last, ((const tn_grad_bucket *)b)->last);
}

static tn_grad_bucket *bucket_for(struct reducer *reducer, const struct slot *slot) {
    for (int64_t i = reducer->bucket_count - 1; i >= 0; i--) {
        tn_grad_bucket *bucket = &reducer->buckets[i];
        if (bucket->first->dtype != slot->dtype || !tn_device_equal(bucket->first->device, slot->device))
            continue;
        if (!bucket->is_full)
            return bucket;
        break;
    }
    reducer->buckets[reducer->bucket_count] = (tn_grad_bucket){.reducer = reducer};
    return &reducer->buckets[reducer->bucket_count++];
}

static void deal(struct reducer *reducer, struct slot *slot) {
    tn_grad_bucket *bucket = bucket_for(reducer, slot);
    *(bucket->last ? &bucket->last->next : &bucket->first) = slot;
    bucket->last = slot;
    bucket->slot_count++;
    slot->offset = bucket->numel;
    bucket->numel += tn_numel(slot->parameter);
    double cap = fmin(reducer->options.bucket_cap_mb, bucket == reducer->buckets ? FIRST_BUCKET_MB : INFINITY);
    bucket->is_full = (double)bucket->numel * (double)tn_dtype_size(slot->dtype) >= cap * BYTES_PER_MB;
}

void buckets_plan(struct reducer *reducer) {
    qsort(reducer->order, (size_t)reducer->slot_count, sizeof *reducer->order, compare_slots);
    reducer->bucket_count = 0;
    for (int64_t i = 0; i < reducer->slot_count; i++) {
        struct slot *slot = reducer->order[i];
        slot->dtype = tn_tensor_dtype(slot->parameter);
        slot->device = tn_tensor_device(slot->parameter);
        slot->bucket = NULL;
        slot->next = NULL;
        if (tn_requires_grad(slot->parameter))
            deal(reducer, slot);
    }
    qsort(reducer->buckets, (size_t)reducer->bucket_count, sizeof *reducer->buckets, compare_buckets);
    for (int64_t i = 0; i < reducer->bucket_count; i++)
        for (struct slot *slot = reducer->buckets[i].first; slot; slot = slot->next)
            slot->bucket = &reducer->buckets[i];
}

static bool is_as_planned(const struct slot *slot) {
    return tn_requires_grad(slot->parameter) == (slot->bucket != NULL) &&
           tn_tensor_dtype(slot->parameter) == slot->dtype &&
           tn_device_equal(tn_tensor_device(slot->parameter), slot->device);
}

void buckets_refresh(struct reducer *reducer) {
    tn_scope scope = tn_scope_begin();
    tn_list *parameters = tn_module_parameters(reducer->module);
    int64_t count = tn_list_size(parameters);
    bool as_planned = true;
    if (count != reducer->slot_count)
        tn_error_set(TN_ERROR_STATE, "ddp: the module has %lld parameters, but had %lld when it was wrapped",
                     (long long)count, (long long)reducer->slot_count);
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        if (tn_tensor_id(tn_list_get(parameters, i)) != tn_tensor_id(reducer->slots[i].parameter))
            tn_error_set(TN_ERROR_STATE, "ddp: the parameter \"%s\" was replaced after the module was wrapped",
                         reducer->slots[i].name);
        as_planned &= is_as_planned(&reducer->slots[i]);
    }
    if (!as_planned && !tn_error())
        buckets_plan(reducer);
    tn_scope_end(scope);
}

/* ---- One reduction ---- */

tn_tensor *slot_view(const struct slot *slot) {
    tn_grad_bucket *bucket = slot->bucket;
    if (!bucket->buffer)
        bucket->buffer = tn_keep(tn_empty(TN_DIMS(bucket->numel), slot->dtype, slot->device));
    if (tn_is_non_overlapping_and_dense(slot->parameter))
        return tn_as_strided(bucket->buffer, tn_shape(slot->parameter), tn_strides(slot->parameter), slot->offset);
    return tn_view_as(tn_narrow(bucket->buffer, 0, slot->offset, tn_numel(slot->parameter)), slot->parameter);
}

static void call(tn_grad_bucket *bucket, tn_comm_hook callback) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_no_autocast();
    bucket->has_deferred = false;
    bucket->next = NULL;
    if (!tn_error())
        callback(bucket, bucket->reducer->hook_data);
    tn_scope_end(scope);
}

/* Without a hook, gradients are divided as they are packed. */
static void sum(tn_grad_bucket *bucket, void *unused) {
    (void)unused;
    tn_grad_bucket_then(bucket, tn_all_reduce_async(bucket->buffer, TN_COLLECTIVE_SUM, bucket->reducer->group), NULL);
}

void bucket_launch(tn_grad_bucket *bucket) {
    call(bucket, bucket->reducer->hook ? bucket->reducer->hook : sum);
}

void buckets_wait(struct reducer *reducer) {
    for (bool more = true; more && !tn_error();) {
        more = false;
        for (int64_t i = 0; i < reducer->bucket_count; i++) {
            tn_grad_bucket *bucket = &reducer->buckets[i];
            if (bucket->work)
                tn_work_wait(bucket->work);
            tn_free(bucket->work);
            bucket->work = NULL;
            if (bucket->next)
                call(bucket, bucket->next);
            more |= bucket->work || bucket->next;
        }
    }
}

void bucket_reset(tn_grad_bucket *bucket) {
    tn_free(bucket->work);
    tn_free(bucket->scratch);
    tn_free(bucket->buffer);
    bucket->work = NULL;
    bucket->scratch = NULL;
    bucket->buffer = NULL;
    bucket->next = NULL;
}

/* ---- What a hook sees ---- */

static bool is_given(const tn_grad_bucket *bucket, const char *caller) {
    if (!bucket)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `bucket` is NULL", caller);
    return bucket != NULL;
}

int64_t tn_grad_bucket_index(const tn_grad_bucket *bucket) {
    return is_given(bucket, "grad_bucket_index") ? bucket - bucket->reducer->buckets : -1;
}

bool tn_grad_bucket_is_last(const tn_grad_bucket *bucket) {
    return is_given(bucket, "grad_bucket_is_last") && tn_grad_bucket_index(bucket) == bucket->reducer->bucket_count - 1;
}

tn_tensor *tn_grad_bucket_buffer(const tn_grad_bucket *bucket) {
    return is_given(bucket, "grad_bucket_buffer") ? tn_ref(bucket->buffer) : NULL;
}

static tn_list *list_slots(const tn_grad_bucket *bucket, bool gradients) {
    tn_scope scope = tn_scope_begin();
    tn_list *list = tn_list_new();
    for (const struct slot *slot = bucket->first; slot; slot = slot->next)
        tn_list_append_named(list, slot->name, gradients ? slot_view(slot) : slot->parameter);
    return tn_scope_end_with(scope, tn_error() ? NULL : list);
}

tn_list *tn_grad_bucket_gradients(const tn_grad_bucket *bucket) {
    return is_given(bucket, "grad_bucket_gradients") ? list_slots(bucket, true) : NULL;
}

tn_list *tn_grad_bucket_parameters(const tn_grad_bucket *bucket) {
    return is_given(bucket, "grad_bucket_parameters") ? list_slots(bucket, false) : NULL;
}

tn_process_group *tn_grad_bucket_group(const tn_grad_bucket *bucket) {
    return is_given(bucket, "grad_bucket_group") ? tn_ref(bucket->reducer->group) : NULL;
}

int tn_grad_bucket_divisor(const tn_grad_bucket *bucket) {
    return is_given(bucket, "grad_bucket_divisor") ? bucket->reducer->divisor : -1;
}

tn_status tn_grad_bucket_then(tn_grad_bucket *bucket, tn_work *work, tn_comm_hook next) {
    NAME_HANDLE_ERRORS();
    if (!is_given(bucket, "grad_bucket_then") || tn_error())
        return tn_error_code();
    if (bucket->has_deferred)
        return tn_error_set(TN_ERROR_STATE, "grad_bucket_then: a callback may call this only once");
    /* This refuses a handle of another kind now, and not at the end of the pass. */
    if (work && !tn_work_is_completed(work) && tn_error())
        return tn_error_code();
    bucket->has_deferred = true;
    bucket->work = tn_keep(tn_ref(work));
    bucket->next = next;
    return tn_error_code();
}

tn_list *tn_grad_bucket_scratch(tn_grad_bucket *bucket) {
    if (!is_given(bucket, "grad_bucket_scratch"))
        return NULL;
    if (!bucket->scratch)
        bucket->scratch = tn_keep(tn_list_new());
    return tn_ref(bucket->scratch);
}
