/* The older methods that give each element a rate of its own. kernels/math/optimizer.inc has their formulas. */
#include "optim/step.h"

#include <math.h>

/* ---- Adagrad ---- */

static const tn_adagrad_options adagrad_defaults = {.size = sizeof adagrad_defaults, .lr = 0.01, .eps = 1e-10};

static const struct option adagrad_options[] = {
    OPTION(adagrad, lr, not_negative),           OPTION(adagrad, lr_decay, not_negative),
    OPTION(adagrad, weight_decay, not_negative), OPTION(adagrad, initial_accumulator_value, not_negative),
    OPTION(adagrad, eps, not_negative),          OPTION(adagrad, maximize, zero_or_one),
};

static const struct method adagrad = {
    .name = "adagrad",
    .options = OPTION_TABLE(adagrad_options, adagrad_defaults),
    .slots = {"sum", [STEP_COUNT] = "step"},
    FUSED,
};

EXPORT_OPTIMIZER(adagrad)

/* ---- Adadelta ---- */

static const struct range up_to_one = {0, 1, "in [0, 1]", false};

static const tn_adadelta_options adadelta_defaults = {
    .size = sizeof adadelta_defaults, .lr = 1, .rho = 0.9, .eps = 1e-6};

static const struct option adadelta_options[] = {
    OPTION(adadelta, lr, not_negative),      OPTION(adadelta, rho, up_to_one),
    OPTION(adadelta, eps, not_negative),     OPTION(adadelta, weight_decay, not_negative),
    OPTION(adadelta, maximize, zero_or_one),
};

static const struct method adadelta = {
    .name = "adadelta",
    .options = OPTION_TABLE(adadelta_options, adadelta_defaults),
    .slots = {"square_avg", "acc_delta", [STEP_COUNT] = "step"},
    FUSED,
};

EXPORT_OPTIMIZER(adadelta)

/* ---- RMSprop ---- */

static const tn_rmsprop_options rmsprop_defaults = {
    .size = sizeof rmsprop_defaults, .lr = 0.01, .alpha = 0.99, .eps = 1e-8};

static const struct option rmsprop_options[] = {
    OPTION(rmsprop, lr, not_negative),       OPTION(rmsprop, alpha, not_negative),
    OPTION(rmsprop, eps, not_negative),      OPTION(rmsprop, weight_decay, not_negative),
    OPTION(rmsprop, momentum, not_negative), OPTION(rmsprop, centered, zero_or_one),
    OPTION(rmsprop, maximize, zero_or_one),
};

static uint32_t rmsprop_unused_slots(const void *data) {
    const tn_rmsprop_options *options = data;
    return (options->momentum != 0 ? 0 : 1 << SECOND_STATE) | (options->centered ? 0 : 1 << THIRD_STATE);
}

static const struct method rmsprop = {
    .name = "rmsprop",
    .options = OPTION_TABLE(rmsprop_options, rmsprop_defaults),
    .slots = {"square_avg", "momentum_buffer", "grad_avg", "step"},
    .unused_slots = rmsprop_unused_slots,
    FUSED,
};

EXPORT_OPTIMIZER(rmsprop)

/* ---- Rprop ---- */

static const struct range shrinking = {DBL_MIN, 1 - DBL_EPSILON / 2, "in (0, 1)", false};
static const struct range growing = {1 + DBL_EPSILON, DBL_MAX, "finite and above 1", false};

static const tn_rprop_options rprop_defaults = {.size = sizeof rprop_defaults,
                                                .lr = 0.01,
                                                .etaminus = 0.5,
                                                .etaplus = 1.2,
                                                .step_size_min = 1e-6,
                                                .step_size_max = 50};

static const struct option rprop_options[] = {
    OPTION(rprop, lr, not_negative),
    OPTION(rprop, etaminus, shrinking),
    OPTION(rprop, etaplus, growing),
    OPTION(rprop, step_size_min, not_negative),
    OPTION(rprop, step_size_max, zero_or_more),
    OPTION(rprop, maximize, zero_or_one),
};

static const struct method rprop = {
    .name = "rprop",
    .options = OPTION_TABLE(rprop_options, rprop_defaults),
    .slots = {"prev", "step_size", [STEP_COUNT] = "step"},
    FUSED,
};

EXPORT_OPTIMIZER(rprop)
