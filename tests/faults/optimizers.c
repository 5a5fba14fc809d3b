/* Optimizers without memory. Their parameters differ in group, dtype and layout, so a step takes several writes. */
#include "faults/trainer.h"

static tn_list *parameters, *saved;
static tn_optimizer *optimizer;
static tn_scaler *scaler;

#define MAKER(method)                                                                                                  \
    static tn_optimizer *make_##method(tn_list *list) {                                                                \
        return tn_##method(list, NULL);                                                                                \
    }
MAKER(adamw)
MAKER(nadam)
MAKER(rprop)
MAKER(adafactor)
MAKER(muon)

static tn_optimizer *make_sgd(tn_list *list) {
    tn_sgd_options options = tn_sgd_defaults();
    options.momentum = 0.9;
    options.dampening = 0.5;
    return tn_sgd(list, &options);
}

/* The methods that are left out differ from one of the first four only in their kernel's formula. */
static const struct method {
    const char *name;
    tn_optimizer *(*make)(tn_list *parameters);
} methods[] = {{"AdamW", make_adamw},         {"SGD", make_sgd},  {"NAdam", make_nadam}, {"Rprop", make_rprop},
               {"Adafactor", make_adafactor}, {"Muon", make_muon}},
  *method;

static tn_tensor *parameter_from(tn_tensor *values) {
    tn_tensor *parameter = test_leaf(tn_detach(values));
    tn_set_grad(parameter, tn_randn_like(parameter));
    return parameter;
}

static void make_optimizer(void) {
    tn_tensor *gapped = parameter_from(tn_narrow(random_floats(TN_DIMS(2, 3)), 1, 0, 2));
    tn_tensor *wide = parameter_from(tn_randn(TN_DIMS(1, 2), TN_FLOAT64, tn_cpu()));
    parameters = TN_LIST(gapped, wide);
    optimizer = method->make(TN_LIST(gapped));
    tn_optimizer_add_group(optimizer, TN_LIST(wide));
}

static bool step(void) {
    return tn_optimizer_step(optimizer) == TN_OK;
}

static void note_all(void) {
    note_list(parameters);
    note_gradients(parameters);
    note_optimizer(optimizer);
}

TEST_LOOP(the_first_and_a_later_step, COUNT_OF(methods)) {
    method = &methods[_i];
    EXPECT_SURVIVES(method->name, make_optimizer, {{"the first step", step}, {"the second", step}}, note_all);
}

/* ---- What else writes to several tensors ---- */

static void step_past_a_save(void) {
    make_optimizer();
    step();
    saved = tn_list_clone(tn_optimizer_state_dict(optimizer));
    tn_optimizer_set_lr(optimizer, 1, 0.5);
    step();
    scaler = tn_grad_scaler(tn_cpu(), NULL);
}

static bool load(void) {
    return tn_optimizer_load_state_dict(optimizer, saved) == TN_OK;
}

static bool unscale(void) {
    return tn_scaler_unscale_(scaler, optimizer) == TN_OK;
}

static bool clip_by_norm(void) {
    return tn_clip_grad_norm_(parameters, 1e-6) != NULL;
}

static bool clip_by_value(void) {
    return tn_clip_grad_value_(parameters, 1e-7) == TN_OK;
}

TEST(loading_unscaling_and_clipping) {
    method = &methods[0];
    EXPECT_SURVIVES("an optimizer's state and gradients", step_past_a_save,
                    {{"loading", load},
                     {"unscaling", unscale},
                     {"clipping by norm", clip_by_norm},
                     {"clipping by value", clip_by_value},
                     {"a step", step}},
                    note_all);
}

/* ---- L-BFGS ---- */

static tn_tensor *quartic(void *data) {
    (void)data;
    tn_optimizer_zero_grad(optimizer);
    tn_tensor *loss = tn_sum(tn_square(tn_square(tn_list_get(parameters, 0))));
    return tn_backward(loss) == TN_OK ? loss : NULL;
}

static bool minimize(void) {
    return tn_optimizer_step_with(optimizer, quartic, NULL) != NULL;
}

static void make_lbfgs(void) {
    tn_lbfgs_options options = tn_lbfgs_defaults();
    options.max_iter = 2;
    options.max_eval = 4;
    options.history_size = 2;
    parameters = TN_LIST(test_leaf(VECTOR(0.5, -1)));
    optimizer = tn_lbfgs(parameters, &options);
}

static void note_lbfgs(void) {
    note_list(parameters);
}

TEST(lbfgs) {
    EXPECT_SURVIVES("L-BFGS", make_lbfgs, {{"the first step", minimize}, {"the second", minimize}}, note_lbfgs);
}
