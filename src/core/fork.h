/* Locks that a forked child can use, although it has none of the threads that held them. A lock that is not one of
   these needs its own pthread_atfork, from a constructor: a handler that is added later can miss a fork in progress. */
#ifndef CORE_FORK_H
#define CORE_FORK_H

#include <pthread.h>
#include <stdatomic.h>

/* One mutex for changes that are rare and brief. A fork waits for it, so nothing under it may lock or raise an error.
 */
void process_lock(void);
void process_unlock(void);

/* A fork waits until no thread is between these two. They go around code with locks that are out of our reach, such as
   the C library's on the time zone. They do not nest, and nothing between them may call the library. */
void forks_hold(void);
void forks_allow(void);

/* A mutex that may be held across ops and callbacks. No fork waits for it, and a child finds it free, so what it guards
   must be usable after each store. All zeros is a new one, and it needs no clean-up. */
struct long_lock {
    pthread_mutex_t mutex;
    atomic_uint forks; /* how many led to the process that last used it */
};

void long_lock_take(struct long_lock *lock);
void long_lock_drop(struct long_lock *lock);

#endif
