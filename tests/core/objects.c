/* Handles for the objects of other libraries. */
#include "support/test.h"

#include <tensor/object.h>

static const tn_object_type counter = {sizeof counter, "a counter", test_count_call};
static const tn_object_type gauge = {sizeof gauge, "a gauge", NULL};

TEST(an_object_lives_until_its_last_handle_goes) {
    int destroyed = 0;
    tn_scope scope = tn_scope_begin();
    void *first = tn_object_new(&counter, &destroyed), *second = tn_keep(tn_ref(first));
    tn_scope_end(scope);
    EXPECT(destroyed == 0 && tn_object_data(second, &counter, "read") == &destroyed);
    EXPECT_ERROR(tn_object_data(first, &counter, "read"), TN_ERROR_HANDLE, "read: expected a counter, but got a stale");
    EXPECT_OK(tn_free(second));
    EXPECT(destroyed == 1);
}

TEST(an_object_of_another_type_is_named) {
    static int level;
    void *handle = tn_object_new(&gauge, &level);
    EXPECT_ERROR(tn_object_data(handle, &counter, "read"), TN_ERROR_HANDLE, "expected a counter, but got a gauge");
    EXPECT_ERROR(tn_object_data(SCALAR(1), &counter, "read"), TN_ERROR_HANDLE, "but got a tensor");
    EXPECT_ERROR(tn_relu(handle), TN_ERROR_HANDLE, "another library's object");
    EXPECT_ERROR(tn_object_new(&(tn_object_type){0}, &level), TN_ERROR_ARGUMENT, "needs its size and a name");
}

TEST(a_pending_error_destroys_the_data_at_once) {
    int destroyed = 0;
    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT(!tn_object_new(&counter, &destroyed) && destroyed == 1);
    EXPECT_NO_PROBLEM(test_take_error(TN_ERROR_USER, "earlier"));
}

TEST(a_handle_tells_its_kind) {
    static const tn_object_type one = {sizeof one, "one", NULL}, other = {sizeof other, "another", NULL};
    static int data;
    void *object = tn_object_new(&one, &data), *list = tn_list_new();
    tn_tensor *number = tn_int(1);
    EXPECT(tn_handle_has_type(object, &one) && !tn_handle_has_type(object, &other) && !tn_handle_has_type(list, &one));
    EXPECT(tn_handle_is_list(list) && !tn_handle_is_list(number) && !tn_handle_is_list(NULL));
    EXPECT(tn_handle_is_tensor(number) && !tn_handle_is_tensor(object));
    EXPECT(tn_is_number(number) && !tn_is_number(SCALAR(1)));
    tn_free(number);
    EXPECT(!tn_handle_is_tensor(number));
}
