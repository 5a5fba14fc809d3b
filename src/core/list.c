/* Lists of tensors. */
#include "core/list.h"
#include "core/caller.h"
#include "core/error.h"
#include "core/heap.h"

#include <tensor/list.h>

static void list_destroy(struct object *object) {
    struct list *list = (struct list *)object;
    for (int64_t i = 0; i < list->count; i++)
        object_release(list->items[i].tensor);
    names_free(&list->names);
    free(list->items);
    free(list);
}

struct list *list_new(void) {
    struct list *list = heap_alloc(sizeof *list);
    if (!list)
        return NULL;
    *list = (struct list){0};
    object_init(&list->object, KIND_LIST, list_destroy);
    return list;
}

bool list_append(struct list *list, const char *name, struct tensor *tensor) {
    struct list_item *items = heap_reserve(list->items, &list->capacity, list->count + 1, sizeof *items);
    if (!items)
        return false;
    list->items = items;
    const char *copy = name ? names_add(&list->names, name, list->count) : NULL;
    if (name && !copy)
        return false;
    items[list->count++] = (struct list_item){object_retain(tensor), copy};
    return true;
}

struct list *list_copy(const struct list *list) {
    struct list *copy = list_new();
    for (int64_t i = 0; copy && i < list->count; i++) {
        if (!list_append(copy, list->items[i].name, list->items[i].tensor)) {
            object_release(copy);
            return NULL;
        }
    }
    return copy;
}

tn_list *tn_list_new(void) {
    return pending_error() ? NULL : handle_new(list_new());
}

static tn_status append_handle(tn_list *handle, const char *name, tn_tensor *tensor_handle, const char *caller) {
    struct list *list = handle_use(handle, KIND_LIST, caller);
    struct tensor *tensor = tensor_handle ? tensor_use(tensor_handle, caller) : NULL;
    if (list && !pending_error())
        list_append(list, name, tensor);
    return pending_error();
}

tn_list *tn_list_from(tn_tensor *const *tensors, int64_t count) {
    if (count < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "list_from: the count %lld is negative", (long long)count);
    if (count > 0 && !require_pointer(tensors, "list_from", "tensors"))
        return NULL;
    tn_list *list = tn_list_new();
    for (int64_t i = 0; i < count; i++) {
        if (append_handle(list, NULL, tensors[i], "list_from") != TN_OK) {
            tn_free(list);
            return NULL;
        }
    }
    return list;
}

int64_t tn_list_size(tn_list *handle) {
    struct list *list = handle_get(handle, KIND_LIST, "list_size");
    return list ? list->count : -1;
}

static struct list_item *item_at(tn_list *handle, int64_t index, const char *caller) {
    struct list *list = handle_get(handle, KIND_LIST, caller);
    if (!list)
        return NULL;
    if (index >= -list->count && index < list->count)
        return &list->items[index < 0 ? index + list->count : index];
    tn_error_set(TN_ERROR_INDEX, "%s: index %lld is out of range for a list of %lld", caller, (long long)index,
                 (long long)list->count);
    return NULL;
}

tn_tensor *tn_list_get(tn_list *handle, int64_t index) {
    struct list_item *item = item_at(handle, index, "list_get");
    return item ? handle_share(item->tensor) : NULL;
}

const char *tn_list_name(tn_list *handle, int64_t index) {
    struct list_item *item = item_at(handle, index, "list_name");
    return item ? item->name : NULL;
}

int64_t tn_list_index(tn_list *handle, const char *name) {
    struct list *list = handle_get(handle, KIND_LIST, "list_index");
    if (!list || !require_pointer(name, "list_index", "name"))
        return -1;
    return names_find(&list->names, name, strlen(name));
}

tn_tensor *tn_list_find(tn_list *handle, const char *name) {
    NAME_HANDLE_ERRORS();
    int64_t index = tn_list_index(handle, name);
    if (index >= 0)
        return tn_list_get(handle, index);
    tn_error_set(TN_ERROR_NOT_FOUND, "list_find: no item is named \"%s\"", name ? name : "");
    return NULL;
}

tn_status tn_list_append(tn_list *handle, tn_tensor *tensor) {
    return tn_list_append_named(handle, NULL, tensor);
}

tn_status tn_list_append_named(tn_list *handle, const char *name, tn_tensor *tensor) {
    return append_handle(handle, name, tensor, "list_append");
}

tn_status tn_list_set(tn_list *handle, int64_t index, tn_tensor *tensor_handle) {
    struct list_item *item = item_at(handle, index, "list_set");
    struct tensor *tensor = tensor_handle ? tensor_use(tensor_handle, "list_set") : NULL;
    if (!item || pending_error())
        return pending_error();
    struct tensor *before = item->tensor;
    item->tensor = object_retain(tensor);
    object_release(before);
    return TN_OK;
}

