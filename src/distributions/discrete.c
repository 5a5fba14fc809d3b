/* Distributions of whole numbers. A chance of 0 is allowed, so the formulas keep 0 * inf out of values and gradients.
 */
#include "distributions/distribution.h"

/* At 0 it is -inf with no slope. */
static tn_tensor *log_chance(tn_tensor *chance) {
    tn_tensor *never = tn_eq(chance, tn_int(0));
    return tn_where(never, tn_float(-INFINITY), tn_log(tn_where(never, tn_int(1), chance)));
}

/* The same for 1 - chance. */
static tn_tensor *log_complement(tn_tensor *chance) {
    tn_tensor *always = tn_eq(chance, tn_int(1));
    return tn_where(always, tn_float(-INFINITY), tn_log1p(tn_neg(tn_where(always, tn_int(0), chance))));
}

/* weight * logarithm, where 0 * -inf is 0. An infinite product passes no gradient to the weight. */
static tn_tensor *weighted(tn_tensor *weight, tn_tensor *logarithm) {
    tn_tensor *never = tn_isneginf(logarithm), *product = tn_mul(weight, tn_where(never, tn_int(0), logarithm));
    return tn_where(tn_logical_and(never, tn_ne(weight, tn_int(0))), tn_float(-INFINITY), product);
}

/* p log(p / q), from p and both logarithms. */
static tn_tensor *relative_entropy(tn_tensor *p, tn_tensor *log_p, tn_tensor *log_q) {
    return tn_sub(weighted(p, log_p), weighted(p, log_q));
}

static tn_tensor *is_count(const struct distribution *d, tn_tensor *x) {
    return tn_logical_and(not_negative_number.holds(d, x), tn_eq(x, tn_floor(x)));
}

static const struct constraint whole_count = {"a whole number that is not negative", is_count};

/* The entropy of a count from 0 to `most`, which has no closed form. The chances lie on a smooth bell, so a sum over
   every stride-th count is exact to 1e-14 while the stride is at most a third of the deviation. Then 128 terms span at
   least ten deviations each way, whatever the parameters. */
static tn_tensor *entropy_by_sum(const struct distribution *d, tn_tensor *most) {
    enum { TERMS = 128 };
    tn_tensor *mean = tn_detach(d->family->statistics[MEAN](d));
    tn_tensor *deviation = tn_sqrt(tn_detach(d->family->statistics[VARIANCE](d)));
    tn_tensor *stride = tn_clamp_min(tn_floor(times(deviation, 1.0 / 3)), tn_int(1));
    tn_dims along = TN_DIMS(TERMS);
    for (int64_t i = tn_dim(mean); i > 0; i--)
        along = shape_join(along, TN_DIMS(1), d->family->name);
    tn_tensor *steps = tn_view(tn_arange(-TERMS / 2, TERMS / 2, 1, d->working, d->placement.device), along);
    tn_tensor *counts = tn_addcmul(tn_floor(mean), stride, steps);
    tn_tensor *possible = tn_minimum(tn_clamp_min(counts, tn_int(0)), tn_detach(most));
    tn_tensor *logs = tn_where(tn_eq(counts, possible), d->family->log_prob(d, possible), tn_float(-INFINITY));
    logs = tn_log_softmax(logs, 0);
    return tn_sub(tn_log(stride), tn_sum_dim(weighted(tn_exp(logs), logs), TN_DIMS(0), false));
}

/* ---- Bernoulli. The binomial shares these formulas, and has its count before its odds. ---- */

static int odds_index(const struct distribution *d) {
    return d->family == &binomial_family;
}

static bool has_logits(const struct distribution *d) {
    return was_given(d, odds_index(d), "logits");
}

static tn_tensor *success(const struct distribution *d) {
    tn_tensor *given = parameter(d, odds_index(d));
    return has_logits(d) ? tn_sigmoid(given) : given;
}

static tn_tensor *failure(const struct distribution *d) {
    tn_tensor *given = parameter(d, odds_index(d));
    return has_logits(d) ? tn_sigmoid(tn_neg(given)) : one_minus(given);
}

static tn_tensor *log_success(const struct distribution *d) {
    tn_tensor *given = parameter(d, odds_index(d));
    return has_logits(d) ? tn_log_sigmoid(given) : log_chance(given);
}

