/* Which calls share a plan, what a plan leaves out, and how outputs are handed over. */
#include "graph/runner/twins.h"

#include <stdlib.h>

FUNCTION(attend) {
    tn_tensor *x = INPUT(0), *scores = tn_matmul(x, tn_t(x));
    tn_tensor *allowed = tn_tril(tn_ones(tn_shape(scores), TN_BOOL, test_device()), 0);
    tn_tensor *weights = tn_softmax(tn_masked_fill(scores, tn_logical_not(allowed), tn_float(-INFINITY)), 1);
    return TN_LIST(tn_cat(TN_LIST(tn_matmul(weights, x), x), 1), tn_argmax(scores, 1, false));
}

TEST(what_depends_on_no_input_is_done_once) {
    tn_list *inputs = TN_LIST(RANDOM(6, 5));
    struct twins twins = twins_of(attend, inputs, NULL);
    EXPECT_REPLAYS(twins, inputs);
    tn_runner_stats stats = stats_of(twins.runner);
    EXPECT(stats.planned == 1 && stats.interpreted == 0 && stats.plans == 1 &&
           !tn_runner_fallback_reason(twins.runner));
    EXPECT(stats.kernels == 7 && stats.constant_bytes >= 36 && stats.constant_bytes < 72);
    EXPECT(stats.graph_launches == (test_device().type == TN_DEVICE_CUDA ? 2 : 0));

    char *text;
    size_t length;
    FILE *file = open_memstream(&text, &length);
    EXPECT_OK(tn_runner_fprint(file, twins.runner));
    fclose(file);
    EXPECT(strstr(text, "_matmul: [6, 6] float32 arena+") && strstr(text, "[6, 6] bool constant"));
    EXPECT(strstr(text, "[6] int64 output") && strstr(text, "[6, 5] float32 input0"));
    free(text);
}

/* `filled` starts as a constant and then takes an input, and `steps` is read between two writes of constants. */
FUNCTION(write_to_constants) {
    tn_tensor *filled = tn_zeros(TN_DIMS(8), TN_FLOAT32, test_device());
    tn_tensor *steps = tn_arange(0, 4, 1, TN_FLOAT32, test_device());
    tn_add_(tn_narrow(filled, 0, 2, 4), tn_mul(INPUT(0), steps));
    tn_add_(steps, tn_int(10));
    tn_tensor *from_host = tn_from_data((float[]){1, 2, 3, 4}, TN_DIMS(4), TN_FLOAT32, test_device());
    tn_mul_(from_host, INPUT(0));
    return TN_LIST(tn_cumsum(filled, 0), tn_mul(from_host, steps), tn_ones(TN_DIMS(3), TN_INT64, test_device()));
}

TEST(constants_that_are_written_or_returned_are_made_afresh) {
    tn_list *inputs = TN_LIST(RANDOM(4));
    struct twins twins = twins_of(write_to_constants, inputs, NULL);
    EXPECT_REPLAYS(twins, inputs);
    tn_zero_(tn_list_get(tn_runner_run(twins.runner, inputs), 2));
    EXPECT_TWINS(twins, inputs);
}

FUNCTION(project) {
    return TN_LIST(tn_softmax(tn_relu(tn_linear(tn_tanh(INPUT(0)), data, NULL)), 1));
}

TEST(the_plan_unused_for_longest_makes_room) {
    tn_program *program = tn_program_capture(project, TN_LIST(RANDOM(2, 5)), RANDOM(3, 5), NULL);
    free_first_size(program);
    tn_runner_options options = tn_runner_defaults();
    options.max_plans = 3;
    struct twins twins = {program, tn_runner_new(program, &options)};
    static const int64_t sizes[] = {1, 300, 0, 1, 4, 1, 0, 300, 1}, planned[] = {1, 2, 3, 3, 4, 4, 4, 5, 5};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        EXPECT_TWINS(twins, TN_LIST(RANDOM(sizes[i], 5)));
        EXPECT(stats_of(twins.runner).planned == planned[i] && stats_of(twins.runner).plans <= 3);
    }
    int64_t largest = stats_of(twins.runner).arena_bytes;
    for (int64_t size = 5; size < 9; size++)
        EXPECT_TWINS(twins, TN_LIST(RANDOM(size, 5)));
    EXPECT(stats_of(twins.runner).arena_bytes < largest / 2);
}

