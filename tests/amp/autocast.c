/* The autocast mode, and the policies of the built-in ops. */
#include "amp/amp.h"

#include <tensor/call.h>

static tn_dtype product_dtype(void) {
    return tn_tensor_dtype(tn_mm(ones(TN_FLOAT32), ones(TN_FLOAT32)));
}

TEST(the_mode_ends_with_its_scope) {
    tn_device_type type = test_device().type;
    EXPECT(!tn_is_autocast_enabled(type) && tn_get_autocast_dtype(type) == TN_FLOAT32);
    tn_scope outer = tn_scope_begin();
    autocast_to(TN_BFLOAT16);
    tn_scope inner = tn_scope_begin();
    autocast_to(TN_FLOAT16);
    EXPECT(product_dtype() == TN_FLOAT16);
    autocast_to(TN_FLOAT32);
    EXPECT(!tn_is_autocast_enabled(type) && product_dtype() == TN_FLOAT32);
    tn_scope_end(inner);
    EXPECT(tn_get_autocast_dtype(type) == TN_BFLOAT16 && product_dtype() == TN_BFLOAT16);
    tn_scope_end(outer);
    EXPECT(product_dtype() == TN_FLOAT32);
}

TEST(each_type_of_device_has_its_own_mode) {
    tn_autocast(on_gpu() ? TN_DEVICE_CPU : TN_DEVICE_CUDA, TN_DTYPE_AUTO);
    EXPECT(product_dtype() == TN_FLOAT32);
    autocast_to(TN_DTYPE_AUTO);
    EXPECT(tn_get_autocast_dtype(TN_DEVICE_CPU) == TN_BFLOAT16 && tn_get_autocast_dtype(TN_DEVICE_CUDA) == TN_FLOAT16);
    tn_no_autocast();
    tn_autocast(TN_DEVICE_CPU, TN_FLOAT16);
    EXPECT(!tn_is_autocast_enabled(TN_DEVICE_CUDA) && !tn_is_autocast_enabled((tn_device_type)99));
}

static const char *expect_no_autocast(int thread, void *data) {
    (void)thread, (void)data;
    return tn_is_autocast_enabled(TN_DEVICE_CPU) ? "the mode reached another thread" : NULL;
}

TEST(the_mode_stays_on_its_thread) {
    tn_autocast(TN_DEVICE_CPU, TN_BFLOAT16);
    EXPECT_NO_PROBLEM(test_on_threads(1, expect_no_autocast, NULL));
}

TEST(bad_modes_are_errors) {
    EXPECT_ERROR(tn_autocast(TN_DEVICE_CPU, TN_INT8), TN_ERROR_DTYPE, "but got int8");
    EXPECT_ERROR(tn_autocast(TN_DEVICE_META, TN_BFLOAT16), TN_ERROR_DEVICE, "device type 1");
    EXPECT_ERROR(tn_unregister_interceptor(TN_LEVEL_AUTOCAST), TN_ERROR_ARGUMENT, "the library's");
    EXPECT(!tn_is_autocast_enabled(TN_DEVICE_CPU));
}

TEST(products_round_their_operands) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(3, 5), -1, 1), *w = test_uniform(TN_FLOAT32, TN_DIMS(4, 5), -1, 1);
    tn_tensor *bias = test_uniform(TN_FLOAT16, TN_DIMS(4), -1, 1);
    tn_tensor *expected =
        tn_linear(tn_to_dtype(x, TN_BFLOAT16), tn_to_dtype(w, TN_BFLOAT16), tn_to_dtype(bias, TN_BFLOAT16));
    autocast_to(TN_BFLOAT16);
    EXPECT_EQUAL(tn_linear(x, w, bias), expected);
}

TEST(doubles_integers_and_given_outputs_are_left_alone) {
    autocast_to(TN_BFLOAT16);
    EXPECT_DTYPE(tn_mm(ones(TN_FLOAT64), ones(TN_FLOAT64)), TN_FLOAT64);
    EXPECT_DTYPE(tn_mm(ones(TN_INT32), ones(TN_INT32)), TN_INT32);
    EXPECT_DTYPE(tn_sum(ones(TN_INT32)), TN_INT64);
    tn_tensor *fine = MATRIX(1, 1, 1 + 0x1p-12), *out = MATRIX(1, 1, 0);
    tn_call_into(tn_op_find("mm"), TN_ARGS(tn_value_tensor(fine), tn_value_tensor(MATRIX(1, 1, 1))), &out, 1);
    EXPECT_EQUAL(out, fine);
}

TEST(ops_follow_the_lists_of_their_device) {
    autocast_to(TN_BFLOAT16);
    tn_tensor *half = ones(TN_BFLOAT16), *full = ones(TN_FLOAT32);
    tn_dtype sensitive = on_gpu() ? TN_FLOAT32 : TN_BFLOAT16;
    EXPECT_DTYPE(tn_relu(half), TN_BFLOAT16);
    EXPECT_DTYPE(tn_relu(full), TN_FLOAT32);
    EXPECT_DTYPE(tn_mse_loss(half, half, TN_REDUCE_MEAN), TN_FLOAT32);
    EXPECT_DTYPE(tn_exp(half), sensitive);
    EXPECT_DTYPE(tn_softmax(half, 1), sensitive);
    EXPECT_DTYPE(tn_layer_norm(half, TN_DIMS(2), VECTOR(1, 2), NULL), sensitive);
    EXPECT_DTYPE(tn_sum_with(half, TN_NO_DIMS, false, TN_FLOAT64), TN_FLOAT64);
    EXPECT_DTYPE(tn_bilinear(half, half, TENSOR(TN_FLOAT32, TN_DIMS(1, 2, 2), 1), NULL), TN_FLOAT32);
    EXPECT_DTYPE(tn_bilinear(half, half, TENSOR(TN_BFLOAT16, TN_DIMS(1, 2, 2), 1), NULL), TN_BFLOAT16);
    EXPECT_DTYPE(tn_einsum("ij,jk", TN_LIST(half, full)), TN_BFLOAT16);
}

