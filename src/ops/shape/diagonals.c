/* Diagonals and triangles. */
#include "ops/ops.h"

/* ---- diagonal ---- */

/* Reads two different dimensions from an argument and the next. */
static bool arg_two_dims(tn_op_call *call, int arg, int64_t ndim, int64_t *first, int64_t *second) {
    *first = tn_arg_dim(call, arg, ndim);
    *second = tn_arg_dim(call, arg + 1, ndim);
    if (*first == *second)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "needs two different dimensions, but both are %lld", (long long)*first);
    return !tn_error();
}

static void diagonal_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t offset = tn_arg_int(call, 1), rows, columns;
    if (!arg_two_dims(call, 2, self->ndim, &rows, &columns))
        return;
    int64_t height = self->shape[rows] + (offset < 0 ? offset : 0),
            width = self->shape[columns] - (offset > 0 ? offset : 0);
    int64_t length = height < width ? height : width;
    tn_dims shape = TN_NO_DIMS, strides = TN_NO_DIMS;
    for (int d = 0; d < self->ndim; d++) {
        if (d != rows && d != columns) {
            dims_insert(&shape, shape.count, self->shape[d]);
            dims_insert(&strides, strides.count, self->strides[d]);
        }
    }
    dims_insert(&shape, shape.count, length > 0 ? length : 0);
    /* The sum overflows only where there is no second element to step to. */
    int64_t step;
    dims_insert(&strides, strides.count,
                __builtin_add_overflow(self->strides[rows], self->strides[columns], &step) ? 1 : step);
    tn_define_view(call, shape, strides,
                   length <= 0  ? 0
                   : offset > 0 ? offset * self->strides[columns]
                                : -offset * self->strides[rows]);
}

static void diagonal_derivative(tn_backward_step *step) {
    tn_tensor *grad = zeros_for_self(step);
    tn_copy_(tn_diagonal(grad, tn_saved_int(step, 1), tn_saved_int(step, 2), tn_saved_int(step, 3)),
             tn_result_grad(step, 0));
    tn_set_arg_grad(step, 0, grad);
}

const tn_op diagonal_op = {
    SCHEMA("diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)"),
    .tags = TN_OP_VIEW,
    .shape = diagonal_shape,
    .derivative = diagonal_derivative,
};

tn_tensor *tn_diagonal(tn_tensor *self, int64_t offset, int64_t dim1, int64_t dim2) {
    return CALL(diagonal_op, TENSOR(self), INT(offset), INT(dim1), INT(dim2));
}

static void linalg_diagonal_compose(tn_op_call *call) {
    tn_set_result(call, 0,
                  tn_diagonal(tn_arg_tensor(call, 0), tn_arg_int(call, 1), tn_arg_int(call, 2), tn_arg_int(call, 3)));
}

const tn_op linalg_diagonal_op = {
    SCHEMA("linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)"),
    .compose = linalg_diagonal_compose,
};

static void trace_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->ndim != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a matrix, but got %s", array_shape_text(self).text);
    tn_set_result(call, 0, tn_sum(tn_diagonal(tn_arg_tensor(call, 0), 0, 0, 1)));
}

const tn_op trace_op = {
    SCHEMA("trace(Tensor self) -> Tensor"),
    .compose = trace_compose,
    AUTOCAST(FLOAT32, KEEP),
};

tn_tensor *tn_trace(tn_tensor *self) {
    return CALL(trace_op, TENSOR(self));
}

/* ---- Matrices from their diagonals ---- */

static void diag_embed_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t offset = tn_arg_int(call, 1), rows, columns, side;
    if (self->ndim == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "the tensor has no dimensions");
    if (!check_ndim(call, self->ndim + 1) || !arg_two_dims(call, 2, self->ndim + 1, &rows, &columns))
        return;
    int64_t length = self->shape[self->ndim - 1];
    if (offset < 0 ? __builtin_sub_overflow(length, offset, &side) : __builtin_add_overflow(length, offset, &side))
        side = INT64_MAX;
    tn_dims shape = tn_dims_from(self->shape, self->ndim - 1);
    dims_insert(&shape, rows < columns ? rows : columns, side);
    dims_insert(&shape, rows < columns ? columns : rows, side);
    tn_tensor *result = tn_zeros(shape, self->dtype, self->device);
    tn_copy_(tn_diagonal(result, offset, rows, columns), tn_arg_tensor(call, 0));
    tn_set_result(call, 0, result);
}

