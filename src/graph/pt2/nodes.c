/* What each node of an exported graph becomes. Most are a call of the op of the same name. */
#include "graph/package/format.h"
#include "graph/pt2/pt2.h"

enum { LONGEST_NAME = 200, MOST_LABELS = 3 };

struct op_name {
    char text[LONGEST_NAME];
};

/* "relu" for "torch.ops.aten.relu.default", "mine::clip.Tensor" for "torch.ops.mine.clip.Tensor", and
   "python::math.trunc" for "math.trunc". */
static struct op_name name_of_target(json_t *node) {
    struct op_name name;
    const char *target = text_field(node, "target"), *op = after_prefix(target, "torch.ops.");
    const char *dot = op ? strchr(op, '.') : NULL;
    if (!dot)
        snprintf(name.text, sizeof name.text, "python::%s", target);
    else if (after_prefix(op, "aten."))
        snprintf(name.text, sizeof name.text, "%s", dot + 1);
    else
        snprintf(name.text, sizeof name.text, "%.*s::%s", (int)(dot - op), op, dot + 1);
    char *overload = strrchr(name.text, '.');
    if (overload && same_text(overload, ".default"))
        *overload = '\0';
    return name;
}

/* ---- ATen's variants of an op ---- */

enum variant {
    PLAIN,
    IN_PLACE, /* add_.Tensor, __iand__.Tensor */
    OUT,      /* add.out, pow.Tensor_Scalar_out */
    COPY      /* permute_copy */
};

struct match {
    const struct op_entry *entry; /* NULL if there is none */
    enum variant variant;
};

static bool may_alias(const struct op_entry *entry) {
    return entry && ((entry->op.tags & TN_OP_VIEW) || strstr(entry->op.schema, "-> Tensor(a"));
}

/* The op whose name is this one with `length` bytes at `start` replaced. */
static const struct op_entry *edited(const char *name, size_t start, size_t length, const char *replacement) {
    char plain[LONGEST_NAME + 8];
    snprintf(plain, sizeof plain, "%.*s%s%s", (int)start, name, replacement, name + start + length);
    return op_entry_named(plain);
}

static bool has_before(const char *text, size_t end, const char *suffix) {
    return end > strlen(suffix) && strncmp(text + end - strlen(suffix), suffix, strlen(suffix)) == 0;
}

static struct match match_op(const char *name) {
    size_t stem = strcspn(name, "."), length = strlen(name);
    const struct op_entry *entry = op_entry_named(name);
    if (entry || op_is_left_out(name))
        return (struct match){entry, PLAIN};
    if (after_prefix(name, "__i"))
        return (struct match){edited(name, 2, 1, ""), IN_PLACE};
    if (has_before(name, stem, "_")) {
        /* Later nodes name the result, so an op that changes only a tensor's shape can leave its argument alone. */
        entry = edited(name, stem - 1, 1, "");
        return (struct match){entry, may_alias(entry) || same_text(name, "resize_") ? PLAIN : IN_PLACE};
    }
    if (has_before(name, stem, "_copy")) {
        entry = edited(name, stem - 5, 5, "");
        return (struct match){may_alias(entry) ? entry : NULL, COPY};
    }
    if (has_before(name, length, ".out") || has_before(name, length, "_out")) {
        entry = edited(name, length - 4, 4, ".Tensor");
        return (struct match){entry ? entry : edited(name, length - 4, 4, ""), OUT};
    }
    return (struct match){NULL, PLAIN};
}

static void add_matching(const struct walk *walk, json_t *node, const char *name) {
    struct match match = match_op(name);
    struct rendering rendering = {.op = match.entry ? match.entry->schema.name : name};
    if (match.entry && match.variant == IN_PLACE)
        rendering.into = find_value(walk, value_name(argument_at(node, 0)));
    if (match.entry && match.variant == COPY)
        rendering.then = "clone";
    if (match.entry && match.variant == OUT) {
        /* PyTorch resizes an output that is empty, which nothing else can then see. */
        const char *out = value_name(argument_named(node, "out"));
        json_t *record = tensor_record(walk, out);
        if (!record || shape_bytes(example_sizes(record, "sizes"), TN_UINT8) != 0)
            rendering.into = find_value(walk, out);
    }
    render(walk, node, &rendering);
}

/* ---- Writes ---- */

static bool is_written(json_t *written, json_t *node) {
    json_t *names = result_names(node), *name;
    bool found = false;
    FOR_EACH_ITEM (i, name, names)
        found |= json_is_string(name) && json_object_get(written, json_string_value(name));
    json_decref(names);
    return found;
}

