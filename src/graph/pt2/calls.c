/* Adding calls to the program. Our schemas are ATen's without `layout` and `pin_memory`, but the overloads that share
   an op may name its arguments differently. So an argument goes by its name or, failing that, by its place. */
#include "graph/package/format.h"
#include "graph/packed_op.h"
#include "graph/pt2/pt2.h"

enum { STRIDED_LAYOUT = 7, KEYWORD_ARGUMENT = 2 };

/* NULL if it is missing, which is then noted. */
static const struct op_entry *find_op(const struct walk *walk, const char *name) {
    const struct op_entry *entry = op_entry_named(name);
    if (entry && !is_packed_op(entry))
        return entry;
    bundle_lacks_op(walk->import->bundle, name);
    return NULL;
}

static tn_variable add_call(const struct walk *walk, const struct op_entry *entry, const tn_operand *args, size_t count,
                            const tn_variable *into, size_t item_count) {
    if (!entry || !admit_node(walk->import))
        return STAND_IN;
    tn_node_options options = tn_node_defaults();
    options.name = walk->module;
    options.into = into;
    options.item_count = (int32_t)item_count;
    options.no_grad = walk->no_grad;
    return tn_program_add_call(walk->import->program, entry->descriptor, args, (int)count, &options);
}

tn_variable emit(const struct walk *walk, const char *op, const tn_operand *args, size_t count,
                 const tn_variable *into) {
    return add_call(walk, find_op(walk, op), args, count, into, 0);
}

/* ---- A node's arguments and results ---- */

json_t *argument_named(json_t *node, const char *name) {
    json_t *input;
    FOR_EACH_ITEM (i, input, json_object_get(node, "inputs"))
        if (same_text(text_field(input, "name"), name))
            return json_object_get(input, "arg");
    return NULL;
}

static json_t *name_or_null(json_t *value) {
    return value_name(value) ? json_string_nocheck(value_name(value)) : json_null();
}

json_t *result_names(json_t *node) {
    json_t *names = json_array(), *output, *item;
    FOR_EACH_ITEM (i, output, array_field(node, "outputs")) {
        json_t *items = json_object_get(output, "as_tensors");
        if (!items)
            names = appended(names, name_or_null(output));
        FOR_EACH_ITEM (j, item, items)
            names = appended(names, name_or_null(item));
    }
    if (!names)
        fault_no_memory();
    return names;
}

/* Which parameter an argument is for; or -1 to leave it out, perhaps with an error. */
static int parameter_for(const struct schema *schema, json_t *input, size_t place) {
    const char *name = text_field(input, "name");
    for (int i = 0; i < schema->arg_count; i++)
        if (same_text(name, schema->parameters[i].name))
            return i;
    json_t *layout = json_object_get(json_object_get(input, "arg"), "as_layout");
    if (layout && json_integer_value(layout) != STRIDED_LAYOUT)
        tn_error_set(TN_ERROR_UNSUPPORTED, "it asks for a sparse or opaque layout");
    if (same_text(name, "layout") || same_text(name, "pin_memory") || same_text(name, "out"))
        return -1;
    if (json_integer_value(json_object_get(input, "kind")) != KEYWORD_ARGUMENT && place < (size_t)schema->arg_count)
        return (int)place;
    tn_error_set(TN_ERROR_UNSUPPORTED, "this library's %s takes no argument `%.40s`", schema->name, name);
    return -1;
}

static bool is_listed(const char *list, const char *name) {
    char word[48];
    snprintf(word, sizeof word, " %s ", name);
    return list && strstr(list, word);
}

static void read_arguments(const struct walk *walk, json_t *node, const struct op_entry *entry,
                           const struct rendering *rendering, struct argument *args) {
    tn_dtype cast = rendering->into.node ? TN_DTYPE_AUTO : autocast_dtype(walk, node, entry);
    json_t *input;
    FOR_EACH_ITEM (i, input, array_field(node, "inputs")) {
        int index =
            is_listed(rendering->ignored, text_field(input, "name")) ? -1 : parameter_for(&entry->schema, input, i);
        if (index >= 0 && args[index].operand.value.kind != TN_VALUE_DEFAULT)
            fault("it gives `%s` twice", entry->schema.parameters[index].name);
        else if (index >= 0)
            read_argument(walk, json_object_get(input, "arg"),
                          entry->schema.written >> index & 1 ? TN_DTYPE_AUTO : cast, &args[index]);
    }
    if (args[rendering->fallback.index].operand.value.kind == TN_VALUE_DEFAULT)
        args[rendering->fallback.index].operand.value = rendering->fallback.value;
    if (rendering->self.node)
        argument_set_var(&args[0], rendering->self);
}

static tn_variable add_rendering(const struct walk *walk, json_t *node, const struct rendering *rendering,
                                 json_t *names) {
    const struct op_entry *entry = find_op(walk, rendering->op);
    if (!entry)
        return STAND_IN;
    const struct schema *schema = &entry->schema;
    if (rendering->into.node && (schema->result_count != 1 || schema->returns_list))
        fault("it writes to one tensor, but %s does not have one result", schema->name);
    size_t count = json_array_size(names);
    if (!schema->returns_list && count > (size_t)schema->result_count &&
        !json_is_null(json_array_get(names, count - 1)))
        fault("it has %zu results, but %s has %d", count, schema->name, schema->result_count);
    struct argument args[TN_MAX_ARGS] = {0};
    read_arguments(walk, node, entry, rendering, args);
    tn_operand operands[TN_MAX_ARGS];
    for (int i = 0; i < TN_MAX_ARGS; i++)
        operands[i] = args[i].operand;
    tn_variable first = add_call(walk, entry, operands, (size_t)schema->arg_count,
                                 rendering->into.node ? &rendering->into : NULL, schema->returns_list ? count : 0);
    arguments_free(args, TN_MAX_ARGS);
    return first;
}

void render(const struct walk *walk, json_t *node, const struct rendering *rendering) {
    json_t *names = result_names(node), *name;
    for (size_t i = json_array_size(names); rendering->results && i-- > 0;)
        if (i >= strlen(rendering->results) || rendering->results[i] == '0')
            json_array_remove(names, i);
    tn_variable first = add_rendering(walk, node, rendering, names);
    FOR_EACH_ITEM (i, name, names) {
        tn_variable var = {first.node, (int32_t)i};
        if (json_is_string(name))
            define_value(walk, json_string_value(name), rendering->then ? EMIT(walk, rendering->then, VAR(var)) : var);
    }
    json_decref(names);
}
