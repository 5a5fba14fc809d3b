/* Storages that stand for other tensors, which is how transforms (src/transforms/) see their inputs and results.

   A wrapped storage has no bytes. A tensor over it is a window on the wrapped value, and on its tangent, at the same
   strides and with its offset counted from the value's. So views, writes to views and the tape need to know nothing of
   transforms. The value may be wrapped in turn, by an older transform. */
#ifndef CORE_WRAPPING_H
#define CORE_WRAPPING_H

#include "core/tensor.h"

#include <tensor/call.h>
#include <tensor/transforms.h>

enum transform_kind { TRANSFORM_REVERSE, TRANSFORM_FORWARD, TRANSFORM_BATCH };

/* One run of a transformed function. */
struct transform {
    struct object object;
    enum transform_kind kind;
    uint64_t serial;         /* the later it began, the higher; never 0 */
    struct transform *outer; /* the one that was running then */
    bool ended;
    bool records_below; /* whether the tape may record what is done to the wrapped values */
    bool refused_read;  /* something has asked for the elements of a batch */
    tn_randomness randomness;
    int64_t batch_size;
};

struct wrapping {
    struct object object;
    struct transform *transform;
    struct tensor *value;
    struct tensor *tangent; /* with the strides of `value`; NULL for zero */
    bool batched;           /* dimension 0 of `value` is the batch */
    bool owns_tangent;      /* nothing else shares its storage, so it can be written */
};

/* Higher than any before. */
uint64_t new_serial(void);

/* Whether calls are being recorded as a program. Inside one that is recorded whole, they are not. */
static inline bool is_recording_program(void) {
    const struct modes *modes = &context_get()->modes;
    return (modes->interceptors_on & ~modes->interceptors_off) >> TN_LEVEL_CAPTURE & 1;
}

/* The transform that wrapped a tensor; NULL for an ordinary one, and for NULL. */
static inline struct transform *tensor_transform(const struct tensor *tensor) {
    return tensor && tensor->storage->wrapping ? tensor->storage->wrapping->transform : NULL;
}

/* For code that reads elements: the tensor, or if it is wrapped an ordinary one over the same memory, which lasts until
   the innermost scope ends. NULL, with an error, for a batch, for a released storage and during a capture. NULL gives
   NULL. */
struct tensor *tensor_revealed(struct tensor *tensor, const char *caller);

#endif
