/* Locks that a forked child can use. */
#include "core/fork.h"

static pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
/* A fork is the writer. It goes first, or threads that take turns could keep it waiting for ever. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static unsigned forks;

void process_lock(void) {
    pthread_mutex_lock(&process_mutex);
}

void process_unlock(void) {
    pthread_mutex_unlock(&process_mutex);
}

void forks_hold(void) {
    pthread_rwlock_rdlock(&gate);
}

void forks_allow(void) {
    pthread_rwlock_unlock(&gate);
}

static void before_fork(void) {
    pthread_rwlock_wrlock(&gate);
    process_lock();
}

static void in_parent(void) {
    process_unlock();
    pthread_rwlock_unlock(&gate);
}

/* The gate counts the readers that were waiting, and they are gone. */
static void in_child(void) {
    forks++;
    in_parent();
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

static void renew(struct long_lock *lock) {
    process_lock();
    if (lock->forks != forks) {
        pthread_mutex_init(&lock->mutex, NULL);
        lock->forks = forks;
    }
    process_unlock();
}

void long_lock_take(struct long_lock *lock) {
    if (atomic_load_explicit(&lock->forks, memory_order_acquire) != forks)
        renew(lock);
    pthread_mutex_lock(&lock->mutex);
}

void long_lock_drop(struct long_lock *lock) {
    pthread_mutex_unlock(&lock->mutex);
}
