/* Custom functions: a forward and a backward callback, recorded as one step of the tape.

       static tn_list *cube_forward(tn_function_context *context, tn_list *inputs, void *data) {
           tn_save_for_backward(context, inputs);
           return TN_LIST(tn_pow(tn_list_get(inputs, 0), tn_int(3)));
       }
       static tn_list *cube_backward(tn_function_context *context, tn_list *grads, void *data) {
           tn_tensor *x = tn_list_get(tn_saved_tensors(context), 0);
           return TN_LIST(tn_mul(tn_list_get(grads, 0), tn_mul(tn_mul(x, x), tn_int(3))));
       }
       static const tn_function cube = {sizeof cube, "cube", cube_forward, cube_backward};

       tn_tensor *y = tn_list_get(tn_function_apply(&cube, TN_LIST(x), NULL, NULL), 0);

   For an op with a name, kernels and shape inference, see <tensor/op.h>. */
#ifndef TENSOR_FUNCTION_H
#define TENSOR_FUNCTION_H

#include <tensor/base.h>

/* It lasts for one callback, and is not a handle. */
typedef struct tn_function_context tn_function_context;

/* Both callbacks run in a scope of their own, and fail by recording an error. Any list may hold NULL. */
typedef struct tn_function {
    size_t size;      /* sizeof(tn_function) */
    const char *name; /* letters, digits and underscores; for messages */
    /* Runs with grad mode off. */
    tn_list *(*forward)(tn_function_context *context, tn_list *inputs, void *data);
    /* Gets a gradient for each output, and returns one for each input, with NULL for zero. If it is written with ops,
       higher derivatives work. */
    tn_list *(*backward)(tn_function_context *context, tn_list *grads, void *data);
} tn_function;

/* `function` is copied. `destroy(data)` is called when the tape no longer needs it, which may be at once. */
TN_API tn_list *tn_function_apply(const tn_function *function, tn_list *inputs, void *data, tn_destructor destroy);

/* In either callback. */
TN_API bool tn_needs_input_grad(const tn_function_context *context, int64_t index);

/* ---- In `forward` ---- */

/* Keeps these tensors, in place of any earlier list, with the tape's version checks and hooks. */
TN_API tn_status tn_save_for_backward(tn_function_context *context, tn_list *tensors);
/* Says that this input was written in place. It must also be an output. */
TN_API tn_status tn_mark_dirty(tn_function_context *context, tn_tensor *input);
/* Says that this output requires no gradient. */
TN_API tn_status tn_mark_non_differentiable(tn_function_context *context, tn_tensor *output);
/* By default an output that has no gradient gets zeros. With false, it gets NULL. */
TN_API tn_status tn_set_materialize_grads(tn_function_context *context, bool materialize);

/* ---- In `backward` ---- */

TN_API tn_list *tn_saved_tensors(tn_function_context *context);

#endif
