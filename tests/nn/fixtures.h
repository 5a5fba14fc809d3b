/* The small modules that this folder's suites share. */
#ifndef TESTS_NN_FIXTURES_H
#define TESTS_NN_FIXTURES_H

#include "support/names.h"

/* input * "scale" + "shift": a parameter and a buffer, each of one element. */
tn_tensor *scale_forward(tn_module *self, tn_tensor *input, void *data);
tn_module *scaler(double scale, double shift);

/* The first input less the second. */
tn_list *subtract_forward(tn_module *self, tn_list *inputs, void *data);

#endif
