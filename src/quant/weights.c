/* Symmetric scales for weights, and balancing.

   A language model's head has a few columns that are nearly constant, and whose inputs are hundreds of times larger
   than the rest. A row's step is far coarser than the differences within such a column, and the input magnifies the
   error. Taking out each column's mean and width first spends the 8 bits on those differences. */
#include "quant/weights.h"
#include "core/error.h"
#include "core/heap.h"

#include <math.h>

struct stored_weight {
    tn_tensor *source; /* which keeps its address from being used again */
    struct quantized_weight quantized;
};

/* A width that is rounded to `dtype`, and 1 for a width of nothing. NaN stays. */
static tn_tensor *usable(tn_tensor *width, tn_dtype dtype) {
    width = tn_to_dtype(width, dtype);
    return tn_masked_fill(width, tn_le(width, tn_float(1e-30)), tn_int(1));
}

/* The greatest magnitude in each row, or in all, as a vector. */
static tn_tensor *peaks(tn_tensor *weight, struct weight_rule rule) {
    tn_dims dims = {0};
    for (int64_t d = rule.per_channel ? 1 : 0; d < tn_dim(weight); d++)
        dims.at[dims.count++] = d;
    tn_tensor *peak = tn_maximum(tn_amax(weight, dims, false), tn_neg(tn_amin(weight, dims, false)));
    return tn_reshape(tn_to_dtype(peak, TN_FLOAT32), TN_DIMS(-1));
}

static tn_tensor *scale_of(tn_tensor *weight, struct weight_rule rule, tn_dtype dtype) {
    return usable(tn_div(peaks(weight, rule), tn_int(rule.max)), dtype);
}

tn_tensor *fake_quantize_weight(tn_tensor *weight, struct weight_rule rule) {
    tn_tensor *scale = scale_of(tn_detach(weight), rule, TN_FLOAT32);
    return rule.per_channel ? tn_fake_quantize_per_channel_affine(weight, scale, NULL, 0, -rule.max, rule.max)
                            : tn_fake_quantize_per_tensor_affine(weight, scale, NULL, -rule.max, rule.max);
}

bool is_balanced(struct weight_rule rule, tn_dims shape) {
    return rule.balance && shape.count == 2 && shape.at[0] / 8 >= shape.at[1];
}

static double mean_square(tn_tensor *values) {
    return tn_item(tn_mean(tn_square(tn_to_dtype(values, TN_FLOAT32))));
}

/* Gives the matrix that is left. Where a few far values would widen columns so much as to double the squared error, it
   leaves the columns as they are. */
static tn_tensor *balance(tn_tensor *weight, struct weight_rule rule, struct quantized_weight *result) {
    tn_dtype dtype = tn_tensor_dtype(weight);
    tn_tensor *offset = tn_mean_dim(weight, TN_DIMS(0), true);
    tn_tensor *rest = tn_sub(tn_to_dtype(weight, TN_FLOAT32), tn_to_dtype(offset, TN_FLOAT32));
    tn_tensor *width = tn_maximum(tn_amax(rest, TN_DIMS(0), false), tn_neg(tn_amin(rest, TN_DIMS(0), false)));
    tn_tensor *scale = usable(width, dtype);
    tn_div_(rest, scale);
    bool helps = mean_square(peaks(rest, rule)) * mean_square(width) <= 2 * mean_square(peaks(weight, rule));
    result->column_offset = helps ? offset : tn_zeros_like(offset);
    result->column_scale = helps ? scale : tn_ones_like(scale);
    return helps ? rest : weight;
}

static struct quantized_weight quantize(tn_tensor *weight, struct weight_rule rule) {
    struct quantized_weight result = {0};
    tn_dtype dtype = tn_tensor_dtype(weight);
    tn_scope scope = tn_scope_begin();
    weight = tn_detach(weight);
    if (is_balanced(rule, tn_shape(weight)))
        weight = balance(weight, rule, &result);
    tn_tensor *scale = scale_of(weight, rule, dtype);
    tn_tensor *values = NULL;
    if (isfinite(tn_item(tn_max(scale))))
        values = tn_contiguous(rule.per_channel
                                   ? tn_quantize_per_channel_with(weight, scale, NULL, 0, -rule.max, rule.max, TN_INT8)
                                   : tn_quantize_per_tensor_with(weight, scale, NULL, -rule.max, rule.max, TN_INT8));
    tn_list *parts = tn_scope_end_with(scope, TN_LIST(values, scale, result.column_scale, result.column_offset));
    if (!parts)
        return (struct quantized_weight){0};
    return (struct quantized_weight){tn_list_get(parts, 0), tn_list_get(parts, 1), tn_list_get(parts, 2),
                                     tn_list_get(parts, 3)};
}

static bool same_elements(tn_tensor *a, tn_tensor *b) {
    return tn_data_ptr(a) == tn_data_ptr(b) && tn_tensor_dtype(a) == tn_tensor_dtype(b) &&
           tn_dims_equal(tn_shape(a), tn_shape(b)) && tn_dims_equal(tn_strides(a), tn_strides(b));
}

struct quantized_weight quantize_weight(struct weight_store *store, tn_tensor *weight, struct weight_rule rule,
                                        const char *caller, const char *path) {
    for (int64_t i = 0; i < store->count; i++)
        if (same_elements(store->at[i].source, weight))
            return store->at[i].quantized;
    if (tn_tensor_device(weight).type == TN_DEVICE_META)
        tn_error_set(TN_ERROR_DEVICE, "%s: %s is on the meta device, and has no values", caller, path);
    struct quantized_weight quantized = quantize(weight, rule);
    if (!quantized.values)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s has values that are not finite", caller, path);
    struct stored_weight *all = heap_reserve(store->at, &store->capacity, store->count + 1, sizeof *all);
    store->at = all ? all : store->at;
    if (all && !pending_error())
        all[store->count++] = (struct stored_weight){weight, quantized};
    return quantized;
}

void weight_store_free(const struct weight_store *store) {
    free(store->at);
}
