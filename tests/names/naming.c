/* Setting names, and arranging dimensions by them. */
#include "names/dim_names.h"

static tn_tensor *plain(tn_tensor *tensor) {
    return tn_rename(tensor, NULL);
}

TEST(renaming_gives_a_view) {
    tn_tensor *x = MATRIX(2, 3, 1, 2, 3, 4, 5, 6), *named = tn_rename(x, "N, C");
    EXPECT(tn_has_names(named) && !tn_has_names(x) && tn_data_ptr(named) == tn_data_ptr(x));
    EXPECT_NAMES(named, "N C");
    EXPECT_NAMES(tn_rename(named, "None batch_2"), "- batch_2");
    EXPECT_NAMES(tn_rename(named, "..., D"), "N D");
    EXPECT_NAMES(tn_rename(named, "A, ..., B"), "A B");
    EXPECT_NAMES(tn_rename_dim(named, "N", "batch"), "batch C");
    EXPECT(!tn_has_names(plain(named)) && !tn_has_names(tn_rename(named, "None, None")));
    tn_rename_(x, "H, W");
    tn_rename_(x, "..., V");
    EXPECT_NAMES(x, "H V");
    EXPECT_NAMES(named, "N C");
}

TEST(bad_names_are_refused) {
    tn_tensor *x = NAMED("N, C", 2, 3);
    EXPECT_ERROR(tn_rename_(x, "N"), TN_ERROR_SHAPE, "got 1 names for a tensor of shape [2, 3]");
    EXPECT_ERROR(tn_rename_(x, "A, ..., B, C"), TN_ERROR_SHAPE, "got 3 names");
    EXPECT_ERROR(tn_rename_(x, "A, A"), TN_ERROR_ARGUMENT, "repeats a name");
    EXPECT_ERROR(tn_rename_(x, "..., N"), TN_ERROR_ARGUMENT, "[N, N] would repeat");
    EXPECT_ERROR(tn_rename_(x, "..., ..."), TN_ERROR_ARGUMENT, "more than one");
    EXPECT_ERROR(tn_rename_(x, "1a, b"), TN_ERROR_ARGUMENT, "invalid name");
    EXPECT_ERROR(tn_rename_(x, "a-b, c"), TN_ERROR_ARGUMENT, "invalid name");
    EXPECT_ERROR(tn_rename_(x, "a b c d e f g h i j k l m n o p q"), TN_ERROR_ARGUMENT, "more items");
    char long_name[65] = {0};
    memset(long_name, 'n', 64);
    EXPECT_ERROR(tn_rename_dim(x, "N", long_name), TN_ERROR_ARGUMENT, "invalid name");
    EXPECT_ERROR(tn_rename_dim(x, "N", "A, B"), TN_ERROR_ARGUMENT, "expected 1 new names");
    EXPECT_ERROR(tn_rename(NULL, "N"), TN_ERROR_HANDLE, "rename");
    EXPECT_NAMES(x, "N C");
}

TEST(refining_only_adds_names) {
    tn_tensor *x = NAMED("N, None, None", 2, 3, 4);
    EXPECT_NAMES(tn_refine_names(x, "N, C, None"), "N C -");
    EXPECT_NAMES(tn_refine_names(x, "..., W"), "N - W");
    EXPECT_ERROR(tn_refine_names(x, "B, ..."), TN_ERROR_SHAPE, "since it changes N");
    EXPECT_ERROR(tn_refine_names(x, "None, C, W"), TN_ERROR_SHAPE, "since it changes N");
    EXPECT_ERROR(tn_refine_names(x, NULL), TN_ERROR_ARGUMENT, "is NULL");
}

