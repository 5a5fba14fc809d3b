/* The float32 recurrence on the register tile, in each way that threads share it, against float64 composed of ops. */
#include "support/recurrent.h"
#include "kernels/kernels.h"

/* Weights of over 2^16 elements are shared by blocks of units, and smaller ones by sequences. */
static const struct layers cases[] = {
    {LSTM, 3, 2, 3, 5, .no_biases = true},
    {LSTM, 5, 53, 2, 19, .bidirectional = true, .packed = true},
    {LSTM, 4, 7, 2, 133, .bidirectional = true, .packed = true},
    {GRU, 9, 101, 2, 17, .extra_layers = 1},
    {GRU, 4, 9, 2, 150, .bidirectional = true, .packed = true},
    {RNN_TANH, 2, 1, 1, 400, .no_biases = true},
    {RNN_TANH, 3, 4, 2, 1, .bidirectional = true},
    {RNN_RELU, 6, 5, 3, 67, .bidirectional = true, .packed = true},
};

TEST_LOOP(whole_sequences_agree_with_single_steps, COUNT_OF(cases)) {
    const struct layers *net = &cases[_i];
    tn_list *arguments = leaves_on(layer_arguments(net, TN_FLOAT32), tn_cpu(), TN_FLOAT32);
    tn_list *expected = exact_results(net, arguments);
    int threads = tn_get_num_threads();
    for (int count = 1; count <= 3; count++) {
        tn_scope scope = tn_scope_begin();
        tn_set_num_threads(count);
        expect_results(with_gradients(run_layers(net, arguments), arguments), expected, 1e-5);
        tn_no_grad();
        expect_results(run_layers(net, arguments), expected, 1e-5);
        tn_scope_end(scope);
    }
    tn_set_num_threads(threads);
}

TEST_LOOP(the_plain_loop_stands_in_for_the_tile, 2) {
    const struct layers *net = &cases[1 + 2 * _i];
    tn_list *arguments = leaves_on(layer_arguments(net, TN_FLOAT32), tn_cpu(), TN_FLOAT32);
    tn_list *expected = exact_results(net, arguments);
    use_tuned_kernels(false);
    expect_results(with_gradients(run_layers(net, arguments), arguments), expected, 1e-5);
}

TEST(threads_share_the_rows_of_a_large_step) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(150, 1), -1, 1),
              *h = test_uniform(TN_FLOAT32, TN_DIMS(150, 67), -1, 1);
    tn_tensor *w_ih = test_uniform(TN_FLOAT32, TN_DIMS(201, 1), -1, 1);
    tn_tensor *w_hh = test_uniform(TN_FLOAT32, TN_DIMS(201, 67), -0.1, 0.1);
    tn_tensor *whole = tn_gru_cell(test_leaf(x), h, w_ih, w_hh, NULL, NULL);
    tn_backward(tn_sum(whole));
    for (int64_t row = 0; row < 150; row += 74) {
        tn_tensor *one = test_leaf(tn_narrow(tn_detach(x), 0, row, 1));
        tn_tensor *alone = tn_gru_cell(one, tn_narrow(h, 0, row, 1), w_ih, w_hh, NULL, NULL);
        tn_backward(tn_sum(alone));
        EXPECT_CLOSE(tn_narrow(whole, 0, row, 1), alone);
        EXPECT_CLOSE(tn_narrow(tn_grad(x), 0, row, 1), tn_grad(one));
    }
}
