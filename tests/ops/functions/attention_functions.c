/* The typed functions of attention. */
#include "ops/functions/functions.h"

static tn_tensor *heads(int64_t count) {
    return test_uniform(TN_FLOAT32, TN_DIMS(count, 3, 4), -1, 1);
}

TEST(attention_arguments_and_options) {
    tn_tensor *query = heads(4), *key = heads(2), *value = heads(2), *mask = VECTOR(1, 0, 2);
    tn_attention_options options = {sizeof options, 0.25, 3, true, true, {0}};
    tn_seed(1);
    tn_tensor *expected =
        call("scaled_dot_product_attention",
             TN_ARGS(tn_value_tensor(query), tn_value_tensor(key), tn_value_tensor(value), tn_value_tensor(mask),
                     tn_value_float(0.25), tn_value_bool(true), tn_value_float(3), tn_value_bool(true)));
    tn_seed(1);
    EXPECT_EQUAL(tn_scaled_dot_product_attention_with(query, key, value, mask, &options), expected);

    options = tn_attention_defaults();
    options.dropout_p = 0.25;
    options.is_causal = true;
    tn_seed(1);
    expected = tn_scaled_dot_product_attention_with(key, key, value, mask, &options);
    tn_seed(1);
    EXPECT_EQUAL(tn_scaled_dot_product_attention(key, key, value, mask, 0.25, true), expected);
    EXPECT_EQUAL(tn_scaled_dot_product_attention_with(key, key, value, NULL, NULL),
                 tn_scaled_dot_product_attention(key, key, value, NULL, 0, false));
}

TEST(attention_leaves_the_heads_of_a_transformer_ready_to_join) {
    tn_tensor *packed = tn_permute(test_uniform(TN_FLOAT32, TN_DIMS(2, 5, 3, 2, 4), -1, 1), TN_DIMS(2, 0, 3, 1, 4));
    tn_tensor *mixed = tn_scaled_dot_product_attention(tn_select(packed, 0, 0), tn_select(packed, 0, 1),
                                                       tn_select(packed, 0, 2), NULL, 0, true);
    EXPECT_DIMS(tn_strides(tn_transpose(mixed, 1, 2)), TN_DIMS(40, 8, 4, 1));
}
