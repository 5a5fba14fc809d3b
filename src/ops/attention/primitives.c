/* Attention's fused primitives, and the composed twins that give its higher derivatives. */
#include "ops/attention/attention.h"

#include <math.h>

#define PROBLEM                                                                                                        \
    "Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? seed, float dropout_p, bool is_causal, float scale"
#define BACKWARD_PROBLEM PROBLEM ", Tensor grad, Tensor output, Tensor statistics"

enum { SEED = MASK + 1, DROPOUT_P, IS_CAUSAL, SCALE, GRAD, OUTPUT, STATISTICS };

/* ---- Shapes ---- */

static tn_dims with_last_size(tn_dims shape, int64_t size) {
    shape.at[shape.count - 1] = size;
    return shape;
}

static tn_dims arg_shape(const tn_op_call *call, int arg) {
    return tn_array_shape(tn_arg_array(call, arg));
}

static tn_dims output_shape(const tn_op_call *call) {
    return with_last_size(arg_shape(call, QUERY), size_from_end(tn_arg_array(call, VALUE), -1));
}

static tn_dims statistics_shape(const tn_op_call *call) {
    tn_dims shape = arg_shape(call, QUERY);
    shape.count--;
    dims_insert(&shape, 0, 2);
    return shape;
}

static void refuse_operands(const tn_op_call *call, const char *wanted) {
    tn_call_fail(call, TN_ERROR_SHAPE, "expected a query, a key and a value %s, but got %s, %s and %s", wanted,
                 tn_dims_text(arg_shape(call, QUERY)).text, tn_dims_text(arg_shape(call, KEY)).text,
                 tn_dims_text(arg_shape(call, VALUE)).text);
}

bool check_attention_operands(const tn_op_call *call) {
    const tn_array *query = tn_arg_array(call, QUERY), *key = tn_arg_array(call, KEY);
    const tn_array *value = tn_arg_array(call, VALUE), *mask = tn_arg_array(call, MASK);
    if (!check_dtype(call, query->dtype, REALS) || !check_same_dtype(call, QUERY, KEY) ||
        !check_same_dtype(call, QUERY, VALUE))
        return false;
    if (mask && mask->dtype != TN_BOOL && mask->dtype != TN_FLOAT32 && mask->dtype != query->dtype) {
        tn_call_fail(call, TN_ERROR_DTYPE, "the mask must be bool, float32 or %s like the query, but is %s",
                     tn_dtype_name(query->dtype), tn_dtype_name(mask->dtype));
        return false;
    }
    bool fit = query->ndim >= 2 && key->ndim >= 2 && value->ndim >= 2 &&
               size_from_end(query, -1) == size_from_end(key, -1) && size_from_end(key, -2) == size_from_end(value, -2);
    if (!fit)
        refuse_operands(call, "of [..., L, E], [..., S, E] and [..., S, Ev]");
    return fit;
}

bool check_attention_mask(const tn_op_call *call, tn_dims query) {
    const tn_array *mask = tn_arg_array(call, MASK);
    tn_dims scores = with_last_size(query, size_from_end(tn_arg_array(call, KEY), -2));
    if (!mask || array_broadcasts_to(mask, &(tn_array){.shape = scores.at, .ndim = (int32_t)scores.count}))
        return true;
    tn_call_fail(call, TN_ERROR_SHAPE, "a mask of shape %s does not broadcast to the scores, of shape %s",
                 array_shape_text(mask).text, tn_dims_text(scores).text);
    return false;
}

static bool check_batches(const tn_op_call *call) {
    const tn_array *query = tn_arg_array(call, QUERY), *key = tn_arg_array(call, KEY);
    const tn_array *value = tn_arg_array(call, VALUE);
    bool fit = key->ndim == query->ndim && value->ndim == query->ndim;
    for (int d = 0; fit && d < query->ndim - 2; d++) {
        int64_t own = query->shape[d], shared = key->shape[d];
        bool grouped = d == query->ndim - 3 && shared > 0 && own > shared && own % shared == 0;
        fit = shared == value->shape[d] && (shared == own || grouped);
    }
    if (!fit)
        refuse_operands(call, "with one batch shape, in which only the query's heads may be a multiple");
    return fit;
}

