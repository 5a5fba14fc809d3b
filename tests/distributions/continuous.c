/* Distributions on the line, against quadrature of their densities, which are written here without their constants. */
#include "distributions/fit.h"

enum kind {
    NORMAL,
    LOG_NORMAL,
    LAPLACE,
    CAUCHY,
    GUMBEL,
    STUDENT_T,
    UNIFORM,
    EXPONENTIAL,
    GAMMA,
    BETA,
    VON_MISES,
    MIXTURE,
    SQUASHED
};

/* The grid is even in y from `from` to `to`, where x is y, exp(y), a sigmoid of it or sinh(y), as suits the support. */
static const struct law {
    enum kind kind;
    double a, b, from, to;
} laws[] = {
    {NORMAL, 1, 2, -25, 25},
    {NORMAL, -0.5, 1.5, -25, 25},
    {LOG_NORMAL, 0.3, 0.5, -6, 6},
    {LOG_NORMAL, -1, 0.8, -9, 9},
    {LAPLACE, 1, 0.5, -19, 21},
    {LAPLACE, 0, 1.25, -40, 40},
    {CAUCHY, 1, 2, -30, 30},
    {CAUCHY, -1, 0.5, -30, 30},
    {GUMBEL, 1, 2, -9, 70},
    {GUMBEL, 0, 1.5, -8, 60},
    {UNIFORM, 0.25, 0.75, -25, 25},
    {UNIFORM, -1, 3, -25, 25},
    {EXPONENTIAL, 2, 0, -30, 4},
    {EXPONENTIAL, 0.7, 0, -30, 5},
    {GAMMA, 2.5, 3, -20, 4},
    {GAMMA, 1, 0.5, -30, 5},
    {BETA, 2, 5, -20, 20},
    {BETA, 1.5, 1, -25, 25},
    {VON_MISES, 3, 1, -M_PI, M_PI},
    {VON_MISES, -1, 4, -M_PI, M_PI},
    /* The rest take no part in the test of divergences. */
    {STUDENT_T, 0.9, 2, -35, 35},
    {STUDENT_T, 5, 2, -12, 12},
    {GAMMA, 0.15, 2, -150, 4},
    {GAMMA, 1e6, 1e6, -0.01, 0.01},
    {BETA, 0.3, 0.8, -70, 25},
    {BETA, 4000, 1000, 1, 1.8},
    {VON_MISES, 0, 1e-4, -M_PI, M_PI},
    {VON_MISES, 0, 1e-3, -M_PI, M_PI},
    {VON_MISES, 0, 1e-2, -M_PI, M_PI},
    {VON_MISES, 0, 0.1, -M_PI, M_PI},
    {VON_MISES, 0, 10, -M_PI, M_PI},
    {VON_MISES, 0, 100, -1, 1},
    {VON_MISES, 0, 1e3, -0.3, 0.3},
    {VON_MISES, 0, 1e4, -0.1, 0.1},
    {VON_MISES, 0, 1e8, -1e-3, 1e-3},
    {MIXTURE, -2, 0.5, -12, 12},
    {SQUASHED, 0.5, 1.5, -18, 18},
};

enum { COMPARED = 20, POINTS = 4001 };

static tn_distribution *make(const struct law *law, tn_dtype dtype) {
    tn_tensor *a = TENSOR(dtype, TN_NO_DIMS, law->a), *b = TENSOR(dtype, TN_NO_DIMS, law->b);
    static tn_distribution *(*const of_two[])(tn_tensor *, tn_tensor *) = {
        [NORMAL] = tn_normal_distribution,       [LOG_NORMAL] = tn_log_normal_distribution,
        [LAPLACE] = tn_laplace_distribution,     [CAUCHY] = tn_cauchy_distribution,
        [GUMBEL] = tn_gumbel_distribution,       [UNIFORM] = tn_uniform_distribution,
        [GAMMA] = tn_gamma_distribution,         [BETA] = tn_beta_distribution,
        [VON_MISES] = tn_von_mises_distribution,
    };
    switch (law->kind) {
    case STUDENT_T:
        return tn_student_t_distribution(a, tn_int(1), b);
    case EXPONENTIAL:
        return tn_exponential_distribution(a);
    case MIXTURE:
        return tn_mixture_distribution(
            tn_categorical_distribution(VECTOR_OF(dtype, 1, 3)),
            tn_normal_distribution(VECTOR_OF(dtype, law->a, 1), VECTOR_OF(dtype, law->b, 1)));
    case SQUASHED:
        return tn_transformed_distribution(tn_normal_distribution(a, b), tn_sigmoid_bijector());
    default:
        return of_two[law->kind](a, b);
    }
}

