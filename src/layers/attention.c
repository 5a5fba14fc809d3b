/* Multi-head attention. Between the projections, every sequence is a view of [batch, heads, length, features]. */
#include "layers/attention.h"
#include "core/caller.h"
#include "core/options.h"
#include "layers/arguments.h"
#include "layers/draft.h"

#include <inttypes.h>
#include <math.h>
#include <tensor/attention.h>
#include <tensor/compare.h>
#include <tensor/creation.h>
#include <tensor/index.h>
#include <tensor/init.h>
#include <tensor/layers.h>
#include <tensor/pointwise.h>
#include <tensor/products.h>
#include <tensor/reduce.h>

enum { QUERY, KEY, VALUE, KEY_PADDING_MASK, NEED_WEIGHTS, ATTN_MASK, AVERAGE_WEIGHTS, IS_CAUSAL, ARGUMENTS };
enum { SEQUENCES = VALUE + 1 };

static const char *const sequence_names[SEQUENCES] = {"query", "key", "value"};
static const char *const separate_weights[SEQUENCES] = {"q_proj_weight", "k_proj_weight", "v_proj_weight"};
static const char *const learned_extras[SEQUENCES] = {[KEY] = "bias_k", [VALUE] = "bias_v"};

struct attention {
    int64_t heads, features[SEQUENCES];
    tn_nn_multihead_attention_options options;
};

/* One call. `keys` leaves out those that the layer adds. */
struct call {
    tn_module *self;
    const struct attention *attention;
    tn_tensor *arguments[ARGUMENTS];
    bool batched, length_first;
    int64_t batch, queries, keys;
};

/* ---- Shapes ---- */

static tn_dims sequence_shape(const struct call *call, int64_t length, int64_t features) {
    if (!call->batched)
        return TN_DIMS(length, features);
    return call->length_first ? TN_DIMS(length, call->batch, features) : TN_DIMS(call->batch, length, features);
}

static bool check_shape(const struct call *call, int argument, const char *name, tn_dims expected) {
    tn_dims shape = tn_shape(call->arguments[argument]);
    if (!tn_dims_equal(shape, expected))
        layer_fail(call->self, TN_ERROR_SHAPE, "`%s` must be %s, but is %s", name, tn_dims_text(expected).text,
                   tn_dims_text(shape).text);
    return !tn_error();
}

static bool measure(struct call *call) {
    tn_tensor *query = call->arguments[QUERY], *key = call->arguments[KEY];
    int rank = (int)tn_dim(query);
    if (!check_rank(call->self, query, "query", 2, 3) || !check_rank(call->self, key, "key", rank, rank))
        return false;
    call->batched = rank == 3;
    call->length_first = call->batched && !call->attention->options.batch_first;
    call->batch = call->batched ? tn_size(query, call->length_first ? 1 : 0) : 1;
    call->queries = tn_size(query, call->length_first ? 0 : -2);
    call->keys = tn_size(key, call->length_first ? 0 : -2);
    for (int i = 0; i < SEQUENCES; i++) {
        tn_dims expected = sequence_shape(call, i == QUERY ? call->queries : call->keys, call->attention->features[i]);
        check_shape(call, i, sequence_names[i], expected);
    }
    return !tn_error();
}

static tn_tensor *split_heads(const struct call *call, tn_tensor *sequence) {
    int64_t heads = call->attention->heads, width = call->attention->features[QUERY] / heads;
    tn_tensor *split = tn_unflatten(call->batched ? sequence : tn_unsqueeze(sequence, 0), -1, TN_DIMS(heads, width));
    return tn_permute(split, call->length_first ? TN_DIMS(1, 2, 0, 3) : TN_DIMS(0, 2, 1, 3));
}

/* The fused op lays its result out as the query is, so after that op this copies nothing. */
static tn_tensor *join_heads(const struct call *call, tn_tensor *heads) {
    tn_tensor *ordered = tn_permute(heads, call->length_first ? TN_DIMS(2, 0, 1, 3) : TN_DIMS(0, 2, 1, 3));
    return tn_reshape(ordered, sequence_shape(call, call->queries, call->attention->features[QUERY]));
}

/* ---- Projections ---- */

/* The rows that serve `count` sequences from `first` on, of a parameter that serves all three. */
static tn_tensor *rows_for(const struct call *call, tn_tensor *parameter, int first, int count) {
    int64_t rows = call->attention->features[QUERY];
    return parameter && count < SEQUENCES ? tn_narrow(parameter, 0, first * rows, count * rows) : parameter;
}