static void mark_written(json_t *written, json_t *argument) {
    if (value_name(argument))
        put_json(written, value_name(argument), json_true());
}

/* A subgraph's inputs are the arguments that follow it. */
static void find_writes_within(json_t *node, json_t *written) {
    json_t *input, *inner;
    FOR_EACH_ITEM (i, input, json_object_get(node, "inputs")) {
        json_t *graph = json_object_get(json_object_get(json_object_get(input, "arg"), "as_graph"), "graph");
        if (graph)
            find_written_values(graph, written);
        FOR_EACH_ITEM (j, inner, json_object_get(graph, "inputs"))
            if (value_name(inner) && json_object_get(written, value_name(inner)))
                mark_written(written, argument_at(node, i + 1 + j));
    }
}

void find_written_values(json_t *graph, json_t *written) {
    json_t *nodes = array_field(graph, "nodes");
    for (size_t i = json_array_size(nodes); i-- > 0 && !tn_error();) {
        json_t *node = json_array_get(nodes, i);
        struct match match = match_op(name_of_target(node).text);
        if (match.variant == OUT)
            mark_written(written, argument_named(node, "out"));
        else if (match.variant == IN_PLACE ||
                 (match.variant == PLAIN && may_alias(match.entry) && is_written(written, node)))
            mark_written(written, argument_at(node, 0));
        find_writes_within(node, written);
    }
}

/* ---- Nodes that count on PyTorch's strides, which ours may differ from ---- */

static void add_view(const struct walk *walk, json_t *node) {
    render(walk, node, &(struct rendering){.op = is_written(walk->import->written, node) ? "view" : "reshape"});
}

/* The dimensions from the outermost in memory to the innermost; false unless the elements are dense from the start. */
static bool recorded_order(json_t *record, tn_dims *order) {
    tn_dims sizes = example_sizes(record, "sizes"), strides = example_sizes(record, "strides");
    if (tn_error() || sizes.count != strides.count || example_size(json_object_get(record, "storage_offset"), 1) != 0)
        return false;
    *order = (tn_dims){.count = sizes.count};
    for (int64_t d = 0; d < sizes.count; d++) {
        int64_t at = d;
        for (; at > 0 && strides.at[order->at[at - 1]] < strides.at[d]; at--)
            order->at[at] = order->at[at - 1];
        order->at[at] = d;
    }
    int64_t expected = 1;
    for (int64_t at = sizes.count - 1; at >= 0; at--) {
        int64_t d = order->at[at];
        if ((sizes.at[d] != 1 && strides.at[d] != expected) || __builtin_mul_overflow(expected, sizes.at[d], &expected))
            return false;
    }
    return true;
}

static void add_as_strided(const struct walk *walk, json_t *node) {
    const char *self = value_name(argument_at(node, 0));
    struct rendering rendering = {.op = "as_strided"};
    tn_dims order;
    if (recorded_order(tensor_record(walk, self), &order)) {
        tn_variable ordered = EMIT(walk, "permute", VAR(find_value(walk, self)), LITERAL(dims, &order));
        rendering.self = EMIT(walk, "contiguous", VAR(ordered));
    }
    render(walk, node, &rendering);
}

/* ---- Others with a rule of their own ---- */

/* An int[] has at most TN_MAX_DIMS items, so more pieces than that are cut one by one. */
static void add_split(const struct walk *walk, json_t *node) {
    json_t *sizes, *name;
    as_union(argument_at(node, 1), &sizes);
    if (json_array_size(sizes) <= TN_MAX_DIMS) {
        render(walk, node, &(struct rendering){.op = "split_with_sizes"});
        return;
    }
    json_t *names = result_names(node), *dim = argument_named(node, "dim");
    tn_variable self = find_value(walk, value_name(argument_at(node, 0))), start_var = NO_VAR;
    tn_operand start = LITERAL(int, 0), along = LITERAL(int, dim ? int_field(dim, "as_int") : 0);
    FOR_EACH_ITEM (i, name, names) {
        json_t *size = json_array_get(sizes, i);
        struct argument length = {.operand = LITERAL(int, json_integer_value(size))};
        if (!json_is_integer(size))
            read_argument(walk, size, TN_DTYPE_AUTO, &length);
        define_value(walk, json_string_value(name), EMIT(walk, "narrow", VAR(self), along, start, length.operand));
        int64_t *sum = &start.value.as.integer;
        if (start.count > 0 || length.operand.count > 0) {
            start_var = EMIT(walk, "add.Tensor", start, length.operand);
            start = tn_operand_variable(&start_var);
        } else if (length.operand.value.kind != TN_VALUE_INT ||
                   __builtin_add_overflow(*sum, length.operand.value.as.integer, sum)) {
            fault("piece %zu has no possible size", i);
        }
        arguments_free(&length, 1);
    }
    json_decref(names);
}