static tn_tensor *log_failure(const struct distribution *d) {
    tn_tensor *given = parameter(d, odds_index(d));
    return has_logits(d) ? tn_log_sigmoid(tn_neg(given)) : log_complement(given);
}

static tn_tensor *log_chance_of_trials(const struct distribution *d, tn_tensor *successes, tn_tensor *failures) {
    return tn_add(weighted(successes, log_success(d)), weighted(failures, log_failure(d)));
}

static tn_tensor *bernoulli_derived(const struct distribution *d, const char *name, int64_t *event_dim) {
    *event_dim = 0;
    if (has_logits(d))
        return strcmp(name, "probs") == 0 ? success(d) : NULL;
    return strcmp(name, "logits") == 0 ? tn_sub(log_success(d), log_failure(d)) : NULL;
}

static tn_tensor *is_bit(const struct distribution *d, tn_tensor *x) {
    (void)d;
    return tn_logical_or(tn_eq(x, tn_int(0)), tn_eq(x, tn_int(1)));
}

static tn_tensor *bernoulli_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    struct distribution wide = *d; /* float32 noise would resolve no chance below 6e-8 */
    wide.working = TN_FLOAT64;
    return tn_lt(uniform_noise(&wide, shape, generator), success(&wide));
}

static tn_tensor *bernoulli_log_prob(const struct distribution *d, tn_tensor *x) {
    return log_chance_of_trials(d, x, one_minus(x));
}

static tn_tensor *bernoulli_mode(const struct distribution *d) {
    tn_tensor *p = success(d), *half = tn_float(0.5);
    return tn_where(tn_eq(p, half), tn_float(NAN), tn_to_dtype(tn_gt(p, half), d->working));
}

static tn_tensor *bernoulli_variance(const struct distribution *d) {
    return tn_mul(success(d), failure(d));
}

static tn_tensor *bernoulli_entropy(const struct distribution *d) {
    return tn_neg(log_chance_of_trials(d, success(d), failure(d)));
}

static tn_tensor *bernoulli_kl(const struct distribution *p, const struct distribution *q) {
    return tn_add(relative_entropy(success(p), log_success(p), log_success(q)),
                  relative_entropy(failure(p), log_failure(p), log_failure(q)));
}

const struct family bernoulli_family = {
    .name = "bernoulli_distribution",
    .support = &(const struct constraint){"0 or 1", is_bit},
    .derived = bernoulli_derived,
    .draw = bernoulli_draw,
    .log_prob = bernoulli_log_prob,
    .statistics = {success, bernoulli_mode, bernoulli_variance, bernoulli_entropy},
    .kl = bernoulli_kl,
};

tn_distribution *tn_bernoulli_distribution(tn_tensor *probs) {
    return FROM_PARAMETERS(bernoulli_family, {"probs", probs, &unit_interval, 0});
}

tn_distribution *tn_bernoulli_distribution_from_logits(tn_tensor *logits) {
    return FROM_PARAMETERS(bernoulli_family, {"logits", logits, &any_number, 0});
}

/* ---- Binomial ---- */

static tn_tensor *trials(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *log_factorial(tn_tensor *count) {
    return tn_lgamma(plus(count, 1));
}

static tn_tensor *is_within_trials(const struct distribution *d, tn_tensor *x) {
    return tn_logical_and(is_count(d, x), tn_le(x, trials(d)));
}

static tn_tensor *binomial_sample(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return tn_call_tensor(tn_op_find("_binomial"),
                          TN_ARGS(tn_value_tensor(tn_expand(trials(d), shape)),
                                  tn_value_tensor(tn_expand(success(d), shape)), tn_value_generator(generator)));
}

static tn_tensor *binomial_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *n = trials(d), *failures = tn_sub(n, x);
    tn_tensor *log_ways = tn_sub(tn_sub(log_factorial(n), log_factorial(x)), log_factorial(failures));
    return tn_add(log_ways, log_chance_of_trials(d, x, failures));
}

static tn_tensor *binomial_mean(const struct distribution *d) {
    return tn_mul(trials(d), success(d));
}

