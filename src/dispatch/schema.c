/* The parser of op schemas. */
#include "dispatch/schema.h"
#include "core/c_locale.h"
#include "core/heap.h"

#include <string.h>
#include <tensor/error.h>

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct parser {
    const char *text, *at;
};

static bool expected(const struct parser *parser, const char *what) {
    tn_error_set(TN_ERROR_ARGUMENT, "register_op: expected %s at character %td of \"%s\"", what,
                 parser->at - parser->text + 1, parser->text);
    return false;
}

static void skip_spaces(struct parser *parser) {
    parser->at += strspn(parser->at, " ");
}

/* Moves past `token` if it comes next. A word must end where the token does. */
static bool accept(struct parser *parser, const char *token) {
    skip_spaces(parser);
    size_t length = strlen(token);
    if (strncmp(parser->at, token, length) != 0 ||
        (strchr(WORD_CHARACTERS, *token) && strspn(parser->at, WORD_CHARACTERS) != length))
        return false;
    parser->at += length;
    return true;
}

static bool expect(struct parser *parser, const char *token) {
    return accept(parser, token) || expected(parser, token);
}

static char *copy_text(const char *start, size_t length) {
    char *copy = heap_zeroed(length + 1, 1);
    return copy ? memcpy(copy, start, length) : NULL;
}

static char *parse_name(struct parser *parser, const char *characters) {
    skip_spaces(parser);
    size_t length = strspn(parser->at, characters);
    if (length == 0) {
        expected(parser, "a name");
        return NULL;
    }
    parser->at += length;
    return copy_text(parser->at - length, length);
}

static bool parse_integer(struct parser *parser, int64_t *value) {
    char *end;
    *value = strtoll(parser->at, &end, 10);
    if (end == parser->at)
        return expected(parser, "an integer");
    parser->at = end;
    return true;
}

static bool parse_number(struct parser *parser, tn_value *value) {
    skip_spaces(parser);
    if (strspn(parser->at, "-0123456789") == strcspn(parser->at, ",) ")) {
        value->kind = TN_VALUE_INT;
        return parse_integer(parser, &value->as.integer);
    }
    char *end;
    locale_t before = c_locale_begin();
    *value = tn_value_float(strtod(parser->at, &end));
    c_locale_end(before);
    if (end == parser->at)
        return expected(parser, "a default value");
    parser->at = end;
    return true;
}

static bool parse_dims(struct parser *parser, tn_value *value) {
    tn_dims *dims = heap_zeroed(1, sizeof *dims);
    *value = tn_value_dims(dims);
    if (!dims || accept(parser, "]"))
        return dims != NULL;
    do {
        if (!parse_integer(parser, &dims->at[dims->count++]))
            return false;
    } while (dims->count < TN_MAX_DIMS && accept(parser, ","));
    return expect(parser, "]");
}

static bool parse_string(struct parser *parser, tn_value *value) {
    size_t length = strcspn(parser->at, parser->at[-1] == '"' ? "\"" : "'");
    if (!parser->at[length])
        return expected(parser, "a closing quote");
    *value = tn_value_string(copy_text(parser->at, length));
    parser->at += length + 1;
    return value->as.string != NULL;
}

static bool parse_default(struct parser *parser, tn_value *value) {
    static const struct {
        const char *word;
        tn_value value;
    } words[] = {
        {"None", {TN_VALUE_NONE, {0}}},       {"True", {TN_VALUE_BOOL, {1}}},
        {"False", {TN_VALUE_BOOL, {0}}},      {"Mean", {TN_VALUE_INT, {1}}},
        {"long", {TN_VALUE_INT, {TN_INT64}}}, {"contiguous_format", {TN_VALUE_INT, {TN_CONTIGUOUS_FORMAT}}},
    };
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (accept(parser, words[i].word)) {
            *value = words[i].value;
            return true;
        }
    }
    if (accept(parser, "["))
        return parse_dims(parser, value);
    if (accept(parser, "\"") || accept(parser, "'"))
        return parse_string(parser, value);
    return parse_number(parser, value);
}

/* Moves past an alias annotation, such as (a) or (a!), and tells whether it marks a write. */
static bool parse_annotation(struct parser *parser) {
    size_t length = *parser->at == '(' ? strcspn(parser->at, ")") : 0;
    bool written = memchr(parser->at, '!', length) != NULL;
    if (length > 0 && parser->at[length])
        parser->at += length + 1;
    return written;
}

static bool parse_brackets(struct parser *parser, struct parameter *parameter) {
    if (parameter->type == ARG_FLOAT) {
        parameter->type = ARG_FLOATS;
        return expect(parser, "]");
    }
    if (parameter->type != ARG_TENSOR && parameter->type != ARG_INT)
        return expected(parser, "a list of tensors, ints or floats");
    parameter->type = parameter->type == ARG_TENSOR ? ARG_LIST : ARG_DIMS;
    if (accept(parser, "]"))
        return true;
    int64_t length;
    if (!parse_integer(parser, &length) || length < 1 || length > TN_MAX_DIMS)
        return expected(parser, "a length of 1 to 16");
    parameter->length = (int)length;
    return expect(parser, "]");
}

