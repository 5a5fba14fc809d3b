/* Registering, setting and removing parametrizations. A parametrized tensor is a chain: a module whose own tensors are
   the originals, and whose children map them to the value. members.c runs it when the tensor is asked for. */
#include "core/error.h"
#include "nn/stand_ins.h"
#include "nn/tree.h"

#include <inttypes.h>

/* ---- Chains ---- */

static enum member_kind kind_of_originals(const struct module *chain) {
    return chain->members[MEMBER_PARAMETER].count > 0 ? MEMBER_PARAMETER : MEMBER_BUFFER;
}

static tn_list *originals_of(const struct module *chain) {
    const struct members *members = &chain->members[kind_of_originals(chain)];
    tn_list *originals = tn_list_new();
    for (int64_t i = 0; i < members->count; i++)
        tn_list_append(originals, handle_share(member_value(&members->at[i])));
    return originals;
}

static tn_list *run_chain(tn_module *self, tn_list *inputs, void *data) {
    (void)inputs, (void)data;
    tn_list *flow = originals_of(handle_get(self, KIND_MODULE, "parametrization"));
    for (int64_t i = 0; i < tn_module_child_count(self); i++)
        flow = tn_module_forward(tn_module_child(self, i), flow);
    if (!pending_error() && (tn_list_size(flow) != 1 || !tn_list_get(flow, 0)))
        tn_error_set(TN_ERROR_ARGUMENT, "parametrization: %s must give one tensor",
                     tn_module_type(tn_module_child(self, -1)));
    return flow;
}

/* What the right inverse gives, in tensors that share memory with nothing. Grad mode is off. */
static tn_list *invert(struct module *map, tn_list *values, const char *caller) {
    if (pending_error())
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_list *inverse = map->behaviour.right_inverse(handle_share(map), values, map->behaviour.data);
    bool complete = handle_use(inverse, KIND_LIST, caller) && tn_list_size(inverse) > 0;
    for (int64_t i = 0; complete && i < tn_list_size(inverse); i++)
        complete = tn_list_get(inverse, i) != NULL;
    if (!complete)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the right inverse of %s gave no tensor, or NULL", caller, map->type);
    tn_no_grad();
    return tn_scope_end_with(scope, tn_list_clone(inverse));
}

/* Whether `value` can be copied to `tensor` with nothing lost. */
static bool fits(tn_tensor *tensor, tn_tensor *value) {
    return tn_dims_equal(tn_shape(tensor), tn_shape(value)) && tn_tensor_dtype(tensor) == tn_tensor_dtype(value);
}

/* `source` names what gave the value. */
static void require_fit(tn_tensor *tensor, tn_tensor *value, const char *source, const char *caller) {
    if (!pending_error() && !fits(tensor, value))
        tn_error_set(tn_tensor_dtype(tensor) == tn_tensor_dtype(value) ? TN_ERROR_SHAPE : TN_ERROR_DTYPE,
                     "%s: %s gives %s %s in place of %s %s", caller, source, tn_dtype_name(tn_tensor_dtype(value)),
                     tn_dims_text(tn_shape(value)).text, tn_dtype_name(tn_tensor_dtype(tensor)),
                     tn_dims_text(tn_shape(tensor)).text);
}

/* Registers a tensor with the flags of another member, and leaves it frozen if it is. */
static void set_like(struct members *members, struct member like, const char *name, tn_tensor *tensor) {
    like.name = name;
    like.object = handle_use(tensor, KIND_TENSOR, "parametrization");
    if (like.object)
        members_set(members, like);
}

/* Removes the member of this name, if there is one. It works while an error is pending. */
static void drop(struct module *module, const char *name) {
    enum member_kind kind;
    const struct member *member = own_member(module, name, &kind);
    if (member)
        members_remove(&module->members[kind], member);
}

static void drop_chain(struct module *module, const char *name) {
    struct module *chains = parametrizations_of(module);
    if (chains)
        drop(chains, name);
    if (chains && chains->members[MEMBER_CHILD].count == 0)
        drop(module, PARAMETRIZATIONS);
}

/* The chain of a tensor that is about to change; or NULL, with an error. */
static struct module *chain_to_change(struct module *module, const char *name, const char *caller) {
    if (!module || !require_pointer(name, caller, "name"))
        return NULL;
    struct module *chain = parametrization_chain(module, name);
    if (!chain) {
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s has no parametrized tensor named \"%s\"", caller, module->type, name);
        return NULL;
    }
    const struct members *originals = &chain->members[kind_of_originals(chain)];
    if (originals->count == 0)
        tn_error_set(TN_ERROR_STATE, "%s: the originals of \"%s\" have been removed", caller, name);
    for (int64_t i = 0; i < originals->count; i++)
        member_may_change(&originals->at[i], caller);
    return member_may_change(&(struct member){.name = name, .object = chain}, caller) ? chain : NULL;
}