static tn_tensor *binomial_mode(const struct distribution *d) {
    return tn_minimum(tn_floor(tn_mul(plus(trials(d), 1), success(d))), trials(d));
}

static tn_tensor *binomial_variance(const struct distribution *d) {
    return tn_mul(trials(d), bernoulli_variance(d));
}

static tn_tensor *binomial_entropy(const struct distribution *d) {
    return entropy_by_sum(d, trials(d));
}

/* With more trials than q, p can reach a count that q cannot, unless it never succeeds. */
static tn_tensor *binomial_kl(const struct distribution *p, const struct distribution *q) {
    require_all(tn_ge(trials(p), trials(q)), "kl_divergence", "total_count", "at least as large in p as in q");
    tn_tensor *exceeds = tn_logical_and(tn_gt(trials(p), trials(q)), tn_gt(success(p), tn_int(0)));
    return tn_where(exceeds, tn_float(INFINITY), tn_neg(weighted(trials(q), tn_neg(bernoulli_kl(p, q)))));
}

const struct family binomial_family = {
    .name = "binomial_distribution",
    .needs_float64 = true,
    .support = &(const struct constraint){"a whole number from 0 to `total_count`", is_within_trials},
    .derived = bernoulli_derived,
    .draw = binomial_sample,
    .log_prob = binomial_log_prob,
    .statistics = {binomial_mean, binomial_mode, binomial_variance, binomial_entropy},
    .kl = binomial_kl,
};

tn_distribution *tn_binomial_distribution(tn_tensor *total_count, tn_tensor *probs) {
    return FROM_PARAMETERS(binomial_family, {"total_count", total_count, &whole_count, 0},
                           {"probs", probs, &unit_interval, 0});
}

tn_distribution *tn_binomial_distribution_from_logits(tn_tensor *total_count, tn_tensor *logits) {
    return FROM_PARAMETERS(binomial_family, {"total_count", total_count, &whole_count, 0},
                           {"logits", logits, &any_number, 0});
}

/* ---- Poisson ---- */

static tn_tensor *rate(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *poisson_sample(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return draw_by_op("_poisson", rate(d), shape, generator);
}

static tn_tensor *poisson_log_prob(const struct distribution *d, tn_tensor *x) {
    return tn_sub(tn_sub(weighted(x, log_chance(rate(d))), rate(d)), log_factorial(x));
}

static tn_tensor *poisson_mode(const struct distribution *d) {
    return tn_floor(rate(d));
}

static tn_tensor *poisson_entropy(const struct distribution *d) {
    return entropy_by_sum(d, constant(d, INFINITY));
}

static tn_tensor *poisson_kl(const struct distribution *p, const struct distribution *q) {
    return tn_add(relative_entropy(rate(p), log_chance(rate(p)), log_chance(rate(q))), tn_sub(rate(q), rate(p)));
}

const struct family poisson_family = {
    .name = "poisson_distribution",
    .needs_float64 = true,
    .support = &whole_count,
    .draw = poisson_sample,
    .log_prob = poisson_log_prob,
    .statistics = {rate, poisson_mode, rate, poisson_entropy},
    .kl = poisson_kl,
};

tn_distribution *tn_poisson_distribution(tn_tensor *rate) {
    return FROM_PARAMETERS(poisson_family, {"rate", rate, &not_negative_number, 0});
}

tn_tensor *bernoulli_poisson_kl(const struct distribution *p, const struct distribution *q) {
    return tn_sub(tn_sub(rate(q), weighted(success(p), log_chance(rate(q)))), bernoulli_entropy(p));
}

/* A Poisson count is unbounded, unless its rate makes it 0. */
tn_tensor *poisson_bounded_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *at_zero = tn_neg(q->family->log_prob(q, constant(q, 0)));
    return tn_where(tn_gt(rate(p), tn_int(0)), tn_float(INFINITY), at_zero);
}

/* ---- Categorical ---- */

static int64_t category_count(const struct distribution *d) {
    return tn_size(d->parameters[0].tensor, -1);
}

tn_tensor *categorical_probs(const struct distribution *d) {
    tn_tensor *given = parameter(d, 0);
    return has_logits(d) ? tn_softmax(given, -1) : tn_div(given, tn_sum_dim(given, TN_DIMS(-1), true));
}

