/* Batches of sequences that differ in length: padded, packed, and from one form to the other. */
#include "core/caller.h"
#include "ops/recurrent/recurrent.h"

/* ---- Schedules ---- */

/* Checks an int64 vector of positive numbers that never rise, as both lengths and batch sizes are. */
static bool read_counts(const tn_op_call *call, tn_tensor *tensor, const char *name, struct schedule *counts) {
    if (tn_tensor_dtype(tensor) != TN_INT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "`%s` must be int64, but is %s", name,
                     tn_dtype_name(tn_tensor_dtype(tensor)));
    else if (tn_dim(tensor) != 1 || tn_numel(tensor) == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "`%s` must be a vector that is not empty, but is %s", name,
                     tn_dims_text(tn_shape(tensor)).text);
    const int64_t *values = tn_error() ? NULL : tn_data_ptr(tensor);
    if (!values)
        return false;
    *counts = (struct schedule){tn_numel(tensor), values[0], values, tn_strides(tensor).at[0]};
    for (int64_t i = 0, before = INT64_MAX; i < counts->steps; before = step_rows(counts, i++)) {
        if (step_rows(counts, i) < 1 || step_rows(counts, i) > before) {
            tn_call_fail(call, TN_ERROR_ARGUMENT,
                         "`%s` must be positive and in decreasing order, but item %lld is %lld", name, (long long)i,
                         (long long)step_rows(counts, i));
            return false;
        }
    }
    return true;
}

/* Gives -1 if it overflows. */
static int64_t total_rows(const struct schedule *schedule) {
    int64_t total = 0;
    for (int64_t step = 0; step < schedule->steps; step++)
        if (__builtin_add_overflow(total, step_rows(schedule, step), &total))
            return -1;
    return total;
}

bool read_schedule(const tn_op_call *call, tn_tensor *batch_sizes, int64_t rows, int64_t batch,
                   struct schedule *schedule) {
    if (!batch_sizes) {
        *schedule = (struct schedule){.steps = batch > 0 ? rows / batch : 1, .batch = batch};
        if (schedule->steps == 0 || schedule->steps * batch != rows)
            tn_call_fail(call, TN_ERROR_SHAPE, "%lld rows are not one or more steps of a batch of %lld",
                         (long long)rows, (long long)batch);
        return !tn_error();
    }
    if (!read_counts(call, batch_sizes, "batch_sizes", schedule))
        return false;
    if (total_rows(schedule) != rows)
        tn_call_fail(call, TN_ERROR_SHAPE, "`batch_sizes` does not add up to the %lld rows of the data",
                     (long long)rows);
    else if (batch != TN_NONE && batch != schedule->batch)
        tn_call_fail(call, TN_ERROR_SHAPE, "the data has a batch of %lld, but the states have one of %lld",
                     (long long)schedule->batch, (long long)batch);
    return !tn_error();
}

/* Neighbouring steps with the same batch size, and where their rows start. */
struct run {
    int64_t first_step, steps, batch, first_row;
};

/* Moves to the next run, or from zeros to the first. */
static bool next_run(const struct schedule *schedule, struct run *run) {
    int64_t first = run->first_step + run->steps, end = schedule->sizes ? first : schedule->steps;
    while (end < schedule->steps && step_rows(schedule, end) == step_rows(schedule, first))
        end++;
    if (end > first)
        *run = (struct run){first, end - first, step_rows(schedule, first), run->first_row + run->steps * run->batch};
    return end > first && !tn_error();
}

/* A run's packed rows, as [steps, batch, ...]. */
static tn_tensor *packed_run(tn_tensor *data, struct run run) {
    return tn_unflatten(tn_narrow(data, 0, run.first_row, run.steps * run.batch), 0, TN_DIMS(run.steps, run.batch));
}

static tn_tensor *padded_run(tn_tensor *padded, struct run run) {
    return tn_narrow(tn_narrow(padded, 0, run.first_step, run.steps), 1, 0, run.batch);
}

/* A run at a time, since the gradient of each narrowing is as large as the whole. */
tn_list *split_steps(const struct schedule *schedule, tn_tensor *rows) {
    tn_list *steps = rows ? tn_list_new() : NULL;
    for (struct run run = {0}; steps && next_run(schedule, &run);) {
        tn_scope scope = tn_scope_begin();
        tn_list *views = tn_unbind(packed_run(rows, run), 0);
        for (int64_t i = 0; views && i < run.steps; i++)
            tn_list_append(steps, tn_list_get(views, i));
        tn_scope_end(scope);
    }
    return steps;
}

