/* Sizes that only a real GPU has the time and the memory for: grids that fill it, and indices beyond 32 bits. */
#include "cuda/gpu.h"

static bool has_free_bytes(int64_t bytes) {
    int64_t free_bytes = 0;
    tn_memory_trim(test_device());
    tn_memory_info(test_device(), &free_bytes, NULL);
    return free_bytes >= bytes;
}

TEST_LOOP(grids_that_fill_the_device, 5) {
    SKIP_UNLESS(!is_emulated(), "a real GPU");
    const tn_dims shapes[] = {TN_DIMS(2051, 2048), TN_DIMS(3, 1500001), TN_DIMS(1500001, 3), TN_DIMS(70001, 64),
                              TN_DIMS(150, 32768)};
    tn_tensor *x = whole_numbers(TN_FLOAT32, shapes[_i], 3), *cpu_x = on_cpu(x);
    EXPECT_SAME_AS_CPU(tn_mul(tn_contiguous(tn_t(x)), tn_t(x)), tn_t(tn_mul(cpu_x, cpu_x)));
    EXPECT_SAME_AS_CPU(tn_sum(x), tn_sum(cpu_x));
    for (int dim = 0; dim < 2; dim++) {
        EXPECT_SAME_AS_CPU(tn_sum_dim(x, TN_DIMS(dim), false), tn_sum_dim(cpu_x, TN_DIMS(dim), false));
        EXPECT_SAME_AS_CPU(tn_argmax(x, dim, false), tn_argmax(cpu_x, dim, false));
        tn_tensor *exact = tn_log_softmax(tn_to_dtype(cpu_x, TN_FLOAT64), dim);
        EXPECT_LIKE_CPU(tn_log_softmax(x, dim), tn_to_dtype(exact, TN_FLOAT32));
    }
}

TEST(a_batch_of_more_than_65535_products) {
    SKIP_UNLESS(!is_emulated(), "a real GPU");
    tn_tensor *a = whole_numbers(TN_FLOAT32, TN_DIMS(70001, 3, 3), 3);
    EXPECT_LIKE_CPU(tn_bmm(a, a), tn_bmm(on_cpu(a), on_cpu(a)));
}

TEST(more_than_2_to_the_31_elements) {
    SKIP_UNLESS(has_free_bytes(16384 * MIB), "16 GiB of device memory");
    const int64_t rows = 32771, columns = 65600, count = rows * columns;
    tn_tensor *x = tn_ones(TN_DIMS(rows, columns), TN_FLOAT16, test_device());
    tn_fill_(tn_select(tn_select(x, 0, -1), 0, -2), tn_int(3));
    tn_add_(x, x);
    tn_tensor *corner = VECTOR_OF(TN_FLOAT16, 2, 6, 2);
    EXPECT_EQUAL(tn_narrow(tn_select(x, 0, -1), 0, columns - 3, 3), corner);
    EXPECT_EQUAL(tn_argmax(x, TN_NONE, false), TENSOR(TN_INT64, TN_NO_DIMS, (double)(count - 2)));
    EXPECT_EQUAL(tn_narrow(tn_amax(x, TN_DIMS(0), false), 0, columns - 3, 3), corner);
    tn_tensor *last_row = tn_index_select(x, 0, VECTOR_OF(TN_INT64, (double)(rows - 1)));
    EXPECT_EQUAL(tn_narrow(tn_squeeze(last_row), 0, columns - 3, 3), corner);
    EXPECT_EQUAL(tn_narrow(tn_select(tn_contiguous(tn_t(x)), 1, -1), 0, columns - 3, 3), corner);

    tn_tensor *bytes = tn_to_dtype(x, TN_UINT8);
    EXPECT(tn_item_int(tn_sum(bytes)) == 2 * count + 4);
    tn_bernoulli_(bytes, 1, NULL);
    EXPECT(tn_item_int(tn_sum(bytes)) == count);
}
