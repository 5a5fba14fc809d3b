/* Bodies for test_on_job that check a back end's results on a device. `data` points to a struct trial. */
#ifndef TESTS_DISTRIBUTED_GROUP_CASES_H
#define TESTS_DISTRIBUTED_GROUP_CASES_H

#include "distributed/group/ranks.h"

struct trial {
    tn_device_type device_type; /* a rank takes the GPU with its own number, if there are that many */
    bool like_nccl;             /* no bitwise op, and no reduction of int16 */
    int64_t counts[6];          /* of elements to try; a negative one ends them */
};

tn_device trial_device(const struct trial *trial, tn_process_group *group);
/* Small whole numbers, which differ between ranks and along the vector. */
tn_tensor *values_of(int rank, int64_t count, tn_dtype dtype, tn_device device);

const char *every_collective(tn_process_group *world, void *data);
const char *every_op_and_dtype(tn_process_group *world, void *data);
const char *strided_and_overlapping(tn_process_group *world, void *data);
const char *messages_both_ways(tn_process_group *world, void *data);

#endif
