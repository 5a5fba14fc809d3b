/* The schedule for stochastic weight averaging. */
#include "core/options.h"
#include "schedules/scheduler.h"

#include <tensor/averaging.h>

struct swa {
    int64_t anneal_epochs, anneal_strategy;
};

/* The share of the distance to the target that is left at this step. */
static double remaining_at(const struct swa *settings, int64_t step) {
    if (step >= settings->anneal_epochs)
        return 0;
    return annealed(settings->anneal_strategy, (double)step / (double)settings->anneal_epochs);
}

static void swa_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    const struct swa *settings = scheduler->schedule.settings;
    double target = point->values->swa_lr, remaining = remaining_at(settings, point->step);
    if (remaining == 0)
        rates->lr = target;
    else if (point->step > 0)
        rates->lr = target + (rates->lr - target) * (remaining / remaining_at(settings, point->step - 1));
}

static const struct field fields[] = {
    FIELD(swa, anneal_epochs, RANGE_COUNT), FIELD(swa, anneal_strategy, RANGE_FLAG), {0}};
static const struct field group_fields[] = {
    FIELD(group_values, base_lr, RANGE_NOT_NEGATIVE), FIELD(group_values, swa_lr, RANGE_NOT_NEGATIVE), {0}};
static const struct schedule_kind kind = {
    "swa_lr", sizeof(struct swa), fields, group_fields, .takes_over_present_rate = true, .rule = swa_rule};

static const tn_swa_lr_options defaults = {.size = sizeof defaults, .anneal_epochs = 10};

void tn_swa_lr_options_init(tn_swa_lr_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_scheduler *tn_swa_lr(tn_optimizer *optimizer, double swa_lr, const tn_swa_lr_options *given) {
    tn_swa_lr_options options = defaults;
    options_read(&options, sizeof options, given, kind.name);
    struct swa settings = {options.anneal_epochs, options.anneal_strategy};
    struct column columns[] = {COLUMN(swa_lr, options.swa_lrs), {0}};
    struct recipe recipe = {&kind, &settings, &(struct group_values){.swa_lr = swa_lr}, columns,
                            .column_length = options.group_count};
    return scheduler_new(optimizer, &recipe);
}
