/* Reading a package's program. The graph checks each node as it is added, so this checks only the document's form. */
#include "graph/package/argument.h"
#include "graph/package/format.h"
#include "graph/packed_op.h"

struct package {
    tn_program *program;
    tn_list *tensors;
    int32_t *ids; /* of the nodes so far, by their place */
    int64_t node_count, result_count;
};

static tn_variable read_var(const struct package *package, json_t *pair) {
    int64_t place = as_int(json_array_get(pair, 0), "var"), result = as_int(json_array_get(pair, 1), "var");
    if (place >= 0 && place < package->node_count && result >= 0 && result < MOST_RESULTS)
        return (tn_variable){package->ids[place], (int32_t)result};
    fault("it uses result %lld of node %lld, which is not made before it", (long long)result, (long long)place);
    return (tn_variable){0};
}

static void read_vars(const struct package *package, json_t *items, struct argument *argument) {
    tn_variable *vars = argument_with_vars(argument, tn_value_list(NULL), json_array_size(as_array(items, "vars")));
    json_t *item;
    FOR_EACH_ITEM (i, item, items)
        if (vars && !json_is_null(item))
            vars[i] = read_var(package, item);
}

static void read_tagged(const struct package *package, json_t *value, struct argument *argument) {
    json_t *content, *item;
    const char *tag = as_union(value, &content);
    if (same_text(tag, "var")) {
        argument_set_var(argument, read_var(package, content));
    } else if (same_text(tag, "vars")) {
        read_vars(package, content, argument);
    } else if (same_text(tag, "real")) {
        argument->operand.value = tn_value_float(as_real(content, tag));
    } else if (same_text(tag, "device")) {
        argument->operand.value = tn_value_device(tn_cpu());
    } else if (same_text(tag, "ints")) {
        argument->operand.value = tn_value_dims(&argument->dims);
        FOR_EACH_ITEM (i, item, as_short_array(content, tag))
            argument_append_int(argument, json_is_integer(item) ? (tn_variable){0} : read_var(package, item),
                                json_integer_value(item));
    } else if (same_text(tag, "reals")) {
        argument->operand.value = tn_value_floats(&argument->floats);
        FOR_EACH_ITEM (i, item, as_short_array(content, tag))
            argument->floats.at[argument->floats.count++] = as_real(item, tag);
    } else {
        fault("\"%.40s\" is not a kind of argument", tag);
    }
}

static void read_argument(const struct package *package, json_t *value, struct argument *argument) {
    if (json_is_null(value))
        argument->operand.value.kind = TN_VALUE_NONE;
    else if (json_is_boolean(value))
        argument->operand.value = tn_value_bool(json_is_true(value));
    else if (json_is_integer(value))
        argument->operand.value = tn_value_int(json_integer_value(value));
    else if (json_is_string(value))
        argument->operand.value = tn_value_string(json_string_value(value));
    else
        read_tagged(package, value, argument);
}

static void read_arguments(const struct package *package, const struct schema *schema, json_t *given,
                           struct argument *args) {
    size_t used = 0;
    for (int i = 0; i < schema->arg_count; i++) {
        json_t *value = json_object_get(given, schema->parameters[i].name);
        if (value)
            read_argument(package, value, &args[i]);
        used += value != NULL;
    }
    if (used < json_object_size(given))
        tn_error_set(TN_ERROR_UNSUPPORTED, "it gives %s an argument that this library's does not take", schema->name);
}

static int32_t read_result_count(struct package *package, const struct schema *schema, json_t *node) {
    int64_t count = schema->returns_list ? int_field(node, "items") : schema->result_count;
    if (count < 0 || count > MOST_RESULTS - package->result_count) {
        fault("it has %lld results, and a program can have %d in all", (long long)count, MOST_RESULTS);
        return 0;
    }
    package->result_count += count;
    return (int32_t)count;
}

