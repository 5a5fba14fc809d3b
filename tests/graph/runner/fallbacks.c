/* What a runner leaves to the interpreter, and what it does with a user's ops. */
#include "graph/runner/twins.h"

#include <tensor/op.h>

FUNCTION(exponential) {
    return TN_LIST(tn_linalg_matrix_exp(INPUT(0)));
}

TEST(an_op_that_reads_values_is_interpreted) {
    struct twins twins = twins_of(exponential, TN_LIST(RANDOM(3, 3)), NULL);
    EXPECT_TWINS(twins, TN_LIST(tn_div(RANDOM(3, 3), tn_int(100))));
    EXPECT_TWINS(twins, TN_LIST(tn_mul(RANDOM(3, 3), tn_int(9))));
    EXPECT_FALLBACK(twins.runner, "the host reads");
    EXPECT(stats_of(twins.runner).interpreted == 2 && stats_of(twins.runner).plans == 0);
}

FUNCTION(add_first_to_second) {
    tn_add_(INPUT(1), INPUT(0));
    return TN_LIST(tn_mul(INPUT(0), INPUT(1)));
}

TEST(overlap_with_what_is_written_is_interpreted) {
    tn_list *inputs = TN_LIST(RANDOM(3), RANDOM(3));
    struct twins twins = twins_of(add_first_to_second, inputs, NULL);
    EXPECT_REPLAYS(twins, inputs);
    tn_tensor *x = VECTOR(1, 2, 3);
    tn_tensor *borrower = tn_from_buffer(tn_data_ptr(x), TN_DIMS(3), TN_FLOAT32, test_device(), NULL, NULL);
    EXPECT_EQUAL(tn_list_get(tn_runner_run(twins.runner, TN_LIST(x, borrower)), 0), VECTOR(4, 16, 36));
    EXPECT_FALLBACK(twins.runner, "shares memory");
}

FUNCTION(scale) {
    return TN_LIST(tn_mul(INPUT(0), data));
}

TEST(the_state_can_be_an_input) {
    tn_tensor *factors = RANDOM(3);
    struct twins twins = twins_of(scale, TN_LIST(RANDOM(3)), factors);
    EXPECT_TWINS(twins, TN_LIST(factors));
    EXPECT_FALLBACK(twins.runner, "shares its storage");
    EXPECT_REPLAYS(twins, TN_LIST(RANDOM(3)));
    EXPECT_TWINS(twins, TN_LIST(factors));
}

FUNCTION(call_runner) {
    return tn_runner_run(data, inputs);
}

TEST(captures_and_transforms_see_the_ops) {
    tn_tensor *factors = RANDOM(3), *batch = RANDOM(2, 3);
    tn_list *inputs = TN_LIST(RANDOM(3));
    struct twins inner = twins_of(scale, inputs, factors);
    EXPECT_REPLAYS(inner, inputs);
    struct twins outer = twins_of(call_runner, inputs, inner.runner);
    EXPECT_FALLBACK(inner.runner, "a capture");
    EXPECT_EQUAL(tn_list_get(tn_program_run(outer.program, TN_LIST(factors)), 0), tn_mul(factors, factors));
    tn_func *mapped = tn_func_vmap(tn_func_new(call_runner, inner.runner, NULL), 0);
    EXPECT_EQUAL(tn_list_get(tn_func_call(mapped, TN_LIST(batch)), 0), tn_mul(batch, factors));
    EXPECT_FALLBACK(inner.runner, "transform");
}

static const char *run_beside_others(int thread, void *runner) {
    tn_scope scope = tn_scope_begin();
    bool right = true;
    for (int i = 0; i < 100 && right; i++) {
        tn_list *inputs = TN_LIST(VECTOR(i, 1, 2), VECTOR(thread, 1, 1));
        right = tn_item(tn_select(tn_list_get(tn_runner_run(runner, inputs), 0), 0, 0)) == i * (i + thread);
    }
    tn_scope_end(scope);
    return right ? NULL : "a result is wrong";
}

TEST(threads_can_share_a_runner) {
    tn_runner *runner = twins_of(add_first_to_second, TN_LIST(RANDOM(3), RANDOM(3)), NULL).runner;
    EXPECT_NO_PROBLEM(test_on_threads(3, run_beside_others, runner));
    tn_runner_stats stats = stats_of(runner);
    EXPECT(stats.planned == 1 && stats.replayed + stats.interpreted == 299);
}

/* ---- A user's ops ---- */

static void like_self(tn_op_call *call) {
    tn_define_result_like(call, 0, TN_FLOAT32, 0);
}

static int ticks, greed = 1;

/* Its result depends on no tensor, and it takes more scratch memory when `greed` grows. */
static tn_kernel_result tick(const tn_kernel_call *call) {
    for (int i = 0; i < greed; i++) {
        char *scratch = tn_kernel_scratch(call, 700);
        if (!scratch || (uintptr_t)scratch % 512 != 0)
            return TN_KERNEL_FAILED;
        memset(scratch, 0xff, 700);
    }
    *(float *)call->results[0].data = (float)++ticks;
    return greed > 0 ? TN_KERNEL_DONE : TN_KERNEL_DECLINED;
}

static void peek(tn_op_call *call) {
    tn_set_result(call, 0, tn_mul(tn_arg_tensor(call, 0), tn_float(*(float *)tn_data_ptr(tn_arg_tensor(call, 0)))));
}

static const tn_op tick_op = {.size = sizeof(tn_op), .schema = "tick(Tensor self) -> Tensor", .shape = like_self};
static const tn_op peek_op = {.size = sizeof(tn_op), .schema = "peek(Tensor self) -> Tensor", .compose = peek};

FUNCTION(add_ticks) {
    tn_tensor *doubled = tn_add(INPUT(0), INPUT(0)), *constant = tn_zeros(TN_NO_DIMS, TN_FLOAT32, tn_cpu());
    return TN_LIST(tn_add(doubled, tn_call_tensor(&tick_op, TN_ARGS(tn_value_tensor(constant)))));
}

TEST(a_users_kernel_runs_every_time) {
    tn_register_op(&tick_op);
    tn_register_kernel("tick", TN_DEVICE_CPU, tick, NULL);
    tn_list *inputs = TN_LIST(VECTOR(50));
    tn_runner *runner = twins_of(add_ticks, inputs, NULL).runner;
    for (greed = 1; greed < 5; greed++)
        EXPECT_EQUAL(tn_list_get(tn_runner_run(runner, inputs), 0), VECTOR(101 + greed));
    EXPECT(stats_of(runner).replayed == 3);
    greed = 0;
    EXPECT_ERROR(tn_runner_run(runner, inputs), TN_ERROR_STATE, "tick: its kernel declined in a replay");
}

FUNCTION(call_peek) {
    return TN_LIST(tn_call_tensor(&peek_op, TN_ARGS(tn_value_tensor(INPUT(0)))));
}

TEST(an_op_that_takes_an_address_is_interpreted) {
    tn_register_op(&peek_op);
    struct twins twins = twins_of(call_peek, TN_LIST(tn_rand(TN_DIMS(2), TN_FLOAT32, tn_cpu())), NULL);
    for (int round = 0; round < 2; round++)
        EXPECT_TWINS(twins, TN_LIST(tn_rand(TN_DIMS(2), TN_FLOAT32, tn_cpu())));
    EXPECT_FALLBACK(twins.runner, "the address of a tensor that peek");
}
