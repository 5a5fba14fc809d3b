/* Transformers: their layers, stacks of those, and the whole encoder and decoder.

   The list of each holds its sequences, and then for each attention a mask, for each a key padding mask, and for each
   a flag. An encoder has one attention, a decoder two, and the whole transformer three. */
#include "core/caller.h"
#include "core/options.h"
#include "layers/arguments.h"
#include "layers/attention.h"
#include "layers/draft.h"

#include <inttypes.h>
#include <tensor/init.h>
#include <tensor/layers.h>
#include <tensor/pointwise.h>

enum { ENCODER_ATTENTIONS = 1, DECODER_ATTENTIONS = 2, ALL_ATTENTIONS = 3, MOST_ARGUMENTS = 2 + 3 * ALL_ATTENTIONS };

/* ---- Lists ---- */

/* The masks of one attention, from the arguments after the sequences. */
static tn_nn_mask_options masks_at(tn_tensor *const *arguments, int attentions, int index) {
    tn_nn_mask_options masks = tn_nn_mask_defaults();
    masks.attn_mask = arguments[index];
    masks.key_padding_mask = arguments[attentions + index];
    masks.is_causal = flag_argument(arguments[2 * attentions + index], false);
    return masks;
}

/* A typed call. `second` is ignored for an encoder. */
static tn_tensor *call_with_masks(tn_module *module, tn_tensor *first, tn_tensor *second,
                                  const tn_nn_mask_options *const *given, int attentions) {
    tn_scope scope = tn_scope_begin();
    int sequences = attentions == ENCODER_ATTENTIONS ? 1 : 2;
    tn_tensor *arguments[MOST_ARGUMENTS] = {first, second}, **rest = arguments + sequences;
    for (int i = 0; i < attentions; i++) {
        tn_nn_mask_options masks = read_masks(given[i], "nn_transformer_forward");
        rest[i] = masks.attn_mask;
        rest[attentions + i] = masks.key_padding_mask;
        rest[2 * attentions + i] = masks.is_causal ? tn_bool(true) : NULL;
    }
    return call_for_result(scope, module, tn_list_from(arguments, sequences + 3 * attentions));
}

tn_tensor *tn_nn_transformer_encoder_forward(tn_module *encoder, tn_tensor *src, const tn_nn_mask_options *masks) {
    NAME_HANDLE_ERRORS();
    return call_with_masks(encoder, src, NULL, &masks, ENCODER_ATTENTIONS);
}

tn_tensor *tn_nn_transformer_decoder_forward(tn_module *decoder, tn_tensor *tgt, tn_tensor *memory,
                                             const tn_nn_mask_options *tgt_masks,
                                             const tn_nn_mask_options *memory_masks) {
    NAME_HANDLE_ERRORS();
    const tn_nn_mask_options *masks[] = {tgt_masks, memory_masks};
    return call_with_masks(decoder, tgt, memory, masks, DECODER_ATTENTIONS);
}

tn_tensor *tn_nn_transformer_forward(tn_module *transformer, tn_tensor *src, tn_tensor *tgt,
                                     const tn_nn_mask_options *src_masks, const tn_nn_mask_options *tgt_masks,
                                     const tn_nn_mask_options *memory_masks) {
    NAME_HANDLE_ERRORS();
    const tn_nn_mask_options *masks[] = {src_masks, tgt_masks, memory_masks};
    return call_with_masks(transformer, src, tgt, masks, ALL_ATTENTIONS);
}

/* ---- Layers. Each is a residual block for each attention, and one for the feed-forward network. ---- */

static const char *const attention_names[] = {"self_attn", "multihead_attn"};
static const char *const norm_names[] = {"norm1", "norm2", "norm3"};
static const char *const dropout_names[] = {"dropout1", "dropout2", "dropout3"};

struct blocks {
    bool has_memory, norm_first;
};

static tn_tensor *run_child(tn_module *self, const char *name, tn_tensor *input) {
    return tn_forward(tn_module_get_submodule(self, name), input);
}

static tn_tensor *feed_forward(tn_module *self, tn_tensor *x) {
    tn_tensor *hidden = run_child(self, "linear1", x);
    hidden = tn_module_contains(self, "activation") ? run_child(self, "activation", hidden) : tn_relu(hidden);
    return run_child(self, "linear2", run_child(self, "dropout", hidden));
}

