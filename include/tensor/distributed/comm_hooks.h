/* Communication hooks, which replace DDP's all-reduce of each bucket of gradients. This one does what DDP does itself:

       static void average(tn_grad_bucket *bucket, void *data) {
           tn_tensor *buffer = tn_grad_bucket_buffer(bucket);
           tn_div_(buffer, tn_int(tn_grad_bucket_divisor(bucket)));
           tn_work *work = tn_all_reduce_async(buffer, TN_COLLECTIVE_SUM, tn_grad_bucket_group(bucket));
           tn_grad_bucket_then(bucket, work, NULL);
       } */
#ifndef TENSOR_DISTRIBUTED_COMM_HOOKS_H
#define TENSOR_DISTRIBUTED_COMM_HOOKS_H

#include <tensor/amp.h>
#include <tensor/distributed/ddp.h>

/* It lasts for one callback, and is not a handle. */
typedef struct tn_grad_bucket tn_grad_bucket;

/* Gets this rank's gradients, not yet divided, and replaces them in place with what the optimizer is to see. Buckets
   come in the same order on all ranks. It runs in a scope of its own, with grad mode off, and fails by recording an
   error. */
typedef void (*tn_comm_hook)(tn_grad_bucket *bucket, void *data);

/* Replaces any earlier hook, between steps; NULL restores the default. `destroy(data)` is called when the hook goes, or
   at once if this call fails. `data` must not hold a handle to `ddp`, which would never be freed. */
TN_API tn_status tn_ddp_register_comm_hook(tn_module *ddp, tn_comm_hook hook, void *data, tn_destructor destroy);

/* ---- Buckets. They are dealt anew after the first step, so keep any state by a parameter's name. ---- */

TN_API int64_t tn_grad_bucket_index(const tn_grad_bucket *bucket);
TN_API bool tn_grad_bucket_is_last(const tn_grad_bucket *bucket);
/* A vector of all the bucket's gradients, which have one dtype and device. */
TN_API tn_tensor *tn_grad_bucket_buffer(const tn_grad_bucket *bucket);
/* Views of the buffer, and the parameters whose shapes and strides they have. Both are named as in the inner module. */
TN_API tn_list *tn_grad_bucket_gradients(const tn_grad_bucket *bucket);
TN_API tn_list *tn_grad_bucket_parameters(const tn_grad_bucket *bucket);
TN_API tn_process_group *tn_grad_bucket_group(const tn_grad_bucket *bucket);
/* What turns the sum over the ranks into the average: the world size, unless a join says otherwise. */
TN_API int tn_grad_bucket_divisor(const tn_grad_bucket *bucket);

/* Lets the backward pass go on while `work` runs. At the end of the pass, DDP waits for it, and then calls `next` with
   the hook's data. Either may be NULL. Each callback may call this once, so `next` can start another round. A round
   runs for all buckets, in order, before the following one. */
TN_API tn_status tn_grad_bucket_then(tn_grad_bucket *bucket, tn_work *work, tn_comm_hook next);
/* A list in which a hook leaves tensors for its later rounds. It is empty at the start of each step. */
TN_API tn_list *tn_grad_bucket_scratch(tn_grad_bucket *bucket);

/* ---- Ready-made hooks. An overflow on one rank reaches all, so that their gradient scalers skip the same step. ----
 */

/* These three ignore `data`, and your own hook may end by calling one. The last two send 16-bit numbers. */
TN_API void tn_allreduce_hook(tn_grad_bucket *bucket, void *data);
TN_API void tn_fp16_compress_hook(tn_grad_bucket *bucket, void *data);
TN_API void tn_bf16_compress_hook(tn_grad_bucket *bucket, void *data);

typedef struct tn_power_sgd_options {
    size_t size;
    int64_t matrix_approximation_rank; /* 1 */
    int64_t start_iteration;           /* 1000: the steps before that are not compressed */
    double min_compression_rate;       /* 2: a gradient that would not shrink by more than this is sent whole */
    uint64_t seed;                     /* 0; the same on all ranks */
    tn_scaler *scaler;       /* NULL; or the gradient scaler, without which a change of scale spoils the feedback */
    bool use_error_feedback; /* true: what one step leaves out is added to the next */
    bool warm_start;         /* true: each step refines the factors of the one before */
    uint8_t reserved[6];
} tn_power_sgd_options;

TN_API void tn_power_sgd_options_init(tn_power_sgd_options *options, size_t size);
static inline tn_power_sgd_options tn_power_sgd_defaults(void) {
    tn_power_sgd_options options;
    tn_power_sgd_options_init(&options, sizeof options);
    return options;
}

/* Registers PowerSGD, which sends a gradient of n rows and m other elements as two thin factors, of (n + m) * rank
   numbers. Vectors, complex gradients, and those of parameters that are frozen now are sent whole. A step with an
   infinite or NaN gradient leaves the feedback and the factors as they were.

   It returns the hook's own state, which you may ignore. To resume exactly, each rank saves it as a part of its
   tn_training_state. */
TN_API tn_list *tn_ddp_register_power_sgd_hook(tn_module *ddp, const tn_power_sgd_options *options);

#endif
