/* The scheduler behind a handle, and the interface that each kind of schedule fills in. */
#ifndef SCHEDULES_SCHEDULER_H
#define SCHEDULES_SCHEDULER_H

#include "core/handle.h"
#include "schedules/fields.h"

#include <math.h>
#include <tensor/scheduler.h>

enum { DEEPEST_SCHEDULE = 16, MOST_SCHEDULERS = 4096 };

/* What a schedule keeps for each group. A kind uses the members that its `group_fields` name. */
struct group_values {
    double base_lr, max_lr, min_lr, swa_lr, base_momentum, max_momentum;
};

/* All that a state dict replaces. */
struct schedule {
    int64_t last_epoch;
    void *settings; /* the kind's own struct */
    struct group_values *groups;
    int64_t group_count;
    int64_t *milestones; /* in order */
    int64_t milestone_count;
};

/* A group's options. A change is worked out on a copy of them, and reaches the optimizer only if it all succeeds. */
struct rates {
    double lr;
    double initial_lr; /* NaN if the group has none yet */
    double momentum;   /* NaN unless the scheduler cycles it */
};

enum move {
    MOVE_START,     /* to step 0, when the scheduler is made */
    MOVE_TAKE_OVER, /* to step 0, at a milestone of a sequence */
    MOVE_ADVANCE    /* to the next step */
};

/* Where a rule is asked for a group's rates. */
struct point {
    enum move move;
    int64_t step, group;
    const struct group_values *values;
};

struct scheduler;

struct schedule_kind {
    const char *name; /* of the constructor; saved states hold it, so it never changes */
    size_t settings_size;
    const struct field *fields;       /* within the settings; may be NULL */
    const struct field *group_fields; /* within struct group_values; NULL for the base rate alone */
    bool has_milestones;
    bool own_base_rate;           /* an argument, and not the group's "initial_lr" */
    bool takes_over_present_rate; /* and not the base rate */

    /* A kind has a rule or moves its parts, or has neither if it follows a metric. */
    void (*rule)(const struct scheduler *scheduler, const struct point *point, struct rates *rates);
    void (*move_parts)(struct scheduler *scheduler, enum move move, struct rates *groups);
};

static inline bool follows_metric(const struct schedule_kind *kind) {
    return !kind->rule && !kind->move_parts;
}

struct callback {
    tn_lr_function function;
    void *data;
    tn_destructor destroy;
};

struct scheduler {
    struct object object;
    const struct schedule_kind *kind;
    struct object *optimizer;
    struct schedule schedule;
    struct group_values defaults; /* for a new group */
    bool cycles_momentum;
    struct callback callback;

    struct scheduler **parts;
    int64_t part_count;
    int64_t depth, total; /* of the tree that it heads */

    /* During a change: what a failure goes back to, and the state that a load has read. */
    int64_t previous_epoch;
    void *previous_settings;
    struct schedule staged;
    /* Only at the root: the new rates of each group, and then the old ones. */
    struct rates *rates;
    int64_t rate_capacity;
};

/* ---- Making one ---- */

/* Values for single groups. The array ends with an entry whose `name` is NULL. */
struct column {
    const char *name;
    size_t offset;        /* within struct group_values */
    const double *values; /* may be NULL */
};

#define COLUMN(member, values)                                                                                         \
    { #member "s", offsetof(struct group_values, member), values }

struct recipe {
    const struct schedule_kind *kind;
    const void *settings;
    const struct group_values *defaults; /* NULL for zeros */
    const struct column *columns;        /* may be NULL */
    int64_t column_length;
    const int64_t *milestones;
    int64_t milestone_count;
    bool cycles_momentum;
    struct callback callback; /* taken over, also on failure */
};

/* Checks a recipe, and makes a scheduler that has not touched the optimizer yet. */
struct scheduler *scheduler_build(tn_optimizer *optimizer, const struct recipe *recipe);
/* Sets the rates of step 0, and gives a handle. It takes over `scheduler`, which may be NULL. */
tn_scheduler *scheduler_start(struct scheduler *scheduler);
/* Both of those. */
tn_scheduler *scheduler_new(tn_optimizer *optimizer, const struct recipe *recipe);

const struct field *group_fields_of(const struct schedule_kind *kind);
/* Records an error unless the fields and the milestones are in range. `prefix` goes before their names. */
void schedule_check(const struct schedule_kind *kind, const struct schedule *schedule, const char *prefix,
                    const char *caller);
void schedule_free(struct schedule *schedule);

/* ---- For the rules ---- */

/* From 1 at 0 down to 0 at 1, and back up at 2. */
static inline double half_cosine(double share) {
    return (1 + cos(M_PI * share)) / 2;
}

/* The same fall, along a cosine or a line. It stays at 0 on the line. */
static inline double annealed(int64_t strategy, double share) {
    return strategy == TN_ANNEAL_COS ? half_cosine(share) : fmax(1 - share, 0);
}

double callback_value(const struct callback *callback, int64_t first, int64_t second);
/* How many milestones are at or before `step`. */
int64_t milestones_reached(const struct schedule *schedule, int64_t step);

/* ---- Changing the rates, all or nothing ---- */

/* Reads the optimizer's rates into `root->rates`, one for each of the schedule's groups. */
bool change_begin(struct scheduler *root, const char *caller);
void scheduler_move(struct scheduler *scheduler, enum move move, struct rates *groups);
/* Writes the rates back; or, if an error is pending or arises, leaves all as it was at change_begin. */
tn_status change_commit(struct scheduler *root, const char *caller);
/* Records any error that the new rates would give change_commit, and leaves the optimizer as it was. */
void change_rehearse(const struct scheduler *root, const char *caller);

/* "beta1" or "momentum"; or NULL if the optimizer has neither. */
const char *momentum_name(tn_optimizer *optimizer);

#endif
