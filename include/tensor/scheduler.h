/* Schedules for an optimizer's learning rates, with PyTorch's names and values.

   Making a scheduler sets the rates of step 0, and each tn_scheduler_step sets those of the next. Every group of the
   optimizer is scheduled, also one that is added later. A group's base rate is its option "initial_lr", which the first
   scheduler to see the group sets to its rate.

   A scheduler keeps its optimizer alive. A call that fails changes neither of them. While a CUDA graph is being
   captured, it is an error to make, step or load a scheduler: do that between replays. Rates and factors are finite and
   not negative. Arrays are copied, and `options` may be NULL. */
#ifndef TENSOR_SCHEDULER_H
#define TENSOR_SCHEDULER_H

#include <tensor/optim.h>

typedef struct tn_scheduler tn_scheduler;

/* ---- Schedules that work from the present rate, so that several on one optimizer compound ---- */

/* Multiplies the rate by `gamma` every `step_size` steps. */
TN_API tn_scheduler *tn_step_lr(tn_optimizer *optimizer, int64_t step_size, double gamma);
/* Multiplies it by `gamma` at each of `count` steps, which may come in any order and may repeat. */
TN_API tn_scheduler *tn_multi_step_lr(tn_optimizer *optimizer, const int64_t *milestones, int64_t count, double gamma);
/* Multiplies it by `gamma` at every step. */
TN_API tn_scheduler *tn_exponential_lr(tn_optimizer *optimizer, double gamma);
/* Scales it by `factor`, which is at most 1, for the first `total_iters` steps. */
TN_API tn_scheduler *tn_constant_lr(tn_optimizer *optimizer, double factor, int64_t total_iters);
/* Scales it by a factor that goes from `start_factor`, in (0, 1], to `end_factor`, in [0, 1], in `total_iters` steps.
 */
TN_API tn_scheduler *tn_linear_lr(tn_optimizer *optimizer, double start_factor, double end_factor, int64_t total_iters);
/* Scales it by (1 - step / total_iters) ^ power, and stays where that ends. */
TN_API tn_scheduler *tn_polynomial_lr(tn_optimizer *optimizer, int64_t total_iters, double power);
/* Follows half a cosine down to `eta_min` in `t_max` steps, and then back up. */
TN_API tn_scheduler *tn_cosine_annealing_lr(tn_optimizer *optimizer, int64_t t_max, double eta_min);

/* ---- Schedules from your own function ----

   It runs in a scope of its own, may record an error, and must leave the scheduler and the optimizer alone. `data` is
   not part of the saved state. `destroy(data)` is called when the scheduler goes, or at once if it cannot be made. */

typedef double (*tn_lr_function)(int64_t step, int64_t group, void *data);

/* Sets the rate to the base rate times the function's value. */
TN_API tn_scheduler *tn_lambda_lr(tn_optimizer *optimizer, tn_lr_function function, void *data, tn_destructor destroy);
/* Multiplies the present rate by the function's value, from step 1 on. */
TN_API tn_scheduler *tn_multiplicative_lr(tn_optimizer *optimizer, tn_lr_function function, void *data,
                                          tn_destructor destroy);

/* ---- Cycles. These set the rate, whatever it was. ----

   With `cycle_momentum`, the optimizer's "beta1", or else its "momentum", falls as the rate rises; an optimizer with
   neither is an error. Where PyTorch takes a number or a list, the options have an array beside the number. It is NULL,
   or gives each group its own value; `group_count` is then its length, and must be the optimizer's. Groups that are
   added later take the number. */

/* Follows half a cosine from the base rate down to `eta_min` in `t_0` steps, and starts again. Each period is `t_mult`
   times as long as the last. */
TN_API tn_scheduler *tn_cosine_annealing_warm_restarts(tn_optimizer *optimizer, int64_t t_0, int64_t t_mult,
                                                       double eta_min);

typedef enum tn_cyclic_mode {
    TN_CYCLIC_TRIANGULAR = 0,  /* every cycle has the full height */
    TN_CYCLIC_TRIANGULAR2 = 1, /* each has half the height of the last */
    TN_CYCLIC_EXP_RANGE = 2    /* the height is scaled by gamma ^ step */
} tn_cyclic_mode;

/* The factor for the height of a cycle. Cycles count from 1, and steps from 0. */
typedef double (*tn_cyclic_scale_function)(int64_t cycle, int64_t step, void *data);

typedef struct tn_cyclic_lr_options {
    size_t size;
    int64_t step_size_up;   /* 2000 */
    int64_t step_size_down; /* TN_NONE, for the same as step_size_up */
    double gamma;           /* 1 */
    double base_momentum;   /* 0.8 */
    double max_momentum;    /* 0.9 */
    const double *base_lrs, *max_lrs, *base_momentums, *max_momentums;
    int64_t group_count;
    /* NULL; a function takes the place of `mode`, on the terms of a tn_lr_function. */
    tn_cyclic_scale_function scale_fn;
    void *scale_data;
    tn_destructor destroy_scale_data;
    tn_cyclic_mode mode; /* TN_CYCLIC_TRIANGULAR */
    bool cycle_momentum; /* true */
    uint8_t reserved[3];
} tn_cyclic_lr_options;

TN_API void tn_cyclic_lr_options_init(tn_cyclic_lr_options *options, size_t size);
static inline tn_cyclic_lr_options tn_cyclic_lr_defaults(void) {
    tn_cyclic_lr_options options;
    tn_cyclic_lr_options_init(&options, sizeof options);
    return options;
}

