/* Capturing functions, modules and training steps, and running what was captured. */
#include "graph/programs.h"

FUNCTION(mixed) {
    tn_list *halves = tn_chunk(tn_mul(x, tn_float(2)), 2, 0);
    tn_tensor *joined = tn_cat(TN_LIST(tn_list_get(halves, 1), y, tn_list_get(halves, 0)), 0);
    tn_relu_(tn_narrow(joined, 0, 1, 3));
    return tn_softmax(joined, 0);
}

TEST(records_the_outermost_ops_and_runs_on_other_values) {
    tn_program *program = CAPTURE(mixed, NULL, doubles(TN_DIMS(4)), doubles(TN_DIMS(2)));
    EXPECT_CALLS(program, "mul chunk cat narrow relu_ softmax");
    tn_tensor *x = test_leaf(doubles(TN_DIMS(4))), *y = tn_select(doubles(TN_DIMS(2, 2)), 1, 1);
    EXPECT_EQUAL(RUN(program, x, y), mixed_body(x, y, NULL));
    EXPECT_EQUAL(tape_gradient(tn_prod(RUN(program, x, y)), x), tape_gradient(tn_prod(mixed_body(x, y, NULL)), x));
}

TEST(checks_inputs_against_the_signature) {
    tn_list *inputs = tn_list_new();
    tn_list_append_named(inputs, "x", VECTOR(1, 2, 3, 4));
    tn_list_append_named(inputs, "y", VECTOR(5, 6));
    tn_program *program = tn_program_capture(mixed, inputs, NULL, NULL);
    tn_list *swapped = tn_list_new();
    tn_list_append_named(swapped, "y", VECTOR(5, 6));
    tn_list_append_named(swapped, "x", VECTOR(1, 2, 3, 4));
    EXPECT_EQUAL(tn_list_get(tn_program_run(program, swapped), 0), tn_list_get(mixed(inputs, NULL), 0));
    tn_list *misnamed = tn_list_new();
    tn_list_extend_with_prefix(misnamed, "my_", inputs);
    EXPECT_ERROR(tn_program_run(program, misnamed), TN_ERROR_NOT_FOUND, "`x` is missing; inputs that all have names");
    EXPECT_ERROR(RUN(program, VECTOR(1)), TN_ERROR_ARGUMENT, "takes 2 inputs, but got 1");
    EXPECT_ERROR(RUN(program, VECTOR(1), VECTOR(1, 2)), TN_ERROR_SHAPE, "`x` must have a shape of [4], but has [1]");
    EXPECT_ERROR(RUN(program, doubles(TN_DIMS(4)), VECTOR(1, 2)), TN_ERROR_DTYPE, "`x` must be float32");
    EXPECT_ERROR(RUN(program, tn_to_device(VECTOR(1, 2, 3, 4), tn_meta()), VECTOR(1, 2)), TN_ERROR_DEVICE, "on meta");
}

FUNCTION(accumulates) {
    static const float start[] = {10, 20};
    tn_tensor *own = tn_from_data(start, TN_DIMS(2), TN_FLOAT32, test_device());
    tn_add_(own, x);
    tn_add_(data, own);
    tn_neg_(x);
    return own;
}

TEST(writes_reach_the_state_and_the_inputs_but_not_the_next_run) {
    tn_tensor *total = VECTOR(0, 0), *matrix = MATRIX(2, 2, 1, 2, 3, 4);
    tn_program *program = CAPTURE(accumulates, total, VECTOR(1, 1));
    EXPECT_EQUAL(RUN(program, tn_select(matrix, 1, 1)), VECTOR(12, 24));
    EXPECT_EQUAL(total, VECTOR(23, 45));
    EXPECT_EQUAL(matrix, MATRIX(2, 2, 1, -2, 3, -4));
}

FUNCTION(difference) {
    return tn_sub(x, y);
}

TEST(one_example_may_stand_for_two_inputs) {
    tn_tensor *x = VECTOR(1, 2);
    EXPECT_EQUAL(RUN(CAPTURE(difference, NULL, x, x), VECTOR(5, 5), x), VECTOR(4, 3));
}

