/* Fully sharded data parallel: each rank holds 1/N of a model's parameters, gradients and optimizer state.

       tn_fsdp_options options = tn_fsdp_defaults();
       options.unit_type = "GPT2Block";
       tn_fully_shard(model, world, &options);
       tn_optimizer *optimizer = tn_adamw(tn_module_parameters(model), NULL);

   The model is divided into units. A unit's parameters are gathered from all ranks just before it runs, forward or
   backward, and are freed afterwards; its gradients are averaged and divided in turn. So every rank must run the same
   units in the same order, in evaluation too, and on one thread at a time. A pass that fails aborts the group.

   Outside a pass, the model's parameters are shards: of R rows, each rank has the next ceil(R / N), or what is left.
   A 0-d parameter is whole on every rank. An optimizer must treat elements separately, which all but Adafactor, Muon
   and L-BFGS do. docs/distributed/sharding.md is the manual. */
#ifndef TENSOR_DISTRIBUTED_FSDP_H
#define TENSOR_DISTRIBUTED_FSDP_H

#include <tensor/amp.h>
#include <tensor/distributed/group.h>
#include <tensor/nn.h>

typedef struct tn_fsdp_options {
    size_t size;

    /* The model is a unit, and so is each module that any of these chooses. A parameter belongs to the innermost unit
       that holds all the places where it is registered. */
    const char *unit_type;   /* NULL; or a tn_module_type */
    tn_module *const *units; /* NULL; or `unit_count` modules of the tree */
    int64_t unit_count;
    int64_t min_num_params; /* TN_NONE; or the elements that a module must have, outside the units within it */

    tn_device device; /* where the model runs; the default, the meta device, means where its first parameter is */
    tn_dtype
        param_dtype; /* TN_DTYPE_AUTO; or the dtype that parameters are gathered and used in. Shards keep theirs. */
    tn_dtype reduce_dtype;      /* TN_DTYPE_AUTO; or the dtype that gradients are averaged in, in place of their own */
    bool cast_forward_inputs;   /* true: a unit's real inputs take the `param_dtype` */
    bool reshard_after_forward; /* true; with false, parameters stay for the backward pass, as the model's own always
                                   do, which saves a gather and costs their memory */
    bool forward_prefetch;      /* true: while a unit runs, the one that followed it last time is gathered */
    bool backward_prefetch;     /* true: the same for the next unit of a backward pass */
    bool cpu_offload; /* false; with true, shards and their gradients, and so the optimizer, stay on the CPU */
    bool init_sync;   /* true: every rank starts from the parameters and buffers of rank 0 */
    uint8_t reserved[2];
} tn_fsdp_options;

TN_API void tn_fsdp_options_init(tn_fsdp_options *options, size_t size);
static inline tn_fsdp_options tn_fsdp_defaults(void) {
    tn_fsdp_options options;
    tn_fsdp_options_init(&options, sizeof options);
    return options;
}

/* Shards the model in place, for good. Every rank calls it; if their models or options differ, all get an error and
   nothing changes. The shards are new tensors, so make optimizers afterwards. Parameters must be real.

   A tensor on the meta device counts as zeros, so a model that no device can hold is made there, sharded and then
   loaded. Buffers move to `device`, and are from then on each rank's own. The model gains the buffer "fsdp_shard", by
   which it refuses to run on shards that another rank saved. */
TN_API tn_status tn_fully_shard(tn_module *model, tn_process_group *group, const tn_fsdp_options *options);
/* The shape of the parameter that this is a shard of. */
TN_API tn_dims tn_fsdp_full_shape(tn_tensor *shard);

/* ---- Gradients ---- */

/* Gradients accumulate in their shards, as usual. With false, the backward passes that follow send none: each rank adds
   them up whole, out of reach of tn_optimizer_zero_grad, until a pass with true. That trades memory for traffic. */
TN_API tn_status tn_fsdp_set_gradient_sync(tn_module *model, bool sync);

/* tn_clip_grad_norm_ over all ranks' shards. Every rank calls it, and gets the norm from before. `norm_type` is above
   0, and may be INFINITY. */
TN_API tn_tensor *tn_fsdp_clip_grad_norm_(tn_list *shards, double max_norm, double norm_type);

/* A tn_grad_scaler for sharded gradients: an overflow on any rank skips the step on all. Unscaling, which its step also
   does, is a collective call. */
TN_API tn_scaler *tn_sharded_grad_scaler(tn_device device, tn_process_group *group, const tn_scaler_options *options);

/* ---- State dicts as a plain model and optimizer have them. <tensor/distributed/resume.h> saves whole runs. ---- */

/* Every rank calls these. `destination` gets the state dict, on the CPU, and the others an empty list. */
TN_API tn_list *tn_fsdp_full_state_dict(tn_module *model, int destination);
TN_API tn_list *tn_fsdp_full_optimizer_state_dict(tn_optimizer *optimizer, int destination);

/* Each rank loads its own rows of `state`, and reads no others, so a file that tn_load has mapped need not fit in
   memory. Nothing is sent. A failure changes nothing. */
TN_API tn_status tn_fsdp_load_full_state_dict(tn_module *model, tn_list *state);
TN_API tn_status tn_fsdp_load_full_optimizer_state_dict(tn_optimizer *optimizer, tn_list *state);

#endif
