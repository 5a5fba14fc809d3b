/* What all optimizers share: groups of parameters and their learning rates. */
#include "optim/optimizer.h"
#include "core/heap.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void check_not_negative(double value, const char *name, const char *caller) {
    if (!isfinite(value) || value < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` must be finite and not negative, but is %g", caller, name, value);
}

void check_below_one(double value, const char *name, const char *caller) {
    if (!(value >= 0 && value < 1))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` must be in [0, 1), but is %g", caller, name, value);
}

/* ---- Making and freeing ---- */

static void group_free(struct group *group) {
    for (int64_t i = 0; i < group->parameter_count; i++) {
        object_release(group->parameters[i].tensor);
        for (int slot = 0; slot < STATE_SLOTS; slot++)
            object_release(group->parameters[i].state[slot]);
    }
    for (int64_t i = 0; i < group->rate_count; i++)
        object_release(group->rates[i].tensor);
    free(group->parameters);
    free(group->rates);
    free(group->batches);
    free(group->options);
}

static void optimizer_destroy(struct object *object) {
    struct optimizer *optimizer = (struct optimizer *)object;
    for (int64_t i = 0; i < optimizer->group_count; i++)
        group_free(&optimizer->groups[i]);
    free(optimizer->groups);
    free(optimizer);
}

tn_optimizer *optimizer_begin(const struct method *method) {
    const tn_op *op = pending_error() ? NULL : tn_op_find(method->op_name);
    struct optimizer *optimizer = op ? heap_alloc(sizeof *optimizer) : NULL;
    if (!optimizer)
        return NULL;
    *optimizer = (struct optimizer){.method = method, .op = op};
    object_init(&optimizer->object, KIND_OPTIMIZER, optimizer_destroy);
    return handle_new(optimizer);
}

tn_optimizer *optimizer_finish(tn_optimizer *optimizer) {
    if (!pending_error())
        return optimizer;
    tn_free(optimizer);
    return NULL;
}

/* ---- Adding a group ---- */

static void take_parameters(struct group *group, tn_list *list, const char *caller) {
    tn_scope scope = tn_scope_begin();
    for (int64_t i = 0; i < tn_list_size(list) && !pending_error(); i++) {
        tn_tensor *tensor = tn_list_get(list, i);
        if (!tensor)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: parameter %" PRId64 " is NULL", caller, i);
        else if (!tn_is_leaf(tensor))
            tn_error_set(TN_ERROR_AUTOGRAD, "%s: parameter %" PRId64 " is the result of %s, and not a leaf", caller, i,
                         tn_grad_fn_name(tensor));
        else
            group->parameters[group->parameter_count++].tensor = object_retain(handle_get(tensor, KIND_TENSOR, caller));
    }
    tn_scope_end(scope);
}

static int compare_addresses(const void *a, const void *b) {
    uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
    return (first > second) - (first < second);
}

static void check_distinct(const struct group *groups, int64_t group_count, const char *caller) {
    size_t count = 0;
    for (int64_t g = 0; g < group_count; g++)
        count += (size_t)groups[g].parameter_count;
    uintptr_t *addresses = heap_zeroed(count, sizeof *addresses), *next = addresses;
    if (!addresses)
        return;
    for (int64_t g = 0; g < group_count; g++)
        for (int64_t i = 0; i < groups[g].parameter_count; i++)
            *next++ = (uintptr_t)groups[g].parameters[i].tensor;
    qsort(addresses, count, sizeof *addresses, compare_addresses);
    for (size_t i = 1; i < count; i++)
        if (addresses[i] == addresses[i - 1])
            tn_error_set(TN_ERROR_ARGUMENT, "%s: a parameter is given twice", caller);
    free(addresses);
}

