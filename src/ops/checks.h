/* Checks of the values in tensors, which do not make the host wait. On a GPU they give true, and the next call that
   waits for the device reports a failure; so what follows one must be safe for any values. */
#ifndef OPS_CHECKS_H
#define OPS_CHECKS_H

#include "ops/ops.h"

/* Records TN_ERROR_ARGUMENT, with the op's name and `problem`, unless every element of `valid` is true. */
bool check_values(const tn_op_call *call, tn_tensor *valid, const char *problem);
/* Whether a Tensor argument is real, and lies from 0 to 1. `name` is for the message. */
bool check_probabilities(tn_op_call *call, int arg, const char *name);

#endif
