/* Tables of embeddings, and bags of them. */
#include "core/caller.h"
#include "layers/arguments.h"
#include "layers/draft.h"
#include "layers/kinds.h"

#include <inttypes.h>
#include <math.h>
#include <tensor/autograd.h>
#include <tensor/creation.h>
#include <tensor/layers.h>
#include <tensor/random.h>

struct table {
    bool is_bag, include_last_offset;
    tn_bag_mode mode;
    tn_embedding_options options;
};

static tn_tensor *embedding_forward(tn_module *self, tn_tensor *input, void *data) {
    const struct table *table = data;
    return tn_embedding_with(input, weight_of(self), &table->options);
}

bool is_plain_embedding(const struct module *module) {
    const struct table *table = module->behaviour.data;
    return module->behaviour.forward == embedding_forward && table->options.max_norm == INFINITY;
}

static tn_list *bag_forward(tn_module *self, tn_list *inputs, void *data) {
    enum { INPUT, OFFSETS, PER_SAMPLE_WEIGHTS, ARGUMENTS };
    const struct table *table = data;
    tn_tensor *arguments[ARGUMENTS];
    take_arguments(self, inputs, 1, ARGUMENTS, arguments);
    return TN_LIST(tn_embedding_bag_with(arguments[INPUT], weight_of(self), arguments[OFFSETS], table->mode,
                                         arguments[PER_SAMPLE_WEIGHTS], table->include_last_offset, &table->options));
}

static void describe_table(struct draft *draft, const struct table *table, int64_t rows, int64_t columns) {
    static const char *const mode_names[] = {"sum", "mean", "max"};
    const tn_embedding_options *options = &table->options;
    describe(draft, "%" PRId64 ", %" PRId64, rows, columns);
    if (options->padding_idx != TN_NONE)
        describe(draft, "padding_idx=%" PRId64, options->padding_idx);
    if (options->max_norm != INFINITY)
        describe(draft, "max_norm=%s", real_text(options->max_norm).text);
    if (options->norm_type != 2)
        describe(draft, "norm_type=%s", real_text(options->norm_type).text);
    if (options->scale_grad_by_freq)
        describe(draft, "scale_grad_by_freq=True");
    if (table->is_bag && require_choice(draft, table->mode, 3, "tn_bag_mode"))
        describe(draft, "mode='%s'", mode_names[table->mode]);
}

static struct draft table_begin(struct table *table, const tn_embedding_options *given) {
    struct draft draft = draft_begin(table->is_bag ? "EmbeddingBag" : "Embedding", 0);
    table->options = tn_embedding_defaults();
    read_options(&draft, &table->options, sizeof table->options, given);
    return draft;
}

/* The layer, still without its weight. It leaves `padding_idx` counting from the start. */
static tn_module *table_layer(struct draft *draft, struct table *table, int64_t rows, int64_t columns) {
    int64_t padding = table->options.padding_idx;
    require_at_least(draft, rows, 0, "num_embeddings");
    require_at_least(draft, columns, 0, "embedding_dim");
    if (padding != TN_NONE && !tn_error()) {
        if (padding < -rows || padding >= rows)
            refuse(draft, "`padding_idx` is %" PRId64 ", but there are %" PRId64 " rows", padding, rows);
        table->options.padding_idx += padding < 0 ? rows : 0;
    }
    describe_table(draft, table, rows, columns);
    return table->is_bag ? draft_list_layer(draft, bag_forward, table, sizeof *table)
                         : draft_layer(draft, embedding_forward, table, sizeof *table);
}

static tn_module *random_table(struct table table, int64_t rows, int64_t columns, const tn_embedding_options *given) {
    struct draft draft = table_begin(&table, given);
    tn_module *layer = table_layer(&draft, &table, rows, columns);
    tn_tensor *weight = tn_randn(TN_DIMS(rows, columns), TN_FLOAT32, tn_cpu());
    if (table.options.padding_idx != TN_NONE)
        tn_zero_(tn_select(weight, 0, table.options.padding_idx));
    tn_module_register_parameter(layer, "weight", weight);
    return draft_finish(&draft, layer);
}

static tn_module *pretrained_table(struct table table, tn_tensor *embeddings, bool freeze,
                                   const tn_embedding_options *given) {
    struct draft draft = table_begin(&table, given);
    tn_dims shape = tn_shape(embeddings);
    if (shape.count != 2)
        refuse(&draft, "`embeddings` must be a matrix, but is %s", tn_dims_text(shape).text);
    tn_module *layer = table_layer(&draft, &table, shape.at[0], shape.at[1]);
    tn_tensor *weight = tn_detach(embeddings);
    tn_module_register_parameter(layer, "weight", weight);
    tn_requires_grad_(weight, !freeze);
    return draft_finish(&draft, layer);
}

tn_module *tn_nn_embedding(int64_t num_embeddings, int64_t embedding_dim) {
    return tn_nn_embedding_with(num_embeddings, embedding_dim, NULL);
}

tn_module *tn_nn_embedding_with(int64_t num_embeddings, int64_t embedding_dim, const tn_embedding_options *options) {
    return random_table((struct table){.is_bag = false}, num_embeddings, embedding_dim, options);
}

tn_module *tn_nn_embedding_from_pretrained(tn_tensor *embeddings, bool freeze, const tn_embedding_options *options) {
    NAME_HANDLE_ERRORS();
    return pretrained_table((struct table){.is_bag = false}, embeddings, freeze, options);
}

tn_module *tn_nn_embedding_bag(int64_t num_embeddings, int64_t embedding_dim, tn_bag_mode mode) {
    return tn_nn_embedding_bag_with(num_embeddings, embedding_dim, mode, false, NULL);
}

tn_module *tn_nn_embedding_bag_with(int64_t num_embeddings, int64_t embedding_dim, tn_bag_mode mode,
                                    bool include_last_offset, const tn_embedding_options *options) {
    struct table table = {.is_bag = true, .include_last_offset = include_last_offset, .mode = mode};
    return random_table(table, num_embeddings, embedding_dim, options);
}

tn_module *tn_nn_embedding_bag_from_pretrained(tn_tensor *embeddings, bool freeze, tn_bag_mode mode,
                                               bool include_last_offset, const tn_embedding_options *options) {
    NAME_HANDLE_ERRORS();
    struct table table = {.is_bag = true, .include_last_offset = include_last_offset, .mode = mode};
    return pretrained_table(table, embeddings, freeze, options);
}

tn_tensor *tn_nn_embedding_bag_forward(tn_module *layer, tn_tensor *input, tn_tensor *offsets,
                                       tn_tensor *per_sample_weights) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_result(scope, layer, TN_LIST(input, offsets, per_sample_weights));
}
