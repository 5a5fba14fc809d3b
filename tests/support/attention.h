/* Problems that reach each variant of the attention kernels, for the tests of the CPU's and of CUDA's. */
#ifndef TESTS_SUPPORT_ATTENTION_H
#define TESTS_SUPPORT_ATTENTION_H

#include "support/test.h"

enum mask_kind { NO_MASK, BOOL_MASK, ADDED_MASK };

struct attention_case {
    int64_t batch, heads, shared_heads, queries, keys, key_size, value_size;
    double dropout_p;
    bool causal;
    enum mask_kind mask;
    int64_t mask_shape[3]; /* before the keys */
};

/* [batch, heads, tokens, size], as a view of [batch, tokens, heads, size] if `interleaved`. */
static inline tn_tensor *attention_operand(tn_dtype dtype, tn_dims shape, bool interleaved) {
    if (!interleaved)
        return test_uniform(dtype, shape, -1, 1);
    return tn_transpose(test_uniform(dtype, TN_DIMS(shape.at[0], shape.at[2], shape.at[1], shape.at[3]), -1, 1), 1, 2);
}

/* The query, the key, the value, the mask or NULL, and a gradient of the output. */
static inline tn_list *attention_inputs(const struct attention_case *c, tn_dtype dtype, bool interleaved) {
    tn_dims mask_shape = TN_DIMS(c->mask_shape[0], c->mask_shape[1], c->mask_shape[2], c->keys);
    tn_tensor *mask = c->mask == NO_MASK ? NULL : test_uniform(dtype, mask_shape, -1, 2);
    return TN_LIST(attention_operand(dtype, TN_DIMS(c->batch, c->heads, c->queries, c->key_size), interleaved),
                   attention_operand(dtype, TN_DIMS(c->batch, c->shared_heads, c->keys, c->key_size), interleaved),
                   attention_operand(dtype, TN_DIMS(c->batch, c->shared_heads, c->keys, c->value_size), interleaved),
                   c->mask == BOOL_MASK ? tn_gt(mask, tn_int(0)) : mask,
                   attention_operand(dtype, TN_DIMS(c->batch, c->heads, c->queries, c->value_size), interleaved));
}

/* The gradients of the operands that have one, and then the output. With `composed`, the gradients are the twin's. */
static inline tn_list *attention_results(const struct attention_case *c, tn_list *inputs, bool composed) {
    tn_tensor *operands[4];
    int count = c->mask == ADDED_MASK ? 4 : 3;
    for (int i = 0; i < 4; i++)
        operands[i] = i < count ? test_leaf(tn_detach(tn_list_get(inputs, i))) : tn_list_get(inputs, i);
    tn_attention_options options = {sizeof options, c->dropout_p, 0.5, c->causal, true, {0}};
    tn_backward_options backward = tn_backward_defaults();
    backward.create_graph = composed;
    tn_seed(1);
    tn_tensor *output =
        tn_scaled_dot_product_attention_with(operands[0], operands[1], operands[2], operands[3], &options);
    tn_list *results =
        tn_autograd_grad(TN_LIST(output), tn_list_from(operands, count), TN_LIST(tn_list_get(inputs, 4)), &backward);
    tn_list_append(results, output);
    return results;
}

/* The inputs on the CPU in float64, but for a bool mask. */
static inline tn_list *attention_widened(tn_list *inputs) {
    tn_list *wide = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(inputs); i++) {
        tn_tensor *input = tn_list_get(inputs, i);
        tn_dtype dtype = input && tn_tensor_dtype(input) == TN_BOOL ? TN_BOOL : TN_FLOAT64;
        tn_list_append(wide, input ? tn_to(input, tn_cpu(), dtype, false, TN_PRESERVE_FORMAT) : NULL);
    }
    return wide;
}

/* A gradient's terms cancel, and carry the rounding of the output, so each is compared at the scale of its largest. */
static inline void expect_attention_results(tn_list *actual, tn_list *expected, tn_dtype dtype) {
    EXPECT(tn_list_size(expected) > 0 && tn_list_size(actual) == tn_list_size(expected));
    for (int64_t i = 0; i < tn_list_size(expected); i++) {
        tn_tensor *exact = tn_list_get(expected, i), *scale = tn_float(1 / fmax(1, tn_item(tn_max(tn_abs(exact)))));
        tn_tensor *result = tn_to(tn_list_get(actual, i), tn_cpu(), TN_FLOAT64, false, TN_PRESERVE_FORMAT);
        const char *problem = test_compare(tn_mul(result, scale), tn_mul(exact, scale), test_tolerance(dtype));
        if (problem)
            ck_abort_msg("result %d in %s: %s", (int)i, tn_dtype_name(dtype), problem);
    }
}

#endif
