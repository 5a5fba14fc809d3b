/* Shorthand for reading and adding the calls of a program. */
#ifndef GRAPH_NODES_H
#define GRAPH_NODES_H

#include "graph/passes.h"
#include "graph/program.h"

/* Whether a node calls one of these ops, and writes nothing. */
#define CALLS(node, ...) calls_any(node, (const char *const[]){__VA_ARGS__, NULL})

static inline bool calls_any(const tn_node *node, const char *const *ops) {
    while (*ops && !is_call_of(node, *ops))
        ops++;
    return *ops != NULL;
}

static inline tn_variable result_of(int32_t id) {
    return (tn_variable){id, 0};
}

/* The position of the argument with this name; or -1. */
static inline int find_arg(const tn_node *node, const char *name) {
    const struct op_entry *entry = ((const struct program_node *)node)->entry;
    for (int arg = 0; arg < node->arg_count; arg++)
        if (strcmp(entry->schema.parameters[arg].name, name) == 0)
            return arg;
    return -1;
}

/* Whether an operand is this literal number or bool. */
static inline bool is_literal(tn_operand operand, int64_t number) {
    tn_value value = operand.value;
    if (value.kind == TN_VALUE_FLOAT)
        return value.as.real == (double)number;
    return (value.kind == TN_VALUE_INT || value.kind == TN_VALUE_BOOL) && value.as.integer == number;
}

/* Where new calls go, and what they get for tn_node_options. */
struct site {
    tn_program *program;
    int32_t before;
    const char *name;
    bool no_grad;
};

/* No variable gives None. */
#define VARIABLE(var) tn_operand_variable((const tn_variable[]){var})
#define LITERAL(type, content) tn_operand_value(tn_value_##type(content))
#define ADD_CALL(site, op, ...)                                                                                        \
    add_call_at(site, op, (const tn_operand[]){__VA_ARGS__},                                                           \
                (int)(sizeof((const tn_operand[]){__VA_ARGS__}) / sizeof(tn_operand)))

static inline tn_variable add_call_at(struct site site, const char *op, const tn_operand *args, int count) {
    tn_node_options options = {
        .size = sizeof options, .name = site.name, .before = site.before, .no_grad = site.no_grad};
    return tn_program_add_call(site.program, tn_op_find(op), args, count, &options);
}

#endif
