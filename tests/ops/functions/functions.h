/* The tests of typed functions. The table checks the ops; these check that each function reaches its own, with its
   arguments. */
#ifndef TESTS_OPS_FUNCTIONS_FUNCTIONS_H
#define TESTS_OPS_FUNCTIONS_FUNCTIONS_H

#include "support/test.h"

#include <tensor/call.h>

static inline tn_tensor *call(const char *name, const tn_value *args, int count) {
    return tn_call_tensor(tn_op_find(name), args, count);
}

static inline tn_tensor *block(void) {
    return TENSOR(TN_FLOAT32, TN_DIMS(2, 3), 1, 5, 2, 6, 3, 4);
}

#endif
