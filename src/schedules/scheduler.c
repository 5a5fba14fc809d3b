/* What all schedulers share: making and freeing one, and stepping it. */
#include "schedules/scheduler.h"
#include "core/heap.h"

#include <inttypes.h>
#include <string.h>

/* ---- Schedules ---- */

const struct field *group_fields_of(const struct schedule_kind *kind) {
    static const struct field base_rate[] = {FIELD(group_values, base_lr, RANGE_NOT_NEGATIVE), {0}};
    return kind->group_fields ? kind->group_fields : base_rate;
}

void schedule_check(const struct schedule_kind *kind, const struct schedule *schedule, const char *prefix,
                    const char *caller) {
    check_value(&schedule->last_epoch, RANGE_STEP, prefix, "last_epoch", caller);
    check_fields(schedule->settings, kind->fields, prefix, caller);
    for (int64_t i = 0; i < schedule->group_count; i++)
        check_fields(&schedule->groups[i], group_fields_of(kind), prefix, caller);
    const int64_t *milestones = schedule->milestones;
    for (int64_t i = 0; i < schedule->milestone_count; i++) {
        check_value(&milestones[i], RANGE_COUNT, prefix, "milestones", caller);
        if (i > 0 && milestones[i] < milestones[i - 1])
            tn_error_set(TN_ERROR_ARGUMENT, "%s: `%smilestones` must be in order, but %" PRId64 " follows %" PRId64,
                         caller, prefix, milestones[i], milestones[i - 1]);
    }
}

void schedule_free(struct schedule *schedule) {
    free(schedule->settings);
    free(schedule->groups);
    free(schedule->milestones);
    *schedule = (struct schedule){0};
}

int64_t milestones_reached(const struct schedule *schedule, int64_t step) {
    int64_t low = 0, high = schedule->milestone_count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (schedule->milestones[middle] <= step)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* ---- Making and freeing ---- */

static void scheduler_destroy(struct object *object) {
    struct scheduler *scheduler = (struct scheduler *)object;
    for (int64_t i = 0; i < scheduler->part_count; i++)
        object_release(scheduler->parts[i]);
    destroy_data(scheduler->callback.data, scheduler->callback.destroy);
    object_release(scheduler->optimizer);
    schedule_free(&scheduler->schedule);
    free(scheduler->parts);
    free(scheduler->previous_settings);
    free(scheduler->rates);
    free(scheduler);
}

static void *copy_of(const void *items, int64_t count, size_t size) {
    void *copy = count > 0 && size > 0 ? heap_zeroed((size_t)count, size) : NULL;
    return copy ? memcpy(copy, items, (size_t)count * size) : NULL;
}

static void fill_columns(struct schedule *schedule, const struct recipe *recipe) {
    for (const struct column *column = recipe->columns; column && column->name && !pending_error(); column++) {
        if (column->values && recipe->column_length != schedule->group_count)
            tn_error_set(TN_ERROR_ARGUMENT,
                         "%s: `%s` needs a value for each of %" PRId64 " groups, but `group_count` is %" PRId64,
                         recipe->kind->name, column->name, schedule->group_count, recipe->column_length);
        for (int64_t i = 0; column->values && !pending_error() && i < schedule->group_count; i++)
            memcpy((char *)&schedule->groups[i] + column->offset, &column->values[i], sizeof(double));
    }
}

static void follow_recipe(struct scheduler *scheduler, tn_optimizer *optimizer, const struct recipe *recipe) {
    const struct schedule_kind *kind = recipe->kind;
    struct schedule *schedule = &scheduler->schedule;
    if (recipe->cycles_momentum && !momentum_name(optimizer))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the optimizer has no momentum or beta1; turn `cycle_momentum` off",
                     kind->name);
    scheduler->previous_settings = copy_of(recipe->settings, 1, kind->settings_size);
    schedule->settings = copy_of(recipe->settings, 1, kind->settings_size);
    schedule->milestones = copy_of(recipe->milestones, recipe->milestone_count, sizeof(int64_t));
    schedule->milestone_count = recipe->milestone_count;
    if (!change_begin(scheduler, kind->name))
        return;
    fill_columns(schedule, recipe);
    schedule_check(kind, schedule, "", kind->name);
    if (recipe->defaults)
        check_fields(recipe->defaults, group_fields_of(kind), "", kind->name);
}