TEST(an_op_without_a_policy_keeps_its_precision_inside) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(3, 7), -1, 1), *expected = tn_corrcoef(x);
    autocast_to(TN_BFLOAT16);
    EXPECT_EQUAL(tn_corrcoef(x), expected);
}

TEST(binary_cross_entropy_is_refused_on_a_gpu) {
    tn_tensor *half = TENSOR(TN_FLOAT16, TN_DIMS(2), 0.5);
    autocast_to(TN_FLOAT16);
    tn_tensor *loss = tn_binary_cross_entropy(half, half, TN_REDUCE_MEAN);
    if (on_gpu())
        EXPECT_ERROR(loss, TN_ERROR_STATE, "binary_cross_entropy: is unsafe under autocast");
    else
        EXPECT_CLOSE(loss, SCALAR(M_LN2));
}

/* The loss's gradient, 65536, is past float16's range, but those of the logits are not. */
TEST_LOOP(cross_entropy_equals_that_of_float32_logits, 4) {
    tn_tensor *logits = test_leaf(test_uniform(TN_FLOAT16, TN_DIMS(6, 67), -3, 3));
    tn_tensor *targets = VECTOR_OF(TN_INT64, 0, 66, -100, 5, 7, 2), *scale = tn_float(_i == 1 ? 64 : 65536);
    tn_reduction reduction = _i == 1 ? TN_REDUCE_NONE : TN_REDUCE_MEAN;
    tn_cross_entropy_options options = tn_cross_entropy_defaults();
    options.weight = _i == 2 ? test_uniform(TN_FLOAT32, TN_DIMS(67), 0.5, 1) : NULL;
    tn_backward_options how = tn_backward_defaults();
    how.create_graph = _i == 3;
    tn_tensor *expected = tn_cross_entropy_with(tn_to_dtype(logits, TN_FLOAT32), targets, reduction, &options);
    autocast_to(TN_FLOAT16);
    tn_tensor *loss = tn_cross_entropy_with(logits, targets, reduction, &options);
    EXPECT_CLOSE(loss, expected);
    tn_list *grads = tn_autograd_grad(TN_LIST(tn_sum(tn_mul(loss, scale))), TN_LIST(logits), NULL, &how);
    tn_backward(tn_sum(tn_mul(expected, scale)));
    EXPECT_CLOSE(tn_list_get(grads, 0), tn_grad(logits));
}

/* ---- Backward ---- */

static tn_tensor *note_mode(tn_tensor *grad, void *enabled) {
    (void)grad;
    *(bool *)enabled = tn_is_autocast_enabled(test_device().type);
    return NULL;
}

TEST(backward_runs_with_the_mode_off_and_gives_float32_gradients) {
    tn_tensor *w = test_leaf(ones(TN_FLOAT32));
    bool enabled = true;
    tn_register_hook(w, note_mode, &enabled, NULL);
    autocast_to(TN_BFLOAT16);
    tn_backward(tn_sum(tn_mm(MATRIX(1, 2, 1, 3), w)));
    EXPECT_EQUAL(tn_grad(w), MATRIX(2, 2, 1, 1, 3, 3));
    EXPECT(!enabled && tn_is_autocast_enabled(test_device().type));
}

static tn_list *two_layers(tn_list *inputs, void *weight) {
    return TN_LIST(tn_mm(tn_tanh(tn_mm(tn_list_get(inputs, 0), weight)), weight));
}

TEST_LOOP(a_checkpoint_runs_again_in_its_own_mode, 2) {
    tn_tensor *w = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(4, 4), -1, 1));
    tn_list *inputs = TN_LIST(test_uniform(TN_FLOAT32, TN_DIMS(3, 4), -1, 1));
    tn_tensor *grads[2];
    for (int checkpointed = 0; checkpointed < 2; checkpointed++) {
        tn_scope forward = tn_scope_begin();
        autocast_to(_i ? TN_BFLOAT16 : TN_FLOAT32);
        tn_list *outputs = checkpointed ? tn_checkpoint(two_layers, inputs, w, NULL) : two_layers(inputs, w);
        tn_tensor *loss = tn_scope_end_with(forward, tn_sum(tn_list_get(outputs, 0)));
        autocast_to(TN_FLOAT16);
        grads[checkpointed] = tn_list_get(tn_autograd_grad(TN_LIST(loss), TN_LIST(w), NULL, NULL), 0);
    }
    EXPECT_EQUAL(grads[1], grads[0]);
}

TEST(running_out_of_memory_in_a_conversion_is_an_error) {
    tn_tensor *large = test_leaf(tn_empty(TN_DIMS(1024, 1024), TN_FLOAT32, test_device()));
    tn_tensor *huge = tn_expand(SCALAR(1), TN_DIMS(1 << 20, 1024));
    tn_memory_set_limit(test_device(), 64 << 20);
    autocast_to(TN_BFLOAT16);
    EXPECT_FAILURE(tn_linear(huge, large, NULL), NULL, TN_ERROR_MEMORY, "out of memory");
    EXPECT_FAILURE(tn_einsum("ij,kj", TN_LIST(large, huge)), NULL, TN_ERROR_MEMORY, "out of memory");
    EXPECT(product_dtype() == TN_BFLOAT16);
}
