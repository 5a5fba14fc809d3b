/* The backward engine. It finds the nodes that the roots depend on, and then runs each once all its users have run,
   the latest first. All its state belongs to the pass, so passes can nest, and can share a tape between threads. */
#include "autograd/engine.h"
#include "autograd/hooks.h"
#include "autograd/step.h"
#include "core/heap.h"
#include "core/observer.h"
#include "core/stream.h"

#include <tensor/autograd.h>
#include <tensor/hooks.h>

enum { NO_TASK = -1 };

struct task {
    struct node *node;
    int64_t waiting; /* edges from tasks that have yet to run */
    int64_t grads;   /* where the gradients of its results lie in the engine's array */
    int64_t links;   /* where the tasks of its inputs lie in the engine's array */
    int64_t parent;  /* during the search */
    int32_t searched;
    bool is_target, leads_to_target;
};

struct callback {
    void (*function)(void *data);
    void *data;
    tn_destructor destroy;
};

struct engine {
    const struct pass *pass;
    struct context *context;
    struct modes modes; /* the caller's */
    struct task *tasks;
    int64_t task_count, task_capacity;
    int64_t *links, link_count, link_capacity;
    int64_t *table, table_size; /* finds a node's task: 0 is empty, and otherwise 1 + its number */
    struct tensor **grads;
    int64_t grad_count;
    int64_t *ready, ready_count; /* a heap, by sequence */
    struct input_grad *input_grads;
    int32_t most_inputs;
    struct callback *callbacks;
    int64_t callback_count, callback_capacity;
};

/* ---- Finding the tasks ---- */

static int64_t *table_slot(const struct engine *engine, const struct node *node) {
    for (uint64_t at = (uintptr_t)node * UINT64_C(0x9e3779b97f4a7c15) >> 32;; at++) {
        int64_t *slot = &engine->table[at & (uint64_t)(engine->table_size - 1)];
        if (!*slot || engine->tasks[*slot - 1].node == node)
            return slot;
    }
}

static int64_t task_find(const struct engine *engine, const struct node *node) {
    return *table_slot(engine, node) - 1;
}

static bool grow_table(struct engine *engine) {
    int64_t size = engine->table_size ? 4 * engine->table_size : 64;
    int64_t *table = heap_zeroed((size_t)size, sizeof *table);
    if (!table)
        return false;
    free(engine->table);
    engine->table = table;
    engine->table_size = size;
    for (int64_t i = 0; i < engine->task_count; i++)
        *table_slot(engine, engine->tasks[i].node) = i + 1;
    return true;
}

static int64_t task_add(struct engine *engine, struct node *node) {
    struct task *tasks = heap_reserve(engine->tasks, &engine->task_capacity, engine->task_count + 1, sizeof *tasks);
    if (!tasks)
        return NO_TASK;
    engine->tasks = tasks;
    int64_t *links =
        heap_reserve(engine->links, &engine->link_capacity, engine->link_count + node->input_count, sizeof *links);
    if (!links)
        return NO_TASK;
    engine->links = links;
    if (2 * engine->task_count >= engine->table_size && !grow_table(engine))
        return NO_TASK;
    tasks[engine->task_count] = (struct task){.node = node,
                                              .grads = engine->grad_count,
                                              .links = engine->link_count,
                                              .parent = NO_TASK,
                                              .is_target = !node->entry && !engine->pass->targets};
    *table_slot(engine, node) = ++engine->task_count;
    engine->grad_count += node->result_count;
    engine->link_count += node->input_count;
    if (node->input_count > engine->most_inputs)
        engine->most_inputs = node->input_count;
    return engine->task_count - 1;
}

static int64_t task_for(struct engine *engine, struct node *node) {
    int64_t found = task_find(engine, node);
    return found != NO_TASK ? found : task_add(engine, node);
}

static bool is_wanted(const struct task *task) {
    return task->is_target || task->leads_to_target;
}

