/* A group's options: checking them, their copies on devices, and getting and setting them by name. */
#include "core/error.h"
#include "core/heap.h"
#include "optim/optimizer.h"

#include <math.h>
#include <string.h>

const struct range any_finite = {-DBL_MAX, DBL_MAX, "finite", false};
const struct range not_negative = {0, DBL_MAX, "finite and not negative", false};
const struct range below_one = {0, 1 - DBL_EPSILON / 2, "in [0, 1)", false};
const struct range zero_or_one = {0, 1, "0 or 1", false};
const struct range zero_or_more = {0, INFINITY, "0 or more", false};
const struct range not_nan = {-INFINITY, INFINITY, "a number", false};
const struct range nan_or_not_negative = {0, DBL_MAX, "NaN, or finite and not negative", true};

/* ---- Members of a struct ---- */

int64_t option_index(const struct option_table *table, const char *name) {
    for (int64_t i = 0; i < table->count; i++)
        if (strcmp(table->at[i].name, name) == 0)
            return i;
    return -1;
}

double option_get(const struct option *option, const void *options) {
    const void *member = (const char *)options + option->offset;
    switch (option->type) {
    case OPTION_DOUBLE:
        return *(const double *)member;
    case OPTION_INT64:
        return (double)*(const int64_t *)member;
    case OPTION_ENUM:
        return *(const int32_t *)member;
    default:
        return *(const uint8_t *)member;
    }
}

bool range_check(const struct range *range, const char *name, double value, const char *caller) {
    if (isnan(value) ? range->takes_nan : value >= range->least && value <= range->greatest)
        return true;
    tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` must be %s, but is %g", caller, name, range->text, value);
    return false;
}

bool option_set(const struct option *option, void *options, double value, const char *caller) {
    if (!range_check(option->range, option->name, value, caller))
        return false;
    void *member = (char *)options + option->offset;
    if (option->type == OPTION_DOUBLE)
        *(double *)member = value;
    else if (value != floor(value))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` must be a whole number, but is %g", caller, option->name, value);
    else if (option->type == OPTION_INT64)
        *(int64_t *)member = (int64_t)value;
    else if (option->type == OPTION_ENUM)
        *(int32_t *)member = (int32_t)value;
    else
        *(bool *)member = value != 0;
    return !pending_error();
}

/* ---- A method's options ---- */

void *options_copy(const struct method *method, const void *options) {
    void *copy = pending_error() ? NULL : heap_alloc(method->options.size);
    return copy ? memcpy(copy, options, method->options.size) : NULL;
}

bool options_check(const struct method *method, const void *options, const char *caller) {
    for (int64_t i = 0; i < method->options.count; i++) {
        const struct option *option = &method->options.at[i];
        range_check(option->range, option->name, option_get(option, options), caller);
    }
    if (method->check_options)
        method->check_options(options, caller);
    return !pending_error();
}

/* ---- Copies on devices ---- */

/* A literal is an argument of the kernel, so the host does not wait as it would for a tensor, and allocates nothing. */
static void publish(const struct method *method, const struct group *group, tn_list *named, int64_t option) {
    tn_tensor *element = tn_list_get(named, option);
    double value = option_get(&method->options.at[option], group->options);
    tn_call_into(tn_op_find("copy"), TN_ARGS(tn_value_tensor(element), tn_value_float(value)), &element, 1);
}

void group_publish(const struct method *method, const struct group *group, int64_t option) {
    for (int64_t i = 0; i < group->copy_count; i++) {
        tn_scope scope = tn_scope_begin();
        publish(method, group, handle_share(group->copies[i].named), option);
        tn_scope_end(scope);
    }
}

