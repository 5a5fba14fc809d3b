/* Rows for attention. */
#include "ops/table/model.h"

enum { QUERY, KEY, VALUE, MASK, SEED, DROPOUT_P, IS_CAUSAL, SCALE, GRAD, OUTPUT, STATISTICS };

/* One query's view of a call. An array of gradients may be absent. */
struct attention {
    struct array operands[MASK + 1], grads[MASK + 1];
    tn_dims rows; /* the batch shape, and then the number of queries */
    int64_t keys, key_size, value_size;
    double scale;
    bool causal;
};

enum { MOST_KEYS = 8 };

static int64_t size_of(struct array array, int64_t dim) {
    return array.shape.count + dim >= 0 ? array.shape.at[array.shape.count + dim] : 1;
}

static tn_dims extended(tn_dims dims, int64_t last) {
    dims.at[dims.count++] = last;
    return dims;
}

static int64_t row_count(const struct attention *attention) {
    int64_t count = 1;
    for (int64_t d = 0; d < attention->rows.count; d++)
        count *= attention->rows.at[d];
    return count;
}

static struct attention attention_of(const struct model *model, int causal_arg, bool grouped) {
    struct attention attention = {.causal = model_int(model, causal_arg, false)};
    for (int arg = QUERY; arg <= MASK; arg++)
        attention.operands[arg] = model_array(model, arg);
    for (int arg = QUERY; arg <= VALUE; arg++) {
        tn_dims batch = attention.operands[arg].shape;
        batch.count -= 2;
        if (grouped && arg != QUERY && batch.count > 0)
            batch.at[batch.count - 1] = 1;
        attention.rows = broadcast_shape(attention.rows, batch);
    }
    attention.rows = extended(attention.rows, size_of(attention.operands[QUERY], -2));
    attention.keys = size_of(attention.operands[KEY], -2);
    attention.key_size = size_of(attention.operands[KEY], -1);
    attention.value_size = size_of(attention.operands[VALUE], -1);
    attention.scale = model_real(model, causal_arg + 1, 1 / sqrt((double)attention.key_size));
    EXPECT(attention.keys <= MOST_KEYS);
    return attention;
}

/* The row for a key, in an array like the keys or the values, that the query at `at` uses. */
static number *shared_row(const struct attention *attention, struct array array, tn_dims at, int64_t key) {
    if (at.count > 1)
        at.at[at.count - 2] /= attention->rows.at[at.count - 2] / size_of(array, -3);
    at.at[at.count - 1] = key;
    return element_at(array, extended(at, 0));
}

