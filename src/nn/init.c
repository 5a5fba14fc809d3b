/* The rules of torch.nn.init. Each checks its arguments before it writes. */
#include "core/caller.h"
#include "core/handle.h"

#include <inttypes.h>
#include <math.h>
#include <tensor/autograd.h>
#include <tensor/compare.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/error.h>
#include <tensor/index.h>
#include <tensor/init.h>
#include <tensor/linalg.h>
#include <tensor/pointwise.h>
#include <tensor/random.h>
#include <tensor/scope.h>
#include <tensor/shape.h>
#include <tensor/sort.h>

/* Every rule works between these two, with grad mode off. */
static tn_scope begin(tn_tensor *tensor, const char *caller) {
    handle_use(tensor, KIND_TENSOR, caller);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    return scope;
}

static tn_status end(tn_scope scope) {
    tn_scope_end(scope);
    return pending_error();
}

static bool has_dims(tn_tensor *tensor, int64_t least, int64_t most, const char *expected, const char *caller) {
    if (!pending_error() && (tn_dim(tensor) < least || tn_dim(tensor) > most))
        tn_error_set(TN_ERROR_SHAPE, "%s: expected %s dimensions, but the shape is %s", caller, expected,
                     tn_dims_text(tn_shape(tensor)).text);
    return !pending_error();
}

/* ---- Fixed values ---- */

tn_status tn_init_constant_(tn_tensor *tensor, double value) {
    tn_scope scope = begin(tensor, "init_constant_");
    tn_fill_(tensor, tn_float(value));
    return end(scope);
}

tn_status tn_init_zeros_(tn_tensor *tensor) {
    NAME_HANDLE_ERRORS();
    return tn_init_constant_(tensor, 0);
}

tn_status tn_init_ones_(tn_tensor *tensor) {
    NAME_HANDLE_ERRORS();
    return tn_init_constant_(tensor, 1);
}

/* Zeros, but for ones in `ones`, which is a view of the tensor. */
static void zero_but_for(tn_tensor *tensor, tn_tensor *ones) {
    tn_tensor *one = tn_int(1);
    tn_zero_(tensor);
    tn_fill_(ones, one);
}

tn_status tn_init_eye_(tn_tensor *tensor) {
    tn_scope scope = begin(tensor, "init_eye_");
    if (has_dims(tensor, 2, 2, "2", "init_eye_"))
        zero_but_for(tensor, tn_diagonal(tensor, 0, 0, 1));
    return end(scope);
}

tn_status tn_init_dirac_(tn_tensor *tensor, int64_t groups) {
    const char *caller = "init_dirac_";
    tn_scope scope = begin(tensor, caller);
    if (has_dims(tensor, 3, 5, "3 to 5", caller) && (groups < 1 || tn_size(tensor, 0) % groups != 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: cannot divide %" PRId64 " output channels into %" PRId64 " groups", caller,
                     tn_size(tensor, 0), groups);
    if (!pending_error() && tn_numel(tensor) > 0) {
        tn_tensor *centre = tensor;
        while (tn_dim(centre) > 2)
            centre = tn_select(centre, -1, tn_size(centre, -1) / 2);
        zero_but_for(tensor, tn_diagonal(tn_unflatten(centre, 0, TN_DIMS(groups, -1)), 0, 1, 2));
    }
    return end(scope);
}

/* ---- Draws ---- */

tn_status tn_init_uniform_(tn_tensor *tensor, double a, double b, tn_generator *generator) {
    tn_scope scope = begin(tensor, "init_uniform_");
    tn_uniform_(tensor, a, b, generator);
    return end(scope);
}

tn_status tn_init_normal_(tn_tensor *tensor, double mean, double std, tn_generator *generator) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = begin(tensor, "init_normal_");
    tn_normal_(tensor, mean, std, generator);
    return end(scope);
}

static tn_tensor *uniform_doubles(tn_tensor *like, double from, double to, tn_generator *generator) {
    tn_tensor *draws = tn_empty(tn_shape(like), TN_FLOAT64, tn_tensor_device(like));
    tn_uniform_(draws, from, to, generator);
    return draws;
}

/* From this many deviations on, erf is too close to 1 to invert well. A round of rejection then fails less than 4% of
   the time, so a fixed number of rounds, which needs no wait for the device, leaves a chance of 1e-17. */
enum { TAIL_START = 5, TAIL_ROUNDS = 12 };

/* The standard normal within [low, high], through the inverse of its distribution function. */
static tn_tensor *normal_within(tn_tensor *like, double low, double high, tn_generator *generator) {
    double almost_one = nextafter(1, 0);
    tn_tensor *draws = uniform_doubles(like, fmax(erf(low * M_SQRT1_2), -almost_one),
                                       fmin(erf(high * M_SQRT1_2), almost_one), generator);
    tn_erfinv_(draws);
    tn_mul_(draws, tn_float(M_SQRT2));
    return draws;
}

