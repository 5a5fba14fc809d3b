/* Tables that describe a struct's members. One table checks a constructor's arguments, saves them, and checks them
   again when they are loaded. */
#ifndef SCHEDULES_FIELDS_H
#define SCHEDULES_FIELDS_H

#include <tensor/base.h>

/* Steps count this far, so that a double holds them exactly. */
#define LAST_STEP (INT64_C(1) << 53)

enum range {
    /* For an int64_t. */
    RANGE_FLAG,
    RANGE_CYCLIC_MODE,
    RANGE_COUNT,
    RANGE_PERIOD,
    RANGE_STEP,
    /* For a double. */
    RANGE_NUMBER,
    RANGE_NOT_NEGATIVE,
    RANGE_POSITIVE,
    RANGE_FRACTION,
    RANGE_FRACTION_ABOVE_ZERO,
    RANGE_FRACTION_BELOW_ONE
};

/* A table ends with an entry whose name is NULL. */
struct field {
    const char *name;
    size_t offset;
    enum range range;
};

#define FIELD(type, member, range)                                                                                     \
    { #member, offsetof(struct type, member), range }

static inline void *field_in(const void *record, const struct field *field) {
    return (char *)record + field->offset;
}

tn_dtype range_dtype(enum range range);
/* Records an error unless `value`, of the range's dtype, is in the range. */
void check_value(const void *value, enum range range, const char *prefix, const char *name, const char *caller);
void check_fields(const void *record, const struct field *fields, const char *prefix, const char *caller);

#endif
