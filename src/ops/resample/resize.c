/* Resampling along one or two dimensions, and the resizing that is made of it. */
#include "ops/resample/resize.h"

#include <math.h>

static const char *const filter_names[] = {"nearest",   "nearest-exact", "linear", "cubic",
                                           "linear-aa", "cubic-aa",      NULL};

/* ---- The primitive ---- */

enum { SELF, DIM, SIZE, FILTER, STEP, ALIGN_CORNERS, TRANSPOSED };

static void define_resampled(tn_op_call *call, int64_t dim, tn_dims sizes, const double *steps) {
    const tn_array *self = tn_arg_array(call, SELF);
    tn_dims shape = tn_array_shape(self);
    if (dim < 0 || !check_dtype(call, self->dtype, REALS) || arg_choice(call, FILTER, filter_names) < 0)
        return;
    for (int64_t i = 0; i < sizes.count; i++) {
        if (sizes.at[i] < 1 || shape.at[dim + i] < 1 || !(steps[i] >= 0 && steps[i] < 0x1p63))
            tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot go from %lld elements to %lld in steps of %g",
                         (long long)shape.at[dim + i], (long long)sizes.at[i], steps[i]);
        shape.at[dim + i] = sizes.at[i];
    }
    tn_require_arg(call, SELF, self->dtype, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, self->dtype, shape, TN_CONTIGUOUS_FORMAT);
}

static void resample_shape(tn_op_call *call) {
    define_resampled(call, arg_existing_dim(call, DIM), TN_DIMS(tn_arg_int(call, SIZE)),
                     &(double){tn_arg_float(call, STEP)});
}

/* The op is linear, so its derivative is its transpose. */
static void resample_derivative(tn_backward_step *step) {
    int64_t dim = tn_saved_int(step, DIM);
    tn_set_arg_grad(step, SELF,
                    CALL(resample_op, TENSOR(tn_result_grad(step, 0)), INT(dim),
                         INT(tn_saved_array(step, SELF)->shape[dim]), STRING(tn_saved_string(step, FILTER)),
                         FLOAT(tn_saved_float(step, STEP)), BOOL(tn_saved_int(step, ALIGN_CORNERS)),
                         BOOL(!tn_saved_int(step, TRANSPOSED))));
}

const tn_op resample_op = {
    SCHEMA("_resample(Tensor self, int dim, int size, str filter, float step, bool align_corners, bool transposed) "
           "-> Tensor"),
    .shape = resample_shape,
    .derivative = resample_derivative,
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

/* ---- The same along `dim` and the next, with no pass over memory in between ---- */

static void planes_shape(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, DIM);
    tn_floats steps = tn_arg_floats(call, STEP);
    if (dim + 2 > tn_arg_array(call, SELF)->ndim || tn_arg_dims(call, SIZE).count != 2 || steps.count != 2)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "needs two dimensions from `dim` on, two sizes and two steps");
    else
        define_resampled(call, dim, tn_arg_dims(call, SIZE), steps.at);
}

/* The last dimension is the slowest to resample, so its turn comes when the array is smallest. */
static void planes_compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, SELF);
    int64_t dim = tn_arg_int(call, DIM);
    tn_dims size = tn_arg_dims(call, SIZE);
    bool shrinks = size.at[0] < tn_size(x, dim);
    for (int turn = 0; turn < 2; turn++) {
        int i = shrinks ? turn : 1 - turn;
        x = CALL(resample_op, TENSOR(x), INT(dim + i), INT(size.at[i]), STRING(tn_arg_string(call, FILTER)),
                 FLOAT(tn_arg_floats(call, STEP).at[i]), BOOL(tn_arg_int(call, ALIGN_CORNERS)),
                 BOOL(tn_arg_int(call, TRANSPOSED)));
    }
    tn_set_result(call, 0, x);
}

