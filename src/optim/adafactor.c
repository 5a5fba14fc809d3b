/* Adafactor, which estimates a matrix of squared gradients from the means of its rows and columns. */
#include "optim/step.h"

#include <math.h>

static const struct range not_positive = {-DBL_MAX, 0, "finite and not above 0", false};
static const struct range one_or_more = {1, DBL_MAX, "finite and at least 1", false};

static const tn_adafactor_options defaults = {
    .size = sizeof defaults, .lr = 0.01, .beta2_decay = -0.8, .eps1 = NAN, .eps2 = 1e-3, .d = 1};

static const struct option table[] = {
    OPTION(adafactor, lr, not_negative),
    OPTION(adafactor, beta2_decay, not_positive),
    OPTION(adafactor, eps1, nan_or_not_negative),
    OPTION(adafactor, eps2, not_negative),
    OPTION(adafactor, d, one_or_more),
    OPTION(adafactor, weight_decay, not_negative),
    OPTION(adafactor, maximize, zero_or_one),
};

static tn_tensor *zeros_without(tn_tensor *parameter, int64_t dim) {
    tn_dims shape = tn_shape(parameter);
    shape.at[shape.count + dim] = 1;
    return tn_new_zeros(parameter, shape);
}

static void make_state(tn_list *state, const struct state_request *request) {
    tn_tensor *parameter = request->parameter;
    tn_list_append_named(state, "step", tn_zeros(TN_NO_DIMS, TN_INT64, tn_tensor_device(parameter)));
    if (tn_dim(parameter) < 2) {
        tn_list_append_named(state, "variance", tn_zeros_like(parameter));
        return;
    }
    tn_list_append_named(state, "row_var", zeros_without(parameter, -1));
    tn_list_append_named(state, "col_var", zeros_without(parameter, -2));
}

static double epsilon_of(tn_dtype dtype) {
    return dtype == TN_FLOAT64   ? DBL_EPSILON
           : dtype == TN_FLOAT32 ? FLT_EPSILON
           : dtype == TN_FLOAT16 ? 0x1p-10
                                 : 0x1p-7;
}

static tn_tensor *root_mean_square(tn_tensor *x) {
    return tn_div(tn_norm(x), tn_float(sqrt((double)tn_numel(x))));
}

static tn_tensor *mean_square(tn_tensor *x, int64_t dim) {
    return tn_div(tn_square(tn_linalg_vector_norm(x, 2, TN_DIMS(dim), true)), tn_int(tn_size(x, dim)));
}

/* Moves one of the state's averages toward `value`, and returns it. */
static tn_tensor *track(struct step *step, tn_tensor *average, tn_tensor *value, tn_tensor *weight) {
    tn_tensor *moved = tn_lerp(at_least_float32(average), value, tn_to_dtype(weight, tn_tensor_dtype(value)));
    step_assign(step, average, moved);
    return moved;
}

/* A new tensor, with the shape of the gradient. */
static tn_tensor *estimate_variance(struct step *step, tn_list *state, tn_tensor *grad, tn_tensor *weight, double eps) {
    if (tn_dim(grad) < 2)
        return tn_clone(track(step, tn_list_find(state, "variance"), tn_square(grad), weight));
    tn_tensor *rows = track(step, tn_list_find(state, "row_var"), mean_square(grad, -1), weight);
    tn_tensor *columns = track(step, tn_list_find(state, "col_var"), mean_square(grad, -2), weight);
    return tn_mul(tn_div(rows, tn_clamp_min(tn_mean_dim(rows, TN_DIMS(-2), true), tn_float(eps))), columns);
}

static void take_turn(struct step *step, const struct turn *turn, tn_list *on_device) {
    const tn_adafactor_options *options = step->optimizer->groups[turn->group].options;
    double eps1 = isnan(options->eps1) ? epsilon_of(tn_tensor_dtype(turn->parameter)) : options->eps1;
    tn_tensor *parameter = at_least_float32(turn->parameter), *grad = at_least_float32(turn->grad);
    tn_tensor *count = tn_list_find(turn->state, "step"), *next = tn_add(count, tn_int(1));
    step_assign(step, count, next);
    tn_tensor *time = tn_to_dtype(next, TN_FLOAT64), *weight = tn_pow(time, tn_float(options->beta2_decay));

    tn_tensor *direction = estimate_variance(step, turn->state, grad, weight, eps1);
    tn_clamp_min_(direction, tn_float(eps1 * eps1));
    tn_rsqrt_(direction);
    tn_mul_(direction, grad);

    /* The step is relative to the size of the parameter, and shrinks if the direction is too long. */
    tn_tensor *size = tn_clamp_min(root_mean_square(parameter), tn_float(options->eps2));
    tn_tensor *excess = tn_clamp_min(tn_div(root_mean_square(direction), tn_float(options->d)), tn_float(1));
    tn_tensor *rate = tn_div(tn_mul(tn_minimum(tn_list_find(on_device, "lr"), tn_rsqrt(time)), size), excess);
    step_descend(step, turn, on_device, direction, options->maximize ? tn_neg(rate) : rate);
}

static void update(struct step *step) {
    step_take_turns(step, take_turn);
}

static const struct method adafactor = {
    .name = "adafactor",
    .options = OPTION_TABLE(table, defaults),
    .real_only = true,
    .make_state = make_state,
    .update = update,
};

EXPORT_OPTIMIZER(adafactor)
