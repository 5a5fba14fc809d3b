/* Moving dimensions about, and broadcasting tensors against each other. */
#include "ops/ops.h"

#include <string.h>

static void movedim_compose(tn_op_call *call) {
    int ndim = tn_arg_array(call, 0)->ndim;
    tn_dims from = tn_arg_dims(call, 1), to = tn_arg_dims(call, 2), order = {ndim, {0}};
    if (from.count != to.count)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot move dimensions %s to %s", tn_dims_text(from).text,
                     tn_dims_text(to).text);
    if (!wrap_dims(call, &from, ndim) || !wrap_dims(call, &to, ndim) || tn_error())
        return;
    for (int i = 0; i < from.count; i++)
        order.at[to.at[i]] = from.at[i];
    for (int64_t place = 0, next = 0; place < ndim; place++) {
        while (dims_contain(&from, next))
            next++;
        if (!dims_contain(&to, place))
            order.at[place] = next++;
    }
    tn_set_result(call, 0, tn_permute(tn_arg_tensor(call, 0), order));
}

const tn_op movedim_op = {
    SCHEMA("movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)"),
    .aliases = "movedim.int moveaxis.intlist moveaxis.int",
    .compose = movedim_compose,
};

tn_tensor *tn_movedim(tn_tensor *self, tn_dims source, tn_dims destination) {
    return CALL(movedim_op, TENSOR(self), DIMS(&source), DIMS(&destination));
}

static void reverse_dims_compose(tn_op_call *call) {
    tn_dims order = {tn_arg_array(call, 0)->ndim, {0}};
    for (int d = 0; d < order.count; d++)
        order.at[d] = order.count - 1 - d;
    tn_set_result(call, 0, tn_permute(tn_arg_tensor(call, 0), order));
}

const tn_op reverse_dims_op = {
    SCHEMA("numpy_T(Tensor(a) self) -> Tensor(a)"),
    .compose = reverse_dims_compose,
};

tn_tensor *tn_reverse_dims(tn_tensor *self) {
    return CALL(reverse_dims_op, TENSOR(self));
}

static tn_tensor *transpose_matrices(tn_op_call *call) {
    if (tn_arg_array(call, 0)->ndim == 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected matrices, but got a vector");
    return tn_transpose(tn_arg_tensor(call, 0), tn_arg_array(call, 0)->ndim > 0 ? -2 : 0, -1);
}

static void mt_compose(tn_op_call *call) {
    tn_set_result(call, 0, transpose_matrices(call));
}

const tn_op mt_op = {
    SCHEMA("mT(Tensor(a) self) -> Tensor(a)"),
    .compose = mt_compose,
};

tn_tensor *tn_mt(tn_tensor *self) {
    return CALL(mt_op, TENSOR(self));
}

static void adjoint_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_conj(transpose_matrices(call)));
}

const tn_op adjoint_op = {
    SCHEMA("adjoint(Tensor(a) self) -> Tensor(a)"),
    .aliases = "mH matrix_H",
    .compose = adjoint_compose,
};

tn_tensor *tn_adjoint(tn_tensor *self) {
    return CALL(adjoint_op, TENSOR(self));
}

/* ---- Broadcasting ---- */

static void expand_as_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_expand(tn_arg_tensor(call, 0), tn_shape(tn_arg_tensor(call, 1))));
}

const tn_op expand_as_op = {
    SCHEMA("expand_as(Tensor(a) self, Tensor other) -> Tensor(a)"),
    .tags = TN_OP_MIXES_DEVICES,
    .compose = expand_as_compose,
};

tn_tensor *tn_expand_as(tn_tensor *self, tn_tensor *other) {
    return CALL(expand_as_op, TENSOR(self), TENSOR(other));
}

static void broadcast_tensors_compose(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    tn_dims shape = TN_NO_DIMS;
    for (int64_t i = 0; i < items->count; i++)
        broadcast_with(call, &shape, &items->at[i]);
    tn_list *results = tn_list_new();
    for (int64_t i = 0; i < items->count; i++)
        tn_list_append(results, tn_expand(tn_list_get(tn_arg_list(call, 0), i), shape));
    tn_set_list_result(call, results);
}

const tn_op broadcast_tensors_op = {
    SCHEMA("broadcast_tensors(Tensor[] tensors) -> Tensor[]"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = broadcast_tensors_compose,
};

tn_list *tn_broadcast_tensors(tn_list *tensors) {
    return call_for_list(&broadcast_tensors_op, TN_ARGS(LIST(tensors)));
}

static void meshgrid_compose(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    const char *indexing = tn_arg_string(call, 1);
    if (strcmp(indexing, "ij") != 0 && strcmp(indexing, "xy") != 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`indexing` must be \"ij\" or \"xy\", but is \"%s\"", indexing);
    if (!check_has_items(call) || !check_ndim(call, items->count))
        return;
    tn_list *lines = tn_list_new();
    for (int64_t i = 0; i < items->count && !tn_error(); i++) {
        if (items->at[i].ndim > 1)
            tn_call_fail(call, TN_ERROR_SHAPE, "expected vectors, but item %lld is %s", (long long)i,
                         array_shape_text(&items->at[i]).text);
        else if (items->at[i].dtype != items->at[0].dtype)
            tn_call_fail(call, TN_ERROR_DTYPE, "expected tensors of one dtype, but got %s and %s",
                         tn_dtype_name(items->at[0].dtype), tn_dtype_name(items->at[i].dtype));
        int64_t dim = *indexing == 'x' && i < 2 && items->count > 1 ? 1 - i : i;
        tn_list_append(lines, lay_along(tn_list_get(tn_arg_list(call, 0), i), dim, items->count));
    }
    tn_set_list_result(call, tn_broadcast_tensors(lines));
}

const tn_op meshgrid_op = {
    SCHEMA("meshgrid.indexing(Tensor[] tensors, *, str indexing='ij') -> Tensor[]"),
    .aliases = "meshgrid",
    .tags = TN_OP_MAY_ALIAS,
    .compose = meshgrid_compose,
};

tn_list *tn_meshgrid(tn_list *tensors, const char *indexing) {
    return call_for_list(&meshgrid_op, TN_ARGS(LIST(tensors), tn_value_string(indexing)));
}
