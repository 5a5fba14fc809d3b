/* Binary search in sorted sequences, and membership. */
#include "ops/order/order.h"

#include <math.h>
#include <string.h>

tn_tensor *arg_on_device(tn_op_call *call, int arg, tn_dtype dtype) {
    if (tn_arg_is_number(call, arg))
        return tn_full(TN_NO_DIMS, tn_arg_tensor(call, arg), dtype, tn_call_device(call));
    return tn_to(tn_arg_tensor(call, arg), tn_call_device(call), dtype, false, TN_PRESERVE_FORMAT);
}

/* ---- The primitive ---- */

static bool check_search(const tn_op_call *call, const tn_array *sequence, const tn_array *values, bool out_int32) {
    int leading = sequence->ndim - 1;
    if (leading < 0 ||
        (leading > 0 && (values->ndim != sequence->ndim ||
                         memcmp(values->shape, sequence->shape, (size_t)leading * sizeof(int64_t)) != 0)))
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "cannot search %s for %s: it must be a vector, or differ only in its last dimension",
                     array_shape_text(sequence).text, array_shape_text(values).text);
    else if (out_int32 && sequence->shape[leading] > INT32_MAX)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "int32 cannot hold the positions in %s", array_shape_text(sequence).text);
    return !tn_error();
}

static void search_shape(tn_op_call *call) {
    const tn_array *sequence = tn_arg_array(call, 0), *values = tn_arg_array(call, 1);
    bool out_int32 = tn_arg_int(call, 2);
    if (!check_dtype(call, sequence->dtype, SIGNED_ORDERED) || !check_same_dtype(call, 0, 1) ||
        !check_search(call, sequence, values, out_int32))
        return;
    tn_require_arg(call, 0, sequence->dtype, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, 1, sequence->dtype, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, out_int32 ? TN_INT32 : TN_INT64, tn_array_shape(values), TN_CONTIGUOUS_FORMAT);
}

const tn_op search_op = {
    SCHEMA("_search(Tensor sequence, Tensor values, bool out_int32, bool right) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = search_shape,
};

/* ---- searchsorted and bucketize ---- */

/* The first two arguments are the sequence and the values, in either order, and the third is `out_int32`. */
static void search_arg(tn_op_call *call, int sequence_arg, bool right, tn_tensor *sorter) {
    int values_arg = 1 - sequence_arg;
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    if (!check_dtype(call, dtype, SIGNED_ORDERED) ||
        !check_search(call, tn_arg_array(call, sequence_arg), tn_arg_array(call, values_arg), tn_arg_int(call, 2)))
        return;
    tn_tensor *sequence = arg_on_device(call, sequence_arg, dtype);
    FORWARD(call, search_op, TENSOR(sorter ? tn_gather(sequence, -1, sorter) : sequence),
            TENSOR(arg_on_device(call, values_arg, dtype)), tn_arg_value(call, 2), BOOL(right));
}

static void searchsorted_compose(tn_op_call *call) {
    static const char *const sides[] = {"left", "right", NULL};
    bool right = tn_arg_int(call, 3);
    int side = arg_is_none(call, 4) ? right : arg_choice(call, 4, sides);
    if (right && side == 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`right` is set, but `side` is \"left\"");
    else if (side >= 0 && check_shape(call, 5, "a sorter", tn_array_shape(tn_arg_array(call, 0))))
        search_arg(call, 0, side, tn_arg_tensor(call, 5));
}

const tn_op searchsorted_op = {
    SCHEMA("searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool right=False, "
           "str? side=None, Tensor? sorter=None) -> Tensor"),
    .aliases = "searchsorted.Scalar",
    .tags = TN_OP_NO_GRADIENT,
    .compose = searchsorted_compose,
};

tn_tensor *tn_searchsorted(tn_tensor *sorted_sequence, tn_tensor *values, bool right) {
    return tn_searchsorted_with(sorted_sequence, values, false, right, NULL);
}

tn_tensor *tn_searchsorted_with(tn_tensor *sorted_sequence, tn_tensor *values, bool out_int32, bool right,
                                tn_tensor *sorter) {
    return CALL(searchsorted_op, TENSOR(sorted_sequence), TENSOR(values), BOOL(out_int32), BOOL(right), NONE,
                TENSOR(sorter));
}

static void bucketize_compose(tn_op_call *call) {
    const tn_array *boundaries = tn_arg_array(call, 1);
    if (boundaries->ndim != 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "`boundaries` must be a vector, but has shape %s",
                     array_shape_text(boundaries).text);
    else
        search_arg(call, 1, tn_arg_int(call, 3), NULL);
}

const tn_op bucketize_op = {
    SCHEMA("bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor"),
    .aliases = "bucketize.Scalar",
    .tags = TN_OP_NO_GRADIENT,
    .compose = bucketize_compose,
};

tn_tensor *tn_bucketize(tn_tensor *self, tn_tensor *boundaries, bool right) {
    return tn_bucketize_with(self, boundaries, false, right);
}

tn_tensor *tn_bucketize_with(tn_tensor *self, tn_tensor *boundaries, bool out_int32, bool right) {
    return CALL(bucketize_op, TENSOR(self), TENSOR(boundaries), BOOL(out_int32), BOOL(right));
}

/* ---- isin ---- */

/* For each element, the one of `members` that it would have to equal. */
static tn_tensor *nearest_member(tn_tensor *elements, tn_tensor *members) {
    int64_t count = tn_numel(members);
    if (count == 1)
        return tn_reshape(members, TN_NO_DIMS);
    tn_tensor *sorted = tn_msort(tn_reshape(members, TN_DIMS(-1))), *bounds = tn_narrow(sorted, 0, 0, count - 1);
    if (dtype_is_inexact(tn_tensor_dtype(members))) /* a NaN would lead the search astray */
        bounds = tn_where(tn_eq(bounds, bounds), bounds, tn_float(INFINITY));
    tn_tensor *positions = tn_view(tn_searchsorted(bounds, elements, false), TN_DIMS(tn_numel(elements)));
    return tn_view_as(tn_index_select(sorted, 0, positions), elements);
}

static void isin_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 2);
    bool invert = tn_arg_int(call, 3);
    if (!check_dtype(call, dtype, SIGNED_ORDERED))
        return;
    if (tn_arg_array(call, 1)->numel == 0) {
        tn_dims shape = tn_array_shape(tn_arg_array(call, 0));
        tn_set_result(call, 0, tn_full(shape, tn_bool(invert), TN_BOOL, tn_call_device(call)));
        return;
    }
    tn_tensor *elements = arg_on_device(call, 0, dtype);
    tn_tensor *nearest = nearest_member(elements, arg_on_device(call, 1, dtype));
    tn_set_result(call, 0, invert ? tn_ne(elements, nearest) : tn_eq(elements, nearest));
}

const tn_op isin_op = {
    SCHEMA("isin.Tensor_Tensor(Tensor elements, Tensor test_elements, *, bool assume_unique=False, bool invert=False) "
           "-> Tensor"),
    .aliases = "isin.Tensor_Scalar isin.Scalar_Tensor",
    .tags = TN_OP_NO_GRADIENT,
    .compose = isin_compose,
};

tn_tensor *tn_isin(tn_tensor *elements, tn_tensor *test_elements) {
    return tn_isin_with(elements, test_elements, false);
}

tn_tensor *tn_isin_with(tn_tensor *elements, tn_tensor *test_elements, bool invert) {
    return CALL(isin_op, TENSOR(elements), TENSOR(test_elements), BOOL(false), BOOL(invert));
}
