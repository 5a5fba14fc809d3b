/* The handle table. A handle is a token that packs a slot's index, the slot's generation and the object's kind. It is
   live while its slot holds that very token, so a lookup is one comparison and takes no lock. */
#ifndef CORE_HANDLE_H
#define CORE_HANDLE_H

#include "core/context.h"

enum { KIND_BITS = 6, INDEX_BITS = 26, CHUNK_BITS = 10 };

struct slot {
    _Atomic uintptr_t token; /* 0 while the slot is free */
    union {
        struct object *object;
        struct slot *next_free;
    };
    uint32_t index;
    uint32_t generation;
    atomic_bool scoped; /* a scope will free it */
};

extern struct slot *_Atomic slot_chunks[1 << (INDEX_BITS - CHUNK_BITS)];

/* The slot of a live handle, or NULL. */
static inline struct slot *slot_find(uintptr_t token) {
    uint32_t index = (uint32_t)token >> KIND_BITS;
    struct slot *chunk = atomic_load_explicit(&slot_chunks[index >> CHUNK_BITS], memory_order_acquire);
    if (!chunk || !token)
        return NULL;
    struct slot *slot = &chunk[index & ((1u << CHUNK_BITS) - 1)];
    return atomic_load_explicit(&slot->token, memory_order_acquire) == token ? slot : NULL;
}

/* With its article: "a tensor". */
const char *kind_name(enum object_kind kind);
/* Records why a handle is not a live one of this kind. `caller` starts the message. */
void handle_fail(const void *handle, enum object_kind kind, const char *caller);

/* The object behind a handle, borrowed; or NULL, with an error. */
static inline void *handle_get(const void *handle, enum object_kind kind, const char *caller) {
    struct slot *slot = slot_find((uintptr_t)handle);
    if (slot && ((uintptr_t)handle & ((1u << KIND_BITS) - 1)) == kind)
        return slot->object;
    handle_fail(handle, kind, caller);
    return NULL;
}

/* The same for a call that computes or mutates, which does nothing while an error is pending. */
static inline void *handle_use(const void *handle, enum object_kind kind, const char *caller) {
    return pending_error() ? NULL : handle_get(handle, kind, caller);
}

/* The object of a mode; or NULL if there is none, or if the scope that set it has ended. */
static inline void *mode_object(const void *handle) {
    struct slot *slot = slot_find((uintptr_t)handle);
    return slot ? slot->object : NULL;
}

/* Wraps an object in a handle of the innermost scope, and takes over one reference, even on failure. NULL gives NULL.
 */
void *handle_new(void *object);

static inline void *handle_share(void *object) {
    return handle_new(object_retain(object));
}

/* Frees a handle that is live in `slot`. False if another thread freed it first. */
bool handle_free(struct context *context, struct slot *slot, uintptr_t token);
/* Takes free slots from the table until the context has at least this many; or gives false, with an error. */
bool slots_take(struct context *context, int64_t least);
/* Returns some of a context's free slots to the table. */
void slots_give_back(struct context *context, int64_t count);

#endif
