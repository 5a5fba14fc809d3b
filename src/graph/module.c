/* A program as a module. */
#include "core/heap.h"
#include "graph/program.h"

static tn_list *forward(tn_module *self, tn_list *inputs, void *program) {
    return program_run(program, inputs, self, NULL, NULL);
}

static void add_member(tn_module *module, const struct program_node *node) {
    tn_scope scope = tn_scope_begin();
    char *path = heap_string(node->public.name), *name = path;
    for (char *dot; path && !pending_error() && (dot = strchr(name, '.')); name = dot + 1) {
        *dot = '\0';
        if (!tn_module_contains(module, name))
            tn_module_add_module(module, name, tn_nn_module_dict());
        module = tn_module_get_submodule(module, name);
    }
    tn_tensor *tensor = handle_share(node->tensor);
    if (node->public.kind == TN_NODE_PARAMETER && dtype_is_inexact(node->tensor->array.dtype)) {
        bool trained = tn_requires_grad(tensor);
        tn_module_register_parameter(module, name, tensor);
        tn_requires_grad_(tensor, trained);
    } else {
        tn_module_register_buffer(module, name, tensor);
    }
    free(path);
    tn_scope_end(scope);
}

/* The module has a copy, which later edits do not reach, and which its clones share. */
tn_module *tn_program_module(tn_program *handle) {
    tn_scope scope = tn_scope_begin();
    struct program *program =
        program_use(handle, "program_module") ? program_use(tn_program_copy(handle), "program_module") : NULL;
    tn_module *module =
        program ? tn_module_new_with_lists("Program", forward, object_retain(program), object_release) : NULL;
    if (module && tn_module_set_data_copier(module, object_retain) == TN_OK)
        FOR_EACH_NODE(node, program)
    if (node->public.kind == TN_NODE_PARAMETER || node->public.kind == TN_NODE_BUFFER)
        add_member(module, node);
    return tn_scope_end_with(scope, pending_error() ? NULL : module);
}
