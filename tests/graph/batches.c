/* Captured programs on other sizes than those of their examples. */
#include "graph/programs.h"

FUNCTION(last_step) {
    return tn_sin(tn_select(tn_transpose(tn_mul(x, data), 0, 1), 0, -1));
}

TEST(a_view_that_needs_a_gradient_is_recorded_as_its_op) {
    tn_tensor *gain = test_leaf(doubles(TN_DIMS(1))), *larger = doubles(TN_DIMS(4, 5));
    tn_program *program = CAPTURE(last_step, gain, doubles(TN_DIMS(2, 3)));
    EXPECT_CALLS(program, "mul transpose select sin");
    tn_input_spec spec = *tn_program_input(program, 0)->input;
    spec.ranges = (const tn_size_range[]){{1, 9, 0}, {1, 9, 0}};
    tn_program_set_input(program, 0, &spec);
    tn_tensor *actual = RUN(program, larger), *expected = last_step_body(larger, NULL, gain);
    EXPECT_EQUAL(actual, expected);
    EXPECT_EQUAL(tape_gradient(tn_sum(actual), gain), tape_gradient(tn_sum(expected), gain));
}

static tn_tensor *read_sequence(tn_module *self, tn_tensor *x, void *data) {
    (void)data;
    tn_tensor *steps = NULL;
    tn_nn_rnn_forward(tn_module_child(self, 0), x, NULL, &steps, NULL);
    return tn_select(steps, 1, -1);
}

static tn_tensor *sequences(int64_t count) {
    return test_uniform(TN_FLOAT32, TN_DIMS(count, 3, 4), -1, 1);
}

TEST_LOOP(a_batched_capture_takes_any_batch_size, 2) {
    tn_nn_rnn_options options = tn_nn_rnn_defaults();
    options.batch_first = true;
    tn_module *model = tn_module_new("Reader", read_sequence, NULL, NULL);
    tn_module_append(model, tn_nn_gru(4, 5, &options));
    tn_module_to_device(model, test_device());
    tn_set_grad_enabled(_i);
    tn_program *program = tn_program_capture_batched(model, TN_LIST(sequences(2)));
    for (int64_t count = 1; count < 8; count += 3) {
        tn_tensor *x = sequences(count);
        EXPECT_CLOSE(RUN(program, x), tn_forward(model, x));
    }
    EXPECT_ERROR(RUN(program, tn_narrow(sequences(2), 1, 0, 2)), TN_ERROR_SHAPE, "dimension 1");
}

TEST(a_batched_capture_refuses_what_has_no_free_batch) {
    tn_module *fixed = tn_nn_unflatten(0, TN_DIMS(2, 1)), *relu = tn_nn_relu();
    EXPECT_ERROR(tn_program_capture_batched(fixed, TN_LIST(sequences(2))), TN_ERROR_UNSUPPORTED,
                 "Unflatten depends on its batch size");
    EXPECT_ERROR(tn_program_capture_batched(relu, TN_LIST(SCALAR(1))), TN_ERROR_SHAPE, "a batch of at least 1");
    EXPECT_ERROR(tn_program_capture_batched(relu, TN_LIST(sequences(0))), TN_ERROR_SHAPE, "a batch of at least 1");
    EXPECT_ERROR(tn_program_capture_batched(relu, NULL), TN_ERROR_HANDLE, "program_capture_batched");
}
