/* The two interceptors of the transforms, on either side of the tape.

   A call belongs to the latest transform that has a part in its tensors. The first interceptor wraps any other tensor
   that has a history, so that the tape sees the histories of that one transform only. The second takes a composed op
   apart; for any other, it unwraps the tensors, calls the op again for the transforms and the tape below, and wraps the
   results. */
#include "core/error.h"
#include "core/heap.h"
#include "transforms/lowering.h"

static struct transform *later(struct transform *a, struct transform *b) {
    return !a || (b && b->serial > a->serial) ? b : a;
}

/* A random op concerns the innermost vmap even if none of its tensors does. */
static struct transform *owner_of(const tn_op_call *call) {
    struct transform *owner = call->entry->op.tags & TN_OP_RANDOM ? call->context->transform : NULL;
    while (owner && owner->kind != TRANSFORM_BATCH)
        owner = owner->outer;
    FOR_EACH_BIT (arg, call->has_wrapped ? call->entry->schema.tensors | call->lists : 0)
        for (int64_t item = 0; item < tensor_count(call, (int)arg); item++)
            owner = later(owner, tensor_transform(tensor_at(call, (int)arg, item)));
    for (int i = 0; call->has_outputs && i < call->entry->schema.result_count; i++)
        owner = later(owner, tensor_transform(call->outputs[i]));
    return owner;
}

/* ---- Before the tape ---- */

/* Gives the call what `change` makes of its tensors. That returns NULL for one that is to stay. */
static void change_args(tn_op_call *call, tn_tensor *(*change)(struct tensor *, struct transform *),
                        struct transform *owner) {
    FOR_EACH_BIT (arg, call->entry->schema.tensors | call->lists) {
        tn_list *list = NULL;
        for (int64_t item = 0; item < tensor_count(call, (int)arg); item++) {
            tn_tensor *changed = change(tensor_at(call, (int)arg, item), owner);
            if (changed && !(call->lists >> arg & 1))
                call_rebind_arg(call, (int)arg, tn_value_tensor(changed));
            else if (changed)
                tn_list_set(list = list ? list : tn_list_copy(call->args[arg].value.as.list), item, changed);
        }
        if (list)
            call_rebind_arg(call, (int)arg, tn_value_list(list));
    }
}

static tn_tensor *drop_ended(struct tensor *tensor, struct transform *unused) {
    (void)unused;
    const struct transform *transform = tensor_transform(tensor);
    return transform && transform->ended ? unwrap_ended(handle_share(tensor)) : NULL;
}

static tn_tensor *hide_history(struct tensor *tensor, struct transform *owner) {
    bool foreign = tensor_transform(tensor) != owner && tensor_requires_grad(tensor);
    return foreign ? wrap(owner, (struct parts){.value = handle_share(tensor)}) : NULL;
}

static bool has_history(const tn_op_call *call, const struct transform *owner) {
    FOR_EACH_BIT (arg, call->entry->schema.tensors | call->lists)
        for (int64_t item = 0; item < tensor_count(call, (int)arg); item++) {
            struct tensor *tensor = tensor_at(call, (int)arg, item);
            if (tensor_transform(tensor) == owner && tensor_requires_grad(tensor))
                return true;
        }
    return false;
}

static void refuse_write(const tn_op_call *call, const char *what) {
    tn_call_fail(call, TN_ERROR_STATE,
                 "cannot write %s to a tensor that a transformed function captured or shares; make it an input, or "
                 "write to a clone",
                 what);
}

static void prepare_write(const tn_op_call *call, struct transform *owner, struct tensor *target, bool is_output) {
    if (!target || tensor_transform(target) == owner || call_failed(call))
        return;
    if (is_made_inside(owner, target))
        adopt(owner, target);
    else if (is_output && is_inexact(target) && tn_is_grad_enabled() &&
             (tensor_requires_grad(target) || has_history(call, owner)))
        refuse_write(call, "a value with a derivative");
}

static void before_tape(tn_op_call *call, void *unused) {
    (void)unused;
    const struct schema *schema = &call->entry->schema;
    tn_tensor *outputs[TN_MAX_RESULTS];
    tn_tensor *const *given = call->output_handles;
    if (call->has_wrapped)
        change_args(call, drop_ended, NULL);
    for (int i = 0; call->has_wrapped && call->has_outputs && i < schema->result_count; i++) {
        outputs[i] = unwrap_ended(given[i]);
        call->outputs[i] = outputs[i] ? tensor_or_null(outputs[i]) : call->outputs[i];
        call->output_handles = outputs;
    }
    struct transform *owner = call_failed(call) ? NULL : owner_of(call);
    call->has_wrapped = owner != NULL;
    for (int i = 0; owner && call->has_outputs && i < schema->result_count; i++)
        prepare_write(call, owner, call->outputs[i], true);
    FOR_EACH_BIT (arg, owner ? schema->written & (schema->tensors | call->lists) : 0)
        for (int64_t item = 0; item < tensor_count(call, (int)arg); item++)
            prepare_write(call, owner, tensor_at(call, (int)arg, item), false);
    if (owner && tn_is_grad_enabled())
        change_args(call, hide_history, owner);
    tn_call_next(call);
    call->output_handles = given;
}

