/* Walking a tree of modules: listing its modules and tensors, and setting its modes. */
#include "nn/tree.h"
#include "core/caller.h"
#include "core/heap.h"
#include "nn/address_map.h"
#include "nn/stand_ins.h"

#include <string.h>
#include <tensor/autograd.h>
#include <tensor/core.h>

/* ---- Listing modules ---- */

struct walk {
    struct tree tree;
    enum tree_reach reach;
    const char *caller;
    struct address_map met;
    int64_t repeats;
};

bool depth_is_allowed(int depth, const char *caller) {
    if (depth > DEEPEST_TREE)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: modules nest more than %d deep", caller, DEEPEST_TREE);
    return depth <= DEEPEST_TREE;
}

/* The limit stops a tree that shares a child at every level, and so has paths beyond counting. */
static bool should_enter(struct walk *walk, struct module *module) {
    if (address_map_set(&walk->met, module, module))
        return true;
    if (walk->reach == EACH_PATH && ++walk->repeats > MOST_REPEATS)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: shared modules come up again more than %d times", walk->caller,
                     MOST_REPEATS);
    return walk->reach == EACH_PATH && !pending_error();
}

static void walk_from(struct walk *walk, struct place place, int depth) {
    struct tree *tree = &walk->tree;
    if (!depth_is_allowed(depth, walk->caller) || !should_enter(walk, place.module))
        return;
    struct place *places = heap_reserve(tree->at, &tree->capacity, tree->count + 1, sizeof *places);
    if (!places)
        return;
    tree->at = places;
    int64_t index = tree->count++;
    places[index] = place;
    object_retain(place.module);
    const struct members *children = &place.module->members[MEMBER_CHILD];
    for (int64_t i = 0; walk->reach != ROOT_ONLY && i < children->count && !pending_error(); i++)
        walk_from(walk, (struct place){children->at[i].object, children->at[i].name, index}, depth + 1);
}

static struct tree list_from(struct module *root, int depth, enum tree_reach reach, const char *caller) {
    struct walk walk = {.reach = reach, .caller = caller};
    if (root)
        walk_from(&walk, (struct place){root, "", -1}, depth);
    address_map_free(&walk.met);
    if (pending_error())
        tree_free(&walk.tree);
    return walk.tree;
}

struct tree tree_list(tn_module *root, enum tree_reach reach, const char *caller) {
    return list_from(handle_use(root, KIND_MODULE, caller), 1, reach, caller);
}

struct tree tree_list_below(struct module *root, const char *caller) {
    return list_from(root, 2, EACH_MODULE, caller);
}

void tree_free(struct tree *tree) {
    for (int64_t i = 0; i < tree->count; i++)
        object_release(tree->at[i].module);
    free(tree->at);
    *tree = (struct tree){0};
}

/* The path of `name` within the module at this place, which the caller frees; or NULL, with an error. */
static char *path_to(const struct tree *tree, int64_t place, const char *name) {
    size_t name_size = strlen(name) + 1, size = name_size;
    for (int64_t i = place; i > 0; i = tree->at[i].parent)
        size += strlen(tree->at[i].name) + 1;
    char *path = heap_alloc(size);
    if (!path)
        return NULL;
    char *start = memcpy(path + size - name_size, name, name_size);
    for (int64_t i = place; i > 0; i = tree->at[i].parent) {
        size_t length = strlen(tree->at[i].name);
        *--start = '.';
        start = memcpy(start - length, tree->at[i].name, length);
    }
    return path;
}

/* ---- Visiting ---- */

static void visit_place(const struct tree *tree, int64_t index, tn_module_visitor visit, void *data) {
    const struct place *place = &tree->at[index];
    tn_scope scope = tn_scope_begin();
    char *path = path_to(tree, place->parent, place->name);
    tn_module *module = handle_share(place->module);
    if (!pending_error())
        visit(module, path, data);
    free(path);
    tn_scope_end(scope);
}

static tn_status visit_tree(tn_module *root, bool children_first, tn_module_visitor visit, void *data,
                            const char *caller) {
    if (!visit)
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: `visit` is NULL", caller);
    struct tree tree = tree_list(root, EACH_MODULE, caller);
    for (int64_t i = 0; i < tree.count && !pending_error(); i++) {
        if (!children_first) {
            visit_place(&tree, i, visit, data);
            continue;
        }
        /* Every module from this one up to the parent of the next has no children left. */
        int64_t unfinished = i + 1 < tree.count ? tree.at[i + 1].parent : -1;
        for (int64_t finished = i; finished != unfinished; finished = tree.at[finished].parent)
            visit_place(&tree, finished, visit, data);
    }
    tree_free(&tree);
    return pending_error();
}

