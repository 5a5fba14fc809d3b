/* What the parts of the front end share. */
#ifndef DISTRIBUTED_GROUP_GROUP_H
#define DISTRIBUTED_GROUP_GROUP_H

#include "distributed/support.h"

#include <pthread.h>
#include <sys/types.h>
#include <tensor/distributed/backend.h>

/* ---- backends.c ---- */

extern const tn_collective_backend gloo_backend, nccl_backend;

/* `*data` gets what the back end was registered with. */
const tn_collective_backend *backend_find(const char *name, void **data, const char *caller);

/* Starts a thread that takes no signals, which are the program's business. */
bool thread_start(pthread_t *thread, void *(*function)(void *), void *data, const char *caller);

/* ---- group.c ---- */

/* A back end that a group has opened. */
struct engine {
    const tn_collective_backend *backend;
    void *data; /* for its `open` */
    void *state;
};

enum { MAX_ENGINES = 2 };

struct group {
    int rank, world_size;
    double timeout;
    tn_store *store;
    pid_t process;
    struct engine engines[MAX_ENGINES]; /* the second, if there is one, is for GPUs */

    pthread_mutex_t lock;   /* over what follows */
    tn_saved_error failure; /* what aborted the group */
    tn_device last_device;  /* of the last collective */
    struct work *orphans;   /* works whose handles went while they ran */
};

struct group *group_get(tn_process_group *handle, const char *caller);
/* Gives false, and records why, if the group has been aborted. */
bool group_is_usable(struct group *group, const char *caller);
/* Aborts the group for the pending error, if there is one, and returns that error's code. */
tn_status group_abort_on_error(struct group *group);

/* ---- work.c ---- */

struct work {
    tn_collective call; /* it owns the tensors and the counts */
    struct group *group;
    const struct engine *engine;
    tn_tensor *target; /* the caller's tensor, if the call's output is a stand-in for it */
    void *pending;     /* the back end's work, until it has been waited for */

    /* These serve only a work that has a handle. */
    tn_process_group *group_handle; /* until it has been waited for */
    tn_event *done;                 /* afterwards, on a GPU */
    tn_saved_error failure;
    struct work *next_orphan;
};

/* Waits for the back end, writes the results unless an error is pending, and lets go of the call's tensors. */
void work_finish(struct work *work);
/* Gives a handle to a work from the heap, or finishes and frees it if an error is pending. */
tn_work *work_publish(struct work *work, tn_process_group *group);
/* Finishes and frees the orphans that have ended, or all of them. A failure among them aborts the group. */
void orphans_collect(struct group *group, bool all);

#endif
