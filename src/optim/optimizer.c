/* What all optimizers share: making and freeing one, and its groups of parameters. */
#include "optim/optimizer.h"
#include "core/heap.h"
#include "core/options.h"

#include <inttypes.h>
#include <math.h>

/* ---- Adding a group ---- */

static void check_parameter(const struct method *method, tn_tensor *tensor, int64_t index, const char *caller) {
    if (!tensor)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: parameter %" PRId64 " is NULL", caller, index);
    else if (!tn_is_leaf(tensor))
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: parameter %" PRId64 " is the result of %s, and not a leaf", caller, index,
                     tn_grad_fn_name(tensor));
    else if (method->real_only && tn_dtype_is_complex(tn_tensor_dtype(tensor)))
        tn_error_set(TN_ERROR_DTYPE, "%s: parameter %" PRId64 " is complex, and must be real", caller, index);
    else if (method->matrices_only && tn_dim(tensor) != 2)
        tn_error_set(TN_ERROR_SHAPE, "%s: parameter %" PRId64 " has the shape %s, and must be a matrix", caller, index,
                     tn_dims_text(tn_shape(tensor)).text);
}

static void take_parameters(struct optimizer *optimizer, tn_list *list, const char *caller) {
    int64_t count = tn_list_size(list);
    struct parameter *parameters = heap_reserve(optimizer->parameters, &optimizer->parameter_capacity,
                                                optimizer->parameter_count + count, sizeof *parameters);
    if (!parameters)
        return;
    optimizer->parameters = parameters;
    for (int64_t i = 0; i < count && !pending_error(); i++) {
        tn_tensor *tensor = tn_list_get(list, i);
        check_parameter(optimizer->method, tensor, i, caller);
        struct object *object = handle_use(tensor, KIND_TENSOR, caller);
        if (object)
            parameters[optimizer->parameter_count++] = (struct parameter){.tensor = object_retain(object)};
        tn_free(tensor);
    }
}

static void drop_parameters(struct optimizer *optimizer, int64_t kept) {
    for (; optimizer->parameter_count > kept; optimizer->parameter_count--) {
        object_release(optimizer->parameters[optimizer->parameter_count - 1].tensor);
        object_release(optimizer->parameters[optimizer->parameter_count - 1].state);
    }
}

static int compare_addresses(const void *a, const void *b) {
    uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
    return (first > second) - (first < second);
}

/* Only the parameters from `first` on are sorted, so that a group for each parameter is cheap. */
static void check_distinct(const struct optimizer *optimizer, int64_t first, const char *caller) {
    size_t count = (size_t)(optimizer->parameter_count - first);
    uintptr_t *added = pending_error() ? NULL : heap_zeroed(count, sizeof *added);
    if (!added)
        return;
    for (size_t i = 0; i < count; i++)
        added[i] = (uintptr_t)optimizer->parameters[(size_t)first + i].tensor;
    qsort(added, count, sizeof *added, compare_addresses);
    bool repeated = false;
    for (size_t i = 1; i < count; i++)
        repeated |= added[i] == added[i - 1];
    for (int64_t i = 0; i < first; i++) {
        uintptr_t address = (uintptr_t)optimizer->parameters[i].tensor;
        repeated |= bsearch(&address, added, count, sizeof *added, compare_addresses) != NULL;
    }
    if (repeated)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a parameter is given twice", caller);
    free(added);
}

