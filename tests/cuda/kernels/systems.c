/* Factorizations and solves: who runs them, more rows than a block has threads, streams, and graphs. */
#include "cuda/gpu.h"

static tn_tensor *positive_definite(tn_dtype dtype, int64_t order) {
    tn_tensor *noise = tn_div(test_uniform(dtype, TN_DIMS(order, order), -1, 1), tn_int(4 * order));
    return tn_add(tn_eye(order, order, dtype, test_device()), tn_add(noise, tn_adjoint(noise)));
}

static tn_tensor *factor_or_solve(int op, tn_tensor *A) {
    tn_tensor *result;
    if (op == 0)
        tn_linalg_cholesky_ex(A, false, &result, NULL);
    else if (op == 1)
        tn_linalg_lu_factor_ex(tn_flipud(tn_narrow(A, 0, 0, 40)), true, &result, NULL, NULL);
    else
        result = tn_linalg_solve_triangular(A, tn_narrow(A, 1, 0, 1), true);
    return result;
}

TEST_LOOP(the_plain_kernels_take_more_rows_than_threads, 3) {
    tn_set_setting(TN_SETTING_VENDOR_KERNELS, 0);
    tn_tensor *A = positive_definite(TN_FLOAT32, 260), *factors, *expected;
    if (_i != 1) {
        EXPECT_LIKE_CPU(factor_or_solve(_i, A), factor_or_solve(_i, on_cpu(A)));
        return;
    }
    tn_tensor *tall = tn_flipud(tn_narrow(A, 1, 0, 3));
    tn_linalg_lu_factor(tall, &factors, NULL);
    tn_linalg_lu_factor(on_cpu(tall), &expected, NULL);
    EXPECT_LIKE_CPU(factors, expected);
}

/* The emulator counts our launches, and not the vendor's. Its LU needs one of ours for the pivots. */
TEST_LOOP(a_large_matrix_goes_to_the_vendor, 2) {
    SKIP_UNLESS(is_emulated(), "the emulator's counts");
    tn_tensor *A = positive_definite(TN_FLOAT64, 40), *results[2];
    int64_t launches[2];
    for (int vendor = 0; vendor < 2; vendor++) {
        tn_set_setting(TN_SETTING_VENDOR_KERNELS, vendor);
        int64_t before = emulator_count(EMULATOR_LAUNCHES);
        results[vendor] = factor_or_solve(2 * _i, A);
        launches[vendor] = emulator_count(EMULATOR_LAUNCHES) - before;
    }
    ck_assert_int_eq(launches[1], launches[0] - 1);
    EXPECT_CLOSE(results[1], results[0]);
}

TEST_LOOP(the_handles_follow_the_stream, 3) {
    tn_tensor *A = positive_definite(TN_COMPLEX64, 40), *expected = factor_or_solve(_i, on_cpu(A));
    tn_tensor *first = factor_or_solve(_i, A);
    tn_scope scope = tn_scope_begin();
    tn_set_stream(tn_stream_new(test_device(), 0));
    EXPECT_LIKE_CPU(factor_or_solve(_i, A), expected);
    tn_scope_end(scope);
    EXPECT_LIKE_CPU(first, expected);
}

TEST_LOOP(a_graph_replays_them, 3) {
    tn_tensor *A = positive_definite(TN_FLOAT32, 40);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *result = factor_or_solve(_i, A);
    EXPECT_OK(tn_cuda_graph_end(graph));
    tn_copy_(A, positive_definite(TN_FLOAT32, 40));
    EXPECT_OK(tn_cuda_graph_replay(graph));
    EXPECT_LIKE_CPU(result, factor_or_solve(_i, on_cpu(A)));
}
