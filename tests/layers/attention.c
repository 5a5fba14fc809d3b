/* Multi-head attention: its two paths against each other, and against one head at a time. */
#include "layers/helpers.h"

enum { WIDTH = 4, HEADS = 2, HEAD_WIDTH = WIDTH / HEADS, BATCH = 2, QUERIES = 3, KEYS = 5 };

static tn_tensor *parameter(tn_module *layer, const char *path) {
    return tn_module_get_parameter(layer, path);
}

static tn_tensor *sequences(int length) {
    return noise(TN_DIMS(length, BATCH, WIDTH));
}

/* Checks that both paths give one output, and returns the weights of each head. */
static tn_tensor *weights_of(tn_module *layer, tn_tensor *query, tn_tensor *key, const tn_nn_mask_options *masks) {
    tn_tensor *output = NULL, *weights = NULL;
    tn_nn_multihead_attention_forward_with_weights(layer, query, key, key, masks, false, &output, &weights);
    EXPECT_CLOSE(tn_nn_multihead_attention_forward(layer, query, key, key, masks), output);
    return weights;
}

TEST(attention_starts_as_in_pytorch) {
    tn_nn_multihead_attention_options options = tn_nn_multihead_attention_defaults();
    options.add_bias_kv = true;
    tn_module *layer = tn_nn_multihead_attention(64, 4, &options);
    EXPECT_NAMES(layer, "in_proj_weight in_proj_bias bias_k bias_v out_proj.weight out_proj.bias");
    EXPECT_UNIFORM(layer, "in_proj_weight", sqrt(6.0 / 256));
    EXPECT_UNIFORM(layer, "out_proj.weight", 1.0 / 8);
    EXPECT(!tn_is_nonzero(
        tn_any(tn_cat(TN_LIST(parameter(layer, "in_proj_bias"), parameter(layer, "out_proj.bias")), 0))));

    options = (tn_nn_multihead_attention_options){sizeof options,     0.5, 32, TN_NONE, .add_zero_attn = true,
                                                  .batch_first = true};
    layer = tn_nn_multihead_attention(64, 4, &options);
    EXPECT_NAMES(layer, "q_proj_weight k_proj_weight v_proj_weight out_proj.weight");
    EXPECT_UNIFORM(layer, "k_proj_weight", 0.25);
    EXPECT_SUMMARY(layer, "64, 4, dropout=0.5, bias=False, add_zero_attn=True, kdim=32, vdim=64, batch_first=True");
}

/* For sequences without a batch. `weights` are those of the three projections. */
static tn_tensor *head_by_head(tn_module *layer, tn_tensor *const *inputs, tn_list *weights) {
    tn_list *biases = tn_chunk(parameter(layer, "in_proj_bias"), 3, 0), *mixed = tn_list_new();
    for (int head = 0; head < HEADS; head++) {
        tn_tensor *parts[3];
        for (int i = 0; i < 3; i++)
            parts[i] = tn_narrow(tn_linear(inputs[i], tn_list_get(weights, i), tn_list_get(biases, i)), 1,
                                 head * HEAD_WIDTH, HEAD_WIDTH);
        tn_tensor *scores = tn_div(tn_mm(parts[0], tn_t(parts[1])), tn_float(sqrt(HEAD_WIDTH)));
        tn_list_append(mixed, tn_mm(tn_softmax(scores, 1), parts[2]));
    }
    return tn_linear(tn_cat(mixed, 1), parameter(layer, "out_proj.weight"), parameter(layer, "out_proj.bias"));
}

TEST_LOOP(each_head_attends_by_itself_whichever_inputs_are_shared, 4) {
    tn_module *layer = scrambled(tn_nn_multihead_attention(WIDTH, HEADS, NULL));
    tn_tensor *inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = i > 0 && (_i >> (i - 1) & 1) ? inputs[i - 1] : noise(TN_DIMS(KEYS, WIDTH));
    tn_tensor *expected = head_by_head(layer, inputs, tn_chunk(parameter(layer, "in_proj_weight"), 3, 0));
    tn_tensor *output = tn_nn_multihead_attention_forward(layer, inputs[0], inputs[1], inputs[2], NULL);
    EXPECT_CLOSE(output, expected);
    tn_list *wanted = TN_LIST(parameter(layer, "in_proj_weight"));
    EXPECT_CLOSE(tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(output)), wanted, NULL, NULL), 0),
                 tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(expected)), wanted, NULL, NULL), 0));
}

TEST(keys_and_values_may_have_other_widths) {
    tn_nn_multihead_attention_options options = tn_nn_multihead_attention_defaults();
    options.kdim = 3;
    options.vdim = 1;
    tn_module *layer = scrambled(tn_nn_multihead_attention(WIDTH, HEADS, &options));
    tn_tensor *inputs[] = {noise(TN_DIMS(QUERIES, WIDTH)), noise(TN_DIMS(KEYS, 3)), noise(TN_DIMS(KEYS, 1))};
    tn_list *weights = TN_LIST(parameter(layer, "q_proj_weight"), parameter(layer, "k_proj_weight"),
                               parameter(layer, "v_proj_weight"));
    tn_list *results = tn_module_forward(layer, tn_list_from(inputs, 3));
    EXPECT_CLOSE(tn_list_get(results, 0), head_by_head(layer, inputs, weights));
    EXPECT_CLOSE(tn_sum_dim(tn_list_get(results, 1), TN_DIMS(1), false), VECTOR(1, 1, 1));
}

