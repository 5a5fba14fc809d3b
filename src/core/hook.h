/* What every kind of hook starts with, so that tn_hook_remove serves them all. */
#ifndef CORE_HOOK_H
#define CORE_HOOK_H

#include "core/heap.h"
#include "core/object.h"

struct hook_base {
    struct object object;
    void *data;
    void (*destroy)(void *data);
    bool removed;
    atomic_int running; /* a hook that removes itself keeps its data until it returns */
};

/* Only the first call does anything. */
static inline void hook_release_data(struct hook_base *hook) {
    void (*destroy)(void *) = hook->destroy;
    hook->destroy = NULL;
    destroy_data(hook->data, destroy);
}

static inline void hook_remove(struct hook_base *hook) {
    hook->removed = true;
    if (hook->running == 0)
        hook_release_data(hook);
}

/* These two go around each call of the hook's function. */
static inline void hook_enter(struct hook_base *hook) {
    hook->running++;
}

static inline void hook_leave(struct hook_base *hook) {
    if (--hook->running == 0 && hook->removed)
        hook_release_data(hook);
}

#endif
