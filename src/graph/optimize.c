/* tn_program_optimize, and its passes that know no particular op. */
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"
#include "graph/passes.h"
#include "graph/program.h"
#include "nn/address_map.h"

#include <search.h>

#define CALLER "program_optimize"

struct check {
    const struct program *program;
    const struct writes *writes;
    bool written, constant;
};

static void check_operand(tn_variable *var, void *data) {
    struct check *check = data;
    check->written |= is_written(check->writes, *var);
    check->constant &= check->program->nodes[var->node]->public.kind == TN_NODE_CONSTANT;
}

/* Whether a call gives the same whenever it is made, and its results stay so. An output has to be a tensor of its own.
 */
static bool is_pure(const struct program *program, const struct writes *writes, struct program_node *node,
                    bool *constant) {
    /* ATen's ops with no results only check their arguments, and once is enough. */
    if (!node->entry || node->public.into || written_args(node) || is_random(node) ||
        (has_effects(node) && !is_aten_call(node)))
        return false;
    struct check check = {program, writes, false, true};
    visit_vars(node, check_operand, &check);
    for (int32_t i = 0; i < node->public.result_count; i++) {
        tn_variable result = {node->public.id, i};
        check.written |= is_written(writes, result) || is_returned(writes, result);
    }
    *constant = check.constant;
    return !check.written;
}

/* ---- Constants ---- */

bool freeze_state(tn_program *handle) {
    const struct program *program = program_use(handle, CALLER);
    struct writes *writes = find_writes(handle);
    struct address_map frozen = {0};
    for (int32_t id = writes ? program->first : 0; id && !pending_error(); id = program->nodes[id]->public.next) {
        struct program_node *node = program->nodes[id];
        if (!node->tensor || is_written(writes, (tn_variable){id, 0}))
            continue;
        const struct program_node *tied = address_map_get(&frozen, node->tensor);
        struct tensor *alias = tied ? object_retain(tied->tensor) : tensor_alias(node->tensor);
        if (!alias)
            break;
        if (!tied)
            address_map_set(&frozen, node->tensor, node);
        object_release(node->tensor);
        node->tensor = alias;
        node->public.kind = TN_NODE_CONSTANT;
    }
    address_map_free(&frozen);
    writes_free(writes);
    return !pending_error();
}

static void load_constant(tn_variable *var, void *data) {
    const struct frame *frame = data;
    frame->values[var_slot(frame->program, *var)] = handle_share(frame->program->nodes[var->node]->tensor);
}

struct sweep {
    int32_t ids[TN_MAX_ARGS];
    int count;
};

static void note_source(tn_variable *var, void *data) {
    struct sweep *sweep = data;
    if (sweep->count < TN_MAX_ARGS)
        sweep->ids[sweep->count++] = var->node;
}

/* Constants that only this call used go at once, so that a chain of them does not pile up. */
static void replace_by_constants(tn_program *handle, const struct frame *frame, struct program_node *node) {
    for (int32_t i = 0; i < node->public.result_count; i++)
        tn_program_replace_uses(
            handle, (tn_variable){node->public.id, i},
            tn_program_add_state(handle, TN_NODE_CONSTANT, NULL, frame->values[node->first_slot + i]));
    struct sweep sweep = {{0}, 0};
    visit_vars(node, note_source, &sweep);
    tn_program_remove(handle, node->public.id);
    for (int i = 0; i < sweep.count; i++) {
        const struct program_node *source = frame->program->nodes[sweep.ids[i]];
        if (source && source->user_count == 0)
            tn_program_remove(handle, sweep.ids[i]);
    }
}

bool fold_constants(tn_program *handle) {
    struct program *program = program_use(handle, CALLER);
    struct writes *writes = find_writes(handle);
    /* Each result may come to need a second slot, as a constant. */
    struct frame frame = {program, writes ? heap_zeroed(2 * (size_t)program->slot_count, sizeof *frame.values) : NULL};
    for (int32_t id = frame.values ? program->first : 0; id && !pending_error();) {
        struct program_node *node = program->nodes[id];
        bool constant;
        id = node->public.next;
        if (!is_pure(program, writes, node, &constant) || !constant)
            continue;
        tn_scope scope = tn_scope_begin();
        tn_no_grad();
        visit_vars(node, load_constant, &frame);
        /* An op that fails here is left to fail when the program runs. */
        if (frame_try_call(&frame, node, false))
            replace_by_constants(handle, &frame, node);
        tn_scope_end(scope);
    }
    frame_end(&frame);
    writes_free(writes);
    return !pending_error();
}

/* ---- Repeated nodes ---- */

static int compare_calls(const void *left, const void *right) {
    const struct program_node *a = left, *b = right;
    int order = compare_numbers((intptr_t)a->entry, (intptr_t)b->entry);
    order = order ? order : compare_numbers(a->public.no_grad, b->public.no_grad);
    order = order ? order : compare_numbers(a->public.result_count, b->public.result_count);
    for (int arg = 0; !order && arg < a->public.arg_count; arg++) {
        order = compare_literals(&a->args[arg], &b->args[arg]);
        if (!order && a->args[arg].count > 0)
            order = memcmp(a->args[arg].vars, b->args[arg].vars, (size_t)a->args[arg].count * sizeof(tn_variable));
    }
    return order;
}

static void keep_node(void *node) {
    (void)node;
}

bool merge_repeated_nodes(tn_program *handle) {
    const struct program *program = program_use(handle, CALLER);
    struct writes *writes = find_writes(handle);
    void *tree = NULL;
    for (int32_t id = writes ? program->first : 0; id && !pending_error();) {
        struct program_node *node = program->nodes[id];
        bool constant;
        id = node->public.next;
        if (!is_pure(program, writes, node, &constant))
            continue;
        const struct program_node *const *first = tsearch(node, &tree, compare_calls);
        if (!first)
            tn_error_set(TN_ERROR_MEMORY, CALLER ": out of memory");
        if (!first || *first == node)
            continue;
        for (int32_t i = 0; i < node->public.result_count; i++)
            tn_program_replace_uses(handle, (tn_variable){node->public.id, i}, (tn_variable){(*first)->public.id, i});
        tn_program_remove(handle, node->public.id);
    }
    tdestroy(tree, keep_node);
    writes_free(writes);
    return !pending_error();
}

/* ---- All of them ---- */

static const tn_program_optimize_options default_options = {sizeof default_options, true, true, true, {0}};

void tn_program_optimize_options_init(tn_program_optimize_options *options, size_t size) {
    options_write(options, size, &default_options, sizeof default_options);
}

tn_program *tn_program_optimize(tn_program *given, const tn_program_optimize_options *given_options) {
    tn_program_optimize_options options = default_options;
    if (!program_use(given, CALLER) || !options_read(&options, sizeof options, given_options, CALLER))
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_no_autocast();
    tn_program *program = tn_program_copy(given);
    if (remove_writes(program) && merge_repeated_nodes(program) && options.freeze && freeze_state(program))
        fold_constants(program);
    if (options.freeze && options.pack)
        pack_quantized_weights(program);
    tn_program_prune(program);
    if (options.freeze && options.fuse && fold_batch_norms(program) && fuse_attention(program))
        fuse_products(program);
    if (options.freeze && options.pack)
        pack_products(program);
    return tn_scope_end_with(scope, pending_error() ? NULL : program);
}
