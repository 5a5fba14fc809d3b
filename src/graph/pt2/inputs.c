/* The inputs of an exported model, and the sizes that they may have. A dynamic size is an expression in SymPy's long
   form. Those that Dim can make are read: a symbol, perhaps times one integer and plus another. */
#include "graph/pt2/pt2.h"

/* Larger factors and bounds than these are taken as unknown, so nothing here overflows. */
#define LARGEST_FACTOR (INT64_C(1) << 20)
#define LARGEST_BOUND (INT64_C(1) << 40)

struct linear {
    char symbol[32]; /* empty if the expression has another form */
    int64_t scale, offset;
};

static const char *read_integer(const char *text, int64_t *value) {
    char *end;
    text = text ? after_prefix(text, "Integer(") : NULL;
    *value = text ? strtoll(text, &end, 10) : 0;
    return text && *value > -LARGEST_FACTOR && *value < LARGEST_FACTOR ? after_prefix(end, ")") : NULL;
}

static const char *skip(const char *text, const char *expected) {
    return text ? after_prefix(text, expected) : NULL;
}

/* "Add(Mul(Integer(2), Symbol('s0', positive=True)), Integer(1))", with or without the Add and the Mul. */
static struct linear read_linear(const char *expression) {
    struct linear form = {.scale = 1};
    const char *sum = after_prefix(expression, "Add("), *at = sum ? sum : expression,
               *product = after_prefix(at, "Mul(");
    if (product)
        at = skip(read_integer(product, &form.scale), ", ");
    const char *symbol = skip(at, "Symbol('");
    at = skip(symbol ? strchr(symbol, ')') : NULL, product ? "))" : ")");
    if (sum)
        at = skip(read_integer(skip(at, ", "), &form.offset), ")");
    if (symbol && at && !*at && form.scale > 0 && strcspn(symbol, "'") < sizeof form.symbol)
        memcpy(form.symbol, symbol, strcspn(symbol, "'"));
    return form;
}

static tn_size_range range_of(const struct walk *walk, const char *expression) {
    struct linear form = read_linear(expression);
    json_t *bounds = json_object_get(json_object_get(walk->import->model, "range_constraints"), form.symbol);
    json_t *max = json_object_get(bounds, "max_val");
    int64_t least = json_integer_value(json_object_get(bounds, "min_val")), most = json_integer_value(max);
    /* The exporter assumes 2 or more, and PyTorch then takes less. */
    if (least == 2)
        least = 1;
    tn_size_range range = {0, INT64_MAX, 0};
    if (least > 0 && least < LARGEST_BOUND && least * form.scale + form.offset > 0)
        range.least = least * form.scale + form.offset;
    if (json_is_integer(max) && most >= 0 && most < LARGEST_BOUND)
        range.most = most * form.scale + form.offset;
    return range;
}

/* `symbols` numbers the expressions. */
static tn_variable add_tensor_input(const struct walk *walk, const char *name, json_t *symbols) {
    json_t *record = tensor_record(walk, name), *size;
    tn_size_range ranges[TN_MAX_DIMS];
    tn_input_spec spec = {.size = sizeof spec,
                          .shape = example_sizes(record, "sizes"),
                          .device = tn_cpu(),
                          .dtype = dtype_from_code(int_field(record, "dtype"))};
    FOR_EACH_ITEM (d, size, json_object_get(record, "sizes")) {
        const char *expression = expression_of(size);
        ranges[d] = (tn_size_range){spec.shape.at[d], spec.shape.at[d], 0};
        /* A size that the export found to be fixed after all is "Integer(3)". */
        if (!expression || !strstr(expression, "Symbol("))
            continue;
        if (!json_object_get(symbols, expression))
            put_json(symbols, expression, json_integer((json_int_t)json_object_size(symbols) + 1));
        ranges[d] = range_of(walk, expression);
        ranges[d].symbol = json_integer_value(json_object_get(symbols, expression));
        spec.shape.at[d] = example_size(size, ranges[d].least);
        spec.ranges = ranges;
    }
    return admit_node(walk->import) ? tn_program_add_input(walk->import->program, name, &spec) : STAND_IN;
}

static tn_variable add_integer_input(const struct walk *walk, const char *name) {
    tn_input_spec spec = {.size = sizeof spec, .device = tn_cpu(), .dtype = TN_INT64};
    return admit_node(walk->import) ? tn_program_add_input(walk->import->program, name, &spec) : STAND_IN;
}

