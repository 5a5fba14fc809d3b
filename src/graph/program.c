/* Making, copying and reading programs. */
#include "graph/program.h"
#include "core/caller.h"
#include "core/error.h"
#include "core/heap.h"
#include "nn/address_map.h"

static void program_destroy(struct object *object) {
    struct program *program = (struct program *)object;
    for (int64_t id = 1; id < program->id_count; id++)
        node_free(program->nodes[id]);
    for (int64_t i = 0; i < program->output_count; i++)
        free(program->outputs[i].name);
    names_free(&program->names);
    free(program->nodes);
    free(program->inputs);
    free(program->outputs);
    free(program);
}

tn_program *tn_program_new(void) {
    struct program *program = pending_error() ? NULL : heap_zeroed(1, sizeof *program);
    if (!program)
        return NULL;
    object_init(&program->object, KIND_PROGRAM, program_destroy);
    program->nodes = heap_zeroed(1, sizeof *program->nodes);
    program->id_count = program->id_capacity = 1;
    if (program->nodes)
        return handle_new(program);
    object_release(program);
    return NULL;
}

/* ---- Nodes ---- */

const tn_node *tn_program_node(tn_program *handle, int32_t id) {
    const struct program *program = program_get(handle, "program_node");
    if (!program || id == 0)
        return NULL;
    if (id > 0 && id < program->id_count && program->nodes[id])
        return &program->nodes[id]->public;
    tn_error_set(TN_ERROR_NOT_FOUND, "program_node: there is no node %d", id);
    return NULL;
}

const tn_node *tn_program_first(tn_program *handle) {
    const struct program *program = program_get(handle, "program_first");
    return program ? tn_program_node(handle, program->first) : NULL;
}

const tn_node *tn_program_last(tn_program *handle) {
    const struct program *program = program_get(handle, "program_last");
    return program ? tn_program_node(handle, program->last) : NULL;
}

tn_tensor *tn_program_tensor(tn_program *program, tn_variable var) {
    NAME_HANDLE_ERRORS();
    const struct program_node *node = (const struct program_node *)tn_program_node(program, var.node);
    return node && var.result == 0 ? handle_share(node->tensor) : NULL;
}

const tn_operand *tn_node_arg(const tn_node *node, const char *name) {
    if (!require_pointer(node, "node_arg", "node") || !require_pointer(name, "node_arg", "name"))
        return NULL;
    const struct op_entry *entry = ((const struct program_node *)node)->entry;
    for (int arg = 0; arg < node->arg_count; arg++)
        if (strcmp(entry->schema.parameters[arg].name, name) == 0)
            return &node->args[arg];
    tn_error_set(TN_ERROR_NOT_FOUND, "node_arg: %s has no argument `%s`", entry ? entry->schema.name : node->name,
                 name);
    return NULL;
}

void visit_vars(struct program_node *node, void (*visit)(tn_variable *var, void *data), void *data) {
    for (int run = 0; run < run_count(node); run++) {
        int64_t count;
        tn_variable *vars = run_vars(node, run, &count);
        for (int64_t i = 0; i < count; i++)
            if (vars[i].node)
                visit(&vars[i], data);
    }
}

/* ---- Inputs and outputs ---- */

static bool check_position(int64_t index, int64_t count, const char *caller) {
    if (index < 0 || index >= count)
        tn_error_set(TN_ERROR_INDEX, "%s: asked for number %lld of %lld", caller, (long long)index, (long long)count);
    return index >= 0 && index < count;
}

int64_t tn_program_input_count(tn_program *handle) {
    const struct program *program = program_get(handle, "program_input_count");
    return program ? program->input_count : -1;
}

const tn_node *tn_program_input(tn_program *handle, int64_t index) {
    const struct program *program = program_get(handle, "program_input");
    bool exists = program && check_position(index, program->input_count, "program_input");
    return exists ? &program->nodes[program->inputs[index]]->public : NULL;
}

tn_list *tn_program_example_inputs(tn_program *handle) {
    tn_scope scope = tn_scope_begin();
    const struct program *program = program_use(handle, "program_example_inputs");
    tn_list *inputs = tn_list_new();
    for (int64_t i = 0; program && i < program->input_count; i++) {
        const struct program_node *node = program->nodes[program->inputs[i]];
        tn_list_append_named(inputs, node->public.name,
                             tn_zeros(node->spec.shape, node->spec.dtype, node->spec.device));
    }
    return tn_scope_end_with(scope, pending_error() ? NULL : inputs);
}

int64_t tn_program_output_count(tn_program *handle) {
    const struct program *program = program_get(handle, "program_output_count");
    return program ? program->output_count : -1;
}

tn_variable tn_program_output(tn_program *handle, int64_t index) {
    const struct program *program = program_get(handle, "program_output");
    return program && check_position(index, program->output_count, "program_output") ? program->outputs[index].var
                                                                                     : (tn_variable){0, 0};
}

const char *tn_program_output_name(tn_program *handle, int64_t index) {
    const struct program *program = program_get(handle, "program_output_name");
    return program && check_position(index, program->output_count, "program_output_name") ? program->outputs[index].name
                                                                                          : NULL;
}

/* ---- Lists ---- */

