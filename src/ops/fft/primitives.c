/* The three Fourier transforms that have kernels, and their derivatives. */
#include "ops/fft/fft.h"

#define LONGEST ((int64_t)1 << 30)

enum { SELF, DIM, NORMALIZATION, LAST };

bool check_fft_length(const tn_op_call *call, int64_t length) {
    if (length < 1 || length > LONGEST)
        tn_call_fail(call, TN_ERROR_SHAPE, "a transform takes from 1 to 2^30 points, but got %lld", (long long)length);
    return !tn_error();
}

static tn_dtype complex_dtype(tn_dtype dtype) {
    return tn_promote_types(dtype, TN_COMPLEX64);
}

tn_tensor *fft_real_input(tn_tensor *tensor) {
    return tn_to_dtype(tensor, tn_tensor_dtype(tensor) == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32);
}

tn_tensor *fft_complex_input(tn_tensor *tensor) {
    return tn_error() ? NULL : tn_to_dtype(tensor, complex_dtype(tn_tensor_dtype(tensor)));
}

tn_tensor *fitted_to(tn_tensor *tensor, int64_t dim, int64_t size) {
    tn_dims shape = tn_shape(tensor);
    if (tn_error() || shape.at[dim] == size)
        return tensor;
    if (shape.at[dim] > size)
        return tn_narrow(tensor, dim, 0, size);
    shape.at[dim] = size - shape.at[dim];
    return tn_cat(TN_LIST(tensor, tn_new_zeros(tensor, shape)), dim);
}

/* Checks the arguments that the three share, and gives the dimensions. */
static bool read_transform(tn_op_call *call, int64_t fewest_dims, tn_dims *dims) {
    const tn_array *self = tn_arg_array(call, SELF);
    int64_t normalization = tn_arg_int(call, NORMALIZATION);
    *dims = tn_arg_dims(call, DIM);
    if (normalization < BY_NOTHING || normalization > BY_POINTS)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`normalization` must be 0, 1 or 2, but is %lld",
                     (long long)normalization);
    else if (dims->count < fewest_dims || dims->count > self->ndim)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot transform %lld dimensions of %s", (long long)dims->count,
                     array_shape_text(self).text);
    if (tn_error() || !wrap_dims(call, dims, self->ndim))
        return false;
    for (int64_t i = 0; i < dims->count; i++)
        check_fft_length(call, self->shape[dims->at[i]]);
    tn_set_arg_dims(call, DIM, *dims);
    tn_require_arg(call, SELF, self->dtype, TN_CONTIGUOUS_FORMAT);
    return !tn_error();
}

static tn_tensor *transform_grad(tn_backward_step *step, const tn_op *op, tn_tensor *grad, tn_value last) {
    tn_dims dims = tn_saved_dims(step, DIM);
    return CALL(*op, TENSOR(grad), DIMS(&dims), INT(tn_saved_int(step, NORMALIZATION)), last);
}

static int64_t halved_dim(const tn_backward_step *step) {
    tn_dims dims = tn_saved_dims(step, DIM);
    return dims.at[dims.count - 1];
}

/* Multiplies those of a real signal's terms that also stand for their conjugates: all but 0 and length / 2. */
static tn_tensor *scale_paired_terms(tn_tensor *terms, int64_t dim, int64_t length, double factor) {
    tn_tensor *factors = tn_ones(TN_DIMS(length / 2 + 1), dtype_real(tn_tensor_dtype(terms)), tn_tensor_device(terms));
    tn_fill_(tn_slice(factors, 0, 1, (length + 1) / 2, 1), tn_float(factor));
    return tn_error() ? NULL : tn_mul(terms, lay_along(factors, dim, tn_dim(terms)));
}

/* ---- Complex to complex ---- */

static void c2c_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, SELF);
    tn_dims dims;
    if (!check_dtype(call, self->dtype, COMPLEXES) || !read_transform(call, 0, &dims))
        return;
    tn_define_result(call, 0, self->dtype, tn_array_shape(self), TN_CONTIGUOUS_FORMAT);
    if (dims.count == 0)
        tn_skip_kernels(call);
}

