/* The multivariate normal distribution, which is kept as its mean and the Cholesky factor L of its covariance. */
#include "distributions/distribution.h"

static tn_tensor *loc(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *factor(const struct distribution *d) {
    return tn_tril(parameter(d, 1), 0);
}

static tn_tensor *diagonal_of(tn_tensor *matrices) {
    return tn_diagonal(matrices, 0, -2, -1);
}

static tn_tensor *log_det_of(tn_tensor *lower) {
    return sum_last(tn_log(diagonal_of(lower)), 1);
}

/* Autocast would leave samples and covariances with the precision of 16 bits. */
static tn_tensor *multiply(tn_tensor *a, tn_tensor *b) {
    tn_scope scope = tn_scope_begin();
    tn_no_autocast();
    return tn_scope_end_with(scope, tn_matmul(a, b));
}

static tn_tensor *solve(tn_tensor *lower, tn_tensor *b) {
    return tn_linalg_solve_triangular(lower, b, false);
}

static tn_tensor *inverse_of(const struct distribution *d, tn_tensor *lower) {
    return solve(lower, tn_eye(d->event.at[0], d->event.at[0], d->working, d->placement.device));
}

/* operation(matrix, vector) over a broadcast batch. The vectors that share a matrix become the columns of one
   right-hand side, so a matrix is never copied for each of them. */
static tn_tensor *by_columns(tn_tensor *(*operation)(tn_tensor *, tn_tensor *), tn_tensor *matrices, tn_tensor *vectors,
                             const char *caller) {
    tn_dims own = shape_head(tn_shape(matrices), tn_dim(matrices) - 1);
    tn_dims shape = shape_broadcast(tn_shape(vectors), own, caller), order = {0}, back = {.count = shape.count};
    if (tn_error())
        return NULL;
    int64_t last = shape.count - 1, skipped = shape.count - own.count, size = shape.at[last], count = 1;
    bool is_own[TN_MAX_DIMS];
    for (int64_t i = 0; i <= last; i++)
        is_own[i] = i == last || (i >= skipped && own.at[i - skipped] != 1);
    for (int shared = 0; shared < 2; shared++) {
        for (int64_t i = 0; i <= last; i++) {
            if (is_own[i] != shared) {
                back.at[i] = order.count;
                order.at[order.count++] = i;
                count *= is_own[i] && i < last ? shape.at[i] : 1;
            }
        }
    }
    tn_tensor *arranged = tn_permute(tn_expand(vectors, shape), order);
    int64_t columns = count > 0 ? tn_numel(arranged) / (count * size) : 0;
    tn_tensor *results = operation(tn_reshape(matrices, TN_DIMS(count, size, size)),
                                   tn_reshape(arranged, TN_DIMS(count, size, columns)));
    return tn_permute(tn_reshape(results, tn_shape(arranged)), back);
}

static tn_tensor *squared_distance(const struct distribution *d, tn_tensor *lower, tn_tensor *x) {
    return sum_last(tn_square(by_columns(solve, lower, tn_sub(x, loc(d)), d->family->name)), 1);
}

/* ---- Parameters ---- */

/* To within the rounding of a product such as A A^T, whose error in an element goes with its row's and column's sizes.
 */
static tn_tensor *is_symmetric(const struct distribution *d, tn_tensor *matrices) {
    tn_tensor *sizes = tn_sqrt(tn_abs(diagonal_of(matrices)));
    tn_tensor *slack =
        times(tn_mul(tn_unsqueeze(sizes, -1), tn_unsqueeze(sizes, -2)), 1e-5 + 4 * gap_below_one(d->placement.dtype));
    return tn_le(tn_abs(tn_sub(matrices, tn_mt(matrices))), slack);
}

static tn_tensor *is_a_factor(const struct distribution *d, tn_tensor *matrices) {
    return tn_logical_and(all_last(tn_eq(tn_triu(matrices, 1), tn_int(0)), 1),
                          positive_number.holds(d, diagonal_of(matrices)));
}

static tn_tensor *cholesky_of(const struct distribution *d, tn_tensor *matrices) {
    tn_tensor *lower = NULL, *info = NULL;
    const char *name = d->parameters[1].name;
    bool checks = tn_is_distribution_validation_enabled();
    if (checks)
        require_all(is_symmetric(d, matrices), d->family->name, name, "symmetric");
    tn_linalg_cholesky_ex(matrices, false, &lower, &info);
    if (checks)
        require_all(tn_eq(info, tn_int(0)), d->family->name, name, "positive definite");
    return lower;
}

/* Factored with its rows and columns reversed, a precision matrix is U U^T for an upper U, and then L = U^-T. */
static tn_tensor *factor_from_precision(const struct distribution *d, tn_tensor *precision) {
    tn_tensor *upper = tn_flip(cholesky_of(d, tn_flip(precision, TN_DIMS(-2, -1))), TN_DIMS(-2, -1));
    return inverse_of(d, tn_mt(upper));
}

static void multivariate_normal_prepare(struct distribution *d) {
    struct parameter *matrix = &d->parameters[1];
    int64_t size = tn_size(d->parameters[0].tensor, -1);
    d->event = TN_DIMS(size);
    if (!tn_dims_equal(shape_tail(tn_shape(matrix->tensor), 2), TN_DIMS(size, size)))
        tn_error_set(TN_ERROR_SHAPE, "%s: a `loc` of shape %s needs matrices of %lld by %lld, but `%s` has shape %s",
                     d->family->name, tn_dims_text(tn_shape(d->parameters[0].tensor)).text, (long long)size,
                     (long long)size, matrix->name, tn_dims_text(tn_shape(matrix->tensor)).text);
    else if (was_given(d, 1, "covariance_matrix"))
        matrix->tensor = cholesky_of(d, parameter(d, 1));
    else if (was_given(d, 1, "precision_matrix"))
        matrix->tensor = factor_from_precision(d, parameter(d, 1));
    else if (tn_is_distribution_validation_enabled())
        require_all(is_a_factor(d, parameter(d, 1)), d->family->name, matrix->name,
                    "lower triangular, with a positive diagonal");
    matrix->name = "scale_tril";
}

static tn_tensor *multivariate_normal_derived(const struct distribution *d, const char *name, int64_t *event_dim) {
    *event_dim = 2;
    if (strcmp(name, "covariance_matrix") == 0)
        return multiply(factor(d), tn_mt(factor(d)));
    if (strcmp(name, "precision_matrix") != 0)
        return NULL;
    tn_tensor *inverse = inverse_of(d, factor(d));
    return multiply(tn_mt(inverse), inverse);
}

/* ---- The family ---- */

static tn_tensor *is_finite_vector(const struct distribution *d, tn_tensor *x) {
    return all_last(finite_number.holds(d, x), 1);
}

static tn_tensor *multivariate_normal_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    tn_tensor *noise = normal_noise(d, shape_join(shape, d->event, d->family->name), generator);
    return tn_contiguous(tn_add(loc(d), by_columns(multiply, factor(d), noise, d->family->name)));
}

