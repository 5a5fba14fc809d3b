/* Adam and its kin. kernels/math/optimizer.inc has their formulas. */
#include "optim/step.h"

/* ---- Adam ---- */

static const tn_adam_options adam_defaults = {
    .size = sizeof adam_defaults, .lr = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};

static const struct option adam_options[] = {
    OPTION(adam, lr, not_negative),           OPTION(adam, beta1, below_one),
    OPTION(adam, beta2, below_one),           OPTION(adam, eps, not_negative),
    OPTION(adam, weight_decay, not_negative), OPTION(adam, amsgrad, zero_or_one),
    OPTION(adam, maximize, zero_or_one),      OPTION(adam, decoupled_weight_decay, zero_or_one),
};

static uint32_t adam_unused_slots(const void *options) {
    return ((const tn_adam_options *)options)->amsgrad ? 0 : 1 << THIRD_STATE;
}

static const struct method adam = {
    .name = "adam",
    .options = OPTION_TABLE(adam_options, adam_defaults),
    .slots = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step"},
    .unused_slots = adam_unused_slots,
    FUSED,
};

EXPORT_OPTIMIZER(adam)

/* ---- AdamW ---- */

static const tn_adamw_options adamw_defaults = {
    .size = sizeof adamw_defaults, .lr = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8, .weight_decay = 0.01};

static const struct option adamw_options[] = {
    OPTION(adamw, lr, not_negative),           OPTION(adamw, beta1, below_one),
    OPTION(adamw, beta2, below_one),           OPTION(adamw, eps, not_negative),
    OPTION(adamw, weight_decay, not_negative), OPTION(adamw, amsgrad, zero_or_one),
    OPTION(adamw, maximize, zero_or_one),
};

static uint32_t adamw_unused_slots(const void *options) {
    return ((const tn_adamw_options *)options)->amsgrad ? 0 : 1 << THIRD_STATE;
}

static const struct method adamw = {
    .name = "adamw",
    .options = OPTION_TABLE(adamw_options, adamw_defaults),
    .slots = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step"},
    .unused_slots = adamw_unused_slots,
    FUSED,
};

EXPORT_OPTIMIZER(adamw)

/* ---- Adamax ---- */

static const tn_adamax_options adamax_defaults = {
    .size = sizeof adamax_defaults, .lr = 2e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};

static const struct option adamax_options[] = {
    OPTION(adamax, lr, not_negative),           OPTION(adamax, beta1, below_one),
    OPTION(adamax, beta2, below_one),           OPTION(adamax, eps, not_negative),
    OPTION(adamax, weight_decay, not_negative), OPTION(adamax, maximize, zero_or_one),
};

static const struct method adamax = {
    .name = "adamax",
    .options = OPTION_TABLE(adamax_options, adamax_defaults),
    .slots = {"exp_avg", "exp_inf", [STEP_COUNT] = "step"},
    FUSED,
};

EXPORT_OPTIMIZER(adamax)

/* ---- NAdam ---- */

static const tn_nadam_options nadam_defaults = {
    .size = sizeof nadam_defaults, .lr = 2e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8, .momentum_decay = 4e-3};

static const struct option nadam_options[] = {
    OPTION(nadam, lr, not_negative),
    OPTION(nadam, beta1, below_one),
    OPTION(nadam, beta2, below_one),
    OPTION(nadam, eps, not_negative),
    OPTION(nadam, weight_decay, not_negative),
    OPTION(nadam, momentum_decay, not_negative),
    OPTION(nadam, decoupled_weight_decay, zero_or_one),
    OPTION(nadam, maximize, zero_or_one),
};

static const struct method nadam = {
    .name = "nadam",
    .options = OPTION_TABLE(nadam_options, nadam_defaults),
    .slots = {"exp_avg", "exp_avg_sq", [STEP_COUNT] = "step", "mu_product"},
    FUSED,
};

EXPORT_OPTIMIZER(nadam)

/* ---- RAdam ---- */

static const tn_radam_options radam_defaults = {
    .size = sizeof radam_defaults, .lr = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};

static const struct option radam_options[] = {
    OPTION(radam, lr, not_negative),           OPTION(radam, beta1, below_one),
    OPTION(radam, beta2, below_one),           OPTION(radam, eps, not_negative),
    OPTION(radam, weight_decay, not_negative), OPTION(radam, decoupled_weight_decay, zero_or_one),
    OPTION(radam, maximize, zero_or_one),
};

static const struct method radam = {
    .name = "radam",
    .options = OPTION_TABLE(radam_options, radam_defaults),
    .slots = {"exp_avg", "exp_avg_sq", [STEP_COUNT] = "step"},
    FUSED,
};

EXPORT_OPTIMIZER(radam)
