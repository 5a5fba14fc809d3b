/* The values of an exported graph, and the arguments that name or hold them. */
#include "graph/pt2/pt2.h"

/* A guard or an output can have an input's name looked up without spelling it, any number of times. */
enum { LONGEST_VALUE_NAME = 1024 };

const char *value_name(json_t *argument) {
    for (;;) {
        json_t *name = json_object_get(argument, "name");
        name = name ? name : json_object_get(argument, "as_name");
        if (name || json_object_size(argument) != 1)
            return json_string_value(name);
        argument = json_object_iter_value(json_object_iter(argument));
    }
}

tn_variable find_value(const struct walk *walk, const char *name) {
    json_int_t packed = name ? json_integer_value(json_object_get(walk->vars, name)) : 0;
    if (!packed && name)
        fault("it uses \"%.80s\", which nothing before it defines", name);
    else if (!packed)
        fault("it lacks a tensor that it needs");
    return (tn_variable){(int32_t)(packed >> 32), (int32_t)(packed & INT32_MAX)};
}

void define_value(const struct walk *walk, const char *name, tn_variable var) {
    if (name && strlen(name) > LONGEST_VALUE_NAME)
        fault("the name of a value has %zu bytes, and the limit is %d", strlen(name), LONGEST_VALUE_NAME);
    if (name && !tn_error())
        put_json(walk->vars, name, json_integer((json_int_t)var.node << 32 | var.result));
}

void define_result(const struct walk *walk, json_t *node, size_t index, tn_variable var) {
    define_value(walk, value_name(json_array_get(array_field(node, "outputs"), index)), var);
}

json_t *tensor_record(const struct walk *walk, const char *name) {
    return name ? json_object_get(json_object_get(walk->graph, "tensor_values"), name) : NULL;
}

tn_dtype dtype_from_code(int64_t code) {
    static const tn_dtype dtypes[] = {[1] = TN_UINT8,      [2] = TN_INT8,        [3] = TN_INT16,   [4] = TN_INT32,
                                      [5] = TN_INT64,      [6] = TN_FLOAT16,     [7] = TN_FLOAT32, [8] = TN_FLOAT64,
                                      [10] = TN_COMPLEX64, [11] = TN_COMPLEX128, [12] = TN_BOOL,   [13] = TN_BFLOAT16};
    if (code >= 0 && code < (int64_t)(sizeof dtypes / sizeof *dtypes) && dtypes[code])
        return dtypes[code];
    const char *name = code == 9                  ? "complex32"
                       : code == 28               ? "uint16"
                       : code >= 29 && code <= 33 ? "float8"
                       : code == 34               ? "uint32"
                       : code == 35               ? "uint64"
                                                  : "unknown";
    tn_error_set(TN_ERROR_DTYPE, "this library lacks PyTorch's dtype %lld (%s)", (long long)code, name);
    return TN_DTYPE_AUTO;
}

const char *expression_of(json_t *size) {
    return json_string_value(json_object_get(json_object_get(size, "as_expr"), "expr_str"));
}

int64_t example_size(json_t *size, int64_t otherwise) {
    json_t *expression = json_object_get(size, "as_expr"), *hint = json_object_get(expression, "hint");
    if (expression && !json_is_object(hint))
        return otherwise;
    return int_field(expression ? hint : size, "as_int");
}

tn_dims example_sizes(json_t *record, const char *key) {
    tn_dims sizes = TN_NO_DIMS;
    json_t *size;
    FOR_EACH_ITEM (i, size, array_field(record, key))
        shape_append(&sizes, example_size(size, 2));
    return sizes;
}

/* ---- Arguments ---- */

static tn_variable add_number(const struct walk *walk, tn_tensor *number) {
    return admit_node(walk->import) ? tn_program_add_state(walk->import->program, TN_NODE_CONSTANT, NULL, number)
                                    : STAND_IN;
}

static tn_variable find_converted(const struct walk *walk, const char *name, tn_dtype cast) {
    tn_variable var = find_value(walk, name);
    json_t *record = cast ? tensor_record(walk, name) : NULL;
    if (!record || !same_text(text_field(object_field(record, "device"), "type"), walk->autocast_device))
        return var;
    tn_dtype dtype = dtype_from_code(int_field(record, "dtype"));
    bool converts = dtype != cast && (dtype == TN_FLOAT16 || dtype == TN_BFLOAT16 || dtype == TN_FLOAT32);
    return converts ? EMIT(walk, "to.dtype", VAR(var), LITERAL(int, cast)) : var;
}

static void read_tensors(const struct walk *walk, json_t *items, tn_dtype cast, struct argument *argument) {
    tn_variable *vars =
        argument_with_vars(argument, tn_value_list(NULL), json_array_size(as_array(items, "as_tensors")));
    json_t *item;
    FOR_EACH_ITEM (i, item, items)
        if (vars && !json_object_get(item, "as_none"))
            vars[i] = find_converted(walk, value_name(item), cast);
}

