/* Checks a sample's results: values, dtypes and aliasing; given outputs and in-place calls; and the meta device. */
#include "ops/table/model.h"
#include "ops/table/trial.h"

#include <string.h>

/* Values in a sample have about six digits. */
#define GIVEN_TOLERANCE 1e-5

static tn_dtype result_dtype(const struct trial *trial, int64_t index) {
    const struct tensors *given = &trial->sample.results;
    if (index < tn_list_size(given->list) && !given->at[index].follows)
        return tn_tensor_dtype(tn_list_get(given->list, index));
    tn_dtype dtype = trial->sample.dtype;
    switch (index < TN_MAX_RESULTS ? trial->row->results[index] : SAME) {
    case FLOATING:
        return dtype_in(dtype, INEXACT) ? dtype : TN_FLOAT32;
    case SUMMED:
        return dtype_in(dtype, INEXACT) ? dtype : TN_INT64;
    case REAL_PART:
        return dtype == TN_COMPLEX64 ? TN_FLOAT32 : dtype == TN_COMPLEX128 ? TN_FLOAT64 : dtype;
    case AS_COMPLEX:
        return tn_promote_types(dtype, TN_COMPLEX64);
    case AS_REAL:
        return dtype == TN_FLOAT64 || dtype == TN_COMPLEX128 ? TN_FLOAT64 : TN_FLOAT32;
    case STATISTIC:
        return tn_promote_types(dtype, TN_FLOAT32);
    case TRUTH:
        return TN_BOOL;
    case OLD_TRUTH:
        return dtype == TN_UINT8 ? TN_UINT8 : TN_BOOL;
    case INFO:
        return TN_INT32;
    case INDEX:
    case HOST_INDEX:
        return TN_INT64;
    case HOST_TRUTH:
        return TN_BOOL;
    case HOST_NUMBER:
        return dtype == TN_BOOL ? TN_BOOL : tn_promote_types(dtype, dtype >= TN_FLOAT16 ? TN_FLOAT64 : TN_INT64);
    default:
        return dtype;
    }
}

/* ---- Expected values ---- */

static bool has_given_values(const struct trial *trial) {
    const struct sample *sample = &trial->sample;
    return tn_list_size(sample->results.list) > 0 && sample->results.at[0].given && !sample->rounded;
}

static tn_list *expected_values(struct trial *trial) {
    const struct row *row = trial->row;
    if (has_given_values(trial)) {
        trial->value_checks++;
        return trial->sample.results.list;
    }
    tn_list *inputs = trial_inputs(trial, tn_cpu());
    if (!row->model && !row->real_formula)
        return trial_call(trial, trial_widen(trial, inputs), trial_wide_dtype(trial), tn_cpu());
    tn_value args[TN_MAX_ARGS];
    trial_values(trial, inputs, trial->sample.dtype, tn_cpu(), args);
    struct model model = {row, args, trial->sample.dtype, tn_list_new()};
    (row->model ? row->model : apply_formula)(&model);
    trial->value_checks++;
    return model.results;
}

/* Integers wrap, and where a formula divides them by zero they are 0. */
static tn_tensor *round_to(tn_tensor *wide, tn_dtype dtype) {
    struct array values = array_of(wide);
    for (int64_t i = 0; i < values.count && dtype_in(dtype, INTEGER); i++)
        values.at[i] = isfinite(creal(values.at[i])) ? values.at[i] : 0;
    return tn_to_dtype(tn_from_data(values.at, values.shape, TN_COMPLEX128, tn_cpu()), dtype);
}

static void expect_count(const struct trial *trial, tn_list *actual, tn_list *expected) {
    trial_expect(trial, tn_list_size(actual) == tn_list_size(expected) ? NULL : "the number of results is wrong");
}

static void compare_with_expected(struct trial *trial, tn_list *results) {
    tn_list *expected = expected_values(trial);
    expect_count(trial, results, expected);
    for (int64_t i = 0; i < tn_list_size(results); i++) {
        tn_dtype dtype = result_dtype(trial, i);
        double tolerance = test_tolerance(dtype);
        if (dtype_in(dtype, INEXACT) && dtype_in(trial->sample.dtype, INEXACT))
            tolerance = fmax(tolerance, has_given_values(trial) ? GIVEN_TOLERANCE : 0);
        tn_tensor *result = tn_to_device(tn_list_get(results, i), tn_cpu());
        trial_expect(trial, test_compare(result, round_to(tn_list_get(expected, i), dtype), tolerance));
    }
}

