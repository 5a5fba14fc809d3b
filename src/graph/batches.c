/* A capture fixes every size. Comparing it with a second one, of twice the batch, shows which literals follow the batch
   size, and whether anything else does. */
#include "graph/batches.h"
#include "core/error.h"
#include "graph/nodes.h"

/* ---- Comparing ---- */

/* The integers of a literal int or int[]; or none. */
static tn_dims integers_of(const tn_operand *operand) {
    if (operand->count == 0 && operand->value.kind == TN_VALUE_DIMS)
        return *operand->value.as.dims;
    return operand->value.kind == TN_VALUE_INT ? TN_DIMS(operand->value.as.integer) : TN_NO_DIMS;
}

static bool operands_agree(const tn_operand *one, const tn_operand *two, int64_t batch) {
    if (compare_literals(one, two) == 0)
        return one->count == 0 || memcmp(one->vars, two->vars, (size_t)one->count * sizeof *one->vars) == 0;
    tn_dims small = integers_of(one), large = integers_of(two);
    bool agree = one->value.kind == two->value.kind && small.count == large.count && small.count > 0;
    for (int i = 0; agree && i < small.count; i++)
        agree = small.at[i] == large.at[i] ||
                (small.at[i] % batch == 0 && large.at[i] % 2 == 0 && large.at[i] / 2 == small.at[i]);
    return agree;
}

static bool nodes_agree(const struct program_node *one, const struct program_node *two, int64_t batch) {
    if (!one || !two)
        return one == two;
    const tn_node *a = &one->public, *b = &two->public;
    if (a->kind != b->kind || a->op != b->op || a->next != b->next || a->result_count != b->result_count ||
        !a->into != !b->into || (a->into && memcmp(a->into, b->into, (size_t)a->result_count * sizeof *a->into) != 0))
        return false;
    if (one->tensor != two->tensor &&
        (a->kind != TN_NODE_CONSTANT || !tn_equal(handle_share(one->tensor), handle_share(two->tensor))))
        return false;
    for (int arg = 0; arg < a->arg_count; arg++)
        if (!operands_agree(&a->args[arg], &b->args[arg], batch))
            return false;
    return true;
}

static bool programs_agree(const struct program *one, const struct program *two, int64_t batch) {
    bool agree = one && two && one->id_count == two->id_count && one->output_count == two->output_count;
    for (int64_t id = 1; agree && id < one->id_count; id++)
        agree = nodes_agree(one->nodes[id], two->nodes[id], batch);
    for (int64_t i = 0; agree && i < one->output_count; i++)
        agree = same_var(one->outputs[i].var, two->outputs[i].var);
    return agree;
}

/* ---- Freeing the batch size ---- */

static bool is_batched(tn_dims shape, int64_t batch) {
    return shape.count > 0 && shape.at[0] == batch;
}

static void free_inputs(tn_program *program, int64_t batch) {
    for (int64_t i = 0; i < tn_program_input_count(program); i++) {
        tn_input_spec spec = *tn_program_input(program, i)->input;
        tn_size_range ranges[TN_MAX_DIMS] = {{1, INT64_MAX, 1}};
        for (int d = 1; d < spec.shape.count; d++)
            ranges[d] = (tn_size_range){spec.shape.at[d], spec.shape.at[d], 0};
        spec.ranges = ranges;
        if (is_batched(spec.shape, batch))
            tn_program_set_input(program, i, &spec);
    }
}

static void free_operand(tn_program *program, const tn_node *node, int arg, const tn_operand *doubled, int64_t batch) {
    tn_dims small = integers_of(&node->args[arg]), large = integers_of(doubled);
    struct site site = {program, node->id, node->name, false};
    tn_variable vars[TN_MAX_DIMS] = {{0, 0}};
    if (tn_dims_equal(small, large))
        return;
    tn_variable size =
        ADD_CALL(site, "sym_size.int", VARIABLE(result_of(tn_program_input(program, 0)->id)), LITERAL(int, 0));
    for (int i = 0; i < small.count; i++)
        if (small.at[i] != large.at[i])
            vars[i] = small.at[i] == batch
                          ? size
                          : ADD_CALL(site, "mul.Tensor", VARIABLE(size), LITERAL(int, small.at[i] / batch));
    tn_operand sizes = {tn_value_dims(&small), vars, small.count};
    tn_program_set_arg(program, node->id, arg,
                       doubled->value.kind == TN_VALUE_DIMS ? sizes : tn_operand_variable(vars));
}

