/* Registering and calling the hooks on a module. */
#include "nn/hooks.h"
#include "core/hook.h"

struct module_hook {
    struct hook_base base;
    enum hook_kind kind;
    /* The kind says which of these is set. */
    tn_module_pre_hook with_one_list;
    tn_module_hook with_two_lists;
    void (*on_failure)(tn_module *module, void *data);
};

/* ---- Sets of hooks ---- */

static bool hooks_add(struct hook_set *hooks, struct module_hook *hook) {
    struct module_hook **all = heap_reserve(hooks->at, &hooks->capacity, hooks->count + 1, sizeof(void *));
    if (!all)
        return false;
    hooks->at = all;
    all[hooks->count++] = object_retain(hook);
    return true;
}

/* Adding and removing a hook at every step must not take more and more room. */
static void drop_removed(struct hook_set *hooks) {
    int64_t kept = 0;
    for (int64_t i = 0; i < hooks->count; i++) {
        if (hooks->at[i]->base.removed)
            object_release(hooks->at[i]);
        else
            hooks->at[kept++] = hooks->at[i];
    }
    hooks->count = kept;
}

bool hooks_are_active(const struct hook_set *hooks) {
    for (int64_t i = 0; i < hooks->count; i++)
        if (!hooks->at[i]->base.removed)
            return true;
    return false;
}

struct hook_set hooks_of_kind(const struct hook_set *hooks, enum hook_kind kind) {
    struct hook_set chosen = {0};
    for (int64_t i = 0; i < hooks->count && !pending_error(); i++)
        if (hooks->at[i]->kind == kind && !hooks->at[i]->base.removed)
            hooks_add(&chosen, hooks->at[i]);
    return chosen;
}

void hooks_release(struct hook_set *hooks) {
    for (int64_t i = 0; i < hooks->count; i++)
        object_release(hooks->at[i]);
    free(hooks->at);
    *hooks = (struct hook_set){0};
}

void hooks_remove_all(struct hook_set *hooks) {
    for (int64_t i = 0; i < hooks->count; i++)
        hook_remove(&hooks->at[i]->base);
    hooks_release(hooks);
}

/* ---- Calling ---- */

static tn_list *call_hook(struct module_hook *hook, tn_module *module, tn_list *subject, tn_list *other) {
    if (hook->with_one_list)
        return hook->with_one_list(module, subject, hook->base.data);
    if (hook->kind == HOOK_FORWARD)
        return hook->with_two_lists(module, other, subject, hook->base.data);
    return hook->with_two_lists(module, subject, other, hook->base.data);
}

tn_list *hooks_apply(const struct hook_set *hooks, tn_module *module, tn_list *subject, tn_list *other) {
    for (int64_t i = 0; i < hooks->count && !pending_error(); i++) {
        struct module_hook *hook = hooks->at[i];
        if (hook->base.removed)
            continue;
        tn_scope scope = tn_scope_begin();
        /* A hook may edit its lists to make its answer, and the ones at hand are not ours. */
        tn_list *own_subject = tn_list_copy(subject), *own_other = other ? tn_list_copy(other) : NULL;
        hook_enter(&hook->base);
        tn_list *answer = pending_error() ? NULL : call_hook(hook, module, own_subject, own_other);
        bool replaces = answer && handle_use(answer, KIND_LIST, "a module's hook");
        answer = tn_scope_end_with(scope, replaces ? answer : NULL);
        hook_leave(&hook->base);
        subject = replaces ? answer : subject;
    }
    return pending_error() ? NULL : subject;
}

void hooks_report_failure(const struct hook_set *hooks, tn_module *module) {
    for (int64_t i = 0; i < hooks->count; i++) {
        struct module_hook *hook = hooks->at[i];
        if (hook->kind != HOOK_FORWARD_FAILURE || hook->base.removed)
            continue;
        tn_scope scope = tn_scope_begin();
        object_retain(hook);
        hook_enter(&hook->base);
        hook->on_failure(module, hook->base.data);
        hook_leave(&hook->base);
        object_release(hook);
        tn_scope_end(scope);
    }
}

/* ---- Registering ---- */

static void module_hook_destroy(struct object *object) {
    hook_release_data((struct hook_base *)object);
    free(object);
}

/* `given` has the kind and the function. */
static tn_hook *register_hook(tn_module *handle, struct module_hook given, void *data, tn_destructor destroy,
                              const char *caller) {
    if (!given.with_one_list && !given.with_two_lists && !given.on_failure)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `hook` is NULL", caller);
    struct module *module = handle_use(handle, KIND_MODULE, caller);
    struct module_hook *hook = module ? heap_alloc(sizeof *hook) : NULL;
    if (!hook) {
        destroy_data(data, destroy);
        return NULL;
    }
    *hook = given;
    hook->base = (struct hook_base){.data = data, .destroy = destroy};
    object_init(&hook->base.object, KIND_HOOK, module_hook_destroy);
    drop_removed(&module->hooks);
    tn_hook *registered = handle_new(hook);
    if (registered && hooks_add(&module->hooks, hook))
        return registered;
    tn_free(registered);
    return NULL;
}

tn_hook *tn_module_register_forward_pre_hook(tn_module *module, tn_module_pre_hook hook, void *data,
                                             tn_destructor destroy) {
    return register_hook(module, (struct module_hook){.kind = HOOK_FORWARD_PRE, .with_one_list = hook}, data, destroy,
                         "module_register_forward_pre_hook");
}

tn_hook *tn_module_register_forward_hook(tn_module *module, tn_module_hook hook, void *data, tn_destructor destroy) {
    return register_hook(module, (struct module_hook){.kind = HOOK_FORWARD, .with_two_lists = hook}, data, destroy,
                         "module_register_forward_hook");
}

tn_hook *tn_module_register_forward_failure_hook(tn_module *module, void (*hook)(tn_module *module, void *data),
                                                 void *data, tn_destructor destroy) {
    return register_hook(module, (struct module_hook){.kind = HOOK_FORWARD_FAILURE, .on_failure = hook}, data, destroy,
                         "module_register_forward_failure_hook");
}

tn_hook *tn_module_register_full_backward_pre_hook(tn_module *module, tn_module_pre_hook hook, void *data,
                                                   tn_destructor destroy) {
    return register_hook(module, (struct module_hook){.kind = HOOK_BACKWARD_PRE, .with_one_list = hook}, data, destroy,
                         "module_register_full_backward_pre_hook");
}

tn_hook *tn_module_register_full_backward_hook(tn_module *module, tn_module_hook hook, void *data,
                                               tn_destructor destroy) {
    return register_hook(module, (struct module_hook){.kind = HOOK_BACKWARD, .with_two_lists = hook}, data, destroy,
                         "module_register_full_backward_hook");
}
