/* Every optimizer, with options that reach each branch of its update, for the tests that hold for all of them. */
#ifndef TESTS_SUPPORT_OPTIMIZERS_H
#define TESTS_SUPPORT_OPTIMIZERS_H

#include "support/test.h"

#define WITH_DEFAULTS(name)                                                                                            \
    static inline tn_optimizer *default_##name(tn_list *parameters) {                                                  \
        return tn_##name(parameters, NULL);                                                                            \
    }
WITH_DEFAULTS(sgd)
WITH_DEFAULTS(adam)
WITH_DEFAULTS(adamw)
WITH_DEFAULTS(adamax)
WITH_DEFAULTS(nadam)
WITH_DEFAULTS(radam)
WITH_DEFAULTS(adagrad)
WITH_DEFAULTS(adadelta)
WITH_DEFAULTS(rmsprop)
WITH_DEFAULTS(rprop)
WITH_DEFAULTS(asgd)
WITH_DEFAULTS(adafactor)
WITH_DEFAULTS(muon)

/* A user's own: the sign of a moving average of the gradient. */
static inline void signum_make_state(tn_list *state, tn_tensor *parameter, void *data) {
    (void)data;
    tn_list_append_named(state, "average", tn_zeros_like(parameter));
}

static inline void signum_update(const tn_parameter_update *update, void *data) {
    (void)data;
    tn_tensor *average = tn_list_find(update->state, "average");
    tn_mul_(average, tn_list_find(update->options, "momentum"));
    tn_add_(average, update->grad);
    tn_sub_(update->parameter, tn_mul(tn_sign(average), tn_list_find(update->options, "lr")));
}

static inline tn_optimizer_rule signum_rule(void) {
    static const tn_optimizer_option options[] = {{"lr", 0.125}, {"momentum", 0.5}};
    return (tn_optimizer_rule){sizeof(tn_optimizer_rule), "signum", options, 2, signum_make_state, signum_update};
}

static inline tn_optimizer *default_signum(tn_list *parameters) {
    tn_optimizer_rule rule = signum_rule();
    return tn_optimizer_new(&rule, parameters, NULL, NULL);
}

struct optimizer_case {
    tn_optimizer *(*make)(tn_list *parameters);
    tn_optimizer_option changes[7]; /* up to the first without a name */
};

/* The cases whose update is one kernel come first. Those that PyTorch follows to the last digits come before Muon. */
enum { FUSED_CASES = 28, EXACT_CASES = 30, OPTIMIZER_CASES = 32 };

static const struct optimizer_case optimizer_cases[OPTIMIZER_CASES] = {
    {default_sgd, {{0}}},
    {default_sgd, {{"lr", 0.1}, {"momentum", 0.8}, {"dampening", 0.3}, {"weight_decay", 0.05}}},
    {default_sgd, {{"lr", 0.1}, {"momentum", 0.9}, {"nesterov", 1}}},
    {default_sgd, {{"lr", 0.1}, {"momentum", 0.5}, {"weight_decay", 0.1}, {"maximize", 1}}},
    {default_adam, {{0}}},
    {default_adam, {{"lr", 0.1}, {"beta1", 0.5}, {"beta2", 0.6}, {"weight_decay", 0.1}, {"amsgrad", 1}}},
    {default_adam, {{"lr", 0.1}, {"eps", 1e-3}, {"weight_decay", 0.1}, {"decoupled_weight_decay", 1}, {"maximize", 1}}},
    {default_adamw, {{0}}},
    {default_adamw, {{"lr", 0.1}, {"beta1", 0.5}, {"beta2", 0.6}, {"eps", 1e-3}, {"weight_decay", 0.2}}},
    {default_adamw, {{"lr", 0.1}, {"beta2", 0.6}, {"amsgrad", 1}, {"maximize", 1}}},
    {default_adamax, {{0}}},
    {default_adamax,
     {{"lr", 0.1}, {"beta1", 0.5}, {"beta2", 0.6}, {"eps", 1e-3}, {"weight_decay", 0.1}, {"maximize", 1}}},
    {default_nadam, {{0}}},
    {default_nadam, {{"lr", 0.1}, {"beta1", 0.5}, {"beta2", 0.6}, {"weight_decay", 0.1}, {"momentum_decay", 0.2}}},
    {default_nadam,
     {{"lr", 0.1}, {"eps", 1e-3}, {"weight_decay", 0.1}, {"decoupled_weight_decay", 1}, {"maximize", 1}}},
    {default_radam, {{0}}},
    {default_radam, {{"lr", 0.1}, {"beta1", 0.5}, {"beta2", 0.8}, {"weight_decay", 0.1}}},
    {default_radam,
     {{"lr", 0.1}, {"eps", 1e-3}, {"weight_decay", 0.1}, {"decoupled_weight_decay", 1}, {"maximize", 1}}},
    {default_adagrad, {{0}}},
    {default_adagrad,
     {{"lr", 0.1},
      {"lr_decay", 0.05},
      {"weight_decay", 0.1},
      {"initial_accumulator_value", 0.5},
      {"eps", 1e-3},
      {"maximize", 1}}},
    {default_adadelta, {{0}}},
    {default_adadelta, {{"lr", 2}, {"rho", 0.5}, {"eps", 1e-3}, {"weight_decay", 0.1}, {"maximize", 1}}},
    {default_rmsprop, {{0}}},
    {default_rmsprop,
     {{"alpha", 0.8}, {"eps", 1e-3}, {"weight_decay", 0.1}, {"momentum", 0.7}, {"centered", 1}, {"maximize", 1}}},
    {default_rprop, {{0}}},
    {default_rprop,
     {{"lr", 0.1},
      {"etaminus", 0.3},
      {"etaplus", 1.5},
      {"step_size_min", 1e-3},
      {"step_size_max", 0.2},
      {"maximize", 1}}},
    {default_asgd, {{0}}},
    {default_asgd, {{"lr", 0.1}, {"lambd", 0.05}, {"alpha", 0.5}, {"t0", 2}, {"weight_decay", 0.1}, {"maximize", 1}}},
    {default_adafactor, {{0}}},
    {default_adafactor,
     {{"lr", 0.3},
      {"beta2_decay", -0.5},
      {"eps1", 0.1},
      {"eps2", 0.9},
      {"d", 1.05},
      {"weight_decay", 0.1},
      {"maximize", 1}}},
    {default_muon, {{"lr", 0.02}}},
    {default_signum, {{"momentum", 0.75}}},
};

