/* The counted header that every object behind a handle starts with. */
#ifndef CORE_OBJECT_H
#define CORE_OBJECT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum object_kind {
    KIND_INTERNAL, /* never behind a handle */
    KIND_TENSOR,
    KIND_LIST,
    KIND_GENERATOR,
    KIND_CONTEXT,
    KIND_STREAM,
    KIND_EVENT,
    KIND_CUDA_GRAPH,
    KIND_MODULE,
    KIND_OPTIMIZER,
    KIND_SCHEDULER,
    KIND_AVERAGE,
    KIND_SCALER,
    KIND_DATASET,
    KIND_SAMPLER,
    KIND_LOADER,
    KIND_PROFILER,
    KIND_METADATA,
    KIND_RUNNER,
    KIND_HOOK,
    KIND_FUNC,
    KIND_PROGRAM,
    KIND_FOREIGN, /* see <tensor/object.h> */
    KIND_MODE,    /* what a mode refers to; the scope that set the mode owns the handle */
    KIND_COUNT
};

struct object {
    atomic_int references;
    enum object_kind kind;
    void (*destroy)(struct object *object);
};

static inline void object_init(struct object *object, enum object_kind kind, void (*destroy)(struct object *)) {
    atomic_init(&object->references, 1);
    object->kind = kind;
    object->destroy = destroy;
}

/* These two take a pointer to anything that starts with a struct object, or NULL. */
static inline void *object_retain(void *pointer) {
    struct object *object = pointer;
    if (object)
        atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed);
    return pointer;
}

static inline int object_references(const void *pointer) {
    return atomic_load_explicit(&((const struct object *)pointer)->references, memory_order_acquire);
}

/* Gives up a reference. If that was the last one, it returns true, and the caller destroys the object. */
static inline bool object_drop(struct object *object) {
    /* A sole owner races with nobody, which spares most temporaries the atomic write. */
    return object_references(object) == 1 ||
           atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1;
}

static inline void object_release(void *pointer) {
    struct object *object = pointer;
    if (object && object_drop(object))
        object->destroy(object);
}

#endif
