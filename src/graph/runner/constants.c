/* Running once the steps that give the same values in every run: masks, ranges, sizes, and what is made of constants.
 */
#include "core/heap.h"
#include "graph/runner/plan.h"

static bool set_varying(struct buffer *buffer) {
    bool changed = !buffer->varies;
    buffer->varies = true;
    return changed;
}

/* A step that is replayed needs what it writes to be made afresh, and so too what it reads before the last write. */
static bool spread_through(struct plan *plan, int64_t index, const int64_t *last_writes) {
    struct step *step = &plan->steps[index];
    for (int64_t k = 0; k < step->array_count; k++)
        step->varies |= step->uses[k].buffer != NO_BUFFER && plan->buffers[step->uses[k].buffer].varies;
    bool changed = false;
    for (int64_t k = 0; step->varies && k < step->array_count; k++) {
        int64_t buffer = step->uses[k].buffer;
        if (buffer != NO_BUFFER && last_writes[buffer] >= index)
            changed |= set_varying(&plan->buffers[buffer]);
    }
    return changed;
}

static bool find_varying_steps(struct plan *plan) {
    int64_t *last_writes = heap_alloc((size_t)(plan->buffer_count + 1) * sizeof *last_writes);
    if (!last_writes)
        return false;
    for (int64_t i = 0; i < plan->buffer_count; i++) {
        last_writes[i] = NOWHERE;
        /* The caller may write to an output. */
        plan->buffers[i].varies |= plan->buffers[i].is_output && plan->buffers[i].origin == FROM_RUN;
    }
    for (int64_t i = 0; i < plan->step_count; i++)
        for (int64_t k = 0; k < plan->steps[i].array_count; k++)
            if (plan->steps[i].uses[k].writes)
                last_writes[plan->steps[i].uses[k].buffer] = i;
    for (bool changed = true; changed;) {
        changed = false;
        for (int64_t i = 0; i < plan->step_count; i++)
            changed |= spread_through(plan, i, last_writes);
    }
    free(last_writes);
    return true;
}

static void give_place(struct plan *plan, int64_t index, const struct signature *signature) {
    struct buffer *buffer = &plan->buffers[index];
    if (buffer->origin == FROM_RUN && !buffer->storage)
        buffer->storage = storage_new(buffer->device, buffer->bytes);
    if (buffer->storage)
        plan->places[index] = (struct place){buffer->storage->data, buffer->storage};
    else if (buffer->origin == FROM_INPUT)
        plan->places[index] = input_place(&signature->inputs[buffer->input]);
}

/* Only the constants that a replayed step reads outlast the folding. */
static void fold_step(struct plan *plan, int64_t index, const struct signature *signature, bool *kept) {
    struct step *step = &plan->steps[index];
    for (int64_t k = 0; k < step->array_count; k++) {
        int64_t buffer = step->uses[k].buffer;
        if (buffer != NO_BUFFER && !plan->buffers[buffer].varies) {
            give_place(plan, buffer, signature);
            kept[buffer] |= step->varies;
        }
    }
    if (step->varies || pending_error() || !step_replay(plan, step, context_get()))
        return;
    for (int64_t k = 0; k < step->array_count; k++) {
        int64_t at = step->uses[k].buffer;
        struct buffer *buffer = at == NO_BUFFER ? NULL : &plan->buffers[at];
        if (buffer && buffer->origin == FROM_RUN && buffer->last_step == index && !kept[at]) {
            object_release(buffer->storage);
            buffer->storage = NULL;
            plan->places[at] = (struct place){NULL, NULL};
        }
    }
}

static void drop_folded_steps(struct plan *plan) {
    int64_t count = 0;
    for (int64_t i = 0; i < plan->step_count; i++) {
        if (plan->steps[i].varies)
            plan->steps[count++] = plan->steps[i];
        else
            object_release(plan->steps[i].generator);
    }
    plan->step_count = count;
}

bool plan_fold_constants(struct plan *plan, const struct signature *signature) {
    plan->places = plan_alloc(plan, (size_t)plan->buffer_count * sizeof *plan->places);
    bool *kept = heap_zeroed((size_t)plan->buffer_count + 1, sizeof *kept);
    if (plan->places && kept && find_varying_steps(plan)) {
        plan_find_lifetimes(plan);
        for (int64_t i = 0; i < plan->step_count && !pending_error(); i++)
            fold_step(plan, i, signature, kept);
        drop_folded_steps(plan);
    }
    free(kept);
    return !pending_error();
}
