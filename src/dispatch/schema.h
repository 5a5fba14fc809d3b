/* An op's name and signature, read from ATen's notation. */
#ifndef DISPATCH_SCHEMA_H
#define DISPATCH_SCHEMA_H

#include <tensor/call.h>

enum arg_type {
    ARG_TENSOR,
    ARG_SCALAR,
    ARG_LIST,
    ARG_BOOL,
    ARG_INT,
    ARG_DTYPE,
    ARG_FORMAT,
    ARG_FLOAT,
    ARG_DIMS,
    ARG_FLOATS,
    ARG_STRING,
    ARG_DEVICE,
    ARG_GENERATOR
};

struct parameter {
    enum arg_type type;
    bool optional;
    bool optional_items; /* a Tensor?[] */
    bool on_host;        /* a Tensor(cpu) */
    int length;          /* the N of an int[N], or 0 */
    tn_value fallback;   /* of kind TN_VALUE_DEFAULT if there is none */
    char *name;
};

struct schema {
    char *name;  /* "max.dim" */
    char *label; /* for messages: without the overload or leading underscores */
    int arg_count, result_count;
    bool returns_list, returns_bool;
    uint32_t tensors; /* a bit for each Tensor argument */
    uint32_t lists;   /* for each Tensor[] */
    uint32_t written; /* for those of either kind that the op writes */
    struct parameter parameters[TN_MAX_ARGS];
};

/* Fills in a zeroed schema, which is to be freed even on failure. */
bool schema_parse(struct schema *schema, const char *text);
void schema_free(struct schema *schema);

/* Whether the text is one or more letters, digits and underscores. */
bool is_identifier(const char *text);

bool schema_lacks_arg(const struct schema *schema, int index);

/* Whether there is such an argument, of a type from `first` to `last`; otherwise it records an error. */
static inline bool schema_has_arg(const struct schema *schema, int index, enum arg_type first, enum arg_type last) {
    return (index >= 0 && index < schema->arg_count && schema->parameters[index].type >= first &&
            schema->parameters[index].type <= last) ||
           schema_lacks_arg(schema, index);
}

/* Visits the set bits of a mask, lowest first. */
#define FOR_EACH_BIT(index, mask)                                                                                      \
    for (uint32_t rest_ = (mask), index; rest_ && ((index) = (uint32_t)__builtin_ctz(rest_), true); rest_ &= rest_ - 1)

#endif
