/* Windows for signals. Each is a formula in the distance from the middle, so a symmetric one is exactly so. */
#include "ops/fft/fft.h"

#include <math.h>
#include <tensor/special.h>

/* Every op here takes (length, periodic, parameters..., dtype, device). ATen's overloads leave out `periodic` and the
   parameters, from the last one backwards. */
enum { LENGTH, PERIODIC, FIRST_PARAMETER, SECOND_PARAMETER };

static bool has_arg(const tn_op_call *call, int arg) {
    return arg < tn_arg_count(call) - 2;
}

static double parameter(const tn_op_call *call, int arg, double otherwise) {
    return has_arg(call, arg) ? tn_arg_float(call, arg) : otherwise;
}

static tn_dtype window_dtype(const tn_op_call *call) {
    return arg_dtype(call, tn_arg_count(call) - 2, TN_FLOAT32);
}

/* From the first point of the symmetric window to its last. */
static double span_of(const tn_op_call *call) {
    bool periodic = !has_arg(call, PERIODIC) || tn_arg_int(call, PERIODIC);
    double length = (double)tn_arg_int(call, LENGTH);
    return periodic && length > 1 ? length : length - 1;
}

/* How far each point is from `center`, in float64, as a multiple of `unit`. */
static tn_tensor *distances(const tn_op_call *call, double center, double unit) {
    int64_t length = tn_arg_int(call, LENGTH);
    if (length < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the length must not be negative, but is %lld", (long long)length);
    check_dtype(call, window_dtype(call), REALS);
    tn_tensor *positions = tn_arange(0, length, 1, TN_FLOAT64, tn_call_device(call));
    return tn_div(tn_abs(tn_sub(positions, tn_float(center))), tn_float(unit));
}

/* 0 in the middle, and 1 at the ends. A single point is the middle. */
static tn_tensor *relative_distances(const tn_op_call *call) {
    double half = span_of(call) / 2;
    return distances(call, half, half > 0 ? half : 1);
}

static void set_window(tn_op_call *call, tn_tensor *values) {
    tn_set_result(call, 0, tn_to_dtype(values, window_dtype(call)));
}

static double positive_parameter(const tn_op_call *call, int arg, const char *name) {
    double value = tn_arg_float(call, arg);
    if (!(value > 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`%s` must be positive, but is %g", name, value);
    return value;
}

/* Seen from the middle, every term is added. As in PyTorch, a single point is 1 whatever the weights. */
static void sum_cosines(tn_op_call *call, tn_floats weights) {
    tn_tensor *x = relative_distances(call);
    if (tn_arg_int(call, LENGTH) == 1)
        weights = TN_FLOATS(1);
    tn_tensor *sum = tn_full_like(x, tn_float(weights.at[0]));
    for (int64_t k = 1; k < weights.count; k++)
        sum = tn_add_with(sum, tn_cos(tn_mul(x, tn_float(M_PI * (double)k))), tn_float(weights.at[k]));
    set_window(call, sum);
}

static void general_cosine_compose(tn_op_call *call) {
    tn_floats weights = tn_arg_floats(call, FIRST_PARAMETER);
    if (weights.count == 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`a` must have at least one weight");
    else
        sum_cosines(call, weights);
}

static void hann_compose(tn_op_call *call) {
    sum_cosines(call, TN_FLOATS(0.5, 0.5));
}

static void hamming_compose(tn_op_call *call) {
    sum_cosines(call, TN_FLOATS(parameter(call, FIRST_PARAMETER, 0.54), parameter(call, SECOND_PARAMETER, 0.46)));
}

static void blackman_compose(tn_op_call *call) {
    sum_cosines(call, TN_FLOATS(0.42, 0.5, 0.08));
}

static void nuttall_compose(tn_op_call *call) {
    sum_cosines(call, TN_FLOATS(0.3635819, 0.4891775, 0.1365995, 0.0106411));
}

static void bartlett_compose(tn_op_call *call) {
    set_window(call, tn_sub(tn_float(1), relative_distances(call)));
}

static void cosine_compose(tn_op_call *call) {
    double span = span_of(call);
    set_window(call, tn_cos(distances(call, span / 2, (span + 1) / M_PI)));
}

/* i0 itself would overflow for a large beta. */
static void kaiser_compose(tn_op_call *call) {
    tn_tensor *beta = tn_float(fabs(parameter(call, FIRST_PARAMETER, 12)));
    tn_tensor *x = tn_mul(tn_sqrt(tn_sub(tn_float(1), tn_square(relative_distances(call)))), beta);
    tn_tensor *ratio = tn_div(tn_special_i0e(x), tn_special_i0e(tn_new_full(x, TN_NO_DIMS, beta)));
    set_window(call, tn_mul(ratio, tn_exp(tn_sub(x, beta))));
}

static void gaussian_compose(tn_op_call *call) {
    tn_tensor *x = distances(call, span_of(call) / 2, positive_parameter(call, FIRST_PARAMETER, "std"));
    set_window(call, tn_exp(tn_mul(tn_square(x), tn_float(-0.5))));
}

static void exponential_compose(tn_op_call *call) {
    double center = tn_arg_float(call, FIRST_PARAMETER), tau = positive_parameter(call, SECOND_PARAMETER, "tau");
    set_window(call, tn_exp(tn_neg(distances(call, isnan(center) ? span_of(call) / 2 : center, tau))));
}

#define WINDOW(name, parameters) SCHEMA(name "(int window_length, " parameters OPTIONS ") -> Tensor")

const tn_op hann_window_default_op = {WINDOW("hann_window", ""), .compose = hann_compose};
const tn_op hann_window_op = {WINDOW("hann_window.periodic", "bool periodic, "), .compose = hann_compose};
const tn_op hamming_window_default_op = {WINDOW("hamming_window", ""), .compose = hamming_compose};
const tn_op hamming_window_op = {WINDOW("hamming_window.periodic", "bool periodic, "), .compose = hamming_compose};
const tn_op hamming_window_alpha_op = {
    WINDOW("hamming_window.periodic_alpha", "bool periodic, float alpha, "),
    .compose = hamming_compose,
};

const tn_op hamming_window_alpha_beta_op = {
    WINDOW("hamming_window.periodic_alpha_beta", "bool periodic, float alpha, float beta, "),
    .compose = hamming_compose,
};

const tn_op blackman_window_default_op = {WINDOW("blackman_window", ""), .compose = blackman_compose};
const tn_op blackman_window_op = {WINDOW("blackman_window.periodic", "bool periodic, "), .compose = blackman_compose};
const tn_op bartlett_window_default_op = {WINDOW("bartlett_window", ""), .compose = bartlett_compose};
const tn_op bartlett_window_op = {WINDOW("bartlett_window.periodic", "bool periodic, "), .compose = bartlett_compose};
const tn_op kaiser_window_default_op = {WINDOW("kaiser_window", ""), .compose = kaiser_compose};
const tn_op kaiser_window_op = {WINDOW("kaiser_window.periodic", "bool periodic, "), .compose = kaiser_compose};
const tn_op kaiser_window_beta_op = {
    WINDOW("kaiser_window.beta", "bool periodic, float beta, "),
    .compose = kaiser_compose,
};

/* PyTorch has these only in Python. */
const tn_op general_cosine_window_op = {
    WINDOW("general_cosine_window", "bool periodic, float[] a, "),
    .compose = general_cosine_compose,
};

const tn_op nuttall_window_op = {WINDOW("nuttall_window", "bool periodic, "), .compose = nuttall_compose};
const tn_op cosine_window_op = {WINDOW("cosine_window", "bool periodic, "), .compose = cosine_compose};
const tn_op gaussian_window_op = {
    WINDOW("gaussian_window", "bool periodic, float std, "),
    .compose = gaussian_compose,
};

const tn_op exponential_window_op = {
    WINDOW("exponential_window", "bool periodic, float? center, float tau, "),
    .compose = exponential_compose,
};

tn_tensor *tn_general_cosine_window(int64_t length, bool periodic, tn_floats a, tn_dtype dtype, tn_device device) {
    return CALL(general_cosine_window_op, INT(length), BOOL(periodic), FLOATS(&a), INT(dtype), DEVICE(device));
}

tn_tensor *tn_hann_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device) {
    return CALL(hann_window_op, INT(length), BOOL(periodic), INT(dtype), DEVICE(device));
}

tn_tensor *tn_hamming_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device) {
    return CALL(hamming_window_op, INT(length), BOOL(periodic), INT(dtype), DEVICE(device));
}

tn_tensor *tn_hamming_window_with(int64_t length, bool periodic, double alpha, double beta, tn_dtype dtype,
                                  tn_device device) {
    return CALL(hamming_window_alpha_beta_op, INT(length), BOOL(periodic), FLOAT(alpha), FLOAT(beta), INT(dtype),
                DEVICE(device));
}

tn_tensor *tn_blackman_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device) {
    return CALL(blackman_window_op, INT(length), BOOL(periodic), INT(dtype), DEVICE(device));
}

tn_tensor *tn_nuttall_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device) {
    return CALL(nuttall_window_op, INT(length), BOOL(periodic), INT(dtype), DEVICE(device));
}

tn_tensor *tn_bartlett_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device) {
    return CALL(bartlett_window_op, INT(length), BOOL(periodic), INT(dtype), DEVICE(device));
}

tn_tensor *tn_cosine_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device) {
    return CALL(cosine_window_op, INT(length), BOOL(periodic), INT(dtype), DEVICE(device));
}

tn_tensor *tn_kaiser_window(int64_t length, bool periodic, double beta, tn_dtype dtype, tn_device device) {
    return CALL(kaiser_window_beta_op, INT(length), BOOL(periodic), FLOAT(beta), INT(dtype), DEVICE(device));
}

tn_tensor *tn_gaussian_window(int64_t length, bool periodic, double std, tn_dtype dtype, tn_device device) {
    return CALL(gaussian_window_op, INT(length), BOOL(periodic), FLOAT(std), INT(dtype), DEVICE(device));
}

tn_tensor *tn_exponential_window(int64_t length, bool periodic, double center, double tau, tn_dtype dtype,
                                 tn_device device) {
    return CALL(exponential_window_op, INT(length), BOOL(periodic), FLOAT(center), FLOAT(tau), INT(dtype),
                DEVICE(device));
}
