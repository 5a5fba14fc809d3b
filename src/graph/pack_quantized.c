/* The pass that lays out quantized weights for the CPU's kernels. */
#include "graph/passes.h"

/* In quantized_linear, quantized_conv and _packed_quantized_product. The last has a shape in the place of `groups`. */
enum { WEIGHT = 3, STRIDE = 12, GROUPS = 15 };

static tn_tensor *weight_on_cpu(tn_program *program, const tn_node *node, int arg) {
    tn_tensor *weight = constant_arg(program, node, arg);
    return weight && tn_tensor_device(weight).type == TN_DEVICE_CPU ? weight : NULL;
}

static void pack_product(tn_program *program, const tn_node *node) {
    bool is_conv = node->arg_count > STRIDE;
    tn_tensor *weight = weight_on_cpu(program, node, WEIGHT);
    if (!weight || is_conv != (tn_dim(weight) > 2) || (is_conv && node->args[GROUPS].count > 0))
        return;
    tn_conv_options conv = tn_conv_defaults();
    conv.groups = is_conv ? node->args[GROUPS].value.as.integer : 1;
    tn_variable packed = tn_program_add_state(program, TN_NODE_CONSTANT, NULL, tn_quantized_pack(weight, &conv));
    tn_dims shape = tn_shape(weight), none = TN_NO_DIMS;
    tn_operand args[GROUPS + 1];
    for (int i = 0; i < GROUPS; i++)
        args[i] = i < node->arg_count ? node->args[i] : tn_operand_value(tn_value_dims(&none));
    args[WEIGHT] = tn_operand_variable(&packed);
    args[GROUPS] = tn_operand_value(tn_value_dims(&shape));
    tn_node_options options = tn_node_defaults();
    options.name = node->name;
    options.before = node->id;
    tn_variable result =
        tn_program_add_call(program, tn_op_find("_packed_quantized_product"), args, GROUPS + 1, &options);
    tn_program_replace_uses(program, (tn_variable){node->id, 0}, result);
    tn_program_remove(program, node->id);
}

/* The kernel reads a plain matrix, but would copy a transposed one in every call. */
static void straighten_matrix(tn_program *program, const tn_node *node) {
    tn_tensor *weight = weight_on_cpu(program, node, 1);
    if (!weight || tn_is_contiguous(weight))
        return;
    tn_variable straight = tn_program_add_state(program, TN_NODE_CONSTANT, NULL, tn_contiguous(weight));
    tn_program_set_arg(program, node->id, 1, tn_operand_variable(&straight));
}

bool pack_quantized_weights(tn_program *program) {
    for (const tn_node *node = tn_program_first(program), *next; node && !tn_error(); node = next) {
        next = tn_program_node(program, node->next);
        tn_scope scope = tn_scope_begin();
        if (is_call_of(node, "quantized_linear") || is_call_of(node, "quantized_conv"))
            pack_product(program, node);
        else if (is_call_of(node, "weight_only_linear"))
            straighten_matrix(program, node);
        tn_scope_end(scope);
    }
    return !tn_error();
}
