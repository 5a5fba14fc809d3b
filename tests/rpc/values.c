/* Values, and what becomes of each kind on its way to another worker and back. */
#include "rpc/functions.h"

TEST(values_hold_any_handle_and_check_its_kind) {
    tn_module *layer = tn_nn_linear(2, 2, true);
    tn_rpc_values *values = TN_RPC_VALUES(tn_int(3), NULL, tn_rpc_string("mean"), TN_LIST(VECTOR(1)), layer);
    tn_free(layer);
    const tn_rpc_kind kinds[] = {TN_RPC_TENSOR, TN_RPC_NONE, TN_RPC_STRING, TN_RPC_LIST, TN_RPC_OBJECT};
    EXPECT(tn_rpc_values_size(values) == COUNT_OF(kinds) && tn_rpc_values_size(NULL) == 0);
    for (int i = 0; i < COUNT_OF(kinds); i++)
        EXPECT(tn_rpc_get_kind(values, i) == kinds[i]);
    EXPECT(tn_rpc_get_int(values, 0) == 3 && tn_rpc_get_float(values, 0) == 3 && !tn_rpc_get(values, 1));
    EXPECT_DIMS(tn_shape(tn_forward(tn_rpc_get(values, -1), MATRIX(1, 2, 1))), TN_DIMS(1, 2));
    EXPECT_ERROR(tn_rpc_get_int(values, 2), TN_ERROR_ARGUMENT, "value 2 is a string, not a tensor");
    EXPECT_ERROR(tn_rpc_get_string(values, 1), TN_ERROR_ARGUMENT, "value 1 is NULL, not a string");
    EXPECT_ERROR(tn_rpc_get_rref(values, 5), TN_ERROR_INDEX, "index 5 is out of range for 5 values");
    EXPECT_ERROR(tn_rpc_get_tensor(NULL, 0), TN_ERROR_INDEX, "for 0 values");
    EXPECT_FAILURE(TN_RPC_VALUES(tn_int(1), layer), NULL, TN_ERROR_HANDLE, "stale");
    EXPECT_FAILURE(tn_rpc_string(NULL), NULL, TN_ERROR_ARGUMENT, "NULL");
}

static tn_tensor *echoed(tn_rpc *rpc, tn_tensor *tensor) {
    return first_tensor(tn_rpc_sync(rpc, "worker1", "echo", TN_RPC_VALUES(tensor)));
}

BODY(send_tensors) {
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++) {
        const tn_dims shapes[] = {TN_NO_DIMS, TN_DIMS(0, 3), TN_DIMS(3, 5), TN_DIMS(TN_RPC_COPIED_BYTES + 1)};
        for (int i = 0; i < COUNT_OF(shapes); i++) {
            tn_tensor *x = i == 0 ? TENSOR(dtype, shapes[i], 7) : TENSOR(dtype, shapes[i], 1, 0, 7, 100, 0, 3, 9);
            REQUIRE_EQUAL(echoed(rpc, x), x);
        }
    }
    tn_tensor *large = test_uniform(TN_FLOAT32, TN_DIMS(200, 300), 0, 1);
    tn_tensor *views[] = {tn_t(large), tn_narrow(large, 0, 1, 199), tn_narrow(large, 1, 3, 2),
                          tn_expand(VECTOR(1, 2), TN_DIMS(3, 2))};
    tn_rpc_values *back = tn_rpc_sync(rpc, "worker1", "echo", tn_rpc_values_from((void **)views, COUNT_OF(views)));
    for (int i = 0; i < COUNT_OF(views); i++)
        REQUIRE_EQUAL(tn_rpc_get_tensor(back, i), views[i]);

    tn_tensor *images = tn_contiguous_with(tn_view(large, TN_DIMS(2, 3, 100, 100)), TN_CHANNELS_LAST);
    tn_tensor *returned = echoed(rpc, test_leaf(images));
    REQUIRE_EQUAL(returned, images);
    REQUIRE(tn_dims_equal(tn_strides(returned), tn_strides(images)) && tn_requires_grad(returned));
    returned = echoed(rpc, tn_sin(test_leaf(VECTOR(0))));
    REQUIRE(tn_requires_grad(returned) && tn_is_leaf(returned) && !tn_requires_grad(echoed(rpc, large)));
    return NULL;
}

