/* Histograms. Each op finds the number of every element's bin, and then those are counted. */
#include "ops/checks.h"
#include "ops/order/order.h"

#include <math.h>

/* ---- Counting ---- */

static void count_bins_shape(tn_op_call *call) {
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, INTEGERS))
        return;
    tn_require_arg(call, 0, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, TN_INT64, TN_DIMS(tn_arg_int(call, 1)), TN_CONTIGUOUS_FORMAT);
}

const tn_op count_bins_op = {
    SCHEMA("_count_bins(Tensor bins, int size) -> Tensor"),
    .shape = count_bins_shape,
};

/* The count of each of `size` bins; or with weights their sum, in float64 so that it does not drift. `bins` is an int64
   vector, in which `size` stands for no bin. */
static tn_tensor *fill_bins(const tn_op_call *call, tn_tensor *bins, int64_t size, tn_tensor *weights) {
    if (!weights)
        return CALL(count_bins_op, TENSOR(bins), INT(size));
    tn_tensor *sums = tn_zeros(TN_DIMS(size + (size < INT64_MAX)), TN_FLOAT64, tn_call_device(call));
    tn_scatter_add_(sums, 0, bins, tn_to_dtype(tn_reshape_as(weights, bins), TN_FLOAT64));
    return tn_narrow(sums, 0, 0, size);
}

/* The bins that `self` needs; or -1, with an error. */
static int64_t bins_needed(const tn_op_call *call, tn_tensor *self) {
    int64_t ends[2];
    if (tn_read(tn_stack(TN_LIST(tn_min(self), tn_max(self)), 0), TN_INT64, ends, 2) != TN_OK)
        return -1;
    if (ends[0] >= 0 && ends[1] < INT64_MAX)
        return ends[1] + 1;
    tn_call_fail(call, TN_ERROR_ARGUMENT, "there is no bin for %lld", (long long)(ends[0] < 0 ? ends[0] : ends[1]));
    return -1;
}

static void bincount_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *weights = tn_arg_array(call, 1);
    int64_t size = tn_arg_int(call, 2);
    if (self->ndim != 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a vector, but got shape %s", array_shape_text(self).text);
    else if (size < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`minlength` must not be negative, but is %lld", (long long)size);
    if (tn_error() || !check_dtype(call, self->dtype, INTEGERS) ||
        !check_shape(call, 1, "weights", tn_array_shape(self)) ||
        (weights && !check_dtype(call, weights->dtype, ORDERED)))
        return;
    if (self->numel == 0) {
        tn_set_result(call, 0, tn_zeros(TN_DIMS(size), TN_INT64, self->device));
        return;
    }
    int64_t needed = bins_needed(call, tn_arg_tensor(call, 0));
    tn_tensor *bins = tn_to_dtype(tn_arg_tensor(call, 0), TN_INT64);
    tn_tensor *filled = fill_bins(call, bins, needed > size ? needed : size, tn_arg_tensor(call, 1));
    tn_set_result(call, 0, weights && weights->dtype == TN_FLOAT32 ? tn_to_dtype(filled, TN_FLOAT32) : filled);
}

const tn_op bincount_op = {
    SCHEMA("bincount(Tensor self, Tensor? weights=None, int minlength=0) -> Tensor"),
    .tags = TN_OP_DYNAMIC_SHAPE,
    .compose = bincount_compose,
};

tn_tensor *tn_bincount(tn_tensor *self, tn_tensor *weights, int64_t minlength) {
    return CALL(bincount_op, TENSOR(self), TENSOR(weights), INT(minlength));
}

/* ---- Ranges, as 0-d float64 tensors, so that one found on a GPU stays there ---- */

struct range {
    tn_tensor *low, *high;
};

static struct range given_range(const tn_op_call *call, double low, double high) {
    if (!isfinite(low) || !isfinite(high) || low > high)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot make bins from %g to %g", low, high);
    tn_device device = tn_call_device(call);
    return (struct range){tn_full(TN_NO_DIMS, tn_float(low), TN_FLOAT64, device),
                          tn_full(TN_NO_DIMS, tn_float(high), TN_FLOAT64, device)};
}

static struct range found_range(const tn_op_call *call, tn_tensor *values) {
    struct range range = {tn_to_dtype(tn_min(values), TN_FLOAT64), tn_to_dtype(tn_max(values), TN_FLOAT64)};
    check_values(call, tn_logical_and(tn_isfinite(range.low), tn_isfinite(range.high)),
                 "the elements are not all finite, so the range must be given");
    return range;
}

/* A range that is one point gets this margin on each side. */
static struct range opened(struct range range, double margin) {
    tn_tensor *extra = tn_mul(tn_eq(range.low, range.high), tn_float(margin));
    return (struct range){tn_sub(range.low, extra), tn_add(range.high, extra)};
}

static bool check_bin_count(const tn_op_call *call, int64_t bins) {
    if (bins < 1 || bins == INT64_MAX)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot make %lld bins", (long long)bins);
    return !tn_error();
}

static tn_tensor *lies_within(tn_tensor *values, tn_tensor *low, tn_tensor *high) {
    return tn_logical_and(tn_ge(values, low), tn_le(values, high));
}

/* ---- histc ---- */

static void histc_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t bins = tn_arg_int(call, 1);
    double min = tn_array_float(tn_arg_array(call, 2)), max = tn_array_float(tn_arg_array(call, 3));
    if (!check_dtype(call, self->dtype, REALS) || !check_bin_count(call, bins))
        return;
    tn_tensor *x = widened(tn_reshape(tn_arg_tensor(call, 0), TN_DIMS(self->numel)));
    struct range range = opened(min == max && self->numel > 0 ? found_range(call, x) : given_range(call, min, max), 1);
    tn_tensor *low = tn_to_dtype(range.low, compute_dtype(self->dtype));
    tn_tensor *high = tn_to_dtype(range.high, compute_dtype(self->dtype));
    tn_tensor *places = tn_sub(x, low);
    tn_mul_(places, tn_int(bins));
    tn_div_(places, tn_sub(high, low));
    tn_tensor *numbers = tn_to_dtype(places, TN_INT64);
    tn_clamp_(numbers, tn_int(0), tn_int(bins - 1));
    numbers = tn_where(lies_within(x, low, high), numbers, tn_int(bins));
    tn_set_result(call, 0, tn_to_dtype(fill_bins(call, numbers, bins, NULL), self->dtype));
}

