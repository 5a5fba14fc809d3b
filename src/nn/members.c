/* Registering, removing and finding a module's parameters, buffers and children. */
#include "core/error.h"
#include "core/heap.h"
#include "nn/stand_ins.h"
#include "nn/tree.h"

#include <inttypes.h>
#include <string.h>
#include <tensor/autograd.h>

static const char *const member_nouns[MEMBER_KINDS] = {"parameter", "buffer", "submodule"};

/* ---- The members of one kind ---- */

static struct member *member_named(const struct members *members, const char *name, size_t length) {
    int64_t position = names_find(&members->names, name, length);
    return position < 0 ? NULL : &members->at[position];
}

static struct member *member_append(struct members *members, const char *name) {
    struct member *all = heap_reserve(members->at, &members->capacity, members->count + 1, sizeof *all);
    if (!all)
        return NULL;
    members->at = all;
    all[members->count] = (struct member){.name = names_add(&members->names, name, members->count)};
    return all[members->count].name ? &all[members->count++] : NULL;
}

void members_set(struct members *members, struct member member) {
    struct member *slot = member_named(members, member.name, strlen(member.name));
    slot = slot ? slot : member_append(members, member.name);
    if (!slot)
        return;
    void *before = slot->object;
    member.name = slot->name;
    object_retain(member.object);
    *slot = member;
    object_release(before);
}

void members_free(struct members *members) {
    for (int64_t i = 0; i < members->count; i++)
        object_release(members->at[i].object);
    names_free(&members->names);
    free(members->at);
}

struct position_name {
    char text[24];
};

static struct position_name position_name(int64_t position) {
    struct position_name name;
    snprintf(name.text, sizeof name.text, "%" PRId64, position);
    return name;
}

static bool named_by_position(const struct members *members) {
    for (int64_t i = 0; i < members->count; i++)
        if (strcmp(members->at[i].name, position_name(i).text) != 0)
            return false;
    return true;
}

/* Moves one member to another position, past those in between, while each name stays where it is. */
static void move_under_names(struct members *members, int64_t from, int64_t to) {
    for (int64_t step = from < to ? 1 : -1; from != to; from += step) {
        struct member here = members->at[from], next = members->at[from + step];
        members->at[from] = next;
        members->at[from].name = here.name;
        members->at[from + step] = here;
        members->at[from + step].name = next.name;
    }
}

void members_remove(struct members *members, const struct member *member) {
    struct member removed = *member;
    members->count--;
    for (int64_t i = member - members->at; i < members->count; i++) {
        members->at[i] = members->at[i + 1];
        name_move(members->at[i].name, i);
    }
    name_move(removed.name, -1);
    object_release(removed.object);
}

/* ---- Registering ---- */

struct member *own_member(const struct module *module, const char *name, enum member_kind *kind) {
    for (*kind = 0; *kind < MEMBER_KINDS; ++*kind) {
        struct member *member = member_named(&module->members[*kind], name, strlen(name));
        if (member)
            return member;
    }
    return NULL;
}

bool member_may_change(const struct member *member, const char *caller) {
    if (member && stand_in_for(member_key(member)))
        tn_error_set(TN_ERROR_STATE, "%s: another tensor stands in for \"%s\" until the scope that set it ends", caller,
                     member->name);
    return !pending_error();
}

/* A member of the kind `replaceable`, which may be MEMBER_KINDS for none, does not stand in the way. */
static bool name_is_available(const struct module *module, enum member_kind replaceable, const char *name,
                              const char *caller) {
    if (!require_pointer(name, caller, "name"))
        return false;
    enum member_kind kind;
    const struct member *member = own_member(module, name, &kind);
    if (!name[0] || strchr(name, '.'))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the name \"%s\" is empty or has a dot", caller, name);
    else if (member && kind != replaceable)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s already has a %s named \"%s\"", caller, module->type,
                     member_nouns[kind], name);
    else if (parametrization_chain(module, name))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: \"%s\" is parametrized; use tn_module_set_parametrized", caller, name);
    return member_may_change(member, caller);
}

static void make_parameter(tn_tensor *tensor, const char *name, const char *caller) {
    if (tn_is_leaf(tensor))
        tn_requires_grad_(tensor, true);
    else
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: \"%s\" is the result of %s, and not a leaf; detach it", caller, name,
                     tn_grad_fn_name(tensor));
}

