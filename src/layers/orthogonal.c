/* The parametrization of orthogonal and unitary matrices. A wide matrix is worked on as its transpose, so below there
   are n rows and k <= n columns. Only the lower triangle of the original counts. */
#include "core/caller.h"
#include "core/options.h"
#include "layers/constraint.h"

struct orthogonal {
    tn_orthogonal_options options;
    tn_dims shape;
};

static const tn_orthogonal_options defaults = {.size = sizeof defaults, .use_trivialization = true};

void tn_orthogonal_options_init(tn_orthogonal_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static bool is_wide(tn_tensor *matrix) {
    return tn_size(matrix, -2) < tn_size(matrix, -1);
}

static tn_tensor *transposed_if(bool wide, tn_tensor *matrix) {
    return wide ? tn_mt(matrix) : matrix;
}

static tn_tensor *diagonal_of(tn_tensor *matrix) {
    return tn_diagonal(matrix, 0, -2, -1);
}

/* The diagonal's elements scaled to magnitude 1, and 1 for a zero: factors for columns that keep them orthonormal. */
static tn_tensor *phases_of(tn_tensor *matrix) {
    tn_tensor *diagonal = diagonal_of(matrix);
    return tn_add(tn_sgn(diagonal), tn_eq(diagonal, tn_int(0)));
}

/* ---- The maps ---- */

static tn_tensor *from_skew(tn_tensor *original, tn_orthogonal_map map) {
    int64_t n = tn_size(original, -2), k = tn_size(original, -1);
    tn_tensor *lower = tn_pad(tn_tril(original, 0), TN_DIMS(0, n - k), TN_PAD_CONSTANT, 0);
    tn_tensor *skew = tn_sub(lower, tn_adjoint(lower));
    if (map == TN_ORTHOGONAL_MATRIX_EXP)
        return tn_narrow(tn_linalg_matrix_exp(skew), -1, 0, k);
    tn_tensor *identity = tn_eye(n, n, tn_tensor_dtype(skew), tn_tensor_device(skew));
    tn_tensor *half = tn_mul(skew, tn_float(0.5));
    return tn_linalg_solve(tn_sub(identity, half), tn_narrow(tn_add(identity, half), -1, 0, k));
}

/* Column j below the diagonal is a vector v, with a 1 at j, for the reflection I - 2 v v^H / |v|^2. */
static tn_tensor *from_reflections(tn_tensor *original) {
    tn_tensor *below = tn_tril(original, -1);
    tn_tensor *tau = tn_div(tn_int(2), tn_add(tn_linalg_vecdot(below, below, -2), tn_int(1)));
    return tn_mul(tn_linalg_householder_product(below, tau), tn_unsqueeze(phases_of(original), -2));
}

static tn_tensor *orthogonal_forward(tn_module *self, tn_tensor *original, void *data) {
    tn_orthogonal_map map = ((const struct orthogonal *)data)->options.orthogonal_map;
    tn_no_autocast();
    bool wide = is_wide(original);
    tn_tensor *tall = transposed_if(wide, original);
    tn_tensor *q = map == TN_ORTHOGONAL_HOUSEHOLDER ? from_reflections(tall) : from_skew(tall, map);
    if (tn_module_contains(self, "base"))
        q = tn_matmul(tn_module_get_buffer(self, "base"), q);
    return transposed_if(wide, q);
}

/* ---- The right inverses ---- */

/* Every map takes minus the identity to the identity, so the base alone has to give the value. */
static tn_tensor *invert_with_base(tn_module *self, tn_tensor *tall) {
    tn_tensor *base = NULL, *r = NULL;
    tn_linalg_qr(tall, TN_QR_COMPLETE, &base, &r);
    int64_t n = tn_size(tall, -2), k = tn_size(tall, -1);
    base = tn_mul(base, tn_unsqueeze(tn_pad(phases_of(r), TN_DIMS(0, n - k), TN_PAD_CONSTANT, 1), -2));
    tn_tensor *original = tn_zeros_like(tall);
    tn_fill_(diagonal_of(original), tn_int(-1));
    if (tn_module_contains(self, "base"))
        tn_copy_(tn_module_get_buffer(self, "base"), base);
    else
        tn_module_register_buffer(self, "base", tn_contiguous(base));
    return original;
}

static tn_tensor *invert_reflections(tn_tensor *tall) {
    tn_tensor *packed = NULL, *tau = NULL;
    tn_geqrf(tall, &packed, &tau);
    /* LAPACK skips a column that has nothing below the diagonal. The map reflects it, which the sign must undo. */
    tn_tensor *signs = phases_of(packed);
    tn_copy_(diagonal_of(packed), tn_where(tn_eq(tau, tn_int(0)), tn_neg(signs), signs));
    return packed;
}

static tn_list *orthogonal_inverse(tn_module *self, tn_list *values, void *data) {
    const struct orthogonal *orthogonal = data;
    tn_tensor *value = tn_list_get(values, 0);
    if (!tn_dims_equal(tn_shape(value), orthogonal->shape))
        tn_error_set(TN_ERROR_SHAPE, "Orthogonal: expected shape %s, but got %s", tn_dims_text(orthogonal->shape).text,
                     tn_dims_text(tn_shape(value)).text);
    /* The base is about to change, so this cannot wait for the check of the originals. */
    tn_tensor *base = tn_module_contains(self, "base") ? tn_module_get_buffer(self, "base") : value;
    if (tn_tensor_dtype(base) != tn_tensor_dtype(value))
        tn_error_set(TN_ERROR_DTYPE, "Orthogonal: expected %s, but got %s", tn_dtype_name(tn_tensor_dtype(base)),
                     tn_dtype_name(tn_tensor_dtype(value)));
    if (tn_error())
        return NULL;
    bool wide = is_wide(value);
    tn_tensor *tall = transposed_if(wide, value);
    return TN_LIST(transposed_if(wide, orthogonal->options.use_trivialization ? invert_with_base(self, tall)
                                                                              : invert_reflections(tall)));
}

tn_status tn_parametrize_orthogonal(tn_module *module, const char *name, const tn_orthogonal_options *given) {
    NAME_HANDLE_ERRORS();
    struct draft draft = draft_begin("Orthogonal", 0);
    struct orthogonal orthogonal = {.options = defaults};
    tn_orthogonal_options *options = &orthogonal.options;
    read_options(&draft, options, sizeof *options, given);
    require_choice(&draft, (int)options->orthogonal_map, TN_ORTHOGONAL_HOUSEHOLDER + 1, "tn_orthogonal_map");
    tn_tensor *weight = constraint_subject(&draft, module, name);
    orthogonal.shape = tn_shape(weight);
    if (weight && orthogonal.shape.count < 2)
        tn_error_set(TN_ERROR_SHAPE, "Orthogonal: expected a matrix or a batch of them, but got shape %s",
                     tn_dims_text(orthogonal.shape).text);
    bool is_complex = tn_dtype_is_complex(tn_tensor_dtype(weight));
    if (options->orthogonal_map == TN_ORTHOGONAL_AUTO)
        options->orthogonal_map = is_complex || tn_size(weight, -2) == tn_size(weight, -1) ? TN_ORTHOGONAL_MATRIX_EXP
                                                                                           : TN_ORTHOGONAL_HOUSEHOLDER;
    tn_module *map = draft_layer(&draft, orthogonal_forward, &orthogonal, sizeof orthogonal);
    if (options->use_trivialization || (options->orthogonal_map == TN_ORTHOGONAL_HOUSEHOLDER && !is_complex))
        tn_module_set_right_inverse(map, orthogonal_inverse);
    return constraint_finish(&draft, module, name, map);
}
