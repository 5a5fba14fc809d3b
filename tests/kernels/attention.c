/* Attention at sizes that reach each block, step and tile, against its composed twin in float64. */
#include "support/attention.h"
#include "kernels/kernels.h"

static const struct attention_case cases[] = {
    {2, 2, 2, 64, 64, 32, 32, .causal = true},
    {1, 2, 2, 150, 131, 64, 80, .causal = false},
    {1, 1, 1, 201, 201, 19, 7, .causal = true},
    {1, 4, 2, 70, 140, 8, 48, .causal = true},
    {1, 2, 1, 130, 37, 5, 16, .causal = true, .dropout_p = 0.3},
    {2, 3, 3, 67, 70, 6, 9, .dropout_p = 0.5, .mask = ADDED_MASK, {1, 3, 67}},
    {2, 2, 2, 99, 130, 6, 3, .causal = true, .mask = ADDED_MASK, {2, 1, 1}},
    {2, 2, 1, 133, 133, 4, 4, .causal = true, .mask = ADDED_MASK, {1, 1, 133}},
    {2, 2, 2, 100, 100, 16, 16, .causal = true, .mask = BOOL_MASK, {2, 1, 100}},
    /* Few queries, and the heads of a group as the rows of one matrix. */
    {2, 3, 3, 1, 200, 64, 64, .causal = false},
    {1, 2, 2, 3, 70, 21, 32, .causal = true, .mask = BOOL_MASK, {1, 1, 3}},
    {2, 4, 2, 1, 131, 8, 16, .mask = ADDED_MASK, {1, 4, 1}},
    {2, 6, 2, 1, 66, 8, 16, .dropout_p = 0.2, .mask = ADDED_MASK, {2, 1, 1}},
};

/* The twin gives gradients only. That of the value is W^T @ dO, so sum(dV * V) must be sum(dO * O) for any dO. */
static void expect_output_fits_value_gradient(tn_list *inputs, tn_list *results) {
    tn_tensor *output = tn_list_get(results, tn_list_size(results) - 1);
    EXPECT_WITHIN(tn_sum(tn_mul(tn_list_get(inputs, 4), output)),
                  tn_sum(tn_mul(tn_list_get(inputs, 2), tn_list_get(results, 2))), 1e-11);
}

TEST_LOOP(attention_matches_its_twin, COUNT_OF(cases)) {
    const tn_dtype dtypes[] = {TN_FLOAT32, TN_FLOAT64, _i % 2 ? TN_FLOAT16 : TN_BFLOAT16};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        tn_list *inputs = attention_inputs(&cases[_i], dtypes[i], (i + _i) % 2), *wide = attention_widened(inputs);
        tn_list *expected = attention_results(&cases[_i], wide, true);
        expect_output_fits_value_gradient(wide, expected);
        expect_attention_results(attention_results(&cases[_i], inputs, false), expected, dtypes[i]);
    }
}

/* With fewer groups than threads, a group's sums are split and then joined. */
TEST_LOOP(attention_is_right_and_repeatable_on_any_threads, 3) {
    const struct attention_case few_groups = {1, 4, 2, 200, 200, 16, 16, .causal = true};
    int threads = tn_get_num_threads();
    tn_list *inputs = attention_inputs(&few_groups, TN_FLOAT32, true);
    tn_set_num_threads(1 + 2 * _i);
    tn_list *first = attention_results(&few_groups, inputs, false),
            *second = attention_results(&few_groups, inputs, false);
    tn_set_num_threads(threads);
    expect_attention_results(first, attention_results(&few_groups, attention_widened(inputs), true), TN_FLOAT32);
    for (int64_t i = 0; i < tn_list_size(first); i++)
        EXPECT_EQUAL(tn_list_get(second, i), tn_list_get(first, i));
}

/* The mask is shared along an outer dimension and an inner one, and not along the one between them. */
TEST(attention_takes_any_batch_dimensions) {
    tn_tensor *x = test_uniform(TN_FLOAT64, TN_DIMS(2, 3, 2, 5, 4), -1, 1);
    tn_tensor *mask = test_leaf(test_uniform(TN_FLOAT64, TN_DIMS(3, 1, 5, 5), -1, 1));
    tn_tensor *actual = tn_scaled_dot_product_attention(x, x, x, mask, 0, false);
    tn_tensor *expected = tn_matmul(tn_softmax(tn_add(tn_mul(tn_matmul(x, tn_mt(x)), tn_float(0.5)), mask), -1), x);
    EXPECT_CLOSE(actual, expected);
    EXPECT_CLOSE(tn_list_get(tn_autograd_grad(TN_LIST(actual), TN_LIST(mask), TN_LIST(x), NULL), 0),
                 tn_list_get(tn_autograd_grad(TN_LIST(expected), TN_LIST(mask), TN_LIST(x), NULL), 0));
}

/* Two keys with nearly equal values share the weight. The output rounds to one of those, which must not show. */
TEST(attention_gradients_do_not_carry_the_rounding_of_the_output) {
    tn_tensor *query = test_leaf(TENSOR(TN_BFLOAT16, TN_DIMS(1, 1), 0)),
              *key = TENSOR(TN_BFLOAT16, TN_DIMS(2, 1), 8, 4);
    tn_tensor *value = TENSOR(TN_BFLOAT16, TN_DIMS(2, 1), 128, 129);
    tn_backward(tn_sum(tn_scaled_dot_product_attention(query, key, value, NULL, 0, false)));
    EXPECT_EQUAL(tn_grad(query), TENSOR(TN_BFLOAT16, TN_DIMS(1, 1), -1));
}
