/* What the random ops share. */
#ifndef OPS_RANDOM_RANDOM_H
#define OPS_RANDOM_RANDOM_H

#include "ops/ops.h"

/* The tags of an op that fills a tensor like argument 0. */
#define FILLS (TN_OP_RANDOM | TN_OP_LIKE_SELF)

/* NULL if the argument is anything but a generator. */
tn_generator *arg_generator(const tn_op_call *call, int arg);
/* A dtype holds every whole number from 0 to this. */
int64_t largest_whole(tn_dtype dtype);

#endif
