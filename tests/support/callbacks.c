/* Counting destructors, and running a test's function on threads. */
#include "support/test.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MOST_THREADS = 8 };

struct worker {
    pthread_t thread;
    int index;
    pthread_barrier_t *start;
    const char *(*function)(int thread, void *data);
    void *data;
    const char *problem;
    tn_saved_error error;
};

void test_count_call(void *counter) {
    ++*(int *)counter;
}

static void *work(void *data) {
    struct worker *worker = data;
    pthread_barrier_wait(worker->start);
    worker->problem = worker->function(worker->index, worker->data);
    tn_error_take(&worker->error);
    return NULL;
}

/* The text must outlive this thread, which may be one of an outer call's. */
static const char *keep_message(const tn_saved_error *error) {
    static tn_saved_error kept[MOST_THREADS];
    static atomic_uint count;
    tn_saved_error *copy = &kept[count++ % MOST_THREADS];
    *copy = *error;
    return copy->message;
}

const char *test_on_threads(int count, const char *(*function)(int thread, void *data), void *data) {
    struct worker workers[MOST_THREADS];
    pthread_barrier_t start;
    EXPECT(count <= MOST_THREADS && pthread_barrier_init(&start, NULL, (unsigned)count) == 0);
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.index = i, .start = &start, .function = function, .data = data};
        EXPECT(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    const char *problem = NULL;
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        if (!problem)
            problem = workers[i].error.code ? keep_message(&workers[i].error) : workers[i].problem;
    }
    pthread_barrier_destroy(&start);
    return problem;
}
