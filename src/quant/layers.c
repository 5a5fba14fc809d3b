/* Dynamic and weight-only layers, which take the place of Linear and Embedding in a tree of modules. */
#include "core/fork.h"
#include "core/heap.h"
#include "layers/arguments.h"
#include "layers/kinds.h"
#include "quant/qconfig.h"

/* ---- The packed weight of a dynamic layer, which is made again if the buffer has changed, as by a load ---- */

struct packing {
    struct long_lock lock;
    tn_tensor *source, *packed; /* kept; or NULL */
    int64_t version;
};

static void *packing_new(void *unused) {
    (void)unused;
    return heap_zeroed(1, sizeof(struct packing));
}

static void packing_free(void *data) {
    struct packing *packing = data;
    if (!packing)
        return;
    tn_free(packing->source);
    tn_free(packing->packed);
    free(packing);
}

/* A captured program gets none, so that it can be saved. */
static tn_tensor *packed_weight(struct packing *packing, tn_tensor *weight) {
    if (tn_tensor_device(weight).type != TN_DEVICE_CPU || tn_is_interceptor_enabled(TN_LEVEL_CAPTURE) ||
        pending_error())
        return NULL;
    long_lock_take(&packing->lock);
    if (!packing->packed || tn_data_ptr(packing->source) != tn_data_ptr(weight) ||
        packing->version != tn_tensor_version(weight)) {
        tn_tensor *outdated = packing->packed;
        packing->packed = NULL;
        tn_free(outdated);
        tn_free(packing->source);
        packing->source = tn_keep(tn_detach(weight));
        packing->version = tn_tensor_version(weight);
        packing->packed = tn_keep(tn_quantized_pack(weight, NULL));
    }
    tn_tensor *packed = tn_ref(packing->packed);
    long_lock_drop(&packing->lock);
    return packed;
}

/* ---- Running ---- */

static struct quantized_weight weight_in(tn_module *self) {
    return (struct quantized_weight){tn_module_get_buffer(self, "weight"), tn_module_get_buffer(self, "weight_scale"),
                                     tn_module_get_buffer(self, "column_scale"),
                                     tn_module_get_buffer(self, "column_offset")};
}

/* Only a dynamic layer has data. */
static tn_tensor *linear_forward(tn_module *self, tn_tensor *input, void *packing) {
    struct quantized_weight weight = weight_in(self);
    tn_tensor *scaled = weight.column_scale ? tn_mul(input, weight.column_scale) : input, *output;
    if (packing) {
        tn_quantized_options options = tn_quantized_defaults();
        tn_no_grad();
        options.packed_weight = packed_weight(packing, weight.values);
        output = tn_quantized_linear((tn_quantized){scaled, NULL, NULL}, weight.values, weight.scale, bias_of(self),
                                     &options);
    } else {
        output = tn_weight_only_linear(scaled, weight.values, weight.scale, bias_of(self));
    }
    return weight.column_offset ? tn_add(output, tn_linear(input, weight.column_offset, NULL)) : output;
}

static tn_tensor *embedding_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    struct quantized_weight weight = weight_in(self);
    tn_tensor *rows = tn_weight_only_embedding(input, weight.values, weight.scale);
    return weight.column_scale ? tn_add(tn_mul(rows, weight.column_scale), tn_squeeze_dim(weight.column_offset, 0))
                               : rows;
}

/* ---- Converting. Each layer's successor is made before any layer changes. ---- */

struct conversion {
    struct settings settings;
    struct swap {
        struct module *layer; /* the root keeps it alive */
        char *path;           /* of its weight */
        tn_module *successor;
    } * swaps;
    int64_t count, capacity;
};

static void choose_layer(tn_module *handle, const char *path, void *data) {
    struct conversion *conversion = data;
    struct module *layer = handle_use(handle, KIND_MODULE, conversion->settings.caller);
    if (!layer || !(is_linear_layer(layer) || is_plain_embedding(layer)) || tn_module_is_parametrized(handle, NULL))
        return;
    tn_tensor *weight = weight_of(handle);
    tn_dims shape = tn_shape(weight);
    tn_dtype dtype = tn_tensor_dtype(weight);
    if (!can_look_up(shape, dtype) ||
        (is_linear_layer(layer) && !can_multiply(conversion->settings.form, shape, dtype)))
        return;
    char *name = name_join(path, *path ? ".weight" : "weight");
    struct swap *all = name && !is_excluded(&conversion->settings, name)
                           ? heap_reserve(conversion->swaps, &conversion->capacity, conversion->count + 1, sizeof *all)
                           : NULL;
    if (all) {
        conversion->swaps = all;
        all[conversion->count++] = (struct swap){layer, name, NULL};
    } else {
        free(name);
    }
}

