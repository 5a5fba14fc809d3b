/* Learning-rate schedules. Each rule works from a group's present rate, so several can act on one optimizer. */
#include "core/heap.h"
#include "optim/optimizer.h"

#include <inttypes.h>
#include <math.h>

struct rates {
    double lr, initial_lr;
};

struct schedule {
    /* The group's rate at `step`, which is 1 or more, given its rate at the step before. */
    double (*rule)(const struct schedule *schedule, struct rates group, int64_t step);
    int64_t period;
    double factor, floor;
};

struct scheduler {
    struct object object;
    struct optimizer *optimizer;
    struct schedule schedule;
    int64_t step;
};

/* ---- The scheduler ---- */

static void note_initial_rates(tn_optimizer *optimizer) {
    for (int64_t i = 0; i < tn_optimizer_group_count(optimizer); i++)
        if (!tn_optimizer_has_option(optimizer, i, "initial_lr"))
            tn_optimizer_set_option(optimizer, i, "initial_lr", tn_optimizer_get_lr(optimizer, i));
}

static void scheduler_destroy(struct object *object) {
    struct scheduler *scheduler = (struct scheduler *)object;
    object_release(scheduler->optimizer);
    free(scheduler);
}

static tn_scheduler *scheduler_new(tn_optimizer *handle, struct schedule schedule, const char *caller) {
    struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, caller);
    struct scheduler *scheduler = optimizer ? heap_alloc(sizeof *scheduler) : NULL;
    if (!scheduler)
        return NULL;
    *scheduler = (struct scheduler){.optimizer = object_retain(optimizer), .schedule = schedule};
    object_init(&scheduler->object, KIND_SCHEDULER, scheduler_destroy);
    note_initial_rates(handle);
    return handle_new(scheduler);
}

tn_status tn_scheduler_step(tn_scheduler *handle) {
    struct scheduler *scheduler = handle_use(handle, KIND_SCHEDULER, "scheduler_step");
    if (!scheduler)
        return pending_error();
    const struct schedule *schedule = &scheduler->schedule;
    /* Groups may have been added since the last step. */
    tn_optimizer *optimizer = handle_share(scheduler->optimizer);
    note_initial_rates(optimizer);
    for (int64_t i = 0; i < scheduler->optimizer->group_count; i++) {
        struct rates group = {tn_optimizer_get_lr(optimizer, i), tn_optimizer_get_option(optimizer, i, "initial_lr")};
        tn_optimizer_set_lr(optimizer, i, schedule->rule(schedule, group, scheduler->step + 1));
    }
    tn_free(optimizer);
    if (!pending_error())
        scheduler->step++;
    return pending_error();
}

/* ---- The rules ---- */

static void check_period(int64_t period, const char *name, const char *caller) {
    if (period < 1)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` must be at least 1, but is %" PRId64, caller, name, period);
}

static double step_rule(const struct schedule *schedule, struct rates group, int64_t step) {
    return step % schedule->period == 0 ? group.lr * schedule->factor : group.lr;
}

tn_scheduler *tn_step_lr(tn_optimizer *optimizer, int64_t step_size, double gamma) {
    check_period(step_size, "step_size", "step_lr");
    range_check(&not_negative, "gamma", gamma, "step_lr");
    return scheduler_new(optimizer, (struct schedule){step_rule, step_size, .factor = gamma}, "step_lr");
}

/* From 1 at step 0 down to 0 after one period, and back. */
static double cosine_height(int64_t step, int64_t period) {
    return (1 + cos(M_PI * (double)step / (double)period)) / 2;
}

static double cosine_rule(const struct schedule *schedule, struct rates group, int64_t step) {
    int64_t period = schedule->period;
    /* No ratio leads up from the floor, so the climb starts from the initial rate. */
    if ((step - 1) % period == 0 && (step - 1) / period % 2 == 1)
        return group.lr + (group.initial_lr - schedule->floor) * (1 - cosine_height(1, period));
    double ratio = cosine_height(step, period) / cosine_height(step - 1, period);
    return schedule->floor + (group.lr - schedule->floor) * ratio;
}

tn_scheduler *tn_cosine_annealing_lr(tn_optimizer *optimizer, int64_t t_max, double eta_min) {
    const char *caller = "cosine_annealing_lr";
    check_period(t_max, "t_max", caller);
    range_check(&not_negative, "eta_min", eta_min, caller);
    return scheduler_new(optimizer, (struct schedule){cosine_rule, t_max, .floor = eta_min}, caller);
}
