/* Making and freeing a module, and registering and finding its members. */
#include "nn/module.h"
#include "core/error.h"
#include "core/heap.h"

#include <inttypes.h>
#include <string.h>

static const char *const member_nouns[MEMBER_KINDS] = {"parameter", "buffer", "submodule"};

/* ---- Making and freeing ---- */

static void module_free(struct module *module) {
    if (module->destroy_data)
        module->destroy_data(module->data);
    for (int kind = 0; kind < MEMBER_KINDS; kind++) {
        struct members *members = &module->members[kind];
        for (int64_t i = 0; i < members->count; i++) {
            object_release(members->at[i].object);
            free(members->at[i].name);
        }
        free(members->at);
    }
    free(module->type);
    free(module);
}

/* A tree that grows at its leaves can reach any depth unchecked, so children are queued instead of recursed into. */
static void module_destroy(struct object *object) {
    static _Thread_local struct module *queue;
    static _Thread_local bool draining;
    struct module *module = (struct module *)object;
    module->next_to_destroy = queue;
    queue = module;
    if (draining)
        return;
    draining = true;
    while ((module = queue)) {
        queue = module->next_to_destroy;
        module_free(module);
    }
    draining = false;
}

/* `behaviour` gives the functions and the data, which is destroyed if this fails. */
static tn_module *module_new(const char *type, struct module behaviour) {
    char *copy = !pending_error() && require_pointer(type, "module_new", "type") ? heap_string(type) : NULL;
    struct module *module = copy ? heap_alloc(sizeof *module) : NULL;
    if (!module) {
        free(copy);
        if (behaviour.destroy_data)
            behaviour.destroy_data(behaviour.data);
        return NULL;
    }
    *module = behaviour;
    object_init(&module->object, KIND_MODULE, module_destroy);
    module->type = copy;
    module->training = true;
    return handle_new(module);
}

tn_module *tn_module_new(const char *type, tn_forward_function forward, void *data, tn_destructor destroy) {
    if (!forward)
        tn_error_set(TN_ERROR_ARGUMENT, "module_new: `forward` is NULL");
    return module_new(type, (struct module){.forward = forward, .data = data, .destroy_data = destroy});
}

tn_module *tn_module_new_with_lists(const char *type, tn_list_forward_function forward, void *data,
                                    tn_destructor destroy) {
    if (!forward)
        tn_error_set(TN_ERROR_ARGUMENT, "module_new_with_lists: `forward` is NULL");
    return module_new(type, (struct module){.list_forward = forward, .data = data, .destroy_data = destroy});
}

tn_module *module_new_with_settings(const char *type, tn_forward_function forward, const void *settings, size_t size) {
    void *copy = heap_alloc(size);
    return copy ? tn_module_new(type, forward, memcpy(copy, settings, size), free) : NULL;
}

tn_module *tn_nn_sequential(void) {
    return module_new("Sequential", (struct module){0});
}

/* ---- Registering ---- */

static struct member *member_named(const struct members *members, const char *name, size_t length) {
    for (int64_t i = 0; i < members->count; i++)
        if (strncmp(members->at[i].name, name, length) == 0 && members->at[i].name[length] == '\0')
            return &members->at[i];
    return NULL;
}

static bool name_is_available(const struct module *module, enum member_kind kind, const char *name,
                              const char *caller) {
    if (!require_pointer(name, caller, "name"))
        return false;
    if (!name[0] || strchr(name, '.'))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the name \"%s\" is empty or has a dot", caller, name);
    for (enum member_kind other = 0; other < MEMBER_KINDS; other++)
        if (other != kind && member_named(&module->members[other], name, strlen(name)))
            tn_error_set(TN_ERROR_ARGUMENT, "%s: %s already has a %s named \"%s\"", caller, module->type,
                         member_nouns[other], name);
    return !pending_error();
}

static struct member *member_append(struct members *members, const char *name) {
    struct member *all = heap_reserve(members->at, &members->capacity, members->count + 1, sizeof *all);
    if (!all)
        return NULL;
    members->at = all;
    all[members->count] = (struct member){heap_string(name), NULL};
    return all[members->count].name ? &all[members->count++] : NULL;
}

