/* Finding events in a profile. */
#ifndef TESTS_PROFILER_PROFILE_H
#define TESTS_PROFILER_PROFILE_H

#include "support/test.h"

#include <string.h>

static inline tn_profiler_event event_at(tn_profiler *profiler, int64_t index) {
    tn_profiler_event event = {.size = sizeof event};
    EXPECT_OK(tn_profiler_get_event(profiler, index, &event));
    return event;
}

static inline int64_t count_named(tn_profiler *profiler, const char *name) {
    int64_t count = 0;
    for (int64_t i = 0; i < tn_profiler_event_count(profiler); i++)
        count += strcmp(event_at(profiler, i).name, name) == 0;
    return count;
}

/* The first with this name, which must exist. */
static inline tn_profiler_event event_named(tn_profiler *profiler, const char *name) {
    if (count_named(profiler, name) == 0)
        ck_abort_msg("no event is named %s", name);
    int64_t index = 0;
    while (strcmp(event_at(profiler, index).name, name) != 0)
        index++;
    return event_at(profiler, index);
}

/* Forward and backward through a linear layer and tanh, as the range `name`. */
static inline tn_profiler *profile_step(const char *name, const tn_profiler_options *options) {
    tn_tensor *x = MATRIX(2, 3, 1), *weight = test_leaf(MATRIX(256, 3, 0.25));
    tn_profiler *profiler = tn_profiler_start(options);
    tn_scope step = tn_scope_begin();
    tn_record_function(name);
    tn_backward(tn_sum(tn_tanh(tn_linear(x, weight, NULL))));
    tn_scope_end(step);
    EXPECT_OK(tn_profiler_stop(profiler));
    return profiler;
}

#endif