static void diag_embed_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    tn_set_arg_grad(step, 0, tn_diagonal(grad, tn_saved_int(step, 1), tn_saved_int(step, 2), tn_saved_int(step, 3)));
}

static void diag_embed_batch(tn_op_call *call, const tn_batch *batch) {
    int64_t ndim = sample_ndim(call, batch, 0) + 1;
    int64_t first = tn_arg_dim(call, 2, ndim), second = tn_arg_dim(call, 3, ndim);
    if (ndim > 1)
        call_again(call, (tn_value[]){tn_arg_value(call, 0), tn_arg_value(call, 1), INT(first + 1), INT(second + 1)});
}

const tn_op diag_embed_op = {
    SCHEMA("diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor"),
    .compose = diag_embed_compose,
    .derivative = diag_embed_derivative,
    .batch = diag_embed_batch,
};

tn_tensor *tn_diag_embed(tn_tensor *self, int64_t offset, int64_t dim1, int64_t dim2) {
    return CALL(diag_embed_op, TENSOR(self), INT(offset), INT(dim1), INT(dim2));
}

static void diag_compose(tn_op_call *call) {
    const tn_array *array = tn_arg_array(call, 0);
    tn_tensor *self = tn_arg_tensor(call, 0);
    int64_t offset = tn_arg_int(call, 1);
    if (array->ndim != 1 && array->ndim != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a vector or a matrix, but got %s", array_shape_text(array).text);
    tn_set_result(call, 0,
                  array->ndim == 1 ? tn_diag_embed(self, offset, 0, 1) : tn_clone(tn_diagonal(self, offset, 0, 1)));
}

const tn_op diag_op = {
    SCHEMA("diag(Tensor self, int diagonal=0) -> Tensor"),
    .compose = diag_compose,
};

tn_tensor *tn_diag(tn_tensor *self, int64_t diagonal) {
    return CALL(diag_op, TENSOR(self), INT(diagonal));
}

static void diagflat_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_diag_embed(tn_flatten(tn_arg_tensor(call, 0), 0, -1), tn_arg_int(call, 1), 0, 1));
}

const tn_op diagflat_op = {
    SCHEMA("diagflat(Tensor self, int offset=0) -> Tensor"),
    .compose = diagflat_compose,
};

tn_tensor *tn_diagflat(tn_tensor *self, int64_t offset) {
    return CALL(diagflat_op, TENSOR(self), INT(offset));
}

static void eye_compose(tn_op_call *call) {
    tn_dims shape = TN_DIMS(tn_arg_int(call, 0), tn_arg_int(call, 1));
    tn_tensor *result = tn_zeros(shape, (tn_dtype)tn_arg_int(call, 2), tn_call_device(call));
    tn_fill_(tn_diagonal(result, 0, 0, 1), tn_int(1));
    tn_set_result(call, 0, result);
}

const tn_op eye_op = {
    SCHEMA("eye.m(int n, int m, " OPTIONS ") -> Tensor"),
    .compose = eye_compose,
};

tn_tensor *tn_eye(int64_t rows, int64_t columns, tn_dtype dtype, tn_device device) {
    return CALL(eye_op, INT(rows), INT(columns), INT(dtype), DEVICE(device));
}

static void square_eye_compose(tn_op_call *call) {
    int64_t side = tn_arg_int(call, 0);
    tn_set_result(call, 0, tn_eye(side, side, (tn_dtype)tn_arg_int(call, 1), tn_call_device(call)));
}

const tn_op square_eye_op = {
    SCHEMA("eye(int n, " OPTIONS ") -> Tensor"),
    .compose = square_eye_compose,
};

/* ---- block_diag ---- */

/* An item as a matrix, in which a vector is one row. */
static tn_dims block_shape(const tn_array *item) {
    return TN_DIMS(item->ndim == 2 ? item->shape[0] : 1, size_along(item, item->ndim - 1));
}

