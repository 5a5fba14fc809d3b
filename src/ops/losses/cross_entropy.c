/* Cross-entropy, and the negative log-likelihood of classes. */
#include "core/options.h"
#include "ops/losses/losses.h"

/* ---- The fused cross-entropy of rows ---- */

static tn_dtype stats_dtype(const tn_array *logits) {
    return logits->dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
}

/* Checks the (logits, target, weight) that start at argument `first`, and gives the shape of the loss. */
static bool check_rows(tn_op_call *call, int first, int reduction, tn_dims *loss) {
    const tn_array *logits = tn_arg_array(call, first);
    if (logits->ndim != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected logits of [N, C], but got %s", array_shape_text(logits).text);
    if (!check_reduction(call, reduction) || !check_dtype(call, logits->dtype, REALS) ||
        !check_classes(call, first + 1) || !check_shape(call, first + 1, "a target", TN_DIMS(logits->shape[0])) ||
        !check_same_dtype(call, first, first + 2) ||
        !check_shape(call, first + 2, "a weight", TN_DIMS(logits->shape[1])))
        return false;
    tn_require_arg(call, first, logits->dtype, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, first + 1, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, first + 2, logits->dtype, TN_CONTIGUOUS_FORMAT);
    *loss = tn_arg_int(call, reduction) == TN_REDUCE_NONE ? TN_DIMS(logits->shape[0]) : TN_NO_DIMS;
    return true;
}

static void rows_shape(tn_op_call *call) {
    const tn_array *logits = tn_arg_array(call, 0);
    tn_dims loss;
    if (!check_rows(call, 0, 3, &loss))
        return;
    tn_define_result(call, 0, tn_arg_int(call, 5) ? stats_dtype(logits) : logits->dtype, loss, TN_CONTIGUOUS_FORMAT);
    tn_set_call_dtype(call, logits->dtype);
    tn_define_result(call, 1, stats_dtype(logits), TN_DIMS(logits->shape[0], 2), TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 2, stats_dtype(logits), TN_NO_DIMS, TN_CONTIGUOUS_FORMAT);
}

/* The last two results are there for the backward kernel, and count as constants. */
static void rows_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    if (grad && tn_needs_grad(step, 0))
        grad = CALL(cross_entropy_backward_op, TENSOR(grad), TENSOR(tn_saved_arg(step, 0)),
                    TENSOR(tn_saved_arg(step, 1)), TENSOR(tn_saved_arg(step, 2)), TENSOR(tn_saved_result(step, 1)),
                    TENSOR(tn_saved_result(step, 2)), INT(tn_saved_int(step, 3)), INT(tn_saved_int(step, 4)));
    tn_set_arg_grad(step, 0, grad);
}

static void rows_batch(tn_op_call *call, const tn_batch *batch) {
    if (is_batched(batch, 2))
        return;
    tn_tensor *target = batched_arg(call, batch, 1), *weight = tn_arg_tensor(call, 2), *losses, *stats;
    call_for_pair(&cross_entropy_rows_op,
                  TN_ARGS(TENSOR(merged_arg(call, batch, 0)), TENSOR(tn_flatten(target, 0, 1)), TENSOR(weight),
                          INT(TN_REDUCE_NONE), tn_arg_value(call, 4), BOOL(true)),
                  &losses, &stats);
    tn_tensor *counted = CALL(ne_op, TENSOR(target), tn_arg_value(call, 4)), *shares = counted;
    if (weight)
        shares =
            tn_where(counted, tn_take(tn_detach(weight), tn_where(counted, tn_to_dtype(target, TN_INT64), tn_int(0))),
                     tn_int(0));
    tn_tensor *total = tn_sum_with(shares, TN_DIMS(1), false, batch->results[2].dtype);
    if (tn_arg_int(call, 3) != TN_REDUCE_NONE)
        losses = tn_sum_dim(tn_view(losses, tn_shape(target)), TN_DIMS(1), false);
    tn_set_result(call, 0, tn_arg_int(call, 3) == TN_REDUCE_MEAN ? tn_div(losses, total) : losses);
    tn_set_result(call, 1, stats);
    tn_set_result(call, 2, total);
}

