/* Checks of the values in tensors. */
#include "ops/checks.h"

static void assert_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (self->numel != 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected one element, but got shape %s", array_shape_text(self).text);
    tn_require_arg(call, 0, TN_BOOL, TN_CONTIGUOUS_FORMAT);
}

static void assert_batch(tn_op_call *call, const tn_batch *batch) {
    (void)batch;
    call_again(call, (tn_value[]){TENSOR(tn_all(tn_arg_tensor(call, 0))), tn_arg_value(call, 1)});
}

const tn_op assert_async_op = {
    SCHEMA("_assert_async.msg(Tensor self, str assert_msg=\"an assertion failed\") -> ()"),
    .aliases = "_assert_async",
    .tags = TN_OP_NO_GRADIENT,
    .shape = assert_shape,
    .batch = assert_batch,
};

bool check_values(const tn_op_call *call, tn_tensor *valid, const char *problem) {
    char message[TN_ERROR_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s: %s", op_label(tn_call_op(call)), problem);
    tn_tensor *all = tn_numel(valid) == 1 ? valid : tn_all(valid);
    return tn_call(&assert_async_op, TN_ARGS(TENSOR(all), STRING(message)), NULL, 0) == TN_OK;
}

bool check_probabilities(tn_op_call *call, int arg, const char *name) {
    tn_tensor *p = tn_arg_tensor(call, arg);
    char problem[80];
    snprintf(problem, sizeof problem, "`%s` must be from 0 to 1", name);
    return check_dtype(call, tn_tensor_dtype(p), tn_arg_is_number(call, arg) ? ORDERED : REALS) &&
           check_values(call, tn_logical_and(tn_ge(p, tn_int(0)), tn_le(p, tn_int(1))), problem);
}
