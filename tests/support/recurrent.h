/* Recurrent layers of any kind with random arguments, for the tests that compare two ways to run them. */
#ifndef TESTS_SUPPORT_RECURRENT_H
#define TESTS_SUPPORT_RECURRENT_H

#include "support/test.h"

enum layer_kind { LSTM, GRU, RNN_TANH, RNN_RELU };

struct layers {
    enum layer_kind kind;
    int steps, batch, features, hidden;
    int projected;    /* 0 without projections */
    int extra_layers; /* beyond the first */
    bool bidirectional, no_biases;
    bool packed; /* sequence i then has steps - i steps, but at least 1 */
    double dropout;
};

/* (input, hx, cx, parameters...) on the test's device. Only an LSTM uses `cx`. */
static inline tn_list *layer_arguments(const struct layers *net, tn_dtype dtype) {
    int64_t directions = 1 + net->bidirectional, count = (1 + net->extra_layers) * directions;
    int64_t width = net->projected ? net->projected : net->hidden;
    int64_t gates = (int64_t)net->hidden * (net->kind == LSTM ? 4 : net->kind == GRU ? 3 : 1);
    double bound = 1 / sqrt((double)net->hidden);
    tn_list *arguments = TN_LIST(test_uniform(dtype, TN_DIMS(net->steps, net->batch, net->features), -1, 1),
                                 test_uniform(dtype, TN_DIMS(count, net->batch, width), -1, 1),
                                 test_uniform(dtype, TN_DIMS(count, net->batch, net->hidden), -1, 1));
    for (int64_t position = 0; position < count; position++) {
        tn_dims shapes[] = {TN_DIMS(gates, position < directions ? net->features : directions * width),
                            TN_DIMS(gates, width), TN_DIMS(gates), TN_DIMS(gates), TN_DIMS(width, net->hidden)};
        for (int i = 0; i < 5; i++)
            if (i < 2 || (i < 4 ? !net->no_biases : net->projected > 0))
                tn_list_append(arguments, test_uniform(dtype, shapes[i], -bound, bound));
    }
    return arguments;
}

static inline tn_list *params_of(tn_list *arguments) {
    tn_list *params = tn_list_new();
    for (int64_t i = 3; i < tn_list_size(arguments); i++)
        tn_list_append(params, tn_list_get(arguments, i));
    return params;
}

/* Leaves with the same values, in another place. */
static inline tn_list *leaves_on(tn_list *tensors, tn_device device, tn_dtype dtype) {
    tn_list *leaves = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        tn_list_append(leaves,
                       test_leaf(tn_to(tn_detach(tn_list_get(tensors, i)), device, dtype, false, TN_PRESERVE_FORMAT)));
    return leaves;
}

/* Gives (output, hy), and then `cy` if there is one. */
static inline tn_list *run_layers(const struct layers *net, tn_list *arguments) {
    tn_rnn_options options = tn_rnn_defaults();
    options.num_layers = 1 + net->extra_layers;
    options.bidirectional = net->bidirectional;
    options.has_biases = !net->no_biases;
    options.dropout = net->dropout;
    tn_list *params = params_of(arguments);
    tn_tensor *x = tn_list_get(arguments, 0), *hx = tn_list_get(arguments, 1), *cx = tn_list_get(arguments, 2);
    tn_tensor *sizes = NULL, *y, *hy, *cy;
    if (net->packed) {
        tn_tensor *lengths = tn_arange(net->steps, net->steps - net->batch, -1, TN_INT64, tn_cpu());
        tn_pack_padded_sequence(x, tn_maximum(lengths, tn_int(1)), false, &x, &sizes, NULL);
    }
    if (net->kind == LSTM && net->packed)
        tn_lstm_data(x, sizes, NULL, hx, cx, params, &options, &y, &hy, &cy);
    else if (net->kind == LSTM)
        tn_lstm(x, hx, cx, params, &options, &y, &hy, &cy);
    else if (net->packed)
        (net->kind == GRU        ? tn_gru_data
         : net->kind == RNN_TANH ? tn_rnn_tanh_data
                                 : tn_rnn_relu_data)(x, sizes, NULL, hx, params, &options, &y, &hy);
    else
        (net->kind == GRU        ? tn_gru
         : net->kind == RNN_TANH ? tn_rnn_tanh
                                 : tn_rnn_relu)(x, hx, params, &options, &y, &hy);
    return net->kind == LSTM ? TN_LIST(y, hy, cy) : TN_LIST(y, hy);
}

/* The results, and then the gradients of the arguments for a loss that weighs each element of each result by itself.
   The tape is retained. */
static inline tn_list *with_gradients(tn_list *results, tn_list *arguments) {
    tn_backward_options options = tn_backward_defaults();
    options.allow_unused = options.retain_graph = true;
    tn_list *all = tn_list_new(), *grads = tn_autograd_grad(results, arguments, results, &options);
    for (int64_t i = 0; i < tn_list_size(results); i++)
        tn_list_append(all, tn_detach(tn_list_get(results, i)));
    for (int64_t i = 0; i < tn_list_size(grads); i++)
        if (tn_list_get(grads, i))
            tn_list_append(all, tn_list_get(grads, i));
    return all;
}

/* The same in float64 on the CPU, where the layers are composed of products and steps. It restarts the generator. */
static inline tn_list *exact_results(const struct layers *net, tn_list *arguments) {
    tn_list *wide = leaves_on(arguments, tn_cpu(), TN_FLOAT64);
    tn_seed(1);
    return with_gradients(run_layers(net, wide), wide);
}

/* Each of `actual` is compared with the item in the same place, at the scale of that item's largest element. */
static inline void expect_results(tn_list *actual, tn_list *expected, double tolerance) {
    EXPECT(tn_list_size(actual) > 0 && !tn_error());
    for (int64_t i = 0; i < tn_list_size(actual); i++) {
        tn_tensor *exact = tn_list_get(expected, i), *scale = tn_add(tn_max(tn_abs(exact)), tn_int(1));
        tn_tensor *found = tn_to(tn_list_get(actual, i), tn_cpu(), TN_FLOAT64, false, TN_PRESERVE_FORMAT);
        EXPECT_WITHIN(tn_div(found, scale), tn_div(exact, scale), tolerance);
    }
}

#endif
