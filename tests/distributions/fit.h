/* What the tests of distributions share: goodness of fit, at a level of 0.001. The seed is fixed. */
#ifndef TESTS_DISTRIBUTIONS_FIT_H
#define TESTS_DISTRIBUTIONS_FIT_H

#include "support/test.h"

#define DOUBLE(value) TENSOR(TN_FLOAT64, TN_NO_DIMS, value)
#define DOUBLES(...) VECTOR_OF(TN_FLOAT64, __VA_ARGS__)

/* The emulator is slow. */
static inline int64_t draw_count(void) {
    return test_device().type == TN_DEVICE_CPU ? 50000 : 4000;
}

static inline tn_tensor *draws_of(tn_distribution *distribution) {
    return tn_distribution_sample(distribution, TN_DIMS(draw_count()), NULL);
}

/* The elements, which last as long as the scope. */
static inline double *elements_of(tn_tensor *tensor) {
    tn_tensor *copy = tn_to(tensor, tn_cpu(), TN_FLOAT64, false, TN_CONTIGUOUS_FORMAT);
    EXPECT_OK(copy = tn_contiguous(copy));
    return tn_data_ptr(copy);
}

/* Kolmogorov and Smirnov's test that these values of a cdf are uniform. */
static inline void expect_uniform(tn_tensor *quantiles) {
    tn_tensor *sorted = NULL;
    tn_sort(tn_to_device(tn_ravel(quantiles), tn_cpu()), 0, false, &sorted, NULL);
    const double *u = elements_of(sorted), count = (double)tn_numel(sorted);
    double distance = 0;
    for (int i = 0; i < count; i++)
        distance = fmax(distance, isnan(u[i]) ? 1 : fmax(u[i] - i / count, (i + 1) / count - u[i]));
    ck_assert_double_lt(distance, 1.95 / sqrt(count));
}

static inline void expect_standard_normal(tn_tensor *z) {
    expect_uniform(tn_mul(tn_erfc(tn_mul(z, tn_float(-M_SQRT1_2))), tn_float(0.5)));
}

/* Within five standard errors. */
static inline void expect_mean(tn_tensor *draws, double mean) {
    double count = (double)tn_numel(draws),
           deviation = sqrt(tn_item(tn_mean(tn_square(tn_sub(draws, tn_mean(draws))))));
    EXPECT_OK(draws);
    ck_assert_double_eq_tol(tn_item(tn_mean(draws)), mean, 5 * deviation / sqrt(count) + 1e-12);
}

#endif
