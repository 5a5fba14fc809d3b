/* Joins each product with what follows it: a view, a bias, a sum and an activation, in that order. A convolution
   also takes in the zeros that its input was padded with.

   The fused call takes the place of the last of them. The program is walked backwards, so the operands of a product
   are still the variables that `writes` and `examples` know. */
#include "graph/products.h"
#include "ops/fused/fused.h"

#include <string.h>

struct fusing {
    tn_program *program;
    struct frame examples;
    struct writes *writes;
};

/* A product, and the last node that it has taken in. */
struct fusion {
    struct product product;
    const tn_node *last;
};

static bool pads_with_zeros(tn_program *program, const tn_node *node) {
    if (is_call_of(node, "constant_pad_nd"))
        return arg_equals(program, node, 2, 0);
    return is_call_of(node, "pad") && strcmp(node->args[2].value.as.string, "constant") == 0 &&
           (node->args[3].value.kind == TN_VALUE_NONE || arg_equals(program, node, 3, 0));
}

/* A convolution is laid out as its input is, so the padding must not have changed that. */
static bool take_padding(const struct fusing *fusing, struct product *product) {
    const tn_node *node = tn_program_node(fusing->program, product->input.node);
    if (product->axes == 0 || !pads_with_zeros(fusing->program, node) || node->args[1].count > 0 ||
        node->args[1].value.kind != TN_VALUE_DIMS)
        return false;
    const tn_dims *pad = node->args[1].value.as.dims;
    tn_variable source = arg_var(node, 0);
    tn_tensor *bare = example_of(&fusing->examples, source), *padded = example_of(&fusing->examples, product->input);
    if (!bare || !padded || tn_numel(bare) == 0 || is_written(fusing->writes, source) ||
        tn_is_contiguous(bare) != tn_is_contiguous(padded) || pad->count > 2 * (int64_t)product->axes)
        return false;
    int64_t before[3] = {0}, after[3] = {0};
    for (int64_t pair = 0; pair < pad->count / 2; pair++) {
        before[product->axes - 1 - pair] = pad->at[2 * pair];
        after[product->axes - 1 - pair] = pad->at[2 * pair + 1];
    }
    if (!add_padding(product, before, after))
        return false;
    product->input = source;
    return true;
}

/* A copy of a new tensor that nothing else reads, as dropout leaves behind outside training. */
static bool take_copy(const struct fusion *fusion, const tn_node *node) {
    if (!is_call_of(node, "clone"))
        return false;
    const tn_value *format = &node->args[1].value;
    return format->kind == TN_VALUE_NONE ||
           (format->kind == TN_VALUE_INT && format->as.integer == TN_PRESERVE_FORMAT) ||
           (format->kind == TN_VALUE_INT && format->as.integer == TN_CONTIGUOUS_FORMAT && fusion->product.axes == 0);
}

/* A residual broadcasts against the size that it met, so no view can follow one. */
static bool take_view(struct fusion *fusion, const tn_node *node) {
    struct product *product = &fusion->product;
    if (!is_reshape(node) || product->axes > 0 || product->residual.node || product->activation ||
        node->args[1].value.kind != TN_VALUE_DIMS)
        return false;
    product->size = node->args[1];
    return true;
}

static bool keeps_outputs_last(const struct product *product) {
    const tn_operand *size = &product->size;
    if (size->value.kind != TN_VALUE_DIMS)
        return size->value.kind == TN_VALUE_NONE;
    int64_t last = size->value.as.dims->count - 1;
    return last >= 0 && (size->count == 0 || !size->vars[last].node) &&
           size->value.as.dims->at[last] == product->outputs;
}

static bool take_bias(const struct fusing *fusing, struct product *product, const tn_node *sum, int other) {
    tn_tensor *bias = constant_arg(fusing->program, sum, other);
    if (!bias || product->bias || product->axes > 0 || !keeps_outputs_last(product) ||
        tn_tensor_dtype(bias) != tn_tensor_dtype(product->weight) ||
        !tn_dims_equal(tn_shape(bias), TN_DIMS(product->outputs)))
        return false;
    product->bias = bias;
    return true;
}

