/* A tiny training run with every kind of state, for the scenarios to share. */
#ifndef TESTS_FAULTS_TRAINER_H
#define TESTS_FAULTS_TRAINER_H

#include "faults/sweep.h"
#include "support/test.h"

enum { SAMPLES = 6, BATCH = 2, CLASSES = 2 };

/* The run that the following functions act on. */
extern tn_training_state training;

/* The model maps a batch of `inputs`, which has SAMPLES rows, to logits. */
void training_begin(tn_module *model, tn_tensor *inputs);
/* The same for a linear layer and a batch norm. */
void training_begin_small(void);

/* The stages of a step, in order. */
bool take_batch(void);
bool find_gradients(void);
bool unscale_gradients(void);
bool clip_gradients(void);
bool step_optimizer(void);
bool update_scale(void);
bool step_scheduler(void);
bool update_average(void);
/* All of them. */
void take_step(void);

/* Puts back what a failed find_gradients may have changed: the buffers, and the random state. */
void restore_forward_state(void);

/* All state but that, and the gradients. */
void note_training(void);
void note_forward_state(void);
void note_gradients(tn_list *parameters);
/* Without the blank state that a failed first step may leave, which acts as none does. */
void note_optimizer(tn_optimizer *optimizer);

/* Attention over [batch, steps, 4], and an LSTM's last output over the same. Both keep 4 features. */
tn_module *self_attention(void);
tn_module *last_of_lstm(void);
/* For images of [1, 4, 4]. */
tn_module *small_cnn(void);
tn_tensor *random_floats(tn_dims shape);

#endif
