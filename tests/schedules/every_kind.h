/* A scheduler of every kind. */
#ifndef TESTS_SCHEDULES_EVERY_KIND_H
#define TESTS_SCHEDULES_EVERY_KIND_H

#include "schedules/rates.h"

enum { PLATEAU = 0, SCHEDULER_KINDS = 16 };

/* `n` is 2 or more, and every setting that depends on it is saved. */
static inline tn_scheduler *scheduler_of_kind(int kind, tn_optimizer *optimizer, int64_t n) {
    double share = 1 / (double)n;
    tn_reduce_lr_on_plateau_options plateau = {.size = sizeof plateau, .factor = share, .patience = n, .cooldown = 1};
    tn_cyclic_lr_options cyclic = tn_cyclic_lr_defaults();
    cyclic.step_size_up = n;
    switch (kind) {
    case PLATEAU:
        return tn_reduce_lr_on_plateau(optimizer, &plateau);
    case 1:
        return tn_lambda_lr(optimizer, reciprocal, NULL, NULL);
    case 2:
        return tn_multiplicative_lr(optimizer, reciprocal, NULL, NULL);
    case 3:
        return tn_step_lr(optimizer, n, share);
    case 4:
        return tn_multi_step_lr(optimizer, STEPS(7, 2, 4, 5), n < 4 ? n : 4, share);
    case 5:
        return tn_constant_lr(optimizer, share, 3 * n);
    case 6:
        return tn_linear_lr(optimizer, share, 1, 3 * n);
    case 7:
        return tn_exponential_lr(optimizer, share);
    case 8:
        return tn_polynomial_lr(optimizer, 4 * n, share);
    case 9:
        return tn_cosine_annealing_lr(optimizer, 2 * n, share / 8);
    case 10:
        return tn_cosine_annealing_warm_restarts(optimizer, n, n, share / 8);
    case 11:
        return tn_cyclic_lr(optimizer, share, 1, &cyclic);
    case 12:
        return tn_one_cycle_lr(optimizer, share, 10 * n, NULL);
    case 13:
        return tn_swa_lr(optimizer, share, NULL);
    default:
        break;
    }
    tn_scheduler *first = tn_linear_lr(optimizer, share, 1, n);
    tn_scheduler *parts[] = {first, tn_cyclic_lr(optimizer, share, 1, &cyclic)};
    return kind == 14 ? tn_sequential_lr(optimizer, parts, STEPS(3 * n), 2) : tn_chained_scheduler(parts, 2);
}

static inline void step_kind(int kind, tn_scheduler *scheduler, int steps) {
    for (int step = 0; step < steps; step++) {
        if (kind == PLATEAU)
            tn_scheduler_step_metric(scheduler, 1);
        else
            tn_scheduler_step(scheduler);
    }
}

#endif
