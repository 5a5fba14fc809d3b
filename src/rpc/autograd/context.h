/* One worker's part of an autograd context. docs/rpc/training.md describes the protocols. */
#ifndef RPC_AUTOGRAD_CONTEXT_H
#define RPC_AUTOGRAD_CONTEXT_H

#include "rpc/extension.h"

#include <pthread.h>
#include <stdatomic.h>

/* The tensors of a message that left here with their history. */
struct departure {
    tn_list *roots; /* one for each: its history as it was then, and none of its memory */
    int64_t count;
    int64_t outputs[]; /* each one's number in the present pass, or NOT_TRACED */
};

enum { NOT_TRACED = -1 };

/* The tensors of a message that came here. */
struct arrival {
    int from;
    int64_t departure; /* the message's number at its sender */
    tn_list *anchors;  /* one for each: the leaf that its gradient ends at */
    int64_t count;
    tn_list *grads;  /* those that the present pass has so far */
    int64_t missing; /* the anchors that it reaches, and that have yet to get theirs */
    bool reached[];
};

/* Records only grow, and a record stays where it is. */
struct records {
    void **items;
    int64_t count, capacity;
};

struct context {
    int64_t id;     /* the same on every worker; it is the mode tag */
    int64_t serial; /* of this part, and unique in the process */
    tn_rpc *rpc;
    tn_grad_table *gradients;
    atomic_bool failed;

    pthread_mutex_t lock; /* guards the next three, and is never held for long */
    struct records departures, arrivals;
    bool *called; /* for each rank, whether it must be told of the end; NULL after that */

    pthread_mutex_t pass_lock; /* guards the rest, and the records' members that speak of the present pass */
    tn_backward_pass *pass;    /* NULL between passes */
    int64_t pass_id, awaited;  /* the second counts outputs that have no gradient yet */
    tn_rpc_values *calls;      /* the futures of those that the pass has made since the lock was taken */
    tn_saved_error failure;    /* the first, with which every later turn fails too */
};

/* ---- contexts.c ---- */

void autograd_install(tn_rpc *rpc);
/* This worker's part of a context, which lasts as long as the innermost scope; or NULL, with no error, if it has none.
   With `join` it makes one, unless the context is known to have ended. */
struct context *context_find(tn_rpc *rpc, int64_t id, bool join, const char *caller);
/* The same for the current context, with an error in place of NULL. */
struct context *context_current(tn_rpc *rpc, const char *caller);
/* That, and an error if a pass has failed in it. */
struct context *context_sound(tn_rpc *rpc, const char *caller);
/* A number that no other context or pass of the job has. */
int64_t unique_id(tn_rpc *rpc);

/* ---- crossings.c ---- */

extern const struct rpc_rider autograd_rider;
/* A departure or an arrival; or NULL, with no error, if there is none of that number. */
void *record_at(struct context *context, const struct records *records, int64_t index);
void records_free(struct context *context);
/* The leaf's memory, as a tensor that may be written in place. */
tn_tensor *writable_alias(tn_tensor *leaf);

/* ---- backward.c ---- */

void backward_install(tn_rpc *rpc);
/* Hooks a leaf as the anchor of a tensor of the arrival. */
void anchor_watch(const struct context *context, struct arrival *arrival, int64_t item, tn_tensor *leaf);

#endif
