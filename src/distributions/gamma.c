/* The gamma distribution, and those that are made from its draws: beta, Dirichlet and Student's t. */
#include "distributions/distribution.h"

static tn_tensor *standard_gamma(tn_tensor *concentration, tn_dims shape, tn_generator *generator) {
    return draw_by_op("_standard_gamma", concentration, shape, generator);
}

/* The logarithms of gamma draws. At a concentration of 0.001, half of the draws themselves lie below the range of
   float64, which would spoil their ratios. So below 1, a draw for a + 1 is scaled by uniform^(1 / a) in logarithms. */
static tn_tensor *log_gamma_draws(const struct distribution *d, tn_tensor *a, tn_dims shape, tn_generator *generator) {
    tn_tensor *small = tn_to_dtype(tn_lt(a, tn_int(1)), d->working);
    tn_tensor *raised = tn_log(standard_gamma(tn_add(a, small), shape, generator));
    return tn_addcmul(raised, tn_div(small, a), tn_log(uniform_noise(d, shape, generator)));
}

static tn_tensor *kept_below_one(const struct distribution *d, tn_tensor *draws) {
    return tn_clamp_max(kept_positive(d, draws), tn_float(1 - gap_below_one(d->placement.dtype)));
}

/* ---- Gamma ---- */

static tn_tensor *concentration(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *rate(const struct distribution *d) {
    return parameter(d, 1);
}

static tn_tensor *gamma_sample(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return kept_positive(d, tn_div(standard_gamma(concentration(d), shape, generator), rate(d)));
}

static tn_tensor *gamma_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *a = concentration(d), *b = rate(d), *log_factor = tn_sub(tn_mul(a, tn_log(b)), tn_lgamma(a));
    return tn_add(tn_sub(tn_xlogy(plus(a, -1), x), tn_mul(b, x)), log_factor);
}

static tn_tensor *gamma_cdf(const struct distribution *d, tn_tensor *x) {
    return tn_igamma(concentration(d), tn_mul(rate(d), tn_clamp_min(x, tn_int(0))));
}

static tn_tensor *gamma_mean(const struct distribution *d) {
    return tn_div(concentration(d), rate(d));
}

static tn_tensor *gamma_mode(const struct distribution *d) {
    return tn_div(tn_clamp_min(plus(concentration(d), -1), tn_int(0)), rate(d));
}

static tn_tensor *gamma_variance(const struct distribution *d) {
    return tn_div(gamma_mean(d), rate(d));
}

static tn_tensor *gamma_entropy(const struct distribution *d) {
    tn_tensor *a = concentration(d);
    return tn_sub(tn_addcmul(tn_add(a, tn_lgamma(a)), one_minus(a), tn_digamma(a)), tn_log(rate(d)));
}

static tn_tensor *gamma_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *a = concentration(p), *b = concentration(q), *ratio = tn_div(rate(q), rate(p));
    tn_tensor *shapes = tn_addcmul(tn_sub(tn_lgamma(b), tn_lgamma(a)), tn_sub(a, b), tn_digamma(a));
    return tn_add(shapes, tn_sub(tn_mul(a, plus(ratio, -1)), tn_mul(b, tn_log(ratio))));
}

const struct family gamma_family = {
    .name = "gamma_distribution",
    .needs_float64 = true,
    .reparameterised = true,
    .support = &not_negative_number,
    .draw = gamma_sample,
    .log_prob = gamma_log_prob,
    .cdf = gamma_cdf,
    .statistics = {gamma_mean, gamma_mode, gamma_variance, gamma_entropy},
    .kl = gamma_kl,
};

tn_distribution *tn_gamma_distribution(tn_tensor *concentration, tn_tensor *rate) {
    return FROM_PARAMETERS(gamma_family, {"concentration", concentration, &positive_number, 0},
                           {"rate", rate, &positive_number, 0});
}

/* ---- Dirichlet. The statistics take a tensor of concentrations, so that they serve the beta too. ---- */

static tn_tensor *total_of(tn_tensor *a) {
    return tn_sum_dim(a, TN_DIMS(-1), true);
}

static tn_tensor *log_beta_of(tn_tensor *a) {
    return tn_sub(sum_last(tn_lgamma(a), 1), tn_lgamma(sum_last(a, 1)));
}

