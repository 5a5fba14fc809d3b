/* Random numbers, from counter-based Philox generators.

   A generator serves every device, and a seed gives the same integers on each and for any number of threads. They are
   not the numbers that PyTorch draws. Geometric, Poisson and binomial draws, and multinomial ones without replacement,
   pass through a float64 logarithm, so devices can disagree in the rare case that its last bit decides. A NULL
   generator means the default one, whose seed starts as 0. Threads may share a generator. */
#ifndef TENSOR_RANDOM_H
#define TENSOR_RANDOM_H

#include <tensor/base.h>

/* Restarts the default generator. */
TN_API tn_status tn_seed(uint64_t seed);
TN_API tn_generator *tn_default_generator(void);
/* A mode: `generator` is this context's default until the innermost scope ends. It needs an open scope. */
TN_API tn_status tn_set_default_generator(tn_generator *generator);
TN_API tn_generator *tn_generator_new(uint64_t seed);
/* The whole state is the seed, and the number of counters used so far. Either pointer may be NULL. */
TN_API tn_status tn_generator_get_state(tn_generator *generator, uint64_t *seed, uint64_t *offset);
TN_API tn_status tn_generator_set_state(tn_generator *generator, uint64_t seed, uint64_t offset);

/* Uniform in [0, 1), and standard normal. TN_DTYPE_AUTO means float32. */
TN_API tn_tensor *tn_rand(tn_dims shape, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_randn(tn_dims shape, tn_dtype dtype, tn_device device);
/* Uniform in [low, high). TN_DTYPE_AUTO means int64. */
TN_API tn_tensor *tn_randint(int64_t low, int64_t high, tn_dims shape, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_rand_like(tn_tensor *like);
TN_API tn_tensor *tn_randn_like(tn_tensor *like);
TN_API tn_tensor *tn_randint_like(tn_tensor *like, int64_t low, int64_t high);
/* The numbers from 0 to n - 1, shuffled. TN_DTYPE_AUTO means int64. */
TN_API tn_tensor *tn_randperm(int64_t n, tn_dtype dtype, tn_device device, tn_generator *generator);

/* To draw from a generator of your own, fill a tensor with one of these. */
TN_API tn_status tn_uniform_(tn_tensor *self, double from, double to, tn_generator *generator);
TN_API tn_status tn_normal_(tn_tensor *self, double mean, double std, tn_generator *generator);
/* Whole numbers in [from, to), which the dtype must hold exactly. */
TN_API tn_status tn_random_(tn_tensor *self, int64_t from, int64_t to, tn_generator *generator);
/* 1 with probability p, and otherwise 0. */
TN_API tn_status tn_bernoulli_(tn_tensor *self, double p, tn_generator *generator);
/* The same with a real tensor of probabilities, which broadcasts to `self`. */
TN_API tn_status tn_bernoulli_tensor_(tn_tensor *self, tn_tensor *p, tn_generator *generator);
/* These three take real dtypes. The exponential's mean is 1 / rate; `mean` and `std` are those of the logarithm. */
TN_API tn_status tn_exponential_(tn_tensor *self, double rate, tn_generator *generator);
TN_API tn_status tn_cauchy_(tn_tensor *self, double median, double sigma, tn_generator *generator);
TN_API tn_status tn_log_normal_(tn_tensor *self, double mean, double std, tn_generator *generator);
/* The number of trials up to the first success, whose chance p lies strictly between 0 and 1. A draw that is too
   large for an integer dtype is clamped. */
TN_API tn_status tn_geometric_(tn_tensor *self, double p, tn_generator *generator);

/* ---- Draws whose parameters are real tensors. The gradient of those is zero. A bad parameter is an error, which on a
   GPU is reported by the next call that waits for it. ---- */

/* 1 with each probability, and otherwise 0. */
TN_API tn_tensor *tn_bernoulli(tn_tensor *p, tn_generator *generator);
/* The two broadcast, and either may be a number. The dtype is that of `mean`, which may be complex, unless it is a
   number. */
TN_API tn_tensor *tn_normal(tn_tensor *mean, tn_tensor *std, tn_generator *generator);
TN_API tn_tensor *tn_poisson(tn_tensor *rates, tn_generator *generator);
/* The successes in `count` trials of chance `prob`. The two broadcast, and have one dtype. */
TN_API tn_tensor *tn_binomial(tn_tensor *count, tn_tensor *prob, tn_generator *generator);
/* Draws int64 indices from a vector of weights, or from each row of a matrix. Weights are finite and not negative, and
   need not sum to 1, but must not all be 0. Without replacement, indices come in the order drawn, and those of weight 0
   only after all others. */
TN_API tn_tensor *tn_multinomial(tn_tensor *weights, int64_t num_samples, bool replacement, tn_generator *generator);

#endif
