/* The general passes of tn_program_optimize. */
#include "graph/programs.h"

/* Checks the optimised program's calls, and its results on two runs. */
static void check(tn_list_function function, void *data, bool freeze, const char *calls) {
    tn_optimize_options options = tn_optimize_defaults();
    options.freeze = freeze;
    tn_program *program = CAPTURE(function, data, VECTOR(1, -2, 3, -4)),
               *optimised = tn_program_optimize(program, &options);
    EXPECT_CALLS(optimised, calls);
    for (uint64_t run = 0; run < 2; run++) {
        tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(4), -1, 1), *twin = tn_clone(x);
        tn_seed(run);
        tn_tensor *actual = RUN(optimised, x);
        tn_seed(run);
        EXPECT_EQUAL(actual, tn_list_get(function(TN_LIST(twin), data), 0));
        EXPECT_EQUAL(x, twin);
    }
}

FUNCTION(repeats_itself) {
    tn_cos(x);
    tn_tensor *sine = tn_sin(x), *left = tn_mul(sine, tn_exp(data)), *right = tn_mul(tn_sin(x), tn_exp(data));
    return tn_add(left, tn_dropout(right, 0.5, false));
}

TEST(drops_dead_and_repeated_nodes_and_folds_constants) {
    tn_tensor *weight = test_leaf(VECTOR(1, 2, 3, 4));
    check(repeats_itself, weight, false, "sin exp mul add");
    check(repeats_itself, weight, true, "sin mul add");
    EXPECT(tn_requires_grad(weight));
}

FUNCTION(draws_twice) {
    return tn_sub(tn_rand_like(x), tn_rand_like(x));
}

TEST(keeps_each_random_op) {
    check(draws_twice, NULL, true, "rand_like rand_like sub");
}

FUNCTION(writes_privately) {
    tn_tensor *sum = tn_view(tn_sin(x), TN_DIMS(2, 2));
    tn_add_(sum, tn_int(1));
    tn_relu_(sum);
    return tn_neg(sum);
}

FUNCTION(writes_through_a_view) {
    tn_tensor *first = tn_sin(x), *second = tn_sin(x);
    tn_relu_(tn_narrow(first, 0, 0, 2));
    return tn_sub(first, second);
}

FUNCTION(writes_its_input) {
    tn_tensor *before = tn_sin(x);
    tn_neg_(tn_dropout(x, 0.5, false));
    return tn_sub(before, tn_sin(x));
}

FUNCTION(writes_another_dtype) {
    tn_tensor *half = tn_to_dtype(tn_sin(x), TN_FLOAT16), *mask = tn_cos(x);
    tn_gt_(mask, tn_float(0.9));
    return tn_cat(TN_LIST(tn_neg(mask), half), 0);
}

FUNCTION(fills_a_constant) {
    tn_tensor *room = tn_zeros(TN_DIMS(6), TN_FLOAT32, test_device());
    tn_add_(tn_narrow(room, 0, 1, 4), x);
    return tn_neg(room);
}

TEST(removes_only_the_writes_that_nothing_can_see) {
    check(writes_privately, NULL, true, "sin view add relu neg");
    check(writes_through_a_view, NULL, true, "sin sin narrow relu_ sub");
    check(writes_its_input, NULL, true, "sin neg_ sin sub");
    check(writes_another_dtype, NULL, true, "sin _to_copy cos gt_ neg cat");
    check(fills_a_constant, NULL, true, "zeros narrow add_ neg");
}

FUNCTION(counts) {
    tn_add_(data, tn_int(1));
    return tn_mul(x, tn_neg(data));
}

TEST(a_buffer_that_is_written_is_not_frozen) {
    tn_program *program = tn_program_optimize(CAPTURE(counts, SCALAR(0), SCALAR(1)), NULL);
    EXPECT_EQUAL(RUN(program, SCALAR(1)), SCALAR(-2));
    EXPECT_EQUAL(RUN(program, SCALAR(1)), SCALAR(-3));
}

FUNCTION(gives_a_constant) {
    return tn_ones(tn_shape(x), TN_FLOAT32, test_device());
}

TEST(each_run_has_outputs_of_its_own) {
    tn_program *program = tn_program_optimize(CAPTURE(gives_a_constant, NULL, SCALAR(0)), NULL);
    tn_zero_(RUN(program, SCALAR(0)));
    EXPECT_EQUAL(RUN(program, SCALAR(0)), SCALAR(1));
}
