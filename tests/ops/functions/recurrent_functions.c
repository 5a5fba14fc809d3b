/* The typed functions of recurrent layers and packed sequences. */
#include "ops/functions/functions.h"
#include "support/recurrent.h"

static tn_tensor *counts(const double *values, int64_t count) {
    return tn_to_device(test_tensor(TN_INT64, TN_DIMS(count), values, count), tn_cpu());
}

#define COUNTS(...) counts(TEST_VALUES(__VA_ARGS__))

TEST_LOOP(a_layer_is_its_cell_at_each_step, 8) {
    struct layers net = {_i % 4, 2, 1, 3, 2, .packed = _i >= 4};
    tn_list *arguments = layer_arguments(&net, TN_FLOAT32), *results = run_layers(&net, arguments);
    tn_tensor *at[7];
    for (int i = 0; i < 7; i++)
        at[i] = tn_list_get(arguments, i);
    tn_tensor *h = tn_select(at[1], 0, 0), *c = tn_select(at[2], 0, 0);
    for (int64_t step = 0; step < net.steps; step++) {
        tn_tensor *x = tn_select(at[0], 0, step);
        if (net.kind == LSTM)
            tn_lstm_cell(x, h, c, at[3], at[4], at[5], at[6], &h, &c);
        else
            h = (net.kind == GRU        ? tn_gru_cell
                 : net.kind == RNN_TANH ? tn_rnn_tanh_cell
                                        : tn_rnn_relu_cell)(x, h, at[3], at[4], at[5], at[6]);
        EXPECT_CLOSE(tn_view_as(tn_select(tn_list_get(results, 0), 0, step), h), h);
    }
    EXPECT_CLOSE(tn_select(tn_list_get(results, -1), 0, 0), net.kind == LSTM ? c : h);
}

TEST(absent_states_are_zeros) {
    struct layers net = {LSTM, 3, 2, 1, 4, .projected = 3, .extra_layers = 1, .bidirectional = true};
    tn_list *arguments = layer_arguments(&net, TN_FLOAT32);
    tn_zero_(tn_list_get(arguments, 1));
    tn_zero_(tn_list_get(arguments, 2));
    tn_list *expected = run_layers(&net, arguments);
    tn_rnn_options options = tn_rnn_defaults();
    options.num_layers = 2;
    options.bidirectional = options.batch_first = true;
    tn_tensor *x = tn_transpose(tn_list_get(arguments, 0), 0, 1), *y, *cy;
    tn_list *params = params_of(arguments);
    int64_t handles = tn_live_handles();
    EXPECT_OK(tn_lstm(x, NULL, NULL, params, &options, &y, NULL, &cy));
    EXPECT(tn_live_handles() == handles + 2);
    EXPECT_CLOSE(tn_transpose(y, 0, 1), tn_list_get(expected, 0));
    EXPECT_CLOSE(cy, tn_list_get(expected, 2));

    EXPECT_ERROR(tn_gru(x, NULL, tn_list_new(), NULL, &y, NULL), TN_ERROR_ARGUMENT, "gru: expected 4 parameters");
    EXPECT(!y);
    EXPECT_ERROR(tn_gru(NULL, NULL, params, NULL, &y, NULL), TN_ERROR_HANDLE, "gru");
    EXPECT_ERROR(tn_gru(block(), NULL, params, NULL, &y, NULL), TN_ERROR_SHAPE, "[steps, batch, features]");
    EXPECT_ERROR(tn_gru_data(block(), NULL, NULL, NULL, params, NULL, &y, NULL), TN_ERROR_HANDLE, "gru");
}

/* Each layer copies its input, so the output shows the one mask between them. */
TEST(dropout_comes_between_layers_and_only_in_training) {
    tn_tensor *x = TENSOR(TN_FLOAT32, TN_DIMS(4, 25, 1), 1), *y, *hy;
    tn_list *params = TN_LIST(MATRIX(1, 1, 1), MATRIX(1, 1, 0), MATRIX(1, 1, 1), MATRIX(1, 1, 0));
    tn_rnn_options options = tn_rnn_defaults();
    options.num_layers = 2;
    options.has_biases = false;
    options.dropout = 0.5;
    tn_tensor *expected = tn_dropout(x, 0.5, true);
    tn_seed(0);
    tn_rnn_relu(test_leaf(x), NULL, params, &options, &y, &hy);
    EXPECT_EQUAL(y, expected);
    EXPECT_EQUAL(tn_select(hy, 0, 0), tn_select(x, 0, -1));
    tn_backward(tn_sum(y));
    EXPECT_EQUAL(tn_grad(x), expected);
    options.training = false;
    tn_rnn_relu(x, NULL, params, &options, &y, NULL);
    EXPECT_EQUAL(y, x);
}

