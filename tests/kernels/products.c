/* Matrix products: the plain kernel against the definition, and the tuned ones against the plain one. */
#include "kernels/kernels.h"

static tn_tensor *matrix(int64_t rows, int64_t columns, bool transposed, tn_dtype dtype) {
    return transposed ? tn_t(small_integers(TN_DIMS(columns, rows), dtype))
                      : small_integers(TN_DIMS(rows, columns), dtype);
}

static void expect_same_product(tn_tensor *a, tn_tensor *b, tn_tensor *bias) {
    tn_tensor *results[2];
    for (int tuned = 0; tuned < 2; tuned++) {
        use_tuned_kernels(tuned);
        results[tuned] = bias ? tn_linear(a, tn_t(b), bias) : tn_matmul(a, b);
    }
    const char *problem = test_compare(results[1], results[0], 0);
    if (problem)
        ck_abort_msg("%s with strides %s, times %s with strides %s: %s", tn_dims_text(tn_shape(a)).text,
                     tn_dims_text(tn_strides(a)).text, tn_dims_text(tn_shape(b)).text, tn_dims_text(tn_strides(b)).text,
                     problem);
}

static void expect_same_in_every_order(int64_t rows, int64_t columns, int64_t depth, tn_dtype dtype) {
    for (int order = 0; order < 4; order++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *bias = draw(0, 1) ? small_integers(TN_DIMS(columns), dtype) : NULL;
        expect_same_product(matrix(rows, depth, order & 1, dtype), matrix(depth, columns, order & 2, dtype), bias);
        tn_scope_end(scope);
    }
}

TEST(the_plain_product_is_the_sum_of_its_terms) {
    use_tuned_kernels(false);
    tn_tensor *a = small_integers(TN_DIMS(7, 19), TN_FLOAT32), *b = matrix(19, 35, true, TN_FLOAT32);
    EXPECT_EQUAL(tn_matmul(a, b), tn_sum_dim(tn_mul(tn_unsqueeze(a, 2), b), TN_DIMS(1), false));
}

TEST(every_ragged_edge_of_the_tile_is_right) {
    for (int64_t rows = 1; rows <= 13; rows++)
        for (int64_t columns = 1; columns <= 70; columns += 3)
            expect_same_in_every_order(rows, columns, draw(1, 40), TN_FLOAT32);
}

/* Rows, columns and depth, on either side of each choice of method and each size of block. */
static const int64_t shapes[][3] = {
    {1, 1, 5000},    {1, 1031, 777}, {1031, 1, 777},   {4, 517, 301},    {5, 517, 301},    {517, 3, 301},
    {7, 129, 1025},  {385, 65, 129}, {801, 17, 385},   {33, 1100, 70},   {131, 133, 1},    {263, 271, 277},
    {1543, 70, 131}, {64, 64, 1024}, {1100, 130, 520}, {133, 1011, 515}, {2053, 259, 258},
};

TEST_LOOP(awkward_shapes_are_right_on_any_number_of_threads, COUNT_OF(shapes)) {
    tn_set_num_threads(1 + _i % 4);
    expect_same_in_every_order(shapes[_i][0], shapes[_i][1], shapes[_i][2], TN_FLOAT32);
}

static const tn_dtype dtypes[] = {TN_FLOAT16, TN_BFLOAT16, TN_FLOAT64, TN_COMPLEX64, TN_COMPLEX128, TN_INT16};

TEST_LOOP(other_dtypes_are_right, COUNT_OF(dtypes)) {
    tn_set_num_threads(3);
    expect_same_in_every_order(1, 9, 5, dtypes[_i]);
    expect_same_in_every_order(9, 1, 5, dtypes[_i]);
    expect_same_in_every_order(9, 5, 1, dtypes[_i]);
    expect_same_in_every_order(101, 131, 67, dtypes[_i]);
}

/* Some chips multiply these in pairs along the depth. */
TEST(bfloat16_is_right_at_odd_depths_offsets_and_strides) {
    for (int64_t depth = 7; depth <= 70; depth += draw(1, 5))
        expect_same_in_every_order(draw(1, 13), draw(1, 70), depth, TN_BFLOAT16);
    expect_same_in_every_order(1, 301, 778, TN_BFLOAT16);
    expect_same_in_every_order(131, 261, 1027, TN_BFLOAT16);
    tn_tensor *a = small_integers(TN_DIMS(2, 9, 42), TN_BFLOAT16), *b = small_integers(TN_DIMS(2, 40, 20), TN_BFLOAT16);
    for (int64_t offset = 0; offset < 3; offset++)
        expect_same_product(tn_narrow(a, 2, offset, 40), b, NULL);
    tn_tensor *odd_rows = small_integers(TN_DIMS(2, 9, 41), TN_BFLOAT16);
    expect_same_product(tn_narrow(odd_rows, 2, 0, 40), b, NULL);
    expect_same_product(tn_narrow(tn_narrow(odd_rows, 2, 0, 40), 1, 0, 1), b, NULL);
}

TEST_LOOP(operands_may_have_gaps_or_repeat, 3) {
    tn_dtype dtype = (const tn_dtype[]){TN_FLOAT32, TN_FLOAT64, TN_BFLOAT16}[_i];
    tn_tensor *a = small_integers(TN_DIMS(3, 50, 90), dtype), *b = small_integers(TN_DIMS(3, 45, 70), dtype);
    tn_tensor *repeated = tn_expand(tn_narrow(b, 1, 0, 1), TN_DIMS(3, 45, 70));
    expect_same_product(tn_slice(a, 2, 0, 90, 2), b, NULL);
    expect_same_product(tn_narrow(a, 2, 3, 45), repeated, NULL);
    expect_same_product(tn_expand(tn_slice(tn_narrow(a, 0, 1, 1), 2, 1, 90, 2), TN_DIMS(3, 50, 45)), b, NULL);
    EXPECT_EQUAL(tn_matmul(tn_slice(a, 2, 0, 90, 2), repeated),
                 tn_matmul(tn_contiguous(tn_slice(a, 2, 0, 90, 2)), tn_contiguous(repeated)));
}

TEST_LOOP(threads_share_a_batch_of_any_size, 4) {
    int64_t batch = (const int64_t[]){2, 3, 5, 41}[_i];
    tn_tensor *a = small_integers(TN_DIMS(batch, 70, 90), TN_FLOAT32);
    tn_tensor *b = small_integers(TN_DIMS(batch, 90, 110), TN_FLOAT32);
    tn_set_num_threads(4);
    tn_tensor *shared = tn_bmm(a, b);
    tn_set_num_threads(1);
    for (int64_t i = 0; i < batch; i++)
        EXPECT_EQUAL(tn_select(shared, 0, i), tn_mm(tn_select(a, 0, i), tn_select(b, 0, i)));
}

TEST(an_infinity_reaches_only_its_own_row_and_column) {
    tn_tensor *a = tn_ones(TN_DIMS(7, 21), TN_FLOAT32, tn_cpu()), *b = tn_ones(TN_DIMS(21, 19), TN_FLOAT32, tn_cpu());
    tn_fill_(tn_select(tn_select(a, 0, 1), 0, 0), tn_float(INFINITY));
    tn_fill_(tn_select(tn_select(b, 0, 20), 0, 18), tn_float(NAN));
    expect_same_product(a, b, NULL);
    expect_same_product(tn_narrow(a, 0, 0, 2), tn_t(tn_contiguous(tn_t(b))), NULL);
}