struct scheduler *scheduler_build(tn_optimizer *handle, const struct recipe *recipe) {
    struct object *optimizer = handle_use(handle, KIND_OPTIMIZER, recipe->kind->name);
    struct scheduler *scheduler = optimizer ? heap_alloc(sizeof *scheduler) : NULL;
    if (!scheduler) {
        destroy_data(recipe->callback.data, recipe->callback.destroy);
        return NULL;
    }
    *scheduler = (struct scheduler){
        .kind = recipe->kind,
        .optimizer = object_retain(optimizer),
        .defaults = recipe->defaults ? *recipe->defaults : (struct group_values){0},
        .cycles_momentum = recipe->cycles_momentum,
        .callback = recipe->callback,
        .depth = 1,
        .total = 1,
    };
    object_init(&scheduler->object, KIND_SCHEDULER, scheduler_destroy);
    follow_recipe(scheduler, handle, recipe);
    if (!pending_error())
        return scheduler;
    object_release(scheduler);
    return NULL;
}

tn_scheduler *scheduler_start(struct scheduler *scheduler) {
    /* The handle comes first, so that nothing can fail once the optimizer has changed. */
    tn_scheduler *handle = handle_new(scheduler);
    if (handle && change_begin(scheduler, scheduler->kind->name)) {
        scheduler_move(scheduler, MOVE_START, scheduler->rates);
        change_commit(scheduler, scheduler->kind->name);
    }
    if (!pending_error())
        return handle;
    tn_free(handle);
    return NULL;
}

tn_scheduler *scheduler_new(tn_optimizer *optimizer, const struct recipe *recipe) {
    return scheduler_start(scheduler_build(optimizer, recipe));
}

/* ---- Stepping ---- */

void scheduler_move(struct scheduler *scheduler, enum move move, struct rates *groups) {
    const struct schedule_kind *kind = scheduler->kind;
    struct schedule *schedule = &scheduler->schedule;
    schedule->last_epoch = move == MOVE_ADVANCE ? schedule->last_epoch + 1 : 0;
    if (kind->move_parts)
        kind->move_parts(scheduler, move, groups);
    for (int64_t i = 0; kind->rule && i < schedule->group_count && !pending_error(); i++) {
        struct point point = {move, schedule->last_epoch, i, &schedule->groups[i]};
        if (isnan(groups[i].initial_lr))
            groups[i].initial_lr = point.values->base_lr;
        if (move == MOVE_TAKE_OVER && !kind->takes_over_present_rate)
            groups[i].lr = point.values->base_lr;
        kind->rule(scheduler, &point, &groups[i]);
    }
}

tn_status tn_scheduler_step(tn_scheduler *handle) {
    const char *caller = "scheduler_step";
    struct scheduler *scheduler = handle_use(handle, KIND_SCHEDULER, caller);
    if (scheduler && follows_metric(scheduler->kind))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: tn_%s needs tn_scheduler_step_metric", caller, scheduler->kind->name);
    if (!scheduler || !change_begin(scheduler, caller))
        return pending_error();
    scheduler_move(scheduler, MOVE_ADVANCE, scheduler->rates);
    return change_commit(scheduler, caller);
}

int64_t tn_scheduler_last_epoch(tn_scheduler *handle) {
    struct scheduler *scheduler = handle_get(handle, KIND_SCHEDULER, "scheduler_last_epoch");
    return scheduler ? scheduler->schedule.last_epoch : -1;
}

double tn_scheduler_get_last_lr(tn_scheduler *handle, int64_t group) {
    struct scheduler *scheduler = handle_get(handle, KIND_SCHEDULER, "scheduler_get_last_lr");
    if (!scheduler)
        return NAN;
    tn_optimizer *optimizer = handle_share(scheduler->optimizer);
    double lr = tn_optimizer_get_lr(optimizer, group);
    tn_free(optimizer);
    return lr;
}
