/* Counting destructors, and running a test's function on threads. */
#include "support/test.h"

#include <pthread.h>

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

const char *test_on_threads(int count, const char *(*function)(int thread, void *data), void *data) {
    static struct worker workers[MOST_THREADS];
    static pthread_barrier_t start;
    EXPECT(count <= MOST_THREADS && pthread_barrier_init(&start, NULL, (unsigned)count) == 0);
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.index = i, .start = &start, .function = function, .data = data};
        EXPECT(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    const char *problem = NULL;
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        if (!problem)
            problem = workers[i].error.code ? workers[i].error.message : workers[i].problem;
    }
    pthread_barrier_destroy(&start);
    return problem;
}
