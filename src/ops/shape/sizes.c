/* Sizes and values as numbers, for programs whose shapes are not fixed. */
#include "ops/ops.h"

static void sym_size_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 1);
    if (dim >= 0)
        tn_set_result(call, 0, tn_int(tn_arg_array(call, 0)->shape[dim]));
}

const tn_op sym_size_op = {
    SCHEMA("sym_size.int(Tensor self, int dim) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = sym_size_compose,
};

static void sym_stride_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 1);
    if (dim >= 0)
        tn_set_result(call, 0, tn_int(tn_arg_array(call, 0)->strides[dim]));
}

const tn_op sym_stride_op = {
    SCHEMA("sym_stride.int(Tensor self, int dim) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = sym_stride_compose,
};

static void sym_numel_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_int(tn_arg_array(call, 0)->numel));
}

const tn_op sym_numel_op = {
    SCHEMA("sym_numel(Tensor self) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = sym_numel_compose,
};

static void sym_storage_offset_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_int(tn_storage_offset(tn_arg_tensor(call, 0))));
}

const tn_op sym_storage_offset_op = {
    SCHEMA("sym_storage_offset(Tensor self) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = sym_storage_offset_compose,
};

static void sym_is_contiguous_compose(tn_op_call *call) {
    tn_set_result(call, 0,
                  tn_bool(tn_is_contiguous_with(tn_arg_tensor(call, 0), (tn_memory_format)tn_arg_int(call, 1))));
}

const tn_op sym_is_contiguous_op = {
    SCHEMA("sym_is_contiguous(Tensor self, MemoryFormat memory_format=contiguous_format) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = sym_is_contiguous_compose,
};

/* ---- Numbers from others ---- */

static void sym_int_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_int(tn_item_int(tn_arg_tensor(call, 0))));
}

/* Python's int(), which rounds towards zero. */
const tn_op sym_int_op = {
    SCHEMA("sym_int(Scalar a) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .compose = sym_int_compose,
};

static void item_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (tn_dtype_is_complex(dtype)) {
        tn_complex128 value = tn_item_complex(self);
        tn_set_result(call, 0, tn_complex_number(value.real, value.imag));
    } else if (dtype_is_inexact(dtype)) {
        tn_set_result(call, 0, tn_float(tn_item(self)));
    } else {
        tn_set_result(call, 0, dtype == TN_BOOL ? tn_bool(tn_item_int(self)) : tn_int(tn_item_int(self)));
    }
}

const tn_op item_op = {
    SCHEMA("_local_scalar_dense(Tensor self) -> Tensor"),
    .aliases = "item",
    .tags = TN_OP_NO_GRADIENT,
    .compose = item_compose,
};
