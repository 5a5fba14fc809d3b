/* A distribution, and the table of functions that each family fills in.

   A distribution stores its parameters as it was given them. Each call works on a copy of the struct, an *instance*,
   whose dtype and device also suit the call's other tensors. A family's functions fetch parameters in that dtype, but
   not broadcast, so that log(scale) is computed once however many values there are. They may give any shape that
   broadcasts to the right one. They run in the call's scope, and leave errors to stick. */
#ifndef DISTRIBUTIONS_DISTRIBUTION_H
#define DISTRIBUTIONS_DISTRIBUTION_H

#include "distributions/support.h"

#include <string.h>

#define EULER_GAMMA 0.57721566490153286061
#define LOG_TWO_PI 1.83787706640934548356

enum { MAX_PARAMETERS = 3 };

struct distribution;

/* What a parameter or a value must be. `holds` gives a bool for each event, or for each element of a parameter. */
struct constraint {
    const char *rule;
    tn_tensor *(*holds)(const struct distribution *d, tn_tensor *x);
};

extern const struct constraint any_number, finite_number, positive_number, not_negative_number, unit_interval;

struct parameter {
    const char *name;
    tn_tensor *tensor;
    const struct constraint *constraint;
    int64_t event_dim; /* the dimensions after the batch */
};

struct distribution {
    const struct family *family;
    tn_dims batch, event;
    struct placement placement; /* in an instance, the dtype is that of the results */
    tn_dtype working;           /* in an instance, the dtype that it computes in */
    struct parameter parameters[MAX_PARAMETERS];

    /* For one that is made of others. The batch of `base` is ours, followed by `absorbed`. */
    tn_distribution *base, *weights;
    tn_bijector *bijector;
    tn_dims absorbed;
    int depth;
};

/* The log-probability of each event, and if it was asked for, whether the event is in the support. */
struct score {
    tn_tensor *log_prob, *valid;
};

enum statistic { MEAN, MODE, VARIANCE, ENTROPY, STATISTIC_COUNT };

/* A function that a family lacks is NULL. */
struct family {
    const char *name;     /* its constructor's, without the prefix */
    bool needs_float64;   /* its formulas cancel, as differences of log-gamma functions do */
    bool takes_any_dtype; /* values reach it as they were given */
    bool reparameterised;
    const struct constraint *support;

    /* Finishes a new instance, whose parameters have been checked one by one. */
    void (*prepare)(struct distribution *d);
    /* A parameter by name, or NULL; it is asked before the stored ones. */
    tn_tensor *(*derived)(const struct distribution *d, const char *name, int64_t *event_dim);
    /* `shape` is the sample shape and the batch. The result has all of it, and the event. */
    tn_tensor *(*draw)(const struct distribution *d, tn_dims shape, tn_generator *generator);
    tn_tensor *(*log_prob)(const struct distribution *d, tn_tensor *x);
    tn_tensor *(*cdf)(const struct distribution *d, tn_tensor *x);
    tn_tensor *(*icdf)(const struct distribution *d, tn_tensor *u);
    tn_tensor *(*statistics[STATISTIC_COUNT])(const struct distribution *d);
    /* Against another of the family. */
    tn_tensor *(*kl)(const struct distribution *p, const struct distribution *q);

    /* One that is made of others may have these, in place of `log_prob` and `support`, and of `draw`. */
    struct score (*score)(const struct distribution *d, tn_tensor *x, bool checks);
    tn_tensor *(*draw_scored)(const struct distribution *d, tn_dims shape, tn_generator *generator,
                              tn_tensor **log_prob);
};

extern const struct family bernoulli_family, beta_family, binomial_family, categorical_family, exponential_family,
    gamma_family, gumbel_family, laplace_family, normal_family, poisson_family, uniform_family;

/* ---- Making them, in distribution.c ---- */

/* FROM_PARAMETERS(normal_family, {"loc", loc, &finite_number, 0}, ...) */
#define FROM_PARAMETERS(family, ...) distribution_new(&(family), (struct parameter[MAX_PARAMETERS]){__VA_ARGS__})
tn_distribution *distribution_new(const struct family *family, const struct parameter *parameters);
/* A handle to a copy, which holds references of its own. */
tn_distribution *distribution_publish(const struct distribution *d);
/* NULL, with an error, for a bad handle. The second also gives NULL while an error is pending. */
const struct distribution *distribution_inspect(tn_distribution *handle, const char *caller);
const struct distribution *distribution_use(tn_distribution *handle, const char *caller);
/* `placement` has the distribution's own merged in. It computes in `least`, or a wider dtype. */
struct distribution distribution_instance(const struct distribution *d, struct placement placement, tn_dtype least);

/* ---- Calling an instance, in methods.c and kl.c. Results have their full shape. ---- */

/* `log_prob` may be NULL. */
tn_tensor *instance_draw(const struct distribution *d, tn_dims sample_shape, tn_generator *generator,
                         tn_tensor **log_prob);
struct score instance_score(const struct distribution *d, tn_tensor *value, bool checks);
tn_tensor *instance_cdf(const struct distribution *d, tn_tensor *value);
tn_tensor *instance_icdf(const struct distribution *d, tn_tensor *probability);
tn_tensor *instance_statistic(const struct distribution *d, enum statistic which);
tn_tensor *instance_kl(const struct distribution *p, const struct distribution *q);

/* ---- For the families ---- */

static inline tn_tensor *working(const struct distribution *d, tn_tensor *tensor) {
    return placed(tensor, d->working, d->placement.device);
}

static inline tn_tensor *parameter(const struct distribution *d, int index) {
    return working(d, d->parameters[index].tensor);
}

static inline bool was_given(const struct distribution *d, int index, const char *name) {
    return strcmp(d->parameters[index].name, name) == 0;
}

static inline tn_tensor *constant(const struct distribution *d, double value) {
    return tn_full(TN_NO_DIMS, tn_float(value), d->working, d->placement.device);
}

/* A statistic that is not defined. */
tn_tensor *undefined_statistic(const struct distribution *d);
/* Standard normal, and uniform in (0, 1). */
tn_tensor *normal_noise(const struct distribution *d, tn_dims shape, tn_generator *generator);
tn_tensor *uniform_noise(const struct distribution *d, tn_dims shape, tn_generator *generator);
/* A random op with one tensor of parameters, which is broadcast to `shape`. */
tn_tensor *draw_by_op(const char *op, tn_tensor *parameters, tn_dims shape, tn_generator *generator);
/* Keeps draws from rounding to 0 in the results' dtype. */
tn_tensor *kept_positive(const struct distribution *d, tn_tensor *draws);

/* ---- From discrete.c ---- */

/* KL divergences between families; in the second, q is a Bernoulli or a binomial. */
tn_tensor *bernoulli_poisson_kl(const struct distribution *p, const struct distribution *q);
tn_tensor *poisson_bounded_kl(const struct distribution *p, const struct distribution *q);
/* The categorical's chances, and their logarithms. */
tn_tensor *categorical_probs(const struct distribution *d);
tn_tensor *categorical_logits(const struct distribution *d);

#endif
