/* What the losses share. */
#include "ops/losses/losses.h"

bool check_reduction(const tn_op_call *call, int arg) {
    int64_t reduction = tn_arg_int(call, arg);
    if (reduction == TN_REDUCE_BATCH_MEAN)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "only kl_div takes TN_REDUCE_BATCH_MEAN");
    else if (reduction < TN_REDUCE_NONE || reduction > TN_REDUCE_SUM)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%lld is not a tn_reduction", (long long)reduction);
    return !tn_error();
}

bool check_classes(const tn_op_call *call, int arg) {
    tn_dtype dtype = tn_arg_array(call, arg)->dtype;
    if (dtype != TN_INT64 && dtype != TN_UINT8)
        tn_call_fail(call, TN_ERROR_DTYPE, "a target of classes must be int64 or uint8, but is %s",
                     tn_dtype_name(dtype));
    return !tn_error();
}

tn_dtype loss_dtype(const tn_op_call *call, int count, int reduction_arg) {
    tn_dtype dtype = tn_promote_args(call, 0, count);
    return check_dtype(call, dtype, REALS) && check_reduction(call, reduction_arg) ? dtype : TN_DTYPE_AUTO;
}

tn_tensor *loss_operand(tn_op_call *call, int arg, tn_dtype dtype) {
    tn_tensor *tensor = tn_arg_tensor(call, arg);
    return tensor ? tn_to_dtype(tensor, compute_dtype(dtype)) : NULL;
}

tn_tensor *reduce_losses(tn_tensor *losses, int64_t reduction) {
    return reduction == TN_REDUCE_NONE ? losses : reduction == TN_REDUCE_MEAN ? tn_mean(losses) : tn_sum(losses);
}

void set_loss(tn_op_call *call, tn_tensor *losses, int reduction_arg, tn_dtype dtype) {
    tn_set_result(call, 0, tn_to_dtype(reduce_losses(losses, tn_arg_int(call, reduction_arg)), dtype));
}
