/* Matrix products. One primitive, which can transpose its operands and add a bias, serves them all, and is its own
   derivative. */
#include "ops/ops.h"

static tn_tensor *product(tn_tensor *a, bool transpose_a, tn_tensor *b, bool transpose_b) {
    return CALL(product_op, TENSOR(a), TENSOR(b), NONE, BOOL(transpose_a), BOOL(transpose_b));
}

static bool check_operands(const tn_op_call *call, bool shapes_fit) {
    const tn_array *a = tn_arg_array(call, 0), *b = tn_arg_array(call, 1);
    if (!shapes_fit)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot multiply %s by %s", array_shape_text(a).text,
                     array_shape_text(b).text);
    return shapes_fit && check_same_dtype(call, 0, 1) && check_dtype(call, a->dtype, NUMERIC);
}

static int64_t rows(const tn_array *matrix, bool transposed) {
    return matrix->shape[matrix->ndim - (transposed ? 1 : 2)];
}

static int64_t columns(const tn_array *matrix, bool transposed) {
    return rows(matrix, !transposed);
}

static bool matrices_fit(const tn_array *a, bool transpose_a, const tn_array *b, bool transpose_b) {
    return a->ndim == b->ndim && (a->ndim == 2 || (a->ndim == 3 && a->shape[0] == b->shape[0])) &&
           columns(a, transpose_a) == rows(b, transpose_b);
}

static void product_shape(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0), *b = tn_arg_array(call, 1);
    bool transpose_a = tn_arg_int(call, 3), transpose_b = tn_arg_int(call, 4);
    if (!check_operands(call, matrices_fit(a, transpose_a, b, transpose_b)))
        return;
    int64_t m = rows(a, transpose_a), n = columns(b, transpose_b);
    if (!check_same_dtype(call, 0, 2) || !check_shape(call, 2, "a bias", TN_DIMS(n)))
        return;
    tn_require_arg(call, 2, a->dtype, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, a->dtype, a->ndim == 3 ? TN_DIMS(a->shape[0], m, n) : TN_DIMS(m, n),
                     TN_CONTIGUOUS_FORMAT);
}

/* With y = a b: da = dy b^H, and db = a^H dy. For a transposed operand, the product is turned round. */
static void product_derivative(tn_backward_step *step) {
    tn_tensor *dy = tn_result_grad(step, 0);
    bool transpose_a = tn_saved_int(step, 3), transpose_b = tn_saved_int(step, 4);
    if (tn_needs_grad(step, 0)) {
        tn_tensor *b = tn_conj(tn_saved_arg(step, 1));
        tn_set_arg_grad(step, 0, transpose_a ? product(b, transpose_b, dy, true) : product(dy, false, b, !transpose_b));
    }
    if (tn_needs_grad(step, 1)) {
        tn_tensor *a = tn_conj(tn_saved_arg(step, 0));
        tn_set_arg_grad(step, 1, transpose_b ? product(dy, true, a, transpose_a) : product(a, !transpose_a, dy, false));
    }
    tn_set_arg_grad(step, 2, dy);
}

/* With one matrix for all samples, they are more rows of a single product. Products over one element, which are the
   per-sample gradients of a linear layer, are a broadcast. */
