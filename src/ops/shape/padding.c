/* Padding. The amounts come in pairs, (before, after), from the last dimension backwards; a negative one crops. */
#include "ops/ops.h"

static bool padded_shape(const tn_op_call *call, tn_dims *shape) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims pad = tn_arg_dims(call, 1);
    *shape = tn_array_shape(self);
    bool valid = pad.count % 2 == 0 && pad.count / 2 <= self->ndim;
    for (int i = 0; i < pad.count && valid; i++) {
        int64_t *size = &shape->at[self->ndim - 1 - i / 2];
        valid = !__builtin_add_overflow(*size, pad.at[i], size) && (i % 2 == 0 || *size >= 0);
    }
    if (!valid)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot pad %s by %s", array_shape_text(self).text, tn_dims_text(pad).text);
    return valid;
}

/* ---- With a constant ---- */

/* Leaves out the slices at each end of a dimension that `pad`, times `sign`, counts where it is positive. */
static tn_tensor *trim(tn_tensor *tensor, const tn_dims *pad, int sign) {
    for (int i = 0; i < pad->count; i += 2) {
        int64_t before = sign * pad->at[i], after = sign * pad->at[i + 1];
        tensor = tn_slice(tensor, -1 - i / 2, before > 0 ? before : 0, after > 0 ? -after : TN_NONE, 1);
    }
    return tensor;
}

static void constant_pad_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims shape, pad = tn_arg_dims(call, 1);
    if (!padded_shape(call, &shape) || !check_number_fits(call, tn_arg_array(call, 2), self->dtype))
        return;
    tn_tensor *result =
        CALL(empty_op, DIMS(&shape), INT(self->dtype), DEVICE(self->device), INT(tn_array_memory_format(self)));
    tn_fill_(result, tn_arg_tensor(call, 2));
    tn_copy_(trim(result, &pad, 1), trim(tn_arg_tensor(call, 0), &pad, -1));
    tn_set_result(call, 0, result);
}

static void constant_pad_derivative(tn_backward_step *step) {
    tn_dims pad = tn_saved_dims(step, 1);
    for (int i = 0; i < pad.count; i++)
        pad.at[i] = -pad.at[i];
    tn_set_arg_grad(step, 0, CALL(constant_pad_op, TENSOR(tn_result_grad(step, 0)), DIMS(&pad)));
}

static void constant_pad_batch(tn_op_call *call, const tn_batch *batch) {
    if (tn_arg_dims(call, 1).count <= 2 * sample_ndim(call, batch, 0))
        batch_leading(call, batch);
}

const tn_op constant_pad_op = {
    SCHEMA("constant_pad_nd(Tensor self, int[] pad, Scalar value=0) -> Tensor"),
    .compose = constant_pad_compose,
    .derivative = constant_pad_derivative,
    .batch = constant_pad_batch,
};

/* ---- With the tensor's own elements ---- */

static const char *const mode_names[] = {"constant", "reflect", "replicate", "circular", NULL};

/* For each padded position, the position in a dimension of this size that it copies. */
static tn_tensor *source_positions(const tn_op_call *call, tn_pad_mode mode, int64_t size, int64_t before,
                                   int64_t after) {
    int64_t most = mode == TN_PAD_REFLECT ? size - 1 : mode == TN_PAD_CIRCULAR ? size : INT64_MAX - size;
    if (size == 0 || before > most || after > most) {
        tn_call_fail(call, TN_ERROR_SHAPE, "\"%s\" cannot add %lld and %lld to a dimension of size %lld",
                     mode_names[mode], (long long)before, (long long)after, (long long)size);
        return NULL;
    }
    tn_tensor *at = tn_arange(-before, size + after, 1, TN_INT64, tn_call_device(call)), *last = tn_int(size - 1);
    if (mode == TN_PAD_REPLICATE)
        return tn_clamp(at, tn_int(0), last);
    if (mode == TN_PAD_REFLECT)
        return tn_sub(last, tn_abs(tn_sub(last, tn_abs(at))));
    /* What wraps round is what is left after any cropping. */
    int64_t first = before < 0 ? -before : 0, kept = size - first + (after < 0 ? after : 0);
    return tn_add(tn_remainder(tn_sub(at, tn_int(first)), tn_int(kept)), tn_int(first));
}

static void pad_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int mode = arg_choice(call, 2, mode_names);
    tn_value value = tn_arg_value(call, 3);
    tn_dims shape, pad = tn_arg_dims(call, 1);
    if (mode > TN_PAD_CONSTANT && value.kind != TN_VALUE_NONE && value.as.real != 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "\"%s\" takes no value", mode_names[mode]);
    if (!padded_shape(call, &shape) || tn_error())
        return;
    tn_tensor *result = tn_arg_tensor(call, 0);
    if (mode == TN_PAD_CONSTANT || pad.count == 0)
        result = CALL(constant_pad_op, TENSOR(result), DIMS(&pad), value.kind == TN_VALUE_NONE ? INT(0) : value);
    for (int i = 0; i < pad.count && mode != TN_PAD_CONSTANT; i += 2) {
        int dim = self->ndim - 1 - i / 2;
        result = tn_index_select(result, dim, source_positions(call, mode, self->shape[dim], pad.at[i], pad.at[i + 1]));
    }
    tn_set_result(call, 0, result);
}

const tn_op pad_op = {
    SCHEMA("pad(Tensor self, int[] pad, str mode='constant', float? value=None) -> Tensor"),
    .compose = pad_compose,
};

tn_tensor *tn_pad(tn_tensor *input, tn_dims pad, tn_pad_mode mode, double value) {
    return CALL(pad_op, TENSOR(input), DIMS(&pad), choice_value(&pad_op, "tn_pad_mode", mode, mode_names),
                FLOAT(value));
}

/* ---- To any shape: the elements in row-major order, cut short or followed by zeros ---- */

static void resize_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_tensor *result = tn_empty(tn_arg_dims(call, 1), self->dtype, tn_meta());
    if (tn_arg_int(call, 2) > TN_CONTIGUOUS_FORMAT)
        tn_call_fail(call, TN_ERROR_UNSUPPORTED, "takes only the contiguous format");
    if (tn_error())
        return;
    tn_dims pad = TN_DIMS(0, tn_numel(result) - self->numel);
    tn_tensor *elements =
        CALL(constant_pad_op, TENSOR(tn_reshape(tn_arg_tensor(call, 0), TN_DIMS(self->numel))), DIMS(&pad));
    tn_set_result(call, 0, tn_reshape(elements, tn_shape(result)));
}

const tn_op resize_op = {
    SCHEMA("resize(Tensor self, int[] size, *, MemoryFormat? memory_format=None) -> Tensor"),
    .compose = resize_compose,
};
