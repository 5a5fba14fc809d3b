/* Printing. The expected texts are PyTorch's. */
#include "support/test.h"

#include <string.h>

static const char *text_of(tn_tensor *tensor) {
    static char text[1000];
    EXPECT(tn_format(tensor, text, sizeof text) == (int64_t)strlen(text));
    return text;
}

#define EXPECT_TEXT(tensor, text) ck_assert_str_eq(text_of(tensor), text)

static tn_tensor *count_to(int64_t end, tn_dtype dtype) {
    return tn_arange(0, end, 1, dtype, tn_cpu());
}

TEST(elements_share_one_width_and_style) {
    EXPECT_TEXT(SCALAR(3), "tensor(3.)");
    EXPECT_TEXT(VECTOR_OF(TN_INT64, 1, -20, 300), "tensor([  1, -20, 300])");
    EXPECT_TEXT(VECTOR_OF(TN_BOOL, 1, 0), "tensor([ True, False])");
    EXPECT_TEXT(MATRIX(2, 2, 1.5, -2.25, 0.1, 100), "tensor([[  1.5000,  -2.2500],\n        [  0.1000, 100.0000]])");
    EXPECT_TEXT(VECTOR(1e-5, 1), "tensor([1.0000e-05, 1.0000e+00])");
    EXPECT_TEXT(VECTOR(1, 2000), "tensor([1.0000e+00, 2.0000e+03])");
    EXPECT_TEXT(VECTOR(NAN, INFINITY, -INFINITY, 1.5), "tensor([   nan,    inf,   -inf, 1.5000])");
    EXPECT_TEXT(VECTOR(NAN, 2), "tensor([nan, 2.])");
    EXPECT_TEXT(VECTOR(0, -0.0), "tensor([0., -0.])");
    EXPECT_TEXT(tn_from_data((tn_complex64[]){{1, 2}, {-0.5f, -10}}, TN_DIMS(2), TN_COMPLEX64, tn_cpu()),
                "tensor([ 1.0000+2.j, -0.5000-10.j])");
}

TEST(what_is_not_the_default_is_named) {
    EXPECT_TEXT(VECTOR_OF(TN_UINT8, 1, 2), "tensor([1, 2], dtype=torch.uint8)");
    EXPECT_TEXT(VECTOR_OF(TN_BFLOAT16, 0.1, 2), "tensor([0.1001, 2.0000], dtype=torch.bfloat16)");
    EXPECT_TEXT(count_to(0, TN_FLOAT32), "tensor([])");
    EXPECT_TEXT(tn_zeros(TN_DIMS(2, 0), TN_INT64, tn_cpu()), "tensor([], size=(2, 0), dtype=torch.int64)");
    EXPECT_TEXT(tn_zeros(TN_DIMS(2, 3), TN_FLOAT32, tn_meta()), "tensor(..., device='meta', size=(2, 3))");
    tn_tensor *leaf = test_leaf(VECTOR(1, 2));
    EXPECT_TEXT(leaf, "tensor([1., 2.], requires_grad=True)");
    EXPECT_TEXT(tn_mul(leaf, tn_int(2)), "tensor([2., 4.], grad_fn=<MulBackward0>)");
}

TEST(lines_wrap_at_80_columns) {
    EXPECT_TEXT(tn_view(count_to(8, TN_INT64), TN_DIMS(2, 2, 2)),
                "tensor([[[0, 1],\n         [2, 3]],\n\n        [[4, 5],\n         [6, 7]]])");
    EXPECT_TEXT(count_to(30, TN_FLOAT32),
                "tensor([ 0.,  1.,  2.,  3.,  4.,  5.,  6.,  7.,  8.,  9., 10., 11., 12., 13.,\n"
                "        14., 15., 16., 17., 18., 19., 20., 21., 22., 23., 24., 25., 26., 27.,\n"
                "        28., 29.])");
    EXPECT_TEXT(tn_div(count_to(9, TN_FLOAT64), tn_int(8)),
                "tensor([0.0000, 0.1250, 0.2500, 0.3750, 0.5000, 0.6250, 0.7500, 0.8750, 1.0000],\n"
                "       dtype=torch.float64)");
}

TEST(a_large_tensor_shows_its_edges) {
    EXPECT_TEXT(count_to(1001, TN_INT64), "tensor([   0,    1,    2,  ...,  998,  999, 1000])");
    EXPECT_TEXT(tn_expand(SCALAR(1), TN_DIMS(INT64_C(1) << 40)), "tensor([1., 1., 1.,  ..., 1., 1., 1.])");
    EXPECT_TEXT(tn_view(count_to(1100, TN_INT64), TN_DIMS(100, 11)),
                "tensor([[   0,    1,    2,  ...,    8,    9,   10],\n"
                "        [  11,   12,   13,  ...,   19,   20,   21],\n"
                "        [  22,   23,   24,  ...,   30,   31,   32],\n"
                "        ...,\n"
                "        [1067, 1068, 1069,  ..., 1075, 1076, 1077],\n"
                "        [1078, 1079, 1080,  ..., 1086, 1087, 1088],\n"
                "        [1089, 1090, 1091,  ..., 1097, 1098, 1099]])");
}

TEST(format_cuts_as_snprintf_does) {
    char text[8] = "???????";
    EXPECT(tn_format(SCALAR(3), NULL, 0) == 10);
    EXPECT(tn_format(SCALAR(3), text, 4) == 10 && memcmp(text, "ten\0???", sizeof text) == 0);
    EXPECT_FAILURE(tn_format(NULL, text, sizeof text), -1, TN_ERROR_HANDLE, "NULL");
}

TEST(fprint_adds_a_newline_and_reports_a_failed_write) {
    char text[32] = "";
    FILE *file = fmemopen(text, sizeof text, "w");
    EXPECT(tn_fprint(file, SCALAR(3)) == TN_OK && fclose(file) == 0);
    ck_assert_str_eq(text, "tensor(3.)\n");
    file = fmemopen(text, sizeof text, "r");
    tn_fprint(file, SCALAR(3));
    fclose(file);
    EXPECT_ERROR(0, TN_ERROR_IO, "print");
}