static double log_density(const struct law *law, double x) {
    double a = law->a, b = law->b, z = (x - a) / b;
    switch (law->kind) {
    case NORMAL:
        return -z * z / 2;
    case LOG_NORMAL:
        return -pow((log(x) - a) / b, 2) / 2 - log(x);
    case LAPLACE:
        return -fabs(z);
    case CAUCHY:
        return -log(1 + z * z);
    case GUMBEL:
        return -z - exp(-z);
    case STUDENT_T:
        return -(a + 1) / 2 * log(1 + pow((x - 1) / b, 2) / a);
    case UNIFORM:
        return 0;
    case EXPONENTIAL:
        return -a * x;
    case GAMMA:
        return (a - 1) * log(x) - b * x;
    case BETA:
        return (a - 1) * log(x) + (b - 1) * log1p(-x);
    case VON_MISES:
        return b * (cos(x - a) - 1);
    case MIXTURE:
        return log(exp(-z * z / 2) / b + 3 * exp(-(x - 1) * (x - 1) / 2));
    default:
        return -pow((log(x / (1 - x)) - a) / b, 2) / 2 - log(x * (1 - x));
    }
}

/* x, and dx/dy. */
static double point_at(const struct law *law, double y, double *slope) {
    if (law->kind == LOG_NORMAL || law->kind == EXPONENTIAL || law->kind == GAMMA)
        return *slope = exp(y);
    if (law->kind == UNIFORM || law->kind == BETA || law->kind == SQUASHED) {
        double low = law->kind == UNIFORM ? law->a : 0, width = law->kind == UNIFORM ? law->b - law->a : 1;
        *slope = width / (2 + 2 * cosh(y));
        return low + width / (1 + exp(-y));
    }
    bool is_heavy = law->kind == CAUCHY || law->kind == STUDENT_T;
    *slope = is_heavy ? cosh(y) : 1;
    return is_heavy ? sinh(y) : y;
}

/* The trapezoid rule: the weights sum to 1. */
struct grid {
    tn_tensor *x, *weights, *log_prob, *cdf;
};

static struct grid grid_of(const struct law *law) {
    static double x[POINTS], weights[POINTS], logs[POINTS], cdf[POINTS];
    double step = (law->to - law->from) / (POINTS - 1), top = -INFINITY, total = 0;
    for (int i = 0; i < POINTS; i++) {
        x[i] = point_at(law, law->from + i * step, &weights[i]);
        logs[i] = log_density(law, x[i]);
        top = fmax(top, logs[i] + log(weights[i]));
    }
    for (int i = 0; i < POINTS; i++) {
        double cell = exp(logs[i] + log(weights[i]) - top) * step, before = i > 0 ? cell / 2 : 0;
        weights[i] = before + (i < POINTS - 1 ? cell / 2 : 0);
        cdf[i] = total + before;
        total += weights[i];
    }
    for (int i = 0; i < POINTS; i++) {
        weights[i] /= total;
        cdf[i] /= total;
        logs[i] -= top + log(total);
    }
    tn_dims shape = TN_DIMS(POINTS);
    return (struct grid){test_tensor(TN_FLOAT64, shape, x, POINTS), test_tensor(TN_FLOAT64, shape, weights, POINTS),
                         test_tensor(TN_FLOAT64, shape, logs, POINTS), test_tensor(TN_FLOAT64, shape, cdf, POINTS)};
}

static tn_tensor *mean_over(struct grid grid, tn_tensor *values) {
    return tn_sum(tn_mul(grid.weights, values));
}

/* The Laplace's kink holds the quadrature to this, and the others do far better. */
#define QUADRATURE_ERROR 1e-4