/* ---- After the tape ---- */

static bool has_tangents(const tn_op_call *call, const struct transform *owner) {
    FOR_EACH_BIT (arg, call->entry->schema.tensors | call->lists)
        for (int64_t item = 0; item < tensor_count(call, (int)arg); item++) {
            const struct tensor *tensor = tensor_at(call, (int)arg, item);
            if (tensor_transform(tensor) == owner && tensor->storage->wrapping->tangent)
                return true;
        }
    return false;
}

/* A kernel that writes to an argument writes to every sample of it. */
static void batch_written_args(const tn_op_call *call, const struct transform *owner) {
    FOR_EACH_BIT (arg, call->entry->schema.written & (call->entry->schema.tensors | call->lists))
        for (int64_t item = 0; item < tensor_count(call, (int)arg); item++) {
            struct tensor *target = tensor_at(call, (int)arg, item);
            if (tensor_transform(target) == owner &&
                (target->storage->wrapping->batched || is_made_inside(owner, target)))
                make_room_for_batch(target);
            else if (target)
                refuse_write(call, "a batch");
        }
}

static bool unwrap_inputs(struct lowering *lowering) {
    const tn_op_call *call = lowering->call;
    int arg_count = call->entry->schema.arg_count;
    for (int arg = 0; arg < arg_count; arg++)
        lowering->first[arg + 1] = lowering->count += tensor_count(call, arg);
    lowering->inputs = heap_zeroed((size_t)lowering->count, sizeof *lowering->inputs);
    for (int arg = 0; lowering->inputs && arg < arg_count; arg++) {
        for (int64_t item = 0; item < tensor_count(call, arg); item++) {
            struct parts *parts = &lowering->inputs[lowering->first[arg] + item];
            *parts = unwrap(lowering->transform, tensor_at(call, arg, item));
            lowering->any_batched |= parts->batched;
            lowering->any_tangent |= parts->tangent != NULL;
        }
    }
    return !call_failed(call);
}

/* The op runs out of place, and what a tape below saves of its inputs must outlast the write that follows. */
static void protect_inputs(const struct lowering *lowering) {
    const tn_op_call *call = lowering->call;
    bool saves = false;
    for (int64_t i = 0; i < lowering->count; i++)
        saves |= tn_needs_derivative(lowering->inputs[i].value) || tn_needs_derivative(lowering->inputs[i].tangent);
    FOR_EACH_BIT (arg, saves ? call->entry->schema.tensors : 0)
        for (int i = 0; call->args[arg].tensor && i < call->entry->schema.result_count; i++) {
            struct parts *parts = &lowering->inputs[lowering->first[arg]];
            if (call->args[arg].tensor->storage != call->outputs[i]->storage)
                continue;
            parts->value = tn_clone(parts->value);
            parts->tangent = parts->tangent ? tn_clone(parts->tangent) : NULL;
        }
}

static void write_output(const struct lowering *lowering, struct tensor *output, struct parts result) {
    const struct transform *owner = lowering->transform;
    const struct wrapping *wrapping = tensor_transform(output) == owner ? output->storage->wrapping : NULL;
    if (result.batched && !(wrapping && (wrapping->batched || is_made_inside(owner, output))))
        refuse_write(lowering->call, "a batch");
    else if (result.batched)
        make_room_for_batch(output);
    else if (wrapping && is_inexact(output) && (result.tangent || wrapping->tangent))
        make_room_for_tangent(output);
    else if (result.tangent && is_inexact(output))
        refuse_write(lowering->call, "a value with a derivative");
    struct parts target = unwrap(owner, output);
    tn_copy_(target.value, result.value);
    if (target.tangent)
        tn_copy_(target.tangent, result.tangent ? result.tangent : tn_int(0));
}

/* Holds a result to the rules for an output, in the shape that the caller sees. */
static bool fits_output(const struct lowering *lowering, const struct tensor *output, struct parts result) {
    const struct tensor *value = tensor_or_null(result.value);
    if (!value)
        return false;
    tn_dims shape = tn_dims_from(value->array.shape + result.batched, value->array.ndim - result.batched);
    tn_array seen = {.shape = shape.at, .ndim = (int32_t)shape.count, .dtype = value->array.dtype};
    return call_output_fits(lowering->call, &output->array, &seen);
}

/* What needs nothing of the transform stays as it is, and so can be read like any tensor. */
static tn_tensor *wrap_result(const struct lowering *lowering, struct parts result) {
    struct tensor *value = tensor_or_null(result.value);
    const tn_op *op = &lowering->call->entry->op;
    if (!value || result.batched || (is_inexact(value) && !(op->tags & TN_OP_NO_GRADIENT)))
        return wrap(lowering->transform, result);
    if (object_references(value->storage) == 1 && lowering->call->context->transform)
        value->storage->born = lowering->call->context->transform->serial;
    return result.value;
}