/* A scope for work on the tensors' own values and dtypes. */
static tn_scope plain_scope(void) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_no_autocast();
    return scope;
}

/* ---- Registering ---- */

static const char registrar[] = "module_register_parametrization";

tn_status tn_module_set_right_inverse(tn_module *parametrization, tn_list_forward_function right_inverse) {
    struct module *map = handle_use(parametrization, KIND_MODULE, "module_set_right_inverse");
    if (map)
        map->behaviour.right_inverse = right_inverse;
    return pending_error();
}

static tn_module *new_chain(struct member member, enum member_kind kind, struct module *map) {
    tn_tensor *tensor = handle_share(member.object);
    tn_list *originals = map->behaviour.right_inverse ? invert(map, TN_LIST(tensor), registrar) : TN_LIST(tensor);
    tn_module *handle = tn_module_new_with_lists("ParametrizationList", run_chain, NULL, NULL);
    struct module *chain = handle_use(handle, KIND_MODULE, registrar);
    for (int64_t i = 0; chain && !pending_error() && i < tn_list_size(originals); i++) {
        char name[32] = "original";
        if (tn_list_size(originals) > 1)
            snprintf(name, sizeof name, "original%" PRId64, i);
        tn_tensor *original = tn_list_get(originals, i);
        if (tn_requires_grad(tensor) && tn_is_leaf(original))
            tn_requires_grad_(original, true);
        set_like(&chain->members[kind], member, name, original);
    }
    tn_module_append(handle, handle_share(map));
    return handle;
}

static void attach_chain(struct module *module, const char *name, tn_module *chain) {
    struct module *existing = parametrizations_of(module);
    tn_module *chains =
        existing ? handle_share(existing) : module_new("ModuleDict", (struct behaviour){.role = ROLE_PARAMETRIZATIONS});
    tn_module_add_module(chains, name, chain);
    tn_module_train(existing ? chain : chains, module->training);
    if (!existing)
        tn_module_add_module(handle_share(module), PARAMETRIZATIONS, chains);
}

/* A sole original that fits the tensor gives way to it. */
static void reuse_tensor(struct members *originals, struct member member) {
    tn_tensor *tensor = handle_share(member.object), *original = handle_share(originals->at[0].object);
    if (originals->count > 1 || originals->at[0].object == member.object || !fits(tensor, original))
        return;
    tn_copy_(tensor, original);
    set_like(originals, member, originals->at[0].name, tensor);
}

static bool can_parametrize(const struct module *module, const char *name) {
    enum member_kind kind;
    const struct member *member = own_member(module, name, &kind);
    if (!member || !member->object || kind == MEMBER_CHILD)
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s has no parameter or buffer named \"%s\"", registrar, module->type,
                     name);
    else if (module->behaviour.role == ROLE_SEQUENCE || module->behaviour.role == ROLE_MODULE_LIST)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: the children of a %s have no room for a parametrization", registrar,
                     module->type);
    else if (!parametrizations_of(module) && own_member(module, PARAMETRIZATIONS, &kind))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s has a member of its own named \"%s\"", registrar, module->type,
                     PARAMETRIZATIONS);
    return member_may_change(member, registrar);
}

static void start_chain(struct module *module, const char *name, struct module *map, bool unsafe) {
    enum member_kind kind;
    struct member member = *own_member(module, name, &kind);
    tn_tensor *tensor = handle_share(member.object);
    tn_module *handle = new_chain(member, kind, map);
    struct module *chain = handle_use(handle, KIND_MODULE, registrar);
    if (!chain)
        return;
    if (!unsafe)
        require_fit(tensor, parametrized_value(chain), map->type, registrar);
    attach_chain(module, name, handle);
    reuse_tensor(&chain->members[kind], member);
    if (pending_error())
        drop_chain(module, name);
    else
        drop(module, name);
}

static void extend_chain(struct module *chain, tn_module *map, bool unsafe) {
    if (chain && !unsafe) {
        tn_tensor *value = parametrized_value(chain);
        require_fit(value, tn_forward(map, value), tn_module_type(map), registrar);
    }
    tn_module_append(handle_share(chain), map);
}

tn_status tn_module_register_parametrization_with(tn_module *handle, const char *name, tn_module *parametrization,
                                                  bool unsafe) {
    struct module *module = handle_use(handle, KIND_MODULE, registrar);
    struct module *map = handle_use(parametrization, KIND_MODULE, registrar);
    if (!map || !require_pointer(name, registrar, "name"))
        return pending_error();
    tn_scope scope = plain_scope();
    bool extends = parametrization_chain(module, name) != NULL;
    if ((extends || can_parametrize(module, name)) && tn_module_train(parametrization, module->training) == TN_OK) {
        if (extends)
            extend_chain(chain_to_change(module, name, registrar), parametrization, unsafe);
        else
            start_chain(module, name, map, unsafe);
    }
    tn_scope_end(scope);
    return pending_error();
}

