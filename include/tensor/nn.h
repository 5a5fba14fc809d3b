/* Modules: layers that own parameters, and trees of them.

   Layers start on the CPU in float32 and in training mode, initialised as PyTorch's are. Many threads may run a module
   at once while none changes it. */
#ifndef TENSOR_NN_H
#define TENSOR_NN_H

#include <tensor/base.h>

typedef struct tn_module tn_module;

/* ---- Running. A module runs in a scope of its own, so only its results remain. ---- */

TN_API tn_list *tn_module_forward(tn_module *module, tn_list *inputs);
/* For one input and one output. */
TN_API tn_tensor *tn_forward(tn_module *module, tn_tensor *input);

/* ---- Containers ---- */

/* Runs its children in order. Add them with tn_module_append. */
TN_API tn_module *tn_nn_sequential(void);

/* ---- Your own modules ----

   The function fetches what it needs from `self` by name, and returns NULL once it has recorded an error. `data` must
   not hold a handle to the module itself, which would never be freed. `destroy(data)` is called when the module goes,
   or at once if it cannot be made. */

typedef tn_tensor *(*tn_forward_function)(tn_module *self, tn_tensor *input, void *data);
typedef tn_list *(*tn_list_forward_function)(tn_module *self, tn_list *inputs, void *data);

/* `type` names the kind of module in messages, and is copied. */
TN_API tn_module *tn_module_new(const char *type, tn_forward_function forward, void *data, tn_destructor destroy);
TN_API tn_module *tn_module_new_with_lists(const char *type, tn_list_forward_function forward, void *data,
                                           tn_destructor destroy);

/* A name is not empty and has no dot. Registering it again replaces the entry, if that is of the same kind. A NULL
   tensor reserves the name, as a layer without a bias does. A parameter is a leaf, and is set to require a gradient. */
TN_API tn_status tn_module_register_parameter(tn_module *module, const char *name, tn_tensor *parameter);
TN_API tn_status tn_module_register_buffer(tn_module *module, const char *name, tn_tensor *buffer);
/* No module may contain itself. It is an error to add, run or walk a tree that is more than 256 deep. */
TN_API tn_status tn_module_add_module(tn_module *module, const char *name, tn_module *child);
/* Adds a child, named by its position: "0", "1" and so on. */
TN_API tn_status tn_module_append(tn_module *module, tn_module *child);

/* ---- Looking inside. A path is names joined by dots, such as "0.weight". ---- */

TN_API const char *tn_module_type(tn_module *module);
/* NULL, with no error, for a name that is only reserved. */
TN_API tn_tensor *tn_module_get_parameter(tn_module *module, const char *path);
TN_API tn_tensor *tn_module_get_buffer(tn_module *module, const char *path);
TN_API tn_module *tn_module_get_submodule(tn_module *module, const char *path);
/* The module's own children, in the order of registration. A name lasts as long as the module. */
TN_API int64_t tn_module_child_count(tn_module *module);
TN_API tn_module *tn_module_child(tn_module *module, int64_t index);
TN_API const char *tn_module_child_name(tn_module *module, int64_t index);
/* Those of the whole tree, named by path, in PyTorch's order. One that is shared appears once. */
TN_API tn_list *tn_module_parameters(tn_module *module);
TN_API tn_list *tn_module_buffers(tn_module *module);

/* ---- Changing the whole tree ---- */

TN_API tn_status tn_module_train(tn_module *module, bool training);
TN_API tn_status tn_module_eval(tn_module *module);
TN_API bool tn_module_is_training(tn_module *module);
/* Drops every parameter's gradient. */
TN_API tn_status tn_module_zero_grad(tn_module *module);

/* Parameters and buffers keep their identity, so lists and optimizers follow them. All are converted before any is
   replaced, so a failure changes nothing. */
TN_API tn_status tn_module_to_device(tn_module *module, tn_device device);
/* Converts those of a real or complex dtype. */
TN_API tn_status tn_module_to_dtype(tn_module *module, tn_dtype dtype);
/* Converts those of four dimensions. */
TN_API tn_status tn_module_to_memory_format(tn_module *module, tn_memory_format format);

#endif
