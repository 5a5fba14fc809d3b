/* Steps with a closure, and L-BFGS. The long decimals are PyTorch 2.13's, from the same steps in float64. */
#include "support/optimizers.h"

/* Rosenbrock's valley, (1 - x)^2 + 10 (y - x^2)^2, which is lowest at (1, 1). */
struct valley {
    tn_optimizer *optimizer;
    tn_tensor *x, *y;
    int calls, failing_call;
};

static tn_tensor *valley_loss(void *data) {
    struct valley *valley = data;
    if (++valley->calls == valley->failing_call)
        tn_error_set(TN_ERROR_USER, "no batch");
    tn_optimizer_zero_grad(valley->optimizer);
    tn_tensor *across = tn_square(tn_sub(valley->y, tn_square(valley->x)));
    tn_tensor *loss = tn_sum(tn_add_with(tn_square(tn_rsub(valley->x, tn_int(1))), across, tn_int(10)));
    tn_backward(loss);
    return loss;
}

static struct valley valley_at(double x, double y, const tn_lbfgs_options *options) {
    struct valley valley = {.x = test_leaf(VECTOR_OF(TN_FLOAT64, x)),
                            .y = test_leaf(TENSOR(TN_FLOAT64, TN_NO_DIMS, y))};
    valley.optimizer = tn_lbfgs(TN_LIST(valley.x, valley.y), options);
    return valley;
}

static tn_tensor *step(struct valley *valley) {
    return tn_optimizer_step_with(valley->optimizer, valley_loss, valley);
}

static void expect_position(const struct valley *valley, double x, double y, double tolerance) {
    EXPECT_WITHIN(valley->x, VECTOR_OF(TN_FLOAT64, x), tolerance);
    EXPECT_WITHIN(valley->y, TENSOR(TN_FLOAT64, TN_NO_DIMS, y), tolerance);
}

/* A long first trial makes the search narrow a bracket, and a short one extend it. The last search gives up. */
static const struct {
    double lr;
    int max_iter, max_eval, history_size;
    tn_line_search search;
    int calls;
    double x, y;
} cases[] = {
    {0.5, 4, 5, 2, TN_LINE_SEARCH_NONE, 8, -0.811169012369624, 0.584411107611197},
    {1, 4, 20, 100, TN_LINE_SEARCH_STRONG_WOLFE, 12, -0.0658891110488737, -0.145628541537301},
    {30, 3, 20, 100, TN_LINE_SEARCH_STRONG_WOLFE, 24, 0.586360569011166, 0.430433947319109},
    {0.01, 3, 20, 100, TN_LINE_SEARCH_STRONG_WOLFE, 21, -0.0577746697371488, -0.0923179200002215},
    {30, 3, 2, 100, TN_LINE_SEARCH_STRONG_WOLFE, 6, -1.2, 1},
};

static struct valley valley_for_case(int number) {
    tn_lbfgs_options options = tn_lbfgs_defaults();
    options.lr = cases[number].lr;
    options.max_iter = cases[number].max_iter;
    options.max_eval = cases[number].max_eval;
    options.history_size = cases[number].history_size;
    options.line_search_fn = cases[number].search;
    return valley_at(-1.2, 1, &options);
}

TEST_LOOP(lbfgs_follows_pytorch, COUNT_OF(cases)) {
    struct valley valley = valley_for_case(_i);
    EXPECT_CLOSE(step(&valley), TENSOR(TN_FLOAT64, TN_NO_DIMS, 6.776));
    step(&valley);
    expect_position(&valley, cases[_i].x, cases[_i].y, 1e-9);
    ck_assert_int_eq(valley.calls, cases[_i].calls);
}

TEST(lbfgs_finds_the_minimum_and_stays_there) {
    tn_lbfgs_options options = tn_lbfgs_defaults();
    options.max_iter = 100;
    options.line_search_fn = TN_LINE_SEARCH_STRONG_WOLFE;
    struct valley valley = valley_at(-1.2, 1, &options);
    EXPECT(tn_optimizer_get_option(valley.optimizer, 0, "max_eval") == 125);
    step(&valley);
    expect_position(&valley, 1, 1, 1e-4);
    valley = valley_at(1, 1, NULL);
    step(&valley);
    expect_position(&valley, 1, 1, 0);
    EXPECT(valley.calls == 1);
}

TEST_LOOP(lbfgs_resumes_to_the_same_bits, 2) {
    struct valley unbroken = valley_for_case(_i);
    step(&unbroken);
    struct valley resumed = valley_at(tn_item(unbroken.x), tn_item(unbroken.y), NULL);
    tn_optimizer_load_state_dict(resumed.optimizer, tn_optimizer_state_dict(unbroken.optimizer));
    step(&unbroken);
    step(&resumed);
    expect_snapshot(resumed.optimizer, optimizer_snapshot(unbroken.optimizer));
}

TEST_LOOP(a_closure_that_fails_undoes_the_step_of_lbfgs, 2) {
    struct valley valley = valley_for_case(_i);
    step(&valley);
    tn_list *before = optimizer_snapshot(valley.optimizer);
    valley.failing_call = valley.calls + 3;
    EXPECT_FAILURE(step(&valley), NULL, TN_ERROR_USER, "no batch");
    expect_snapshot(valley.optimizer, before);
}

TEST(lbfgs_needs_a_closure_and_has_one_group) {
    tn_optimizer *optimizer = valley_at(0, 0, NULL).optimizer;
    EXPECT_ERROR(tn_optimizer_step(optimizer), TN_ERROR_ARGUMENT, "needs a closure");
    EXPECT_ERROR(tn_optimizer_add_group(optimizer, two_matrices()), TN_ERROR_ARGUMENT, "only one group");
}

TEST(another_optimizer_calls_the_closure_once_with_grad_mode_on) {
    struct valley valley = valley_at(0, 1, NULL);
    valley.optimizer = tn_sgd(TN_LIST(valley.x, valley.y), NULL);
    tn_no_grad();
    EXPECT(tn_item(step(&valley)) == 11 && valley.calls == 1);
    expect_position(&valley, 0.002, 0.98, 1e-15);
}

static tn_tensor *no_loss(void *data) {
    (void)data;
    return NULL;
}

static tn_tensor *load_state(void *data) {
    tn_optimizer_load_state_dict(data, tn_list_new());
    return SCALAR(0);
}

TEST_LOOP(bad_closures_are_errors, 2) {
    tn_optimizer *optimizer = _i ? tn_lbfgs(two_matrices(), NULL) : tn_sgd(two_matrices(), NULL);
    EXPECT_ERROR(tn_optimizer_step_with(optimizer, NULL, NULL), TN_ERROR_ARGUMENT, "`closure` is NULL");
    EXPECT_ERROR(tn_optimizer_step_with(optimizer, no_loss, NULL), TN_ERROR_ARGUMENT, "no loss");
    EXPECT_ERROR(tn_optimizer_step_with(optimizer, load_state, optimizer), TN_ERROR_STATE, "own closure");
}