static void group_init(struct group *group, const struct method *method, tn_list *parameters,
                       const struct group_settings *settings) {
    *group = (struct group){.lr = settings->lr, .initial_lr = NAN};
    memcpy(group->state, settings->state, sizeof group->state);
    group->options = heap_alloc(method->options_size);
    group->parameters = heap_zeroed((size_t)tn_list_size(parameters), sizeof *group->parameters);
    if (!group->options || !group->parameters)
        return;
    memcpy(group->options, settings->options, method->options_size);
    take_parameters(group, parameters, method->name);
}

tn_status optimizer_add_group(tn_optimizer *handle, const struct method *method, tn_list *parameters,
                              const struct group_settings *settings) {
    const char *caller = method->name;
    check_not_negative(settings->lr, "lr", caller);
    struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, caller);
    if (!optimizer || !handle_use(parameters, KIND_LIST, caller))
        return pending_error();
    if (optimizer->method != method)
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: cannot add a group to an optimizer made by tn_%s", caller,
                            optimizer->method->name);
    int64_t index = optimizer->group_count;
    if (index == 0 && tn_list_size(parameters) == 0)
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: the list of parameters is empty", caller);
    struct group *groups = heap_reserve(optimizer->groups, &optimizer->group_capacity, index + 1, sizeof *groups);
    if (!groups)
        return pending_error();
    optimizer->groups = groups;
    group_init(&groups[index], method, parameters, settings);
    if (!pending_error())
        check_distinct(groups, index + 1, caller);
    if (pending_error())
        group_free(&groups[index]);
    else
        optimizer->group_count++;
    return pending_error();
}

/* ---- Gradients and rates ---- */

tn_status tn_optimizer_zero_grad(tn_optimizer *handle) {
    struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, "optimizer_zero_grad");
    for (int64_t g = 0; optimizer && g < optimizer->group_count; g++) {
        const struct group *group = &optimizer->groups[g];
        for (int64_t i = 0; i < group->parameter_count; i++) {
            tn_tensor *tensor = handle_share(group->parameters[i].tensor);
            tn_set_grad(tensor, NULL);
            tn_free(tensor);
        }
    }
    return pending_error();
}

int64_t tn_optimizer_group_count(tn_optimizer *handle) {
    struct optimizer *optimizer = handle_get(handle, KIND_OPTIMIZER, "optimizer_group_count");
    return optimizer ? optimizer->group_count : -1;
}

static struct group *group_at(tn_optimizer *handle, int64_t index, const char *caller) {
    struct optimizer *optimizer = handle_get(handle, KIND_OPTIMIZER, caller);
    if (!optimizer)
        return NULL;
    if (index >= 0 && index < optimizer->group_count)
        return &optimizer->groups[index];
    tn_error_set(TN_ERROR_INDEX, "%s: group %" PRId64 " is out of range for an optimizer with %" PRId64, caller, index,
                 optimizer->group_count);
    return NULL;
}

double tn_optimizer_get_lr(tn_optimizer *optimizer, int64_t index) {
    struct group *group = group_at(optimizer, index, "optimizer_get_lr");
    return group ? group->lr : NAN;
}

void group_set_lr(struct group *group, double lr, const char *caller) {
    check_not_negative(lr, "lr", caller);
    if (tn_is_capturing())
        tn_error_set(TN_ERROR_STATE, "%s: a CUDA graph would replay this one rate; set it between replays", caller);
    if (pending_error() || lr == group->lr)
        return;
    tn_scope scope = tn_scope_begin();
    for (int64_t i = 0; i < group->rate_count; i++)
        tn_fill_(handle_share(group->rates[i].tensor), tn_float(lr));
    tn_scope_end(scope);
    if (!pending_error())
        group->lr = lr;
}

tn_status tn_optimizer_set_lr(tn_optimizer *optimizer, int64_t index, double lr) {
    struct group *group = group_at(optimizer, index, "optimizer_set_lr");
    if (group)
        group_set_lr(group, lr, "optimizer_set_lr");
    return pending_error();
}
