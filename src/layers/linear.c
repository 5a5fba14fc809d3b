/* The identity, linear and bilinear maps, and distances. */
#include "core/caller.h"
#include "layers/arguments.h"
#include "layers/draft.h"
#include "layers/kinds.h"

#include <inttypes.h>
#include <tensor/layers.h>
#include <tensor/products.h>
#include <tensor/statistics.h>

static tn_tensor *identity_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    (void)data;
    return input;
}

tn_module *tn_nn_identity(void) {
    return tn_module_new("Identity", identity_forward, NULL, NULL);
}

static tn_tensor *linear_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    return tn_linear(input, weight_of(self), bias_of(self));
}

bool is_linear_layer(const struct module *module) {
    return module->behaviour.forward == linear_forward;
}

tn_module *tn_nn_linear(int64_t in_features, int64_t out_features, bool bias) {
    struct draft draft = draft_begin("Linear", 0);
    require_at_least(&draft, in_features, 0, "in_features");
    require_at_least(&draft, out_features, 0, "out_features");
    describe(&draft, "in_features=%" PRId64 ", out_features=%" PRId64 ", bias=%s", in_features, out_features,
             bool_text(bias));
    tn_module *layer = draft_layer(&draft, linear_forward, NULL, 0);
    add_weight_and_bias(layer, TN_DIMS(out_features, in_features), bias, out_features, (double)in_features);
    return draft_finish(&draft, layer);
}

/* ---- Layers of two inputs ---- */

static tn_list *bilinear_forward(tn_module *self, tn_list *inputs, void *data) {
    (void)data;
    tn_tensor *pair[2];
    take_arguments(self, inputs, 2, 2, pair);
    return TN_LIST(tn_bilinear(pair[0], pair[1], weight_of(self), bias_of(self)));
}

tn_module *tn_nn_bilinear(int64_t in1_features, int64_t in2_features, int64_t out_features, bool bias) {
    struct draft draft = draft_begin("Bilinear", 0);
    require_at_least(&draft, in1_features, 1, "in1_features");
    require_at_least(&draft, in2_features, 0, "in2_features");
    require_at_least(&draft, out_features, 0, "out_features");
    describe(&draft, "in1_features=%" PRId64 ", in2_features=%" PRId64 ", out_features=%" PRId64 ", bias=%s",
             in1_features, in2_features, out_features, bool_text(bias));
    tn_module *layer = draft_list_layer(&draft, bilinear_forward, NULL, 0);
    tn_dims shape = TN_DIMS(out_features, in1_features, in2_features);
    add_weight_and_bias(layer, shape, bias, out_features, (double)in1_features);
    return draft_finish(&draft, layer);
}

tn_tensor *tn_nn_bilinear_forward(tn_module *layer, tn_tensor *input1, tn_tensor *input2) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_result(scope, layer, TN_LIST(input1, input2));
}

struct distance {
    bool is_cosine, keepdim;
    double p, eps;
    int64_t dim;
};

static tn_list *distance_forward(tn_module *self, tn_list *inputs, void *data) {
    const struct distance *distance = data;
    tn_tensor *pair[2];
    take_arguments(self, inputs, 2, 2, pair);
    if (distance->is_cosine)
        return TN_LIST(tn_cosine_similarity_with(pair[0], pair[1], distance->dim, distance->eps));
    return TN_LIST(tn_pairwise_distance_with(pair[0], pair[1], distance->p, distance->eps, distance->keepdim));
}

tn_module *tn_nn_pairwise_distance_with(double p, double eps, bool keepdim) {
    struct draft draft = draft_begin("PairwiseDistance", 0);
    struct distance distance = {.p = p, .eps = eps, .keepdim = keepdim};
    describe(&draft, "p=%s, eps=%s, keepdim=%s", real_text(p).text, real_text(eps).text, bool_text(keepdim));
    return draft_finish(&draft, draft_list_layer(&draft, distance_forward, &distance, sizeof distance));
}

tn_module *tn_nn_pairwise_distance(void) {
    return tn_nn_pairwise_distance_with(2, 1e-6, false);
}

tn_module *tn_nn_cosine_similarity_with(int64_t dim, double eps) {
    struct draft draft = draft_begin("CosineSimilarity", 0);
    struct distance distance = {.is_cosine = true, .dim = dim, .eps = eps};
    describe(&draft, "dim=%" PRId64 ", eps=%s", dim, real_text(eps).text);
    return draft_finish(&draft, draft_list_layer(&draft, distance_forward, &distance, sizeof distance));
}

tn_module *tn_nn_cosine_similarity(int64_t dim) {
    return tn_nn_cosine_similarity_with(dim, 1e-8);
}

tn_tensor *tn_nn_distance_forward(tn_module *layer, tn_tensor *x1, tn_tensor *x2) {
    NAME_HANDLE_ERRORS();
    return tn_nn_bilinear_forward(layer, x1, x2);
}
