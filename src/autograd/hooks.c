/* Hooks on gradients. Each belongs to the node whose result it watches. */
#include "autograd/hooks.h"
#include "core/heap.h"
#include "core/hook.h"

#include <tensor/creation.h>
#include <tensor/hooks.h>

/* With neither function, it retains the gradient. */
struct hook {
    struct hook_base base;
    struct hook *next;
    int result;
    tn_grad_hook before;
    tn_accumulated_hook after;
    struct tensor *retained;
};

static void hook_destroy(struct object *object) {
    struct hook *hook = (struct hook *)object;
    hook_release_data(&hook->base);
    object_release(hook->retained);
    free(hook);
}

void hooks_free(struct node *node) {
    while (node->hooks) {
        struct hook *hook = node->hooks;
        node->hooks = hook->next;
        hook_release_data(&hook->base);
        object_release(hook);
    }
}

/* Removed hooks go now, so that adding and removing one at every step takes no more and more room. */
static void append(struct edge edge, struct hook *added) {
    struct hook **link = &edge.node->hooks;
    while (*link) {
        struct hook *hook = *link;
        if (hook->base.removed && hook->base.running == 0) {
            *link = hook->next;
            object_release(hook);
        } else {
            link = &hook->next;
        }
    }
    added->result = edge.result;
    added->next = NULL;
    *link = added;
}

static struct edge hooked_edge(tn_tensor *handle, const char *caller) {
    struct tensor *tensor = tensor_use(handle, caller);
    if (tensor_requires_grad(tensor))
        return tensor->edge;
    tn_error_set(TN_ERROR_AUTOGRAD, "%s: the tensor does not require a gradient", caller);
    return (struct edge){NULL, 0};
}

/* The hook, which its node owns; or NULL, with an error. */
static struct hook *hook_add(struct edge edge, tn_grad_hook before, tn_accumulated_hook after, void *data,
                             tn_destructor destroy) {
    struct hook *hook = edge.node && !pending_error() ? heap_alloc(sizeof *hook) : NULL;
    if (!hook) {
        destroy_data(data, destroy);
        return NULL;
    }
    *hook = (struct hook){.base = {.data = data, .destroy = destroy}, .before = before, .after = after};
    object_init(&hook->base.object, KIND_HOOK, hook_destroy);
    append(edge, hook);
    return hook;
}

tn_hook *tn_register_hook(tn_tensor *tensor, tn_grad_hook hook, void *data, tn_destructor destroy) {
    if (!hook)
        tn_error_set(TN_ERROR_ARGUMENT, "register_hook: `hook` is NULL");
    return handle_share(hook_add(hooked_edge(tensor, "register_hook"), hook, NULL, data, destroy));
}

tn_hook *tn_register_post_accumulate_grad_hook(tn_tensor *leaf, tn_accumulated_hook hook, void *data,
                                               tn_destructor destroy) {
    const char *caller = "register_post_accumulate_grad_hook";
    struct edge edge = hooked_edge(leaf, caller);
    if (!hook)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `hook` is NULL", caller);
    else if (edge.node && edge.node->entry)
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: the tensor is not a leaf", caller);
    return handle_share(hook_add(edge, NULL, hook, data, destroy));
}

tn_status tn_hook_remove(tn_hook *handle) {
    struct hook_base *hook = handle_get(handle, KIND_HOOK, "hook_remove");
    if (!hook)
        return pending_error();
    hook_remove(hook);
    return TN_OK;
}

/* ---- Retained gradients ---- */

static struct hook **retainer_link(struct edge edge) {
    struct hook **link = &edge.node->hooks;
    while (*link && ((*link)->before || (*link)->after || (*link)->result != edge.result))
        link = &(*link)->next;
    return link;
}

tn_status tn_retain_grad(tn_tensor *tensor) {
    struct edge edge = hooked_edge(tensor, "retain_grad");
    if (edge.node && edge.node->entry && !*retainer_link(edge))
        hook_add(edge, NULL, NULL, NULL, NULL);
    return pending_error();
}

struct tensor *retained_grad(struct edge edge) {
    const struct hook *retainer = edge.node ? *retainer_link(edge) : NULL;
    return retainer ? retainer->retained : NULL;
}

void retained_grad_move(struct edge from, struct edge to) {
    struct hook **link = from.node && to.node ? retainer_link(from) : NULL, *retainer = link ? *link : NULL;
    if (retainer) {
        *link = retainer->next;
        append(to, retainer);
    }
}

static void retain(struct hook *retainer, struct tensor *grad) {
    tn_scope scope = tn_scope_begin();
    struct tensor *sum = tensor_from_handle(tn_clone(handle_share(grad)));
    if (sum && retainer->retained)
        sum = gradient_sum(sum, object_retain(retainer->retained));
    if (sum) {
        object_release(retainer->retained);
        retainer->retained = sum;
    }
    tn_scope_end(scope);
}

/* ---- Running ---- */

/* `grad` is owned by the caller, and may be replaced. */
static void call_hook(struct hook *hook, struct tensor **grad) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *given = handle_share(*grad), *returned = NULL;
    hook_enter(&hook->base);
    if (given && hook->before)
        returned = hook->before(given, hook->base.data);
    else if (given)
        hook->after(given, hook->base.data);
    hook_leave(&hook->base);
    struct tensor *replacement = returned && *grad ? tensor_use(returned, "backward") : NULL;
    if (replacement && !array_same_kind(&replacement->array, &(*grad)->array)) {
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: a hook got a gradient of %s, but returned one of %s",
                     array_kind_text(&(*grad)->array).text, array_kind_text(&replacement->array).text);
    } else if (replacement) {
        object_retain(replacement);
        object_release(*grad);
        *grad = replacement;
    }
    tn_scope_end(scope);
}

void hooks_run(struct node *node, struct tensor **grads, bool accumulate) {
    for (struct hook *hook = node->hooks; hook && !pending_error(); hook = hook->next)
        if (hook->before && !hook->base.removed && grads[hook->result])
            call_hook(hook, &grads[hook->result]);
    for (struct hook *hook = node->hooks; hook && accumulate && !pending_error(); hook = hook->next)
        if (!hook->before && !hook->after && grads[hook->result])
            retain(hook, grads[hook->result]);
}

void hooks_run_accumulated(struct node *leaf, struct tensor *grad) {
    for (struct hook *hook = leaf->hooks; hook && !pending_error(); hook = hook->next)
        if (hook->after && !hook->base.removed)
            call_hook(hook, &grad);
}
