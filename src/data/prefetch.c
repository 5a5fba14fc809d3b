/* Worker threads that make an epoch's batches ahead of time. They claim positions in order, and leave each batch in a
   ring, whose size bounds how far ahead they run. */
#include "core/heap.h"
#include "data/loader.h"

#include <pthread.h>
#include <string.h>
#include <tensor/error.h>
#include <tensor/scope.h>
#include <unistd.h>

struct prefetch {
    const struct epoch *epoch;
    const struct recipe *recipe;
    pid_t process;
    pthread_t *threads;
    int64_t thread_count, capacity;
    atomic_bool stopping;

    /* The lock guards the rest. */
    pthread_mutex_t lock;
    pthread_cond_t room, arrival;
    int64_t due, claimed; /* the next position to take, and the next to make */
    int64_t end;          /* the epoch's length, or the first position that failed */
    tn_saved_error error; /* why that one did */
    tn_list **ring;
};

/* Waits for room, and gives the position to make; or -1 if the worker is done. */
static int64_t claim(struct prefetch *prefetch) {
    pthread_mutex_lock(&prefetch->lock);
    while (!prefetch->stopping && prefetch->claimed - prefetch->due == prefetch->capacity)
        pthread_cond_wait(&prefetch->room, &prefetch->lock);
    int64_t position = prefetch->stopping || prefetch->claimed >= prefetch->end ? -1 : prefetch->claimed++;
    pthread_mutex_unlock(&prefetch->lock);
    return position;
}

static void deliver(struct prefetch *prefetch, int64_t position, tn_list *batch) {
    pthread_mutex_lock(&prefetch->lock);
    prefetch->ring[position % prefetch->capacity] = batch;
    if (!batch && position < prefetch->end) {
        prefetch->end = position;
        tn_error_take(&prefetch->error);
    }
    if (position == prefetch->due)
        pthread_cond_signal(&prefetch->arrival);
    pthread_mutex_unlock(&prefetch->lock);
}

/* No scope is open here, so a batch's handle lasts until it is freed. */
static void *work(void *data) {
    struct prefetch *prefetch = data;
    for (int64_t position; (position = claim(prefetch)) >= 0;)
        deliver(prefetch, position, epoch_batch(prefetch->epoch, prefetch->recipe, position, &prefetch->stopping));
    return NULL;
}

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

struct prefetch *prefetch_start(const struct epoch *epoch, const struct recipe *recipe, int64_t position,
                                int64_t workers, int64_t batches_each) {
    struct prefetch *prefetch = heap_alloc(sizeof *prefetch);
    if (!prefetch)
        return NULL;
    *prefetch = (struct prefetch){
        .epoch = epoch,
        .recipe = recipe,
        .process = getpid(),
        .capacity = smaller(workers * batches_each, epoch->length - position),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .room = PTHREAD_COND_INITIALIZER,
        .arrival = PTHREAD_COND_INITIALIZER,
        .due = position,
        .claimed = position,
        .end = epoch->length,
    };
    prefetch->ring = heap_zeroed((size_t)prefetch->capacity, sizeof *prefetch->ring);
    prefetch->threads = heap_zeroed((size_t)workers, sizeof *prefetch->threads);
    while (!tn_error() && prefetch->thread_count < smaller(workers, prefetch->capacity)) {
        int problem = pthread_create(&prefetch->threads[prefetch->thread_count], NULL, work, prefetch);
        if (problem)
            tn_error_set(TN_ERROR_MEMORY, "cannot start a worker: %s", strerror(problem));
        else
            prefetch->thread_count++;
    }
    if (!tn_error())
        return prefetch;
    prefetch_stop(prefetch);
    return NULL;
}

tn_list *prefetch_take(struct prefetch *prefetch) {
    pthread_mutex_lock(&prefetch->lock);
    tn_list **slot = &prefetch->ring[prefetch->due % prefetch->capacity];
    while (!*slot && prefetch->due < prefetch->end)
        pthread_cond_wait(&prefetch->arrival, &prefetch->lock);
    tn_list *made = *slot;
    *slot = NULL;
    prefetch->due++;
    if (!made)
        tn_error_restore(&prefetch->error);
    pthread_cond_signal(&prefetch->room);
    pthread_mutex_unlock(&prefetch->lock);
    tn_list *batch = tn_ref(made);
    tn_free(made);
    return batch;
}

bool prefetch_is_inherited(const struct prefetch *prefetch) {
    return prefetch->process != getpid();
}

static void end_threads(struct prefetch *prefetch) {
    pthread_mutex_lock(&prefetch->lock);
    prefetch->stopping = true;
    pthread_cond_broadcast(&prefetch->room);
    pthread_mutex_unlock(&prefetch->lock);
    for (int64_t i = 0; i < prefetch->thread_count; i++)
        pthread_join(prefetch->threads[i], NULL);
    for (int64_t i = 0; prefetch->ring && i < prefetch->capacity; i++)
        tn_free(prefetch->ring[i]);
    pthread_cond_destroy(&prefetch->arrival);
    pthread_cond_destroy(&prefetch->room);
    pthread_mutex_destroy(&prefetch->lock);
}

void prefetch_stop(struct prefetch *prefetch) {
    if (!prefetch)
        return;
    /* A forked child has none of the threads, and the locks that they held stay locked, so it leaves their batches. */
    if (!prefetch_is_inherited(prefetch))
        end_threads(prefetch);
    free(prefetch->ring);
    free(prefetch->threads);
    free(prefetch);
}
