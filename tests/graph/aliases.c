/* Capturing tensors that share memory, though no recorded op made one from another. */
#include "graph/programs.h"

static tn_list *mapped(tn_list *inputs, void *func) {
    return tn_func_call(tn_func_vmap(func, 0), inputs);
}

/* Captures vmap of a function of a [2, 3] matrix, and checks its values and its gradient on other samples. */
static void check_mapped(tn_list_function function, void *data, tn_tensor *example) {
    tn_func *func = tn_func_new(function, data, NULL);
    tn_program *program = CAPTURE(mapped, func, example);
    tn_tensor *x = test_leaf(doubles(tn_shape(example)));
    EXPECT_CLOSE(RUN(program, x), looped(func, x, NULL));
    EXPECT_CLOSE(tape_gradient(tn_sum(RUN(program, x)), x), tape_gradient(tn_sum(looped(func, x, NULL)), x));
}

FUNCTION(turns) {
    return tn_sin(tn_t(x));
}

TEST(an_example_may_be_the_start_of_a_larger_tensor) {
    check_mapped(turns, NULL, tn_narrow(doubles(TN_DIMS(8, 2, 3)), 0, 0, 4));
}

FUNCTION(turns_with_and_without_history) {
    return tn_mul(tn_t(tn_detach(x)), tn_t(x));
}

TEST(a_view_under_vmap_has_its_own_history) {
    check_mapped(turns_with_and_without_history, NULL, doubles(TN_DIMS(4, 2, 3)));
}

FUNCTION(writes_to_a_part) {
    tn_tensor *own = tn_sin(x);
    tn_zero_(tn_narrow(own, 1, 0, 1));
    return tn_select(own, 0, 0);
}

TEST(a_part_that_is_met_first_does_not_hide_the_whole) {
    check_mapped(writes_to_a_part, NULL, test_leaf(doubles(TN_DIMS(4, 2, 3))));
}

FUNCTION(scales_its_own) {
    tn_tensor *own = tn_neg(tn_exp(data));
    tn_mul_(tn_narrow(own, 0, 1, 2), x);
    return own;
}

TEST(what_vmap_takes_over_is_still_computed) {
    tn_tensor *weight = test_leaf(doubles(TN_DIMS(3))), *x = doubles(TN_DIMS(4, 2));
    tn_func *func = tn_func_new(scales_its_own, weight, NULL);
    tn_program *program = CAPTURE(mapped, func, x);
    tn_neg_(tn_detach(weight));
    EXPECT_CLOSE(RUN(program, x), looped(func, x, NULL));
    EXPECT_CLOSE(tape_gradient(tn_sum(RUN(program, x)), weight), tape_gradient(tn_sum(looped(func, x, NULL)), weight));
}

FUNCTION(times_both) {
    tn_tensor *partial = tn_mul(x, tn_list_get(data, 0));
    return tn_sum(tn_mul(partial, tn_list_get(data, 1)));
}

TEST_LOOP(a_parameter_and_its_detached_twin_are_told_apart, 2) {
    tn_tensor *weight = test_leaf(VECTOR(2, 3)), *twin = tn_detach(weight);
    tn_program *program = CAPTURE(times_both, _i ? TN_LIST(weight, twin) : TN_LIST(twin, weight), VECTOR(0, 0));
    EXPECT(tn_list_size(tn_program_parameters(program)) == 1);
    EXPECT_EQUAL(tape_gradient(RUN(program, VECTOR(1, 1)), weight), VECTOR(2, 3));
}

FUNCTION(steps_its_input) {
    tn_no_grad();
    tn_add_(x, tn_int(1));
    return x;
}

TEST(a_strided_leaf_can_be_written) {
    tn_tensor *x = tn_t(MATRIX(2, 2, 1, 2, 3, 4));
    tn_requires_grad_(x = tn_detach(x), true);
    EXPECT_OK(RUN(CAPTURE(steps_its_input, NULL, x), x));
    EXPECT_EQUAL(x, MATRIX(2, 2, 3, 5, 4, 6));
}

FUNCTION(swaps_data) {
    tn_set_data(data, tn_add(data, x));
    return tn_neg(data);
}

TEST(new_data_for_a_tensor_is_refused) {
    EXPECT_ERROR(CAPTURE(swaps_data, SCALAR(0), SCALAR(1)), TN_ERROR_STATE, "tn_set_data");
}

static tn_list *nested(tn_list *inputs, void *func) {
    return mapped(inputs, tn_func_vmap(func, 0));
}

FUNCTION(adds_to_its_own) {
    tn_tensor *own = tn_t(tn_exp(data));
    tn_add_(own, x);
    return tn_select(own, 0, 1);
}

TEST(what_two_vmaps_take_over_is_still_computed) {
    tn_tensor *weight = doubles(TN_DIMS(2, 3)), *x = doubles(TN_DIMS(4, 5, 2));
    tn_func *func = tn_func_new(adds_to_its_own, weight, NULL);
    tn_program *program = CAPTURE(nested, func, x);
    tn_neg_(weight);
    x = test_leaf(doubles(TN_DIMS(4, 5, 2)));
    EXPECT_CLOSE(RUN(program, x), tn_list_get(nested(TN_LIST(x), func), 0));
    EXPECT_CLOSE(tape_gradient(tn_sum(RUN(program, x)), x), tn_ones_like(x));
}

FUNCTION(maps_over_its_weights) {
    return tn_mul(x, tn_sum(APPLY(tn_func_vmap(FUNC(turns), 0), data)));
}

TEST(a_parameter_is_found_through_a_view_of_it) {
    tn_tensor *weights = test_leaf(doubles(TN_DIMS(4, 2, 3))), *x = doubles(TN_DIMS(1));
    tn_program *program = CAPTURE(maps_over_its_weights, weights, x);
    EXPECT(tn_list_size(tn_program_parameters(program)) == 1);
    EXPECT_CLOSE(tape_gradient(RUN(program, x), weights), tn_mul(x, tn_cos(weights)));
}
