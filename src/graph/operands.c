/* The operands of a node: checking them against its op, and keeping copies. */
#include "graph/operands.h"
#include "core/heap.h"

bool check_var(const struct program *program, tn_variable var, int64_t position, const char *caller) {
    const struct program_node *node = var.node > 0 && var.node < program->id_count ? program->nodes[var.node] : NULL;
    if (!node || var.result < 0 || var.result >= node->public.result_count)
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: there is no result %d of a node %d", caller, var.result, var.node);
    else if (node->position >= position)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: node %d would be used before it is made", caller, var.node);
    return !pending_error();
}

static bool literal_fits(const struct parameter *parameter, tn_value_kind kind) {
    bool number = kind == TN_VALUE_BOOL || kind == TN_VALUE_INT || kind == TN_VALUE_FLOAT;
    switch (kind == TN_VALUE_NONE ? ARG_GENERATOR : parameter->type) {
    case ARG_TENSOR:
    case ARG_SCALAR:
    case ARG_FLOAT:
        return number;
    case ARG_LIST:
        return kind == TN_VALUE_LIST;
    case ARG_DIMS:
        return kind == TN_VALUE_DIMS || kind == TN_VALUE_INT;
    case ARG_FLOATS:
        return kind == TN_VALUE_DIMS || kind == TN_VALUE_FLOATS;
    case ARG_STRING:
        return kind == TN_VALUE_STRING;
    case ARG_DEVICE:
        return kind == TN_VALUE_DEVICE;
    case ARG_GENERATOR:
        return kind == TN_VALUE_NONE ? parameter->optional : kind == TN_VALUE_GENERATOR;
    default:
        return kind == TN_VALUE_BOOL || kind == TN_VALUE_INT;
    }
}

static bool vars_fit(const struct parameter *parameter, const tn_operand *operand) {
    enum arg_type type = parameter->type;
    if (!operand->vars || operand->count < 0)
        return false;
    if (operand->value.kind == TN_VALUE_LIST)
        return type == ARG_LIST;
    if (operand->value.kind == TN_VALUE_DIMS)
        return type == ARG_DIMS && operand->count == operand->value.as.dims->count;
    return operand->value.kind == TN_VALUE_TENSOR && operand->count == 1 && operand->vars[0].node &&
           (type == ARG_TENSOR || type == ARG_SCALAR || type == ARG_BOOL || type == ARG_INT || type == ARG_FLOAT ||
            type == ARG_DIMS);
}

/* Fills in a default, and writes None in the one way. */
static tn_operand canonical(const struct parameter *parameter, tn_operand operand) {
    if (operand.value.kind == TN_VALUE_DEFAULT)
        operand = tn_operand_value(parameter->fallback);
    tn_value_kind kind = operand.value.kind;
    bool points =
        kind == TN_VALUE_DIMS || kind == TN_VALUE_FLOATS || kind == TN_VALUE_STRING || kind == TN_VALUE_GENERATOR;
    bool absent = kind == TN_VALUE_INT && parameter->optional && parameter->type != ARG_TENSOR &&
                  parameter->type != ARG_SCALAR &&
                  operand.value.as.integer == (parameter->type == ARG_DTYPE ? TN_DTYPE_AUTO : TN_NONE);
    if (absent || kind == TN_VALUE_NONE || (points && !operand.value.as.dims) ||
        (kind == TN_VALUE_TENSOR &&
         (operand.count == 0 ? !operand.value.as.tensor : operand.vars && !operand.vars->node)))
        return tn_operand_value((tn_value){TN_VALUE_NONE, {0}});
    if (kind == TN_VALUE_LIST || (kind == TN_VALUE_TENSOR && operand.count > 0))
        operand.value.as.tensor = NULL;
    if (kind == TN_VALUE_INT && parameter->type == ARG_BOOL)
        operand.value = tn_value_bool(operand.value.as.integer != 0);
    else if (kind == TN_VALUE_INT && parameter->type == ARG_FLOAT)
        operand.value = tn_value_float((double)operand.value.as.integer);
    return operand;
}

