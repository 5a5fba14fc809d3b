/* Recurrent layers and cells, against their ops. */
#include "layers/helpers.h"

enum { STEPS = 3, BATCH = 2, FEATURES = 2, HIDDEN = 3 };

static tn_nn_rnn_options two_by_two(void) {
    tn_nn_rnn_options options = tn_nn_rnn_defaults();
    options.num_layers = 2;
    options.bidirectional = true;
    return options;
}

TEST(parameters_have_pytorchs_names_and_bounds) {
    tn_nn_rnn_options options = two_by_two();
    options.bias = false;
    options.proj_size = 20;
    options.dropout = 0.5;
    options.batch_first = true;
    tn_module *layer = tn_nn_lstm(7, 100, &options);
    EXPECT_SUMMARY(layer, "LSTM(7, 100, proj_size=20, num_layers=2, bias=False, batch_first=True, dropout=0.5, "
                          "bidirectional=True)");
    EXPECT_NAMES(layer, "weight_ih_l0 weight_hh_l0 weight_hr_l0 weight_ih_l0_reverse weight_hh_l0_reverse "
                        "weight_hr_l0_reverse weight_ih_l1 weight_hh_l1 weight_hr_l1 weight_ih_l1_reverse "
                        "weight_hh_l1_reverse weight_hr_l1_reverse");
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "weight_ih_l0_reverse")), TN_DIMS(400, 7));
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "weight_ih_l1")), TN_DIMS(400, 40));
    EXPECT_UNIFORM(layer, "weight_ih_l0", 0.1);
    EXPECT_UNIFORM(layer, "weight_hr_l1", 0.1);
    EXPECT_NAMES(tn_nn_gru(1, 1, NULL), "weight_ih_l0 weight_hh_l0 bias_ih_l0 bias_hh_l0");
    EXPECT_NAMES(tn_nn_gru_cell(1, 1, true), "weight_ih weight_hh bias_ih bias_hh");
    EXPECT_NAMES(tn_nn_lstm_cell(1, 1, false), "weight_ih weight_hh");
}

TEST_LOOP(layers_of_one_state_run_their_op, 3) {
    __typeof__(tn_gru) *ops[] = {tn_rnn_tanh, tn_rnn_relu, tn_gru};
    tn_nn_rnn_options options = two_by_two();
    options.nonlinearity = _i == 1 ? TN_RNN_RELU : TN_RNN_TANH;
    tn_module *layer = placed((_i == 2 ? tn_nn_gru : tn_nn_rnn)(FEATURES, HIDDEN, &options));
    tn_rnn_options same = {sizeof same, .num_layers = 2, .has_biases = true, .bidirectional = true};
    tn_tensor *x = noise(TN_DIMS(STEPS, BATCH, FEATURES)), *hx = noise(TN_DIMS(4, BATCH, HIDDEN));
    tn_tensor *output = NULL, *hy = NULL, *expected = NULL, *expected_hy = NULL;
    ops[_i](x, hx, tn_module_parameters(layer), &same, &expected, &expected_hy);
    tn_nn_rnn_forward(layer, x, hx, &output, &hy);
    EXPECT_CLOSE(output, expected);
    EXPECT_CLOSE(hy, expected_hy);

    /* Sequences of one length lie in packed data as they do in `x`. */
    tn_tensor *batch_sizes = tn_full(TN_DIMS(STEPS), tn_int(BATCH), TN_INT64, tn_cpu());
    tn_nn_rnn_forward_packed(layer, tn_flatten(x, 0, 1), batch_sizes, NULL, hx, &output, &hy);
    EXPECT_CLOSE(output, tn_flatten(expected, 0, 1));
    EXPECT_CLOSE(hy, expected_hy);
}

