/* Optimizers that update only some of their parameters, and leave the rest to others. */
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"
#include "optim/optimizer.h"

bool partition_owns(struct optimizer *optimizer, int64_t index) {
    if (!optimizer->partition.owns)
        return true;
    tn_scope scope = tn_scope_begin();
    bool owns =
        !pending_error() && optimizer->partition.owns(handle_share(optimizer), index, optimizer->partition_data);
    tn_scope_end(scope);
    return owns;
}

void partition_before_step(struct optimizer *optimizer, tn_tensor *skip) {
    if (!optimizer->partition.before_step || pending_error())
        return;
    tn_scope scope = tn_scope_begin();
    optimizer->partition.before_step(handle_share(optimizer), skip, optimizer->partition_data);
    tn_scope_end(scope);
}

void partition_after_step(struct optimizer *optimizer) {
    if (!optimizer->partition.after_step)
        return;
    tn_scope scope = tn_scope_begin();
    optimizer->partition.after_step(handle_share(optimizer), optimizer->partition_data);
    tn_scope_end(scope);
}

static bool read_partition(tn_optimizer_partition *partition, const tn_optimizer_partition *given, const char *caller) {
    if (require_pointer(given, caller, "partition") && options_read(partition, sizeof *partition, given, caller) &&
        !partition->owns)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `owns` is NULL", caller);
    return !pending_error();
}

static void drop_state_of_others(struct optimizer *optimizer) {
    for (int64_t i = 0; i < optimizer->parameter_count; i++) {
        if (!partition_owns(optimizer, i) && !pending_error()) {
            object_release(optimizer->parameters[i].state);
            optimizer->parameters[i].state = NULL;
        }
    }
}

tn_status tn_optimizer_set_partition(tn_optimizer *handle, const tn_optimizer_partition *given, void *data,
                                     tn_destructor destroy) {
    const char *caller = "optimizer_set_partition";
    tn_optimizer_partition partition = {0};
    tn_scope scope;
    struct optimizer *optimizer =
        read_partition(&partition, given, caller) ? optimizer_enter(handle, &scope, caller) : NULL;
    if (optimizer && optimizer->partition.owns)
        tn_error_set(TN_ERROR_STATE, "%s: the optimizer is partitioned already", caller);
    else if (optimizer && optimizer->method->minimize)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: %s keeps one state for all its parameters, which cannot be divided",
                     caller, optimizer->method->name);
    if (optimizer && !pending_error()) {
        optimizer->partition = partition;
        optimizer->partition_data = data;
        optimizer->destroy_partition = destroy;
        drop_state_of_others(optimizer);
    } else {
        destroy_data(data, destroy);
    }
    if (optimizer)
        optimizer_leave(optimizer, scope, NULL);
    return pending_error();
}

void *tn_optimizer_partition_data(tn_optimizer *handle, const tn_optimizer_partition *given) {
    const char *caller = "optimizer_partition_data";
    const struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, caller);
    tn_optimizer_partition partition = {0};
    if (!optimizer || !read_partition(&partition, given, caller))
        return NULL;
    return optimizer->partition.owns == partition.owns ? optimizer->partition_data : NULL;
}
