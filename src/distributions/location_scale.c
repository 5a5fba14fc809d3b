/* Families that shift and stretch one fixed shape, and the log-normal. */
#include "distributions/distribution.h"

static tn_tensor *loc(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *scale(const struct distribution *d) {
    return parameter(d, 1);
}

static tn_tensor *standardized(const struct distribution *d, tn_tensor *x) {
    return tn_div(tn_sub(x, loc(d)), scale(d));
}

static tn_tensor *from_standard(const struct distribution *d, tn_tensor *z) {
    return tn_addcmul(loc(d), scale(d), z);
}

static tn_tensor *log_scale_plus(const struct distribution *d, double number) {
    return plus(tn_log(scale(d)), number);
}

static tn_tensor *draw_by_inversion(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return d->family->icdf(d, uniform_noise(d, shape, generator));
}

static tn_distribution *from_loc_and_scale(const struct family *family, tn_tensor *location, tn_tensor *spread) {
    return FROM_PARAMETERS(*family, {"loc", location, &finite_number, 0}, {"scale", spread, &positive_number, 0});
}

/* ---- Normal ---- */

static tn_tensor *normal_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return from_standard(d, normal_noise(d, shape, generator));
}

static tn_tensor *normal_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *z = standardized(d, x);
    return tn_addcmul_with(tn_neg(log_scale_plus(d, LOG_TWO_PI / 2)), z, z, tn_float(-0.5));
}

static tn_tensor *normal_cdf(const struct distribution *d, tn_tensor *x) {
    return times(tn_erfc(times(standardized(d, x), -M_SQRT1_2)), 0.5);
}

static tn_tensor *normal_icdf(const struct distribution *d, tn_tensor *u) {
    return from_standard(d, tn_special_ndtri(u));
}

static tn_tensor *normal_variance(const struct distribution *d) {
    return tn_square(scale(d));
}

static tn_tensor *normal_entropy(const struct distribution *d) {
    return log_scale_plus(d, (1 + LOG_TWO_PI) / 2);
}

static tn_tensor *normal_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *ratio = tn_div(scale(p), scale(q)), *z = standardized(q, loc(p));
    return tn_sub(times(tn_add(plus(tn_square(ratio), -1), tn_square(z)), 0.5), tn_log(ratio));
}

const struct family normal_family = {
    .name = "normal_distribution",
    .reparameterised = true,
    .support = &any_number,
    .draw = normal_draw,
    .log_prob = normal_log_prob,
    .cdf = normal_cdf,
    .icdf = normal_icdf,
    .statistics = {loc, loc, normal_variance, normal_entropy},
    .kl = normal_kl,
};

tn_distribution *tn_normal_distribution(tn_tensor *loc, tn_tensor *scale) {
    return from_loc_and_scale(&normal_family, loc, scale);
}

/* ---- Log-normal ---- */

static tn_tensor *log_normal_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return kept_positive(d, tn_exp(normal_draw(d, shape, generator)));
}

static tn_tensor *log_normal_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *logarithm = tn_log(x);
    return tn_sub(normal_log_prob(d, logarithm), logarithm);
}

static tn_tensor *log_normal_cdf(const struct distribution *d, tn_tensor *x) {
    tn_tensor *below = tn_le(x, tn_int(0));
    return tn_where(below, tn_int(0), normal_cdf(d, tn_log(tn_masked_fill(x, below, tn_int(1)))));
}

static tn_tensor *log_normal_icdf(const struct distribution *d, tn_tensor *u) {
    return tn_exp(normal_icdf(d, u));
}

static tn_tensor *log_normal_mean(const struct distribution *d) {
    return tn_exp(tn_add(loc(d), times(normal_variance(d), 0.5)));
}

static tn_tensor *log_normal_mode(const struct distribution *d) {
    return tn_exp(tn_sub(loc(d), normal_variance(d)));
}

