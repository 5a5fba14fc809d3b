/* A small convolutional network with dropout, AdamW and a schedule, and a task that it can learn. */
#ifndef TESTS_CUDA_TRAINER_H
#define TESTS_CUDA_TRAINER_H

#include "cuda/gpu.h"

struct trainer {
    tn_module *model;
    tn_optimizer *optimizer;
    tn_scheduler *scheduler;
    tn_tensor *images, *labels;
};

/* Every trainer starts from the same weights and the same state of the default generator. */
struct trainer trainer_new(tn_device device, tn_dtype dtype, tn_memory_format format);
/* Writes batch number `step` into the images and the labels. */
void trainer_load(const struct trainer *trainer, int step);
/* Forward, backward and the optimizer's step, without the scheduler's. Gives the loss. */
tn_tensor *trainer_step(const struct trainer *trainer);
void expect_same_weights(const struct trainer *actual, const struct trainer *expected, double tolerance);

#endif
