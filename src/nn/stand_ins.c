/* The sets of stand-ins, which form a chain from the innermost outwards. */
#include "nn/stand_ins.h"
#include "core/heap.h"
#include "nn/address_map.h"

struct stand_ins {
    struct object object;
    void *handle;
    struct stand_ins *outer; /* counted */
    bool cached;
    struct address_map tensors;
    void **held; /* counted: the tensors, and the owners of their keys */
    int64_t held_count, held_capacity;
};

static void stand_ins_destroy(struct object *object) {
    struct stand_ins *set = (struct stand_ins *)object;
    for (int64_t i = 0; i < set->held_count; i++)
        object_release(set->held[i]);
    free(set->held);
    address_map_free(&set->tensors);
    object_release(set->outer);
    free(set);
}

struct stand_ins *stand_ins_new(bool cached) {
    struct stand_ins *set = pending_error() ? NULL : heap_alloc(sizeof *set);
    if (!set)
        return NULL;
    *set = (struct stand_ins){.cached = cached};
    object_init(&set->object, KIND_MODE, stand_ins_destroy);
    void *handle = handle_new(set);
    if (!handle)
        return NULL;
    set->handle = handle;
    return set;
}

bool stand_ins_add(struct stand_ins *set, void *owner, const void *key, void *tensor) {
    void *before = address_map_get(&set->tensors, key);
    if (before)
        return before == tensor;
    void **held = heap_reserve(set->held, &set->held_capacity, set->held_count + 2, sizeof *held);
    if (!held)
        return false;
    set->held = held;
    held[set->held_count++] = object_retain(owner);
    held[set->held_count++] = object_retain(tensor);
    return address_map_set(&set->tensors, key, tensor);
}

void stand_ins_apply(struct stand_ins *set) {
    struct modes *modes = &context_get()->modes;
    set->outer = object_retain(mode_object(modes->stand_ins));
    modes->stand_ins = set->handle;
}

void *stand_in_for(const void *key) {
    const void *innermost = context_get()->modes.stand_ins;
    bool caches_hold = true;
    for (const struct stand_ins *set = innermost ? mode_object(innermost) : NULL; set; set = set->outer) {
        void *tensor = caches_hold || !set->cached ? address_map_get(&set->tensors, key) : NULL;
        if (tensor)
            return tensor;
        caches_hold = caches_hold && set->cached;
    }
    return NULL;
}
