/* The many ops that multiply by a constant weight, seen as one. */
#ifndef GRAPH_PRODUCTS_H
#define GRAPH_PRODUCTS_H

#include "graph/examples.h"
#include "graph/passes.h"

struct product {
    const tn_node *node;
    int weight_arg, bias_arg; /* the latter is -1 if the op takes no bias */
    /* Whether the op takes its weight as [inputs, outputs of a group, ...]. A linear one has been turned round here. */
    bool is_transposed;
    bool is_fused;
    tn_variable input;
    tn_tensor *weight, *bias; /* real, with one dtype; the bias may be NULL */
    int64_t outputs;

    int axes; /* of a convolution; 0 for a linear layer */
    tn_dims stride, dilation;
    tn_dims padding; /* before each axis; and then after each, if any differs */
    int64_t groups;

    tn_operand size;
    tn_variable residual;
    const char *activation; /* NULL for none */
};

/* Whether a node is a linear layer or a convolution, with constant parameters and literal settings. */
bool read_product(tn_program *program, const tn_node *node, struct product *product);
/* Adds zeros, from 0 to 2^20 of them, at each end of each axis of a convolution's input. Otherwise it gives false. */
bool add_padding(struct product *product, const int64_t *before, const int64_t *after);
/* Fills in the arguments of its fused op, which point into `product` and `parameters`, and returns their number. It
   must not be a transposed convolution. */
int fused_operands(const struct product *product, const tn_variable parameters[2], tn_operand *args);

/* A constant that holds a tensor: the argument of the product's node if that is the very tensor, or else a new one.
   NULL gives no variable. */
tn_variable parameter_var(tn_program *program, const struct product *product, int arg, tn_tensor *tensor);
/* Puts a call in the place of `last`, whose first result it replaces, and removes that node. */
void replace_call(tn_program *program, const tn_node *last, const tn_op *op, const tn_operand *args, int count);

/* Whether an argument is this literal number, or a constant number with its value. */
bool arg_equals(tn_program *program, const tn_node *node, int arg, double value);
/* For a call with two operands that `var` is one of: the other's place. */
static inline int other_operand(const tn_node *node, tn_variable var) {
    return same_var(arg_var(node, 0), var) ? 1 : 0;
}

static inline bool is_reshape(const tn_node *node) {
    return is_call_of(node, "view") || is_call_of(node, "_unsafe_view") || is_call_of(node, "reshape");
}

static inline tn_variable first_result(const tn_node *node) {
    return (tn_variable){node->id, 0};
}

#endif
