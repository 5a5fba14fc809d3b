/* Pipelines: a model in stages on several workers, which work on different parts of a batch at the same time.

       tn_pipeline *pipeline = tn_pipeline_new(stages, 2, loss_module, NULL);

       tn_scope step = tn_scope_begin();
       tn_rpc_autograd_begin(rpc);
       tn_tensor *loss = tn_pipeline_step(pipeline, TN_LIST(images), TN_LIST(labels));
       tn_rpc_optimizer_step(optimizer);
       tn_scope_end(step);

   A batch is cut into micro-batches along the first dimension of its tensors, whose sizes there must be equal. An item
   that is NULL or has no dimensions goes whole to each. The outputs of a stage go straight to the next, as its inputs.
   Batch norm sees one micro-batch at a time. Gradients do not cross calls that a stage makes itself. */
#ifndef TENSOR_RPC_PIPELINE_H
#define TENSOR_RPC_PIPELINE_H

#include <tensor/rpc/remote_module.h>

typedef struct tn_pipeline tn_pipeline;

#define TN_PIPELINE_MAX_MICROBATCHES 4096

/* Both give the same gradients. */
typedef enum tn_pipeline_schedule {
    /* One forward, one backward: a stage keeps the tapes of at most as many micro-batches as there are stages from it
       to the end. */
    TN_PIPELINE_1F1B = 0,
    /* A stage runs all its forward passes first, and keeps all their tapes. */
    TN_PIPELINE_GPIPE = 1
} tn_pipeline_schedule;

typedef struct tn_pipeline_options {
    size_t size;
    int64_t microbatches;          /* 4; a batch of fewer rows has one for each. Their sizes differ by at most 1. */
    double timeout;                /* 0, for the worker's; the seconds to open the stages, and then to run a batch */
    tn_pipeline_schedule schedule; /* TN_PIPELINE_1F1B */
    /* false; with true, a stage keeps only its inputs, and runs again for its backward pass, as under tn_checkpoint.
       What the second run writes to buffers, such as batch norm's statistics, is undone. */
    bool checkpoint;
    /* true: the loss is a mean over rows, so each micro-batch counts by its share of them. With false, it is a sum. */
    bool mean_loss;
    uint8_t reserved[2];
} tn_pipeline_options;

TN_API void tn_pipeline_options_init(tn_pipeline_options *options, size_t size);
static inline tn_pipeline_options tn_pipeline_defaults(void) {
    tn_pipeline_options options;
    tn_pipeline_options_init(&options, sizeof options);
    return options;
}

/* The stages are remote modules, and a worker may have several. `loss` is one on the last stage's worker, which takes
   that stage's outputs and then the targets, and gives one number. With NULL, the pipeline cannot train. */
TN_API tn_pipeline *tn_pipeline_new(tn_module *const *stages, int64_t count, tn_module *loss,
                                    const tn_pipeline_options *options);

/* Runs the forward and backward passes of a batch, adds the gradients to the current autograd context, and returns the
   loss. No input or target may require a gradient, and `targets` may be NULL. A failure on any stage stops them all,
   and counts as a failed pass of the context. */
TN_API tn_tensor *tn_pipeline_step(tn_pipeline *pipeline, tn_list *inputs, tn_list *targets);
/* Runs the stages with grad mode off, and joins the last one's outputs along their first dimension. */
TN_API tn_list *tn_pipeline_forward(tn_pipeline *pipeline, tn_list *inputs);

#endif
