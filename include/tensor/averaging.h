/* Running averages of a model's weights: stochastic weight averaging (SWA), and exponential moving averages (EMA).

       tn_average *ema = tn_ema_model(model, 0.999, NULL);
       for (...) {
           train_step();
           tn_average_update_parameters(ema, model);
       }
       evaluate(tn_average_module(ema)); */
#ifndef TENSOR_AVERAGING_H
#define TENSOR_AVERAGING_H

#include <tensor/data.h>
#include <tensor/nn.h>
#include <tensor/scheduler.h>

typedef struct tn_average tn_average;

/* ---- Making an average. It lives in a module of its own. `options` may be NULL. ---- */

typedef struct tn_average_options {
    size_t size;
    bool use_buffers; /* false: an update copies the model's buffers; with true, it averages them too */
    bool clone;       /* true: the module is a tn_module_clone of `model`; with false it is `model`, a twin you built */
    uint8_t reserved[6];
} tn_average_options;

TN_API void tn_average_options_init(tn_average_options *options, size_t size);
static inline tn_average_options tn_average_defaults(void) {
    tn_average_options options;
    tn_average_options_init(&options, sizeof options);
    return options;
}

/* Gives every update the same weight. */
TN_API tn_average *tn_swa_model(tn_module *model, const tn_average_options *options);
/* average = decay * average + (1 - decay) * model, for a decay in [0, 1]. */
TN_API tn_average *tn_ema_model(tn_module *model, double decay, const tn_average_options *options);

/* Returns the next value of `averaged`, which holds `n_averaged` updates, at least 1. `current` is the model's tensor,
   on the same device and in the same dtype. It runs in a scope of its own with grad mode off, writes to neither, and
   returns NULL once it has recorded an error. */
typedef tn_tensor *(*tn_average_function)(tn_tensor *averaged, tn_tensor *current, int64_t n_averaged, void *data);
/* `destroy(data)` is called when the average goes, or at once if it cannot be made. */
TN_API tn_average *tn_averaged_model(tn_module *model, tn_average_function function, void *data, tn_destructor destroy,
                                     const tn_average_options *options);

/* ---- Using one ---- */

/* Takes the model's present weights into the average; the first update copies them. Its parameters and buffers must
   have the names and shapes of the average's, or nothing changes. If your function or a conversion fails, the tensors
   before that one stay updated. With both modules on one GPU it does not wait. It is an error while a CUDA graph is
   being captured: call it between replays. */
TN_API tn_status tn_average_update_parameters(tn_average *average, tn_module *model);
/* The module that holds the average, to run or to save. It may be moved to another device or dtype. Keep it in float32
   beside a 16-bit model, or rounding swallows the updates. */
TN_API tn_module *tn_average_module(tn_average *average);
/* The number of updates so far. */
TN_API int64_t tn_average_update_count(tn_average *average);

/* Under PyTorch's names: "n_averaged", and the module's state dict after "module.", which shares its memory. */
TN_API tn_list *tn_average_state_dict(tn_average *average);
/* A failure names the entries at fault, and changes nothing. */
TN_API tn_status tn_average_load_state_dict(tn_average *average, tn_list *state);

/* ---- The schedule for SWA ---- */

typedef struct tn_swa_lr_options {
    size_t size;
    int64_t anneal_epochs; /* 10 */
    const double *swa_lrs; /* NULL, or a rate for each of `group_count` groups */
    int64_t group_count;
    tn_anneal_strategy anneal_strategy; /* TN_ANNEAL_COS */
    uint8_t reserved[4];
} tn_swa_lr_options;

TN_API void tn_swa_lr_options_init(tn_swa_lr_options *options, size_t size);
static inline tn_swa_lr_options tn_swa_lr_defaults(void) {
    tn_swa_lr_options options;
    tn_swa_lr_options_init(&options, sizeof options);
    return options;
}

/* Takes the present rate to `swa_lr` in `anneal_epochs` steps, and holds it there. <tensor/scheduler.h> applies. */
TN_API tn_scheduler *tn_swa_lr(tn_optimizer *optimizer, double swa_lr, const tn_swa_lr_options *options);

/* ---- Batch-norm statistics, which do not fit weights that have been averaged ----

   These reset the running statistics of every batch-norm layer, and run the model in training mode and without
   gradients, so that each batch counts the same. Modes and momenta are put back; after a failure, so are the
   statistics. A model without such layers is not run. */

/* Runs the first tensor of each batch of a whole epoch, moved to the device of the statistics. A loader that is in the
   middle of an epoch starts it again. It is an error if there are no batches. */
TN_API tn_status tn_update_bn(tn_loader *loader, tn_module *model);
/* For any other way to feed a model. `run` is called once, in a scope of its own, and fails by recording an error. */
typedef void (*tn_model_runner)(tn_module *model, void *data);
TN_API tn_status tn_update_bn_with(tn_module *model, tn_model_runner run, void *data);

#endif