TEST_LOOP(an_lstm_takes_one_sequence_without_a_batch, 2) {
    tn_nn_rnn_options options = tn_nn_rnn_defaults();
    options.batch_first = _i;
    options.proj_size = 1;
    tn_module *layer = placed(tn_nn_lstm(FEATURES, HIDDEN, &options));
    tn_rnn_options same = tn_rnn_defaults();
    tn_tensor *x = noise(TN_DIMS(STEPS, 1, FEATURES)), *hx = noise(TN_DIMS(1, 1, 1)),
              *cx = noise(TN_DIMS(1, 1, HIDDEN));
    tn_tensor *found[3] = {0}, *expected[3] = {0};
    tn_lstm(x, hx, cx, tn_module_parameters(layer), &same, &expected[0], &expected[1], &expected[2]);
    tn_nn_lstm_forward(layer, tn_select(x, 1, 0), tn_select(hx, 1, 0), tn_select(cx, 1, 0), &found[0], &found[1],
                       &found[2]);
    for (int i = 0; i < 3; i++)
        EXPECT_CLOSE(found[i], tn_select(expected[i], 1, 0));
    tn_nn_lstm_forward(layer, _i ? tn_transpose(x, 0, 1) : x, hx, cx, NULL, NULL, &found[2]);
    EXPECT_CLOSE(found[2], expected[2]);
}

TEST(packed_sequences_end_at_their_own_lengths) {
    tn_module *layer = placed(tn_nn_lstm(FEATURES, HIDDEN, NULL));
    tn_tensor *sequences[] = {noise(TN_DIMS(1, FEATURES)), noise(TN_DIMS(STEPS, FEATURES))};
    tn_tensor *data = NULL, *batch_sizes = NULL, *order = NULL, *cy = NULL, *alone = NULL;
    tn_pack_sequence(tn_list_from(sequences, 2), &data, &batch_sizes, &order);
    tn_nn_lstm_forward_packed(layer, data, batch_sizes, order, NULL, NULL, NULL, NULL, &cy);
    for (int i = 0; i < 2; i++) {
        tn_nn_lstm_forward(layer, sequences[i], NULL, NULL, NULL, NULL, &alone);
        EXPECT_CLOSE(tn_select(cy, 1, i), alone);
    }
    tn_backward(tn_sum(cy));
    EXPECT(tn_item_int(tn_count_nonzero(tn_grad(tn_module_get_parameter(layer, "weight_hh_l0")))) ==
           4 * HIDDEN * HIDDEN);
}

TEST(dropout_between_layers_stops_in_eval) {
    tn_nn_rnn_options options = tn_nn_rnn_defaults();
    options.num_layers = 2;
    options.dropout = 1;
    options.bias = false;
    tn_module *layer = placed(tn_nn_rnn(FEATURES, HIDDEN, &options));
    tn_list *inputs = TN_LIST(noise(TN_DIMS(STEPS, FEATURES)));
    EXPECT_EQUAL(tn_list_get(tn_module_forward(layer, inputs), 0), MATRIX(STEPS, HIDDEN, 0));
    tn_module_eval(layer);
    EXPECT(tn_item_int(tn_count_nonzero(tn_list_get(tn_module_forward(layer, inputs), 0))) == STEPS * HIDDEN);
}

/* A cell with the parameters of a layer's only pass. */
static tn_module *sharing(tn_module *cell, tn_module *layer) {
    tn_list *from = tn_module_parameters(layer), *to = tn_module_parameters(cell);
    for (int64_t i = 0; i < tn_list_size(from); i++)
        tn_module_register_parameter(cell, tn_list_name(to, i), tn_list_get(from, i));
    return cell;
}

TEST_LOOP(a_cell_is_one_step_of_its_layer, 3) {
    tn_nn_rnn_options options = tn_nn_rnn_defaults();
    options.nonlinearity = _i == 1 ? TN_RNN_RELU : TN_RNN_TANH;
    tn_module *layer = placed((_i == 2 ? tn_nn_gru : tn_nn_rnn)(FEATURES, HIDDEN, &options));
    tn_module *cell =
        _i == 2 ? tn_nn_gru_cell(FEATURES, HIDDEN, true) : tn_nn_rnn_cell(FEATURES, HIDDEN, true, options.nonlinearity);
    tn_tensor *x = noise(TN_DIMS(2, BATCH, FEATURES)), *expected = NULL;
    tn_nn_rnn_forward(layer, x, NULL, &expected, NULL);
    tn_tensor *state = tn_forward(sharing(cell, layer), tn_select(x, 0, 0));
    EXPECT_CLOSE(tn_nn_rnn_cell_forward(cell, tn_select(x, 0, 1), state), tn_select(expected, 0, 1));
}