/* Item i counts the items of `counts` that exceed i. That turns lengths into batch sizes, and back. */
static tn_tensor *count_above(const struct schedule *counts) {
    tn_tensor *result = tn_empty(TN_DIMS(counts->batch), TN_INT64, tn_cpu());
    int64_t *values = result ? tn_data_ptr(result) : NULL;
    for (int64_t i = 0, above = counts->steps; values && i < counts->batch; i++) {
        while (step_rows(counts, above - 1) <= i)
            above--;
        values[i] = above;
    }
    return result;
}

/* ---- Packing and its inverse. Each is the other's derivative. ---- */

static tn_tensor *swapped_if(bool batch_first, tn_tensor *padded) {
    return batch_first ? tn_transpose(padded, 0, 1) : padded;
}

static void pack_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    bool batch_first = tn_arg_int(call, 2);
    struct schedule lengths, schedule;
    if (!read_counts(call, tn_arg_tensor(call, 1), "lengths", &lengths))
        return;
    if (input->ndim < 2 || input->shape[!batch_first] != lengths.steps || input->shape[batch_first] < lengths.batch) {
        tn_call_fail(call, TN_ERROR_SHAPE, "%s as [%s, ...] does not hold %lld sequences of up to %lld steps",
                     array_shape_text(input).text, batch_first ? "batch, steps" : "steps, batch",
                     (long long)lengths.steps, (long long)lengths.batch);
        return;
    }
    tn_dims shape = tn_array_shape(input);
    dims_remove(&shape, 0);
    shape.at[0] = total_rows(&lengths);
    tn_tensor *data = tn_empty(shape, input->dtype, tn_call_device(call)), *batch_sizes = count_above(&lengths);
    tn_tensor *padded = swapped_if(batch_first, tn_arg_tensor(call, 0));
    if (tn_error() || !read_schedule(call, batch_sizes, shape.at[0], TN_NONE, &schedule))
        return;
    for (struct run run = {0}; next_run(&schedule, &run);)
        tn_copy_(packed_run(data, run), padded_run(padded, run));
    tn_set_result(call, 0, data);
    tn_set_result(call, 1, batch_sizes);
}

static void pack_derivative(tn_backward_step *step) {
    bool batch_first = tn_saved_int(step, 2);
    tn_set_arg_grad(step, 0,
                    CALL(pad_packed_sequence_op, TENSOR(tn_result_grad(step, 0)), TENSOR(tn_saved_result(step, 1)),
                         BOOL(batch_first), INT(0), INT(tn_saved_array(step, 0)->shape[batch_first])));
}

const tn_op pack_padded_sequence_op = {
    SCHEMA("_pack_padded_sequence(Tensor input, Tensor(cpu) lengths, bool batch_first) -> (Tensor, Tensor)"),
    .compose = pack_compose,
    .derivative = pack_derivative,
    .saves = {TN_SAVE_RESULT(1)},
};

static void unpack_compose(tn_op_call *call) {
    const tn_array *data = tn_arg_array(call, 0);
    int64_t total_length = tn_arg_int(call, 4);
    struct schedule schedule;
    if (data->ndim == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "the data has no dimensions");
    if (tn_error() || !check_ndim(call, data->ndim + 1) ||
        !check_number_fits(call, tn_arg_array(call, 3), data->dtype) ||
        !read_schedule(call, tn_arg_tensor(call, 1), data->shape[0], TN_NONE, &schedule))
        return;
    if (total_length > 0 && total_length < schedule.steps) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`total_length` is %lld, but the longest sequence has %lld steps",
                     (long long)total_length, (long long)schedule.steps);
        return;
    }
    tn_dims shape = tn_array_shape(data);
    shape.at[0] = schedule.batch;
    dims_insert(&shape, 0, total_length > 0 ? total_length : schedule.steps);
    tn_tensor *padded = tn_full(shape, tn_arg_tensor(call, 3), data->dtype, tn_call_device(call));
    for (struct run run = {0}; next_run(&schedule, &run);)
        tn_copy_(padded_run(padded, run), packed_run(tn_arg_tensor(call, 0), run));
    tn_set_result(call, 0, swapped_if(tn_arg_int(call, 2), padded));
    tn_set_result(call, 1, count_above(&schedule));
}

