/* The ranges of a schedule's settings. */
#include "schedules/fields.h"

#include <float.h>
#include <math.h>
#include <tensor/error.h>

static const struct {
    double least, most;
    const char *text;
} ranges[] = {
    [RANGE_FLAG] = {0, 1, "0 or 1"},
    [RANGE_CYCLIC_MODE] = {0, 2, "a tn_cyclic_mode"},
    [RANGE_COUNT] = {0, INFINITY, "at least 0"},
    [RANGE_PERIOD] = {1, INFINITY, "at least 1"},
    [RANGE_STEP] = {0, LAST_STEP, "from 0 to 2^53"},
    [RANGE_NUMBER] = {-INFINITY, INFINITY, "a number"},
    [RANGE_NOT_NEGATIVE] = {0, DBL_MAX, "finite and not negative"},
    [RANGE_POSITIVE] = {DBL_MIN, DBL_MAX, "finite and positive"},
    [RANGE_FRACTION] = {0, 1, "in [0, 1]"},
    [RANGE_FRACTION_ABOVE_ZERO] = {DBL_MIN, 1, "in (0, 1]"},
    [RANGE_FRACTION_BELOW_ONE] = {0, 1 - DBL_EPSILON / 2, "in [0, 1)"},
};

tn_dtype range_dtype(enum range range) {
    return range < RANGE_NUMBER ? TN_INT64 : TN_FLOAT64;
}

void check_value(const void *value, enum range range, const char *prefix, const char *name, const char *caller) {
    double number = range_dtype(range) == TN_INT64 ? (double)*(const int64_t *)value : *(const double *)value;
    if (!(number >= ranges[range].least && number <= ranges[range].most))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s%s` must be %s, but is %g", caller, prefix, name, ranges[range].text,
                     number);
}

void check_fields(const void *record, const struct field *fields, const char *prefix, const char *caller) {
    for (const struct field *field = fields; field && field->name; field++)
        check_value(field_in(record, field), field->range, prefix, field->name, caller);
}
