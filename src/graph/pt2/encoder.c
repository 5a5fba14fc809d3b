/* The fused form that nn.TransformerEncoderLayer takes in a strict export without grad, which is taken apart again.
   Sequences are [batch, length, features]. */
#include "graph/pt2/pt2.h"

/* The mask of the others is [length, length], or [batch, heads, length, length]. */
enum { KEY_PADDING_MASK = 1 };

struct layer {
    const struct walk *walk;
    json_t *node;
    int64_t features, heads;
};

static tn_variable tensor_named(const struct layer *layer, const char *name) {
    return find_value(layer->walk, value_name(argument_named(layer->node, name)));
}

static struct layer layer_of(const struct walk *walk, json_t *node) {
    struct layer layer = {walk, node, int_field(argument_named(node, "embed_dim"), "as_int"),
                          int_field(argument_named(node, "num_heads"), "as_int")};
    if (layer.heads > 0 && layer.features > 0 && layer.features <= INT32_MAX && layer.features % layer.heads == 0)
        return layer;
    fault("cannot split %lld features among %lld heads", (long long)layer.features, (long long)layer.heads);
    return (struct layer){walk, node, 1, 1};
}

static tn_variable linear(const struct layer *layer, tn_variable input, const char *weight, const char *bias) {
    return EMIT(layer->walk, "linear", VAR(input), VAR(tensor_named(layer, weight)), VAR(tensor_named(layer, bias)));
}

static tn_variable third_of(const struct layer *layer, const char *name, int64_t part) {
    return EMIT(layer->walk, "narrow", VAR(tensor_named(layer, name)), LITERAL(int, 0),
                LITERAL(int, part * layer->features), LITERAL(int, layer->features));
}

/* The queries, keys or values, as [batch, heads, length, features]. */
static tn_variable project(const struct layer *layer, tn_variable input, int64_t part) {
    const struct walk *walk = layer->walk;
    tn_variable weight = third_of(layer, "qkv_weight", part), bias = third_of(layer, "qkv_bias", part);
    tn_dims split = TN_DIMS(layer->heads, layer->features / layer->heads);
    tn_variable projected = EMIT(walk, "linear", VAR(input), VAR(weight), VAR(bias));
    tn_variable heads = EMIT(walk, "unflatten.int", VAR(projected), LITERAL(int, -1), LITERAL(dims, &split));
    return EMIT(walk, "transpose.int", VAR(heads), LITERAL(int, 1), LITERAL(int, 2));
}

/* True where a key may be attended to; or none. PyTorch hides a key for any value but 0. */
static tn_variable visible_keys(const struct layer *layer) {
    if (!value_name(argument_named(layer->node, "mask")))
        return NO_VAR;
    tn_variable visible = EMIT(layer->walk, "eq.Tensor", VAR(tensor_named(layer, "mask")), LITERAL(int, 0));
    json_t *type = json_object_get(argument_named(layer->node, "mask_type"), "as_int");
    for (int i = 0; i < 2 && json_integer_value(type) == KEY_PADDING_MASK; i++)
        visible = EMIT(layer->walk, "unsqueeze", VAR(visible), LITERAL(int, 1));
    return visible;
}

static tn_variable attend(const struct layer *layer, tn_variable input) {
    const struct walk *walk = layer->walk;
    tn_variable queries = project(layer, input, 0), keys = project(layer, input, 1), values = project(layer, input, 2);
    tn_variable heads =
        EMIT(walk, "scaled_dot_product_attention", VAR(queries), VAR(keys), VAR(values), VAR(visible_keys(layer)));
    heads = EMIT(walk, "transpose.int", VAR(heads), LITERAL(int, 1), LITERAL(int, 2));
    return linear(layer, EMIT(walk, "flatten.using_ints", VAR(heads), LITERAL(int, 2)), "proj_weight", "proj_bias");
}

static tn_variable normalize(const struct layer *layer, tn_variable input, const char *weight, const char *bias) {
    double eps = as_real(json_object_get(argument_named(layer->node, "eps"), "as_float"), "eps");
    return EMIT(layer->walk, "layer_norm", VAR(input), LITERAL(int, layer->features), VAR(tensor_named(layer, weight)),
                VAR(tensor_named(layer, bias)), LITERAL(float, eps));
}

void add_encoder_layer(const struct walk *walk, json_t *node) {
    struct layer layer = layer_of(walk, node);
    bool norm_first = flag_field(argument_named(node, "norm_first"), "as_bool");
    const char *activation = flag_field(argument_named(node, "use_gelu"), "as_bool") ? "gelu" : "relu";

    tn_variable x = tensor_named(&layer, "src");
    tn_variable branch = norm_first ? normalize(&layer, x, "norm_weight_1", "norm_bias_1") : x;
    x = EMIT(walk, "add.Tensor", VAR(x), VAR(attend(&layer, branch)));
    x = norm_first ? x : normalize(&layer, x, "norm_weight_1", "norm_bias_1");

    branch = norm_first ? normalize(&layer, x, "norm_weight_2", "norm_bias_2") : x;
    branch = EMIT(walk, activation, VAR(linear(&layer, branch, "ffn_weight_1", "ffn_bias_1")));
    x = EMIT(walk, "add.Tensor", VAR(x), VAR(linear(&layer, branch, "ffn_weight_2", "ffn_bias_2")));
    define_result(walk, node, 0, norm_first ? x : normalize(&layer, x, "norm_weight_2", "norm_bias_2"));
}
