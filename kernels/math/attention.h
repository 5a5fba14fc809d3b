/* Attention as every back end sees it: a batch of matrices for each array, and the numbering of dropout's draws. */
#ifndef KERNELS_MATH_ATTENTION_H
#define KERNELS_MATH_ATTENTION_H

#include "math/philox.h"

#include <string.h>

/* The heads count as two dimensions: those within a group, which share a key and a value, and the groups. */
#define ATTENTION_BATCH_DIMS (TN_MAX_DIMS - 1)

enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_MASK,
    ATTENTION_OUTPUT,
    ATTENTION_GRAD,
    ATTENTION_QUERY_GRAD,
    ATTENTION_KEY_GRAD,
    ATTENTION_VALUE_GRAD,
    ATTENTION_MASK_GRAD,
    ATTENTION_ROLES
};

/* The first four arguments have the first four roles. */
enum {
    ATTENTION_SEED_ARG = ATTENTION_MASK + 1,
    ATTENTION_DROPOUT_P_ARG,
    ATTENTION_IS_CAUSAL_ARG,
    ATTENTION_SCALE_ARG,
    ATTENTION_GRAD_ARG,
    ATTENTION_OUTPUT_ARG,
    ATTENTION_STATISTICS_ARG
};

/* Strides count elements, and are 0 where the array is broadcast. */
typedef struct attention_array {
    void *data;
    int64_t batch_strides[ATTENTION_BATCH_DIMS];
    int64_t row_stride, column_stride;
    int64_t columns;
    tn_dtype dtype; /* TN_DTYPE_AUTO if the op has no such array */
} attention_array;

typedef struct attention_dropout {
    const int64_t *seed; /* on the device; NULL if nothing is dropped */
    uint64_t threshold;  /* of being kept */
    double boost;        /* of the weights that are */
} attention_dropout;

/* Matrices are numbered in row-major order. So query i of matrix m is row m * queries + i of all. */
typedef struct attention_problem {
    attention_array arrays[ATTENTION_ROLES];
    int64_t batch[ATTENTION_BATCH_DIMS]; /* innermost first, starting with the group */
    int64_t batch_dims, matrices;
    int64_t queries, keys, key_size, value_size;
    void *statistics; /* each row's peak, and then each row's log(sum(exp(score - peak))) */
    /* NULL until a back end computes them. A row's delta is the sum of its weights times their gradients, which equals
       that of its output times the output's gradient. */
    void *deltas;
    attention_dropout dropout;
    double scale;
    bool causal, masked;
} attention_problem;

/* ---- In a kernel ---- */

/* Whether an array has a row for each key, and one matrix for a whole group. */
FORMULA bool attention_is_shared(int role) {
    return role == ATTENTION_KEY || role == ATTENTION_VALUE || role == ATTENTION_KEY_GRAD ||
           role == ATTENTION_VALUE_GRAD;
}

FORMULA int64_t attention_offset(const attention_problem *problem, int role, int64_t matrix) {
    int64_t offset = 0;
    for (int64_t d = 0; d < problem->batch_dims; d++) {
        offset += matrix % problem->batch[d] * problem->arrays[role].batch_strides[d];
        matrix /= problem->batch[d];
    }
    return offset;
}

/* The keys that the queries before `query_end` can see are those before this one. */
FORMULA int64_t attention_key_end(const attention_problem *problem, int64_t query_end) {
    return problem->causal && query_end < problem->keys ? query_end : problem->keys;
}

/* The words that decide on four neighbouring keys, of which `key` is one, in a row of all the matrices. */
FORMULA philox_words attention_draw(uint64_t seed, int64_t row, int64_t key, int64_t keys) {
    return philox(seed, (uint64_t)row * (((uint64_t)keys + 3) / 4) + (uint64_t)key / 4);
}

/* The mask's gradient has `count` contiguous matrices of `rows` rows, and each sums over `terms` of the problem's. */
typedef struct attention_mask_sums {
    int64_t count, terms, rows;
} attention_mask_sums;

FORMULA attention_mask_sums attention_mask_sums_of(const attention_problem *problem) {
    const attention_array *result = &problem->arrays[ATTENTION_MASK_GRAD];
    attention_mask_sums sums = {1, 1, result->row_stride != 0 ? problem->queries : 1};
    for (int64_t d = 0; d < problem->batch_dims; d++)
        *(result->batch_strides[d] != 0 ? &sums.count : &sums.terms) *= problem->batch[d];
    return sums;
}

