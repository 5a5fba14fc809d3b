/* Connectionist temporal classification: the loss of a sequence of labels, summed over its alignments in time. */
#include "ops/losses/losses.h"

#include <math.h>

/* Every op here starts with these. */
enum { LOG_PROBS, TARGETS, INPUT_LENGTHS, TARGET_LENGTHS, BLANK };

/* ---- The primitives ---- */

/* Gives the shape of the forward table. */
static bool check_problem(tn_op_call *call, tn_dims *table) {
    const tn_array *scores = tn_arg_array(call, LOG_PROBS), *targets = tn_arg_array(call, TARGETS);
    int64_t blank = tn_arg_int(call, BLANK);
    if (scores->dtype != TN_FLOAT32 && scores->dtype != TN_FLOAT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "expected float32 or float64, but got %s", tn_dtype_name(scores->dtype));
    else if (scores->ndim != 3 || targets->ndim != 2 || targets->shape[0] != scores->shape[1] ||
             targets->shape[1] > INT64_MAX / 4)
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "expected log-probabilities of [T, N, C] and targets of [N, S], but got %s and %s",
                     array_shape_text(scores).text, array_shape_text(targets).text);
    else if (blank < 0 || blank >= scores->shape[2])
        tn_call_fail(call, TN_ERROR_INDEX, "the blank %lld is not one of the %lld classes", (long long)blank,
                     (long long)scores->shape[2]);
    if (tn_error() || !check_shape(call, INPUT_LENGTHS, "input lengths", TN_DIMS(scores->shape[1])) ||
        !check_shape(call, TARGET_LENGTHS, "target lengths", TN_DIMS(scores->shape[1])))
        return false;
    tn_require_arg(call, LOG_PROBS, scores->dtype, TN_CONTIGUOUS_FORMAT);
    for (int arg = TARGETS; arg <= TARGET_LENGTHS; arg++)
        tn_require_arg(call, arg, TN_INT64, TN_CONTIGUOUS_FORMAT);
    *table = TN_DIMS(scores->shape[1], scores->shape[0], 2 * targets->shape[1] + 1);
    return true;
}

static void forward_shape(tn_op_call *call) {
    tn_dims table;
    if (!check_problem(call, &table))
        return;
    tn_define_result(call, 0, TN_FLOAT64, TN_DIMS(table.at[0]), TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 1, TN_FLOAT64, table, TN_CONTIGUOUS_FORMAT);
}

/* The table is there for the backward kernel, and counts as a constant. */
static void forward_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0);
    if (grad)
        grad = CALL(ctc_backward_op, TENSOR(tn_saved_arg(step, LOG_PROBS)), TENSOR(tn_saved_arg(step, TARGETS)),
                    TENSOR(tn_saved_arg(step, INPUT_LENGTHS)), TENSOR(tn_saved_arg(step, TARGET_LENGTHS)),
                    INT(tn_saved_int(step, BLANK)), TENSOR(tn_saved_result(step, 0)), TENSOR(tn_saved_result(step, 1)),
                    TENSOR(grad));
    tn_set_arg_grad(step, LOG_PROBS, grad);
}

#define PROBLEM "Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank"

const tn_op ctc_forward_op = {
    SCHEMA("_ctc_loss(" PROBLEM ") -> (Tensor loss, Tensor log_alpha)"),
    .shape = forward_shape,
    .derivative = forward_derivative,
    .saves = {TN_SAVE_ARG(LOG_PROBS) | TN_SAVE_ARG(TARGETS) | TN_SAVE_ARG(INPUT_LENGTHS) | TN_SAVE_ARG(TARGET_LENGTHS) |
              TN_SAVE_RESULT(0) | TN_SAVE_RESULT(1)},
};

static void backward_shape(tn_op_call *call) {
    tn_dims table;
    if (!check_problem(call, &table) || !check_shape(call, 5, "losses", TN_DIMS(table.at[0])) ||
        !check_shape(call, 6, "a table", table) || !check_shape(call, 7, "a gradient", TN_DIMS(table.at[0])))
        return;
    for (int arg = 5; arg <= 7; arg++)
        tn_require_arg(call, arg, TN_FLOAT64, TN_CONTIGUOUS_FORMAT);
    const tn_array *scores = tn_arg_array(call, LOG_PROBS);
    tn_define_result(call, 0, scores->dtype, tn_array_shape(scores), TN_CONTIGUOUS_FORMAT);
}

const tn_op ctc_backward_op = {
    SCHEMA("_ctc_loss_backward(" PROBLEM ", Tensor loss, Tensor log_alpha, Tensor grad) -> Tensor"),
    .shape = backward_shape,
};

/* ---- ctc_loss ---- */

