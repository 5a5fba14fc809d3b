/* Running a program, one op after another. A value is freed once its last user has run. */
#include "core/error.h"
#include "core/heap.h"
#include "graph/program.h"

/* ---- One call ---- */

bool frame_begin(struct frame *frame, struct program *program) {
    *frame = (struct frame){program, program ? heap_zeroed((size_t)program->slot_count, sizeof *frame->values) : NULL};
    return frame->values != NULL;
}

void frame_end(struct frame *frame) {
    free(frame->values);
}

static tn_tensor *value_of(const struct frame *frame, tn_variable var) {
    return var.node ? frame->values[var_slot(frame->program, var)] : NULL;
}

static tn_value number_for(enum arg_type type, tn_tensor *tensor) {
    if (type == ARG_TENSOR)
        return tn_value_tensor(tensor);
    const struct tensor *number = tensor_use(tensor, "program_run");
    if (type != ARG_SCALAR && type != ARG_FLOAT)
        return tn_value_int(tn_item_int(tensor));
    if (!number || number->is_number)
        return tn_value_tensor(tensor);
    return dtype_is_inexact(number->array.dtype) ? tn_value_float(tn_item(tensor)) : tn_value_int(tn_item_int(tensor));
}

static tn_value bind_operand(const struct frame *frame, enum arg_type type, const tn_operand *operand, tn_dims *room) {
    if (operand->value.kind == TN_VALUE_LIST) {
        tn_list *list = tn_list_new();
        for (int64_t i = 0; i < operand->count; i++)
            tn_list_append(list, value_of(frame, operand->vars[i]));
        return tn_value_list(list);
    }
    if (operand->count == 0)
        return operand->value;
    if (operand->value.kind == TN_VALUE_TENSOR)
        return number_for(type, value_of(frame, operand->vars[0]));
    *room = *operand->value.as.dims;
    for (int64_t i = 0; i < operand->count; i++)
        if (operand->vars[i].node)
            room->at[i] = tn_item_int(value_of(frame, operand->vars[i]));
    return tn_value_dims(room);
}

bool frame_call(struct frame *frame, const struct program_node *node, bool writes) {
    const struct schema *schema = &node->entry->schema;
    tn_value args[TN_MAX_ARGS];
    tn_dims rooms[TN_MAX_ARGS];
    tn_tensor *outputs[TN_MAX_RESULTS];
    tn_scope scope = tn_scope_begin();
    if (node->public.no_grad)
        tn_no_grad();
    for (int arg = 0; arg < schema->arg_count; arg++)
        args[arg] = bind_operand(frame, schema->parameters[arg].type, &node->args[arg], &rooms[arg]);
    writes &= node->public.into != NULL;
    for (int i = 0; writes && i < schema->result_count; i++)
        outputs[i] = value_of(frame, node->into[i]);
    tn_op_call call;
    if (call_begin(&call, node->entry, args, schema->arg_count, writes ? outputs : NULL) &&
        tn_call_next(&call) == TN_OK && call_result_count(&call) != node->public.result_count)
        tn_call_fail(&call, TN_ERROR_SHAPE, "gave %lld items, but the program expects %d",
                     (long long)call_result_count(&call), node->public.result_count);
    call_end(&call);
    tn_scope_end(scope);
    for (int i = 0; i < node->public.result_count && !pending_error(); i++)
        frame->values[node->first_slot + i] = handle_share(*call_result(&call, i));
    call_drop_results(&call);
    return !pending_error();
}

bool frame_try_call(struct frame *frame, const struct program_node *node, bool writes) {
    tn_saved_error outer;
    error_probe_begin(&outer);
    frame_call(frame, node, writes);
    return error_probe_passed(&outer);
}

/* ---- Inputs ---- */

struct symbol {
    int64_t id, size;
    const char *input;
};