static void product_batch(tn_op_call *call, const tn_batch *batch) {
    bool transpose_a = tn_arg_int(call, 3), transpose_b = tn_arg_int(call, 4);
    int64_t ndim = batch->results[0].ndim;
    tn_tensor *a = tn_arg_tensor(call, 0), *b = tn_arg_tensor(call, 1), *result;
    tn_tensor *shared_bias = is_batched(batch, 2) ? NULL : tn_arg_tensor(call, 2);
    if (columns(tn_arg_array(call, 0), transpose_a) == 1 && !shared_bias && (batch->args & 3)) {
        result = tn_mul(transpose_a ? tn_transpose(a, -1, -2) : a, transpose_b ? tn_transpose(b, -1, -2) : b);
    } else if (ndim == 2 && !is_batched(batch, 1)) {
        a = batched_arg(call, batch, 0);
        a = tn_flatten(transpose_a ? tn_transpose(a, 1, 2) : a, 0, 1);
        result = CALL(product_op, TENSOR(a), TENSOR(b), TENSOR(shared_bias), BOOL(false), BOOL(transpose_b));
    } else {
        tn_tensor *(*operand)(tn_op_call *, const tn_batch *, int) = ndim == 2 ? batched_arg : merged_arg;
        result = CALL(product_op, TENSOR(operand(call, batch, 0)), TENSOR(operand(call, batch, 1)), TENSOR(shared_bias),
                      BOOL(transpose_a), BOOL(transpose_b));
    }
    tn_dims shape = tn_array_shape(&batch->results[0]);
    dims_insert(&shape, 0, batch->size);
    if (is_batched(batch, 2))
        result = tn_add(tn_reshape(result, shape), aligned_arg(call, batch, 2, ndim));
    tn_set_result(call, 0, result);
}

const tn_op product_op = {
    SCHEMA("_matmul(Tensor a, Tensor b, Tensor? bias=None, bool transpose_a=False, bool transpose_b=False) -> Tensor"),
    .shape = product_shape,
    .derivative = product_derivative,
    .saves = {TN_SAVE_ARG(1), TN_SAVE_ARG(0)},
    .tangent = tangent_of_bilinear,
    .batch = product_batch,
};

/* ---- mm and bmm ---- */

static void multiply_matrices(tn_op_call *call, int ndim) {
    const tn_array *a = tn_arg_array(call, 0), *b = tn_arg_array(call, 1);
    if (a->ndim != ndim || b->ndim != ndim)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected tensors of %d dimensions, but got %s and %s", ndim,
                     array_shape_text(a).text, array_shape_text(b).text);
    else if (check_operands(call, matrices_fit(a, false, b, false)))
        FORWARD(call, product_op, TENSOR(tn_arg_tensor(call, 0)), TENSOR(tn_arg_tensor(call, 1)));
}

static void mm_compose(tn_op_call *call) {
    multiply_matrices(call, 2);
}

