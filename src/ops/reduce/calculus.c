/* Differences of neighbours, and the integrals and derivatives of sampled functions. */
#include "ops/reduce/reduce.h"

static tn_tensor *without_first(tn_tensor *x, int64_t dim) {
    return tn_slice(x, dim, 1, TN_NONE, 1);
}

static tn_tensor *without_last(tn_tensor *x, int64_t dim) {
    return tn_slice(x, dim, 0, -1, 1);
}

static tn_tensor *steps_of(tn_tensor *x, int64_t dim) {
    return tn_sub(without_first(x, dim), without_last(x, dim));
}

/* Integers as int64, so that their differences are exact and do not wrap. */
static tn_tensor *roomy(tn_tensor *x) {
    return tn_to_dtype(x, summed_dtype(tn_tensor_dtype(x)));
}

static bool check_coordinates(const tn_op_call *call, const tn_array *coordinates, int64_t dim) {
    const tn_array *self = tn_arg_array(call, 0);
    if (coordinates->ndim != 1 || coordinates->shape[0] != self->shape[dim])
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "dimension %lld of shape %s needs a vector of %lld coordinates, but got shape %s", (long long)dim,
                     array_shape_text(self).text, (long long)self->shape[dim], array_shape_text(coordinates).text);
    return !tn_error();
}

/* ---- diff ---- */

static bool check_extension(const tn_op_call *call, int arg, const char *name, int64_t dim) {
    const tn_array *extension = tn_arg_array(call, arg);
    tn_dims shape = tn_array_shape(tn_arg_array(call, 0));
    if (extension && extension->ndim == shape.count)
        shape.at[dim] = extension->shape[dim];
    return check_shape(call, arg, name, shape);
}

static tn_tensor *extended(tn_op_call *call, int64_t dim) {
    tn_list *parts = tn_list_new();
    static const int order[] = {3, 0, 4};
    for (int i = 0; i < 3; i++)
        if (!arg_is_none(call, order[i]))
            tn_list_append(parts, tn_arg_tensor(call, order[i]));
    return tn_list_size(parts) == 1 ? tn_arg_tensor(call, 0) : tn_cat(parts, dim);
}

