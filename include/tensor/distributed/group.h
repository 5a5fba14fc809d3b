/* Process groups, and the collectives that they run: on Gloo for the CPU and on NCCL for GPUs.

       tn_process_group *world = tn_init_process_group(NULL);   // under torchrun or tensor-run
       tn_all_reduce(loss, TN_COLLECTIVE_AVG, world);

   Every rank of a group makes the same collective calls in the same order, and they run in that order. Ranks count
   within the group. Results are written in place, tensors may have any strides, and the tape records nothing; but a
   write raises the tensor's version, as an in-place op does.

   A peer that is lost, silent past the timeout, or making another call gives an error, and aborts the group: all its
   later calls fail at once. So does a collective that is called with an error pending or with bad arguments, so that
   its peers do not wait for it. */
#ifndef TENSOR_DISTRIBUTED_GROUP_H
#define TENSOR_DISTRIBUTED_GROUP_H

#include <tensor/distributed/store.h>

typedef struct tn_process_group tn_process_group;
typedef struct tn_work tn_work;

typedef struct tn_process_group_options {
    size_t size;
    const char *backend; /* NULL: "gloo" for tensors on the CPU and "nccl" for those on a GPU; or a back end's name */
    const char *init_method; /* NULL: "env://"; see tn_rendezvous */
    tn_store *store;         /* NULL; or a store to meet in, instead of `init_method` */
    double timeout;          /* 600 seconds, for meeting and for each collective */
    int rank, world_size;    /* -1: from the URL or the environment */
} tn_process_group_options;

TN_API void tn_process_group_options_init(tn_process_group_options *options, size_t size);
static inline tn_process_group_options tn_process_group_defaults(void) {
    tn_process_group_options options;
    tn_process_group_options_init(&options, sizeof options);
    return options;
}

/* Returns once all ranks have met. Freeing a group's last handle, and any works that were not waited for, finishes its
   queued work and closes it; with an error pending, that work is aborted instead. A forked child cannot use it. */
TN_API tn_process_group *tn_init_process_group(const tn_process_group_options *options);
/* A group of some of `parent`'s ranks, in the order given. Every rank of `parent` calls it, and those that are left out
   get NULL with no error. */
TN_API tn_process_group *tn_new_group(tn_process_group *parent, const int *ranks, int count);
TN_API int tn_get_rank(tn_process_group *group);
TN_API int tn_get_world_size(tn_process_group *group);
/* Fails the group's pending and later work, here and soon after on its peers. It works while an error is pending. */
TN_API tn_status tn_process_group_abort(tn_process_group *group);

/* ---- Collectives. Each has an _async form, whose tensors must be left alone until its work has been waited for. ----
 */

typedef enum tn_collective_op {
    TN_COLLECTIVE_SUM = 0, /* of bools, whether any is true */
    TN_COLLECTIVE_AVG = 1, /* not for integers; complex numbers take only these two */
    TN_COLLECTIVE_PRODUCT = 2,
    TN_COLLECTIVE_MIN = 3,
    TN_COLLECTIVE_MAX = 4,
    TN_COLLECTIVE_BAND = 5, /* the bitwise ones are for integers and bools */
    TN_COLLECTIVE_BOR = 6,
    TN_COLLECTIVE_BXOR = 7
} tn_collective_op;

/* On the CPU it blocks. On a GPU it makes the current stream wait, and the host goes on. It waits even while an error
   is pending, and may be called again. A work that is freed first still runs, but its results may not be written. */
TN_API tn_status tn_work_wait(tn_work *work);
/* Whether the work has ended, well or badly. It must still be waited for. */
TN_API bool tn_work_is_completed(tn_work *work);

/* Every rank gets the same bits. */
TN_API tn_status tn_all_reduce(tn_tensor *tensor, tn_collective_op op, tn_process_group *group);
TN_API tn_work *tn_all_reduce_async(tn_tensor *tensor, tn_collective_op op, tn_process_group *group);
TN_API tn_status tn_broadcast(tn_tensor *tensor, int source, tn_process_group *group);
TN_API tn_work *tn_broadcast_async(tn_tensor *tensor, int source, tn_process_group *group);
/* Only the tensor of `destination` changes. */
TN_API tn_status tn_reduce(tn_tensor *tensor, int destination, tn_collective_op op, tn_process_group *group);
TN_API tn_work *tn_reduce_async(tn_tensor *tensor, int destination, tn_collective_op op, tn_process_group *group);

/* In the next four, the larger tensor holds a part for each rank, in row-major order, and each part has as many
   elements as the smaller. The smaller may be this rank's own part of it. A rank that does not use the larger may pass
   NULL. */
TN_API tn_status tn_all_gather(tn_tensor *output, tn_tensor *input, tn_process_group *group);
TN_API tn_work *tn_all_gather_async(tn_tensor *output, tn_tensor *input, tn_process_group *group);
TN_API tn_status tn_reduce_scatter(tn_tensor *output, tn_tensor *input, tn_collective_op op, tn_process_group *group);
TN_API tn_work *tn_reduce_scatter_async(tn_tensor *output, tn_tensor *input, tn_collective_op op,
                                        tn_process_group *group);
/* tn_gather and tn_scatter are the indexing ops. */
TN_API tn_status tn_gather_to_rank(tn_tensor *output, tn_tensor *input, int destination, tn_process_group *group);
TN_API tn_work *tn_gather_to_rank_async(tn_tensor *output, tn_tensor *input, int destination, tn_process_group *group);
TN_API tn_status tn_scatter_from_rank(tn_tensor *output, tn_tensor *input, int source, tn_process_group *group);
TN_API tn_work *tn_scatter_from_rank_async(tn_tensor *output, tn_tensor *input, int source, tn_process_group *group);

/* Splits count rows of the first dimension, one count for each rank. NULL splits evenly. */
TN_API tn_status tn_all_to_all(tn_tensor *output, tn_tensor *input, const int64_t *output_splits,
                               const int64_t *input_splits, tn_process_group *group);
TN_API tn_work *tn_all_to_all_async(tn_tensor *output, tn_tensor *input, const int64_t *output_splits,
                                    const int64_t *input_splits, tn_process_group *group);
/* Blocks the host until every rank has called it. It runs on the device of the group's last collective, and so reports
   any failure of that one. */
TN_API tn_status tn_barrier(tn_process_group *group);
TN_API tn_work *tn_barrier_async(tn_process_group *group);

/* ---- Between two ranks ----

   Messages with one tag, which is 0 or more, arrive in order, and do not wait behind collectives. A send ends only once
   its peer receives. NCCL takes only tag 0, and blocks the first call between two ranks until both have made one. */

TN_API tn_status tn_send(tn_tensor *tensor, int destination, int tag, tn_process_group *group);
TN_API tn_work *tn_send_async(tn_tensor *tensor, int destination, int tag, tn_process_group *group);
TN_API tn_status tn_recv(tn_tensor *tensor, int source, int tag, tn_process_group *group);
TN_API tn_work *tn_recv_async(tn_tensor *tensor, int source, int tag, tn_process_group *group);

#endif
