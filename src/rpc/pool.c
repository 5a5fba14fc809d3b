/* The threads that run functions and callbacks. They are started as they are needed, and stay.

   A function may wait for a future that only a callback can complete. So a thread that waits lends its place to
   callbacks, which then run on spare threads. */
#include "rpc/worker.h"

#include <signal.h>
#include <string.h>

_Thread_local struct worker *thread_owner;
_Thread_local bool thread_receives;
static _Thread_local bool thread_is_pooled;

static int spawn(pthread_t *thread, void *(*function)(void *), void *data) {
    sigset_t all, before;
    sigfillset(&all);
    /* A crash in a function should still reach the program's handler. */
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&all, faults[i]);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, function, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

bool thread_start(pthread_t *thread, void *(*function)(void *), void *data) {
    int failure = spawn(thread, function, data);
    if (failure)
        tn_error_set(TN_ERROR_MEMORY, "rpc: cannot start a thread: %s", strerror(failure));
    return !failure;
}

/* ---- Activity ---- */

void worker_enter_locked(struct worker *worker) {
    worker->active++;
    worker->stirred = true;
}

static void leave_locked(struct worker *worker) {
    if (--worker->active == 0)
        pthread_cond_broadcast(&worker->changed);
}

bool worker_enter(struct worker *worker) {
    worker_lock(worker);
    bool running = worker->phase == PHASE_RUNNING;
    if (running)
        worker_enter_locked(worker);
    worker_unlock(worker);
    return running;
}

void worker_leave(struct worker *worker) {
    worker_lock(worker);
    leave_locked(worker);
    worker_unlock(worker);
}

/* ---- The pool ---- */

static void *work(void *data);

/* Each thread can have one spare. */
static int most_threads(const struct worker *worker) {
    return 2 * worker->options.threads;
}

/* This and the next two need the lock. */
static bool first_may_run(const struct worker *worker) {
    const struct pool *pool = &worker->pool;
    return pool->first && pool->busy_count - (pool->first->urgent ? pool->waiting_count : 0) < worker->options.threads;
}

/* Finds a thread for the first task, if that may run. */
static void rouse(struct worker *worker) {
    struct pool *pool = &worker->pool;
    if (!first_may_run(worker))
        return;
    if (pool->busy_count == pool->thread_count && pool->thread_count < most_threads(worker))
        pool->thread_count += spawn(&pool->threads[pool->thread_count], work, worker) == 0;
    pthread_cond_signal(&pool->has_work);
}

/* It gives NULL once the pool is closing. */
static struct task *await_task(struct worker *worker) {
    struct pool *pool = &worker->pool;
    while (!first_may_run(worker) && !pool->closing)
        pthread_cond_wait(&pool->has_work, &worker->lock);
    struct task *task = pool->first;
    if (task) {
        pool->first = task->next;
        pool->busy_count++;
        rouse(worker);
    }
    return task;
}

static void *work(void *data) {
    struct worker *worker = thread_owner = data;
    thread_is_pooled = true;
    worker_lock(worker);
    for (struct task *task; (task = await_task(worker));) {
        worker_unlock(worker);
        tn_scope scope = tn_scope_begin();
        task->run(task);
        tn_scope_end(scope);
        tn_error_clear();
        worker_lock(worker);
        worker->pool.busy_count--;
        leave_locked(worker);
    }
    worker_unlock(worker);
    return NULL;
}

/* One thread starts now, so that tasks run even if no more can. */
bool pool_start(struct worker *worker) {
    struct pool *pool = &worker->pool;
    pool->threads = heap_zeroed((size_t)most_threads(worker), sizeof *pool->threads);
    pool->thread_count = pool->threads && thread_start(&pool->threads[0], work, worker);
    return pool->thread_count > 0;
}

void pool_post(struct worker *worker, struct task *task, bool urgent) {
    struct pool *pool = &worker->pool;
    worker_enter_locked(worker);
    task->urgent = urgent;
    if (urgent && pool->first) {
        task->next = pool->first;
        pool->first = task;
    } else {
        task->next = NULL;
        *(pool->first ? &pool->last->next : &pool->first) = task;
        pool->last = task;
    }
    rouse(worker);
}

static void count_wait(int change) {
    if (!thread_is_pooled)
        return;
    worker_lock(thread_owner);
    thread_owner->pool.waiting_count += change;
    rouse(thread_owner);
    worker_unlock(thread_owner);
}

void pool_begin_wait(void) {
    count_wait(1);
}

void pool_end_wait(void) {
    count_wait(-1);
}

struct errand {
    struct task task;
    struct step *steps;
};

static void run_errand(struct task *task) {
    steps_run(((struct errand *)task)->steps);
    free(task);
}

void pool_post_steps(struct worker *worker, struct step *steps) {
    struct errand *errand = steps ? malloc(sizeof *errand) : NULL;
    if (!errand) {
        /* With no memory, here is better than never. */
        steps_run(steps);
        return;
    }
    *errand = (struct errand){{.run = run_errand}, steps};
    worker_lock(worker);
    pool_post(worker, &errand->task, true);
    worker_unlock(worker);
}

void pool_stop(struct worker *worker) {
    struct pool *pool = &worker->pool;
    worker_lock(worker);
    while (worker->active > 0)
        pthread_cond_wait(&worker->changed, &worker->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->has_work);
    worker_unlock(worker);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool->threads);
}