static tn_tensor *block_change(tn_module *self, int attentions, int block, tn_tensor *x, tn_tensor *const *arguments) {
    if (block == attentions)
        return feed_forward(self, x);
    tn_nn_mask_options masks = masks_at(arguments + attentions, attentions, block);
    tn_tensor *source = block == 0 ? x : arguments[1];
    return tn_nn_multihead_attention_forward(tn_module_get_submodule(self, attention_names[block]), x, source, source,
                                             &masks);
}

static tn_list *layer_forward(tn_module *self, tn_list *inputs, void *data) {
    const struct blocks *blocks = data;
    int attentions = blocks->has_memory ? DECODER_ATTENTIONS : ENCODER_ATTENTIONS; /* also the number of sequences */
    tn_tensor *arguments[MOST_ARGUMENTS];
    take_arguments(self, inputs, attentions, 4 * attentions, arguments);
    tn_tensor *x = arguments[0];
    for (int block = 0; block <= attentions && !tn_error(); block++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *input = blocks->norm_first ? run_child(self, norm_names[block], x) : x;
        tn_tensor *change = block_change(self, attentions, block, input, arguments);
        tn_tensor *sum = tn_add(x, run_child(self, dropout_names[block], change));
        tn_assign(x, blocks->norm_first ? sum : run_child(self, norm_names[block], sum));
        tn_scope_end(scope);
    }
    return TN_LIST(x);
}

static const tn_nn_transformer_options defaults = {
    .size = sizeof defaults, .dim_feedforward = 2048, .dropout = 0.1, .layer_norm_eps = 1e-5, .bias = true};