TEST(tensors_keep_their_dtype_shape_and_format) {
    EXPECT_NO_PROBLEM(test_with_usual(2, send_tensors));
}

BODY(send_the_other_kinds) {
    tn_list *list = TN_LIST(VECTOR(1, 2), NULL);
    tn_list_append_named(list, "weight", VECTOR(3));
    tn_list_append_named(list, "", NULL);
    tn_rpc_values *sent = TN_RPC_VALUES(tn_int(INT64_MIN + 1), tn_float(0.1), tn_bool(true), tn_complex_number(1, -2),
                                        NULL, tn_rpc_string("\xff%s\n"), list, tn_list_new(), tn_rpc_string(""));
    tn_rpc_values *back = tn_rpc_sync(rpc, "worker1", "echo", sent);
    REQUIRE(tn_rpc_values_size(back) == 9);
    for (int i = 0; i < 4; i++)
        REQUIRE(tn_is_number(tn_rpc_get_tensor(back, i)));
    REQUIRE(tn_rpc_get_int(back, 0) == INT64_MIN + 1 && tn_rpc_get_float(back, 1) == 0.1);
    REQUIRE(tn_tensor_dtype(tn_rpc_get_tensor(back, 2)) == TN_BOOL && tn_rpc_get_int(back, 2) == 1);
    REQUIRE(tn_item_complex(tn_rpc_get_tensor(back, 3)).imag == -2 && tn_rpc_get_kind(back, 4) == TN_RPC_NONE);
    REQUIRE(strcmp(tn_rpc_get_string(back, 5), "\xff%s\n") == 0 && !*tn_rpc_get_string(back, 8));
    list = tn_rpc_get_list(back, 6);
    REQUIRE(tn_list_size(list) == 4 && !tn_list_name(list, 0) && !tn_list_get(list, 1) && tn_list_index(list, "") == 3);
    REQUIRE_EQUAL(tn_list_find(list, "weight"), VECTOR(3));
    REQUIRE(tn_list_size(tn_rpc_get_list(back, 7)) == 0);
    REQUIRE(tn_rpc_values_size(tn_rpc_sync(rpc, "worker1", "echo", NULL)) == 0);
    return NULL;
}

TEST(numbers_strings_and_lists_travel) {
    EXPECT_NO_PROBLEM(test_with_usual(2, send_the_other_kinds));
}

BODY(write_after_sending) {
    tn_tensor *x = tn_zeros(TN_DIMS(TN_RPC_COPIED_BYTES), TN_UINT8, tn_cpu());
    tn_future *future = tn_rpc_async(rpc, "worker0", "echo", TN_RPC_VALUES(x));
    tn_add_(x, tn_int(1));
    REQUIRE(tn_item(tn_sum(first_tensor(tn_future_wait(future)))) == 0);
    return NULL;
}

TEST(a_small_tensor_is_copied_when_it_is_sent) {
    EXPECT_NO_PROBLEM(test_with_usual(1, write_after_sending));
}

BODY(send_what_cannot_go) {
    tn_rref *rref = tn_rref_new(rpc, NULL);
    REQUIRE_ERROR(tn_rpc_async(rpc, "worker1", "echo", TN_RPC_VALUES(rref, tn_nn_linear(1, 1, false))),
                  TN_ERROR_ARGUMENT, "cannot send the arguments of \"echo\" to worker1: only tensors");
    tn_free(rref);
    REQUIRE_ERROR(echoed(rpc, tn_empty(TN_DIMS(2), TN_FLOAT32, tn_meta())), TN_ERROR_DEVICE, "meta");
    tn_tensor *released = VECTOR(1, 2);
    tn_storage_release(released);
    REQUIRE_ERROR(echoed(rpc, released), TN_ERROR_STATE, "released");
    REQUIRE_ERROR(echoed(rpc, tn_expand(VECTOR(1), TN_DIMS(INT64_C(1) << 40))), TN_ERROR_ARGUMENT,
                  "at most 1073741824 bytes");
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "echo", (tn_rpc_values *)VECTOR(1)), TN_ERROR_HANDLE,
                  "expected RPC values, but got a tensor");
    REQUIRE(test_stats(rpc).pending_calls == 0);
    return NULL;
}

TEST(what_cannot_travel_is_refused_at_the_caller) {
    EXPECT_NO_PROBLEM(test_with_usual(2, send_what_cannot_go));
}
