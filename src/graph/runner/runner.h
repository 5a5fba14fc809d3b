/* A runner: a program, its plans from the latest to the oldest, and the arenas that they share. */
#ifndef GRAPH_RUNNER_RUNNER_H
#define GRAPH_RUNNER_RUNNER_H

#include "graph/runner/plan.h"

#include <tensor/runner.h>

struct runner {
    struct object object;
    tn_runner_options options;
    struct object *program; /* a copy that nothing edits */
    const char **output_names;
    int64_t output_count;

    _Atomic int64_t interpreted;
    const char *_Atomic fallback_reason;

    /* Whoever sets `busy` has all that follows to itself. */
    atomic_bool busy;
    struct signature signature;
    struct state *states;
    int64_t state_count;
    struct plan *plans;
    struct storage *arenas[SIDES];
    uint64_t arena_serial; /* how often one has been replaced */
    struct stream *stream; /* the GPU's stream that used them last */
    struct tensor **made;  /* room for a replay's outputs */
    int64_t planned, replayed, graph_launches;
};

/* ---- replay.c. A plan is used for the call that the runner's signature describes. ---- */

/* Whether the storages from outside are still where, and as, the plan knows them. */
bool plan_is_current(const struct plan *plan);
/* Whether an input shares memory with another buffer, and one of the two is written. */
bool plan_meets_overlap(const struct plan *plan, const struct signature *signature);
/* Fits the arenas to the plans, and makes any graph. After the first time it does nothing, unless an arena was
 * replaced. */
bool replay_prepare(struct runner *runner, struct plan *plan);
/* Gives new outputs; or with `targets`, which have been checked, writes to those and gives NULL. */
tn_list *replay(struct runner *runner, struct plan *plan, const struct list *targets);
/* Runs the steps on the buffers at `places`. */
bool replay_steps(struct plan *plan);

/* ---- outputs.c ---- */

/* Whether a list has one item for each output. */
bool targets_count_fits(const struct runner *runner, const struct list *targets);
/* Whether an output, which is NULL if there is none, can be written to the item of that index. */
bool target_fits(const struct list *targets, int64_t index, const tn_array *output);
/* Copies each output to its target, but for those that are there already. It may replace outputs with clones. */
void outputs_deliver(struct tensor **outputs, const struct list *targets);

/* ---- launch.c ---- */

bool plan_suits_graph(struct plan *plan, const struct signature *signature);
/* Captures the steps, over the arena. If that fails the plan stops suiting a graph, and no error is left. */
void graph_capture(struct plan *plan, struct storage *arena);
bool graph_can_launch(const struct plan *plan);
/* The inputs are at `places`, and the outputs are left in the arena. */
bool graph_launch(const struct plan *plan, struct storage *arena);
void graph_drop(struct plan *plan);

static inline struct place arena_place(const struct buffer *buffer, struct storage *arena) {
    return (struct place){arena->data + buffer->arena_offset, arena};
}

static inline bool places_overlap(struct place a, int64_t a_bytes, struct place b, int64_t b_bytes) {
    uintptr_t a_start = (uintptr_t)a.data, b_start = (uintptr_t)b.data;
    return a_start && b_start && a_start < b_start + (uintptr_t)b_bytes && b_start < a_start + (uintptr_t)a_bytes;
}

#endif
