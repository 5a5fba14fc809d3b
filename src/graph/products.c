/* Reading linear layers and convolutions from a program, and writing them back. */
#include "graph/products.h"

#include <string.h>

enum { ABSENT = -1, MOST_PADDING = 1 << 20 };

/* Where an op has its arguments. A convolution's stride, padding and dilation follow one another. */
static const struct form {
    const char *op;
    int input, weight, bias;
    bool is_transposed;
    int stride, groups;
} forms[] = {
    {"linear", 0, 1, 2, false, ABSENT, ABSENT},
    {"addmm", 1, 2, 0, true, ABSENT, ABSENT},
    {"mm", 0, 1, ABSENT, true, ABSENT, ABSENT},
    {"bmm", 0, 1, ABSENT, true, ABSENT, ABSENT},
    {"matmul", 0, 1, ABSENT, true, ABSENT, ABSENT},
    {"_fused_linear", 0, 1, 2, false, ABSENT, ABSENT},
    {"conv1d", 0, 1, 2, false, 3, 6},
    {"conv2d", 0, 1, 2, false, 3, 6},
    {"conv3d", 0, 1, 2, false, 3, 6},
    {"conv1d.padding", 0, 1, 2, false, 3, 6},
    {"conv2d.padding", 0, 1, 2, false, 3, 6},
    {"conv3d.padding", 0, 1, 2, false, 3, 6},
    {"convolution", 0, 1, 2, false, 3, 8},
    {"_fused_conv", 0, 1, 2, false, 5, 8},
    {"conv_transpose1d", 0, 1, 2, true, 3, 6},
    {"conv_transpose2d", 0, 1, 2, true, 3, 6},
    {"conv_transpose3d", 0, 1, 2, true, 3, 6},
};

bool arg_equals(tn_program *program, const tn_node *node, int arg, double value) {
    const tn_value *literal = &node->args[arg].value;
    if (literal->kind == TN_VALUE_INT || literal->kind == TN_VALUE_BOOL)
        return (double)literal->as.integer == value;
    if (literal->kind == TN_VALUE_FLOAT)
        return literal->as.real == value;
    tn_tensor *constant = constant_arg(program, node, arg);
    const struct tensor *number = constant ? tensor_use(constant, "program_optimize") : NULL;
    return number && number->is_number && !tn_dtype_is_complex(number->array.dtype) && tn_item(constant) == value;
}

/* ---- Reading ---- */

/* Whether a call's list of sizes ends with a matrix's own. */
static bool keeps_matrix(const tn_node *node, tn_tensor *matrix) {
    const tn_operand *size = &node->args[1];
    if (size->value.kind != TN_VALUE_DIMS || size->value.as.dims->count < 2)
        return false;
    for (int64_t dim = 0, at = size->value.as.dims->count - 2; dim < 2; dim++, at++)
        if ((size->count > 0 && size->vars[at].node) || size->value.as.dims->at[at] != tn_size(matrix, dim))
            return false;
    return true;
}

/* The one matrix that bmm's second operand repeats; or NULL. If the batch varies, that is expanded at each run. */
static tn_tensor *repeated_matrix(tn_program *program, const tn_node *bmm) {
    tn_tensor *batch = constant_arg(program, bmm, 1);
    if (batch) {
        bool repeats =
            tn_dim(batch) == 3 && tn_size(batch, 0) > 0 && (tn_size(batch, 0) == 1 || tn_strides(batch).at[0] == 0);
        return repeats ? tn_select(batch, 0, 0) : NULL;
    }
    const tn_node *merging = tn_program_node(program, arg_var(bmm, 1).node);
    const tn_node *expanding = is_reshape(merging) ? tn_program_node(program, arg_var(merging, 0).node) : merging;
    tn_tensor *matrix = is_call_of(expanding, "expand") ? constant_arg(program, expanding, 0) : NULL;
    return matrix && tn_dim(matrix) == 2 && keeps_matrix(expanding, matrix) && keeps_matrix(merging, matrix) ? matrix
                                                                                                             : NULL;
}

