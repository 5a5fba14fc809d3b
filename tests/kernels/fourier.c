/* Fourier transforms at lengths and in layouts that take each method, against the defining sum. */
#include "kernels/kernels.h"

#include <complex.h>

/* The error of a transform, as a share of its norm. It is a few roundings at any length. */
static void expect_near(tn_tensor *actual, tn_tensor *expected) {
    EXPECT_DIMS(tn_shape(actual), tn_shape(expected));
    bool single = tn_tensor_dtype(actual) == TN_FLOAT32 || tn_tensor_dtype(actual) == TN_COMPLEX64;
    double error = sqrt(tn_item(tn_sum(tn_square(tn_abs(tn_sub(actual, expected))))));
    double norm = sqrt(tn_item(tn_sum(tn_square(tn_abs(expected)))));
    if (!(error <= (single ? 5e-7 : 2e-15) * norm))
        ck_abort_msg("%s of %s is off by %g of its norm", tn_dtype_name(tn_tensor_dtype(actual)),
                     tn_dims_text(tn_shape(actual)).text, error / norm);
}

/* Terms 0, step, 2 * step... along the middle of a contiguous complex128 [outer, length, inner]. */
static tn_tensor *summed_terms(tn_tensor *signal, int64_t step) {
    int64_t outer = tn_size(signal, 0), length = tn_size(signal, 1), inner = tn_size(signal, 2);
    tn_tensor *result = tn_empty(TN_DIMS(outer, (length + step - 1) / step, inner), TN_COMPLEX128, tn_cpu());
    const double complex *x = tn_data_ptr(signal);
    double complex *y = tn_data_ptr(result), *roots = tn_data_ptr(tn_empty(TN_DIMS(length), TN_COMPLEX128, tn_cpu()));
    for (int64_t j = 0; j < length; j++)
        roots[j] = cexp(-2 * M_PI * (double)(2 * j > length ? j - length : j) / (double)length * I);
    for (int64_t o = 0; o < outer; o++) {
        for (int64_t k = 0; k < length; k += step) {
            for (int64_t i = 0; i < inner; i++) {
                long double complex sum = 0;
                for (int64_t j = 0, power = 0; j < length; j++, power += power + k < length ? k : k - length)
                    sum += x[(o * length + j) * inner + i] * roots[power];
                *y++ = (double complex)sum;
            }
        }
    }
    return result;
}

/* The sum vouches for some terms of the complex128 transform, and that for all the terms of the other kinds. */
static void check_transforms(tn_dims shape) {
    tn_scope scope = tn_scope_begin();
    int64_t n = shape.at[1], step = n < 64 ? 1 : n / 16 | 1;
    tn_fft_norm norm = TN_FFT_NORM_BACKWARD;
    tn_tensor *x = tn_to_dtype(test_uniform(TN_COMPLEX64, shape, -1, 1), TN_COMPLEX128), *real = tn_real(x);
    tn_tensor *y = tn_fft_fft_with(x, n, 1, norm),
              *half = tn_narrow(tn_fft_fft_with(real, n, 1, norm), 1, 0, n / 2 + 1);
    expect_near(tn_slice(y, 1, 0, n, step), summed_terms(x, step));
    tn_tensor *spoilt = tn_clone(half);
    tn_fill_(tn_imag(tn_slice(spoilt, 1, 0, n, n % 2 ? n : n / 2)), tn_float(NAN));
    for (int single = 0; single < 2; single++) {
        tn_dtype parts = single ? TN_FLOAT32 : TN_FLOAT64, whole = single ? TN_COMPLEX64 : TN_COMPLEX128;
        expect_near(tn_fft_fft_with(tn_to_dtype(x, whole), n, 1, norm), y);
        expect_near(tn_fft_ifft_with(tn_to_dtype(y, whole), n, 1, norm), x);
        expect_near(tn_fft_rfft_with(tn_to_dtype(real, parts), n, 1, norm), half);
        expect_near(tn_fft_irfft_with(tn_to_dtype(spoilt, whole), n, 1, norm), real);
    }
    tn_scope_end(scope);
}

/* This also makes more plans than the cache holds. */
TEST(every_short_length) {
    for (int64_t n = 1; n <= 90; n++) {
        check_transforms(TN_DIMS(1, n, 1));
        check_transforms(n % 4 < 2 ? TN_DIMS(17, n, 1) : TN_DIMS(1, n, 17));
    }
}

/* Whole and ragged splits, large radices, convolutions, bundles that leave the cache, and few neighbours. */
static const int64_t shapes[][3] = {
    {9, 1024, 1}, {3, 1000, 1}, {40, 400, 1}, {2, 37 * 37, 1}, {2, 7 * 11 * 13 * 2, 1}, {5, 1009, 1},  {2, 2 * 2053, 1},
    {2, 2048, 9}, {1, 521, 20}, {2, 600, 3},  {1, 65536, 1},   {1, 19683, 1},           {1, 16411, 1},
};

TEST_LOOP(long_lengths_on_three_threads, COUNT_OF(shapes)) {
    tn_set_num_threads(3);
    check_transforms(tn_dims_from(shapes[_i], 3));
}

TEST(a_result_that_bypasses_the_cache) {
    tn_tensor *line = test_uniform(TN_COMPLEX128, TN_DIMS(2, 1024), -1, 1);
    tn_tensor *terms = tn_fft_fft(tn_expand(line, TN_DIMS(1024, 2, 1024)));
    EXPECT(tn_equal(tn_view_as_real(terms), tn_view_as_real(tn_expand_as(tn_fft_fft(line), terms))));
}

TEST_LOOP(nan_stays_in_its_line, 2) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(32, _i ? 2048 : 15), -1, 1), *before = tn_fft_rfft(x);
    tn_fill_(tn_select(tn_select(x, 0, 0), 0, 3), tn_float(NAN));
    tn_tensor *after = tn_fft_rfft(x);
    EXPECT(tn_item(tn_all(tn_isnan(tn_select(after, 0, 0)))));
    EXPECT_EQUAL(tn_narrow(after, 0, 1, 31), tn_narrow(before, 0, 1, 31));
}

static const char *transform_impulses(int thread, void *unused) {
    (void)unused;
    bool flat = true;
    for (int64_t i = 0; i < 150 && flat; i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *one = tn_ones(TN_DIMS(1), TN_COMPLEX128, tn_cpu());
        flat = tn_allclose(tn_fft_fft_with(one, 1 + i * (thread + 1) % 151, 0, TN_FFT_NORM_BACKWARD), one);
        tn_scope_end(scope);
    }
    return flat ? NULL : "the transform of an impulse is not flat";
}

TEST(threads_share_the_cache_of_plans) {
    EXPECT_NO_PROBLEM(test_on_threads(4, transform_impulses, NULL));
}