/* Neighbours among the query, the key and the value that are one tensor share a product. */
static void project(const struct call *call, tn_tensor *heads[SEQUENCES]) {
    tn_tensor *joint = tn_module_get_parameter(call->self, "in_proj_weight");
    tn_tensor *bias = tn_module_get_parameter(call->self, "in_proj_bias");
    for (int first = 0, count; first < SEQUENCES; first += count) {
        tn_tensor *input = call->arguments[first];
        count = 1;
        while (joint && first + count < SEQUENCES &&
               tn_tensor_id(call->arguments[first + count]) == tn_tensor_id(input))
            count++;
        tn_tensor *weight =
            joint ? rows_for(call, joint, first, count) : tn_module_get_parameter(call->self, separate_weights[first]);
        tn_tensor *projected = tn_linear(input, weight, rows_for(call, bias, first, count));
        tn_list *parts = count > 1 ? tn_chunk(projected, count, -1) : NULL;
        for (int i = 0; i < count; i++)
            heads[first + i] = split_heads(call, parts ? tn_list_get(parts, i) : projected);
    }
}

static int extra_keys(const struct attention *attention) {
    return attention->options.add_bias_kv + attention->options.add_zero_attn;
}

static tn_tensor *with_extras(const struct call *call, tn_tensor *heads, int sequence) {
    const struct attention *attention = call->attention;
    tn_dims shape = TN_DIMS(call->batch, attention->heads, 1, attention->features[QUERY] / attention->heads);
    tn_list *parts = TN_LIST(heads);
    if (attention->options.add_bias_kv) {
        tn_tensor *learned = tn_module_get_parameter(call->self, learned_extras[sequence]);
        learned = tn_reshape(tn_to_dtype(learned, tn_tensor_dtype(heads)), TN_DIMS(shape.at[1], 1, shape.at[3]));
        tn_list_append(parts, tn_expand(learned, shape));
    }
    if (attention->options.add_zero_attn)
        tn_list_append(parts, tn_new_zeros(heads, shape));
    return tn_cat(parts, 2);
}

/* ---- Masks. They become one term of the scores, which broadcasts to [batch, heads, queries, keys]. ---- */

static tn_tensor *causal_term(int64_t queries, int64_t keys, tn_dtype dtype, tn_device device) {
    return tn_triu(tn_full(TN_DIMS(queries, keys), tn_float(-INFINITY), dtype, device), 1);
}

tn_tensor *tn_nn_square_subsequent_mask(int64_t size, tn_dtype dtype, tn_device device) {
    if (dtype != TN_DTYPE_AUTO && !tn_dtype_is_floating_point(dtype))
        tn_error_set(TN_ERROR_DTYPE, "nn_square_subsequent_mask: %s is not a real dtype", tn_dtype_name(dtype));
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, causal_term(size, size, dtype, device));
}

static tn_tensor *mask_term(const struct call *call, int argument, const char *name, tn_dims shape, tn_dtype dtype) {
    tn_tensor *mask = call->arguments[argument];
    tn_dtype given = tn_tensor_dtype(mask);
    if (given != TN_BOOL && !tn_dtype_is_floating_point(given))
        layer_fail(call->self, TN_ERROR_DTYPE, "`%s` must be bool or real, but is %s", name, tn_dtype_name(given));
    if (!check_shape(call, argument, name, shape) || given != TN_BOOL)
        return tn_to_dtype(mask, dtype);
    tn_tensor *term = tn_zeros(shape, dtype, tn_tensor_device(mask));
    tn_masked_fill_(term, mask, tn_float(-INFINITY));
    return term;
}

static tn_tensor *add_term(tn_tensor *sum, tn_tensor *term) {
    return sum ? tn_add(sum, term) : term;
}

