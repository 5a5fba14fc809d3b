/* Stochastic gradient descent, plain and averaged. kernels/math/optimizer.inc has their formulas. */
#include "optim/step.h"

/* ---- SGD ---- */

static const tn_sgd_options sgd_defaults = {.size = sizeof sgd_defaults, .lr = 1e-3};

static const struct option sgd_options[] = {
    OPTION(sgd, lr, not_negative),           OPTION(sgd, momentum, not_negative), OPTION(sgd, dampening, not_negative),
    OPTION(sgd, weight_decay, not_negative), OPTION(sgd, nesterov, zero_or_one),  OPTION(sgd, maximize, zero_or_one),
};

static void sgd_check_options(const void *data, const char *caller) {
    const tn_sgd_options *options = data;
    if (options->nesterov && (options->momentum == 0 || options->dampening != 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `nesterov` needs momentum, and no dampening", caller);
}

/* Steps are counted only to leave the first one undampened, which costs a GPU another launch. */
static uint32_t sgd_unused_slots(const void *data) {
    const tn_sgd_options *options = data;
    if (options->momentum == 0)
        return 1 << FIRST_STATE | 1 << STEP_COUNT;
    return options->dampening == 0 ? 1 << STEP_COUNT : 0;
}

static void sgd_make_state(tn_list *state, const struct state_request *request) {
    fused_make_state(state, request);
    /* Dampening that starts later has missed the first step. */
    if (tn_list_index(state, "step") >= 0 && tn_list_index(request->earlier, "momentum_buffer") >= 0)
        tn_fill_(tn_list_find(state, "step"), tn_int(1));
}

static const struct method sgd = {
    .name = "sgd",
    .options = OPTION_TABLE(sgd_options, sgd_defaults),
    .slots = {"momentum_buffer", [STEP_COUNT] = "step"},
    .check_options = sgd_check_options,
    .unused_slots = sgd_unused_slots,
    .make_state = sgd_make_state,
    .update = fused_update,
};

EXPORT_OPTIMIZER(sgd)

/* ---- ASGD ---- */

static const tn_asgd_options asgd_defaults = {
    .size = sizeof asgd_defaults, .lr = 0.01, .lambd = 1e-4, .alpha = 0.75, .t0 = 1e6};

static const struct option asgd_options[] = {
    OPTION(asgd, lr, not_negative), OPTION(asgd, lambd, not_negative),        OPTION(asgd, alpha, any_finite),
    OPTION(asgd, t0, any_finite),   OPTION(asgd, weight_decay, not_negative), OPTION(asgd, maximize, zero_or_one),
};

static const struct method asgd = {
    .name = "asgd",
    .options = OPTION_TABLE(asgd_options, asgd_defaults),
    .slots = {"ax", [STEP_COUNT] = "step", "eta", "mu"},
    FUSED,
};

EXPORT_OPTIMIZER(asgd)