TEST_LOOP(samples_fit_the_density, 2 * COUNT_OF(laws)) {
    const struct law *law = &laws[_i / 2];
    tn_dtype dtype = _i % 2 ? TN_FLOAT32 : TN_FLOAT64;
    tn_distribution *d = make(law, dtype);
    tn_tensor *draws = draws_of(d);
    EXPECT(tn_tensor_dtype(draws) == dtype);
    EXPECT(tn_item(tn_all(tn_isfinite(tn_distribution_log_prob(d, draws)))));

    struct grid grid = grid_of(law);
    const double *x = elements_of(grid.x), *cdf = elements_of(grid.cdf);
    tn_tensor *quantiles = tn_clone(tn_to(draws, tn_cpu(), TN_FLOAT64, false, TN_CONTIGUOUS_FORMAT));
    double *u = tn_data_ptr(quantiles);
    for (int64_t i = 0; i < draw_count(); i++) {
        int low = 0, high = POINTS - 1;
        while (high - low > 1)
            *(x[(low + high) / 2] <= u[i] ? &low : &high) = (low + high) / 2;
        u[i] = cdf[low] + (cdf[high] - cdf[low]) * (u[i] - x[low]) / (x[high] - x[low]);
    }
    expect_uniform(quantiles);
}

TEST_LOOP(formulas_agree_with_the_density, COUNT_OF(laws)) {
    const struct law *law = &laws[_i];
    struct grid grid = grid_of(law);
    tn_distribution *d = make(law, TN_FLOAT64);
    EXPECT_WITHIN(tn_distribution_log_prob(d, grid.x), grid.log_prob, QUADRATURE_ERROR);
    if (law->kind == SQUASHED)
        return;
    tn_tensor *mean = mean_over(grid, grid.x), *variance = mean_over(grid, tn_square(tn_sub(grid.x, mean)));
    if (law->kind == VON_MISES) {
        mean = DOUBLE(law->a);
        variance = mean_over(grid, tn_rsub(tn_cos(tn_sub(grid.x, mean)), tn_int(1)));
    }
    if (law->kind == CAUCHY || (law->kind == STUDENT_T && law->a <= 1)) {
        EXPECT_EQUAL(tn_distribution_mean(d), DOUBLE(NAN));
        EXPECT_EQUAL(tn_distribution_variance(d), DOUBLE(law->kind == CAUCHY ? INFINITY : NAN));
    } else {
        EXPECT_WITHIN(tn_distribution_mean(d), mean, QUADRATURE_ERROR);
        EXPECT_WITHIN(tn_div(tn_distribution_variance(d), variance), DOUBLE(1), QUADRATURE_ERROR);
        EXPECT_WITHIN(tn_distribution_stddev(d), tn_sqrt(variance), QUADRATURE_ERROR);
    }
    if (law->kind == MIXTURE)
        return;
    EXPECT_WITHIN(tn_distribution_entropy(d), tn_neg(mean_over(grid, grid.log_prob)), QUADRATURE_ERROR);
    if (law->kind != UNIFORM && !(law->kind == BETA && law->a < 1))
        EXPECT(tn_item(tn_distribution_log_prob(d, tn_distribution_mode(d))) >=
               tn_item(tn_max(grid.log_prob)) - QUADRATURE_ERROR);
}

TEST_LOOP(cdf_is_the_integral_and_icdf_its_inverse, COUNT_OF(laws)) {
    const struct law *law = &laws[_i];
    tn_distribution *d = make(law, TN_FLOAT64);
    if (law->kind == STUDENT_T || law->kind == BETA || law->kind == VON_MISES) {
        EXPECT_ERROR(tn_distribution_cdf(d, DOUBLE(0.5)), TN_ERROR_UNSUPPORTED, "its cdf is not available");
        return;
    }
    struct grid grid = grid_of(law);
    EXPECT_WITHIN(tn_distribution_cdf(d, grid.x), grid.cdf, QUADRATURE_ERROR);
    if (law->kind != SQUASHED)
        EXPECT_WITHIN(tn_distribution_cdf(d, DOUBLES(-INFINITY, INFINITY)), DOUBLES(0, 1), 1e-15);
    if (law->kind == GAMMA || law->kind == MIXTURE)
        return;
    tn_tensor *u = DOUBLES(1e-6, 0.1, 0.5, 0.8, 1 - 1e-9);
    EXPECT_WITHIN(tn_div(tn_distribution_cdf(d, tn_distribution_icdf(d, u)), u), tn_ones_like(u), 1e-9);
}

