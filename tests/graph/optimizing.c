/* The general passes of tn_program_optimize. */
#include "graph/programs.h"

#include <tensor/op.h>

/* Checks the optimised program's calls, and its results on two runs. */
static void check(tn_list_function function, void *data, bool freeze, const char *calls) {
    tn_program_optimize_options options = tn_program_optimize_defaults();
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

FUNCTION(gives_a_view_of_a_constant) {
    return tn_flatten(gives_a_constant_body(x, y, data), 0, -1);
}

TEST(nor_do_runs_share_what_an_output_views) {
    tn_program *program = tn_program_optimize(CAPTURE(gives_a_view_of_a_constant, NULL, SCALAR(0)), NULL);
    tn_zero_(RUN(program, SCALAR(0)));
    EXPECT_EQUAL(RUN(program, SCALAR(0)), VECTOR(1));
}

FUNCTION(reads_around_a_write) {
    tn_tensor *before = tn_square(y);
    tn_add_(x, tn_int(1));
    return tn_sub(tn_square(y), before);
}

TEST(inputs_may_share_memory) {
    tn_tensor *x = SCALAR(2);
    EXPECT_EQUAL(RUN(tn_program_optimize(CAPTURE(reads_around_a_write, NULL, SCALAR(0), SCALAR(0)), NULL), x, x),
                 SCALAR(5));
}

FUNCTION(looks_past_its_target) {
    tn_tensor *middle = tn_narrow(tn_sin(x), 0, 1, 2);
    tn_neg_(middle);
    return tn_as_strided(middle, TN_DIMS(2), TN_DIMS(1), 0);
}

TEST(a_write_to_part_of_a_storage_stays) {
    check(looks_past_its_target, NULL, true, "sin narrow neg_ as_strided");
}

FUNCTION(writes_unseen_by_the_tape) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *own = tn_scope_end_with(scope, tn_ones_like(x));
    tn_mul_(tn_narrow(own, 0, 0, 2), x);
    scope = tn_scope_begin();
    tn_no_grad();
    tn_add_(own, tn_int(1));
    tn_scope_end(scope);
    return tn_sum(own);
}

TEST(a_history_that_came_through_a_view_is_kept) {
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.freeze = false;
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    tn_program *program = tn_program_optimize(CAPTURE(writes_unseen_by_the_tape, NULL, x), &options);
    EXPECT_EQUAL(tape_gradient(RUN(program, x), x), VECTOR(1, 1));
}

static int notes_taken;

static void take_note(tn_op_call *call) {
    (void)call;
    notes_taken++;
}

static void halve(tn_op_call *call) {
    tn_set_result(call, 0, tn_div(tn_arg_tensor(call, 0), tn_int(2)));
}

static const tn_op note_op = {.size = sizeof note_op, .schema = "test::note(Tensor self) -> ()", .compose = take_note};
static const tn_op dropout_op = {
    .size = sizeof dropout_op, .schema = "test::old_dropout(Tensor self, bool train) -> Tensor", .compose = halve};

FUNCTION(calls_the_users_ops) {
    tn_value args[] = {tn_value_tensor(x), tn_value_bool(false)};
    for (int i = 0; i < 2; i++)
        tn_call(&note_op, args, 1, NULL, 0);
    return tn_call_tensor(&dropout_op, args, 2);
}

TEST(nothing_is_assumed_of_a_users_op) {
    tn_register_op(&note_op);
    tn_register_op(&dropout_op);
    tn_program *program = tn_program_optimize(CAPTURE(calls_the_users_ops, NULL, SCALAR(0)), NULL);
    notes_taken = 0;
    EXPECT_EQUAL(RUN(program, SCALAR(4)), SCALAR(2));
    EXPECT(notes_taken == 2);
}