static tn_list *state_of_kind(tn_program *handle, tn_node_kind kind, const char *caller) {
    const struct program *program = program_use(handle, caller);
    struct list *list = program ? list_new() : NULL;
    if (!list)
        return NULL;
    struct address_map seen = {0};
    FOR_EACH_NODE(node, program)
    if (node->public.kind == kind && address_map_set(&seen, node->tensor, node))
        list_append(list, node->public.name, node->tensor);
    address_map_free(&seen);
    if (!pending_error())
        return handle_new(list);
    object_release(list);
    return NULL;
}

tn_list *tn_program_parameters(tn_program *program) {
    return state_of_kind(program, TN_NODE_PARAMETER, "program_parameters");
}

tn_list *tn_program_buffers(tn_program *program) {
    return state_of_kind(program, TN_NODE_BUFFER, "program_buffers");
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const struct list_item *)a)->name, ((const struct list_item *)b)->name);
}

tn_list *tn_program_op_names(tn_program *handle) {
    tn_scope scope = tn_scope_begin();
    const struct program *program = program_use(handle, "program_op_names");
    tn_list *found = tn_list_new(), *sorted = tn_list_new();
    struct list *names = handle_use(found, KIND_LIST, "program_op_names");
    for (int64_t id = 1; names && id < program->id_count; id++) {
        const char *op =
            program->nodes[id] && program->nodes[id]->entry ? program->nodes[id]->entry->schema.name : NULL;
        char *name = op ? name_join(strstr(op, "::") ? "" : "aten::", op) : NULL;
        if (name)
            tn_list_set_named(found, name, NULL);
        free(name);
    }
    if (names && names->count > 0)
        qsort(names->items, (size_t)names->count, sizeof *names->items, compare_names);
    for (int64_t i = 0; names && i < names->count; i++)
        tn_list_append_named(sorted, names->items[i].name, NULL);
    return tn_scope_end_with(scope, pending_error() ? NULL : sorted);
}

/* ---- Copies ---- */

struct move {
    tn_device to;
    struct address_map moved; /* so that tied tensors stay tied */
};

static tn_tensor *moved_tensor(struct move *move, struct tensor *tensor) {
    tn_tensor *handle = handle_share(tensor), *moved = move ? address_map_get(&move->moved, tensor) : handle;
    if (moved || !move)
        return moved;
    if (tensor->is_number || tn_device_equal(tensor->array.device, move->to))
        return handle;
    moved = tn_to_device(tn_detach(handle), move->to);
    if (tn_requires_grad(handle))
        tn_requires_grad_(moved, true);
    if (moved)
        address_map_set(&move->moved, tensor, moved);
    return moved;
}

static void copy_call(tn_program *copy, const struct program_node *node, const struct move *move) {
    const tn_node *given = &node->public;
    tn_operand args[TN_MAX_ARGS];
    bool has_tensors = node->entry->schema.tensors | node->entry->schema.lists;
    for (int arg = 0; arg < given->arg_count; arg++) {
        args[arg] = given->args[arg];
        bool is_device = node->entry->schema.parameters[arg].type == ARG_DEVICE;
        if (move && is_device && (args[arg].value.kind == TN_VALUE_DEVICE || !has_tensors))
            args[arg].value = tn_value_device(move->to);
    }
    tn_node_options options = {sizeof options, given->name, given->into, .no_grad = given->no_grad,
                               .item_count = node->entry->schema.returns_list ? given->result_count : 0};
    tn_program_add_call(copy, given->op, args, given->arg_count, &options);
}

static tn_program *copy_program(const struct program *program, struct move *move) {
    tn_scope scope = tn_scope_begin();
    tn_program *handle = program ? tn_program_new() : NULL;
    struct program *copy = handle ? program_get(handle, "program_copy") : NULL;
    struct program_node **nodes = copy ? heap_zeroed((size_t)program->id_count, sizeof *nodes) : NULL;
    if (!nodes)
        return tn_scope_end_with(scope, (tn_program *)NULL);
    free(copy->nodes);
    copy->nodes = nodes;
    copy->id_count = copy->id_capacity = program->id_count;
    FOR_EACH_NODE(node, program) {
        tn_input_spec spec = node->spec;
        spec.device = move ? move->to : spec.device;
        copy->next_id = node->public.id;
        if (node->public.kind == TN_NODE_CALL)
            copy_call(handle, node, move);
        else if (node->public.kind == TN_NODE_INPUT)
            tn_program_add_input(handle, node->public.name, &spec);
        else
            tn_program_add_state(handle, node->public.kind, node->public.name, moved_tensor(move, node->tensor));
    }
    for (int64_t i = 0; i < program->output_count; i++)
        tn_program_add_output(handle, program->outputs[i].name, program->outputs[i].var);
    return tn_scope_end_with(scope, pending_error() ? NULL : handle);
}

tn_program *tn_program_copy(tn_program *program) {
    return copy_program(program_use(program, "program_copy"), NULL);
}

tn_program *tn_program_to(tn_program *program, tn_device device) {
    struct move move = {device, {0}};
    tn_program *moved = copy_program(program_use(program, "program_to"), &move);
    address_map_free(&move.moved);
    return moved;
}