static void add_group(struct optimizer *optimizer, tn_list *parameters, const char *caller) {
    int64_t index = optimizer->group_count, first = optimizer->parameter_count;
    if (!handle_use(parameters, KIND_LIST, caller))
        return;
    if (index == 0 && tn_list_size(parameters) == 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the list of parameters is empty", caller);
    if (index > 0 && optimizer->method->one_group)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s has only one group", caller, optimizer->method->name);
    struct group *groups = heap_reserve(optimizer->groups, &optimizer->group_capacity, index + 1, sizeof *groups);
    if (!groups)
        return;
    optimizer->groups = groups;
    take_parameters(optimizer, parameters, caller);
    check_distinct(optimizer, first, caller);
    void *options = options_copy(optimizer->method, optimizer->defaults);
    if (options)
        groups[optimizer->group_count++] =
            (struct group){.options = options, .initial_lr = NAN, .first = first, .end = optimizer->parameter_count};
    else
        drop_parameters(optimizer, first);
}

int64_t tn_optimizer_add_group(tn_optimizer *handle, tn_list *parameters) {
    tn_scope scope;
    struct optimizer *optimizer = optimizer_enter(handle, &scope, "optimizer_add_group");
    if (!optimizer)
        return -1;
    int64_t index = optimizer->group_count;
    add_group(optimizer, parameters, "optimizer_add_group");
    optimizer_leave(optimizer, scope, NULL);
    return pending_error() ? -1 : index;
}

/* ---- Making and freeing ---- */

static void group_free(struct group *group) {
    for (int64_t i = 0; i < group->copy_count; i++) {
        object_release(group->copies[i].vector);
        object_release(group->copies[i].named);
    }
    free(group->copies);
    free(group->options);
}

static void optimizer_destroy(struct object *object) {
    struct optimizer *optimizer = (struct optimizer *)object;
    for (int64_t i = 0; i < optimizer->group_count; i++)
        group_free(&optimizer->groups[i]);
    drop_parameters(optimizer, 0);
    destroy_data(optimizer->data, optimizer->destroy);
    destroy_data(optimizer->partition_data, optimizer->destroy_partition);
    free(optimizer->groups);
    free(optimizer->parameters);
    free(optimizer->defaults);
    free(optimizer);
}

tn_optimizer *optimizer_new_with(const struct method *method, tn_list *parameters, const void *options, void *data,
                                 tn_destructor destroy) {
    struct optimizer *optimizer = pending_error() ? NULL : heap_alloc(sizeof *optimizer);
    if (!optimizer) {
        destroy_data(data, destroy);
        return NULL;
    }
    *optimizer = (struct optimizer){.method = method, .data = data, .destroy = destroy};
    object_init(&optimizer->object, KIND_OPTIMIZER, optimizer_destroy);
    optimizer->defaults = options_copy(method, method->options.defaults);
    if (optimizer->defaults && options_read(optimizer->defaults, method->options.size, options, method->name) &&
        options_check(method, optimizer->defaults, method->name))
        add_group(optimizer, parameters, method->name);
    if (!pending_error())
        return handle_new(optimizer);
    object_release(optimizer);
    return NULL;
}

tn_optimizer *optimizer_new(const struct method *method, tn_list *parameters, const void *options) {
    return optimizer_new_with(method, parameters, options, NULL, NULL);
}

void optimizer_write_defaults(const struct method *method, void *options, size_t size) {
    options_write(options, size, method->options.defaults, method->options.size);
}

/* ---- Using one ---- */

struct optimizer *optimizer_enter(tn_optimizer *handle, tn_scope *scope, const char *caller) {
    struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, caller);
    if (optimizer && optimizer->busy)
        tn_error_set(TN_ERROR_STATE, "%s: cannot be called from this optimizer's own closure or callback", caller);
    if (!optimizer || pending_error())
        return NULL;
    optimizer->busy = true;
    *scope = tn_scope_begin();
    tn_no_grad();
    return object_retain(optimizer);
}

void *optimizer_leave(struct optimizer *optimizer, tn_scope scope, void *result) {
    result = tn_scope_end_with(scope, pending_error() ? NULL : result);
    optimizer->busy = false;
    object_release(optimizer);
    return result;
}

tn_status tn_optimizer_zero_grad(tn_optimizer *handle) {
    struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, "optimizer_zero_grad");
    for (int64_t i = 0; optimizer && i < optimizer->parameter_count; i++) {
        tn_tensor *tensor = handle_share(optimizer->parameters[i].tensor);
        tn_set_grad(tensor, NULL);
        tn_free(tensor);
    }
    return pending_error();
}

int64_t tn_optimizer_group_count(tn_optimizer *handle) {
    struct optimizer *optimizer = handle_get(handle, KIND_OPTIMIZER, "optimizer_group_count");
    return optimizer ? optimizer->group_count : -1;
}

struct group *optimizer_group(struct optimizer *optimizer, int64_t index, const char *caller) {
    if (index >= 0 && index < optimizer->group_count)
        return &optimizer->groups[index];
    tn_error_set(TN_ERROR_INDEX, "%s: group %" PRId64 " is out of range for an optimizer with %" PRId64, caller, index,
                 optimizer->group_count);
    return NULL;
}

tn_list *optimizer_parameters(const struct optimizer *optimizer, int64_t first, int64_t end) {
    tn_scope scope = tn_scope_begin();
    tn_list *list = tn_list_new();
    for (int64_t i = first; i < end; i++)
        tn_list_append(list, handle_share(optimizer->parameters[i].tensor));
    return tn_scope_end_with(scope, pending_error() ? NULL : list);
}

tn_list *tn_optimizer_parameters(tn_optimizer *handle) {
    struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, "optimizer_parameters");
    return optimizer ? optimizer_parameters(optimizer, 0, optimizer->parameter_count) : NULL;
}

tn_list *tn_optimizer_group_parameters(tn_optimizer *handle, int64_t index) {
    const char *caller = "optimizer_group_parameters";
    struct optimizer *optimizer = handle_use(handle, KIND_OPTIMIZER, caller);
    const struct group *group = optimizer ? optimizer_group(optimizer, index, caller) : NULL;
    return group ? optimizer_parameters(optimizer, group->first, group->end) : NULL;
}