/* Any residual of the right dtype gives the right result, but only one of the product's own shape saves a pass. */
static bool take_residual(const struct fusing *fusing, struct fusion *fusion, tn_variable residual) {
    tn_tensor *added = example_of(&fusing->examples, residual);
    tn_tensor *so_far = example_of(&fusing->examples, first_result(fusion->last));
    if (!added || !so_far || is_written(fusing->writes, residual) || tn_dim(added) == 0 ||
        tn_tensor_dtype(added) != tn_tensor_dtype(so_far) || !tn_dims_equal(tn_shape(added), tn_shape(so_far)))
        return false;
    /* A sum is laid out as its first operand is, and later views may count on that. */
    if (tn_is_contiguous(added) != tn_is_contiguous(so_far))
        return false;
    fusion->product.residual = residual;
    return true;
}

static bool take_sum(const struct fusing *fusing, struct fusion *fusion, const tn_node *node) {
    struct product *product = &fusion->product;
    if (!is_call_of(node, "add.Tensor") || !arg_equals(fusing->program, node, 2, 1) || product->residual.node ||
        product->activation)
        return false;
    int other = other_operand(node, first_result(fusion->last));
    return take_bias(fusing, product, node, other) || take_residual(fusing, fusion, arg_var(node, other));
}

static const char *activation_of(tn_program *program, const tn_node *node) {
    static const char *const plain[] = {"relu", "relu6", "silu", "sigmoid", "tanh", "hardsigmoid", "hardswish"};
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++)
        if (is_call_of(node, plain[i]))
            return plain[i];
    if (is_call_of(node, "hardtanh") && arg_equals(program, node, 1, 0) && arg_equals(program, node, 2, 6))
        return "relu6";
    const char *form = is_call_of(node, "gelu") ? node->args[1].value.as.string : "";
    return strcmp(form, "none") == 0 ? "gelu" : strcmp(form, "tanh") == 0 ? "gelu_tanh" : NULL;
}

static bool take_activation(const struct fusing *fusing, struct product *product, const tn_node *node) {
    const char *activation = product->activation ? NULL : activation_of(fusing->program, node);
    product->activation = activation ? activation : product->activation;
    return activation != NULL;
}

/* The product ends at the last node that has saved any work. */
static struct fusion longest_fusion(const struct fusing *fusing, const struct product *product) {
    struct fusion best = {*product, product->node}, trial = best;
    for (;;) {
        const tn_node *next = only_user(fusing->program, first_result(trial.last));
        if (take_copy(&trial, next) || take_sum(fusing, &trial, next) ||
            take_activation(fusing, &trial.product, next)) {
            trial.last = next;
            best = trial;
        } else if (take_view(&trial, next)) {
            trial.last = next;
        } else {
            return best;
        }
    }
}

static void fuse_product(const struct fusing *fusing, const tn_node *node) {
    tn_program *program = fusing->program;
    struct product product;
    if (!read_product(program, node, &product) || (product.axes > 0 && product.is_transposed) ||
        is_written(fusing->writes, product.input) || is_written(fusing->writes, product.residual))
        return;
    bool was_padded = take_padding(fusing, &product);
    struct fusion fusion = longest_fusion(fusing, &product);
    if (fusion.last == node && !was_padded)
        return;
    tn_variable parameters[] = {parameter_var(program, &product, product.weight_arg, product.weight),
                                parameter_var(program, &product, product.bias_arg, fusion.product.bias)};
    tn_operand args[TN_MAX_ARGS];
    int count = fused_operands(&fusion.product, parameters, args);
    replace_call(program, fusion.last, product.axes > 0 ? &fused_conv_op : &fused_linear_op, args, count);
}

bool fuse_products(tn_program *program) {
    tn_scope outer = tn_scope_begin();
    struct fusing fusing = {.program = program, .writes = find_writes(program)};
    find_examples(program, &fusing.examples);
    for (const tn_node *node = tn_program_last(program); node && !tn_error();) {
        int32_t previous = node->previous;
        tn_scope scope = tn_scope_begin();
        fuse_product(&fusing, node);
        tn_scope_end(scope);
        node = tn_program_node(program, previous);
    }
    frame_end(&fusing.examples);
    writes_free(fusing.writes);
    tn_scope_end(outer);
    return tn_program_prune(program) == TN_OK;
}
