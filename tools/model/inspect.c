/* tensor-model info and ops. */
#include "commands.h"

#include <string.h>

/* A name from a file must not drive the terminal. */
static void print_name(const char *name) {
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        putchar(*at < ' ' || *at == 127 ? '?' : *at);
}

static void print_range(tn_size_range range) {
    if (range.least == range.most) {
        printf("%lld", (long long)range.least);
        return;
    }
    if (range.symbol)
        printf("s%lld=", (long long)range.symbol);
    printf("%lld..", (long long)range.least);
    if (range.most < INT64_MAX)
        printf("%lld", (long long)range.most);
}

static void print_input(const tn_node *node) {
    const tn_input_spec *spec = node->input;
    printf("input       ");
    print_name(node->name);
    printf(": %s ", tn_dtype_name(spec->dtype));
    for (int64_t d = 0; spec->ranges && d < spec->shape.count; d++) {
        fputs(d == 0 ? "[" : ", ", stdout);
        print_range(spec->ranges[d]);
        fputs(d == spec->shape.count - 1 ? "], such as " : "", stdout);
    }
    puts(tn_dims_text(spec->shape).text);
}

/* The outputs for the example's sizes, which the meta device finds without computing; or NULL if it cannot. */
static tn_list *example_outputs(tn_program *program) {
    tn_program *shapes = tn_program_to(program, tn_meta());
    tn_list *outputs = tn_program_run(shapes, tn_program_example_inputs(shapes));
    tn_error_clear();
    return outputs;
}

static void print_outputs(tn_program *program) {
    tn_list *examples = example_outputs(program);
    for (int64_t i = 0; i < tn_program_output_count(program); i++) {
        const char *name = tn_program_output_name(program, i);
        tn_tensor *example = examples ? tn_list_get(examples, i) : NULL;
        printf("output      ");
        if (name)
            print_name(name);
        else
            printf("%lld", (long long)i);
        if (example)
            printf(": %s %s", tn_dtype_name(tn_tensor_dtype(example)), tn_dims_text(tn_shape(example)).text);
        putchar('\n');
    }
}

static tn_list *constants_of(tn_program *program) {
    tn_list *constants = tn_list_new();
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next)) {
        tn_tensor *tensor =
            node->kind == TN_NODE_CONSTANT ? tn_program_tensor(program, (tn_variable){node->id, 0}) : NULL;
        char id[24];
        if (tensor && snprintf(id, sizeof id, "%lld", (long long)tn_tensor_id(tensor)) > 0)
            tn_list_set_named(constants, id, tensor);
    }
    return constants;
}

static void print_total(const char *label, tn_list *tensors) {
    double elements = 0, bytes = 0;
    for (int64_t i = 0; i < tn_list_size(tensors); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        elements += (double)tn_numel(tensor);
        bytes += (double)tn_numel(tensor) * (double)tn_dtype_size(tn_tensor_dtype(tensor));
    }
    if (tn_list_size(tensors) > 0)
        printf("%-11s %lld, with %.0f elements in %.2f MB\n", label, (long long)tn_list_size(tensors), elements,
               bytes / 1e6);
}

int64_t count_calls(tn_program *program, const char *part_of_name) {
    int64_t count = 0;
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next))
        count += node->op && strstr(tn_op_name(node->op), part_of_name);
    return count;
}

void show_info(const struct request *request) {
    tn_list *extra_files;
    tn_program *program = load_model(request, &extra_files);
    if (!program)
        return;
    for (int64_t i = 0; i < tn_program_input_count(program); i++)
        print_input(tn_program_input(program, i));
    print_outputs(program);
    print_total("parameters", tn_program_parameters(program));
    print_total("buffers", tn_program_buffers(program));
    print_total("constants", constants_of(program));
    printf("calls       %lld, of %lld ops\n", (long long)count_calls(program, ""),
           (long long)tn_list_size(tn_program_op_names(program)));
    for (int64_t i = 0; i < tn_list_size(extra_files); i++) {
        printf("extra file  ");
        print_name(tn_list_name(extra_files, i));
        printf(": %lld bytes\n", (long long)tn_numel(tn_list_get(extra_files, i)));
    }
    if (request->graph) {
        putchar('\n');
        tn_program_fprint(stdout, program);
    }
}

void show_ops(const struct request *request) {
    tn_list *names = tn_program_op_names(load_model(request, NULL));
    for (int64_t i = 0; names && i < tn_list_size(names); i++)
        puts(tn_list_name(names, i));
}
