/* Products with vectors, and products that are added to a tensor, as in BLAS. */
#include "ops/ops.h"

/* Whether an argument and the next have these numbers of dimensions. */
static bool check_ndims(const tn_op_call *call, int arg, int first, int second) {
    const tn_array *a = tn_arg_array(call, arg), *b = tn_arg_array(call, arg + 1);
    if (a->ndim != first || b->ndim != second)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected tensors of %d and %d dimensions, but got %s and %s", first, second,
                     array_shape_text(a).text, array_shape_text(b).text);
    return !tn_error();
}

static bool check_factors(const tn_op_call *call, int arg, int first, int second) {
    const tn_array *a = tn_arg_array(call, arg), *b = tn_arg_array(call, arg + 1);
    if (!check_ndims(call, arg, first, second) || !check_same_dtype(call, 0, arg) ||
        !check_same_dtype(call, 0, arg + 1) || !check_dtype(call, a->dtype, NUMERIC))
        return false;
    if (a->shape[first - 1] != b->shape[second == 3] || (first == 3 && a->shape[0] != b->shape[0]))
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot multiply %s by %s", array_shape_text(a).text,
                     array_shape_text(b).text);
    return !tn_error();
}

static tn_tensor *checked_product(tn_op_call *call, int arg, int first, int second) {
    return check_factors(call, arg, first, second) ? tn_matmul(tn_arg_tensor(call, arg), tn_arg_tensor(call, arg + 1))
                                                   : NULL;
}

static tn_tensor *outer_product(tn_op_call *call, int arg) {
    return check_ndims(call, arg, 1, 1)
               ? tn_mul(tn_unsqueeze(tn_arg_tensor(call, arg), 1), tn_arg_tensor(call, arg + 1))
               : NULL;
}

static void dot_compose(tn_op_call *call) {
    tn_set_result(call, 0, checked_product(call, 0, 1, 1));
}

const tn_op dot_op = {
    SCHEMA("dot(Tensor self, Tensor tensor) -> Tensor"),
    .compose = dot_compose,
    AUTOCAST(KEEP, WIDEST),
};

tn_tensor *tn_dot(tn_tensor *self, tn_tensor *other) {
    return CALL(dot_op, TENSOR(self), TENSOR(other));
}

static void vdot_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_dot(tn_conj(tn_arg_tensor(call, 0)), tn_arg_tensor(call, 1)));
}

const tn_op vdot_op = {
    SCHEMA("vdot(Tensor self, Tensor other) -> Tensor"),
    .compose = vdot_compose,
    AUTOCAST(KEEP, WIDEST),
};

tn_tensor *tn_vdot(tn_tensor *self, tn_tensor *other) {
    return CALL(vdot_op, TENSOR(self), TENSOR(other));
}

static void mv_compose(tn_op_call *call) {
    tn_set_result(call, 0, checked_product(call, 0, 2, 1));
}

const tn_op mv_op = {
    SCHEMA("mv(Tensor self, Tensor vec) -> Tensor"),
    .compose = mv_compose,
    AUTOCAST(KEEP, LOWER),
};

tn_tensor *tn_mv(tn_tensor *self, tn_tensor *vec) {
    return CALL(mv_op, TENSOR(self), TENSOR(vec));
}

static void outer_compose(tn_op_call *call) {
    tn_set_result(call, 0, outer_product(call, 0));
}

const tn_op outer_op = {
    SCHEMA("outer(Tensor self, Tensor vec2) -> Tensor"),
    .aliases = "ger",
    .compose = outer_compose,
};

tn_tensor *tn_outer(tn_tensor *self, tn_tensor *other) {
    return CALL(outer_op, TENSOR(self), TENSOR(other));
}

static void inner_compose(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0), *b = tn_arg_array(call, 1);
    tn_tensor *self = tn_arg_tensor(call, 0), *other = tn_arg_tensor(call, 1);
    if (a->ndim == 0 || b->ndim == 0)
        tn_set_result(call, 0, tn_mul(self, other));
    else if (a->shape[a->ndim - 1] == b->shape[b->ndim - 1])
        tn_set_result(call, 0, tn_tensordot(self, other, TN_DIMS(-1), TN_DIMS(-1)));
    else
        tn_call_fail(call, TN_ERROR_SHAPE, "the last sizes of %s and %s differ", array_shape_text(a).text,
                     array_shape_text(b).text);
}

