/* Runners: finding or making the plan for a call, and falling back on the interpreter. */
#include "graph/runner/runner.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"

static const tn_runner_options defaults = {
    .size = sizeof defaults, .max_plans = 16, .join_pointwise = true, .cuda_graphs = true};

void tn_runner_options_init(tn_runner_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

/* ---- The plans that are kept ---- */

static void drop_plans_from(struct plan **link) {
    while (*link) {
        struct plan *plan = *link;
        *link = plan->next;
        plan_free(plan);
    }
}

static void drop_latest_plan(struct runner *runner) {
    struct plan *plan = runner->plans;
    runner->plans = plan->next;
    plan_free(plan);
}

static void keep_plan(struct runner *runner, struct plan *plan) {
    plan->next = runner->plans;
    runner->plans = plan;
    struct plan **link = &runner->plans;
    for (int kept = 0; *link && kept < runner->options.max_plans; kept++)
        link = &(*link)->next;
    drop_plans_from(link);
}

/* The plan for the runner's signature, which becomes the latest; or NULL. */
static struct plan *find_plan(struct runner *runner) {
    const struct signature *signature = &runner->signature;
    for (struct plan **link = &runner->plans; *link; link = &(*link)->next) {
        struct plan *plan = *link;
        if (plan->key_length == signature->length &&
            memcmp(plan->key, signature->words, (size_t)signature->length * sizeof *plan->key) == 0) {
            *link = plan->next;
            plan->next = runner->plans;
            return runner->plans = plan;
        }
    }
    return NULL;
}

/* ---- The program's state ---- */

static bool state_has_moved(const struct state *state) {
    const struct tensor *now = state->tensor, *seen = state->seen;
    return !seen || now->storage != seen->storage || now->offset != seen->offset || now->names != seen->names ||
           now->array.dtype != seen->array.dtype || !array_same_layout(&now->array, &seen->array);
}

/* Converting a module gives its tensors other data, of which the plans know nothing. */
static void follow_states(struct runner *runner) {
    for (int64_t i = 0; i < runner->state_count; i++) {
        struct state *state = &runner->states[i];
        if (state_has_moved(state)) {
            drop_plans_from(&runner->plans);
            object_release(state->seen);
            state->seen = tensor_alias(state->tensor);
        }
    }
}

/* A constant that has been written once would otherwise cost a new plan each time. */
static void distrust_written_constants(struct runner *runner, const struct plan *plan) {
    for (int64_t i = 0; i < plan->foreign_count; i++) {
        const struct buffer *buffer = &plan->buffers[plan->foreign[i]];
        if (!buffer->storage || !buffer->relied_on || storage_version(buffer->storage) == buffer->version)
            continue;
        for (int64_t k = 0; k < runner->state_count; k++)
            runner->states[k].is_constant &= runner->states[k].tensor->storage != buffer->storage;
    }
}

/* A recording tells buffers apart by their storages, and knows nothing of names or of transforms. */
static const char *why_not_recorded(const struct runner *runner) {
    for (int64_t k = 0; k < runner->state_count; k++) {
        const struct tensor *tensor = runner->states[k].tensor;
        if (tensor->names || tensor->storage->wrapping)
            return "some state has named dimensions, or belongs to a transform";
        for (int64_t i = 0; i < runner->signature.input_count; i++)
            if (runner->signature.inputs[i].tensor->storage == tensor->storage)
                return "an input shares its storage with the program's state";
    }
    return NULL;
}

/* ---- Running ---- */

/* These interceptors need not see a replay's ops: the tape is off, inputs have no names, and casts are in the plan. */
#define SERVED_INTERCEPTORS                                                                                            \
    (UINT64_C(1) << TN_LEVEL_PROFILER | UINT64_C(1) << TN_LEVEL_NAMES | UINT64_C(1) << TN_LEVEL_AUTOCAST)

static const char *why_ops_must_run(const struct context *context) {
    if (context->transform)
        return "a transform is running";
    if (context->capture)
        return "a CUDA graph is being captured";
    if (context->tracer)
        return "another runner is making a plan";
    if (active_interceptors(&context->modes) & ~SERVED_INTERCEPTORS)
        return "a capture or another interceptor has to see the ops";
    return NULL;
}

struct request {
    tn_list *inputs;
    const struct list *targets; /* or NULL */
};

static tn_list *deliver(const struct request *request, tn_list *outputs) {
    const struct list *list = request->targets && outputs ? handle_use(outputs, KIND_LIST, "runner_run_into") : NULL;
    struct tensor **tensors = list ? heap_zeroed((size_t)list->count + 1, sizeof(struct tensor *)) : NULL;
    if (!tensors)
        return outputs;
    for (int64_t i = 0; i < list->count; i++) {
        tensors[i] = object_retain(list->items[i].tensor);
        target_fits(request->targets, i, tensors[i] ? &tensors[i]->array : NULL);
    }
    outputs_deliver(tensors, request->targets);
    for (int64_t i = 0; i < list->count; i++)
        object_release(tensors[i]);
    free((void *)tensors);
    return NULL;
}

static void count_fallback(struct runner *runner, const char *reason) {
    runner->interpreted++;
    runner->fallback_reason = reason;
}

static tn_list *interpret(struct runner *runner, const struct request *request, const char *reason) {
    count_fallback(runner, reason);
    return deliver(request, tn_program_run(handle_share(runner->program), request->inputs));
}

#define NO_MEMORY "there was no memory for a plan"

/* The interpreter can do without this memory, so a failure is no error. The latest plan is then dropped. */
static bool prepare_latest_plan(struct runner *runner, bool is_new) {
    struct plan *plan = runner->plans;
    if (!is_new && !plan->devices[ON_GPU] && plan->arena_serial == runner->arena_serial)
        return true;
    tn_saved_error outer, found;
    error_probe_begin(&outer);
    if (is_new && plan_fold_constants(plan, &runner->signature) &&
        (!runner->options.join_pointwise || plan_join_chains(plan))) {
        plan->suits_graph = runner->options.cuda_graphs && plan_suits_graph(plan, &runner->signature);
        plan_place_buffers(plan);
    }
    bool ready = !pending_error() && replay_prepare(runner, plan);
    error_probe_end(&outer, &found);
    if (!ready)
        drop_latest_plan(runner);
    return ready;
}

/* What stays of a refused plan is its key and its reason. */
static struct plan *refusal_of(struct plan *recorded, const struct signature *signature) {
    struct plan *plan = plan_new(signature);
    if (plan)
        plan_refuse(plan, "%s", recorded->refusal);
    plan_free(recorded);
    return plan;
}

static tn_list *run_and_plan(struct runner *runner, const struct request *request) {
    const char *obstacle = why_not_recorded(runner);
    if (obstacle)
        return interpret(runner, request, obstacle);
    struct plan *plan = plan_new(&runner->signature);
    tn_list *outputs = plan ? plan_record(plan, handle_share(runner->program), request->inputs, &runner->signature,
                                          runner->states, runner->state_count)
                            : NULL;
    if (outputs && plan_is_refused(plan))
        plan = refusal_of(plan, &runner->signature);
    if (!outputs || !plan) {
        plan_free(plan);
        count_fallback(runner, "the run failed");
        return NULL;
    }
    keep_plan(runner, plan);
    if (plan_is_refused(plan))
        count_fallback(runner, plan->refusal);
    else if (prepare_latest_plan(runner, true))
        runner->planned++;
    else
        count_fallback(runner, NO_MEMORY);
    return deliver(request, outputs);
}

static tn_list *run_alone(struct runner *runner, const struct request *request, const struct list *inputs) {
    const char *obstacle = signature_read(&runner->signature, inputs, context_get());
    if (obstacle)
        return interpret(runner, request, obstacle);
    runner->fallback_reason = NULL;
    follow_states(runner);
    struct plan *plan = find_plan(runner);
    if (plan && !plan_is_current(plan)) {
        distrust_written_constants(runner, plan);
        drop_latest_plan(runner);
        plan = NULL;
    }
    if (!plan)
        return run_and_plan(runner, request);
    if (plan_is_refused(plan))
        return interpret(runner, request, plan->refusal);
    if (plan_meets_overlap(plan, &runner->signature))
        return interpret(runner, request, "an input shares memory with another tensor, and one of them is written");
    for (int64_t i = 0; request->targets && i < plan->output_count; i++)
        if (!target_fits(request->targets, i, plan->outputs[i].device ? &plan->outputs[i].layout.array : NULL))
            return NULL;
    return prepare_latest_plan(runner, false) ? replay(runner, plan, request->targets)
                                              : interpret(runner, request, NO_MEMORY);
}

static tn_list *run(struct runner *runner, const struct request *request, const char *caller) {
    const struct list *inputs = handle_use(request->inputs, KIND_LIST, caller);
    if (!inputs)
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    const char *obstacle = why_ops_must_run(context_get());
    if (!obstacle && atomic_exchange_explicit(&runner->busy, true, memory_order_acquire))
        obstacle = "the runner was busy with another call";
    tn_list *outputs = obstacle ? interpret(runner, request, obstacle) : run_alone(runner, request, inputs);
    if (!obstacle)
        atomic_store_explicit(&runner->busy, false, memory_order_release);
    return tn_scope_end_with(scope, pending_error() ? NULL : outputs);
}

tn_list *tn_runner_run(tn_runner *handle, tn_list *inputs) {
    struct runner *runner = handle_use(handle, KIND_RUNNER, "runner_run");
    return runner ? run(runner, &(struct request){inputs, NULL}, "runner_run") : NULL;
}

tn_status tn_runner_run_into(tn_runner *handle, tn_list *inputs, tn_list *outputs) {
    struct runner *runner = handle_use(handle, KIND_RUNNER, "runner_run_into");
    const struct list *targets = handle_use(outputs, KIND_LIST, "runner_run_into");
    if (runner && targets && targets_count_fits(runner, targets))
        run(runner, &(struct request){inputs, targets}, "runner_run_into");
    return pending_error();
}

/* ---- Making one ---- */

static void runner_destroy(struct object *object) {
    struct runner *runner = (struct runner *)object;
    drop_plans_from(&runner->plans);
    for (int64_t i = 0; i < runner->state_count; i++) {
        object_release(runner->states[i].tensor);
        object_release(runner->states[i].seen);
    }
    object_release(runner->arenas[ON_HOST]);
    object_release(runner->arenas[ON_GPU]);
    signature_free(&runner->signature);
    object_release(runner->program);
    free(runner->states);
    free((void *)runner->output_names);
    free((void *)runner->made);
    free(runner);
}

static void list_states(struct runner *runner, tn_program *program) {
    int64_t capacity = 0;
    for (const tn_node *node = tn_program_first(program); node && !pending_error();
         node = tn_program_node(program, node->next)) {
        tn_tensor *tensor = tn_program_tensor(program, (tn_variable){node->id, 0});
        struct state *states =
            tensor ? heap_reserve(runner->states, &capacity, runner->state_count + 1, sizeof *states) : NULL;
        if (!states)
            continue;
        runner->states = states;
        states[runner->state_count++] = (struct state){.tensor = object_retain(tensor_get(tensor, "runner_new")),
                                                       .is_constant = node->kind == TN_NODE_CONSTANT};
    }
}

static void take_program(struct runner *runner, tn_program *program) {
    runner->program = object_retain(handle_use(program, KIND_PROGRAM, "runner_new"));
    if (!runner->program || !signature_init(&runner->signature, program))
        return;
    list_states(runner, program);
    runner->output_count = tn_program_output_count(program);
    runner->output_names = heap_zeroed((size_t)runner->output_count + 1, sizeof(const char *));
    runner->made = heap_zeroed((size_t)runner->output_count + 1, sizeof(struct tensor *));
    for (int64_t i = 0; runner->output_names && i < runner->output_count; i++)
        runner->output_names[i] = tn_program_output_name(program, i);
}

tn_runner *tn_runner_new(tn_program *program, const tn_runner_options *given) {
    tn_runner_options options = defaults;
    if (!handle_use(program, KIND_PROGRAM, "runner_new") ||
        !options_read(&options, sizeof options, given, "runner_new"))
        return NULL;
    if (options.max_plans < 1)
        tn_error_set(TN_ERROR_ARGUMENT, "runner_new: `max_plans` must be at least 1, but is %d", options.max_plans);
    struct runner *runner = pending_error() ? NULL : heap_zeroed(1, sizeof *runner);
    if (!runner)
        return NULL;
    object_init(&runner->object, KIND_RUNNER, runner_destroy);
    runner->options = options;
    runner->arena_serial = 1;
    tn_scope scope = tn_scope_begin();
    take_program(runner, tn_program_copy(program));
    tn_runner *handle = handle_new(runner);
    return tn_scope_end_with(scope, pending_error() ? NULL : handle);
}
