/* Deep copies of modules. */
#include "nn/address_map.h"
#include "nn/tree.h"

#include <tensor/autograd.h>
#include <tensor/creation.h>

static const char caller[] = "module_clone";

static void *copied_data(const struct module *module) {
    const struct behaviour *behaviour = &module->behaviour;
    if (!behaviour->copy_data) {
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "%s: %s has data that cannot be copied; use tn_module_set_settings or "
                     "tn_module_set_data_copier",
                     caller, module->type);
        return NULL;
    }
    tn_scope scope = tn_scope_begin();
    void *data = behaviour->copy_data(behaviour->data);
    tn_scope_end(scope);
    if (!data)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the data copier of %s returned NULL", caller, module->type);
    return data;
}

/* A copy without members, which the innermost scope keeps alive. */
static struct module *clone_shell(const struct module *module) {
    struct behaviour behaviour = module->behaviour;
    bool has_settings = behaviour.settings_size > 0 && !behaviour.copy_data;
    if (has_settings) {
        behaviour.data = NULL;
        behaviour.destroy_data = NULL;
    } else if (behaviour.data) {
        behaviour.data = copied_data(module);
        if (!behaviour.data)
            return NULL;
    }
    tn_module *handle = module_new(module->type, behaviour);
    if (has_settings)
        tn_module_set_settings(handle, module->behaviour.data, behaviour.settings_size);
    if (module->description)
        tn_module_set_description(handle, "%s", module->description);
    struct module *shell = handle_use(handle, KIND_MODULE, caller);
    if (shell)
        shell->training = module->training;
    return shell;
}

/* The same for the object of a tensor. */
static void *clone_tensor(void *object) {
    tn_tensor *tensor = handle_share(object), *clone = tn_clone(tensor);
    if (tn_requires_grad(tensor) && tn_is_leaf(tensor))
        tn_requires_grad_(clone, true);
    return handle_use(clone, KIND_TENSOR, caller);
}

/* `clones` has every module of the tree, and the tensors met so far. */
static void clone_members(struct members *to, const struct members *from, struct address_map *clones) {
    for (int64_t i = 0; i < from->count && !pending_error(); i++) {
        struct member member = from->at[i];
        void *original = member.object;
        member.object = address_map_get(clones, original);
        if (original && !member.object) {
            member.object = clone_tensor(original);
            if (!member.object || !address_map_set(clones, original, member.object))
                return;
        }
        members_set(to, member);
    }
}

tn_module *tn_module_clone(tn_module *module) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct tree tree = tree_list(module, EACH_MODULE, caller);
    struct address_map clones = {0};
    for (int64_t i = 0; i < tree.count && !pending_error(); i++) {
        struct module *shell = clone_shell(tree.at[i].module);
        if (shell)
            address_map_set(&clones, tree.at[i].module, shell);
    }
    for (int64_t i = 0; i < tree.count && !pending_error(); i++) {
        struct module *original = tree.at[i].module, *clone = address_map_get(&clones, original);
        for (int kind = 0; kind < MEMBER_KINDS; kind++)
            clone_members(&clone->members[kind], &original->members[kind], &clones);
    }
    tn_module *root = tree.count && !pending_error() ? handle_share(address_map_get(&clones, tree.at[0].module)) : NULL;
    address_map_free(&clones);
    tree_free(&tree);
    return tn_scope_end_with(scope, root);
}
