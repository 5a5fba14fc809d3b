/* Waiting until a time on the clock of monotonic_seconds. */
#ifndef RPC_CLOCK_H
#define RPC_CLOCK_H

#include "distributed/support.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>

static inline void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* Gives false once the deadline, which may be INFINITY, has passed. */
static inline bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    double whole, fraction = modf(fmin(deadline, INT32_MAX), &whole);
    struct timespec until = {(time_t)whole, (long)(fraction * 1e9)};
    return pthread_cond_timedwait(condition, lock, &until) != ETIMEDOUT;
}

#endif
