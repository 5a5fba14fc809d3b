/* Replacing the parts of a program that match a pattern. A match starts at a node that is like the pattern's last, and
   follows operands back from there, so it needs no search. */
#include "core/heap.h"
#include "graph/passes.h"
#include "graph/program.h"

#define CALLER "program_rewrite"

struct match {
    tn_program *handle;
    struct program *program, *pattern;
    const struct writes *writes;
    tn_variable
        *found; /* by the pattern's ids: for a call its twin's first result, and for an input what it stands for */
};

static bool same_constant(const struct program_node *a, const struct program_node *b) {
    return b->public.kind == TN_NODE_CONSTANT && array_same_kind(&a->tensor->array, &b->tensor->array) &&
           tn_equal(handle_share(a->tensor), handle_share(b->tensor));
}

static bool match_var(const struct match *match, tn_variable wanted, tn_variable given) {
    if (!wanted.node || !given.node)
        return !wanted.node && !given.node;
    const struct program_node *source = match->pattern->nodes[wanted.node];
    if (is_written(match->writes, given) || (source->entry && wanted.result != given.result))
        return false;
    if (source->tensor)
        return same_constant(source, match->program->nodes[given.node]);
    tn_variable *found = &match->found[wanted.node];
    given.result = source->entry ? 0 : given.result;
    if (!found->node)
        *found = given;
    return same_var(*found, given);
}

static bool match_call(const struct match *match, const struct program_node *wanted) {
    const struct program_node *given = match->program->nodes[match->found[wanted->public.id].node];
    if (!given || given->entry != wanted->entry || has_effects(given) ||
        given->public.result_count != wanted->public.result_count)
        return false;
    for (int arg = 0; arg < wanted->public.arg_count; arg++) {
        if (compare_literals(&wanted->args[arg], &given->args[arg]) != 0)
            return false;
        for (int64_t i = 0; i < wanted->args[arg].count; i++)
            if (!match_var(match, wanted->args[arg].vars[i], given->args[arg].vars[i]))
                return false;
    }
    return true;
}

/* A node inside the match has as many uses as its twin only if the match holds them all. */
static bool matches_at(const struct match *match, const struct program_node *last) {
    const struct program *pattern = match->pattern;
    tn_variable output = pattern->outputs[0].var;
    memset(match->found, 0, (size_t)pattern->id_count * sizeof *match->found);
    if (last->entry != pattern->nodes[output.node]->entry || output.result >= last->public.result_count ||
        !match_var(match, output, (tn_variable){last->public.id, output.result}))
        return false;
    for (const struct program_node *node = pattern->nodes[output.node]; node && node->entry;
         node = pattern->nodes[node->public.previous]) {
        if (!match_call(match, node))
            return false;
        const struct program_node *twin = match->program->nodes[match->found[node->public.id].node];
        if (twin->public.no_grad != last->public.no_grad || (twin != last && twin->user_count != node->user_count))
            return false;
    }
    return true;
}

/* ---- Replacing ---- */

static tn_variable translate(const struct program *from, const tn_variable *made, tn_variable var) {
    return var.node && from->nodes[var.node]->entry ? (tn_variable){made[var.node].node, var.result} : made[var.node];
}

static tn_variable insert_call(tn_program *program, const struct program *from, const struct program_node *node,
                               const tn_variable *made, const tn_node *last) {
    int64_t total = 0;
    for (int arg = 0; arg < node->public.arg_count; arg++)
        total += node->args[arg].count;
    tn_variable *vars = heap_alloc((size_t)total * sizeof *vars), *next = vars, into[TN_MAX_RESULTS];
    tn_operand args[TN_MAX_ARGS];
    for (int arg = 0; vars && arg < node->public.arg_count; arg++) {
        args[arg] = (tn_operand){node->args[arg].value, next, node->args[arg].count};
        for (int64_t i = 0; i < args[arg].count; i++)
            *next++ = translate(from, made, node->args[arg].vars[i]);
    }
    for (int i = 0; node->public.into && i < node->public.result_count; i++)
        into[i] = translate(from, made, node->into[i]);
    tn_node_options options = {sizeof options,
                               last->name,
                               node->public.into ? into : NULL,
                               last->id,
                               .item_count = node->entry->schema.returns_list ? node->public.result_count : 0,
                               .no_grad = last->no_grad || node->public.no_grad};
    tn_variable result = tn_program_add_call(program, node->public.op, args, node->public.arg_count, &options);
    free(vars);
    return result;
}

