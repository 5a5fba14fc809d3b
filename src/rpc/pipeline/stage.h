/* One stage's share of one batch, which lives on the stage's worker as the value of a reference.

   A micro-batch goes to a stage as a call, and comes back as the answer: the gradients of its inputs and its loss, or
   without training the last stage's outputs. So a stage refers only to the next, and a failure finds its way back. */
#ifndef RPC_PIPELINE_STAGE_H
#define RPC_PIPELINE_STAGE_H

#include "rpc/training/training.h"

#include <pthread.h>

/* The arguments of tensor.pipeline.open. The last three are there only for the last stage, when it trains. */
enum {
    OPEN_MODULE,
    OPEN_MODULE_MODE,
    OPEN_NEXT,
    OPEN_TRAINS,
    OPEN_CHECKPOINT,
    OPEN_MEAN_LOSS,
    OPEN_TIMEOUT,
    OPEN_ROWS,
    OPEN_COUNT,
    OPEN_LEAD,
    OPEN_LOSS,
    OPEN_LOSS_MODE,
    OPEN_TARGETS
};

/* The handles are kept, and NULL until they are known. */
struct microbatch {
    tn_list *inputs;
    tn_future *answer;
    tn_rpc_values *returned; /* the next stage's answer */
    tn_list *outputs;        /* on the last stage, when it trains, the loss */
};

struct stage {
    tn_module *module, *loss;
    tn_list *targets;
    tn_rref *next;            /* NULL for the last stage */
    tn_grad_table *gradients; /* NULL unless it trains */
    int64_t context;
    tn_rpc_call_options call;
    bool checkpoint, mean_loss;
    int64_t rows, count;
    int64_t lead; /* how far its forward passes may be ahead of its backward ones: all that a schedule decides */

    pthread_mutex_t lock; /* guards the rest, apart from the micro-batch that a busy stage is working on */
    bool busy;
    int64_t forwards, backwards; /* so far */
    tn_saved_error failure;
    struct microbatch microbatches[];
};

void pipeline_install(tn_rpc *rpc);

/* ---- passes.c ---- */

/* Part `index` of `count` of a batch. */
tn_list *microbatch_of(tn_list *batch, int64_t rows, int64_t index, int64_t count);
/* Sets the micro-batch's outputs. */
void stage_forward(struct stage *stage, int64_t index);
/* Gives its answer. */
tn_rpc_values *stage_backward(struct stage *stage, int64_t index);

#endif
