/* Gathers and scatters, and how a bad index comes back to the host. */
#include "cuda/gpu.h"

static const struct {
    tn_dims shape;
    int64_t dim, count;
} cases[] = {
    {{1, {50}}, 0, 3001},   {{2, {50, 64}}, 0, 130},  {{2, {7, 1031}}, 0, 20},
    {{2, {33, 40}}, 1, 77}, {{3, {5, 9, 6}}, 1, 300}, {{2, {3000, 3}}, 0, 5},
};

static tn_tensor *random_indices(int64_t size, int64_t count) {
    return tn_to_device(tn_randint(0, size, TN_DIMS(count), TN_INT64, tn_cpu()), test_device());
}

TEST_LOOP(index_select, COUNT_OF(cases)) {
    int64_t dim = cases[_i].dim;
    tn_tensor *index = random_indices(cases[_i].shape.at[dim], cases[_i].count);
    for (int i = 0; i < DTYPE_COUNT; i++) {
        tn_tensor *x = whole_numbers(dtypes[i], cases[_i].shape, 100);
        tn_tensor *expected = tn_index_select(on_cpu(x), dim, on_cpu(index));
        EXPECT_SAME_AS_CPU(tn_index_select(x, dim, index), expected);
        EXPECT_SAME_AS_CPU(tn_index_select(misaligned(x), dim, index), expected);
        EXPECT_SAME_AS_CPU(tn_index_select(with_gaps(x), dim, index), expected);
    }
}

TEST_LOOP(index_add_with_repeats, COUNT_OF(cases)) {
    int64_t dim = cases[_i].dim;
    tn_dims source_shape = cases[_i].shape;
    source_shape.at[dim] = cases[_i].count;
    tn_tensor *index = random_indices(cases[_i].shape.at[dim], cases[_i].count);
    for (int i = 0; i < 2 * DTYPE_COUNT; i++) {
        tn_set_setting(TN_SETTING_DETERMINISTIC, i % 2);
        tn_tensor *x = whole_numbers(dtypes[i / 2], cases[_i].shape, 2), *shifted = misaligned(x);
        tn_tensor *source = whole_numbers(dtypes[i / 2], source_shape, 2);
        tn_tensor *expected = tn_index_add(on_cpu(x), dim, on_cpu(index), on_cpu(source));
        EXPECT_SAME_AS_CPU(tn_index_add(x, dim, index, source), expected);
        tn_index_add_(shifted, dim, index, source);
        EXPECT_SAME_AS_CPU(shifted, expected);
    }
}

/* The second `self` is so much larger than the source that 16-bit sums are sorted. */
TEST_LOOP(scatters_with_repeats, 4) {
    tn_set_setting(TN_SETTING_DETERMINISTIC, _i % 2);
    tn_tensor *index = tn_view(random_indices(30, 3 * 40 * 3), TN_DIMS(3, 40, 3));
    for (int i = 0; i < DTYPE_COUNT; i++) {
        tn_tensor *x = whole_numbers(dtypes[i], TN_DIMS(3, _i / 2 ? 1500 : 30, 3), 1);
        tn_tensor *source = with_gaps(whole_numbers(dtypes[i], tn_shape(index), 1));
        EXPECT_SAME_AS_CPU(tn_gather(x, 1, index), tn_gather(on_cpu(x), 1, on_cpu(index)));
        if (_i % 2)
            EXPECT_SAME_AS_CPU(tn_scatter(x, 1, index, source),
                               tn_scatter(on_cpu(x), 1, on_cpu(index), on_cpu(source)));
        tn_scatter_reduction reductions[] = {TN_SCATTER_SUM, TN_SCATTER_PROD,
                                             i % 2 ? TN_SCATTER_AMAX : TN_SCATTER_AMIN};
        for (int r = 0; r < (i < ORDERED_COUNT ? 3 : 2); r++)
            EXPECT_SAME_AS_CPU(tn_scatter_reduce(x, 1, index, source, reductions[r], true),
                               tn_scatter_reduce(on_cpu(x), 1, on_cpu(index), on_cpu(source), reductions[r], true));
    }
}

TEST(nonzero_over_several_blocks) {
    tn_tensor *mask = tn_view(tn_eq(random_indices(3, 7 * 1999), tn_int(0)), TN_DIMS(7, 1999));
    EXPECT_SAME_AS_CPU(tn_nonzero(mask), tn_nonzero(on_cpu(mask)));
    for (int64_t size = 1000; size <= 9000; size += 8000)
        EXPECT_SAME_AS_CPU(tn_nonzero_static(mask, size, -5), tn_nonzero_static(on_cpu(mask), size, -5));
}

TEST_LOOP(bags_longer_than_a_block_of_rows, REAL_COUNT) {
    tn_tensor *weight = whole_numbers(dtypes[_i], TN_DIMS(20, 70), 9), *input = random_indices(20, 400);
    tn_tensor *offsets = VECTOR_OF(TN_INT64, 0, 3, 3, 131, 390);
    for (tn_bag_mode mode = TN_BAG_SUM; mode <= TN_BAG_MAX; mode++)
        EXPECT_LIKE_CPU(tn_embedding_bag(input, weight, offsets, mode),
                        tn_embedding_bag(on_cpu(input), on_cpu(weight), on_cpu(offsets), mode));
}

