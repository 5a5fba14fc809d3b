/* Copies: within a device and between devices, with fills, clones and conversions on top. */
#include "core/tensor.h"
#include "ops/ops.h"

/* ---- copy ---- */

static void copy_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *source = tn_arg_array(call, 1);
    if (!array_broadcasts_to(source, self))
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot broadcast %s to %s", array_shape_text(source).text,
                     array_shape_text(self).text);
    else if (source->device.type == TN_DEVICE_META && self->device.type != TN_DEVICE_META)
        tn_call_fail(call, TN_ERROR_DEVICE, "cannot copy from the meta device, which has no data");
    tn_define_result_like(call, 0, self->dtype, 0);
}

static bool same_bytes(const tn_array *a, const tn_array *b) {
    return a->dtype == b->dtype && array_same_layout(a, b);
}

static tn_tensor *empty_on(tn_device device, tn_tensor *like) {
    return CALL(empty_like_op, TENSOR(like), NONE, DEVICE(device));
}

/* Only dense bytes cross between devices, so one side has to convert and rearrange. That is the GPU, where it can. */
static void copy_across(tn_tensor *to, tn_tensor *from, bool non_blocking) {
    const tn_array *destination = array_of(to, "copy"), *source = array_of(from, "copy");
    if (!destination || !source)
        return;
    tn_tensor *sent = from, *landed = to;
    if (source->device.type == TN_DEVICE_CPU) {
        sent = array_is_dense(source) ? from : tn_clone(from);
        if (sent != from || !same_bytes(source, destination))
            landed = empty_on(destination->device, sent);
    } else {
        landed = array_is_dense(destination) ? to : tn_empty_like(to);
        if (landed != to || !same_bytes(source, destination)) {
            sent = empty_on(source->device, landed);
            tn_copy_(sent, from);
        }
    }
    struct tensor *sender = tensor_use(sent, "copy"), *receiver = tensor_use(landed, "copy");
    if (!sender || !receiver)
        return;
    int64_t bytes = sender->array.numel * dtype_size(sender->array.dtype);
    if (transfer(tensor_place(receiver), tensor_place(sender), bytes, non_blocking, "copy") != TN_OK)
        return;
    storage_count_write(receiver->storage);
    if (landed != to)
        tn_copy_(to, landed);
}

static void copy_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0), *source = tn_arg_tensor(call, 1), *output = tn_call_output(call, 0);
    tn_tensor *result = output && tn_tensor_id(output) == tn_tensor_id(self) ? output : tn_empty_like(self);
    tn_device device = tn_arg_array(call, 0)->device;
    if (check_composable(call, !device_equal(device, tn_arg_array(call, 1)->device)) && device.type != TN_DEVICE_META)
        copy_across(result, source, tn_arg_int(call, 2));
    tn_set_result(call, 0, result);
}

static void copy_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, NULL);
    tn_set_arg_grad(step, 1, tn_result_grad(step, 0));
}

