/* Distributions with numbers as parameters, each made from uniform or normal draws. */
#include "ops/random/random.h"

#include <math.h>

static bool check_positive(const tn_op_call *call, int arg, const char *name) {
    if (!(tn_arg_float(call, arg) > 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`%s` must be positive, but is %g", name, tn_arg_float(call, arg));
    return !tn_error();
}

/* Room for the draws of a real op, in the dtype that they are computed in; or NULL, with an error. */
static tn_tensor *new_draws(const tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_dtype(call, self->dtype, REALS))
        return NULL;
    return new_like(call, compute_dtype(self->dtype), self->device, TN_CONTIGUOUS_FORMAT);
}

static void set_draws(tn_op_call *call, tn_tensor *draws) {
    tn_set_result(call, 0, tn_to_dtype(draws, tn_arg_array(call, 0)->dtype));
}

/* Neither end is drawn: 0 gives way to half the step between draws. */
static tn_tensor *fill_open_uniform(tn_tensor *draws, tn_generator *generator) {
    if (!tn_error())
        tn_uniform_(draws, ldexp(1, -dtype_facts[tn_tensor_dtype(draws)].digits - 1), 1, generator);
    return draws;
}

/* ---- exponential ---- */

static void exponential_compose(tn_op_call *call) {
    if (!check_positive(call, 1, "lambd"))
        return;
    tn_tensor *draws = fill_open_uniform(new_draws(call), arg_generator(call, 2));
    tn_log_(draws);
    tn_div_(draws, tn_float(-tn_arg_float(call, 1)));
    set_draws(call, draws);
}

const tn_op exponential_op = {
    SCHEMA("exponential(Tensor self, float lambd=1, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .compose = exponential_compose,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_status tn_exponential_(tn_tensor *self, double rate, tn_generator *generator) {
    return CALL_IN_PLACE(exponential_op, TENSOR(self), FLOAT(rate), GENERATOR(generator));
}

/* ---- cauchy ---- */

/* The cotangent of an angle in (0, pi), whose sine is never 0. */
static void cauchy_compose(tn_op_call *call) {
    if (!check_positive(call, 2, "sigma"))
        return;
    tn_tensor *angles = fill_open_uniform(new_draws(call), arg_generator(call, 3));
    tn_mul_(angles, tn_float(M_PI));
    tn_tensor *draws = tn_cos(angles);
    tn_sin_(angles);
    tn_div_(draws, angles);
    tn_mul_(draws, tn_float(tn_arg_float(call, 2)));
    tn_add_(draws, tn_float(tn_arg_float(call, 1)));
    set_draws(call, draws);
}

const tn_op cauchy_op = {
    SCHEMA("cauchy(Tensor self, float median=0, float sigma=1, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .compose = cauchy_compose,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_status tn_cauchy_(tn_tensor *self, double median, double sigma, tn_generator *generator) {
    return CALL_IN_PLACE(cauchy_op, TENSOR(self), FLOAT(median), FLOAT(sigma), GENERATOR(generator));
}

/* ---- log_normal ---- */

static void log_normal_compose(tn_op_call *call) {
    if (!check_positive(call, 2, "std"))
        return;
    tn_tensor *draws = new_draws(call);
    tn_normal_(draws, tn_arg_float(call, 1), tn_arg_float(call, 2), arg_generator(call, 3));
    tn_exp_(draws);
    set_draws(call, draws);
}

const tn_op log_normal_op = {
    SCHEMA("log_normal(Tensor self, float mean=1, float std=2, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .compose = log_normal_compose,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_status tn_log_normal_(tn_tensor *self, double mean, double std, tn_generator *generator) {
    return CALL_IN_PLACE(log_normal_op, TENSOR(self), FLOAT(mean), FLOAT(std), GENERATOR(generator));
}

/* ---- geometric ---- */

/* In float64 for every dtype, so that devices agree on the whole numbers. */
static void geometric_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    double p = tn_arg_float(call, 1);
    if (!(p > 0 && p < 1))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`p` must be above 0 and below 1, but is %g", p);
    if (!check_dtype(call, self->dtype, SIGNED_ORDERED))
        return;
    tn_tensor *draws = new_like(call, TN_FLOAT64, self->device, TN_CONTIGUOUS_FORMAT);
    tn_log_(fill_open_uniform(draws, arg_generator(call, 2)));
    tn_div_(draws, tn_float(log1p(-p)));
    tn_ceil_(draws);
    if (!dtype_is_inexact(self->dtype)) /* int64's largest value would round up, out of its range */
        tn_clamp_(draws, NULL, tn_float(fmin(dtype_facts[self->dtype].highest, nextafter(0x1p63, 0))));
    set_draws(call, draws);
}

const tn_op geometric_op = {
    SCHEMA("geometric(Tensor self, float p, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .compose = geometric_compose,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_status tn_geometric_(tn_tensor *self, double p, tn_generator *generator) {
    return CALL_IN_PLACE(geometric_op, TENSOR(self), FLOAT(p), GENERATOR(generator));
}