FUNCTION(half_recorded) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *scale = tn_scope_end_with(scope, tn_exp(x));
    return tn_sum(tn_mul(tn_mul(x, scale), tn_detach(x)));
}

TEST(what_had_no_gradient_has_none) {
    tn_program *program = CAPTURE(half_recorded, NULL, doubles(TN_DIMS(3)));
    tn_tensor *x = test_leaf(doubles(TN_DIMS(3)));
    EXPECT_CLOSE(tape_gradient(RUN(program, x), x), tn_mul(x, tn_exp(x)));
}

FUNCTION(reads) {
    return tn_item(tn_sum(x)) > 0 ? x : tn_neg(x);
}

FUNCTION(finds) {
    return tn_nonzero(x);
}

FUNCTION(goes_backward) {
    return tape_gradient(tn_sum(tn_square(x)), x);
}

TEST(refuses_what_a_program_cannot_hold) {
    EXPECT_ERROR(CAPTURE(reads, NULL, VECTOR(1)), TN_ERROR_STATE, "item: cannot read a tensor during a capture");
    EXPECT_ERROR(CAPTURE(finds, NULL, VECTOR(1)), TN_ERROR_STATE, "its shape depends on values");
    EXPECT_ERROR(CAPTURE(goes_backward, NULL, test_leaf(VECTOR(1))), TN_ERROR_STATE, "`training_step`");
    EXPECT(tn_item(SCALAR(1)) == 1);
}

FUNCTION(sum_of_squares) {
    return tn_sum(tn_square(tn_t(tn_sin(x))));
}

FUNCTION(per_sample) {
    return APPLY(tn_func_vmap(tn_func_grad(FUNC(sum_of_squares), 1), 0), x);
}

TEST(transforms_are_captured_as_the_ops_that_they_become) {
    tn_program_capture_options options = tn_program_capture_defaults();
    options.training_step = true;
    tn_program *program = tn_program_capture(per_sample, TN_LIST(doubles(TN_DIMS(2, 3, 4))), NULL, &options);
    tn_tensor *x = doubles(TN_DIMS(2, 3, 4));
    EXPECT_CLOSE(RUN(program, x), tn_sin(tn_add(x, x)));
}

/* ---- Modules ---- */

static tn_module *small_network(void) {
    tn_seed(5);
    tn_module *model = TN_SEQUENTIAL(tn_nn_conv2d(2, 4, 3, 1, 1, true), tn_nn_batch_norm2d(4), tn_nn_relu(),
                                     tn_nn_dropout(0.25), tn_nn_flatten(), tn_nn_linear(64, 3, true));
    tn_module_to_device(model, test_device());
    return model;
}

static tn_tensor *images(void) {
    return test_uniform(TN_FLOAT32, TN_DIMS(3, 2, 4, 4), -1, 1);
}

static void expect_same_state(tn_module *actual, tn_module *expected) {
    tn_list *state = tn_module_state_dict(expected), *own = tn_module_state_dict(actual);
    EXPECT(tn_list_size(own) == tn_list_size(state));
    for (int64_t i = 0; i < tn_list_size(state); i++)
        EXPECT_CLOSE(tn_list_find(own, tn_list_name(state, i)), tn_list_get(state, i));
}

struct trainer {
    tn_module *model;
    tn_optimizer *optimizer;
};

static struct trainer trainer_for(tn_module *model) {
    return (struct trainer){model, tn_adamw(tn_module_parameters(model), NULL)};
}

FUNCTION(step) {
    const struct trainer *trainer = data;
    tn_tensor *loss = tn_cross_entropy(tn_forward(trainer->model, x), y, TN_REDUCE_MEAN);
    tn_backward(loss);
    tn_optimizer_step(trainer->optimizer);
    tn_optimizer_zero_grad(trainer->optimizer);
    return loss;
}

