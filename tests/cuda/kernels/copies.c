/* Copies within a device: whole words, tiled transposes, casts and fills. */
#include "cuda/gpu.h"

TEST_LOOP(every_cast, DTYPE_COUNT) {
    tn_tensor *values = tn_dtype_is_floating_point(dtypes[_i]) ? test_uniform(dtypes[_i], TN_DIMS(2053), 0, 100)
                                                               : whole_numbers(dtypes[_i], TN_DIMS(2053), 100);
    tn_tensor *shifted = misaligned(values);
    for (int to = 0; to < DTYPE_COUNT; to++) {
        tn_tensor *expected = tn_to_dtype(on_cpu(values), dtypes[to]);
        EXPECT_SAME_AS_CPU(tn_to_dtype(values, dtypes[to]), expected);
        EXPECT_SAME_AS_CPU(tn_to_dtype(shifted, dtypes[to]), expected);
    }
}

/* The start and the length of a run decide how wide a word can move it. */
TEST_LOOP(runs_of_every_alignment, DTYPE_COUNT) {
    tn_tensor *source = whole_numbers(dtypes[_i], TN_DIMS(35, 80), 100), *cpu_source = on_cpu(source);
    for (int64_t start = 1; start <= 16; start *= 2)
        for (int64_t length = 48; length <= 49; length++) {
            tn_tensor *target = tn_zeros_like(source), *cpu_target = tn_zeros_like(cpu_source);
            tn_copy_(tn_narrow(target, 1, 16, length), tn_narrow(source, 1, start, length));
            tn_copy_(tn_narrow(cpu_target, 1, 16, length), tn_narrow(cpu_source, 1, start, length));
            EXPECT_SAME_AS_CPU(target, cpu_target);
        }
}

TEST_LOOP(transposes, DTYPE_COUNT) {
    const struct {
        tn_dims shape, order;
    } cases[] = {
        {TN_DIMS(64, 64), TN_DIMS(1, 0)},
        {TN_DIMS(65, 131), TN_DIMS(1, 0)},
        {TN_DIMS(300, 3), TN_DIMS(1, 0)},
        {TN_DIMS(3, 17, 70), TN_DIMS(0, 2, 1)},
        {TN_DIMS(18, 3, 2, 20), TN_DIMS(3, 2, 1, 0)},
        {TN_DIMS(2, 19, 5, 7), TN_DIMS(0, 2, 3, 1)},
        {TN_DIMS(2, 9, 5, 16), TN_DIMS(0, 2, 1, 3)},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        tn_tensor *values = whole_numbers(dtypes[_i], cases[i].shape, 100);
        tn_tensor *expected = tn_permute(on_cpu(values), cases[i].order);
        EXPECT_SAME_AS_CPU(tn_contiguous(tn_permute(values, cases[i].order)), expected);
        EXPECT_SAME_AS_CPU(tn_contiguous(tn_permute(misaligned(values), cases[i].order)), expected);
    }
}

static tn_tensor *fill_and_join(tn_tensor *row) {
    tn_tensor *filled = tn_zeros(TN_DIMS(9, tn_numel(row)), tn_tensor_dtype(row), tn_tensor_device(row));
    tn_copy_(tn_narrow(filled, 0, 2, 5), row);
    tn_fill_(tn_select(filled, 1, 7), tn_int(1));
    tn_fill_(tn_select(filled, 0, 8), tn_select(row, 0, 3));
    return tn_cat(TN_LIST(filled, tn_ones_like(filled), tn_narrow(filled, 1, 1, 5)), 1);
}

TEST_LOOP(fills_broadcasts_and_joins, DTYPE_COUNT) {
    tn_tensor *row = whole_numbers(dtypes[_i], TN_DIMS(301), 100);
    EXPECT_SAME_AS_CPU(fill_and_join(row), fill_and_join(on_cpu(row)));
}

TEST_LOOP(complex_numbers_aligned_only_to_their_parts, 2) {
    tn_dtype dtype = dtypes[ORDERED_COUNT + _i];
    tn_tensor *values = whole_numbers(dtype, TN_DIMS(300), 100), *index = VECTOR_OF(TN_INT64, 299, 0, 7);
    char *room = tn_data_ptr(tn_empty(TN_DIMS(301), dtype, test_device()));
    tn_tensor *shifted =
        tn_from_buffer(room + tn_dtype_size(dtype) / 2, TN_DIMS(300), dtype, test_device(), NULL, NULL);
    tn_copy_(shifted, values);
    EXPECT_SAME_AS_CPU(tn_clone(shifted), on_cpu(values));
    EXPECT_SAME_AS_CPU(tn_index_select(shifted, 0, index), tn_index_select(on_cpu(values), 0, on_cpu(index)));
}
