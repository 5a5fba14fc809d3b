/* KL divergences. Each family has its own against itself. Between two, KL(p || q) = -H(p) - E[log q(x)] for x from p,
   and log q is a sum of a few functions of x. So one formula for each q serves every p that knows their means. */
#include "distributions/distribution.h"

/* ---- What p knows ---- */

static tn_tensor *mean(const struct distribution *p) {
    return p->family->statistics[MEAN](p);
}

/* The ends of the support. */
static tn_tensor *lowest(const struct distribution *p) {
    return p->family == &uniform_family ? parameter(p, 0) : constant(p, 0);
}

static tn_tensor *highest(const struct distribution *p) {
    return p->family == &uniform_family ? parameter(p, 1) : constant(p, 1);
}

static tn_tensor *beta_mean_log(const struct distribution *p) {
    return tn_sub(tn_digamma(parameter(p, 0)), tn_digamma(tn_add(parameter(p, 0), parameter(p, 1))));
}

static tn_tensor *exponential_mean_log(const struct distribution *p) {
    return tn_neg(plus(tn_log(parameter(p, 0)), EULER_GAMMA));
}

static tn_tensor *gamma_mean_log(const struct distribution *p) {
    return tn_sub(tn_digamma(parameter(p, 0)), tn_log(parameter(p, 1)));
}

/* x log x, or 0 where x is not positive. */
static tn_tensor *x_log_x(tn_tensor *x) {
    tn_tensor *safe = tn_where(tn_gt(x, tn_int(0)), x, tn_int(1));
    return tn_mul(safe, tn_log(safe));
}

static tn_tensor *mean_log_between(tn_tensor *low, tn_tensor *high) {
    return plus(tn_div(tn_sub(x_log_x(high), x_log_x(low)), tn_sub(high, low)), -1);
}

static tn_tensor *uniform_mean_log(const struct distribution *p) {
    return mean_log_between(lowest(p), highest(p));
}

static tn_tensor *exponential_log_laplace(const struct distribution *p, tn_tensor *s) {
    return tn_neg(tn_log1p(tn_div(s, parameter(p, 0))));
}

static tn_tensor *gamma_log_laplace(const struct distribution *p, tn_tensor *s) {
    return tn_neg(tn_mul(parameter(p, 0), tn_log1p(tn_div(s, parameter(p, 1)))));
}

static tn_tensor *normal_log_laplace(const struct distribution *p, tn_tensor *s) {
    return tn_sub(times(tn_square(tn_mul(s, parameter(p, 1))), 0.5), tn_mul(s, parameter(p, 0)));
}

static tn_tensor *uniform_log_laplace(const struct distribution *p, tn_tensor *s) {
    tn_tensor *drop = tn_mul(s, tn_sub(lowest(p), highest(p)));
    return tn_sub(tn_log(tn_div(tn_expm1(drop), drop)), tn_mul(s, lowest(p)));
}

static const struct source {
    const struct family *family;
    bool has_lowest, has_highest;
    tn_tensor *(*mean_log)(const struct distribution *p);                  /* E[log x], if it has a lowest value */
    tn_tensor *(*log_laplace)(const struct distribution *p, tn_tensor *s); /* log E[exp(-s x)], or NULL */
} sources[] = {
    {&beta_family, true, true, beta_mean_log, NULL},
    {&exponential_family, true, false, exponential_mean_log, exponential_log_laplace},
    {&gamma_family, true, false, gamma_mean_log, gamma_log_laplace},
    {&gumbel_family, false, false, NULL, NULL},
    {&laplace_family, false, false, NULL, NULL},
    {&normal_family, false, false, NULL, normal_log_laplace},
    {&uniform_family, true, true, uniform_mean_log, uniform_log_laplace},
};

/* ---- Cross-entropies, -E[log q(x)]. They are infinite where p leaves the support of q. ---- */

static tn_tensor *unless_outside(tn_tensor *outside, tn_tensor *cross_entropy) {
    return tn_where(outside, tn_float(INFINITY), cross_entropy);
}

static tn_tensor *against_normal(const struct distribution *p, const struct distribution *q) {
    tn_tensor *square = tn_add(p->family->statistics[VARIANCE](p), tn_square(tn_sub(mean(p), parameter(q, 0))));
    return tn_add(times(tn_div(square, tn_square(parameter(q, 1))), 0.5),
                  plus(tn_log(parameter(q, 1)), LOG_TWO_PI / 2));
}

static tn_tensor *against_gamma(const struct source *source, const struct distribution *p, tn_tensor *concentration,
                                tn_tensor *rate) {
    if (!source->has_lowest)
        return constant(p, INFINITY);
    tn_tensor *log_normalizer = tn_sub(tn_lgamma(concentration), tn_mul(concentration, tn_log(rate)));
    tn_tensor *mean_energy = tn_addcmul(tn_mul(rate, mean(p)), one_minus(concentration), source->mean_log(p));
    return unless_outside(tn_lt(lowest(p), tn_int(0)), tn_add(log_normalizer, mean_energy));
}