static void check_sizes(const struct program_node *node, tn_dims shape, struct symbol *symbols, int64_t *symbol_count) {
    const tn_input_spec *spec = &node->spec;
    const char *name = node->public.name;
    if (shape.count != spec->shape.count || (!spec->ranges && !tn_dims_equal(shape, spec->shape)))
        tn_error_set(TN_ERROR_SHAPE, "program_run: input `%s` must have a shape %s %s, but has %s", name,
                     spec->ranges ? "like" : "of", tn_dims_text(spec->shape).text, tn_dims_text(shape).text);
    for (int d = 0; spec->ranges && d < shape.count && !pending_error(); d++) {
        tn_size_range range = spec->ranges[d];
        if (shape.at[d] < range.least || shape.at[d] > range.most)
            tn_error_set(TN_ERROR_SHAPE,
                         "program_run: dimension %d of input `%s` must be from %lld to %lld, but is %lld", d, name,
                         (long long)range.least, (long long)range.most, (long long)shape.at[d]);
        int64_t at = 0;
        while (at < *symbol_count && symbols[at].id != range.symbol)
            at++;
        if (range.symbol && at == *symbol_count)
            symbols[(*symbol_count)++] = (struct symbol){range.symbol, shape.at[d], name};
        else if (range.symbol && symbols[at].size != shape.at[d])
            tn_error_set(TN_ERROR_SHAPE,
                         "program_run: dimension %d of input `%s` must be %lld, as in `%s`, but is %lld", d, name,
                         (long long)symbols[at].size, symbols[at].input, (long long)shape.at[d]);
    }
}

static bool all_named(const struct list *list) {
    for (int64_t i = 0; i < list->count; i++)
        if (!list->items[i].name)
            return false;
    return true;
}

/* The inputs in the program's order, once they are checked against its signature. */
static tn_list *checked_inputs(const struct program *program, tn_list *inputs) {
    const struct list *given = handle_use(inputs, KIND_LIST, "program_run");
    if (given && given->count != program->input_count)
        tn_error_set(TN_ERROR_ARGUMENT, "program_run: takes %lld input%s, but got %lld",
                     (long long)program->input_count, program->input_count == 1 ? "" : "s", (long long)given->count);
    if (!given || pending_error())
        return NULL;
    tn_list *ordered = tn_list_new();
    struct symbol *symbols = heap_alloc((size_t)given->count * TN_MAX_DIMS * sizeof *symbols);
    bool by_name = all_named(given);
    for (int64_t i = 0, symbol_count = 0; symbols && i < given->count && !pending_error(); i++) {
        const struct program_node *node = program->nodes[program->inputs[i]];
        int64_t at = by_name ? tn_list_index(inputs, node->public.name) : i;
        struct tensor *input = at < 0 ? NULL : given->items[at].tensor;
        if (at < 0)
            tn_error_set(
                TN_ERROR_NOT_FOUND,
                "program_run: input `%s` is missing; inputs that all have names are taken by name, and not in order",
                node->public.name);
        else if (!input)
            tn_error_set(TN_ERROR_NOT_FOUND, "program_run: input `%s` is missing", node->public.name);
        else if (input->array.dtype != node->spec.dtype)
            tn_error_set(TN_ERROR_DTYPE, "program_run: input `%s` must be %s, but is %s", node->public.name,
                         tn_dtype_name(node->spec.dtype), tn_dtype_name(input->array.dtype));
        else if (!input->is_number && !tn_device_equal(input->array.device, node->spec.device))
            tn_error_set(TN_ERROR_DEVICE, "program_run: input `%s` must be on %s, but is on %s", node->public.name,
                         tn_device_text(node->spec.device).text, tn_device_text(input->array.device).text);
        else
            check_sizes(node, tn_array_shape(&input->array), symbols, &symbol_count);
        tn_list_append(ordered, handle_share(input));
    }
    free(symbols);
    return pending_error() ? NULL : ordered;
}

tn_list *conform_inputs(tn_list *inputs, int64_t *versions) {
    tn_list *conformed = tn_list_copy(inputs);
    for (int64_t i = 0; conformed && i < tn_list_size(conformed); i++) {
        tn_tensor *input = tn_list_get(conformed, i);
        versions[i] = -1;
        if (!input || (tn_is_contiguous(input) && tn_storage_offset(input) == 0))
            continue;
        tn_tensor *copy = tn_clone_with(input, TN_CONTIGUOUS_FORMAT);
        versions[i] = tn_tensor_version(copy);
        tn_list_set(conformed, i, copy);
    }
    return conformed;
}