/* Goes depth first, with each task's `parent` for a stack. A task is searched when its first user finds it. */
static bool search_from(struct engine *engine, int64_t at) {
    while (at != NO_TASK) {
        struct task *task = &engine->tasks[at];
        if (task->searched == task->node->input_count) {
            at = task->parent;
            if (at != NO_TASK)
                engine->tasks[at].leads_to_target |= is_wanted(task);
            continue;
        }
        int64_t link = task->links + task->searched;
        struct node *input = task->node->inputs[task->searched++].edge.node;
        int64_t next = input ? task_for(engine, input) : NO_TASK;
        engine->links[link] = next;
        if (input && next == NO_TASK)
            return false;
        if (input && engine->tasks[next].waiting++ == 0) {
            engine->tasks[next].parent = at;
            at = next;
        } else if (input) {
            engine->tasks[at].leads_to_target |= is_wanted(&engine->tasks[next]);
        }
    }
    return true;
}

static bool start_search(struct engine *engine) {
    engine->tasks = heap_reserve(NULL, &engine->task_capacity, 1, sizeof *engine->tasks);
    return engine->tasks && grow_table(engine);
}

bool engine_add_root(struct engine *engine, struct node *node) {
    int64_t at = task_for(engine, node);
    return at != NO_TASK && (engine->tasks[at].waiting++ > 0 || search_from(engine, at));
}

static bool finish_search(struct engine *engine) {
    engine->grads = heap_zeroed((size_t)engine->grad_count, sizeof *engine->grads);
    engine->ready = heap_alloc((size_t)engine->task_count * sizeof *engine->ready);
    engine->input_grads = heap_alloc((size_t)engine->most_inputs * sizeof *engine->input_grads);
    return !pending_error();
}

static bool plan(struct engine *engine) {
    const struct pass *pass = engine->pass;
    if (!start_search(engine))
        return false;
    for (int64_t i = 0; i < pass->target_count; i++) {
        int64_t at = task_for(engine, pass->targets[i].edge.node);
        if (at == NO_TASK)
            return false;
        engine->tasks[at].is_target = true;
    }
    for (int64_t i = 0; i < pass->root_count; i++)
        if (!engine_add_root(engine, pass->roots[i].edge.node))
            return false;
    for (int64_t i = 0; i < pass->target_count; i++) {
        pass->targets[i].reached = engine->tasks[task_find(engine, pass->targets[i].edge.node)].waiting > 0;
        if (!pass->targets[i].reached && !pass->allow_unused)
            tn_error_set(TN_ERROR_AUTOGRAD, "autograd_grad: the outputs do not depend on input %lld; see allow_unused",
                         (long long)i);
    }
    return finish_search(engine);
}

/* ---- The tasks that are ready ---- */

static bool runs_before(const struct engine *engine, int64_t a, int64_t b) {
    return engine->tasks[a].node->sequence > engine->tasks[b].node->sequence;
}

static void push_ready(struct engine *engine, int64_t task) {
    int64_t at = engine->ready_count++;
    for (; at > 0 && runs_before(engine, task, engine->ready[(at - 1) / 2]); at = (at - 1) / 2)
        engine->ready[at] = engine->ready[(at - 1) / 2];
    engine->ready[at] = task;
}

