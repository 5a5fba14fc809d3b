/* Sticky errors. */
#include "support/test.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WRONG_SHAPE "matmul: cannot multiply [2, 3] by [4, 5]"

static tn_tensor *fail_in_matmul(void) {
    return tn_matmul(MATRIX(2, 3, 1), MATRIX(4, 5, 1));
}

TEST(the_first_error_survives_nested_calls) {
    tn_tensor *bias = VECTOR(1);
    EXPECT(isnan(tn_item(tn_sum(tn_add(tn_relu(fail_in_matmul()), bias)))));
    EXPECT(tn_error_code() == TN_ERROR_SHAPE && strcmp(tn_error(), WRONG_SHAPE) == 0);
    tn_error_clear();
    EXPECT(!tn_error() && tn_error_code() == TN_OK);
    EXPECT_EQUAL(tn_matmul(MATRIX(1, 3, 1), MATRIX(3, 1, 2)), MATRIX(1, 1, 6));
}

TEST(nothing_is_computed_or_changed_while_an_error_is_pending) {
    tn_tensor *x = VECTOR(1, 2), *weight = MATRIX(2, 2, 1), *one = tn_int(1), *values = x;
    tn_list *list = TN_LIST(x);
    EXPECT(!tn_linear(x, weight, fail_in_matmul()));
    EXPECT(!tn_zeros(TN_DIMS(2), TN_FLOAT32, tn_cpu()) && !tn_float(1) && !tn_list_new() && !tn_t(weight));
    EXPECT(tn_add_(x, one) == TN_ERROR_SHAPE && tn_list_append(list, x) == TN_ERROR_SHAPE);
    EXPECT(tn_requires_grad_(x, true) == TN_ERROR_SHAPE && tn_seed(1) == TN_ERROR_SHAPE);
    EXPECT(tn_max_dim(x, 0, false, &values, NULL) == TN_ERROR_SHAPE && !values);
    EXPECT_ERROR(0, TN_ERROR_SHAPE, WRONG_SHAPE);
    EXPECT(tn_list_size(list) == 1 && !tn_requires_grad(x));
    EXPECT_EQUAL(x, VECTOR(1, 2));
}

TEST(inspecting_and_freeing_work_while_an_error_is_pending) {
    tn_tensor *x = MATRIX(2, 3, 1);
    fail_in_matmul();
    tn_scope scope = tn_scope_begin();
    tn_tensor *other = tn_ref(x);
    EXPECT(tn_size(other, -1) == 3 && tn_tensor_dtype(x) == TN_FLOAT32 && tn_is_contiguous(x) && tn_is_leaf(x));
    EXPECT(tn_memory_allocated(tn_cpu()) > 0 && tn_scope_end(scope) == TN_OK && tn_free(x) == TN_OK);
    EXPECT(tn_free(other) == TN_ERROR_HANDLE);
    EXPECT_ERROR(0, TN_ERROR_SHAPE, WRONG_SHAPE);
}

TEST(an_error_can_be_set_aside_for_clean_up) {
    tn_saved_error saved, nothing;
    tn_error_take(&nothing);
    fail_in_matmul();
    tn_error_take(&saved);
    EXPECT(tn_item(tn_int(2)) == 2);
    tn_error_set(TN_ERROR_IO, "a later one");
    tn_error_restore(&saved);
    tn_error_restore(&nothing);
    EXPECT_ERROR(0, TN_ERROR_SHAPE, WRONG_SHAPE);
}

TEST(a_program_can_set_its_own_error) {
    EXPECT(tn_error_set(TN_ERROR_IO, "cannot read %s", "100%") == TN_ERROR_IO);
    EXPECT(tn_error_set(TN_ERROR_USER, "second") == TN_ERROR_IO);
    EXPECT_ERROR(0, TN_ERROR_IO, "cannot read 100%");
    tn_error_set(TN_ERROR_USER, "%*d", 3 * TN_ERROR_MESSAGE_SIZE, 1);
    EXPECT(strlen(tn_error()) == TN_ERROR_MESSAGE_SIZE - 1);
    tn_error_clear();
}

struct reports {
    int releases, count;
};

static void count_report(tn_status code, const char *message, void *data) {
    ((struct reports *)data)->count += code == TN_ERROR_SHAPE && strcmp(message, WRONG_SHAPE) == 0 ? 1 : 100;
}

TEST(the_handler_hears_each_error_once) {
    static struct reports reports;
    tn_set_error_handler(count_report, &reports, test_count_call);
    tn_best_device();
    tn_relu(fail_in_matmul());
    tn_error_clear();
    fail_in_matmul();
    tn_error_clear();
    tn_set_error_handler(NULL, NULL, NULL);
    EXPECT(reports.count == 2 && reports.releases == 1);
}