tn_tensor *categorical_logits(const struct distribution *d) {
    return has_logits(d) ? tn_log_softmax(parameter(d, 0), -1) : log_chance(categorical_probs(d));
}

static tn_tensor *categorical_derived(const struct distribution *d, const char *name, int64_t *event_dim) {
    *event_dim = 1;
    return strcmp(name, "probs") == 0    ? categorical_probs(d)
           : strcmp(name, "logits") == 0 ? categorical_logits(d)
                                         : NULL;
}

static tn_tensor *are_weights(const struct distribution *d, tn_tensor *weights) {
    return tn_logical_and(tn_ge(tn_amin(weights, TN_DIMS(-1), false), tn_int(0)),
                          positive_number.holds(d, sum_last(weights, 1)));
}

static tn_tensor *are_logits(const struct distribution *d, tn_tensor *logits) {
    return finite_number.holds(d, tn_amax(logits, TN_DIMS(-1), false));
}

/* A bad value gives some good index, so that the check of values is the one to report it. */
static tn_tensor *nearest_index(const struct distribution *d, tn_tensor *x) {
    return tn_clamp(tn_to_dtype(x, TN_INT64), tn_int(0), tn_int(category_count(d) - 1));
}

static tn_tensor *is_index(const struct distribution *d, tn_tensor *x) {
    return tn_eq(nearest_index(d, x), x);
}

static tn_tensor *categorical_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    int64_t count = category_count(d), total = tn_numel(tn_empty(shape, TN_INT64, tn_meta()));
    if (total <= 0)
        return tn_empty(shape, TN_INT64, d->placement.device);
    tn_tensor *probs = tn_expand(categorical_probs(d), shape_join(d->batch, TN_DIMS(count), d->family->name));
    tn_tensor *rows = tn_reshape(probs, TN_DIMS(-1, count));
    return tn_reshape(tn_contiguous(tn_t(tn_multinomial(rows, total / tn_size(rows, 0), true, generator))), shape);
}

static tn_tensor *categorical_log_prob(const struct distribution *d, tn_tensor *x) {
    tn_tensor *logits = categorical_logits(d);
    /* The logits are indexed flat, so that their gradient needs no row for each value. */
    tn_tensor *starts = tn_arange(0, tn_numel(logits), category_count(d), TN_INT64, d->placement.device);
    starts = tn_view(starts, shape_head(tn_shape(logits), tn_dim(logits) - 1));
    return tn_take(logits, tn_add(starts, nearest_index(d, x)));
}

static tn_tensor *categorical_mode(const struct distribution *d) {
    return tn_argmax(parameter(d, 0), -1, false);
}

static tn_tensor *categorical_entropy(const struct distribution *d) {
    return tn_neg(sum_last(weighted(categorical_probs(d), categorical_logits(d)), 1));
}

static tn_tensor *categorical_kl(const struct distribution *p, const struct distribution *q) {
    if (category_count(p) != category_count(q))
        tn_error_set(TN_ERROR_SHAPE, "kl_divergence: p has %lld categories, but q has %lld",
                     (long long)category_count(p), (long long)category_count(q));
    return sum_last(relative_entropy(categorical_probs(p), categorical_logits(p), categorical_logits(q)), 1);
}

const struct family categorical_family = {
    .name = "categorical_distribution",
    .takes_any_dtype = true,
    .support = &(const struct constraint){"the index of a category", is_index},
    .derived = categorical_derived,
    .draw = categorical_draw,
    .log_prob = categorical_log_prob,
    .statistics = {undefined_statistic, categorical_mode, undefined_statistic, categorical_entropy},
    .kl = categorical_kl,
};

tn_distribution *tn_categorical_distribution(tn_tensor *probs) {
    static const struct constraint weights = {"finite and not negative, and not all 0 in a row", are_weights};
    return FROM_PARAMETERS(categorical_family, {"probs", probs, &weights, 1});
}

tn_distribution *tn_categorical_distribution_from_logits(tn_tensor *logits) {
    static const struct constraint finite_or_masked = {"finite or -inf, and not all -inf in a row", are_logits};
    return FROM_PARAMETERS(categorical_family, {"logits", logits, &finite_or_masked, 1});
}
