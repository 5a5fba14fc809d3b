/* Writes in place, inside transformed functions. */
#include "transforms/funcs.h"

/* The tensor has a history and a view before it first meets a sample. */
FUNCTION(fills_its_own_tensor) {
    tn_tensor *own = tn_mul(y, tn_int(2)), *tail = tn_narrow(own, 0, 1, 2);
    tn_mul_(tn_narrow(own, 0, 0, 2), x);
    tn_sin_(own);
    return tn_add(tn_sum(tn_square(tail)), tn_sum(own));
}

TEST_LOOP(a_function_writes_to_what_it_made, 2) {
    tn_tensor *x = test_leaf(doubles(TN_DIMS(_i ? 4 : 1, 2))), *y = test_leaf(doubles(TN_DIMS(3)));
    tn_vmap_options options = tn_vmap_defaults();
    options.in_dims = (const int64_t[]){0, TN_NONE};
    options.in_dim_count = 2;
    tn_func *func = FUNC(fills_its_own_tensor), *mapped = tn_func_vmap_with(func, &options);
    EXPECT_CLOSE(APPLY(mapped, x, y), looped(func, x, y));
    for (int i = 0; i < 2; i++)
        EXPECT_CLOSE(tape_gradient(tn_sum(APPLY(mapped, x, y)), i ? y : x),
                     tape_gradient(tn_sum(looped(func, x, y)), i ? y : x));
    tn_tensor *expected = tape_gradient(tn_sum(looped(func, x, y)), x);
    EXPECT_CLOSE(looped(tn_func_grad(func, 1), x, y), expected);
    EXPECT_CLOSE(looped(tn_func_jacfwd(func, 1), x, y), expected);
}

FUNCTION(doubles_its_input) {
    tn_mul_(x, tn_int(2));
    return x;
}

TEST(vmap_writes_through_to_a_mapped_input) {
    tn_tensor *x = MATRIX(2, 2, 1, 2, 3, 4);
    EXPECT_OK(APPLY(tn_func_vmap(FUNC(doubles_its_input), 0), x));
    EXPECT_EQUAL(x, MATRIX(2, 2, 2, 4, 6, 8));
}

TEST(jvp_leaves_the_given_tangent_alone) {
    tn_tensor *tangent = VECTOR(1, 1);
    tn_list *result = tn_func_jvp(FUNC(doubles_its_input), TN_LIST(VECTOR(3, 4)), TN_LIST(tangent), NULL);
    EXPECT_EQUAL(tn_list_get(result, 0), VECTOR(2, 2));
    EXPECT_EQUAL(tangent, VECTOR(1, 1));
}

FUNCTION(adds_to_captured) {
    tn_add_(data, x);
    return x;
}

FUNCTION(counts_in_captured) {
    tn_add_(data, tn_detach(x));
    return x;
}

TEST(a_captured_tensor_takes_only_plain_values) {
    tn_tensor *total = SCALAR(0);
    tn_func *adds = tn_func_new(adds_to_captured, total, NULL);
    EXPECT_ERROR(APPLY(tn_func_vmap(adds, 0), VECTOR(1, 2)), TN_ERROR_STATE, "cannot write a batch");
    EXPECT_ERROR(APPLY(tn_func_grad(adds, 1), SCALAR(1)), TN_ERROR_STATE, "a value with a derivative");
    EXPECT_ERROR(tn_func_jvp(adds, TN_LIST(SCALAR(1)), TN_LIST(SCALAR(1)), NULL), TN_ERROR_STATE, "with a derivative");
    EXPECT_EQUAL(total, SCALAR(0));
    EXPECT_OK(APPLY(tn_func_grad(tn_func_new(counts_in_captured, total, NULL), 1), SCALAR(5)));
    EXPECT_EQUAL(total, SCALAR(5));
}

FUNCTION(spoils_a_saved_tensor) {
    tn_tensor *saved = tn_exp(x);
    tn_add_(saved, tn_int(1));
    return saved;
}

TEST(a_saved_tensor_is_still_guarded) {
    EXPECT_ERROR(APPLY(tn_func_vmap(tn_func_grad(FUNC(spoils_a_saved_tensor), 1), 0), VECTOR(1, 2)), TN_ERROR_AUTOGRAD,
                 "modified in place");
}

FUNCTION(passes_through_captured) {
    tn_copy_(data, x);
    return tn_square(data);
}

TEST(no_tangent_is_lost_when_jvp_is_called_without_grad_mode) {
    tn_func *func = tn_func_new(passes_through_captured, SCALAR(0), NULL);
    tn_no_grad();
    EXPECT_ERROR(tn_func_jvp(func, TN_LIST(SCALAR(3)), TN_LIST(SCALAR(1)), NULL), TN_ERROR_STATE, "with a derivative");
}

FUNCTION(normalises) {
    return tn_forward(data, x);
}

TEST(running_statistics_take_no_tangent) {
    tn_module *norm = tn_nn_batch_norm1d(1);
    tn_tensor *x = MATRIX(2, 1, 1, 3);
    tn_module_to_device(norm, test_device());
    tn_no_grad();
    EXPECT_OK(tn_func_jvp(tn_func_new(normalises, norm, NULL), TN_LIST(x), TN_LIST(x), NULL));
    EXPECT_CLOSE(tn_module_get_buffer(norm, "running_mean"), VECTOR(0.2));
}
