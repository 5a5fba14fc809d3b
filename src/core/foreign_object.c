/* The objects of other libraries. */
#include "core/error.h"
#include "core/handle.h"
#include "core/heap.h"
#include "core/options.h"

#include <tensor/object.h>

struct foreign_object {
    struct object base;
    const tn_object_type *type;
    void *data;
};

static void foreign_destroy(struct object *object) {
    struct foreign_object *foreign = (struct foreign_object *)object;
    destroy_data(foreign->data, foreign->type->destroy);
    free(foreign);
}

static bool type_check(const tn_object_type *type, const char *caller) {
    if (type && type->size >= SIZE_THROUGH(tn_object_type, destroy) && type->name)
        return true;
    tn_error_set(TN_ERROR_ARGUMENT, "%s: the object's type needs its size and a name", caller);
    return false;
}

void *tn_object_new(const tn_object_type *type, void *data) {
    if (!type_check(type, "object_new") || !require_pointer(data, "object_new", "data"))
        return NULL;
    struct foreign_object *foreign = pending_error() ? NULL : heap_alloc(sizeof *foreign);
    if (!foreign) {
        destroy_data(data, type->destroy);
        return NULL;
    }
    object_init(&foreign->base, KIND_FOREIGN, foreign_destroy);
    foreign->type = type;
    foreign->data = data;
    return handle_new(foreign);
}

void *tn_object_data(const void *handle, const tn_object_type *type, const char *caller) {
    caller = caller ? caller : "object_data";
    if (!type_check(type, caller))
        return NULL;
    struct slot *slot = slot_find((uintptr_t)handle);
    struct foreign_object *foreign =
        slot && slot->object->kind == KIND_FOREIGN ? (struct foreign_object *)slot->object : NULL;
    if (foreign && foreign->type == type)
        return foreign->data;
    const char *found = foreign  ? foreign->type->name
                        : slot   ? kind_name(slot->object->kind)
                        : handle ? "a stale handle"
                                 : "NULL";
    tn_error_set(TN_ERROR_HANDLE, "%s: expected %s, but got %s", caller, type->name, found);
    return NULL;
}

static const struct object *object_of_kind(const void *handle, enum object_kind kind) {
    const struct slot *slot = slot_find((uintptr_t)handle);
    return slot && slot->object->kind == kind ? slot->object : NULL;
}

bool tn_handle_has_type(const void *handle, const tn_object_type *type) {
    const struct foreign_object *foreign = (const struct foreign_object *)object_of_kind(handle, KIND_FOREIGN);
    return foreign && foreign->type == type;
}

bool tn_handle_is_tensor(const void *handle) {
    return object_of_kind(handle, KIND_TENSOR);
}

bool tn_handle_is_list(const void *handle) {
    return object_of_kind(handle, KIND_LIST);
}
