/* Schedules that rise and fall: warm restarts, triangles, and one cycle. */
#include "core/options.h"
#include "schedules/scheduler.h"

#include <inttypes.h>

/* ---- Warm restarts ---- */

struct restarts {
    int64_t t_0, t_mult;
    double eta_min;
    double fraction; /* how far tn_scheduler_step_to went past a whole step */
};

static void restarts_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct restarts *settings = scheduler->schedule.settings;
    double elapsed = (double)point->step + settings->fraction, period = (double)settings->t_0;
    if (settings->t_mult == 1)
        elapsed = fmod(elapsed, period);
    while (elapsed >= period) {
        elapsed -= period;
        period *= (double)settings->t_mult;
    }
    rates->lr = settings->eta_min + (point->values->base_lr - settings->eta_min) * half_cosine(elapsed / period);
}

static const struct field restarts_fields[] = {FIELD(restarts, t_0, RANGE_PERIOD),
                                               FIELD(restarts, t_mult, RANGE_PERIOD),
                                               FIELD(restarts, eta_min, RANGE_NOT_NEGATIVE),
                                               FIELD(restarts, fraction, RANGE_FRACTION_BELOW_ONE),
                                               {0}};
static const struct schedule_kind restarts_kind = {"cosine_annealing_warm_restarts", sizeof(struct restarts),
                                                   restarts_fields, .rule = restarts_rule};

tn_scheduler *tn_cosine_annealing_warm_restarts(tn_optimizer *optimizer, int64_t t_0, int64_t t_mult, double eta_min) {
    struct restarts settings = {t_0, t_mult, eta_min, .fraction = 0};
    return scheduler_new(optimizer, &(struct recipe){&restarts_kind, .settings = &settings});
}

tn_status tn_scheduler_step_to(tn_scheduler *handle, double epoch) {
    const char *caller = "scheduler_step_to";
    struct scheduler *scheduler = handle_use(handle, KIND_SCHEDULER, caller);
    if (!scheduler)
        return pending_error();
    if (scheduler->kind != &restarts_kind)
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: tn_%s only goes a step at a time", caller, scheduler->kind->name);
    if (!(epoch >= 0 && epoch <= (double)LAST_STEP))
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: `epoch` must be from 0 to 2^53, but is %g", caller, epoch);
    if (!change_begin(scheduler, caller))
        return pending_error();
    struct restarts *settings = scheduler->schedule.settings;
    settings->fraction = epoch - floor(epoch);
    scheduler->schedule.last_epoch = (int64_t)epoch - 1;
    scheduler_move(scheduler, MOVE_ADVANCE, scheduler->rates);
    return change_commit(scheduler, caller);
}

/* ---- What triangles and one cycle share ---- */

/* A height of 0 is the bottom of a cycle, and 1 its top. */
static double momentum_at(const struct group_values *values, double height) {
    return values->max_momentum - (values->max_momentum - values->base_momentum) * height;
}

static const struct field cycle_group_fields[] = {FIELD(group_values, base_lr, RANGE_NOT_NEGATIVE),
                                                  FIELD(group_values, max_lr, RANGE_NOT_NEGATIVE),
                                                  FIELD(group_values, base_momentum, RANGE_NOT_NEGATIVE),
                                                  FIELD(group_values, max_momentum, RANGE_NOT_NEGATIVE),
                                                  {0}};

/* ---- Triangles ---- */

struct cyclic {
    int64_t step_size_up, step_size_down, mode;
    double gamma;
};

static double cyclic_scale(const struct scheduler *scheduler, int64_t cycle, int64_t step) {
    const struct cyclic *settings = scheduler->schedule.settings;
    if (scheduler->callback.function)
        return callback_value(&scheduler->callback, cycle, step);
    if (settings->mode == TN_CYCLIC_EXP_RANGE)
        return pow(settings->gamma, (double)step);
    return settings->mode == TN_CYCLIC_TRIANGULAR2 ? exp2((double)(1 - cycle)) : 1;
}

static void cyclic_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct cyclic *settings = scheduler->schedule.settings;
    const struct group_values *values = point->values;
    uint64_t up = (uint64_t)settings->step_size_up, down = (uint64_t)settings->step_size_down;
    uint64_t cycle = (uint64_t)point->step / (up + down) + 1, within = (uint64_t)point->step % (up + down);
    double height = within <= up ? (double)within / (double)up : (double)(up + down - within) / (double)down;
    height *= cyclic_scale(scheduler, (int64_t)cycle, point->step);
    rates->lr = values->base_lr + (values->max_lr - values->base_lr) * height;
    if (scheduler->cycles_momentum)
        rates->momentum = momentum_at(values, height);
}

static const struct field cyclic_fields[] = {FIELD(cyclic, step_size_up, RANGE_PERIOD),
                                             FIELD(cyclic, step_size_down, RANGE_COUNT),
                                             FIELD(cyclic, mode, RANGE_CYCLIC_MODE),
                                             FIELD(cyclic, gamma, RANGE_NOT_NEGATIVE),
                                             {0}};
static const struct schedule_kind cyclic_kind = {"cyclic_lr",        sizeof(struct cyclic), cyclic_fields,
                                                 cycle_group_fields, .own_base_rate = true, .rule = cyclic_rule};