/* `made` has what stands for each of the replacement's nodes. Its state is added for the first match, and then stays.
 */
static void replace(const struct match *match, const struct program *replacement, const tn_variable *inputs,
                    tn_variable *made, const tn_node *last) {
    FOR_EACH_NODE(node, replacement) {
        tn_variable *twin = &made[node->public.id];
        if (node->entry)
            *twin = insert_call(match->handle, replacement, node, made, last);
        else if (!node->tensor)
            *twin = *inputs++;
        else if (!twin->node)
            *twin = tn_program_add_state(match->handle, node->public.kind, NULL, handle_share(node->tensor));
    }
    tn_program_replace_uses(match->handle, (tn_variable){last->id, match->pattern->outputs[0].var.result},
                            translate(replacement, made, replacement->outputs[0].var));
    const struct program *pattern = match->pattern;
    for (const struct program_node *node = pattern->nodes[pattern->last]; node && node->entry;
         node = pattern->nodes[node->public.previous]) {
        const struct program_node *twin = match->program->nodes[match->found[node->public.id].node];
        if (twin && twin->user_count == 0)
            tn_program_remove(match->handle, twin->public.id);
    }
}

static bool check_pair(const struct program *pattern, const struct program *replacement) {
    if (pattern->output_count != 1 || replacement->output_count != 1 || !replacement->outputs[0].var.node)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the pattern and the replacement must have one output each");
    else if (pattern->input_count != replacement->input_count)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the pattern has %lld inputs, but the replacement has %lld",
                     (long long)pattern->input_count, (long long)replacement->input_count);
    else if (!pattern->last || pattern->outputs[0].var.node != pattern->last || !pattern->nodes[pattern->last]->entry)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the pattern's output must be the result of a call");
    FOR_EACH_NODE(node, pattern)
    if (node->user_count == 0 || has_effects(node))
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the pattern must use all its inputs, and write nothing");
    return !pending_error();
}

static int64_t rewrite_all(struct match *match, const struct program *replacement, tn_match_filter filter, void *data) {
    const struct program *pattern = match->pattern;
    tn_variable *inputs = match->found + pattern->id_count, *made = inputs + pattern->input_count;
    int64_t count = 0;
    for (int32_t id = match->program->first; id && !pending_error();) {
        const struct program_node *node = match->program->nodes[id];
        id = node->public.next;
        tn_scope scope = tn_scope_begin();
        bool matches = matches_at(match, node);
        for (int64_t i = 0; i < pattern->input_count; i++)
            inputs[i] = match->found[pattern->inputs[i]];
        if (matches && (!filter || filter(match->handle, inputs, &node->public, data)) && !pending_error()) {
            replace(match, replacement, inputs, made, &node->public);
            count++;
        }
        tn_scope_end(scope);
    }
    return count;
}

int64_t tn_program_rewrite(tn_program *program, tn_program *given_pattern, tn_program *given_replacement,
                           tn_match_filter filter, void *data) {
    if (!program_use(program, CALLER) || !program_use(given_pattern, CALLER) || !program_use(given_replacement, CALLER))
        return -1;
    tn_scope scope = tn_scope_begin();
    tn_program *pattern = tn_program_copy(given_pattern);
    const struct program *replacement = program_use(tn_program_copy(given_replacement), CALLER);
    tn_program_prune(pattern);
    struct writes *writes = find_writes(program);
    struct match match = {program, program_use(program, CALLER), program_use(pattern, CALLER), writes, NULL};
    if (match.program && match.pattern && replacement && check_pair(match.pattern, replacement))
        match.found =
            heap_zeroed((size_t)(match.pattern->id_count + match.pattern->input_count + replacement->id_count),
                        sizeof *match.found);
    int64_t count = match.found ? rewrite_all(&match, replacement, filter, data) : -1;
    free(match.found);
    writes_free(writes);
    tn_scope_end(scope);
    return pending_error() ? -1 : count;
}