TEST(sizes_are_worked_out_for_each_plan) {
    tn_program *program = tn_program_new();
    tn_input_spec spec = {sizeof spec, TN_DIMS(4), (tn_size_range[]){{1, 99, 0}}, test_device(), TN_FLOAT32, {0}};
    tn_variable x = tn_program_add_input(program, "x", &spec);
    tn_operand of_x[] = {tn_operand_variable(&x), tn_operand_value(tn_value_int(0))};
    tn_variable size = tn_program_add_call(program, tn_op_find("sym_size.int"), of_x, 2, NULL);
    tn_operand by_two[] = {tn_operand_variable(&size), tn_operand_value(tn_value_int(2))};
    tn_variable half = tn_program_add_call(program, tn_op_find("floor_divide"), by_two, 2, NULL);
    tn_operand narrowed[] = {of_x[0], of_x[1], of_x[1], tn_operand_variable(&half)};
    tn_variable front = tn_program_add_call(program, tn_op_find("narrow"), narrowed, 4, NULL);
    tn_operand scaled[] = {tn_operand_variable(&front), by_two[0]};
    tn_program_add_output(program, "y", tn_program_add_call(program, tn_op_find("div.Tensor"), scaled, 2, NULL));
    struct twins twins = {program, tn_runner_new(program, NULL)};
    EXPECT_REPLAYS(twins, TN_LIST(RANDOM(6)));
    EXPECT_REPLAYS(twins, TN_LIST(RANDOM(9)));
    EXPECT(stats_of(twins.runner).kernels == 1);
    EXPECT(tn_numel(tn_list_find(tn_runner_run(twins.runner, TN_LIST(RANDOM(6))), "y")) == 3);
    EXPECT_ERROR(tn_runner_run(twins.runner, TN_LIST(RANDOM(100))), TN_ERROR_SHAPE, "from 1 to 99");
}

FUNCTION(difference) {
    return TN_LIST(tn_cumsum(tn_flip(tn_sub(tn_softmax(INPUT(0), 0), INPUT(1)), TN_DIMS(0)), 0));
}

TEST(slices_of_one_tensor_share_a_plan) {
    tn_tensor *series = RANDOM(40);
    struct twins twins = twins_of(difference, TN_LIST(RANDOM(8), RANDOM(8)), NULL);
    for (int64_t start = 1; start < 30; start += 7)
        EXPECT_TWINS(twins, TN_LIST(tn_narrow(series, 0, start + 1, 8), tn_narrow(series, 0, start, 8)));
    EXPECT(stats_of(twins.runner).planned == 1);
    EXPECT_TWINS(twins, TN_LIST(tn_narrow(series, 0, 3, 8), tn_narrow(series, 0, 20, 8)));
    EXPECT_REPLAYS(twins, TN_LIST(tn_select(RANDOM(8, 3), 1, 1), RANDOM(8)));
}

TEST(one_tensor_for_two_inputs_is_another_signature) {
    tn_tensor *x = RANDOM(8);
    struct twins twins = twins_of(difference, TN_LIST(RANDOM(8), RANDOM(8)), NULL);
    EXPECT_REPLAYS(twins, TN_LIST(x, x));
    EXPECT_REPLAYS(twins, TN_LIST(x, RANDOM(8)));
}

TEST(inputs_are_found_by_name) {
    tn_list *inputs = tn_list_new(), *swapped = tn_list_new();
    tn_list_append_named(inputs, "a", RANDOM(8));
    tn_list_append_named(inputs, "b", RANDOM(8));
    tn_list_append_named(swapped, "b", RANDOM(8));
    struct twins twins = twins_of(difference, inputs, NULL);
    EXPECT_TWINS(twins, inputs);
    EXPECT_ERROR(tn_runner_run(twins.runner, swapped), TN_ERROR_ARGUMENT, "takes 2 inputs, but got 1");
    tn_list_append_named(swapped, "a", RANDOM(8));
    EXPECT_TWINS(twins, swapped);
    EXPECT(stats_of(twins.runner).replayed == 1);
}

FUNCTION(power) {
    return TN_LIST(tn_pow(INPUT(0), INPUT(1)));
}

