/* Schedules that scale the present rate by the ratio of their curve's last two points, and so compound. */
#include "core/error.h"
#include "core/heap.h"
#include "schedules/scheduler.h"

#include <string.h>

/* ---- Steps ---- */

struct step {
    int64_t step_size;
    double gamma;
};

static void step_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct step *settings = scheduler->schedule.settings;
    if (point->step > 0 && point->step % settings->step_size == 0)
        rates->lr *= settings->gamma;
}

tn_scheduler *tn_step_lr(tn_optimizer *optimizer, int64_t step_size, double gamma) {
    static const struct field fields[] = {
        FIELD(step, step_size, RANGE_PERIOD), FIELD(step, gamma, RANGE_NOT_NEGATIVE), {0}};
    static const struct schedule_kind kind = {"step_lr", sizeof(struct step), fields, .rule = step_rule};
    return scheduler_new(optimizer, &(struct recipe){&kind, .settings = &(struct step){step_size, gamma}});
}

struct decay {
    double gamma;
};

static const struct field decay_fields[] = {FIELD(decay, gamma, RANGE_NOT_NEGATIVE), {0}};

static void multi_step_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct schedule *schedule = &scheduler->schedule;
    const struct decay *settings = schedule->settings;
    int64_t hits = milestones_reached(schedule, point->step) - milestones_reached(schedule, point->step - 1);
    rates->lr *= pow(settings->gamma, (double)hits);
}

static int compare_steps(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

tn_scheduler *tn_multi_step_lr(tn_optimizer *optimizer, const int64_t *milestones, int64_t count, double gamma) {
    static const struct schedule_kind kind = {"multi_step_lr", sizeof(struct decay), decay_fields,
                                              .has_milestones = true, .rule = multi_step_rule};
    check_value(&count, RANGE_COUNT, "", "count", kind.name);
    int64_t *sorted = NULL;
    if (count > 0 && require_pointer(milestones, kind.name, "milestones"))
        sorted = heap_zeroed((size_t)count, sizeof *sorted);
    if (sorted) {
        memcpy(sorted, milestones, (size_t)count * sizeof *sorted);
        qsort(sorted, (size_t)count, sizeof *sorted, compare_steps);
    }
    struct recipe recipe = {&kind, &(struct decay){gamma}, .milestones = sorted, .milestone_count = count};
    tn_scheduler *scheduler = scheduler_new(optimizer, &recipe);
    free(sorted);
    return scheduler;
}

static void exponential_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct decay *settings = scheduler->schedule.settings;
    if (point->step > 0)
        rates->lr *= settings->gamma;
}

tn_scheduler *tn_exponential_lr(tn_optimizer *optimizer, double gamma) {
    static const struct schedule_kind kind = {"exponential_lr", sizeof(struct decay), decay_fields,
                                              .rule = exponential_rule};
    return scheduler_new(optimizer, &(struct recipe){&kind, .settings = &(struct decay){gamma}});
}

/* ---- Warm-ups ---- */

struct constant {
    double factor;
    int64_t total_iters;
};

static void constant_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct constant *settings = scheduler->schedule.settings;
    if (settings->total_iters == 0)
        return;
    if (point->step == 0)
        rates->lr *= settings->factor;
    /* No ratio leads up from zero. */
    else if (point->step == settings->total_iters)
        rates->lr = settings->factor > 0 ? rates->lr * (1 / settings->factor) : point->values->base_lr;
}

tn_scheduler *tn_constant_lr(tn_optimizer *optimizer, double factor, int64_t total_iters) {
    static const struct field fields[] = {
        FIELD(constant, factor, RANGE_FRACTION), FIELD(constant, total_iters, RANGE_COUNT), {0}};
    static const struct schedule_kind kind = {"constant_lr", sizeof(struct constant), fields, .rule = constant_rule};
    return scheduler_new(optimizer, &(struct recipe){&kind, .settings = &(struct constant){factor, total_iters}});
}

struct linear {
    double start_factor, end_factor;
    int64_t total_iters;
};

/* The end is exact, so that a line down to zero does not round below it. */
static double linear_factor(const struct linear *settings, int64_t step) {
    if (step >= settings->total_iters)
        return settings->end_factor;
    double share = (double)step / (double)settings->total_iters;
    return settings->start_factor + (settings->end_factor - settings->start_factor) * share;
}

static void linear_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct linear *settings = scheduler->schedule.settings;
    if (point->step == 0)
        rates->lr *= linear_factor(settings, 0);
    else if (point->step <= settings->total_iters)
        rates->lr *= linear_factor(settings, point->step) / linear_factor(settings, point->step - 1);
}

tn_scheduler *tn_linear_lr(tn_optimizer *optimizer, double start_factor, double end_factor, int64_t total_iters) {
    static const struct field fields[] = {FIELD(linear, start_factor, RANGE_FRACTION_ABOVE_ZERO),
                                          FIELD(linear, end_factor, RANGE_FRACTION),
                                          FIELD(linear, total_iters, RANGE_COUNT),
                                          {0}};
    static const struct schedule_kind kind = {"linear_lr", sizeof(struct linear), fields, .rule = linear_rule};
    struct linear settings = {start_factor, end_factor, total_iters};
    return scheduler_new(optimizer, &(struct recipe){&kind, .settings = &settings});
}

/* ---- Curves ---- */

struct polynomial {
    int64_t total_iters;
    double power;
};

static void polynomial_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct polynomial *settings = scheduler->schedule.settings;
    double remaining = (double)(settings->total_iters - point->step);
    if (point->step > 0 && remaining >= 0)
        rates->lr *= pow(remaining / (remaining + 1), settings->power);
}

tn_scheduler *tn_polynomial_lr(tn_optimizer *optimizer, int64_t total_iters, double power) {
    static const struct field fields[] = {
        FIELD(polynomial, total_iters, RANGE_COUNT), FIELD(polynomial, power, RANGE_NOT_NEGATIVE), {0}};
    static const struct schedule_kind kind = {"polynomial_lr", sizeof(struct polynomial), fields,
                                              .rule = polynomial_rule};
    return scheduler_new(optimizer, &(struct recipe){&kind, .settings = &(struct polynomial){total_iters, power}});
}

struct cosine {
    int64_t t_max;
    double eta_min;
};

static void cosine_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct cosine *settings = scheduler->schedule.settings;
    if (point->step == 0)
        return;
    int64_t previous = point->step - 1;
    double period = (double)settings->t_max, above = rates->lr - settings->eta_min;
    /* No ratio leads up from the floor, so the climb starts from the base rate. */
    if (previous % settings->t_max == 0 && previous / settings->t_max % 2 == 1)
        rates->lr += (point->values->base_lr - settings->eta_min) * (1 - half_cosine(1 / period));
    else
        rates->lr = settings->eta_min +
                    above * (half_cosine((double)point->step / period) / half_cosine((double)previous / period));
}

tn_scheduler *tn_cosine_annealing_lr(tn_optimizer *optimizer, int64_t t_max, double eta_min) {
    static const struct field fields[] = {
        FIELD(cosine, t_max, RANGE_PERIOD), FIELD(cosine, eta_min, RANGE_NOT_NEGATIVE), {0}};
    static const struct schedule_kind kind = {"cosine_annealing_lr", sizeof(struct cosine), fields,
                                              .rule = cosine_rule};
    return scheduler_new(optimizer, &(struct recipe){&kind, .settings = &(struct cosine){t_max, eta_min}});
}
