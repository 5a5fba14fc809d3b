/* The outputs of an exported model. A decomposed graph writes nothing, and returns the new values of what the model
   wrote, which become copies here. */
#include "core/heap.h"
#include "graph/package/format.h"
#include "graph/program.h"
#include "graph/pt2/pt2.h"

/* The names of the graph's inputs, by the paths of the parameters and buffers that they are. */
static json_t *state_inputs(json_t *signature) {
    json_t *inputs = json_object(), *item, *spec;
    FOR_EACH_ITEM (i, item, array_field(signature, "input_specs")) {
        as_union(item, &spec);
        const char *path = json_string_value(json_object_get(spec, "buffer_name"));
        path = path ? path : json_string_value(json_object_get(spec, "parameter_name"));
        if (path)
            put_json(inputs, path, json_incref(json_object_get(object_field(spec, "arg"), "name")));
    }
    return inputs;
}

static void write_back(struct walk walk, const char *input, tn_variable value, bool no_grad) {
    tn_variable target = find_value(&walk, input);
    walk.no_grad = no_grad;
    emit(&walk, "copy", OPERANDS(VAR(target), VAR(value)), &target);
}

static void add_output(const struct walk *walk, const char *name, tn_variable var) {
    if (walk->import->program && var.node)
        tn_program_add_output(walk->import->program, name, var);
}

static void add_gradient(const struct walk *walk, const char *of, tn_variable var) {
    char *name;
    if (asprintf(&name, "%s.grad", of) < 0) {
        fault_no_memory();
        return;
    }
    add_output(walk, name, var);
    free(name);
}

static bool writes_back(json_t *specs) {
    json_t *item, *spec;
    FOR_EACH_ITEM (i, item, specs)
        if (strstr(as_union(item, &spec), "_mutation"))
            return true;
    return false;
}

/* Whether a variable is an input, a parameter or a buffer, or may be a view of one. The end of a long chain of views
   is taken to be, since many outputs can share the chain, and a needless copy does no harm. */
static bool lies_in_source(tn_program *program, tn_variable var) {
    enum { LONGEST_CHAIN = 64 };
    const tn_node *node = tn_program_node(program, var.node);
    for (int views = 0; node && node->op && may_alias((const struct program_node *)node) && node->args[0].count > 0;
         views++) {
        if (views == LONGEST_CHAIN)
            return true;
        node = tn_program_node(program, node->args[0].vars[0].node);
    }
    return node && !node->op && node->kind != TN_NODE_CONSTANT;
}

/* The graph's outputs, for the caller to free. They mean the values from before any is written back: after
   `previous.copy_(current); current.copy_(x)`, the new value of `previous` is the very input `current`. */
static tn_variable *read_outputs(const struct walk *walk, json_t *outputs, json_t *specs) {
    bool keeps_apart = walk->import->program && writes_back(specs);
    tn_variable *vars = heap_zeroed(json_array_size(outputs) + 1, sizeof *vars);
    json_t *output;
    FOR_EACH_ITEM (i, output, outputs) {
        if (!vars || json_object_get(json_array_get(specs, i), "token"))
            continue;
        vars[i] = read_as_var(walk, output);
        if (keeps_apart && lies_in_source(walk->import->program, vars[i]))
            vars[i] = EMIT(walk, "clone", VAR(vars[i]));
    }
    return vars;
}

void add_outputs(const struct walk *walk, json_t *signature) {
    json_t *names = output_names(walk->import), *inputs = state_inputs(signature), *item, *spec;
    json_t *specs = array_field(signature, "output_specs"), *outputs = array_field(walk->graph, "outputs");
    if (json_array_size(specs) != json_array_size(outputs))
        fault("its signature has %zu outputs, and its graph %zu", json_array_size(specs), json_array_size(outputs));
    tn_variable *vars = read_outputs(walk, outputs, specs);
    size_t leaf = 0;
    FOR_EACH_ITEM (i, item, specs) {
        const char *tag = as_union(item, &spec);
        if (!vars || same_text(tag, "token"))
            continue;
        tn_variable var = vars[i];
        if (same_text(tag, "user_output") || same_text(tag, "loss_output"))
            add_output(walk, json_string_value(json_array_get(names, leaf++)), var);
        else if (same_text(tag, "buffer_mutation") || same_text(tag, "parameter_mutation"))
            write_back(*walk, text_field(inputs, text_field(spec, *tag == 'b' ? "buffer_name" : "parameter_name")), var,
                       true);
        else if (same_text(tag, "user_input_mutation"))
            write_back(*walk, text_field(spec, "user_input_name"), var, false);
        else if (same_text(tag, "gradient_to_parameter"))
            add_gradient(walk, text_field(spec, "parameter_name"), var);
        else if (same_text(tag, "gradient_to_user_input"))
            add_gradient(walk, text_field(spec, "user_input_name"), var);
        else
            tn_error_set(TN_ERROR_UNSUPPORTED, "output %zu is a \"%.40s\", which this library cannot give", i, tag);
    }
    free(vars);
    json_decref(inputs);
    json_decref(names);
}