/* ---- Results against results ---- */

static void expect_dtype(const struct trial *trial, tn_tensor *result, tn_dtype dtype) {
    trial_expect(trial, tn_tensor_dtype(result) == dtype ? NULL : "a result has the wrong dtype");
}

static void compare_metadata(const struct trial *trial, tn_list *actual, tn_list *expected, tn_device device) {
    expect_count(trial, actual, expected);
    for (int64_t i = 0; i < tn_list_size(actual); i++) {
        tn_tensor *result = tn_list_get(actual, i), *other = tn_list_get(expected, i);
        expect_dtype(trial, result, tn_tensor_dtype(other));
        trial_expect(trial, test_compare_dims(tn_shape(result), tn_shape(other)));
        trial_expect(trial, test_compare_dims(tn_strides(result), tn_strides(other)));
        tn_device place = i < TN_MAX_RESULTS && trial->row->results[i] >= HOST_INDEX ? tn_cpu() : device;
        trial_expect(trial, tn_device_equal(tn_tensor_device(result), place) ? NULL : "a result is on another device");
    }
}

/* Each of two results may be a whole tolerance from the truth. */
static void compare_results(const struct trial *trial, tn_list *actual, tn_list *expected, double tolerances) {
    for (int64_t i = 0; i < tn_list_size(actual) && !(trial->row->flags & UNINITIALISED); i++) {
        tn_tensor *result = tn_to_device(tn_list_get(actual, i), tn_cpu());
        tn_tensor *other = tn_to_device(tn_list_get(expected, i), tn_cpu());
        trial_expect(trial, test_compare(result, other, tolerances * test_tolerance(tn_tensor_dtype(result))));
    }
}

/* ---- The checks ---- */

static void check_shapes(const struct trial *trial, tn_list *results) {
    tn_list *given = trial->sample.results.list;
    for (int64_t i = 0; i < tn_list_size(results); i++)
        expect_dtype(trial, tn_list_get(results, i), result_dtype(trial, i));
    if (tn_list_size(given) > 0)
        expect_count(trial, results, given);
    for (int64_t i = 0; i < tn_list_size(given); i++)
        trial_expect(trial, test_compare_dims(tn_shape(tn_list_get(results, i)), tn_shape(tn_list_get(given, i))));
}

/* Zeroing the inputs zeroes a view, and leaves any other result alone. */
static void check_aliasing(struct trial *trial, tn_list *inputs, tn_list *results) {
    trial->stage = "aliasing";
    tn_list *expected = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(results); i++) {
        tn_tensor *result = tn_list_get(results, i);
        tn_list_append(expected, trial->row->flags & VIEW ? tn_zeros_like(result) : tn_clone(result));
    }
    for (int64_t i = 0; i < tn_list_size(inputs); i++)
        tn_zero_(tn_list_get(inputs, i));
    compare_results(trial, results, expected, 0);
}

void check_values(struct trial *trial) {
    unsigned flags = trial->row->flags;
    tn_device device = test_device();
    trial->stage = "values";
    tn_list *inputs = trial_inputs(trial, device);
    tn_list *results = trial_call(trial, inputs, trial->sample.dtype, device);
    trial_expect(trial, NULL);
    check_shapes(trial, results);
    if (!(flags & (RANDOM | UNINITIALISED)))
        compare_with_expected(trial, results);

    if (device.type != TN_DEVICE_CPU || flags & RANDOM) {
        trial->stage = "against the CPU";
        tn_list *on_cpu = trial_call(trial, trial_inputs(trial, tn_cpu()), trial->sample.dtype, tn_cpu());
        compare_metadata(trial, results, on_cpu, device);
        compare_results(trial, results, on_cpu, 2);
    }
    if (trial_writes(trial))
        return;
    trial->stage = "inputs afterwards";
    compare_results(trial, inputs, trial_inputs(trial, tn_cpu()), 0);
    if (trial->layout == PLAIN && !(flags & MAY_ALIAS) && device.type == TN_DEVICE_CPU)
        check_aliasing(trial, inputs, results);
}

