/* The Gloo back end: which thread runs a call.

   Collectives run one at a time, on the group's worker, or on the caller's thread if it would only wait. A message may
   wait long for its peer, and must hold nothing else up, so one that is asynchronous gets a thread of its own. */
#include "distributed/group/gloo/plan.h"
#include "distributed/group/group.h"

#include <signal.h>

struct job {
    struct gloo *gloo;
    struct plan plan;
    struct message message;
    pthread_t thread;
    bool has_thread;
    bool ended;
    tn_saved_error failure;
    struct job *next;
};

struct gloo {
    struct mesh *mesh;
    int rank, size;
    double timeout;
    char *scratch;
    pthread_t worker;
    bool has_worker;

    pthread_mutex_t posting; /* so that the two halves of a message's greeting keep one order */
    uint64_t messages;

    pthread_mutex_t lock; /* over what follows, and whether each job has ended */
    pthread_cond_t has_work, has_ended;
    struct job *first, *last; /* the queue */
    bool busy, closing;
    tn_saved_error failure; /* the first, which is the cause of all later ones */
};

/* ---- Signals ---- */

/* Gloo writes to its sockets without MSG_NOSIGNAL, so a program's own thread holds SIGPIPE back while it is in there.
 */
static sigset_t hold_sigpipe(void) {
    sigset_t pipe, before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    return before;
}

static void drop_sigpipe(const sigset_t *before) {
    if (sigismember(before, SIGPIPE))
        return;
    sigset_t pipe;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    sigtimedwait(&pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_UNBLOCK, &pipe, NULL);
}

/* ---- Running jobs ---- */

/* Takes the pending error as the job's result. */
static void job_end(struct job *job, bool held_the_turn) {
    struct gloo *gloo = job->gloo;
    tn_error_take(&job->failure);
    pthread_mutex_lock(&gloo->lock);
    if (job->failure.code && gloo->failure.code)
        job->failure = gloo->failure;
    else if (job->failure.code)
        gloo->failure = job->failure;
    pthread_mutex_unlock(&gloo->lock);
    if (job->failure.code)
        mesh_break(gloo->mesh);

    pthread_mutex_lock(&gloo->lock);
    job->ended = true;
    gloo->busy &= !held_the_turn;
    if (held_the_turn && gloo->first)
        pthread_cond_signal(&gloo->has_work);
    pthread_mutex_unlock(&gloo->lock);
    pthread_cond_broadcast(&gloo->has_ended);
}

static void run_collective(struct job *job) {
    job->plan.wire.deadline = monotonic_seconds() + job->gloo->timeout;
    collective_run(&job->plan);
    job_end(job, true);
}

static void *run_message(void *data) {
    struct job *job = data;
    message_finish(&job->plan, &job->message);
    job_end(job, false);
    return NULL;
}

static void *run_queue(void *data) {
    struct gloo *gloo = data;
    pthread_mutex_lock(&gloo->lock);
    while (!gloo->closing) {
        struct job *job = gloo->busy ? NULL : gloo->first;
        if (!job) {
            pthread_cond_wait(&gloo->has_work, &gloo->lock);
            continue;
        }
        gloo->first = job->next;
        gloo->busy = true;
        pthread_mutex_unlock(&gloo->lock);
        run_collective(job);
        pthread_mutex_lock(&gloo->lock);
    }
    pthread_mutex_unlock(&gloo->lock);
    return NULL;
}

static void start_collective(struct gloo *gloo, struct job *job) {
    pthread_mutex_lock(&gloo->lock);
    bool here = job->plan.call->blocking && !gloo->busy && !gloo->first;
    if (here) {
        gloo->busy = true;
    } else {
        *(gloo->first ? &gloo->last->next : &gloo->first) = job;
        gloo->last = job;
    }
    pthread_mutex_unlock(&gloo->lock);
    if (!here) {
        pthread_cond_signal(&gloo->has_work);
        return;
    }
    sigset_t signals = hold_sigpipe();
    run_collective(job);
    drop_sigpipe(&signals);
}

