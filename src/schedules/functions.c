/* Schedules from the user's own function. */
#include "schedules/scheduler.h"

#include <tensor/scope.h>

double callback_value(const struct callback *callback, int64_t first, int64_t second) {
    tn_scope scope = tn_scope_begin();
    double value = callback->function(first, second, callback->data);
    tn_scope_end(scope);
    return value;
}

static void lambda_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    rates->lr = point->values->base_lr * callback_value(&scheduler->callback, point->step, point->group);
}

static void multiplicative_rule(const struct scheduler *scheduler, const struct point *point, struct rates *rates) {
    /* PyTorch does ask the function about step 0 at a milestone. */
    if (point->move != MOVE_START)
        rates->lr *= callback_value(&scheduler->callback, point->step, point->group);
}

static tn_scheduler *from_function(tn_optimizer *optimizer, const struct schedule_kind *kind,
                                   struct callback callback) {
    if (!callback.function)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `function` is NULL", kind->name);
    return scheduler_new(optimizer, &(struct recipe){kind, .callback = callback});
}

tn_scheduler *tn_lambda_lr(tn_optimizer *optimizer, tn_lr_function function, void *data, tn_destructor destroy) {
    static const struct schedule_kind kind = {"lambda_lr", .rule = lambda_rule};
    return from_function(optimizer, &kind, (struct callback){function, data, destroy});
}

tn_scheduler *tn_multiplicative_lr(tn_optimizer *optimizer, tn_lr_function function, void *data,
                                   tn_destructor destroy) {
    static const struct schedule_kind kind = {"multiplicative_lr", .takes_over_present_rate = true,
                                              .rule = multiplicative_rule};
    return from_function(optimizer, &kind, (struct callback){function, data, destroy});
}
