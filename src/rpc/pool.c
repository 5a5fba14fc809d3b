/* The threads that run functions and callbacks. They are started as they are needed, and stay. */
#include "rpc/worker.h"

#include <signal.h>
#include <string.h>

_Thread_local struct worker *thread_owner;
_Thread_local bool thread_receives;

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

/* With the lock held. It gives NULL once the pool is closing. */
static struct task *await_task(struct worker *worker) {
    struct pool *pool = &worker->pool;
    pool->idle_count++;
    while (!pool->first && !pool->closing)
        pthread_cond_wait(&pool->has_work, &worker->lock);
    pool->idle_count--;
    struct task *task = pool->first;
    if (task) {
        pool->first = task->next;
        pool->queued--;
    }
    return task;
}

static void *work(void *data) {
    struct worker *worker = thread_owner = data;
    worker_lock(worker);
    for (struct task *task; (task = await_task(worker));) {
        worker_unlock(worker);
        tn_scope scope = tn_scope_begin();
        task->run(task);
        tn_scope_end(scope);
        tn_error_clear();
        worker_lock(worker);
        leave_locked(worker);
    }
    worker_unlock(worker);
    return NULL;
}

/* One thread starts now, so that tasks run even if no more can. */
bool pool_start(struct worker *worker) {
    struct pool *pool = &worker->pool;
    pool->threads = heap_zeroed((size_t)worker->options.threads, sizeof *pool->threads);
    pool->thread_count = pool->threads && thread_start(&pool->threads[0], work, worker);
    return pool->thread_count > 0;
}

void pool_post(struct worker *worker, struct task *task, bool urgent) {
    struct pool *pool = &worker->pool;
    worker_enter_locked(worker);
    if (urgent && pool->first) {
        task->next = pool->first;
        pool->first = task;
    } else {
        task->next = NULL;
        *(pool->first ? &pool->last->next : &pool->first) = task;
        pool->last = task;
    }
    if (++pool->queued > pool->idle_count && pool->thread_count < worker->options.threads)
        pool->thread_count += spawn(&pool->threads[pool->thread_count], work, worker) == 0;
    pthread_cond_signal(&pool->has_work);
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