const tn_op mm_op = {
    SCHEMA("mm(Tensor self, Tensor mat2) -> Tensor"),
    .compose = mm_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_mm(tn_tensor *self, tn_tensor *other) {
    return CALL(mm_op, TENSOR(self), TENSOR(other));
}

static void bmm_compose(tn_op_call *call) {
    multiply_matrices(call, 3);
}

const tn_op bmm_op = {
    SCHEMA("bmm(Tensor self, Tensor mat2) -> Tensor"),
    .compose = bmm_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_bmm(tn_tensor *self, tn_tensor *other) {
    return CALL(bmm_op, TENSOR(self), TENSOR(other));
}

/* ---- matmul and linear ---- */

/* Multiplies every row of `input`, whatever its leading dimensions, by one matrix or vector, in a single product. */
static void multiply_rows(tn_op_call *call, tn_tensor *input, tn_tensor *other, bool transposed, tn_tensor *bias) {
    tn_dims shape = tn_shape(input);
    bool vector = tn_dim(other) == 1;
    if (shape.count == 2 && !vector) {
        FORWARD(call, product_op, TENSOR(input), TENSOR(other), TENSOR(bias), BOOL(false), BOOL(transposed));
        return;
    }
    int64_t last = shape.count - 1;
    tn_tensor *matrix = tn_reshape(input, TN_DIMS(dims_product(&shape, 0, last), shape.at[last]));
    tn_tensor *result = CALL(product_op, TENSOR(matrix), TENSOR(vector ? tn_unsqueeze(other, 0) : other), TENSOR(bias),
                             BOOL(false), BOOL(transposed || vector));
    shape.at[last] = tn_size(result, 1);
    shape.count -= vector;
    tn_set_result(call, 0, CALL(unsafe_view_op, TENSOR(result), DIMS(&shape)));
}

/* The broadcast of the dimensions before the last two. */
static bool batch_shape(const tn_array *a, const tn_array *b, tn_dims *batch) {
    *batch = tn_dims_from(a->shape, a->ndim > 2 ? a->ndim - 2 : 0);
    return dims_broadcast(batch, b->shape, b->ndim > 2 ? b->ndim - 2 : 0);
}

static tn_tensor *as_batch(tn_tensor *operand, tn_dims shape, int64_t height, int64_t width) {
    int64_t batch_dims = shape.count;
    shape.at[shape.count++] = height;
    shape.at[shape.count++] = width;
    if (!tn_dims_equal(shape, tn_shape(operand)))
        operand = tn_expand(operand, shape);
    return batch_dims == 1 ? operand : tn_flatten(operand, 0, batch_dims - 1);
}

static void matmul_compose(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0), *b = tn_arg_array(call, 1);
    tn_dims shape;
    bool fit = a->ndim > 0 && b->ndim > 0 && columns(a, false) == rows(b, b->ndim == 1) && batch_shape(a, b, &shape);
    if (!check_operands(call, fit) || !fit)
        return;
    tn_tensor *left = tn_arg_tensor(call, 0), *right = tn_arg_tensor(call, 1);
    if (b->ndim <= 2) {
        multiply_rows(call, left, right, false, NULL);
        return;
    }
    if (a->ndim <= 2 && tn_needs_derivative(left)) {
        /* As (b' a')', the gradient of `a` is one product, and not a sum of one for each matrix of `b`. */
        tn_tensor *turned = tn_linear(tn_transpose(right, -2, -1), left, NULL);
        tn_set_result(call, 0, a->ndim == 1 ? turned : tn_contiguous(tn_transpose(turned, -2, -1)));
        return;
    }
    int64_t m = a->ndim > 1 ? rows(a, false) : 1, k = rows(b, false), n = columns(b, false);
    tn_tensor *result = product(as_batch(left, shape, m, k), false, as_batch(right, shape, k, n), false);
    if (a->ndim > 1)
        shape.at[shape.count++] = m;
    shape.at[shape.count++] = n;
    tn_set_result(call, 0,
                  shape.count == 3 && a->ndim > 1 ? result : CALL(unsafe_view_op, TENSOR(result), DIMS(&shape)));
}

const tn_op matmul_op = {
    SCHEMA("matmul(Tensor self, Tensor other) -> Tensor"),
    .aliases = "linalg_matmul",
    .compose = matmul_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_matmul(tn_tensor *self, tn_tensor *other) {
    return CALL(matmul_op, TENSOR(self), TENSOR(other));
}

static void linear_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0), *weight = tn_arg_array(call, 1), *bias = tn_arg_array(call, 2);
    if (input->ndim == 0 || weight->ndim < 1 || weight->ndim > 2 || columns(input, false) != columns(weight, false)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "an input of shape %s does not fit a weight of shape %s",
                     array_shape_text(input).text, array_shape_text(weight).text);
        return;
    }
    tn_dims per_output = weight->ndim == 2 ? TN_DIMS(weight->shape[0]) : TN_NO_DIMS;
    bool single = bias && bias->numel == 1 && bias->ndim <= per_output.count;
    if (!check_operands(call, true) || !check_same_dtype(call, 0, 2) ||
        !(single || check_shape(call, 2, "a bias", per_output)))
        return;
    tn_tensor *added = tn_arg_tensor(call, 2);
    if (single)
        added = tn_expand(added, TN_DIMS(dims_product(&per_output, 0, per_output.count)));
    multiply_rows(call, tn_arg_tensor(call, 0), tn_arg_tensor(call, 1), true, added);
}

const tn_op linear_op = {
    SCHEMA("linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor"),
    .compose = linear_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_linear(tn_tensor *input, tn_tensor *weight, tn_tensor *bias) {
    return CALL(linear_op, TENSOR(input), TENSOR(weight), TENSOR(bias));
}
