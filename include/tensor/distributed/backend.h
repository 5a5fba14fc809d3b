/* Back ends for process groups. Gloo and NCCL use this interface, and so can yours; examples/custom_backend.c is one.

   The library checks each call's arguments, and hands the back end plain vectors on the kind of device that it takes.
   Callbacks run on the calling thread, in a scope of their own, with the tape off and no error pending. They report a
   failure by tn_error_set, which aborts the group. Those of one group may run on several threads at once, if the
   program uses it from several. */
#ifndef TENSOR_DISTRIBUTED_BACKEND_H
#define TENSOR_DISTRIBUTED_BACKEND_H

#include <tensor/distributed/group.h>

/* Below, `count` is that of tn_collective, and "all" is `count` times the number of ranks. */
typedef enum tn_collective_kind {
    /*                                           input               output */
    TN_COLLECTIVE_KIND_ALL_REDUCE = 0,        /* count               the same tensor */
    TN_COLLECTIVE_KIND_BROADCAST = 1,         /* count, on `peer`    count, on the others */
    TN_COLLECTIVE_KIND_REDUCE = 2,            /* count               the same tensor, on `peer` */
    TN_COLLECTIVE_KIND_ALL_GATHER = 3,        /* count               all */
    TN_COLLECTIVE_KIND_REDUCE_SCATTER = 4,    /* all                 count */
    TN_COLLECTIVE_KIND_GATHER_TO_RANK = 5,    /* count               all, on `peer` */
    TN_COLLECTIVE_KIND_SCATTER_FROM_RANK = 6, /* all, on `peer`      count */
    TN_COLLECTIVE_KIND_ALL_TO_ALL = 7,        /* by input_counts     by output_counts */
    TN_COLLECTIVE_KIND_BARRIER = 8,           /* none                none */
    TN_COLLECTIVE_KIND_SEND = 9,              /* count, to `peer`    none */
    TN_COLLECTIVE_KIND_RECV = 10              /* none                count, from `peer` */
} tn_collective_kind;

/* One call. It, and all that it points to, last until its work is released. Members will be added at the end. */
typedef struct tn_collective {
    size_t size;
    const char *name; /* for messages: "all_reduce" */
    tn_collective_kind kind;
    tn_collective_op op; /* of a reduction. It suits the dtype; for bools, a sum comes as MAX and a product as MIN */
    int peer, tag;       /* 0 where the kind has none */
    tn_device device;
    tn_dtype dtype;
    bool blocking; /* the caller will wait at once, so another thread would gain nothing */
    int64_t count;
    /* Contiguous vectors, or NULL where this rank has none. They do not overlap, unless they are one tensor or the
       smaller is this rank's own part of the larger. */
    tn_tensor *input, *output;
    const int64_t *input_counts, *output_counts; /* of an all-to-all: the elements to and from each rank */
} tn_collective;

/* What a back end is opened with. Members will be added at the end. */
typedef struct tn_group_setup {
    size_t size;
    tn_store *store; /* its keys are this back end's alone; take a handle with tn_keep(tn_ref(store)) to use it later */
    double timeout;  /* in seconds, for opening and for each call */
    int rank, world_size;
} tn_group_setup;

typedef struct tn_collective_backend {
    size_t size;      /* sizeof(tn_collective_backend) */
    const char *name; /* what a group's options ask for */
    /* Makes one group's state, which is not NULL. Every rank calls it. */
    void *(*open)(const tn_group_setup *setup, void *data);
    /* Frees the state, once all works are released. May be NULL. */
    void (*close)(void *state);
    /* Starts a call. If it is done on return, or has failed, leave `*work` NULL. */
    tn_status (*start)(void *state, const tn_collective *call, void **work);

    /* These three may be NULL together, if `start` never makes a work. */
    /* Blocks until the work ends, or on a GPU makes the current stream wait for it. It is called once for each. */
    tn_status (*wait)(void *state, void *work);
    /* Whether the work has ended, well or badly. */
    bool (*is_completed)(void *state, void *work);
    /* Frees a work that has been waited for. */
    void (*release)(void *state, void *work);

    /* Makes pending works fail soon, and those of peers too if it can. It is called at most once, perhaps while
       another thread is in a callback. May be NULL. */
    void (*abort)(void *state);
    /* The tensors that it takes. With TN_DEVICE_CPU, those on a GPU are copied through the host. */
    tn_device_type device_type;
    int32_t reserved; /* 0 */
} tn_collective_backend;

/* Copies the table and its name, and keeps them as long as the process lives. A name can be registered only once.
   `data` is for `open`, and `destroy(data)` is called only if this call fails. */
TN_API tn_status tn_register_collective_backend(const tn_collective_backend *backend, void *data,
                                                tn_destructor destroy);

#endif
