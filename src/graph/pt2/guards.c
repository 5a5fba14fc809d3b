/* The guards of an exported model: what it assumed of its inputs' sizes when it took a branch. PyTorch keeps them as
   Python, such as "L['x'].size()[0] % 2 == 0". They are parsed, and never run: integer arithmetic on sizes becomes
   assertions, and a guard with anything else in it is left out. */
#include "core/c_locale.h"
#include "graph/pt2/pt2.h"

#include <ctype.h>

enum { LONGEST_GUARD = 4000, DEEPEST_NESTING = 40, LONGEST_SHOWN = 300, NAME_ROOM = 200 };

struct term {
    tn_variable var; /* or none, for a literal */
    int64_t literal;
    json_t *symbol; /* if it is a dynamic size of an input, what the export calls that; or NULL */
    bool always;    /* it compares two sizes that the signature makes equal */
    bool is_remainder;
    bool tests_remainder; /* its last comparison has a remainder on the left */
};

struct parser {
    const struct walk *walk;
    json_t *specs, *places;
    const char *at;
    int depth;
    bool emits; /* false while it finds whether the guard is understood */
    bool failed;
};

static bool accept(struct parser *parser, const char *token) {
    const char *after = after_prefix(parser->at + strspn(parser->at, " "), token);
    if (after)
        parser->at = after;
    return after != NULL;
}

static void expect(struct parser *parser, const char *token) {
    parser->failed |= !accept(parser, token);
}

static tn_operand operand_of(const struct term *term) {
    return term->var.node ? tn_operand_variable(&term->var) : LITERAL(int, term->literal);
}

static struct term apply(const struct parser *parser, const char *op, struct term a, struct term b) {
    return (struct term){.var = parser->emits ? EMIT(parser->walk, op, operand_of(&a), operand_of(&b)) : STAND_IN,
                         .always = same_text(op, "eq.Tensor") && json_equal(a.symbol, b.symbol),
                         .is_remainder = same_text(op, "remainder.Tensor"),
                         .tests_remainder = a.is_remainder || (b.tests_remainder && after_prefix(op, "logical_"))};
}

static int64_t parse_integer(struct parser *parser) {
    size_t digits = strspn(parser->at, "0123456789");
    int64_t value = digits <= 18 ? strtoll(parser->at, NULL, 10) : 0;
    parser->failed |= digits == 0 || digits > 18;
    parser->at += digits;
    return value;
}

/* ---- Inputs ---- */

/* The length of the name in a ".field" that comes next; or 0, as for a call of a method. */
static size_t field_length(const char *at) {
    size_t length = 0;
    while (*at == '.' && (isalnum((unsigned char)at[1 + length]) || at[1 + length] == '_'))
        length++;
    return length > 0 && at[1 + length] != '(' ? length : 0;
}

/* The exporter names the input at L['pair'][0] "pair_0", and that at L['point'].x "point_x". */
static void parse_path(struct parser *parser, char *name, size_t room) {
    size_t length = 0;
    locale_t before = c_locale_begin();
    while (!parser->failed && length + 2 < room) {
        size_t count = field_length(parser->at);
        if (!accept(parser, count > 0 ? "." : "["))
            break;
        const char *closing = count > 0 ? "" : accept(parser, "'") ? "']" : "]";
        const char *end = parser->at + (count > 0 ? count : strcspn(parser->at, *closing == ']' ? "]" : "'"));
        if (length > 0)
            name[length++] = '_';
        for (; parser->at < end && length + 2 < room; parser->at++)
            name[length++] = isalnum((unsigned char)*parser->at) ? (char)tolower((unsigned char)*parser->at) : '_';
        if (*closing)
            expect(parser, closing);
    }
    c_locale_end(before);
    name[length] = '\0';
}

/* A place counts the inputs that the export fixed too. */
static const char *input_at(json_t *specs, size_t index) {
    size_t first = 0, count = json_array_size(specs);
    for (size_t end = count; first < end;) {
        json_t *spec = json_array_get(specs, (first + end) / 2);
        if (json_object_get(spec, "user_input") || json_object_get(spec, "constant_input"))
            end = (first + end) / 2;
        else
            first = (first + end) / 2 + 1;
    }
    return index < count ? value_name(json_object_get(json_array_get(specs, first + index), "user_input")) : NULL;
}

/* Paths such as L['x'] and L['X'] give one name, to which the exporter then adds a number; so the tree of the inputs is
   asked first. Strict exports say L['flat_args'][2]. */
static const char *parse_input_name(struct parser *parser, char *name) {
    const char *start = parser->at;
    parse_path(parser, name, NAME_ROOM);
    char path[NAME_ROOM];
    snprintf(path, sizeof path, "%.*s", (int)(parser->at - start), start);
    json_t *place = json_object_get(parser->places, path);
    if (place)
        return input_at(parser->specs, (size_t)json_integer_value(place));
    const char *number = after_prefix(name, "flat_args_");
    return number ? input_at(parser->specs, strtoul(number, NULL, 10)) : name;
}