static tn_tensor *multivariate_normal_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *lower = factor(d), *log_normalizer = plus(log_det_of(lower), (double)d->event.at[0] * LOG_TWO_PI / 2);
    return tn_sub(times(squared_distance(d, lower, x), -0.5), log_normalizer);
}

static tn_tensor *multivariate_normal_variance(const struct distribution *d) {
    return sum_last(tn_square(factor(d)), 1);
}

static tn_tensor *multivariate_normal_entropy(const struct distribution *d) {
    return plus(log_det_of(parameter(d, 1)), (double)d->event.at[0] * (1 + LOG_TWO_PI) / 2);
}

static tn_tensor *multivariate_normal_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *ours = factor(p), *theirs = factor(q), *trace = sum_last(tn_square(solve(theirs, ours)), 2);
    tn_tensor *squares = tn_add(plus(trace, -(double)p->event.at[0]), squared_distance(q, theirs, loc(p)));
    return tn_add(times(squares, 0.5), tn_sub(log_det_of(theirs), log_det_of(ours)));
}

static const struct family multivariate_normal_family = {
    .name = "multivariate_normal_distribution",
    .reparameterised = true,
    .support = &(const struct constraint){"finite", is_finite_vector},
    .prepare = multivariate_normal_prepare,
    .derived = multivariate_normal_derived,
    .draw = multivariate_normal_draw,
    .log_prob = multivariate_normal_log_prob,
    .statistics = {loc, loc, multivariate_normal_variance, multivariate_normal_entropy},
    .kl = multivariate_normal_kl,
};

static tn_distribution *from_matrix(tn_tensor *mean, const char *name, tn_tensor *matrix) {
    return FROM_PARAMETERS(multivariate_normal_family, {"loc", mean, &finite_number, 1},
                           {name, matrix, &finite_number, 2});
}

tn_distribution *tn_multivariate_normal_distribution(tn_tensor *loc, tn_tensor *covariance_matrix) {
    return from_matrix(loc, "covariance_matrix", covariance_matrix);
}

tn_distribution *tn_multivariate_normal_distribution_from_precision(tn_tensor *loc, tn_tensor *precision_matrix) {
    return from_matrix(loc, "precision_matrix", precision_matrix);
}

tn_distribution *tn_multivariate_normal_distribution_from_scale_tril(tn_tensor *loc, tn_tensor *scale_tril) {
    return from_matrix(loc, "scale_tril", scale_tril);
}
