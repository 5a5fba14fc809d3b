/* Transforms of transforms, and the tape around them. */
#include "transforms/funcs.h"

/* It uses views, a write and a fused op, and is x^3 sigmoid(x) for a number x. */
FUNCTION(curve) {
    tn_tensor *powers = tn_ones(TN_DIMS(2, 2), TN_FLOAT64, test_device());
    tn_copy_(tn_select(powers, 1, 0), x);
    tn_mul_(tn_select(tn_select(powers, 0, 1), 0, 1), tn_silu(x));
    return tn_prod(tn_t(powers));
}

static tn_list *call_jvp(tn_list *inputs, void *func) {
    return tn_func_jvp(func, inputs, TN_LIST(tn_ones_like(tn_list_get(inputs, 0))), NULL);
}

static tn_func *derivative_by(int way, tn_func *func) {
    return way == 0   ? tn_func_grad(func, 1)
           : way == 1 ? tn_func_new(call_jvp, func, NULL)
           : way == 2 ? tn_func_jacrev(func, 1)
                      : tn_func_jacfwd(func, 1);
}

static tn_tensor *derivative_by_tape(tn_tensor *points, int order) {
    tn_tensor *x = test_leaf(tn_detach(points)), *y = tn_mul(tn_pow(x, tn_int(3)), tn_sigmoid(x));
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    for (int i = 0; i < order; i++)
        y = tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(y)), TN_LIST(x), NULL, &options), 0);
    return y;
}

TEST_LOOP(any_two_ways_under_vmap_and_the_tape, 16) {
    tn_tensor *points = test_leaf(doubles(TN_DIMS(3)));
    tn_func *second = derivative_by(_i / 4, derivative_by(_i % 4, FUNC(curve)));
    tn_tensor *values = APPLY(tn_func_vmap(second, 0), points);
    EXPECT_CLOSE(values, derivative_by_tape(points, 2));
    EXPECT_CLOSE(tape_gradient(tn_sum(values), points), derivative_by_tape(points, 3));
}

FUNCTION(total) {
    return tn_sum(APPLY(data, x));
}

TEST_LOOP(derivatives_of_vmap, 3) {
    tn_tensor *points = doubles(TN_DIMS(2, 3));
    tn_func *sum = tn_func_new(total, tn_func_vmap(tn_func_vmap(FUNC(curve), 0), 0), NULL);
    EXPECT_CLOSE(APPLY(derivative_by(_i ? _i + 1 : 0, sum), points), derivative_by_tape(points, 1));
}

/* d/dx of x * (d/dy (x + y) at y = x) is 1. Mixing up the two derivatives would give 2. */
FUNCTION(plus_captured) {
    return tn_add(data, x);
}

FUNCTION(times_inner_derivative) {
    return tn_mul(x, APPLY(derivative_by(*(int *)data, tn_func_new(plus_captured, x, NULL)), x));
}

TEST_LOOP(an_inner_derivative_treats_the_outer_variable_as_constant, 16) {
    int inner = _i % 4;
    EXPECT_EQUAL(APPLY(derivative_by(_i / 4, tn_func_new(times_inner_derivative, &inner, NULL)), SCALAR(3)), SCALAR(1));
}

FUNCTION(row_of_sums) {
    return APPLY(tn_func_vmap(tn_func_new(plus_captured, x, NULL), 0), y);
}

TEST(an_inner_vmap_captures_the_outer_sample) {
    tn_vmap_options options = tn_vmap_defaults();
    options.in_dims = (const int64_t[]){0, TN_NONE};
    options.in_dim_count = 2;
    EXPECT_EQUAL(APPLY(tn_func_vmap_with(FUNC(row_of_sums), &options), VECTOR(10, 20), VECTOR(1, 2, 3)),
                 MATRIX(2, 3, 11, 12, 13, 21, 22, 23));
}

FUNCTION(scaled_parts) {
    return tn_sum(tn_mul(tn_imag(tn_mul(x, x)), tn_narrow(data, 0, 1, 2)));
}

TEST(the_tape_reaches_captured_tensors_through_views) {
    tn_tensor *z = test_leaf(test_uniform(TN_COMPLEX128, TN_DIMS(4, 3), -1, 1)), *w = test_leaf(doubles(TN_DIMS(3)));
    tn_func *func = tn_func_new(scaled_parts, w, NULL);
    for (int i = 0; i < 2; i++) {
        tn_tensor *mapped = APPLY(tn_func_vmap(func, 0), tn_narrow(z, 1, 1, 2));
        tn_tensor *loop = looped(func, tn_narrow(z, 1, 1, 2), NULL);
        EXPECT_CLOSE(tape_gradient(tn_sum(tn_square(mapped)), i ? w : z),
                     tape_gradient(tn_sum(tn_square(loop)), i ? w : z));
    }
}

static const char *differentiate_on_thread(int thread, void *func) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *points = tn_full(TN_DIMS(3), tn_float(0.25 * thread), TN_FLOAT64, test_device());
    const char *problem = NULL;
    for (int i = 0; i < 20 && !problem; i++)
        problem = test_compare(APPLY(func, points), derivative_by_tape(points, 1), -1) ? "a wrong gradient" : NULL;
    tn_scope_end(scope);
    return problem;
}

TEST(threads_share_a_function) {
    EXPECT_NO_PROBLEM(test_on_threads(3, differentiate_on_thread, tn_func_vmap(tn_func_grad(FUNC(curve), 1), 0)));
}

FUNCTION(cubes_its_first) {
    return tn_pow(tn_select(x, 0, 0), tn_int(3));
}

FUNCTION(sums_the_outputs) {
    return tn_sum(APPLY(data, x));
}

TEST(elements_that_share_memory_each_have_their_own_derivative) {
    tn_tensor *x = tn_expand(SCALAR(2), TN_DIMS(2, 2));
    tn_func *mapped = tn_func_new(sums_the_outputs, tn_func_vmap(FUNC(cubes_its_first), 0), NULL);
    EXPECT_CLOSE(APPLY(tn_func_grad(mapped, 1), x), MATRIX(2, 2, 12, 0, 12, 0));
    EXPECT_CLOSE(APPLY(tn_func_jacrev(tn_func_grad(FUNC(cubes_its_first), 1), 1), tn_select(x, 0, 0)),
                 MATRIX(2, 2, 12, 0, 0, 0));
}