static void check_given_outputs(struct trial *trial, tn_list *expected) {
    trial->stage = "given outputs";
    tn_tensor *outputs[TN_MAX_RESULTS];
    int count = tn_op_result_count(trial->op);
    for (int i = 0; i < count; i++) {
        tn_tensor *like = tn_list_get(expected, i);
        tn_tensor *ones = tn_ones(tn_shape(like), tn_tensor_dtype(like), tn_cpu());
        outputs[i] = lay_out(ones, (trial->layout + 1) % EXPANDED, test_device());
    }
    tn_value args[TN_MAX_ARGS];
    trial_values(trial, trial_inputs(trial, test_device()), trial->sample.dtype, test_device(), args);
    tn_call_into(trial->op, args, trial->sample.count, outputs, count);
    trial_expect(trial, NULL);
    tn_list *written = tn_list_from(outputs, count);
    if (trial->row->settle)
        trial->row->settle(written);
    compare_results(trial, written, expected, 2);
}

tn_tensor *call_in_place(const struct trial *trial, tn_list *inputs) {
    const char *name = trial->row->test.name;
    int stem = (int)strcspn(name, ".");
    char in_place[80];
    snprintf(in_place, sizeof in_place, "%.*s_%s", stem, name, name + stem);
    tn_value args[TN_MAX_ARGS], result;
    trial_values(trial, inputs, trial->sample.dtype, test_device(), args);
    int64_t version = tn_tensor_version(args[0].as.tensor);
    tn_call_by_name(in_place, args, trial->sample.count, &result, 1);
    trial_expect(trial, NULL);
    bool counted = tn_tensor_version(args[0].as.tensor) > version || trial->row->flags & MAY_ALIAS;
    trial_expect(trial, counted ? NULL : "the version did not change");
    trial_expect(trial, tn_tensor_id(result.as.tensor) == tn_tensor_id(args[0].as.tensor) ? NULL : "it is not `self`");
    return result.as.tensor;
}

static bool takes_outputs(const struct trial *trial) {
    return !(trial->row->flags & VIEW) && !trial_writes(trial) && !strstr(trial->op->schema, "-> Tensor[]") &&
           !strstr(trial->op->schema, "-> bool") && tn_op_result_count(trial->op) > 0;
}

bool fits_in_place(const struct trial *trial, tn_list *results) {
    if (!takes_outputs(trial) || tn_list_size(results) != 1 || trial->layout == EXPANDED ||
        trial->sample.args[0].value.kind != TN_VALUE_TENSOR)
        return false;
    tn_tensor *self = tn_list_get(trial->sample.inputs.list, 0), *result = tn_list_get(results, 0);
    return tn_tensor_dtype(self) == tn_tensor_dtype(result) && tn_dims_equal(tn_shape(self), tn_shape(result));
}

void check_outputs(struct trial *trial) {
    if (!takes_outputs(trial))
        return;
    tn_list *expected = trial_call(trial, trial_inputs(trial, tn_cpu()), trial->sample.dtype, tn_cpu());
    check_given_outputs(trial, expected);
    if (!fits_in_place(trial, expected))
        return;
    trial->stage = "in place";
    compare_results(trial, TN_LIST(call_in_place(trial, trial_inputs(trial, test_device()))), expected, 2);
}

void check_meta(struct trial *trial) {
    trial->stage = "meta";
    tn_list *expected = trial_call(trial, trial_inputs(trial, tn_cpu()), trial->sample.dtype, tn_cpu());
    tn_list *results = trial_call(trial, trial_inputs(trial, tn_meta()), trial->sample.dtype, tn_meta());
    if (trial->row->flags & READS_VALUES && !results) {
        trial_expect(trial, test_take_error(TN_ERROR_DEVICE, "meta"));
        return;
    }
    trial_expect(trial, NULL);
    compare_metadata(trial, results, expected, tn_meta());
}