/* The view of `matrix` that the next block covers. It moves `corner` past it. */
static tn_tensor *next_block(tn_tensor *matrix, const tn_array *item, tn_dims *corner) {
    tn_dims shape = block_shape(item);
    for (int d = 0; d < 2; d++) {
        matrix = tn_narrow(matrix, d, corner->at[d], shape.at[d]);
        corner->at[d] += shape.at[d];
    }
    return matrix;
}

static void block_diag_compose(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    tn_dims shape = TN_DIMS(items->count == 0, 0), corner = TN_DIMS(0, 0);
    for (const tn_array *item = items->at; item < items->at + items->count; item++) {
        if (item->ndim > 2)
            tn_call_fail(call, TN_ERROR_SHAPE, "a block has at most 2 dimensions, but one is %s",
                         array_shape_text(item).text);
        for (int d = 0; d < 2; d++)
            if (__builtin_add_overflow(shape.at[d], block_shape(item).at[d], &shape.at[d]))
                tn_call_fail(call, TN_ERROR_SHAPE, "the joined size overflows");
    }
    tn_tensor *result = tn_zeros(shape, tn_promote_args(call, 0, 1), tn_call_device(call));
    for (int64_t i = 0; i < items->count && !tn_error(); i++)
        tn_copy_(next_block(result, &items->at[i], &corner), tn_list_get(tn_arg_list(call, 0), i));
    tn_set_result(call, 0, result);
}

static void block_diag_derivative(tn_backward_step *step) {
    tn_dims corner = TN_DIMS(0, 0);
    for (int64_t i = 0; i < tn_saved_item_count(step, 0); i++) {
        const tn_array *item = tn_saved_item_array(step, 0, i);
        tn_set_item_grad(step, 0, i, tn_view(next_block(tn_result_grad(step, 0), item, &corner), tn_array_shape(item)));
    }
}

const tn_op block_diag_op = {
    SCHEMA("block_diag(Tensor[] tensors) -> Tensor"),
    .compose = block_diag_compose,
    .derivative = block_diag_derivative,
};

tn_tensor *tn_block_diag(tn_list *tensors) {
    return CALL(block_diag_op, LIST(tensors));
}

/* ---- Triangles ---- */

static void keep_triangle(tn_op_call *call, const tn_op *compare) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->ndim < 2) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected matrices, but got %s", array_shape_text(self).text);
        return;
    }
    int64_t height = self->shape[self->ndim - 2], width = self->shape[self->ndim - 1], diagonal = tn_arg_int(call, 1);
    diagonal = diagonal < -height ? -height : diagonal > width ? width : diagonal;
    tn_tensor *edge = lay_along(tn_arange(diagonal, diagonal + height, 1, TN_INT64, self->device), 0, 2);
    tn_tensor *kept = CALL(*compare, TENSOR(positions_along(width, 1, 2, self->device)), TENSOR(edge));
    FORWARD(call, where_op, TENSOR(kept), TENSOR(tn_arg_tensor(call, 0)), BOOL(false));
}

static void tril_compose(tn_op_call *call) {
    keep_triangle(call, &le_op);
}

const tn_op tril_op = {
    SCHEMA("tril(Tensor self, int diagonal=0) -> Tensor"),
    .compose = tril_compose,
};

tn_tensor *tn_tril(tn_tensor *self, int64_t diagonal) {
    return CALL(tril_op, TENSOR(self), INT(diagonal));
}

tn_status tn_tril_(tn_tensor *self, int64_t diagonal) {
    return CALL_IN_PLACE(tril_op, TENSOR(self), INT(diagonal));
}

static void triu_compose(tn_op_call *call) {
    keep_triangle(call, &ge_op);
}

const tn_op triu_op = {
    SCHEMA("triu(Tensor self, int diagonal=0) -> Tensor"),
    .compose = triu_compose,
};

tn_tensor *tn_triu(tn_tensor *self, int64_t diagonal) {
    return CALL(triu_op, TENSOR(self), INT(diagonal));
}

tn_status tn_triu_(tn_tensor *self, int64_t diagonal) {
    return CALL_IN_PLACE(triu_op, TENSOR(self), INT(diagonal));
}
