/* The stack of interceptors. */
#include "support/test.h"

#include <string.h>
#include <tensor/op.h>

enum { ABOVE_TAPE = TN_LEVEL_TAPE - 1, BELOW_TAPE = TN_LEVEL_TAPE + 1 };

static char trace[400];

static void note(const char *prefix, const tn_op_call *call) {
    snprintf(trace + strlen(trace), sizeof trace - strlen(trace), "%s%s ", prefix, tn_op_name(tn_call_op(call)));
}

static void trace_calls(tn_op_call *call, void *prefix) {
    note(prefix, call);
    tn_call_next(call);
}

static void expect_trace(const char *expected) {
    ck_assert_str_eq(trace, expected);
    trace[0] = '\0';
}

TEST(calls_pass_through_the_levels_in_order) {
    tn_tensor *x = VECTOR(1, 2);
    tn_register_interceptor(BELOW_TAPE, true, trace_calls, "late:", NULL);
    tn_register_interceptor(ABOVE_TAPE, true, trace_calls, "early:", NULL);
    tn_tensor *y = tn_neg(x);
    tn_unregister_interceptor(ABOVE_TAPE);
    tn_exp(x);
    tn_unregister_interceptor(BELOW_TAPE);
    tn_sin(x);
    expect_trace("early:neg late:neg late:exp ");
    EXPECT_EQUAL(y, VECTOR(-1, -2));
}

static const char *make_a_call(int thread, void *x) {
    (void)thread;
    tn_free(tn_cos(x));
    return NULL;
}

TEST(enabling_is_a_mode_of_one_scope_and_context) {
    tn_tensor *x = VECTOR(1, 2);
    tn_register_interceptor(ABOVE_TAPE, false, trace_calls, "", NULL);
    tn_neg(x);
    tn_scope scope = tn_scope_begin();
    tn_set_interceptor_enabled(ABOVE_TAPE, true);
    EXPECT(tn_is_interceptor_enabled(ABOVE_TAPE));
    tn_exp(x);
    EXPECT_NO_PROBLEM(test_on_threads(1, make_a_call, x));
    tn_scope_end(scope);
    tn_sin(x);
    tn_unregister_interceptor(ABOVE_TAPE);
    expect_trace("exp ");
}

TEST(an_interceptor_sees_inside_composed_ops_and_backward_passes) {
    tn_tensor *x = test_leaf(MATRIX(1, 1, 2));
    tn_register_interceptor(ABOVE_TAPE, true, trace_calls, "", NULL);
    tn_tensor *y = tn_sin(tn_mm(x, x));
    bool saw_inside = strncmp(trace, "mm _matmul ", 11) == 0;
    tn_backward(y);
    tn_unregister_interceptor(ABOVE_TAPE);
    EXPECT(saw_inside && strstr(trace, " cos "));
    trace[0] = '\0';
}

/* Serves exp with sin, and refuses log. */
static void substitute(tn_op_call *call, void *unused) {
    (void)unused;
    if (tn_call_op(call) == tn_op_find("exp"))
        tn_set_result(call, 0, tn_sin(tn_arg_tensor(call, 0)));
    else if (tn_call_op(call) == tn_op_find("log"))
        tn_call_fail(call, TN_ERROR_USER, "not allowed on %s", tn_device_text(tn_call_device(call)).text);
    else if (tn_call_op(call) != tn_op_find("sqrt"))
        tn_call_next(call);
}

TEST(an_interceptor_may_answer_or_refuse) {
    tn_tensor *x = test_leaf(SCALAR(1)), *in_place = SCALAR(2);
    tn_register_interceptor(ABOVE_TAPE, false, substitute, NULL, NULL);
    tn_set_interceptor_enabled(ABOVE_TAPE, true);
    tn_tensor *y = tn_exp(x);
    tn_exp_(in_place);
    EXPECT_FAILURE(tn_log(x), NULL, TN_ERROR_USER, "log: not allowed on cpu");
    EXPECT_FAILURE(tn_sqrt(x), NULL, TN_ERROR_STATE, "sqrt: result 0 was not set");
    tn_unregister_interceptor(ABOVE_TAPE);
    tn_backward(y);
    EXPECT_CLOSE(tn_grad(x), SCALAR(cos(1)));
    EXPECT_CLOSE(in_place, SCALAR(sin(2)));
}

static void count_elements(tn_op_call *call, void *total) {
    if (tn_call_next(call) == TN_OK)
        *(int64_t *)total += tn_result_array(call, 0)->numel;
}

TEST(an_interceptor_can_read_the_results) {
    tn_tensor *row = VECTOR(1, 2, 3), *column = MATRIX(2, 1, 1);
    int64_t total = 0;
    tn_register_interceptor(BELOW_TAPE, true, count_elements, &total, NULL);
    tn_add(row, column);
    tn_unregister_interceptor(BELOW_TAPE);
    EXPECT(total == 6);
}

TEST(a_level_has_one_owner_whose_data_is_released_once) {
    int releases = 0;
    tn_register_interceptor(ABOVE_TAPE, false, substitute, &releases, test_count_call);
    EXPECT_ERROR(tn_register_interceptor(ABOVE_TAPE, true, substitute, NULL, NULL), TN_ERROR_STATE, "is taken");
    EXPECT(releases == 0 && tn_unregister_interceptor(ABOVE_TAPE) == TN_OK && releases == 1);
    EXPECT_ERROR(tn_unregister_interceptor(ABOVE_TAPE), TN_ERROR_NOT_FOUND, "has no interceptor");
    EXPECT_ERROR(tn_unregister_interceptor(TN_LEVEL_TAPE), TN_ERROR_ARGUMENT, "the library's");
    EXPECT_ERROR(tn_register_interceptor(64, true, substitute, &releases, test_count_call), TN_ERROR_ARGUMENT, "64");
    EXPECT(releases == 2);
}
