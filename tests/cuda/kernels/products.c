/* Matrix products, by cuBLASLt or, under TN_TEST_PLAIN, by the plain kernel. */
#include "cuda/gpu.h"

static const struct {
    int64_t rows, depth, columns;
} sizes[] = {{1, 1, 1},
             {5, 0, 7},
             {1, 70, 45},
             {33, 1, 35},
             {67, 35, 131},
             {1, CUBLAS_DEPTH, 1},
             {1, CUBLAS_DEPTH, 9},
             {9, CUBLAS_DEPTH, 1},
             {8, CUBLAS_DEPTH, 16},
             {3, CUBLAS_DEPTH + 1, 5}};

/* The same values, column by column. */
static tn_tensor *column_major(tn_tensor *matrix) {
    return tn_transpose(tn_contiguous(tn_transpose(matrix, -1, -2)), -1, -2);
}

/* The same values, in rows that have room for three more. */
static tn_tensor *padded(tn_tensor *matrix) {
    tn_dims shape = tn_shape(matrix);
    shape.at[shape.count - 1] = 3;
    tn_tensor *padding = tn_ones(shape, tn_tensor_dtype(matrix), test_device());
    return tn_narrow(tn_cat(TN_LIST(matrix, padding), -1), -1, 0, tn_size(matrix, -1));
}

static tn_tensor *(*const layouts[])(tn_tensor *) = {tn_contiguous, column_major, padded, misaligned, with_gaps};

TEST_LOOP(every_dtype, COUNT_OF(sizes)) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (dtypes[i] == TN_BOOL)
            continue;
        tn_tensor *x = whole_numbers(dtypes[i], TN_DIMS(sizes[_i].rows, sizes[_i].depth), 2);
        tn_tensor *weight = whole_numbers(dtypes[i], TN_DIMS(sizes[_i].columns, sizes[_i].depth), 2);
        tn_tensor *bias = whole_numbers(dtypes[i], TN_DIMS(sizes[_i].columns), 9);
        tn_tensor *expected = tn_linear(on_cpu(x), on_cpu(weight), on_cpu(bias));
        EXPECT_LIKE_CPU(tn_linear(x, weight, bias), expected);
        EXPECT_LIKE_CPU(tn_linear(x, weight, misaligned(bias)), expected);
    }
}

TEST_LOOP(every_pair_of_layouts, COUNT_OF(sizes)) {
    tn_dtype dtype = dtypes[_i % 2];
    tn_tensor *a = whole_numbers(dtype, TN_DIMS(sizes[_i].rows, sizes[_i].depth), 2);
    tn_tensor *b = whole_numbers(dtype, TN_DIMS(sizes[_i].depth, sizes[_i].columns), 2);
    tn_tensor *expected = tn_mm(on_cpu(a), on_cpu(b));
    for (int left = 0; left < COUNT_OF(layouts); left++)
        for (int right = 0; right < COUNT_OF(layouts); right++)
            EXPECT_LIKE_CPU(tn_mm(layouts[left](a), layouts[right](b)), expected);
}

TEST_LOOP(batches, 2 * (REAL_COUNT + 1)) {
    int64_t depth = _i % 2 ? CUBLAS_DEPTH + 1 : 7;
    tn_tensor *a = whole_numbers(dtypes[_i / 2], TN_DIMS(3, 5, depth), 2);
    tn_tensor *b = whole_numbers(dtypes[_i / 2], TN_DIMS(3, depth, 7), 2);
    tn_tensor *expected = tn_bmm(on_cpu(a), on_cpu(b));
    for (int i = 0; i < COUNT_OF(layouts); i++)
        EXPECT_LIKE_CPU(tn_bmm(layouts[i](a), layouts[(i + 1) % COUNT_OF(layouts)](b)), expected);
    tn_tensor *shared = tn_expand(tn_narrow(a, 0, 2, 1), tn_shape(a));
    EXPECT_LIKE_CPU(tn_bmm(shared, b), tn_bmm(on_cpu(shared), on_cpu(b)));
    tn_tensor *interleaved = tn_transpose(tn_contiguous(tn_transpose(a, 0, 1)), 0, 1);
    EXPECT_LIKE_CPU(tn_bmm(interleaved, b), expected);
}

TEST(operands_whose_rows_repeat) {
    tn_tensor *a = tn_expand(whole_numbers(TN_FLOAT32, TN_DIMS(1, CUBLAS_DEPTH), 2), TN_DIMS(9, -1));
    tn_tensor *b = tn_expand(whole_numbers(TN_FLOAT32, TN_DIMS(CUBLAS_DEPTH, 1), 2), TN_DIMS(-1, 6));
    EXPECT_LIKE_CPU(tn_mm(a, b), tn_mm(on_cpu(a), on_cpu(b)));
}

TEST_LOOP(halves_accumulate_in_float32, 2) {
    tn_tensor *ones = tn_ones(TN_DIMS(8, 8192), dtypes[1 + _i], test_device());
    EXPECT_EQUAL(tn_linear(ones, ones, NULL), TENSOR(dtypes[1 + _i], TN_DIMS(8, 8), 8192));
}