static tn_variable read_call(struct package *package, json_t *node) {
    const struct op_entry *entry = op_entry_named(text_field(node, "op"));
    if (!entry || is_packed_op(entry)) {
        fault("its op is packed for one machine, and so has no place in a package");
        return (tn_variable){0};
    }
    struct argument args[TN_MAX_ARGS] = {0}, into = {0};
    read_arguments(package, &entry->schema, object_field(node, "args"), args);
    tn_node_options options = tn_node_defaults();
    int32_t result_count = read_result_count(package, &entry->schema, node);
    options.name = json_string_value(json_object_get(node, "name"));
    options.item_count = entry->schema.returns_list ? result_count : 0;
    options.no_grad = flag_field(node, "no_grad");
    if (json_object_get(node, "into")) {
        read_vars(package, json_object_get(node, "into"), &into);
        options.into = into.vars;
        if (into.operand.count != result_count)
            fault("it has %d results, but writes to %lld tensors", result_count, (long long)into.operand.count);
    }
    tn_operand operands[TN_MAX_ARGS];
    for (int i = 0; i < TN_MAX_ARGS; i++)
        operands[i] = args[i].operand;
    tn_variable var =
        tn_program_add_call(package->program, entry->descriptor, operands, entry->schema.arg_count, &options);
    arguments_free(args, TN_MAX_ARGS);
    arguments_free(&into, 1);
    return var;
}

static tn_variable read_input(const struct package *package, json_t *node) {
    tn_size_range ranges[TN_MAX_DIMS];
    json_t *given = json_object_get(node, "ranges");
    tn_input_spec spec = {.size = sizeof spec,
                          .shape = shape_field(node, "shape"),
                          .ranges = given ? ranges : NULL,
                          .device = tn_cpu(),
                          .dtype = dtype_field(node)};
    for (size_t d = 0; given && d < (size_t)spec.shape.count; d++) {
        json_t *range = json_array_get(given, d);
        ranges[d] =
            (tn_size_range){as_int(json_array_get(range, 0), "ranges"), as_int(json_array_get(range, 1), "ranges"),
                            as_int(json_array_get(range, 2), "ranges")};
    }
    return tn_program_add_input(package->program, text_field(node, "name"), &spec);
}

static tn_variable read_state(const struct package *package, json_t *node, tn_node_kind kind) {
    int64_t index = int_field(node, "tensor");
    if (index < 0 || index >= tn_list_size(package->tensors))
        fault("there is no tensor %lld", (long long)index);
    return tn_program_add_state(package->program, kind, text_field(node, "name"), tn_list_get(package->tensors, index));
}

static tn_variable read_node(struct package *package, json_t *node) {
    const char *name = text_field(node, "kind");
    for (tn_node_kind kind = TN_NODE_CALL; kind <= TN_NODE_CONSTANT; kind++)
        if (same_text(name, node_kind_name(kind)))
            return kind == TN_NODE_CALL    ? read_call(package, node)
                   : kind == TN_NODE_INPUT ? read_input(package, node)
                                           : read_state(package, node, kind);
    fault("\"%.40s\" is not a kind of node", name);
    return (tn_variable){0};
}

static void read_graph(struct package *package, json_t *document) {
    json_t *nodes = array_field(document, "nodes"), *item;
    package->ids = heap_zeroed(json_array_size(nodes) + 1, sizeof *package->ids);
    FOR_EACH_ITEM (i, item, nodes) {
        char label[32];
        snprintf(label, sizeof label, "node %zu", i);
        package->ids[i] = read_node(package, item).node;
        package->node_count++;
        fault_within(label);
    }
    FOR_EACH_ITEM (i, item, array_field(document, "outputs")) {
        tn_variable var = read_var(package, json_object_get(item, "var"));
        tn_program_add_output(package->program, json_string_value(json_object_get(item, "name")), var);
        fault_within("outputs");
    }
    free(package->ids);
}

static bool has_all_ops(const struct bundle *bundle, json_t *document) {
    json_t *node;
    FOR_EACH_ITEM (i, node, array_field(document, "nodes")) {
        const char *name = json_string_value(json_object_get(node, "op"));
        if (name && !op_entry_named(name))
            bundle_lacks_op(bundle, name);
    }
    return !tn_error() && tn_list_size(bundle->missing) == 0;
}

bool read_package(const struct bundle *bundle, tn_program *program) {
    json_t *document = bundle_json(bundle, "", PACKAGE_DOCUMENT);
    int64_t version = int_field(document, "version");
    if (version != PACKAGE_VERSION)
        tn_error_set(TN_ERROR_UNSUPPORTED, "it is a package of version %lld, and this library reads version %d",
                     (long long)version, PACKAGE_VERSION);
    if (check_node_count((int64_t)json_array_size(array_field(document, "nodes"))) && has_all_ops(bundle, document)) {
        struct package package = {.program = program,
                                  .tensors = read_tensors(bundle, array_field(document, "tensors"))};
        read_graph(&package, document);
    }
    json_decref(document);
    return !tn_error();
}
