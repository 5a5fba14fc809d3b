/* The nodes that hold graphs of their own, which are inlined. */
#include "graph/pt2/pt2.h"

enum { DEEPEST_SUBGRAPH = 32, LONGEST_DEVICE_NAME = 32, LONGEST_COMPARED = 4096 };

/* A node's arguments from `first` on, with the items of any list in its place, for the caller to free. */
static tn_variable *read_operands(const struct walk *walk, json_t *node, size_t first, size_t count) {
    tn_variable *vars = heap_zeroed(count + 1, sizeof *vars);
    size_t given = 0;
    for (size_t i = first; vars && argument_at(node, i) && !tn_error(); i++) {
        json_t *argument = argument_at(node, i), *content;
        as_union(argument, &content);
        size_t items = json_is_array(content) ? json_array_size(content) : 1;
        for (size_t j = 0; j < items; j++, given++)
            if (given < count)
                vars[given] = read_as_var(walk, json_is_array(content) ? json_array_get(content, j) : argument);
    }
    if (given != count)
        fault("it gives %zu values to a subgraph that takes %zu", given, count);
    return vars;
}

/* Walks the graph in argument `index` on the arguments from `first` on. `inner` is the outer walk with any change of
   mode. It gives the graph's `count` outputs, for the caller to free. */
static tn_variable *inline_graph(struct walk inner, json_t *node, size_t index, size_t first, size_t count) {
    json_t *graph = object_field(object_field(argument_at(node, index), "as_graph"), "graph"), *item;
    json_t *inputs = array_field(graph, "inputs"), *outputs = array_field(graph, "outputs");
    tn_variable *operands = read_operands(&inner, node, first, json_array_size(inputs));
    if (++inner.depth > DEEPEST_SUBGRAPH)
        fault("subgraphs nest more than %d deep", DEEPEST_SUBGRAPH);
    if (json_array_size(outputs) < count)
        fault("it has %zu results, but its subgraph has %zu", count, json_array_size(outputs));
    inner.graph = graph;
    inner.vars = json_object();
    FOR_EACH_ITEM (i, item, inputs)
        define_value(&inner, value_name(item), operands[i]);
    add_nodes(&inner);
    tn_variable *results = heap_zeroed(count + 1, sizeof *results);
    for (size_t i = 0; i < count && results && !tn_error(); i++)
        results[i] = read_as_var(&inner, json_array_get(outputs, i));
    json_decref(inner.vars);
    free(operands);
    return results;
}

/* Results at the end that have no names need no values. */
static size_t named_count(json_t *names) {
    size_t count = json_array_size(names);
    while (count > 0 && json_is_null(json_array_get(names, count - 1)))
        count--;
    return count;
}

static void inline_block(const struct walk *walk, struct walk inner, json_t *node, size_t index) {
    json_t *names = result_names(node);
    size_t count = named_count(names);
    tn_variable *results = inline_graph(inner, node, index, index + 1, count);
    for (size_t i = 0; i < count && results; i++)
        define_value(walk, json_string_value(json_array_get(names, i)), results[i]);
    free(results);
    json_decref(names);
}

/* (enabled, graph, operands...) */
void inline_grad_mode(const struct walk *walk, json_t *node) {
    struct walk inner = *walk;
    inner.no_grad = !flag_field(argument_at(node, 0), "as_bool");
    inline_block(walk, inner, node, 1);
}

/* ---- Autocast becomes conversions, so the program computes as it was exported on any device. ---- */

/* (device_type, dtype, enabled, cache_enabled, graph, operands...) */
void inline_autocast(const struct walk *walk, json_t *node) {
    struct walk inner = *walk;
    const char *device = text_field(argument_at(node, 0), "as_string");
    json_t *dtype = json_object_get(argument_at(node, 1), "as_scalar_type");
    if (strlen(device) > LONGEST_DEVICE_NAME)
        fault("\"%.20s...\" is not a type of device", device);
    if (flag_field(argument_at(node, 2), "as_bool")) {
        inner.autocast_device = device;
        inner.autocast = dtype                      ? dtype_from_code(as_int(dtype, "dtype"))
                         : same_text(device, "cpu") ? TN_BFLOAT16
                                                    : TN_FLOAT16;
    } else if (walk->autocast && same_text(device, walk->autocast_device)) {
        inner.autocast = TN_DTYPE_AUTO;
    }
    inline_block(walk, inner, node, 4);
}

