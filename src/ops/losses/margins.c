/* Losses that are 0 once one score, or one distance, beats another by a margin. */
#include "core/options.h"
#include "ops/losses/losses.h"

#include <math.h>

static tn_tensor *hinge(tn_tensor *shortfall) {
    return tn_clamp(shortfall, tn_int(0), NULL);
}

static bool check_same_ndim(const tn_op_call *call, int count) {
    const tn_array *first = tn_arg_array(call, 0);
    for (int arg = 1; arg < count; arg++)
        if (tn_arg_array(call, arg)->ndim != first->ndim)
            tn_call_fail(call, TN_ERROR_SHAPE, "expected tensors with as many dimensions, but got %s and %s",
                         array_shape_text(first).text, array_shape_text(tn_arg_array(call, arg)).text);
    return !tn_error();
}

/* As loss_dtype, but integers give float32. */
static tn_dtype margin_dtype(const tn_op_call *call, int count, int reduction_arg) {
    tn_dtype dtype = tn_promote_args(call, 0, count);
    if (!check_dtype(call, dtype, SIGNED_ORDERED) || !check_reduction(call, reduction_arg))
        return TN_DTYPE_AUTO;
    return dtype_is_inexact(dtype) ? dtype : TN_FLOAT32;
}

/* ---- Pairs, with a target of 1 or -1 ---- */

static void margin_ranking_loss_compose(tn_op_call *call) {
    tn_dtype dtype = check_same_ndim(call, 3) ? margin_dtype(call, 3, 4) : TN_DTYPE_AUTO;
    if (!dtype)
        return;
    tn_tensor *lead =
        tn_mul(tn_sub(loss_operand(call, 0, dtype), loss_operand(call, 1, dtype)), tn_arg_tensor(call, 2));
    set_loss(call, hinge(tn_sub(tn_float(tn_arg_float(call, 3)), lead)), 4, dtype);
}

const tn_op margin_ranking_loss_op = {
    SCHEMA("margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=Mean) -> "
           "Tensor"),
    .compose = margin_ranking_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_margin_ranking_loss(tn_tensor *input1, tn_tensor *input2, tn_tensor *target, tn_reduction reduction,
                                  double margin) {
    return CALL(margin_ranking_loss_op, TENSOR(input1), TENSOR(input2), TENSOR(target), FLOAT(margin), INT(reduction));
}

static void hinge_embedding_loss_compose(tn_op_call *call) {
    tn_dtype dtype = loss_dtype(call, 1, 3);
    if (!dtype)
        return;
    tn_tensor *distance = loss_operand(call, 0, dtype), *target = tn_arg_tensor(call, 1), *zero = tn_int(0);
    tn_tensor *too_near = hinge(tn_sub(tn_float(tn_arg_float(call, 2)), distance));
    set_loss(
        call,
        tn_add(tn_where(tn_eq(target, tn_int(1)), zero, too_near), tn_where(tn_eq(target, tn_int(-1)), zero, distance)),
        3, dtype);
}

const tn_op hinge_embedding_loss_op = {
    SCHEMA("hinge_embedding_loss(Tensor self, Tensor target, float margin=1.0, int reduction=Mean) -> Tensor"),
    .compose = hinge_embedding_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_hinge_embedding_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction, double margin) {
    return CALL(hinge_embedding_loss_op, TENSOR(input), TENSOR(target), FLOAT(margin), INT(reduction));
}

static tn_tensor *row_products(tn_tensor *a, tn_tensor *b) {
    return tn_sum_dim(tn_mul(a, b), TN_DIMS(-1), false);
}

/* Kept away from 0. */
static tn_tensor *row_lengths(tn_tensor *rows) {
    return tn_sqrt(tn_add(row_products(rows, rows), tn_float(1e-12)));
}

static void cosine_embedding_loss_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0), *labels = tn_arg_array(call, 2);
    if (labels->ndim > 1 || input->ndim != labels->ndim + 1)
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "expected inputs of [N, D] or [D] and a target of [N] or [], but got %s and %s",
                     array_shape_text(input).text, array_shape_text(labels).text);
    tn_dtype dtype = check_same_ndim(call, 2) ? margin_dtype(call, 2, 4) : TN_DTYPE_AUTO;
    if (!dtype)
        return;
    tn_tensor *a = loss_operand(call, 0, dtype), *b = loss_operand(call, 1, dtype), *target = tn_arg_tensor(call, 2);
    tn_tensor *cosine = tn_div(row_products(a, b), tn_mul(row_lengths(a), row_lengths(b)));
    tn_tensor *too_near = hinge(tn_sub(cosine, tn_float(tn_arg_float(call, 3))));
    tn_tensor *unlike = tn_where(tn_eq(target, tn_int(-1)), too_near, tn_int(0));
    set_loss(call, tn_where(tn_eq(target, tn_int(1)), tn_sub(tn_int(1), cosine), unlike), 4, dtype);
}