/* An item of a list of numbers may be bare, or in a union. */
static json_t *bare(json_t *item) {
    if (json_is_object(item))
        as_union(item, &item);
    return item;
}

static void read_ints(const struct walk *walk, json_t *items, const char *tag, struct argument *argument) {
    argument->operand.value = tn_value_dims(&argument->dims);
    json_t *item;
    FOR_EACH_ITEM (i, item, as_short_array(items, tag)) {
        if (value_name(item))
            argument_append_int(argument, find_value(walk, value_name(item)), 0);
        else
            argument_append_int(argument, NO_VAR, json_is_boolean(item) ? json_is_true(item) : as_int(bare(item), tag));
    }
}

static void read_floats(json_t *items, const char *tag, struct argument *argument) {
    argument->operand.value = tn_value_floats(&argument->floats);
    json_t *item;
    FOR_EACH_ITEM (i, item, as_short_array(items, tag)) {
        if (value_name(item))
            tn_error_set(TN_ERROR_UNSUPPORTED, "a list of floats cannot depend on dynamic sizes");
        argument->floats.at[argument->floats.count++] = as_real(bare(item), tag);
    }
}

static tn_memory_format format_from_code(int64_t code) {
    static const tn_memory_format formats[] = {TN_CONTIGUOUS_FORMAT, TN_CHANNELS_LAST, TN_CHANNELS_LAST_3D,
                                               TN_PRESERVE_FORMAT};
    if (code >= 1 && code <= 4)
        return formats[code - 1];
    fault("%lld is not a memory format", (long long)code);
    return TN_PRESERVE_FORMAT;
}

static tn_value read_literal(const char *tag, json_t *content) {
    if (same_text(tag, "as_int"))
        return tn_value_int(as_int(content, tag));
    if (same_text(tag, "as_float"))
        return tn_value_float(as_real(content, tag));
    if (same_text(tag, "as_bool") && json_is_boolean(content))
        return tn_value_bool(json_is_true(content));
    if (same_text(tag, "as_string"))
        return tn_value_string(as_text(content, tag));
    if (same_text(tag, "as_scalar_type"))
        return tn_value_int(dtype_from_code(as_int(content, tag)));
    if (same_text(tag, "as_memory_format"))
        return tn_value_int(format_from_code(as_int(content, tag)));
    if (same_text(tag, "as_device"))
        return tn_value_device(tn_cpu());
    if (!same_text(tag, "as_none"))
        tn_error_set(TN_ERROR_UNSUPPORTED, "it has an argument \"%.40s\", which this library cannot read", tag);
    return (tn_value){TN_VALUE_NONE, {0}};
}

static bool is_one_of(const char *tag, const char *first, const char *second) {
    return same_text(tag, first) || same_text(tag, second);
}

void read_argument(const struct walk *walk, json_t *value, tn_dtype cast, struct argument *argument) {
    if (value_name(value)) {
        argument_set_var(argument, find_converted(walk, value_name(value), cast));
        return;
    }
    json_t *content;
    const char *tag = as_union(value, &content);
    if (is_one_of(tag, "as_sym_int", "as_sym_float") || is_one_of(tag, "as_sym_bool", "as_optional_tensor"))
        tag = as_union(content, &content);
    if (is_one_of(tag, "as_tensors", "as_optional_tensors"))
        read_tensors(walk, content, cast, argument);
    else if (is_one_of(tag, "as_ints", "as_sym_ints") || same_text(tag, "as_bools"))
        read_ints(walk, content, tag, argument);
    else if (is_one_of(tag, "as_floats", "as_sym_floats"))
        read_floats(content, tag, argument);
    else if (same_text(tag, "as_complex"))
        argument_set_var(argument,
                         add_number(walk, tn_complex_number(as_real(json_object_get(content, "real"), "real"),
                                                            as_real(json_object_get(content, "imag"), "imag"))));
    else
        argument->operand.value = read_literal(tag, content);
}

tn_variable read_as_var(const struct walk *walk, json_t *value) {
    struct argument argument = {0};
    read_argument(walk, value, TN_DTYPE_AUTO, &argument);
    tn_value literal = argument.operand.value;
    tn_variable var = literal.kind == TN_VALUE_TENSOR && argument.vars ? argument.vars[0] : NO_VAR;
    if (literal.kind == TN_VALUE_BOOL)
        var = add_number(walk, tn_bool(literal.as.integer));
    else if (literal.kind == TN_VALUE_INT)
        var = add_number(walk, tn_int(literal.as.integer));
    else if (literal.kind == TN_VALUE_FLOAT)
        var = add_number(walk, tn_float(literal.as.real));
    else if (!var.node && literal.kind != TN_VALUE_NONE && literal.kind != TN_VALUE_STRING)
        fault("it has something else where a tensor or a number belongs");
    arguments_free(&argument, 1);
    return var;
}
