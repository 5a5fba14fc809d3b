/* Replaying a plan: giving each buffer its place, running the steps, and handing over the outputs. */
#include "core/observer.h"
#include "core/stream.h"
#include "graph/runner/runner.h"

bool plan_is_current(const struct plan *plan) {
    for (int64_t i = 0; i < plan->foreign_count; i++) {
        const struct buffer *buffer = &plan->buffers[plan->foreign[i]];
        if (buffer->storage && (buffer->storage->data != plan->places[plan->foreign[i]].data ||
                                (buffer->relied_on && storage_version(buffer->storage) != buffer->version)))
            return false;
    }
    return true;
}

static struct place foreign_place(const struct plan *plan, int64_t index, const struct signature *signature) {
    const struct buffer *buffer = &plan->buffers[index];
    return buffer->origin == FROM_INPUT ? input_place(&signature->inputs[buffer->input]) : plan->places[index];
}

bool plan_meets_overlap(const struct plan *plan, const struct signature *signature) {
    for (int64_t i = 0; plan->writes_foreign && i < plan->foreign_count; i++) {
        const struct buffer *input = &plan->buffers[plan->foreign[i]];
        for (int64_t j = 0; input->origin == FROM_INPUT && j < plan->foreign_count; j++) {
            const struct buffer *other = &plan->buffers[plan->foreign[j]];
            if (i != j && (input->written || other->written) &&
                places_overlap(foreign_place(plan, plan->foreign[i], signature), input->bytes,
                               foreign_place(plan, plan->foreign[j], signature), other->bytes))
                return true;
        }
    }
    return false;
}

/* ---- Arenas and streams ---- */

/* An arena shrinks only by half or more, so that plans that come and go do not keep replacing it. */
static bool fit_arena(struct runner *runner, enum side side, struct device *device) {
    int64_t wanted = 0;
    for (const struct plan *plan = runner->plans; plan; plan = plan->next)
        wanted = plan->arena_bytes[side] > wanted ? plan->arena_bytes[side] : wanted;
    struct storage **arena = &runner->arenas[side];
    if (*arena && (*arena)->device == device && wanted <= (*arena)->bytes && wanted > (*arena)->bytes / 2)
        return true;
    for (struct plan *plan = runner->plans; plan; plan = plan->next)
        graph_drop(plan);
    runner->arena_serial++;
    object_release(*arena);
    *arena = storage_new(device, wanted);
    return *arena != NULL;
}

/* Work on a new stream follows the earlier runs, and the allocator learns that the stream uses the plan's memory. */
static bool follow_stream(struct runner *runner, struct plan *plan) {
    struct device *gpu = plan->devices[ON_GPU];
    struct stream *stream = stream_current(context_get(), gpu);
    if (stream == runner->stream && stream == plan->stream)
        return true;
    if (runner->stream)
        stream_wait(stream, runner->stream);
    if (runner->arenas[ON_GPU] && runner->arenas[ON_GPU]->device == gpu)
        storage_record_stream(runner->arenas[ON_GPU], stream);
    for (int64_t i = 0; i < plan->buffer_count; i++) {
        const struct buffer *buffer = &plan->buffers[i];
        if (buffer->origin == FROM_RUN && buffer->storage && buffer->device == gpu)
            storage_record_stream(buffer->storage, stream);
    }
    if (!pending_error())
        runner->stream = plan->stream = stream;
    return !pending_error();
}

static void place_in_arena(const struct runner *runner, struct plan *plan, int64_t index) {
    const struct buffer *buffer = index == NO_BUFFER ? NULL : &plan->buffers[index];
    if (buffer && buffer->origin == FROM_RUN && buffer->arena_offset != NOWHERE)
        plan->places[index] = arena_place(buffer, runner->arenas[side_of(buffer->device)]);
}

bool replay_prepare(struct runner *runner, struct plan *plan) {
    if (plan->devices[ON_GPU] && !follow_stream(runner, plan))
        return false;
    if (plan->arena_serial == runner->arena_serial)
        return true;
    for (enum side side = ON_HOST; side < SIDES; side++)
        if (plan->arena_bytes[side] > 0 && !fit_arena(runner, side, plan->devices[side]))
            return false;
    for (int64_t i = 0; i < plan->buffer_count; i++)
        place_in_arena(runner, plan, i);
    plan->arena_serial = runner->arena_serial;
    if (plan->suits_graph)
        graph_capture(plan, runner->arenas[ON_GPU]);
    return true;
}

/* ---- Outputs ---- */

/* The buffer of an output, if the run makes it; otherwise NULL. */
static const struct buffer *made_buffer(const struct plan *plan, int64_t output) {
    int64_t index = plan->outputs[output].use.buffer;
    return index != NO_BUFFER && plan->buffers[index].origin == FROM_RUN ? &plan->buffers[index] : NULL;
}

static bool lies_in_arena(const struct runner *runner, const struct plan *plan, int64_t index) {
    return plan->places[index].storage == runner->arenas[side_of(plan->buffers[index].device)];
}

/* Whether the kernels can write an output straight to its target: it is all of its buffer, and nothing else is there.
 */
