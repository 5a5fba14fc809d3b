/* Running a module. */
#include "nn/hooks.h"
#include "nn/tree.h"

#include <inttypes.h>

/* What passes between modules: a tensor or a list. It changes form only for a module that takes the other, so a chain
   of layers makes no lists. */
struct flow {
    void *handle;
    bool is_list;
};

static tn_list *flow_list(struct flow flow) {
    return flow.is_list ? flow.handle : TN_LIST(flow.handle);
}

/* `verb` says what the module does with one tensor, for the message. */
static tn_tensor *flow_tensor(struct flow flow, const struct module *module, const char *verb) {
    if (!flow.is_list)
        return flow.handle;
    int64_t count = tn_list_size(flow.handle);
    tn_tensor *tensor = count == 1 ? tn_list_get(flow.handle, 0) : NULL;
    if (count != 1)
        tn_error_set(TN_ERROR_ARGUMENT, "forward: %s %s one tensor, not %" PRId64, module->type, verb, count);
    else if (!tensor)
        tn_error_set(TN_ERROR_ARGUMENT, "forward: %s %s one tensor, not NULL", module->type, verb);
    return tensor;
}

static struct flow run(struct module *module, struct flow input, int depth);

static struct flow run_children(const struct module *module, struct flow flow, int depth) {
    const struct members *children = &module->members[MEMBER_CHILD];
    for (int64_t i = 0; i < children->count && !pending_error(); i++) {
        struct flow next = run(children->at[i].object, flow, depth + 1);
        /* Without a tape to hold them, only two results are alive at a time. */
        if (i > 0)
            tn_free(flow.handle);
        flow = next;
    }
    return flow;
}

/* The module's own work. The result may be the input's handle, and is NULL after an error. */
static struct flow run_bare(struct module *module, tn_module *self, struct flow input, int depth) {
    const struct behaviour *behaviour = &module->behaviour;
    struct flow output = {NULL, behaviour->list_forward != NULL};
    if (behaviour->forward) {
        tn_tensor *tensor = flow_tensor(input, module, "takes");
        output.handle = pending_error() ? NULL : behaviour->forward(self, tensor, behaviour->data);
    } else if (behaviour->list_forward) {
        tn_list *list = flow_list(input);
        output.handle = pending_error() ? NULL : behaviour->list_forward(self, list, behaviour->data);
    } else if (behaviour->role == ROLE_SEQUENCE) {
        output = run_children(module, input, depth);
    } else {
        tn_error_set(TN_ERROR_UNSUPPORTED, "forward: a %s only holds members, and cannot be run", module->type);
    }
    if (!handle_use(output.handle, output.is_list ? KIND_LIST : KIND_TENSOR, module->type))
        output.handle = NULL;
    return output;
}

static tn_list *apply_hooks(struct module *module, tn_module *self, enum hook_kind kind, tn_list *subject,
                            tn_list *other) {
    struct hook_set hooks = hooks_of_kind(&module->hooks, kind);
    subject = hooks_apply(&hooks, self, subject, other);
    hooks_release(&hooks);
    return subject;
}

static struct flow run_hooked(struct module *module, tn_module *self, struct flow input, int depth) {
    tn_list *inputs = apply_hooks(module, self, HOOK_FORWARD_PRE, flow_list(input), NULL);
    struct hooked_run *hooked = hooked_run_begin(module, &inputs);
    /* A mode that the module sets must not reach its hooks. */
    tn_scope scope = tn_scope_begin();
    tn_list *outputs = flow_list(run_bare(module, self, (struct flow){inputs, true}, depth));
    outputs = tn_scope_end_with(scope, outputs);
    outputs = apply_hooks(module, self, HOOK_FORWARD, outputs, inputs);
    outputs = hooked_run_end(hooked, outputs);
    if (pending_error() && self)
        hooks_report_failure(&module->hooks, self);
    return (struct flow){outputs, true};
}

/* The result is a new handle, or NULL with an error. */
static struct flow run(struct module *module, struct flow input, int depth) {
    if (!depth_is_allowed(depth, "forward"))
        return (struct flow){0};
    tn_scope scope = tn_scope_begin();
    /* This handle also keeps the module alive, should its function drop every other reference. */
    tn_module *self = handle_share(module);
    struct flow output = hooks_are_active(&module->hooks) ? run_hooked(module, self, input, depth)
                                                          : run_bare(module, self, input, depth);
    output.handle = tn_scope_end_with(scope, output.handle);
    return output;
}

tn_list *tn_module_forward(tn_module *handle, tn_list *inputs) {
    struct module *module = handle_use(handle, KIND_MODULE, "module_forward");
    if (!module || !handle_use(inputs, KIND_LIST, "module_forward"))
        return NULL;
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, flow_list(run(module, (struct flow){inputs, true}, 1)));
}

tn_tensor *tn_forward(tn_module *handle, tn_tensor *input) {
    struct module *module = handle_use(handle, KIND_MODULE, "forward");
    if (!module || !handle_use(input, KIND_TENSOR, "forward"))
        return NULL;
    object_retain(module);
    struct flow output = run(module, (struct flow){input, false}, 1);
    tn_tensor *result = flow_tensor(output, module, "must give");
    if (output.is_list)
        tn_free(output.handle);
    object_release(module);
    return result;
}
