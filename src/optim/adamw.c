/* Adam with decoupled weight decay. */
#include "core/options.h"
#include "optim/optimizer.h"

enum { MEAN, SQUARE, LARGEST_SQUARE, STEP_COUNT };

static const tn_adamw_options defaults = {
    .size = sizeof defaults, .lr = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8, .weight_decay = 0.01};

static void update(const tn_op *op, const struct batch *batch, const void *data) {
    const tn_adamw_options *options = data;
    tn_call(op,
            TN_ARGS(tn_value_list(batch->parameters), tn_value_list(batch->grads), tn_value_list(batch->state[MEAN]),
                    tn_value_list(batch->state[SQUARE]), tn_value_list(batch->state[LARGEST_SQUARE]),
                    tn_value_list(batch->state[STEP_COUNT]), tn_value_tensor(batch->lr), tn_value_float(options->beta1),
                    tn_value_float(options->beta2), tn_value_float(options->eps), tn_value_float(options->weight_decay),
                    tn_value_bool(options->amsgrad), tn_value_bool(options->maximize)),
            NULL, 0);
}

static const struct method adamw = {"adamw", "_adamw_step_", sizeof defaults, update};

void tn_adamw_options_init(tn_adamw_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_status tn_adamw_add_group(tn_optimizer *optimizer, tn_list *parameters, const tn_adamw_options *given) {
    tn_adamw_options options = defaults;
    options_read(&options, sizeof options, given, adamw.name);
    check_below_one(options.beta1, "beta1", adamw.name);
    check_below_one(options.beta2, "beta2", adamw.name);
    check_not_negative(options.eps, "eps", adamw.name);
    check_not_negative(options.weight_decay, "weight_decay", adamw.name);
    struct group_settings settings = {.options = &options, .lr = options.lr};
    settings.state[MEAN] = settings.state[SQUARE] = STATE_PER_ELEMENT;
    settings.state[LARGEST_SQUARE] = options.amsgrad ? STATE_PER_ELEMENT : STATE_UNUSED;
    settings.state[STEP_COUNT] = STATE_COUNTER;
    return optimizer_add_group(optimizer, &adamw, parameters, &settings);
}

tn_optimizer *tn_adamw(tn_list *parameters, const tn_adamw_options *options) {
    tn_optimizer *optimizer = optimizer_begin(&adamw);
    tn_adamw_add_group(optimizer, parameters, options);
    return optimizer_finish(optimizer);
}