const tn_op histc_op = {
    SCHEMA("histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = histc_compose,
};

tn_tensor *tn_histc(tn_tensor *self, int64_t bins, double min, double max) {
    return CALL(histc_op, TENSOR(self), INT(bins), FLOAT(min), FLOAT(max));
}

/* ---- Histograms with edges. Argument 1 is `bins`, and the last two are `weight` and `density`. ---- */

/* Argument 0 as a matrix with a row for each point, whose coordinates are its last dimension if `has_coordinates`. */
static tn_tensor *points_of(tn_op_call *call, bool has_coordinates) {
    const tn_array *self = tn_arg_array(call, 0);
    int weight = tn_arg_count(call) - 2;
    tn_dims shape = tn_array_shape(self);
    if (!check_dtype(call, self->dtype, REALS) || !check_same_dtype(call, 0, weight))
        return NULL;
    int64_t axes = has_coordinates && shape.count > 0 ? shape.at[--shape.count] : 1;
    if (has_coordinates && (self->ndim < 2 || axes < 1 || axes > TN_MAX_DIMS))
        tn_call_fail(call, TN_ERROR_SHAPE, "expected points of 1 to %d coordinates, as rows, but got shape %s",
                     TN_MAX_DIMS, array_shape_text(self).text);
    if (tn_error() || !check_shape(call, weight, "a weight", shape))
        return NULL;
    return tn_reshape(tn_arg_tensor(call, 0), TN_DIMS(self->numel / axes, axes));
}

/* Multiplying before dividing makes whole edges exact. */
static tn_tensor *even_edges(struct range range, int64_t bins, tn_dtype dtype, tn_device device) {
    tn_tensor *steps = tn_arange(0, bins + 1, 1, TN_FLOAT64, device);
    tn_tensor *edges = tn_add(range.low, tn_div(tn_mul(steps, tn_sub(range.high, range.low)), tn_int(bins)));
    return tn_to_dtype(tn_where(tn_lt(steps, tn_int(bins)), edges, range.high), dtype);
}

/* The edges of bins of equal width along each axis. Argument 2 is the range. */
static tn_list *edges_by_count(tn_op_call *call, tn_tensor *points, tn_dims bins) {
    tn_floats given = tn_arg_floats(call, 2);
    int64_t axes = tn_size(points, 1);
    if (bins.count != 1 && bins.count != axes)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`bins` must hold 1 or %lld counts, but is %s", (long long)axes,
                     tn_dims_text(bins).text);
    else if (!arg_is_none(call, 2) && given.count != 2 * axes)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`range` must hold %lld numbers, but has %lld", 2 * (long long)axes,
                     (long long)given.count);
    tn_list *edges = tn_list_new();
    for (int64_t axis = 0; axis < axes && check_bin_count(call, bins.at[bins.count == 1 ? 0 : axis]); axis++) {
        struct range range = given.count > 0        ? given_range(call, given.at[2 * axis], given.at[2 * axis + 1])
                             : tn_numel(points) > 0 ? found_range(call, tn_select(points, 1, axis))
                                                    : given_range(call, 0, 1);
        tn_list_append(edges, even_edges(opened(range, 0.5), bins.at[bins.count == 1 ? 0 : axis],
                                         tn_tensor_dtype(points), tn_call_device(call)));
    }
    return edges;
}

