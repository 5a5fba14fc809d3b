/* Resuming a training run from a file that has loaded as safetensors. */
#ifndef TESTS_FUZZ_CHECKPOINTS_H
#define TESTS_FUZZ_CHECKPOINTS_H

#include "fuzz/fuzz.h"

/* Between them, the runs have every optimizer and every scheduler. */
enum { CHECKPOINT_KINDS = 16 };

void save_checkpoint(const char *path, int kind);
/* `tensors` are those of the file. */
void try_checkpoint(const char *path, tn_list *tensors);

#endif
