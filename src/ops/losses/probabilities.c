/* Losses between probabilities, or between logits and probabilities. */
#include "ops/checks.h"
#include "ops/losses/losses.h"

/* ---- Yes or no ---- */

enum { INPUT, TARGET, WEIGHT };

/* Checks that the target has the input's shape, and that any other tensors up to `end` broadcast to it. */
static tn_dtype binary_dtype(const tn_op_call *call, int end) {
    const tn_array *input = tn_arg_array(call, INPUT);
    for (int arg = WEIGHT; arg < end; arg++) {
        const tn_array *weight = tn_arg_array(call, arg);
        if (weight && !array_broadcasts_to(weight, input))
            tn_call_fail(call, TN_ERROR_SHAPE, "cannot broadcast a weight of shape %s to %s",
                         array_shape_text(weight).text, array_shape_text(input).text);
    }
    check_shape(call, TARGET, "a target", tn_array_shape(input));
    return loss_dtype(call, 2, end);
}

static tn_tensor *weighted(tn_tensor *losses, tn_tensor *weight) {
    return weight ? tn_mul(losses, weight) : losses;
}

static tn_tensor *complement(tn_tensor *probability) {
    return tn_sub(tn_int(1), probability);
}

/* A logarithm stops at -100, so that a probability of 0 or 1 gives a finite loss. */
static tn_tensor *binary_losses(tn_tensor *input, tn_tensor *target) {
    tn_tensor *least = tn_int(-100);
    tn_tensor *yes = tn_clamp(tn_log(input), least, NULL), *no = tn_clamp(tn_log1p(tn_neg(input)), least, NULL);
    return tn_sub(tn_mul(tn_sub(target, tn_int(1)), no), tn_mul(target, yes));
}

static void binary_cross_entropy_compose(tn_op_call *call) {
    tn_dtype dtype = binary_dtype(call, 3);
    if (!dtype || !check_same_dtype(call, INPUT, TARGET) || !check_probabilities(call, INPUT, "self") ||
        !check_probabilities(call, TARGET, "target"))
        return;
    tn_tensor *input = loss_operand(call, INPUT, dtype), *target = loss_operand(call, TARGET, dtype);
    set_loss(call, weighted(binary_losses(input, target), loss_operand(call, WEIGHT, dtype)), 3, dtype);
}

/* The slope (x - t) / (x (1 - x)) keeps its sign at 0 and 1, where that of the stopped logarithm would vanish. */
static void binary_cross_entropy_derivative(tn_backward_step *step) {
    tn_tensor *input = widened(tn_saved_arg(step, INPUT)), *target = widened(tn_saved_arg(step, TARGET));
    tn_tensor *grad = widened(tn_result_grad(step, 0));
    if (tn_saved_int(step, 3) == TN_REDUCE_MEAN)
        grad = tn_div(grad, tn_int(tn_numel(input)));
    if (tn_needs_grad(step, WEIGHT))
        tn_set_arg_grad(step, WEIGHT, tn_mul(grad, binary_losses(input, target)));
    grad = weighted(grad, tn_saved_arg(step, WEIGHT));
    if (tn_needs_grad(step, INPUT)) {
        tn_tensor *spread = tn_clamp(tn_mul(input, complement(input)), tn_float(1e-12), NULL);
        tn_set_arg_grad(step, INPUT, tn_div(tn_mul(grad, tn_sub(input, target)), spread));
    }
    if (tn_needs_grad(step, TARGET))
        tn_set_arg_grad(step, TARGET, tn_mul(grad, tn_log(tn_div(complement(input), input))));
}

#define ALL_THREE (TN_SAVE_ARG(INPUT) | TN_SAVE_ARG(TARGET) | TN_SAVE_ARG(WEIGHT))

const tn_op binary_cross_entropy_op = {
    SCHEMA("binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean) -> Tensor"),
    .compose = binary_cross_entropy_compose,
    .derivative = binary_cross_entropy_derivative,
    .saves = {ALL_THREE, ALL_THREE, ALL_THREE},
    AUTOCAST(FLOAT32, REFUSE),
};

tn_tensor *tn_binary_cross_entropy(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return tn_binary_cross_entropy_with(input, target, reduction, NULL);
}

tn_tensor *tn_binary_cross_entropy_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                        tn_tensor *weight) {
    return CALL(binary_cross_entropy_op, TENSOR(input), TENSOR(target), TENSOR(weight), INT(reduction));
}

