/* Models that every worker, and a test's own process, can make alike from a number. */
#ifndef TESTS_RPC_TRAINING_MODELS_H
#define TESTS_RPC_TRAINING_MODELS_H

#include "rpc/workers.h"

enum { WIDTH = 4 };

#define REQUIRE_CLOSE(actual, expected) REQUIRE_NO_PROBLEM(test_compare(actual, expected, 1e-6))

tn_tensor *seeded(int64_t seed, tn_dims shape);
/* A linear layer from WIDTH to WIDTH, and tanh. */
tn_module *block(int64_t seed);
/* Adam, with a learning rate of 0.05. */
tn_optimizer *adam(tn_list *parameters);

/* Registers "block", which takes the seed; "adam"; and what the functions below call. */
void register_models(tn_rpc *rpc, void *unused);
tn_module *remote_block(tn_rpc *rpc, const char *owner, int64_t seed);
/* Whether a remote module's gradients in the current context are those of a local one. */
const char *compare_gradients(tn_module *remote, tn_module *local);
const char *compare_states(tn_module *remote, tn_module *local);
/* The autograd contexts on all workers. */
int64_t context_total(tn_rpc *rpc);

#endif