/* Targets that lie end to end, as the rows of a matrix. */
static tn_tensor *padded_targets(const tn_op_call *call, tn_tensor *targets, tn_tensor *lengths, tn_device device) {
    int64_t total = tn_item_int(tn_sum(lengths)), count = tn_numel(targets);
    int64_t longest = tn_numel(lengths) > 0 ? tn_item_int(tn_max(lengths)) : 0;
    if (total != count || longest > count)
        tn_call_fail(call, TN_ERROR_SHAPE, "the target lengths add up to %lld, but there are %lld targets",
                     (long long)total, (long long)count);
    tn_tensor *starts = tn_to_device(tn_sub(tn_cumsum(lengths, 0), lengths), device);
    tn_tensor *places = tn_add(tn_unsqueeze(starts, 1), tn_arange(0, longest, 1, TN_INT64, device));
    return tn_take(targets, tn_clamp(places, tn_int(0), tn_int(count - 1)));
}

static void compute_loss(tn_op_call *call, tn_tensor *input_lengths, tn_tensor *target_lengths) {
    const tn_array *scores = tn_arg_array(call, LOG_PROBS);
    if (!loss_dtype(call, 1, 5) || !check_dtype(call, tn_arg_array(call, TARGETS)->dtype, INTEGERS))
        return;
    bool single = scores->ndim == 2;
    tn_tensor *log_probs = widened(tn_arg_tensor(call, LOG_PROBS));
    tn_tensor *targets = tn_to_device(tn_arg_tensor(call, TARGETS), scores->device),
              *lengths = tn_ravel(target_lengths);
    if (tn_arg_array(call, TARGETS)->ndim == 1)
        targets = single ? tn_unsqueeze(targets, 0) : padded_targets(call, targets, lengths, scores->device);
    lengths = tn_to_device(lengths, scores->device);
    tn_tensor *losses =
        CALL(ctc_forward_op, TENSOR(single ? tn_unsqueeze(log_probs, 1) : log_probs), TENSOR(targets),
             TENSOR(tn_to_device(tn_ravel(input_lengths), scores->device)), TENSOR(lengths), tn_arg_value(call, BLANK));
    if (tn_arg_int(call, 6))
        losses = tn_where(tn_eq(losses, tn_float(INFINITY)), tn_int(0), losses);
    if (tn_arg_int(call, 5) == TN_REDUCE_MEAN)
        losses = tn_div(losses, tn_clamp(lengths, tn_int(1), NULL));
    set_loss(call, single ? tn_squeeze(losses) : losses, 5, scores->dtype);
}

static void ctc_loss_compose(tn_op_call *call) {
    if (check_dtype(call, tn_promote_args(call, INPUT_LENGTHS, 2), INTEGERS))
        compute_loss(call, tn_arg_tensor(call, INPUT_LENGTHS), tn_arg_tensor(call, TARGET_LENGTHS));
}

#define CHOICES "=0, int reduction=Mean, bool zero_infinity=False) -> Tensor"

const tn_op ctc_loss_op = {
    SCHEMA("ctc_loss.Tensor(" PROBLEM CHOICES),
    .tags = TN_OP_MIXES_DEVICES,
    .compose = ctc_loss_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

static tn_tensor *listed_lengths(const tn_op_call *call, int arg) {
    tn_dims lengths = tn_arg_dims(call, arg);
    return tn_from_data(lengths.at, TN_DIMS(lengths.count), TN_INT64, tn_cpu());
}

static void ctc_loss_listed_compose(tn_op_call *call) {
    compute_loss(call, listed_lengths(call, INPUT_LENGTHS), listed_lengths(call, TARGET_LENGTHS));
}

const tn_op ctc_loss_listed_op = {
    SCHEMA("ctc_loss.IntList(Tensor log_probs, Tensor targets, int[] input_lengths, int[] target_lengths, int "
           "blank" CHOICES),
    .tags = TN_OP_MIXES_DEVICES,
    .compose = ctc_loss_listed_compose,
    AUTOCAST(FLOAT32, FLOAT32),
};

tn_tensor *tn_ctc_loss(tn_tensor *log_probs, tn_tensor *targets, tn_tensor *input_lengths, tn_tensor *target_lengths,
                       tn_reduction reduction) {
    return tn_ctc_loss_with(log_probs, targets, input_lengths, target_lengths, reduction, 0, false);
}

tn_tensor *tn_ctc_loss_with(tn_tensor *log_probs, tn_tensor *targets, tn_tensor *input_lengths,
                            tn_tensor *target_lengths, tn_reduction reduction, int64_t blank, bool zero_infinity) {
    return CALL(ctc_loss_op, TENSOR(log_probs), TENSOR(targets), TENSOR(input_lengths), TENSOR(target_lengths),
                INT(blank), INT(reduction), BOOL(zero_infinity));
}
