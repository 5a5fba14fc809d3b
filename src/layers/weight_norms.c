/* The parametrizations that divide a weight by a norm: weight norm and spectral norm. */
#include "core/caller.h"
#include "core/options.h"
#include "layers/constraint.h"

#include <inttypes.h>
#include <string.h>

/* `dim` as a non-negative dimension of the tensor. */
static int64_t checked_dim(const struct draft *draft, tn_tensor *tensor, int64_t dim) {
    int64_t ndim = tn_dim(tensor);
    if (dim < -ndim || dim >= ndim)
        tn_error_set(TN_ERROR_INDEX, "%s: dim %" PRId64 " is out of range for shape %s", draft->type, dim,
                     tn_dims_text(tn_shape(tensor)).text);
    return dim < 0 && !tn_error() ? dim + ndim : dim;
}

/* ---- Weight norm ---- */

static tn_tensor *norm_except_dim(tn_tensor *tensor, int64_t dim) {
    if (dim == TN_NONE)
        return tn_norm(tensor);
    tn_dims others = TN_NO_DIMS;
    for (int64_t d = 0; d < tn_dim(tensor); d++)
        if (d != dim)
            others.at[others.count++] = d;
    return others.count > 0 ? tn_linalg_vector_norm(tensor, 2, others, true) : tn_abs(tensor);
}

static tn_list *weight_norm_forward(tn_module *self, tn_list *originals, void *data) {
    (void)self;
    tn_tensor *length = tn_list_get(originals, 0), *direction = tn_list_get(originals, 1);
    return TN_LIST(tn_mul(direction, tn_div(length, norm_except_dim(direction, *(const int64_t *)data))));
}

static tn_list *weight_norm_inverse(tn_module *self, tn_list *value, void *data) {
    (void)self;
    tn_tensor *weight = tn_list_get(value, 0);
    return TN_LIST(norm_except_dim(weight, *(const int64_t *)data), weight);
}

tn_status tn_parametrize_weight_norm(tn_module *module, const char *name, int64_t dim) {
    NAME_HANDLE_ERRORS();
    struct draft draft = draft_begin("WeightNorm", 0);
    tn_tensor *weight = constraint_subject(&draft, module, name);
    if (weight && tn_module_is_parametrized(module, name))
        refuse(&draft, "has two originals, so it must be the first parametrization of \"%s\"", name);
    dim = dim == TN_NONE || dim == -1 ? TN_NONE : checked_dim(&draft, weight, dim);
    tn_module *map = draft_list_layer(&draft, weight_norm_forward, &dim, sizeof dim);
    tn_module_set_right_inverse(map, weight_norm_inverse);
    return constraint_finish(&draft, module, name, map);
}

/* ---- Spectral norm ---- */

/* The iterations that make the first estimate, and the most that one pass may run. */
enum { FIRST_ITERATIONS = 15, MOST_ITERATIONS = 10000 };

static const tn_spectral_norm_options spectral_defaults = {sizeof spectral_defaults, 1, 1e-12, TN_NONE};

void tn_spectral_norm_options_init(tn_spectral_norm_options *options, size_t size) {
    options_write(options, size, &spectral_defaults, sizeof spectral_defaults);
}

static tn_tensor *unit_vector(tn_tensor *vector, const tn_spectral_norm_options *options) {
    return tn_normalize_with(vector, 2, TN_DIMS(0), options->eps);
}

static tn_tensor *as_matrix(tn_tensor *weight, const tn_spectral_norm_options *options) {
    return tn_flatten(tn_movedim(weight, TN_DIMS(options->dim), TN_DIMS(0)), 1, -1);
}

/* Brings the buffers closer to the first pair of singular vectors. */
static void power_method(tn_module *self, tn_tensor *matrix, int64_t iterations,
                         const tn_spectral_norm_options *options) {
    tn_tensor *u = tn_module_get_buffer(self, "_u"), *v = tn_module_get_buffer(self, "_v");
    tn_tensor *constant = tn_detach(matrix), *adjoint = tn_adjoint(constant);
    for (int64_t i = 0; i < iterations && !tn_error(); i++) {
        tn_scope scope = tn_scope_begin();
        tn_no_grad();
        tn_copy_(u, unit_vector(tn_mv(constant, v), options));
        tn_copy_(v, unit_vector(tn_mv(adjoint, u), options));
        tn_scope_end(scope);
    }
}

static tn_tensor *spectral_norm_forward(tn_module *self, tn_tensor *weight, void *data) {
    const tn_spectral_norm_options *options = data;
    tn_no_autocast();
    if (tn_dim(weight) == 1)
        return unit_vector(weight, options);
    tn_tensor *matrix = as_matrix(weight, options);
    if (tn_module_is_training(self))
        power_method(self, matrix, options->n_power_iterations, options);
    /* The tape gets copies, since another pass may update the buffers before this one's backward pass. */
    tn_tensor *u = tn_clone(tn_module_get_buffer(self, "_u")), *v = tn_clone(tn_module_get_buffer(self, "_v"));
    return tn_div(weight, tn_vdot(u, tn_mv(matrix, v)));
}

static tn_list *same_value(tn_module *self, tn_list *value, void *data) {
    (void)self, (void)data;
    return value;
}

static void start_singular_vectors(tn_module *map, tn_tensor *matrix, const tn_spectral_norm_options *options) {
    for (int side = 0; side < 2; side++) {
        tn_tensor *start = tn_randn_like(tn_new_empty(matrix, TN_DIMS(tn_size(matrix, side))));
        tn_module_register_buffer(map, side == 0 ? "_u" : "_v", unit_vector(start, options));
    }
    power_method(map, matrix, FIRST_ITERATIONS, options);
}

tn_status tn_parametrize_spectral_norm(tn_module *module, const char *name, const tn_spectral_norm_options *given) {
    NAME_HANDLE_ERRORS();
    struct draft draft = draft_begin("SpectralNorm", 0);
    tn_spectral_norm_options options = spectral_defaults;
    read_options(&draft, &options, sizeof options, given);
    require_within(&draft, options.n_power_iterations, 1, MOST_ITERATIONS, "n_power_iterations");
    if (!(options.eps >= 0))
        refuse(&draft, "`eps` must be at least 0, but is %g", options.eps);
    tn_tensor *weight = constraint_subject(&draft, module, name);
    if (weight && options.dim == TN_NONE)
        options.dim = tn_dim(weight) > 1 && strstr(tn_module_type(module), "ConvTranspose") ? 1 : 0;
    options.dim = checked_dim(&draft, weight, options.dim);
    tn_module *map = draft_layer(&draft, spectral_norm_forward, &options, sizeof options);
    tn_module_set_right_inverse(map, same_value);
    if (tn_dim(weight) > 1)
        start_singular_vectors(map, as_matrix(weight, &options), &options);
    return constraint_finish(&draft, module, name, map);
}
