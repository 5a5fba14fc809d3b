/* What every back end knows of `_optimizer_step_`: its rules, its arguments, and the numbers that it keeps for each
   parameter. optimizer.inc has the formulas for the elements. */
#ifndef KERNELS_MATH_OPTIMIZER_H
#define KERNELS_MATH_OPTIMIZER_H

#include "math/formula.h"

#include <string.h>

/* RULE(name, the states that it always needs, the most that it uses, whether it needs step counts, its scalars) */
#define OPTIMIZER_RULES(RULE)                                                                                          \
    RULE(sgd, 0, 1, false, 0)                                                                                          \
    RULE(adam, 2, 3, true, 0)                                                                                          \
    RULE(adamw, 2, 3, true, 0)                                                                                         \
    RULE(adamax, 2, 2, true, 0)                                                                                        \
    RULE(nadam, 2, 2, true, 1)                                                                                         \
    RULE(radam, 2, 2, true, 0)                                                                                         \
    RULE(adagrad, 1, 1, true, 0)                                                                                       \
    RULE(adadelta, 2, 2, false, 0)                                                                                     \
    RULE(rmsprop, 1, 3, false, 0)                                                                                      \
    RULE(rprop, 2, 2, true, 0)                                                                                         \
    RULE(asgd, 1, 1, true, 2)

#define ENUMERATOR(name, ...) RULE_##name,
typedef enum optimizer_rule { OPTIMIZER_RULES(ENUMERATOR) OPTIMIZER_RULE_COUNT } optimizer_rule;
#undef ENUMERATOR

enum { OPTIMIZER_STATES = 3, OPTIMIZER_SCALARS = 2 };

/* The op's arguments. The first OPTIMIZER_ARRAYS are lists with an element for each one of a parameter. */
enum {
    OPTIMIZER_PARAMETERS,
    OPTIMIZER_GRADS,
    OPTIMIZER_FIRST_STATE,
    OPTIMIZER_ARRAYS = OPTIMIZER_FIRST_STATE + OPTIMIZER_STATES,
    OPTIMIZER_STEPS = OPTIMIZER_ARRAYS,
    OPTIMIZER_FIRST_SCALAR,
    OPTIMIZER_NAME = OPTIMIZER_FIRST_SCALAR + OPTIMIZER_SCALARS,
    OPTIMIZER_OPTIONS,
    OPTIMIZER_SKIP
};

/* ---- The array of options, as each rule reads it. The order is that of <tensor/optim.h>. ---- */

typedef struct {
    double lr, momentum, dampening, weight_decay, nesterov, maximize;
} sgd_options;

typedef struct {
    double lr, beta1, beta2, eps, weight_decay, amsgrad, maximize;
} adamw_options;

typedef struct {
    adamw_options shared;
    double decoupled;
} adam_options;

typedef struct {
    double lr, beta1, beta2, eps, weight_decay, maximize;
} adamax_options;

typedef struct {
    double lr, beta1, beta2, eps, weight_decay, momentum_decay, decoupled, maximize;
} nadam_options;

typedef struct {
    double lr, beta1, beta2, eps, weight_decay, decoupled, maximize;
} radam_options;

typedef struct {
    double lr, lr_decay, weight_decay, initial_sum, eps, maximize;
} adagrad_options;

typedef struct {
    double lr, rho, eps, weight_decay, maximize;
} adadelta_options;

typedef struct {
    double lr, alpha, eps, weight_decay, momentum, centered, maximize;
} rmsprop_options;

typedef struct {
    double lr, etaminus, etaplus, least, greatest, maximize;
} rprop_options;

typedef struct {
    double lr, lambd, alpha, t0, weight_decay, maximize;
} asgd_options;

/* ---- A parameter's own numbers ---- */

/* Where they lie. NULL stands for one that the call lacks. */
typedef struct optimizer_progress {
    int64_t *step;
    double *scalars[OPTIMIZER_SCALARS];
} optimizer_progress;

/* What the constants of one parameter's update are made from. All state starts as zeros: a rule that wants other
   first values supplies them in step 1, so that skipped steps leave no trace. */
typedef struct optimizer_turn {
    const void *options;
    int64_t step; /* 1 for the first update, and 0 if steps are not counted */
    double scalars[OPTIMIZER_SCALARS];
} optimizer_turn;

