/* Muon, which follows the nearest orthogonal matrix to the momentum, as a few Newton-Schulz steps estimate it. */
#include "optim/step.h"

#include <math.h>

static const struct range below_hundred = {0, 99, "from 0 to 99", false};
static const struct range adjustments = {TN_MUON_ORIGINAL, TN_MUON_MATCH_RMS_ADAMW, "a tn_muon_adjustment", false};

static const tn_muon_options defaults = {.size = sizeof defaults,
                                         .lr = 1e-3,
                                         .weight_decay = 0.1,
                                         .momentum = 0.95,
                                         .ns_a = 3.4445,
                                         .ns_b = -4.775,
                                         .ns_c = 2.0315,
                                         .eps = 1e-7,
                                         .ns_steps = 5,
                                         .nesterov = true};

static const struct option table[] = {
    OPTION(muon, lr, not_negative),          OPTION(muon, weight_decay, not_negative),
    OPTION(muon, momentum, not_negative),    OPTION(muon, ns_a, any_finite),
    OPTION(muon, ns_b, any_finite),          OPTION(muon, ns_c, any_finite),
    OPTION(muon, eps, not_negative),         OPTION(muon, ns_steps, below_hundred),
    OPTION(muon, adjust_lr_fn, adjustments), OPTION(muon, nesterov, zero_or_one),
};

static void make_state(tn_list *state, const struct state_request *request) {
    tn_list_append_named(state, "momentum_buffer", tn_zeros_like(request->parameter));
}

/* a * x + b * y, rounded to bfloat16 once. The terms nearly cancel, so rounding each of them would show. */
static tn_tensor *blend(double a, tn_tensor *x, double b, tn_tensor *y) {
    tn_tensor *sum = tn_to_dtype(x, TN_FLOAT32);
    if (a != 1)
        tn_mul_(sum, tn_float(a));
    tn_add_with_(sum, y, tn_float(b));
    return tn_to_dtype(sum, TN_BFLOAT16);
}

/* Each step maps every singular value s to a * s + b * s^3 + c * s^5, which drives those in (0, 1] toward 1. */
static tn_tensor *orthogonalize(tn_tensor *matrix, const tn_muon_options *options) {
    /* The Gram matrix of the shorter side is the smaller one. */
    bool tall = tn_size(matrix, 0) > tn_size(matrix, 1);
    tn_tensor *x = tn_to_dtype(tall ? tn_t(matrix) : matrix, TN_BFLOAT16);
    x = tn_div(x, tn_clamp_min(tn_norm(x), tn_float(options->eps)));
    for (int64_t i = 0; i < options->ns_steps; i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *gram = tn_mm(x, tn_t(x));
        tn_tensor *powers = blend(options->ns_c, tn_mm(gram, gram), options->ns_b, gram);
        tn_assign(x, blend(1, tn_mm(powers, x), options->ns_a, x));
        tn_scope_end(scope);
    }
    return tall ? tn_t(x) : x;
}

static double rate_factor(tn_tensor *matrix, tn_muon_adjustment adjustment) {
    double rows = (double)tn_size(matrix, 0), columns = (double)tn_size(matrix, 1);
    return adjustment == TN_MUON_ORIGINAL ? sqrt(fmax(1, rows / fmax(1, columns))) : 0.2 * sqrt(fmax(rows, columns));
}

static void take_turn(struct step *step, const struct turn *turn, tn_list *on_device) {
    const tn_muon_options *options = step->optimizer->groups[turn->group].options;
    tn_tensor *grad = at_least_float32(turn->grad), *buffer = tn_list_find(turn->state, "momentum_buffer");
    tn_tensor *momentum = tn_to_dtype(tn_list_find(on_device, "momentum"), tn_tensor_dtype(grad));
    tn_tensor *mean = tn_lerp(grad, at_least_float32(buffer), momentum);
    step_assign(step, buffer, mean);
    tn_tensor *direction = orthogonalize(options->nesterov ? tn_lerp(grad, mean, momentum) : mean, options);
    tn_tensor *rate = tn_mul(tn_list_find(on_device, "lr"), tn_float(rate_factor(grad, options->adjust_lr_fn)));
    step_descend(step, turn, on_device, direction, rate);
}

static void update(struct step *step) {
    step_take_turns(step, take_turn);
}

static const struct method muon = {
    .name = "muon",
    .options = OPTION_TABLE(table, defaults),
    .real_only = true,
    .matrices_only = true,
    .make_state = make_state,
    .update = update,
};

EXPORT_OPTIMIZER(muon)
