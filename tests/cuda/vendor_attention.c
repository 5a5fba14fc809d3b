/* Attention by cuDNN: that it really runs, what it is spared, and the bound on its plans. */
#include "cuda/gpu.h"
#include "cuda/spies.h"
#include "support/attention.h"

#include <limits.h>
#include <stdlib.h>

static const struct attention_case served[] = {
    {2, 2, 2, 40, 40, 64, 64, .causal = true},
    {1, 1, 1, 9, 21, 8, 24, .causal = false},
    {1, 4, 2, 19, 33, 16, 16, .causal = true},
    {2, 2, 1, 17, 13, 256, 256, .causal = true},
    {2, 2, 2, 16, 27, 16, 16, .mask = BOOL_MASK, {2, 1, 1}},
    {2, 3, 3, 11, 24, 8, 8, .mask = ADDED_MASK, {1, 3, 11}},
};

static const struct attention_case plain = {1, 1, 1, 16, 24, 16, 16, .causal = false};

static void expect_runs(const struct attention_case *c, tn_list *inputs, int runs) {
    tn_list *expected = attention_results(c, attention_widened(inputs), false);
    cudnn_spy.runs = 0;
    expect_attention_results(attention_results(c, inputs, false), expected, tn_tensor_dtype(tn_list_get(inputs, 0)));
    ck_assert_int_eq(cudnn_spy.runs, runs);
}

TEST_LOOP(cudnn_runs_both_passes, COUNT_OF(served)) {
    cudnn_spy = (struct spy){0};
    expect_runs(&served[_i], attention_inputs(&served[_i], _i % 2 ? TN_FLOAT16 : TN_BFLOAT16, _i % 3 != 1), 2);
}

/* One row hides every key, one lies far below 0, and one hides some keys by the lowest number. */
TEST_LOOP(extreme_masks, 4) {
    tn_dtype dtype = _i & 1 ? TN_FLOAT16 : TN_BFLOAT16;
    const struct attention_case c = {1, 2, 2, 9, 16, 8, 8, .mask = ADDED_MASK, {1, 1, 9}};
    tn_list *inputs = attention_inputs(&c, dtype, true);
    tn_tensor *mask = tn_view(tn_list_get(inputs, 3), TN_DIMS(9, 16));
    tn_copy_(tn_select(mask, 0, 1), SCALAR(-INFINITY));
    tn_copy_(tn_select(mask, 0, 2), SCALAR(-4096));
    tn_copy_(tn_narrow(tn_select(mask, 0, 3), 0, 0, 9), SCALAR(dtype == TN_FLOAT16 ? -65504 : -3.3e38));
    tn_set_setting(TN_SETTING_DETERMINISTIC, _i >> 1);
    expect_runs(&c, inputs, 2 - (_i >> 1));
}

TEST(our_own_kernels_take_the_rest) {
    const struct attention_case spared[] = {
        {1, 1, 1, 16, 24, 16, 16, .dropout_p = 0.5},
        {1, 2, 2, 1, 24, 16, 16, .causal = false},
        {1, 1, 1, 16, 24, 12, 12, .causal = false},
        {1, 1, 1, 16, 24, 16, 16, .causal = true, .mask = BOOL_MASK, {1, 1, 1}},
    };
    for (int i = 0; i < COUNT_OF(spared); i++)
        expect_runs(&spared[i], attention_inputs(&spared[i], TN_BFLOAT16, false), 0);
    expect_runs(&plain, attention_inputs(&plain, TN_FLOAT32, false), 0);

    tn_list *inputs = attention_inputs(&plain, TN_BFLOAT16, false);
    tn_set_setting(TN_SETTING_VENDOR_KERNELS, 0);
    expect_runs(&plain, inputs, 0);
    tn_set_setting(TN_SETTING_VENDOR_KERNELS, 1);
    tn_list_set(inputs, 1, misaligned(tn_list_get(inputs, 1)));
    expect_runs(&plain, inputs, 0);
}

TEST(our_own_kernels_run_when_cudnn_has_no_engine) {
    struct attention_case unseen = plain;
    unseen.queries++;
    cudnn_spy = (struct spy){.refusals = INT_MAX};
    expect_runs(&unseen, attention_inputs(&unseen, TN_BFLOAT16, false), 0);
    EXPECT(cudnn_spy.searches > 0);
    cudnn_spy.refusals = 0;
}

TEST(the_gradient_of_a_sum_goes_to_cudnn_too) {
    tn_tensor *x = test_leaf(test_uniform(TN_BFLOAT16, TN_DIMS(16, 8), -1, 1));
    cudnn_spy = (struct spy){0};
    EXPECT_OK(tn_backward(tn_sum(tn_scaled_dot_product_attention(x, x, x, NULL, 0, true))));
    ck_assert_int_eq(cudnn_spy.runs, 2);
}

/* ---- The cache ---- */

/* Whether attending to so many keys, with this number of queries, made cuDNN search for a plan. */
static bool needs_a_search(tn_tensor *rows, int64_t queries, int64_t keys) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *key = tn_narrow(rows, 0, 0, keys);
    cudnn_spy = (struct spy){0};
    EXPECT_OK(tn_scaled_dot_product_attention(tn_narrow(rows, 0, 0, queries), key, key, NULL, 0, false));
    tn_scope_end(scope);
    return cudnn_spy.searches > 0;
}

TEST(idle_plans_are_dropped_unless_a_graph_holds_them) {
    SKIP_UNLESS(is_emulated() && !getenv("TN_EMULATOR_CUDNN"), "plans that cost nothing to make");
    enum { CACHED_PLANS = 1024, IDLE = 50, BUSY, CAPTURED };
    tn_tensor *rows = test_uniform(TN_FLOAT16, TN_DIMS(CAPTURED, 8), -1, 1);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    EXPECT(needs_a_search(rows, 9, CAPTURED));
    EXPECT_OK(tn_cuda_graph_end(graph));
    EXPECT(needs_a_search(rows, 9, IDLE) && needs_a_search(rows, 9, BUSY) && !needs_a_search(rows, 9, IDLE));
    for (int i = 0; i < CACHED_PLANS; i++) {
        EXPECT(needs_a_search(rows, 9 + i / 32, 2 + i % 32));
        EXPECT(i % 256 != 0 || !needs_a_search(rows, 9, BUSY));
    }
    EXPECT(!needs_a_search(rows, 9, BUSY) && !needs_a_search(rows, 9, CAPTURED) && needs_a_search(rows, 9, IDLE));
}
