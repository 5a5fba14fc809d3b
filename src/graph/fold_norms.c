/* Folds batch norm, and any other scale or shift of each channel, into the weight and bias of the product before it. */
#include "graph/products.h"

/* y * scale + shift, in float64. Each has one value or one for each channel, and may be NULL. */
struct affine {
    tn_tensor *scale, *shift;
};

struct folding {
    tn_program *program;
    struct frame examples;
    const struct program_node *squeeze; /* the first one after which ranks may vary; or NULL */
};

/* Whether a squeeze drops a dimension depends on its size, which may not be the example's. */
static const struct program_node *first_varying_squeeze(const struct program *program) {
    bool sizes_vary = false;
    FOR_EACH_NODE(node, program) {
        sizes_vary |= node->public.kind == TN_NODE_INPUT && node->spec.ranges;
        if (sizes_vary && is_aten_call(node) && strncmp(node->entry->schema.name, "squeeze", strlen("squeeze")) == 0)
            return node;
    }
    return NULL;
}

/* The rank of a product's result; or 0, if that is not known. */
static int64_t rank_of(const struct folding *folding, const struct product *product) {
    tn_tensor *example = example_of(&folding->examples, first_result(product->node));
    const struct program_node *node = (const struct program_node *)product->node;
    if (example && (!folding->squeeze || node->position < folding->squeeze->position))
        return tn_dim(example);
    return is_call_of(product->node, "convolution") ? product->axes + 2 : 0;
}

static tn_tensor *as_doubles(const struct product *product, tn_tensor *values) {
    return tn_to_dtype(tn_to_device(tn_reshape(values, TN_DIMS(-1)), tn_tensor_device(product->weight)), TN_FLOAT64);
}

/* ---- Batch norm ---- */

static bool uses_running_statistics(const struct folding *folding, const tn_node *node) {
    bool found = is_call_of(node, "_native_batch_norm_legit_no_training") || is_call_of(node, "_batch_norm_no_update");
    if (is_call_of(node, "batch_norm") || is_call_of(node, "native_batch_norm"))
        found = arg_equals(folding->program, node, 5, 0);
    for (int32_t result = 1; found && result < node->result_count; result++)
        found = tn_program_use_count(folding->program, (tn_variable){node->id, result}) == 0;
    return found;
}

static bool read_batch_norm(const struct folding *folding, const struct product *product, const tn_node *node,
                            struct affine *affine) {
    enum { WEIGHT, BIAS, MEAN, VARIANCE, COUNT };
    /* Its channels are dimension 1. */
    if (!uses_running_statistics(folding, node) || rank_of(folding, product) != product->axes + 2)
        return false;
    const tn_value *eps = &tn_node_arg(node, "eps")->value;
    tn_tensor *values[COUNT] = {0};
    for (int i = 0; i < COUNT; i++) {
        if (i < MEAN && node->args[1 + i].value.kind == TN_VALUE_NONE)
            continue;
        tn_tensor *given = constant_arg(folding->program, node, 1 + i);
        if (!given || !tn_dims_equal(tn_shape(given), TN_DIMS(product->outputs)) ||
            dtype_category(tn_tensor_dtype(given)) != CATEGORY_REAL)
            return false;
        values[i] = as_doubles(product, given);
    }
    if (eps->kind != TN_VALUE_FLOAT || eps->as.real < 0)
        return false;
    affine->scale = tn_rsqrt(tn_add(values[VARIANCE], tn_float(eps->as.real)));
    if (values[WEIGHT])
        affine->scale = tn_mul(affine->scale, values[WEIGHT]);
    affine->shift = tn_sub(values[BIAS] ? values[BIAS] : tn_float(0), tn_mul(values[MEAN], affine->scale));
    return true;
}

/* ---- Arithmetic with a constant ---- */

/* An operand that varies only along the channels, and that leaves the result its shape and dtype; or NULL. */
static tn_tensor *channel_values(const struct folding *folding, const struct product *product, const tn_node *node,
                                 int arg) {
    const tn_value *literal = &node->args[arg].value;
    if (literal->kind == TN_VALUE_FLOAT || literal->kind == TN_VALUE_INT) {
        double value = literal->kind == TN_VALUE_FLOAT ? literal->as.real : (double)literal->as.integer;
        return tn_from_data(&value, TN_DIMS(1), TN_FLOAT64, tn_tensor_device(product->weight));
    }
    tn_tensor *constant = constant_arg(folding->program, node, arg);
    if (!constant)
        return NULL;
    tn_dims shape = tn_shape(constant);
    tn_dtype dtype = tn_tensor_dtype(constant);
    if (shape.count == 0 ? tn_dtype_is_complex(dtype) : dtype != tn_tensor_dtype(product->weight))
        return NULL;
    if (shape.count > product->axes + 1 && shape.count > rank_of(folding, product))
        return NULL;
    for (int64_t dim = 0; dim < shape.count; dim++)
        if (shape.at[dim] != 1 && (dim != shape.count - product->axes - 1 || shape.at[dim] != product->outputs))
            return NULL;
    return as_doubles(product, constant);
}

