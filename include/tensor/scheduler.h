/* Schedules for an optimizer's learning rates. */
#ifndef TENSOR_SCHEDULER_H
#define TENSOR_SCHEDULER_H

#include <tensor/optim.h>

typedef struct tn_scheduler tn_scheduler;

/* ---- Schedules. Each step works from the present rates, so schedules chain as PyTorch's do. ---- */

/* Multiplies the rate by `gamma` every `step_size` steps. */
TN_API tn_scheduler *tn_step_lr(tn_optimizer *optimizer, int64_t step_size, double gamma);
/* Follows half a cosine from the starting rate down to `eta_min` in `t_max` steps, and then back up. */
TN_API tn_scheduler *tn_cosine_annealing_lr(tn_optimizer *optimizer, int64_t t_max, double eta_min);
/* Call it after tn_optimizer_step. */
TN_API tn_status tn_scheduler_step(tn_scheduler *scheduler);

#endif
