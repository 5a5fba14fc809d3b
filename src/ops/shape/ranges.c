/* Evenly spaced numbers. */
#include "ops/ops.h"

#include <math.h>

/* ---- arange ---- */

static int64_t count_integers(int64_t start, int64_t end, int64_t step) {
    uint64_t distance = step > 0 ? (uint64_t)end - (uint64_t)start : (uint64_t)start - (uint64_t)end;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t count = distance / stride + (distance % stride != 0);
    return count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

static void arange_shape(tn_op_call *call) {
    tn_dtype natural = tn_promote_args(call, 0, 3);
    tn_dtype dtype = arg_dtype(call, 3, natural == TN_BOOL ? TN_INT64 : natural);
    if (!check_dtype(call, natural, ORDERED) || !check_dtype(call, dtype, SIGNED_ORDERED))
        return;
    const tn_array *bounds[] = {tn_arg_array(call, 0), tn_arg_array(call, 1), tn_arg_array(call, 2)};
    double start = tn_array_float(bounds[0]), end = tn_array_float(bounds[1]), step = tn_array_float(bounds[2]);
    /* As in PyTorch, a range of int64 counts from truncated bounds, and one of a narrower type does not. */
    bool whole = !dtype_is_inexact(natural) || dtype == TN_INT64;
    int64_t first = tn_array_int(bounds[0]), last = tn_array_int(bounds[1]);
    bool backwards = whole ? (step > 0 ? last < first : last > first) : (step > 0 ? end < start : end > start);
    bool still = step == 0 || (whole && fabs(step) < 1), fits = fmax(fabs(start), fabs(end)) <= 0x1p63;
    if (!isfinite(start) || !isfinite(end) || isnan(step) || still || backwards || (whole && !fits)) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot go from %g to %g in steps of %g", start, end, step);
        return;
    }
    double steps = ceil((end - start) / step);
    int64_t count = whole            ? count_integers(first, last, tn_array_int(bounds[2]))
                    : steps < 0x1p63 ? (int64_t)steps
                                     : INT64_MAX;
    tn_define_result(call, 0, dtype, TN_DIMS(count), TN_CONTIGUOUS_FORMAT);
}

const tn_op arange_op = {
    SCHEMA("arange.start_step(Scalar start, Scalar end, Scalar step=1, " OPTIONS ") -> Tensor"),
    .shape = arange_shape,
};

tn_tensor *tn_arange(int64_t start, int64_t end, int64_t step, tn_dtype dtype, tn_device device) {
    return CALL(arange_op, INT(start), INT(end), INT(step), INT(dtype), DEVICE(device));
}

tn_tensor *tn_arange_with(tn_tensor *start, tn_tensor *end, tn_tensor *step, tn_dtype dtype, tn_device device) {
    return CALL(arange_op, TENSOR(start), TENSOR(end), TENSOR(step), INT(dtype), DEVICE(device));
}

static void arange_from_compose(tn_op_call *call) {
    FORWARD(call, arange_op, tn_arg_value(call, 0), tn_arg_value(call, 1), INT(1), tn_arg_value(call, 2),
            tn_arg_value(call, 3));
}

const tn_op arange_from_op = {
    SCHEMA("arange.start(Scalar start, Scalar end, " OPTIONS ") -> Tensor"),
    .compose = arange_from_compose,
};

static void arange_to_compose(tn_op_call *call) {
    FORWARD(call, arange_op, INT(0), tn_arg_value(call, 0), INT(1), tn_arg_value(call, 1), tn_arg_value(call, 2));
}

const tn_op arange_to_op = {
    SCHEMA("arange(Scalar end, " OPTIONS ") -> Tensor"),
    .compose = arange_to_compose,
};

/* ---- linspace and logspace ---- */

