/* Optimizers. Updates are PyTorch's, fused across parameters. */
#ifndef TENSOR_OPTIM_H
#define TENSOR_OPTIM_H

#include <tensor/base.h>

typedef struct tn_optimizer tn_optimizer;

/* ---- Making an optimizer. `parameters` are distinct leaves; `options` may be NULL. ---- */

typedef struct tn_sgd_options {
    size_t size;
    double lr;           /* 0.001 */
    double momentum;     /* 0 */
    double dampening;    /* 0 */
    double weight_decay; /* 0 */
    bool nesterov;       /* false; needs momentum, and no dampening */
    bool maximize;       /* false */
    uint8_t reserved[6];
} tn_sgd_options;

TN_API void tn_sgd_options_init(tn_sgd_options *options, size_t size);
static inline tn_sgd_options tn_sgd_defaults(void) {
    tn_sgd_options options;
    tn_sgd_options_init(&options, sizeof options);
    return options;
}

TN_API tn_optimizer *tn_sgd(tn_list *parameters, const tn_sgd_options *options);
/* Adds parameters with options of their own, as the next group. The first group is 0. */
TN_API tn_status tn_sgd_add_group(tn_optimizer *optimizer, tn_list *parameters, const tn_sgd_options *options);

typedef struct tn_adamw_options {
    size_t size;
    double lr;           /* 0.001 */
    double beta1;        /* 0.9 */
    double beta2;        /* 0.999 */
    double eps;          /* 1e-8 */
    double weight_decay; /* 0.01 */
    bool amsgrad;        /* false */
    bool maximize;       /* false */
    uint8_t reserved[6];
} tn_adamw_options;

TN_API void tn_adamw_options_init(tn_adamw_options *options, size_t size);
static inline tn_adamw_options tn_adamw_defaults(void) {
    tn_adamw_options options;
    tn_adamw_options_init(&options, sizeof options);
    return options;
}

TN_API tn_optimizer *tn_adamw(tn_list *parameters, const tn_adamw_options *options);
TN_API tn_status tn_adamw_add_group(tn_optimizer *optimizer, tn_list *parameters, const tn_adamw_options *options);

/* ---- Using one ---- */

/* Updates each parameter that has a gradient. It allocates all that it needs first, so running out of memory changes
   no parameter. It refuses the gradients of a failed backward pass. It never waits for a GPU.

   A parameter's state is made on its first update, and follows it to another device, dtype or memory format. Neither
   can happen while a CUDA graph is being captured, so take one step before that. */
TN_API tn_status tn_optimizer_step(tn_optimizer *optimizer);
/* Drops the gradients. */
TN_API tn_status tn_optimizer_zero_grad(tn_optimizer *optimizer);

TN_API int64_t tn_optimizer_group_count(tn_optimizer *optimizer);
TN_API double tn_optimizer_get_lr(tn_optimizer *optimizer, int64_t group);
/* A captured CUDA graph follows the change. It is an error during the capture itself. */
TN_API tn_status tn_optimizer_set_lr(tn_optimizer *optimizer, int64_t group, double lr);

#endif
