/* Attention by our own kernels: each width of tile, each way to load, split keys, and each shape of mask. */
#include "support/attention.h"
#include "cuda/gpu.h"

static const struct attention_case cases[] = {
    {1, 2, 2, 64, 64, 32, 32, .causal = true},
    {1, 1, 1, 70, 131, 64, 80, .causal = false},
    {1, 1, 1, 137, 137, 19, 7, .causal = true},
    {1, 1, 1, 5, 9, 132, 140, .causal = false},
    {1, 4, 2, 30, 70, 8, 12, .causal = true},
    {1, 2, 1, 70, 37, 5, 16, .causal = true, .dropout_p = 0.3},
    {2, 2, 2, 67, 70, 6, 9, .dropout_p = 0.5, .mask = ADDED_MASK, {1, 2, 67}},
    {2, 2, 2, 66, 68, 4, 3, .causal = true, .mask = ADDED_MASK, {2, 1, 1}},
    {1, 2, 1, 69, 69, 4, 4, .causal = true, .mask = ADDED_MASK, {1, 1, 69}},
    {2, 1, 1, 68, 68, 8, 8, .causal = true, .mask = BOOL_MASK, {2, 1, 68}},
    /* One query for each head, against keys that are split among blocks. */
    {1, 2, 2, 1, 700, 16, 16, .causal = false},
    {1, 4, 2, 1, 131, 8, 5, .mask = BOOL_MASK, {1, 4, 1}},
    {1, 3, 1, 1, 130, 8, 8, .dropout_p = 0.2, .mask = ADDED_MASK, {1, 3, 1}},
};

static void expect_like_cpu(const struct attention_case *c, tn_list *inputs, tn_dtype dtype) {
    tn_set_setting(TN_SETTING_VENDOR_KERNELS, 0);
    expect_attention_results(attention_results(c, inputs, false),
                             attention_results(c, attention_widened(inputs), false), dtype);
}

TEST_LOOP(in_float32, COUNT_OF(cases)) {
    expect_like_cpu(&cases[_i], attention_inputs(&cases[_i], TN_FLOAT32, _i % 2), TN_FLOAT32);
}

TEST_LOOP(in_other_dtypes, COUNT_OF(cases)) {
    tn_dtype dtype = dtypes[1 + _i % (REAL_COUNT - 1)];
    expect_like_cpu(&cases[_i], attention_inputs(&cases[_i], dtype, _i % 2 == 0), dtype);
}

TEST_LOOP(misaligned_and_gapped_operands, REAL_COUNT) {
    const struct attention_case c = {1, 1, 1, 12, 20, 8, 8, .mask = ADDED_MASK, {1, 1, 12}};
    tn_list *inputs = attention_inputs(&c, dtypes[_i], false);
    for (int i = 0; i < tn_list_size(inputs); i++)
        tn_list_set(inputs, i, ((i + _i) % 2 ? misaligned : with_gaps)(tn_list_get(inputs, i)));
    expect_like_cpu(&c, inputs, dtypes[_i]);
}

/* A split may see no key, and so may all of a row's. */
TEST(split_keys_that_are_all_hidden) {
    const struct attention_case c = {1, 1, 1, 2, 200, 4, 4, .mask = BOOL_MASK, {1, 1, 2}};
    tn_list *inputs = attention_inputs(&c, TN_FLOAT32, false);
    tn_zero_(tn_narrow(tn_view(tn_list_get(inputs, 3), TN_DIMS(400)), 0, 0, 340));
    expect_like_cpu(&c, inputs, TN_FLOAT32);
}

/* Each replay has a mask of its own, and its backward pass has that same one. */
TEST(dropout_in_a_graph_draws_as_it_does_eagerly) {
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(2, 6, 4), -1, 1)), *on_host = test_leaf(on_cpu(x));
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *output = tn_scaled_dot_product_attention(x, x, x, NULL, 0.5, false);
    tn_tensor *grad = tn_list_get(gradients(output, TN_LIST(x), tn_detach(x)), 0);
    EXPECT_OK(tn_cuda_graph_end(graph));
    for (int seed = 0; seed < 2; seed++) {
        tn_seed(seed);
        tn_cuda_graph_replay(graph);
        tn_seed(seed);
        tn_tensor *expected = tn_scaled_dot_product_attention(on_host, on_host, on_host, NULL, 0.5, false);
        EXPECT_LIKE_CPU(output, expected);
        EXPECT_LIKE_CPU(grad, tn_list_get(gradients(expected, TN_LIST(on_host), tn_detach(on_host)), 0));
    }
}