/* The same for low >= TAIL_START, by Marsaglia's method: draw from the density x exp(-x^2 / 2), and accept with the
   chance low / x. It works with x / low, which cannot overflow. */
static tn_tensor *normal_tail(tn_tensor *like, double low, double high, tn_generator *generator) {
    double span = high > low ? expm1((low - high) * (low + high) / 2) : 0;
    tn_tensor *ratios = tn_ones(tn_shape(like), TN_FLOAT64, tn_tensor_device(like));
    for (int round = 0; round < TAIL_ROUNDS; round++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *logs = tn_log1p(tn_mul(uniform_doubles(like, 0, 1, generator), tn_float(span)));
        tn_tensor *drawn = tn_sqrt(tn_add(tn_mul(logs, tn_float(-2 / (low * low))), tn_int(1)));
        tn_tensor *accepted = tn_le(tn_mul(uniform_doubles(like, 0, 1, generator), drawn), tn_int(1));
        tn_assign(ratios, tn_where(accepted, drawn, ratios));
        tn_scope_end(scope);
    }
    return tn_mul(ratios, tn_float(low));
}

static tn_tensor *standard_trunc_normal(tn_tensor *like, double low, double high, tn_generator *generator) {
    if (low >= TAIL_START)
        return normal_tail(like, low, high, generator);
    if (high <= -TAIL_START)
        return tn_neg(normal_tail(like, -high, -low, generator));
    return normal_within(like, low, high, generator);
}