/* Goes in straight lines from `base_lr` up to `max_lr` and back, again and again. */
TN_API tn_scheduler *tn_cyclic_lr(tn_optimizer *optimizer, double base_lr, double max_lr,
                                  const tn_cyclic_lr_options *options);

typedef enum tn_anneal_strategy { TN_ANNEAL_COS = 0, TN_ANNEAL_LINEAR = 1 } tn_anneal_strategy;

typedef struct tn_one_cycle_lr_options {
    size_t size;
    double pct_start;        /* 0.3: the share of the steps in which the rate rises */
    double div_factor;       /* 25: the first rate is max_lr over this */
    double final_div_factor; /* 1e4: the last rate is the first over this */
    double base_momentum;    /* 0.85 */
    double max_momentum;     /* 0.95 */
    const double *max_lrs, *base_momentums, *max_momentums;
    int64_t group_count;
    tn_anneal_strategy anneal_strategy; /* TN_ANNEAL_COS */
    bool cycle_momentum;                /* true */
    bool three_phase; /* false; with true, the rate returns to the first as fast as it rose, and then falls on */
    uint8_t reserved[2];
} tn_one_cycle_lr_options;

TN_API void tn_one_cycle_lr_options_init(tn_one_cycle_lr_options *options, size_t size);
static inline tn_one_cycle_lr_options tn_one_cycle_lr_defaults(void) {
    tn_one_cycle_lr_options options;
    tn_one_cycle_lr_options_init(&options, sizeof options);
    return options;
}

/* Rises to `max_lr`, and falls to its last rate at step total_steps - 1. Its first rate becomes the base rate. It is an
   error to step it more than `total_steps` times. */
TN_API tn_scheduler *tn_one_cycle_lr(tn_optimizer *optimizer, double max_lr, int64_t total_steps,
                                     const tn_one_cycle_lr_options *options);

/* ---- A schedule that follows a metric ---- */

typedef struct tn_reduce_lr_on_plateau_options {
    size_t size;
    double factor;    /* 0.1; below 1 */
    int64_t patience; /* 10: this many steps without improvement are let pass */
    double threshold; /* 1e-4: an improvement beats the best metric by more than this share of it */
    int64_t cooldown; /* 0: this many steps after a reduction are not counted */
    double min_lr;    /* 0 */
    double eps;       /* 1e-8: a reduction must be larger than this to be made */
    const double *min_lrs;
    int64_t group_count;
    bool maximize;           /* false; true is PyTorch's mode="max" */
    bool absolute_threshold; /* false; true is PyTorch's threshold_mode="abs" */
    uint8_t reserved[6];
} tn_reduce_lr_on_plateau_options;

TN_API void tn_reduce_lr_on_plateau_options_init(tn_reduce_lr_on_plateau_options *options, size_t size);
static inline tn_reduce_lr_on_plateau_options tn_reduce_lr_on_plateau_defaults(void) {
    tn_reduce_lr_on_plateau_options options;
    tn_reduce_lr_on_plateau_options_init(&options, sizeof options);
    return options;
}

/* Multiplies the present rate by `factor` once the metric has stopped improving. Step it with tn_scheduler_step_metric.
 */
TN_API tn_scheduler *tn_reduce_lr_on_plateau(tn_optimizer *optimizer, const tn_reduce_lr_on_plateau_options *options);

/* ---- Schedules made of `count` others ----

   The parts are schedulers of one optimizer that follow no metric. From then on, step and save only the whole. It can
   be nested 16 deep, and hold 4096 schedulers in all. */

/* Goes back to the base rates and runs the first part. Part i + 1 takes over, from its own step 0, at step
   milestones[i]; there are count - 1 of those, in order. A multiplicative or SWA schedule then goes on from the present
   rate, and any other starts from the base rate. */
TN_API tn_scheduler *tn_sequential_lr(tn_optimizer *optimizer, tn_scheduler *const *schedulers,
                                      const int64_t *milestones, int64_t count);
/* Steps all its parts, in order. */
TN_API tn_scheduler *tn_chained_scheduler(tn_scheduler *const *schedulers, int64_t count);

/* ---- Using one ---- */

/* Call it after tn_optimizer_step. It never waits for a GPU. */
TN_API tn_status tn_scheduler_step(tn_scheduler *scheduler);
/* The step of tn_reduce_lr_on_plateau, and of no other. A NaN is no improvement. */
TN_API tn_status tn_scheduler_step_metric(tn_scheduler *scheduler, double metric);
/* Moves tn_cosine_annealing_warm_restarts, and no other, to any point from 0 to 2^53, such as epoch + batch / batches.
 */
TN_API tn_status tn_scheduler_step_to(tn_scheduler *scheduler, double epoch);

/* The step whose rates were set last: 0 at first. */
TN_API int64_t tn_scheduler_last_epoch(tn_scheduler *scheduler);
/* The group's present rate, as tn_optimizer_get_lr gives it. */
TN_API double tn_scheduler_get_last_lr(tn_scheduler *scheduler, int64_t group);

/* The settings, the position and the present rates, as new CPU tensors. docs/schedules.md lists the entries. */
TN_API tn_list *tn_scheduler_state_dict(tn_scheduler *scheduler);
/* Takes the state of a scheduler of the same kind, with as many groups. As in PyTorch, its settings replace those that
   this one was made with. It also gives the optimizer the saved rates, and any cycled momentum, so the two can be made
   and loaded in either order. A failure names the entries at fault. */
TN_API tn_status tn_scheduler_load_state_dict(tn_scheduler *scheduler, tn_list *state);

#endif
