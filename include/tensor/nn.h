/* Modules: layers that own parameters, and trees of them. <tensor/layers.h> has the ready-made layers.

   Layers start on the CPU in float32 and in training mode, initialised as PyTorch's are. Many threads may run a module
   at once while none changes it. A module or a tensor may be registered in several places, which is how weights are
   tied: it stays one object through every move, load and copy. */
#ifndef TENSOR_NN_H
#define TENSOR_NN_H

#include <stdio.h>
#include <tensor/base.h>
#include <tensor/hooks.h>

typedef struct tn_module tn_module;

/* ---- Running. A module runs in a scope of its own, so only its results remain. ---- */

TN_API tn_list *tn_module_forward(tn_module *module, tn_list *inputs);
/* For one input and one output. */
TN_API tn_tensor *tn_forward(tn_module *module, tn_tensor *input);

/* Runs the module while each named item of `state` stands in for the parameter or buffer at that path, and for all
   that are tied to it. It may also fill a reserved name, or replace the value of a parametrized one. Items that have no
   name or are NULL are ignored; an unknown name is an error, as are two different tensors for one tied tensor. The
   stand-ins need not be leaves, nor have the shapes of the tensors that they replace.

   They are a mode of the calling context, and the module is not touched, so many threads may do this at once. What a
   module writes in place, as batch norm does, goes to the stand-in if there is one, and otherwise to its own tensor. It
   must fetch its tensors by name, and may not register or remove one that has a stand-in. */
TN_API tn_list *tn_functional_call(tn_module *module, tn_list *state, tn_list *inputs);
/* Stacks the parameters, and the buffers, of modules that are built alike, along a new first dimension: the state of an
   ensemble, for tn_functional_call under vmap. They are new leaves. Either pointer may be NULL. */
TN_API tn_status tn_stack_module_state(tn_module *const *modules, int64_t count, tn_list **parameters,
                                       tn_list **buffers);

/* ---- Containers ---- */

/* Runs its children in order. Add them with tn_module_append, or under names with tn_module_add_module. */
TN_API tn_module *tn_nn_sequential(void);
TN_API tn_module *tn_nn_sequential_from(tn_module *const *children, int64_t count);

/* TN_SEQUENTIAL(a, b, c) makes a sequence of one or more modules. */
#ifdef __cplusplus
template <class... Modules>
tn_module *tn_nn_sequential_of(Modules... modules) {
    tn_module *const children[] = {modules...};
    return tn_nn_sequential_from(children, sizeof...(modules));
}
#define TN_SEQUENTIAL(...) tn_nn_sequential_of(__VA_ARGS__)
#else
#define TN_SEQUENTIAL(...)                                                                                             \
    tn_nn_sequential_from((tn_module *[]){__VA_ARGS__}, sizeof((tn_module *[]){__VA_ARGS__}) / sizeof(void *))
#endif

/* These four only hold members, and running one is an error. Fill a list with tn_module_append or
   tn_module_append_parameter, and a dict with tn_module_add_module or tn_module_register_parameter. */
TN_API tn_module *tn_nn_module_list(void);
TN_API tn_module *tn_nn_module_dict(void);
TN_API tn_module *tn_nn_parameter_list(void);
TN_API tn_module *tn_nn_parameter_dict(void);

/* ---- Your own modules ----

   The function fetches what it needs from `self` by name, and returns NULL once it has recorded an error. `data` must
   not hold a handle to the module itself, which would never be freed. `destroy(data)` is called when the module goes,
   or at once if it cannot be made. */

typedef tn_tensor *(*tn_forward_function)(tn_module *self, tn_tensor *input, void *data);
typedef tn_list *(*tn_list_forward_function)(tn_module *self, tn_list *inputs, void *data);

/* `type` names the kind of module in messages and summaries, and is copied. */
TN_API tn_module *tn_module_new(const char *type, tn_forward_function forward, void *data, tn_destructor destroy);
TN_API tn_module *tn_module_new_with_lists(const char *type, tn_list_forward_function forward, void *data,
                                           tn_destructor destroy);

/* For a module that has no `data` yet: makes that the module's own copy of these bytes, which own nothing. */
TN_API tn_status tn_module_set_settings(tn_module *module, const void *settings, size_t size);
/* Tells tn_module_clone how to copy any other `data`. The copy is released by the module's `destroy`. `copy` runs in a
   scope of its own, and fails by recording an error and returning NULL. */
TN_API tn_status tn_module_set_data_copier(tn_module *module, void *(*copy)(void *data));
/* The `data` that the module's function gets. */
TN_API void *tn_module_data(tn_module *module);
/* What a summary shows between the brackets, such as "in_features=3, out_features=4". Pass text that you did not write
   as an argument of "%s". */
TN_API tn_status tn_module_set_description(tn_module *module, const char *format, ...) TN_PRINTF(2, 3);

/* ---- Members ----

   A name is not empty and has no dot. Registering it again replaces the entry in its place, if that is of the same
   kind. A NULL tensor reserves the name, as a layer without a bias does. */