static bool can_stand_in(const struct plan *plan, const struct list *targets, int64_t index) {
    const struct output *output = &plan->outputs[index];
    const struct tensor *target = targets->items[index].tensor;
    const tn_array *array = &output->layout.array;
    int64_t bytes = plan->buffers[output->use.buffer].bytes;
    if (!target || !tensor_data(target) || output->use.bytes != bytes || !array_is_dense(array) ||
        !array_same_layout(&target->array, array) ||
        (uintptr_t)tensor_data(target) % (uintptr_t)dtype_size(TN_COMPLEX128) != 0)
        return false;
    for (int64_t i = 0; i < plan->foreign_count; i++)
        if (places_overlap(tensor_place(target), bytes, plan->places[plan->foreign[i]],
                           plan->buffers[plan->foreign[i]].bytes))
            return false;
    for (int64_t i = 0; i < targets->count; i++)
        if (i != index && targets->items[i].tensor && tensors_may_overlap(target, targets->items[i].tensor))
            return false;
    return true;
}

/* Moves an output's buffer from the arena to a new storage or to its target. The place then counts that storage. */
static void move_out(const struct runner *runner, struct plan *plan, int64_t output, const struct list *targets) {
    const struct buffer *buffer = made_buffer(plan, output);
    int64_t index = plan->outputs[output].use.buffer;
    if (!buffer || !lies_in_arena(runner, plan, index))
        return;
    if (!targets) {
        struct storage *storage = storage_new(buffer->device, buffer->bytes);
        if (storage)
            plan->places[index] = (struct place){storage->data, storage};
    } else if (can_stand_in(plan, targets, output)) {
        plan->places[index] = tensor_place(targets->items[output].tensor);
        storage_count_write(object_retain(plan->places[index].storage));
    }
}

static void move_back(const struct runner *runner, struct plan *plan, int64_t output) {
    int64_t index = plan->outputs[output].use.buffer;
    if (made_buffer(plan, output) && !lies_in_arena(runner, plan, index)) {
        object_release(plan->places[index].storage);
        place_in_arena(runner, plan, index);
    }
}

/* A graph has left its outputs in the arena. */
static void fetch_from_arena(const struct runner *runner, const struct plan *plan, int64_t output) {
    const struct buffer *buffer = made_buffer(plan, output);
    int64_t index = plan->outputs[output].use.buffer;
    for (int64_t earlier = 0; earlier < output; earlier++)
        if (plan->outputs[earlier].use.buffer == index)
            return;
    if (buffer && !pending_error() && !lies_in_arena(runner, plan, index))
        transfer(plan->places[index], arena_place(buffer, runner->arenas[ON_GPU]), buffer->bytes, false, "runner_run");
}

static struct tensor *output_tensor(const struct plan *plan, const struct output *output) {
    const tn_array *array = &output->layout.array;
    if (output->use.buffer == NO_BUFFER)
        return output->device ? tensor_empty(array, output->device) : NULL;
    struct place place = plan->places[output->use.buffer];
    int64_t bytes = (char *)place.data - place.storage->data + output->use.offset;
    struct tensor *tensor = tensor_new(array, object_retain(place.storage), bytes / dtype_size(array->dtype));
    if (tensor)
        tensor->is_number = output->is_number;
    return tensor;
}

static tn_list *hand_over(const struct runner *runner, const struct plan *plan, const struct list *targets) {
    for (int64_t i = 0; i < plan->output_count; i++)
        runner->made[i] = output_tensor(plan, &plan->outputs[i]);
    struct list *list = targets ? NULL : list_new();
    for (int64_t i = 0; list && i < plan->output_count; i++)
        list_append(list, runner->output_names[i], runner->made[i]);
    if (targets && !pending_error())
        outputs_deliver(runner->made, targets);
    for (int64_t i = 0; i < plan->output_count; i++)
        object_release(runner->made[i]);
    return handle_new(list);
}

/* ---- The replay ---- */

/* A profiler sees each step as a range. */
static bool run_observed(const struct plan *plan, struct step *step, struct context *context) {
    tn_scope scope = tn_scope_begin();
    OBSERVE(range, step->entry ? step->entry->schema.name : step->call.op);
    bool done = !pending_error() && step_replay(plan, step, context);
    tn_scope_end(scope);
    return done;
}

bool replay_steps(struct plan *plan) {
    struct context *context = context_get();
    bool observed = (active_interceptors(&context->modes) >> TN_LEVEL_PROFILER & 1) && !context->capture;
    for (int64_t i = 0; i < plan->step_count; i++)
        if (!(observed ? run_observed : step_replay)(plan, &plan->steps[i], context))
            return false;
    return true;
}

tn_list *replay(struct runner *runner, struct plan *plan, const struct list *targets) {
    for (int64_t i = 0; i < plan->foreign_count; i++)
        plan->places[plan->foreign[i]] = foreign_place(plan, plan->foreign[i], &runner->signature);
    for (int64_t i = 0; i < plan->output_count; i++)
        move_out(runner, plan, i, targets);
    for (int64_t i = 0; plan->writes_foreign && !pending_error() && i < plan->foreign_count; i++)
        if (plan->buffers[plan->foreign[i]].written)
            storage_count_write(plan->places[plan->foreign[i]].storage);
    bool launches = graph_can_launch(plan);
    if (!pending_error() && (launches ? graph_launch(plan, runner->arenas[ON_GPU]) : replay_steps(plan)))
        runner->graph_launches += launches;
    for (int64_t i = 0; launches && i < plan->output_count; i++)
        fetch_from_arena(runner, plan, i);
    tn_list *outputs = pending_error() ? NULL : hand_over(runner, plan, targets);
    for (int64_t i = 0; i < plan->output_count; i++)
        move_back(runner, plan, i);
    runner->replayed++;
    return outputs;
}
