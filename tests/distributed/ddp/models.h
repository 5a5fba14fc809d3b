/* Small float64 models and batches that are the same in every process, and comparisons with one process. */
#ifndef TESTS_DISTRIBUTED_DDP_MODELS_H
#define TESTS_DISTRIBUTED_DDP_MODELS_H

#include "distributed/group/ranks.h"

#include <tensor/distributed/comm_hooks.h>
#include <tensor/distributed/sync_batch_norm.h>

#define REQUIRE_WITHIN(actual, expected, tolerance) REQUIRE_NO_PROBLEM(test_compare(actual, expected, tolerance))

/* Two and three ranks both divide a batch evenly. */
enum { BATCH = 12, WIDTH = 8 };

/* Converts a model to float64, and returns it. */
tn_module *in_double(tn_module *model);
/* From WIDTH to WIDTH, with three linear layers: "0", "2" and "4". */
tn_module *perceptron(void);
/* The parameters "a" and "b", of [1]. Its output is input * a, plus input * b if the input is positive. */
tn_module *branches(void);
/* With a bucket for nearly each parameter. */
tn_ddp_options small_buckets(void);
tn_optimizer *momentum_sgd(tn_module *model);

/* Normal numbers that depend only on the seed. */
tn_tensor *noise(tn_dims shape, int seed);
/* This rank's equal share of the rows. */
tn_tensor *share(tn_tensor *whole, tn_process_group *group);
/* A mean over the rows. */
tn_tensor *loss_of(tn_module *model, tn_tensor *input);
void train_step(tn_module *model, tn_optimizer *optimizer, tn_tensor *input);
tn_tensor *grad_of(tn_module *model, const char *path);

/* Each gives NULL or the first problem. */
const char *compare_lists(tn_list *actual, tn_list *expected, double tolerance);
const char *compare_states(tn_module *actual, tn_module *expected, double tolerance);
const char *compare_grads(tn_module *actual, tn_module *expected, double tolerance);
/* That every rank has the same bits. */
const char *compare_replicas(tn_list *tensors, tn_process_group *group);

#endif