/* Copies of the edges that were given, once they are checked. */
static tn_list *copied_edges(const tn_op_call *call, tn_tensor *points, tn_list *given) {
    int64_t axes = tn_size(points, 1);
    if (tn_list_size(given) != axes)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "expected edges for %lld coordinates, but got %lld", (long long)axes,
                     (long long)tn_list_size(given));
    tn_list *copies = tn_list_new();
    for (int64_t axis = 0; axis < axes && !tn_error(); axis++) {
        tn_tensor *edges = tn_list_get(given, axis);
        if (tn_dim(edges) != 1 || tn_numel(edges) < 2)
            tn_call_fail(call, TN_ERROR_SHAPE, "edges must be a vector of at least 2, but have shape %s",
                         tn_dims_text(tn_shape(edges)).text);
        else if (tn_tensor_dtype(edges) != tn_tensor_dtype(points))
            tn_call_fail(call, TN_ERROR_DTYPE, "expected edges of dtype %s, but got %s",
                         tn_dtype_name(tn_tensor_dtype(points)), tn_dtype_name(tn_tensor_dtype(edges)));
        tn_list_append(copies, tn_clone(edges));
    }
    return copies;
}

/* The shape of the histogram, whose number of bins goes to `size`. */
static tn_dims grid_of(const tn_op_call *call, tn_list *edges, int64_t *size) {
    tn_dims shape = TN_NO_DIMS;
    *size = 1;
    for (; !tn_error() && shape.count < tn_list_size(edges); shape.count++) {
        shape.at[shape.count] = tn_numel(tn_list_get(edges, shape.count)) - 1;
        if (__builtin_mul_overflow(*size, shape.at[shape.count], size))
            tn_call_fail(call, TN_ERROR_SHAPE, "there are more bins than an int64 can count");
    }
    return shape;
}

/* The number of each point's bin, in row-major order; or `size`, if it lies outside. */
static tn_tensor *bin_numbers(tn_tensor *points, tn_list *edges, tn_dims grid, int64_t size) {
    tn_tensor *numbers = tn_int(0), *inside = tn_bool(true);
    for (int64_t axis = 0; axis < grid.count; axis++) {
        tn_tensor *x = tn_contiguous(tn_select(points, 1, axis)), *along = tn_list_get(edges, axis);
        tn_tensor *found = tn_sub(tn_searchsorted(along, x, true), tn_int(1));
        tn_clamp_(found, tn_int(0), tn_int(grid.at[axis] - 1));
        numbers = tn_add_with(found, numbers, tn_int(grid.at[axis]));
        inside = tn_logical_and(inside, lies_within(x, tn_select(along, 0, 0), tn_select(along, 0, -1)));
    }
    return tn_where(inside, numbers, tn_int(size));
}

static tn_tensor *to_density(tn_tensor *totals, tn_list *edges, tn_dims grid) {
    tn_tensor *density = tn_div(tn_to_dtype(totals, TN_FLOAT64), tn_sum(totals));
    for (int64_t axis = 0; axis < grid.count; axis++) {
        tn_tensor *along = tn_to_dtype(tn_list_get(edges, axis), TN_FLOAT64);
        tn_tensor *widths = tn_sub(tn_narrow(along, 0, 1, grid.at[axis]), tn_narrow(along, 0, 0, grid.at[axis]));
        density = tn_div(density, lay_along(widths, axis, grid.count));
    }
    return density;
}

static tn_tensor *histogram_of(tn_op_call *call, tn_tensor *points, tn_list *edges) {
    int weight = tn_arg_count(call) - 2;
    int64_t size;
    tn_dims grid = grid_of(call, edges, &size);
    tn_tensor *totals = fill_bins(call, bin_numbers(points, edges, grid, size), size, tn_arg_tensor(call, weight));
    totals = tn_view(totals, grid);
    return tn_to_dtype(tn_arg_int(call, weight + 1) ? to_density(totals, edges, grid) : totals,
                       tn_tensor_dtype(points));
}