const tn_op cosine_embedding_loss_op = {
    SCHEMA("cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=Mean) "
           "-> Tensor"),
    .compose = cosine_embedding_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_cosine_embedding_loss(tn_tensor *input1, tn_tensor *input2, tn_tensor *target, tn_reduction reduction,
                                    double margin) {
    return CALL(cosine_embedding_loss_op, TENSOR(input1), TENSOR(input2), TENSOR(target), FLOAT(margin),
                INT(reduction));
}

/* ---- Triplets ---- */

struct triplet {
    tn_tensor *anchor, *positive, *negative;
};

static tn_tensor *triplet_losses(struct triplet points, const tn_triplet_margin_options *options,
                                 tn_distance_function distance, void *data) {
    if (!(options->margin > 0))
        tn_error_set(TN_ERROR_ARGUMENT, "triplet_margin_loss: `margin` must be positive, but is %g", options->margin);
    if (tn_error())
        return NULL;
    tn_tensor *near = distance(points.anchor, points.positive, data),
              *far = distance(points.anchor, points.negative, data);
    if (options->swap)
        far = tn_minimum(far, distance(points.positive, points.negative, data));
    return hinge(tn_sub(tn_add(near, tn_float(options->margin)), far));
}

static tn_tensor *norm_distance(tn_tensor *a, tn_tensor *b, void *data) {
    const tn_triplet_margin_options *options = data;
    return tn_pairwise_distance_with(a, b, options->p, options->eps, false);
}

static void triplet_margin_loss_compose(tn_op_call *call) {
    tn_dtype dtype = tn_promote_args(call, 0, 3);
    if (!check_same_ndim(call, 3) || !check_dtype(call, dtype, NUMERIC) || !check_reduction(call, 7))
        return;
    dtype = dtype_is_inexact(dtype) ? dtype : TN_FLOAT32;
    tn_triplet_margin_options options = {.margin = tn_arg_float(call, 3),
                                         .p = tn_arg_float(call, 4),
                                         .eps = tn_arg_float(call, 5),
                                         .swap = tn_arg_int(call, 6)};
    struct triplet points = {loss_operand(call, 0, dtype), loss_operand(call, 1, dtype), loss_operand(call, 2, dtype)};
    set_loss(call, triplet_losses(points, &options, norm_distance, &options), 7, dtype_real(dtype));
}

const tn_op triplet_margin_loss_op = {
    SCHEMA("triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float p=2.0, "
           "float eps=1e-06, bool swap=False, int reduction=Mean) -> Tensor"),
    .compose = triplet_margin_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

static const tn_triplet_margin_options triplet_defaults = {
    .size = sizeof triplet_defaults, .margin = 1, .p = 2, .eps = 1e-6};

void tn_triplet_margin_options_init(tn_triplet_margin_options *options, size_t size) {
    options_write(options, size, &triplet_defaults, sizeof triplet_defaults);
}

tn_tensor *tn_triplet_margin_loss(tn_tensor *anchor, tn_tensor *positive, tn_tensor *negative, tn_reduction reduction) {
    return tn_triplet_margin_loss_with(anchor, positive, negative, reduction, NULL);
}

tn_tensor *tn_triplet_margin_loss_with(tn_tensor *anchor, tn_tensor *positive, tn_tensor *negative,
                                       tn_reduction reduction, const tn_triplet_margin_options *given) {
    tn_triplet_margin_options options = triplet_defaults;
    options_read(&options, sizeof options, given, "triplet_margin_loss");
    if (!options.distance)
        return CALL(triplet_margin_loss_op, TENSOR(anchor), TENSOR(positive), TENSOR(negative), FLOAT(options.margin),
                    FLOAT(options.p), FLOAT(options.eps), BOOL(options.swap), INT(reduction));
    if ((unsigned)reduction > TN_REDUCE_SUM)
        tn_error_set(TN_ERROR_ARGUMENT, "triplet_margin_loss: cannot take the reduction %d", (int)reduction);
    tn_scope scope = tn_scope_begin();
    struct triplet points = {anchor, positive, negative};
    return tn_scope_end_with(
        scope, reduce_losses(triplet_losses(points, &options, options.distance, options.data), reduction));
}

/* ---- The right classes against the wrong ones ---- */

/* Checks an input of [N, C], [C] or [] and gives it as [N, C], widened; or NULL. */
static tn_tensor *score_rows(tn_op_call *call, int reduction_arg) {
    const tn_array *scores = tn_arg_array(call, 0);
    if (scores->ndim > 2 || size_along(scores, scores->ndim - 1) == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected scores of [N, C] or [C], with a class, but got %s",
                     array_shape_text(scores).text);
    return loss_dtype(call, 1, reduction_arg) && check_classes(call, 1) ? at_least(widened(tn_arg_tensor(call, 0)), 2)
                                                                        : NULL;
}

static void multi_margin_loss_compose(tn_op_call *call) {
    const tn_array *target = tn_arg_array(call, 1);
    double power = tn_array_float(tn_arg_array(call, 2));
    if (power != 1 && power != 2)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`p` must be 1 or 2, but is %g", power);
    tn_tensor *scores = score_rows(call, 5), *weight = widened(tn_arg_tensor(call, 4));
    if (!scores)
        return;
    tn_dims shape = tn_shape(scores);
    if (!(target->ndim == 0 && shape.at[0] == 1) && !check_shape(call, 1, "a target", TN_DIMS(shape.at[0])))
        return;
    check_shape(call, 4, "a weight", TN_DIMS(shape.at[1]));
    tn_tensor *right = tn_to_dtype(tn_reshape(tn_arg_tensor(call, 1), TN_DIMS(shape.at[0], 1)), TN_INT64);
    tn_tensor *terms = tn_relu(tn_add(tn_sub(scores, tn_gather(scores, 1, right)), tn_arg_tensor(call, 3)));
    terms = tn_where(tn_eq(positions_along(shape.at[1], 1, 2, target->device), right), tn_int(0), terms);
    terms = power == 2 ? tn_mul(terms, terms) : terms;
    tn_tensor *losses = tn_mean_dim(weight ? tn_mul(terms, tn_take(weight, right)) : terms, TN_DIMS(1), false);
    set_loss(call, target->ndim == 0 ? tn_squeeze(losses) : losses, 5, tn_arg_array(call, 0)->dtype);
}

const tn_op multi_margin_loss_op = {
    SCHEMA("multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? weight=None, "
           "int reduction=Mean) -> Tensor"),
    .compose = multi_margin_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

static const tn_multi_margin_options multi_defaults = {.size = sizeof multi_defaults, .p = 1, .margin = 1};

void tn_multi_margin_options_init(tn_multi_margin_options *options, size_t size) {
    options_write(options, size, &multi_defaults, sizeof multi_defaults);
}

tn_tensor *tn_multi_margin_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return tn_multi_margin_loss_with(input, target, reduction, NULL);
}

tn_tensor *tn_multi_margin_loss_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                     const tn_multi_margin_options *given) {
    tn_multi_margin_options options = multi_defaults;
    options_read(&options, sizeof options, given, "multi_margin_loss");
    return CALL(multi_margin_loss_op, TENSOR(input), TENSOR(target), INT(options.p), FLOAT(options.margin),
                TENSOR(options.weight), INT(reduction));
}

/* For each bar, the sum of bar - rank over the ranks of its row that are below it. Those come first once the row is
   sorted, so this takes C log C steps and no table of pairs. The running sums need double precision. */
static tn_tensor *total_shortfall(tn_tensor *ranks, tn_tensor *bars) {
    tn_tensor *sorted;
    tn_sort(ranks, 1, false, &sorted, NULL);
    tn_tensor *below = tn_searchsorted(sorted, bars, false);
    tn_tensor *running = tn_pad(tn_cumsum(sorted, 1), TN_DIMS(1, 0), TN_PAD_CONSTANT, 0);
    return tn_sub(tn_mul(bars, below), tn_gather(running, 1, below));
}

static void multilabel_margin_loss_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    tn_tensor *scores = score_rows(call, 2), *zero = tn_int(0);
    if (!scores ||
        !(input->ndim == 0 ? tn_arg_array(call, 1)->numel == 1 || check_shape(call, 1, "a target", TN_NO_DIMS)
                           : check_shape(call, 1, "a target", tn_array_shape(input))))
        return;
    tn_tensor *target = tn_to_dtype(tn_reshape_as(tn_arg_tensor(call, 1), scores), TN_INT64);
    tn_tensor *listed = tn_eq(tn_cumsum(tn_eq(target, tn_int(-1)), 1), zero), *right = tn_where(listed, target, zero);
    tn_tensor *is_right = tn_scatter_add(tn_zeros_like(listed), 1, right, listed);
    tn_tensor *ranks = tn_neg(tn_to_dtype(scores, TN_FLOAT64)), *bars = tn_add(tn_gather(ranks, 1, right), tn_int(1));
    tn_tensor *terms = total_shortfall(tn_where(is_right, tn_float(INFINITY), ranks), bars);
    tn_tensor *losses = tn_mean_dim(tn_where(listed, terms, zero), TN_DIMS(1), false);
    set_loss(call, input->ndim < 2 ? tn_squeeze(losses) : losses, 2, input->dtype);
}

const tn_op multilabel_margin_loss_op = {
    SCHEMA("multilabel_margin_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor"),
    .compose = multilabel_margin_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_multilabel_margin_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return CALL(multilabel_margin_loss_op, TENSOR(input), TENSOR(target), INT(reduction));
}