const tn_op inner_op = {
    SCHEMA("inner(Tensor self, Tensor other) -> Tensor"),
    .compose = inner_compose,
    AUTOCAST(LOWER, WIDEST),
};

tn_tensor *tn_inner(tn_tensor *self, tn_tensor *other) {
    return CALL(inner_op, TENSOR(self), TENSOR(other));
}

/* Each dimension becomes a pair, with `self` along the first and `other` along the second. */
static void kron_compose(tn_op_call *call) {
    const tn_array *arrays[] = {tn_arg_array(call, 0), tn_arg_array(call, 1)};
    int ndim = arrays[0]->ndim > arrays[1]->ndim ? arrays[0]->ndim : arrays[1]->ndim;
    if (!check_ndim(call, 2 * ndim))
        return;
    tn_tensor *spread[2];
    for (int side = 0; side < 2; side++) {
        tn_dims paired = {2 * ndim, {0}};
        for (int d = 0, own = arrays[side]->ndim - ndim; d < ndim; d++, own++) {
            paired.at[2 * d + side] = own < 0 ? 1 : arrays[side]->shape[own];
            paired.at[2 * d + 1 - side] = 1;
        }
        spread[side] = tn_view(tn_arg_tensor(call, side), paired);
    }
    tn_tensor *result = tn_mul(spread[0], spread[1]);
    tn_dims shape = tn_shape(result);
    for (int d = 0; d < shape.count / 2; d++)
        shape.at[d] = shape.at[2 * d] * shape.at[2 * d + 1];
    shape.count = ndim;
    tn_set_result(call, 0, tn_reshape(result, shape));
}

const tn_op kron_op = {
    SCHEMA("kron(Tensor self, Tensor other) -> Tensor"),
    .compose = kron_compose,
};

tn_tensor *tn_kron(tn_tensor *self, tn_tensor *other) {
    return CALL(kron_op, TENSOR(self), TENSOR(other));
}

/* ---- beta * self + alpha * product ---- */

static tn_tensor *scaled(tn_op_call *call, tn_tensor *tensor, int arg) {
    tn_complex128 factor = tn_array_complex(tn_arg_array(call, arg));
    return factor.real == 1 && factor.imag == 0
               ? tensor
               : tn_mul(tensor, tn_to_dtype(tn_arg_tensor(call, arg), dtype_widest(tn_tensor_dtype(tensor))));
}

/* With a beta of 0, `self` is not read, so a NaN in it does not spread. */
static void add_product(tn_op_call *call, tn_tensor *product) {
    const tn_array *array = array_of(product, "add_product"), *self = tn_arg_array(call, 0);
    if (array && !array_broadcasts_to(self, array))
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot broadcast %s to the product's shape %s", array_shape_text(self).text,
                     array_shape_text(array).text);
    if (!array || !check_number_fits(call, tn_arg_array(call, 3), array->dtype) ||
        !check_number_fits(call, tn_arg_array(call, 4), array->dtype))
        return;
    tn_complex128 beta = tn_array_complex(tn_arg_array(call, 3));
    tn_tensor *start = tn_arg_tensor(call, 0);
    start = beta.real == 0 && beta.imag == 0 ? tn_where(tn_bool(false), start, tn_bool(false)) : scaled(call, start, 3);
    tn_set_result(call, 0, tn_to_dtype(tn_add(scaled(call, product, 4), start), tn_promote_args(call, 0, 3)));
}

#define SCALES "*, Scalar beta=1, Scalar alpha=1) -> Tensor"

static void addmm_compose(tn_op_call *call) {
    add_product(call, checked_product(call, 1, 2, 2));
}

