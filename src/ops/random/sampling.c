/* Draws whose parameters are tensors. */
#include "ops/checks.h"
#include "ops/pointwise/pointwise.h"
#include "ops/random/random.h"

#include <math.h>

/* ---- bernoulli ---- */

/* Sets a result like argument 0, from the probabilities in argument `p_arg`, which the generator follows. */
static void draw_chances(tn_op_call *call, int p_arg) {
    const tn_array *self = tn_arg_array(call, 0), *p = tn_arg_array(call, p_arg);
    tn_dims shape = tn_array_shape(self);
    if (!check_dtype(call, self->dtype, ORDERED) || !check_probabilities(call, p_arg, "p") ||
        !broadcast_with(call, &shape, p))
        return;
    if (!tn_dims_equal(shape, tn_array_shape(self)))
        tn_call_fail(call, TN_ERROR_SHAPE, "probabilities of shape %s do not broadcast to %s", array_shape_text(p).text,
                     array_shape_text(self).text);
    tn_tensor *draws =
        new_like(call, p->dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32, self->device, TN_CONTIGUOUS_FORMAT);
    tn_uniform_(draws, 0, 1, arg_generator(call, p_arg + 1));
    tn_set_result(call, 0, tn_to_dtype(tn_lt(draws, tn_arg_tensor(call, p_arg)), self->dtype));
}

static void bernoulli_self_compose(tn_op_call *call) {
    draw_chances(call, 0);
}