static tn_tensor *log_normal_variance(const struct distribution *d) {
    return tn_mul(tn_expm1(normal_variance(d)), tn_square(log_normal_mean(d)));
}

static tn_tensor *log_normal_entropy(const struct distribution *d) {
    return tn_add(normal_entropy(d), loc(d));
}

static const struct family log_normal_family = {
    .name = "log_normal_distribution",
    .reparameterised = true,
    .support = &positive_number,
    .draw = log_normal_draw,
    .log_prob = log_normal_log_prob,
    .cdf = log_normal_cdf,
    .icdf = log_normal_icdf,
    .statistics = {log_normal_mean, log_normal_mode, log_normal_variance, log_normal_entropy},
    .kl = normal_kl,
};

tn_distribution *tn_log_normal_distribution(tn_tensor *loc, tn_tensor *scale) {
    return from_loc_and_scale(&log_normal_family, loc, scale);
}

/* ---- Laplace. Each side is chosen by `where`, since abs would have no slope in the middle. ---- */

static tn_tensor *laplace_log_prob(const struct distribution *d, tn_tensor *x) {
    return tn_neg(tn_add(tn_abs(standardized(d, x)), log_scale_plus(d, M_LN2)));
}

static tn_tensor *laplace_cdf(const struct distribution *d, tn_tensor *x) {
    tn_tensor *z = standardized(d, x), *left = tn_lt(z, tn_int(0));
    tn_tensor *tail = times(tn_exp(tn_where(left, z, tn_neg(z))), 0.5);
    return tn_where(left, tail, one_minus(tail));
}

static tn_tensor *laplace_icdf(const struct distribution *d, tn_tensor *u) {
    tn_tensor *left = tn_lt(u, tn_float(0.5)), *z = tn_log(times(tn_where(left, u, one_minus(u)), 2));
    return from_standard(d, tn_where(left, z, tn_neg(z)));
}

static tn_tensor *laplace_variance(const struct distribution *d) {
    return times(tn_square(scale(d)), 2);
}

static tn_tensor *laplace_entropy(const struct distribution *d) {
    return log_scale_plus(d, 1 + M_LN2);
}

static tn_tensor *laplace_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *ratio = tn_div(scale(p), scale(q)), *z = tn_abs(standardized(p, loc(q)));
    return tn_sub(plus(tn_mul(ratio, tn_add(z, tn_exp(tn_neg(z)))), -1), tn_log(ratio));
}

const struct family laplace_family = {
    .name = "laplace_distribution",
    .reparameterised = true,
    .support = &any_number,
    .draw = draw_by_inversion,
    .log_prob = laplace_log_prob,
    .cdf = laplace_cdf,
    .icdf = laplace_icdf,
    .statistics = {loc, loc, laplace_variance, laplace_entropy},
    .kl = laplace_kl,
};

tn_distribution *tn_laplace_distribution(tn_tensor *loc, tn_tensor *scale) {
    return from_loc_and_scale(&laplace_family, loc, scale);
}

/* ---- Cauchy ---- */

static tn_tensor *cauchy_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *length = tn_hypot(standardized(d, x), tn_int(1));
    return tn_sub(times(tn_log(length), -2), log_scale_plus(d, log(M_PI)));
}

static tn_tensor *cauchy_cdf(const struct distribution *d, tn_tensor *x) {
    return times(tn_atan2(scale(d), tn_sub(loc(d), x)), M_1_PI);
}

/* The tangent of pi (u - 1/2), as a ratio of sines whose angles are exact near their zeros. */
static tn_tensor *cauchy_icdf(const struct distribution *d, tn_tensor *u) {
    tn_tensor *tail = tn_where(tn_lt(u, tn_float(0.5)), u, one_minus(u));
    return from_standard(d, tn_div(tn_sin(times(plus(u, -0.5), M_PI)), tn_sin(times(tail, M_PI))));
}

