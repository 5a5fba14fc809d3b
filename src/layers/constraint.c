/* Starting and finishing a ready-made parametrization. */
#include "layers/constraint.h"

#include <string.h>

static tn_tensor *own_tensor(tn_module *module, const char *name) {
    tn_module *chain = tn_module_is_parametrized(module, name)
                           ? tn_module_get_submodule(tn_module_get_submodule(module, "parametrizations"), name)
                           : NULL;
    tn_list *buffers = tn_module_own_buffers(chain ? chain : module);
    bool is_buffer = chain ? tn_list_size(buffers) > 0 : tn_list_index(buffers, name) >= 0;
    return is_buffer ? tn_module_get_buffer(module, name) : tn_module_get_parameter(module, name);
}

tn_tensor *constraint_subject(const struct draft *draft, tn_module *module, const char *name) {
    tn_no_grad();
    tn_no_autocast();
    if (!name || strchr(name, '.'))
        refuse(draft, "expected the name of one of the module's own tensors, but got %s", name ? name : "NULL");
    else if (!tn_module_contains(module, name))
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s has no parameter or buffer named \"%s\"", draft->type,
                     tn_module_type(module), name);
    tn_tensor *tensor = tn_error() ? NULL : own_tensor(module, name);
    tn_dtype dtype = tn_tensor_dtype(tensor);
    if (!tn_dtype_is_floating_point(dtype) && !tn_dtype_is_complex(dtype))
        tn_error_set(TN_ERROR_DTYPE, "%s: expected a real or complex tensor, but got %s", draft->type,
                     tn_dtype_name(dtype));
    return tn_error() ? NULL : tensor;
}

tn_status constraint_finish(const struct draft *draft, tn_module *module, const char *name, tn_module *map) {
    tn_module_register_parametrization(module, name, map);
    tn_scope_end(draft->scope);
    return tn_error_code();
}
