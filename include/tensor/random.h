/* Random numbers, from counter-based Philox generators.

   A generator serves every device, and a seed gives the same integers on each and for any number of threads. They are
   not the numbers that PyTorch draws. A NULL generator means the default one, whose seed starts as 0. Threads may
   share a generator. */
#ifndef TENSOR_RANDOM_H
#define TENSOR_RANDOM_H

#include <tensor/base.h>

/* Restarts the default generator. */
TN_API tn_status tn_seed(uint64_t seed);
TN_API tn_generator *tn_default_generator(void);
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

/* To draw from a generator of your own, fill a tensor with one of these. */
TN_API tn_status tn_uniform_(tn_tensor *self, double from, double to, tn_generator *generator);
TN_API tn_status tn_normal_(tn_tensor *self, double mean, double std, tn_generator *generator);
/* Whole numbers in [from, to), which the dtype must hold exactly. */
TN_API tn_status tn_random_(tn_tensor *self, int64_t from, int64_t to, tn_generator *generator);
/* 1 with probability p, and otherwise 0. */
TN_API tn_status tn_bernoulli_(tn_tensor *self, double p, tn_generator *generator);

#endif
