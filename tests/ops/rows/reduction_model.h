/* What the models of reductions share. */
#ifndef TESTS_OPS_ROWS_REDUCTION_MODEL_H
#define TESTS_OPS_ROWS_REDUCTION_MODEL_H

#include "ops/table/model.h"

/* The input's shape with 1 for each reduced dimension, and the result's own shape. */
struct reduction {
    struct array input;
    tn_dims kept, shape;
};

/* `value` is an int, an int[], or anything else for all dimensions. */
static inline bool is_reduced(tn_value value, int64_t dim, int64_t ndim) {
    tn_dims dims = value.kind == TN_VALUE_DIMS ? *value.as.dims : TN_NO_DIMS;
    dims = value.kind == TN_VALUE_INT ? TN_DIMS(value.as.integer) : dims;
    for (int64_t i = 0; i < dims.count; i++)
        if ((dims.at[i] + ndim) % ndim == dim)
            return true;
    return dims.count == 0;
}

static inline struct reduction reduction_over(struct array input, tn_value dims, bool keepdim) {
    struct reduction reduction = {input, input.shape, TN_NO_DIMS};
    for (int64_t dim = 0; dim < input.shape.count; dim++) {
        bool reduced = is_reduced(dims, dim, input.shape.count);
        reduction.kept.at[dim] = reduced ? 1 : input.shape.at[dim];
        if (!reduced || keepdim)
            reduction.shape.at[reduction.shape.count++] = reduction.kept.at[dim];
    }
    return reduction;
}

/* For the arguments (self, dim, keepdim). */
static inline struct reduction reduction_of(const struct model *model) {
    return reduction_over(model_array(model, 0), model->args[1], model_int(model, 2, false));
}

static inline struct array reduced_result(const struct model *model, struct reduction reduction) {
    struct array result = model_result(model, reduction.shape);
    result.shape = reduction.kept;
    return result;
}

/* The elements that make up one result, in order. */
struct terms {
    int64_t count;
    number *at;
};

typedef number (*summary)(struct terms terms, double parameter);

/* Adds a result, each of whose elements is `function` of its terms. */
static inline struct array summarise(const struct model *model, struct reduction reduction, summary function,
                                     double parameter) {
    struct array input = reduction.input, result = reduced_result(model, reduction);
    struct terms terms = {0, model_result(&(struct model){.results = tn_list_new()}, input.shape).at};
    for (int64_t slot = 0; slot < result.count; slot++) {
        terms.count = 0;
        for (int64_t i = 0; i < input.count; i++)
            if (element_at(result, coordinates_of(input.shape, i)) == &result.at[slot])
                terms.at[terms.count++] = input.at[i];
        result.at[slot] = function(terms, parameter);
    }
    return result;
}

static inline number p_norm(struct terms terms, double p) {
    double total = p == -INFINITY ? INFINITY : 0;
    for (int64_t i = 0; i < terms.count; i++) {
        double size = fabs(terms.at[i]);
        if (isinf(p))
            total = isnan(total) || (p > 0 ? total > size : total < size) ? total : size;
        else
            total += p == 0 ? size != 0 : pow(size, p);
    }
    return p == 0 || isinf(p) ? total : pow(total, 1 / p);
}

#endif
