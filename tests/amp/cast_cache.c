/* The cache of parameters' 16-bit copies: when it serves, and when it must not. */
#include "amp/amp.h"

#include <tensor/op.h>

enum { LEVEL = TN_LEVEL_AUTOCAST + 1 };

/* The weight itself, as a product under autocast sees it. */
static tn_tensor *as_seen(tn_tensor *weight) {
    return tn_to_dtype(tn_mm(TENSOR(tn_get_autocast_dtype(test_device().type), TN_DIMS(2, 2), 1, 0, 0, 1), weight),
                       TN_FLOAT32);
}

static void count_conversions(tn_op_call *call, void *count) {
    if (tn_call_op(call) == tn_op_find("_to_copy") && tn_arg_int(call, 1) == TN_BFLOAT16)
        ++*(int *)count;
    tn_call_next(call);
}

static int conversions_for_products(tn_list *weights) {
    tn_tensor *x = ones(TN_BFLOAT16);
    int count = 0;
    tn_register_interceptor(LEVEL, true, count_conversions, &count, NULL);
    for (int64_t i = 0; i < 3 * tn_list_size(weights); i++)
        tn_mm(x, tn_list_get(weights, i % tn_list_size(weights)));
    tn_unregister_interceptor(LEVEL);
    return count;
}

TEST(a_parameter_is_converted_once_in_a_region) {
    tn_list *weights = tn_list_new();
    for (int i = 0; i < 50; i++)
        tn_list_append(weights, test_leaf(ones(TN_FLOAT32)));
    for (int region = 0; region < 2; region++) {
        tn_scope scope = tn_scope_begin();
        autocast_to(TN_BFLOAT16);
        EXPECT(conversions_for_products(weights) == 50);
        EXPECT(conversions_for_products(weights) == 0);
        tn_scope_end(scope);
    }
    autocast_to(TN_BFLOAT16);
    EXPECT(conversions_for_products(TN_LIST(ones(TN_FLOAT32))) == 3);
}

TEST(a_layer_without_grad_and_then_with_gives_its_weight_a_gradient) {
    tn_tensor *weight = test_leaf(ones(TN_FLOAT32)), *x = MATRIX(1, 2, 1, 3);
    autocast_to(TN_BFLOAT16);
    tn_set_grad_enabled(false);
    EXPECT(!tn_requires_grad(tn_linear(x, weight, NULL)));
    tn_set_grad_enabled(true);
    tn_backward(tn_sum(tn_linear(x, weight, NULL)));
    EXPECT_EQUAL(tn_grad(weight), MATRIX(2, 2, 1, 3, 1, 3));
}

TEST(freezing_a_parameter_is_noticed) {
    tn_tensor *weight = test_leaf(ones(TN_FLOAT32));
    autocast_to(TN_BFLOAT16);
    for (int turn = 0; turn < 3; turn++) {
        tn_requires_grad_(weight, turn != 1);
        EXPECT(tn_requires_grad(as_seen(weight)) == (turn != 1));
    }
}

TEST(several_backward_passes_share_a_copy) {
    tn_tensor *weight = test_leaf(ones(TN_FLOAT32));
    autocast_to(TN_BFLOAT16);
    for (int pass = 0; pass < 3; pass++)
        tn_backward(tn_sum(as_seen(weight)));
    EXPECT_EQUAL(tn_grad(weight), MATRIX(2, 2, 3));
}

TEST(every_kind_of_change_is_seen) {
    tn_tensor *weight = test_leaf(MATRIX(2, 2, 1, 2, 3, 4));
    autocast_to(TN_BFLOAT16);
    tn_backward(tn_sum(as_seen(weight)));
    tn_sgd_options options = tn_sgd_defaults();
    options.lr = 1;
    tn_optimizer_step(tn_sgd(TN_LIST(weight), &options));
    EXPECT_EQUAL(as_seen(weight), MATRIX(2, 2, 0, 1, 2, 3));
    tn_fill_(tn_select(tn_detach(weight), 0, 0), tn_int(7));
    EXPECT_EQUAL(as_seen(weight), MATRIX(2, 2, 7, 7, 2, 3));
    tn_set_data(weight, tn_t(tn_detach(weight)));
    EXPECT_EQUAL(as_seen(weight), MATRIX(2, 2, 7, 2, 7, 3));
    tn_tensor *pair = TENSOR(TN_FLOAT32, TN_DIMS(2, 2, 2), 5, 5, 5, 5, 1 + 0x1p-10, 1, 1, 1);
    tn_set_data(weight, tn_select(pair, 0, 0));
    EXPECT_EQUAL(as_seen(weight), MATRIX(2, 2, 5));
    tn_set_data(weight, tn_select(pair, 0, 1));
    EXPECT_EQUAL(as_seen(weight), MATRIX(2, 2, 1));
    autocast_to(TN_FLOAT16);
    EXPECT_EQUAL(as_seen(weight), tn_select(pair, 0, 1));
}

TEST(a_write_to_a_result_does_not_reach_the_cache) {
    tn_tensor *weight = test_leaf(ones(TN_FLOAT32));
    tn_no_grad();
    autocast_to(TN_BFLOAT16);
    tn_zero_(tn_einsum("ij->ji", TN_LIST(weight)));
    EXPECT_EQUAL(as_seen(weight), ones(TN_FLOAT32));
}

TEST(writes_through_an_address) {
    static float borrowed[1];
    tn_tensor *x = tn_ones(TN_DIMS(1, 1), TN_FLOAT32, tn_cpu()), *own = test_leaf(tn_clone(x));
    tn_tensor *lent = test_leaf(tn_from_buffer(borrowed, TN_DIMS(1, 1), TN_FLOAT32, tn_cpu(), NULL, NULL));
    tn_autocast(TN_DEVICE_CPU, TN_BFLOAT16);
    tn_mm(own, lent);
    borrowed[0] = 2;
    EXPECT(tn_item(tn_mm(x, lent)) == 2);
    *(float *)tn_data_ptr(own) = 3;
    tn_clear_autocast_cache();
    EXPECT(tn_item(tn_mm(x, own)) == 3);
}

TEST(short_lived_leaves_do_not_pile_up) {
    enum { BYTES = 4 * 64 * 64 };
    tn_tensor *x = tn_ones(TN_DIMS(1, 64), TN_BFLOAT16, test_device());
    int64_t before = tn_memory_allocated(test_device());
    autocast_to(TN_BFLOAT16);
    for (int i = 0; i < 40; i++) {
        tn_scope step = tn_scope_begin();
        tn_mm(x, test_leaf(tn_ones(TN_DIMS(64, 64), TN_FLOAT32, test_device())));
        tn_scope_end(step);
    }
    EXPECT(tn_memory_allocated(test_device()) - before <= 3 * BYTES);
}
