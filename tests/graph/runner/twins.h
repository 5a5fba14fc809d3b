/* A program and its runner, which the tests give the same inputs. */
#ifndef TESTS_GRAPH_RUNNER_TWINS_H
#define TESTS_GRAPH_RUNNER_TWINS_H

#include "support/test.h"

#include <string.h>

struct twins {
    tn_program *program;
    tn_runner *runner;
};

#define INPUT(index) tn_list_get(inputs, index)
/* Defines a tn_list_function. */
#define FUNCTION(name) static tn_list *name(tn_list *inputs, void *data __attribute__((unused)))
/* Float32 in [-2, 2). */
#define RANDOM(...) test_uniform(TN_FLOAT32, TN_DIMS(__VA_ARGS__), -2, 2)

/* The function is captured on copies of the inputs. */
struct twins twins_of(tn_list_function function, tn_list *inputs, void *data);
/* Lets dimension 0 of a program's first input have any size. */
void free_first_size(tn_program *program);

/* On the CPU a replay has the interpreter's very bits. A GPU may fuse a product of one link with a sum of the next. */
const char *compare_lists(tn_list *actual, tn_list *expected);
/* Runs both from the same random state, the program on copies, and compares outputs, inputs and draws. */
const char *compare_twins(struct twins twins, tn_list *inputs);
/* The same three times, with new values in the real inputs, of which the last two must be replays. */
const char *compare_replays(struct twins twins, tn_list *inputs);

tn_runner_stats stats_of(tn_runner *runner);
/* Whether the device under test runs chains in one pass. A GPU needs NVRTC, which must work if TN_NVRTC_LIBRARY names
 * it. */
bool joins_chains(void);

#define EXPECT_TWINS(twins, inputs) EXPECT_NO_PROBLEM(compare_twins(twins, inputs))
#define EXPECT_REPLAYS(twins, inputs) EXPECT_NO_PROBLEM(compare_replays(twins, inputs))
#define EXPECT_FALLBACK(runner, fragment)                                                                              \
    EXPECT(tn_runner_fallback_reason(runner) && strstr(tn_runner_fallback_reason(runner), fragment))

#endif