FORMULA optimizer_turn optimizer_turn_of(const void *options, optimizer_progress progress) {
    optimizer_turn turn = {options, progress.step ? (int64_t)((uint64_t)*progress.step + 1) : 0, {0}};
    for (int i = 0; i < OPTIMIZER_SCALARS; i++)
        turn.scalars[i] = progress.scalars[i] ? *progress.scalars[i] : 0;
    return turn;
}

FORMULA double nadam_momentum(const nadam_options *options, double step) {
    return options->beta1 * (1 - 0.5 * pow(0.96, step * options->momentum_decay));
}

/* The product of the momenta of all steps up to this one. */
FORMULA double nadam_momentum_product(const optimizer_turn *turn) {
    double momentum = nadam_momentum((const nadam_options *)turn->options, (double)turn->step);
    return turn->step == 1 ? momentum : turn->scalars[0] * momentum;
}

/* Stores the numbers for the next step. */
FORMULA void optimizer_advance(optimizer_rule rule, const optimizer_turn *turn, optimizer_progress progress) {
    if (progress.step)
        *progress.step = turn->step;
    if (rule == RULE_nadam)
        *progress.scalars[0] = nadam_momentum_product(turn);
    if (rule == RULE_asgd) {
        const asgd_options *options = (const asgd_options *)turn->options;
        *progress.scalars[0] = options->lr / pow(1 + options->lambd * options->lr * (double)turn->step, options->alpha);
        *progress.scalars[1] = 1 / fmax(1.0, (double)turn->step - options->t0);
    }
}

/* ---- Reading a call, on the host ---- */

static inline bool optimizer_has_list(const tn_kernel_call *call, int arg) {
    return call->args[arg].list->count > 0;
}

static inline bool optimizer_has_lists(const tn_kernel_call *call, int first, int count) {
    for (int i = 0; i < count; i++)
        if (!optimizer_has_list(call, first + i))
            return false;
    return true;
}

/* The rule of a call that has parameters; or OPTIMIZER_RULE_COUNT, with an error, if the arguments do not suit it. */
static inline optimizer_rule optimizer_rule_of(const tn_kernel_call *call) {
#define NEEDS(name, states, most, steps, scalars)                                                                      \
    {#name, sizeof(name##_options) / sizeof(double), states, steps, scalars},
    static const struct {
        const char *name;
        int options, states, steps, scalars;
    } needs[] = {OPTIMIZER_RULES(NEEDS)};
#undef NEEDS
    const char *name = call->args[OPTIMIZER_NAME].string;
    for (int rule = 0; rule < OPTIMIZER_RULE_COUNT; rule++) {
        if (strcmp(needs[rule].name, name) != 0)
            continue;
        if (call->args[OPTIMIZER_OPTIONS].array->numel == needs[rule].options &&
            optimizer_has_lists(call, OPTIMIZER_FIRST_STATE, needs[rule].states) &&
            optimizer_has_lists(call, OPTIMIZER_STEPS, needs[rule].steps + needs[rule].scalars))
            return (optimizer_rule)rule;
        tn_kernel_fail(call, TN_ERROR_ARGUMENT, "%s takes %d options, and lists: %d of states, %d of numbers", name,
                       needs[rule].options, needs[rule].states, needs[rule].steps + needs[rule].scalars);
        return OPTIMIZER_RULE_COUNT;
    }
    tn_kernel_fail(call, TN_ERROR_ARGUMENT, "no rule is named \"%s\"", name);
    return OPTIMIZER_RULE_COUNT;
}

/* A parameter's item in one of the lists, or NULL if that is empty. */
static inline void *optimizer_item(const tn_kernel_call *call, int arg, int64_t parameter) {
    return optimizer_has_list(call, arg) ? call->args[arg].list->at[parameter].data : NULL;
}

static inline optimizer_progress optimizer_progress_of(const tn_kernel_call *call, int64_t parameter) {
    optimizer_progress progress = {(int64_t *)optimizer_item(call, OPTIMIZER_STEPS, parameter), {NULL}};
    for (int i = 0; i < OPTIMIZER_SCALARS; i++)
        progress.scalars[i] = (double *)optimizer_item(call, OPTIMIZER_FIRST_SCALAR + i, parameter);
    return progress;
}

static inline const bool *optimizer_skip(const tn_kernel_call *call) {
    const tn_array *skip = call->args[OPTIMIZER_SKIP].array;
    return skip ? (const bool *)skip->data : NULL;
}

#endif