/* ---- Capturing ---- */

/* A module that takes only the one size gives NULL, with no error. */
static tn_program *capture_doubled(tn_module *module, tn_list *inputs, int64_t batch) {
    tn_saved_error outer;
    error_probe_begin(&outer);
    tn_list *doubled = tn_list_copy(inputs);
    for (int64_t i = 0; i < tn_list_size(inputs) && !pending_error(); i++) {
        tn_tensor *input = tn_list_get(inputs, i);
        if (is_batched(tn_shape(input), batch))
            tn_list_set(doubled, i, tn_cat(TN_LIST(input, input), 0));
    }
    tn_program *program = tn_program_capture_module(module, doubled);
    error_probe_passed(&outer);
    return program;
}

static void free_batch_size(tn_program *program, tn_module *module, tn_list *inputs, const char *caller) {
    tn_dims first = program && tn_list_size(inputs) > 0 ? tn_shape(tn_list_get(inputs, 0)) : TN_NO_DIMS;
    int64_t batch = first.count > 0 ? first.at[0] : 0;
    tn_program *second = batch > 0 ? capture_doubled(module, inputs, batch) : NULL;
    const struct program *doubled = second ? program_use(second, caller) : NULL;
    if (!doubled || !programs_agree(program_use(program, caller), doubled, batch))
        return;
    free_inputs(program, batch);
    FOR_EACH_NODE(node, doubled)
    for (int arg = 0; arg < node->public.arg_count && !pending_error(); arg++)
        free_operand(program, tn_program_node(program, node->public.id), arg, &node->args[arg], batch);
}

/* Also after a failure. Only those that were written are touched. */
static void restore_buffers(tn_list *buffers, tn_list *values) {
    tn_saved_error pending;
    tn_error_take(&pending);
    tn_no_grad();
    for (int64_t i = 0; values && i < tn_list_size(values); i++)
        if (!tn_equal(tn_list_get(buffers, i), tn_list_get(values, i)))
            tn_copy_(tn_list_get(buffers, i), tn_list_get(values, i));
    tn_error_restore(&pending);
}

tn_program *capture_for_any_batch(tn_module *module, tn_list *inputs, const char *caller) {
    if (!handle_use(module, KIND_MODULE, caller) || !handle_use(inputs, KIND_LIST, caller))
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_list *buffers = tn_module_buffers(module), *values = tn_list_clone(buffers);
    tn_program *program = tn_program_capture_module(module, inputs);
    free_batch_size(program, module, inputs, caller);
    restore_buffers(buffers, values);
    return tn_scope_end_with(scope, pending_error() ? NULL : program);
}

tn_program *tn_program_capture_batched(tn_module *module, tn_list *inputs) {
    const char *caller = "program_capture_batched";
    tn_scope scope = tn_scope_begin();
    tn_program *program = capture_for_any_batch(module, inputs, caller);
    tn_dims first = program && tn_list_size(inputs) > 0 ? tn_shape(tn_list_get(inputs, 0)) : TN_NO_DIMS;
    if (first.count < 1 || first.at[0] == 0)
        tn_error_set(TN_ERROR_SHAPE, "%s: the first input must have a batch of at least 1 in dimension 0", caller);
    else if (!tn_program_input(program, 0)->input->ranges)
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "%s: %s depends on its batch size: on twice the batch it fails, or more than its sizes change",
                     caller, tn_module_type(module));
    return tn_scope_end_with(scope, pending_error() ? NULL : program);
}
