/* A random call of an op, as a description from which its arguments can be made afresh, on any device. */
#ifndef TESTS_OPS_CALLS_RECIPE_H
#define TESTS_OPS_CALLS_RECIPE_H

#include "ops/table/sample.h"

#include <stdlib.h>

/* A tensor that has more elements than MOST_ELEMENTS is made only on the meta device. */
enum { MOST_ELEMENTS = 8192, MOST_OPERANDS = 48, MOST_ITEMS = 24 };

enum parameter_type {
    A_TENSOR,
    A_LIST,
    A_SCALAR,
    A_BOOL,
    AN_INT,
    SOME_INTS,
    A_FLOAT,
    SOME_FLOATS,
    A_STRING,
    A_DTYPE,
    A_FORMAT,
    A_DEVICE,
    A_GENERATOR,
    PARAMETER_TYPES
};

struct parameter {
    enum parameter_type type;
    int length; /* the N of an int[N] */
    bool optional, has_default, on_host;
};

/* An op, with its schema taken apart. */
struct subject {
    const tn_op *op;
    const char *name;
    const struct row *row;
    int count;
    struct parameter parameters[TN_MAX_ARGS];
};

struct operand {
    tn_tensor
        *elements; /* a vector that is not empty, repeated to fill the shape; or a number, which is used as it is */
    tn_dims shape, strides;
    int64_t offset;
    bool requires_grad, on_host;
};

struct ingredient {
    tn_value value; /* only its kind, for those that the members below describe */
    int count;
    int operands[MOST_ITEMS]; /* those of a tensor or a list; -1 is NULL, and two arguments may share one */
    tn_dims dims;
    tn_floats floats;
    char string[48];
};

struct recipe {
    const struct subject *subject;
    bool meta_only;
    int operand_count;
    struct operand operands[MOST_OPERANDS];
    struct ingredient args[TN_MAX_ARGS];
};

/* All draws come from drand48's state, one in an expression, so that a seed gives the same call with any compiler. */
static inline int below(int64_t count) {
    return (int)(lrand48() % count);
}

static inline bool one_in(int count) {
    return below(count) == 0;
}

#define ANY_OF(array) ((array)[below(COUNT_OF(array))])

/* In recipe.c. */
void subject_init(struct subject *subject, const tn_op *op);
/* Adds an operand with the shape and elements of a tensor, and gives its number. NULL, or a full recipe, gives -1. */
int recipe_add_operand(struct recipe *recipe, tn_tensor *tensor);
/* Takes the arguments whose bits are set in `args` from a sample of the op's row. */
void recipe_take_sample(struct recipe *recipe, uint32_t args);
/* Cuts the operands down to what their device can hold, and draws their strides. */
void recipe_lay_out(struct recipe *recipe);
/* Fills a value for each of the op's arguments, and `leaves` with the tensors that require a gradient. */
void recipe_values(const struct recipe *recipe, tn_device device, tn_value *values, tn_list *leaves);
void recipe_print(const struct recipe *recipe, FILE *file);

/* In mutations.c. The recipe's handles belong to the innermost scope. */
void recipe_draw(struct recipe *recipe, const struct subject *subject, int64_t seed);

/* In checks.c. */
struct verdict {
    const char *op;
    bool succeeded;
    const char *stage; /* set before each step, so that it outlasts a crash */
    char fault[400];   /* empty if there is none */
};

void recipe_check(const struct recipe *recipe, struct verdict *verdict);

#endif
