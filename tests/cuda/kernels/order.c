/* Sorting, selecting, searching and counting: the GPU gives the CPU's indices, at sizes that reach each path. */
#include "cuda/gpu.h"

/* Many lines in a tile, one that fills it, two tiles, an odd number, and several merges. */
static const int64_t shapes[][2] = {{300, 5}, {9, 300}, {2, 2048}, {2, 2049}, {2, 4500}, {1, 17000}};

static void expect_sort(tn_tensor *x, int64_t dim, bool descending) {
    tn_tensor *values = NULL, *indices = NULL, *cpu_values = NULL, *cpu_indices = NULL;
    tn_sort(x, dim, descending, &values, &indices);
    tn_sort(on_cpu(x), dim, descending, &cpu_values, &cpu_indices);
    EXPECT_SAME_AS_CPU(values, cpu_values);
    EXPECT_SAME_AS_CPU(indices, cpu_indices);
}

static void expect_top(tn_tensor *x, int64_t k, int64_t dim, bool largest) {
    tn_tensor *indices = NULL, *cpu_indices = NULL;
    tn_topk(x, k, dim, largest, NULL, &indices);
    tn_topk(on_cpu(x), k, dim, largest, NULL, &cpu_indices);
    EXPECT_SAME_AS_CPU(indices, cpu_indices);
}

static void expect_median(tn_tensor *x, int64_t dim) {
    tn_tensor *indices = NULL, *cpu_indices = NULL;
    tn_nanmedian_dim(x, dim, false, NULL, &indices);
    tn_nanmedian_dim(on_cpu(x), dim, false, NULL, &cpu_indices);
    EXPECT_SAME_AS_CPU(indices, cpu_indices);
}

TEST_LOOP(sort, COUNT_OF(shapes)) {
    tn_dims shape = TN_DIMS(shapes[_i][0], shapes[_i][1]);
    expect_sort(test_uniform(TN_FLOAT32, shape, -1, 1), 1, false);
    expect_sort(tn_contiguous(tn_t(whole_numbers(TN_INT64, shape, 50))), 0, true);
}

/* With few distinct values, or one, selection has to go on into the bits of the positions. */
TEST(selection_in_long_lines) {
    tn_dims shape = TN_DIMS(2, 9001);
    tn_tensor *spread = test_uniform(TN_FLOAT32, shape, -1, 1);
    tn_tensor *lines[] = {tn_log(spread), tn_to_dtype(spread, TN_FLOAT64), whole_numbers(TN_BFLOAT16, shape, 3),
                          tn_full(shape, tn_int(INT64_MAX), TN_INT64, test_device())};
    for (int i = 0; i < COUNT_OF(lines); i++) {
        expect_top(lines[i], 5, 1, i % 2);
        expect_top(tn_contiguous(tn_t(lines[i])), 1100, 0, !(i % 2));
        expect_median(lines[i], 1);
    }
    expect_top(spread, 3000, 1, true);
}

TEST(searches_and_counts) {
    tn_tensor *rows = tn_msort(whole_numbers(TN_FLOAT16, TN_DIMS(300, 3), 40)),
              *x = whole_numbers(TN_FLOAT16, TN_DIMS(3, 500), 50);
    EXPECT_SAME_AS_CPU(tn_searchsorted(tn_t(rows), x, true), tn_searchsorted(on_cpu(tn_t(rows)), on_cpu(x), true));
    tn_tensor *bins = tn_abs(whole_numbers(TN_INT64, TN_DIMS(20000), 5000));
    EXPECT_SAME_AS_CPU(tn_bincount(bins, NULL, 0), tn_bincount(on_cpu(bins), NULL, 0));
}
