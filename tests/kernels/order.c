/* Sorting, selecting and counting, at sizes that reach each path, against the C library's qsort. */
#include "kernels/kernels.h"

#include <stdlib.h>

/* Few, in the cache, split, and split among threads with a bucket that is split again. */
static const int64_t lengths[] = {13, 32, 64, 65, 3000, 40000, 150001};

enum spread { WIDE, CLUSTERED, REPEATING, SPREADS };

/* Clustered values differ only in bits that the first round of the sort leaves out. */
static tn_tensor *line_of(int64_t length, enum spread spread, tn_dtype dtype) {
    tn_tensor *x = tn_randn(TN_DIMS(length), TN_FLOAT64, tn_cpu());
    if (spread == REPEATING)
        return small_integers(TN_DIMS(length), dtype);
    x = spread == WIDE ? tn_mul(x, tn_float(dtype == TN_INT64 ? 1e17 : 20))
                       : tn_add(tn_mul(x, tn_float(1e-5)), tn_int(1));
    double *values = tn_data_ptr(x);
    for (int64_t i = 5; i < length && dtype >= TN_FLOAT16; i += length / 6 + 1)
        values[i] = i % 2 ? NAN : -INFINITY;
    return tn_to_dtype(x, dtype);
}

struct entry {
    double value;
    int64_t position;
};

static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* No line holds +infinity, so that can stand for NaN. */
static tn_tensor *expected_order(tn_tensor *line, bool descending) {
    int64_t length = tn_numel(line);
    tn_tensor *table = tn_empty(TN_DIMS(length, 2), TN_INT64, tn_cpu());
    struct entry *entries = tn_data_ptr(table);
    const double *values = values_of(line);
    for (int64_t i = 0; i < length; i++)
        entries[i] = (struct entry){(isnan(values[i]) ? INFINITY : values[i]) * (descending ? -1 : 1), i};
    qsort(entries, (size_t)length, sizeof *entries, compare_entries);
    return tn_select(table, 1, 1);
}

static void expect_same_indices(tn_tensor *actual, tn_tensor *expected) {
    EXPECT(tn_numel(actual) == tn_numel(expected) && tn_item_int(tn_sum(tn_ne(actual, expected))) == 0);
}

static void expect_order(tn_tensor *line, bool descending) {
    int64_t length = tn_numel(line), counts[] = {1, 7, length / 3, length};
    tn_tensor *expected = expected_order(line, descending), *indices = NULL;
    expect_same_indices(tn_argsort(line, 0, descending), expected);
    for (int i = 0; i < COUNT_OF(counts); i++) {
        tn_topk(line, counts[i], 0, descending, NULL, &indices);
        expect_same_indices(indices, tn_narrow(expected, 0, 0, counts[i]));
        if (descending)
            continue;
        tn_kthvalue(line, counts[i], 0, false, NULL, &indices);
        expect_same_indices(indices, tn_select(expected, 0, counts[i] - 1));
    }
}

TEST_LOOP(one_line, COUNT_OF(lengths)) {
    static const tn_dtype kinds[] = {TN_FLOAT32, TN_FLOAT64, TN_INT64, TN_BFLOAT16, TN_INT8};
    int threads = tn_get_num_threads();
    tn_set_num_threads(2);
    for (int kind = 0; kind < (lengths[_i] > 3000 ? 2 : COUNT_OF(kinds)); kind++)
        for (enum spread spread = WIDE; spread < SPREADS; spread++)
            expect_order(line_of(lengths[_i], spread, kinds[kind]), (kind + (int)spread) % 2);
    tn_set_num_threads(threads);
}

TEST(many_strided_lines) {
    tn_tensor *x = tn_view(line_of(INT64_C(3) * 700 * 20, WIDE, TN_FLOAT32), TN_DIMS(3, 700, 20)), *top = NULL;
    tn_tensor *order = tn_argsort(x, 1, false);
    tn_topk(x, 3, 1, false, NULL, &top);
    expect_same_indices(top, tn_narrow(order, 1, 0, 3));
    for (int64_t i = 0; i < 3; i++)
        for (int64_t j = 0; j < 20; j++)
            expect_same_indices(tn_select(tn_select(order, 2, j), 0, i),
                                expected_order(tn_select(tn_select(x, 2, j), 0, i), false));
}

TEST(searches_and_counts_shared_among_threads) {
    tn_tensor *x = tn_randint(0, 37, TN_DIMS(3, 20001), TN_INT32, tn_cpu()), *flat = tn_view(x, TN_DIMS(-1));
    tn_tensor *steps = tn_arange(0, 37, 1, TN_INT32, tn_cpu()), *shifts = TENSOR(TN_INT32, TN_DIMS(3, 1), 0, 100, 200);
    expect_same_indices(tn_searchsorted(tn_add(steps, shifts), tn_add(x, shifts), false), x);
    expect_same_indices(tn_bincount(flat, NULL, 0), tn_sum_dim(tn_eq(flat, tn_unsqueeze(steps, 1)), TN_DIMS(1), false));
}
