/* New tensors: empty or constant. */
#include "core/tensor.h"
#include "ops/ops.h"

/* ---- Allocating ---- */

static const char *label_of(const tn_op_call *call) {
    return op_label(tn_call_op(call));
}

static tn_tensor *allocate(const tn_op_call *call, const struct layout *layout) {
    struct device *device = device_get(layout->array.device, label_of(call));
    return device ? handle_new(tensor_empty(&layout->array, device)) : NULL;
}

tn_dtype arg_dtype(const tn_op_call *call, int arg, tn_dtype otherwise) {
    tn_dtype dtype = (tn_dtype)tn_arg_int(call, arg);
    return dtype == TN_DTYPE_AUTO ? otherwise : dtype;
}

tn_tensor *new_sized(const tn_op_call *call, int size_arg, tn_dtype dtype, tn_memory_format format) {
    tn_dims shape = tn_arg_dims(call, size_arg);
    struct layout layout;
    bool valid = layout_init(&layout, shape.count, shape.at, dtype, tn_call_device(call), label_of(call));
    return valid && layout_choose_format(&layout, format, label_of(call)) ? allocate(call, &layout) : NULL;
}

tn_tensor *new_like(const tn_op_call *call, tn_dtype dtype, tn_device device, tn_memory_format format) {
    const tn_array *like = tn_arg_array(call, 0);
    struct layout layout;
    if (!layout_init(&layout, like->ndim, like->shape, dtype ? dtype : like->dtype, device, label_of(call)))
        return NULL;
    if (format == TN_PRESERVE_FORMAT)
        layout_like(&layout, like);
    else if (!layout_choose_format(&layout, format, label_of(call)))
        return NULL;
    return allocate(call, &layout);
}

tn_tensor *new_like_with_options(const tn_op_call *call, int first) {
    return new_like(call, (tn_dtype)tn_arg_int(call, first), tn_arg_device(call, first + 1, tn_call_device(call)),
                    (tn_memory_format)tn_arg_int(call, first + 2));
}

static void empty_compose(tn_op_call *call) {
    tn_set_result(call, 0, new_sized(call, 0, arg_dtype(call, 1, TN_FLOAT32), (tn_memory_format)tn_arg_int(call, 3)));
}

const tn_op empty_op = {
    SCHEMA("empty.memory_format(int[] size, " LIKE_OPTIONS ") -> Tensor"),
    .aliases = "empty",
    .compose = empty_compose,
};

tn_tensor *tn_empty(tn_dims shape, tn_dtype dtype, tn_device device) {
    return CALL(empty_op, DIMS(&shape), INT(dtype), DEVICE(device));
}

static void empty_strided_compose(tn_op_call *call) {
    tn_dims shape = tn_arg_dims(call, 0), strides = tn_arg_dims(call, 1);
    struct layout layout;
    if (layout_init(&layout, shape.count, shape.at, arg_dtype(call, 2, TN_FLOAT32), tn_call_device(call),
                    label_of(call)) &&
        layout_set_strides(&layout, &strides, label_of(call)))
        tn_set_result(call, 0, allocate(call, &layout));
}

const tn_op empty_strided_op = {
    SCHEMA("empty_strided(int[] size, int[] stride, " OPTIONS ") -> Tensor"),
    .compose = empty_strided_compose,
};

tn_tensor *tn_empty_strided(tn_dims shape, tn_dims strides, tn_dtype dtype, tn_device device) {
    return CALL(empty_strided_op, DIMS(&shape), DIMS(&strides), INT(dtype), DEVICE(device));
}

static void new_empty_strided_compose(tn_op_call *call) {
    FORWARD(call, empty_strided_op, tn_arg_value(call, 1), tn_arg_value(call, 2),
            INT(arg_dtype(call, 3, tn_arg_array(call, 0)->dtype)),
            DEVICE(tn_arg_device(call, 4, tn_call_device(call))));
}

