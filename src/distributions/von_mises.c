/* The von Mises distribution. Its density is written as exp(-k (1 - cos)) / (2 pi i0e(k)), which cannot overflow. */
#include "distributions/distribution.h"

static tn_tensor *loc(const struct distribution *d) {
    return parameter(d, 0);
}

static tn_tensor *concentration(const struct distribution *d) {
    return parameter(d, 1);
}

/* 1 - cos(x - loc), without the cancellation. */
static tn_tensor *versine(const struct distribution *d, tn_tensor *x) {
    return times(tn_square(tn_sin(times(tn_sub(x, loc(d)), 0.5))), 2);
}

static tn_tensor *log_normalizer(const struct distribution *d) {
    return plus(tn_log(tn_special_i0e(concentration(d))), LOG_TWO_PI);
}

static tn_tensor *von_mises_sample(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    tn_tensor *angles = tn_add(loc(d), draw_by_op("_von_mises", concentration(d), shape, generator));
    return tn_sub(angles, times(tn_round(times(angles, M_1_PI / 2)), 2 * M_PI));
}

static tn_tensor *von_mises_log_prob(const struct distribution *d, tn_tensor *x) {
    return tn_neg(tn_addcmul(log_normalizer(d), concentration(d), versine(d, x)));
}

/* The mean of the versine. */
static tn_tensor *von_mises_variance(const struct distribution *d) {
    return one_minus(tn_div(tn_special_i1e(concentration(d)), tn_special_i0e(concentration(d))));
}

static tn_tensor *von_mises_entropy(const struct distribution *d) {
    return tn_addcmul(log_normalizer(d), concentration(d), von_mises_variance(d));
}

static tn_tensor *von_mises_kl(const struct distribution *p, const struct distribution *q) {
    tn_tensor *variance = von_mises_variance(p);
    tn_tensor *mean_versine = tn_addcmul(variance, one_minus(variance), versine(q, loc(p)));
    return tn_sub(tn_addcmul(log_normalizer(q), concentration(q), mean_versine), von_mises_entropy(p));
}

static const struct family von_mises_family = {
    .name = "von_mises_distribution",
    .needs_float64 = true,
    .support = &finite_number,
    .draw = von_mises_sample,
    .log_prob = von_mises_log_prob,
    .statistics = {loc, loc, von_mises_variance, von_mises_entropy},
    .kl = von_mises_kl,
};

tn_distribution *tn_von_mises_distribution(tn_tensor *loc, tn_tensor *concentration) {
    return FROM_PARAMETERS(von_mises_family, {"loc", loc, &finite_number, 0},
                           {"concentration", concentration, &positive_number, 0});
}