static bool check_seed(const tn_op_call *call, int arg) {
    const tn_array *seed = tn_arg_array(call, arg);
    if (seed && seed->dtype != TN_INT64) {
        tn_call_fail(call, TN_ERROR_DTYPE, "the seed must be int64, but is %s", tn_dtype_name(seed->dtype));
        return false;
    }
    return check_shape(call, arg, "a seed", TN_DIMS(1));
}

static bool check_problem(const tn_op_call *call) {
    if (arg_is_none(call, SEED) && tn_arg_float(call, DROPOUT_P) > 0) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "dropout needs a seed");
        return false;
    }
    return check_attention_operands(call) && check_batches(call) &&
           check_attention_mask(call, arg_shape(call, QUERY)) && check_seed(call, SEED) &&
           check_probability(call, DROPOUT_P);
}

static bool check_backward_problem(tn_op_call *call) {
    if (!check_problem(call) || !check_same_dtype(call, QUERY, GRAD) || !check_same_dtype(call, QUERY, OUTPUT) ||
        !check_shape(call, GRAD, "a gradient", output_shape(call)) ||
        !check_shape(call, OUTPUT, "an output", output_shape(call)) ||
        !check_shape(call, STATISTICS, "statistics", statistics_shape(call)))
        return false;
    const tn_array *grad = tn_arg_array(call, GRAD);
    if (array_is_expanded(grad)) /* as that of a sum is; cuDNN would refuse it */
        tn_require_arg(call, GRAD, grad->dtype, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, STATISTICS, compute_dtype(tn_arg_array(call, QUERY)->dtype), TN_CONTIGUOUS_FORMAT);
    return true;
}

/* In the argument's order in memory, so that joining the heads of a transformer again needs no copy. */
static void define_following(tn_op_call *call, int index, int arg, tn_dims shape) {
    tn_array like = *tn_arg_array(call, arg);
    struct layout layout;
    if (!layout_init(&layout, shape.count, shape.at, like.dtype, like.device, op_label(tn_call_op(call))))
        return;
    like.shape = shape.at;
    if (like.strides[like.ndim - 1] == 1)
        layout_follow(&layout, (const tn_array *const[]){&like}, 1);
    else
        layout_set_format(&layout, TN_CONTIGUOUS_FORMAT);
    tn_define_result_strided(call, index, like.dtype, shape, array_strides(&layout.array));
}

static void forward_shape(tn_op_call *call) {
    if (!check_problem(call))
        return;
    define_following(call, 0, QUERY, output_shape(call));
    tn_define_result(call, 1, compute_dtype(tn_arg_array(call, QUERY)->dtype), statistics_shape(call),
                     TN_CONTIGUOUS_FORMAT);
}

static void backward_shape(tn_op_call *call) {
    if (!check_backward_problem(call))
        return;
    for (int arg = QUERY; arg <= VALUE; arg++)
        define_following(call, arg, arg, arg_shape(call, arg));
}

static void mask_backward_shape(tn_op_call *call) {
    const tn_array *mask = tn_arg_array(call, MASK);
    if (!mask || mask->ndim == 0 || size_from_end(mask, -1) != size_from_end(tn_arg_array(call, KEY), -2))
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a mask with a column for each key");
    else if (check_backward_problem(call) && check_dtype(call, mask->dtype, REALS))
        tn_define_result(call, 0, mask->dtype, tn_array_shape(mask), TN_CONTIGUOUS_FORMAT);
}

static void keep_shape(tn_op_call *call) {
    if (check_seed(call, 0) && check_probability(call, 2))
        tn_define_result(call, 0, TN_BOOL, tn_arg_dims(call, 1), TN_CONTIGUOUS_FORMAT);
}

/* ---- The twins. They start again from the operands, so that the tape sees every path to them. ---- */

tn_tensor *repeat_heads(tn_tensor *tensor, int64_t heads) {
    if (tn_dim(tensor) < 3 || tn_size(tensor, -3) == heads)
        return tensor;
    tn_tensor *groups = tn_unsqueeze(tensor, -3);
    if (!groups)
        return NULL;
    tn_dims shape = tn_shape(groups);
    shape.at[shape.count - 3] = heads / shape.at[shape.count - 4];
    return tn_flatten(tn_expand(groups, shape), -4, -3);
}