tn_status tn_module_visit(tn_module *module, tn_module_visitor visit, void *data) {
    return visit_tree(module, false, visit, data, "module_visit");
}

tn_status tn_module_apply(tn_module *module, tn_module_visitor visit, void *data) {
    return visit_tree(module, true, visit, data, "module_apply");
}

/* ---- Listing tensors ---- */

static void append_object(tn_list *list, const char *name, void *object) {
    tn_tensor *tensor = handle_share(object);
    tn_list_append_named(list, name, tensor);
    tn_free(tensor);
}

void tree_append_member(const struct tree *tree, int64_t place, const struct member *member, tn_list *list) {
    char *path = path_to(tree, place, member->name);
    append_object(list, path, member_value(member));
    free(path);
}

static tn_list *list_tensors(tn_module *root, enum tree_reach reach, enum member_kind kind, bool named,
                             const char *caller) {
    tn_scope scope = tn_scope_begin();
    struct tree tree = tree_list(root, reach, caller);
    struct address_map listed = {0};
    tn_list *list = tn_list_new();
    for (int64_t place = 0; place < tree.count; place++) {
        const struct members *members = &tree.at[place].module->members[kind];
        for (int64_t i = 0; i < members->count && !pending_error(); i++) {
            const struct member *member = &members->at[i];
            if (!member->object || !address_map_set(&listed, member->object, member->object))
                continue;
            if (named)
                tree_append_member(&tree, place, member, list);
            else
                append_object(list, NULL, member_value(member));
        }
    }
    address_map_free(&listed);
    tree_free(&tree);
    return tn_scope_end_with(scope, pending_error() ? NULL : list);
}

/* The distinct parameters or buffers of the whole tree, without the cost of names. */
static tn_list *tree_tensors(tn_module *root, enum member_kind kind, const char *caller) {
    return list_tensors(root, EACH_MODULE, kind, false, caller);
}

tn_list *tn_module_parameters(tn_module *module) {
    return list_tensors(module, EACH_MODULE, MEMBER_PARAMETER, true, "module_parameters");
}

tn_list *tn_module_buffers(tn_module *module) {
    return list_tensors(module, EACH_MODULE, MEMBER_BUFFER, true, "module_buffers");
}

tn_list *tn_module_own_parameters(tn_module *module) {
    return list_tensors(module, ROOT_ONLY, MEMBER_PARAMETER, true, "module_own_parameters");
}

tn_list *tn_module_own_buffers(tn_module *module) {
    return list_tensors(module, ROOT_ONLY, MEMBER_BUFFER, true, "module_own_buffers");
}

int64_t tn_module_parameter_count(tn_module *module, bool only_trainable) {
    const char *caller = "module_parameter_count";
    tn_scope scope = tn_scope_begin();
    tn_list *parameters = tree_tensors(module, MEMBER_PARAMETER, caller);
    int64_t count = 0;
    for (int64_t i = 0; i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i);
        bool counts = !only_trainable || tn_requires_grad(parameter);
        if (counts && __builtin_add_overflow(count, tn_numel(parameter), &count))
            tn_error_set(TN_ERROR_SHAPE, "%s: the count overflows", caller);
    }
    tn_scope_end(scope);
    return pending_error() ? -1 : count;
}

/* ---- Modes and gradients ---- */

tn_status tn_module_train(tn_module *module, bool training) {
    struct tree tree = tree_list(module, EACH_MODULE, "module_train");
    for (int64_t i = 0; i < tree.count; i++)
        tree.at[i].module->training = training;
    tree_free(&tree);
    return pending_error();
}

tn_status tn_module_eval(tn_module *module) {
    NAME_HANDLE_ERRORS();
    return tn_module_train(module, false);
}

tn_status tn_module_requires_grad_(tn_module *module, bool requires_grad) {
    tn_scope scope = tn_scope_begin();
    tn_list *parameters = tree_tensors(module, MEMBER_PARAMETER, "module_requires_grad_");
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_requires_grad_(tn_list_get(parameters, i), requires_grad);
    tn_scope_end(scope);
    return pending_error();
}

tn_status tn_module_zero_grad(tn_module *module) {
    tn_scope scope = tn_scope_begin();
    tn_list *parameters = tree_tensors(module, MEMBER_PARAMETER, "module_zero_grad");
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_set_grad(tn_list_get(parameters, i), NULL);
    tn_scope_end(scope);
    return pending_error();
}
