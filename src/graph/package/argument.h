/* An operand with room for what it points to, as the readers of both formats build one. */
#ifndef GRAPH_PACKAGE_ARGUMENT_H
#define GRAPH_PACKAGE_ARGUMENT_H

#include "core/heap.h"

#include <tensor/program.h>

/* It starts as all zeros, which is the schema's default, and must not move once it has a value. */
struct argument {
    tn_operand operand;
    tn_variable *vars;
    tn_dims dims;
    tn_floats floats;
};

/* Gives it this value, and room for `count` variables, which start as none. On failure it returns NULL. */
static inline tn_variable *argument_with_vars(struct argument *argument, tn_value value, size_t count) {
    free(argument->vars);
    argument->vars = heap_zeroed(count + 1, sizeof(tn_variable));
    argument->operand = (tn_operand){value, argument->vars, argument->vars ? (int64_t)count : 0};
    return argument->vars;
}

static inline void argument_set_var(struct argument *argument, tn_variable var) {
    if (argument_with_vars(argument, tn_value_tensor(NULL), 1))
        argument->vars[0] = var;
}

/* Appends to an int[] a variable or, if that is none, a literal. There must be room. */
static inline void argument_append_int(struct argument *argument, tn_variable var, int64_t literal) {
    if (var.node && !argument->vars)
        argument_with_vars(argument, tn_value_dims(&argument->dims), TN_MAX_DIMS);
    if (argument->vars) {
        argument->vars[argument->dims.count] = var;
        argument->operand.count = argument->dims.count + 1;
    }
    argument->dims.at[argument->dims.count++] = literal;
}

static inline void arguments_free(struct argument *arguments, int count) {
    for (int i = 0; i < count; i++)
        free(arguments[i].vars);
}

#endif
