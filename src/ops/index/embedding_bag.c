/* Reducing bags of a table's rows, without storing the rows. */
#include "ops/index/embedding.h"

/* The arguments of the primitive. */
enum { WEIGHT, INDICES, OFFSETS, MODE, SCALES, HAS_LAST, PADDING, BY_FREQUENCY };

/* The most elements of gathered rows that the gradient of the scales holds at a time. */
#define CHUNK_ELEMENTS ((int64_t)1 << 22)

/* Checks arguments 0 to 2 and the three that are named, and gives the number of bags; or -1. */
static int64_t check_bags(const tn_op_call *call, int mode_arg, int scales_arg, int last_arg) {
    const tn_array *indices = tn_arg_array(call, INDICES), *offsets = tn_arg_array(call, OFFSETS);
    int64_t mode = tn_arg_int(call, mode_arg), bags = offsets->numel - tn_arg_int(call, last_arg);
    if (!check_table(call) || !check_dtype(call, tn_arg_array(call, WEIGHT)->dtype, REALS) ||
        !check_index_dtype(call, OFFSETS, "offsets") ||
        !check_shape(call, scales_arg, "per-sample weights", tn_array_shape(indices)))
        return -1;
    if (indices->ndim != 1 || offsets->ndim != 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "the indices and the offsets must be vectors, but have shapes %s and %s",
                     array_shape_text(indices).text, array_shape_text(offsets).text);
    else if (bags < 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "`include_last_offset` needs at least one offset");
    else if (mode < TN_BAG_SUM || mode > TN_BAG_MAX)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%lld is not a tn_bag_mode", (long long)mode);
    else if (mode != TN_BAG_SUM && tn_arg_array(call, scales_arg))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "only a sum can take per-sample weights");
    return tn_error() ? -1 : bags;
}

/* The bag of each index. Those past the last offset get the number of bags. */
static tn_tensor *bags_of(tn_tensor *offsets, int64_t count) {
    return runs_of(tn_slice(offsets, 0, 1, TN_NONE, 1), count);
}

/* ---- The primitive ---- */

static void reduce_bags_shape(tn_op_call *call) {
    const tn_array *weight = tn_arg_array(call, WEIGHT);
    int64_t bags = check_bags(call, MODE, SCALES, HAS_LAST);
    if (bags < 0)
        return;
    tn_require_arg(call, INDICES, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, OFFSETS, TN_INT64, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, SCALES, compute_dtype(weight->dtype), TN_CONTIGUOUS_FORMAT);
    int64_t width = weight->shape[1], chosen = tn_arg_int(call, MODE) == TN_BAG_MAX ? width : 0;
    tn_define_result(call, 0, weight->dtype, TN_DIMS(bags, width), TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 1, TN_INT64, TN_DIMS(bags), TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 2, TN_INT64, TN_DIMS(bags, chosen), TN_CONTIGUOUS_FORMAT);
}

static tn_tensor *gradient_of_maxima(tn_backward_step *step) {
    if (tn_saved_array(step, WEIGHT)->numel == 0)
        return NULL;
    tn_tensor *is_empty = tn_unsqueeze(tn_eq(tn_saved_result(step, 1), tn_int(0)), 1), *total = zeros_for_self(step);
    tn_scatter_add_(total, 0, tn_saved_result(step, 2), tn_masked_fill(tn_result_grad(step, 0), is_empty, tn_int(0)));
    return total;
}

/* What multiplies the gradient of each index's bag; or NULL, for 1. */
static tn_tensor *factors_of(tn_backward_step *step, tn_tensor *indices, tn_tensor *bags, tn_tensor *counts) {
    tn_tensor *scales = widened(tn_saved_arg(step, SCALES)), *divisors = NULL;
    if (tn_saved_int(step, MODE) == TN_BAG_MEAN) /* with a size for what lies in no bag */
        divisors = tn_gather(tn_pad(tn_saved_result(step, 1), TN_DIMS(0, 1), TN_PAD_CONSTANT, 1), 0, bags);
    if (tn_saved_int(step, BY_FREQUENCY))
        divisors = tn_mul(divisors ? divisors : tn_int(1), tn_gather(counts, 0, indices));
    if (!divisors)
        return scales;
    return tn_div(scales ? scales : tn_int(1),
                  tn_to_dtype(divisors, compute_dtype(tn_saved_array(step, WEIGHT)->dtype)));
}

/* With the indices sorted, each row of the table is a bag of rows of the gradient. */
static tn_tensor *gradient_of_table(tn_backward_step *step, tn_tensor *indices, tn_tensor *bags) {
    tn_tensor *grad = tn_contiguous(tn_result_grad(step, 0)), *order = NULL;
    tn_tensor *counts = count_lookups(indices, tn_saved_array(step, WEIGHT)->shape[0]);
    tn_tensor *factors = factors_of(step, indices, bags, counts);
    tn_sort(indices, 0, false, NULL, &order);
    return CALL(reduce_bags_op, TENSOR(grad), TENSOR(tn_gather(bags, 0, order)),
                TENSOR(tn_sub(tn_cumsum(counts, 0), counts)), INT(TN_BAG_SUM),
                TENSOR(factors ? tn_gather(factors, 0, order) : NULL), BOOL(false), INT(tn_size(grad, 0)));
}

