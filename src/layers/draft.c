/* Making a layer: checking its settings, describing it, and giving it parameters. */
#include "layers/draft.h"
#include "core/c_locale.h"
#include "core/error.h"
#include "core/options.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/random.h>

struct draft draft_begin(const char *name, int axes) {
    static const char *const suffixes[] = {"", "1d", "2d", "3d"};
    struct draft draft = {.scope = tn_scope_begin()};
    snprintf(draft.type, sizeof draft.type, "%s%s", name, suffixes[axes]);
    return draft;
}

static tn_module *with_settings(tn_module *layer, const void *settings, size_t size) {
    if (settings)
        tn_module_set_settings(layer, settings, size);
    return layer;
}

tn_module *draft_layer(const struct draft *draft, tn_forward_function forward, const void *settings, size_t size) {
    return with_settings(tn_module_new(draft->type, forward, NULL, NULL), settings, size);
}

tn_module *draft_list_layer(const struct draft *draft, tn_list_forward_function forward, const void *settings,
                            size_t size) {
    return with_settings(tn_module_new_with_lists(draft->type, forward, NULL, NULL), settings, size);
}

tn_module *draft_finish(const struct draft *draft, tn_module *layer) {
    if (draft->description[0])
        tn_module_set_description(layer, "%s", draft->description);
    return tn_scope_end_with(draft->scope, tn_error() ? NULL : layer);
}

/* ---- Settings ---- */

void refuse(const struct draft *draft, const char *format, ...) {
    va_list values;
    va_start(values, format);
    error_set_in(draft->type, TN_ERROR_ARGUMENT, format, values);
    va_end(values);
}

void require_at_least(const struct draft *draft, int64_t value, int64_t least, const char *name) {
    if (value < least)
        refuse(draft, "`%s` must be at least %" PRId64 ", but is %" PRId64, name, least, value);
}

void require_within(const struct draft *draft, int64_t value, int64_t least, int64_t most, const char *name) {
    if (value < least || value > most)
        refuse(draft, "`%s` must be from %" PRId64 " to %" PRId64 ", but is %" PRId64, name, least, most, value);
}

void require_probability(const struct draft *draft, double p, const char *name) {
    if (!(p >= 0 && p <= 1))
        refuse(draft, "`%s` must be a probability, from 0 to 1, but is %g", name, p);
}

bool require_choice(const struct draft *draft, int value, int count, const char *type) {
    bool valid = value >= 0 && value < count;
    if (!valid)
        refuse(draft, "%d is not a %s", value, type);
    return valid;
}

tn_dims per_axis(const struct draft *draft, tn_dims values, int axes, int64_t least, const char *name) {
    if (values.count != 1 && values.count != axes)
        refuse(draft, "`%s` must hold one value%s, but is %s", name, axes > 1 ? ", or one for each axis" : "",
               tn_dims_text(values).text);
    tn_dims each = {.count = axes};
    for (int axis = 0; axis < axes; axis++) {
        int64_t value = values.at[values.count == 1 ? 0 : axis];
        require_at_least(draft, value, least, name);
        each.at[axis] = tn_error() ? 1 : value;
    }
    return each;
}

void read_options(const struct draft *draft, void *ours, size_t size, const void *given) {
    options_read(ours, size, given, draft->type);
    memcpy(ours, &size, sizeof size);
}

/* ---- Descriptions ---- */

/* Adds as much as fits. */
static void append(char *text, size_t size, const char *more) {
    size_t length = strlen(text), count = strnlen(more, size - length - 1);
    memcpy(text + length, more, count);
    text[length + count] = '\0';
}

void describe(struct draft *draft, const char *format, ...) {
    if (draft->description[0])
        append(draft->description, sizeof draft->description, ", ");
    size_t length = strlen(draft->description);
    va_list values;
    va_start(values, format);
    c_locale_format(draft->description + length, sizeof draft->description - length, format, values);
    va_end(values);
}

const char *bool_text(bool value) {
    return value ? "True" : "False";
}

tn_text real_text(double value) {
    tn_text real = {"None"};
    locale_t before = c_locale_begin();
    for (int digits = 15; digits <= 17 && !isnan(value); digits++) {
        snprintf(real.text, sizeof real.text, "%.*g", digits, value);
        if (strtod(real.text, NULL) == value)
            break;
    }
    c_locale_end(before);
    if (strspn(real.text, "-0123456789") == strlen(real.text))
        append(real.text, sizeof real.text, ".0");
    return real;
}

static tn_text size_text(int64_t value) {
    tn_text size = {"None"};
    if (value != TN_NONE)
        snprintf(size.text, sizeof size.text, "%" PRId64, value);
    return size;
}

tn_text tuple_text(tn_dims values) {
    tn_text tuple = {"("};
    for (int64_t i = 0; i < values.count && i < TN_MAX_DIMS; i++) {
        append(tuple.text, sizeof tuple.text, i > 0 ? ", " : "");
        append(tuple.text, sizeof tuple.text, size_text(values.at[i]).text);
    }
    append(tuple.text, sizeof tuple.text, values.count == 1 ? ",)" : ")");
    return tuple;
}

tn_text sizes_text(tn_dims values) {
    return values.count == 1 ? size_text(values.at[0]) : tuple_text(values);
}

tn_text reals_text(tn_floats values) {
    if (values.count == 1)
        return real_text(values.at[0]);
    tn_text tuple = {"("};
    for (int64_t i = 0; i < values.count && i < TN_MAX_DIMS; i++) {
        append(tuple.text, sizeof tuple.text, i > 0 ? ", " : "");
        append(tuple.text, sizeof tuple.text, real_text(values.at[i]).text);
    }
    append(tuple.text, sizeof tuple.text, ")");
    return tuple;
}

/* ---- Parameters ---- */

tn_tensor *filled_with(tn_dims shape, double value) {
    return tn_full(shape, tn_float(value), TN_FLOAT32, tn_cpu());
}

tn_tensor *uniform_for_fan(tn_dims shape, double fan_in) {
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    tn_tensor *tensor = tn_empty(shape, TN_FLOAT32, tn_cpu());
    tn_uniform_(tensor, -bound, bound, NULL);
    return tensor;
}

void add_weight_and_bias(tn_module *layer, tn_dims weight_shape, bool bias, int64_t outputs, double fan_in) {
    tn_module_register_parameter(layer, "weight", uniform_for_fan(weight_shape, fan_in));
    tn_module_register_parameter(layer, "bias", bias ? uniform_for_fan(TN_DIMS(outputs), fan_in) : NULL);
}

void add_scale_and_shift(tn_module *layer, tn_dims shape, bool affine, bool bias) {
    tn_module_register_parameter(layer, "weight", affine ? filled_with(shape, 1) : NULL);
    tn_module_register_parameter(layer, "bias", affine && bias ? filled_with(shape, 0) : NULL);
}
