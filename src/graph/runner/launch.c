/* Replaying a plan as a CUDA graph. A graph holds addresses, so the inputs are copied into the arena before a launch.
 */
#include "core/error.h"
#include "core/generator.h"
#include "graph/runner/runner.h"

/* A launch costs about as much as three kernels, and the copies around it as much again. */
enum { LEAST_STEPS = 4 };

/* A kernel takes a value from the host as a parameter, which a graph fixes. */
static bool use_suits_graph(struct plan *plan, const struct use *use, const struct signature *signature) {
    struct buffer *buffer = use->buffer == NO_BUFFER ? NULL : &plan->buffers[use->buffer];
    if (buffer && side_of(buffer->device) == ON_HOST) {
        buffer->relied_on |= !buffer->varies;
        return !buffer->varies;
    }
    return !buffer || buffer->origin != FROM_INPUT || !signature->inputs[buffer->input].is_irregular;
}

bool plan_suits_graph(struct plan *plan, const struct signature *signature) {
    for (int64_t i = 0; i < plan->step_count; i++) {
        const struct step *step = &plan->steps[i];
        if (!step->entry || side_of(step->device) != ON_GPU)
            return false;
        for (int64_t k = 0; k < step->array_count; k++)
            if (!use_suits_graph(plan, &step->uses[k], signature))
                return false;
        plan->draws |= step->draws;
    }
    for (int64_t i = 0; i < plan->output_count; i++) {
        int64_t index = plan->outputs[i].use.buffer;
        if (index != NO_BUFFER && plan->buffers[index].origin == FROM_RUN &&
            side_of(plan->buffers[index].device) != ON_GPU)
            return false;
    }
    return plan->step_count >= LEAST_STEPS;
}

static bool is_staged(const struct buffer *buffer) {
    return buffer->origin == FROM_INPUT && buffer->arena_offset != NOWHERE;
}

void graph_capture(struct plan *plan, struct storage *arena) {
    for (int64_t i = 0; i < plan->foreign_count; i++)
        if (is_staged(&plan->buffers[plan->foreign[i]]))
            plan->places[plan->foreign[i]] = arena_place(&plan->buffers[plan->foreign[i]], arena);
    graph_drop(plan);
    tn_saved_error outer, found;
    error_probe_begin(&outer);
    tn_scope scope = tn_scope_begin();
    /* A checkpoint's log of draws is about runs, and this is none. */
    context_get()->modes.random_log = NULL;
    tn_cuda_graph *graph = tn_cuda_graph_begin(plan->devices[ON_GPU]->id);
    if (graph) {
        replay_steps(plan);
        tn_cuda_graph_end(graph);
    }
    plan->graph = object_retain(handle_use(graph, KIND_CUDA_GRAPH, "runner_run"));
    plan->graph_generator = object_retain(default_generator());
    plan->suits_graph = plan->graph != NULL;
    tn_scope_end(scope);
    error_probe_end(&outer, &found);
}

bool graph_can_launch(const struct plan *plan) {
    return plan->graph && (!plan->draws || (plan->graph_generator == default_generator() &&
                                            !mode_object(context_get()->modes.random_log)));
}

bool graph_launch(const struct plan *plan, struct storage *arena) {
    for (int64_t i = 0; i < plan->foreign_count && !pending_error(); i++) {
        const struct buffer *buffer = &plan->buffers[plan->foreign[i]];
        if (is_staged(buffer))
            transfer(arena_place(buffer, arena), plan->places[plan->foreign[i]], buffer->bytes, false, "runner_run");
    }
    tn_cuda_graph_replay(handle_share(plan->graph));
    for (int64_t i = 0; plan->writes_foreign && i < plan->foreign_count && !pending_error(); i++) {
        const struct buffer *buffer = &plan->buffers[plan->foreign[i]];
        if (is_staged(buffer) && buffer->written)
            transfer(plan->places[plan->foreign[i]], arena_place(buffer, arena), buffer->bytes, false, "runner_run");
    }
    return !pending_error();
}

void graph_drop(struct plan *plan) {
    object_release(plan->graph);
    object_release(plan->graph_generator);
    plan->graph = NULL;
    plan->graph_generator = NULL;
}