static tn_tensor *gradient_of_scales(tn_backward_step *step, tn_tensor *indices, tn_tensor *bags) {
    tn_tensor *grad = tn_result_grad(step, 0), *weight = tn_saved_arg(step, WEIGHT);
    tn_tensor *is_skipped = tn_eq(bags, tn_int(tn_size(grad, 0)));
    bags = tn_masked_fill(bags, is_skipped, tn_int(0));
    bool takes_room = tn_tensor_device(grad).type != TN_DEVICE_META;
    int64_t chunk = takes_room ? CHUNK_ELEMENTS / tn_size(grad, 1) + 1 : tn_numel(indices);
    tn_list *pieces = tn_list_new();
    for (int64_t at = 0; at < tn_numel(indices) && !tn_error(); at += chunk) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *rows = tn_index_select(weight, 0, tn_slice(indices, 0, at, at + chunk, 1));
        tn_tensor *grads = tn_index_select(grad, 0, tn_slice(bags, 0, at, at + chunk, 1));
        tn_list_append(pieces, tn_sum_dim(tn_mul(widened(rows), widened(grads)), TN_DIMS(1), false));
        tn_scope_end(scope);
    }
    return tn_masked_fill(tn_cat(pieces, 0), is_skipped, tn_int(0));
}

static void reduce_bags_derivative(tn_backward_step *step) {
    tn_tensor *grad = tn_result_grad(step, 0), *indices = tn_saved_arg(step, INDICES);
    tn_tensor *for_table = NULL, *for_scales = NULL;
    if (tn_saved_int(step, MODE) == TN_BAG_MAX) {
        for_table = gradient_of_maxima(step);
    } else if (tn_numel(grad) > 0 && tn_numel(indices) > 0 && tn_saved_array(step, WEIGHT)->numel > 0) {
        /* Padding lies in no bag, and need not be a row. */
        int64_t padding = tn_saved_int(step, PADDING);
        tn_tensor *bags = bags_of(tn_saved_arg(step, OFFSETS), tn_numel(indices));
        if (padding != TN_NONE) {
            tn_tensor *is_padding = tn_eq(indices, tn_int(padding));
            bags = tn_masked_fill(bags, is_padding, tn_int(tn_size(grad, 0)));
            if (padding < 0 || padding >= tn_saved_array(step, WEIGHT)->shape[0])
                indices = tn_masked_fill(indices, is_padding, tn_int(0));
        }
        for_table = tn_needs_grad(step, WEIGHT) ? gradient_of_table(step, indices, bags) : NULL;
        for_scales = tn_needs_grad(step, SCALES) ? gradient_of_scales(step, indices, bags) : NULL;
    }
    tn_set_arg_grad(step, WEIGHT, for_table);
    tn_set_arg_grad(step, SCALES, for_scales);
}

#define SAVES_BAGS (TN_SAVE_ARG(INDICES) | TN_SAVE_ARG(OFFSETS))

const tn_op reduce_bags_op = {
    SCHEMA("_embedding_bag.reduce(Tensor weight, Tensor indices, Tensor offsets, int mode, Tensor? scales=None, bool "
           "include_last_offset=False, int? padding=None, bool scale_grad_by_freq=False) -> (Tensor, Tensor, Tensor)"),
    .shape = reduce_bags_shape,
    .derivative = reduce_bags_derivative,
    .saves = {[WEIGHT] = SAVES_BAGS | TN_SAVE_ARG(SCALES) | TN_SAVE_RESULT(1) | TN_SAVE_RESULT(2),
              [SCALES] = SAVES_BAGS | TN_SAVE_ARG(WEIGHT)},
};

/* ---- The typed functions ---- */

static void check_frequency_mode(int64_t mode, bool scale_grad_by_freq) {
    if (mode == TN_BAG_MAX && scale_grad_by_freq)
        tn_error_set(TN_ERROR_ARGUMENT, "embedding_bag: the gradient of a maximum cannot be scaled by frequency");
}

tn_tensor *tn_embedding_bag(tn_tensor *input, tn_tensor *weight, tn_tensor *offsets, tn_bag_mode mode) {
    return tn_embedding_bag_with(input, weight, offsets, mode, NULL, false, NULL);
}

