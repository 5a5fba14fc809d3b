/* Stochastic gradient descent, with momentum. */
#include "core/options.h"
#include "optim/optimizer.h"

enum { VELOCITY };

static const tn_sgd_options defaults = {.size = sizeof defaults, .lr = 1e-3};

static void update(const tn_op *op, const struct batch *batch, const void *data) {
    const tn_sgd_options *options = data;
    tn_call(op,
            TN_ARGS(tn_value_list(batch->parameters), tn_value_list(batch->grads),
                    tn_value_list(batch->state[VELOCITY]), tn_value_tensor(batch->lr),
                    tn_value_float(options->momentum), tn_value_float(options->dampening),
                    tn_value_float(options->weight_decay), tn_value_bool(options->nesterov),
                    tn_value_bool(options->maximize), tn_value_bool(batch->first_update)),
            NULL, 0);
}

static const struct method sgd = {"sgd", "_sgd_step_", sizeof defaults, update};

void tn_sgd_options_init(tn_sgd_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_status tn_sgd_add_group(tn_optimizer *optimizer, tn_list *parameters, const tn_sgd_options *given) {
    tn_sgd_options options = defaults;
    options_read(&options, sizeof options, given, sgd.name);
    check_not_negative(options.momentum, "momentum", sgd.name);
    check_not_negative(options.dampening, "dampening", sgd.name);
    check_not_negative(options.weight_decay, "weight_decay", sgd.name);
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0))
        tn_error_set(TN_ERROR_ARGUMENT, "sgd: `nesterov` needs momentum, and no dampening");
    struct group_settings settings = {.options = &options, .lr = options.lr};
    settings.state[VELOCITY] = options.momentum != 0 ? STATE_PER_ELEMENT : STATE_UNUSED;
    return optimizer_add_group(optimizer, &sgd, parameters, &settings);
}

tn_optimizer *tn_sgd(tn_list *parameters, const tn_sgd_options *options) {
    tn_optimizer *optimizer = optimizer_begin(&sgd);
    tn_sgd_add_group(optimizer, parameters, options);
    return optimizer_finish(optimizer);
}
