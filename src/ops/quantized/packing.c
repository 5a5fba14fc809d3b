/* Packed weights: int32 [groups, panels, 1 + steps, 16], as docs/kernels/quantized.md lays out. */
#include "core/options.h"
#include "ops/quantized/quantized.h"

enum { PANEL_COLUMNS = 16, STEP_TERMS = 4 };
/* So many products of 255 and -128 still fit an int32. */
enum { MOST_TERMS = 1 << 16 };

struct packing {
    bool depthwise;
    int64_t groups, columns, panels; /* columns and panels of each group */
    int64_t runs, run_length;        /* a run is a row of taps, with the channels of each */
    int64_t run_steps;
};

bool check_packable(const char *caller, tn_dims shape, int64_t groups) {
    bool valid = shape.count >= 2 && shape.count <= 5;
    int64_t terms = 1;
    for (int64_t dim = 0; dim < shape.count && valid; dim++) {
        valid = shape.at[dim] > 0 && shape.at[dim] <= INT32_MAX;
        terms *= valid && dim > 0 && terms <= MOST_TERMS ? shape.at[dim] : 1;
    }
    if (!valid)
        tn_error_set(TN_ERROR_SHAPE, "%s: expected a weight of 2 to 5 dimensions, each from 1 to 2^31 - 1, but got %s",
                     caller, tn_dims_text(shape).text);
    else if (terms > MOST_TERMS)
        tn_error_set(TN_ERROR_SHAPE, "%s: a sum can have %d terms, but a weight of %s gives it more", caller,
                     MOST_TERMS, tn_dims_text(shape).text);
    else if (groups < 1 || shape.at[0] % groups != 0 || (shape.count == 2 && groups > 1))
        tn_error_set(TN_ERROR_SHAPE, "%s: a weight of %s does not split into %lld groups", caller,
                     tn_dims_text(shape).text, (long long)groups);
    return !tn_error();
}

static struct packing packing_of(tn_dims weight, int64_t groups) {
    struct packing p = {.depthwise = groups > 1 && groups == weight.at[0] && weight.at[1] == 1};
    p.groups = p.depthwise ? 1 : groups;
    p.columns = weight.at[0] / p.groups;
    p.panels = (p.columns + PANEL_COLUMNS - 1) / PANEL_COLUMNS;
    p.run_length = weight.at[1] * (weight.count > 2 ? weight.at[weight.count - 1] : 1);
    p.runs = dims_product(&weight, 1, weight.count) / p.run_length;
    p.run_steps = p.depthwise ? p.run_length : (p.run_length + STEP_TERMS - 1) / STEP_TERMS;
    return p;
}

tn_dims packed_bytes_shape(tn_dims weight, int64_t groups) {
    struct packing p = packing_of(weight, groups);
    return TN_DIMS(p.groups, p.panels, 1 + p.runs * p.run_steps, PANEL_COLUMNS);
}

tn_tensor *pack_bytes(tn_tensor *weight, int64_t groups) {
    struct packing p = packing_of(tn_shape(weight), groups);
    tn_tensor *runs =
        tn_reshape(tn_movedim(weight, TN_DIMS(1), TN_DIMS(-1)), TN_DIMS(p.groups, p.columns, p.runs, p.run_length));
    int64_t more_terms = p.depthwise ? 0 : p.run_steps * STEP_TERMS - p.run_length;
    runs = tn_pad(runs, TN_DIMS(0, more_terms, 0, 0, 0, p.panels * PANEL_COLUMNS - p.columns), TN_PAD_CONSTANT, 0);
    tn_tensor *columns = tn_contiguous(tn_reshape(runs, TN_DIMS(p.groups, p.panels, PANEL_COLUMNS, -1)));
    tn_tensor *words = p.depthwise ? tn_to_dtype(columns, TN_INT32) : tn_view_dtype(columns, TN_INT32);
    tn_tensor *sums = tn_sum_with(columns, TN_DIMS(3), true, TN_INT32);
    return tn_contiguous(tn_cat(TN_LIST(tn_transpose(sums, 2, 3), tn_transpose(words, 2, 3)), 2));
}

tn_tensor *unpack_bytes(tn_tensor *packed, tn_dims shape, int64_t groups) {
    struct packing p = packing_of(shape, groups);
    tn_tensor *words =
        tn_clone_with(tn_transpose(tn_narrow(packed, 2, 1, p.runs * p.run_steps), 2, 3), TN_CONTIGUOUS_FORMAT);
    tn_tensor *columns = p.depthwise ? tn_to_dtype(words, TN_INT8) : tn_view_dtype(words, TN_INT8);
    tn_tensor *runs = tn_reshape(columns, TN_DIMS(p.groups, p.panels * PANEL_COLUMNS, p.runs, -1));
    int64_t channels = shape.at[1];
    dims_remove(&shape, 1);
    dims_insert(&shape, shape.count, channels);
    runs = tn_reshape(tn_narrow(tn_narrow(runs, 1, 0, p.columns), 3, 0, p.run_length), shape);
    return tn_movedim(runs, TN_DIMS(-1), TN_DIMS(1));
}

tn_tensor *tn_quantized_pack(tn_tensor *weight, const tn_conv_options *given) {
    static const char caller[] = "quantized_pack";
    tn_conv_options conv = tn_conv_defaults();
    options_read(&conv, sizeof conv, given, caller);
    const tn_array *array = array_of(weight, caller);
    if (array && array->dtype != TN_INT8)
        tn_error_set(TN_ERROR_DTYPE, "%s: the weight must be int8, but is %s", caller, tn_dtype_name(array->dtype));
    if (!array || !check_packable(caller, tn_array_shape(array), conv.groups))
        return NULL;
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, pack_bytes(weight, conv.groups));
}