static inline void apply_case(tn_optimizer *optimizer, int64_t group, int number) {
    const struct optimizer_case *chosen = &optimizer_cases[number];
    for (int i = 0; i < COUNT_OF(chosen->changes) && chosen->changes[i].name; i++)
        tn_optimizer_set_option(optimizer, group, chosen->changes[i].name, chosen->changes[i].value);
}

static inline tn_optimizer *optimizer_for_case(int number, tn_list *parameters) {
    tn_optimizer *optimizer = optimizer_cases[number].make(parameters);
    apply_case(optimizer, 0, number);
    return optimizer;
}

/* ---- A problem for them ---- */

/* Two matrices, so that every optimizer takes them. Each call gives the same values. */
static inline tn_list *two_matrices(void) {
    return TN_LIST(test_leaf(MATRIX(2, 3, 1, -2, 0.5, 0.25, 3)), test_leaf(MATRIX(3, 2, -1, 0.75, 2, 1.5)));
}

/* The gradients depend on the parameters, and on a number that stands for the batch. */
static inline void set_batch_gradients(tn_optimizer *optimizer, int batch) {
    tn_scope scope = tn_scope_begin();
    tn_list *parameters = tn_optimizer_parameters(optimizer);
    for (int64_t i = 0; i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i);
        tn_set_grad(parameter, tn_cos(tn_mul(tn_detach(parameter), tn_int(batch + 1))));
    }
    tn_scope_end(scope);
}

static inline void train_on_batches(tn_optimizer *optimizer, int first, int end) {
    for (int batch = first; batch < end; batch++) {
        set_batch_gradients(optimizer, batch);
        EXPECT_OK(tn_optimizer_step(optimizer));
    }
}

/* A copy of the state dict and the parameters, on the CPU. */
static inline tn_list *optimizer_snapshot(tn_optimizer *optimizer) {
    tn_list *all = tn_optimizer_state_dict(optimizer);
    tn_list_extend(all, tn_optimizer_parameters(optimizer));
    for (int64_t i = 0; i < tn_list_size(all); i++)
        tn_list_set(all, i, tn_clone(tn_to_device(tn_detach(tn_list_get(all, i)), tn_cpu())));
    return all;
}

static inline void expect_snapshot(tn_optimizer *optimizer, tn_list *expected) {
    tn_list *actual = optimizer_snapshot(optimizer);
    EXPECT(tn_list_size(actual) > 0 && tn_list_size(actual) == tn_list_size(expected));
    for (int64_t i = 0; i < tn_list_size(actual); i++) {
        const char *name = tn_list_name(actual, i);
        tn_tensor *wanted = name ? tn_list_find(expected, name) : tn_list_get(expected, i);
        const char *problem = test_compare(tn_list_get(actual, i), wanted, 0);
        if (problem)
            ck_abort_msg("%s: %s", name ? name : "a parameter", problem);
    }
}

#endif
