/* Placing buffers in the arenas, so that two share memory only if no step needs both.

   They are placed in the order of their first steps, each in the tightest gap among those that are alive then. That is
   quick for any length of plan, and hands out again what was used last, which is still in the cache. */
#include "core/heap.h"
#include "graph/runner/plan.h"

/* The buffers of one arena that are alive, by their offsets. */
struct tenants {
    struct buffer **at;
    int64_t count;
};

/* An arena keeps the alignment of the allocator's blocks, which scratch memory and the vendors' libraries count on. */
static int64_t room_for(const struct buffer *buffer) {
    return buffer->bytes + (int64_t)(-(size_t)buffer->bytes % BLOCK_UNIT);
}

static void evict_before(struct tenants *tenants, int64_t step) {
    int64_t count = 0;
    for (int64_t i = 0; i < tenants->count; i++)
        if (tenants->at[i]->last_step >= step)
            tenants->at[count++] = tenants->at[i];
    tenants->count = count;
}

static void take_gap(struct plan *plan, struct tenants *tenants, struct buffer *buffer) {
    int64_t room = room_for(buffer), end = 0, best = tenants->count, best_gap = INT64_MAX;
    for (int64_t i = 0; i < tenants->count; i++) {
        int64_t gap = tenants->at[i]->arena_offset - end;
        if (gap >= room && gap < best_gap) {
            best = i;
            best_gap = gap;
        }
        end = tenants->at[i]->arena_offset + room_for(tenants->at[i]);
    }
    buffer->arena_offset = best > 0 ? tenants->at[best - 1]->arena_offset + room_for(tenants->at[best - 1]) : 0;
    memmove(&tenants->at[best + 1], &tenants->at[best], (size_t)(tenants->count++ - best) * sizeof(struct buffer *));
    tenants->at[best] = buffer;
    int64_t *bytes = &plan->arena_bytes[side_of(buffer->device)];
    if (buffer->arena_offset + room > *bytes)
        *bytes = buffer->arena_offset + room;
}

static void place(struct plan *plan, struct tenants *sides, int64_t index) {
    struct buffer *buffer = index == NO_BUFFER ? NULL : &plan->buffers[index];
    if (buffer && buffer->origin == FROM_RUN && !buffer->storage && buffer->arena_offset == NOWHERE)
        take_gap(plan, &sides[side_of(buffer->device)], buffer);
}

/* Whether every array of the step that lies in a buffer lies just as the result does in its own. */
static bool mirrors_result(const struct step *step, int64_t buffer) {
    for (int64_t k = 1; k < step->array_count; k++) {
        const tn_array *array = &step->arrays[k];
        if (step->uses[k].buffer == buffer &&
            (step->uses[k].offset != step->uses[0].offset || array->dtype != step->arrays[0].dtype ||
             !array_same_layout(array, &step->arrays[0])))
            return false;
    }
    return true;
}

/* A pointwise result takes the place of an operand that dies with the step, as an in-place op would. */
static void inherit(struct plan *plan, struct tenants *tenants, int64_t index) {
    const struct step *step = &plan->steps[index];
    if (!step->may_overwrite || step->uses[0].buffer == NO_BUFFER)
        return;
    struct buffer *heir = &plan->buffers[step->uses[0].buffer];
    for (int64_t i = 0; i < tenants->count && heir->origin == FROM_RUN && heir->arena_offset == NOWHERE; i++) {
        const struct buffer *dying = tenants->at[i];
        if (dying->origin == FROM_RUN && dying->last_step == index && dying->bytes == heir->bytes &&
            mirrors_result(step, dying - plan->buffers)) {
            heir->arena_offset = dying->arena_offset;
            tenants->at[i] = heir;
        }
    }
}

/* A graph holds addresses, so it works on copies of the inputs. Those that it writes are copied back at the end. */
static void place_inputs(struct plan *plan, struct tenants *tenants) {
    for (int64_t i = 0; i < plan->foreign_count; i++) {
        struct buffer *buffer = &plan->buffers[plan->foreign[i]];
        if (buffer->origin != FROM_INPUT || side_of(buffer->device) != ON_GPU || buffer->first_step >= plan->step_count)
            continue;
        if (buffer->written)
            buffer->last_step = plan->step_count;
        take_gap(plan, tenants, buffer);
    }
}

static bool list_foreign_buffers(struct plan *plan) {
    int64_t count = 0;
    for (int64_t i = 0; i < plan->buffer_count; i++)
        count += plan->buffers[i].origin != FROM_RUN;
    plan->foreign = plan_alloc(plan, (size_t)count * sizeof *plan->foreign);
    for (int64_t i = 0; plan->foreign && i < plan->buffer_count; i++) {
        const struct buffer *buffer = &plan->buffers[i];
        bool matters = buffer->first_step != NOWHERE || (buffer->origin == FROM_OUTSIDE && buffer->relied_on);
        if (buffer->origin == FROM_RUN || !matters)
            continue;
        plan->foreign[plan->foreign_count++] = i;
        plan->writes_foreign |= buffer->written;
        if (buffer->storage)
            plan->places[i] = (struct place){buffer->storage->data, buffer->storage};
    }
    return plan->foreign != NULL;
}

bool plan_place_buffers(struct plan *plan) {
    plan_find_lifetimes(plan);
    struct buffer **room = heap_zeroed(SIDES * (size_t)plan->buffer_count + 1, sizeof(struct buffer *));
    if (!room || !list_foreign_buffers(plan)) {
        free(room);
        return false;
    }
    struct tenants sides[SIDES] = {{room, 0}, {room + plan->buffer_count, 0}};
    if (plan->suits_graph)
        place_inputs(plan, &sides[ON_GPU]);
    for (int64_t i = 0; i < plan->step_count; i++) {
        const struct step *step = &plan->steps[i];
        evict_before(&sides[ON_HOST], i);
        evict_before(&sides[ON_GPU], i);
        inherit(plan, &sides[side_of(step->device)], i);
        for (int64_t k = 0; k < step->array_count; k++)
            place(plan, sides, step->uses[k].buffer);
        place(plan, sides, step->scratch);
    }
    for (int64_t i = 0; i < plan->output_count; i++)
        place(plan, sides, plan->outputs[i].use.buffer);
    free(room);
    return true;
}