static tn_module *empty_successor(const struct module *layer, enum form form) {
    if (!is_linear_layer(layer))
        return tn_module_new("WeightOnlyEmbedding", embedding_forward, NULL, NULL);
    if (form == FORM_WEIGHTS)
        return tn_module_new("WeightOnlyLinear", linear_forward, NULL, NULL);
    tn_module *successor = tn_module_new("DynamicQuantizedLinear", linear_forward, packing_new(NULL), packing_free);
    tn_module_set_data_copier(successor, packing_new);
    return successor;
}

/* It has the layer's other parameters and buffers too. */
static tn_module *successor_of(const struct swap *swap, const struct settings *settings, struct weight_store *store) {
    struct quantized_weight weight =
        quantize_weight(store, weight_of(handle_share(swap->layer)), settings->weights, settings->caller, swap->path);
    tn_module *handle = empty_successor(swap->layer, settings->form);
    struct module *successor = handle_use(handle, KIND_MODULE, settings->caller);
    for (int kind = MEMBER_PARAMETER; successor && kind <= MEMBER_BUFFER; kind++)
        for (int64_t i = 0; i < swap->layer->members[kind].count; i++)
            if (strcmp(swap->layer->members[kind].at[i].name, "weight") != 0)
                members_set(&successor->members[kind], swap->layer->members[kind].at[i]);
    tn_module_register_buffer(handle, "weight", weight.values);
    tn_module_register_buffer(handle, "weight_scale", weight.scale);
    tn_module_register_buffer(handle, "column_scale", weight.column_scale);
    tn_module_register_buffer(handle, "column_offset", weight.column_offset);
    return handle;
}

/* The layer keeps its identity, description, mode, children and hooks. */
static void exchange(struct module *layer, struct module *successor) {
    struct module old = *layer;
    layer->type = successor->type;
    successor->type = old.type;
    layer->behaviour = successor->behaviour;
    successor->behaviour = old.behaviour;
    for (int kind = MEMBER_PARAMETER; kind <= MEMBER_BUFFER; kind++) {
        layer->members[kind] = successor->members[kind];
        successor->members[kind] = old.members[kind];
    }
}

static tn_status quantize_layers(tn_module *root, enum form form, const tn_qconfig *qconfig, const char *caller) {
    struct conversion conversion = {0};
    struct weight_store store = {0};
    tn_scope scope = tn_scope_begin();
    tn_no_autocast();
    if (settings_begin(&conversion.settings, form, qconfig, caller) && handle_use(root, KIND_MODULE, caller) &&
        tn_module_visit(root, choose_layer, &conversion) == TN_OK)
        check_choice(&conversion.settings, conversion.count);
    for (int64_t i = 0; i < conversion.count && !pending_error(); i++)
        conversion.swaps[i].successor = successor_of(&conversion.swaps[i], &conversion.settings, &store);
    for (int64_t i = 0; i < conversion.count; i++) {
        if (!pending_error())
            exchange(conversion.swaps[i].layer, handle_get(conversion.swaps[i].successor, KIND_MODULE, caller));
        free(conversion.swaps[i].path);
    }
    free(conversion.swaps);
    weight_store_free(&store);
    settings_end(&conversion.settings);
    tn_scope_end(scope);
    return pending_error();
}

tn_status tn_module_quantize_weights(tn_module *module, const tn_qconfig *qconfig) {
    return quantize_layers(module, FORM_WEIGHTS, qconfig, "module_quantize_weights");
}

tn_status tn_module_quantize_dynamic(tn_module *module, const tn_qconfig *qconfig) {
    return quantize_layers(module, FORM_DYNAMIC, qconfig, "module_quantize_dynamic");
}