tn_dtype autocast_dtype(const struct walk *walk, json_t *node, const struct op_entry *entry) {
    if (!walk->autocast)
        return TN_DTYPE_AUTO;
    tn_autocast_policy policy =
        same_text(walk->autocast_device, "cpu") ? entry->op.autocast.cpu : entry->op.autocast.gpu;
    if (policy == TN_AUTOCAST_KEEP || policy == TN_AUTOCAST_REFUSE)
        return TN_DTYPE_AUTO;
    if (policy == TN_AUTOCAST_LOWER || policy == TN_AUTOCAST_FLOAT32)
        return policy == TN_AUTOCAST_LOWER ? walk->autocast : TN_FLOAT32;
    /* The other policies depend on the arguments, and the export recorded what came of them. */
    json_t *record = tensor_record(walk, value_name(json_array_get(json_object_get(node, "outputs"), 0)));
    tn_dtype dtype = record ? dtype_from_code(int_field(record, "dtype")) : TN_DTYPE_AUTO;
    return dtype == walk->autocast || dtype == TN_FLOAT32 ? dtype : TN_DTYPE_AUTO;
}

/* ---- A program has no branches, so torch.cond runs both and picks the results of one. ---- */

static json_t *recorded_sizes(json_t *node, size_t branch, size_t output) {
    json_t *graph = json_object_get(json_object_get(argument_at(node, branch), "as_graph"), "graph");
    const char *name = value_name(json_array_get(json_object_get(graph, "outputs"), output));
    json_t *record = name ? json_object_get(json_object_get(graph, "tensor_values"), name) : NULL;
    return record ? as_short_array(json_object_get(record, "sizes"), "sizes") : NULL;
}

/* Many results can share one record, so this reads only so much of an expression. The example's sizes tell longer ones
   apart. */
static bool same_sizes(json_t *sizes, json_t *others) {
    bool same = json_array_size(sizes) == json_array_size(others);
    for (size_t d = 0; same && d < json_array_size(sizes); d++) {
        json_t *size = json_array_get(sizes, d), *other = json_array_get(others, d);
        const char *expression = expression_of(size), *other_expression = expression_of(other);
        same = example_size(size, 0) == example_size(other, 0) && !expression == !other_expression &&
               (!expression || strncmp(expression, other_expression, LONGEST_COMPARED) == 0);
    }
    return same;
}

/* (predicate, true_graph, false_graph, operands) */
void inline_branches(const struct walk *walk, json_t *node) {
    json_t *names = result_names(node);
    size_t count = named_count(names);
    tn_variable predicate = EMIT(walk, "ne.Tensor", VAR(read_as_var(walk, argument_at(node, 0))), LITERAL(int, 0));
    if (json_array_size(json_object_get(tensor_record(walk, value_name(argument_at(node, 0))), "sizes")) > 0)
        predicate = EMIT(walk, "reshape", VAR(predicate), LITERAL(dims, &TN_NO_DIMS));
    tn_variable *yes = inline_graph(*walk, node, 1, 3, count), *no = inline_graph(*walk, node, 2, 3, count);
    for (size_t i = 0; i < count && yes && no && !tn_error(); i++) {
        if (!same_sizes(recorded_sizes(node, 1, i), recorded_sizes(node, 2, i)))
            tn_error_set(TN_ERROR_UNSUPPORTED, "the branches of torch.cond give result %zu different shapes", i);
        const char *name = json_string_value(json_array_get(names, i));
        if (name)
            define_value(walk, name, EMIT(walk, "where.self", VAR(predicate), VAR(yes[i]), VAR(no[i])));
    }
    free(yes);
    free(no);
    json_decref(names);
}
