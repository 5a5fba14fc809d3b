/* Calls of the norms' primitives that the tests of CPU and CUDA kernels share. */
#ifndef TESTS_SUPPORT_NORMS_H
#define TESTS_SUPPORT_NORMS_H

#include "support/test.h"

enum norm_kind { LAYER_NORM, RMS_NORM, GROUP_NORM, BATCH_NORM, FIXED_BATCH_NORM };

/* The input is [rows, channels] or [N, C, H, W]. */
struct norm_case {
    enum norm_kind kind;
    bool channels_last;
    tn_dims shape;
    int64_t groups;
};

/* The input, weight and bias, and the result's gradient. */
static inline tn_list *norm_inputs(const struct norm_case *norm, tn_dtype dtype, tn_dtype parameter_dtype) {
    tn_memory_format format = norm->channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT;
    tn_dims channels = TN_DIMS(norm->shape.at[1]);
    return TN_LIST(tn_contiguous_with(test_uniform(dtype, norm->shape, 1, 5), format),
                   test_uniform(parameter_dtype, channels, -1, 1), test_uniform(parameter_dtype, channels, -1, 1),
                   tn_contiguous_with(test_uniform(dtype, norm->shape, -0.5, 1), format));
}

/* Fixed statistics are a mean of 2 and a variance of 4. */
static inline tn_tensor *apply_norm(const struct norm_case *norm, tn_tensor *x, tn_tensor *weight, tn_tensor *bias) {
    switch (norm->kind) {
    case LAYER_NORM:
        return tn_layer_norm(x, tn_shape(weight), weight, bias);
    case RMS_NORM:
        return tn_add(tn_rms_norm_with(x, tn_shape(weight), weight, 1e-5), bias);
    case GROUP_NORM:
        return tn_group_norm(x, norm->groups, weight, bias);
    default:
        return tn_batch_norm(x, tn_full_like(weight, tn_int(2)), tn_full_like(weight, tn_int(4)), weight, bias,
                             norm->kind == BATCH_NORM);
    }
}

typedef tn_tensor *norm_function(const struct norm_case *norm, tn_tensor *x, tn_tensor *weight, tn_tensor *bias);

/* The gradients of the input, weight and bias, and then the result. The parameters' are divided by the square root of
   their number of terms, as their rounding errors grow with it. */
static inline tn_list *norm_outcome(const struct norm_case *norm, norm_function *function, tn_list *inputs) {
    tn_list *leaves = tn_list_new();
    for (int i = 0; i < 3; i++)
        tn_list_append(leaves, test_leaf(tn_detach(tn_list_get(inputs, i))));
    tn_tensor *y = function(norm, tn_list_get(leaves, 0), tn_list_get(leaves, 1), tn_list_get(leaves, 2));
    tn_tensor *upstream = tn_to_dtype(tn_list_get(inputs, 3), tn_tensor_dtype(y));
    tn_list *outcome = tn_autograd_grad(TN_LIST(y), leaves, TN_LIST(upstream), NULL);
    for (int i = 1; i < 3; i++)
        tn_list_set(outcome, i,
                    tn_mul(tn_list_get(outcome, i), tn_float(sqrt((double)norm->shape.at[1] / (double)tn_numel(y)))));
    tn_list_append(outcome, y);
    return outcome;
}

#endif
