/* Probability distributions, as in torch.distributions.

       tn_distribution *posterior = tn_normal_distribution(mean, tn_exp(log_scale));
       tn_tensor *z = tn_distribution_rsample(posterior, TN_NO_DIMS, NULL);
       tn_tensor *kl = tn_kl_divergence(posterior, tn_normal_distribution(tn_float(0), tn_float(1)));

   One handle is a batch of distributions. Its parameters broadcast to the batch shape, one draw from one of them has
   the event shape, and samples have the shape [sample..., batch..., event...]. Results are differentiable in the
   parameters and the values, and may be broadcast views, so clone one before you write to it.

   Parameters are real or integer tensors, or numbers. The dtype is that to which the real tensors promote, or float32
   if there are none. Numbers and 0-d CPU tensors go with tensors on any device, so the prior above suits any posterior.

   A distribution keeps references to its parameters. It never changes, and threads may share it. Making one checks the
   parameters, which must be finite unless they are logits. A bad one is a TN_ERROR_ARGUMENT. No check reads a value
   back: on a GPU, the next call that waits for the device reports it. */
#ifndef TENSOR_DISTRIBUTIONS_H
#define TENSOR_DISTRIBUTIONS_H

#include <tensor/bijectors.h>

typedef struct tn_distribution tn_distribution;

/* ---- On the real line. Every scale, rate, concentration and `df` is positive. ---- */

TN_API tn_distribution *tn_normal_distribution(tn_tensor *loc, tn_tensor *scale);
/* `loc` and `scale` are those of the logarithm. */
TN_API tn_distribution *tn_log_normal_distribution(tn_tensor *loc, tn_tensor *scale);
TN_API tn_distribution *tn_laplace_distribution(tn_tensor *loc, tn_tensor *scale);
TN_API tn_distribution *tn_cauchy_distribution(tn_tensor *loc, tn_tensor *scale);
TN_API tn_distribution *tn_gumbel_distribution(tn_tensor *loc, tn_tensor *scale);
TN_API tn_distribution *tn_student_t_distribution(tn_tensor *df, tn_tensor *loc, tn_tensor *scale);
/* On [low, high), for low < high. */
TN_API tn_distribution *tn_uniform_distribution(tn_tensor *low, tn_tensor *high);
TN_API tn_distribution *tn_exponential_distribution(tn_tensor *rate);
TN_API tn_distribution *tn_gamma_distribution(tn_tensor *concentration, tn_tensor *rate);
/* The density goes as x^(concentration1 - 1) (1 - x)^(concentration0 - 1). */
TN_API tn_distribution *tn_beta_distribution(tn_tensor *concentration1, tn_tensor *concentration0);
/* Of angles. Samples lie from -pi to pi, and the mean and the variance are the circular ones. */
TN_API tn_distribution *tn_von_mises_distribution(tn_tensor *loc, tn_tensor *concentration);

/* ---- Of vectors, along the last dimension ---- */

TN_API tn_distribution *tn_dirichlet_distribution(tn_tensor *concentration);
/* The matrix is symmetric and positive definite. It is factored here, so later writes to it have no effect. */
TN_API tn_distribution *tn_multivariate_normal_distribution(tn_tensor *loc, tn_tensor *covariance_matrix);
TN_API tn_distribution *tn_multivariate_normal_distribution_from_precision(tn_tensor *loc, tn_tensor *precision_matrix);
/* The covariance's Cholesky factor: lower triangular, with a positive diagonal. Its upper part gets no gradient. */
TN_API tn_distribution *tn_multivariate_normal_distribution_from_scale_tril(tn_tensor *loc, tn_tensor *scale_tril);

/* ---- Of whole numbers ----

   Samples are real, except for the categorical's, which are int64. Probabilities of exactly 0 and 1 are taken at their
   word, as infinite logits are: an impossible value has a log-probability of -inf. Where a sigmoid or a softmax could
   round to 0 or 1, pass the logits. */

TN_API tn_distribution *tn_bernoulli_distribution(tn_tensor *probs);
TN_API tn_distribution *tn_bernoulli_distribution_from_logits(tn_tensor *logits);
TN_API tn_distribution *tn_binomial_distribution(tn_tensor *total_count, tn_tensor *probs);
TN_API tn_distribution *tn_binomial_distribution_from_logits(tn_tensor *total_count, tn_tensor *logits);
/* Of indices into the last dimension, along which neither form needs to be normalised. */
TN_API tn_distribution *tn_categorical_distribution(tn_tensor *probs);
TN_API tn_distribution *tn_categorical_distribution_from_logits(tn_tensor *logits);
/* The rate may be 0. */
TN_API tn_distribution *tn_poisson_distribution(tn_tensor *rate);

/* ---- Distributions from others. They nest up to 32 deep. ---- */