TEST(a_captured_module_trains_like_the_module) {
    tn_module *original = small_network(), *twin = small_network();
    tn_tensor *x = images(), *y = VECTOR_OF(TN_INT64, 0, 2, 1);
    tn_seed(1);
    tn_program *program = tn_program_capture_module(original, TN_LIST(x));
    tn_forward(twin, x);
    struct trainer captured = trainer_for(tn_module_clone(tn_program_module(program))), eager = trainer_for(twin);
    for (uint64_t seed = 0; seed < 3; seed++) {
        tn_seed(seed);
        tn_tensor *loss = step_body(x, y, &captured);
        tn_seed(seed);
        EXPECT_EQUAL(loss, step_body(x, y, &eager));
    }
    expect_same_state(captured.model, twin);
}

TEST_LOOP(a_whole_step_replays_and_follows_the_learning_rate, 2) {
    struct trainer captured = trainer_for(small_network()), eager = trainer_for(small_network());
    tn_tensor *y = VECTOR_OF(TN_INT64, 0, 2, 1);
    tn_program_capture_options options = tn_program_capture_defaults();
    options.training_step = true;
    tn_program_optimize_options tidy = tn_program_optimize_defaults();
    tidy.freeze = false;
    tn_program *program = NULL;
    for (int turn = 0; turn < 5; turn++) {
        tn_tensor *x = images();
        tn_optimizer_set_lr(captured.optimizer, 0, 0.01 / (1 + turn));
        tn_optimizer_set_lr(eager.optimizer, 0, 0.01 / (1 + turn));
        tn_seed((uint64_t)turn);
        tn_tensor *expected = step_body(x, y, &eager);
        tn_seed((uint64_t)turn);
        if (turn == 0)
            step_body(x, y, &captured);
        else if (turn == 1)
            program = tn_program_capture(step, TN_LIST(x, y), &captured, &options);
        else
            EXPECT_CLOSE(RUN(_i ? tn_program_optimize(program, &tidy) : program, x, y), expected);
    }
    expect_same_state(captured.model, eager.model);
}

TEST(a_step_needs_an_optimizer_that_has_its_state) {
    struct trainer trainer = trainer_for(small_network());
    tn_program_capture_options options = tn_program_capture_defaults();
    options.training_step = true;
    EXPECT_ERROR(tn_program_capture(step, TN_LIST(images(), VECTOR_OF(TN_INT64, 0, 2, 1)), &trainer, &options),
                 TN_ERROR_STATE, "take one step before");
}

TEST(autocast_is_captured_as_casts) {
    tn_module *model = small_network();
    tn_module_eval(model);
    tn_tensor *x = images();
    tn_scope scope = tn_scope_begin();
    tn_autocast(test_device().type, TN_BFLOAT16);
    tn_list *both = TN_LIST(tn_forward(model, x));
    tn_program *program = tn_keep(tn_program_capture_module(model, TN_LIST(images())));
    both = tn_scope_end_with(scope, both);
    EXPECT_EQUAL(RUN(program, x), tn_list_get(both, 0));
    tn_tensor *weight = tn_module_get_parameter(model, "5.weight");
    EXPECT_OK(tape_gradient(tn_sum(RUN(program, x)), weight));
    tn_free(program);
}

TEST(moves_to_another_device) {
    tn_module *model = small_network();
    tn_program *moved = tn_program_to(tn_program_capture_module(model, TN_LIST(images())), tn_meta());
    EXPECT(tn_tensor_device(RUN(moved, tn_to_device(images(), tn_meta()))).type == TN_DEVICE_META);
    EXPECT(tn_requires_grad(tn_list_find(tn_program_parameters(moved), "0.weight")));
    EXPECT(tn_device_equal(tn_tensor_device(tn_module_get_parameter(model, "0.weight")), test_device()));
}

static const char *run_on_thread(int thread, void *program) {
    tn_scope scope = tn_scope_begin();
    bool right = tn_item(RUN(program, SCALAR(thread), SCALAR(1))) == thread - 1;
    tn_scope_end(scope);
    return right ? NULL : "a wrong result";
}

TEST(threads_share_a_program) {
    EXPECT_NO_PROBLEM(test_on_threads(4, run_on_thread, CAPTURE(difference, NULL, SCALAR(0), SCALAR(0))));
}
