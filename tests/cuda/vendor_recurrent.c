/* That cuDNN really runs recurrent layers, under the settings, and that our own kernels do whenever it refuses. */
#include "cuda/gpu.h"
#include "support/recurrent.h"

#include <string.h>

#pragma GCC visibility push(default)
#include <cudnn.h>
#pragma GCC visibility pop

/* ---- Spies, which the plug-in calls in place of cuDNN's functions (see spies.c) ---- */

enum stage { PLAN, FORWARD, BACKWARD_DATA, BACKWARD_WEIGHTS, STAGES };

static int calls[STAGES];
static enum stage refused = STAGES;

#define SPY(stage, function, ...)                                                                                      \
    return calls[stage]++, refused == (stage) ? CUDNN_STATUS_NOT_SUPPORTED                                             \
                                              : ((__typeof__(&(function)))plugin_function(#function))(__VA_ARGS__)

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnForwardMode_t mode,
                                        cudnnRNNDataDescriptor_t x, size_t *work_bytes, size_t *reserve_bytes) {
    SPY(PLAN, cudnnGetRNNTempSpaceSizes, handle, rnn, mode, x, work_bytes, reserve_bytes);
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnForwardMode_t mode,
                              const int32_t lengths[], cudnnRNNDataDescriptor_t input, const void *x,
                              cudnnRNNDataDescriptor_t output, void *y, cudnnTensorDescriptor_t hidden, const void *hx,
                              void *hy, cudnnTensorDescriptor_t cell, const void *cx, void *cy, size_t weight_bytes,
                              const void *weights, size_t work_bytes, void *work, size_t reserve_bytes, void *reserve) {
    SPY(FORWARD, cudnnRNNForward, handle, rnn, mode, lengths, input, x, output, y, hidden, hx, hy, cell, cx, cy,
        weight_bytes, weights, work_bytes, work, reserve_bytes, reserve);
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, const int32_t lengths[],
                                      cudnnRNNDataDescriptor_t output, const void *y, const void *dy,
                                      cudnnRNNDataDescriptor_t input, void *dx, cudnnTensorDescriptor_t hidden,
                                      const void *hx, const void *dhy, void *dhx, cudnnTensorDescriptor_t cell,
                                      const void *cx, const void *dcy, void *dcx, size_t weight_bytes,
                                      const void *weights, size_t work_bytes, void *work, size_t reserve_bytes,
                                      void *reserve) {
    SPY(BACKWARD_DATA, cudnnRNNBackwardData_v8, handle, rnn, lengths, output, y, dy, input, dx, hidden, hx, dhy, dhx,
        cell, cx, dcy, dcx, weight_bytes, weights, work_bytes, work, reserve_bytes, reserve);
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnWgradMode_t mode,
                                         const int32_t lengths[], cudnnRNNDataDescriptor_t input, const void *x,
                                         cudnnTensorDescriptor_t hidden, const void *hx,
                                         cudnnRNNDataDescriptor_t output, const void *y, size_t weight_bytes,
                                         void *grads, size_t work_bytes, void *work, size_t reserve_bytes,
                                         void *reserve) {
    SPY(BACKWARD_WEIGHTS, cudnnRNNBackwardWeights_v8, handle, rnn, mode, lengths, input, x, hidden, hx, output, y,
        weight_bytes, grads, work_bytes, work, reserve_bytes, reserve);
}

/* ---- Tests ---- */

static const struct layers usual = {LSTM, 3, 4, 8, 8, .extra_layers = 1, .bidirectional = true};

static tn_list *start(const struct layers *net, tn_dtype dtype) {
    memset(calls, 0, sizeof calls);
    refused = STAGES;
    return leaves_on(layer_arguments(net, dtype), test_device(), dtype);
}

static void expect_passes(int forward, int data, int weights) {
    EXPECT(!tn_error());
    ck_assert_int_eq(calls[FORWARD], forward);
    ck_assert_int_eq(calls[BACKWARD_DATA], data);
    ck_assert_int_eq(calls[BACKWARD_WEIGHTS], weights);
}

static void expect_right_step(const struct layers *net, tn_list *arguments) {
    tn_list *expected = exact_results(net, arguments);
    tn_seed(1);
    expect_results(with_gradients(run_layers(net, arguments), arguments), expected, test_tolerance(TN_FLOAT32));
}

TEST_LOOP(cudnn_runs_a_whole_stack_in_one_call, REAL_COUNT) {
    for (int variant = 0; variant < 5; variant++) {
        struct layers net = usual;
        net.kind = variant % 4;
        net.projected = variant == 4 ? 4 : 0;
        net.packed = (variant + _i) % 2;
        tn_list *arguments = start(&net, dtypes[_i]);
        with_gradients(run_layers(&net, arguments), arguments);
        expect_passes(1, 1, 1);
    }
}

TEST(dropout_takes_a_call_for_each_layer) {
    struct layers net = usual;
    net.dropout = 0.5;
    expect_right_step(&net, start(&net, TN_FLOAT32));
    expect_passes(2, 2, 2);
}

TEST(only_the_passes_that_are_needed_run) {
    tn_list *arguments = start(&usual, TN_FLOAT32), *expected = exact_results(&usual, arguments);
    for (int64_t i = 0; i < tn_list_size(arguments); i++)
        tn_requires_grad_(tn_list_get(arguments, i), false);
    expect_results(run_layers(&usual, arguments), expected, test_tolerance(TN_FLOAT32));
    expect_passes(1, 0, 0);
    tn_list *input = TN_LIST(test_leaf(tn_list_get(arguments, 0)));
    expect_results(with_gradients(run_layers(&usual, arguments), input), expected, test_tolerance(TN_FLOAT32));
    expect_passes(2, 1, 0);
}

/* The reserve has to survive the first pass, and a change of setting between the passes. */
TEST(a_retained_graph_runs_backward_again) {
    tn_list *arguments = start(&usual, TN_FLOAT32), *results = run_layers(&usual, arguments);
    for (int pass = 0; pass < 2; pass++) {
        tn_set_setting(TN_SETTING_CONV_TF32, pass);
        expect_results(with_gradients(results, arguments), exact_results(&usual, arguments),
                       test_tolerance(TN_FLOAT32));
    }
    expect_passes(1, 2, 2);
}

TEST(tf32_follows_the_setting_for_convolutions) {
    tn_list *arguments = start(&usual, TN_FLOAT32), *expected = exact_results(&usual, arguments);
    tn_set_setting(TN_SETTING_MATMUL_TF32, 1);
    expect_results(run_layers(&usual, arguments), expected, test_tolerance(TN_FLOAT32));
    tn_set_setting(TN_SETTING_CONV_TF32, 1);
    tn_list *rounded = run_layers(&usual, arguments);
    expect_results(rounded, expected, test_tolerance(TN_FLOAT16));
    /* A real library may still choose not to use it. */
    EXPECT(!is_emulated() || test_compare_values(tn_list_get(rounded, 0), tn_list_get(expected, 0), 1e-5));
}

TEST_LOOP(the_settings_can_rule_cudnn_out, 2) {
    tn_set_setting(_i ? TN_SETTING_DETERMINISTIC : TN_SETTING_VENDOR_KERNELS, _i);
    expect_right_step(&usual, start(&usual, TN_FLOAT32));
    EXPECT(calls[PLAN] == 0);
    expect_passes(0, 0, 0);
}

TEST_LOOP(our_kernels_take_over_wherever_cudnn_refuses, STAGES) {
    tn_list *arguments = start(&usual, TN_FLOAT32);
    refused = _i;
    expect_right_step(&usual, arguments);
    refused = STAGES;
    EXPECT(calls[PLAN] > 0);
    expect_passes(_i >= FORWARD, _i >= BACKWARD_DATA, _i >= BACKWARD_WEIGHTS);
}
