/* Finds the variables that a change of layout may reach, and the ops that would notice. */
#include "graph/layouts.h"
#include "core/heap.h"
#include "graph/products.h"

#include <string.h>

struct reach {
    const struct program *program;
    const struct frame *examples;
    bool *reached; /* by id */
    bool is_fed;
};

static void note_operand(tn_variable *var, void *data) {
    struct reach *reach = data;
    reach->is_fed |= reach->reached[var->node];
}

static bool name_has(const struct program_node *node, const char *const *parts) {
    while (*parts && !strstr(node->entry->schema.name, *parts))
        parts++;
    return *parts != NULL;
}

static bool reads_strides(const struct program_node *node) {
    return name_has(node, (const char *const[]){"stride", "storage_offset", "is_contiguous", "_reshape_alias",
                                                "view.dtype", "view_as_complex", NULL});
}

/* The op that gives the same as this view for any strides, by a copy if need be; or NULL. */
static const char *reshape_for(const struct program_node *node) {
    if (is_call_of(&node->public, "view") || is_call_of(&node->public, "_unsafe_view"))
        return "reshape";
    return is_call_of(&node->public, "view_as") ? "reshape_as" : NULL;
}

/* Whether the result shares its operand's memory for some layouts and not for others. */
static bool may_copy(const struct program_node *node) {
    const tn_op *op = &node->entry->op;
    return reshape_for(node) || (op->tags & TN_OP_MAY_ALIAS) ||
           name_has(node, (const char *const[]){"reshape", "flatten", "ravel", "contiguous", NULL});
}

/* Whether its result is a whole storage, and so the same whether or not it is a copy. */
static bool restores_layout(const struct reach *reach, const struct program_node *node) {
    tn_tensor *example = example_of(reach->examples, first_result(&node->public));
    const struct tensor *result = example ? tensor_use(example, "program_optimize") : NULL;
    return result && is_call_of(&node->public, "contiguous") &&
           result->storage->bytes == result->array.numel * dtype_size(result->array.dtype);
}

static bool has_own_layout(const struct reach *reach, const struct program_node *node) {
    return node->entry->schema.result_count == 0 || restores_layout(reach, node) ||
           is_call_of(&node->public, "sym_size.int") || is_call_of(&node->public, "linear") ||
           is_call_of(&node->public, "addmm") ||
           (is_call_of(&node->public, "_fused_linear") && !tn_node_arg(&node->public, "residual")->count);
}

/* Gives false at the first op whose meaning could change. */
static bool find_reach(tn_program *handle, struct reach *reach, bool (*may_change)(tn_program *, const tn_node *)) {
    struct writes *writes = find_writes(handle);
    bool is_safe = writes != NULL;
    for (int32_t id = reach->program->first; id && is_safe; id = reach->program->nodes[id]->public.next) {
        struct program_node *node = reach->program->nodes[id];
        if (!node->entry)
            continue;
        reach->is_fed = false;
        visit_vars(node, note_operand, reach);
        is_safe = !reach->is_fed ||
                  !(reads_strides(node) || (may_copy(node) && is_written(writes, first_result(&node->public))));
        reach->reached[id] = node->public.into
                                 ? reach->reached[node->into[0].node]
                                 : (reach->is_fed && !has_own_layout(reach, node)) || may_change(handle, &node->public);
    }
    writes_free(writes);
    return is_safe && !tn_error();
}

static void restore_outputs(tn_program *program, const struct frame *examples, const bool *reached, int64_t id_count) {
    for (int64_t i = 0; i < tn_program_output_count(program) && !tn_error(); i++) {
        tn_variable output = tn_program_output(program, i);
        tn_tensor *example = example_of(examples, output);
        if (output.node >= id_count || !reached[output.node] ||
            (example && (tn_dim(example) == 0 || !tn_is_contiguous(example))))
            continue;
        tn_operand self = tn_operand_variable(&output);
        tn_program_replace_uses(program, output,
                                tn_program_add_call(program, tn_op_find("contiguous"), &self, 1, NULL));
    }
}

/* Backwards, so that each view's operand is still a variable that `reached` knows. */
static void replace_views(tn_program *handle, const struct reach *reach) {
    for (int32_t id = reach->program->last; id && !tn_error();) {
        const struct program_node *node = reach->program->nodes[id];
        const char *reshape = reshape_for(node);
        id = node->public.previous;
        if (reshape && reach->reached[arg_var(&node->public, 0).node])
            replace_call(handle, &node->public, tn_op_find(reshape), node->args, node->public.arg_count);
    }
}

bool allow_any_layout(tn_program *handle, const struct frame *examples,
                      bool (*may_change)(tn_program *program, const tn_node *node)) {
    const struct program *program = program_use(handle, "program_optimize");
    int64_t id_count = program ? program->id_count : 0;
    struct reach reach = {program, examples, program ? heap_zeroed((size_t)id_count, sizeof(bool)) : NULL, false};
    bool allowed = reach.reached && find_reach(handle, &reach, may_change);
    if (allowed) {
        restore_outputs(handle, examples, reach.reached, id_count);
        replace_views(handle, &reach);
    }
    free(reach.reached);
    return allowed && !tn_error();
}
