/* Running averages of a model's weights. */
#include "core/handle.h"
#include "core/heap.h"
#include "core/options.h"
#include "nn/changes.h"
#include "nn/state.h"
#include "schedules/fields.h"

#include <math.h>
#include <tensor/autograd.h>
#include <tensor/averaging.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/device.h>
#include <tensor/list.h>
#include <tensor/pointwise.h>
#include <tensor/scope.h>

struct rule {
    double decay; /* NaN for equal weights */
    tn_average_function function;
    void *data;
    tn_destructor destroy;
};

struct average {
    struct object object;
    struct object *module;
    struct rule rule;
    bool use_buffers;
    int64_t count;
};

/* ---- Making and freeing ---- */

static const tn_average_options defaults = {.size = sizeof defaults, .clone = true};

void tn_average_options_init(tn_average_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static void average_destroy(struct object *object) {
    struct average *average = (struct average *)object;
    destroy_data(average->rule.data, average->rule.destroy);
    object_release(average->module);
    free(average);
}

static tn_average *average_new(tn_module *model, struct rule rule, const tn_average_options *given,
                               const char *caller) {
    tn_average_options options = defaults;
    options_read(&options, sizeof options, given, caller);
    tn_module *copy = handle_use(model, KIND_MODULE, caller) && options.clone ? tn_module_clone(model) : NULL;
    struct object *module = handle_use(copy ? copy : model, KIND_MODULE, caller);
    struct average *average = module ? heap_alloc(sizeof *average) : NULL;
    if (average) {
        *average = (struct average){.module = object_retain(module), .rule = rule, .use_buffers = options.use_buffers};
        object_init(&average->object, KIND_AVERAGE, average_destroy);
    } else {
        destroy_data(rule.data, rule.destroy);
    }
    tn_free(copy);
    return handle_new(average);
}

tn_average *tn_swa_model(tn_module *model, const tn_average_options *options) {
    return average_new(model, (struct rule){.decay = NAN}, options, "swa_model");
}

tn_average *tn_ema_model(tn_module *model, double decay, const tn_average_options *options) {
    check_value(&decay, RANGE_FRACTION, "", "decay", "ema_model");
    return average_new(model, (struct rule){.decay = decay}, options, "ema_model");
}

tn_average *tn_averaged_model(tn_module *model, tn_average_function function, void *data, tn_destructor destroy,
                              const tn_average_options *options) {
    if (!function)
        tn_error_set(TN_ERROR_ARGUMENT, "averaged_model: `function` is NULL");
    return average_new(model, (struct rule){NAN, function, data, destroy}, options, "averaged_model");
}

tn_module *tn_average_module(tn_average *handle) {
    struct average *average = handle_get(handle, KIND_AVERAGE, "average_module");
    return average ? handle_share(average->module) : NULL;
}

int64_t tn_average_update_count(tn_average *handle) {
    struct average *average = handle_get(handle, KIND_AVERAGE, "average_update_count");
    return average ? average->count : -1;
}

/* ---- Updating ---- */

static const char updating[] = "average_update_parameters";

/* What an update writes: blends of pairs by one weight, and copies. */
struct update {
    const struct average *average;
    tn_tensor *weight;
    tn_list *blended, *incoming;
    struct changes copies;
};

static void plan_blend(struct update *update, tn_tensor *averaged, tn_tensor *current) {
    const struct rule *rule = &update->average->rule;
    tn_dtype dtype = tn_tensor_dtype(averaged);
    current = tn_to(current, tn_tensor_device(averaged), dtype, false, TN_PRESERVE_FORMAT);
    if (pending_error())
        return;
    if (rule->function) {
        tn_tensor *next = rule->function(averaged, current, update->average->count, rule->data);
        if (!next)
            tn_error_set(TN_ERROR_USER, "%s: the function returned NULL", updating);
        tn_copy_(averaged, next);
    } else if (tn_dtype_is_floating_point(dtype) || tn_dtype_is_complex(dtype)) {
        tn_list_append(update->blended, averaged);
        tn_list_append(update->incoming, current);
    } else {
        changes_copy(&update->copies, averaged,
                     tn_lerp(tn_to_dtype(averaged, TN_FLOAT64), tn_to_dtype(current, TN_FLOAT64), update->weight));
    }
}

static void plan_update(struct update *update, tn_list *ours, tn_list *theirs, bool copy) {
    for (int64_t i = 0; i < tn_list_size(ours) && !pending_error(); i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *averaged = tn_list_get(ours, i), *current = tn_list_find(theirs, tn_list_name(ours, i));
        if (copy)
            changes_copy(&update->copies, averaged, tn_to_device(current, tn_tensor_device(averaged)));
        else
            plan_blend(update, averaged, current);
        tn_scope_end(scope);
    }
}

static struct update update_begin(const struct average *average) {
    double decay = average->rule.decay, weight = isnan(decay) ? 1 / (double)(average->count + 1) : 1 - decay;
    return (struct update){average, tn_float(weight), tn_list_new(), tn_list_new(), changes_begin()};
}

static void update_end(struct update *update) {
    changes_end(&update->copies);
    for (int64_t i = 0; !pending_error() && i < tn_list_size(update->blended); i++) {
        tn_scope scope = tn_scope_begin();
        tn_lerp_(tn_list_get(update->blended, i), tn_list_get(update->incoming, i), update->weight);
        tn_scope_end(scope);
    }
}

tn_status tn_average_update_parameters(tn_average *handle, tn_module *model) {
    struct average *average = handle_use(handle, KIND_AVERAGE, updating);
    struct object *source = handle_use(model, KIND_MODULE, updating);
    if (!average || !source)
        return pending_error();
    if (source == average->module)
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: the model is the average's own module", updating);
    if (tn_cuda_graph_is_capturing())
        return tn_error_set(TN_ERROR_STATE, "%s: a CUDA graph would not count; call this between replays", updating);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_module *module = handle_share(average->module);
    tn_list *parameters = tn_module_parameters(module), *new_parameters = tn_module_parameters(model);
    tn_list *buffers = tn_module_buffers(module), *new_buffers = tn_module_buffers(model);
    if (!pending_error() && state_fits(parameters, new_parameters, updating) &&
        state_fits(buffers, new_buffers, updating)) {
        struct update update = update_begin(average);
        plan_update(&update, parameters, new_parameters, average->count == 0);
        plan_update(&update, buffers, new_buffers, average->count == 0 || !average->use_buffers);
        update_end(&update);
    }
    tn_scope_end(scope);
    if (!pending_error())
        average->count++;
    return pending_error();
}

/* ---- Saved state ---- */

static tn_list *count_entry(int64_t count) {
    tn_list *state = tn_list_new();
    tn_list_append_named(state, "n_averaged", tn_from_data(&count, TN_NO_DIMS, TN_INT64, tn_cpu()));
    return state;
}

tn_list *tn_average_state_dict(tn_average *handle) {
    struct average *average = handle_use(handle, KIND_AVERAGE, "average_state_dict");
    if (!average)
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_list *state = count_entry(average->count);
    tn_list_extend_with_prefix(state, "module.", tn_module_state_dict(handle_share(average->module)));
    return tn_scope_end_with(scope, pending_error() ? NULL : state);
}

static void settle_count(void *average, void *count) {
    if (!pending_error())
        ((struct average *)average)->count = *(int64_t *)count;
}

void average_stage_state(struct changes *changes, void *handle, tn_list *state) {
    const char *caller = "average_load_state_dict";
    struct average *average = handle_use(handle, KIND_AVERAGE, caller);
    if (!average || !handle_use(state, KIND_LIST, caller))
        return;
    tn_list *expected = count_entry(0), *own = tn_list_exclude_prefix(state, "module.");
    int64_t *count = changes_defer(changes, average, settle_count, sizeof *count);
    if (!count || !state_fits(expected, own, caller))
        return;
    *count = tn_item_int(tn_list_get(own, 0));
    check_value(count, RANGE_STEP, "", "n_averaged", caller);
    module_stage_state(changes, handle_share(average->module), tn_list_select_prefix(state, "module."));
}

tn_status tn_average_load_state_dict(tn_average *average, tn_list *state) {
    return load_staged(average_stage_state, average, state);
}
