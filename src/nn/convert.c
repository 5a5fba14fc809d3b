/* Moving a module's tensors to another device, dtype or memory format. */
#include "nn/module.h"

/* Each member that is zero leaves that property as it is. */
struct target {
    const tn_device *device;
    tn_dtype dtype;
    tn_memory_format format;
};

static bool is_differentiable(tn_dtype dtype) {
    return tn_dtype_is_floating_point(dtype) || tn_dtype_is_complex(dtype);
}

static tn_tensor *converted(tn_tensor *tensor, const struct target *target) {
    tn_device device = target->device ? *target->device : tn_tensor_device(tensor);
    tn_dtype dtype = is_differentiable(tn_tensor_dtype(tensor)) ? target->dtype : TN_DTYPE_AUTO;
    return tn_to(tensor, device, dtype, false, tn_dim(tensor) == 4 ? target->format : TN_PRESERVE_FORMAT);
}

/* Parallel lists of the tensors that change, their new data, and their new gradients or NULL. */
struct changes {
    tn_list *tensors, *data, *grads;
};

static void plan_changes(struct changes *changes, tn_list *tensors, const struct target *target) {
    for (int64_t i = 0; i < tn_list_size(tensors) && !tn_error(); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i), *data = converted(tensor, target);
        if (tn_tensor_id(data) == tn_tensor_id(tensor))
            continue;
        /* Setting a gradient would pass off that of a failed backward pass as complete. */
        tn_tensor *grad = tn_is_leaf(tensor) && tn_grad_is_complete(tensor) ? tn_grad(tensor) : NULL;
        tn_list_append(changes->tensors, tensor);
        tn_list_append(changes->data, data);
        tn_list_append(changes->grads, grad ? converted(grad, target) : NULL);
    }
}

static void apply_changes(const struct changes *changes) {
    for (int64_t i = 0; i < tn_list_size(changes->tensors); i++) {
        tn_tensor *tensor = tn_list_get(changes->tensors, i), *grad = tn_list_get(changes->grads, i);
        /* With the old gradient gone, tn_set_data has nothing to allocate. */
        if (grad)
            tn_set_grad(tensor, NULL);
        tn_set_data(tensor, tn_list_get(changes->data, i));
        if (grad)
            tn_set_grad(tensor, grad);
    }
}

static tn_status convert(tn_module *module, struct target target, const char *caller) {
    if (!handle_use(module, KIND_MODULE, caller))
        return tn_error_code();
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct changes changes = {tn_list_new(), tn_list_new(), tn_list_new()};
    plan_changes(&changes, tn_module_parameters(module), &target);
    plan_changes(&changes, tn_module_buffers(module), &target);
    if (!tn_error())
        apply_changes(&changes);
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_module_to_device(tn_module *module, tn_device device) {
    return convert(module, (struct target){.device = &device}, "module_to_device");
}

tn_status tn_module_to_dtype(tn_module *module, tn_dtype dtype) {
    if (!is_differentiable(dtype))
        return tn_error_set(TN_ERROR_DTYPE, "module_to_dtype: expected a real or complex dtype, but got %s",
                            tn_dtype_name(dtype));
    return convert(module, (struct target){.dtype = dtype}, "module_to_dtype");
}

tn_status tn_module_to_memory_format(tn_module *module, tn_memory_format format) {
    return convert(module, (struct target){.format = format}, "module_to_memory_format");
}
