/* Changing an optimizer's rates and a tree of schedulers together, all or nothing. */
#include "core/heap.h"
#include "schedules/scheduler.h"

#include <inttypes.h>
#include <string.h>
#include <tensor/device.h>

const char *momentum_name(tn_optimizer *optimizer) {
    if (tn_optimizer_has_option(optimizer, 0, "beta1"))
        return "beta1";
    return tn_optimizer_has_option(optimizer, 0, "momentum") ? "momentum" : NULL;
}

/* ---- Beginning ---- */

static struct rates read_rates(tn_optimizer *optimizer, int64_t group, const char *momentum) {
    return (struct rates){
        .lr = tn_optimizer_get_lr(optimizer, group),
        .initial_lr = tn_optimizer_get_option(optimizer, group, "initial_lr"),
        .momentum = momentum ? tn_optimizer_get_option(optimizer, group, momentum) : NAN,
    };
}

static void adopt_new_groups(struct scheduler *scheduler, const struct rates *rates, int64_t count) {
    struct schedule *schedule = &scheduler->schedule;
    int64_t capacity = schedule->group_count;
    struct group_values *groups = heap_reserve(schedule->groups, &capacity, count, sizeof *groups);
    if (!groups)
        return;
    for (int64_t i = schedule->group_count; i < count; i++) {
        groups[i] = scheduler->defaults;
        if (!scheduler->kind->own_base_rate)
            groups[i].base_lr = isnan(rates[i].initial_lr) ? rates[i].lr : rates[i].initial_lr;
    }
    schedule->groups = groups;
    schedule->group_count = count;
}

static void prepare_tree(struct scheduler *scheduler, const struct rates *rates, int64_t count) {
    adopt_new_groups(scheduler, rates, count);
    scheduler->previous_epoch = scheduler->schedule.last_epoch;
    if (scheduler->previous_settings)
        memcpy(scheduler->previous_settings, scheduler->schedule.settings, scheduler->kind->settings_size);
    for (int64_t i = 0; i < scheduler->part_count; i++)
        prepare_tree(scheduler->parts[i], rates, count);
}

bool change_begin(struct scheduler *root, const char *caller) {
    if (tn_cuda_graph_is_capturing())
        tn_error_set(TN_ERROR_STATE, "%s: a CUDA graph would replay one rate; call this between replays", caller);
    if (pending_error())
        return false;
    tn_optimizer *optimizer = handle_share(root->optimizer);
    int64_t count = tn_optimizer_group_count(optimizer);
    struct rates *rates = optimizer ? heap_reserve(root->rates, &root->rate_capacity, 2 * count, sizeof *rates) : NULL;
    if (rates) {
        const char *momentum = root->cycles_momentum ? momentum_name(optimizer) : NULL;
        for (int64_t i = 0; i < count; i++)
            rates[i] = rates[count + i] = read_rates(optimizer, i, momentum);
        root->rates = rates;
        prepare_tree(root, rates, count);
    }
    tn_free(optimizer);
    return !pending_error();
}

/* ---- Committing ---- */

static void check_rates(const struct scheduler *root, const char *caller) {
    for (int64_t i = 0; i < root->schedule.group_count; i++)
        if (!isfinite(root->rates[i].lr) || root->rates[i].lr < 0)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: group %" PRId64 " would get the learning rate %g at step %" PRId64,
                         caller, i, root->rates[i].lr, root->schedule.last_epoch);
}

static void write_rates(tn_optimizer *optimizer, const struct scheduler *root, const struct rates *rates) {
    const char *momentum = root->cycles_momentum ? momentum_name(optimizer) : NULL;
    for (int64_t i = 0; i < root->schedule.group_count; i++) {
        tn_optimizer_set_lr(optimizer, i, rates[i].lr);
        if (momentum)
            tn_optimizer_set_option(optimizer, i, momentum, rates[i].momentum);
    }
}

static void write_initial_rates(tn_optimizer *optimizer, const struct scheduler *root, const struct rates *old) {
    for (int64_t i = 0; i < root->schedule.group_count; i++)
        if (!isnan(root->rates[i].initial_lr) && root->rates[i].initial_lr != old[i].initial_lr)
            tn_optimizer_set_option(optimizer, i, "initial_lr", root->rates[i].initial_lr);
}

static void restore_rates(tn_optimizer *optimizer, const struct scheduler *root) {
    tn_saved_error failure;
    tn_error_take(&failure);
    write_rates(optimizer, root, root->rates + root->schedule.group_count);
    tn_error_restore(&failure);
}

static void write_or_restore(const struct scheduler *root) {
    tn_optimizer *optimizer = handle_share(root->optimizer);
    if (!optimizer)
        return;
    write_rates(optimizer, root, root->rates);
    /* These come last, since they are not put back. */
    write_initial_rates(optimizer, root, root->rates + root->schedule.group_count);
    if (pending_error())
        restore_rates(optimizer, root);
    tn_free(optimizer);
}

void change_rehearse(const struct scheduler *root, const char *caller) {
    check_rates(root, caller);
    tn_optimizer *optimizer = pending_error() ? NULL : handle_share(root->optimizer);
    if (!optimizer)
        return;
    write_rates(optimizer, root, root->rates);
    restore_rates(optimizer, root);
    tn_free(optimizer);
}

static void restore_tree(struct scheduler *scheduler) {
    scheduler->schedule.last_epoch = scheduler->previous_epoch;
    if (scheduler->previous_settings)
        memcpy(scheduler->schedule.settings, scheduler->previous_settings, scheduler->kind->settings_size);
    for (int64_t i = 0; i < scheduler->part_count; i++)
        restore_tree(scheduler->parts[i]);
}

tn_status change_commit(struct scheduler *root, const char *caller) {
    check_rates(root, caller);
    if (!pending_error())
        write_or_restore(root);
    if (pending_error())
        restore_tree(root);
    return pending_error();
}