TEST(sequences_pad_pack_and_unpack_in_any_order) {
    tn_list *sequences = TN_LIST(VECTOR(1), VECTOR(2, 3, 4), VECTOR(5), VECTOR(6, 7));
    tn_tensor *padded = tn_pad_sequence(sequences, true), *data, *sizes, *order, *restored, *lengths;
    EXPECT_EQUAL(padded, MATRIX(4, 3, 1, 0, 0, 2, 3, 4, 5, 0, 0, 6, 7, 0));
    EXPECT_EQUAL(tn_pad_sequence_with(sequences, false, 9, TN_PADDING_LEFT),
                 MATRIX(3, 4, 9, 2, 9, 9, 9, 3, 9, 6, 1, 4, 5, 7));
    for (int form = 0; form < 2; form++) {
        if (form == 0)
            tn_pack_sequence(sequences, &data, &sizes, &order);
        else
            tn_pack_padded_sequence(tn_t(padded), COUNTS(1, 3, 1, 2), false, &data, &sizes, &order);
        EXPECT_EQUAL(data, VECTOR(2, 6, 1, 5, 3, 7, 4));
        EXPECT_EQUAL(sizes, COUNTS(4, 2, 1));
        EXPECT_EQUAL(order, COUNTS(1, 3, 0, 2));
    }
    tn_pad_packed_sequence(data, sizes, order, true, &restored, &lengths);
    EXPECT_EQUAL(restored, padded);
    EXPECT_EQUAL(lengths, COUNTS(1, 3, 1, 2));
    EXPECT(tn_tensor_device(lengths).type == TN_DEVICE_CPU);
    tn_pad_packed_sequence_with(data, sizes, NULL, false, 9, 4, &restored, NULL);
    EXPECT_EQUAL(restored, MATRIX(4, 4, 2, 6, 1, 5, 3, 7, 9, 9, 4, 9, 9, 9, 9, 9, 9, 9));

    EXPECT_ERROR(tn_pack_sequence(sequences, &data, &sizes, NULL), TN_ERROR_ARGUMENT, "decreasing order");
    EXPECT_ERROR(tn_pack_padded_sequence(padded, COUNTS(1, 3), true, &data, NULL, &order), TN_ERROR_SHAPE,
                 "does not fit");
    EXPECT_ERROR(tn_pack_padded_sequence(padded, tn_ones(TN_DIMS(4), TN_INT32, tn_cpu()), true, &data, NULL, NULL),
                 TN_ERROR_DTYPE, "must be int64");
    EXPECT_ERROR(tn_pack_padded_sequence(padded, tn_ones(TN_DIMS(4), TN_INT64, tn_meta()), true, &data, NULL, NULL),
                 TN_ERROR_DEVICE, "`lengths` must be on the CPU");
    EXPECT_ERROR(tn_pad_sequence_with(sequences, true, 0, 2), TN_ERROR_ARGUMENT, "not a tn_padding_side");
}

TEST_LOOP(a_packed_batch_runs_each_sequence_as_if_alone, 2) {
    struct layers net = {LSTM, 3, 3, 2, 2, .bidirectional = true};
    tn_list *arguments = layer_arguments(&net, TN_FLOAT32), *params = params_of(arguments);
    tn_tensor *x = tn_list_get(arguments, 0), *hx = tn_list_get(arguments, 1), *cx = tn_list_get(arguments, 2);
    tn_rnn_options options = tn_rnn_defaults();
    options.bidirectional = true;
    const int64_t lengths[] = {1, 3, 2};
    tn_tensor *data, *sizes, *order, *y, *hy, *cy;
    tn_pack_padded_sequence(x, tn_from_data(lengths, TN_DIMS(3), TN_INT64, tn_cpu()), false, &data, &sizes, &order);
    tn_lstm_data(data, sizes, order, _i ? hx : NULL, cx, params, &options, &data, &hy, &cy);
    tn_pad_packed_sequence(data, sizes, order, false, &y, NULL);
    for (int64_t i = 0; i < 3; i++) {
        tn_tensor *alone[3];
        tn_lstm(tn_narrow(tn_narrow(x, 1, i, 1), 0, 0, lengths[i]), _i ? tn_narrow(hx, 1, i, 1) : NULL,
                tn_narrow(cx, 1, i, 1), params, &options, alone, alone + 1, alone + 2);
        EXPECT_CLOSE(tn_narrow(tn_narrow(y, 1, i, 1), 0, 0, lengths[i]), alone[0]);
        EXPECT_CLOSE(tn_narrow(hy, 1, i, 1), alone[1]);
        EXPECT_CLOSE(tn_narrow(cy, 1, i, 1), alone[2]);
    }
}