TEST_LOOP(a_batch_is_its_samples_side_by_side, 2) {
    tn_nn_multihead_attention_options options = tn_nn_multihead_attention_defaults();
    options.batch_first = _i;
    tn_module *layer = scrambled(tn_nn_multihead_attention(WIDTH, HEADS, &options));
    int batch_dim = _i ? 0 : 1;
    tn_tensor *query = tn_transpose(sequences(QUERIES), 1, batch_dim),
              *key = tn_transpose(sequences(KEYS), 1, batch_dim);
    tn_tensor *last_query = tn_select(query, batch_dim, 1), *last_key = tn_select(key, batch_dim, 1);
    EXPECT_CLOSE(tn_select(weights_of(layer, query, key, NULL), 0, 1), weights_of(layer, last_query, last_key, NULL));
    EXPECT_CLOSE(tn_select(tn_nn_multihead_attention_forward(layer, query, key, key, NULL), batch_dim, 1),
                 tn_nn_multihead_attention_forward(layer, last_query, last_key, last_key, NULL));
}

TEST(a_key_is_hidden_if_any_mask_hides_it) {
    tn_module *layer = scrambled(tn_nn_multihead_attention(WIDTH, HEADS, NULL));
    tn_tensor *x = sequences(QUERIES);
    tn_nn_mask_options masks = tn_nn_mask_defaults();
    masks.is_causal = true;
    masks.key_padding_mask = TENSOR(TN_BOOL, TN_DIMS(BATCH, QUERIES), 0, 0, 0, 0, 1, 0);
    masks.attn_mask = tn_zeros(TN_DIMS(BATCH * HEADS, QUERIES, QUERIES), TN_BOOL, test_device());
    tn_fill_(tn_select(tn_select(tn_select(masks.attn_mask, 0, 1), 0, 2), 0, 0), tn_bool(true));
    tn_tensor *seen = TENSOR(TN_BOOL, TN_DIMS(BATCH, HEADS, QUERIES, QUERIES), //
                             1, 0, 0, 1, 1, 0, 1, 1, 1,                        //
                             1, 0, 0, 1, 1, 0, 0, 1, 1,                        //
                             1, 0, 0, 1, 0, 0, 1, 0, 1,                        //
                             1, 0, 0, 1, 0, 0, 1, 0, 1);
    EXPECT_EQUAL(tn_gt(weights_of(layer, x, x, &masks), tn_float(0)), seen);
}

TEST(a_real_mask_is_added_to_the_scores) {
    tn_module *layer = scrambled(tn_nn_multihead_attention(WIDTH, HEADS, NULL));
    tn_tensor *x = sequences(QUERIES), *plain = weights_of(layer, x, x, NULL);
    tn_nn_mask_options masks = tn_nn_mask_defaults(), causal = masks;
    masks.attn_mask = noise(TN_DIMS(QUERIES, QUERIES));
    EXPECT_CLOSE(weights_of(layer, x, x, &masks), tn_softmax(tn_add(tn_log(plain), masks.attn_mask), -1));
    masks.attn_mask = tn_nn_square_subsequent_mask(QUERIES, TN_FLOAT64, test_device());
    causal.is_causal = true;
    EXPECT_CLOSE(weights_of(layer, x, x, &masks), weights_of(layer, x, x, &causal));
    EXPECT_EQUAL(tn_nn_square_subsequent_mask(2, TN_DTYPE_AUTO, test_device()), MATRIX(2, 2, 0, -INFINITY, 0, 0));
    EXPECT_ERROR(tn_nn_square_subsequent_mask(2, TN_BOOL, test_device()), TN_ERROR_DTYPE, "bool");
}

TEST(a_query_that_sees_nothing_gives_zeros_and_finite_gradients) {
    tn_module *layer = placed(tn_nn_multihead_attention(WIDTH, HEADS, NULL));
    tn_tensor *x = test_leaf(sequences(QUERIES)), *output = NULL, *weights = NULL;
    tn_nn_mask_options masks = tn_nn_mask_defaults();
    masks.key_padding_mask = TENSOR(TN_BOOL, TN_DIMS(BATCH, QUERIES), 0, 0, 0, 1, 1, 1);
    tn_nn_multihead_attention_forward_with_weights(layer, x, x, x, &masks, true, &output, &weights);
    EXPECT_CLOSE(tn_sum_dim(weights, TN_DIMS(2), false), MATRIX(BATCH, QUERIES, 1, 1, 1, 0, 0, 0));
    tn_tensor *both = tn_add(output, tn_nn_multihead_attention_forward(layer, x, x, x, &masks));
    EXPECT_EQUAL(tn_select(both, 1, 1), MATRIX(QUERIES, WIDTH, 0));
    tn_backward(tn_sum(both));
    EXPECT(tn_is_nonzero(tn_all(tn_isfinite(tn_grad(x)))));
}