static void start_message(struct gloo *gloo, struct job *job) {
    job->plan.wire.deadline = monotonic_seconds() + gloo->timeout;
    sigset_t signals = hold_sigpipe();
    pthread_mutex_lock(&gloo->posting);
    message_begin(&job->plan, &job->message, gloo->messages++);
    pthread_mutex_unlock(&gloo->posting);
    if (!job->plan.call->blocking && !tn_error())
        job->has_thread = thread_start(&job->thread, run_message, job, job->plan.call->name);
    if (!job->has_thread)
        run_message(job);
    drop_sigpipe(&signals);
}

/* ---- The table ---- */

static tn_status gloo_start(void *state, const tn_collective *call, void **work) {
    struct gloo *gloo = state;
    struct job *job = heap_zeroed(1, sizeof *job);
    if (!job)
        return tn_error_code();
    job->gloo = gloo;
    job->plan = (struct plan){
        .call = call,
        .wire = {gloo->mesh, call->name, 0},
        .rank = gloo->rank,
        .size = gloo->size,
        .input = call->input ? tn_data_ptr(call->input) : NULL,
        .output = call->output ? tn_data_ptr(call->output) : NULL,
        .bytes = (size_t)call->count * tn_dtype_size(call->dtype),
        .scratch = gloo->scratch,
    };
    *work = job;
    if (call->kind == TN_COLLECTIVE_KIND_SEND || call->kind == TN_COLLECTIVE_KIND_RECV)
        start_message(gloo, job);
    else
        start_collective(gloo, job);
    return TN_OK;
}

static tn_status gloo_wait(void *state, void *work) {
    struct gloo *gloo = state;
    struct job *job = work;
    pthread_mutex_lock(&gloo->lock);
    while (!job->ended)
        pthread_cond_wait(&gloo->has_ended, &gloo->lock);
    pthread_mutex_unlock(&gloo->lock);
    tn_error_restore(&job->failure);
    return job->failure.code;
}

static bool gloo_is_completed(void *state, void *work) {
    struct gloo *gloo = state;
    pthread_mutex_lock(&gloo->lock);
    bool ended = ((struct job *)work)->ended;
    pthread_mutex_unlock(&gloo->lock);
    return ended;
}

static void gloo_release(void *state, void *work) {
    (void)state;
    struct job *job = work;
    if (job->has_thread)
        pthread_join(job->thread, NULL);
    free(job);
}

static void gloo_abort(void *state) {
    mesh_break(((struct gloo *)state)->mesh);
}

static void gloo_close(void *state) {
    struct gloo *gloo = state;
    pthread_mutex_lock(&gloo->lock);
    gloo->closing = true;
    pthread_mutex_unlock(&gloo->lock);
    pthread_cond_signal(&gloo->has_work);
    if (gloo->has_worker)
        pthread_join(gloo->worker, NULL);
    if (gloo->mesh)
        mesh_close(gloo->mesh);
    free(gloo->scratch);
    free(gloo);
}

static void *gloo_open(const tn_group_setup *setup, void *data) {
    (void)data;
    struct gloo *gloo = heap_alloc(sizeof *gloo);
    if (!gloo)
        return NULL;
    *gloo = (struct gloo){
        .rank = setup->rank,
        .size = setup->world_size,
        .timeout = setup->timeout,
        .scratch = heap_alloc(SCRATCH_BYTES),
        .posting = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .has_ended = PTHREAD_COND_INITIALIZER,
    };
    sigset_t signals = hold_sigpipe();
    gloo->mesh = gloo->scratch ? mesh_open(setup) : NULL;
    drop_sigpipe(&signals);
    gloo->has_worker = gloo->mesh && thread_start(&gloo->worker, run_queue, gloo, "Gloo");
    if (gloo->has_worker)
        return gloo;
    gloo_close(gloo);
    return NULL;
}

const tn_collective_backend gloo_backend = {
    .size = sizeof gloo_backend,
    .name = "gloo",
    .open = gloo_open,
    .close = gloo_close,
    .start = gloo_start,
    .wait = gloo_wait,
    .is_completed = gloo_is_completed,
    .release = gloo_release,
    .abort = gloo_abort,
    .device_type = TN_DEVICE_CPU,
};