tn_status tn_init_trunc_normal_(tn_tensor *tensor, double mean, double std, double a, double b,
                                tn_generator *generator) {
    NAME_HANDLE_ERRORS();
    const char *caller = "init_trunc_normal_";
    tn_scope scope = begin(tensor, caller);
    if (!tn_dtype_is_floating_point(tn_tensor_dtype(tensor)))
        tn_error_set(TN_ERROR_DTYPE, "%s: expected a real dtype, but got %s", caller,
                     tn_dtype_name(tn_tensor_dtype(tensor)));
    if (!(isfinite(mean) && isfinite(std) && std > 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the mean %g and the std %g must be finite, and the std positive", caller,
                     mean, std);
    if (!(a <= b && a < INFINITY && b > -INFINITY))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: no number lies between %g and %g", caller, a, b);
    if (!pending_error()) {
        tn_tensor *draws = standard_trunc_normal(tensor, (a - mean) / std, (b - mean) / std, generator);
        tn_mul_(draws, tn_float(std));
        tn_add_(draws, tn_float(mean));
        tn_clamp_(draws, tn_float(a), tn_float(b));
        tn_copy_(tensor, draws);
    }
    return end(scope);
}

tn_status tn_init_sparse_(tn_tensor *tensor, double sparsity, double std, tn_generator *generator) {
    NAME_HANDLE_ERRORS();
    const char *caller = "init_sparse_";
    tn_scope scope = begin(tensor, caller);
    if (!(sparsity >= 0 && sparsity <= 1))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the sparsity %g is not between 0 and 1", caller, sparsity);
    if (has_dims(tensor, 2, 2, "2", caller)) {
        /* Each column holds a random permutation of the row numbers, and its smallest ones mark the zeros. */
        tn_tensor *ranks = tn_argsort(uniform_doubles(tensor, 0, 1, generator), 0, false);
        tn_tensor *zeros = tn_lt(ranks, tn_int((int64_t)ceil(sparsity * (double)tn_size(tensor, 0))));
        tn_normal_(tensor, 0, std, generator);
        tn_masked_fill_(tensor, zeros, tn_int(0));
    }
    return end(scope);
}

/* ---- Draws scaled to a weight ---- */

static double gain_of(tn_nonlinearity nonlinearity, double negative_slope, const char *caller) {
    switch (nonlinearity) {
    case TN_NONLINEARITY_LINEAR:
    case TN_NONLINEARITY_SIGMOID:
        return 1;
    case TN_NONLINEARITY_TANH:
        return 5.0 / 3;
    case TN_NONLINEARITY_RELU:
        return M_SQRT2;
    case TN_NONLINEARITY_LEAKY_RELU:
        if (isnan(negative_slope))
            tn_error_set(TN_ERROR_ARGUMENT, "%s: the negative slope is NaN", caller);
        return sqrt(2 / (1 + negative_slope * negative_slope));
    case TN_NONLINEARITY_SELU:
        return 0.75;
    }
    tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is not a tn_nonlinearity", caller, (int)nonlinearity);
    return NAN;
}

double tn_init_calculate_gain(tn_nonlinearity nonlinearity, double negative_slope) {
    return pending_error() ? NAN : gain_of(nonlinearity, negative_slope, "init_calculate_gain");
}

struct fans {
    int64_t in, out;
};

/* Both are -1 after an error. */
static struct fans fans_of(tn_tensor *tensor, const char *caller) {
    if (!handle_use(tensor, KIND_TENSOR, caller) || !has_dims(tensor, 2, TN_MAX_DIMS, "at least 2", caller))
        return (struct fans){-1, -1};
    tn_dims shape = tn_shape(tensor);
    struct fans fans = {shape.at[1], shape.at[0]};
    for (int64_t d = 2; d < shape.count; d++) {
        fans.in *= shape.at[d];
        fans.out *= shape.at[d];
    }
    return fans;
}

tn_status tn_init_calculate_fans(tn_tensor *tensor, int64_t *fan_in, int64_t *fan_out) {
    struct fans fans = fans_of(tensor, "init_calculate_fans");
    if (fan_in)
        *fan_in = fans.in;
    if (fan_out)
        *fan_out = fans.out;
    return pending_error();
}

static double xavier_std(tn_tensor *tensor, double gain, const char *caller) {
    struct fans fans = fans_of(tensor, caller);
    if (!(gain >= 0 && isfinite(gain)))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the gain %g is negative or not finite", caller, gain);
    return gain * sqrt(2 / ((double)fans.in + (double)fans.out));
}

static double kaiming_std(tn_tensor *tensor, double negative_slope, tn_fan_mode mode, tn_nonlinearity nonlinearity,
                          const char *caller) {
    struct fans fans = fans_of(tensor, caller);
    if (mode != TN_FAN_IN && mode != TN_FAN_OUT)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is not a tn_fan_mode", caller, (int)mode);
    return gain_of(nonlinearity, negative_slope, caller) / sqrt((double)(mode == TN_FAN_IN ? fans.in : fans.out));
}

/* An empty tensor can have a fan of 0, and so no finite deviation. */
static tn_status draw_uniform(tn_tensor *tensor, double std, tn_generator *generator) {
    double bound = sqrt(3) * std;
    return tn_numel(tensor) > 0 ? tn_init_uniform_(tensor, -bound, bound, generator) : pending_error();
}

static tn_status draw_normal(tn_tensor *tensor, double std, tn_generator *generator) {
    return tn_numel(tensor) > 0 ? tn_init_normal_(tensor, 0, std, generator) : pending_error();
}

tn_status tn_init_xavier_uniform_(tn_tensor *tensor, double gain, tn_generator *generator) {
    return draw_uniform(tensor, xavier_std(tensor, gain, "init_xavier_uniform_"), generator);
}

tn_status tn_init_xavier_normal_(tn_tensor *tensor, double gain, tn_generator *generator) {
    NAME_HANDLE_ERRORS();
    return draw_normal(tensor, xavier_std(tensor, gain, "init_xavier_normal_"), generator);
}

tn_status tn_init_kaiming_uniform_(tn_tensor *tensor, double negative_slope, tn_fan_mode mode,
                                   tn_nonlinearity nonlinearity, tn_generator *generator) {
    double std = kaiming_std(tensor, negative_slope, mode, nonlinearity, "init_kaiming_uniform_");
    return draw_uniform(tensor, std, generator);
}

tn_status tn_init_kaiming_normal_(tn_tensor *tensor, double negative_slope, tn_fan_mode mode,
                                  tn_nonlinearity nonlinearity, tn_generator *generator) {
    NAME_HANDLE_ERRORS();
    double std = kaiming_std(tensor, negative_slope, mode, nonlinearity, "init_kaiming_normal_");
    return draw_normal(tensor, std, generator);
}

tn_status tn_init_orthogonal_(tn_tensor *tensor, double gain, tn_generator *generator) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = begin(tensor, "init_orthogonal_");
    fans_of(tensor, "init_orthogonal_");
    if (pending_error() || tn_numel(tensor) == 0)
        return end(scope);
    int64_t rows = tn_size(tensor, 0), columns = tn_numel(tensor) / rows;
    tn_tensor *draws = tn_empty(TN_DIMS(rows, columns), tn_promote_types(tn_tensor_dtype(tensor), TN_FLOAT32),
                                tn_tensor_device(tensor));
    tn_tensor *q, *r;
    tn_normal_(draws, 0, 1, generator);
    tn_linalg_qr(rows < columns ? tn_t(draws) : draws, TN_QR_REDUCED, &q, &r);
    /* QR's own choice of signs would favour some matrices. */
    q = tn_mul(q, tn_mul(tn_sgn(tn_diagonal(r, 0, 0, 1)), tn_float(gain)));
    tn_copy_(tensor, tn_reshape(rows < columns ? tn_t(q) : q, tn_shape(tensor)));
    return end(scope);
}