static tn_tensor *cauchy_variance(const struct distribution *d) {
    return constant(d, INFINITY);
}

static tn_tensor *cauchy_entropy(const struct distribution *d) {
    return log_scale_plus(d, log(4 * M_PI));
}

static tn_tensor *cauchy_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *ratio = tn_div(scale(p), scale(q)), *z = standardized(q, loc(p));
    return tn_log1p(tn_div(tn_add(tn_square(one_minus(ratio)), tn_square(z)), times(ratio, 4)));
}

static const struct family cauchy_family = {
    .name = "cauchy_distribution",
    .reparameterised = true,
    .support = &any_number,
    .draw = draw_by_inversion,
    .log_prob = cauchy_log_prob,
    .cdf = cauchy_cdf,
    .icdf = cauchy_icdf,
    .statistics = {undefined_statistic, loc, cauchy_variance, cauchy_entropy},
    .kl = cauchy_kl,
};

tn_distribution *tn_cauchy_distribution(tn_tensor *loc, tn_tensor *scale) {
    return from_loc_and_scale(&cauchy_family, loc, scale);
}

/* ---- Gumbel ---- */

static tn_tensor *gumbel_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *below = tn_neg(standardized(d, x));
    return tn_sub(tn_sub(below, tn_exp(below)), tn_log(scale(d)));
}

static tn_tensor *gumbel_cdf(const struct distribution *d, tn_tensor *x) {
    return tn_exp(tn_neg(tn_exp(tn_neg(standardized(d, x)))));
}

static tn_tensor *gumbel_icdf(const struct distribution *d, tn_tensor *u) {
    return from_standard(d, tn_neg(tn_log(tn_neg(tn_log(u)))));
}

static tn_tensor *gumbel_mean(const struct distribution *d) {
    return tn_add(loc(d), times(scale(d), EULER_GAMMA));
}

static tn_tensor *gumbel_variance(const struct distribution *d) {
    return times(tn_square(scale(d)), M_PI * M_PI / 6);
}

static tn_tensor *gumbel_entropy(const struct distribution *d) {
    return log_scale_plus(d, 1 + EULER_GAMMA);
}

static tn_tensor *gumbel_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *ratio = tn_div(scale(p), scale(q)), *z = standardized(q, loc(p));
    tn_tensor *tail = tn_expm1(tn_sub(tn_lgamma(plus(ratio, 1)), z));
    return tn_sub(tn_add(tn_add(z, tail), times(plus(ratio, -1), EULER_GAMMA)), tn_log(ratio));
}

const struct family gumbel_family = {
    .name = "gumbel_distribution",
    .reparameterised = true,
    .support = &finite_number,
    .draw = draw_by_inversion,
    .log_prob = gumbel_log_prob,
    .cdf = gumbel_cdf,
    .icdf = gumbel_icdf,
    .statistics = {gumbel_mean, loc, gumbel_variance, gumbel_entropy},
    .kl = gumbel_kl,
};

tn_distribution *tn_gumbel_distribution(tn_tensor *loc, tn_tensor *scale) {
    return from_loc_and_scale(&gumbel_family, loc, scale);
}

/* ---- Exponential ---- */

static tn_tensor *rate(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *exponential_log_prob(const struct distribution *d, tn_tensor *x) {
    return tn_sub(tn_log(rate(d)), tn_mul(rate(d), x));
}

static tn_tensor *exponential_cdf(const struct distribution *d, tn_tensor *x) {
    return tn_neg(tn_expm1(tn_mul(tn_neg(rate(d)), tn_clamp_min(x, tn_int(0)))));
}

static tn_tensor *exponential_icdf(const struct distribution *d, tn_tensor *u) {
    return tn_div(tn_log1p(tn_neg(u)), tn_neg(rate(d)));
}

static tn_tensor *exponential_mean(const struct distribution *d) {
    return tn_reciprocal(rate(d));
}

static tn_tensor *exponential_mode(const struct distribution *d) {
    return constant(d, 0);
}

static tn_tensor *exponential_variance(const struct distribution *d) {
    return tn_square(exponential_mean(d));
}

static tn_tensor *exponential_entropy(const struct distribution *d) {
    return one_minus(tn_log(rate(d)));
}

static tn_tensor *exponential_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *ratio = tn_div(rate(q), rate(p));
    return tn_sub(plus(ratio, -1), tn_log(ratio));
}