/* The matrix that is a given term of a given sum. */
FORMULA int64_t attention_mask_term(const attention_problem *problem, int64_t sum, int64_t term) {
    int64_t matrix = 0, span = 1;
    for (int64_t d = 0; d < problem->batch_dims; d++) {
        int64_t *source = problem->arrays[ATTENTION_MASK_GRAD].batch_strides[d] != 0 ? &sum : &term;
        matrix += *source % problem->batch[d] * span;
        *source /= problem->batch[d];
        span *= problem->batch[d];
    }
    return matrix;
}

/* ---- On the host ---- */

/* For dimension -1, -2 and so on, where one that is missing has size 1. */
static inline int64_t attention_size(const tn_array *array, int64_t dim) {
    return array->ndim + dim >= 0 ? array->shape[array->ndim + dim] : 1;
}

static inline int64_t attention_stride(const tn_array *array, int64_t dim) {
    return attention_size(array, dim) != 1 ? array->strides[array->ndim + dim] : 0;
}

static inline attention_dropout attention_dropout_of(const tn_array *seed, double p) {
    attention_dropout dropout = {p > 0 ? (const int64_t *)seed->data : NULL, philox_threshold(1 - p),
                                 p < 1 ? 1 / (1 - p) : 0};
    return dropout;
}

static inline void attention_place(attention_problem *problem, int role, const tn_array *source) {
    attention_array *array = &problem->arrays[role];
    bool shared = attention_is_shared(role);
    array->data = source->data;
    array->dtype = source->dtype;
    array->columns = role == ATTENTION_MASK ? problem->keys : attention_size(source, -1);
    array->row_stride = attention_stride(source, -2);
    array->column_stride = attention_stride(source, -1);
    array->batch_strides[0] = shared ? 0 : attention_stride(source, -3);
    for (int64_t d = 1; d < problem->batch_dims; d++)
        array->batch_strides[d] = attention_stride(source, -2 - d) * (d == 1 && !shared ? problem->batch[0] : 1);
}

/* With one query for each head, a group's heads become the rows of one matrix, so its keys are read once. */
static inline void attention_stack_group(attention_problem *problem) {
    for (int role = 0; role < ATTENTION_ROLES; role++) {
        attention_array *array = &problem->arrays[role];
        array->row_stride += array->batch_strides[0];
        array->batch_strides[0] = 0;
    }
    problem->queries = problem->batch[0];
    problem->matrices /= problem->batch[0];
    problem->batch[0] = 1;
}

/* Reads a call of any of the three primitives, whose first result has the role `result`. */
static inline void attention_read(attention_problem *problem, const tn_kernel_call *call, int result) {
    const tn_kernel_arg *args = call->args;
    const tn_array *query = args[ATTENTION_QUERY].array, *value = args[ATTENTION_VALUE].array;
    memset(problem, 0, sizeof *problem);
    problem->queries = attention_size(query, -2);
    problem->keys = attention_size(value, -2);
    problem->key_size = attention_size(query, -1);
    problem->value_size = attention_size(value, -1);
    problem->batch_dims = query->ndim - 1;
    problem->matrices = problem->batch[0] =
        attention_size(value, -3) > 0 ? attention_size(query, -3) / attention_size(value, -3) : 1;
    for (int64_t d = 1; d < problem->batch_dims; d++)
        problem->matrices *= problem->batch[d] = attention_size(value, -2 - d);
    problem->dropout = attention_dropout_of(args[ATTENTION_SEED_ARG].array, args[ATTENTION_DROPOUT_P_ARG].real);
    problem->scale = args[ATTENTION_SCALE_ARG].real;
    problem->causal = args[ATTENTION_IS_CAUSAL_ARG].integer != 0;
    problem->masked = args[ATTENTION_MASK].array != NULL;

    for (int role = 0; role < ATTENTION_MASK + problem->masked; role++)
        attention_place(problem, role, args[role].array);
    bool forward = result == ATTENTION_OUTPUT;
    for (int i = 0; i < call->result_count - forward; i++)
        attention_place(problem, result + i, &call->results[i]);
    if (!forward) {
        attention_place(problem, ATTENTION_GRAD, args[ATTENTION_GRAD_ARG].array);
        attention_place(problem, ATTENTION_OUTPUT, args[ATTENTION_OUTPUT_ARG].array);
    }
    problem->statistics = forward ? call->results[1].data : args[ATTENTION_STATISTICS_ARG].array->data;
    if (problem->queries == 1 && !problem->causal)
        attention_stack_group(problem);
}

#endif