static void refuse_cycle(const struct module *parent, struct module *child, const char *caller) {
    struct tree tree = tree_list_below(child, caller);
    for (int64_t i = 0; i < tree.count; i++)
        if (tree.at[i].module == parent)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: %s would contain itself", caller, parent->type);
    tree_free(&tree);
}

/* `member` has all but the object, which is that of `handle`. */
static tn_status register_member(tn_module *owner, enum member_kind kind, struct member member, void *handle,
                                 const char *caller) {
    struct module *module = handle_use(owner, KIND_MODULE, caller);
    if (handle || kind == MEMBER_CHILD)
        member.object = handle_use(handle, kind == MEMBER_CHILD ? KIND_MODULE : KIND_TENSOR, caller);
    if (!module || !name_is_available(module, kind, member.name, caller))
        return pending_error();
    if (kind == MEMBER_CHILD)
        refuse_cycle(module, member.object, caller);
    else if (kind == MEMBER_PARAMETER && handle)
        make_parameter(handle, member.name, caller);
    if (!pending_error())
        members_set(&module->members[kind], member);
    return pending_error();
}

tn_status tn_module_register_parameter(tn_module *module, const char *name, tn_tensor *parameter) {
    return register_member(module, MEMBER_PARAMETER, (struct member){.name = name}, parameter,
                           "module_register_parameter");
}

tn_status tn_module_register_buffer_with(tn_module *module, const char *name, tn_tensor *buffer, bool persistent) {
    return register_member(module, MEMBER_BUFFER, (struct member){.name = name, .transient = !persistent}, buffer,
                           "module_register_buffer");
}

tn_status tn_module_register_buffer(tn_module *module, const char *name, tn_tensor *buffer) {
    return tn_module_register_buffer_with(module, name, buffer, true);
}

tn_status tn_module_add_module(tn_module *module, const char *name, tn_module *child) {
    return register_member(module, MEMBER_CHILD, (struct member){.name = name}, child, "module_add_module");
}

static tn_status append_member(tn_module *owner, enum member_kind kind, void *handle, const char *caller) {
    const struct module *module = handle_use(owner, KIND_MODULE, caller);
    if (!module)
        return pending_error();
    struct position_name name = position_name(module->members[kind].count);
    if (!name_is_available(module, MEMBER_KINDS, name.text, caller))
        return pending_error();
    return register_member(owner, kind, (struct member){.name = name.text}, handle, caller);
}

tn_status tn_module_append(tn_module *module, tn_module *child) {
    return append_member(module, MEMBER_CHILD, child, "module_append");
}

tn_status tn_module_append_parameter(tn_module *module, tn_tensor *parameter) {
    return append_member(module, MEMBER_PARAMETER, parameter, "module_append_parameter");
}

static tn_status refuse_index(int64_t index, const struct members *children, const char *caller) {
    return tn_error_set(TN_ERROR_INDEX, "%s: index %" PRId64 " is out of range for %" PRId64 " children", caller, index,
                        children->count);
}

tn_status tn_module_insert(tn_module *handle, int64_t index, tn_module *child) {
    const char *caller = "module_insert";
    struct module *module = handle_use(handle, KIND_MODULE, caller);
    if (!module)
        return pending_error();
    struct members *children = &module->members[MEMBER_CHILD];
    int64_t count = children->count;
    if (index < -count || index > count)
        return refuse_index(index, children, caller);
    if (!named_by_position(children))
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: the children of %s are not named by position", caller,
                            module->type);
    if (append_member(handle, MEMBER_CHILD, child, caller) == TN_OK)
        move_under_names(children, count, index < 0 ? index + count : index);
    return pending_error();
}

tn_status tn_module_remove(tn_module *handle, const char *name) {
    const char *caller = "module_remove";
    struct module *module = handle_use(handle, KIND_MODULE, caller);
    if (!module || !require_pointer(name, caller, "name"))
        return pending_error();
    enum member_kind kind;
    const struct member *member = own_member(module, name, &kind);
    if (!member)
        return tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s has no member named \"%s\"", caller, module->type, name);
    if (!member_may_change(member, caller))
        return pending_error();
    struct members *members = &module->members[kind];
    int64_t position = member - members->at;
    enum module_role role = module->behaviour.role;
    bool is_list = role == ROLE_SEQUENCE || role == ROLE_MODULE_LIST || role == ROLE_PARAMETER_LIST;
    if (is_list && named_by_position(members)) {
        move_under_names(members, position, members->count - 1);
        position = members->count - 1;
    }
    members_remove(members, &members->at[position]);
    return TN_OK;
}