static void add_choice(const struct walk *walk, json_t *node) {
    tn_variable condition = read_as_var(walk, argument_at(node, 0));
    tn_variable yes = read_as_var(walk, argument_at(node, 1)), no = read_as_var(walk, argument_at(node, 2));
    define_result(walk, node, 0, EMIT(walk, "where.self", VAR(condition), VAR(yes), VAR(no)));
}

static void pass_on(const struct walk *walk, json_t *node) {
    define_result(walk, node, 0, read_as_var(walk, argument_at(node, 0)));
}

static void add_node(const struct walk *walk, json_t *node, const char *name);

static json_t *items_from(json_t *array, size_t first) {
    json_t *rest = json_array();
    for (size_t i = first; i < json_array_size(array); i++)
        rest = appended(rest, json_incref(json_array_get(array, i)));
    return rest;
}

/* (token, op, arguments...) gives (token, results...). Tokens order the effects, which a program does by itself. */
static void add_with_effects(const struct walk *walk, json_t *node) {
    const char *target = text_field(argument_at(node, 1), "as_operator");
    if (strstr(target, "higher_order"))
        tn_error_set(TN_ERROR_UNSUPPORTED, "it has effects inside a subgraph");
    json_t *inner = json_pack("{ss so so}", "target", target, "inputs", items_from(array_field(node, "inputs"), 2),
                              "outputs", items_from(array_field(node, "outputs"), 1));
    if (!inner)
        fault_no_memory();
    if (!tn_error())
        add_node(walk, inner, name_of_target(inner).text);
    json_decref(inner);
}

/* These tell the exporter what it may assume. The signature and the assertions beside them check it. */
static void leave_out(const struct walk *walk, json_t *node) {
    (void)walk, (void)node;
}

static const struct {
    const char *name;
    void (*add)(const struct walk *walk, json_t *node);
} rules[] = {
    {"view", add_view},
    {"_unsafe_view", add_view},
    {"as_strided", add_as_strided},
    {"as_strided_", add_as_strided},
    {"split_with_sizes", add_split},
    {"unsafe_split_with_sizes", add_split},
    {"lift_fresh", pass_on},
    {"pin_memory", pass_on},
    {"requires_grad_", pass_on},
    {"python::_operator.pos", pass_on},
    {"python::torch.sym_ite", add_choice},
    {"_assert_tensor_metadata", leave_out},
    {"sym_constrain_range", leave_out},
    {"sym_constrain_range_for_size", leave_out},
    {"higher_order::wrap_with_set_grad_enabled", inline_grad_mode},
    {"higher_order::wrap_with_autocast", inline_autocast},
    {"higher_order::cond", inline_branches},
    {"higher_order::with_effects", add_with_effects},
    {"_transformer_encoder_layer_fwd", add_encoder_layer},
};

static void add_node(const struct walk *walk, json_t *node, const char *name) {
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        if (same_text(name, rules[i].name)) {
            rules[i].add(walk, node);
            return;
        }
    }
    const struct rendering *renaming = find_renaming(name);
    if (renaming)
        render(walk, node, renaming);
    else
        add_matching(walk, node, name);
}

/* The stack is "key,path,class;key,path,class", with the innermost module last. */
static bool find_module(json_t *node, struct op_name *path) {
    const char *stack = json_string_value(json_object_get(json_object_get(node, "metadata"), "nn_module_stack"));
    const char *end = stack ? strrchr(stack, ',') : NULL;
    const char *comma = end ? memrchr(stack, ',', (size_t)(end - stack)) : NULL;
    if (!comma || end - comma == 1 || end - comma > LONGEST_NAME || after_prefix(comma, ",_empty_nn_module_stack"))
        return false;
    snprintf(path->text, sizeof path->text, "%.*s", (int)(end - comma - 1), comma + 1);
    return true;
}

void add_nodes(struct walk *walk) {
    json_t *node;
    FOR_EACH_ITEM (i, node, array_field(walk->graph, "nodes")) {
        struct op_name name = name_of_target(node), module;
        walk->module = find_module(node, &module) ? module.text : NULL;
        add_node(walk, node, name.text);
        walk->module = NULL;
        const char *label = json_string_value(json_object_get(node, "name"));
        /* A message must keep room for its fault. */
        if (walk->depth < MOST_LABELS)
            fault_within(label ? label : name.text);
    }
}