const struct device_options *group_options_on(const struct method *method, struct group *group, tn_device device) {
    for (int64_t i = 0; i < group->copy_count; i++)
        if (tn_device_equal(group->copies[i].device, device))
            return &group->copies[i];
    struct device_options *copies =
        may_set_up_state() ? heap_reserve(group->copies, &group->copy_capacity, group->copy_count + 1, sizeof *copies)
                           : NULL;
    if (!copies)
        return NULL;
    group->copies = copies;
    tn_tensor *vector = tn_empty(TN_DIMS(method->options.count), TN_FLOAT64, device);
    tn_list *named = tn_list_new();
    for (int64_t i = 0; i < method->options.count; i++) {
        tn_list_append_named(named, method->options.at[i].name, tn_select(vector, 0, i));
        publish(method, group, named, i);
    }
    if (pending_error())
        return NULL;
    copies[group->copy_count] = (struct device_options){.device = device,
                                                        .vector = object_retain(handle_get(vector, KIND_TENSOR, "")),
                                                        .named = object_retain(handle_get(named, KIND_LIST, ""))};
    return &copies[group->copy_count++];
}

/* ---- By name ---- */

struct found {
    const struct method *method;
    struct group *group; /* NULL on failure */
    int64_t index;       /* in the table, or -1 */
};

static struct found look_up(tn_optimizer *handle, int64_t group, const char *name, const char *caller) {
    struct optimizer *optimizer = handle_get(handle, KIND_OPTIMIZER, caller);
    if (!optimizer || !require_pointer(name, caller, "name"))
        return (struct found){0};
    return (struct found){optimizer->method, optimizer_group(optimizer, group, caller),
                          option_index(&optimizer->method->options, name)};
}

/* The same, but a name that is neither in the table nor INITIAL_LR is a failure. */
static struct found find(tn_optimizer *handle, int64_t group, const char *name, const char *caller) {
    struct found found = look_up(handle, group, name, caller);
    if (!found.group || found.index >= 0 || strcmp(name, INITIAL_LR) == 0)
        return found;
    tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s has no option \"%s\"", caller, found.method->name, name);
    return (struct found){0};
}

static double get_option(tn_optimizer *handle, int64_t group, const char *name, const char *caller) {
    struct found found = find(handle, group, name, caller);
    if (!found.group)
        return NAN;
    return found.index < 0 ? found.group->initial_lr
                           : option_get(&found.method->options.at[found.index], found.group->options);
}

static void change_option(struct found found, double value, const char *caller) {
    const struct option *option = &found.method->options.at[found.index];
    void *options = found.group->options;
    double before = option_get(option, options);
    if (value == before || !option_set(option, options, value, caller))
        return;
    if (found.method->check_options)
        found.method->check_options(options, caller);
    group_publish(found.method, found.group, found.index);
    if (pending_error())
        option_set(option, options, before, caller);
}

static tn_status set_option(tn_optimizer *handle, int64_t group, const char *name, double value, const char *caller) {
    struct found found = find(handle, group, name, caller);
    if (tn_cuda_graph_is_capturing())
        tn_error_set(TN_ERROR_STATE, "%s: a CUDA graph would replay this one value; set it between replays", caller);
    if (!found.group || pending_error())
        return pending_error();
    if (found.index >= 0)
        change_option(found, value, caller);
    else if (range_check(&nan_or_not_negative, INITIAL_LR, value, caller))
        found.group->initial_lr = value;
    return pending_error();
}

bool tn_optimizer_has_option(tn_optimizer *optimizer, int64_t group, const char *name) {
    struct found found = look_up(optimizer, group, name, "optimizer_has_option");
    return found.group && (found.index >= 0 || (strcmp(name, INITIAL_LR) == 0 && !isnan(found.group->initial_lr)));
}

double tn_optimizer_get_option(tn_optimizer *optimizer, int64_t group, const char *name) {
    return get_option(optimizer, group, name, "optimizer_get_option");
}

tn_status tn_optimizer_set_option(tn_optimizer *optimizer, int64_t group, const char *name, double value) {
    return set_option(optimizer, group, name, value, "optimizer_set_option");
}

double tn_optimizer_get_lr(tn_optimizer *optimizer, int64_t group) {
    return get_option(optimizer, group, "lr", "optimizer_get_lr");
}

tn_status tn_optimizer_set_lr(tn_optimizer *optimizer, int64_t group, double lr) {
    return set_option(optimizer, group, "lr", lr, "optimizer_set_lr");
}