static tn_tensor *mean_logs_of(tn_tensor *a) {
    return tn_sub(tn_digamma(a), tn_digamma(total_of(a)));
}

static tn_tensor *mean_of(tn_tensor *a) {
    return tn_div(a, total_of(a));
}

/* If every concentration is below 1, each corner is a mode, and this gives the first. */
static tn_tensor *mode_of(tn_tensor *a) {
    tn_tensor *at_corners = tn_all_dim(tn_lt(a, tn_int(1)), TN_DIMS(-1), true);
    tn_tensor *first = tn_select(tn_eye(1, tn_size(a, -1), tn_tensor_dtype(a), tn_tensor_device(a)), 0, 0);
    return mean_of(tn_where(at_corners, first, tn_clamp_min(plus(a, -1), tn_int(0))));
}

static tn_tensor *variance_of(tn_tensor *a) {
    tn_tensor *total = total_of(a);
    return tn_div(tn_mul(mean_of(a), tn_div(tn_sub(total, a), total)), plus(total, 1));
}

static tn_tensor *entropy_of(tn_tensor *a) {
    return tn_add(log_beta_of(a), sum_last(tn_mul(one_minus(a), mean_logs_of(a)), 1));
}

static tn_tensor *kl_of(tn_tensor *a, tn_tensor *b) {
    return tn_add(tn_sub(log_beta_of(b), log_beta_of(a)), sum_last(tn_mul(tn_sub(a, b), mean_logs_of(a)), 1));
}

static void dirichlet_prepare(struct distribution *d) {
    d->event = shape_tail(tn_shape(d->parameters[0].tensor), 1);
}

static tn_tensor *is_on_simplex(const struct distribution *d, tn_tensor *x) {
    return lies_on_simplex(x, d->placement.dtype);
}

static tn_tensor *dirichlet_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    tn_tensor *logs = log_gamma_draws(d, concentration(d), shape_join(shape, d->event, d->family->name), generator);
    return kept_below_one(d, tn_softmax(logs, -1));
}

static tn_tensor *dirichlet_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *a = concentration(d);
    return tn_sub(sum_last(tn_xlogy(plus(a, -1), x), 1), log_beta_of(a));
}

static tn_tensor *dirichlet_mean(const struct distribution *d) {
    return mean_of(concentration(d));
}

static tn_tensor *dirichlet_mode(const struct distribution *d) {
    return mode_of(concentration(d));
}

static tn_tensor *dirichlet_variance(const struct distribution *d) {
    return variance_of(concentration(d));
}

static tn_tensor *dirichlet_entropy(const struct distribution *d) {
    return entropy_of(concentration(d));
}

static tn_tensor *dirichlet_kl(const struct distribution *p, const struct distribution *q) {
    return kl_of(concentration(p), concentration(q));
}

static const struct family dirichlet_family = {
    .name = "dirichlet_distribution",
    .needs_float64 = true,
    .reparameterised = true,
    .support = &(const struct constraint){"vectors that sum to 1, with no negative element", is_on_simplex},
    .prepare = dirichlet_prepare,
    .draw = dirichlet_draw,
    .log_prob = dirichlet_log_prob,
    .statistics = {dirichlet_mean, dirichlet_mode, dirichlet_variance, dirichlet_entropy},
    .kl = dirichlet_kl,
};

tn_distribution *tn_dirichlet_distribution(tn_tensor *concentration) {
    return FROM_PARAMETERS(dirichlet_family, {"concentration", concentration, &positive_number, 1});
}

/* ---- Beta: the first element of a Dirichlet of two ---- */

static tn_tensor *pairs(const struct distribution *d) {
    return tn_stack(tn_broadcast_tensors(TN_LIST(parameter(d, 0), parameter(d, 1))), -1);
}

static tn_tensor *beta_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    tn_tensor *first = log_gamma_draws(d, parameter(d, 0), shape, generator);
    tn_tensor *second = log_gamma_draws(d, parameter(d, 1), shape, generator);
    return kept_below_one(d, tn_sigmoid(tn_sub(first, second)));
}

