/* Handles: one that is stale or of the wrong kind is an error, and the program carries on. */
#include "support/test.h"

TEST(a_freed_handle_is_an_error) {
    tn_tensor *x = VECTOR(1, 2);
    EXPECT(tn_free(x) == TN_OK);
    EXPECT_FAILURE(tn_relu(x), NULL, TN_ERROR_HANDLE, "relu: expected a tensor, but got a stale handle");
    EXPECT_FAILURE(tn_numel(x), -1, TN_ERROR_HANDLE, "it was freed, or its scope has ended");
    EXPECT_FAILURE(tn_shape(x).count, -1, TN_ERROR_HANDLE, "stale");
    EXPECT_FAILURE(tn_zero_(x), TN_ERROR_HANDLE, TN_ERROR_HANDLE, "stale");
    EXPECT_FAILURE(isnan(tn_item(x)) != 0, true, TN_ERROR_HANDLE, "stale");
    EXPECT_FAILURE(tn_keep(x), NULL, TN_ERROR_HANDLE, "stale");
    EXPECT_FAILURE(tn_ref(x), NULL, TN_ERROR_HANDLE, "stale");
    EXPECT_EQUAL(tn_relu(VECTOR(-1, 2)), VECTOR(0, 2));
}

TEST(a_handle_stays_stale_when_its_place_is_reused) {
    tn_tensor *old = tn_int(1);
    tn_free(old);
    for (int i = 0; i < 1000; i++) {
        tn_tensor *fresh = tn_int(2);
        EXPECT_ERROR(tn_item(old), TN_ERROR_HANDLE, "stale");
        tn_free(fresh);
    }
}

TEST(freeing_twice_reports_only_by_its_status) {
    tn_tensor *x = tn_int(1);
    tn_free(x);
    EXPECT(tn_free(x) == TN_ERROR_HANDLE && !tn_error());
    EXPECT(tn_free(NULL) == TN_OK);
}

TEST(a_handle_of_the_wrong_kind_is_an_error) {
    void *list = tn_list_new(), *tensor = VECTOR(1), *generator = tn_generator_new(1);
    EXPECT_ERROR(tn_neg(list), TN_ERROR_HANDLE, "neg: expected a tensor, but got a list");
    EXPECT_ERROR(tn_cat(tensor, 0), TN_ERROR_HANDLE, "cat: expected a list, but got a tensor");
    EXPECT_ERROR(tn_uniform_(tensor, 0, 1, list), TN_ERROR_HANDLE, "expected a generator, but got a list");
    EXPECT_ERROR(tn_context_swap(generator), TN_ERROR_HANDLE, "expected a context, but got a generator");
    EXPECT_ERROR(tn_assign(tensor, list), TN_ERROR_HANDLE, "expected a tensor, but got a list");
}

TEST(null_and_addresses_are_not_handles) {
    float values[2] = {0};
    EXPECT_ERROR(tn_add(VECTOR(1), NULL), TN_ERROR_HANDLE, "add: expected a tensor, but got NULL");
    EXPECT_ERROR(tn_neg((tn_tensor *)values), TN_ERROR_HANDLE, "neg");
    EXPECT(tn_free(values) == TN_ERROR_HANDLE);
    EXPECT(!tn_keep((tn_tensor *)NULL) && !tn_ref((tn_tensor *)NULL));
}

TEST(an_object_lives_until_its_last_reference_goes) {
    int releases = 0;
    float data[2] = {1, 2};
    tn_tensor *x = tn_from_buffer(data, TN_DIMS(2), TN_FLOAT32, tn_cpu(), &releases, test_count_call);
    tn_tensor *other = tn_ref(x), *view = tn_select(x, 0, 1);
    tn_list *list = TN_LIST(view);
    EXPECT(other != x && tn_tensor_id(other) == tn_tensor_id(x) && tn_tensor_id(view) != tn_tensor_id(x));
    tn_free(x);
    tn_free(other);
    tn_free(view);
    EXPECT(releases == 0);
    tn_free(list);
    EXPECT(releases == 1);
}

TEST(assign_carries_state_past_a_scope) {
    tn_tensor *state = SCALAR(1), *first = tn_ref(state);
    int64_t handles = tn_live_handles();
    for (int i = 0; i < 10; i++) {
        tn_scope step = tn_scope_begin();
        tn_assign(state, tn_add(state, state));
        tn_scope_end(step);
    }
    EXPECT(tn_assign(state, state) == TN_OK);
    EXPECT(tn_item(state) == 1024 && tn_item(first) == 1 && tn_live_handles() == handles);
}

TEST(lists_hold_named_tensors_and_nulls) {
    tn_tensor *a = VECTOR(1), *b = VECTOR(2);
    char name[] = "weight";
    tn_list *list = TN_LIST(a, NULL);
    tn_list_append_named(list, name, b);
    name[0] = '?';
    EXPECT(tn_list_size(list) == 3 && !tn_list_get(list, 1) && !tn_list_name(list, 0));
    EXPECT(tn_list_index(list, "weight") == 2 && tn_list_index(list, "bias") == -1);
    tn_list_set(list, -1, a);
    EXPECT(tn_tensor_id(tn_list_find(list, "weight")) == tn_tensor_id(a));
    EXPECT_FAILURE(tn_list_find(list, "bias"), NULL, TN_ERROR_NOT_FOUND, "\"bias\"");
    EXPECT_FAILURE(tn_list_get(list, 3), NULL, TN_ERROR_INDEX, "index 3 is out of range for a list of 3");
    EXPECT_FAILURE(tn_list_from(NULL, -1), NULL, TN_ERROR_ARGUMENT, "negative");
    EXPECT_ERROR(tn_cat(list, 0), TN_ERROR_ARGUMENT, "item 1");
}