tn_status tn_module_allow_missing(tn_module *handle, const char *name) {
    const char *caller = "module_allow_missing";
    const struct module *module = handle_use(handle, KIND_MODULE, caller);
    if (!module || !require_pointer(name, caller, "name"))
        return pending_error();
    enum member_kind kind;
    struct member *member = own_member(module, name, &kind);
    if (!member || kind == MEMBER_CHILD)
        return tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s has no parameter or buffer named \"%s\"", caller, module->type,
                            name);
    member->optional = true;
    return TN_OK;
}

/* ---- Finding ---- */

struct module *owner_at_path(struct module *module, const char **path) {
    for (const char *dot; module && (dot = strchr(*path, '.')); *path = dot + 1) {
        const struct member *child = member_named(&module->members[MEMBER_CHILD], *path, (size_t)(dot - *path));
        module = child ? child->object : NULL;
    }
    return module;
}

static struct module *child_named(const struct module *module, const char *name) {
    const struct member *child = member_named(&module->members[MEMBER_CHILD], name, strlen(name));
    return child ? child->object : NULL;
}

struct module *parametrizations_of(const struct module *module) {
    struct module *child = child_named(module, PARAMETRIZATIONS);
    return child && child->behaviour.role == ROLE_PARAMETRIZATIONS ? child : NULL;
}

struct module *parametrization_chain(const struct module *module, const char *name) {
    const struct module *chains = parametrizations_of(module);
    return chains ? child_named(chains, name) : NULL;
}

tn_tensor *parametrized_value(struct module *chain) {
    void *stand_in = stand_in_for(chain);
    if (stand_in)
        return handle_share(stand_in);
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, tn_list_get(tn_module_forward(handle_share(chain), tn_list_new()), 0));
}

static void *member_at_path(tn_module *handle, enum member_kind kind, const char *path, const char *caller) {
    struct module *root = handle_get(handle, KIND_MODULE, caller);
    if (!root || !require_pointer(path, caller, "path"))
        return NULL;
    if (kind == MEMBER_CHILD && !path[0])
        return handle_share(root);
    const char *name = path;
    const struct module *owner = owner_at_path(root, &name);
    const struct member *member = owner ? member_named(&owner->members[kind], name, strlen(name)) : NULL;
    if (member)
        return handle_share(member_value(member));
    struct module *chain = owner && kind != MEMBER_CHILD ? parametrization_chain(owner, name) : NULL;
    if (chain && chain->members[kind].count > 0)
        return parametrized_value(chain);
    tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s has no %s named \"%s\"", caller, root->type, member_nouns[kind], path);
    return NULL;
}

tn_tensor *tn_module_get_parameter(tn_module *module, const char *path) {
    return member_at_path(module, MEMBER_PARAMETER, path, "module_get_parameter");
}

tn_tensor *tn_module_get_buffer(tn_module *module, const char *path) {
    return member_at_path(module, MEMBER_BUFFER, path, "module_get_buffer");
}

tn_module *tn_module_get_submodule(tn_module *module, const char *path) {
    return member_at_path(module, MEMBER_CHILD, path, "module_get_submodule");
}

bool tn_module_contains(tn_module *handle, const char *path) {
    struct module *root = handle_get(handle, KIND_MODULE, "module_contains");
    if (!root || !require_pointer(path, "module_contains", "path"))
        return false;
    const struct module *owner = owner_at_path(root, &path);
    enum member_kind kind;
    const struct member *member = owner ? own_member(owner, path, &kind) : NULL;
    return member ? member_value(member) != NULL : owner && parametrization_chain(owner, path);
}

int64_t tn_module_child_count(tn_module *handle) {
    struct module *module = handle_get(handle, KIND_MODULE, "module_child_count");
    return module ? module->members[MEMBER_CHILD].count : -1;
}

static struct member *child_at(tn_module *handle, int64_t index, const char *caller) {
    struct module *module = handle_get(handle, KIND_MODULE, caller);
    if (!module)
        return NULL;
    const struct members *children = &module->members[MEMBER_CHILD];
    if (index >= -children->count && index < children->count)
        return &children->at[index < 0 ? index + children->count : index];
    refuse_index(index, children, caller);
    return NULL;
}

tn_module *tn_module_child(tn_module *module, int64_t index) {
    struct member *child = child_at(module, index, "module_child");
    return child ? handle_share(child->object) : NULL;
}

const char *tn_module_child_name(tn_module *module, int64_t index) {
    struct member *child = child_at(module, index, "module_child_name");
    return child ? child->name : NULL;
}