tn_status tn_module_register_parametrization(tn_module *module, const char *name, tn_module *parametrization) {
    return tn_module_register_parametrization_with(module, name, parametrization, false);
}

bool tn_module_is_parametrized(tn_module *handle, const char *name) {
    const struct module *module = handle_get(handle, KIND_MODULE, "module_is_parametrized");
    return module && (name ? parametrization_chain(module, name) : parametrizations_of(module));
}

/* ---- Setting and removing ---- */

static void set_originals(const struct module *chain, tn_tensor *value, const char *caller) {
    const struct members *maps = &chain->members[MEMBER_CHILD];
    for (int64_t i = 0; i < maps->count; i++) {
        const struct module *map = maps->at[i].object;
        if (!map->behaviour.right_inverse)
            tn_error_set(TN_ERROR_UNSUPPORTED, "%s: %s has no right inverse", caller, map->type);
    }
    tn_list *originals = originals_of(chain), *values = TN_LIST(value);
    for (int64_t i = maps->count - 1; i >= 0; i--)
        values = invert(maps->at[i].object, values, caller);
    int64_t count = tn_list_size(originals);
    if (!pending_error() && tn_list_size(values) != count)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the right inverse gives %" PRId64 " tensors for %" PRId64 " originals",
                     caller, tn_list_size(values), count);
    for (int64_t i = 0; i < count; i++)
        require_fit(tn_list_get(originals, i), tn_list_get(values, i), "the right inverse", caller);
    for (int64_t i = 0; i < count; i++)
        tn_copy_(tn_list_get(originals, i), tn_list_get(values, i));
}

tn_status tn_module_set_parametrized(tn_module *module, const char *name, tn_tensor *value) {
    const char *caller = "module_set_parametrized";
    const struct module *chain = chain_to_change(handle_use(module, KIND_MODULE, caller), name, caller);
    if (!chain || !handle_use(value, KIND_TENSOR, caller))
        return pending_error();
    tn_scope scope = plain_scope();
    set_originals(chain, value, caller);
    tn_scope_end(scope);
    return pending_error();
}

tn_status tn_module_remove_parametrizations(tn_module *handle, const char *name, bool leave_parametrized) {
    const char *caller = "module_remove_parametrizations";
    struct module *module = handle_use(handle, KIND_MODULE, caller), *chain = chain_to_change(module, name, caller);
    if (!chain)
        return pending_error();
    enum member_kind kind = kind_of_originals(chain);
    const struct members *originals = &chain->members[kind];
    if (!leave_parametrized && originals->count > 1)
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: \"%s\" has %" PRId64 " originals, so it must be left parametrized",
                            caller, name, originals->count);
    tn_scope scope = plain_scope();
    tn_tensor *original = handle_share(originals->at[0].object), *tensor = original;
    tn_tensor *value = leave_parametrized ? tn_clone(parametrized_value(chain)) : NULL;
    if (value && (originals->count > 1 || !fits(original, value))) {
        tensor = value;
        if (tn_requires_grad(original))
            tn_requires_grad_(tensor, true);
    }
    set_like(&module->members[kind], originals->at[0], name, tensor);
    if (value && value != tensor)
        tn_copy_(tensor, value);
    if (pending_error())
        drop(module, name);
    else
        drop_chain(module, name);
    tn_scope_end(scope);
    return pending_error();
}

/* ---- Caching ---- */

static void cache_values(struct stand_ins *cache, const struct members *chains, const char *caller) {
    tn_scope scope = tn_scope_begin();
    for (int64_t i = 0; i < chains->count; i++) {
        struct module *chain = chains->at[i].object;
        void *value = handle_use(parametrized_value(chain), KIND_TENSOR, caller);
        if (value)
            stand_ins_add(cache, chain, chain, value);
    }
    tn_scope_end(scope);
}

tn_status tn_module_cache_parametrizations(tn_module *module) {
    const char *caller = "module_cache_parametrizations";
    if (context_get()->scope_count == 0)
        tn_error_set(TN_ERROR_STATE, "%s: no scope is open, so the values would never be computed again", caller);
    struct tree tree = tree_list(module, EACH_MODULE, caller);
    struct stand_ins *cache = stand_ins_new(true);
    for (int64_t i = 0; i < tree.count && !pending_error(); i++)
        if (tree.at[i].module->behaviour.role == ROLE_PARAMETRIZATIONS)
            cache_values(cache, &tree.at[i].module->members[MEMBER_CHILD], caller);
    tree_free(&tree);
    if (!pending_error())
        stand_ins_apply(cache);
    return pending_error();
}
