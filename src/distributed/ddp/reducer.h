/* The state behind a DDP module: its parameters, their buckets, and the backward pass in progress.

   A gradient is touched once. As it arrives it is divided into its place in a bucket and dropped, the bucket is reduced
   in place, and the new gradient is a view of that. Buckets come from the caching allocator at each step, so they go
   when the gradients do, take no memory during the forward pass, and never overwrite a gradient that someone kept. */
#ifndef DISTRIBUTED_DDP_REDUCER_H
#define DISTRIBUTED_DDP_REDUCER_H

#include "distributed/ddp/replicas.h"

#include <stdatomic.h>
#include <tensor/call.h>
#include <tensor/distributed/comm_hooks.h>

/* What DDP announces to a join. */
enum announcement { ANNOUNCE_FORWARD, ANNOUNCE_FORWARD_WITH_SYNC_NORMS, ANNOUNCE_REDUCTION };

/* One parameter. Handles here and below are kept. */
struct slot {
    struct reducer *reducer;
    tn_tensor *parameter;
    const char *name;
    tn_hook *hook;
    /* The plan. `turn` sorts the slots into the order in which their gradients are expected. */
    int64_t turn;
    tn_dtype dtype;
    tn_device device;
    tn_grad_bucket *bucket; /* NULL while it is frozen */
    struct slot *next;      /* in that bucket */
    int64_t offset;
    bool has_news; /* a pass has added to the gradient since the last reduction */
    /* The present pass. */
    int64_t arrival; /* from 1, or 0 before it arrives */
    bool packed;
};

struct tn_grad_bucket {
    struct reducer *reducer;
    struct slot *first, *last;
    int64_t slot_count, numel;
    bool is_full;
    /* The present reduction. */
    int64_t missing;
    tn_tensor *buffer;
    tn_list *scratch;
    tn_work *work;
    tn_comm_hook next;
    bool has_deferred; /* the running callback has called tn_grad_bucket_then */
};

struct reducer {
    atomic_int users;
    tn_module *module;
    tn_process_group *group;
    tn_ddp_options options;
    tn_list *parameters;
    struct slot *slots, **order;
    tn_grad_bucket *buckets; /* in the order of launching, with room for one for each slot */
    int64_t slot_count, bucket_count;
    bool order_is_learnt;
    const tn_op *multiply;

    tn_comm_hook hook; /* or NULL */
    void *hook_data;
    tn_destructor destroy_hook_data;
    tn_join_member *member; /* or NULL */
    bool has_shadowed;      /* in the present join */

    bool sync;           /* for the forward passes that follow */
    bool has_sync_norms; /* in training mode; looked up only if it matters */
    bool armed;          /* a synchronised forward pass awaits its backward pass */
    bool in_pass, reducing, shadowing;
    int64_t arrivals, launched;
    int divisor;
};

/* ---- reducer.c ---- */

/* It has one user, the caller. */
struct reducer *reducer_new(tn_module *module, tn_process_group *group, const tn_ddp_options *options);
struct reducer *reducer_retain(struct reducer *reducer);
void reducer_release(void *reducer);
/* Where small messages travel, so that they need no other back end than the gradients do. */
tn_device reducer_device(const struct reducer *reducer);
/* Before a recorded forward pass, and after it. */
void reducer_prepare(struct reducer *reducer);
void reducer_watch(struct reducer *reducer, tn_list *outputs);
/* A whole reduction, on a rank that has run out of inputs. */
void reducer_shadow(struct reducer *reducer);

/* ---- buckets.c ---- */

/* Deals the parameters that require a gradient into buckets, by their turns. */
void buckets_plan(struct reducer *reducer);
/* Plans again if a parameter has been frozen, thawed, moved or converted. It is an error if the module has others. */
void buckets_refresh(struct reducer *reducer);
/* The slot's part of its bucket, which is allocated on first use. */
tn_tensor *slot_view(const struct slot *slot);
void bucket_launch(tn_grad_bucket *bucket);
/* Waits for every bucket's work, through all its rounds. */
void buckets_wait(struct reducer *reducer);
/* Drops what a reduction holds. */
void bucket_reset(tn_grad_bucket *bucket);

#endif