static const tn_cyclic_lr_options cyclic_defaults = {
    .size = sizeof cyclic_defaults,
    .step_size_up = 2000,
    .step_size_down = TN_NONE,
    .gamma = 1,
    .base_momentum = 0.8,
    .max_momentum = 0.9,
    .cycle_momentum = true,
};

void tn_cyclic_lr_options_init(tn_cyclic_lr_options *options, size_t size) {
    options_write(options, size, &cyclic_defaults, sizeof cyclic_defaults);
}

tn_scheduler *tn_cyclic_lr(tn_optimizer *optimizer, double base_lr, double max_lr, const tn_cyclic_lr_options *given) {
    tn_cyclic_lr_options options = cyclic_defaults;
    options_read(&options, sizeof options, given, cyclic_kind.name);
    int64_t down = options.step_size_down == TN_NONE ? options.step_size_up : options.step_size_down;
    struct cyclic settings = {options.step_size_up, down, options.mode, options.gamma};
    struct group_values defaults = {.base_lr = base_lr,
                                    .max_lr = max_lr,
                                    .base_momentum = options.base_momentum,
                                    .max_momentum = options.max_momentum};
    struct column columns[] = {COLUMN(base_lr, options.base_lrs),
                               COLUMN(max_lr, options.max_lrs),
                               COLUMN(base_momentum, options.base_momentums),
                               COLUMN(max_momentum, options.max_momentums),
                               {0}};
    struct recipe recipe = {&cyclic_kind,
                            &settings,
                            &defaults,
                            columns,
                            options.group_count,
                            .cycles_momentum = options.cycle_momentum,
                            .callback = {options.scale_fn, options.scale_data, options.destroy_scale_data}};
    return scheduler_new(optimizer, &recipe);
}

/* ---- One cycle ---- */

struct one_cycle {
    int64_t total_steps, anneal_strategy, three_phase;
    double pct_start, div_factor, final_div_factor;
};

/* Where a phase ends. The next one starts there. */
struct corner {
    double step, lr, height;
};

static void one_cycle_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct one_cycle *settings = scheduler->schedule.settings;
    if (point->step > settings->total_steps) {
        tn_error_set(TN_ERROR_STATE, "scheduler_step: tn_one_cycle_lr has taken all of its %" PRId64 " steps",
                     settings->total_steps);
        return;
    }
    double step = (double)point->step, total = (double)settings->total_steps, top = settings->pct_start * total - 1;
    double first_lr = point->values->max_lr / settings->div_factor;
    struct corner from = {0, first_lr, 0}, to = {top, point->values->max_lr, 1};
    if (settings->three_phase && step > to.step) {
        from = to;
        to = (struct corner){2 * top, first_lr, 0};
    }
    if (step > to.step) {
        from = to;
        to = (struct corner){total - 1, first_lr / settings->final_div_factor, 0};
    }
    double share = to.step == from.step ? 1 : (step - from.step) / (to.step - from.step);
    double remaining = annealed(settings->anneal_strategy, share);
    rates->lr = to.lr + (from.lr - to.lr) * remaining;
    if (scheduler->cycles_momentum)
        rates->momentum = momentum_at(point->values, to.height + (from.height - to.height) * remaining);
    if (point->move == MOVE_START)
        rates->initial_lr = first_lr;
}

static const struct field one_cycle_fields[] = {FIELD(one_cycle, total_steps, RANGE_PERIOD),
                                                FIELD(one_cycle, anneal_strategy, RANGE_FLAG),
                                                FIELD(one_cycle, three_phase, RANGE_FLAG),
                                                FIELD(one_cycle, pct_start, RANGE_FRACTION),
                                                FIELD(one_cycle, div_factor, RANGE_POSITIVE),
                                                FIELD(one_cycle, final_div_factor, RANGE_POSITIVE),
                                                {0}};
static const struct schedule_kind one_cycle_kind = {"one_cycle_lr", sizeof(struct one_cycle), one_cycle_fields,
                                                    cycle_group_fields, .rule = one_cycle_rule};

static const tn_one_cycle_lr_options one_cycle_defaults = {
    .size = sizeof one_cycle_defaults,
    .pct_start = 0.3,
    .div_factor = 25,
    .final_div_factor = 1e4,
    .base_momentum = 0.85,
    .max_momentum = 0.95,
    .cycle_momentum = true,
};

void tn_one_cycle_lr_options_init(tn_one_cycle_lr_options *options, size_t size) {
    options_write(options, size, &one_cycle_defaults, sizeof one_cycle_defaults);
}

tn_scheduler *tn_one_cycle_lr(tn_optimizer *optimizer, double max_lr, int64_t total_steps,
                              const tn_one_cycle_lr_options *given) {
    tn_one_cycle_lr_options options = one_cycle_defaults;
    options_read(&options, sizeof options, given, one_cycle_kind.name);
    struct one_cycle settings = {total_steps,       options.anneal_strategy, options.three_phase,
                                 options.pct_start, options.div_factor,      options.final_div_factor};
    struct group_values defaults = {
        .max_lr = max_lr, .base_momentum = options.base_momentum, .max_momentum = options.max_momentum};
    struct column columns[] = {COLUMN(max_lr, options.max_lrs),
                               COLUMN(base_momentum, options.base_momentums),
                               COLUMN(max_momentum, options.max_momentums),
                               {0}};
    struct recipe recipe = {&one_cycle_kind, &settings,           &defaults,
                            columns,         options.group_count, .cycles_momentum = options.cycle_momentum};
    return scheduler_new(optimizer, &recipe);
}