const tn_op copy_op = {
    SCHEMA("copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_MIXES_DEVICES | TN_OP_LIKE_SELF,
    .shape = copy_shape,
    .compose = copy_compose,
    .derivative = copy_derivative,
    .tangent = tangent_of_linear,
};

tn_status tn_copy_(tn_tensor *self, tn_tensor *source) {
    return CALL_IN_PLACE(copy_op, TENSOR(self), TENSOR(source));
}

tn_status tn_copy_with_(tn_tensor *self, tn_tensor *source, bool non_blocking) {
    return CALL_IN_PLACE(copy_op, TENSOR(self), TENSOR(source), BOOL(non_blocking));
}

/* ---- Fills ---- */

static void fill_compose(tn_op_call *call) {
    const tn_array *value = tn_arg_array(call, 1);
    if (value->ndim != 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "the value must have no dimensions, but has shape %s",
                     array_shape_text(value).text);
    else if (!tn_arg_is_number(call, 1) || check_number_fits(call, value, tn_arg_array(call, 0)->dtype))
        FORWARD(call, copy_op, TENSOR(tn_arg_tensor(call, 0)), TENSOR(tn_arg_tensor(call, 1)));
}

const tn_op fill_op = {
    SCHEMA("fill.Tensor(Tensor self, Tensor value) -> Tensor"),
    .aliases = "fill.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_LIKE_SELF,
    .compose = fill_compose,
};

tn_status tn_fill_(tn_tensor *self, tn_tensor *value) {
    return CALL_IN_PLACE(fill_op, TENSOR(self), TENSOR(value));
}

static void zero_compose(tn_op_call *call) {
    FORWARD(call, copy_op, TENSOR(tn_arg_tensor(call, 0)), INT(0));
}

const tn_op zero_op = {
    SCHEMA("zero(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_LIKE_SELF,
    .compose = zero_compose,
};

tn_status tn_zero_(tn_tensor *self) {
    return CALL_IN_PLACE(zero_op, TENSOR(self));
}

/* ---- Clones and conversions ---- */

/* The same layout over page-locked memory. */
static tn_tensor *empty_pinned(const tn_array *like, const char *caller) {
    int64_t bytes = like ? array_span(like) * dtype_size(like->dtype) : 0;
    return like ? handle_new(tensor_new(like, storage_new_pinned(bytes, caller), 0)) : NULL;
}

static void copy_to_new(tn_op_call *call, tn_dtype dtype, tn_device device, bool non_blocking, int64_t format) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    bool pinned = non_blocking && device.type == TN_DEVICE_CPU && device_is_async(tn_call_device(call));
    tn_tensor *result = new_like(call, dtype, pinned ? tn_meta() : device, (tn_memory_format)format);
    if (pinned)
        result = empty_pinned(array_of(result, "to_copy"), "to_copy");
    tn_copy_with_(result, self, non_blocking);
    tn_set_result(call, 0, result);
}

static void clone_compose(tn_op_call *call) {
    copy_to_new(call, TN_DTYPE_AUTO, tn_call_device(call), false, tn_arg_int(call, 1));
}

const tn_op clone_op = {
    SCHEMA("clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor"),
    .compose = clone_compose,
    .derivative = pass_gradient,
    .batch = batch_leading,
    .tangent = tangent_of_linear,
};

tn_tensor *tn_clone(tn_tensor *self) {
    return CALL(clone_op, TENSOR(self));
}

tn_tensor *tn_clone_with(tn_tensor *self, tn_memory_format format) {
    return CALL(clone_op, TENSOR(self), INT(format));
}

tn_list *tn_list_clone(tn_list *list) {
    if (!handle_use(list, KIND_LIST, "list_clone"))
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_list *clones = tn_list_copy(list);
    for (int64_t i = 0; i < tn_list_size(clones) && !pending_error(); i++) {
        tn_tensor *item = tn_list_get(clones, i);
        tn_list_set(clones, i, item ? tn_clone(item) : NULL);
    }
    return tn_scope_end_with(scope, pending_error() ? NULL : clones);
}

tn_tensor *tn_contiguous(tn_tensor *self) {
    return tn_contiguous_with(self, TN_CONTIGUOUS_FORMAT);
}

tn_tensor *tn_contiguous_with(tn_tensor *self, tn_memory_format format) {
    const tn_array *array = array_of(self, "contiguous");
    if (!array)
        return NULL;
    return (unsigned)format <= TN_CHANNELS_LAST_3D && array_has_format(array, format) ? tn_ref(self)
                                                                                      : tn_clone_with(self, format);
}

static void to_copy_compose(tn_op_call *call) {
    copy_to_new(call, (tn_dtype)tn_arg_int(call, 1), tn_arg_device(call, 2, tn_call_device(call)), tn_arg_int(call, 3),
                tn_arg_int(call, 4));
}

const tn_op to_copy_op = {
    SCHEMA("_to_copy(Tensor self, *, ScalarType? dtype=None, Device? device=None, bool non_blocking=False, "
           "MemoryFormat? memory_format=None) -> Tensor"),
    .compose = to_copy_compose,
    .derivative = pass_gradient,
    .batch = batch_leading,
    .tangent = tangent_of_linear,
};

tn_tensor *tn_to(tn_tensor *self, tn_device device, tn_dtype dtype, bool non_blocking, tn_memory_format format) {
    const tn_array *array = array_of(self, "to");
    if (!array)
        return NULL;
    /* Where sizes of 1 let strides pass for both formats, the format is the one that they suggest. */
    bool suggested = format == TN_CHANNELS_LAST_3D || tn_array_memory_format(array) == format;
    bool laid_out = format == TN_PRESERVE_FORMAT || (suggested && array_has_format(array, format));
    if (laid_out && device_equal(array->device, device) && (dtype == TN_DTYPE_AUTO || dtype == array->dtype))
        return tn_ref(self);
    return CALL(to_copy_op, TENSOR(self), INT(dtype), DEVICE(device), BOOL(non_blocking), INT(format));
}

tn_tensor *tn_to_dtype(tn_tensor *self, tn_dtype dtype) {
    const tn_array *array = array_of(self, "to");
    return array ? tn_to(self, array->device, dtype, false, TN_PRESERVE_FORMAT) : NULL;
}

tn_tensor *tn_to_device(tn_tensor *self, tn_device device) {
    return tn_to(self, device, TN_DTYPE_AUTO, false, TN_PRESERVE_FORMAT);
}

tn_tensor *tn_pin_memory(tn_tensor *tensor) {
    const tn_array *array = array_of(tensor, "pin_memory");
    if (array && array->device.type != TN_DEVICE_CPU)
        tn_error_set(TN_ERROR_DEVICE, "pin_memory: expected a tensor on the CPU, but got one on %s",
                     tn_device_text(array->device).text);
    tn_scope scope = tn_scope_begin();
    tn_tensor *pinned = empty_pinned(array_of(empty_on(tn_meta(), tensor), "pin_memory"), "pin_memory");
    return tn_scope_end_with(scope, tn_copy_(pinned, tensor) == TN_OK ? pinned : NULL);
}

/* ---- The same shortcuts, for calls by name ---- */

static void contiguous_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_contiguous_with(tn_arg_tensor(call, 0), (tn_memory_format)tn_arg_int(call, 1)));
}

