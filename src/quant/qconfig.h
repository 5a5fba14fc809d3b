/* A qconfig, checked, for the length of one call. */
#ifndef QUANT_QCONFIG_H
#define QUANT_QCONFIG_H

#include "quant/weights.h"

enum form { FORM_WEIGHTS, FORM_DYNAMIC, FORM_STATIC, FORM_AWARE };

struct settings {
    const char *caller;
    enum form form;
    tn_observer_options activation;
    struct weight_rule weights;
    const char *const *exclude;
    int64_t exclude_count;
    bool *matched; /* for each pattern */
};

static inline bool has_observers(enum form form) {
    return form == FORM_STATIC || form == FORM_AWARE;
}

/* settings_end must follow, whatever it gives. */
bool settings_begin(struct settings *settings, enum form form, const tn_qconfig *qconfig, const char *caller);
void settings_end(const struct settings *settings);

/* Whether a product with a weight of this shape and dtype has a quantized op in this form. */
bool can_multiply(enum form form, tn_dims weight, tn_dtype dtype);
/* The same for a lookup, in any form. */
bool can_look_up(tn_dims table, tn_dtype dtype);
bool is_excluded(const struct settings *settings, const char *path);
/* After is_excluded has seen every weight: records an error if a pattern fitted none, or if none was chosen. */
bool check_choice(const struct settings *settings, int64_t chosen);

#endif