static void c2c_compose(tn_op_call *call) {
    if (check_composable(call, tn_arg_dims(call, DIM).count == 0))
        tn_set_result(call, 0, tn_clone_with(tn_arg_tensor(call, SELF), TN_CONTIGUOUS_FORMAT));
}

static void c2c_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, SELF,
                    transform_grad(step, &fft_c2c_op, tn_result_grad(step, 0), BOOL(!tn_saved_int(step, LAST))));
}

const tn_op fft_c2c_op = {
    SCHEMA("_fft_c2c(Tensor self, int[] dim, int normalization, bool forward) -> Tensor"),
    .shape = c2c_shape,
    .compose = c2c_compose,
    .derivative = c2c_derivative,
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

/* ---- Real to complex ---- */

static void r2c_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, SELF);
    tn_dims dims, shape = tn_array_shape(self);
    if (self->dtype != TN_FLOAT32 && self->dtype != TN_FLOAT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "expected float32 or float64, but got %s", tn_dtype_name(self->dtype));
    if (!read_transform(call, 1, &dims))
        return;
    int64_t *halved = &shape.at[dims.at[dims.count - 1]];
    if (tn_arg_int(call, LAST))
        *halved = *halved / 2 + 1;
    else
        tn_skip_kernels(call);
    tn_define_result(call, 0, complex_dtype(self->dtype), shape, TN_CONTIGUOUS_FORMAT);
}

static void r2c_compose(tn_op_call *call) {
    if (check_composable(call, !tn_arg_int(call, LAST)))
        FORWARD(call, fft_c2c_op, TENSOR(fft_complex_input(tn_arg_tensor(call, SELF))), tn_arg_value(call, DIM),
                tn_arg_value(call, NORMALIZATION), BOOL(true));
}

/* The real part of the backward transform. _fft_c2r gives that, except that it counts the paired terms twice. */
static void r2c_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    int64_t dim = halved_dim(step), length = tn_saved_array(step, SELF)->shape[dim];
    if (tn_saved_int(step, LAST))
        grad = transform_grad(step, &fft_c2r_op, scale_paired_terms(grad, dim, length, 0.5), INT(length));
    else
        grad = tn_real(transform_grad(step, &fft_c2c_op, grad, BOOL(false)));
    tn_set_arg_grad(step, SELF, grad);
}

const tn_op fft_r2c_op = {
    SCHEMA("_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor"),
    .shape = r2c_shape,
    .compose = r2c_compose,
    .derivative = r2c_derivative,
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};

/* ---- Complex to real ---- */

static void c2r_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, SELF);
    int64_t length = tn_arg_int(call, LAST);
    tn_dims dims, shape = tn_array_shape(self);
    if (!check_dtype(call, self->dtype, COMPLEXES) || !read_transform(call, 1, &dims) ||
        !check_fft_length(call, length))
        return;
    int64_t *halved = &shape.at[dims.at[dims.count - 1]];
    if (*halved != length / 2 + 1) {
        tn_call_fail(call, TN_ERROR_SHAPE, "a signal of length %lld has %lld terms, but got %lld", (long long)length,
                     (long long)length / 2 + 1, (long long)*halved);
        return;
    }
    *halved = length;
    tn_define_result(call, 0, dtype_real(self->dtype), shape, TN_CONTIGUOUS_FORMAT);
}

static void c2r_derivative(tn_backward_step *step) {
    tn_tensor *terms = transform_grad(step, &fft_r2c_op, tn_result_grad(step, 0), BOOL(true));
    if (terms)
        tn_set_arg_grad(step, SELF, scale_paired_terms(terms, halved_dim(step), tn_saved_int(step, LAST), 2));
}

const tn_op fft_c2r_op = {
    SCHEMA("_fft_c2r(Tensor self, int[] dim, int normalization, int last_dim_size) -> Tensor"),
    .shape = c2r_shape,
    .derivative = c2r_derivative,
    .batch = batch_along_dim,
    .tangent = tangent_of_linear,
};