static tn_tensor *bound_on(tn_op_call *call, int arg, tn_dtype dtype, tn_device device) {
    tn_tensor *bound = tn_arg_tensor(call, arg);
    /* For integers the bounds are truncated first. */
    if (!dtype_is_inexact(dtype))
        bound = tn_to_dtype(bound, TN_INT64);
    bool by_value = tn_arg_array(call, arg)->device.type == TN_DEVICE_CPU;
    return tn_to(bound, by_value ? tn_cpu() : device, tn_promote_types(dtype, TN_FLOAT64), false, TN_PRESERVE_FORMAT);
}

/* The points of (start, end, steps), in double precision, and the dtype that the OPTIONS at `options` ask for. Each
   half counts from its own end, so that both ends are exact. */
static tn_tensor *spaced_points(tn_op_call *call, int options, tn_dtype *dtype) {
    bool is_complex = tn_dtype_is_complex(tn_promote_args(call, 0, 2));
    int64_t steps = tn_arg_int(call, 2);
    *dtype = arg_dtype(call, options, is_complex ? TN_COMPLEX64 : TN_FLOAT32);
    if (steps < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`steps` must not be negative, but is %lld", (long long)steps);
    if (!check_shape(call, 0, "a start", TN_NO_DIMS) || !check_shape(call, 1, "an end", TN_NO_DIMS) ||
        !check_dtype(call, *dtype, is_complex ? COMPLEXES : NUMERIC) || steps < 0)
        return NULL;
    tn_device device = tn_arg_device(call, options + 1, tn_call_device(call));
    tn_tensor *start = bound_on(call, 0, *dtype, device), *end = bound_on(call, 1, *dtype, device);
    tn_tensor *step = steps > 1 ? tn_div(tn_sub(end, start), tn_int(steps - 1)) : tn_int(0);
    int64_t half = steps > 1 ? steps / 2 : steps;
    tn_tensor *low = tn_add(start, tn_mul(tn_arange(0, half, 1, TN_FLOAT64, device), step));
    tn_tensor *high = tn_add(end, tn_mul(tn_arange(half - steps + 1, 1, 1, TN_FLOAT64, device), step));
    return tn_cat(TN_LIST(low, high), 0);
}

static void linspace_compose(tn_op_call *call) {
    tn_dtype dtype;
    tn_tensor *points = spaced_points(call, 3, &dtype);
    tn_set_result(call, 0, tn_to_dtype(points, dtype));
}

const tn_op linspace_op = {
    SCHEMA("linspace(Tensor start, Tensor end, int steps, " OPTIONS ") -> Tensor"),
    .aliases = "linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor",
    .tags = TN_OP_NO_GRADIENT | TN_OP_MIXES_DEVICES,
    .compose = linspace_compose,
};

tn_tensor *tn_linspace(double start, double end, int64_t steps, tn_dtype dtype, tn_device device) {
    return CALL(linspace_op, FLOAT(start), FLOAT(end), INT(steps), INT(dtype), DEVICE(device));
}

tn_tensor *tn_linspace_with(tn_tensor *start, tn_tensor *end, int64_t steps, tn_dtype dtype, tn_device device) {
    return CALL(linspace_op, TENSOR(start), TENSOR(end), INT(steps), INT(dtype), DEVICE(device));
}

static void logspace_compose(tn_op_call *call) {
    tn_dtype dtype;
    tn_tensor *exponents = spaced_points(call, 4, &dtype);
    tn_set_result(call, 0, tn_to_dtype(tn_pow(tn_float(tn_arg_float(call, 3)), exponents), dtype));
}

const tn_op logspace_op = {
    SCHEMA("logspace(Tensor start, Tensor end, int steps, float base=10.0, " OPTIONS ") -> Tensor"),
    .aliases = "logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor",
    .tags = TN_OP_NO_GRADIENT | TN_OP_MIXES_DEVICES,
    .compose = logspace_compose,
};

tn_tensor *tn_logspace(double start, double end, int64_t steps, double base, tn_dtype dtype, tn_device device) {
    return CALL(logspace_op, FLOAT(start), FLOAT(end), INT(steps), FLOAT(base), INT(dtype), DEVICE(device));
}