TEST(the_environment_can_ask_for_an_abort) {
    pid_t child = test_fork();
    if (child == 0) {
        close(STDERR_FILENO);
        setenv("TN_ON_ERROR", "abort", 1);
        fail_in_matmul();
        _exit(0);
    }
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

TEST(a_bad_index_is_given_with_the_size) {
    tn_tensor *x = MATRIX(2, 3, 1), *index = VECTOR_OF(TN_INT64, 0, 7);
    EXPECT_ERROR(tn_index_select(x, 1, index), TN_ERROR_INDEX, "index_select: index 7 is out of range for size 3");
    EXPECT_ERROR(tn_index_add(x, 0, index, x), TN_ERROR_INDEX, "index_add: index 7 is out of range for size 2");
    EXPECT_ERROR(tn_cross_entropy(x, index, TN_REDUCE_MEAN), TN_ERROR_INDEX, "7 is out of range");
}

TEST(an_overflowing_size_is_an_error) {
    const int64_t huge = INT64_C(1) << 40;
    tn_tensor *one = MATRIX(1, 1, 1), *column = tn_expand(one, TN_DIMS(huge, 1)), *row = tn_t(column);
    EXPECT_ERROR(tn_empty(TN_DIMS(huge, huge), TN_FLOAT32, tn_cpu()), TN_ERROR_SHAPE,
                 "empty: the shape [1099511627776, 1099511627776] is too large");
    EXPECT_ERROR(tn_zeros(TN_DIMS(INT64_MAX / 2), TN_FLOAT32, tn_meta()), TN_ERROR_SHAPE, "overflows");
    EXPECT_ERROR(tn_empty_strided(TN_DIMS(huge), TN_DIMS(huge), TN_FLOAT32, tn_cpu()), TN_ERROR_SHAPE, "overflows");
    EXPECT_ERROR(tn_as_strided(one, TN_DIMS(huge), TN_DIMS(huge), 0), TN_ERROR_SHAPE, "overflows");
    EXPECT_ERROR(tn_expand(one, TN_DIMS(huge, huge)), TN_ERROR_SHAPE, "overflows");
    EXPECT_ERROR(tn_add(column, row), TN_ERROR_SHAPE, "overflows");
    EXPECT_ERROR(tn_matmul(column, row), TN_ERROR_SHAPE, "overflows");
    EXPECT_ERROR(tn_view(one, TN_DIMS(huge, huge, -1)), TN_ERROR_SHAPE, "cannot arrange");
    EXPECT_ERROR(tn_arange(INT64_MIN + 1, INT64_MAX, 1, TN_INT64, tn_cpu()), TN_ERROR_SHAPE, "overflows");
    tn_tensor *longest = tn_expand(VECTOR_OF(TN_BOOL, 1), TN_DIMS(INT64_MAX / 2 + 1));
    EXPECT_ERROR(tn_cat(TN_LIST(longest, longest, longest, longest), 0), TN_ERROR_SHAPE, "overflows");
    tn_tensor *image = tn_view(one, TN_DIMS(1, 1, 1, 1));
    EXPECT_ERROR(tn_conv2d(image, image, NULL, 1, INT64_MAX), TN_ERROR_ARGUMENT, "padding");
    EXPECT_EQUAL(tn_slice(one, 0, INT64_MIN + 1, INT64_MAX, INT64_MAX), one);
}

TEST(bad_shapes_and_dtypes_are_errors) {
    int64_t sizes[TN_MAX_DIMS + 1] = {0};
    EXPECT_ERROR(tn_zeros(TN_DIMS(2, -1), TN_FLOAT32, tn_cpu()), TN_ERROR_SHAPE, "[2, -1] has a negative size");
    EXPECT_ERROR(tn_zeros((tn_dims){.count = 17}, TN_FLOAT32, tn_cpu()), TN_ERROR_SHAPE, "17 dimensions");
    EXPECT_FAILURE(tn_dims_from(sizes, TN_MAX_DIMS + 1).count, -1, TN_ERROR_SHAPE, "17 dimensions");
    tn_tensor *deepest = tn_zeros(tn_dims_from(sizes, TN_MAX_DIMS), TN_FLOAT32, tn_cpu());
    EXPECT_ERROR(tn_unsqueeze(deepest, 0), TN_ERROR_SHAPE, "dimensions");
    EXPECT_ERROR(tn_stack(TN_LIST(deepest), 0), TN_ERROR_SHAPE, "dimensions");
    EXPECT_ERROR(tn_zeros(TN_DIMS(2), (tn_dtype)99, tn_cpu()), TN_ERROR_DTYPE, "99 is not a dtype");
}

TEST(an_options_struct_may_be_older_or_newer_than_the_library) {
    tn_tensor *image = TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 3, 3), 1), *weight = TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 1, 1), 1);
    struct {
        tn_conv_options known;
        int64_t later;
    } options = {.known.groups = 7};
    tn_conv_options_init(&options.known, offsetof(tn_conv_options, groups));
    EXPECT(options.known.groups == 7);
    EXPECT_EQUAL(tn_conv2d_with(image, weight, NULL, &options.known), image);
    tn_conv_options_init(&options.known, sizeof options);
    EXPECT_EQUAL(tn_conv2d_with(image, weight, NULL, &options.known), image);
    options.later = 1;
    EXPECT_ERROR(tn_conv2d_with(image, weight, NULL, &options.known), TN_ERROR_UNSUPPORTED, "does not know");
    EXPECT_ERROR(tn_conv2d_with(image, weight, NULL, &(tn_conv_options){0}), TN_ERROR_ARGUMENT, "_defaults");
}