const struct family exponential_family = {
    .name = "exponential_distribution",
    .reparameterised = true,
    .support = &not_negative_number,
    .draw = draw_by_inversion,
    .log_prob = exponential_log_prob,
    .cdf = exponential_cdf,
    .icdf = exponential_icdf,
    .statistics = {exponential_mean, exponential_mode, exponential_variance, exponential_entropy},
    .kl = exponential_kl,
};

tn_distribution *tn_exponential_distribution(tn_tensor *rate) {
    return FROM_PARAMETERS(exponential_family, {"rate", rate, &positive_number, 0});
}

/* ---- Uniform ---- */

static tn_tensor *low(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *high(const struct distribution *d) {
    return parameter(d, 1);
}

static tn_tensor *width(const struct distribution *d) {
    return tn_sub(high(d), low(d));
}

static tn_tensor *is_above_low(const struct distribution *d, tn_tensor *x) {
    return positive_number.holds(d, tn_sub(x, low(d)));
}

static tn_tensor *is_within_bounds(const struct distribution *d, tn_tensor *x) {
    return tn_logical_and(tn_ge(x, low(d)), tn_le(x, high(d)));
}

static tn_tensor *uniform_icdf(const struct distribution *d, tn_tensor *u) {
    return tn_addcmul(low(d), width(d), u);
}

/* A draw that rounds up to `high` becomes `low`. */
static tn_tensor *uniform_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    tn_tensor *draws = draw_by_inversion(d, shape, generator);
    return tn_where(tn_lt(tn_to_dtype(draws, d->placement.dtype), high(d)), draws, low(d));
}

static tn_tensor *uniform_entropy(const struct distribution *d) {
    return tn_log(width(d));
}

static tn_tensor *uniform_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *inside = tn_logical_and(tn_ge(x, low(d)), tn_lt(x, high(d)));
    return tn_where(inside, tn_neg(uniform_entropy(d)), tn_float(-INFINITY));
}

static tn_tensor *uniform_cdf(const struct distribution *d, tn_tensor *x) {
    return tn_clamp(tn_div(tn_sub(x, low(d)), width(d)), tn_int(0), tn_int(1));
}

static tn_tensor *uniform_mean(const struct distribution *d) {
    return tn_add(low(d), times(width(d), 0.5));
}

static tn_tensor *uniform_variance(const struct distribution *d) {
    return times(tn_square(width(d)), 1.0 / 12);
}

static tn_tensor *uniform_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *covered = tn_logical_and(tn_le(low(q), low(p)), tn_ge(high(q), high(p)));
    return tn_where(covered, tn_log(tn_div(width(q), width(p))), tn_float(INFINITY));
}

const struct family uniform_family = {
    .name = "uniform_distribution",
    .reparameterised = true,
    .support = &(const struct constraint){"from `low` to `high`", is_within_bounds},
    .draw = uniform_draw,
    .log_prob = uniform_log_prob,
    .cdf = uniform_cdf,
    .icdf = uniform_icdf,
    .statistics = {uniform_mean, undefined_statistic, uniform_variance, uniform_entropy},
    .kl = uniform_kl,
};

tn_distribution *tn_uniform_distribution(tn_tensor *low, tn_tensor *high) {
    static const struct constraint above_low = {"above `low`, by a finite amount", is_above_low};
    return FROM_PARAMETERS(uniform_family, {"low", low, &finite_number, 0}, {"high", high, &above_low, 0});
}
