/* Callbacks that see and change gradients, and what the tape saves.

   Each runs in a scope of its own, and fails the pass by recording an error. `destroy(data)` is called when the hook
   goes, or at once if it cannot be registered. A `data` that holds the hooked tensor keeps it alive until the hook is
   removed. */
#ifndef TENSOR_HOOKS_H
#define TENSOR_HOOKS_H

#include <tensor/base.h>

typedef struct tn_hook tn_hook;

/* ---- Gradients. The tensor must require one. Hooks run in the order of registration. ---- */

/* Returns a gradient of the same shape, dtype and device to use instead, or NULL to keep `grad`. It must not write to
   `grad`, which other tensors may share. */
typedef tn_tensor *(*tn_grad_hook)(tn_tensor *grad, void *data);
typedef void (*tn_accumulated_hook)(tn_tensor *accumulated_grad, void *data);

/* Runs once the whole gradient of the tensor's present value is known. A hook outlasts its handle. */
TN_API tn_hook *tn_register_hook(tn_tensor *tensor, tn_grad_hook hook, void *data, tn_destructor destroy);
/* Runs after a pass has added to the leaf's gradient. It may write to that, or drop it with tn_set_grad. */
TN_API tn_hook *tn_register_post_accumulate_grad_hook(tn_tensor *leaf, tn_accumulated_hook hook, void *data,
                                                      tn_destructor destroy);
/* It may be called from a hook, and more than once. */
TN_API tn_status tn_hook_remove(tn_hook *hook);

/* Makes a tensor that is no leaf accumulate its gradient too, for tn_grad. */
TN_API tn_status tn_retain_grad(tn_tensor *tensor);

/* From a hook or a derivative: runs `callback` at the end of the present pass, unless that fails. */
TN_API tn_status tn_queue_backward_callback(void (*callback)(void *data), void *data, tn_destructor destroy);
/* Whether the innermost running pass adds to the gradients of leaves, as tn_backward's does and tn_autograd_grad's does
   not; and whether it adds to this leaf's, earlier or later. Outside a pass they give false. */
TN_API bool tn_backward_accumulates(void);
TN_API bool tn_backward_accumulates_into(tn_tensor *leaf);

/* ---- Saved tensors ---- */

typedef struct tn_saved_tensor_hooks {
    size_t size; /* sizeof(tn_saved_tensor_hooks) */
    /* Turns a tensor into anything, such as a kept handle to a copy on the CPU. */
    void *(*pack)(tn_tensor *tensor, void *data);
    /* Gives back its values, with its shape, dtype and device. It may be called many times, or never. */
    tn_tensor *(*unpack)(void *packed, void *data);
    /* Releases what `pack` made. May be NULL. */
    void (*discard)(void *packed, void *data);
} tn_saved_tensor_hooks;

/* Until the innermost scope ends, the tape keeps what `pack` returns in place of each tensor that it saves, numbers
   aside. It then cannot notice a later write to that tensor. A scope must be open. NULL turns the hooks off. */
TN_API tn_status tn_set_saved_tensor_hooks(const tn_saved_tensor_hooks *hooks, void *data, tn_destructor destroy);

#endif
