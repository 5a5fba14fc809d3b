/* Gradients.

   An op is recorded when grad mode is on and one of its inputs requires a gradient. The record belongs to the op's
   results, and goes with them. A backward pass runs on the calling thread, each step on the stream that its op ran
   on. For complex tensors, gradients follow PyTorch's conjugate convention. */
#ifndef TENSOR_AUTOGRAD_H
#define TENSOR_AUTOGRAD_H

#include <stdio.h>
#include <tensor/base.h>

/* ---- Modes. A change lasts until the innermost scope ends. ---- */

TN_API bool tn_is_grad_enabled(void);
TN_API void tn_set_grad_enabled(bool enabled);
/* The same as tn_set_grad_enabled(false). */
TN_API void tn_no_grad(void);
/* Grad mode is off, whatever the code inside asks for. Unlike in PyTorch, the tensors made meanwhile are ordinary. */
TN_API void tn_set_inference_mode(bool enabled);
TN_API bool tn_is_inference_mode_enabled(void);
/* A backward pass fails at the first gradient with a NaN, and names the forward op. Each check waits for the device. */
TN_API void tn_set_detect_anomaly(bool enabled);
TN_API bool tn_is_anomaly_enabled(void);

/* ---- Tensors on the tape ---- */

TN_API bool tn_requires_grad(tn_tensor *tensor);
/* Whether an op on it would now be differentiated, by the tape or by a transform. An op that keeps something only for
   its derivative asks this. NULL gives false. */
TN_API bool tn_needs_derivative(tn_tensor *tensor);
/* For a leaf of a real or complex dtype. */
TN_API tn_status tn_requires_grad_(tn_tensor *tensor, bool requires_grad);
/* Whether no recorded op made the tensor. Only leaves accumulate gradients. */
TN_API bool tn_is_leaf(tn_tensor *tensor);
/* The name of the recorded op that made the tensor, such as "mul"; or NULL for a leaf. It lasts as long as that record.
 */
TN_API const char *tn_grad_fn_name(tn_tensor *tensor);
/* The same data with no history. A write to it still counts against saved copies of the original. */
TN_API tn_tensor *tn_detach(tn_tensor *tensor);
/* Makes the tensor itself a leaf that requires no gradient. What was computed from it keeps its history. */
TN_API tn_status tn_detach_(tn_tensor *tensor);

/* The accumulated gradient of a leaf, or of a tensor given to tn_retain_grad; or NULL, with no error, if it has none.
 */
TN_API tn_tensor *tn_grad(tn_tensor *tensor);
/* `grad` has the leaf's shape, dtype and device. NULL drops the gradient. */
TN_API tn_status tn_set_grad(tn_tensor *tensor, tn_tensor *grad);
/* False from a failed backward pass that was to reach this leaf, until tn_set_grad. Optimizers refuse such a leaf. */
TN_API bool tn_grad_is_complete(tn_tensor *tensor);

/* A second place for the gradients of leaves, so that threads can train one model without mixing them. */
typedef struct tn_grad_table tn_grad_table;

/* It starts empty. Threads may share one. */
TN_API tn_grad_table *tn_grad_table_new(void);
/* A mode: until the innermost scope ends, the gradient of every leaf is the one in this table, for backward passes,
   tn_grad, tn_set_grad, optimizers and all else. With NULL it is the leaf's own again. A scope must be open. */
TN_API tn_status tn_set_grad_table(tn_grad_table *table);

/* ---- Backward passes ---- */

typedef struct tn_backward_options {
    size_t size;
    bool retain_graph; /* false; with true, saved tensors stay for another pass */
    bool create_graph; /* false; with true, the pass is itself recorded, for higher derivatives, and saved tensors stay
                        */
    bool allow_unused; /* false; with true, tn_autograd_grad gives NULL for an input that the outputs do not use */
    uint8_t reserved[5];
} tn_backward_options;

TN_API void tn_backward_options_init(tn_backward_options *options, size_t size);
static inline tn_backward_options tn_backward_defaults(void) {
    tn_backward_options options;
    tn_backward_options_init(&options, sizeof options);
    return options;
}

/* Adds the gradient of a one-element loss to every leaf that it depends on. */
TN_API tn_status tn_backward(tn_tensor *loss);
/* The same for several outputs, each weighted by its item of `grad_outputs`. That list, or an item, may be NULL for a
   real output of one element. With create_graph, a leaf and its gradient keep each other alive until you drop the
   gradient; tn_autograd_grad has no such cycle. */
TN_API tn_status tn_backward_with(tn_list *outputs, tn_list *grad_outputs, const tn_backward_options *options);
/* Returns the gradients of `inputs`, which need not be leaves, and accumulates nothing. */
TN_API tn_list *tn_autograd_grad(tn_list *outputs, tn_list *inputs, tn_list *grad_outputs,
                                 const tn_backward_options *options);

/* tn_backward_with for gradients that come one by one, as from other processes. Add all the outputs, and then supply a
   gradient for each, in any order. Each step runs once, as soon as all that it waits for has come.

   The pass runs in the modes that it was made in. Any thread may use it, one at a time. If it is freed between its
   first gradient and its last, it counts as failed. */
typedef struct tn_backward_pass tn_backward_pass;

TN_API tn_backward_pass *tn_backward_pass_new(const tn_backward_options *options);
/* Returns the output's number, counting from 0; or -1. */
TN_API int64_t tn_backward_pass_add_output(tn_backward_pass *pass, tn_tensor *output);
/* Whether the outputs so far depend on this leaf. It is for use before the first gradient. */
TN_API bool tn_backward_pass_reaches(tn_backward_pass *pass, tn_tensor *leaf);
/* Runs the steps that waited only for this gradient, and after the last ends the pass. NULL stands for zeros. */
TN_API tn_status tn_backward_pass_supply(tn_backward_pass *pass, int64_t output, tn_tensor *grad);

/* Writes the part of the tape that leads to these tensors, in Graphviz's DOT language. */
TN_API tn_status tn_tape_fprint(FILE *file, tn_list *outputs);

/* ---- Checkpointing ---- */

/* It runs in a scope of its own, and returns NULL once it has recorded an error. */
typedef tn_list *(*tn_list_function)(tn_list *inputs, void *data);

/* Calls the function, but keeps only its inputs: a backward pass runs it again, in the same modes and with the same
   random numbers, for the tensors that the gradients read. It must do the same ops both times, and any side effect
   happens twice. Gradients also reach tensors that it finds through `data`, such as a module's parameters.
   `destroy(data)` is called when the tape no longer needs it. Passes through one checkpoint cannot run at once. */
TN_API tn_list *tn_checkpoint(tn_list_function function, tn_list *inputs, void *data, tn_destructor destroy);

#endif
