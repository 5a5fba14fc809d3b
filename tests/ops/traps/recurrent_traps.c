/* The kinds of fault that recurrent layers could have. Most run with 1 unit and with 67. */
#include "support/recurrent.h"

#include <tensor/call.h>

static tn_list *plain_params(int64_t gates, int64_t units) {
    return TN_LIST(MATRIX(gates * units, 1, 1), MATRIX(gates * units, units, 0));
}

static const tn_rnn_options no_biases = {.size = sizeof no_biases, .num_layers = 1};

TEST_LOOP(saturated_gates_stay_finite, 2) {
    int64_t units = _i ? 67 : 1;
    tn_tensor *x = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(2, 1, 1), 200, -200)), *y, *cy;
    tn_lstm(x, NULL, NULL, plain_params(4, units), &no_biases, &y, NULL, &cy);
    EXPECT_CLOSE(tn_select(y, 2, -1), MATRIX(2, 1, tanh(1), 0));
    EXPECT_CLOSE(cy, tn_zeros_like(cy));
    tn_backward(tn_sum(y));
    EXPECT_CLOSE(tn_grad(x), tn_zeros_like(x));
}

TEST_LOOP(nan_stays_in_its_own_sequence, 4) {
    int64_t units = _i & 1 ? 67 : 1;
    tn_tensor *x = TENSOR(TN_FLOAT32, TN_DIMS(2, 3, 1), -3, NAN, 3, -1, 1, 0), *y;
    if (_i & 2)
        tn_rnn_relu(x, NULL, plain_params(1, units), &no_biases, &y, NULL);
    else
        y = tn_unsqueeze(tn_rnn_relu_cell(tn_select(x, 0, 0), MATRIX(3, units, 0), MATRIX(units, 1, 1),
                                          MATRIX(units, units, 0), NULL, NULL),
                         0);
    EXPECT_EQUAL(tn_select(tn_select(y, 0, 0), 1, -1), VECTOR(0, NAN, 3));
    if (_i & 2)
        EXPECT_EQUAL(tn_select(tn_select(y, 0, 1), 1, -1), VECTOR(0, NAN, 0));
}

TEST(the_padding_reaches_no_result_and_no_gradient) {
    tn_tensor *x = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(2, 2, 1), 1, 2, 3, NAN)), *data, *sizes, *hy;
    tn_list *params = TN_LIST(test_leaf(MATRIX(1, 1, 2)), MATRIX(1, 1, 1));
    tn_pack_padded_sequence(x, tn_arange(2, 0, -1, TN_INT64, tn_cpu()), false, &data, &sizes, NULL);
    tn_rnn_relu_data(data, sizes, NULL, NULL, params, &no_biases, NULL, &hy);
    EXPECT_EQUAL(tn_ravel(hy), VECTOR(8, 4));
    tn_backward(tn_sum(hy));
    EXPECT_EQUAL(tn_ravel(tn_grad(x)), VECTOR(2, 2, 2, 0));
    EXPECT_EQUAL(tn_grad(tn_list_get(params, 0)), MATRIX(1, 1, 6));
}

TEST_LOOP(a_write_before_the_backward_pass_is_an_error, 2) {
    tn_tensor *data = test_leaf(MATRIX(3, 1, 1)), *sizes = tn_arange(2, 0, -1, TN_INT64, tn_cpu()), *y;
    tn_list *params = plain_params(3, 2);
    tn_gru_data(data, sizes, NULL, NULL, params, &no_biases, &y, NULL);
    tn_add_(_i ? sizes : tn_list_get(params, 1), tn_int(1));
    EXPECT_ERROR(tn_backward(tn_sum(y)), TN_ERROR_AUTOGRAD, _i ? "batch_sizes" : "");
}

TEST(a_long_sequence_needs_no_recursion) {
    int64_t steps = test_device().type == TN_DEVICE_CPU ? 100000 : 100;
    tn_tensor *x = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(steps, 1, 1), 1)), *hy;
    tn_rnn_relu(x, NULL, TN_LIST(MATRIX(1, 1, 1), MATRIX(1, 1, 1)), &no_biases, NULL, &hy);
    EXPECT_EQUAL(tn_ravel(hy), VECTOR((double)steps));
    tn_backward(hy);
    EXPECT_EQUAL(tn_grad(x), tn_ones_like(x));
}

static void fail_at_zero(tn_op_call *call, void *countdown) {
    if ((*(int *)countdown)-- == 0)
        tn_error_set(TN_ERROR_MEMORY, "the chosen op failed");
    else
        tn_call_next(call);
}

/* Each op inside the two passes fails in turn, as one that ran out of memory would. */
TEST_LOOP(a_failure_at_any_point_is_only_an_error, 2) {
    enum { LEVEL = TN_LEVEL_TAPE + 1 };
    static int countdown;
    struct layers net = {LSTM, 2, 2, 1, 2, .projected = 1, .packed = true};
    tn_list *arguments = leaves_on(layer_arguments(&net, TN_FLOAT32), test_device(), TN_FLOAT32);
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = _i;
    EXPECT_OK(tn_register_interceptor(LEVEL, false, fail_at_zero, &countdown, NULL));
    bool finished = false;
    for (int chosen = 0; !finished; chosen++) {
        tn_scope scope = tn_scope_begin();
        countdown = chosen;
        tn_set_interceptor_enabled(LEVEL, true);
        tn_list *results = run_layers(&net, arguments);
        finished = tn_autograd_grad(results, arguments, results, &options) != NULL;
        tn_scope_end(scope);
        EXPECT_NO_PROBLEM(finished ? NULL : test_take_error(TN_ERROR_MEMORY, "the chosen op failed"));
        EXPECT(finished == (countdown >= 0) && (chosen > 0 || !finished));
    }
    tn_unregister_interceptor(LEVEL);
}