#define WEIGHTING "Tensor? weight=None, bool density=False"

/* ---- histogram ---- */

static void histogram_compose(tn_op_call *call) {
    tn_tensor *points = points_of(call, false);
    if (!points)
        return;
    tn_list *edges = tn_call_op(call) == &histogram_op ? edges_by_count(call, points, TN_DIMS(tn_arg_int(call, 1)))
                                                       : copied_edges(call, points, TN_LIST(tn_arg_tensor(call, 1)));
    tn_set_result(call, 0, histogram_of(call, points, edges));
    tn_set_result(call, 1, tn_list_get(edges, 0));
}

const tn_op histogram_op = {
    SCHEMA("histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None, " WEIGHTING
           ") -> (Tensor hist, Tensor bin_edges)"),
    .compose = histogram_compose,
};

tn_status tn_histogram(tn_tensor *self, int64_t bins, tn_tensor **hist, tn_tensor **edges) {
    return tn_histogram_with(self, bins, NULL, NULL, false, hist, edges);
}

tn_status tn_histogram_with(tn_tensor *self, int64_t bins, const tn_floats *range, tn_tensor *weight, bool density,
                            tn_tensor **hist, tn_tensor **edges) {
    return call_for_pair(&histogram_op, TN_ARGS(TENSOR(self), INT(bins), FLOATS(range), TENSOR(weight), BOOL(density)),
                         hist, edges);
}

const tn_op histogram_edges_op = {
    SCHEMA("histogram.bins_tensor(Tensor self, Tensor bins, *, " WEIGHTING ") -> (Tensor hist, Tensor bin_edges)"),
    .compose = histogram_compose,
};

tn_tensor *tn_histogram_by_edges(tn_tensor *self, tn_tensor *edges, tn_tensor *weight, bool density) {
    return CALL(histogram_edges_op, TENSOR(self), TENSOR(edges), TENSOR(weight), BOOL(density));
}

/* ---- histogramdd. ATen's results are a tensor and a list, which here are one list. ---- */

static void histogramdd_compose(tn_op_call *call) {
    tn_tensor *points = points_of(call, true);
    if (!points)
        return;
    tn_list *edges = tn_call_op(call) == &histogramdd_op ? edges_by_count(call, points, tn_arg_dims(call, 1))
                                                         : copied_edges(call, points, tn_arg_list(call, 1));
    tn_list *results = TN_LIST(histogram_of(call, points, edges));
    for (int64_t axis = 0; !tn_error() && axis < tn_list_size(edges); axis++)
        tn_list_append(results, tn_list_get(edges, axis));
    tn_set_list_result(call, results);
}

const tn_op histogramdd_op = {
    SCHEMA("histogramdd(Tensor self, int[] bins, float[]? range=None, " WEIGHTING ") -> Tensor[]"),
    .aliases = "histogramdd.int_bins",
    .compose = histogramdd_compose,
};

tn_status tn_histogramdd(tn_tensor *self, tn_dims bins, tn_tensor **hist, tn_list **edges) {
    return tn_histogramdd_with(self, bins, NULL, NULL, false, hist, edges);
}

tn_status tn_histogramdd_with(tn_tensor *self, tn_dims bins, const tn_floats *range, tn_tensor *weight, bool density,
                              tn_tensor **hist, tn_list **edges) {
    tn_list *results = call_for_list(&histogramdd_op,
                                     TN_ARGS(TENSOR(self), DIMS(&bins), FLOATS(range), TENSOR(weight), BOOL(density)));
    if (hist)
        *hist = results ? tn_list_get(results, 0) : NULL;
    if (edges)
        *edges = tn_list_new();
    for (int64_t item = 1; edges && !tn_error() && item < tn_list_size(results); item++) {
        tn_tensor *along = tn_list_get(results, item);
        tn_list_append(*edges, along);
        tn_free(along);
    }
    tn_free(results);
    return tn_error_code();
}

const tn_op histogramdd_edges_op = {
    SCHEMA("histogramdd.TensorList_bins(Tensor self, Tensor[] bins, float[]? range=None, " WEIGHTING ") -> Tensor[]"),
    .compose = histogramdd_compose,
};

tn_tensor *tn_histogramdd_by_edges(tn_tensor *self, tn_list *edges, tn_tensor *weight, bool density) {
    tn_list *results =
        call_for_list(&histogramdd_edges_op, TN_ARGS(TENSOR(self), LIST(edges), NONE, TENSOR(weight), BOOL(density)));
    tn_tensor *hist = results ? tn_list_get(results, 0) : NULL;
    tn_free(results);
    return hist;
}
