/* The norms that keep no statistics: layer, RMS, group and local response norms. */
#include "layers/arguments.h"
#include "layers/draft.h"

#include <inttypes.h>
#include <math.h>
#include <tensor/layers.h>
#include <tensor/norm.h>

#define DEFAULT_EPS 1e-5

/* ---- Over the last dimensions ---- */

struct trailing_norm {
    tn_dims shape;
    double eps;
};

static tn_module *trailing_norm_layer(struct draft *draft, tn_forward_function forward, struct trailing_norm norm,
                                      bool affine) {
    if (norm.shape.count < 1 || norm.shape.count > TN_MAX_DIMS)
        refuse(draft, "`normalized_shape` must hold from 1 to %d sizes", TN_MAX_DIMS);
    for (int64_t i = 0; i < norm.shape.count && !tn_error(); i++)
        require_at_least(draft, norm.shape.at[i], 0, "normalized_shape");
    describe(draft, "%s, eps=%s, elementwise_affine=%s", tuple_text(norm.shape).text, real_text(norm.eps).text,
             bool_text(affine));
    return draft_layer(draft, forward, &norm, sizeof norm);
}

static tn_tensor *layer_norm_forward(tn_module *self, tn_tensor *input, void *data) {
    const struct trailing_norm *norm = data;
    return tn_layer_norm_with(input, norm->shape, weight_of(self), bias_of(self), norm->eps);
}

tn_module *tn_nn_layer_norm_with(tn_dims normalized_shape, double eps, bool elementwise_affine, bool bias) {
    struct draft draft = draft_begin("LayerNorm", 0);
    struct trailing_norm norm = {normalized_shape, eps};
    tn_module *layer = trailing_norm_layer(&draft, layer_norm_forward, norm, elementwise_affine);
    describe(&draft, "bias=%s", bool_text(elementwise_affine && bias));
    add_scale_and_shift(layer, normalized_shape, elementwise_affine, bias);
    return draft_finish(&draft, layer);
}

tn_module *tn_nn_layer_norm(tn_dims normalized_shape) {
    return tn_nn_layer_norm_with(normalized_shape, DEFAULT_EPS, true, true);
}

static tn_tensor *rms_norm_forward(tn_module *self, tn_tensor *input, void *data) {
    const struct trailing_norm *norm = data;
    if (isnan(norm->eps))
        return tn_rms_norm(input, norm->shape, weight_of(self));
    return tn_rms_norm_with(input, norm->shape, weight_of(self), norm->eps);
}

tn_module *tn_nn_rms_norm_with(tn_dims normalized_shape, double eps, bool elementwise_affine) {
    struct draft draft = draft_begin("RMSNorm", 0);
    struct trailing_norm norm = {normalized_shape, eps};
    tn_module *layer = trailing_norm_layer(&draft, rms_norm_forward, norm, elementwise_affine);
    tn_module_register_parameter(layer, "weight", elementwise_affine ? filled_with(normalized_shape, 1) : NULL);
    return draft_finish(&draft, layer);
}

tn_module *tn_nn_rms_norm(tn_dims normalized_shape) {
    return tn_nn_rms_norm_with(normalized_shape, NAN, true);
}

/* ---- Over runs of channels ---- */

struct group_norm {
    int64_t groups;
    double eps;
};

static tn_tensor *group_norm_forward(tn_module *self, tn_tensor *input, void *data) {
    const struct group_norm *norm = data;
    return tn_group_norm_with(input, norm->groups, weight_of(self), bias_of(self), norm->eps);
}

tn_module *tn_nn_group_norm_with(int64_t num_groups, int64_t num_channels, double eps, bool affine, bool bias) {
    struct draft draft = draft_begin("GroupNorm", 0);
    if (num_groups < 1 || num_channels < 0 || num_channels % num_groups)
        refuse(&draft, "cannot divide %" PRId64 " channels into %" PRId64 " groups", num_channels, num_groups);
    describe(&draft, "%" PRId64 ", %" PRId64 ", eps=%s, affine=%s, bias=%s", num_groups, num_channels,
             real_text(eps).text, bool_text(affine), bool_text(affine && bias));
    struct group_norm norm = {num_groups, eps};
    tn_module *layer = draft_layer(&draft, group_norm_forward, &norm, sizeof norm);
    add_scale_and_shift(layer, TN_DIMS(num_channels), affine, bias);
    return draft_finish(&draft, layer);
}

tn_module *tn_nn_group_norm(int64_t num_groups, int64_t num_channels) {
    return tn_nn_group_norm_with(num_groups, num_channels, DEFAULT_EPS, true, true);
}

struct response_norm {
    int64_t size;
    double alpha, beta, k;
};

static tn_tensor *response_norm_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const struct response_norm *norm = data;
    return tn_local_response_norm_with(input, norm->size, norm->alpha, norm->beta, norm->k);
}

tn_module *tn_nn_local_response_norm_with(int64_t size, double alpha, double beta, double k) {
    struct draft draft = draft_begin("LocalResponseNorm", 0);
    require_at_least(&draft, size, 1, "size");
    describe(&draft, "%" PRId64 ", alpha=%s, beta=%s, k=%s", size, real_text(alpha).text, real_text(beta).text,
             real_text(k).text);
    struct response_norm norm = {size, alpha, beta, k};
    return draft_finish(&draft, draft_layer(&draft, response_norm_forward, &norm, sizeof norm));
}

tn_module *tn_nn_local_response_norm(int64_t size) {
    return tn_nn_local_response_norm_with(size, 1e-4, 0.75, 1);
}