const tn_op bernoulli_self_op = {
    SCHEMA("bernoulli(Tensor self, *, Generator? generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = bernoulli_self_compose,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_tensor *tn_bernoulli(tn_tensor *p, tn_generator *generator) {
    return CALL(bernoulli_self_op, TENSOR(p), GENERATOR(generator));
}

static void bernoulli_tensor_compose(tn_op_call *call) {
    draw_chances(call, 1);
}

const tn_op bernoulli_tensor_op = {
    SCHEMA("bernoulli.Tensor(Tensor self, Tensor p, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .compose = bernoulli_tensor_compose,
    .derivative = zero_gradients,
};

tn_status tn_bernoulli_tensor_(tn_tensor *self, tn_tensor *p, tn_generator *generator) {
    return CALL_IN_PLACE(bernoulli_tensor_op, TENSOR(self), TENSOR(p), GENERATOR(generator));
}

/* ---- normal ---- */

static void normal_tensors_compose(tn_op_call *call) {
    const tn_array *mean = tn_arg_array(call, 0), *std = tn_arg_array(call, 1);
    bool mean_is_number = tn_arg_is_number(call, 0), std_is_number = tn_arg_is_number(call, 1);
    tn_dtype dtype = !mean_is_number ? mean->dtype : !std_is_number ? std->dtype : TN_FLOAT32;
    tn_dims shape = tn_array_shape(mean);
    if (!check_dtype(call, dtype, INEXACT) || !check_dtype(call, std->dtype, ORDERED) ||
        !broadcast_with(call, &shape, std) ||
        !check_values(call, tn_ge(tn_arg_tensor(call, 1), tn_int(0)), "`std` must not be negative"))
        return;
    tn_tensor *draws = tn_empty(shape, compute_dtype(dtype), tn_call_device(call));
    tn_normal_(draws, 0, 1, arg_generator(call, 2));
    tn_mul_(draws, tn_arg_tensor(call, 1));
    tn_add_(draws, tn_arg_tensor(call, 0));
    tn_set_result(call, 0, tn_to_dtype(draws, dtype));
}

const tn_op normal_tensors_op = {
    SCHEMA("normal.Tensor_Tensor(Tensor mean, Tensor std=1, *, Generator? generator=None) -> Tensor"),
    .aliases = "normal.Tensor_float normal.float_Tensor",
    .tags = TN_OP_RANDOM,
    .compose = normal_tensors_compose,
    .derivative = zero_gradients,
};

tn_tensor *tn_normal(tn_tensor *mean, tn_tensor *std, tn_generator *generator) {
    return CALL(normal_tensors_op, TENSOR(mean), TENSOR(std), GENERATOR(generator));
}

/* ---- Draws by rejection. Their kernels take contiguous reals, and check no values. ---- */

static void one_parameter_shape(tn_op_call *call) {
    const tn_array *first = tn_arg_array(call, 0);
    if (!check_dtype(call, first->dtype, REALS))
        return;
    tn_require_arg(call, 0, first->dtype, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, first->dtype, tn_array_shape(first), TN_CONTIGUOUS_FORMAT);
}

static void two_parameters_shape(tn_op_call *call) {
    const tn_array *first = tn_arg_array(call, 0), *second = tn_arg_array(call, 1);
    if (!tn_dims_equal(tn_array_shape(first), tn_array_shape(second)))
        tn_call_fail(call, TN_ERROR_SHAPE, "expected two tensors of one shape, but got %s and %s",
                     array_shape_text(first).text, array_shape_text(second).text);
    else if (check_same_dtype(call, 0, 1)) {
        tn_require_arg(call, 1, second->dtype, TN_CONTIGUOUS_FORMAT);
        one_parameter_shape(call);
    }
}

/* ---- poisson ---- */

const tn_op draw_poisson_op = {
    SCHEMA("_poisson(Tensor rates, Generator? generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .shape = one_parameter_shape,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

static void poisson_compose(tn_op_call *call) {
    tn_tensor *rates = tn_arg_tensor(call, 0);
    if (check_dtype(call, tn_tensor_dtype(rates), REALS) &&
        check_values(call, tn_ge(rates, tn_int(0)), "a rate is negative or NaN"))
        FORWARD(call, draw_poisson_op, TENSOR(rates), tn_arg_value(call, 1));
}

const tn_op poisson_op = {
    SCHEMA("poisson(Tensor self, Generator? generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = poisson_compose,
};

tn_tensor *tn_poisson(tn_tensor *rates, tn_generator *generator) {
    return CALL(poisson_op, TENSOR(rates), GENERATOR(generator));
}

/* ---- binomial ---- */

const tn_op draw_binomial_op = {
    SCHEMA("_binomial(Tensor count, Tensor prob, Generator? generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .shape = two_parameters_shape,
    .derivative = zero_gradients,
    .batch = batch_leading,
};

static void binomial_compose(tn_op_call *call) {
    tn_tensor *count = tn_arg_tensor(call, 0);
    tn_dims shape = tn_shape(count);
    if (!check_dtype(call, tn_tensor_dtype(count), REALS) || !check_same_dtype(call, 0, 1) ||
        !broadcast_with(call, &shape, tn_arg_array(call, 1)) || !check_probabilities(call, 1, "prob") ||
        !check_values(call, tn_logical_and(tn_ge(count, tn_int(0)), tn_eq(tn_sub(count, tn_floor(count)), tn_int(0))),
                      "`count` must be a whole number that is not negative"))
        return;
    FORWARD(call, draw_binomial_op, TENSOR(tn_expand(count, shape)), TENSOR(tn_expand(tn_arg_tensor(call, 1), shape)),
            tn_arg_value(call, 2));
}

const tn_op binomial_op = {
    SCHEMA("binomial(Tensor count, Tensor prob, Generator? generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = binomial_compose,
};

tn_tensor *tn_binomial(tn_tensor *count, tn_tensor *prob, tn_generator *generator) {
    return CALL(binomial_op, TENSOR(count), TENSOR(prob), GENERATOR(generator));
}

/* ---- Gamma and von Mises draws, which <tensor/distributions.h> offers ---- */

const tn_op standard_gamma_grad_op = {
    SCHEMA("_standard_gamma_grad(Tensor self, Tensor output) -> Tensor"),
    .shape = two_parameters_shape,
    .batch = batch_leading,
};

/* The draw is taken to keep its quantile as the concentration changes. */
static void standard_gamma_derivative(tn_backward_step *step) {
    tn_tensor *slope = CALL(standard_gamma_grad_op, TENSOR(tn_saved_arg(step, 0)), TENSOR(tn_saved_result(step, 0)));
    tn_set_arg_grad(step, 0, tn_mul(tn_result_grad(step, 0), slope));
}

const tn_op standard_gamma_op = {
    SCHEMA("_standard_gamma(Tensor self, Generator? generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .shape = one_parameter_shape,
    .derivative = standard_gamma_derivative,
    .saves = {TN_SAVE_ARG(0) | TN_SAVE_RESULT(0)},
    .batch = batch_leading,
};

const tn_op von_mises_op = {
    SCHEMA("_von_mises(Tensor concentration, Generator? generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM | TN_OP_NO_GRADIENT,
    .shape = one_parameter_shape,
    .batch = batch_leading,
};

/* ---- multinomial ---- */

/* Weights from 0 to 1 become whole numbers, as large as their total allows. Their running sums are then exact in any
   order, so every device draws alike, and a weight of 0 is never drawn. */
static tn_tensor *draw_with_replacement(tn_tensor *weights, int64_t samples, tn_generator *generator) {
    int64_t categories = tn_size(weights, -1);
    int bits;
    frexp((double)categories, &bits);
    tn_mul_(weights, tn_float(ldexp(1, 62 - bits)));
    tn_tensor *ends = tn_cumsum(tn_to_dtype(weights, TN_INT64), -1), *total = tn_narrow(ends, -1, categories - 1, 1);
    tn_dims shape = tn_shape(weights);
    shape.at[shape.count - 1] = samples;
    tn_tensor *draws = tn_empty(shape, TN_FLOAT64, tn_tensor_device(weights));
    tn_uniform_(draws, 0, 1, generator);
    tn_mul_(draws, total);
    return tn_searchsorted(ends, tn_minimum(tn_to_dtype(draws, TN_INT64), tn_sub(total, tn_int(1))), true);
}

/* Each category waits for an exponential time, whose rate is its weight, and the first to arrive are drawn. */
static tn_tensor *draw_without_replacement(tn_tensor *weights, int64_t samples, tn_generator *generator) {
    tn_tensor *waits = tn_empty(tn_shape(weights), TN_FLOAT64, tn_tensor_device(weights)), *drawn;
    tn_exponential_(waits, 1, generator);
    tn_topk(tn_div(weights, waits), samples, -1, true, NULL, &drawn);
    return drawn;
}

static bool check_sample_count(const tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    int64_t samples = tn_arg_int(call, 1), categories = size_along(self, self->ndim - 1);
    if (self->ndim < 1 || self->ndim > 2 || categories == 0)
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "expected a vector of weights or a row of them for each draw, but got shape %s",
                     array_shape_text(self).text);
    else if (samples < 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`num_samples` must be positive, but is %lld", (long long)samples);
    else if (samples > categories && !tn_arg_int(call, 2))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot draw %lld of %lld categories without replacement",
                     (long long)samples, (long long)categories);
    return !tn_error();
}

static void multinomial_compose(tn_op_call *call) {
    if (!check_dtype(call, tn_arg_array(call, 0)->dtype, REALS) || !check_sample_count(call))
        return;
    tn_tensor *weights = widened(tn_arg_tensor(call, 0));
    tn_tensor *least = tn_amin(weights, TN_DIMS(-1), true), *most = tn_amax(weights, TN_DIMS(-1), true);
    tn_tensor *has_scale = tn_logical_and(tn_gt(most, tn_int(0)), tn_lt(most, tn_float(INFINITY)));
    tn_tensor *scaled = tn_div(weights, most);
    if (!check_values(call, tn_logical_and(has_scale, tn_ge(least, tn_int(0))),
                      "weights must be finite and not negative, and a row must not be all zeros"))
        return;
    int64_t samples = tn_arg_int(call, 1);
    bool replaces = tn_arg_int(call, 2) || samples == 1;
    tn_set_result(
        call, 0,
        (replaces ? draw_with_replacement : draw_without_replacement)(scaled, samples, arg_generator(call, 3)));
}

const tn_op multinomial_op = {
    SCHEMA("multinomial(Tensor self, int num_samples, bool replacement=False, *, Generator? generator=None) -> Tensor"),
    .tags = TN_OP_RANDOM | TN_OP_NO_GRADIENT,
    .compose = multinomial_compose,
};

tn_tensor *tn_multinomial(tn_tensor *weights, int64_t num_samples, bool replacement, tn_generator *generator) {
    return CALL(multinomial_op, TENSOR(weights), INT(num_samples), BOOL(replacement), GENERATOR(generator));
}