static bool read_linear(tn_program *program, struct product *product) {
    const tn_node *node = product->node;
    if (is_call_of(node, "addmm") && !(arg_equals(program, node, 3, 1) && arg_equals(program, node, 4, 1)))
        return false;
    if (tn_dim(product->weight) != 2)
        return false;
    if (product->is_transposed)
        product->weight = tn_transpose(product->weight, 0, 1);
    product->outputs = tn_size(product->weight, 0);
    return true;
}

static bool read_axes(const tn_operand *operand, int axes, tn_dims *values) {
    tn_value_kind kind = operand->value.kind;
    if (operand->count > 0 || (kind != TN_VALUE_INT && kind != TN_VALUE_DIMS))
        return false;
    *values = kind == TN_VALUE_INT ? TN_DIMS(operand->value.as.integer) : *operand->value.as.dims;
    if (values->count == 1 && axes <= 3)
        *values = tn_dims_from((const int64_t[]){values->at[0], values->at[0], values->at[0]}, axes);
    return values->count == axes;
}

bool add_padding(struct product *product, const int64_t *before, const int64_t *after) {
    const tn_dims *old = &product->padding;
    tn_dims padding = {product->axes, {0}};
    for (int64_t axes = product->axes, axis = 0; axis < axes; axis++) {
        int64_t parts[] = {old->at[axis], before[axis], old->at[old->count - axes + axis], after[axis]};
        for (int i = 0; i < 4; i++)
            if (parts[i] < 0 || parts[i] > MOST_PADDING)
                return false;
        padding.at[axis] = parts[0] + parts[1];
        padding.at[axes + axis] = parts[2] + parts[3];
        if (padding.at[axis] != padding.at[axes + axis])
            padding.count = 2 * axes;
    }
    product->padding = padding;
    return true;
}

static bool read_padding(const tn_operand *operand, struct product *product) {
    if (product->is_fused && operand->value.kind == TN_VALUE_DIMS && operand->value.as.dims->count > product->axes)
        return read_axes(operand, 2 * product->axes, &product->padding);
    if (operand->value.kind != TN_VALUE_STRING)
        return read_axes(operand, product->axes, &product->padding);
    const char *name = operand->value.as.string;
    int64_t before[3] = {0}, after[3] = {0};
    for (int axis = 0; axis < product->axes && strcmp(name, "valid") != 0; axis++) {
        int64_t total;
        if (strcmp(name, "same") != 0 || product->stride.at[axis] != 1 ||
            __builtin_mul_overflow(product->dilation.at[axis], tn_size(product->weight, 2 + axis) - 1, &total))
            return false;
        before[axis] = total / 2;
        after[axis] = total - total / 2;
    }
    product->padding = (tn_dims){product->axes, {0}};
    return add_padding(product, before, after);
}

static bool read_convolution(const struct form *form, struct product *product) {
    const tn_operand *args = product->node->args, *window = args + form->stride;
    int axes = product->axes = (int)tn_dim(product->weight) - 2;
    const char *named_axes = strpbrk(form->op, "123");
    if (axes < 1 || axes > 3 || (named_axes && *named_axes - '0' != axes) || args[form->groups].count > 0)
        return false;
    if (is_call_of(product->node, "convolution")) {
        if (args[6].count > 0)
            return false;
        product->is_transposed = args[6].value.as.integer;
    }
    product->groups = args[form->groups].value.as.integer;
    if (product->groups < 1 || tn_size(product->weight, 0) % product->groups != 0)
        return false;
    product->outputs =
        product->is_transposed ? tn_size(product->weight, 1) * product->groups : tn_size(product->weight, 0);
    if (product->is_transposed)
        return true;
    return read_axes(&window[0], axes, &product->stride) && read_axes(&window[2], axes, &product->dilation) &&
           read_padding(&window[1], product);
}