static bool read_arithmetic(const struct folding *folding, const struct product *product, const tn_node *node,
                            struct affine *affine) {
    bool multiplies = is_call_of(node, "mul.Tensor"), divides = is_call_of(node, "div.Tensor");
    bool adds = is_call_of(node, "add.Tensor"), subtracts = is_call_of(node, "sub.Tensor");
    if (!multiplies && !divides && !((adds || subtracts) && arg_equals(folding->program, node, 2, 1)))
        return false;
    int other = other_operand(node, first_result(product->node));
    tn_tensor *values = other == 1 || multiplies || adds ? channel_values(folding, product, node, other) : NULL;
    if (values && (multiplies || divides))
        affine->scale = divides ? tn_reciprocal(values) : values;
    else if (values)
        affine->shift = subtracts ? tn_neg(values) : values;
    return values != NULL;
}

/* ---- Folding ---- */

static tn_tensor *scaled_weight(const struct product *product, tn_tensor *scale) {
    tn_tensor *weight = product->weight;
    tn_dtype dtype = tn_tensor_dtype(weight);
    tn_dims along = {product->axes + 2, {-1, 1, 1, 1, 1}};
    scale = tn_to_dtype(tn_expand(scale, TN_DIMS(product->outputs)), dtype == TN_FLOAT64 ? dtype : TN_FLOAT32);
    if (product->axes > 0 && product->is_transposed) { /* each input has the scales of its group */
        int64_t inputs = tn_size(weight, 0), groups = product->groups;
        scale = tn_expand(tn_reshape(scale, TN_DIMS(groups, 1, -1)), TN_DIMS(groups, inputs / groups, -1));
        along.at[1] = tn_size(weight, 1);
    }
    tn_tensor *scaled = tn_to_dtype(tn_mul(weight, tn_reshape(scale, along)), dtype);
    return product->axes == 0 && product->is_transposed ? tn_transpose(scaled, 0, 1) : scaled;
}

static tn_tensor *shifted_bias(const struct product *product, const struct affine *affine) {
    tn_tensor *bias = product->bias
                          ? as_doubles(product, product->bias)
                          : tn_zeros(TN_DIMS(product->outputs), TN_FLOAT64, tn_tensor_device(product->weight));
    bias = affine->scale ? tn_mul(bias, affine->scale) : bias;
    return tn_to_dtype(affine->shift ? tn_add(bias, affine->shift) : bias, tn_tensor_dtype(product->weight));
}

/* NULL has no values that are not. */
static bool is_finite(tn_tensor *tensor) {
    return !tensor || tn_tensor_device(tensor).type == TN_DEVICE_META || tn_item_int(tn_all(tn_isfinite(tensor))) == 1;
}

static void set_parameter(tn_program *program, const tn_node *node, int arg, tn_tensor *tensor) {
    if (!tensor)
        return;
    tn_variable old = arg_var(node, arg), var = tn_program_add_state(program, TN_NODE_CONSTANT, NULL, tensor);
    tn_program_set_arg(program, node->id, arg, tn_operand_variable(&var));
    if (old.node && tn_program_use_count(program, old) == 0)
        tn_program_remove(program, old.node);
}

/* Weights that overflow would give NaN where the separate ops do not, so then those stay. */
static bool fold_next(const struct folding *folding, const tn_node *node) {
    struct product product;
    struct affine affine = {0};
    if (!read_product(folding->program, node, &product) || product.bias_arg < 0 || product.is_fused)
        return false;
    const tn_node *next = only_user(folding->program, first_result(node));
    if (!read_batch_norm(folding, &product, next, &affine) && !read_arithmetic(folding, &product, next, &affine))
        return false;
    tn_tensor *weight = affine.scale ? scaled_weight(&product, affine.scale) : NULL;
    tn_tensor *bias = affine.shift || product.bias ? shifted_bias(&product, &affine) : NULL;
    if (!is_finite(weight) || !is_finite(bias))
        return false;
    set_parameter(folding->program, node, product.weight_arg, weight);
    set_parameter(folding->program, node, product.bias_arg, bias);
    tn_program_replace_uses(folding->program, first_result(next), first_result(node));
    return tn_program_remove(folding->program, next->id) == TN_OK;
}

bool fold_batch_norms(tn_program *program) {
    tn_scope outer = tn_scope_begin();
    struct folding folding = {.program = program};
    if (find_examples(program, &folding.examples))
        folding.squeeze = first_varying_squeeze(program_get(program, "program_optimize"));
    for (const tn_node *node = tn_program_first(program); node && !tn_error();) {
        tn_scope scope = tn_scope_begin();
        if (!fold_next(&folding, node))
            node = tn_program_node(program, node->next);
        tn_scope_end(scope);
    }
    frame_end(&folding.examples);
    tn_scope_end(outer);
    return tn_program_prune(program) == TN_OK;
}