/* The number of laws that the header promises against one of each kind. */
static int promised_against(enum kind kind) {
    switch (kind) {
    case NORMAL:
        return 14;
    case UNIFORM:
    case EXPONENTIAL:
    case GAMMA:
    case GUMBEL:
    case LAPLACE:
        return 12;
    case BETA:
        return 10;
    default:
        return 2;
    }
}

TEST_LOOP(divergences_agree_with_quadrature, COMPARED) {
    struct grid grid = grid_of(&laws[_i]);
    tn_distribution *p = make(&laws[_i], TN_FLOAT64);
    int found = 0;
    for (int k = 0; k < COMPARED; k++) {
        tn_distribution *q = make(&laws[k], TN_FLOAT64);
        tn_tensor *kl = tn_kl_divergence(p, q);
        if (!kl) {
            EXPECT_ERROR(kl, TN_ERROR_UNSUPPORTED, "there is no formula");
            continue;
        }
        found++;
        tn_tensor *expected = mean_over(grid, tn_sub(grid.log_prob, tn_distribution_log_prob(q, grid.x)));
        tn_synchronize(test_device());
        if (tn_error()) {
            EXPECT_ERROR(expected, TN_ERROR_ARGUMENT, "`value` must be");
            expected = DOUBLE(INFINITY);
        }
        EXPECT_WITHIN(kl, expected, QUADRATURE_ERROR);
    }
    ck_assert_int_eq(found, promised_against(laws[_i].kind));
}

TEST(float32_formulas_do_not_cancel) {
    /* Stirling's series gives each: the density at the mean is 1 / sqrt(2 pi variance), to 1 part in 1e7. */
    double peak = -0.5 * log(2 * M_PI * 1e7);
    EXPECT_WITHIN(tn_distribution_log_prob(tn_gamma_distribution(SCALAR(1e7), SCALAR(1)), SCALAR(1e7)), SCALAR(peak),
                  1e-6);
    EXPECT_WITHIN(tn_distribution_log_prob(tn_poisson_distribution(SCALAR(1e7)), SCALAR(1e7)), SCALAR(peak), 1e-6);
    EXPECT_WITHIN(tn_distribution_log_prob(tn_binomial_distribution(tn_int(40000000), SCALAR(0.5)), tn_int(20000000)),
                  SCALAR(peak), 1e-6);
    EXPECT_WITHIN(tn_distribution_log_prob(tn_student_t_distribution(SCALAR(1e7), tn_int(0), tn_int(1)), SCALAR(0)),
                  SCALAR(-0.5 * log(2 * M_PI)), 1e-6);
}

TEST(tails_keep_their_relative_accuracy) {
    tn_tensor *zero = SCALAR(0), *one = SCALAR(1);
    tn_distribution *cauchy = tn_cauchy_distribution(zero, one), *normal = tn_normal_distribution(zero, one);
    EXPECT_WITHIN(tn_log(tn_distribution_cdf(normal, SCALAR(-12))), SCALAR(log(erfc(12 * M_SQRT1_2) / 2)), 1e-6);
    EXPECT_WITHIN(tn_log(tn_distribution_cdf(cauchy, SCALAR(-1e20))), SCALAR(-log(M_PI * 1e20)), 1e-6);
    EXPECT_WITHIN(tn_distribution_icdf(cauchy, VECTOR(0, 1e-20, 0.5, 1)), VECTOR(-INFINITY, -1e20 / M_PI, 0, INFINITY),
                  1e-6);
    EXPECT_WITHIN(tn_distribution_log_prob(cauchy, SCALAR(1e30)), SCALAR(-log(M_PI * 1e60)), 1e-6);
    EXPECT_EQUAL(tn_distribution_stddev(tn_normal_distribution(zero, VECTOR(1e-30, 1e30))), VECTOR(1e-30, 1e30));
}