static void unpack_derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0,
                    CALL(pack_padded_sequence_op, TENSOR(tn_result_grad(step, 0)), TENSOR(tn_saved_result(step, 1)),
                         BOOL(tn_saved_int(step, 2))));
}

const tn_op pad_packed_sequence_op = {
    SCHEMA("_pad_packed_sequence(Tensor data, Tensor(cpu) batch_sizes, bool batch_first, Scalar padding_value, "
           "int total_length) -> (Tensor, Tensor)"),
    .compose = unpack_compose,
    .derivative = unpack_derivative,
    .saves = {TN_SAVE_RESULT(1)},
};

/* ---- Padding ---- */

static const char *const sides[] = {[TN_PADDING_RIGHT] = "right", [TN_PADDING_LEFT] = "left", NULL};

/* The shape of the longest sequence. */
static bool longest_shape(const tn_op_call *call, tn_dims *shape) {
    const tn_array_list *sequences = tn_arg_arrays(call, 0);
    *shape = tn_array_shape(sequences->at);
    for (int64_t i = 0; i < sequences->count; i++) {
        tn_dims other = tn_array_shape(&sequences->at[i]);
        if (other.count > 0 && shape->count > 0)
            other.at[0] = shape->at[0] = other.at[0] > shape->at[0] ? other.at[0] : shape->at[0];
        if (other.count == 0 || !tn_dims_equal(other, *shape)) {
            tn_call_fail(call, TN_ERROR_SHAPE,
                         "sequences differ only in their first size, but got %s and %s (item %lld)",
                         array_shape_text(sequences->at).text, array_shape_text(&sequences->at[i]).text, (long long)i);
            return false;
        }
    }
    return check_ndim(call, shape->count + 1);
}

/* One join of the sequences and their paddings, so that each gradient is a view. */
static void pad_sequence_compose(tn_op_call *call) {
    const tn_array_list *sequences = tn_arg_arrays(call, 0);
    int side = arg_choice(call, 3, sides);
    tn_dims shape;
    if (side < 0 || !check_has_items(call) || !longest_shape(call, &shape))
        return;
    tn_dtype dtype = sequences->at[0].dtype;
    tn_tensor *value = tn_full(TN_NO_DIMS, tn_float(tn_arg_float(call, 2)), dtype, tn_call_device(call));
    tn_tensor *filler = tn_expand(value, shape);
    tn_list *parts = tn_list_new();
    for (int64_t i = 0; i < sequences->count; i++) {
        tn_tensor *sequence = tn_to_dtype(tn_list_get(tn_arg_list(call, 0), i), dtype);
        tn_tensor *padding = tn_slice(filler, 0, sequences->at[i].shape[0], TN_NONE, 1);
        tn_list_append(parts, side == TN_PADDING_LEFT ? padding : sequence);
        tn_list_append(parts, side == TN_PADDING_LEFT ? sequence : padding);
    }
    tn_tensor *padded = tn_unflatten(tn_cat(parts, 0), 0, TN_DIMS(sequences->count, shape.at[0]));
    tn_set_result(call, 0, tn_contiguous(swapped_if(!tn_arg_int(call, 1), padded)));
}

const tn_op pad_sequence_op = {
    SCHEMA(
        "pad_sequence(Tensor[] sequences, bool batch_first=False, float padding_value=0.0, str padding_side='right') "
        "-> Tensor"),
    .compose = pad_sequence_compose,
};

/* ---- The typed functions ---- */

tn_tensor *sort_batch(const tn_op *op, tn_tensor *batch, int64_t dim, tn_tensor *sorted_indices) {
    if (!batch || !sorted_indices || tn_error())
        return batch;
    if (tn_dim(sorted_indices) != 1 || tn_dim(batch) <= dim || tn_numel(sorted_indices) != tn_size(batch, dim))
        tn_error_set(TN_ERROR_SHAPE, "%s: an order of shape %s does not fit dimension %lld of %s", op_label(op),
                     tn_dims_text(tn_shape(sorted_indices)).text, (long long)dim, tn_dims_text(tn_shape(batch)).text);
    return tn_index_select(batch, dim, tn_to_device(sorted_indices, tn_tensor_device(batch)));
}

tn_tensor *unsort_batch(const tn_op *op, tn_tensor *batch, int64_t dim, tn_tensor *sorted_indices) {
    if (!batch || !sorted_indices || tn_error())
        return batch;
    tn_tensor *places = tn_arange(0, tn_numel(sorted_indices), 1, TN_INT64, tn_tensor_device(sorted_indices));
    return sort_batch(op, batch, dim, tn_index_add(tn_zeros_like(places), 0, sorted_indices, places));
}

