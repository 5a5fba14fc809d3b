/* Scopes, contexts and modes. */
#include "support/test.h"

#include <tensor/object.h>

#define EXPECT_STALE(tensor) EXPECT_ERROR(tn_dim(tensor), TN_ERROR_HANDLE, "stale")

TEST(a_scope_frees_its_own_handles) {
    tn_tensor *outer = VECTOR(1, 2);
    int64_t handles = tn_live_handles(), bytes = tn_memory_allocated(tn_cpu());
    tn_scope scope = tn_scope_begin();
    tn_tensor *inner = tn_relu(tn_neg(outer));
    EXPECT(tn_live_handles() == handles + 2);
    EXPECT(tn_scope_end(scope) == TN_OK);
    EXPECT(tn_live_handles() == handles && tn_memory_allocated(tn_cpu()) == bytes && tn_dim(outer) == 1);
    EXPECT_STALE(inner);
}

TEST(a_scope_ends_those_left_open_inside_it) {
    tn_scope outer = tn_scope_begin(), inner = tn_scope_begin();
    tn_tensor *x = tn_int(1);
    tn_scope_end(outer);
    EXPECT_STALE(x);
    tn_scope fresh = tn_scope_begin();
    EXPECT_ERROR(tn_scope_end(inner), TN_ERROR_STATE, "already ended");
    EXPECT_ERROR(tn_scope_end(outer), TN_ERROR_STATE, "already ended");
    EXPECT_ERROR(tn_scope_end((tn_scope){0}), TN_ERROR_STATE, "scope_end");
    EXPECT(tn_scope_end(fresh) == TN_OK);
}

TEST(a_kept_handle_outlives_every_scope) {
    tn_scope outer = tn_scope_begin();
    tn_scope_begin();
    tn_tensor *kept = tn_keep(tn_int(7));
    tn_scope_end(outer);
    EXPECT(tn_item(kept) == 7 && tn_free(kept) == TN_OK);
}

TEST(a_result_passes_one_scope_outward) {
    tn_scope outer = tn_scope_begin(), inner = tn_scope_begin();
    tn_tensor *temporary = tn_int(3), *result = tn_scope_end_with(inner, tn_mul(temporary, temporary));
    EXPECT(tn_item(result) == 9);
    EXPECT_STALE(temporary);
    tn_scope_end(outer);
    EXPECT_STALE(result);
}

TEST(passing_a_borrowed_handle_outward_gives_a_new_one) {
    tn_tensor *argument = tn_int(3), *result = tn_scope_end_with(tn_scope_begin(), argument);
    EXPECT(result != argument && tn_tensor_id(result) == tn_tensor_id(argument));
    EXPECT(!tn_scope_end_with(tn_scope_begin(), (tn_tensor *)NULL));
}

TEST(scopes_hold_many_handles_and_nest_deeply) {
    tn_scope outer = tn_scope_begin();
    tn_tensor *survivors[2000];
    tn_scope scopes[COUNT_OF(survivors)];
    for (int i = 0; i < COUNT_OF(survivors); i++) {
        scopes[i] = tn_scope_begin();
        for (int freed = 0; freed < i % 7; freed++)
            tn_free(tn_int(0));
        survivors[i] = tn_int(i);
    }
    for (int i = COUNT_OF(survivors) - 1; i >= 0; i--) {
        EXPECT(tn_item(survivors[i]) == i);
        tn_scope_end(scopes[i]);
        EXPECT_STALE(survivors[i]);
    }
    tn_scope_end(outer);
}

static void use_the_library(void *total) {
    tn_scope scope = tn_scope_begin();
    for (int i = 0; i < 500; i++)
        *(double *)total += tn_item(tn_add(tn_int(1), tn_int(1)));
    tn_scope_end(scope);
}

TEST(a_destructor_may_call_the_library_while_a_scope_ends) {
    double total = 0;
    tn_scope scope = tn_scope_begin();
    tn_tensor *earlier = tn_int(1);
    tn_from_buffer(&total, TN_NO_DIMS, TN_FLOAT64, tn_cpu(), &total, use_the_library);
    tn_scope_end(scope);
    EXPECT(total == 1000);
    EXPECT_STALE(earlier);
}

TEST(modes_end_with_their_scope_and_can_be_carried) {
    tn_modes modes;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_get_modes(&modes);
    tn_scope_end(scope);
    EXPECT(tn_is_grad_enabled());
    scope = tn_scope_begin();
    tn_set_modes(&modes);
    EXPECT(!tn_is_grad_enabled());
    tn_scope_end(scope);
    EXPECT(tn_is_grad_enabled());
}

TEST(a_context_has_its_own_scopes_error_and_modes) {
    tn_context *context = tn_context_new();
    tn_scope own = tn_scope_begin();
    EXPECT(tn_context_swap(context) == NULL);
    EXPECT_ERROR(tn_scope_end(own), TN_ERROR_STATE, "another context");
    tn_scope_begin();
    tn_no_grad();
    tn_tensor *x = tn_int(5);
    tn_error_set(TN_ERROR_USER, "in the other context");

    EXPECT(tn_context_swap(NULL) == context);
    EXPECT(!tn_error() && tn_is_grad_enabled());
    tn_scope_end(own);
    EXPECT(tn_item(x) == 5);

    tn_context_swap(context);
    EXPECT(!tn_is_grad_enabled());
    EXPECT_ERROR(0, TN_ERROR_USER, "in the other context");
    tn_context_swap(NULL);
    tn_free(context);
    EXPECT_STALE(x);
}

TEST(with_no_scope_open_a_handle_is_the_callers) {
    tn_context *context = tn_context_new();
    tn_context_swap(context);
    tn_tensor *x = tn_int(1);
    tn_scope scope = tn_scope_begin();
    tn_tensor *passed = tn_scope_end_with(scope, tn_int(2));
    tn_context_swap(NULL);
    tn_free(context);
    EXPECT(tn_free(x) == TN_OK && tn_free(passed) == TN_OK);
}

TEST(the_tag_is_a_mode) {
    tn_modes tagged;
    tn_scope scope = tn_scope_begin();
    tn_set_mode_tag(-7);
    tn_get_modes(&tagged);
    tn_scope_end(scope);
    EXPECT(tn_get_mode_tag() == 0);
    tn_set_modes(&tagged);
    EXPECT(tn_get_mode_tag() == -7);
}
