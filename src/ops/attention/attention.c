/* Scaled dot-product attention: gives its operands one batch shape, and calls the fused primitive. */
#include "ops/attention/attention.h"
#include "core/options.h"

#include <math.h>

enum { DROPOUT_P = MASK + 1, IS_CAUSAL, SCALE, ENABLE_GQA };

static bool check_groups(const tn_op_call *call) {
    const tn_array *query = tn_arg_array(call, QUERY);
    for (int arg = KEY; arg <= VALUE; arg++) {
        const tn_array *shared = tn_arg_array(call, arg);
        int64_t heads = size_from_end(query, -3), shared_heads = size_from_end(shared, -3);
        if (query->ndim >= 3 && shared->ndim >= 3 && (shared_heads > 0 ? heads % shared_heads : heads) == 0)
            continue;
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "with `enable_gqa`, the heads (dimension -3) of a %s of shape %s must divide those of the query, "
                     "of shape %s",
                     arg == KEY ? "key" : "value", array_shape_text(shared).text, array_shape_text(query).text);
        return false;
    }
    return true;
}

/* The query's shape, with the batch dimensions of all three operands. Grouped heads take no part in that. */
static bool broadcast_query_shape(const tn_op_call *call, tn_dims *shape) {
    bool grouped = tn_arg_int(call, ENABLE_GQA);
    if (grouped && !check_groups(call))
        return false;
    const tn_array *query = tn_arg_array(call, QUERY);
    int own = grouped ? 3 : 2;
    *shape = TN_NO_DIMS;
    for (int arg = QUERY; arg <= VALUE; arg++) {
        tn_array batch = *tn_arg_array(call, arg);
        batch.ndim -= own;
        if (!broadcast_with(call, shape, &batch))
            return false;
    }
    for (int dim = -own; dim < 0; dim++)
        dims_insert(shape, shape->count, size_from_end(query, dim));
    return true;
}

/* The primitive wants as many heads of keys as of values, and takes a single one as a group of all. */
static int64_t common_heads(const tn_op_call *call, int64_t query_heads) {
    int64_t of_key = size_from_end(tn_arg_array(call, KEY), -3);
    return of_key == size_from_end(tn_arg_array(call, VALUE), -3) && query_heads > 0 ? of_key : query_heads;
}

static tn_tensor *expand_batch(tn_op_call *call, int arg, tn_dims shape) {
    const tn_array *array = tn_arg_array(call, arg);
    for (int dim = -2; dim < 0; dim++)
        shape.at[shape.count + dim] = size_from_end(array, dim);
    tn_tensor *tensor = tn_arg_tensor(call, arg);
    return tn_dims_equal(shape, tn_array_shape(array)) ? tensor : tn_expand(tensor, shape);
}

static tn_tensor *shared_operand(tn_op_call *call, int arg, tn_dims query) {
    if (query.count == 2)
        return tn_arg_tensor(call, arg);
    int64_t heads = common_heads(call, query.at[query.count - 3]);
    query.at[query.count - 3] = size_from_end(tn_arg_array(call, arg), -3);
    return repeat_heads(expand_batch(call, arg, query), heads);
}

/* Dropout's Philox key is an ordinary draw on the device, so checkpoints and CUDA graphs need to know nothing of it. */
static void attention_compose(tn_op_call *call) {
    tn_dims shape;
    if (!check_attention_operands(call) || !check_probability(call, DROPOUT_P) ||
        !broadcast_query_shape(call, &shape) || !check_attention_mask(call, shape))
        return;
    double p = tn_arg_float(call, DROPOUT_P);
    double scale = arg_is_none(call, SCALE) ? 1 / sqrt((double)shape.at[shape.count - 1]) : tn_arg_float(call, SCALE);
    tn_tensor *seed = p > 0 ? tn_randint(0, INT64_MAX, TN_DIMS(1), TN_INT64, tn_call_device(call)) : NULL;
    tn_tensor *query = expand_batch(call, QUERY, shape), *output = NULL;
    tn_tensor *key = shared_operand(call, KEY, shape), *value = shared_operand(call, VALUE, shape);
    call_for_pair(&attention_op,
                  TN_ARGS(TENSOR(query), TENSOR(key), TENSOR(value), TENSOR(tn_arg_tensor(call, MASK)), TENSOR(seed),
                          FLOAT(p), tn_arg_value(call, IS_CAUSAL), FLOAT(scale)),
                  &output, NULL);
    tn_set_result(call, 0, output);
}

const tn_op scaled_dot_product_attention_op = {
    SCHEMA("scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
           "float dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = attention_compose,
    AUTOCAST(LOWER, LOWER),
};

static const tn_attention_options defaults = {.size = sizeof defaults, .scale = NAN};

void tn_attention_options_init(tn_attention_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_tensor *tn_scaled_dot_product_attention(tn_tensor *query, tn_tensor *key, tn_tensor *value, tn_tensor *attn_mask,
                                           double dropout_p, bool is_causal) {
    return CALL(scaled_dot_product_attention_op, TENSOR(query), TENSOR(key), TENSOR(value), TENSOR(attn_mask),
                FLOAT(dropout_p), BOOL(is_causal));
}

tn_tensor *tn_scaled_dot_product_attention_with(tn_tensor *query, tn_tensor *key, tn_tensor *value,
                                                tn_tensor *attn_mask, const tn_attention_options *given) {
    tn_attention_options options = defaults;
    options_read(&options, sizeof options, given, "scaled_dot_product_attention");
    return CALL(scaled_dot_product_attention_op, TENSOR(query), TENSOR(key), TENSOR(value), TENSOR(attn_mask),
                FLOAT(options.dropout_p), BOOL(options.is_causal), isnan(options.scale) ? NONE : FLOAT(options.scale),
                BOOL(options.enable_gqa));
}
