/* Making a gradient scaler, its settings, and its saved state. */
#include "amp/scaler.h"
#include "core/heap.h"
#include "core/options.h"
#include "nn/changes.h"
#include "nn/state.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/list.h>

static const tn_scaler_options defaults = {
    .size = sizeof defaults,
    .init_scale = 65536,
    .growth_factor = 2,
    .backoff_factor = 0.5,
    .growth_interval = 2000,
    .enabled = true,
};

void tn_scaler_options_init(tn_scaler_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static bool check_scale(double scale, const char *caller) {
    if (!(scale >= FLT_TRUE_MIN && scale <= FLT_MAX))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the scale must be positive and within float32's range, but is %g", caller,
                     scale);
    return !pending_error();
}

static bool check_policy(const tn_scaler_options *options, const char *caller) {
    if (!(options->growth_factor > 1 && isfinite(options->growth_factor)))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `growth_factor` must be finite and above 1, but is %g", caller,
                     options->growth_factor);
    if (!(options->backoff_factor > 0 && options->backoff_factor < 1))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `backoff_factor` must be between 0 and 1, but is %g", caller,
                     options->backoff_factor);
    if (options->growth_interval < 1)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `growth_interval` must be positive, but is %" PRId64, caller,
                     options->growth_interval);
    return !pending_error();
}

static void scaler_destroy(struct object *object) {
    struct scaler *scaler = (struct scaler *)object;
    scaler_end_iteration(scaler);
    object_release(scaler->scale);
    object_release(scaler->growth_tracker);
    destroy_data(scaler->hook_data, scaler->destroy_hook_data);
    free(scaler->visits);
    free(scaler);
}

static struct object *kept_scalar(tn_tensor *value, tn_dtype dtype, tn_device device) {
    return object_retain(handle_use(tn_full(TN_NO_DIMS, value, dtype, device), KIND_TENSOR, "grad_scaler"));
}

tn_scaler *tn_grad_scaler(tn_device device, const tn_scaler_options *given) {
    const char *caller = "grad_scaler";
    tn_scaler_options options = defaults;
    if (!options_read(&options, sizeof options, given, caller) || !check_scale(options.init_scale, caller) ||
        !check_policy(&options, caller))
        return NULL;
    struct scaler *scaler = heap_alloc(sizeof *scaler);
    if (!scaler)
        return NULL;
    *scaler = (struct scaler){.options = options, .device = device};
    object_init(&scaler->object, KIND_SCALER, scaler_destroy);
    tn_scope scope = tn_scope_begin();
    tn_scaler *handle = handle_new(scaler);
    if (handle && options.enabled) {
        scaler->scale = kept_scalar(tn_float(options.init_scale), TN_FLOAT32, device);
        scaler->growth_tracker = kept_scalar(tn_int(0), TN_INT64, device);
    }
    return tn_scope_end_with(scope, pending_error() ? NULL : handle);
}

/* ---- Settings ---- */

bool tn_scaler_is_enabled(tn_scaler *handle) {
    const struct scaler *scaler = handle_get(handle, KIND_SCALER, "scaler_is_enabled");
    return scaler && scaler->options.enabled;
}

double tn_scaler_get_scale(tn_scaler *handle) {
    const struct scaler *scaler = handle_use(handle, KIND_SCALER, "scaler_get_scale");
    if (!scaler || !scaler->options.enabled)
        return scaler ? 1 : NAN;
    tn_tensor *scale = handle_share(scaler->scale);
    double value = tn_item(scale);
    tn_free(scale);
    return value;
}

tn_status tn_scaler_set_scale(tn_scaler *handle, double scale) {
    struct scaler *scaler = handle_use(handle, KIND_SCALER, "scaler_set_scale");
    if (!scaler || !check_scale(scale, "scaler_set_scale") || !scaler->options.enabled)
        return pending_error();
    tn_scope scope = tn_scope_begin();
    if (tn_fill_(handle_share(scaler->scale), tn_float(scale)) == TN_OK)
        scaler_end_iteration(scaler);
    tn_scope_end(scope);
    return pending_error();
}

/* For a bad handle, the values that signal failure. */
static tn_scaler_options options_of(tn_scaler *handle, const char *caller) {
    const struct scaler *scaler = handle_get(handle, KIND_SCALER, caller);
    return scaler ? scaler->options
                  : (tn_scaler_options){.growth_factor = NAN, .backoff_factor = NAN, .growth_interval = -1};
}

static tn_status set_options(tn_scaler *handle, const tn_scaler_options *options, const char *caller) {
    struct scaler *scaler = handle_use(handle, KIND_SCALER, caller);
    if (scaler && check_policy(options, caller))
        scaler->options = *options;
    return pending_error();
}

double tn_scaler_get_growth_factor(tn_scaler *scaler) {
    return options_of(scaler, "scaler_get_growth_factor").growth_factor;
}

