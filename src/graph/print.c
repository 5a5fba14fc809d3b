/* A program as text. Names and strings are written as JSON strings, so each node stays on its line. */
#include "core/error.h"
#include "graph/program.h"

#include <jansson.h>

static void print_text(FILE *file, const char *text) {
    json_t *string = json_string(text);
    if (!string)
        fputs("(not UTF-8)", file);
    else
        json_dumpf(string, file, JSON_ENCODE_ANY);
    json_decref(string);
}

static void print_var(FILE *file, const struct program *program, tn_variable var) {
    if (!var.node)
        fputs("None", file);
    else if (program->nodes[var.node]->public.result_count == 1)
        fprintf(file, "%%%d", var.node);
    else
        fprintf(file, "%%%d.%d", var.node, var.result);
}

static void print_real(FILE *file, double real) {
    json_t *number = json_real(real);
    if (number)
        json_dumpf(number, file, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    else
        fputs(real != real ? "nan" : real > 0 ? "inf" : "-inf", file);
    json_decref(number);
}

static void print_items(FILE *file, const struct program *program, const tn_operand *operand) {
    const tn_value *value = &operand->value;
    int64_t count = value->kind == TN_VALUE_LIST   ? operand->count
                    : value->kind == TN_VALUE_DIMS ? value->as.dims->count
                                                   : value->as.floats->count;
    fputc('[', file);
    for (int64_t i = 0; i < count; i++) {
        fputs(i > 0 ? ", " : "", file);
        if (value->kind == TN_VALUE_LIST || (operand->count > 0 && operand->vars[i].node))
            print_var(file, program, operand->vars[i]);
        else if (value->kind == TN_VALUE_DIMS)
            fprintf(file, "%lld", (long long)value->as.dims->at[i]);
        else
            print_real(file, value->as.floats->at[i]);
    }
    fputc(']', file);
}

static void print_operand(FILE *file, const struct program *program, enum arg_type type, const tn_operand *operand) {
    const tn_value *value = &operand->value;
    if (value->kind == TN_VALUE_TENSOR)
        print_var(file, program, operand->vars[0]);
    else if (value->kind == TN_VALUE_LIST || value->kind == TN_VALUE_DIMS || value->kind == TN_VALUE_FLOATS)
        print_items(file, program, operand);
    else if (value->kind == TN_VALUE_STRING)
        print_text(file, value->as.string);
    else if (value->kind == TN_VALUE_FLOAT)
        print_real(file, value->as.real);
    else if (value->kind == TN_VALUE_DEVICE)
        fputs(tn_device_text(value->as.device).text, file);
    else if (value->kind == TN_VALUE_NONE || value->kind == TN_VALUE_GENERATOR)
        fputs(value->kind == TN_VALUE_NONE ? "None" : "generator", file);
    else if (value->kind == TN_VALUE_BOOL || type == ARG_BOOL)
        fputs(value->as.integer ? "True" : "False", file);
    else if (type == ARG_DTYPE && dtype_is_valid(value->as.integer))
        fputs(tn_dtype_name((tn_dtype)value->as.integer), file);
    else
        fprintf(file, "%lld", (long long)value->as.integer);
}

/* Arguments at their defaults are left out, and those that have one are named. */
static void print_call(FILE *file, const struct program *program, const struct program_node *node) {
    const char *separator = "";
    fprintf(file, "%s(", node->entry->schema.name);
    for (int arg = 0; arg < node->public.arg_count; arg++) {
        const struct parameter *parameter = &node->entry->schema.parameters[arg];
        tn_operand fallback = tn_operand_value(parameter->fallback);
        if (compare_literals(&node->args[arg], &fallback) == 0)
            continue;
        fputs(separator, file);
        separator = ", ";
        if (parameter->fallback.kind != TN_VALUE_DEFAULT)
            fprintf(file, "%s=", parameter->name);
        print_operand(file, program, parameter->type, &node->args[arg]);
    }
    fputc(')', file);
    for (int i = 0; node->public.into && i < node->public.result_count; i++) {
        fputs(i == 0 ? " into " : ", ", file);
        print_var(file, program, node->into[i]);
    }
    fputs(node->public.no_grad ? " no_grad" : "", file);
}

static void print_input(FILE *file, const tn_input_spec *spec) {
    fputs(" [", file);
    for (int d = 0; d < spec->shape.count; d++) {
        tn_size_range range = spec->ranges ? spec->ranges[d] : (tn_size_range){spec->shape.at[d], spec->shape.at[d], 0};
        fputs(d > 0 ? ", " : "", file);
        if (range.symbol)
            fprintf(file, "s%lld=", (long long)range.symbol);
        fprintf(file, range.least == range.most ? "%lld" : "%lld..", (long long)range.least);
        if (range.least != range.most && range.most != INT64_MAX)
            fprintf(file, "%lld", (long long)range.most);
    }
    fprintf(file, "] %s on %s", tn_dtype_name(spec->dtype), tn_device_text(spec->device).text);
}

static void print_node(FILE *file, const struct program *program, const struct program_node *node) {
    static const char *const kinds[] = {"", "input ", "parameter ", "buffer ", "constant "};
    fprintf(file, "%%%d = %s", node->public.id, kinds[node->public.kind]);
    if (node->entry)
        print_call(file, program, node);
    fputs(node->entry && node->public.name ? " in " : "", file);
    if (node->public.name)
        print_text(file, node->public.name);
    if (node->tensor)
        fprintf(file, " %s", array_kind_text(&node->tensor->array).text);
    else if (!node->entry)
        print_input(file, &node->spec);
    fputc('\n', file);
}

tn_status tn_program_fprint(FILE *file, tn_program *handle) {
    const struct program *program = program_get(handle, "program_fprint");
    if (!program || !require_pointer(file, "program_fprint", "file"))
        return pending_error();
    FOR_EACH_NODE(node, program)
    print_node(file, program, node);
    fputs("return", file);
    for (int64_t i = 0; i < program->output_count; i++) {
        fputs(i > 0 ? ", " : " ", file);
        if (program->outputs[i].name) {
            print_text(file, program->outputs[i].name);
            fputs(": ", file);
        }
        print_var(file, program, program->outputs[i].var);
    }
    if (fputc('\n', file) == EOF || ferror(file))
        return tn_error_set(TN_ERROR_IO, "program_fprint: cannot write to the file");
    return TN_OK;
}