TEST(a_number_is_part_of_the_signature) {
    tn_tensor *x = VECTOR(1, 4, 9);
    tn_runner *runner = tn_runner_new(tn_program_capture(power, TN_LIST(x, tn_float(1)), NULL, NULL), NULL);
    for (int round = 0; round < 2; round++) {
        EXPECT_CLOSE(tn_list_get(tn_runner_run(runner, TN_LIST(x, tn_float(2))), 0), VECTOR(1, 16, 81));
        EXPECT_CLOSE(tn_list_get(tn_runner_run(runner, TN_LIST(x, tn_float(0.5))), 0), VECTOR(1, 2, 3));
        EXPECT_CLOSE(tn_list_get(tn_runner_run(runner, TN_LIST(x, tn_float(1.5))), 0), VECTOR(1, 8, 27));
    }
    EXPECT(stats_of(runner).replayed == 3);
}

TEST(autocast_is_part_of_the_signature) {
    tn_tensor *weight = test_leaf(RANDOM(3, 5));
    tn_list *inputs = TN_LIST(RANDOM(2, 5));
    struct twins twins = twins_of(project, inputs, weight);
    EXPECT_REPLAYS(twins, inputs);
    tn_no_grad();
    tn_autocast(test_device().type, TN_BFLOAT16);
    EXPECT_REPLAYS(twins, inputs);
    tn_neg_(weight);
    EXPECT_TWINS(twins, inputs);
    EXPECT(stats_of(twins.runner).planned == 2);
}

/* ---- Outputs ---- */

FUNCTION(views) {
    tn_tensor *y = tn_softmax(tn_cumsum(tn_cumsum(tn_exp(INPUT(0)), 0), 1), 0);
    return TN_LIST(y, tn_t(y), tn_select(y, 0, 1), tn_t(INPUT(0)), tn_narrow(y, 0, 0, 0));
}

TEST(outputs_are_the_callers_and_alias_as_the_interpreters_do) {
    tn_list *inputs = TN_LIST(RANDOM(3, 4));
    struct twins twins = twins_of(views, inputs, NULL);
    EXPECT_REPLAYS(twins, inputs);
    tn_list *outputs = tn_runner_run(twins.runner, inputs), *before = tn_list_clone(outputs);
    tn_runner_run(twins.runner, TN_LIST(RANDOM(3, 4)));
    tn_free(twins.runner);
    EXPECT_NO_PROBLEM(compare_lists(outputs, before));
    EXPECT(tn_data_ptr(tn_list_get(outputs, 0)) == tn_data_ptr(tn_list_get(outputs, 1)));
    EXPECT(tn_data_ptr(tn_list_get(outputs, 3)) == tn_data_ptr(INPUT(0)));
}

TEST(outputs_go_to_tensors_of_any_layout) {
    tn_list *inputs = TN_LIST(RANDOM(3, 4));
    struct twins twins = twins_of(views, inputs, NULL);
    for (int round = 0; round < 3; round++) {
        tn_tensor *first = round == 1 ? tn_t(RANDOM(4, 3)) : RANDOM(3, 4);
        tn_list *targets = TN_LIST(first, RANDOM(4, 3), tn_select(RANDOM(4, 2), 1, 1), RANDOM(4, 3), RANDOM(0, 4));
        int64_t version = tn_tensor_version(first);
        tn_uniform_(INPUT(0), -1, 1, NULL);
        EXPECT_OK(tn_runner_run_into(twins.runner, inputs, targets));
        EXPECT_NO_PROBLEM(compare_lists(targets, tn_program_run(twins.program, inputs)));
        EXPECT(tn_tensor_version(first) > version);
    }
    tn_tensor *row = RANDOM(4);
    EXPECT_OK(tn_runner_run_into(twins.runner, inputs, TN_LIST(NULL, NULL, row, NULL, NULL)));
    EXPECT_CLOSE(row, tn_list_get(tn_program_run(twins.program, inputs), 2));
}

FUNCTION(fibonacci) {
    return TN_LIST(tn_add(INPUT(0), INPUT(1)), INPUT(0));
}