const tn_op cross_entropy_rows_op = {
    SCHEMA("_cross_entropy(Tensor logits, Tensor target, Tensor? weight, int reduction, int ignore_index, "
           "bool half_to_float=False) -> (Tensor loss, Tensor stats, Tensor total_weight)"),
    .shape = rows_shape,
    .derivative = rows_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_ARG(1) | TN_SAVE_ARG(2) | TN_SAVE_RESULT(1) | TN_SAVE_RESULT(2)},
    .batch = rows_batch,
};

static void backward_shape(tn_op_call *call) {
    const tn_array *logits = tn_arg_array(call, 1);
    tn_dims loss;
    if (!check_rows(call, 1, 6, &loss) || !check_shape(call, 0, "a gradient", loss) ||
        !check_shape(call, 4, "statistics", TN_DIMS(logits->shape[0], 2)) ||
        !check_shape(call, 5, "a total weight", TN_NO_DIMS))
        return;
    tn_dtype grad_dtype = tn_arg_array(call, 0)->dtype == logits->dtype ? logits->dtype : stats_dtype(logits);
    tn_require_arg(call, 0, grad_dtype, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, 4, stats_dtype(logits), TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, 5, stats_dtype(logits), TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, logits->dtype, tn_array_shape(logits), TN_CONTIGUOUS_FORMAT);
}

static tn_tensor *is_ignored(tn_tensor *target, int64_t ignore_index) {
    return CALL(eq_op, TENSOR(target), INT(ignore_index));
}

/* A row's gradient is g * w * (softmax(x) - onehot). */
static void backward_compose(tn_op_call *call) {
    const tn_array *logits = tn_arg_array(call, 1);
    tn_tensor *scale = tn_arg_tensor(call, 0), *target = tn_arg_tensor(call, 2), *weight = tn_arg_tensor(call, 3);
    tn_tensor *ignored = is_ignored(target, tn_arg_int(call, 7)), *zero = tn_int(0);
    if (tn_arg_int(call, 6) == TN_REDUCE_MEAN)
        scale = tn_div(scale, tn_detach(tn_arg_tensor(call, 5)));
    if (weight)
        scale = tn_mul(scale, tn_index_select(weight, 0, tn_to_dtype(tn_where(ignored, zero, target), TN_INT64)));
    scale = tn_where(ignored, zero, scale);
    tn_tensor *onehot = tn_eq(positions_along(logits->shape[1], 1, 2, logits->device), tn_unsqueeze(target, 1));
    tn_tensor *slope = tn_sub(tn_softmax(tn_arg_tensor(call, 1), 1), tn_to_dtype(onehot, logits->dtype));
    tn_tensor *grad = tn_to_dtype(tn_mul(slope, tn_unsqueeze(scale, 1)), logits->dtype);
    tn_set_result(call, 0, tn_where(tn_unsqueeze(ignored, 1), zero, grad));
}

const tn_op cross_entropy_backward_op = {
    SCHEMA("_cross_entropy_backward(Tensor grad, Tensor logits, Tensor target, Tensor? weight, Tensor stats, "
           "Tensor total_weight, int reduction, int ignore_index) -> Tensor"),
    .shape = backward_shape,
    .compose = backward_compose,
};

/* ---- cross_entropy ---- */

enum { LOGITS, TARGET, WEIGHT, REDUCTION, IGNORE_INDEX, SMOOTHING };

/* [C], [N, C] or [N, C, ...] as a matrix with a row for each loss. */
static tn_tensor *as_rows(tn_tensor *scores) {
    tn_dims order = {tn_dim(scores), {0}};
    if (order.count <= 2)
        return order.count == 2 ? scores : tn_unsqueeze(scores, 0);
    for (int d = 1; d < order.count; d++)
        order.at[d] = d + 1 < order.count ? d + 1 : 1;
    return tn_flatten(tn_permute(scores, order), 0, -2);
}

