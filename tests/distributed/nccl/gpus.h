/* Running ranks on GPUs, one each. Run the program through with-gpu. */
#ifndef TESTS_DISTRIBUTED_NCCL_GPUS_H
#define TESTS_DISTRIBUTED_NCCL_GPUS_H

#include "distributed/group/cases.h"

/* The number of GPUs, up to MAX_TEST_RANKS. */
int gpu_count(void);
/* As test_on_job, but with fewer GPUs than ranks it says so, and passes. */
const char *test_on_gpus(test_job job, const char *(*body)(tn_process_group *world, void *data), void *data);

/* ---- In a rank ---- */

tn_device own_gpu(tn_process_group *world);
bool is_emulated(void);
/* Holds the stream's later work back for a while, as the emulator always does. */
void hold_back(tn_stream *stream);

#endif
