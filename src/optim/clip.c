/* Clipping gradients, by their joint norm or by value. */
#include "core/handle.h"
#include "optim/options.h"

#include <math.h>
#include <tensor.h>

static tn_list *grads_of(tn_list *parameters, const char *caller) {
    tn_list *grads = handle_use(parameters, KIND_LIST, caller) ? tn_list_new() : NULL;
    for (int64_t i = 0; !pending_error() && i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i), *grad = parameter ? tn_grad(parameter) : NULL;
        if (grad)
            tn_list_append(grads, grad);
    }
    return grads;
}

static tn_tensor *total_norm(tn_list *tensors, double norm_type, const char *caller) {
    if (!range_check(&not_nan, "norm_type", norm_type, caller) || !handle_use(tensors, KIND_LIST, caller))
        return NULL;
    tn_list *norms = tn_list_new();
    tn_tensor *first = NULL;
    for (int64_t i = 0; !pending_error() && i < tn_list_size(tensors); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        first = first ? first : tensor;
        if (!tensor || tn_numel(tensor) == 0)
            continue;
        /* A norm outgrows float16 long before the elements do. */
        tn_dtype dtype = tn_promote_types(tn_tensor_dtype(tensor), TN_FLOAT32);
        tn_tensor *norm = tn_linalg_vector_norm_with(tensor, norm_type, TN_NO_DIMS, false, dtype);
        tn_list_append(norms, tn_to_device(norm, tn_tensor_device(first)));
    }
    if (tn_list_size(norms) == 0)
        return tn_zeros(TN_NO_DIMS, TN_FLOAT32, first ? tn_tensor_device(first) : tn_cpu());
    return tn_linalg_vector_norm(tn_stack(norms, 0), norm_type, TN_NO_DIMS, false);
}

static void scale_down(tn_list *grads, double max_norm, tn_tensor *norm, const char *caller) {
    if (!range_check(&zero_or_more, "max_norm", max_norm, caller) || !handle_use(norm, KIND_TENSOR, caller))
        return;
    if (tn_numel(norm) != 1)
        tn_error_set(TN_ERROR_SHAPE, "%s: `total_norm` must have one element, but has the shape %s", caller,
                     tn_dims_text(tn_shape(norm)).text);
    tn_tensor *padded = tn_add(tn_reshape(norm, TN_NO_DIMS), tn_float(1e-6));
    tn_tensor *factor = tn_clamp_max(tn_div(tn_float(max_norm), padded), tn_float(1));
    /* Where a look at the factor costs no wait, it usually saves a pass over the gradients. */
    bool on_host = tn_tensor_device(norm).type == TN_DEVICE_CPU;
    if (on_host && tn_item(factor) == 1)
        return;
    context_reserve(0);
    for (int64_t i = 0; !pending_error() && i < tn_list_size(grads); i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *grad = tn_list_get(grads, i);
        tn_mul_(grad, on_host ? factor : tn_to_device(factor, tn_tensor_device(grad)));
        tn_scope_end(scope);
    }
}

static tn_scope scope_without_grad(void) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    return scope;
}

tn_tensor *tn_get_total_norm(tn_list *tensors, double norm_type) {
    tn_scope scope = scope_without_grad();
    return tn_scope_end_with(scope, total_norm(tensors, norm_type, "get_total_norm"));
}

tn_status tn_clip_grads_with_norm_(tn_list *parameters, double max_norm, tn_tensor *total_norm) {
    const char *caller = "clip_grads_with_norm_";
    tn_scope scope = scope_without_grad();
    scale_down(grads_of(parameters, caller), max_norm, total_norm, caller);
    tn_scope_end(scope);
    return pending_error();
}

tn_tensor *tn_clip_grad_norm_with_(tn_list *parameters, double max_norm, double norm_type, bool error_if_nonfinite) {
    const char *caller = "clip_grad_norm_";
    tn_scope scope = scope_without_grad();
    tn_list *grads = grads_of(parameters, caller);
    tn_tensor *norm = total_norm(grads, norm_type, caller);
    double value = error_if_nonfinite ? tn_item(norm) : 0;
    if (!isfinite(value))
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: the gradients' norm of order %g is %g, so they cannot be clipped", caller,
                     norm_type, value);
    scale_down(grads, max_norm, norm, caller);
    return tn_scope_end_with(scope, pending_error() ? NULL : norm);
}

tn_tensor *tn_clip_grad_norm_(tn_list *parameters, double max_norm) {
    return tn_clip_grad_norm_with_(parameters, max_norm, 2, false);
}

tn_status tn_clip_grad_value_(tn_list *parameters, double clip_value) {
    const char *caller = "clip_grad_value_";
    tn_scope scope = scope_without_grad();
    range_check(&zero_or_more, "clip_value", clip_value, caller);
    tn_list *grads = grads_of(parameters, caller);
    for (int64_t i = 0; !pending_error() && i < tn_list_size(grads); i++)
        if (tn_dtype_is_complex(tn_tensor_dtype(tn_list_get(grads, i))))
            tn_error_set(TN_ERROR_DTYPE, "%s: a complex gradient has no order to clamp by", caller);
    tn_tensor *least = tn_float(-clip_value), *greatest = tn_float(clip_value);
    context_reserve(0);
    for (int64_t i = 0; !pending_error() && i < tn_list_size(grads); i++) {
        tn_scope each = tn_scope_begin();
        tn_clamp_(tn_list_get(grads, i), least, greatest);
        tn_scope_end(each);
    }
    tn_scope_end(scope);
    return pending_error();
}
