/* The fused updates that the optimizers call. Each takes parallel lists, with the parameters first. */
#include "ops/ops.h"

static bool check_count(const tn_op_call *call, int arg, bool used) {
    int64_t count = tn_arg_arrays(call, arg)->count, wanted = used ? tn_arg_arrays(call, 0)->count : 0;
    if (count != wanted)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "list %d holds %lld tensors, and not %lld", arg, (long long)count,
                     (long long)wanted);
    return count == wanted;
}

/* A list whose items lie in memory as the parameters do, or that is empty if it is not used. */
static void check_parallel(const tn_op_call *call, int arg, bool used) {
    const tn_array_list *parameters = tn_arg_arrays(call, 0), *list = tn_arg_arrays(call, arg);
    if (!check_count(call, arg, used))
        return;
    for (int64_t i = 0; i < list->count; i++) {
        const tn_array *item = &list->at[i], *parameter = &parameters->at[i];
        if (item->dtype != parameters->at[0].dtype)
            tn_call_fail(call, TN_ERROR_DTYPE, "item %lld of list %d is %s, and not %s", (long long)i, arg,
                         tn_dtype_name(item->dtype), tn_dtype_name(parameters->at[0].dtype));
        else if (!array_same_shape(item, parameter) || (arg == 0 && !array_is_dense(item)) ||
                 (item->numel > 0 && !array_same_layout(item, parameter)))
            tn_call_fail(call, TN_ERROR_SHAPE,
                         "item %lld of list %d (shape %s, strides %s) must be dense, and like its parameter",
                         (long long)i, arg, array_shape_text(item).text, tn_dims_text(array_strides(item)).text);
    }
}

static void check_common(tn_op_call *call, int lr) {
    const tn_array_list *parameters = tn_arg_arrays(call, 0);
    tn_dtype dtype = parameters->count > 0 ? parameters->at[0].dtype : TN_FLOAT32;
    check_dtype(call, dtype, INEXACT);
    check_parallel(call, 0, true);
    check_parallel(call, 1, true);
    check_shape(call, lr, "a learning rate", TN_NO_DIMS);
    tn_require_arg(call, lr, TN_FLOAT64, TN_CONTIGUOUS_FORMAT);
    tn_set_call_dtype(call, dtype);
}

static void sgd_step_shape(tn_op_call *call) {
    check_common(call, 3);
    check_parallel(call, 2, tn_arg_float(call, 4) != 0);
}

const tn_op sgd_step_op = {
    SCHEMA("_sgd_step_(Tensor(a!)[] parameters, Tensor[] grads, Tensor(b!)[] velocities, Tensor lr, float momentum, "
           "float dampening, float weight_decay, bool nesterov, bool maximize, bool first_step) -> ()"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = sgd_step_shape,
};

static void adamw_step_shape(tn_op_call *call) {
    check_common(call, 6);
    check_parallel(call, 2, true);
    check_parallel(call, 3, true);
    check_parallel(call, 4, tn_arg_int(call, 11));
    const tn_array_list *steps = tn_arg_arrays(call, 5);
    check_count(call, 5, true);
    for (int64_t i = 0; i < steps->count; i++)
        if (steps->at[i].ndim != 0 || steps->at[i].dtype != TN_INT64)
            tn_call_fail(call, TN_ERROR_ARGUMENT, "step count %lld must be a 0-d int64 tensor", (long long)i);
}

const tn_op adamw_step_op = {
    SCHEMA("_adamw_step_(Tensor(a!)[] parameters, Tensor[] grads, Tensor(b!)[] means, Tensor(c!)[] squares, "
           "Tensor(d!)[] largest, Tensor(e!)[] steps, Tensor lr, float beta1, float beta2, float eps, "
           "float weight_decay, bool amsgrad, bool maximize) -> ()"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = adamw_step_shape,
};
