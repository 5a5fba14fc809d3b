/* What the parts of the NCCL back end share.

   Communicators are non-blocking, so no call into NCCL waits for a peer. Every wait is therefore ours, has a deadline,
   and lets another thread abort. */
#ifndef DISTRIBUTED_NCCL_STATE_H
#define DISTRIBUTED_NCCL_STATE_H

#include "distributed/group/group.h"

#include <nccl.h>

/* ---- library.c ---- */

#define NCCL_FUNCTIONS(X)                                                                                              \
    X(ncclAllGather)                                                                                                   \
    X(ncclAllReduce)                                                                                                   \
    X(ncclBroadcast)                                                                                                   \
    X(ncclCommAbort)                                                                                                   \
    X(ncclCommDestroy)                                                                                                 \
    X(ncclCommFinalize)                                                                                                \
    X(ncclCommGetAsyncError)                                                                                           \
    X(ncclCommInitRankConfig)                                                                                          \
    X(ncclGetErrorString)                                                                                              \
    X(ncclGetLastError)                                                                                                \
    X(ncclGetUniqueId)                                                                                                 \
    X(ncclGroupEnd)                                                                                                    \
    X(ncclGroupStart)                                                                                                  \
    X(ncclRecv)                                                                                                        \
    X(ncclReduce)                                                                                                      \
    X(ncclReduceScatter)                                                                                               \
    X(ncclSend)

extern struct nccl_library {
#define MEMBER(name) __typeof__(name) *(name);
    NCCL_FUNCTIONS(MEMBER)
#undef MEMBER
} library;

bool library_load(const char *caller);
/* Records an error, unless the result is success or "in progress". */
bool library_check(ncclResult_t result, const char *caller);

/* ---- The state of one group ---- */

/* A communicator, and the stream that it alone uses. */
struct channel {
    ncclComm_t communicator; /* NULL until it is connected, and after an abort */
    tn_stream *stream;
};

/* Work on a channel that the GPU has not been seen to finish. */
struct watch {
    tn_event *done;
    const char *name;
    double deadline;
    struct watch *next;
};

struct nccl {
    int rank, size;
    double timeout;
    tn_store *store;

    pthread_mutex_t starting; /* held all through the start of a call; over the next four */
    tn_device device;
    tn_tensor *token; /* one byte, for calls that have no data; NULL until the first call chooses the device */
    pthread_t watchdog;
    bool has_watchdog;

    pthread_mutex_t lock; /* over what follows, and every use of a communicator */
    /* The first is for collectives. Then each peer has one to it and one from it, so that no message waits behind a
       collective, or a send behind a receive. */
    struct channel *channels;
    int channel_count;
    struct watch *watches;
    tn_saved_error failure;
    bool closing;
    pthread_cond_t woken;
};

/* ---- channels.c ---- */

/* The call's channel, which is connected if need be. */
struct channel *channel_for(struct nccl *nccl, const tn_collective *call);
/* Waits until NCCL has done the host's part of the last call, such as queuing its kernel. */
bool channel_settle(struct nccl *nccl, struct channel *channel, const char *caller);
/* Takes the lock, unless the group has failed; then it records why. */
bool lock_if_sound(struct nccl *nccl);
/* With the lock held: takes the pending error as the group's failure, and ends all that the channels run. */
void channels_abort(struct nccl *nccl);
void channels_close(struct nccl *nccl);

/* ---- launch.c ---- */

/* Refuses what NCCL cannot do. */
bool launch_check(const tn_collective *call);
void launch(struct nccl *nccl, struct channel *channel, const tn_collective *call);

/* ---- watchdog.c ---- */

void *watchdog_run(void *nccl);
void watchdog_add(struct nccl *nccl, tn_event *done, const char *name);
/* With the lock held: forgets finished work, and aborts if any is late or NCCL has met an error. */
void watchdog_inspect(struct nccl *nccl);
/* Waits on the host until the event is complete, or with NULL until all work is, or until the group fails. */
void watchdog_await(struct nccl *nccl, tn_event *done);

#endif