/* The gradient of repeat_heads. */
static tn_tensor *sum_groups(tn_tensor *grad, const tn_array *like) {
    int64_t heads = size_from_end(like, -3);
    if (like->ndim < 3 || tn_size(grad, -3) == heads)
        return grad;
    return tn_sum_dim(tn_unflatten(grad, -3, TN_DIMS(heads, tn_size(grad, -3) / heads)), TN_DIMS(-3), false);
}

/* All in the dtype to compute in, with a head for each of the query's. */
struct terms {
    tn_tensor *query, *key; /* the query is scaled */
    tn_tensor *grad;
    tn_tensor *weights; /* after dropout */
    tn_tensor *score_grad;
};

static tn_tensor *masked_scores(tn_op_call *call, tn_tensor *scores) {
    tn_tensor *mask = tn_arg_tensor(call, MASK), *hidden = tn_float(-INFINITY);
    if (mask)
        scores = tn_add(scores, tn_tensor_dtype(mask) == TN_BOOL ? tn_where(mask, tn_float(0), hidden) : mask);
    if (!tn_arg_int(call, IS_CAUSAL))
        return scores;
    tn_dims square = TN_DIMS(tn_size(scores, -2), tn_size(scores, -1));
    return tn_where(tn_tril(tn_ones(square, TN_BOOL, tn_call_device(call)), 0), scores, hidden);
}

/* A row of nothing but -inf gives zeros, and no NaN in any derivative. */
static tn_tensor *safe_softmax(tn_tensor *scores) {
    tn_tensor *zero = tn_int(0), *seen = tn_sum_dim(tn_ne(scores, tn_float(-INFINITY)), TN_DIMS(-1), true);
    tn_tensor *blind = tn_eq(seen, zero);
    return tn_where(blind, zero, tn_softmax(tn_where(blind, zero, scores), -1));
}

static tn_tensor *dropped_out(tn_op_call *call, tn_tensor *weights) {
    double p = tn_arg_float(call, DROPOUT_P);
    if (p == 0)
        return weights;
    tn_dims shape = tn_shape(weights);
    tn_tensor *kept = CALL(attention_keep_op, TENSOR(tn_arg_tensor(call, SEED)), DIMS(&shape), FLOAT(p));
    return tn_mul(tn_mul(weights, kept), tn_float(p < 1 ? 1 / (1 - p) : 0));
}

/* With P = softmax(S), W = dropout(P) and T = W * (dO @ V^T): dS = T - P * sum(T). */
static struct terms terms_of(tn_op_call *call) {
    int64_t heads = size_from_end(tn_arg_array(call, QUERY), -3);
    struct terms terms = {.grad = widened(tn_arg_tensor(call, GRAD))};
    terms.query = tn_mul(widened(tn_arg_tensor(call, QUERY)), tn_float(tn_arg_float(call, SCALE)));
    terms.key = repeat_heads(widened(tn_arg_tensor(call, KEY)), heads);
    tn_tensor *value = repeat_heads(widened(tn_arg_tensor(call, VALUE)), heads);
    tn_tensor *chances = safe_softmax(masked_scores(call, tn_matmul(terms.query, tn_mt(terms.key))));
    terms.weights = dropped_out(call, chances);
    tn_tensor *weighted = tn_mul(terms.weights, tn_matmul(terms.grad, tn_mt(value)));
    terms.score_grad = tn_sub(weighted, tn_mul(chances, tn_sum_dim(weighted, TN_DIMS(-1), true)));
    return terms;
}

static void backward_compose(tn_op_call *call) {
    struct terms terms = terms_of(call);
    tn_tensor *grads[] = {
        [QUERY] = tn_mul(tn_matmul(terms.score_grad, terms.key), tn_float(tn_arg_float(call, SCALE))),
        [KEY] = tn_matmul(tn_mt(terms.score_grad), terms.query),
        [VALUE] = tn_matmul(tn_mt(terms.weights), terms.grad),
    };
    for (int arg = QUERY; arg <= VALUE; arg++) {
        const tn_array *like = tn_arg_array(call, arg);
        tn_set_result(call, arg, tn_to_dtype(sum_groups(grads[arg], like), like->dtype));
    }
}