void return_inputs(tn_list *inputs, tn_list *conformed, const int64_t *versions) {
    for (int64_t i = 0; !pending_error() && i < tn_list_size(inputs); i++) {
        if (versions[i] < 0 || tn_tensor_version(tn_list_get(conformed, i)) == versions[i])
            continue;
        tn_tensor *input = tn_list_get(inputs, i);
        /* A leaf can have been written only out of the tape's sight. */
        tn_copy_(tn_requires_grad(input) && tn_is_leaf(input) ? tn_detach(input) : input, tn_list_get(conformed, i));
    }
}

/* ---- The whole program ---- */

struct run {
    struct frame frame;
    int64_t *waiting; /* by id: the uses that are yet to come */
};

static void free_results(const struct run *run, const struct program_node *node) {
    for (int i = 0; i < node->public.result_count; i++)
        tn_free(run->frame.values[node->first_slot + i]);
}

static void finish_use(tn_variable *var, void *data) {
    const struct run *run = data;
    if (--run->waiting[var->node] == 0)
        free_results(run, run->frame.program->nodes[var->node]);
}

tn_tensor *state_value(const struct program_node *node, tn_module *module) {
    if (!module || node->public.kind == TN_NODE_CONSTANT)
        return handle_share(node->tensor);
    bool is_parameter = node->public.kind == TN_NODE_PARAMETER && dtype_is_inexact(node->tensor->array.dtype);
    return (is_parameter ? tn_module_get_parameter : tn_module_get_buffer)(module, node->public.name);
}

static void show_results(const struct frame *frame, const struct program_node *node, tn_node_visitor visit,
                         void *data) {
    tn_scope scope = tn_scope_begin();
    tn_list *results = tn_list_from(frame->values + node->first_slot, node->public.result_count);
    if (results)
        visit(&node->public, results, data);
    for (int32_t i = 0; i < node->public.result_count && !pending_error(); i++)
        if (frame->values[node->first_slot + i])
            tn_assign(frame->values[node->first_slot + i], tn_list_get(results, i));
    tn_scope_end(scope);
}

static tn_list *run_nodes(struct run *run, tn_list *inputs, tn_module *module, tn_node_visitor visit, void *data) {
    const struct program *program = run->frame.program;
    int64_t next_input = 0;
    FOR_EACH_NODE(node, program) {
        if (node->entry)
            frame_call(&run->frame, node, true);
        else
            run->frame.values[node->first_slot] =
                node->tensor ? state_value(node, module) : tn_list_get(inputs, next_input++);
        if (visit && !pending_error())
            show_results(&run->frame, node, visit, data);
        if (pending_error())
            return NULL;
        visit_vars(node, finish_use, run);
        run->waiting[node->public.id] = node->user_count;
        if (node->user_count == 0)
            free_results(run, node);
    }
    tn_list *outputs = tn_list_new();
    for (int64_t i = 0; i < program->output_count; i++)
        tn_list_append_named(outputs, program->outputs[i].name, value_of(&run->frame, program->outputs[i].var));
    return outputs;
}

tn_list *program_run(struct program *program, tn_list *given, tn_module *module, tn_node_visitor visit, void *data) {
    tn_scope scope = tn_scope_begin();
    struct run run = {0};
    tn_list *inputs = handle_share(program) ? checked_inputs(program, given) : NULL, *outputs = NULL;
    if (inputs && frame_begin(&run.frame, program))
        run.waiting = heap_zeroed((size_t)(program->id_count + program->input_count), sizeof *run.waiting);
    if (run.waiting) {
        int64_t *versions = run.waiting + program->id_count;
        tn_list *conformed = conform_inputs(inputs, versions);
        outputs = run_nodes(&run, conformed, module, visit, data);
        return_inputs(inputs, conformed, versions);
    }
    frame_end(&run.frame);
    free(run.waiting);
    return tn_scope_end_with(scope, pending_error() ? NULL : outputs);
}

tn_list *tn_program_run_with(tn_program *program, tn_list *inputs, tn_node_visitor visit, void *data) {
    return program_run(program_use(program, "program_run"), inputs, NULL, visit, data);
}

tn_list *tn_program_run(tn_program *program, tn_list *inputs) {
    return tn_program_run_with(program, inputs, NULL, NULL);
}