static void member_set(struct members *members, const char *name, void *object) {
    struct member *member = member_named(members, name, strlen(name));
    member = member ? member : member_append(members, name);
    if (!member)
        return;
    void *before = member->object;
    member->object = object_retain(object);
    object_release(before);
}

static void make_parameter(tn_tensor *tensor, const char *name, const char *caller) {
    if (tn_is_leaf(tensor))
        tn_requires_grad_(tensor, true);
    else
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: \"%s\" is the result of %s, and not a leaf; detach it", caller, name,
                     tn_grad_fn_name(tensor));
}

static tn_status register_tensor(tn_module *handle, enum member_kind kind, const char *name, tn_tensor *tensor,
                                 const char *caller) {
    struct module *module = handle_use(handle, KIND_MODULE, caller);
    void *object = tensor ? handle_use(tensor, KIND_TENSOR, caller) : NULL;
    if (!module || !name_is_available(module, kind, name, caller))
        return pending_error();
    if (tensor && kind == MEMBER_PARAMETER)
        make_parameter(tensor, name, caller);
    if (!pending_error())
        member_set(&module->members[kind], name, object);
    return pending_error();
}

tn_status tn_module_register_parameter(tn_module *module, const char *name, tn_tensor *parameter) {
    return register_tensor(module, MEMBER_PARAMETER, name, parameter, "module_register_parameter");
}

tn_status tn_module_register_buffer(tn_module *module, const char *name, tn_tensor *buffer) {
    return register_tensor(module, MEMBER_BUFFER, name, buffer, "module_register_buffer");
}

static void refuse_cycle(struct module *module, const char *prefix, void *parent) {
    (void)prefix;
    if (module == parent)
        tn_error_set(TN_ERROR_ARGUMENT, "module_add_module: %s would contain itself", module->type);
}

tn_status tn_module_add_module(tn_module *handle, const char *name, tn_module *child_handle) {
    const char *caller = "module_add_module";
    struct module *module = handle_use(handle, KIND_MODULE, caller);
    struct module *child = handle_use(child_handle, KIND_MODULE, caller);
    if (module && child && name_is_available(module, MEMBER_CHILD, name, caller) &&
        module_walk(child, 2, refuse_cycle, module, caller) == TN_OK)
        member_set(&module->members[MEMBER_CHILD], name, child);
    return pending_error();
}

tn_status tn_module_append(tn_module *handle, tn_module *child) {
    struct module *module = handle_use(handle, KIND_MODULE, "module_append");
    if (!module || !handle_use(child, KIND_MODULE, "module_append"))
        return pending_error();
    const struct members *children = &module->members[MEMBER_CHILD];
    char name[24];
    snprintf(name, sizeof name, "%" PRId64, children->count);
    if (member_named(children, name, strlen(name)))
        return tn_error_set(TN_ERROR_ARGUMENT, "module_append: %s already has a submodule named \"%s\"", module->type,
                            name);
    return tn_module_add_module(handle, name, child);
}

/* ---- Finding ---- */

static void *member_at_path(tn_module *handle, enum member_kind kind, const char *path, const char *caller) {
    struct module *root = handle_get(handle, KIND_MODULE, caller), *module = root;
    if (!root || !require_pointer(path, caller, "path"))
        return NULL;
    const char *name = path;
    for (const char *dot; module && (dot = strchr(name, '.')); name = dot + 1) {
        struct member *child = member_named(&module->members[MEMBER_CHILD], name, (size_t)(dot - name));
        module = child ? child->object : NULL;
    }
    struct member *member = module ? member_named(&module->members[kind], name, strlen(name)) : NULL;
    if (member)
        return handle_share(member->object);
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
    tn_error_set(TN_ERROR_INDEX, "%s: index %" PRId64 " is out of range for %" PRId64 " children", caller, index,
                 children->count);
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

const char *tn_module_type(tn_module *handle) {
    struct module *module = handle_get(handle, KIND_MODULE, "module_type");
    return module ? module->type : NULL;
}

bool tn_module_is_training(tn_module *handle) {
    struct module *module = handle_get(handle, KIND_MODULE, "module_is_training");
    return module && module->training;
}