static void mask_backward_compose(tn_op_call *call) {
    tn_tensor *grad = tn_sum_to_size(terms_of(call).score_grad, arg_shape(call, MASK));
    tn_set_result(call, 0, tn_to_dtype(grad, tn_arg_array(call, MASK)->dtype));
}

/* ---- Descriptors ---- */

/* The statistics serve only the backward kernels, and pass on no gradient. */
static void forward_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0), *grads[MASK + 1] = {NULL};
    tn_value args[STATISTICS + 1] = {
        [DROPOUT_P] = FLOAT(tn_saved_float(step, DROPOUT_P)), [IS_CAUSAL] = BOOL(tn_saved_int(step, IS_CAUSAL)),
        [SCALE] = FLOAT(tn_saved_float(step, SCALE)),         [GRAD] = TENSOR(grad),
        [OUTPUT] = TENSOR(tn_saved_result(step, 0)),          [STATISTICS] = TENSOR(tn_saved_result(step, 1)),
    };
    for (int arg = QUERY; arg <= SEED; arg++)
        args[arg] = TENSOR(tn_saved_arg(step, arg));
    if (grad && (tn_needs_grad(step, QUERY) || tn_needs_grad(step, KEY) || tn_needs_grad(step, VALUE)))
        call_for_tensors(&attention_backward_op, args, STATISTICS + 1,
                         (tn_tensor * *const[]){&grads[QUERY], &grads[KEY], &grads[VALUE]}, 3);
    /* Adding one number to a whole row of scores changes nothing. */
    if (grad && tn_needs_grad(step, MASK))
        grads[MASK] = size_from_end(tn_saved_array(step, MASK), -1) == 1
                          ? tn_zeros_like(args[MASK].as.tensor)
                          : tn_call_tensor(&attention_mask_backward_op, args, STATISTICS + 1);
    for (int arg = QUERY; arg <= MASK; arg++)
        tn_set_arg_grad(step, arg, grads[arg]);
}

#define EVERYTHING                                                                                                     \
    (TN_SAVE_ARG(QUERY) | TN_SAVE_ARG(KEY) | TN_SAVE_ARG(VALUE) | TN_SAVE_ARG(MASK) | TN_SAVE_ARG(SEED) |              \
     TN_SAVE_RESULT(0) | TN_SAVE_RESULT(1))

static void attention_batch(tn_op_call *call, const tn_batch *batch) {
    if (!arg_is_none(call, SEED))
        return;
    tn_value values[TN_MAX_ARGS];
    tn_tensor *output, *statistics;
    arg_values(call, values);
    for (int arg = QUERY; arg <= VALUE; arg++)
        values[arg] = TENSOR(batched_arg(call, batch, arg));
    values[MASK] = TENSOR(aligned_arg(call, batch, MASK, batch->results[0].ndim));
    call_for_pair(tn_call_op(call), values, tn_arg_count(call), &output, &statistics);
    tn_set_result(call, 0, output);
    tn_set_result(call, 1, tn_transpose(statistics, 0, 1));
}

const tn_op attention_op = {
    SCHEMA("_attention(" PROBLEM ") -> (Tensor, Tensor)"),
    .shape = forward_shape,
    .derivative = forward_derivative,
    .saves = {EVERYTHING, EVERYTHING, EVERYTHING, EVERYTHING},
    .batch = attention_batch,
};

const tn_op attention_backward_op = {
    SCHEMA("_attention_backward(" BACKWARD_PROBLEM ") -> (Tensor, Tensor, Tensor)"),
    .shape = backward_shape,
    .compose = backward_compose,
};

const tn_op attention_mask_backward_op = {
    SCHEMA("_attention_mask_backward(" BACKWARD_PROBLEM ") -> Tensor"),
    .shape = mask_backward_shape,
    .compose = mask_backward_compose,
};

const tn_op attention_keep_op = {
    SCHEMA("_attention_keep(Tensor seed, int[] size, float dropout_p) -> Tensor"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = keep_shape,
};