/* NULL if there is nothing to mask. */
static tn_tensor *combined_masks(const struct call *call, tn_tensor *query, bool causal) {
    int64_t batch = call->batch, heads = call->attention->heads, queries = call->queries, keys = call->keys;
    tn_dtype dtype = tn_tensor_dtype(query);
    tn_tensor *sum = causal ? causal_term(queries, keys, dtype, tn_tensor_device(query)) : NULL;
    if (call->arguments[ATTN_MASK]) {
        bool per_head = tn_dim(call->arguments[ATTN_MASK]) == 3;
        tn_dims shape = per_head ? TN_DIMS(batch * heads, queries, keys) : TN_DIMS(queries, keys);
        tn_tensor *term = mask_term(call, ATTN_MASK, "attn_mask", shape, dtype);
        sum = add_term(sum, per_head ? tn_unflatten(term, 0, TN_DIMS(batch, heads)) : term);
    }
    if (call->arguments[KEY_PADDING_MASK]) {
        tn_dims shape = call->batched ? TN_DIMS(batch, keys) : TN_DIMS(keys);
        tn_tensor *term = mask_term(call, KEY_PADDING_MASK, "key_padding_mask", shape, dtype);
        sum = add_term(sum, tn_reshape(term, TN_DIMS(batch, 1, 1, keys)));
    }
    int extras = extra_keys(call->attention);
    return sum && extras > 0 ? tn_pad(sum, TN_DIMS(0, extras), TN_PAD_CONSTANT, 0) : sum;
}

/* ---- Running ---- */

static tn_tensor *attention_weights(tn_tensor *query, tn_tensor *key, tn_tensor *mask) {
    tn_tensor *scale = tn_float(1 / sqrt((double)tn_size(query, -1)));
    tn_tensor *scores = tn_matmul(tn_mul(query, scale), tn_mt(key));
    if (!mask)
        return tn_softmax(scores, -1);
    /* The softmax of nothing but -inf is NaN, and so is its gradient. Such rows are unmasked, and zeroed afterwards. */
    tn_tensor *blind = tn_all_dim(tn_isneginf(mask), TN_DIMS(-1), true), *zero = tn_float(0);
    return tn_masked_fill(tn_softmax(tn_add(scores, tn_masked_fill(mask, blind, zero)), -1), blind, zero);
}

static tn_list *attention_forward(tn_module *self, tn_list *inputs, void *data) {
    struct call call = {.self = self, .attention = data};
    if (!take_arguments(self, inputs, SEQUENCES, ARGUMENTS, call.arguments) || !measure(&call))
        return NULL;
    tn_tensor *heads[SEQUENCES], *mixed, *weights = NULL;
    project(&call, heads);
    if (tn_error())
        return NULL;
    bool has_extras = extra_keys(call.attention) > 0;
    for (int i = KEY; i <= VALUE && has_extras; i++)
        heads[i] = with_extras(&call, heads[i], i);
    bool need_weights = flag_argument(call.arguments[NEED_WEIGHTS], true);
    bool causal = flag_argument(call.arguments[IS_CAUSAL], false);
    /* The op's own causal mask would hide the extra keys too. */
    bool op_is_causal = causal && !need_weights && !has_extras;
    tn_tensor *mask = combined_masks(&call, heads[QUERY], causal && !op_is_causal);
    double p = tn_module_is_training(self) ? call.attention->options.dropout : 0;
    if (need_weights) {
        weights = tn_dropout(attention_weights(heads[QUERY], heads[KEY], mask), p, p > 0);
        mixed = tn_matmul(weights, heads[VALUE]);
        if (flag_argument(call.arguments[AVERAGE_WEIGHTS], true))
            weights = tn_mean_dim(weights, TN_DIMS(1), false);
        weights = call.batched ? weights : tn_squeeze_dim(weights, 0);
    } else {
        mixed = tn_scaled_dot_product_attention(heads[QUERY], heads[KEY], heads[VALUE], mask, p, op_is_causal);
    }
    return TN_LIST(tn_forward(tn_module_get_submodule(self, "out_proj"), join_heads(&call, mixed)), weights);
}

static const tn_nn_mask_options no_masks = {.size = sizeof no_masks};

void tn_nn_mask_options_init(tn_nn_mask_options *options, size_t size) {
    options_write(options, size, &no_masks, sizeof no_masks);
}

tn_nn_mask_options read_masks(const tn_nn_mask_options *given, const char *caller) {
    tn_nn_mask_options masks = no_masks;
    options_read(&masks, sizeof masks, given, caller);
    return masks;
}

tn_status tn_nn_multihead_attention_forward_with_weights(tn_module *layer, tn_tensor *query, tn_tensor *key,
                                                         tn_tensor *value, const tn_nn_mask_options *given,
                                                         bool average_attn_weights, tn_tensor **output,
                                                         tn_tensor **weights) {
    NAME_HANDLE_ERRORS();
    tn_nn_mask_options masks = read_masks(given, "nn_multihead_attention_forward");
    tn_scope scope = tn_scope_begin();
    tn_list *inputs = TN_LIST(query, key, value, masks.key_padding_mask, tn_bool(weights != NULL), masks.attn_mask,
                              tn_bool(average_attn_weights), tn_bool(masks.is_causal));
    return call_for_results(scope, layer, inputs, (tn_tensor * *[]){output, weights}, 2);
}

