/* A scheduler's state dict. The names of its entries are a file format; docs/schedules.md lists them. */
#include "nn/state.h"
#include "core/heap.h"
#include "nn/changes.h"
#include "schedules/scheduler.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <tensor/core.h>
#include <tensor/list.h>
#include <tensor/scope.h>

enum { LONGEST_KIND = 63 };

/* Room for the deepest part's prefix, and the name of a field. */
struct name {
    char text[DEEPEST_SCHEDULE * sizeof "schedulers.4095." + 32];
};

static struct name entry_name(const char *prefix, const char *field) {
    struct name name;
    snprintf(name.text, sizeof name.text, "%s%s", prefix, field);
    return name;
}

static struct name part_prefix(const char *prefix, int64_t index) {
    char part[40];
    snprintf(part, sizeof part, "schedulers.%" PRId64 ".", index);
    return entry_name(prefix, part);
}

/* The root's own entries. Each has a value for every group. */
static const struct field lr_field = FIELD(rates, lr, RANGE_NOT_NEGATIVE);
static const struct field momentum_field = FIELD(rates, momentum, RANGE_NOT_NEGATIVE);

/* ---- Saving ---- */

static void save_entry(tn_list *state, const char *prefix, const char *name, const void *data, tn_dims shape,
                       tn_dtype dtype) {
    tn_list_append_named(state, entry_name(prefix, name).text, tn_from_data(data, shape, dtype, tn_cpu()));
}

/* One member of each of `count` records, as a vector. */
static void save_column(tn_list *state, const char *prefix, const struct field *field, const void *records,
                        int64_t count, size_t size) {
    double *values = heap_zeroed((size_t)count, sizeof *values);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = *(const double *)field_in((const char *)records + (size_t)i * size, field);
    save_entry(state, prefix, field->name, values, TN_DIMS(count), TN_FLOAT64);
    free(values);
}

static void save_tree(tn_list *state, const char *prefix, const struct scheduler *scheduler) {
    const struct schedule_kind *kind = scheduler->kind;
    const struct schedule *schedule = &scheduler->schedule;
    save_entry(state, prefix, "kind", kind->name, TN_DIMS((int64_t)strlen(kind->name)), TN_UINT8);
    save_entry(state, prefix, "last_epoch", &schedule->last_epoch, TN_NO_DIMS, TN_INT64);
    for (const struct field *field = kind->fields; field && field->name; field++)
        save_entry(state, prefix, field->name, field_in(schedule->settings, field), TN_NO_DIMS,
                   range_dtype(field->range));
    for (const struct field *field = group_fields_of(kind); field->name; field++)
        save_column(state, prefix, field, schedule->groups, schedule->group_count, sizeof *schedule->groups);
    if (kind->has_milestones)
        save_entry(state, prefix, "milestones", schedule->milestones, TN_DIMS(schedule->milestone_count), TN_INT64);
    for (int64_t i = 0; i < scheduler->part_count; i++)
        save_tree(state, part_prefix(prefix, i).text, scheduler->parts[i]);
}

/* After change_begin. */
static tn_list *state_of(const struct scheduler *root) {
    tn_list *state = tn_list_new();
    save_tree(state, "", root);
    save_column(state, "", &lr_field, root->rates, root->schedule.group_count, sizeof *root->rates);
    if (root->cycles_momentum)
        save_column(state, "", &momentum_field, root->rates, root->schedule.group_count, sizeof *root->rates);
    return pending_error() ? NULL : state;
}

tn_list *tn_scheduler_state_dict(tn_scheduler *handle) {
    const char *caller = "scheduler_state_dict";
    struct scheduler *root = handle_use(handle, KIND_SCHEDULER, caller);
    if (!root || !change_begin(root, caller))
        return NULL;
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, state_of(root));
}

/* ---- Loading. The whole tree is read into `staged` and checked before any of it is installed. ---- */

static const char loading[] = "scheduler_load_state_dict";

/* NULL, with no error, if there is no such entry of one dimension. */
static tn_tensor *find_vector(tn_list *state, const char *name) {
    int64_t index = tn_list_index(state, name);
    tn_tensor *tensor = index < 0 ? NULL : tn_list_get(state, index);
    return tensor && tn_dim(tensor) == 1 ? tensor : NULL;
}

/* Another kind is reported as such, and not as a heap of missing entries. The milestones of a scheduler without parts
   may be any number, so `expected` gets those of `state`. */