static void planes_derivative(tn_backward_step *step) {
    int64_t dim = tn_saved_int(step, DIM);
    tn_dims size = tn_dims_from(tn_saved_array(step, SELF)->shape + dim, 2);
    tn_floats steps = tn_saved_floats(step, STEP);
    tn_set_arg_grad(step, SELF,
                    CALL(resample_planes_op, TENSOR(tn_result_grad(step, 0)), INT(dim), DIMS(&size),
                         STRING(tn_saved_string(step, FILTER)), FLOATS(&steps), BOOL(tn_saved_int(step, ALIGN_CORNERS)),
                         BOOL(!tn_saved_int(step, TRANSPOSED))));
}

const tn_op resample_planes_op = {
    SCHEMA("_resample_planes(Tensor self, int dim, int[] size, str filter, float[] step, bool align_corners, "
           "bool transposed) -> Tensor"),
    .shape = planes_shape,
    .compose = planes_compose,
    .derivative = planes_derivative,
    .tangent = tangent_of_linear,
};

/* ---- Arguments ---- */

bool check_spatial_rank(const tn_op_call *call, int64_t rank) {
    static const char *const layouts[] = {"[N, C, L]", "[N, C, H, W]", "[N, C, D, H, W]"};
    tn_dims shape = tn_array_shape(tn_arg_array(call, 0));
    if (shape.count == rank + 2 && dims_product(&shape, 1, shape.count) > 0)
        return true;
    tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of %s, where only N may be 0, but got %s", layouts[rank - 1],
                 tn_dims_text(shape).text);
    return false;
}

bool read_size_or_scales(const tn_op_call *call, int scales_arg, bool one_repeats, struct resizing *resizing) {
    const tn_array *input = tn_arg_array(call, 0);
    tn_dims size = tn_arg_dims(call, 1);
    tn_floats scales = tn_arg_floats(call, scales_arg);
    int64_t rank = input->ndim - 2, count = size.count + scales.count;
    if ((size.count > 0) == (scales.count > 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "needs either the output's size or scale factors, and not both");
    else if (count != rank && !(one_repeats && count == 1))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "an input of %s needs %lld sizes or scale factors, but got %lld",
                     array_shape_text(input).text, (long long)rank, (long long)count);
    resizing->size.count = resizing->scales.count = rank;
    for (int64_t d = 0; d < rank && !tn_error(); d++) {
        double scale = scales.count > 0 ? scales.at[d % count] : 0, scaled = (double)input->shape[2 + d] * scale;
        if (scales.count > 0 && !(scaled >= 1 && scaled < 0x1p63))
            tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot scale a size of %lld by %g", (long long)input->shape[2 + d],
                         scale);
        else
            resizing->size.at[d] = scales.count > 0 ? (int64_t)scaled : size.at[d % count];
        resizing->scales.at[d] = scale;
    }
    return !tn_error();
}

/* ---- Resizing ---- */

static bool check_resizing(const tn_op_call *call, const struct resizing *resizing) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    bool takes_bytes = resizing->filter <= NEAREST_EXACT || resizing->size.count == 2;
    for (int64_t d = 0; d < resizing->size.count; d++)
        if (resizing->size.at[d] < 1)
            tn_call_fail(call, TN_ERROR_SHAPE, "the output's size must be positive, but is %s",
                         tn_dims_text(resizing->size).text);
    return !tn_error() && ((dtype == TN_UINT8 && takes_bytes) || check_dtype(call, dtype, REALS));
}

/* The distance between neighbouring outputs, in inputs. */
static double step_of(const struct resizing *resizing, int64_t d, int64_t from) {
    int64_t to = resizing->size.at[d];
    if (resizing->align_corners)
        return to > 1 ? (double)(from - 1) / (double)(to - 1) : 0;
    return resizing->scales.at[d] > 0 ? 1 / resizing->scales.at[d] : (double)from / (double)to;
}

/* Where a size stays, PyTorch ignores the scale, except with the nearest and plain cubic filters. */
static bool is_left_alone(const struct resizing *resizing, int64_t d, int64_t from) {
    bool follows_scale = resizing->filter <= NEAREST_EXACT || resizing->filter == CUBIC;
    return from == resizing->size.at[d] && (step_of(resizing, d, from) == 1 || !follows_scale);
}

