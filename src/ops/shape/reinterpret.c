/* Views that see the same bytes as another dtype. */
#include "ops/ops.h"

/* ---- Complex numbers as pairs of reals ---- */

static void view_as_real_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_dtype(call, self->dtype, COMPLEXES) || !check_ndim(call, self->ndim + 1))
        return;
    tn_dims shape = tn_array_shape(self), strides = array_strides(self);
    for (int d = 0; d < self->ndim; d++)
        strides.at[d] *= 2;
    dims_insert(&shape, self->ndim, 2);
    dims_insert(&strides, self->ndim, 1);
    tn_define_view_as(call, dtype_real(self->dtype), shape, strides, 0);
}

static void view_as_real_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    bool paired = tn_is_contiguous(grad) && tn_storage_offset(grad) % 2 == 0;
    tn_set_arg_grad(step, 0, tn_view_as_complex(paired ? grad : tn_clone_with(grad, TN_CONTIGUOUS_FORMAT)));
}

const tn_op view_as_real_op = {
    SCHEMA("view_as_real(Tensor(a) self) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = view_as_real_shape,
    .derivative = view_as_real_derivative,
};

tn_tensor *tn_view_as_real(tn_tensor *self) {
    return CALL(view_as_real_op, TENSOR(self));
}

/* The geometry of `self` in elements of another size, of which its last dimension must be a dense run. */
static bool resized_elements(const tn_op_call *call, tn_dtype dtype, tn_dims *shape, tn_dims *strides) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t from = dtype_size(self->dtype), to = dtype_size(dtype), last = self->ndim - 1;
    *shape = tn_array_shape(self);
    *strides = array_strides(self);
    if (from == to)
        return true;
    bool fits = last >= 0 && (self->strides[last] == 1 || self->shape[last] == 1 || self->numel == 0);
    for (int d = 0; d <= last && fits; d++) {
        int64_t *count = d == last ? &shape->at[d] : &strides->at[d];
        bool matters = d == last || (self->shape[d] > 1 && self->numel > 0);
        fits = !matters || *count * from % to == 0;
        *count = *count * from / to;
    }
    if (fits)
        strides->at[last] = 1;
    else
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "%s of shape %s and strides %s does not split into rows of whole %s elements",
                     tn_dtype_name(self->dtype), array_shape_text(self).text, tn_dims_text(array_strides(self)).text,
                     tn_dtype_name(dtype));
    return fits;
}

static void view_as_complex_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->dtype != TN_FLOAT32 && self->dtype != TN_FLOAT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "expected float32 or float64, but got %s", tn_dtype_name(self->dtype));
    else if (size_along(self, self->ndim - 1) != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "the last size must be 2, but the shape is %s", array_shape_text(self).text);
    tn_dtype dtype = tn_promote_types(self->dtype, TN_COMPLEX64);
    tn_dims shape, strides;
    if (tn_error() || !resized_elements(call, dtype, &shape, &strides))
        return;
    shape.count = --strides.count;
    tn_define_view_as(call, dtype, shape, strides, 0);
}

static void view_as_complex_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_view_as_real(tn_result_grad(step, 0)));
}

const tn_op view_as_complex_op = {
    SCHEMA("view_as_complex(Tensor(a) self) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = view_as_complex_shape,
    .derivative = view_as_complex_derivative,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_view_as_complex(tn_tensor *self) {
    return CALL(view_as_complex_op, TENSOR(self));
}

static void real_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_set_result(call, 0,
                  tn_dtype_is_complex(tn_arg_array(call, 0)->dtype) ? tn_select(tn_view_as_real(self), -1, 0) : self);
}

const tn_op real_op = {
    SCHEMA("real(Tensor(a) self) -> Tensor(a)"),
    .compose = real_compose,
};

tn_tensor *tn_real(tn_tensor *self) {
    return CALL(real_op, TENSOR(self));
}

static void imag_compose(tn_op_call *call) {
    if (check_dtype(call, tn_arg_array(call, 0)->dtype, COMPLEXES))
        tn_set_result(call, 0, tn_select(tn_view_as_real(tn_arg_tensor(call, 0)), -1, 1));
}

const tn_op imag_op = {
    SCHEMA("imag(Tensor(a) self) -> Tensor(a)"),
    .compose = imag_compose,
};

tn_tensor *tn_imag(tn_tensor *self) {
    return CALL(imag_op, TENSOR(self));
}

/* ---- Raw bits ---- */

static void view_dtype_shape(tn_op_call *call) {
    tn_dtype dtype = (tn_dtype)tn_arg_int(call, 1);
    tn_dims shape, strides;
    if (dtype == TN_BOOL && tn_arg_array(call, 0)->dtype != TN_BOOL)
        tn_call_fail(call, TN_ERROR_DTYPE, "cannot see other bytes as bool, which must be 0 or 1; use tn_to_dtype");
    else if (resized_elements(call, dtype, &shape, &strides))
        tn_define_view_as(call, dtype, shape, strides, 0);
}

const tn_op view_dtype_op = {
    SCHEMA("view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)"),
    .tags = TN_OP_VIEW | TN_OP_NO_GRADIENT,
    .shape = view_dtype_shape,
};

tn_tensor *tn_view_dtype(tn_tensor *self, tn_dtype dtype) {
    return CALL(view_dtype_op, TENSOR(self), INT(dtype));
}
