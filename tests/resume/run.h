/* A small training run with every kind of state. */
#ifndef TESTS_RESUME_RUN_H
#define TESTS_RESUME_RUN_H

#include "io/scratch.h"

/* Within the scratch folder. */
#define CHECKPOINT "run.safetensors"

/* An epoch has three batches, the last of them short. */
enum { RUN_ITEMS = 11, RUN_BATCH = 4, RUN_STEPS = 10 };

/* Two runs from different seeds share no weight, order or draw. `on_item` may be NULL; a worker calls it. */
tn_training_state run_new(uint64_t seed, tn_device device, int64_t workers, void (*on_item)(void));
/* Takes steps until `run->step` is `step`. */
void run_until(tn_training_state *run, int64_t step);
/* A copy of the state of every object, the step and the default generator. */
tn_list *run_snapshot(const tn_training_state *run);
/* That two lists have the same names and the same bits. */
void expect_same_bits(tn_list *actual, tn_list *expected);

#endif