/* Resizes spatial dimension `d`, which is dimension `dim` of `x`. */
static tn_tensor *resize_dim(const struct resizing *resizing, tn_tensor *x, int64_t d, int64_t dim) {
    int64_t from = tn_size(x, dim);
    if (is_left_alone(resizing, d, from))
        return x;
    return CALL(resample_op, TENSOR(x), INT(dim), INT(resizing->size.at[d]), STRING(filter_names[resizing->filter]),
                FLOAT(step_of(resizing, d, from)), BOOL(resizing->align_corners), BOOL(false));
}

/* The same for that dimension and the next. */
static tn_tensor *resize_planes(const struct resizing *resizing, tn_tensor *x, int64_t d, int64_t dim) {
    int64_t height = tn_size(x, dim), width = tn_size(x, dim + 1);
    if (is_left_alone(resizing, d, height) || is_left_alone(resizing, d + 1, width))
        return resize_dim(resizing, resize_dim(resizing, x, d, dim), d + 1, dim + 1);
    tn_dims size = tn_dims_from(resizing->size.at + d, 2);
    tn_floats steps = {2, {step_of(resizing, d, height), step_of(resizing, d + 1, width)}};
    return CALL(resample_planes_op, TENSOR(x), INT(dim), DIMS(&size), STRING(filter_names[resizing->filter]),
                FLOATS(&steps), BOOL(resizing->align_corners), BOOL(false));
}

/* A volume's planes have their turn when there are fewest of them. */
static tn_tensor *resize_reals(const struct resizing *resizing, tn_tensor *x, int64_t first) {
    if (resizing->size.count < 3)
        return (resizing->size.count == 1 ? resize_dim : resize_planes)(resizing, x, 0, first);
    if (resizing->size.at[0] < tn_size(x, first))
        return resize_planes(resizing, resize_dim(resizing, x, 0, first), 1, first + 1);
    return resize_dim(resizing, resize_planes(resizing, x, 1, first + 1), 0, first);
}

/* As in PyTorch, rows come first, each pass gives whole levels, and no blending filter alters a size that stays. */
static tn_tensor *resize_bytes(const struct resizing *resizing, tn_tensor *x, int64_t first) {
    x = tn_to_dtype(x, TN_FLOAT32);
    for (int64_t d = resizing->size.count - 1; d >= 0; d--) {
        if (resizing->filter <= NEAREST_EXACT) {
            x = resize_dim(resizing, x, d, first + d);
        } else if (tn_size(x, first + d) != resizing->size.at[d]) {
            x = tn_add(resize_dim(resizing, x, d, first + d), tn_float(0.5));
            x = tn_floor(tn_clamp(x, tn_int(0), tn_int(UINT8_MAX)));
        }
    }
    return x;
}

static bool has_channels_last(const tn_array *input) {
    if (input->ndim == 5)
        return input->strides[1] == 1 && input->shape[1] > 1;
    return tn_array_memory_format(input) == TN_CHANNELS_LAST;
}

void resize(tn_op_call *call, const struct resizing *resizing) {
    const tn_array *input = tn_arg_array(call, 0);
    if (!check_resizing(call, resizing))
        return;
    bool channels_last = has_channels_last(input);
    int64_t first = channels_last ? 1 : 2;
    tn_tensor *x = tn_arg_tensor(call, 0);
    if (channels_last)
        x = tn_movedim(x, TN_DIMS(1), TN_DIMS(-1));
    tn_tensor *y = input->dtype == TN_UINT8
                       ? resize_bytes(resizing, x, first)
                       : resize_reals(resizing, resizing->filter > NEAREST_EXACT ? widened(x) : x, first);
    y = y == x ? tn_clone_with(x, TN_CONTIGUOUS_FORMAT) : tn_contiguous(tn_to_dtype(y, input->dtype));
    tn_set_result(call, 0, channels_last ? tn_movedim(y, TN_DIMS(-1), TN_DIMS(1)) : y);
}