static number inner_product(const number *a, const number *b, int64_t count) {
    number sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_multiple(number *to, const number *from, int64_t count, number factor) {
    for (int64_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

struct weights {
    double at[MOST_KEYS];
    double peak, sum;
};

static struct weights weights_at(const struct model *model, const struct attention *attention, tn_dims at) {
    const struct array *operands = attention->operands;
    struct weights weights = {.peak = -INFINITY};
    for (int64_t j = 0; j < attention->keys; j++) {
        double added = operands[MASK].at ? creal(*element_at(operands[MASK], extended(at, j))) : 0;
        if (operands[MASK].at && tn_tensor_dtype(model->args[MASK].as.tensor) == TN_BOOL)
            added = log(added);
        const number *query = element_at(operands[QUERY], extended(at, 0));
        double product = creal(inner_product(query, shared_row(attention, operands[KEY], at, j), attention->key_size));
        bool ahead = attention->causal && j > at.at[at.count - 1];
        weights.at[j] = ahead ? -INFINITY : (attention->key_size > 0 ? product * attention->scale : 0) + added;
        weights.peak = fmax(weights.peak, weights.at[j]);
    }
    if (weights.peak == -INFINITY)
        return (struct weights){.sum = 1};
    for (int64_t j = 0; j < attention->keys; j++)
        weights.sum += exp(weights.at[j] - weights.peak);
    for (int64_t j = 0; j < attention->keys; j++)
        weights.at[j] = exp(weights.at[j] - weights.peak) / weights.sum;
    return weights;
}

/* ---- Forward ---- */

static void attend(const struct model *model, const struct attention *attention) {
    struct array output = model_result(model, extended(attention->rows, attention->value_size));
    for (int64_t row = 0; row < row_count(attention); row++) {
        tn_dims at = coordinates_of(attention->rows, row);
        struct weights weights = weights_at(model, attention, at);
        for (int64_t j = 0; j < attention->keys; j++)
            add_multiple(output.at + row * attention->value_size,
                         shared_row(attention, attention->operands[VALUE], at, j), attention->value_size,
                         weights.at[j]);
    }
}

static void scaled_dot_product_attention(const struct model *model) {
    struct attention attention = attention_of(model, 5, model_int(model, 7, false));
    attend(model, &attention);
}

static void fused_attention(const struct model *model) {
    struct attention attention = attention_of(model, IS_CAUSAL, true);
    attend(model, &attention);
    tn_dims shape = TN_DIMS(2);
    for (int64_t d = 0; d < attention.rows.count; d++)
        shape = extended(shape, attention.rows.at[d]);
    struct array statistics = model_result(model, shape);
    for (int64_t row = 0; row < row_count(&attention); row++) {
        struct weights weights = weights_at(model, &attention, coordinates_of(attention.rows, row));
        statistics.at[row] = weights.peak;
        statistics.at[row_count(&attention) + row] = log(weights.sum);
    }
}

ROW("scaled_dot_product_attention", REAL,
    {"<3,4> <5,4> <5,2>", "<1,2,3,4> <2,1,2,4> <2,3> None 0.0 True", "<2,3,2> <2,4,2> <2,4,3> <3,4> 0.0 False -0.5",
     "<1,4,1,2> <1,2,3,2> <1,1,3,2> <4,1,3> 0.0 False None True",
     "<3,2> <3,2> <3,2> bool<3,3>{0,1,1,1,1,0,0,1,1} 0.0 True", "<2,2> <3,2> <3,2> <2,1>",
     "<2,2> <3,2> <3,2> float32<3>{1,-inf,0}", "<2,3> <0,3> <0,2>", "<0,2,3> <1,2,3> <1,2,2>",
     "<2,0> <3,0> <3,2> None 0.0 False 1.0",
     "<4> <3,4> <3,4> ! SHAPE expected a query, a key and a value of [..., L, E]",
     "<2,3> <5,4> <5,4> ! SHAPE but got [2, 3], [5, 4] and [5, 4]",
     "<2,4> <5,4> <6,4> ! SHAPE but got [2, 4], [5, 4] and [6, 4]",
     "<4,2,3> <2,2,3> <2,2,3> ! SHAPE cannot broadcast [4] with [2]",
     "<3,2,3> <2,2,3> <2,2,3> None 0.0 False None True ! SHAPE the heads (dimension -3) of a key of shape [2, 2, 3]",
     "<2,3> <2,3> <2,3> <2,2,2> ! SHAPE a mask of shape [2, 2, 2] does not broadcast to the scores, of shape [2, 2]",
     "<2,3> <2,3> <2,3> int64<2,2> ! DTYPE the mask must be bool, float32 or",
     "<2,3> <2,3> <2,3> None 1.5 ! ARGUMENT `dropout_p` must be from 0 to 1"},
    .model = scaled_dot_product_attention);

ROW("_attention", REAL,
    {"<2,5,3> <1,4,3> <1,4,2> bool<5,1>{1,0,1,1,1} None 0.0 True 0.5", "<0,3> <2,3> <2,2> None None 0.0 False 1.0",
     "<2,3> <2,3> <2,0> None None 0.0 False 1.0", "<2,3> <2,3> <2,3> None None 0.5 False 1.0 ! ARGUMENT needs a seed",
     "<2,3> <2,3> <2,3> None int64<0> 0.5 False 1.0 ! SHAPE expected a seed of shape [1]",
     "<2,2,3> <3,2,3> <3,2,3> None None 0.0 False 1.0 ! SHAPE with one batch shape"},
    .results = {SAME, STATISTIC}, .flags = ONE_GRADIENT, .model = fused_attention);

/* ---- Backward ---- */

static void add_gradients_at(const struct model *model, const struct attention *attention, tn_dims at) {
    const struct array *operands = attention->operands, *grads = attention->grads;
    const number *grad = element_at(model_array(model, GRAD), extended(at, 0));
    struct weights weights = weights_at(model, attention, at);
    number slopes[MOST_KEYS], mean = 0;
    for (int64_t j = 0; j < attention->keys; j++) {
        slopes[j] = inner_product(grad, shared_row(attention, operands[VALUE], at, j), attention->value_size);
        mean += weights.at[j] * slopes[j];
    }
    for (int64_t j = 0; j < attention->keys; j++) {
        number slope = weights.at[j] * (slopes[j] - mean);
        if (grads[MASK].at) {
            *element_at(grads[MASK], extended(at, j)) += slope;
            continue;
        }
        add_multiple(element_at(grads[QUERY], extended(at, 0)), shared_row(attention, operands[KEY], at, j),
                     attention->key_size, slope * attention->scale);
        add_multiple(shared_row(attention, grads[KEY], at, j), element_at(operands[QUERY], extended(at, 0)),
                     attention->key_size, slope * attention->scale);
        add_multiple(shared_row(attention, grads[VALUE], at, j), grad, attention->value_size, weights.at[j]);
    }
}

static void differentiate(const struct model *model, int first, int last) {
    struct attention attention = attention_of(model, IS_CAUSAL, true);
    for (int arg = first; arg <= last; arg++)
        attention.grads[arg] = model_result(model, attention.operands[arg].shape);
    for (int64_t row = 0; row < row_count(&attention); row++)
        add_gradients_at(model, &attention, coordinates_of(attention.rows, row));
}

static void attention_backward(const struct model *model) {
    differentiate(model, QUERY, VALUE);
}

static void attention_mask_backward(const struct model *model) {
    differentiate(model, MASK, MASK);
}

/* The sample's last two arguments stand for the results of the forward pass. */
static void add_forward_results(tn_value *args) {
    tn_value operands[GRAD], results[2];
    for (int arg = 0; arg < GRAD; arg++)
        operands[arg] = args[arg].kind == TN_VALUE_TENSOR ? tn_value_tensor(tn_detach(args[arg].as.tensor)) : args[arg];
    tn_call_by_name("_attention", operands, GRAD, results, 2);
    args[OUTPUT] = results[0];
    args[STATISTICS] = results[1];
}

ROW("_attention_backward", REAL,
    {"<2,3,2> <1,4,2> <1,4,3> bool<3,4>{1,1,0,1,0,0,0,0,1,0,1,1} None 0.0 True 0.5 <2,3,3> None None"},
    .model = attention_backward, .prepare = add_forward_results);
ROW("_attention_mask_backward", REAL,
    {"<2,3,2> <2,4,2> <2,4,3> <2,1,4> None 0.0 True 0.5 <2,3,3> None None",
     "<2,3> <4,3> <4,3> <2,1> None 0.0 False 1.0 <2,3> None None ! SHAPE expected a mask with a column for each key"},
    .model = attention_mask_backward, .prepare = add_forward_results);

/* With a key of 0, Philox's first words are 0.399, 0.881, 0.736 and 0.605 of 2^32. */
ROW("_attention_keep", 1 << TN_INT64,
    {"<1>{0} [4] 0.3 -> bool<4>{1,0,0,1}", "<1>{0} [1,3] 0.25 -> bool<1,3>{1,0,1}", "<1>{5} [3,5] 0.0 -> bool<3,5>{1}",
     "<1>{5} [] 1.0 -> bool<>{0}", "<1> [3,7] 0.5"},
    .results = {TRUTH});
