/* Gathers, scatters, masks and bags, at sizes that share out the work in each of their ways, against plain loops. */
#include "kernels/kernels.h"

static tn_tensor *random_index(int64_t size, tn_dims shape) {
    return tn_randint(0, size, shape, TN_INT64, tn_cpu());
}

static tn_tensor *from_doubles(const double *values, tn_dims shape, tn_dtype dtype) {
    return tn_to_dtype(tn_from_data(values, shape, TN_FLOAT64, tn_cpu()), dtype);
}

/* `self` is [outer, size, inner], and the index [outer, count, inner]; or if it names rows, a vector. */
static const struct lanes {
    int64_t outer, size, count, inner;
    bool names_rows;
} lanes[] = {
    {1, 300, 40000, 1, false}, {90, 50, 600, 1, false}, {1, 40, 170, 300, false}, {1, 50, 500, 131, true},
    {7, 20, 100, 70, true},    {1, 5, 40, 1500, true},  {300, 9, 40, 3, true},    {2, 20000, 50, 1, false},
};

static tn_tensor *index_for(const struct lanes *test) {
    tn_dims shape = TN_DIMS(test->outer, test->count, test->inner);
    return tn_expand(random_index(test->size, test->names_rows ? TN_DIMS(test->count, 1) : shape), shape);
}

static int64_t place_of(const struct lanes *test, const double *indices, int64_t i) {
    return (i / (test->count * test->inner) * test->size + (int64_t)indices[i]) * test->inner + i % test->inner;
}

static const tn_dtype dtypes[] = {TN_FLOAT32, TN_BFLOAT16, TN_INT8, TN_INT64, TN_COMPLEX128};

TEST_LOOP(gathers, COUNT_OF(lanes)) {
    const struct lanes *test = &lanes[_i];
    tn_set_num_threads(3);
    tn_tensor *index = index_for(test), *x = small_integers(TN_DIMS(test->outer, test->size, test->inner), TN_INT8);
    double *values = values_of(x), *expected = values_of(index);
    for (int64_t i = 0, count = tn_numel(index); i < count; i++)
        expected[i] = values[place_of(test, expected, i)];
    for (int d = 0; d < COUNT_OF(dtypes); d++)
        EXPECT_EQUAL(tn_gather(tn_to_dtype(x, dtypes[d]), 1, index),
                     from_doubles(expected, tn_shape(index), dtypes[d]));
}

TEST_LOOP(scatters, COUNT_OF(lanes)) {
    const struct lanes *test = &lanes[_i];
    tn_set_num_threads(3);
    tn_tensor *index = index_for(test), *start = small_integers(TN_DIMS(test->outer, test->size, test->inner), TN_INT8);
    tn_tensor *terms = small_integers(tn_shape(index), TN_INT8);
    double *indices = values_of(index), *values = values_of(terms);
    double *lasts = values_of(start), *sums = values_of(start), *minima = values_of(start);
    for (int64_t i = 0, count = tn_numel(index); i < count; i++) {
        int64_t place = place_of(test, indices, i);
        lasts[place] = values[i];
        sums[place] += values[i];
        minima[place] = fmin(minima[place], values[i]);
    }
    for (int d = 0; d < COUNT_OF(dtypes); d++) {
        tn_tensor *x = tn_to_dtype(start, dtypes[d]), *source = tn_to_dtype(terms, dtypes[d]);
        EXPECT_EQUAL(tn_scatter(x, 1, index, source), from_doubles(lasts, tn_shape(x), dtypes[d]));
        EXPECT_EQUAL(tn_scatter_add(x, 1, index, source), from_doubles(sums, tn_shape(x), dtypes[d]));
        if (dtypes[d] != TN_COMPLEX128)
            EXPECT_EQUAL(tn_scatter_reduce(x, 1, index, source, TN_SCATTER_AMIN, true),
                         from_doubles(minima, tn_shape(x), dtypes[d]));
    }
}

TEST(a_late_bad_index_is_found_before_anything_is_written) {
    tn_set_num_threads(3);
    tn_tensor *index = random_index(9, TN_DIMS(60000)), *x = tn_zeros(TN_DIMS(9), TN_FLOAT32, tn_cpu());
    tn_fill_(tn_select(index, 0, -2), tn_int(9));
    EXPECT_ERROR(tn_gather(x, 0, index), TN_ERROR_INDEX, "gather: index 9 is out of range for size 9");
    EXPECT_ERROR(tn_take(x, index), TN_ERROR_INDEX, "take: index 9");
    EXPECT_ERROR(tn_scatter_(x, 0, index, tn_int(1)), TN_ERROR_INDEX, "scatter: index 9");
    EXPECT_EQUAL(x, tn_zeros_like(x));
}

TEST_LOOP(nonzero, 4) {
    tn_set_num_threads(3);
    tn_dims shape = _i % 2 ? TN_DIMS(31, 700, 3) : TN_DIMS(5, 11, 1201);
    tn_tensor *mask = tn_eq(random_index(_i / 2 ? 50 : 2, shape), tn_int(0)), *found = tn_nonzero(mask);
    double *flags = values_of(mask), *coordinates = values_of(found), *at = coordinates;
    for (int64_t i = 0, count = tn_numel(mask); i < count; i++) {
        if (flags[i] == 0)
            continue;
        EXPECT(at[1] < (double)shape.at[1] && at[2] < (double)shape.at[2]);
        EXPECT((at[0] * (double)shape.at[1] + at[1]) * (double)shape.at[2] + at[2] == (double)i);
        at += 3;
    }
    EXPECT(at - coordinates == tn_numel(found));
    EXPECT_EQUAL(tn_nonzero_static(mask, 100, -1), tn_narrow(found, 0, 0, 100));
    tn_tensor *padded = tn_nonzero_static(mask, tn_size(found, 0) + 2, -1);
    EXPECT_EQUAL(padded, tn_cat(TN_LIST(found, tn_full(TN_DIMS(2, 3), tn_int(-1), TN_INT64, tn_cpu())), 0));
}

/* Bags, their length and the columns. */
static const int64_t bags[][3] = {{90, 5, 247}, {3, 300, 37}, {4, 3, 1100}};

TEST_LOOP(bags_match_a_reduction_of_their_rows, 4 * COUNT_OF(bags)) {
    const int64_t *sizes = bags[_i / 4];
    tn_dtype dtype = (tn_dtype)(TN_FLOAT16 + _i % 4);
    tn_set_num_threads(3);
    tn_tensor *weight = small_integers(TN_DIMS(50, sizes[2]), dtype),
              *input = random_index(50, TN_DIMS(sizes[0], sizes[1]));
    tn_tensor *scales = small_integers(tn_shape(input), dtype), *rows = tn_embedding(input, weight);
    EXPECT_CLOSE(tn_embedding_bag(input, weight, NULL, TN_BAG_MEAN), tn_mean_dim(rows, TN_DIMS(1), false));
    EXPECT_EQUAL(tn_embedding_bag(input, weight, NULL, TN_BAG_MAX), tn_amax(rows, TN_DIMS(1), false));
    tn_embedding_options options = tn_embedding_defaults();
    options.padding_idx = 7;
    tn_tensor *kept = tn_unsqueeze(tn_mul(scales, tn_ne(input, tn_int(7))), 2);
    EXPECT_EQUAL(tn_embedding_bag_with(input, weight, NULL, TN_BAG_SUM, scales, false, &options),
                 tn_sum_dim(tn_mul(rows, kept), TN_DIMS(1), false));
}
