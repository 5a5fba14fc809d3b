/* Rows for matrix products. */
#include "ops/table/model.h"

/* An operand as a batch of matrices, whose last two dimensions may be stored the other way round. */
struct matrices {
    struct array array;
    bool transposed;
    int64_t rows, columns;
    tn_dims batch;
};

/* A vector is a row, or if transposed a column. */
static struct matrices matrices_of(struct array array, bool transposed) {
    if (array.shape.count == 1)
        array.shape = TN_DIMS(1, array.count);
    tn_dims batch = array.shape;
    batch.count -= 2;
    const int64_t *last = array.shape.at + batch.count;
    return (struct matrices){array, transposed, last[transposed], last[!transposed], batch};
}

static number entry(struct matrices matrices, tn_dims at, int64_t row, int64_t column) {
    at.at[at.count - 2] = matrices.transposed ? column : row;
    at.at[at.count - 1] = matrices.transposed ? row : column;
    return *element_at(matrices.array, at);
}

static void multiply(const struct model *model, bool transpose_a, bool transpose_b) {
    struct array left = model_array(model, 0), right = model_array(model, 1), bias = model_array(model, 2);
    struct matrices a = matrices_of(left, transpose_a), b = matrices_of(right, transpose_b || right.shape.count == 1);
    tn_dims full = broadcast_shape(a.batch, b.batch), shape = full;
    full.at[full.count++] = a.rows;
    full.at[full.count++] = b.columns;
    if (left.shape.count > 1)
        shape.at[shape.count++] = a.rows;
    if (right.shape.count > 1)
        shape.at[shape.count++] = b.columns;
    struct array result = model_result(model, shape);
    for (int64_t i = 0; i < result.count; i++) {
        tn_dims at = coordinates_of(full, i);
        result.at[i] = bias.at ? *element_at(bias, at) : 0;
        for (int64_t k = 0; k < a.columns; k++)
            result.at[i] += entry(a, at, at.at[at.count - 2], k) * entry(b, at, k, at.at[at.count - 1]);
    }
}

static void product(const struct model *model) {
    multiply(model, model_int(model, 3, false), model_int(model, 4, false));
}

static void linear(const struct model *model) {
    multiply(model, false, true);
}

ROW("_matmul", NUMBERS,
    {"<2,3> <3,4> None False False", "<3,2> <3,4> <4> True False", "<2,3> <4,3> <4> False True",
     "<3,2> <4,3> None True True", "<2,2,3> <2,3,4> <4> False False", "<2,3,2> <2,4,3> None True True",
     "<1,9> <19,9> <19> False True", "<9,1> <1,5> None False False", "<2,0> <0,4> <4> False False",
     "<0,3> <3,4> None False False", "float32: <17,33> <33,35> <35> False False"},
    .model = product);
ROW("mm", NUMBERS,
    {"<2,3> <3,4>", "<3,3> <3,3>", "<5,4> <4,1>", "<2,0> <0,4>", "<2,3> <3,0>",
     "<3> <3,4> ! SHAPE mm: expected tensors of 2 dimensions, but got [3] and [3, 4]",
     "float32: <2,2> float64<2,2> ! DTYPE mm: expected tensors of one dtype, but got float32 and float64"},
    .model = product);
ROW("bmm", NUMBERS,
    {"<2,2,3> <2,3,4>", "<1,3,3> <1,3,3>", "<0,2,3> <0,3,4>", "<2,2,0> <2,0,4>",
     "<2,2,3> <1,3,4> ! SHAPE bmm: cannot multiply [2, 2, 3] by [1, 3, 4]"},
    .model = product);
ROW("matmul", NUMBERS,
    {"<2,3> <3,4>", "<3> <3>", "<3> <3,4>", "<2,3> <3>", "<2,2,3> <3,4>", "<2,3> <2,3,4>", "<3> <2,3,4>", "<2,2,3> <3>",
     "<2,2,3> <2,3,3>", "<2,1,2,3> <3,3,4>", "<1,2,3> <2,3,4>", "<0> <0>", "<2,0,3> <3,4>", "<2,2,0> <0,4>",
     "<2,3> <4,5> ! SHAPE matmul: cannot multiply [2, 3] by [4, 5]",
     "<2,2,3> <3,3,4> ! SHAPE matmul: cannot multiply [2, 2, 3] by [3, 3, 4]",
     "<> <3> ! SHAPE matmul: cannot multiply [] by [3]"},
    .model = product);
ROW("linear", NUMBERS,
    {"<2,3> <4,3> <4>", "<2,3> <4,3>", "<3> <4,3> <4>", "<2,2,3> <4,3> <4>", "<2,3> <3>", "<2,3> <4,3> <1>",
     "<0,3> <4,3> <4>", "<2,0> <4,0> <4>",
     "<2,3> <3,4> ! SHAPE linear: an input of shape [2, 3] does not fit a weight of shape [3, 4]",
     "<2,3> <4,3> <3> ! SHAPE linear: expected a bias of shape [4], but got [3]"},
    .model = linear);
