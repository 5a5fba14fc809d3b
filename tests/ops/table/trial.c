/* Lays out a sample's inputs, and calls its op. */
#include "ops/table/trial.h"

#include <string.h>

void trial_expect(const struct trial *trial, const char *problem) {
    static const char *const layouts[LAYOUTS] = {"plain", "shifted", "permuted", "mixed", "gapped", "expanded"};
    tn_saved_error error;
    char found[TN_ERROR_MESSAGE_SIZE];
    if (!problem && !tn_error())
        return;
    snprintf(found, sizeof found, "%s", tn_error() ? tn_error() : problem);
    tn_error_take(&error);
    tn_list *inputs = trial->sample.inputs.list;
    tn_dims first = tn_list_size(inputs) > 0 ? tn_shape(tn_list_get(inputs, 0)) : TN_NO_DIMS;
    ck_abort_msg("\"%s\" (%s %s, %s), %s: %s", trial->text, tn_dtype_name(trial->sample.dtype),
                 tn_dims_text(first).text, layouts[trial->layout], trial->stage, found);
}

/* ---- Inputs ---- */

tn_tensor *lay_out(tn_tensor *tensor, enum layout layout, tn_device device) {
    static const int channels_last[] = {1, 3, 2, 0};
    tn_dims shape = tn_shape(tensor), strides = shape;
    int64_t offset = layout == SHIFTED || layout == GAPPED ? 1 : 0, span = layout == GAPPED ? 2 : 1;
    for (int64_t rank = 0; rank < shape.count; rank++) {
        int64_t permuted = shape.count == 4 ? channels_last[rank] : rank;
        int64_t dim = layout == PERMUTED ? permuted : shape.count - 1 - rank;
        strides.at[dim] = span;
        span *= shape.at[dim] > 0 ? shape.at[dim] : 1;
    }
    /* The gaps hold a value that shows if a kernel reads them. */
    tn_dtype dtype = tn_tensor_dtype(tensor);
    tn_tensor *storage = tn_full(TN_DIMS(offset + span), dtype == TN_BOOL ? tn_int(1) : tn_int(99), dtype, tn_cpu());
    tn_copy_(tn_as_strided(storage, shape, strides, offset), tensor);
    return tn_as_strided(tn_to_device(storage, device), shape, strides, offset);
}

tn_list *trial_inputs(const struct trial *trial, tn_device device) {
    const struct tensors *sources = &trial->sample.inputs;
    tn_list *inputs = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(sources->list); i++) {
        tn_tensor *source = tn_list_get(sources->list, i), *part = source;
        if (trial->layout == EXPANDED && !sources->at[i].given && tn_dim(source) > 0 && tn_numel(source) > 0)
            part = tn_narrow(source, i % tn_dim(source), 0, 1);
        tn_tensor *input = lay_out(part, trial->layout == MIXED && i == 0 ? PERMUTED : trial->layout, device);
        tn_list_append(inputs, part == source ? input : tn_expand(input, tn_shape(source)));
    }
    return inputs;
}

tn_dtype trial_wide_dtype(const struct trial *trial) {
    if (dtype_in(trial->sample.dtype, COMPLEX))
        return TN_COMPLEX128;
    bool only_whole = !dtype_in(TN_FLOAT64, trial->row->dtypes & trial->sample.dtypes);
    return only_whole && !dtype_in(trial->sample.dtype, REAL) ? TN_INT64 : TN_FLOAT64;
}

tn_list *trial_widen(const struct trial *trial, tn_list *inputs) {
    tn_list *wide = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(inputs); i++) {
        tn_dtype dtype = trial->sample.inputs.at[i].follows ? trial_wide_dtype(trial) : TN_DTYPE_AUTO;
        tn_tensor *converted = tn_to(tn_list_get(inputs, i), tn_cpu(), dtype, false, TN_PRESERVE_FORMAT);
        tn_list_append(wide, tn_clone_with(converted, TN_CONTIGUOUS_FORMAT));
    }
    return wide;
}

/* ---- Calls ---- */

void forbid_waiting(bool forbidden) {
    tn_saved_error error;
    tn_error_take(&error);
    tn_set_setting(TN_SETTING_SYNC_DEBUG, forbidden ? TN_SYNC_DEBUG_ERROR : TN_SYNC_DEBUG_OFF);
    tn_error_restore(&error);
}

bool trial_writes_arg(const struct trial *trial, int arg) {
    const char *start = strchr(trial->op->schema, '('), *end = strstr(start, "->");
    int position = 0;
    for (const char *at = start; at < end; at++) {
        if (*at == '!' && position == arg)
            return true;
        position += at[0] == ',' && at[1] == ' ' && at[2] != '*';
    }
    return false;
}

bool trial_writes(const struct trial *trial) {
    return strchr(trial->op->schema, '!') != NULL;
}

void trial_values(const struct trial *trial, tn_list *inputs, tn_dtype dtype, tn_device device, tn_value *values) {
    memset(values, 0, TN_MAX_ARGS * sizeof *values);
    sample_values(&trial->sample, inputs, dtype, device, values);
    if (trial->row->prepare)
        trial->row->prepare(values);
    tn_seed(1);
}

static void append_tensors(tn_list *list, tn_value value) {
    if (value.kind == TN_VALUE_TENSOR)
        tn_list_append(list, value.as.tensor);
    for (int64_t i = 0; value.kind == TN_VALUE_LIST && i < tn_list_size(value.as.list); i++)
        tn_list_append(list, tn_list_get(value.as.list, i));
}

tn_list *trial_call(const struct trial *trial, tn_list *inputs, tn_dtype dtype, tn_device device) {
    tn_value args[TN_MAX_ARGS], results[TN_MAX_RESULTS];
    int count = tn_op_result_count(trial->op);
    trial_values(trial, inputs, dtype, device, args);
    forbid_waiting(!(trial->row->flags & READS_VALUES));
    tn_call(trial->op, args, trial->sample.count, results, count);
    forbid_waiting(false);
    if (tn_error())
        return NULL;
    tn_list *tensors = tn_list_new();
    for (int i = 0; i < count; i++) {
        if (results[i].kind == TN_VALUE_BOOL)
            results[i] = tn_value_tensor(tn_full(TN_NO_DIMS, tn_bool(results[i].as.integer), TN_BOOL, device));
        append_tensors(tensors, results[i]);
    }
    for (int arg = 0; arg < trial->sample.count; arg++)
        if (trial_writes_arg(trial, arg))
            append_tensors(tensors, args[arg]);
    if (trial->row->settle)
        trial->row->settle(tensors);
    return tensors;
}
