/* Quantiles: each line is sorted, and read at or between the ranks that `q` names. */
#include "ops/checks.h"
#include "ops/order/order.h"

static const char *const interpolations[] = {
    [TN_QUANTILE_LINEAR] = "linear",     [TN_QUANTILE_LOWER] = "lower",     [TN_QUANTILE_HIGHER] = "higher",
    [TN_QUANTILE_MIDPOINT] = "midpoint", [TN_QUANTILE_NEAREST] = "nearest", NULL,
};

/* The longest line whose every rank is a float32. */
#define FLOAT32_RANKS (INT64_C(1) << 24)

static bool check_quantiles(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *q = tn_arg_array(call, 1);
    if (!check_dtype(call, self->dtype, REALS))
        return false;
    if (self->numel == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "a tensor of shape %s is empty, and so has no quantiles",
                     array_shape_text(self).text);
    else if (q->ndim > 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "`q` must have 0 or 1 dimensions, but has shape %s",
                     array_shape_text(q).text);
    else if (tn_arg_is_number(call, 1) || check_same_dtype(call, 0, 1))
        return check_probabilities(call, 1, "q");
    return false;
}

/* Where the quantiles lie in each sorted line. NaNs are last, so a line that has one is read there unless they are
   skipped. */
static tn_tensor *fractional_ranks(tn_op_call *call, tn_tensor *sorted) {
    int64_t length = tn_size(sorted, -1);
    tn_dtype dtype = length > FLOAT32_RANKS ? TN_FLOAT64 : compute_dtype(tn_arg_array(call, 0)->dtype);
    tn_tensor *q = tn_reshape(arg_on_device(call, 1, dtype), TN_DIMS(-1));
    if (tn_call_op(call) == &nanquantile_op) {
        tn_tensor *numbers = tn_sum_dim(tn_eq(sorted, sorted), TN_DIMS(-1), true);
        return tn_mul(q, tn_maximum(tn_sub(numbers, tn_int(1)), tn_int(0)));
    }
    tn_tensor *largest = tn_narrow(sorted, -1, length - 1, 1);
    return tn_where(tn_eq(largest, largest), tn_mul(q, tn_int(length - 1)), tn_int(length - 1));
}

static tn_tensor *read_at(tn_tensor *sorted, tn_tensor *whole_ranks) {
    return tn_gather(sorted, -1, tn_to_dtype(whole_ranks, TN_INT64));
}

static tn_tensor *interpolate(tn_tensor *sorted, tn_tensor *ranks, tn_quantile_interpolation how) {
    if (how == TN_QUANTILE_NEAREST)
        return read_at(sorted, tn_round(ranks));
    if (how == TN_QUANTILE_LOWER || how == TN_QUANTILE_HIGHER)
        return read_at(sorted, how == TN_QUANTILE_LOWER ? tn_floor(ranks) : tn_ceil(ranks));
    tn_tensor *whole = tn_floor(tn_detach(ranks));
    tn_tensor *below = widened(read_at(sorted, whole)), *above = widened(read_at(sorted, tn_ceil(ranks)));
    if (how == TN_QUANTILE_MIDPOINT)
        return tn_lerp(below, above, tn_float(0.5));
    return tn_lerp(below, above, tn_to_dtype(tn_sub(ranks, whole), tn_tensor_dtype(below)));
}

static void quantile_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *q = tn_arg_array(call, 1);
    bool flat = tn_arg_int(call, 2) == TN_NONE || self->ndim == 0;
    int how = arg_choice(call, 4, interpolations);
    tn_dims dims = TN_DIMS(tn_arg_int(call, 2) == TN_NONE ? 0 : tn_arg_dim(call, 2, self->ndim));
    if (how < 0 || dims.at[0] < 0 || !check_quantiles(call))
        return;
    for (int d = 1; flat && d < self->ndim; d++)
        dims.at[dims.count++] = d;
    tn_dims shape = reduced_shape(self, &dims, tn_arg_int(call, 3));
    if (!check_ndim(call, shape.count + q->ndim))
        return;
    if (q->ndim > 0)
        dims_insert(&shape, 0, q->numel);

    tn_tensor *x = tn_arg_tensor(call, 0);
    tn_tensor *lines = flat ? tn_reshape(x, TN_DIMS(-1)) : tn_movedim(x, dims, TN_DIMS(-1));
    tn_tensor *sorted = CALL(sort_op, TENSOR(lines));
    tn_tensor *found = interpolate(sorted, fractional_ranks(call, sorted), (tn_quantile_interpolation)how);
    tn_set_result(call, 0, tn_reshape(tn_movedim(tn_to_dtype(found, self->dtype), TN_DIMS(-1), TN_DIMS(0)), shape));
}

#define QUANTILE_ARGS "(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, str interpolation=\"linear\")"

static tn_tensor *call_quantile(const tn_op *op, tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim,
                                tn_quantile_interpolation interpolation) {
    return CALL(*op, TENSOR(self), TENSOR(q), INT(dim), BOOL(keepdim),
                choice_value(op, "tn_quantile_interpolation", (int)interpolation, interpolations));
}

const tn_op quantile_op = {
    SCHEMA("quantile" QUANTILE_ARGS " -> Tensor"),
    .aliases = "quantile.scalar",
    .tags = TN_OP_REDUCTION,
    .compose = quantile_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_quantile(tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim) {
    return tn_quantile_with(self, q, dim, keepdim, TN_QUANTILE_LINEAR);
}

tn_tensor *tn_quantile_with(tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim,
                            tn_quantile_interpolation interpolation) {
    return call_quantile(&quantile_op, self, q, dim, keepdim, interpolation);
}

const tn_op nanquantile_op = {
    SCHEMA("nanquantile" QUANTILE_ARGS " -> Tensor"),
    .aliases = "nanquantile.scalar",
    .tags = TN_OP_REDUCTION,
    .compose = quantile_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_nanquantile(tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim) {
    return tn_nanquantile_with(self, q, dim, keepdim, TN_QUANTILE_LINEAR);
}

tn_tensor *tn_nanquantile_with(tn_tensor *self, tn_tensor *q, int64_t dim, bool keepdim,
                               tn_quantile_interpolation interpolation) {
    return call_quantile(&nanquantile_op, self, q, dim, keepdim, interpolation);
}
