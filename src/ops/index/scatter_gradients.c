/* The gradients of scatters, for elements and slices alike. */
#include "ops/index/index.h"

struct gradients {
    tn_tensor *self, *source;
};

static tn_tensor *named_in(tn_tensor *tensor, struct scattering how) {
    return tn_gather(tensor, how.dim, how.index);
}

/* `start`, with the given terms added where those of the source went. */
static tn_tensor *total_of(tn_tensor *start, tn_tensor *terms, struct scattering how) {
    return tn_scatter_add(start, how.dim, how.index, terms);
}

/* `self`, with a number in place of the elements that do not count. */
static tn_tensor *counted(tn_tensor *self, int64_t number, struct scattering how) {
    return how.include_self ? self : tn_scatter(self, how.dim, how.index, tn_int(number));
}

static tn_tensor *as_count(tn_tensor *mask) {
    return tn_to_dtype(mask, TN_INT64);
}

static struct gradients mean_gradients(tn_tensor *grad, struct scattering how) {
    tn_tensor *ones = tn_ones(tn_shape(grad), TN_INT64, tn_tensor_device(grad));
    tn_tensor *share = tn_div(grad, total_of(counted(ones, 0, how), tn_int(1), how));
    return (struct gradients){share, named_in(share, how)};
}

/* Equal extremes share the gradient. */
static struct gradients extreme_gradients(tn_tensor *grad, tn_tensor *self, struct scattering how) {
    tn_tensor *result = tn_scatter_reduce(tn_detach(self), how.dim, how.index, tn_detach(how.source),
                                          (tn_scatter_reduction)how.reduction, how.include_self);
    tn_tensor *self_wins = tn_eq(self, result), *source_wins = tn_eq(how.source, named_in(result, how));
    tn_tensor *share = tn_div(grad, total_of(counted(as_count(self_wins), 0, how), as_count(source_wins), how));
    return (struct gradients){tn_mul(share, self_wins), tn_mul(named_in(share, how), source_wins)};
}

/* A factor's slope is the product of the others. Zeros cannot be divided out, so they are kept apart; a lone one is
   kept as a value, since the second derivative depends on it. */
static struct gradients product_gradients(tn_tensor *grad, tn_tensor *self, struct scattering how) {
    tn_tensor *one = tn_int(1), *zero = tn_int(0), *is_zero = tn_eq(how.source, zero);
    tn_tensor *nonzero = tn_where(is_zero, one, how.source), *zeros = tn_where(is_zero, how.source, zero);
    tn_tensor *ones = tn_ones_like(self), *none = tn_zeros_like(self);
    tn_tensor *for_self = tn_scatter_reduce(ones, how.dim, how.index, how.source, TN_SCATTER_PROD, true);
    tn_tensor *product = tn_scatter_reduce(self, how.dim, how.index, nonzero, TN_SCATTER_PROD, how.include_self);
    tn_tensor *own_count = as_count(is_zero);
    tn_tensor *other_count = tn_sub(named_in(total_of(as_count(none), own_count, how), how), own_count);
    tn_tensor *lone_zero = tn_sub(named_in(total_of(none, zeros, how), how), zeros);
    tn_tensor *other_zeros =
        tn_where(tn_eq(other_count, zero), one, tn_where(tn_eq(other_count, one), lone_zero, zero));
    tn_tensor *for_source = tn_mul(tn_div(named_in(product, how), nonzero), other_zeros);
    return (struct gradients){tn_mul(grad, tn_conj(for_self)), tn_mul(named_in(grad, how), tn_conj(for_source))};
}

static struct gradients gradients_of(tn_backward_step *step, struct scattering how) {
    tn_tensor *grad = at_least(tn_result_grad(step, 0), 1);
    if (how.reduction == ASSIGN || how.reduction == TN_SCATTER_SUM)
        return (struct gradients){grad, tn_needs_grad(step, 3) ? named_in(grad, how) : NULL};
    if (how.reduction == TN_SCATTER_MEAN)
        return mean_gradients(widened(grad), how);
    how.source = widened(how.source);
    tn_tensor *self = widened(at_least(tn_saved_arg(step, 0), 1));
    return (how.reduction == TN_SCATTER_PROD ? product_gradients : extreme_gradients)(widened(grad), self, how);
}

tn_tensor *scatter_gradients(tn_backward_step *step, struct scattering how) {
    struct gradients gradients = gradients_of(step, how);
    how.include_self = how.include_self && how.reduction != ASSIGN;
    if (tn_needs_grad(step, 0))
        tn_set_arg_grad(step, 0, counted(gradients.self, 0, how));
    return tn_needs_grad(step, 3) ? gradients.source : NULL;
}
