/* The frequencies of a transform's terms, and their order. */
#include "ops/fft/fft.h"

static void frequencies_compose(tn_op_call *call) {
    int64_t n = tn_arg_int(call, 0);
    tn_dtype dtype = arg_dtype(call, 2, TN_FLOAT32);
    tn_device device = tn_call_device(call);
    if (n < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`n` must not be negative, but is %lld", (long long)n);
    if (!check_dtype(call, dtype, INEXACT) || tn_error())
        return;
    tn_tensor *cycles = tn_call_op(call) == &rfftfreq_op
                            ? tn_arange(0, n / 2 + 1, 1, TN_FLOAT64, device)
                            : tn_fft_ifftshift(tn_arange(-(n / 2), n - n / 2, 1, TN_FLOAT64, device), TN_NO_DIMS);
    tn_set_result(call, 0, tn_to_dtype(tn_div(cycles, tn_float((double)n * tn_arg_float(call, 1))), dtype));
}

const tn_op fftfreq_op = {
    SCHEMA("fft_fftfreq(int n, float d=1.0, " OPTIONS ") -> Tensor"),
    .compose = frequencies_compose,
};

const tn_op rfftfreq_op = {
    SCHEMA("fft_rfftfreq(int n, float d=1.0, " OPTIONS ") -> Tensor"),
    .compose = frequencies_compose,
};

tn_tensor *tn_fft_fftfreq(int64_t n, double d, tn_dtype dtype, tn_device device) {
    return CALL(fftfreq_op, INT(n), FLOAT(d), INT(dtype), DEVICE(device));
}

tn_tensor *tn_fft_rfftfreq(int64_t n, double d, tn_dtype dtype, tn_device device) {
    return CALL(rfftfreq_op, INT(n), FLOAT(d), INT(dtype), DEVICE(device));
}

static void shift_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims dims = tn_arg_dims(call, 1);
    for (; arg_is_none(call, 1) && dims.count < self->ndim; dims.count++)
        dims.at[dims.count] = dims.count;
    if (!wrap_dims(call, &dims, self->ndim))
        return;
    tn_dims shifts = dims;
    for (int64_t i = 0; i < dims.count; i++)
        shifts.at[i] = size_along(self, dims.at[i]) / (tn_call_op(call) == &fftshift_op ? 2 : -2);
    tn_tensor *input = tn_arg_tensor(call, 0);
    tn_set_result(call, 0, dims.count > 0 && self->ndim > 0 ? tn_roll(input, shifts, dims) : tn_clone(input));
}

const tn_op fftshift_op = {
    SCHEMA("fft_fftshift(Tensor self, int[]? dim=None) -> Tensor"),
    .compose = shift_compose,
};

const tn_op ifftshift_op = {
    SCHEMA("fft_ifftshift(Tensor self, int[]? dim=None) -> Tensor"),
    .compose = shift_compose,
};

tn_tensor *tn_fft_fftshift(tn_tensor *input, tn_dims dims) {
    return CALL(fftshift_op, TENSOR(input), dims.count ? DIMS(&dims) : NONE);
}

tn_tensor *tn_fft_ifftshift(tn_tensor *input, tn_dims dims) {
    return CALL(ifftshift_op, TENSOR(input), dims.count ? DIMS(&dims) : NONE);
}