static void diff_compose(tn_op_call *call) {
    int64_t order = tn_arg_int(call, 1), dim = arg_existing_dim(call, 2);
    if (order < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`n` must be at least 0, but is %lld", (long long)order);
    if (tn_error() || !check_extension(call, 3, "`prepend`", dim) || !check_extension(call, 4, "`append`", dim))
        return;
    tn_tensor *x = order == 0 ? tn_clone(tn_arg_tensor(call, 0)) : tn_ref(extended(call, dim));
    if (order > 0 && !tn_error() && (order >= tn_size(x, dim) || tn_numel(x) == 0)) {
        tn_set_result(call, 0, tn_clone(tn_slice(x, dim, order, TN_NONE, 1)));
        return;
    }
    /* Without values, one difference gives the dtype and the gradient's shape. */
    if (order > 1 && !tn_error() && tn_tensor_device(x).type == TN_DEVICE_META) {
        tn_assign(x, tn_slice(x, dim, order - 1, TN_NONE, 1));
        order = 1;
    }
    for (int64_t i = 0; i < order && !tn_error(); i++) {
        tn_scope scope = tn_scope_begin();
        tn_assign(x, (tn_tensor_dtype(x) == TN_BOOL ? tn_ne : tn_sub)(without_first(x, dim), without_last(x, dim)));
        tn_scope_end(scope);
    }
    tn_set_result(call, 0, x);
}

const tn_op diff_op = {
    SCHEMA("diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor"),
    .compose = diff_compose,
};

tn_tensor *tn_diff(tn_tensor *self, int64_t n, int64_t dim) {
    return CALL(diff_op, TENSOR(self), INT(n), INT(dim));
}

tn_tensor *tn_diff_with(tn_tensor *self, int64_t n, int64_t dim, tn_tensor *prepend, tn_tensor *append) {
    return CALL(diff_op, TENSOR(self), INT(n), INT(dim), TENSOR(prepend), TENSOR(append));
}

/* ---- The trapezoidal rule, for the arguments (y, x or dx, dim) ---- */

/* A vector of coordinates lies along `dim`, and any other tensor of them broadcasts with `y`. */
static tn_tensor *widths_between(tn_op_call *call, int64_t dim) {
    const tn_array *y = tn_arg_array(call, 0), *x = tn_arg_array(call, 1);
    if (!check_dtype(call, x->dtype, NUMERIC) || (x->ndim <= 1 && !check_coordinates(call, x, dim)))
        return NULL;
    tn_tensor *coordinates = roomy(tn_arg_tensor(call, 1));
    if (x->ndim == 1)
        return lay_along(steps_of(coordinates, 0), dim, y->ndim);
    for (int d = x->ndim; d < y->ndim; d++)
        coordinates = tn_unsqueeze(coordinates, 0);
    return steps_of(coordinates, dim);
}

/* With coordinates, each 16-bit area is rounded before they are summed, as in PyTorch. */
static void integrate(tn_op_call *call, bool uniform, bool cumulative) {
    const tn_array *y = tn_arg_array(call, 0);
    int64_t dim = arg_existing_dim(call, 2);
    if (dim < 0 || !check_dtype(call, y->dtype, NUMERIC) ||
        (uniform && !check_dtype(call, tn_arg_array(call, 1)->dtype, SIGNED_ORDERED)))
        return;
    if (y->shape[dim] == 0 && !cumulative) {
        tn_set_result(call, 0, tn_sum_with(tn_arg_tensor(call, 0), TN_DIMS(dim), false, y->dtype));
        return;
    }
    tn_dtype dtype = floating_dtype(tn_promote_args(call, 0, uniform ? 1 : 2));
    tn_tensor *heights = tn_to_dtype(tn_arg_tensor(call, 0), uniform ? compute_dtype(dtype) : dtype);
    tn_tensor *widths = uniform ? tn_arg_tensor(call, 1) : widths_between(call, dim);
    tn_tensor *areas = tn_mul(tn_add(without_first(heights, dim), without_last(heights, dim)), widths);
    tn_tensor *sums = cumulative ? tn_cumsum(areas, dim) : tn_sum_dim(areas, TN_DIMS(dim), false);
    tn_set_result(call, 0, tn_to_dtype(tn_mul(sums, tn_float(0.5)), dtype));
}

static void trapezoid_compose(tn_op_call *call) {
    integrate(call, false, false);
}

const tn_op trapezoid_op = {
    SCHEMA("trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor"),
    .aliases = "trapz.x",
    .compose = trapezoid_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_trapezoid(tn_tensor *y, tn_tensor *x, int64_t dim) {
    return CALL(trapezoid_op, TENSOR(y), TENSOR(x), INT(dim));
}

static void trapezoid_dx_compose(tn_op_call *call) {
    integrate(call, true, false);
}

const tn_op trapezoid_dx_op = {
    SCHEMA("trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor"),
    .aliases = "trapz.dx",
    .compose = trapezoid_dx_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_trapezoid_dx(tn_tensor *y, double dx, int64_t dim) {
    return CALL(trapezoid_dx_op, TENSOR(y), FLOAT(dx), INT(dim));
}

static void cumulative_trapezoid_compose(tn_op_call *call) {
    integrate(call, false, true);
}

const tn_op cumulative_trapezoid_op = {
    SCHEMA("cumulative_trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor"),
    .compose = cumulative_trapezoid_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_cumulative_trapezoid(tn_tensor *y, tn_tensor *x, int64_t dim) {
    return CALL(cumulative_trapezoid_op, TENSOR(y), TENSOR(x), INT(dim));
}

static void cumulative_trapezoid_dx_compose(tn_op_call *call) {
    integrate(call, true, true);
}

const tn_op cumulative_trapezoid_dx_op = {
    SCHEMA("cumulative_trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor"),
    .compose = cumulative_trapezoid_dx_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_cumulative_trapezoid_dx(tn_tensor *y, double dx, int64_t dim) {
    return CALL(cumulative_trapezoid_dx_op, TENSOR(y), FLOAT(dx), INT(dim));
}

/* ---- gradient ---- */

/* The slopes at the inner points: those of the parabolas through their neighbours. `widths` is a number, or has an
   element for each step. */
static tn_tensor *inner_slopes(tn_tensor *f, tn_tensor *widths, int64_t dim) {
    if (tn_dim(widths) == 0) {
        tn_tensor *rises = tn_sub(tn_slice(f, dim, 2, TN_NONE, 1), tn_slice(f, dim, 0, -2, 1));
        return tn_div(rises, tn_mul(widths, tn_int(2)));
    }
    tn_tensor *chords = tn_div(steps_of(f, dim), widths), *left = without_last(widths, dim),
              *right = without_first(widths, dim);
    tn_tensor *weighted = tn_add(tn_mul(without_last(chords, dim), right), tn_mul(without_first(chords, dim), left));
    return tn_div(weighted, tn_add(left, right));
}

/* At the first point, or with an `end` of -1 at the last. A parabola's slopes at the ends of a chord average to the
   chord's own. */
static tn_tensor *edge_slope(tn_tensor *f, tn_tensor *widths, tn_tensor *inner, int64_t dim, int64_t end) {
    tn_tensor *width = tn_dim(widths) == 0 ? widths : tn_narrow(widths, dim, end, 1);
    tn_tensor *chord = tn_div(steps_of(tn_narrow(f, dim, 2 * end, 2), dim), width);
    return inner ? tn_sub(tn_mul(chord, tn_int(2)), tn_narrow(inner, dim, end, 1)) : chord;
}

static tn_tensor *slopes_along(tn_op_call *call, tn_tensor *spacing, int64_t dim, int64_t edge_order) {
    const tn_array *self = tn_arg_array(call, 0), *given = array_of(spacing, "gradient");
    if (self->shape[dim] <= edge_order)
        tn_call_fail(call, TN_ERROR_SHAPE, "dimension %lld of shape %s must be longer than the `edge_order` of %lld",
                     (long long)dim, array_shape_text(self).text, (long long)edge_order);
    if (tn_error() || (given->ndim > 0 && !check_coordinates(call, given, dim)))
        return NULL;
    tn_dtype dtype =
        given->ndim > 0 ? tn_promote_types(self->dtype, floating_dtype(given->dtype)) : floating_dtype(self->dtype);
    if (!tn_dtype_is_complex(dtype) && !check_dtype(call, given->dtype, ORDERED))
        return NULL;
    tn_tensor *f = tn_arg_tensor(call, 0), *widths = spacing;
    f = dtype_is_inexact(self->dtype) || dtype == TN_FLOAT64 ? tn_to_dtype(f, compute_dtype(dtype)) : roomy(f);
    if (given->ndim > 0)
        widths = lay_along(tn_to_dtype(steps_of(widened(roomy(spacing)), 0), compute_dtype(dtype)), dim, self->ndim);
    tn_tensor *inner = inner_slopes(f, widths, dim), *curved = edge_order == 2 ? inner : NULL;
    tn_list *parts = TN_LIST(edge_slope(f, widths, curved, dim, 0), inner, edge_slope(f, widths, curved, dim, -1));
    return tn_to_dtype(tn_cat(parts, dim), dtype);
}

/* The last two arguments are (dim, edge_order). `spacings` has one for each dimension, or if `shared` one for all. */
static void find_gradient(tn_op_call *call, tn_list *spacings, bool shared) {
    const tn_array *self = tn_arg_array(call, 0);
    int dim_arg = tn_arg_count(call) - 2;
    int64_t edge_order = tn_arg_int(call, dim_arg + 1);
    tn_dims dims = tn_arg_dims(call, dim_arg);
    if (!check_dtype(call, self->dtype, NUMERIC) ||
        !(arg_is_none(call, dim_arg) ? list_reduced_dims : wrap_dims)(call, &dims, self->ndim))
        return;
    if (edge_order != 1 && edge_order != 2)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`edge_order` must be 1 or 2, but is %lld", (long long)edge_order);
    else if (self->ndim == 0 && dims.count > 0)
        tn_call_fail(call, TN_ERROR_INDEX, "a tensor of shape [] has no dimension to differentiate along");
    else if (!shared && tn_list_size(spacings) != dims.count)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "expected a spacing for each of %lld dimensions, but got %lld",
                     (long long)dims.count, (long long)tn_list_size(spacings));
    tn_list *results = tn_list_new();
    for (int i = 0; i < dims.count && !tn_error(); i++) {
        tn_scope scope = tn_scope_begin();
        tn_list_append(results, slopes_along(call, tn_list_get(spacings, shared ? 0 : i), dims.at[i], edge_order));
        tn_scope_end(scope);
    }
    tn_set_list_result(call, results);
}

static void one_spacing_compose(tn_op_call *call) {
    find_gradient(call, TN_LIST(arg_is_none(call, 1) ? tn_int(1) : tn_arg_tensor(call, 1)), true);
}

#define DIMS_AND_ORDER "int[1]? dim=None, int edge_order=1) -> Tensor[]"

const tn_op gradient_op = {
    SCHEMA("gradient.scalarint(Tensor self, *, Scalar? spacing=None, " DIMS_AND_ORDER),
    .aliases = "gradient.scalararray",
    .compose = one_spacing_compose,
};

static void unit_spacing_compose(tn_op_call *call) {
    find_gradient(call, TN_LIST(tn_int(1)), true);
}

const tn_op gradient_unit_op = {
    SCHEMA("gradient.array(Tensor self, *, int[] dim, int edge_order=1) -> Tensor[]"),
    .compose = unit_spacing_compose,
};

static void spacings_compose(tn_op_call *call) {
    tn_floats given = tn_arg_floats(call, 1);
    tn_list *spacings = tn_list_new();
    for (int i = 0; i < given.count; i++)
        tn_list_append(spacings, tn_float(given.at[i]));
    find_gradient(call, spacings, false);
}

const tn_op gradient_spacings_op = {
    SCHEMA("gradient.scalarrayint(Tensor self, *, float[] spacing, " DIMS_AND_ORDER),
    .aliases = "gradient.scalarrayarray",
    .compose = spacings_compose,
};

static void coordinates_compose(tn_op_call *call) {
    const tn_array_list *given = tn_arg_arrays(call, 1);
    for (int64_t i = 0; i < given->count; i++)
        if (given->at[i].ndim == 0)
            tn_call_fail(call, TN_ERROR_SHAPE, "expected vectors of coordinates, but item %lld has shape []",
                         (long long)i);
    find_gradient(call, tn_arg_list(call, 1), false);
}

const tn_op gradient_coordinates_op = {
    SCHEMA("gradient.tensorarrayint(Tensor self, *, Tensor[] spacing, " DIMS_AND_ORDER),
    .aliases = "gradient.tensorarray",
    .compose = coordinates_compose,
};

tn_list *tn_gradient(tn_tensor *self, double spacing, tn_dims dims, int64_t edge_order) {
    return call_for_list(&gradient_op, TN_ARGS(TENSOR(self), FLOAT(spacing), dims_or_all(&dims), INT(edge_order)));
}

tn_list *tn_gradient_with(tn_tensor *self, tn_list *coordinates, tn_dims dims, int64_t edge_order) {
    return call_for_list(&gradient_coordinates_op,
                         TN_ARGS(TENSOR(self), LIST(coordinates), dims_or_all(&dims), INT(edge_order)));
}
