/* What a row's model works with: the call's arguments as plain row-major arrays of complex doubles. */
#ifndef TESTS_OPS_TABLE_MODEL_H
#define TESTS_OPS_TABLE_MODEL_H

#include "ops/table/sample.h"

struct model {
    const struct row *row;
    const tn_value *args; /* TN_MAX_ARGS of them; those that were left out are TN_VALUE_DEFAULT */
    tn_dtype dtype;
    tn_list *results;
};

/* Its memory lasts as long as the scope. `at` is NULL for None. */
struct array {
    tn_dims shape;
    int64_t count;
    number *at;
};

struct array array_of(tn_tensor *tensor);
/* A Tensor argument, or a number as a 0-d array. */
struct array model_array(const struct model *model, int arg);
/* These give `otherwise` for an argument that is None or left out. */
double model_real(const struct model *model, int arg, double otherwise);
int64_t model_int(const struct model *model, int arg, int64_t otherwise);
/* One item of an int[], or its only one. */
int64_t model_item(const struct model *model, int arg, int item, int64_t otherwise);
/* Adds a result, full of zeros. */
struct array model_result(const struct model *model, tn_dims shape);

/* The coordinates of an element. */
tn_dims coordinates_of(tn_dims shape, int64_t index);
/* The element at these coordinates, to which the array broadcasts. */
number *element_at(struct array array, tn_dims coordinates);
tn_dims broadcast_shape(tn_dims a, tn_dims b);

/* The model of a row that has a formula. */
void apply_formula(const struct model *model);

#endif
