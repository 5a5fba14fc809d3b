/* Packs the weights of float32 products on the CPU. */
#include "core/heap.h"
#include "graph/layouts.h"
#include "graph/products.h"
#include "ops/fused/fused.h"

#include <search.h>
#include <string.h>

/* The side of an image that nothing is known about. */
enum { USUAL_IMAGE = 32 };

/* Products that share a weight share its panels. */
struct packed_weight {
    struct weight_key {
        const void *data;
        int64_t strides[4];
        int64_t shape[4], groups, side;
    } key;
    tn_variable panels;
};

struct packer {
    tn_program *program;
    struct frame examples;
    bool may_turn;
    void *weights; /* a tree of packed_weight */
};

static int compare_weights(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct weight_key));
}

static tn_variable panels_for(struct packer *packer, const struct packing *packing, tn_tensor *weight) {
    const tn_array *array = array_of(weight, "program_optimize");
    struct packed_weight *entry = array ? heap_zeroed(1, sizeof *entry) : NULL;
    if (!entry)
        return (tn_variable){0, 0};
    entry->key = (struct weight_key){.data = tn_data_ptr(weight), .groups = packing->groups, .side = packing->side};
    memcpy(entry->key.shape, array->shape, (size_t)array->ndim * sizeof(int64_t));
    memcpy(entry->key.strides, array->strides, (size_t)array->ndim * sizeof(int64_t));
    struct packed_weight *const *found = tsearch(entry, &packer->weights, compare_weights);
    if (!found)
        tn_error_set(TN_ERROR_MEMORY, "program_optimize: out of memory");
    if (found && *found == entry)
        entry->panels = tn_program_add_state(packer->program, TN_NODE_CONSTANT, NULL, pack_panels(packing, weight));
    else
        free(entry);
    return found ? (*found)->panels : (tn_variable){0, 0};
}

static bool can_pack(const struct product *product) {
    return tn_tensor_dtype(product->weight) == TN_FLOAT32 && tn_tensor_device(product->weight).type == TN_DEVICE_CPU &&
           (product->axes == 0 || (product->axes <= 2 && !product->is_transposed));
}

static bool is_packable_convolution(tn_program *program, const tn_node *node) {
    tn_scope scope = tn_scope_begin();
    struct product product;
    bool found = read_product(program, node, &product) && product.axes > 0 && can_pack(&product);
    tn_scope_end(scope);
    return found;
}

static struct packing choose_packing(const struct packer *packer, const struct product *product) {
    struct packing packing = {.weight = tn_shape(product->weight), .groups = product->groups, .side = 1};
    packing.width = native_panel_width(&packing);
    if (!allows_squares(&packing, product->stride, product->dilation))
        return packing;
    tn_tensor *example = example_of(&packer->examples, first_result(product->node));
    tn_dims result = example ? tn_shape(example) : TN_DIMS(1, product->outputs, USUAL_IMAGE, USUAL_IMAGE);
    if (result.count == 3)
        dims_insert(&result, 0, 1);
    packing.side = tn_get_setting(TN_SETTING_CONV_WINOGRAD) ? fastest_side(&packing, result) : 1;
    return packing;
}

static void pack_product(struct packer *packer, const tn_node *node) {
    struct product product;
    if (!read_product(packer->program, node, &product) || !can_pack(&product) ||
        (product.axes > 0 && !packer->may_turn))
        return;
    struct packing packing = choose_packing(packer, &product);
    tn_variable parameters[] = {panels_for(packer, &packing, product.weight),
                                parameter_var(packer->program, &product, product.bias_arg, product.bias)};
    tn_operand args[TN_MAX_ARGS];
    int count = fused_operands(&product, parameters, args);
    if (product.axes > 0)
        args[count++] = tn_operand_value(DIMS(&packing.weight));
    args[count++] = tn_operand_value(INT(product.axes > 0 ? packing.side : product.outputs));
    replace_call(packer->program, node, product.axes > 0 ? &packed_conv_op : &packed_linear_op, args, count);
}

bool pack_products(tn_program *program) {
    tn_scope outer = tn_scope_begin();
    struct packer packer = {.program = program};
    packer.may_turn = find_examples(program, &packer.examples) &&
                      allow_any_layout(program, &packer.examples, is_packable_convolution);
    for (const tn_node *node = tn_program_first(program), *next; node && !tn_error(); node = next) {
        next = tn_program_node(program, node->next);
        tn_scope scope = tn_scope_begin();
        pack_product(&packer, node);
        tn_scope_end(scope);
    }
    tdestroy(packer.weights, free);
    frame_end(&packer.examples);
    tn_scope_end(outer);
    return tn_program_prune(program) == TN_OK;
}