static bool check_operand(const struct program *program, const struct program_node *node, int arg,
                          const tn_operand *operand) {
    const struct parameter *parameter = &node->entry->schema.parameters[arg];
    const char *op = node->entry->schema.name;
    tn_value_kind kind = operand->value.kind;
    if (kind == TN_VALUE_DIMS || kind == TN_VALUE_FLOATS)
        dims_check(&(tn_dims){.count = kind == TN_VALUE_DIMS ? operand->value.as.dims->count
                                                             : operand->value.as.floats->count},
                   op);
    if (kind == TN_VALUE_DEFAULT)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` is missing", op, parameter->name);
    else if (operand->count == 0 ? !literal_fits(parameter, kind) : !vars_fit(parameter, operand))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the operand for `%s` is not of its type", op, parameter->name);
    for (int64_t i = 0; i < operand->count && !pending_error(); i++)
        if (operand->vars[i].node || (kind == TN_VALUE_LIST && !parameter->optional_items))
            check_var(program, operand->vars[i], node->position, op);
    return !pending_error();
}

static void *copy_of(const void *bytes, size_t size) {
    void *copy = heap_alloc(size);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

bool operand_keep(const struct program *program, const struct program_node *node, int arg, tn_operand *operand,
                  struct operand_room *room) {
    *operand = canonical(&node->entry->schema.parameters[arg], *operand);
    *room = (struct operand_room){0};
    if (!check_operand(program, node, arg, operand))
        return false;
    tn_value *value = &operand->value;
    operand->vars = room->vars =
        operand->count > 0 ? copy_of(operand->vars, (size_t)operand->count * sizeof(tn_variable)) : NULL;
    if (value->kind == TN_VALUE_DIMS)
        value->as.dims = room->content = copy_of(value->as.dims, sizeof(tn_dims));
    else if (value->kind == TN_VALUE_FLOATS)
        value->as.floats = room->content = copy_of(value->as.floats, sizeof(tn_floats));
    else if (value->kind == TN_VALUE_STRING)
        value->as.string = room->content = heap_string(value->as.string);
    else if (value->kind == TN_VALUE_GENERATOR && handle_get(value->as.generator, KIND_GENERATOR, "program"))
        value->as.generator = room->generator = tn_keep(tn_ref(value->as.generator));
    return !pending_error();
}

void operand_release(struct operand_room *room) {
    free(room->vars);
    free(room->content);
    tn_free(room->generator);
}

static int compare_dims(const tn_operand *a, const tn_operand *b) {
    const tn_dims *x = a->value.as.dims, *y = b->value.as.dims;
    int order = compare_numbers(x->count, y->count);
    for (int64_t i = 0; !order && i < x->count; i++)
        order = compare_numbers(a->count && a->vars[i].node ? 0 : x->at[i], b->count && b->vars[i].node ? 0 : y->at[i]);
    return order;
}

int compare_literals(const tn_operand *a, const tn_operand *b) {
    const tn_value *x = &a->value, *y = &b->value;
    if (x->kind != y->kind || a->count != b->count)
        return x->kind != y->kind ? compare_numbers(x->kind, y->kind) : compare_numbers(a->count, b->count);
    switch (x->kind) {
    case TN_VALUE_NONE:
        return 0;
    case TN_VALUE_DIMS:
        return compare_dims(a, b);
    case TN_VALUE_FLOATS:
        return x->as.floats->count != y->as.floats->count
                   ? compare_numbers(x->as.floats->count, y->as.floats->count)
                   : memcmp((const char *)x->as.floats->at, (const char *)y->as.floats->at,
                            (size_t)x->as.floats->count * sizeof(double));
    case TN_VALUE_STRING:
        return strcmp(x->as.string, y->as.string);
    default:
        return compare_numbers(x->as.integer, y->as.integer);
    }
}