TEST(dimensions_are_found_by_name) {
    tn_tensor *x = NAMED("N, None, H, W", 2, 3, 4, 5);
    EXPECT(tn_find_dim(x, "H") == 2 && strcmp(tn_dim_name(x, -1), "W") == 0);
    EXPECT_DIMS(tn_find_dims(x, "W, N"), TN_DIMS(3, 0));
    EXPECT_FAILURE(tn_find_dim(x, "C"), -1, TN_ERROR_NOT_FOUND, "C is not among the names [N, None, H, W]");
    EXPECT_FAILURE(tn_find_dim(x, "H, W"), -1, TN_ERROR_ARGUMENT, "one name");
    EXPECT_ERROR(tn_find_dim(x, "None"), TN_ERROR_ARGUMENT, "may not have a None");
    EXPECT_ERROR(tn_sum_dim(x, tn_find_dims(x, ""), false), TN_ERROR_ARGUMENT, "no name");
    EXPECT_ERROR(tn_dim_name(x, 4), TN_ERROR_INDEX, "dim_name");
}

TEST(aligning_permutes_and_adds_dimensions) {
    tn_tensor *x = NAMED("N, H, C", 2, 3, 4), *aligned = tn_align_to(x, "C, T, N, H");
    EXPECT_NAMES(aligned, "C T N H");
    EXPECT_EQUAL(plain(aligned), tn_unsqueeze(tn_permute(plain(x), TN_DIMS(2, 0, 1)), 1));
    EXPECT_NAMES(tn_align_to(x, "H, ..."), "H N C");
    tn_tensor *partly = tn_align_to(NAMED("None, C, W", 2, 3, 4), "T, ..., C");
    EXPECT_NAMES(partly, "T - W C");
    EXPECT_DIMS(tn_shape(partly), TN_DIMS(1, 2, 4, 3));
    EXPECT_ERROR(tn_align_to(x, "N, C"), TN_ERROR_SHAPE, "[N, C] has no place for dimension 1 of [N, H, C]");
    EXPECT_ERROR(tn_align_to(x, "a b c d e f g h i j k l m n ..."), TN_ERROR_SHAPE, "at most 16");
}

TEST(aligned_tensors_broadcast_by_name) {
    tn_tensor *x = tn_rename(MATRIX(2, 2, 1, 2, 3, 4), "N, C"), *scale = tn_rename(VECTOR(10, 100), "N");
    EXPECT_EQUAL(plain(tn_mul(x, tn_align_as(scale, x))), MATRIX(2, 2, 10, 20, 300, 400));
    EXPECT_ERROR(tn_align_as(x, scale), TN_ERROR_SHAPE, "no place");
    EXPECT_ERROR(tn_align_as(scale, NAMED("N, None", 2, 2)), TN_ERROR_SHAPE, "a name for each dimension");
}

TEST(flattening_by_name_can_be_undone) {
    tn_tensor *x = NAMED("N, H, W, C", 2, 3, 4, 5), *flat = tn_flatten_named(x, "H, W", "pixels");
    EXPECT_NAMES(flat, "N pixels C");
    tn_tensor *back = tn_unflatten_named(flat, "pixels", "H, W", TN_DIMS(3, -1));
    EXPECT_NAMES(back, "N H W C");
    EXPECT_EQUAL(plain(back), plain(x));
    EXPECT_NAMES(tn_flatten_named(x, "N", "B"), "B H W C");
    EXPECT_NAMES(x, "N H W C");
    EXPECT_ERROR(tn_flatten_named(x, "W, H", "pixels"), TN_ERROR_SHAPE, "not neighbours");
    EXPECT_ERROR(tn_flatten_named(x, "H, W", "C"), TN_ERROR_ARGUMENT, "would repeat");
    EXPECT_ERROR(tn_unflatten_named(flat, "pixels", "H", TN_DIMS(3, 4)), TN_ERROR_ARGUMENT, "expected 2 new names");
}

TEST(names_are_printed) {
    char text[100];
    tn_format(tn_rename(tn_ones(TN_DIMS(1, 2), TN_FLOAT32, tn_cpu()), "N, None"), text, sizeof text);
    ck_assert_str_eq(text, "tensor([[1., 1.]], names=('N', None))");
    tn_format(tn_rename(tn_ones(TN_DIMS(1), TN_FLOAT32, tn_cpu()), "C"), text, sizeof text);
    ck_assert_str_eq(text, "tensor([1.], names=('C',))");
}
