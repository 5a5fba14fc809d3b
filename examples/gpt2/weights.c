/* Gives a model its weights, from a folder or at random, and saves or quantizes them. */
#include "model.h"

#include <math.h>
#include <string.h>

static bool ends_with(const char *name, const char *end) {
    return strlen(name) >= strlen(end) && strcmp(name + strlen(name) - strlen(end), end) == 0;
}

void model_initialise(tn_module *model, const struct config *config, tn_device device) {
    tn_scope scope = tn_scope_begin();
    tn_module_to_empty(model, device);
    tn_list *parameters = tn_module_parameters(model);
    for (int64_t i = 0; i < tn_list_size(parameters); i++) {
        const char *name = tn_list_name(parameters, i);
        tn_tensor *parameter = tn_list_get(parameters, i);
        /* Each block adds two projections to the residual stream, whose variance should not grow with the depth. */
        double shrink = ends_with(name, "c_proj.weight") ? sqrt(2 * (double)config->n_layer) : 1;
        if (tn_dim(parameter) == 2)
            tn_init_normal_(parameter, 0, config->initializer_range / shrink, NULL);
        else
            tn_init_constant_(parameter, ends_with(name, "bias") ? 0 : 1);
    }
    tn_scope_end(scope);
}

/* Older files also hold each layer's causal mask. */
static bool is_weight(const char *name, tn_tensor *tensor, void *data) {
    (void)tensor;
    (void)data;
    return name && !ends_with(name, ".attn.bias") && !ends_with(name, ".attn.masked_bias");
}

/* A file that was saved from the model without its head has no "transformer." before its names. */
static tn_list *with_full_names(tn_list *weights) {
    tn_list *renamed = tn_list_new(), *body = tn_list_exclude_prefix(weights, "lm_head.");
    tn_list_extend_with_prefix(renamed, "transformer.", tn_list_select_prefix(body, "transformer."));
    tn_list_extend_with_prefix(renamed, "transformer.", tn_list_exclude_prefix(body, "transformer."));
    tn_list_extend_with_prefix(renamed, "lm_head.", tn_list_select_prefix(weights, "lm_head."));
    return renamed;
}

/* A tied weight takes one of its two entries, which would quietly lose the other. */
static void check_tie(tn_module *model, tn_list *weights) {
    const char *table = "transformer.wte.weight", *head = "lm_head.weight";
    bool tied =
        tn_tensor_id(tn_module_get_parameter(model, table)) == tn_tensor_id(tn_module_get_parameter(model, head));
    if (tied && tn_list_index(weights, table) >= 0 && tn_list_index(weights, head) >= 0 &&
        !tn_equal(tn_list_find(weights, table), tn_list_find(weights, head)))
        tn_error_set(TN_ERROR_USER, "%s differs from %s, so config.json must set tie_word_embeddings to false", head,
                     table);
}

void model_load(tn_module *model, const char *folder, tn_device device, tn_dtype dtype) {
    tn_scope scope = tn_scope_begin();
    tn_list *weights = with_full_names(tn_list_filter(tn_load(folder), is_weight, NULL));
    check_tie(model, weights);
    tn_load_state_dict_options options = tn_load_state_dict_defaults();
    options.assign = true;
    tn_module_load_state_dict_with(model, weights, &options, NULL, NULL, NULL);
    tn_module_to(model, device, dtype, TN_PRESERVE_FORMAT);
    tn_scope_end(scope);
}

void model_save(tn_module *model, const char *folder) {
    tn_scope scope = tn_scope_begin();
    tn_metadata *metadata = tn_metadata_new();
    tn_metadata_set(metadata, "format", "pt");
    /* Unlike the state dict, the parameters name a tied weight once, as transformers does. */
    tn_save_safetensors(tn_module_parameters(model), path_in(folder, "model.safetensors").text, metadata);
    tn_scope_end(scope);
}

/* Quantization knows the library's own Linear, so that takes the place of GPT-2's two kinds, on the same memory. */
static void use_plain_linears(tn_module *parent, const char *path, void *data) {
    (void)path;
    (void)data;
    for (int64_t i = 0; i < tn_module_child_count(parent); i++) {
        tn_module *child = tn_module_child(parent, i);
        bool is_head = strcmp(tn_module_type(child), "Head") == 0;
        if (!is_head && strcmp(tn_module_type(child), "Conv1D") != 0)
            continue;
        tn_module *linear = tn_nn_linear(0, 0, false);
        tn_tensor *weight = tn_module_get_parameter(child, "weight");
        tn_module_register_parameter(linear, "weight", is_head ? weight : tn_detach(tn_t(weight)));
        tn_module_register_parameter(linear, "bias", is_head ? NULL : tn_module_get_parameter(child, "bias"));
        tn_module_add_module(parent, tn_module_child_name(parent, i), linear);
    }
}

void model_quantize(tn_module *model) {
    tn_module_visit(model, use_plain_linears, NULL);
    tn_module_quantize_weights(model, NULL);
}

bool claim_output(const char *output, bool resume) {
    bool begun = exists(output, CHECKPOINT);
    if (begun && !resume)
        tn_error_set(TN_ERROR_USER, "%s holds a checkpoint: add --resume, or choose another --output", output);
    if (!begun &&
        (exists(output, "config.json") || exists(output, "model.safetensors") || exists(output, "vocab.json")))
        tn_error_set(TN_ERROR_USER, "%s holds another model: choose another --output", output);
    make_folder(output);
    return begun;
}