TEST(no_mask_hides_the_extra_keys) {
    tn_nn_multihead_attention_options options = tn_nn_multihead_attention_defaults();
    options.add_bias_kv = options.add_zero_attn = true;
    tn_module *layer = placed(tn_nn_multihead_attention(2, 1, &options));
    set_parameter(layer, "in_proj_weight", SCALAR(0));
    set_parameter(layer, "bias_v", VECTOR(12, 24));
    set_parameter(layer, "out_proj.weight", MATRIX(2, 2, 1, 0, 0, 1));
    tn_nn_mask_options masks = tn_nn_mask_defaults();
    masks.is_causal = true;
    tn_tensor *x = noise(TN_DIMS(2, 2));
    EXPECT_CLOSE(weights_of(layer, x, x, &masks),
                 TENSOR(TN_FLOAT32, TN_DIMS(1, 2, 4), 1.0 / 3, 0, 1.0 / 3, 1.0 / 3, 0.25, 0.25, 0.25, 0.25));
    EXPECT_CLOSE(tn_nn_multihead_attention_forward(layer, x, x, x, &masks), MATRIX(2, 2, 4, 8, 3, 6));
}

TEST(dropout_of_the_weights_stops_in_eval) {
    tn_nn_multihead_attention_options options = tn_nn_multihead_attention_defaults();
    options.dropout = 1;
    tn_module *layer = placed(tn_nn_multihead_attention(WIDTH, HEADS, &options));
    tn_tensor *x = sequences(QUERIES);
    EXPECT(tn_item(tn_sum(weights_of(layer, x, x, NULL))) == 0);
    tn_module_eval(layer);
    EXPECT_CLOSE(tn_sum(weights_of(layer, x, x, NULL)), SCALAR(BATCH * HEADS * QUERIES));
}

TEST(bad_attention_calls_name_their_fault) {
    tn_module *layer = placed(tn_nn_multihead_attention(WIDTH, HEADS, NULL));
    tn_tensor *query = sequences(QUERIES), *key = sequences(KEYS), *one = tn_narrow(key, 1, 0, 1);
    EXPECT_ERROR(tn_nn_multihead_attention_forward(layer, query, key, query, NULL), TN_ERROR_SHAPE,
                 "`value` must be [5, 2, 4], but is [3, 2, 4]");
    EXPECT_ERROR(tn_nn_multihead_attention_forward(layer, query, one, one, NULL), TN_ERROR_SHAPE,
                 "`key` must be [5, 2, 4]");
    EXPECT_ERROR(tn_nn_multihead_attention_forward(layer, query, VECTOR(1), key, NULL), TN_ERROR_SHAPE,
                 "`key` must have 3 dimensions");
    EXPECT_ERROR(tn_nn_multihead_attention_forward(layer, VECTOR(1), key, key, NULL), TN_ERROR_SHAPE,
                 "`query` must have 2 or 3");
    EXPECT_ERROR(tn_nn_multihead_attention_forward(layer, tn_to_dtype(query, TN_FLOAT64), key, key, NULL),
                 TN_ERROR_DTYPE, "float64");
    tn_nn_mask_options masks = tn_nn_mask_defaults();
    masks.attn_mask = MATRIX(1, KEYS, 0);
    EXPECT_ERROR(tn_nn_multihead_attention_forward(layer, query, key, key, &masks), TN_ERROR_SHAPE,
                 "`attn_mask` must be [3, 5]");
    masks.attn_mask = NULL;
    masks.key_padding_mask = TENSOR(TN_INT64, TN_DIMS(BATCH, KEYS), 0);
    EXPECT_ERROR(tn_nn_multihead_attention_forward(layer, query, key, key, &masks), TN_ERROR_DTYPE,
                 "`key_padding_mask` must be bool or real");
    masks.size = 0;
    EXPECT_ERROR(tn_nn_multihead_attention_forward(layer, query, key, key, &masks), TN_ERROR_ARGUMENT, "_defaults");
}

TEST(bad_attention_settings_are_refused) {
    tn_nn_multihead_attention_options narrow = tn_nn_multihead_attention_defaults(), leaky = narrow;
    narrow.vdim = 0;
    leaky.dropout = 2;
    EXPECT_REFUSED(tn_nn_multihead_attention(5, 2, NULL), "cannot divide 5 features among 2 heads");
    EXPECT_REFUSED(tn_nn_multihead_attention(4, 0, NULL), "0 heads");
    EXPECT_REFUSED(tn_nn_multihead_attention(INT64_MAX, 1, NULL), "`embed_dim`");
    EXPECT_REFUSED(tn_nn_multihead_attention(4, 2, &narrow), "`vdim`");
    EXPECT_REFUSED(tn_nn_multihead_attention(4, 2, &leaky), "`dropout`");
}
