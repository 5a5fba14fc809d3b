/* One run of a scenario, with one choice of what to refuse. */
#ifndef TESTS_FAULTS_RUN_H
#define TESTS_FAULTS_RUN_H

#include "faults/refusals.h"
#include "faults/sweep.h"

enum mode { REFUSE_ONE, REFUSE_THE_REST, REFUSE_HANDLES, MODE_COUNT };

struct point {
    int stage;
    enum mode mode;
    int64_t number; /* of the allocation; or the handles that there is room for */
};

/* The hashes of an undisturbed run. */
struct expected {
    uint64_t states[MOST_STAGES + 1]; /* before each stage, and at the end */
    uint64_t results;
};

typedef void (*stage_watcher)(int stage, int64_t number, bool refused);

/* Both give NULL, or what went wrong. */
const char *run_undisturbed(const struct scenario *scenario, stage_watcher watch, struct expected *expected);
const char *run_disturbed(const struct scenario *scenario, stage_watcher watch, const struct expected *expected,
                          struct point point);

/* Makes whatever the scenario needs that lasts as long as the process. */
void warm_up(const struct scenario *scenario);
int stage_count(const struct scenario *scenario);

#endif
