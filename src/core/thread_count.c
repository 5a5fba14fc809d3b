/* How many of OpenMP's threads the CPU kernels may use. */
#include "core/context.h"

#include <omp.h>
#include <pthread.h>
#include <tensor/settings.h>

/* OpenMP ends the process if it cannot start a thread, so a count that no machine could use is refused. */
enum { MAX_THREADS = 1024 };

static atomic_int thread_count;
static bool is_forked_child;

/* The pool's threads do not exist in the child, and OpenMP would wait for them forever. */
static void enter_child(void) {
    is_forked_child = true;
}

__attribute__((constructor)) static void start_threads(void) {
    int count = omp_get_max_threads();
    atomic_store(&thread_count, count < MAX_THREADS ? count : MAX_THREADS);
    pthread_atfork(NULL, NULL, enter_child);
}

tn_status tn_set_num_threads(int count) {
    if (pending_error())
        return pending_error();
    if (count < 1 || count > MAX_THREADS)
        return tn_error_set(TN_ERROR_ARGUMENT, "set_num_threads: the count must be from 1 to %d, not %d", MAX_THREADS,
                            count);
    atomic_store(&thread_count, count);
    return TN_OK;
}

void tn_set_thread_limit(int count) {
    context_get()->modes.thread_limit = count > 0 && count < MAX_THREADS ? (uint16_t)count : 0;
}

int tn_get_num_threads(void) {
    int count = is_forked_child ? 1 : atomic_load_explicit(&thread_count, memory_order_relaxed);
    int limit = context_get()->modes.thread_limit;
    return limit && limit < count ? limit : count;
}
