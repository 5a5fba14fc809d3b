/* Futures, with no worker. */
#include "rpc/functions.h"

#include <tensor/object.h>

CALLBACK(plus_one) {
    return TN_RPC_VALUES(tn_add(first_tensor(tn_future_wait(done)), tn_int(1)));
}

CALLBACK(recover) {
    tn_future_wait(done);
    tn_status code = tn_error_code();
    tn_error_clear();
    return TN_RPC_VALUES(tn_int(code));
}

static int64_t int_of(tn_future *future) {
    return tn_rpc_get_int(tn_future_wait(future), 0);
}

TEST(a_future_is_completed_once) {
    tn_future *future = tn_future_new();
    EXPECT(!tn_future_done(future));
    EXPECT_FAILURE(tn_future_wait_for(future, 0.001), NULL, TN_ERROR_TIMEOUT, "within 0.001 s");
    EXPECT_ERROR(tn_future_wait_for(future, NAN), TN_ERROR_ARGUMENT, "timeout");
    EXPECT_ERROR(tn_future_set_error(future, TN_OK, "fine"), TN_ERROR_ARGUMENT, "a code");
    EXPECT_OK(tn_future_set_result(future, TN_RPC_VALUES(tn_int(1))));
    EXPECT_ERROR(tn_future_set_result(future, TN_RPC_VALUES(tn_int(2))), TN_ERROR_STATE, "already");
    EXPECT_ERROR(tn_future_set_error(future, TN_ERROR_USER, "late"), TN_ERROR_STATE, "already");
    EXPECT(tn_future_done(future) && int_of(future) == 1 && tn_rpc_get_int(tn_future_wait_for(future, 0), 0) == 1);
}

TEST(callbacks_run_before_or_after_completion) {
    int destroyed = 0;
    tn_future *first = tn_future_new(), *early = tn_future_then(first, plus_one, &destroyed, test_count_call);
    EXPECT(!tn_future_done(early) && destroyed == 0);
    tn_future_set_result(first, TN_RPC_VALUES(tn_int(1)));
    EXPECT(tn_future_done(early) && int_of(early) == 2 && destroyed == 1);
    EXPECT(int_of(tn_future_then(early, plus_one, NULL, NULL)) == 3);
    EXPECT_ERROR(tn_future_then(NULL, plus_one, &destroyed, test_count_call), TN_ERROR_HANDLE, "future_then");
    EXPECT_ERROR(tn_future_then(first, NULL, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "callback");
    EXPECT(destroyed == 3);
}

TEST(an_error_runs_down_a_chain_until_it_is_cleared) {
    tn_future *first = tn_future_new(), *second = tn_future_then(first, plus_one, NULL, NULL);
    tn_future *third = tn_future_then(second, recover, NULL, NULL);
    EXPECT_ERROR(tn_future_set_result(first, TN_RPC_VALUES(tn_matmul(VECTOR(1), VECTOR(1, 2)))), TN_ERROR_SHAPE, "");
    EXPECT_FAILURE(tn_future_wait(second), NULL, TN_ERROR_SHAPE, "matmul");
    EXPECT(int_of(third) == TN_ERROR_SHAPE);
}

TEST(a_future_that_is_freed_fails_its_followers) {
    tn_future *first = tn_future_new(), *second = tn_future_then(first, plus_one, NULL, NULL);
    tn_free(first);
    EXPECT_ERROR(tn_future_wait(second), TN_ERROR_STATE, "freed before it was completed");
}

TEST(a_long_chain_needs_no_stack) {
    enum { LENGTH = 50000 };
    tn_future *first = tn_future_new(), *last = tn_ref(first);
    for (int i = 0; i < LENGTH; i++) {
        tn_future *next = tn_future_then(last, plus_one, NULL, NULL);
        tn_free(last);
        last = next;
    }
    tn_future_set_result(first, TN_RPC_VALUES(tn_int(0)));
    EXPECT(int_of(last) == LENGTH);
}

static tn_future *give_data(tn_future *done UNUSED, void *data) {
    return data;
}

TEST(a_deferred_callback_is_followed) {
    tn_future *first = tn_future_new(), *inner = tn_future_new();
    tn_future *last = tn_future_then_deferred(first, give_data, inner, NULL);
    tn_future_set_result(first, NULL);
    EXPECT(!tn_future_done(last));
    tn_future_set_result(inner, TN_RPC_VALUES(tn_int(7)));
    EXPECT(int_of(last) == 7);
    EXPECT_ERROR(tn_future_wait(tn_future_then_deferred(first, give_data, NULL, NULL)), TN_ERROR_HANDLE, "a future");
}

CALLBACK(tell_modes) {
    return TN_RPC_VALUES(tn_int(tn_is_grad_enabled() ? -1 : tn_get_mode_tag()));
}

TEST(a_callback_keeps_the_modes_of_its_chaining) {
    tn_future *first = tn_future_new();
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_set_mode_tag(5);
    tn_future *second = tn_scope_end_with(scope, tn_future_then(first, tell_modes, NULL, NULL));
    tn_future_set_result(first, NULL);
    EXPECT(int_of(second) == 5 && tn_is_grad_enabled() && tn_get_mode_tag() == 0);
}

TEST(collecting_keeps_the_order_of_the_array) {
    tn_future *futures[] = {tn_future_new(), tn_future_new(), tn_future_new(), tn_future_new()};
    tn_future *good = tn_future_collect_all(futures, 2), *all = tn_future_collect_all(futures, 4);
    tn_future_set_result(futures[1], TN_RPC_VALUES(tn_int(2), tn_int(3)));
    tn_future_set_error(futures[3], TN_ERROR_IO, "the fourth");
    tn_future_set_error(futures[2], TN_ERROR_USER, "the third");
    EXPECT(!tn_future_done(good) && !tn_future_done(all));
    tn_future_set_result(futures[0], TN_RPC_VALUES(tn_int(1)));
    for (int i = 0; i < 3; i++)
        EXPECT(tn_rpc_get_int(tn_future_wait(good), i) == i + 1);
    EXPECT_ERROR(tn_future_wait(all), TN_ERROR_USER, "the third");
    EXPECT(tn_rpc_values_size(tn_future_wait(tn_future_collect_all(NULL, 0))) == 0);
    EXPECT_ERROR(tn_future_collect_all((tn_future *[]){good, NULL}, 2), TN_ERROR_HANDLE, "future_collect_all");
}