tn_status tn_list_set_named(tn_list *handle, const char *name, tn_tensor *tensor) {
    if (!handle_use(handle, KIND_LIST, "list_set_named") || !require_pointer(name, "list_set_named", "name"))
        return pending_error();
    int64_t index = tn_list_index(handle, name);
    return index >= 0 ? tn_list_set(handle, index, tensor) : tn_list_append_named(handle, name, tensor);
}

/* Drops `count` items from `first` on. */
static void remove_items(struct list *list, int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; i++) {
        name_move(list->items[i].name, -1);
        object_release(list->items[i].tensor);
    }
    list->count -= count;
    for (int64_t i = first; i < list->count; i++)
        list->items[i] = list->items[i + count];
    /* Backwards, so that a repeated name ends at its first item. */
    for (int64_t i = list->count - 1; i >= 0; i--)
        name_move(list->items[i].name, i);
}

tn_status tn_list_remove(tn_list *handle, int64_t index) {
    struct list *list = handle_use(handle, KIND_LIST, "list_remove");
    struct list_item *item = list ? item_at(handle, index, "list_remove") : NULL;
    if (item)
        remove_items(list, item - list->items, 1);
    return pending_error();
}

/* ---- Whole lists ---- */

static tn_status extend(tn_list *handle, const char *prefix, tn_list *other_handle, const char *caller) {
    struct list *list = handle_use(handle, KIND_LIST, caller);
    const struct list *other = handle_use(other_handle, KIND_LIST, caller);
    if (!list || !other || !require_pointer(prefix, caller, "prefix"))
        return pending_error();
    int64_t before = list->count, count = other->count;
    for (int64_t i = 0; i < count && !pending_error(); i++) {
        struct list_item item = other->items[i];
        char *name = item.name ? name_join(prefix, item.name) : NULL;
        if (!pending_error())
            list_append(list, name, item.tensor);
        free(name);
    }
    if (pending_error())
        remove_items(list, before, list->count - before);
    return pending_error();
}

tn_status tn_list_extend(tn_list *list, tn_list *other) {
    return extend(list, "", other, "list_extend");
}

tn_status tn_list_extend_with_prefix(tn_list *list, const char *prefix, tn_list *other) {
    return extend(list, prefix, other, "list_extend_with_prefix");
}

tn_list *tn_list_copy(tn_list *handle) {
    const struct list *list = handle_use(handle, KIND_LIST, "list_copy");
    return list ? handle_new(list_copy(list)) : NULL;
}

/* The items that `keep` accepts, each without the first `skip` bytes of its name. */
static tn_list *filter(tn_list *handle, tn_list_predicate keep, void *data, size_t skip, const char *caller) {
    const struct list *list = handle_use(handle, KIND_LIST, caller);
    if (!list)
        return NULL;
    tn_scope outer = tn_scope_begin();
    /* The predicate could free the caller's handle. */
    tn_ref(handle);
    tn_list *kept = tn_list_new();
    for (int64_t i = 0; i < list->count && !pending_error(); i++) {
        tn_scope scope = tn_scope_begin();
        const char *name = list->items[i].name;
        tn_tensor *tensor = handle_share(list->items[i].tensor);
        if (!pending_error() && keep(name, tensor, data))
            tn_list_append_named(kept, name ? name + skip : NULL, tensor);
        tn_scope_end(scope);
    }
    return tn_scope_end_with(outer, pending_error() ? NULL : kept);
}

static bool has_prefix(const char *name, tn_tensor *tensor, void *prefix) {
    (void)tensor;
    return name && strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool lacks_prefix(const char *name, tn_tensor *tensor, void *prefix) {
    return !has_prefix(name, tensor, prefix);
}

tn_list *tn_list_select_prefix(tn_list *list, const char *prefix) {
    const char *caller = "list_select_prefix";
    if (!require_pointer(prefix, caller, "prefix"))
        return NULL;
    return filter(list, has_prefix, (void *)prefix, strlen(prefix), caller);
}

tn_list *tn_list_exclude_prefix(tn_list *list, const char *prefix) {
    const char *caller = "list_exclude_prefix";
    return require_pointer(prefix, caller, "prefix") ? filter(list, lacks_prefix, (void *)prefix, 0, caller) : NULL;
}

tn_list *tn_list_filter(tn_list *list, tn_list_predicate keep, void *data) {
    if (!keep)
        tn_error_set(TN_ERROR_ARGUMENT, "list_filter: `keep` is NULL");
    return keep ? filter(list, keep, data, 0, "list_filter") : NULL;
}
