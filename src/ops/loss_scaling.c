/* The fused ops of the gradient scaler. They keep its decisions on the device. */
#include "ops/ops.h"

static void require_single(tn_op_call *call, int arg, const char *name, tn_dtype dtype) {
    const tn_array *array = tn_arg_array(call, arg);
    if (array->numel != 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "`%s` must have one element, but has shape %s", name,
                     array_shape_text(array).text);
    else if (array->dtype != dtype)
        tn_call_fail(call, TN_ERROR_DTYPE, "`%s` must be %s, but is %s", name, tn_dtype_name(dtype),
                     tn_dtype_name(array->dtype));
}

static void unscale_shape(tn_op_call *call) {
    const tn_array_list *grads = tn_arg_arrays(call, 0);
    tn_dtype dtype = grads->count > 0 ? grads->at[0].dtype : TN_FLOAT32;
    check_dtype(call, dtype, INEXACT);
    for (int64_t i = 0; i < grads->count; i++) {
        const tn_array *grad = &grads->at[i];
        if (grad->dtype != dtype)
            tn_call_fail(call, TN_ERROR_DTYPE, "item %lld is %s, and not %s", (long long)i, tn_dtype_name(grad->dtype),
                         tn_dtype_name(dtype));
        else if (!array_is_dense(grad))
            tn_call_fail(call, TN_ERROR_SHAPE, "item %lld (shape %s, strides %s) must be dense", (long long)i,
                         array_shape_text(grad).text, tn_dims_text(array_strides(grad)).text);
    }
    require_single(call, 1, "found_inf", TN_FLOAT32);
    require_single(call, 2, "inv_scale", TN_FLOAT32);
    tn_set_call_dtype(call, dtype);
}

const tn_op unscale_op = {
    SCHEMA("_amp_foreach_non_finite_check_and_unscale_(Tensor(a!)[] self, Tensor(b!) found_inf, Tensor inv_scale) "
           "-> ()"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = unscale_shape,
};

static void update_scale_shape(tn_op_call *call) {
    require_single(call, 0, "self", TN_FLOAT32);
    require_single(call, 1, "growth_tracker", TN_INT64);
    require_single(call, 2, "found_inf", TN_FLOAT32);
}

const tn_op update_scale_op = {
    SCHEMA("_amp_update_scale_(Tensor(a!) self, Tensor(b!) growth_tracker, Tensor found_inf, "
           "float scale_growth_factor, float scale_backoff_factor, int growth_interval) -> ()"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = update_scale_shape,
};