static tn_tensor *beta_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *ones = tn_xlogy(plus(parameter(d, 0), -1), x);
    tn_tensor *zeros = tn_special_xlog1py(plus(parameter(d, 1), -1), tn_neg(x));
    return tn_sub(tn_add(ones, zeros), log_beta_of(pairs(d)));
}

static tn_tensor *beta_mean(const struct distribution *d) {
    return tn_select(mean_of(pairs(d)), -1, 0);
}

static tn_tensor *beta_mode(const struct distribution *d) {
    return tn_select(mode_of(pairs(d)), -1, 0);
}

static tn_tensor *beta_variance(const struct distribution *d) {
    return tn_select(variance_of(pairs(d)), -1, 0);
}

static tn_tensor *beta_entropy(const struct distribution *d) {
    return entropy_of(pairs(d));
}

static tn_tensor *beta_kl(const struct distribution *p, const struct distribution *q) {
    return kl_of(pairs(p), pairs(q));
}

const struct family beta_family = {
    .name = "beta_distribution",
    .needs_float64 = true,
    .reparameterised = true,
    .support = &unit_interval,
    .draw = beta_draw,
    .log_prob = beta_log_prob,
    .statistics = {beta_mean, beta_mode, beta_variance, beta_entropy},
    .kl = beta_kl,
};

tn_distribution *tn_beta_distribution(tn_tensor *concentration1, tn_tensor *concentration0) {
    return FROM_PARAMETERS(beta_family, {"concentration1", concentration1, &positive_number, 0},
                           {"concentration0", concentration0, &positive_number, 0});
}

/* ---- Student's t ---- */

static tn_tensor *df(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *loc(const struct distribution *d) {
    return parameter(d, 1);
}

static tn_tensor *scale(const struct distribution *d) {
    return parameter(d, 2);
}

static tn_tensor *student_t_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    tn_tensor *half = times(df(d), 0.5), *precision = tn_div(standard_gamma(half, shape, generator), half);
    return tn_addcmul(loc(d), scale(d), tn_div(normal_noise(d, shape, generator), tn_sqrt(precision)));
}

/* The logarithm of 1 over the density at the mode. */
static tn_tensor *student_t_log_width(const struct distribution *d) {
    tn_tensor *half = times(df(d), 0.5), *gammas = tn_sub(tn_lgamma(half), tn_lgamma(plus(half, 0.5)));
    return tn_add(tn_add(gammas, times(tn_log(times(df(d), M_PI)), 0.5)), tn_log(scale(d)));
}

static tn_tensor *student_t_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *z = tn_div(tn_sub(x, loc(d)), scale(d)), *exponent = times(plus(df(d), 1), -0.5);
    return tn_sub(tn_mul(exponent, tn_log1p(tn_div(tn_square(z), df(d)))), student_t_log_width(d));
}

static tn_tensor *student_t_mean(const struct distribution *d) {
    return tn_where(tn_gt(df(d), tn_int(1)), loc(d), tn_float(NAN));
}

static tn_tensor *student_t_variance(const struct distribution *d) {
    tn_tensor *exists = tn_gt(df(d), tn_int(2)), *safe = tn_where(exists, df(d), tn_int(3));
    tn_tensor *otherwise = tn_where(tn_gt(df(d), tn_int(1)), constant(d, INFINITY), tn_float(NAN));
    return tn_where(exists, tn_mul(tn_square(scale(d)), tn_div(safe, plus(safe, -2))), otherwise);
}

static tn_tensor *student_t_entropy(const struct distribution *d) {
    tn_tensor *half = times(df(d), 0.5), *next = plus(half, 0.5);
    return tn_addcmul(student_t_log_width(d), next, tn_sub(tn_digamma(next), tn_digamma(half)));
}

static const struct family student_t_family = {
    .name = "student_t_distribution",
    .needs_float64 = true,
    .reparameterised = true,
    .support = &any_number,
    .draw = student_t_draw,
    .log_prob = student_t_log_prob,
    .statistics = {student_t_mean, loc, student_t_variance, student_t_entropy},
};

tn_distribution *tn_student_t_distribution(tn_tensor *df, tn_tensor *loc, tn_tensor *scale) {
    return FROM_PARAMETERS(student_t_family, {"df", df, &positive_number, 0}, {"loc", loc, &finite_number, 0},
                           {"scale", scale, &positive_number, 0});
}