static void match_kinds(tn_list *expected, tn_list *state, const char *prefix, const struct scheduler *scheduler) {
    const struct schedule_kind *kind = scheduler->kind;
    tn_tensor *text = find_vector(state, entry_name(prefix, "kind").text);
    char saved[LONGEST_KIND + 1] = {0};
    if (text && tn_numel(text) <= LONGEST_KIND && !tn_read(text, TN_UINT8, saved, LONGEST_KIND) &&
        strcmp(saved, kind->name) != 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%skind` should be \"%s\", but is \"%s\"", loading, prefix, kind->name,
                     saved);
    struct name name = entry_name(prefix, "milestones");
    tn_tensor *milestones = find_vector(state, name.text);
    if (milestones && kind->has_milestones && !scheduler->parts)
        tn_list_set_named(expected, name.text, milestones);
    for (int64_t i = 0; i < scheduler->part_count; i++)
        match_kinds(expected, state, part_prefix(prefix, i).text, scheduler->parts[i]);
}

static void read_entry(tn_list *state, const char *prefix, const char *name, void *data, int64_t count,
                       tn_dtype dtype) {
    tn_read(tn_list_find(state, entry_name(prefix, name).text), dtype, data, count);
}

static void read_column(tn_list *state, const char *prefix, const struct field *field, void *records, int64_t count,
                        size_t size) {
    double *values = heap_zeroed((size_t)count, sizeof *values);
    read_entry(state, prefix, field->name, values, count, TN_FLOAT64);
    for (int64_t i = 0; !pending_error() && i < count; i++)
        *(double *)field_in((char *)records + (size_t)i * size, field) = values[i];
    free(values);
}

static void stage_tree(tn_list *state, const char *prefix, struct scheduler *scheduler) {
    const struct schedule_kind *kind = scheduler->kind;
    struct schedule *staged = &scheduler->staged;
    /* A scheduler may have two places in the tree. */
    schedule_free(staged);
    staged->settings = heap_zeroed(kind->settings_size, 1);
    staged->group_count = scheduler->schedule.group_count;
    staged->groups = heap_zeroed((size_t)staged->group_count, sizeof *staged->groups);
    if (kind->has_milestones && !pending_error()) {
        staged->milestone_count = tn_numel(tn_list_find(state, entry_name(prefix, "milestones").text));
        staged->milestones = heap_zeroed((size_t)staged->milestone_count, sizeof *staged->milestones);
        read_entry(state, prefix, "milestones", staged->milestones, staged->milestone_count, TN_INT64);
    }
    if (pending_error())
        return;
    read_entry(state, prefix, "last_epoch", &staged->last_epoch, 1, TN_INT64);
    for (const struct field *field = kind->fields; field && field->name; field++)
        read_entry(state, prefix, field->name, field_in(staged->settings, field), 1, range_dtype(field->range));
    for (const struct field *field = group_fields_of(kind); field->name; field++)
        read_column(state, prefix, field, staged->groups, staged->group_count, sizeof *staged->groups);
    schedule_check(kind, staged, prefix, loading);
    for (int64_t i = 0; i < scheduler->part_count; i++)
        stage_tree(state, part_prefix(prefix, i).text, scheduler->parts[i]);
}

/* Installs what was staged, or after an error drops it. */
static void settle_tree(struct scheduler *scheduler) {
    if (!pending_error() && scheduler->staged.groups) {
        struct schedule old = scheduler->schedule;
        scheduler->schedule = scheduler->staged;
        scheduler->staged = old;
    }
    schedule_free(&scheduler->staged);
    for (int64_t i = 0; i < scheduler->part_count; i++)
        settle_tree(scheduler->parts[i]);
}

static void settle(void *root, void *unused) {
    (void)unused;
    change_commit(root, loading);
    settle_tree(root);
}

void scheduler_stage_state(struct changes *changes, void *handle, tn_list *state) {
    struct scheduler *root = handle_use(handle, KIND_SCHEDULER, loading);
    if (!root || !handle_use(state, KIND_LIST, loading) || !change_begin(root, loading) ||
        !changes_defer(changes, root, settle, 0))
        return;
    tn_list *expected = state_of(root);
    match_kinds(expected, state, "", root);
    if (pending_error() || !state_fits(expected, state, loading))
        return;
    stage_tree(state, "", root);
    read_column(state, "", &lr_field, root->rates, root->schedule.group_count, sizeof *root->rates);
    if (root->cycles_momentum)
        read_column(state, "", &momentum_field, root->rates, root->schedule.group_count, sizeof *root->rates);
    change_rehearse(root, loading);
}

tn_status tn_scheduler_load_state_dict(tn_scheduler *scheduler, tn_list *state) {
    return load_staged(scheduler_stage_state, scheduler, state);
}
