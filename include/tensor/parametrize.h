/* Parametrizations: a module's parameter or buffer as a function of other tensors, its originals, which are what an
   optimizer then trains. This keeps a weight symmetric, normalised or orthogonal, whatever steps are taken.

   tn_module_get_parameter and tn_module_get_buffer compute a parametrized tensor each time that they are asked for it,
   so every layer works as before, but a write to what they give is lost. The originals and the parametrizations lie in
   a child of the module, under PyTorch's names: "parametrizations.weight.original" (or "original0", "original1" and so
   on), and "parametrizations.weight.0". They are saved, loaded, moved and cloned like any other member.

   `name` is always that of one of the module's own tensors, and not a path. A call that fails leaves it as it was. */
#ifndef TENSOR_PARAMETRIZE_H
#define TENSOR_PARAMETRIZE_H

#include <tensor/nn.h>

/* ---- Your own. A parametrization is a module that maps the originals to one tensor. ---- */

/* Tells a parametrization how to find originals that give a value, which comes as a list of one. It runs without
   gradients, in a scope of its own. Without it there is one original, which starts as the tensor itself. */
TN_API tn_status tn_module_set_right_inverse(tn_module *parametrization, tn_list_forward_function right_inverse);

/* A sole original of the tensor's shape is the tensor itself, with new values, so ties and optimizers follow it. Other
   originals are new tensors: make the optimizer afterwards. If `name` is parametrized already, the new parametrization
   takes the result of the last, and the originals stay.

   The parametrization is given the module's training mode, and is run once, to check that it keeps the tensor's shape
   and dtype. With `unsafe` it is not, and may change them. */
TN_API tn_status tn_module_register_parametrization(tn_module *module, const char *name, tn_module *parametrization);
TN_API tn_status tn_module_register_parametrization_with(tn_module *module, const char *name,
                                                         tn_module *parametrization, bool unsafe);
/* With NULL for `name`, whether any of the module's own tensors is. */
TN_API bool tn_module_is_parametrized(tn_module *module, const char *name);
/* Python's `module.weight = value`: writes to the originals what the right inverses give. Each of the tensor's
   parametrizations must have one. */
TN_API tn_status tn_module_set_parametrized(tn_module *module, const char *name, tn_tensor *value);
/* Makes the tensor a plain one again. With `leave_parametrized` it keeps the value that is computed from
   the originals; without, it is the original, of which there must be just one. */
TN_API tn_status tn_module_remove_parametrizations(tn_module *module, const char *name, bool leave_parametrized);

/* Computes each parametrized tensor of the tree now, and gives those values until the innermost scope ends. This is a
   mode, for a weight that one pass uses many times. End the scope before the optimizer's step. */
TN_API tn_status tn_module_cache_parametrizations(tn_module *module);

/* ---- Weight norm ---- */

/* weight = original0 * original1 / norm(original1), with one 2-norm for each index along `dim`; PyTorch's default is 0.
   With TN_NONE, and as in PyTorch with -1, there is one norm for the whole tensor. */
TN_API tn_status tn_parametrize_weight_norm(tn_module *module, const char *name, int64_t dim);

/* ---- Spectral norm ---- */

typedef struct tn_spectral_norm_options {
    size_t size;
    int64_t n_power_iterations; /* 1, each time that the tensor is computed in training mode; at most 10,000 */
    double eps;                 /* 1e-12, the least norm that a vector is divided by */
    int64_t dim;                /* that of the outputs; TN_NONE, which means 1 for a transposed convolution, else 0 */
} tn_spectral_norm_options;

TN_API void tn_spectral_norm_options_init(tn_spectral_norm_options *options, size_t size);
static inline tn_spectral_norm_options tn_spectral_norm_defaults(void) {
    tn_spectral_norm_options options;
    tn_spectral_norm_options_init(&options, sizeof options);
    return options;
}

/* Divides the tensor, as a matrix with `dim` for rows, by its largest singular value. That is estimated by the power
   method, from the buffers "_u" and "_v", which start at random and which training mode updates. A vector is divided by
   its norm. */
TN_API tn_status tn_parametrize_spectral_norm(tn_module *module, const char *name,
                                              const tn_spectral_norm_options *options);

/* ---- Orthogonal and unitary matrices ---- */

typedef enum tn_orthogonal_map {
    TN_ORTHOGONAL_AUTO = 0,       /* the exponential for a square or complex tensor, and otherwise Householder */
    TN_ORTHOGONAL_MATRIX_EXP = 1, /* exp(A), for a skew-Hermitian A of the longer side's size */
    TN_ORTHOGONAL_CAYLEY = 2,     /* (I - A / 2)^-1 (I + A / 2), for the same */
    TN_ORTHOGONAL_HOUSEHOLDER = 3 /* a reflection for each index of the shorter side: the cheapest for thin matrices */
} tn_orthogonal_map;

typedef struct tn_orthogonal_options {
    size_t size;
    tn_orthogonal_map orthogonal_map; /* TN_ORTHOGONAL_AUTO */
    /* true: the map's result is multiplied by "base", a square buffer of the longer side's size. With false there is no
       such buffer, and only a real Householder map has a right inverse. */
    bool use_trivialization;
    uint8_t reserved[3];
} tn_orthogonal_options;

TN_API void tn_orthogonal_options_init(tn_orthogonal_options *options, size_t size);
static inline tn_orthogonal_options tn_orthogonal_defaults(void) {
    tn_orthogonal_options options;
    tn_orthogonal_options_init(&options, sizeof options);
    return options;
}

/* Keeps the columns of a matrix orthonormal, or the rows if there are fewer of them. Dimensions before the last two are
   a batch. The right inverse takes any matrix, and gives it the Q of its QR decomposition, so an orthogonal one stays
   as it is. */
TN_API tn_status tn_parametrize_orthogonal(tn_module *module, const char *name, const tn_orthogonal_options *options);

#endif