static json_t *user_input(json_t *spec) {
    return json_object_get(json_object_get(spec, "user_input"), "arg");
}

/* ---- Sizes that follow from others, which the signature cannot say, so assertions do ---- */

static tn_variable size_var(const struct walk *walk, const char *input, int64_t dim) {
    return EMIT(walk, "sym_size.int", VAR(find_value(walk, input)), LITERAL(int, dim));
}

/* `roots` has, for each symbol, [input, dimension, scale, offset] of a size that gives it. */
static void note_root(json_t *roots, const char *input, size_t dim, const struct linear *form) {
    if (!json_object_get(roots, form->symbol) || (form->scale == 1 && form->offset == 0))
        put_json(roots, form->symbol,
                 json_pack("[siII]", input, (int)dim, (json_int_t)form->scale, (json_int_t)form->offset));
}

/* "2n + 1" */
static tn_text linear_text(long long scale, long long offset) {
    tn_text text;
    int length = scale == 1 ? sprintf(text.text, "n") : sprintf(text.text, "%lldn", scale);
    if (offset != 0)
        sprintf(text.text + length, " %c %lld", offset < 0 ? '-' : '+', llabs(offset));
    return text;
}

static void assert_relation(const struct walk *walk, json_t *roots, const char *input, size_t dim,
                            const struct linear *form) {
    const char *source = "";
    json_int_t source_dim = 0, scale = 1, offset = 0;
    json_unpack(json_object_get(roots, form->symbol), "[sIII]", &source, &source_dim, &scale, &offset);
    tn_variable root = size_var(walk, source, source_dim);
    if (scale != 1 || offset != 0)
        root = EMIT(walk, "floor_divide", VAR(EMIT(walk, "sub.Tensor", VAR(root), LITERAL(int, offset))),
                    LITERAL(int, scale));
    tn_variable scaled = EMIT(walk, "mul.Tensor", VAR(root), LITERAL(int, form->scale));
    tn_variable expected = EMIT(walk, "add.Tensor", VAR(scaled), LITERAL(int, form->offset));
    tn_variable holds = EMIT(walk, "eq.Tensor", VAR(size_var(walk, input, (int64_t)dim)), VAR(expected));
    char message[400];
    int length = snprintf(
        message, sizeof message, "dimension %zu of input `%s` must be %s, where dimension %lld of `%s` is %s", dim,
        input, linear_text(form->scale, form->offset).text, source_dim, source, linear_text(scale, offset).text);
    if (length >= (int)sizeof message)
        fault("the name of an input is too long");
    EMIT(walk, "_assert_async.msg", VAR(holds), LITERAL(string, message));
}

static void relate_sizes(const struct walk *walk, json_t *specs, json_t *roots, bool roots_are_known) {
    json_t *spec, *size;
    FOR_EACH_ITEM (i, spec, specs) {
        const char *input = value_name(user_input(spec));
        FOR_EACH_ITEM (d, size, json_object_get(tensor_record(walk, input), "sizes")) {
            struct linear form = read_linear(expression_of(size) ? expression_of(size) : "");
            if (*form.symbol && !roots_are_known)
                note_root(roots, input, d, &form);
            else if (*form.symbol && (form.scale != 1 || form.offset != 0))
                assert_relation(walk, roots, input, d, &form);
        }
    }
}

void add_inputs(const struct walk *walk, json_t *specs) {
    json_t *symbols = json_object(), *roots = json_object(), *spec;
    FOR_EACH_ITEM (i, spec, specs) {
        const char *name = value_name(user_input(spec));
        if (name && json_object_get(walk->vars, name))
            fault("two inputs have this name");
        else if (name && json_object_get(user_input(spec), "as_tensor"))
            define_value(walk, name, add_tensor_input(walk, name, symbols));
        else if (name && json_object_get(user_input(spec), "as_sym_int"))
            define_value(walk, name, add_integer_input(walk, name));
        else if (name)
            tn_error_set(TN_ERROR_UNSUPPORTED, "this input is neither a tensor nor an integer");
        fault_within(name ? name : "");
    }
    FOR_EACH_ITEM (i, spec, specs) {
        const char *name = value_name(user_input(spec));
        if (name && json_object_get(user_input(spec), "as_sym_int"))
            define_value(walk, name, EMIT(walk, "_local_scalar_dense", VAR(find_value(walk, name))));
    }
    relate_sizes(walk, specs, roots, false);
    relate_sizes(walk, specs, roots, true);
    json_decref(roots);
    json_decref(symbols);
}
