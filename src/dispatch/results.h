/* The part of the shape rules' machinery that built-in ops share with the dispatcher. */
#ifndef DISPATCH_RESULTS_H
#define DISPATCH_RESULTS_H

#include <tensor/op.h>

/* Widens a shape so that the array broadcasts to it too; or records that it cannot. */
bool broadcast_with(const tn_op_call *call, tn_dims *shape, const tn_array *array);

#endif
