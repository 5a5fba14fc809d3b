/* Products that are linear in each of two sets of vectors: bilinear forms and cross products. */
#include "ops/ops.h"

static void bilinear_compose(tn_op_call *call) {
    const tn_array *first = tn_arg_array(call, 0), *weight = tn_arg_array(call, 2);
    if (first->ndim == 0 || weight->ndim != 3) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected vectors and a weight of [out, in1, in2], but got %s and %s",
                     array_shape_text(first).text, array_shape_text(weight).text);
        return;
    }
    int last = first->ndim - 1;
    tn_dims shape = tn_array_shape(first);
    for (int i = 0; i < 2; i++) {
        shape.at[last] = weight->shape[1 + i];
        if (!check_shape(call, i, i == 0 ? "a first input" : "a second input", shape))
            return;
    }
    if (!check_shape(call, 3, "a bias", TN_DIMS(weight->shape[0])) || !check_same_dtype(call, 0, 1) ||
        !check_same_dtype(call, 0, 2) || !check_same_dtype(call, 0, 3) || !check_dtype(call, first->dtype, NUMERIC))
        return;
    int64_t rows = dims_product(&shape, 0, last);
    tn_tensor *left = tn_reshape(widened(tn_arg_tensor(call, 0)), TN_DIMS(rows, weight->shape[1], 1));
    tn_tensor *right = tn_reshape(widened(tn_arg_tensor(call, 1)), TN_DIMS(rows, weight->shape[2]));
    tn_tensor *maps = tn_tensordot(right, widened(tn_arg_tensor(call, 2)), TN_DIMS(1), TN_DIMS(2));
    shape.at[last] = weight->shape[0];
    tn_tensor *result = CALL(unsafe_view_op, TENSOR(tn_bmm(maps, left)), DIMS(&shape)), *bias = tn_arg_tensor(call, 3);
    tn_set_result(call, 0, tn_to_dtype(bias ? tn_add(result, bias) : result, first->dtype));
}

const tn_op bilinear_op = {
    SCHEMA("bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor"),
    .compose = bilinear_compose,
    AUTOCAST(WIDEST, WIDEST),
};

tn_tensor *tn_bilinear(tn_tensor *input1, tn_tensor *input2, tn_tensor *weight, tn_tensor *bias) {
    return CALL(bilinear_op, TENSOR(input1), TENSOR(input2), TENSOR(weight), TENSOR(bias));
}

static void cross_along(tn_op_call *call, int64_t dim) {
    const tn_array *self = tn_arg_array(call, 0), *other = tn_arg_array(call, 1);
    if (dim < 0 || !check_same_dtype(call, 0, 1) || !check_dtype(call, self->dtype, NUMERIC))
        return;
    if (self->ndim != other->ndim || size_along(self, dim) != 3 || size_along(other, dim) != 3) {
        tn_call_fail(call, TN_ERROR_SHAPE, "%s and %s must have as many dimensions, and the size 3 in dimension %lld",
                     array_shape_text(self).text, array_shape_text(other).text, (long long)dim);
        return;
    }
    tn_list *a = tn_unbind(widened(tn_arg_tensor(call, 0)), dim), *b = tn_unbind(widened(tn_arg_tensor(call, 1)), dim);
    tn_list *parts = tn_list_new();
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        tn_list_append(
            parts, tn_sub(tn_mul(tn_list_get(a, j), tn_list_get(b, k)), tn_mul(tn_list_get(a, k), tn_list_get(b, j))));
    }
    tn_set_result(call, 0, tn_to_dtype(tn_stack(parts, dim), self->dtype));
}

static void linalg_cross_compose(tn_op_call *call) {
    cross_along(call, arg_existing_dim(call, 2));
}

const tn_op linalg_cross_op = {
    SCHEMA("linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor"),
    .compose = linalg_cross_compose,
};

/* With no `dim`, it is the first of size 3. */
static void cross_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t dim = 0;
    while (dim + 1 < self->ndim && self->shape[dim] != 3)
        dim++;
    cross_along(call, arg_is_none(call, 2) ? dim : arg_existing_dim(call, 2));
}

const tn_op cross_op = {
    SCHEMA("cross(Tensor self, Tensor other, int? dim=None) -> Tensor"),
    .compose = cross_compose,
    AUTOCAST(KEEP, WIDEST),
};

tn_tensor *tn_cross(tn_tensor *self, tn_tensor *other, int64_t dim) {
    return CALL(cross_op, TENSOR(self), TENSOR(other), INT(dim));
}

/* ---- The form that bilinear takes in a decomposed graph: a sum of the products of three ---- */

static tn_tensor *with_new_dims(tn_op_call *call, int arg) {
    tn_tensor *tensor = widened(tn_arg_tensor(call, arg));
    tn_dims added = tn_arg_dims(call, 3 + arg);
    int64_t ndim = tn_arg_array(call, arg)->ndim + added.count;
    if (!check_ndim(call, ndim) || !wrap_dims(call, &added, ndim))
        return NULL;
    for (int64_t d = 0; d < ndim; d++)
        tensor = dims_contain(&added, d) ? tn_unsqueeze(tensor, d) : tensor;
    return tensor;
}

/* An equation lets einsum contract two at a time, so the product of all three is never held. */
static void trilinear_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (!check_dtype(call, dtype, NUMERIC) || !check_same_dtype(call, 0, 1) || !check_same_dtype(call, 0, 2))
        return;
    tn_list *operands = TN_LIST(with_new_dims(call, 0), with_new_dims(call, 1), with_new_dims(call, 2));
    int ndim = tn_arg_array(call, 0)->ndim + (int)tn_arg_dims(call, 3).count;
    tn_dims summed = tn_arg_dims(call, 6);
    if (tn_error() || !wrap_dims(call, &summed, ndim))
        return;
    static const char letters[] = "abcdefghijklmnop";
    char equation[4 * sizeof letters + 2];
    int length = snprintf(equation, sizeof equation, "%.*s,%.*s,%.*s->", ndim, letters, ndim, letters, ndim, letters);
    for (int d = 0; d < ndim; d++)
        if (!dims_contain(&summed, d))
            equation[length++] = letters[d];
    equation[length] = '\0';
    tn_set_result(call, 0, tn_to_dtype(CALL(einsum_op, STRING(equation), LIST(operands)), dtype));
}

const tn_op trilinear_op = {
    SCHEMA("_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] sumdim, "
           "int unroll_dim=1) -> Tensor"),
    .compose = trilinear_compose,
};