void tn_nn_transformer_options_init(tn_nn_transformer_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static tn_module *norm_new(int64_t d_model, const tn_nn_transformer_options *options) {
    return tn_nn_layer_norm_with(TN_DIMS(d_model), options->layer_norm_eps, true, options->bias);
}

static void add_blocks(tn_module *layer, int attentions, int64_t d_model, int64_t nhead,
                       const tn_nn_transformer_options *options) {
    tn_nn_multihead_attention_options attention = tn_nn_multihead_attention_defaults();
    attention.dropout = options->dropout;
    attention.bias = options->bias;
    attention.batch_first = options->batch_first;
    for (int block = 0; block < attentions; block++)
        tn_module_add_module(layer, attention_names[block], tn_nn_multihead_attention(d_model, nhead, &attention));
    tn_module_add_module(layer, "linear1", tn_nn_linear(d_model, options->dim_feedforward, options->bias));
    tn_module_add_module(layer, "dropout", tn_nn_dropout(options->dropout));
    tn_module_add_module(layer, "linear2", tn_nn_linear(options->dim_feedforward, d_model, options->bias));
    for (int block = 0; block <= attentions; block++)
        tn_module_add_module(layer, norm_names[block], norm_new(d_model, options));
    for (int block = 0; block <= attentions; block++)
        tn_module_add_module(layer, dropout_names[block], tn_nn_dropout(options->dropout));
    if (options->activation)
        tn_module_add_module(layer, "activation", options->activation);
}

static tn_module *layer_new(const char *type, int attentions, int64_t d_model, int64_t nhead,
                            const tn_nn_transformer_options *given) {
    struct draft draft = draft_begin(type, 0);
    tn_nn_transformer_options options = defaults;
    read_options(&draft, &options, sizeof options, given);
    require_at_least(&draft, options.dim_feedforward, 0, "dim_feedforward");
    if (options.norm_first)
        describe(&draft, "norm_first=True");
    struct blocks blocks = {attentions == DECODER_ATTENTIONS, options.norm_first};
    tn_module *layer = draft_list_layer(&draft, layer_forward, &blocks, sizeof blocks);
    add_blocks(layer, attentions, d_model, nhead, &options);
    return draft_finish(&draft, layer);
}

tn_module *tn_nn_transformer_encoder_layer(int64_t d_model, int64_t nhead, const tn_nn_transformer_options *options) {
    NAME_HANDLE_ERRORS();
    return layer_new("TransformerEncoderLayer", ENCODER_ATTENTIONS, d_model, nhead, options);
}

tn_module *tn_nn_transformer_decoder_layer(int64_t d_model, int64_t nhead, const tn_nn_transformer_options *options) {
    NAME_HANDLE_ERRORS();
    return layer_new("TransformerDecoderLayer", DECODER_ATTENTIONS, d_model, nhead, options);
}

/* ---- Stacks. Each layer gets the stack's list, with the result of the one before as its first item. ---- */

static tn_list *stack_forward(tn_module *self, tn_list *inputs, void *data) {
    int attentions = *(const int *)data;
    tn_tensor *arguments[MOST_ARGUMENTS];
    take_arguments(self, inputs, attentions, 4 * attentions, arguments);
    tn_module *layers = tn_module_get_submodule(self, "layers");
    for (int64_t i = 0; !tn_error() && i < tn_module_child_count(layers); i++) {
        tn_scope scope = tn_scope_begin();
        tn_list *list = tn_list_from(arguments, tn_list_size(inputs));
        tn_tensor *result = call_for_result(scope, tn_module_child(layers, i), list);
        tn_free(arguments[0]);
        arguments[0] = result;
    }
    return TN_LIST(tn_module_contains(self, "norm") ? run_child(self, "norm", arguments[0]) : arguments[0]);
}

static tn_module *stack_new(const char *type, int attentions, tn_module *layer, int64_t count, tn_module *norm) {
    struct draft draft = draft_begin(type, 0);
    require_within(&draft, count, 1, MOST_LAYERS, "num_layers");
    tn_module *stack = draft_list_layer(&draft, stack_forward, &attentions, sizeof attentions);
    tn_module *layers = tn_nn_module_list();
    for (int64_t i = 0; i < count && !tn_error(); i++)
        tn_module_append(layers, tn_module_clone(layer));
    tn_module_add_module(stack, "layers", layers);
    if (norm)
        tn_module_add_module(stack, "norm", norm);
    return draft_finish(&draft, stack);
}

tn_module *tn_nn_transformer_encoder(tn_module *encoder_layer, int64_t num_layers, tn_module *norm) {
    NAME_HANDLE_ERRORS();
    return stack_new("TransformerEncoder", ENCODER_ATTENTIONS, encoder_layer, num_layers, norm);
}

tn_module *tn_nn_transformer_decoder(tn_module *decoder_layer, int64_t num_layers, tn_module *norm) {
    NAME_HANDLE_ERRORS();
    return stack_new("TransformerDecoder", DECODER_ATTENTIONS, decoder_layer, num_layers, norm);
}

/* ---- The whole ---- */

static tn_list *transformer_forward(tn_module *self, tn_list *inputs, void *data) {
    (void)data;
    tn_tensor *arguments[MOST_ARGUMENTS];
    take_arguments(self, inputs, 2, MOST_ARGUMENTS, arguments);
    tn_nn_mask_options masks[ALL_ATTENTIONS];
    for (int i = 0; i < ALL_ATTENTIONS; i++)
        masks[i] = masks_at(arguments + 2, ALL_ATTENTIONS, i);
    tn_module *encoder = tn_module_get_submodule(self, "encoder"), *decoder = tn_module_get_submodule(self, "decoder");
    tn_tensor *memory = tn_nn_transformer_encoder_forward(encoder, arguments[0], &masks[0]);
    return TN_LIST(tn_nn_transformer_decoder_forward(decoder, arguments[1], memory, &masks[1], &masks[2]));
}

static void redraw_matrices(tn_module *module) {
    tn_list *parameters = tn_module_parameters(module);
    for (int64_t i = 0; !tn_error() && i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i);
        if (tn_dim(parameter) > 1)
            tn_init_xavier_uniform_(parameter, 1, NULL);
    }
}

tn_module *tn_nn_transformer(int64_t d_model, int64_t nhead, int64_t num_encoder_layers, int64_t num_decoder_layers,
                             const tn_nn_transformer_options *given) {
    NAME_HANDLE_ERRORS();
    struct draft draft = draft_begin("Transformer", 0);
    tn_nn_transformer_options options = defaults;
    read_options(&draft, &options, sizeof options, given);
    require_within(&draft, num_encoder_layers, 1, MOST_LAYERS, "num_encoder_layers");
    require_within(&draft, num_decoder_layers, 1, MOST_LAYERS, "num_decoder_layers");
    describe(&draft, "d_model=%" PRId64 ", nhead=%" PRId64, d_model, nhead);
    tn_module *model = draft_list_layer(&draft, transformer_forward, NULL, 0);
    tn_module *layer = tn_nn_transformer_encoder_layer(d_model, nhead, &options);
    tn_module_add_module(model, "encoder",
                         tn_nn_transformer_encoder(layer, num_encoder_layers, norm_new(d_model, &options)));
    layer = tn_nn_transformer_decoder_layer(d_model, nhead, &options);
    tn_module_add_module(model, "decoder",
                         tn_nn_transformer_decoder(layer, num_decoder_layers, norm_new(d_model, &options)));
    redraw_matrices(model);
    return draft_finish(&draft, model);
}