/* Each term is small where its answer is right, so a confident logit loses nothing to cancellation. */
static tn_tensor *logit_losses(tn_tensor *logits, tn_tensor *target, tn_tensor *positive_weight) {
    tn_tensor *yes = tn_mul(weighted(target, positive_weight), tn_log_sigmoid(logits));
    return tn_sub(tn_mul(tn_sub(target, tn_int(1)), tn_log_sigmoid(tn_neg(logits))), yes);
}

static void with_logits_compose(tn_op_call *call) {
    tn_dtype dtype = binary_dtype(call, 4);
    if (!dtype)
        return;
    tn_tensor *losses =
        logit_losses(loss_operand(call, INPUT, dtype), loss_operand(call, TARGET, dtype), loss_operand(call, 3, dtype));
    set_loss(call, weighted(losses, loss_operand(call, WEIGHT, dtype)), 4, dtype);
}

const tn_op binary_cross_entropy_with_logits_op = {
    SCHEMA("binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, "
           "int reduction=Mean) -> Tensor"),
    .compose = with_logits_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_binary_cross_entropy_with_logits(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return tn_binary_cross_entropy_with_logits_with(input, target, reduction, NULL, NULL);
}

tn_tensor *tn_binary_cross_entropy_with_logits_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                                    tn_tensor *weight, tn_tensor *pos_weight) {
    return CALL(binary_cross_entropy_with_logits_op, TENSOR(input), TENSOR(target), TENSOR(weight), TENSOR(pos_weight),
                INT(reduction));
}

static void multilabel_soft_margin_loss_compose(tn_op_call *call) {
    tn_dtype dtype = binary_dtype(call, 3);
    if (!dtype)
        return;
    tn_tensor *losses = logit_losses(loss_operand(call, INPUT, dtype), loss_operand(call, TARGET, dtype), NULL);
    set_loss(call, tn_mean_dim(weighted(losses, loss_operand(call, WEIGHT, dtype)), TN_DIMS(-1), false), 3, dtype);
}

const tn_op multilabel_soft_margin_loss_op = {
    SCHEMA(
        "multilabel_soft_margin_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean) -> Tensor"),
    .compose = multilabel_soft_margin_loss_compose,
    AUTOCAST(KEEP, FLOAT32),
};

tn_tensor *tn_multilabel_soft_margin_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return tn_multilabel_soft_margin_loss_with(input, target, reduction, NULL);
}

tn_tensor *tn_multilabel_soft_margin_loss_with(tn_tensor *input, tn_tensor *target, tn_reduction reduction,
                                               tn_tensor *weight) {
    return CALL(multilabel_soft_margin_loss_op, TENSOR(input), TENSOR(target), TENSOR(weight), INT(reduction));
}

static void soft_margin_loss_compose(tn_op_call *call) {
    tn_dtype dtype = loss_dtype(call, 2, 2);
    if (!dtype)
        return;
    tn_tensor *agreement = tn_mul(loss_operand(call, INPUT, dtype), loss_operand(call, TARGET, dtype));
    set_loss(call, tn_neg(tn_log_sigmoid(agreement)), 2, dtype);
}

const tn_op soft_margin_loss_op = {
    SCHEMA("soft_margin_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor"),
    .compose = soft_margin_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_soft_margin_loss(tn_tensor *input, tn_tensor *target, tn_reduction reduction) {
    return CALL(soft_margin_loss_op, TENSOR(input), TENSOR(target), INT(reduction));
}

/* ---- kl_div ---- */

static void kl_div_compose(tn_op_call *call) {
    bool by_batch = tn_arg_int(call, 2) == TN_REDUCE_BATCH_MEAN;
    if (by_batch)
        tn_set_arg_int(call, 2, TN_REDUCE_SUM);
    tn_dtype dtype = loss_dtype(call, 2, 2);
    if (!dtype)
        return;
    tn_tensor *input = loss_operand(call, INPUT, dtype), *target = loss_operand(call, TARGET, dtype);
    tn_tensor *losses = tn_arg_int(call, 3) ? tn_mul(tn_exp(target), tn_sub(target, input))
                                            : tn_sub(tn_xlogy(target, target), tn_mul(target, input));
    if (by_batch)
        losses = tn_div(tn_sum(losses), tn_int(size_along(tn_arg_array(call, INPUT), 0)));
    set_loss(call, losses, 2, dtype);
}

const tn_op kl_div_op = {
    SCHEMA("kl_div(Tensor self, Tensor target, int reduction=Mean, *, bool log_target=False) -> Tensor"),
    .compose = kl_div_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_kl_div(tn_tensor *input, tn_tensor *target, tn_reduction reduction, bool log_target) {
    return CALL(kl_div_op, TENSOR(input), TENSOR(target), INT(reduction), BOOL(log_target));
}