TEST(an_lstm_cell_carries_both_states_without_a_batch) {
    tn_module *layer = placed(tn_nn_lstm(FEATURES, HIDDEN, NULL));
    tn_module *cell = sharing(tn_nn_lstm_cell(FEATURES, HIDDEN, true), layer);
    tn_tensor *x = noise(TN_DIMS(STEPS, FEATURES)), *h = NULL, *c = NULL, *hy = NULL, *cy = NULL;
    for (int step = 0; step < STEPS; step++)
        tn_nn_lstm_cell_forward(cell, tn_select(x, 0, step), h, c, &h, &c);
    tn_nn_lstm_forward(layer, x, NULL, NULL, NULL, &hy, &cy);
    EXPECT_CLOSE(h, tn_select(hy, 0, 0));
    EXPECT_CLOSE(c, tn_select(cy, 0, 0));
}

TEST(bad_calls_name_their_fault) {
    tn_module *gru = placed(tn_nn_gru(FEATURES, HIDDEN, NULL)), *cell = placed(tn_nn_gru_cell(FEATURES, HIDDEN, true));
    tn_tensor *x = noise(TN_DIMS(STEPS, FEATURES)), *batched = noise(TN_DIMS(1, 1, HIDDEN)), *output = x;
    EXPECT_ERROR(tn_nn_rnn_forward(gru, x, batched, &output, NULL), TN_ERROR_SHAPE, "GRU: `hx` must have 2 dimensions");
    EXPECT(!output);
    EXPECT_ERROR(tn_nn_rnn_forward(gru, VECTOR(1, 2), NULL, NULL, NULL), TN_ERROR_SHAPE, "2 or 3 dimensions");
    EXPECT_ERROR(tn_nn_rnn_forward(gru, NULL, NULL, NULL, NULL), TN_ERROR_ARGUMENT, "index 0 is missing");
    EXPECT_ERROR(tn_nn_lstm_forward(gru, x, NULL, NULL, NULL, NULL, NULL), TN_ERROR_ARGUMENT, "3 results, and not 2");
    EXPECT_ERROR(tn_nn_rnn_forward_packed(gru, x, NULL, NULL, NULL, NULL, NULL), TN_ERROR_ARGUMENT, "`batch_sizes`");
    EXPECT_ERROR(tn_module_forward(gru, TN_LIST(x, NULL, NULL, x)), TN_ERROR_ARGUMENT, "needs `batch_sizes`");
    EXPECT_ERROR(tn_forward(cell, batched), TN_ERROR_SHAPE, "GRUCell: `input` must have 1 or 2 dimensions");
}

TEST(bad_recurrent_settings_are_refused) {
    tn_nn_rnn_options projected = tn_nn_rnn_defaults(), deep = projected, leaky = projected, rectified = projected;
    projected.proj_size = 4;
    deep.num_layers = INT64_MAX;
    leaky.dropout = -1;
    rectified.nonlinearity = TN_RNN_RELU;
    EXPECT_REFUSED(tn_nn_rnn(0, 1, NULL), "RNN: `input_size`");
    EXPECT_REFUSED(tn_nn_lstm_cell(1, INT64_MAX, true), "LSTMCell: `hidden_size`");
    EXPECT_REFUSED(tn_nn_lstm(1, 4, &projected), "less than `hidden_size`");
    EXPECT_REFUSED(tn_nn_gru(1, 8, &projected), "only an LSTM");
    EXPECT_REFUSED(tn_nn_gru(1, 1, &deep), "from 1 to 1024");
    EXPECT_REFUSED(tn_nn_gru(1, 1, &leaky), "`dropout`");
    EXPECT_REFUSED(tn_nn_lstm(1, 1, &rectified), "only an RNN");
    EXPECT_REFUSED(tn_nn_rnn_cell(1, 1, true, (tn_rnn_nonlinearity)2), "2 is not a tn_rnn_nonlinearity");
}
