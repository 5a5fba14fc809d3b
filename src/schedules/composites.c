/* Schedules made of others: one after another, or all at once. */
#include "core/error.h"
#include "core/heap.h"
#include "schedules/scheduler.h"

#include <inttypes.h>

static bool check_parts(tn_scheduler *const *parts, int64_t count, const char *caller) {
    if (count < 1 || count >= MOST_SCHEDULERS)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `count` must be from 1 to %d, but is %" PRId64, caller,
                     MOST_SCHEDULERS - 1, count);
    return require_pointer(parts, caller, "schedulers") && !pending_error();
}

static void add_part(struct scheduler *whole, tn_scheduler *handle) {
    const char *caller = whole->kind->name;
    struct scheduler *part = handle_use(handle, KIND_SCHEDULER, caller);
    if (!part)
        return;
    if (part->optimizer != whole->optimizer)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: scheduler %" PRId64 " belongs to another optimizer", caller,
                     whole->part_count);
    if (follows_metric(part->kind))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: scheduler %" PRId64 " is tn_%s, which needs a metric", caller,
                     whole->part_count, part->kind->name);
    whole->parts[whole->part_count++] = object_retain(part);
    whole->cycles_momentum |= part->cycles_momentum;
    whole->total += part->total;
    if (part->depth >= whole->depth)
        whole->depth = part->depth + 1;
    if (whole->depth > DEEPEST_SCHEDULE || whole->total > MOST_SCHEDULERS)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a schedule can be nested %d deep, and hold %d schedulers", caller,
                     DEEPEST_SCHEDULE, MOST_SCHEDULERS);
}

static struct scheduler *build_whole(tn_optimizer *optimizer, const struct recipe *recipe, tn_scheduler *const *parts,
                                     int64_t count) {
    struct scheduler *whole = scheduler_build(optimizer, recipe);
    if (!whole)
        return NULL;
    whole->parts = heap_zeroed((size_t)count, sizeof *whole->parts);
    for (int64_t i = 0; whole->parts && i < count; i++)
        add_part(whole, parts[i]);
    if (!pending_error())
        return whole;
    object_release(whole);
    return NULL;
}

/* ---- One after another ---- */

static void move_sequence(struct scheduler *sequence, enum move move, struct rates *groups) {
    const struct schedule *schedule = &sequence->schedule;
    int64_t index = milestones_reached(schedule, schedule->last_epoch);
    /* Making the parts has scaled the rates by each one's step 0. */
    for (int64_t i = 0; move == MOVE_START && i < schedule->group_count; i++)
        groups[i].lr = schedule->groups[i].base_lr;
    if (move == MOVE_ADVANCE && index > 0 && schedule->milestones[index - 1] == schedule->last_epoch)
        move = MOVE_TAKE_OVER;
    scheduler_move(sequence->parts[index], move, groups);
}

tn_scheduler *tn_sequential_lr(tn_optimizer *optimizer, tn_scheduler *const *schedulers, const int64_t *milestones,
                               int64_t count) {
    static const struct schedule_kind kind = {"sequential_lr", .has_milestones = true, .move_parts = move_sequence};
    if (!check_parts(schedulers, count, kind.name) ||
        (count > 1 && !require_pointer(milestones, kind.name, "milestones")))
        return NULL;
    struct recipe recipe = {&kind, .milestones = milestones, .milestone_count = count - 1};
    return scheduler_start(build_whole(optimizer, &recipe, schedulers, count));
}

/* ---- All at once ---- */

static void move_chain(struct scheduler *chain, enum move move, struct rates *groups) {
    /* Only the first part goes back to the base rate. The others build on it, as they did when they were made. */
    for (int64_t i = 0; i < chain->part_count; i++)
        scheduler_move(chain->parts[i], move == MOVE_TAKE_OVER && i > 0 ? MOVE_START : move, groups);
}

tn_scheduler *tn_chained_scheduler(tn_scheduler *const *schedulers, int64_t count) {
    static const struct schedule_kind kind = {"chained_scheduler", .move_parts = move_chain};
    if (!check_parts(schedulers, count, kind.name))
        return NULL;
    struct scheduler *first = handle_use(schedulers[0], KIND_SCHEDULER, kind.name);
    if (!first)
        return NULL;
    tn_optimizer *optimizer = handle_share(first->optimizer);
    /* It is not started, since its parts have been. */
    struct scheduler *chain = build_whole(optimizer, &(struct recipe){.kind = &kind}, schedulers, count);
    tn_free(optimizer);
    return handle_new(chain);
}
