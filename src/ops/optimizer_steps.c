/* The fused update that the optimizers call. It takes parallel lists, with the parameters first. */
#include "ops/ops.h"

enum {
    PARAMETERS,
    GRADS,
    FIRST_STATE,
    STEPS = FIRST_STATE + 3,
    FIRST_SCALAR,
    RULE = FIRST_SCALAR + 2,
    OPTION_VALUES,
    SKIP
};

/* A list of state may be empty, if it is not used. */
static bool check_count(const tn_op_call *call, int arg) {
    int64_t count = tn_arg_arrays(call, arg)->count, wanted = tn_arg_arrays(call, PARAMETERS)->count;
    if (count == wanted || (count == 0 && arg >= FIRST_STATE))
        return true;
    tn_call_fail(call, TN_ERROR_ARGUMENT, "list %d holds %lld tensors, and not %lld", arg, (long long)count,
                 (long long)wanted);
    return false;
}

/* A list whose items lie in memory as the parameters do. */
static void check_elements(const tn_op_call *call, int arg) {
    const tn_array_list *parameters = tn_arg_arrays(call, PARAMETERS), *list = tn_arg_arrays(call, arg);
    for (int64_t i = 0; i < list->count; i++) {
        const tn_array *item = &list->at[i], *parameter = &parameters->at[i];
        if (item->dtype != parameters->at[0].dtype)
            tn_call_fail(call, TN_ERROR_DTYPE, "item %lld of list %d is %s, and not %s", (long long)i, arg,
                         tn_dtype_name(item->dtype), tn_dtype_name(parameters->at[0].dtype));
        else if (!array_same_shape(item, parameter) || (arg == PARAMETERS && !array_is_dense(item)) ||
                 (item->numel > 0 && !array_same_layout(item, parameter)))
            tn_call_fail(call, TN_ERROR_SHAPE,
                         "item %lld of list %d (shape %s, strides %s) must be dense, and like its parameter",
                         (long long)i, arg, array_shape_text(item).text, tn_dims_text(array_strides(item)).text);
    }
}

static void check_numbers(const tn_op_call *call, int arg, tn_dtype dtype) {
    const tn_array_list *list = tn_arg_arrays(call, arg);
    for (int64_t i = 0; i < list->count; i++)
        if (list->at[i].ndim != 0 || list->at[i].dtype != dtype)
            tn_call_fail(call, TN_ERROR_ARGUMENT, "item %lld of list %d must be a 0-d %s tensor", (long long)i, arg,
                         tn_dtype_name(dtype));
}

static void optimizer_step_shape(tn_op_call *call) {
    const tn_array_list *parameters = tn_arg_arrays(call, PARAMETERS);
    tn_dtype dtype = parameters->count > 0 ? parameters->at[0].dtype : TN_FLOAT32;
    check_dtype(call, dtype, INEXACT);
    for (int arg = PARAMETERS; arg < RULE && check_count(call, arg); arg++) {
        if (arg < STEPS)
            check_elements(call, arg);
        else
            check_numbers(call, arg, arg == STEPS ? TN_INT64 : TN_FLOAT64);
    }
    tn_require_arg(call, OPTION_VALUES, TN_FLOAT64, TN_CONTIGUOUS_FORMAT);
    if (tn_arg_array(call, SKIP))
        check_shape(call, SKIP, "a flag", TN_NO_DIMS);
    tn_require_arg(call, SKIP, TN_BOOL, TN_CONTIGUOUS_FORMAT);
    tn_set_call_dtype(call, dtype);
}

const tn_op optimizer_step_op = {
    SCHEMA("_optimizer_step_(Tensor(a!)[] parameters, Tensor[] grads, Tensor(b!)[] first_states, "
           "Tensor(c!)[] second_states, Tensor(d!)[] third_states, Tensor(e!)[] steps, Tensor(f!)[] first_scalars, "
           "Tensor(g!)[] second_scalars, str rule, Tensor options, Tensor? skip=None) -> ()"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = optimizer_step_shape,
};
