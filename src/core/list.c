/* Lists of tensors. */
#include "core/list.h"
#include "core/error.h"
#include "core/heap.h"

#include <tensor/list.h>

static void list_destroy(struct object *object) {
    struct list *list = (struct list *)object;
    for (int64_t i = 0; i < list->count; i++) {
        object_release(list->items[i].tensor);
        free(list->items[i].name);
    }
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
    char *copy = name ? heap_string(name) : NULL;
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

tn_list *tn_list_from(tn_tensor *const *tensors, int64_t count) {
    if (count < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "list_from: the count %lld is negative", (long long)count);
    if (count > 0 && !require_pointer(tensors, "list_from", "tensors"))
        return NULL;
    tn_list *list = tn_list_new();
    for (int64_t i = 0; i < count; i++) {
        if (tn_list_append(list, tensors[i]) != TN_OK) {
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
    for (int64_t i = 0; i < list->count; i++)
        if (list->items[i].name && strcmp(list->items[i].name, name) == 0)
            return i;
    return -1;
}

tn_tensor *tn_list_find(tn_list *handle, const char *name) {
    int64_t index = tn_list_index(handle, name);
    if (index >= 0)
        return tn_list_get(handle, index);
    tn_error_set(TN_ERROR_NOT_FOUND, "list_find: no item is named \"%s\"", name ? name : "");
    return NULL;
}

tn_status tn_list_append(tn_list *handle, tn_tensor *tensor) {
    return tn_list_append_named(handle, NULL, tensor);
}

tn_status tn_list_append_named(tn_list *handle, const char *name, tn_tensor *tensor_handle) {
    struct list *list = handle_use(handle, KIND_LIST, "list_append");
    struct tensor *tensor = tensor_handle ? tensor_use(tensor_handle, "list_append") : NULL;
    if (list && !pending_error())
        list_append(list, name, tensor);
    return pending_error();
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
