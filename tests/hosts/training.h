/* A small training run, as the load that the tests of hosts put on the library. */
#ifndef TESTS_HOSTS_TRAINING_H
#define TESTS_HOSTS_TRAINING_H

#include "support/test.h"

enum { FEATURES = 16, CLASSES = 4, BATCH_SIZE = 8, STEPS_IN_EPOCH = 25 };

/* It has a convolution, batch norm and dropout, and takes [batch, FEATURES]. */
tn_module *classifier_new(void);
tn_tensor *random_inputs(int64_t rows);
/* A classifier, AdamW, a scheduler and a shuffling loader, all in the innermost scope. The default generator decides
   everything about it. */
tn_training_state training_new(int workers);
/* Gives the last loss. */
double train(tn_training_state *run, int steps);
/* All of the model's tensors, as one vector. */
tn_tensor *weights_of(tn_module *model);

/* Saves the run and its model in three formats, under names that start with `stem`, and loads and checks each. */
const char *save_and_load(tn_training_state *run, const char *stem);
/* Calls kernels that plan, cache or borrow from other libraries, in a way that `variant` chooses, and checks each. */
const char *use_kernels(int variant);

#endif