const tn_op addmm_op = {
    SCHEMA("addmm(Tensor self, Tensor mat1, Tensor mat2, " SCALES),
    .compose = addmm_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_addmm(tn_tensor *self, tn_tensor *mat1, tn_tensor *mat2) {
    return CALL(addmm_op, TENSOR(self), TENSOR(mat1), TENSOR(mat2));
}

tn_tensor *tn_addmm_with(tn_tensor *self, tn_tensor *mat1, tn_tensor *mat2, tn_tensor *beta, tn_tensor *alpha) {
    return CALL(addmm_op, TENSOR(self), TENSOR(mat1), TENSOR(mat2), TENSOR(beta), TENSOR(alpha));
}

static void addmv_compose(tn_op_call *call) {
    add_product(call, checked_product(call, 1, 2, 1));
}

const tn_op addmv_op = {
    SCHEMA("addmv(Tensor self, Tensor mat, Tensor vec, " SCALES),
    .compose = addmv_compose,
    AUTOCAST(KEEP, LOWER),
};

tn_tensor *tn_addmv(tn_tensor *self, tn_tensor *mat, tn_tensor *vec) {
    return CALL(addmv_op, TENSOR(self), TENSOR(mat), TENSOR(vec));
}

tn_tensor *tn_addmv_with(tn_tensor *self, tn_tensor *mat, tn_tensor *vec, tn_tensor *beta, tn_tensor *alpha) {
    return CALL(addmv_op, TENSOR(self), TENSOR(mat), TENSOR(vec), TENSOR(beta), TENSOR(alpha));
}

static void addr_compose(tn_op_call *call) {
    add_product(call, outer_product(call, 1));
}

const tn_op addr_op = {
    SCHEMA("addr(Tensor self, Tensor vec1, Tensor vec2, " SCALES),
    .compose = addr_compose,
    AUTOCAST(KEEP, LOWER),
};

tn_tensor *tn_addr(tn_tensor *self, tn_tensor *vec1, tn_tensor *vec2) {
    return CALL(addr_op, TENSOR(self), TENSOR(vec1), TENSOR(vec2));
}

tn_tensor *tn_addr_with(tn_tensor *self, tn_tensor *vec1, tn_tensor *vec2, tn_tensor *beta, tn_tensor *alpha) {
    return CALL(addr_op, TENSOR(self), TENSOR(vec1), TENSOR(vec2), TENSOR(beta), TENSOR(alpha));
}

static void baddbmm_compose(tn_op_call *call) {
    add_product(call, checked_product(call, 1, 3, 3));
}

const tn_op baddbmm_op = {
    SCHEMA("baddbmm(Tensor self, Tensor batch1, Tensor batch2, " SCALES),
    .compose = baddbmm_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_baddbmm(tn_tensor *self, tn_tensor *batch1, tn_tensor *batch2) {
    return CALL(baddbmm_op, TENSOR(self), TENSOR(batch1), TENSOR(batch2));
}

tn_tensor *tn_baddbmm_with(tn_tensor *self, tn_tensor *batch1, tn_tensor *batch2, tn_tensor *beta, tn_tensor *alpha) {
    return CALL(baddbmm_op, TENSOR(self), TENSOR(batch1), TENSOR(batch2), TENSOR(beta), TENSOR(alpha));
}

/* The batch joins the dimension that is summed, so no product of a single pair is stored. */
static void addbmm_compose(tn_op_call *call) {
    if (check_factors(call, 1, 3, 3))
        add_product(call, tn_tensordot(tn_arg_tensor(call, 1), tn_arg_tensor(call, 2), TN_DIMS(0, 2), TN_DIMS(0, 1)));
}

const tn_op addbmm_op = {
    SCHEMA("addbmm(Tensor self, Tensor batch1, Tensor batch2, " SCALES),
    .compose = addbmm_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_addbmm(tn_tensor *self, tn_tensor *batch1, tn_tensor *batch2) {
    return CALL(addbmm_op, TENSOR(self), TENSOR(batch1), TENSOR(batch2));
}

tn_tensor *tn_addbmm_with(tn_tensor *self, tn_tensor *batch1, tn_tensor *batch2, tn_tensor *beta, tn_tensor *alpha) {
    return CALL(addbmm_op, TENSOR(self), TENSOR(batch1), TENSOR(batch2), TENSOR(beta), TENSOR(alpha));
}
