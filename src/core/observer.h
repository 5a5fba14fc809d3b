/* What a profiler is told of the work that no interceptor sees. */
#ifndef CORE_OBSERVER_H
#define CORE_OBSERVER_H

#include <stdatomic.h>
#include <tensor/base.h>

struct node;

struct observer {
    /* Bytes were taken from a caching allocator, or if negative given back. No allocator's lock is held. */
    void (*memory)(tn_device device, int64_t bytes);
    /* These two begin something that lasts until the innermost scope ends. */
    void (*range)(const char *name);
    void (*backward_step)(const struct node *node);
};

/* NULL while nothing observes. A thread may still call an observer just after it is withdrawn. */
extern const struct observer *_Atomic present_observer;

#define OBSERVE(what, ...)                                                                                             \
    do {                                                                                                               \
        const struct observer *observer = atomic_load_explicit(&present_observer, memory_order_relaxed);               \
        if (__builtin_expect(observer != NULL, 0))                                                                     \
            observer->what(__VA_ARGS__);                                                                               \
    } while (0)

#endif