double tn_scaler_get_backoff_factor(tn_scaler *scaler) {
    return options_of(scaler, "scaler_get_backoff_factor").backoff_factor;
}

int64_t tn_scaler_get_growth_interval(tn_scaler *scaler) {
    return options_of(scaler, "scaler_get_growth_interval").growth_interval;
}

tn_status tn_scaler_set_growth_factor(tn_scaler *scaler, double growth_factor) {
    const char *caller = "scaler_set_growth_factor";
    tn_scaler_options options = options_of(scaler, caller);
    options.growth_factor = growth_factor;
    return set_options(scaler, &options, caller);
}

tn_status tn_scaler_set_backoff_factor(tn_scaler *scaler, double backoff_factor) {
    const char *caller = "scaler_set_backoff_factor";
    tn_scaler_options options = options_of(scaler, caller);
    options.backoff_factor = backoff_factor;
    return set_options(scaler, &options, caller);
}

tn_status tn_scaler_set_growth_interval(tn_scaler *scaler, int64_t growth_interval) {
    const char *caller = "scaler_set_growth_interval";
    tn_scaler_options options = options_of(scaler, caller);
    options.growth_interval = growth_interval;
    return set_options(scaler, &options, caller);
}

/* ---- Saved state ---- */

static tn_list *state_of(const struct scaler *scaler) {
    tn_list *state = tn_list_new();
    if (!scaler->options.enabled)
        return state;
    const tn_scaler_options *options = &scaler->options;
    tn_tensor *scale = tn_to_device(handle_share(scaler->scale), tn_cpu());
    int64_t clean_steps = tn_item_int(handle_share(scaler->growth_tracker));
    tn_list_append_named(state, "scale", tn_to_dtype(scale, TN_FLOAT64));
    tn_list_append_named(state, "growth_factor",
                         tn_from_data(&options->growth_factor, TN_NO_DIMS, TN_FLOAT64, tn_cpu()));
    tn_list_append_named(state, "backoff_factor",
                         tn_from_data(&options->backoff_factor, TN_NO_DIMS, TN_FLOAT64, tn_cpu()));
    tn_list_append_named(state, "growth_interval",
                         tn_from_data(&options->growth_interval, TN_NO_DIMS, TN_INT64, tn_cpu()));
    tn_list_append_named(state, "_growth_tracker", tn_from_data(&clean_steps, TN_NO_DIMS, TN_INT64, tn_cpu()));
    return pending_error() ? NULL : state;
}

tn_list *tn_scaler_state_dict(tn_scaler *handle) {
    const struct scaler *scaler = handle_use(handle, KIND_SCALER, "scaler_state_dict");
    if (!scaler)
        return NULL;
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, state_of(scaler));
}

static void settle(void *object, void *options) {
    struct scaler *scaler = object;
    if (pending_error())
        return;
    scaler->options = *(tn_scaler_options *)options;
    scaler_end_iteration(scaler);
}

static void stage_entries(struct changes *changes, struct scaler *scaler, tn_list *state, const char *caller) {
    if (!state_fits(state_of(scaler), state, caller))
        return;
    tn_scaler_options options = scaler->options;
    options.growth_factor = tn_item(tn_list_find(state, "growth_factor"));
    options.backoff_factor = tn_item(tn_list_find(state, "backoff_factor"));
    options.growth_interval = tn_item_int(tn_list_find(state, "growth_interval"));
    double scale = tn_item(tn_list_find(state, "scale"));
    int64_t clean_steps = tn_item_int(tn_list_find(state, "_growth_tracker"));
    if (clean_steps < 0 || clean_steps == INT64_MAX)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `_growth_tracker` cannot be %" PRId64, caller, clean_steps);
    if (!check_scale(scale, caller) || !check_policy(&options, caller))
        return;
    changes_copy(changes, handle_share(scaler->scale), tn_float(scale));
    changes_copy(changes, handle_share(scaler->growth_tracker), tn_int(clean_steps));
    tn_scaler_options *staged = changes_defer(changes, scaler, settle, sizeof *staged);
    if (staged)
        *staged = options;
}

void scaler_stage_state(struct changes *changes, void *handle, tn_list *state) {
    const char *caller = "scaler_load_state_dict";
    struct scaler *scaler = handle_use(handle, KIND_SCALER, caller);
    if (!scaler || !handle_use(state, KIND_LIST, caller) || !scaler->options.enabled)
        return;
    if (tn_list_size(state) == 0)
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: the state is empty, as that of a scaler that is not enabled is", caller);
    else
        stage_entries(changes, scaler, state, caller);
}

tn_status tn_scaler_load_state_dict(tn_scaler *scaler, tn_list *state) {
    return load_staged(scaler_stage_state, scaler, state);
}