tn_status end_with_tensors(tn_scope scope, tn_list *results, tn_tensor **const *wanted, int count) {
    results = tn_scope_end_with(scope, tn_error() ? NULL : results);
    for (int i = 0; i < count; i++)
        if (wanted[i])
            *wanted[i] = results ? tn_list_get(results, i) : NULL;
    tn_free(results);
    return tn_error_code();
}

tn_tensor *tn_pad_sequence(tn_list *sequences, bool batch_first) {
    return CALL(pad_sequence_op, LIST(sequences), BOOL(batch_first));
}

tn_tensor *tn_pad_sequence_with(tn_list *sequences, bool batch_first, double padding_value, tn_padding_side side) {
    return CALL(pad_sequence_op, LIST(sequences), BOOL(batch_first), FLOAT(padding_value),
                choice_value(&pad_sequence_op, "tn_padding_side", side, sides));
}

/* Gives (data, batch_sizes, sorted_indices). */
static tn_list *pack(tn_tensor *input, tn_tensor *lengths, bool batch_first, bool sorts) {
    const tn_op *op = &pack_padded_sequence_op;
    tn_tensor *order = NULL, *data, *batch_sizes;
    if (sorts && array_of(input, op_label(op)) && array_of(lengths, op_label(op))) {
        tn_sort(lengths, 0, true, &lengths, &order);
        order = tn_to_device(order, tn_tensor_device(input));
        input = sort_batch(op, input, !batch_first, order);
    }
    call_for_pair(op, TN_ARGS(TENSOR(input), TENSOR(lengths), BOOL(batch_first)), &data, &batch_sizes);
    return TN_LIST(data, batch_sizes, order);
}

tn_status tn_pack_padded_sequence(tn_tensor *input, tn_tensor *lengths, bool batch_first, tn_tensor **data,
                                  tn_tensor **batch_sizes, tn_tensor **sorted_indices) {
    tn_scope scope = tn_scope_begin();
    return end_with_tensors(scope, pack(input, lengths, batch_first, sorted_indices != NULL),
                            (tn_tensor * *const[]){data, batch_sizes, sorted_indices}, 3);
}

tn_status tn_pack_sequence(tn_list *sequences, tn_tensor **data, tn_tensor **batch_sizes, tn_tensor **sorted_indices) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_tensor *padded = tn_pad_sequence(sequences, true);
    tn_tensor *lengths = padded ? tn_empty(TN_DIMS(tn_size(padded, 0)), TN_INT64, tn_cpu()) : NULL;
    int64_t *values = lengths ? tn_data_ptr(lengths) : NULL;
    for (int64_t i = 0; values && i < tn_numel(lengths); i++)
        values[i] = tn_size(tn_list_get(sequences, i), 0);
    return end_with_tensors(scope, pack(padded, lengths, true, sorted_indices != NULL),
                            (tn_tensor * *const[]){data, batch_sizes, sorted_indices}, 3);
}

static tn_list *unpack(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, bool batch_first,
                       tn_value padding_value, int64_t total_length) {
    const tn_op *op = &pad_packed_sequence_op;
    tn_tensor *padded, *lengths;
    call_for_pair(op,
                  TN_ARGS(TENSOR(data), TENSOR(batch_sizes), BOOL(batch_first), padding_value,
                          INT(total_length == TN_NONE ? 0 : total_length)),
                  &padded, &lengths);
    return TN_LIST(unsort_batch(op, padded, !batch_first, sorted_indices),
                   unsort_batch(op, lengths, 0, sorted_indices));
}

tn_status tn_pad_packed_sequence(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, bool batch_first,
                                 tn_tensor **padded, tn_tensor **lengths) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return end_with_tensors(scope, unpack(data, batch_sizes, sorted_indices, batch_first, INT(0), TN_NONE),
                            (tn_tensor * *const[]){padded, lengths}, 2);
}

tn_status tn_pad_packed_sequence_with(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices,
                                      bool batch_first, double padding_value, int64_t total_length, tn_tensor **padded,
                                      tn_tensor **lengths) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return end_with_tensors(scope,
                            unpack(data, batch_sizes, sorted_indices, batch_first, FLOAT(padding_value), total_length),
                            (tn_tensor * *const[]){padded, lengths}, 2);
}