/* A parameter is a leaf, and is set to require a gradient; so tie weights first, and freeze them afterwards. */
TN_API tn_status tn_module_register_parameter(tn_module *module, const char *name, tn_tensor *parameter);
TN_API tn_status tn_module_register_buffer(tn_module *module, const char *name, tn_tensor *buffer);
/* A buffer that is not persistent moves with the module, but is no part of its state dict. */
TN_API tn_status tn_module_register_buffer_with(tn_module *module, const char *name, tn_tensor *buffer,
                                                bool persistent);
/* Lets a state dict lack one of the module's own parameters or buffers, as older files may. It then keeps its value. */
TN_API tn_status tn_module_allow_missing(tn_module *module, const char *name);
/* No module may contain itself. It is an error to add or walk a tree that is more than 256 deep, or to run sequences
   nested deeper than that. */
TN_API tn_status tn_module_add_module(tn_module *module, const char *name, tn_module *child);

/* These add a member that is named by its position: "0", "1" and so on. */
TN_API tn_status tn_module_append(tn_module *module, tn_module *child);
TN_API tn_status tn_module_append_parameter(tn_module *module, tn_tensor *parameter);
/* Puts a child before the one at `index`, or at the end, and renumbers the rest. All must be named by position. */
TN_API tn_status tn_module_insert(tn_module *module, int64_t index, tn_module *child);
/* Removes one of the module's own parameters, buffers or children. In a sequence or a list whose members are named by
   position, the rest are renumbered. */
TN_API tn_status tn_module_remove(tn_module *module, const char *name);

/* ---- Looking inside. A path is names joined by dots, such as "0.weight". ---- */

TN_API const char *tn_module_type(tn_module *module);
/* Equal for two handles to one module, and different for any two modules that are alive at once. */
TN_API int64_t tn_module_id(tn_module *module);
/* Whether the path leads to a parameter, a buffer or a submodule. A name that is only reserved does not. */
TN_API bool tn_module_contains(tn_module *module, const char *path);
/* NULL, with no error, for a name that is only reserved. A parametrized one is computed (<tensor/parametrize.h>). */
TN_API tn_tensor *tn_module_get_parameter(tn_module *module, const char *path);
TN_API tn_tensor *tn_module_get_buffer(tn_module *module, const char *path);
/* The empty path gives the module itself. */
TN_API tn_module *tn_module_get_submodule(tn_module *module, const char *path);
/* The module's own children, in the order of registration. A name lasts as long as the module. */
TN_API int64_t tn_module_child_count(tn_module *module);
TN_API tn_module *tn_module_child(tn_module *module, int64_t index);
TN_API const char *tn_module_child_name(tn_module *module, int64_t index);
/* Those of the whole tree, named by path, in PyTorch's order. One that is shared appears once. */
TN_API tn_list *tn_module_parameters(tn_module *module);
TN_API tn_list *tn_module_buffers(tn_module *module);
/* The same without those of its children. */
TN_API tn_list *tn_module_own_parameters(tn_module *module);
TN_API tn_list *tn_module_own_buffers(tn_module *module);
/* The elements of all tn_module_parameters, or of those that require a gradient. */
TN_API int64_t tn_module_parameter_count(tn_module *module, bool only_trainable);

/* `path` lasts for the call, and is empty for the root. The function runs in a scope of its own, and ends the walk by
   recording an error. It may change the tree: the modules to visit are listed beforehand. */
typedef void (*tn_module_visitor)(tn_module *module, const char *path, void *data);
/* Visits each distinct module of the tree, parents first, as PyTorch's named_modules does. */
TN_API tn_status tn_module_visit(tn_module *module, tn_module_visitor visit, void *data);
/* The same with children first, so that a parent can overrule how its children were initialised. */
TN_API tn_status tn_module_apply(tn_module *module, tn_module_visitor visit, void *data);

/* Writes the tree as PyTorch prints it, with each module's count of parameters, and without a final newline. Like
   snprintf, it returns the whole text's length, and writes at most `size` bytes, the terminator included. */
TN_API int64_t tn_module_format(tn_module *module, char *buffer, size_t size);
/* The same text and a newline, to standard output or to a file. */
TN_API tn_status tn_module_print(tn_module *module);
TN_API tn_status tn_module_fprint(FILE *file, tn_module *module);

/* ---- Changing the whole tree ---- */

TN_API tn_status tn_module_train(tn_module *module, bool training);
TN_API tn_status tn_module_eval(tn_module *module);
TN_API bool tn_module_is_training(tn_module *module);
/* With false, it freezes every parameter. */
TN_API tn_status tn_module_requires_grad_(tn_module *module, bool requires_grad);
/* Drops every parameter's gradient. */
TN_API tn_status tn_module_zero_grad(tn_module *module);

/* Parameters and buffers keep their identity, so lists and optimizers follow them. All are converted before any is
   replaced, so a failure changes nothing. */