static struct term parse_input(struct parser *parser) {
    char room[NAME_ROOM];
    const char *name = parse_input_name(parser, room);
    if (!name || !json_object_get(parser->walk->vars, name)) {
        parser->failed = true;
        return (struct term){0};
    }
    struct term input = {.var = find_value(parser->walk, name)};
    json_t *record = tensor_record(parser->walk, name);
    if (!record)
        return input;
    expect(parser, ".size()[");
    int64_t dim = parse_integer(parser);
    expect(parser, "]");
    struct term size = apply(parser, "sym_size.int", input, (struct term){.literal = dim});
    json_t *recorded = json_array_get(json_object_get(record, "sizes"), (size_t)dim);
    json_t *symbol = json_object_get(json_object_get(recorded, "as_expr"), "expr_str");
    size.symbol = json_is_string(symbol) && json_string_length(symbol) <= LONGEST_SHOWN ? symbol : NULL;
    parser->failed |= !recorded;
    return size;
}

/* ---- Expressions ---- */

/* A token comes before any that is the start of it. */
static const struct {
    const char *token, *op;
    int precedence;
} operators[] = {
    {"or ", "logical_or", 1}, {"and ", "logical_and", 2}, {"==", "eq.Tensor", 4},    {"!=", "ne.Tensor", 4},
    {"<=", "le.Tensor", 4},   {">=", "ge.Tensor", 4},     {"<", "lt.Tensor", 4},     {">", "gt.Tensor", 4},
    {"+", "add.Tensor", 5},   {"-", "sub.Tensor", 5},     {"//", "floor_divide", 6}, {"%", "remainder.Tensor", 6},
    {"*", "mul.Tensor", 6},
};

enum { ANY_PRECEDENCE = 1, ABOVE_NOT = 4, ABOVE_PRODUCTS = 7 };

static struct term parse_expression(struct parser *parser, int precedence);

static struct term parse_extreme(struct parser *parser, const char *op) {
    struct term term = parse_expression(parser, ANY_PRECEDENCE);
    while (!parser->failed && accept(parser, ","))
        term = apply(parser, op, term, parse_expression(parser, ANY_PRECEDENCE));
    expect(parser, ")");
    return term;
}

static struct term parse_operand(struct parser *parser) {
    if (accept(parser, "(")) {
        struct term term = parse_expression(parser, ANY_PRECEDENCE);
        expect(parser, ")");
        return term;
    }
    if (accept(parser, "-")) {
        struct term term = parse_expression(parser, ABOVE_PRODUCTS);
        return term.var.node ? apply(parser, "sub.Tensor", (struct term){0}, term)
                             : (struct term){.literal = -term.literal};
    }
    if (accept(parser, "not "))
        return apply(parser, "eq.Tensor", parse_expression(parser, ABOVE_NOT), (struct term){0});
    if (accept(parser, "max("))
        return parse_extreme(parser, "maximum");
    if (accept(parser, "min("))
        return parse_extreme(parser, "minimum");
    if (accept(parser, "L"))
        return parse_input(parser);
    parser->at += strspn(parser->at, " ");
    return (struct term){.literal = parse_integer(parser)};
}

/* The operator that comes next, if it binds at least this tightly; or -1. */
static int accept_operator(struct parser *parser, int precedence) {
    for (int i = 0; i < (int)(sizeof operators / sizeof *operators); i++)
        if (operators[i].precedence >= precedence && accept(parser, operators[i].token))
            return i;
    return -1;
}

static struct term parse_expression(struct parser *parser, int precedence) {
    parser->failed |= parser->depth == DEEPEST_NESTING;
    if (parser->failed)
        return (struct term){0};
    parser->depth++;
    struct term term = parse_operand(parser);
    bool has_compared = false;
    for (int i; !parser->failed && (i = accept_operator(parser, precedence)) >= 0;) {
        /* In Python, a < b < c is not (a < b) < c. */
        parser->failed |= has_compared && operators[i].precedence == ABOVE_NOT;
        has_compared = operators[i].precedence == ABOVE_NOT;
        term = apply(parser, operators[i].op, term, parse_expression(parser, operators[i].precedence + 1));
    }
    parser->depth--;
    return term;
}

/* The exporter notes that sizes are not 1 wherever they might broadcast. PyTorch lets an input's own sizes be 1 all the
   same, and so do we for those that follow from them. But "n % 2 != 1" comes from a branch. */
static bool only_excludes_one(const char *guard, const struct term *holds) {
    size_t length = strlen(guard);
    return length > 5 && same_text(guard + length - 5, " != 1") && !holds->tests_remainder;
}

static void add_guard(const struct walk *walk, json_t *specs, json_t *places, const char *guard) {
    if (strlen(guard) > LONGEST_GUARD)
        return;
    struct parser parser = {.walk = walk, .specs = specs, .places = places, .at = guard};
    struct term holds = parse_expression(&parser, ANY_PRECEDENCE);
    if (parser.failed || *parser.at || holds.always || only_excludes_one(guard, &holds))
        return;
    parser = (struct parser){.walk = walk, .specs = specs, .places = places, .at = guard, .emits = true};
    holds = parse_expression(&parser, ANY_PRECEDENCE);
    char message[LONGEST_SHOWN + 64];
    snprintf(message, sizeof message, "the model was exported for inputs where %s",
             strlen(guard) <= LONGEST_SHOWN ? guard : "another condition on their sizes holds");
    EMIT(walk, "_assert_async.msg", operand_of(&holds), LITERAL(string, message));
}

void add_guards(const struct walk *walk, json_t *specs) {
    json_t *seen = json_object(), *places = input_places(walk->import), *item;
    FOR_EACH_ITEM (i, item, json_object_get(walk->import->model, "guards_code")) {
        const char *guard = as_text(item, "guards_code");
        if (!json_object_get(seen, guard) && put_json(seen, guard, json_true()))
            add_guard(walk, specs, places, guard);
    }
    json_decref(places);
    json_decref(seen);
}
