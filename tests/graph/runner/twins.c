/* Comparing a runner with the interpreter. */
#include "graph/runner/twins.h"

#include <stdlib.h>
#include <tensor/call.h>

struct twins twins_of(tn_list_function function, tn_list *inputs, void *data) {
    tn_program *program = tn_program_capture(function, tn_list_clone(inputs), data, NULL);
    tn_runner *runner = tn_runner_new(program, NULL);
    EXPECT(runner);
    return (struct twins){program, runner};
}

void free_first_size(tn_program *program) {
    tn_input_spec spec = *tn_program_input(program, 0)->input;
    tn_size_range ranges[TN_MAX_DIMS] = {{0, INT64_MAX, 0}};
    for (int d = 1; d < spec.shape.count; d++)
        ranges[d] = (tn_size_range){spec.shape.at[d], spec.shape.at[d], 0};
    spec.ranges = ranges;
    EXPECT_OK(tn_program_set_input(program, 0, &spec));
}

const char *compare_lists(tn_list *actual, tn_list *expected) {
    if (tn_error() || tn_list_size(actual) != tn_list_size(expected))
        return tn_error() ? tn_error() : "the lists differ in length";
    const char *problem = NULL;
    for (int64_t i = 0; !problem && i < tn_list_size(expected); i++)
        problem = test_compare(tn_list_get(actual, i), tn_list_get(expected, i),
                               test_device().type == TN_DEVICE_CPU ? 0 : -1);
    return problem;
}

const char *compare_twins(struct twins twins, tn_list *inputs) {
    uint64_t seed, before, after, reached;
    tn_list *copies = tn_list_clone(inputs);
    tn_generator_get_state(NULL, &seed, &before);
    tn_list *expected = tn_program_run(twins.program, copies);
    tn_generator_get_state(NULL, NULL, &after);
    tn_generator_set_state(NULL, seed, before);
    const char *problem = compare_lists(tn_runner_run(twins.runner, inputs), expected);
    tn_generator_get_state(NULL, NULL, &reached);
    if (!problem && reached != after)
        return "the runner drew other random numbers";
    return problem ? problem : compare_lists(inputs, copies);
}

const char *compare_replays(struct twins twins, tn_list *inputs) {
    const char *problem = compare_twins(twins, inputs);
    int64_t replayed = stats_of(twins.runner).replayed;
    for (int round = 0; round < 2 && !problem; round++) {
        for (int64_t i = 0; i < tn_list_size(inputs); i++)
            if (tn_dtype_is_floating_point(tn_tensor_dtype(INPUT(i))))
                tn_uniform_(INPUT(i), -2, 2, NULL);
        problem = compare_twins(twins, inputs);
    }
    if (problem || stats_of(twins.runner).replayed == replayed + 2)
        return problem;
    return tn_runner_fallback_reason(twins.runner) ? tn_runner_fallback_reason(twins.runner) : "it was planned anew";
}

tn_runner_stats stats_of(tn_runner *runner) {
    tn_runner_stats stats = {.size = sizeof stats};
    EXPECT_OK(tn_runner_get_stats(runner, &stats));
    return stats;
}

bool joins_chains(void) {
    const char *named = getenv("TN_NVRTC_LIBRARY");
    tn_tensor *x = RANDOM(1);
    tn_tensor *copy_link = tn_to_device(TENSOR(TN_INT32, TN_DIMS(1, 7), 0, TN_FLOAT32, 0, 0, 0, 0, 0), tn_cpu());
    tn_status status =
        tn_call_by_name("_pointwise_chain_",
                        TN_ARGS(tn_value_list(TN_LIST(x)), tn_value_list(TN_LIST(x)), tn_value_tensor(copy_link),
                                tn_value_tensor(tn_zeros(TN_DIMS(0), TN_FLOAT64, tn_cpu())), tn_value_int(TN_FLOAT32),
                                tn_value_bool(true)),
                        NULL, 0);
    EXPECT(status == TN_OK ||
           (status == TN_ERROR_UNSUPPORTED && test_device().type != TN_DEVICE_CPU && !(named && *named)));
    tn_error_clear();
    return status == TN_OK;
}