/* -sum(weight * share * log_softmax(logits)) for each row. `share` may be NULL. */
static tn_tensor *expected_loss(tn_op_call *call, tn_tensor *logits, tn_tensor *share) {
    tn_tensor *terms = tn_log_softmax(logits, 1), *weight = tn_arg_tensor(call, WEIGHT);
    terms = share ? tn_mul(terms, share) : terms;
    return tn_neg(tn_sum_dim(weight ? tn_mul(terms, weight) : terms, TN_DIMS(1), false));
}

static tn_tensor *loss_for_probabilities(tn_op_call *call, tn_tensor *logits) {
    tn_tensor *share = as_rows(tn_arg_tensor(call, TARGET));
    double smoothing = tn_arg_float(call, SMOOTHING);
    if (tn_arg_int(call, IGNORE_INDEX) >= 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`ignore_index` cannot be used with a target of probabilities");
    if (smoothing > 0)
        share = tn_add(tn_mul(share, tn_float(1 - smoothing)), tn_float(smoothing / (double)tn_size(logits, 1)));
    return reduce_losses(expected_loss(call, logits, share), tn_arg_int(call, REDUCTION));
}

static tn_tensor *loss_for_classes(tn_op_call *call, tn_tensor *logits, bool half_to_float) {
    tn_tensor *target = tn_flatten(tn_arg_tensor(call, TARGET), 0, -1);
    int64_t reduction = tn_arg_int(call, REDUCTION), ignore_index = tn_arg_int(call, IGNORE_INDEX);
    tn_value results[3];
    tn_call(&cross_entropy_rows_op,
            TN_ARGS(TENSOR(logits), TENSOR(target), TENSOR(tn_arg_tensor(call, WEIGHT)), INT(reduction),
                    INT(ignore_index), BOOL(half_to_float)),
            results, 3);
    double smoothing = tn_arg_float(call, SMOOTHING);
    if (smoothing == 0)
        return results[0].as.tensor;
    tn_tensor *uniform = tn_where(is_ignored(target, ignore_index), tn_int(0), expected_loss(call, logits, NULL));
    uniform = tn_div(uniform, tn_int(tn_size(logits, 1)));
    if (reduction != TN_REDUCE_NONE)
        uniform = tn_sum_with(uniform, TN_NO_DIMS, false, stats_dtype(tn_arg_array(call, LOGITS)));
    if (reduction == TN_REDUCE_MEAN)
        uniform = tn_div(uniform, tn_detach(results[2].as.tensor));
    tn_tensor *loss = tn_add_with(tn_mul(results[0].as.tensor, tn_float(1 - smoothing)), uniform, tn_float(smoothing));
    return tn_to_dtype(loss, tn_arg_array(call, LOGITS)->dtype);
}

/* Checks all but the target, and gives the shape of the losses. */
static bool check_scores(const tn_op_call *call, tn_dims *losses) {
    const tn_array *scores = tn_arg_array(call, LOGITS);
    if (scores->ndim == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "the input has no dimension of classes");
    if (!loss_dtype(call, 1, REDUCTION))
        return false;
    int class_dim = scores->ndim > 1;
    *losses = tn_array_shape(scores);
    dims_remove(losses, class_dim);
    return check_shape(call, WEIGHT, "a weight", TN_DIMS(scores->shape[class_dim]));
}

/* Under autocast the loss is float32. In the plain case the kernels give that straight from 16-bit logits, whose copy
   would be the largest tensor of a language model's step. Otherwise the arguments are converted first. */
static void cross_entropy_compose(tn_op_call *call) {
    const tn_array *logits = tn_arg_array(call, LOGITS), *target = tn_arg_array(call, TARGET);
    bool probabilities = array_same_shape(logits, target) && tn_dtype_is_floating_point(target->dtype);
    tn_dims losses;
    if (!check_scores(call, &losses) || !check_probability(call, SMOOTHING) ||
        !(probabilities || (check_shape(call, TARGET, "a target", losses) && check_classes(call, TARGET))))
        return;
    bool autocast = tn_is_autocast_enabled(logits->device.type);
    tn_no_autocast();
    if (autocast && (probabilities || !arg_is_none(call, WEIGHT) || tn_arg_float(call, SMOOTHING) != 0)) {
        FORWARD(call, cross_entropy_op, TENSOR(widened(tn_arg_tensor(call, LOGITS))),
                TENSOR(widened(tn_arg_tensor(call, TARGET))), TENSOR(widened(tn_arg_tensor(call, WEIGHT))),
                tn_arg_value(call, REDUCTION), tn_arg_value(call, IGNORE_INDEX), tn_arg_value(call, SMOOTHING));
        return;
    }
    tn_tensor *rows = as_rows(tn_arg_tensor(call, LOGITS));
    tn_tensor *loss = probabilities ? loss_for_probabilities(call, rows) : loss_for_classes(call, rows, autocast);
    if (tn_arg_int(call, REDUCTION) == TN_REDUCE_NONE && losses.count != 1)
        loss = CALL(unsafe_view_op, TENSOR(loss), DIMS(&losses));
    tn_set_result(call, 0, loss);
}

const tn_op cross_entropy_op = {
    SCHEMA("cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, "
           "int ignore_index=-100, float label_smoothing=0.0) -> Tensor"),
    .compose = cross_entropy_compose,
    AUTOCAST(INSIDE, INSIDE),
};

static const tn_cross_entropy_options defaults = {.size = sizeof defaults, .ignore_index = -100};

void tn_cross_entropy_options_init(tn_cross_entropy_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_tensor *tn_cross_entropy(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return tn_cross_entropy_with(input, target, reduction, NULL);
}

tn_tensor *tn_cross_entropy_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                 const tn_cross_entropy_options *given) {
    tn_cross_entropy_options options = defaults;
    options_read(&options, sizeof options, given, "cross_entropy");
    return CALL(cross_entropy_op, TENSOR(input), TENSOR(target), TENSOR(options.weight), INT(reduction),
                INT(options.ignore_index), FLOAT(options.label_smoothing));
}

/* ---- nll_loss ---- */

static void nll_loss_compose(tn_op_call *call) {
    tn_dims shape;
    if (!check_scores(call, &shape) || !check_shape(call, TARGET, "a target", shape) || !check_classes(call, TARGET) ||
        !check_same_dtype(call, LOGITS, WEIGHT))
        return;
    const tn_array *scores = tn_arg_array(call, LOGITS);
    int class_dim = scores->ndim > 1;
    tn_tensor *target = tn_to_dtype(tn_arg_tensor(call, TARGET), TN_INT64), *zero = tn_int(0);
    tn_tensor *ignored = is_ignored(target, tn_arg_int(call, IGNORE_INDEX)), *classes = tn_where(ignored, zero, target);
    tn_tensor *picked = tn_gather(tn_arg_tensor(call, LOGITS), class_dim, tn_unsqueeze(classes, class_dim));
    tn_tensor *weight = widened(tn_arg_tensor(call, WEIGHT));
    weight = weight ? tn_take(weight, classes) : tn_ones(TN_NO_DIMS, compute_dtype(scores->dtype), scores->device);
    tn_tensor *losses = tn_where(ignored, zero, tn_neg(tn_mul(widened(tn_squeeze_dim(picked, class_dim)), weight)));
    int64_t reduction = tn_arg_int(call, REDUCTION);
    losses = reduction == TN_REDUCE_NONE ? losses : tn_sum(losses);
    if (reduction == TN_REDUCE_MEAN)
        losses = tn_div(losses, tn_sum(tn_where(ignored, zero, weight)));
    tn_set_result(call, 0, tn_to_dtype(losses, scores->dtype));
}

const tn_op nll_loss_op = {
    SCHEMA("nll_loss_nd(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, int ignore_index=-100) "
           "-> Tensor"),
    .aliases = "nll_loss nll_loss2d",
    .compose = nll_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_nll_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return CALL(nll_loss_op, TENSOR(input), TENSOR(target), NONE, INT(reduction));
}

tn_tensor *tn_nll_loss_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction, tn_tensor *weight,
                            int64_t ignore_index) {
    return CALL(nll_loss_op, TENSOR(input), TENSOR(target), TENSOR(weight), INT(reduction), INT(ignore_index));
}