tn_tensor *tn_embedding_bag_with(tn_tensor *input, tn_tensor *weight, tn_tensor *offsets, tn_bag_mode mode,
                                 tn_tensor *per_sample_weights, bool include_last_offset,
                                 const tn_embedding_options *given) {
    tn_scope scope = tn_scope_begin();
    const tn_array *indices = array_of(input, "embedding_bag");
    const tn_array *scales = per_sample_weights ? array_of(per_sample_weights, "embedding_bag") : NULL;
    if (indices && indices->ndim != (offsets ? 1 : 2))
        tn_error_set(TN_ERROR_SHAPE,
                     "embedding_bag: expected a vector with offsets, or a matrix without, but got shape %s",
                     array_shape_text(indices).text);
    else if (indices && scales && !array_same_shape(indices, scales))
        tn_error_set(TN_ERROR_SHAPE, "embedding_bag: expected per-sample weights of shape %s, but got %s",
                     array_shape_text(indices).text, array_shape_text(scales).text);
    tn_embedding_options options = apply_options("embedding_bag", input, weight, given);
    check_frequency_mode(mode, options.scale_grad_by_freq);
    if (indices && !offsets && !tn_error()) {
        offsets = tn_mul(tn_arange(0, indices->shape[0], 1, TN_INT64, indices->device), tn_int(indices->shape[1]));
        input = flattened(input);
        per_sample_weights = scales ? flattened(per_sample_weights) : NULL;
        include_last_offset = false;
    }
    return tn_scope_end_with(scope, CALL(reduce_bags_op, TENSOR(weight), TENSOR(input), TENSOR(offsets), INT(mode),
                                         TENSOR(per_sample_weights), BOOL(include_last_offset),
                                         INT(options.padding_idx), BOOL(options.scale_grad_by_freq)));
}

/* ---- ATen's ops. Their last three results are bookkeeping, in the forms that PyTorch's CPU kernels leave. ---- */

/* PyTorch has no use for the bag of each index in a plain sum of dense rows. */
static bool lists_bags(const tn_op_call *call, int64_t padding) {
    const tn_array *weight = tn_arg_array(call, WEIGHT), *scales = tn_arg_array(call, 6);
    return tn_arg_int(call, 4) != TN_BAG_SUM || padding != TN_NONE || weight->dtype == TN_FLOAT64 ||
           weight->strides[1] != 1 || (scales && scales->strides[0] != 1);
}

static void set_aten_results(tn_op_call *call, int64_t padding) {
    tn_tensor *offsets = tn_arg_tensor(call, OFFSETS), *output, *sizes, *chosen;
    int64_t mode = tn_arg_int(call, 4), count = tn_arg_array(call, INDICES)->numel;
    check_frequency_mode(mode, tn_arg_int(call, 3));
    call_for_tensors(&reduce_bags_op,
                     TN_ARGS(TENSOR(tn_arg_tensor(call, WEIGHT)), TENSOR(tn_arg_tensor(call, INDICES)), TENSOR(offsets),
                             INT(mode), TENSOR(tn_arg_tensor(call, 6)), tn_arg_value(call, 7), INT(padding),
                             tn_arg_value(call, 3)),
                     (tn_tensor * *const[]){&output, &sizes, &chosen}, 3);
    tn_dtype dtype = tn_promote_args(call, INDICES, 2);
    tn_device device = tn_call_device(call);
    sizes = mode == TN_BAG_SUM ? tn_zeros(tn_shape(offsets), dtype, device) : tn_to_dtype(sizes, dtype);
    tn_set_result(call, 0, output);
    tn_set_result(call, 1,
                  lists_bags(call, padding) ? tn_to_dtype(bags_of(offsets, count), dtype)
                                            : tn_empty(TN_DIMS(0), dtype, device));
    tn_set_result(call, 2, sizes);
    tn_set_result(call, 3, mode == TN_BAG_MAX ? tn_to_dtype(chosen, dtype) : tn_clone(sizes));
}

static bool check_aten_bags(const tn_op_call *call) {
    return check_bags(call, 4, 6, 7) >= 0 && check_same_dtype(call, WEIGHT, 6);
}

static void embedding_bag_compose(tn_op_call *call) {
    if (check_aten_bags(call))
        set_aten_results(call, padding_row("embedding_bag", tn_arg_int(call, 8), tn_arg_array(call, WEIGHT)->shape[0]));
}

#define BAG_ARGUMENTS                                                                                                  \
    "(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "   \
    "Tensor? per_sample_weights=None, bool include_last_offset=False, "

const tn_op embedding_bag_op = {
    SCHEMA("embedding_bag.padding_idx" BAG_ARGUMENTS "int? padding_idx=None) -> (Tensor, Tensor, Tensor, Tensor)"),
    .aliases = "embedding_bag",
    .compose = embedding_bag_compose,
};

/* Here a negative `padding_idx` means none. */
static void core_embedding_bag_compose(tn_op_call *call) {
    if (check_aten_bags(call))
        set_aten_results(call, tn_arg_int(call, 8) < 0 ? TN_NONE : tn_arg_int(call, 8));
}

const tn_op core_embedding_bag_op = {
    SCHEMA("_embedding_bag" BAG_ARGUMENTS "int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)"),
    .aliases = "_embedding_bag_forward_only",
    .compose = core_embedding_bag_compose,
};