/* Makes the last `batch_dims` dimensions of the batch part of the event, so that log-probabilities sum over them. */
TN_API tn_distribution *tn_independent_distribution(tn_distribution *base, int64_t batch_dims);
/* PyTorch's MixtureSameFamily: a categorical picks along the last dimension of the components' batch. */
TN_API tn_distribution *tn_mixture_distribution(tn_distribution *categorical, tn_distribution *components);
/* The distribution of bijector(x), for x from `base`. If the bijector's events have more dimensions than those of
   `base`, they take them from its batch. It has no moments or entropy. */
TN_API tn_distribution *tn_transformed_distribution(tn_distribution *base, tn_bijector *bijector);
/* The same distribution with a batch shape that its own broadcasts to. Each item is sampled independently. */
TN_API tn_distribution *tn_distribution_expand(tn_distribution *distribution, tn_dims batch_shape);

/* ---- Inspecting ---- */

TN_API tn_dims tn_distribution_batch_shape(tn_distribution *distribution);
TN_API tn_dims tn_distribution_event_shape(tn_distribution *distribution);
TN_API bool tn_distribution_has_rsample(tn_distribution *distribution);
/* A parameter by its name above, for each item of the batch. Any of a family's constructors can give the name: one made
   from "logits" has "probs", and the reverse. Those of a categorical come normalised. */
TN_API tn_tensor *tn_distribution_parameter(tn_distribution *distribution, const char *name);

/* ---- Sampling. A NULL generator means the default one. ---- */

/* The result has no gradient. */
TN_API tn_tensor *tn_distribution_sample(tn_distribution *distribution, tn_dims sample_shape, tn_generator *generator);
/* The same draws, as a differentiable function of the parameters. It is a TN_ERROR_UNSUPPORTED for whole numbers, von
   Mises and mixtures. Gamma, beta, Dirichlet and t draws have only first derivatives in their shape parameters. */
TN_API tn_tensor *tn_distribution_rsample(tn_distribution *distribution, tn_dims sample_shape, tn_generator *generator);
/* Also their log-probabilities. No bijector is inverted, so they stay accurate where one saturates, as tanh does. */
TN_API tn_status tn_distribution_rsample_and_log_prob(tn_distribution *distribution, tn_dims sample_shape,
                                                      tn_generator *generator, tn_tensor **samples,
                                                      tn_tensor **log_prob);

/* ---- Functions of a value, which ends with the event shape, and broadcasts with the batch before that ---- */

/* The logarithm of the density, or of the chance. A value outside the support is an error, as a bad parameter is. */
TN_API tn_tensor *tn_distribution_log_prob(tn_distribution *distribution, tn_tensor *value);
/* For the normal, log-normal, Laplace, Cauchy, Gumbel, uniform and exponential, and for transformed ones. The gamma,
   and mixtures, have only the first; the gamma's has no derivative in the concentration. Others give
   TN_ERROR_UNSUPPORTED. */
TN_API tn_tensor *tn_distribution_cdf(tn_distribution *distribution, tn_tensor *value);
TN_API tn_tensor *tn_distribution_icdf(tn_distribution *distribution, tn_tensor *probability);

/* ---- Statistics ----

   A moment that does not exist is NaN, or inf if it diverges. Mixtures have only the mean and the variance. */

TN_API tn_tensor *tn_distribution_mean(tn_distribution *distribution);
TN_API tn_tensor *tn_distribution_mode(tn_distribution *distribution);
/* Of each element of the event. */
TN_API tn_tensor *tn_distribution_variance(tn_distribution *distribution);
TN_API tn_tensor *tn_distribution_stddev(tn_distribution *distribution);
/* In nats. For the binomial and the Poisson it is a sum over 128 counts, which takes that many times the memory. */
TN_API tn_tensor *tn_distribution_entropy(tn_distribution *distribution);

/* KL(p || q), in closed form. The batches broadcast, and the events have one shape. The pairs are:
     - two of one family, except t and mixtures; binomials need p's count to be at least q's;
     - two independent ones, or two that are transformed by the same bijector, if their bases are such a pair;
     - a beta, exponential, gamma, Gumbel, Laplace, normal or uniform, against a beta, exponential, gamma, normal or
       uniform;
     - an exponential, gamma, normal or uniform against a Gumbel, and a normal against a Laplace;
     - a Bernoulli against a Poisson, and a Poisson against a Bernoulli or a binomial.
   Any other is a TN_ERROR_UNSUPPORTED. */
TN_API tn_tensor *tn_kl_divergence(tn_distribution *p, tn_distribution *q);

/* Turns the checks of parameters and values on or off, for the whole process. They start on, and cost a few passes over
   each tensor. Without them a formula is applied as it stands, as in scoring grey pixels under a Bernoulli. */
TN_API void tn_set_distribution_validation_enabled(bool enabled);
TN_API bool tn_is_distribution_validation_enabled(void);

#endif