const tn_op new_empty_strided_op = {
    SCHEMA("new_empty_strided(Tensor self, int[] size, int[] stride, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = new_empty_strided_compose,
};

/* `physical_layout` lists the dimensions from the outermost in memory to the innermost. */
static void empty_permuted_compose(tn_op_call *call) {
    tn_dims shape = tn_arg_dims(call, 0), order = tn_arg_dims(call, 1), strides = shape;
    if (order.count != shape.count)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s is not an order of the dimensions of %s", tn_dims_text(order).text,
                     tn_dims_text(shape).text);
    if (tn_error() || !wrap_dims(call, &order, shape.count))
        return;
    tn_dims stored = shape;
    for (int64_t i = 0; i < shape.count; i++)
        stored.at[i] = shape.at[order.at[i]];
    struct layout layout;
    if (!layout_init(&layout, stored.count, stored.at, arg_dtype(call, 2, TN_FLOAT32), tn_call_device(call),
                     label_of(call)) ||
        !layout_choose_format(&layout, TN_CONTIGUOUS_FORMAT, label_of(call)))
        return;
    for (int64_t i = 0; i < shape.count; i++)
        strides.at[order.at[i]] = layout.array.strides[i];
    FORWARD(call, empty_strided_op, DIMS(&shape), DIMS(&strides), tn_arg_value(call, 2), tn_arg_value(call, 3));
}

const tn_op empty_permuted_op = {
    SCHEMA("empty_permuted(int[] size, int[] physical_layout, " OPTIONS ") -> Tensor"),
    .compose = empty_permuted_compose,
};

static void empty_like_compose(tn_op_call *call) {
    tn_set_result(call, 0, new_like_with_options(call, 1));
}

