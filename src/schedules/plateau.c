/* The schedule that lowers the rate once a metric has stopped improving. */
#include "core/options.h"
#include "schedules/scheduler.h"

struct plateau {
    double factor, threshold, eps;
    int64_t patience, cooldown, maximize, absolute_threshold;

    double best;
    int64_t num_bad_epochs, cooldown_counter;
};

static const struct field fields[] = {FIELD(plateau, factor, RANGE_FRACTION_BELOW_ONE),
                                      FIELD(plateau, threshold, RANGE_NUMBER),
                                      FIELD(plateau, eps, RANGE_NOT_NEGATIVE),
                                      FIELD(plateau, patience, RANGE_COUNT),
                                      FIELD(plateau, cooldown, RANGE_COUNT),
                                      FIELD(plateau, maximize, RANGE_FLAG),
                                      FIELD(plateau, absolute_threshold, RANGE_FLAG),
                                      FIELD(plateau, best, RANGE_NUMBER),
                                      FIELD(plateau, num_bad_epochs, RANGE_STEP),
                                      FIELD(plateau, cooldown_counter, RANGE_COUNT),
                                      {0}};
static const struct field group_fields[] = {
    FIELD(group_values, base_lr, RANGE_NOT_NEGATIVE), FIELD(group_values, min_lr, RANGE_NOT_NEGATIVE), {0}};
static const struct schedule_kind kind = {"reduce_lr_on_plateau", sizeof(struct plateau), fields,
                                          .group_fields = group_fields};

static const tn_reduce_lr_on_plateau_options defaults = {
    .size = sizeof defaults, .factor = 0.1, .patience = 10, .threshold = 1e-4, .eps = 1e-8};

void tn_reduce_lr_on_plateau_options_init(tn_reduce_lr_on_plateau_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_scheduler *tn_reduce_lr_on_plateau(tn_optimizer *optimizer, const tn_reduce_lr_on_plateau_options *given) {
    tn_reduce_lr_on_plateau_options options = defaults;
    options_read(&options, sizeof options, given, kind.name);
    struct plateau settings = {
        .factor = options.factor,
        .threshold = options.threshold,
        .eps = options.eps,
        .patience = options.patience,
        .cooldown = options.cooldown,
        .maximize = options.maximize,
        .absolute_threshold = options.absolute_threshold,
        .best = options.maximize ? -INFINITY : INFINITY,
    };
    struct column columns[] = {COLUMN(min_lr, options.min_lrs), {0}};
    struct recipe recipe = {&kind, &settings, &(struct group_values){.min_lr = options.min_lr}, columns,
                            .column_length = options.group_count};
    /* It is not started: it has no rates of step 0, and leaves the base rates to other schedulers. */
    return handle_new(scheduler_build(optimizer, &recipe));
}

static bool improves(const struct plateau *plateau, double metric) {
    double margin = plateau->maximize ? plateau->threshold : -plateau->threshold;
    double bar = plateau->absolute_threshold ? plateau->best + margin : plateau->best * (1 + margin);
    return plateau->maximize ? metric > bar : metric < bar;
}

/* Takes note of a metric, and says whether the rates should fall. */
static bool patience_runs_out(struct plateau *plateau, double metric) {
    plateau->num_bad_epochs++;
    if (improves(plateau, metric)) {
        plateau->best = metric;
        plateau->num_bad_epochs = 0;
    }
    if (plateau->cooldown_counter > 0) {
        plateau->cooldown_counter--;
        plateau->num_bad_epochs = 0;
    }
    if (plateau->num_bad_epochs <= plateau->patience)
        return false;
    plateau->cooldown_counter = plateau->cooldown;
    plateau->num_bad_epochs = 0;
    return true;
}

static void reduce_rates(const struct schedule *schedule, struct rates *groups) {
    const struct plateau *plateau = schedule->settings;
    for (int64_t i = 0; i < schedule->group_count; i++) {
        double lower = fmax(groups[i].lr * plateau->factor, schedule->groups[i].min_lr);
        if (groups[i].lr - lower > plateau->eps)
            groups[i].lr = lower;
    }
}

tn_status tn_scheduler_step_metric(tn_scheduler *handle, double metric) {
    const char *caller = "scheduler_step_metric";
    struct scheduler *scheduler = handle_use(handle, KIND_SCHEDULER, caller);
    if (scheduler && scheduler->kind != &kind)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: tn_%s follows no metric; use tn_scheduler_step", caller,
                     scheduler->kind->name);
    if (!scheduler || !change_begin(scheduler, caller))
        return pending_error();
    scheduler->schedule.last_epoch++;
    if (patience_runs_out(scheduler->schedule.settings, metric))
        reduce_rates(&scheduler->schedule, scheduler->rates);
    return change_commit(scheduler, caller);
}
