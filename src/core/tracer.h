/* What a runner is told while it makes a plan: every way in which a context's ops come by memory, or touch it. */
#ifndef CORE_TRACER_H
#define CORE_TRACER_H

#include "core/storage.h"

struct kernel_call;
struct tn_op_call;

struct tracer {
    /* A new storage, which has no bytes yet. */
    void (*made)(struct tracer *tracer, const struct storage *storage);
    void (*transferred)(struct tracer *tracer, struct place to, struct place from, int64_t bytes, bool non_blocking);
    /* The host has been given an address, and may do anything there. */
    void (*exposed)(struct tracer *tracer);
    /* A call has passed the interceptors. */
    void (*called)(struct tracer *tracer, const struct tn_op_call *call);
    /* A kernel has taken it. The tracer was told nothing meanwhile. */
    void (*ran)(struct tracer *tracer, const struct kernel_call *call);
};

#define TRACE(context, what, ...)                                                                                      \
    do {                                                                                                               \
        struct tracer *tracer = (context)->tracer;                                                                     \
        if (__builtin_expect(tracer != NULL, 0))                                                                       \
            tracer->what(tracer, ##__VA_ARGS__);                                                                       \
    } while (0)

#endif