TN_API tn_status tn_module_to_device(tn_module *module, tn_device device);
/* Converts those of a real dtype. A complex `dtype` also converts complex ones, which a real one leaves alone. */
TN_API tn_status tn_module_to_dtype(tn_module *module, tn_dtype dtype);
/* Converts those of four dimensions for TN_CHANNELS_LAST, five for TN_CHANNELS_LAST_3D, and both for the way back. */
TN_API tn_status tn_module_to_memory_format(tn_module *module, tn_memory_format format);
/* All three with one copy. TN_DTYPE_AUTO and TN_PRESERVE_FORMAT change nothing. */
TN_API tn_status tn_module_to(tn_module *module, tn_device device, tn_dtype dtype, tn_memory_format format);
/* Gives each new memory on `device`, not initialised, and drops its gradient. */
TN_API tn_status tn_module_to_empty(tn_module *module, tn_device device);

/* A deep copy: the same tree, ties, modes and values, in tensors of its own, without gradients and without hooks. It is
   an error if a module has `data` that came with neither tn_module_set_settings nor tn_module_set_data_copier. */
TN_API tn_module *tn_module_clone(tn_module *module);

/* ---- State dicts ---- */

/* The parameters and persistent buffers under each of their paths, in PyTorch's order. They are detached, and share the
   module's memory; tn_list_clone makes a snapshot. Here and in a summary, it is an error if shared modules come up
   again more than 2^20 times. */
TN_API tn_list *tn_module_state_dict(tn_module *module);

/* Copies each entry into the module's tensor of that name, across devices and dtypes. A tied tensor needs only one of
   its names; of several, the last in the module's order counts. A load that fails changes nothing. If entries are
   missing, unexpected or misshapen, the error counts them and names as many as fit. Its code is TN_ERROR_SHAPE if
   shapes are the only fault, and otherwise TN_ERROR_NOT_FOUND. */
TN_API tn_status tn_module_load_state_dict(tn_module *module, tn_list *state);

typedef struct tn_load_state_dict_options {
    size_t size;
    bool strict; /* true; with false, missing and unexpected entries are no error, while misshapen ones still are */
    bool assign; /* false; with true, tensors share the entries' memory, take their dtype and device, and drop their
                    gradients: the way to fill a module on the meta device */
    uint8_t reserved[6];
} tn_load_state_dict_options;

TN_API void tn_load_state_dict_options_init(tn_load_state_dict_options *options, size_t size);
static inline tn_load_state_dict_options tn_load_state_dict_defaults(void) {
    tn_load_state_dict_options options;
    tn_load_state_dict_options_init(&options, sizeof options);
    return options;
}

/* The three lists name every entry at fault, also when those make the load fail. `missing` holds the module's tensors,
   and the others those of `state`. Any of the pointers may be NULL. */
TN_API tn_status tn_module_load_state_dict_with(tn_module *module, tn_list *state,
                                                const tn_load_state_dict_options *options, tn_list **missing,
                                                tn_list **unexpected, tn_list **misshapen);

/* ---- Hooks ----

   A hook returns a list to use instead of the one that it may replace, or NULL to keep that. Hooks run in the order of
   registration, each in a scope of its own, and fail by recording an error. One outlasts its handle, and goes with the
   module or with tn_hook_remove. `destroy(data)` is called then, or at once if it cannot be registered. */

typedef tn_list *(*tn_module_pre_hook)(tn_module *module, tn_list *tensors, void *data);
typedef tn_list *(*tn_module_hook)(tn_module *module, tn_list *inputs, tn_list *outputs, void *data);

/* Sees the inputs before the module runs, and may replace them. */
TN_API tn_hook *tn_module_register_forward_pre_hook(tn_module *module, tn_module_pre_hook hook, void *data,
                                                    tn_destructor destroy);
/* Runs after the module, and may replace the outputs. */
TN_API tn_hook *tn_module_register_forward_hook(tn_module *module, tn_module_hook hook, void *data,
                                                tn_destructor destroy);
/* Runs last if a pre-hook, the module or a forward hook has failed, to undo what a pre-hook did. The error is still
   pending, so it needs tn_error_take and tn_error_restore around any call that changes something. */
TN_API tn_hook *tn_module_register_forward_failure_hook(tn_module *module, void (*hook)(tn_module *module, void *data),
                                                        void *data, tn_destructor destroy);

/* The next two serve the forward passes that follow. Their lists have a gradient for each input or output, or NULL
   where there is none; a hook must not write to those. While a module has such a hook and is recorded, its outputs are
   copied, and it is an error for it to write to an input that requires a gradient. The tape then keeps the module
   alive, so detach any result that the module or its hooks keep. */

/* Sees the gradients of the outputs before the module's own backward steps, and may replace them. */
TN_API tn_hook *tn_module_register_full_backward_pre_hook(tn_module *module, tn_module_pre_hook hook, void *data,
                                                          tn_destructor destroy);
/* Runs once the gradients of the inputs are known, and may replace them. If no input requires one, it runs as soon as
   those of the outputs are known. */
TN_API tn_hook *tn_module_register_full_backward_hook(tn_module *module, tn_module_hook hook, void *data,
                                                      tn_destructor destroy);

#endif
