/* Recurrent layers and their gradients, by cuDNN and by products and fused steps. */
#include "support/recurrent.h"
#include "cuda/gpu.h"

static const struct layers cases[] = {
    {LSTM, 3, 4, 3, 8, .extra_layers = 1, .bidirectional = true},
    {LSTM, 4, 4, 2, 6, .projected = 4, .extra_layers = 1, .bidirectional = true, .packed = true},
    {LSTM, 2, 2, 2, 3, .projected = 3, .no_biases = true},
    {GRU, 2, 17, 5, 19, .packed = true},
    {GRU, 3, 4, 2, 4, .extra_layers = 2, .no_biases = true, .dropout = 0.25},
    {RNN_TANH, 3, 3, 1, 5, .bidirectional = true, .packed = true},
    {RNN_RELU, 3, 1, 4, 3, .extra_layers = 1},
};

static void expect_like_cpu(const struct layers *net, tn_list *arguments) {
    tn_list *expected = exact_results(net, arguments);
    tn_seed(1);
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR);
    tn_list *actual = with_gradients(run_layers(net, arguments), arguments);
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_OFF);
    expect_results(actual, expected, test_tolerance(tn_tensor_dtype(tn_list_get(arguments, 0))));
}

static tn_list *leaves_for(const struct layers *net, tn_dtype dtype) {
    return leaves_on(layer_arguments(net, dtype), test_device(), dtype);
}

TEST_LOOP(with_and_without_the_vendor, COUNT_OF(cases)) {
    for (int vendor = 0; vendor < 2; vendor++) {
        tn_set_setting(TN_SETTING_VENDOR_KERNELS, vendor);
        expect_like_cpu(&cases[_i], leaves_for(&cases[_i], TN_FLOAT32));
        expect_like_cpu(&cases[_i], leaves_for(&cases[_i], dtypes[1 + (_i + vendor) % 3]));
    }
}

TEST_LOOP(any_one_argument_may_lie_awkwardly, 7) {
    struct layers net = {LSTM, 2, 2, 3, .hidden = 4};
    tn_list *arguments = leaves_for(&net, TN_FLOAT32);
    for (int gaps = 0; gaps < 2; gaps++) {
        tn_list_set(arguments, _i, test_leaf((gaps ? with_gaps : misaligned)(tn_list_get(arguments, _i))));
        expect_like_cpu(&net, arguments);
    }
}

TEST_LOOP(both_passes_replay_from_a_graph, 2) {
    const struct layers *net = &cases[1];
    tn_set_setting(TN_SETTING_VENDOR_KERNELS, _i);
    tn_list *arguments = leaves_for(net, TN_FLOAT32);
    with_gradients(run_layers(net, arguments), arguments);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_list *actual = with_gradients(run_layers(net, arguments), arguments);
    EXPECT_OK(tn_cuda_graph_end(graph));
    for (int replay = 0; replay < 2; replay++) {
        for (int64_t i = 0; i < tn_list_size(arguments); i++)
            tn_mul_(tn_detach(tn_list_get(arguments, i)), tn_float(-0.9));
        tn_cuda_graph_replay(graph);
        expect_results(actual, exact_results(net, arguments), test_tolerance(TN_FLOAT32));
    }
}
