/* Walking a tree of modules: listing its tensors, and setting its mode. */
#include "core/heap.h"
#include "nn/module.h"

#include <search.h>
#include <string.h>

/* ---- Sets of addresses, as search trees ---- */

static int compare_addresses(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

/* Whether the address was new to the set, and is now in it. */
static bool set_add(void **set, const void *address) {
    if (tfind(address, set, compare_addresses))
        return false;
    if (tsearch(address, set, compare_addresses))
        return true;
    tn_error_set(TN_ERROR_MEMORY, "out of memory while walking a module");
    return false;
}

static void keep_address(void *address) {
    (void)address;
}

static void set_free(void *set) {
    tdestroy(set, keep_address);
}

/* ---- The walk ---- */

struct walk {
    module_visitor visit;
    void *data;
    const char *caller;
    void *visited;
};

static char *path_join(const char *prefix, const char *name, const char *suffix) {
    size_t size = strlen(prefix) + strlen(name) + strlen(suffix) + 1;
    char *path = heap_alloc(size);
    if (path)
        snprintf(path, size, "%s%s%s", prefix, name, suffix);
    return path;
}

bool depth_is_allowed(int depth, const char *caller) {
    if (depth > DEEPEST_TREE)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: modules nest more than %d deep", caller, DEEPEST_TREE);
    return depth <= DEEPEST_TREE;
}

static void walk_from(struct walk *walk, struct module *module, const char *prefix, int depth) {
    if (!depth_is_allowed(depth, walk->caller) || !set_add(&walk->visited, module))
        return;
    walk->visit(module, prefix, walk->data);
    const struct members *children = &module->members[MEMBER_CHILD];
    for (int64_t i = 0; i < children->count && !pending_error(); i++) {
        char *path = path_join(prefix, children->at[i].name, ".");
        if (path)
            walk_from(walk, children->at[i].object, path, depth + 1);
        free(path);
    }
}

tn_status module_walk(struct module *root, int depth, module_visitor visit, void *data, const char *caller) {
    struct walk walk = {visit, data, caller, NULL};
    walk_from(&walk, root, "", depth);
    set_free(walk.visited);
    return pending_error();
}

/* ---- Listing tensors ---- */

struct listing {
    enum member_kind kind;
    tn_list *list;
    void *listed;
};

static void list_members(struct module *module, const char *prefix, void *data) {
    struct listing *listing = data;
    const struct members *members = &module->members[listing->kind];
    for (int64_t i = 0; i < members->count; i++) {
        const struct member *member = &members->at[i];
        if (!member->object || !set_add(&listing->listed, member->object))
            continue;
        char *path = path_join(prefix, member->name, "");
        tn_list_append_named(listing->list, path, handle_share(member->object));
        free(path);
    }
}

static tn_list *list_tensors(tn_module *handle, enum member_kind kind, const char *caller) {
    struct module *module = handle_use(handle, KIND_MODULE, caller);
    if (!module)
        return NULL;
    tn_scope scope = tn_scope_begin();
    struct listing listing = {kind, tn_list_new(), NULL};
    tn_status status = module_walk(module, 1, list_members, &listing, caller);
    set_free(listing.listed);
    return tn_scope_end_with(scope, status == TN_OK ? listing.list : NULL);
}

tn_list *tn_module_parameters(tn_module *module) {
    return list_tensors(module, MEMBER_PARAMETER, "module_parameters");
}

tn_list *tn_module_buffers(tn_module *module) {
    return list_tensors(module, MEMBER_BUFFER, "module_buffers");
}

/* ---- Modes and gradients ---- */

static void set_training(struct module *module, const char *prefix, void *training) {
    (void)prefix;
    module->training = *(bool *)training;
}

tn_status tn_module_train(tn_module *handle, bool training) {
    struct module *module = handle_use(handle, KIND_MODULE, "module_train");
    return module ? module_walk(module, 1, set_training, &training, "module_train") : pending_error();
}

tn_status tn_module_eval(tn_module *module) {
    return tn_module_train(module, false);
}

tn_status tn_module_zero_grad(tn_module *module) {
    tn_scope scope = tn_scope_begin();
    tn_list *parameters = list_tensors(module, MEMBER_PARAMETER, "module_zero_grad");
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_set_grad(tn_list_get(parameters, i), NULL);
    tn_scope_end(scope);
    return pending_error();
}
