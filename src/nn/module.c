/* Making and freeing a module, and what it holds besides its members. */
#include "nn/module.h"
#include "core/c_locale.h"
#include "core/caller.h"
#include "core/error.h"
#include "core/heap.h"
#include "nn/hooks.h"

#include <inttypes.h>
#include <string.h>

/* ---- Making and freeing ---- */

static void module_free(struct module *module) {
    hooks_remove_all(&module->hooks);
    destroy_data(module->behaviour.data, module->behaviour.destroy_data);
    for (int kind = 0; kind < MEMBER_KINDS; kind++)
        members_free(&module->members[kind]);
    free(module->description);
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

tn_module *module_new(const char *type, struct behaviour behaviour) {
    char *copy = !pending_error() && require_pointer(type, "module_new", "type") ? heap_string(type) : NULL;
    struct module *module = copy ? heap_alloc(sizeof *module) : NULL;
    if (!module) {
        free(copy);
        destroy_data(behaviour.data, behaviour.destroy_data);
        return NULL;
    }
    *module = (struct module){.type = copy, .training = true, .behaviour = behaviour};
    object_init(&module->object, KIND_MODULE, module_destroy);
    return handle_new(module);
}

/* The module, or NULL in its place if filling it has failed. */
static tn_module *finished(tn_module *module) {
    if (!pending_error())
        return module;
    tn_free(module);
    return NULL;
}

tn_module *tn_module_new(const char *type, tn_forward_function forward, void *data, tn_destructor destroy) {
    if (!forward)
        tn_error_set(TN_ERROR_ARGUMENT, "module_new: `forward` is NULL");
    return module_new(type, (struct behaviour){.forward = forward, .data = data, .destroy_data = destroy});
}

tn_module *tn_module_new_with_lists(const char *type, tn_list_forward_function forward, void *data,
                                    tn_destructor destroy) {
    if (!forward)
        tn_error_set(TN_ERROR_ARGUMENT, "module_new_with_lists: `forward` is NULL");
    return module_new(type, (struct behaviour){.list_forward = forward, .data = data, .destroy_data = destroy});
}

tn_module *module_new_with_settings(const char *type, tn_forward_function forward, const void *settings, size_t size) {
    tn_module *module = tn_module_new(type, forward, NULL, NULL);
    tn_module_set_settings(module, settings, size);
    return finished(module);
}

/* ---- Containers ---- */

tn_module *tn_nn_sequential(void) {
    return module_new("Sequential", (struct behaviour){.role = ROLE_SEQUENCE});
}

tn_module *tn_nn_sequential_from(tn_module *const *children, int64_t count) {
    NAME_HANDLE_ERRORS();
    if (count < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "nn_sequential_from: the count %" PRId64 " is negative", count);
    if (count > 0 && !require_pointer(children, "nn_sequential_from", "children"))
        return NULL;
    tn_module *sequence = tn_nn_sequential();
    for (int64_t i = 0; i < count && !pending_error(); i++)
        tn_module_append(sequence, children[i]);
    return finished(sequence);
}

tn_module *tn_nn_module_list(void) {
    return module_new("ModuleList", (struct behaviour){.role = ROLE_MODULE_LIST});
}

tn_module *tn_nn_module_dict(void) {
    return module_new("ModuleDict", (struct behaviour){.role = ROLE_MODULE_DICT});
}

tn_module *tn_nn_parameter_list(void) {
    return module_new("ParameterList", (struct behaviour){.role = ROLE_PARAMETER_LIST});
}

tn_module *tn_nn_parameter_dict(void) {
    return module_new("ParameterDict", (struct behaviour){.role = ROLE_PARAMETER_DICT});
}

/* ---- Data and description ---- */

tn_status tn_module_set_settings(tn_module *handle, const void *settings, size_t size) {
    const char *caller = "module_set_settings";
    struct module *module = handle_use(handle, KIND_MODULE, caller);
    if (!module || !require_pointer(settings, caller, "settings"))
        return pending_error();
    struct behaviour *behaviour = &module->behaviour;
    if (behaviour->data || behaviour->destroy_data)
        return tn_error_set(TN_ERROR_STATE, "%s: %s has data already", caller, module->type);
    if (size == 0)
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: the size is 0", caller);
    void *copy = heap_alloc(size);
    if (!copy)
        return pending_error();
    behaviour->data = memcpy(copy, settings, size);
    behaviour->destroy_data = free;
    behaviour->settings_size = size;
    return TN_OK;
}

tn_status tn_module_set_data_copier(tn_module *handle, void *(*copy)(void *data)) {
    struct module *module = handle_use(handle, KIND_MODULE, "module_set_data_copier");
    if (module)
        module->behaviour.copy_data = copy;
    return pending_error();
}

void *tn_module_data(tn_module *handle) {
    struct module *module = handle_get(handle, KIND_MODULE, "module_data");
    return module ? module->behaviour.data : NULL;
}

tn_status tn_module_set_description(tn_module *handle, const char *format, ...) {
    const char *caller = "module_set_description";
    struct module *module = handle_use(handle, KIND_MODULE, caller);
    if (!module || !require_pointer(format, caller, "format"))
        return pending_error();
    char *text = NULL;
    va_list values;
    va_start(values, format);
    locale_t before = c_locale_begin();
    int length = vasprintf(&text, format, values);
    c_locale_end(before);
    va_end(values);
    if (length < 0)
        return tn_error_set(TN_ERROR_MEMORY, "%s: out of memory", caller);
    free(module->description);
    module->description = text;
    return TN_OK;
}

const char *tn_module_type(tn_module *handle) {
    struct module *module = handle_get(handle, KIND_MODULE, "module_type");
    return module ? module->type : NULL;
}

int64_t tn_module_id(tn_module *handle) {
    struct module *module = handle_get(handle, KIND_MODULE, "module_id");
    return module ? (int64_t)(uintptr_t)module : -1;
}

bool tn_module_is_training(tn_module *handle) {
    struct module *module = handle_get(handle, KIND_MODULE, "module_is_training");
    return module && module->training;
}
