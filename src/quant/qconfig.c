/* Reading a qconfig, and choosing the weights that it applies to. */
#include "quant/qconfig.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"
#include "quant/observer.h"

#include <fnmatch.h>

enum { MOST_TERMS = 65536 }; /* in an integer product's sums */

static const tn_qconfig default_qconfig = {
    .size = sizeof default_qconfig, .weight_max = INT8_MAX, .per_channel = true, .balance = true};

void tn_qconfig_init(tn_qconfig *qconfig, size_t size) {
    options_write(qconfig, size, &default_qconfig, sizeof default_qconfig);
}

static bool read_activation(struct settings *settings, const tn_observer_options *given) {
    tn_observer_options *options = &settings->activation;
    *options = tn_observer_defaults();
    options->kind = settings->form == FORM_AWARE ? TN_OBSERVER_MOVING_AVERAGE : TN_OBSERVER_HISTOGRAM;
    if (read_observer_options(options, given, settings->caller) &&
        (options->dtype != TN_UINT8 || options->quant_max != UINT8_MAX || options->channels > 0))
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: activations must be uint8 from 0 to 255, with one range each",
                     settings->caller);
    return !pending_error();
}

bool settings_begin(struct settings *settings, enum form form, const tn_qconfig *given, const char *caller) {
    tn_qconfig qconfig = default_qconfig;
    *settings = (struct settings){.caller = caller, .form = form};
    if (!options_read(&qconfig, sizeof qconfig, given, caller) || !read_activation(settings, qconfig.activation))
        return false;
    if (qconfig.weight_max < 1 || qconfig.weight_max > INT8_MAX)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `weight_max` must be from 1 to 127, but is %d", caller,
                     qconfig.weight_max);
    if (qconfig.exclude_count < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `exclude_count` is negative", caller);
    for (int64_t i = 0; i < qconfig.exclude_count && !pending_error(); i++)
        if (!qconfig.exclude || !qconfig.exclude[i])
            tn_error_set(TN_ERROR_ARGUMENT, "%s: pattern %lld of `exclude` is NULL", caller, (long long)i);
    if (pending_error())
        return false;
    settings->weights =
        (struct weight_rule){qconfig.weight_max, qconfig.per_channel, qconfig.balance && !has_observers(form)};
    settings->exclude = qconfig.exclude;
    settings->exclude_count = qconfig.exclude_count;
    settings->matched = heap_zeroed((size_t)qconfig.exclude_count + 1, sizeof *settings->matched);
    return settings->matched != NULL;
}

void settings_end(const struct settings *settings) {
    free(settings->matched);
}

bool can_look_up(tn_dims table, tn_dtype dtype) {
    return table.count == 2 && table.at[0] > 0 && table.at[1] > 0 && tn_dtype_is_floating_point(dtype);
}

bool can_multiply(enum form form, tn_dims weight, tn_dtype dtype) {
    if (form == FORM_WEIGHTS)
        return can_look_up(weight, dtype);
    if (weight.count < 2 || weight.at[0] == 0 || dtype != TN_FLOAT32)
        return false;
    int64_t terms = 1;
    for (int d = 1; d < weight.count && terms <= MOST_TERMS; d++)
        terms *= weight.at[d];
    return terms > 0 && terms <= MOST_TERMS;
}

bool is_excluded(const struct settings *settings, const char *path) {
    bool excluded = false;
    for (int64_t i = 0; i < settings->exclude_count; i++)
        if (fnmatch(settings->exclude[i], path, 0) == 0)
            excluded = settings->matched[i] = true;
    return excluded;
}

bool check_choice(const struct settings *settings, int64_t chosen) {
    static const char *const wanted[] = {"linear layer or embedding table",
                                         "float32 linear layer or convolution, and no embedding table,"};
    for (int64_t i = 0; i < settings->exclude_count; i++)
        if (!settings->matched[i])
            tn_error_set(TN_ERROR_NOT_FOUND, "%s: \"%s\" fits the path of no weight that could be quantized",
                         settings->caller, settings->exclude[i]);
    if (chosen == 0)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: found no %s that it can quantize", settings->caller,
                     wanted[settings->form != FORM_WEIGHTS]);
    return !pending_error();
}
