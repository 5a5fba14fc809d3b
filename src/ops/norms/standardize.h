/* How the norms call the primitive that they all share. docs/kernels/norms.md has its contract. */
#ifndef OPS_NORMS_STANDARDIZE_H
#define OPS_NORMS_STANDARDIZE_H

#include "ops/ops.h"

struct norm {
    tn_tensor *input, *weight, *bias;
    tn_tensor *mean, *variance; /* to use instead of the batch's own; or NULL */
    int64_t trailing;           /* how many of the last dimensions are the channels; with 0, dimension 1 is */
    int64_t groups;             /* in each sample; with 0, each channel is taken over the whole batch */
    bool uncentered;
    double eps;
};

/* The statistics are [samples, groups] or [channels], in the input's compute_dtype. */
struct standardized {
    tn_tensor *output, *mean, *rstd, *variance;
};

struct standardized standardize(struct norm norm);

/* Whether argument 0 is real and [N, C, ...]. */
bool check_has_channels(const tn_op_call *call);
/* Checks the first `count` of a weight, a bias, a running mean and a running variance, from argument `first` on.
   Returns their dtype, which is also that of the statistics that ATen gives; or TN_DTYPE_AUTO, with an error. */
tn_dtype check_parameters(const tn_op_call *call, int first, int count, tn_dims shape);
/* Sets result 0, and the mean and rstd in this shape and dtype if the op returns them. */
void set_norm_results(tn_op_call *call, struct standardized results, tn_dims shape, tn_dtype dtype);

#endif
