/* The questions that passes ask about a node, its operands and its users. */
#include "graph/passes.h"
#include "graph/program.h"

bool is_call_of(const tn_node *node, const char *op) {
    const struct program_node *call = (const struct program_node *)node;
    return node && call->entry && !has_effects(call) && strcmp(call->entry->schema.name, op) == 0;
}

tn_variable arg_var(const tn_node *node, int arg) {
    return node->args[arg].value.kind == TN_VALUE_TENSOR ? node->args[arg].vars[0] : (tn_variable){0, 0};
}

tn_tensor *constant_arg(tn_program *program, const tn_node *node, int arg) {
    const tn_node *source = tn_program_node(program, arg_var(node, arg).node);
    return source && source->kind == TN_NODE_CONSTANT ? tn_program_tensor(program, arg_var(node, arg)) : NULL;
}

struct search {
    tn_variable var;
    bool found;
};

static void look_for(tn_variable *var, void *data) {
    struct search *search = data;
    search->found |= same_var(*var, search->var);
}

const tn_node *only_user(tn_program *handle, tn_variable var) {
    if (!var.node || tn_program_use_count(handle, var) != 1)
        return NULL;
    struct program_node **nodes = program_get(handle, "program_optimize")->nodes;
    struct search search = {var, false};
    for (int64_t i = 0; i < nodes[var.node]->user_count; i++) {
        struct program_node *user = nodes[nodes[var.node]->users[i]];
        if (user)
            visit_vars(user, look_for, &search);
        if (user && search.found)
            return &user->public;
    }
    return NULL;
}