/* Of the other sources, only the uniform is bounded. */
static tn_tensor *against_beta(const struct distribution *p, const struct distribution *q) {
    if (p->family != &uniform_family)
        return constant(p, INFINITY);
    tn_tensor *a = parameter(q, 0), *b = parameter(q, 1), *low = lowest(p), *high = highest(p);
    tn_tensor *log_beta = tn_sub(tn_add(tn_lgamma(a), tn_lgamma(b)), tn_lgamma(tn_add(a, b)));
    tn_tensor *ones = tn_mul(one_minus(a), mean_log_between(low, high));
    tn_tensor *zeros = tn_mul(one_minus(b), mean_log_between(one_minus(high), one_minus(low)));
    return unless_outside(tn_logical_or(tn_lt(low, tn_int(0)), tn_gt(high, tn_int(1))),
                          tn_add(log_beta, tn_add(ones, zeros)));
}

static tn_tensor *against_uniform(const struct source *source, const struct distribution *p,
                                  const struct distribution *q) {
    if (!source->has_highest)
        return constant(p, INFINITY);
    return unless_outside(tn_logical_or(tn_lt(lowest(p), lowest(q)), tn_gt(highest(p), highest(q))),
                          q->family->statistics[ENTROPY](q));
}

static tn_tensor *against_gumbel(const struct source *source, const struct distribution *p,
                                 const struct distribution *q) {
    tn_tensor *loc = parameter(q, 0), *scale = parameter(q, 1), *s = tn_reciprocal(scale);
    tn_tensor *tail = tn_exp(tn_addcmul(source->log_laplace(p, s), s, loc));
    return tn_add(tn_addcmul(tail, s, tn_sub(mean(p), loc)), tn_log(scale));
}

static tn_tensor *normal_against_laplace(const struct distribution *p, const struct distribution *q) {
    tn_tensor *spread = times(parameter(p, 1), M_SQRT2), *z = tn_div(tn_sub(mean(p), parameter(q, 0)), spread);
    tn_tensor *distance = tn_mul(spread, tn_addcmul(times(tn_exp(tn_neg(tn_square(z))), M_2_SQRTPI / 2), z, tn_erf(z)));
    return tn_add(tn_div(distance, parameter(q, 1)), plus(tn_log(parameter(q, 1)), M_LN2));
}

/* NULL, with no error, for a pair that has no formula. */
static tn_tensor *cross_entropy(const struct distribution *p, const struct distribution *q) {
    const struct source *source = NULL;
    for (size_t i = 0; i < sizeof sources / sizeof sources[0]; i++)
        source = sources[i].family == p->family ? &sources[i] : source;
    if (!source)
        return NULL;
    if (q->family == &normal_family)
        return against_normal(p, q);
    if (q->family == &exponential_family)
        return against_gamma(source, p, constant(q, 1), parameter(q, 0));
    if (q->family == &gamma_family)
        return against_gamma(source, p, parameter(q, 0), parameter(q, 1));
    if (q->family == &beta_family)
        return against_beta(p, q);
    if (q->family == &uniform_family)
        return against_uniform(source, p, q);
    if (q->family == &gumbel_family && source->log_laplace)
        return against_gumbel(source, p, q);
    return q->family == &laplace_family && p->family == &normal_family ? normal_against_laplace(p, q) : NULL;
}

/* ---- Choosing ---- */

static tn_tensor *divergence(const struct distribution *p, const struct distribution *q) {
    if (p->family == q->family)
        return p->family->kl ? p->family->kl(p, q) : NULL;
    if (p->family == &bernoulli_family && q->family == &poisson_family)
        return bernoulli_poisson_kl(p, q);
    if (p->family == &poisson_family && (q->family == &bernoulli_family || q->family == &binomial_family))
        return poisson_bounded_kl(p, q);
    tn_tensor *cross = cross_entropy(p, q);
    return cross ? tn_sub(cross, p->family->statistics[ENTROPY](p)) : NULL;
}

tn_tensor *instance_kl(const struct distribution *p, const struct distribution *q) {
    if (!tn_dims_equal(p->event, q->event))
        tn_error_set(TN_ERROR_SHAPE, "kl_divergence: the event shapes %s and %s differ", tn_dims_text(p->event).text,
                     tn_dims_text(q->event).text);
    tn_dims shape = shape_broadcast(p->batch, q->batch, "kl_divergence");
    if (tn_error())
        return NULL;
    struct distribution first = *p, second = *q;
    first.working = second.working = tn_promote_types(p->working, q->working);
    tn_tensor *found = divergence(&first, &second);
    if (!found)
        tn_error_set(TN_ERROR_UNSUPPORTED, "kl_divergence: there is no formula for this %s against this %s",
                     p->family->name, q->family->name);
    return tn_expand(found, shape);
}

tn_tensor *tn_kl_divergence(tn_distribution *p, tn_distribution *q) {
    const struct distribution *first = distribution_use(p, "kl_divergence");
    const struct distribution *second = distribution_use(q, "kl_divergence");
    if (!first || !second)
        return NULL;
    struct placement placement = first->placement;
    if (!placement_merge(&placement, second->placement, "kl_divergence"))
        return NULL;
    struct distribution ours = distribution_instance(first, placement, TN_FLOAT32);
    struct distribution theirs = distribution_instance(second, placement, TN_FLOAT32);
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, tn_to_dtype(instance_kl(&ours, &theirs), ours.placement.dtype));
}