TEST(outputs_can_replace_the_inputs) {
    tn_list *state = TN_LIST(VECTOR(1, 2), VECTOR(0, 0));
    tn_runner *runner = twins_of(fibonacci, state, NULL).runner;
    for (int step = 0; step < 6; step++)
        tn_runner_run_into(runner, state, state);
    EXPECT_NO_PROBLEM(compare_lists(state, TN_LIST(VECTOR(13, 26), VECTOR(8, 16))));
    EXPECT(stats_of(runner).replayed == 5);
}

TEST(bad_arguments_are_named) {
    tn_list *inputs = TN_LIST(RANDOM(2), RANDOM(2));
    struct twins twins = twins_of(fibonacci, inputs, NULL);
    for (int round = 0; round < 2; round++) {
        EXPECT_ERROR(tn_runner_run_into(twins.runner, inputs, TN_LIST(RANDOM(2), RANDOM(3))), TN_ERROR_SHAPE,
                     "output 1 is [2] float32");
        EXPECT_ERROR(tn_runner_run_into(twins.runner, inputs, TN_LIST(VECTOR_OF(TN_FLOAT64, 1, 2), NULL)),
                     TN_ERROR_DTYPE, "is [2] float64");
        EXPECT_ERROR(tn_runner_run_into(twins.runner, inputs, TN_LIST(tn_expand(RANDOM(1), TN_DIMS(2)), NULL)),
                     TN_ERROR_ARGUMENT, "share an address");
    }
    EXPECT_ERROR(tn_runner_run_into(twins.runner, inputs, TN_LIST(RANDOM(2))), TN_ERROR_ARGUMENT,
                 "has 2 outputs, but got 1");
    EXPECT_ERROR(tn_runner_run(twins.runner, TN_LIST(RANDOM(2), NULL)), TN_ERROR_NOT_FOUND, "is missing");
    EXPECT_ERROR(tn_runner_run(twins.runner, NULL), TN_ERROR_HANDLE, "runner_run");
    EXPECT_ERROR(tn_runner_run((tn_runner *)twins.program, inputs), TN_ERROR_HANDLE, "a runner");
    EXPECT_ERROR(tn_runner_get_stats(twins.runner, NULL), TN_ERROR_ARGUMENT, "`stats` is NULL");
    tn_runner_options options = tn_runner_defaults();
    options.max_plans = 0;
    EXPECT_ERROR(tn_runner_new(twins.program, &options), TN_ERROR_ARGUMENT, "at least 1");
    EXPECT_TWINS(twins, inputs);
}

FUNCTION(look_up) {
    return TN_LIST(tn_embedding(INPUT(0), data));
}

TEST(a_replay_reports_a_bad_index_and_goes_on) {
    tn_list *inputs = TN_LIST(VECTOR_OF(TN_INT64, 0, 2));
    struct twins twins = twins_of(look_up, inputs, RANDOM(3, 4));
    EXPECT_REPLAYS(twins, inputs);
    tn_runner_run(twins.runner, TN_LIST(VECTOR_OF(TN_INT64, 0, 7)));
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_INDEX, "7");
    EXPECT_REPLAYS(twins, inputs);
}

TEST(the_profiler_sees_each_kernel) {
    tn_list *inputs = TN_LIST(RANDOM(2), RANDOM(2));
    tn_runner *runner = twins_of(fibonacci, inputs, NULL).runner;
    tn_runner_run(runner, inputs);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_runner_run(runner, inputs);
    tn_profiler_stop(profiler);
    tn_profiler_event event = {.size = sizeof event};
    EXPECT(tn_profiler_event_count(profiler) == 1 && stats_of(runner).replayed == 1);
    EXPECT_OK(tn_profiler_get_event(profiler, 0, &event));
    EXPECT(strcmp(event.name, "add.Tensor") == 0);
}

FUNCTION(convolve) {
    return TN_LIST(tn_conv2d(INPUT(0), INPUT(1), NULL, 1, 1));
}

TEST(a_plan_holds_for_one_choice_of_winograd) {
    tn_list *inputs = TN_LIST(RANDOM(1, 2, 4, 4), RANDOM(2, 2, 3, 3));
    struct twins twins = twins_of(convolve, inputs, NULL);
    for (int allowed = 0; allowed < 2; allowed++) {
        tn_set_setting(TN_SETTING_CONV_WINOGRAD, allowed);
        EXPECT_TWINS(twins, inputs);
    }
    EXPECT(stats_of(twins.runner).planned == 2);
}
