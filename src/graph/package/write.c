/* Saving a program as a package. */
#include "core/heap.h"
#include "graph/package/format.h"
#include "graph/packed_op.h"

struct writer {
    tn_program *program;
    int32_t *places;  /* of the nodes in the document, by id */
    tn_list *tensors; /* each once, named by its id */
};

static json_t *var_to_json(const struct writer *writer, tn_variable var) {
    return var.node ? json_pack("[ii]", writer->places[var.node], var.result) : json_null();
}

static json_t *vars_to_json(const struct writer *writer, const tn_variable *vars, int64_t count) {
    json_t *array = json_array();
    for (int64_t i = 0; i < count; i++)
        array = appended(array, var_to_json(writer, vars[i]));
    return array;
}

static json_t *operand_to_json(const struct writer *writer, const tn_operand *operand) {
    if (operand->value.kind == TN_VALUE_LIST)
        return json_pack("{so}", "vars", vars_to_json(writer, operand->vars, operand->count));
    if (operand->count == 0)
        return literal_to_json(operand->value);
    if (operand->value.kind == TN_VALUE_TENSOR)
        return json_pack("{so}", "var", var_to_json(writer, operand->vars[0]));
    json_t *items = json_array();
    for (int64_t i = 0; i < operand->count; i++)
        items = appended(items, operand->vars[i].node ? var_to_json(writer, operand->vars[i])
                                                      : json_integer(operand->value.as.dims->at[i]));
    return json_pack("{so}", "ints", items);
}

static void describe_call(const struct writer *writer, const tn_node *node, json_t *description) {
    const struct op_entry *entry = op_entry_get(node->op, "save");
    if (entry && is_packed_op(entry))
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "it calls %s, whose weights are packed for this machine; optimise it with "
                     "`pack` off, and pack it after loading",
                     entry->schema.name);
    if (!entry || !put_json(description, "op", json_string(entry->schema.name)))
        return;
    json_t *args = json_object();
    for (int i = 0; i < node->arg_count; i++)
        put_json(args, entry->schema.parameters[i].name, operand_to_json(writer, &node->args[i]));
    put_json(description, "args", args);
    if (node->into)
        put_json(description, "into", vars_to_json(writer, node->into, node->result_count));
    if (entry->schema.returns_list)
        put_json(description, "items", json_integer(node->result_count));
    if (node->no_grad)
        put_json(description, "no_grad", json_true());
}

static void describe_input(const tn_input_spec *spec, json_t *description) {
    put_json(description, "dtype", json_string(tn_dtype_name(spec->dtype)));
    put_json(description, "shape", dims_to_json(spec->shape));
    if (!spec->ranges)
        return;
    json_t *ranges = json_array();
    for (const tn_size_range *range = spec->ranges; range < spec->ranges + spec->shape.count; range++)
        ranges = appended(ranges, dims_to_json(TN_DIMS(range->least, range->most, range->symbol)));
    put_json(description, "ranges", ranges);
}

static void describe_state(const struct writer *writer, const tn_node *node, json_t *description) {
    tn_tensor *tensor = tn_program_tensor(writer->program, (tn_variable){node->id, 0});
    char id[24];
    snprintf(id, sizeof id, "%lld", (long long)tn_tensor_id(tensor));
    tn_list_set_named(writer->tensors, id, tensor);
    put_json(description, "tensor", json_integer(tn_list_index(writer->tensors, id)));
}

static void put_name(json_t *description, const char *name) {
    if (name && require_utf8(name, "a name"))
        put_json(description, "name", json_string(name));
}

static json_t *describe_nodes(const struct writer *writer) {
    json_t *nodes = json_array();
    const tn_node *node = tn_program_first(writer->program);
    for (int32_t place = 0; node && !tn_error(); node = tn_program_node(writer->program, node->next)) {
        writer->places[node->id] = place++;
        json_t *description = json_pack("{ss}", "kind", node_kind_name(node->kind));
        put_name(description, node->name);
        if (node->kind == TN_NODE_CALL)
            describe_call(writer, node, description);
        else if (node->kind == TN_NODE_INPUT)
            describe_input(node->input, description);
        else
            describe_state(writer, node, description);
        nodes = appended(nodes, description);
        if (place > MOST_NODES)
            tn_error_set(TN_ERROR_ARGUMENT, "a package holds at most %d nodes", MOST_NODES);
    }
    return nodes;
}

static json_t *describe_outputs(const struct writer *writer) {
    json_t *outputs = json_array();
    for (int64_t i = 0; i < tn_program_output_count(writer->program) && !tn_error(); i++) {
        json_t *output = json_pack("{so}", "var", var_to_json(writer, tn_program_output(writer->program, i)));
        put_name(output, tn_program_output_name(writer->program, i));
        outputs = appended(outputs, output);
    }
    return outputs;
}

static int32_t greatest_id(tn_program *program) {
    int32_t greatest = 0;
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next))
        greatest = node->id > greatest ? node->id : greatest;
    return greatest;
}

static void add_program(struct new_archive *archive, tn_program *program) {
    struct writer writer = {program, heap_zeroed((size_t)greatest_id(program) + 1, sizeof(int32_t)), tn_list_new()};
    json_t *document = json_pack("{si}", "version", PACKAGE_VERSION);
    put_json(document, "nodes", describe_nodes(&writer));
    put_json(document, "outputs", describe_outputs(&writer));
    put_json(document, "tensors", write_tensors(archive, writer.tensors));
    char *text = dump_json(document, JSON_COMPACT, "the program");
    if (text)
        archive_add(archive, PACKAGE_DOCUMENT, text, (int64_t)strlen(text), NULL, false);
    free(text);
    json_decref(document);
    free(writer.places);
}

/* A name must stay inside the folder when the archive is unpacked. */
static bool is_file_name(const char *name) {
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/\\");
        if (length <= 2 && strspn(part, ".") >= length)
            return false;
        part += length;
        if (!*part)
            return true;
    }
}

static void add_extra_file(struct new_archive *archive, const char *name, tn_tensor *bytes) {
    char *path;
    if (!is_file_name(name))
        tn_error_set(TN_ERROR_ARGUMENT, "an extra file needs a name that is a relative path, with no \".\" or \"..\"");
    if (require_utf8(name, "the name") && can_be_saved(bytes) &&
        (tn_tensor_dtype(bytes) != TN_UINT8 || tn_dim(bytes) != 1))
        tn_error_set(TN_ERROR_ARGUMENT, "an extra file must be a vector of uint8, but this is %s %s",
                     tn_dtype_name(tn_tensor_dtype(bytes)), tn_dims_text(tn_shape(bytes)).text);
    if (asprintf(&path, EXTRA_FOLDER "%s", name) < 0) {
        fault_no_memory();
        return;
    }
    archive_add(archive, path, NULL, 0, bytes, false);
    free(path);
}

tn_status tn_program_save(tn_program *program, const char *path, tn_list *extra_files) {
    struct file_call call;
    if (!file_call_begin(&call, "program_save", path))
        return tn_error_code();
    struct new_archive archive;
    if (archive_begin(&archive, path)) {
        add_program(&archive, program);
        for (int64_t i = 0; extra_files && i < tn_list_size(extra_files) && !tn_error(); i++) {
            const char *name = tn_list_name(extra_files, i) ? tn_list_name(extra_files, i) : "";
            add_extra_file(&archive, name, tn_list_get(extra_files, i));
            fault_within(name);
        }
        archive_end(&archive);
    }
    return file_call_end(&call);
}