static int64_t pop_ready(struct engine *engine) {
    int64_t *heap = engine->ready, first = heap[0], last = heap[--engine->ready_count], at = 0;
    for (int64_t child = 1; child < engine->ready_count; at = child, child = 2 * at + 1) {
        if (child + 1 < engine->ready_count && runs_before(engine, heap[child + 1], heap[child]))
            child++;
        if (!runs_before(engine, heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

/* ---- Running them ---- */

static void restore_streams(const struct engine *engine) {
    memcpy(engine->context->modes.streams, engine->modes.streams, sizeof engine->modes.streams);
}

/* Moves the context to the stream on which `node` will use a gradient, or without a node to the caller's, and orders
   that stream after the one that made the gradient. */
static void hand_over(const struct engine *engine, const struct tensor *grad, const struct node *node) {
    struct device *device = grad->storage->device;
    if (!device_is_async(device->id))
        return;
    struct stream *maker = stream_current(engine->context, device);
    bool its_own = node && node->stream && node->stream->device == device;
    stream_make_current(engine->context, its_own ? node->stream : stream_chosen(&engine->modes, device));
    struct stream *user = stream_current(engine->context, device);
    if (user != maker && stream_wait(user, maker) == TN_OK)
        storage_record_stream(grad->storage, user);
}

/* Takes over the reference to `grad`, which is NULL for zero. */
static void deliver(struct engine *engine, int64_t to, int result, struct tensor *grad) {
    struct task *task = &engine->tasks[to];
    if (grad) {
        struct modes modes = engine->context->modes;
        struct tensor **sum = &engine->grads[task->grads + result];
        hand_over(engine, grad, task->node);
        *sum = *sum ? gradient_sum(*sum, grad) : grad;
        engine->context->modes = modes;
    }
    if (--task->waiting == 0)
        push_ready(engine, to);
}

static void drop_grads(struct tensor **grads, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        object_release(grads[i]);
        grads[i] = NULL;
    }
}

static void run_node(struct engine *engine, const struct task *task) {
    struct node *node = task->node;
    const int64_t *links = engine->links + task->links;
    tn_backward_step step = {node, engine->grads + task->grads, engine->input_grads, engine->pass->create_graph};
    for (int i = 0; i < node->input_count; i++)
        step.input_grads[i] = (struct input_grad){.needed = links[i] != NO_TASK && is_wanted(&engine->tasks[links[i]])};
    bool any_grad = false;
    for (int i = 0; i < node->result_count; i++)
        any_grad |= step.result_grads[i] != NULL;
    if (any_grad && !pending_error())
        step_run(&step);
    /* What is dropped first can be reused for the sums that follow. */
    if (!task->is_target)
        drop_grads(step.result_grads, node->result_count);
    if (!engine->pass->retain_graph && !pending_error())
        node_drop_saved(node);
    for (int i = 0; i < node->input_count; i++)
        if (step.input_grads[i].needed)
            deliver(engine, links[i], node->inputs[i].edge.result, step.input_grads[i].grad);
}

static void run_task(struct engine *engine, const struct task *task) {
    struct node *node = task->node;
    struct tensor **grads = engine->grads + task->grads;
    bool accumulate = !engine->pass->targets;
    if (node->stream)
        stream_make_current(engine->context, node->stream);
    if (node->hooks)
        hooks_run(node, grads, accumulate);
    if (task->leads_to_target) {
        run_node(engine, task);
    } else if (accumulate && !node->entry && node->enabled && !pending_error()) {
        leaf_accumulate(node, *grads);
        *grads = NULL;
    }
    restore_streams(engine);
}

/* Goes as far as the gradients of these roots allow, and takes those. */
static void run_tasks(struct engine *engine, struct flow *roots, int64_t count) {
    const struct pass *pass = engine->pass;
    for (int64_t i = 0; i < count; i++) {
        deliver(engine, task_find(engine, roots[i].edge.node), roots[i].edge.result, roots[i].grad);
        roots[i].grad = NULL;
    }
    restore_streams(engine);
    while (engine->ready_count > 0 && !pending_error()) {
        const struct task *task = &engine->tasks[pop_ready(engine)];
        if (is_wanted(task) || !pass->targets)
            run_task(engine, task);
    }
}

static void collect_targets(struct engine *engine) {
    for (int64_t i = 0; i < engine->pass->target_count; i++) {
        struct flow *target = &engine->pass->targets[i];
        const struct task *task = &engine->tasks[task_find(engine, target->edge.node)];
        target->grad = object_retain(engine->grads[task->grads + target->edge.result]);
        if (target->grad && task->node->stream) {
            stream_make_current(engine->context, task->node->stream);
            hand_over(engine, target->grad, NULL);
            restore_streams(engine);
        }
    }
}

tn_status tn_queue_backward_callback(void (*function)(void *data), void *data, tn_destructor destroy) {
    struct engine *engine = context_get()->engine;
    if (!function)
        tn_error_set(TN_ERROR_ARGUMENT, "queue_backward_callback: `callback` is NULL");
    if (!engine)
        tn_error_set(TN_ERROR_STATE, "queue_backward_callback: no backward pass is running");
    struct callback *callbacks = !engine || pending_error()
                                     ? NULL
                                     : heap_reserve(engine->callbacks, &engine->callback_capacity,
                                                    engine->callback_count + 1, sizeof *callbacks);
    if (!callbacks) {
        destroy_data(data, destroy);
        return pending_error();
    }
    engine->callbacks = callbacks;
    callbacks[engine->callback_count++] = (struct callback){function, data, destroy};
    return TN_OK;
}

bool tn_backward_accumulates(void) {
    const struct engine *engine = context_get()->engine;
    return engine && !engine->pass->targets;
}

bool tn_backward_accumulates_into(tn_tensor *leaf) {
    struct tensor *tensor = tensor_get(leaf, "backward_accumulates_into");
    if (!tensor_requires_grad(tensor) || !tn_backward_accumulates())
        return false;
    const struct engine *engine = context_get()->engine;
    const struct node *node = tensor_edge(tensor).node;
    return node && !node->entry && engine_reaches(engine, node);
}

/* A callback may queue more. */
static void finish_callbacks(struct engine *engine) {
    for (int64_t i = 0; i < engine->callback_count; i++) {
        struct callback callback = engine->callbacks[i];
        tn_scope scope = tn_scope_begin();
        if (!pending_error())
            callback.function(callback.data);
        tn_scope_end(scope);
        destroy_data(callback.data, callback.destroy);
    }
    free(engine->callbacks);
}

/* Makes it the context's innermost pass, and returns the one that was. */
static struct engine *enter(struct engine *engine) {
    engine->context = context_get();
    struct engine *outer = engine->context->engine;
    engine->context->engine = engine;
    tn_set_grad_enabled(engine->pass->create_graph);
    set_interceptor(&engine->context->modes, TN_LEVEL_AUTOCAST, false);
    set_interceptor(&engine->context->modes, TN_LEVEL_NAMES, false);
    return outer;
}

static void finish(struct engine *engine, struct engine *outer) {
    finish_callbacks(engine);
    engine->context->engine = outer;
    for (int64_t i = 0; pending_error() && !engine->pass->targets && i < engine->task_count; i++)
        if (engine->tasks[i].is_target)
            leaf_mark_incomplete(engine->tasks[i].node);
}

static void free_arrays(struct engine *engine) {
    if (engine->grads)
        drop_grads(engine->grads, engine->grad_count);
    free(engine->tasks);
    free(engine->links);
    free(engine->table);
    free(engine->grads);
    free(engine->ready);
    free(engine->input_grads);
}

tn_status engine_run(const struct pass *pass) {
    struct engine engine = {.pass = pass, .modes = context_get()->modes};
    struct engine *outer = enter(&engine);
    OBSERVE(range, "backward");
    if (plan(&engine))
        run_tasks(&engine, pass->roots, pass->root_count);
    if (!pending_error())
        collect_targets(&engine);
    finish(&engine, outer);
    free_arrays(&engine);
    engine.context->modes = engine.modes;
    return pending_error();
}

/* ---- A pass whose roots come one by one ---- */

struct engine *engine_new(const struct pass *pass) {
    struct engine *engine = heap_alloc(sizeof *engine);
    if (!engine)
        return NULL;
    *engine = (struct engine){.pass = pass, .modes = context_get()->modes};
    if (start_search(engine))
        return engine;
    engine_free(engine);
    return NULL;
}

void engine_free(struct engine *engine) {
    if (engine)
        free_arrays(engine);
    free(engine);
}

bool engine_reaches(const struct engine *engine, const struct node *node) {
    return engine->table && task_find(engine, node) != NO_TASK;
}

void engine_resume(struct engine *engine, struct flow *root, bool is_last) {
    struct engine *outer = enter(engine);
    OBSERVE(range, "backward");
    if (!pending_error() && (engine->ready || finish_search(engine)))
        run_tasks(engine, root, 1);
    if (is_last || pending_error())
        finish(engine, outer);
    engine->context->engine = outer;
}