const tn_op empty_like_op = {
    SCHEMA("empty_like(Tensor self, " LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = empty_like_compose,
};

tn_tensor *tn_empty_like(tn_tensor *like) {
    return CALL(empty_like_op, TENSOR(like));
}

/* ---- Constants ---- */

static void set_filled(tn_op_call *call, tn_tensor *result, tn_value value) {
    CALL_IN_PLACE(copy_op, TENSOR(result), value);
    tn_set_result(call, 0, result);
}

static void full_compose(tn_op_call *call) {
    const tn_array *value = tn_arg_array(call, 1);
    tn_dtype dtype = arg_dtype(call, 2, dtype_default(dtype_category(value->dtype)));
    if (check_number_fits(call, value, dtype))
        set_filled(call, new_sized(call, 0, dtype, TN_CONTIGUOUS_FORMAT), tn_arg_value(call, 1));
}

const tn_op full_op = {
    SCHEMA("full(int[] size, Scalar fill_value, " OPTIONS ") -> Tensor"),
    .compose = full_compose,
};

tn_tensor *tn_full(tn_dims shape, tn_tensor *value, tn_dtype dtype, tn_device device) {
    return CALL(full_op, DIMS(&shape), TENSOR(value), INT(dtype), DEVICE(device));
}

static void full_like_compose(tn_op_call *call) {
    if (check_number_fits(call, tn_arg_array(call, 1), arg_dtype(call, 2, tn_arg_array(call, 0)->dtype)))
        set_filled(call, new_like_with_options(call, 2), tn_arg_value(call, 1));
}

const tn_op full_like_op = {
    SCHEMA("full_like(Tensor self, Scalar fill_value, " LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = full_like_compose,
};

tn_tensor *tn_full_like(tn_tensor *like, tn_tensor *value) {
    return CALL(full_like_op, TENSOR(like), TENSOR(value));
}

static void zeros_compose(tn_op_call *call) {
    set_filled(call, new_sized(call, 0, arg_dtype(call, 1, TN_FLOAT32), TN_CONTIGUOUS_FORMAT), INT(0));
}

const tn_op zeros_op = {
    SCHEMA("zeros(int[] size, " OPTIONS ") -> Tensor"),
    .compose = zeros_compose,
};

tn_tensor *tn_zeros(tn_dims shape, tn_dtype dtype, tn_device device) {
    return CALL(zeros_op, DIMS(&shape), INT(dtype), DEVICE(device));
}

static void zeros_like_compose(tn_op_call *call) {
    set_filled(call, new_like_with_options(call, 1), INT(0));
}

const tn_op zeros_like_op = {
    SCHEMA("zeros_like(Tensor self, " LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = zeros_like_compose,
};

tn_tensor *tn_zeros_like(tn_tensor *like) {
    return CALL(zeros_like_op, TENSOR(like));
}

static void ones_compose(tn_op_call *call) {
    set_filled(call, new_sized(call, 0, arg_dtype(call, 1, TN_FLOAT32), TN_CONTIGUOUS_FORMAT), INT(1));
}

const tn_op ones_op = {
    SCHEMA("ones(int[] size, " OPTIONS ") -> Tensor"),
    .compose = ones_compose,
};

tn_tensor *tn_ones(tn_dims shape, tn_dtype dtype, tn_device device) {
    return CALL(ones_op, DIMS(&shape), INT(dtype), DEVICE(device));
}

static void ones_like_compose(tn_op_call *call) {
    set_filled(call, new_like_with_options(call, 1), INT(1));
}

const tn_op ones_like_op = {
    SCHEMA("ones_like(Tensor self, " LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = ones_like_compose,
};

tn_tensor *tn_ones_like(tn_tensor *like) {
    return CALL(ones_like_op, TENSOR(like));
}

static void scalar_tensor_compose(tn_op_call *call) {
    tn_set_result(call, 0,
                  tn_full(TN_NO_DIMS, tn_arg_tensor(call, 0), arg_dtype(call, 1, TN_FLOAT32), tn_call_device(call)));
}

const tn_op scalar_tensor_op = {
    SCHEMA("scalar_tensor(Scalar s, " OPTIONS ") -> Tensor"),
    .compose = scalar_tensor_compose,
};

/* ---- With a shape of their own, and by default the dtype and device of another tensor ---- */

/* `maker` takes the op's own arguments, without `self`. */
static void make_beside(tn_op_call *call, const tn_op *maker) {
    int options = tn_arg_count(call) - 2;
    tn_value args[TN_MAX_ARGS];
    for (int i = 1; i < options; i++)
        args[i - 1] = tn_arg_value(call, i);
    args[options - 1] = INT(arg_dtype(call, options, tn_arg_array(call, 0)->dtype));
    args[options] = DEVICE(tn_arg_device(call, options + 1, tn_call_device(call)));
    forward_call(call, maker, args, options + 1);
}

static void new_empty_compose(tn_op_call *call) {
    make_beside(call, &empty_op);
}

const tn_op new_empty_op = {
    SCHEMA("new_empty(Tensor self, int[] size, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = new_empty_compose,
};

tn_tensor *tn_new_empty(tn_tensor *like, tn_dims shape) {
    return CALL(new_empty_op, TENSOR(like), DIMS(&shape));
}

static void new_zeros_compose(tn_op_call *call) {
    make_beside(call, &zeros_op);
}

const tn_op new_zeros_op = {
    SCHEMA("new_zeros(Tensor self, int[] size, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = new_zeros_compose,
};

tn_tensor *tn_new_zeros(tn_tensor *like, tn_dims shape) {
    return CALL(new_zeros_op, TENSOR(like), DIMS(&shape));
}

static void new_ones_compose(tn_op_call *call) {
    make_beside(call, &ones_op);
}

const tn_op new_ones_op = {
    SCHEMA("new_ones(Tensor self, int[] size, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = new_ones_compose,
};

tn_tensor *tn_new_ones(tn_tensor *like, tn_dims shape) {
    return CALL(new_ones_op, TENSOR(like), DIMS(&shape));
}

static void new_full_compose(tn_op_call *call) {
    make_beside(call, &full_op);
}

const tn_op new_full_op = {
    SCHEMA("new_full(Tensor self, int[] size, Scalar fill_value, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | TN_OP_LIKE_SELF,
    .compose = new_full_compose,
};

tn_tensor *tn_new_full(tn_tensor *like, tn_dims shape, tn_tensor *value) {
    return CALL(new_full_op, TENSOR(like), DIMS(&shape), TENSOR(value));
}