tn_tensor *tn_nn_multihead_attention_forward(tn_module *layer, tn_tensor *query, tn_tensor *key, tn_tensor *value,
                                             const tn_nn_mask_options *masks) {
    NAME_HANDLE_ERRORS();
    tn_tensor *output = NULL;
    tn_nn_multihead_attention_forward_with_weights(layer, query, key, value, masks, true, &output, NULL);
    return output;
}

/* ---- Making ---- */

static const tn_nn_multihead_attention_options defaults = {
    .size = sizeof defaults, .kdim = TN_NONE, .vdim = TN_NONE, .bias = true};

void tn_nn_multihead_attention_options_init(tn_nn_multihead_attention_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static tn_tensor *by_xavier(tn_dims shape, tn_status (*rule)(tn_tensor *, double, tn_generator *)) {
    tn_tensor *tensor = tn_empty(shape, TN_FLOAT32, tn_cpu());
    rule(tensor, 1, NULL);
    return tensor;
}

static void add_parameters(tn_module *layer, const struct attention *attention) {
    const int64_t *features = attention->features, width = features[QUERY];
    bool joint = features[KEY] == width && features[VALUE] == width, bias = attention->options.bias;
    tn_module_register_parameter(layer, "in_proj_weight",
                                 joint ? by_xavier(TN_DIMS(SEQUENCES * width, width), tn_init_xavier_uniform_) : NULL);
    for (int i = 0; i < SEQUENCES; i++)
        tn_module_register_parameter(layer, separate_weights[i],
                                     joint ? NULL : by_xavier(TN_DIMS(width, features[i]), tn_init_xavier_uniform_));
    tn_module_register_parameter(layer, "in_proj_bias", bias ? filled_with(TN_DIMS(SEQUENCES * width), 0) : NULL);
    for (int i = KEY; i <= VALUE && attention->options.add_bias_kv; i++)
        tn_module_register_parameter(layer, learned_extras[i], by_xavier(TN_DIMS(1, 1, width), tn_init_xavier_normal_));
    tn_module *out = tn_nn_linear(width, width, bias);
    if (bias)
        tn_init_zeros_(bias_of(out));
    tn_module_add_module(layer, "out_proj", out);
}

static void describe_attention(struct draft *draft, const struct attention *attention) {
    const tn_nn_multihead_attention_options *options = &attention->options;
    const int64_t *features = attention->features;
    describe(draft, "%" PRId64 ", %" PRId64, features[QUERY], attention->heads);
    if (options->dropout != 0)
        describe(draft, "dropout=%s", real_text(options->dropout).text);
    if (!options->bias)
        describe(draft, "bias=False");
    if (options->add_bias_kv)
        describe(draft, "add_bias_kv=True");
    if (options->add_zero_attn)
        describe(draft, "add_zero_attn=True");
    if (features[KEY] != features[QUERY] || features[VALUE] != features[QUERY])
        describe(draft, "kdim=%" PRId64 ", vdim=%" PRId64, features[KEY], features[VALUE]);
    if (options->batch_first)
        describe(draft, "batch_first=True");
}

tn_module *tn_nn_multihead_attention(int64_t embed_dim, int64_t num_heads,
                                     const tn_nn_multihead_attention_options *given) {
    struct draft draft = draft_begin("MultiheadAttention", 0);
    tn_nn_multihead_attention_options options = defaults;
    read_options(&draft, &options, sizeof options, given);
    int64_t kdim = options.kdim == TN_NONE ? embed_dim : options.kdim;
    int64_t vdim = options.vdim == TN_NONE ? embed_dim : options.vdim;
    require_within(&draft, embed_dim, 1, MOST_FEATURES, "embed_dim");
    if (num_heads < 1 || embed_dim % num_heads)
        refuse(&draft, "cannot divide %" PRId64 " features among %" PRId64 " heads", embed_dim, num_heads);
    require_at_least(&draft, kdim, 1, "kdim");
    require_at_least(&draft, vdim, 1, "vdim");
    require_probability(&draft, options.dropout, "dropout");
    struct attention attention = {num_heads, {embed_dim, kdim, vdim}, options};
    describe_attention(&draft, &attention);
    tn_module *layer = draft_list_layer(&draft, attention_forward, &attention, sizeof attention);
    if (layer)
        add_parameters(layer, &attention);
    return draft_finish(&draft, layer);
}