static bool read_bias(tn_program *program, struct product *product) {
    if (product->bias_arg == ABSENT || product->node->args[product->bias_arg].value.kind == TN_VALUE_NONE)
        return true;
    product->bias = constant_arg(program, product->node, product->bias_arg);
    return product->bias && tn_tensor_dtype(product->bias) == tn_tensor_dtype(product->weight) &&
           tn_dims_equal(tn_shape(product->bias), TN_DIMS(product->outputs));
}

static bool read_epilogue(struct product *product) {
    const tn_node *node = product->node;
    const char *activation = tn_node_arg(node, "activation")->value.as.string;
    const tn_operand *residual = tn_node_arg(node, "residual");
    product->activation = strcmp(activation, "none") == 0 ? NULL : activation;
    product->residual = arg_var(node, (int)(residual - node->args));
    if (product->axes == 0)
        product->size = *tn_node_arg(node, "size");
    return product->residual.node || residual->value.kind == TN_VALUE_NONE;
}

bool read_product(tn_program *program, const tn_node *node, struct product *product) {
    const struct form *form = forms, *end = forms + sizeof forms / sizeof *forms;
    while (form < end && !is_call_of(node, form->op))
        form++;
    if (form == end)
        return false;
    *product = (struct product){.node = node,
                                .weight_arg = form->weight,
                                .bias_arg = form->bias,
                                .is_transposed = form->is_transposed,
                                .is_fused = form->op[0] == '_',
                                .input = arg_var(node, form->input),
                                .weight = is_call_of(node, "bmm") ? repeated_matrix(program, node)
                                                                  : constant_arg(program, node, form->weight),
                                .groups = 1,
                                .size.value.kind = TN_VALUE_NONE};
    if (!product->input.node || !product->weight || tn_numel(product->weight) <= 0 ||
        dtype_category(tn_tensor_dtype(product->weight)) != CATEGORY_REAL)
        return false;
    return (form->stride == ABSENT ? read_linear(program, product) : read_convolution(form, product)) &&
           read_bias(program, product) && (!product->is_fused || read_epilogue(product)) && !tn_error();
}

/* ---- Writing ---- */

int fused_operands(const struct product *product, const tn_variable parameters[2], tn_operand *args) {
    int count = 0;
    args[count++] = tn_operand_variable(&product->input);
    args[count++] = tn_operand_variable(&parameters[0]);
    args[count++] = tn_operand_variable(&parameters[1]);
    args[count++] = tn_operand_variable(&product->residual);
    args[count++] = tn_operand_value(tn_value_string(product->activation ? product->activation : "none"));
    if (product->axes == 0) {
        args[count++] = product->size;
        return count;
    }
    args[count++] = tn_operand_value(tn_value_dims(&product->stride));
    args[count++] = tn_operand_value(tn_value_dims(&product->padding));
    args[count++] = tn_operand_value(tn_value_dims(&product->dilation));
    args[count++] = tn_operand_value(tn_value_int(product->groups));
    return count;
}

tn_variable parameter_var(tn_program *program, const struct product *product, int arg, tn_tensor *tensor) {
    if (!tensor)
        return (tn_variable){0, 0};
    tn_tensor *given = arg == ABSENT ? NULL : constant_arg(program, product->node, arg);
    if (given && tn_tensor_id(given) == tn_tensor_id(tensor))
        return arg_var(product->node, arg);
    return tn_program_add_state(program, TN_NODE_CONSTANT, NULL, tensor);
}

void replace_call(tn_program *program, const tn_node *last, const tn_op *op, const tn_operand *args, int count) {
    tn_node_options options = tn_node_defaults();
    options.name = last->name;
    options.before = last->id;
    options.no_grad = last->no_grad;
    tn_program_replace_uses(program, first_result(last), tn_program_add_call(program, op, args, count, &options));
    tn_program_remove(program, last->id);
}
