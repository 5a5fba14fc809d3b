/* The op example::soft_clip: its shape rule, derivative, composed form and CPU kernel. */
#include "soft_clip.h"

#include <tensor.h>
#include <tensor/op.h>

/* Kernels get the input dense, and the result has the same strides, so they can treat both as flat. */
static void shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, ARG_SELF)->dtype;
    double limit = tn_arg_float(call, ARG_LIMIT);
    if (!tn_dtype_is_floating_point(dtype))
        tn_call_fail(call, TN_ERROR_DTYPE, "expected a floating-point tensor, but got %s", tn_dtype_name(dtype));
    if (!(limit > 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`limit` must be positive, but is %g", limit);
    tn_require_arg(call, ARG_SELF, dtype, TN_PRESERVE_FORMAT);
    tn_define_result_like(call, 0, dtype, ARG_SELF);
}

static tn_tensor *shrinkage(tn_tensor *x, double limit) {
    return tn_div(tn_float(limit), tn_add(tn_abs(x), tn_float(limit)));
}

/* Serves the dtypes and devices that no kernel takes. */
static void compose(tn_op_call *call) {
    tn_tensor *x = tn_arg_tensor(call, ARG_SELF);
    tn_set_result(call, 0, tn_mul(x, shrinkage(x, tn_arg_float(call, ARG_LIMIT))));
}

/* dx = dy * (limit / (limit + |x|))^2. It is written with ops, so it has a derivative in turn. */
static void derivative(tn_backward_step *step) {
    tn_tensor *factor = shrinkage(tn_saved_arg(step, ARG_SELF), tn_saved_float(step, ARG_LIMIT));
    tn_set_arg_grad(step, ARG_SELF, tn_mul(tn_result_grad(step, 0), tn_mul(factor, factor)));
}

static const tn_op soft_clip_op = {
    .size = sizeof(tn_op),
    .schema = "example::soft_clip(Tensor self, float limit=1.0) -> Tensor",
    .shape = shape,
    .compose = compose,
    .derivative = derivative,
    .saves = {[ARG_SELF] = TN_SAVE_ARG(ARG_SELF)},
};

static void clip_range(int64_t begin, int64_t end, void *data) {
    const tn_kernel_call *call = data;
    const void *in = call->args[ARG_SELF].array->data;
    void *out = call->results[0].data;
    double limit = call->args[ARG_LIMIT].real;
    for (int64_t i = begin; i < end; i++) {
        if (call->dtype == TN_FLOAT32)
            ((float *)out)[i] = (float)soft_clip(((const float *)in)[i], limit);
        else
            ((double *)out)[i] = soft_clip(((const double *)in)[i], limit);
    }
}

static tn_kernel_result soft_clip_cpu(const tn_kernel_call *call) {
    enum { WORTH_A_THREAD = 16384 };
    if (call->dtype != TN_FLOAT32 && call->dtype != TN_FLOAT64)
        return TN_KERNEL_DECLINED;
    tn_parallel_for(call->results[0].numel, WORTH_A_THREAD, clip_range, (void *)call);
    return TN_KERNEL_DONE;
}

tn_status tn_library_open(void) {
    tn_register_op(&soft_clip_op);
    tn_register_kernel("example::soft_clip", TN_DEVICE_CPU, soft_clip_cpu, NULL);
#ifdef SOFT_CLIP_CUDA
    tn_register_kernel("example::soft_clip", TN_DEVICE_CUDA, soft_clip_cuda, NULL);
#endif
    return tn_error_code();
}