static void set_results(const struct lowering *lowering, tn_list *values, tn_list *tangents, bool batched) {
    tn_op_call *call = lowering->call;
    tn_list *list = call->entry->schema.returns_list ? tn_list_new() : NULL;
    for (int64_t i = 0; i < tn_list_size(values); i++) {
        struct parts result = {tn_list_get(values, i), tangents ? tn_list_get(tangents, i) : NULL, batched};
        if (list)
            tn_list_append(list, wrap_result(lowering, result));
        else
            tn_set_result(call, (int)i, call->has_outputs ? call->output_handles[i] : wrap_result(lowering, result));
    }
    if (list)
        tn_set_list_result(call, list);
}

static bool differs_by_sample(const tn_op_call *call, const struct transform *owner) {
    if (owner->kind != TRANSFORM_BATCH)
        return false;
    if ((call->entry->op.tags & TN_OP_RANDOM) && owner->randomness != TN_RANDOMNESS_SAME)
        return true;
    FOR_EACH_BIT (arg, call->entry->schema.tensors | call->lists)
        for (int64_t item = 0; item < tensor_count(call, (int)arg); item++) {
            const struct tensor *tensor = tensor_at(call, (int)arg, item);
            if (tensor_transform(tensor) == owner && tensor->storage->wrapping->batched)
                return true;
        }
    return false;
}

static void lower(tn_op_call *call, struct transform *owner) {
    struct context *context = call->context;
    struct transform *innermost = context->transform;
    struct lowering lowering = {.call = call, .transform = owner};
    bool grad_mode = tn_is_grad_enabled() || context->modes.tape_paused, batched = differs_by_sample(call, owner);
    tn_list *values = NULL, *tangents = NULL;
    tn_scope scope = tn_scope_begin();
    tn_set_grad_enabled(grad_mode && owner->records_below);
    context->transform = owner->outer;
    if (batched)
        batch_written_args(call, owner);
    if (unwrap_inputs(&lowering)) {
        if (call->has_outputs)
            protect_inputs(&lowering);
        if (batched)
            values = call_batched(&lowering);
        else if (lowering.any_tangent && !(call->entry->op.tags & TN_OP_NO_GRADIENT))
            values = call_with_tangents(&lowering, &tangents);
        else
            values = lowering_call(lowering_values(&lowering), &lowering);
    }
    for (int i = 0; values && call->has_outputs && i < call->entry->schema.result_count; i++) {
        struct parts result = {tn_list_get(values, i), tangents ? tn_list_get(tangents, i) : NULL, batched};
        if (fits_output(&lowering, call->outputs[i], result))
            write_output(&lowering, call->outputs[i], result);
    }
    context->transform = innermost;
    if (values && !call_failed(call))
        set_results(&lowering, values, tangents, batched);
    free(lowering.inputs);
    tn_scope_end(scope);
}

static bool is_taken_apart(const tn_op_call *call, const struct transform *owner) {
    const tn_op *op = &call->entry->op;
    bool batched = differs_by_sample(call, owner);
    if (op->tags & TN_OP_VIEW)
        return !(op->tags & TN_OP_NO_GRADIENT);
    if (op->derivative || !op->compose || (batched && (op->tags & TN_OP_DYNAMIC_SHAPE)))
        return false;
    if (op->tags & TN_OP_NO_GRADIENT)
        return batched && !op->shape && !op->batch && !call->entry->schema.returns_bool;
    if (call->must_compose || has_tangents(call, owner))
        return true;
    return !batched ? !op->shape : !op->batch && !(op->shape && (op->tags & TN_OP_POINTWISE));
}

/* If the op turns out to read its samples' values, it can still be looped over, unless it has had effects already. */
static void take_apart(tn_op_call *call, struct transform *owner) {
    bool can_loop = owner->kind == TRANSFORM_BATCH && !call->has_outputs && !call->entry->schema.written &&
                    !(call->entry->op.tags & TN_OP_VIEW) && !(tn_is_grad_enabled() && has_history(call, owner));
    call->must_compose = true;
    if (!can_loop) {
        tn_call_next(call);
        return;
    }
    tn_saved_error outer, found;
    owner->refused_read = false;
    error_probe_begin(&outer);
    tn_call_next(call);
    error_probe_end(&outer, &found);
    if (found.code && owner->refused_read) {
        owner->refused_read = false;
        lower(call, owner);
    } else if (found.code) {
        tn_error_set(found.code, "%s", found.message);
    }
}

static void after_tape(tn_op_call *call, void *unused) {
    (void)unused;
    struct transform *owner = call->has_wrapped ? owner_of(call) : NULL;
    if (!owner)
        tn_call_next(call);
    else if (is_taken_apart(call, owner))
        take_apart(call, owner);
    else
        lower(call, owner);
}

void transforms_open(void) {
    tn_register_interceptor(TN_LEVEL_WRAP, false, before_tape, NULL, NULL);
    tn_register_interceptor(TN_LEVEL_UNWRAP, false, after_tape, NULL, NULL);
}
