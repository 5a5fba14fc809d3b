/* Function transforms, as in torch.func: gradients, Jacobians, forward mode and vmap. They nest in any order.

   A tn_func maps a list of tensors to a list. Most transforms make a new one from it:

       tn_func *loss = tn_func_new(loss_of_one_sample, model, NULL);   // (parameters..., x, y) -> (loss)
       tn_func *per_sample = tn_func_vmap(tn_func_grad(loss, n), n);   // n is the number of parameters
       tn_list *gradients = tn_func_call(per_sample, inputs);

   Items keep their names on the way in and out, so the function can hand its inputs to tn_functional_call. NULL items
   pass through. In grad mode, results are on the tape like those of any op.

   Inside a transform, a function may write to its own tensors, and to those that it captured from outside only if
   neither a batch nor a derivative would be lost. Under vmap it cannot read a sample's values. tn_checkpoint just calls
   its function. docs/transforms.md has the other limits. */
#ifndef TENSOR_TRANSFORMS_H
#define TENSOR_TRANSFORMS_H

#include <tensor/autograd.h>

typedef struct tn_func tn_func;

/* `destroy(data)` is called when the result, and every function made from it, is gone. */
TN_API tn_func *tn_func_new(tn_list_function function, void *data, tn_destructor destroy);
TN_API tn_list *tn_func_call(tn_func *func, tn_list *inputs);

/* ---- vmap ---- */

typedef enum tn_randomness {
    TN_RANDOMNESS_ERROR = 0,     /* a random op is an error */
    TN_RANDOMNESS_DIFFERENT = 1, /* each sample has its own numbers */
    TN_RANDOMNESS_SAME = 2       /* all have the same */
} tn_randomness;

typedef struct tn_vmap_options {
    size_t size;
    int64_t shared; /* 0: how many of the first inputs are the same for all samples */
    /* NULL, which means dimension 0: the dimension to map of each input after those, or TN_NONE to share it. */
    const int64_t *in_dims;
    int64_t in_dim_count;
    int64_t out_dim;          /* 0: where each output has its samples */
    int64_t chunk_size;       /* 0, for all: how many samples run at once, which bounds the memory */
    tn_randomness randomness; /* TN_RANDOMNESS_ERROR */
    uint8_t reserved[4];
} tn_vmap_options;

TN_API void tn_vmap_options_init(tn_vmap_options *options, size_t size);
static inline tn_vmap_options tn_vmap_defaults(void) {
    tn_vmap_options options;
    tn_vmap_options_init(&options, sizeof options);
    return options;
}

/* Gives what stacking the outputs for each sample would, but calls `func` once. The samples lie along dimension 0 of
   each input after the first `shared`. An op whose shape depends on values, such as nonzero, is an error. */
TN_API tn_func *tn_func_vmap(tn_func *func, int64_t shared);
TN_API tn_func *tn_func_vmap_with(tn_func *func, const tn_vmap_options *options);

/* ---- Derivatives ----

   They are taken for the first `count` inputs, or with TN_NONE for all, which must be real or complex. The new function
   gives the derivatives, then the outputs if `with_value` is set, and then the auxiliary outputs. */

typedef struct tn_derivative_options {
    size_t size;
    int64_t first, count; /* 0 and TN_NONE: the inputs to take them for */
    int64_t aux_count;    /* 0: how many of the last outputs are passed on, and not differentiated */
    bool with_value;      /* false */
    uint8_t reserved[7];
} tn_derivative_options;

TN_API void tn_derivative_options_init(tn_derivative_options *options, size_t size);
static inline tn_derivative_options tn_derivative_defaults(void) {
    tn_derivative_options options;
    tn_derivative_options_init(&options, sizeof options);
    return options;
}

/* The gradients of one real output with no dimensions, named as the inputs are. It works with grad mode off too. */
TN_API tn_func *tn_func_grad(tn_func *func, int64_t count);
TN_API tn_func *tn_func_grad_with(tn_func *func, const tn_derivative_options *options);

/* Jacobians of real functions. That of output o for input i is item `o * count + i`, and has the output's dimensions
   and then the input's. Reverse mode costs in proportion to the outputs' elements, and forward mode to the inputs'. */
TN_API tn_func *tn_func_jacrev(tn_func *func, int64_t count);
TN_API tn_func *tn_func_jacrev_with(tn_func *func, const tn_derivative_options *options);
TN_API tn_func *tn_func_jacfwd(tn_func *func, int64_t count);
TN_API tn_func *tn_func_jacfwd_with(tn_func *func, const tn_derivative_options *options);
/* jacfwd of jacrev. */
TN_API tn_func *tn_func_hessian(tn_func *func, int64_t count);
TN_API tn_func *tn_func_hessian_with(tn_func *func, const tn_derivative_options *options);

/* Calls `func`, and returns its pullback. That takes a cotangent for each output, where NULL means zero, and gives a
   gradient for each input, or NULL for one that is neither real nor complex. It can be called any number of times.
   `outputs` may be NULL. */
TN_API tn_func *tn_func_vjp(tn_func *func, tn_list *inputs, tn_list **outputs);

/* Forward mode. Calls `func`, and returns how each output changes along `tangents`: NULL for one that is neither real
   nor complex. Each input has a tangent of its own shape, dtype and device, or NULL for zero. `outputs` may be NULL. */
TN_API tn_list *tn_func_jvp(tn_func *func, tn_list *inputs, tn_list *tangents, tn_list **outputs);

#endif