const tn_op contiguous_op = {
    SCHEMA("contiguous(Tensor(a) self, *, MemoryFormat memory_format=contiguous_format) -> Tensor(a)"),
    .compose = contiguous_compose,
};

#define TO_OPTIONS "bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)"

/* The call ends with TO_OPTIONS. */
static void convert_to(tn_op_call *call, tn_dtype dtype, tn_device device) {
    int options = tn_arg_count(call) - 3;
    bool non_blocking = tn_arg_int(call, options);
    tn_memory_format format = (tn_memory_format)tn_arg_int(call, options + 2);
    if (tn_arg_int(call, options + 1))
        copy_to_new(call, dtype, device, non_blocking, format);
    else
        tn_set_result(call, 0, tn_to(tn_arg_tensor(call, 0), device, dtype, non_blocking, format));
}

static void to_dtype_compose(tn_op_call *call) {
    convert_to(call, (tn_dtype)tn_arg_int(call, 1), tn_call_device(call));
}

const tn_op to_dtype_op = {
    SCHEMA("to.dtype(Tensor(a) self, ScalarType dtype, " TO_OPTIONS),
    .compose = to_dtype_compose,
};

static void to_device_compose(tn_op_call *call) {
    convert_to(call, (tn_dtype)tn_arg_int(call, 2), tn_arg_device(call, 1, tn_call_device(call)));
}

const tn_op to_device_op = {
    SCHEMA("to.device(Tensor(a) self, Device device, ScalarType dtype, " TO_OPTIONS),
    .compose = to_device_compose,
};

static void to_dtype_layout_compose(tn_op_call *call) {
    convert_to(call, (tn_dtype)tn_arg_int(call, 1), tn_arg_device(call, 2, tn_call_device(call)));
}

const tn_op to_dtype_layout_op = {
    SCHEMA("to.dtype_layout(Tensor(a) self, " OPTIONS ", " TO_OPTIONS),
    .compose = to_dtype_layout_compose,
};

static void to_other_compose(tn_op_call *call) {
    convert_to(call, tn_arg_array(call, 1)->dtype, tn_arg_array(call, 1)->device);
}

const tn_op to_other_op = {
    SCHEMA("to.other(Tensor(a) self, Tensor other, " TO_OPTIONS),
    .tags = TN_OP_MIXES_DEVICES,
    .compose = to_other_compose,
};

static void type_as_compose(tn_op_call *call) {
    const tn_array *other = tn_arg_array(call, 1);
    tn_set_result(call, 0, tn_to(tn_arg_tensor(call, 0), other->device, other->dtype, false, TN_PRESERVE_FORMAT));
}

const tn_op type_as_op = {
    SCHEMA("type_as(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_MIXES_DEVICES | TN_OP_MAY_ALIAS,
    .compose = type_as_compose,
};
