/* Which calls of a program become which quantized ops, and which of the values between them are bytes.

   A recipe names nodes by id, so it holds for any copy of the program: the one that observes or trains, and the one
   that is converted. */
#ifndef QUANT_RECIPE_H
#define QUANT_RECIPE_H

#include "quant/qconfig.h"

enum step_kind {
    STEP_LINEAR,
    STEP_CONV,
    STEP_LOOKUP,
    /* These three are in a recipe only if they take and give bytes. */
    STEP_ADD,
    STEP_NORM,
    STEP_CARRY /* pooling, views and the like, whose result has its operands' range */
};

/* Ranges are numbered from 1, and each has an observer. */
enum { NO_RANGE = 0 };

/* Calls that become one op: the first, then any batch norm, sum and activation. */
struct step {
    enum step_kind kind;
    int32_t first, norm, sum, last; /* ids, or 0 */
    int residual_arg;               /* of `sum` */
    const char *activation;
    char *path; /* of the weight; or NULL */
    /* Of the first operand, of the residual or second operand, and of the result. NO_RANGE means reals. */
    int32_t input_range, other_range, output_range;
    bool real_input;      /* a product's input has a range, but comes as reals */
    bool make_contiguous; /* the result is real, and something may depend on its strides */
};

struct recipe {
    enum form form;
    struct weight_rule weights;
    struct step *steps;
    int64_t count, capacity;
    int32_t range_count;
};

static inline bool is_product(const struct step *step) {
    return step->kind == STEP_LINEAR || step->kind == STEP_CONV;
}

/* Which argument of the first call is the weight. */
static inline int weight_arg(const struct step *step) {
    return step->kind == STEP_LOOKUP ? 0 : 1;
}

/* For a normalized program in eval mode. recipe_free must follow, whatever it gives. */
bool make_recipe(struct recipe *recipe, tn_program *program, const struct settings *settings);
void recipe_free(const struct recipe *recipe);

/* Edits the program, and gives the finished one. `observers` is their list; or NULL if the form has none. */
tn_program *apply_recipe(tn_program *program, const struct recipe *recipe, tn_module *observers, const char *caller);

#endif
