/* Modules as functions of their state: calling one with given tensors, and stacking the states of several. */
#include "core/error.h"
#include "nn/stand_ins.h"

#include <inttypes.h>
#include <string.h>

/* ---- Calling ---- */

static void add_stand_in(struct stand_ins *set, struct module *root, const char *path, void *tensor,
                         const char *caller) {
    const char *name = path;
    struct module *owner = owner_at_path(root, &name);
    enum member_kind kind;
    const struct member *member = owner ? own_member(owner, name, &kind) : NULL;
    struct module *chain = owner && !member ? parametrization_chain(owner, name) : NULL;
    if (!chain && (!member || kind == MEMBER_CHILD)) {
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s has no parameter or buffer named \"%s\"", caller, root->type, path);
        return;
    }
    bool added = chain ? stand_ins_add(set, chain, chain, tensor)
                       : stand_ins_add(set, member->object ? member->object : owner, member_key(member), tensor);
    if (!added)
        tn_error_set(TN_ERROR_ARGUMENT,
                     "%s: \"%s\" is repeated or tied, and an earlier item gives it another tensor; give it once",
                     caller, path);
}

tn_list *tn_functional_call(tn_module *module, tn_list *state, tn_list *inputs) {
    const char *caller = "functional_call";
    struct module *root = handle_use(module, KIND_MODULE, caller);
    if (!handle_use(state, KIND_LIST, caller) || !handle_use(inputs, KIND_LIST, caller))
        return NULL;
    tn_scope scope = tn_scope_begin();
    struct stand_ins *set = stand_ins_new(false);
    for (int64_t i = 0; !pending_error() && i < tn_list_size(state); i++) {
        const char *path = tn_list_name(state, i);
        tn_tensor *tensor = path ? tn_list_get(state, i) : NULL;
        if (tensor)
            add_stand_in(set, root, path, handle_get(tensor, KIND_TENSOR, caller), caller);
    }
    if (!pending_error())
        stand_ins_apply(set);
    return tn_scope_end_with(scope, tn_module_forward(module, inputs));
}

/* ---- Stacking ---- */

static const char stacker[] = "stack_module_state";

static void check_modules(tn_module *const *modules, int64_t count) {
    if (count < 1)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: expected at least one module, but got %" PRId64, stacker, count);
    if (pending_error() || !require_pointer(modules, stacker, "modules"))
        return;
    const struct module *first = handle_use(modules[0], KIND_MODULE, stacker), *module;
    for (int64_t i = 1; i < count && (module = handle_use(modules[i], KIND_MODULE, stacker)); i++) {
        if (strcmp(module->type, first->type) != 0)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: module %" PRId64 " has the type %s, but the first has %s", stacker, i,
                         module->type, first->type);
        else if (module->training != first->training)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: module %" PRId64 " and the first differ in training mode", stacker, i);
    }
}

/* The tensor of module `index`, from its `tensors`, that goes with one of the first module. */
static tn_tensor *counterpart(tn_tensor *first, const char *name, tn_list *tensors, int64_t index) {
    if (tn_list_index(tensors, name) < 0)
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: module %" PRId64 " lacks \"%s\"", stacker, index, name);
    tn_tensor *tensor = tn_list_find(tensors, name);
    if (pending_error())
        return NULL;
    if (!tn_dims_equal(tn_shape(tensor), tn_shape(first)))
        tn_error_set(TN_ERROR_SHAPE, "%s: \"%s\" has shape %s in module %" PRId64 ", but %s in the first", stacker,
                     name, tn_dims_text(tn_shape(tensor)).text, index, tn_dims_text(tn_shape(first)).text);
    else if (tn_requires_grad(tensor) != tn_requires_grad(first))
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: \"%s\" requires a gradient in some modules and not in others", stacker,
                     name);
    return tensor;
}

static tn_list *stacked(tn_module *const *modules, int64_t count, tn_list *(*tensors_of)(tn_module *)) {
    if (pending_error())
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_list *first = tensors_of(modules[0]), *all = tn_list_new(), *result = tn_list_new();
    int64_t size = tn_list_size(first);
    for (int64_t m = 0; m < count && !pending_error(); m++) {
        tn_list *tensors = tensors_of(modules[m]);
        for (int64_t i = 0; i < size && !pending_error(); i++)
            tn_list_append(all, counterpart(tn_list_get(first, i), tn_list_name(first, i), tensors, m));
        if (!pending_error() && tn_list_size(tensors) != size)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: module %" PRId64 " has tensors that the first lacks", stacker, m);
    }
    for (int64_t i = 0; i < size && !pending_error(); i++) {
        tn_list *alike = tn_list_new();
        for (int64_t m = 0; m < count; m++)
            tn_list_append(alike, tn_list_get(all, m * size + i));
        tn_tensor *stack = tn_stack(alike, 0);
        if (tn_requires_grad(tn_list_get(first, i)))
            tn_requires_grad_(stack, true);
        tn_list_append_named(result, tn_list_name(first, i), stack);
    }
    return tn_scope_end_with(scope, pending_error() ? NULL : result);
}

tn_status tn_stack_module_state(tn_module *const *modules, int64_t count, tn_list **parameters, tn_list **buffers) {
    check_modules(modules, count);
    if (parameters)
        *parameters = stacked(modules, count, tn_module_parameters);
    if (buffers)
        *buffers = stacked(modules, count, tn_module_buffers);
    if (pending_error() && parameters) {
        tn_free(*parameters);
        *parameters = NULL;
    }
    return pending_error();
}
