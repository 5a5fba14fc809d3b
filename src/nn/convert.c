/* Moving a module's tensors to another device, dtype or memory format. */
#include "nn/module.h"

#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>

/* Each member that is zero leaves that property as it is. */
struct target {
    const tn_device *device;
    tn_dtype dtype;
    tn_memory_format format;
    bool empty; /* the values and gradients are dropped */
};

tn_tensor *empty_like_on(tn_tensor *like, tn_device device) {
    if (!tn_is_contiguous_with(like, TN_PRESERVE_FORMAT))
        return tn_empty(tn_shape(like), tn_tensor_dtype(like), device);
    return tn_empty_strided(tn_shape(like), tn_strides(like), tn_tensor_dtype(like), device);
}

static tn_memory_format format_for(tn_tensor *tensor, tn_memory_format format) {
    int64_t dims = tn_dim(tensor);
    bool applies = (dims == 4 && format != TN_CHANNELS_LAST_3D) || (dims == 5 && format != TN_CHANNELS_LAST);
    return applies ? format : TN_PRESERVE_FORMAT;
}

/* A model's complex tables, such as rotary embeddings, must not lose their imaginary parts to its real precision. */
static tn_dtype dtype_for(tn_tensor *tensor, tn_dtype dtype) {
    tn_dtype own = tn_tensor_dtype(tensor);
    bool applies = tn_dtype_is_floating_point(own) || (tn_dtype_is_complex(own) && tn_dtype_is_complex(dtype));
    return applies ? dtype : TN_DTYPE_AUTO;
}

static tn_tensor *converted(tn_tensor *tensor, const struct target *target) {
    tn_device device = target->device ? *target->device : tn_tensor_device(tensor);
    if (target->empty)
        return empty_like_on(tensor, device);
    return tn_to(tensor, device, dtype_for(tensor, target->dtype), false, format_for(tensor, target->format));
}

/* Parallel lists of the tensors that change, their new data, and their new gradients or NULL. */
struct conversion {
    tn_list *tensors, *data, *grads;
};

static void plan_conversion(struct conversion *conversion, tn_list *tensors, const struct target *target,
                            const char *caller) {
    for (int64_t i = 0; i < tn_list_size(tensors) && !tn_error(); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i), *data = converted(tensor, target);
        if (tn_tensor_id(data) == tn_tensor_id(tensor))
            continue;
        if (!tn_is_leaf(tensor))
            tn_error_set(TN_ERROR_AUTOGRAD, "%s: \"%s\" is the result of %s, and not a leaf; detach it", caller,
                         tn_list_name(tensors, i), tn_grad_fn_name(tensor));
        /* Setting a gradient would pass off that of a failed backward pass as complete. */
        tn_tensor *grad = !target->empty && tn_grad_is_complete(tensor) ? tn_grad(tensor) : NULL;
        tn_list_append(conversion->tensors, tensor);
        tn_list_append(conversion->data, data);
        tn_list_append(conversion->grads, grad ? converted(grad, target) : NULL);
    }
}

static void apply_conversion(const struct conversion *conversion, const struct target *target) {
    for (int64_t i = 0; i < tn_list_size(conversion->tensors); i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *tensor = tn_list_get(conversion->tensors, i), *grad = tn_list_get(conversion->grads, i);
        /* With the old gradient gone, tn_set_data has nothing to allocate. */
        if (grad || target->empty)
            tn_set_grad(tensor, NULL);
        tn_set_data(tensor, tn_list_get(conversion->data, i));
        if (grad)
            tn_set_grad(tensor, grad);
        tn_scope_end(scope);
    }
}

static tn_status refuse_dtype(tn_dtype dtype, const char *caller) {
    return tn_error_set(TN_ERROR_DTYPE, "%s: expected a real or complex dtype, but got %s", caller,
                        tn_dtype_name(dtype));
}

static tn_status convert(tn_module *module, struct target target, const char *caller) {
    if (!handle_use(module, KIND_MODULE, caller))
        return tn_error_code();
    if (target.dtype != TN_DTYPE_AUTO && !tn_dtype_is_floating_point(target.dtype) &&
        !tn_dtype_is_complex(target.dtype))
        return refuse_dtype(target.dtype, caller);
    if ((unsigned)target.format > TN_CHANNELS_LAST_3D)
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is not a memory format", caller, (int)target.format);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct conversion conversion = {tn_list_new(), tn_list_new(), tn_list_new()};
    plan_conversion(&conversion, tn_module_parameters(module), &target, caller);
    plan_conversion(&conversion, tn_module_buffers(module), &target, caller);
    if (context_reserve(0))
        apply_conversion(&conversion, &target);
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_module_to_device(tn_module *module, tn_device device) {
    return convert(module, (struct target){.device = &device}, "module_to_device");
}

tn_status tn_module_to_dtype(tn_module *module, tn_dtype dtype) {
    if (dtype == TN_DTYPE_AUTO)
        return refuse_dtype(dtype, "module_to_dtype");
    return convert(module, (struct target){.dtype = dtype}, "module_to_dtype");
}

tn_status tn_module_to_memory_format(tn_module *module, tn_memory_format format) {
    return convert(module, (struct target){.format = format}, "module_to_memory_format");
}

tn_status tn_module_to(tn_module *module, tn_device device, tn_dtype dtype, tn_memory_format format) {
    return convert(module, (struct target){.device = &device, .dtype = dtype, .format = format}, "module_to");
}

tn_status tn_module_to_empty(tn_module *module, tn_device device) {
    return convert(module, (struct target){.device = &device, .empty = true}, "module_to_empty");
}
