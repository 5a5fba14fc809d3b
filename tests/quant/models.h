/* What the tests of quantization share. */
#ifndef TESTS_QUANT_MODELS_H
#define TESTS_QUANT_MODELS_H

#include "support/test.h"

tn_tensor *noise(tn_dims shape);
tn_tensor *run_child(tn_module *self, const char *child, tn_tensor *input);
tn_tensor *run_program(tn_program *program, tn_tensor *input);
/* The norm of the difference, over that of `expected`; NaN if the shapes differ. */
double relative_error(tn_tensor *actual, tn_tensor *expected);
int count_calls(tn_program *program, const char *op);
/* Those of all the tensors that it holds. */
int64_t state_bytes(tn_program *program);

/* With statistics and gains, some negative, that are far from the initial ones. */
tn_module *used_batch_norm(int64_t channels);
/* From [N, 3, 8, 8] to [N, 5]: a stem, two residual blocks of which one has a projection, and a classifier. */
tn_module *residual_network(void);
/* Calibrated on `input` with a min-max observer. */
tn_program *quantize_static(tn_module *module, tn_tensor *input);

#define EXPECT_NEAR(actual, expected, bound)                                                                           \
    do {                                                                                                               \
        double found_error = relative_error(actual, expected);                                                         \
        EXPECT_NO_PROBLEM(tn_error());                                                                                 \
        if (!(found_error <= (bound)))                                                                                 \
            ck_abort_msg("the relative error of %s is %g, and not at most %g", #actual, found_error, (double)(bound)); \
    } while (0)

#endif