static bool parse_type(struct parser *parser, struct parameter *parameter, bool *written) {
    static const struct {
        const char *word;
        enum arg_type type;
    } types[] = {
        {"Tensor", ARG_TENSOR},    {"Scalar", ARG_SCALAR},       {"bool", ARG_BOOL},     {"int", ARG_INT},
        {"SymInt", ARG_INT},       {"float", ARG_FLOAT},         {"str", ARG_STRING},    {"Generator", ARG_GENERATOR},
        {"ScalarType", ARG_DTYPE}, {"MemoryFormat", ARG_FORMAT}, {"Device", ARG_DEVICE},
    };
    size_t i = 0;
    while (!accept(parser, types[i].word))
        if (++i == sizeof types / sizeof *types)
            return expected(parser, "a type");
    parameter->type = types[i].type;
    parameter->on_host = parameter->type == ARG_TENSOR && strncmp(parser->at, "(cpu", 4) == 0;
    *written = parameter->type == ARG_TENSOR && parse_annotation(parser);
    parameter->optional_items = parameter->type == ARG_TENSOR && !*written && accept(parser, "?[");
    if ((parameter->optional_items || accept(parser, "[")) && !parse_brackets(parser, parameter))
        return false;
    parameter->optional = accept(parser, "?");
    return true;
}

static bool parse_parameter(struct parser *parser, struct schema *schema) {
    if (accept(parser, "*"))
        return true;
    if (schema->arg_count == TN_MAX_ARGS)
        return expected(parser, "at most 16 arguments");
    uint32_t bit = UINT32_C(1) << schema->arg_count;
    struct parameter *parameter = &schema->parameters[schema->arg_count++];
    bool written = false;
    if (!parse_type(parser, parameter, &written))
        return false;
    schema->tensors |= parameter->type == ARG_TENSOR ? bit : 0;
    schema->lists |= parameter->type == ARG_LIST ? bit : 0;
    schema->written |= written ? bit : 0;
    parameter->name = parse_name(parser, WORD_CHARACTERS);
    return parameter->name && (!accept(parser, "=") || parse_default(parser, &parameter->fallback));
}

static bool parse_result(struct parser *parser, struct schema *schema) {
    if (schema->result_count == TN_MAX_RESULTS)
        return expected(parser, "at most 8 results");
    schema->result_count++;
    if (!expect(parser, "Tensor"))
        return false;
    parse_annotation(parser);
    return true;
}

static bool parse_named_result(struct parser *parser, struct schema *schema) {
    if (!parse_result(parser, schema))
        return false;
    skip_spaces(parser);
    parser->at += strspn(parser->at, WORD_CHARACTERS);
    return true;
}

/* The items of a list whose opening parenthesis has been read. */
static bool parse_items(struct parser *parser, struct schema *schema, bool (*item)(struct parser *, struct schema *)) {
    if (accept(parser, ")"))
        return true;
    do {
        if (!item(parser, schema))
            return false;
    } while (accept(parser, ","));
    return expect(parser, ")");
}

static bool parse_results(struct parser *parser, struct schema *schema) {
    if (accept(parser, "("))
        return parse_items(parser, schema, parse_named_result);
    if (accept(parser, "bool")) {
        schema->result_count = 1;
        schema->returns_bool = true;
        return true;
    }
    if (!parse_result(parser, schema))
        return false;
    schema->returns_list = accept(parser, "[]");
    return true;
}

bool schema_parse(struct schema *schema, const char *text) {
    struct parser parser = {text, text};
    schema->name = parse_name(&parser, WORD_CHARACTERS ".:");
    if (!schema->name)
        return false;
    const char *label = schema->name + strspn(schema->name, "_");
    schema->label = copy_text(label, strcspn(label, "."));
    if (!schema->label || !expect(&parser, "(") || !parse_items(&parser, schema, parse_parameter) ||
        !expect(&parser, "->") || !parse_results(&parser, schema))
        return false;
    skip_spaces(&parser);
    return !*parser.at || expected(&parser, "the end");
}

bool is_identifier(const char *text) {
    return *text && !text[strspn(text, WORD_CHARACTERS)];
}

bool schema_lacks_arg(const struct schema *schema, int index) {
    if (index < 0 || index >= schema->arg_count)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: has no argument %d", schema->label, index);
    else
        tn_error_set(TN_ERROR_ARGUMENT, "%s: argument %d, `%s`, was read as a type that it does not have",
                     schema->label, index, schema->parameters[index].name);
    return false;
}

void schema_free(struct schema *schema) {
    for (int i = 0; i < schema->arg_count; i++) {
        const tn_value *fallback = &schema->parameters[i].fallback;
        if (fallback->kind == TN_VALUE_DIMS)
            free((void *)fallback->as.dims);
        if (fallback->kind == TN_VALUE_STRING)
            free((void *)fallback->as.string);
        free(schema->parameters[i].name);
    }
    free(schema->name);
    free(schema->label);
}