TEST(one_bad_index_of_several_skips_its_element) {
    tn_tensor *x = MATRIX(2, 2, 1, 2, 3, 4), *places = VECTOR_OF(TN_INT64, 4, 1), *values = VECTOR(8, 9);
    tn_key rows = tn_key_tensor(VECTOR_OF(TN_INT64, 0, 1, -3)), columns = tn_key_tensor(VECTOR_OF(TN_INT64, 2, 1, 1));
    tn_tensor *selected = tn_index(x, TN_KEYS(rows, columns));
    tn_put_(tn_t(x), places, values, false);
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_INDEX, "index: index 2 is out of range for size 2");
    EXPECT_EQUAL(selected, VECTOR(0, 4, 0));
    EXPECT_EQUAL(x, MATRIX(2, 2, 1, 2, 9, 4));
}

TEST(these_do_not_wait_for_the_device) {
    tn_tensor *x = VECTOR(1, 2), *mask = VECTOR_OF(TN_BOOL, 0, 1), *counts = VECTOR_OF(TN_INT64, 2, 1);
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR);
    EXPECT_OK(tn_index_put_(x, TN_KEYS(tn_key_tensor(mask)), tn_int(0)));
    EXPECT_OK(tn_index_put_(x, TN_KEYS(tn_key_tensor(tn_sub(counts, tn_int(1)))), tn_int(0)));
    EXPECT_OK(tn_repeat_interleave_with(x, counts, 0, 3));
    EXPECT_OK(tn_repeat_interleave(x, tn_int(2), 0));
    EXPECT_OK(tn_one_hot(counts, 3));
}

TEST(deterministic_index_add_repeats_bit_for_bit) {
    tn_set_setting(TN_SETTING_DETERMINISTIC, 1);
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(4, 33), -1, 1), *index = random_indices(4, 2000);
    tn_tensor *source = test_uniform(TN_FLOAT32, TN_DIMS(2000, 33), -1, 1);
    EXPECT_EQUAL(tn_index_add(x, 0, index, source), tn_index_add(x, 0, index, source));
}

TEST(a_bad_index_is_reported_once_by_the_next_wait) {
    tn_tensor *x = VECTOR(10, 20, 30), *index = VECTOR_OF(TN_INT64, 2, 3, 0);
    tn_tensor *selected = tn_index_select(x, 0, index);
    EXPECT(!tn_error());
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_INDEX, "index_select: index 3 is out of range for size 3");
    EXPECT_OK(tn_synchronize(test_device()));
    EXPECT_EQUAL(selected, VECTOR(30, 0, 10));
}

TEST(every_kind_of_wait_reports_a_bad_index) {
    tn_tensor *x = VECTOR(10, 20, 30), *index = VECTOR_OF(TN_INT64, -1);
    tn_event *event = tn_event_new(test_device(), false);
    EXPECT_ERROR(tn_item(tn_index_select(x, 0, index)), TN_ERROR_INDEX, "index -1");
    tn_index_select(x, 0, index);
    EXPECT_ERROR(tn_stream_synchronize(tn_current_stream(test_device())), TN_ERROR_INDEX, "index -1");
    tn_index_select(x, 0, index);
    tn_event_record(event, NULL);
    EXPECT_ERROR(tn_event_synchronize(event), TN_ERROR_INDEX, "index -1");
}

TEST_LOOP(index_add_skips_a_bad_index, 2) {
    tn_set_setting(TN_SETTING_DETERMINISTIC, _i);
    tn_tensor *x = VECTOR(10, 20, 30);
    tn_index_add_(x, 0, VECTOR_OF(TN_INT64, 1, 1e15, 1), VECTOR(1, 2, 4));
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_INDEX, "index_add: index 1000000000000000");
    EXPECT_EQUAL(x, VECTOR(10, 25, 30));
}

TEST(cross_entropy_skips_a_bad_target) {
    tn_tensor *logits = test_leaf(MATRIX(2, 2, 0)), *target = VECTOR_OF(TN_INT64, 2, 0);
    tn_tensor *losses = tn_cross_entropy(logits, target, TN_REDUCE_NONE);
    tn_backward(tn_sum(losses));
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_INDEX, "cross_entropy: index 2");
    EXPECT_CLOSE(losses, VECTOR(0, M_LN2));
    EXPECT_CLOSE(tn_grad(logits), MATRIX(2, 2, 0, 0, -0.5, 0.5));
}

TEST(many_bad_indices_make_one_report) {
    tn_tensor *index = tn_full(TN_DIMS(5000), tn_int(9), TN_INT64, test_device());
    tn_tensor *selected = tn_index_select(MATRIX(2, 4, 1), 0, index);
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_INDEX, "index 9 is out of range for size 2");
    EXPECT_EQUAL(selected, MATRIX(5000, 4, 0));
}

TEST(index_add_checks_indices_even_if_the_slices_are_empty) {
    tn_tensor *x = tn_zeros(TN_DIMS(2, 0), TN_FLOAT32, test_device());
    tn_index_add_(x, 0, VECTOR_OF(TN_INT64, 0, 2), x);
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_INDEX, "index_add: index 2");
}
