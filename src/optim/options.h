/* Tables that describe an options struct, so that its members can be checked, saved and set by name. */
#ifndef OPTIM_OPTIONS_H
#define OPTIM_OPTIONS_H

#include <float.h>
#include <tensor/base.h>

/* The values that an option takes, with both ends included. */
struct range {
    double least, greatest;
    const char *text; /* completes "must be" */
    bool takes_nan;
};

extern const struct range any_finite, not_negative, below_one, zero_or_one, zero_or_more, not_nan, nan_or_not_negative;

/* Records an error for a value out of range. */
bool range_check(const struct range *range, const char *name, double value, const char *caller);

enum option_type { OPTION_DOUBLE, OPTION_INT64, OPTION_ENUM, OPTION_BOOL };

struct option {
    const char *name;
    size_t offset;
    enum option_type type;
    const struct range *range;
};

#define OPTION_TYPE(value)                                                                                             \
    _Generic(value, double : OPTION_DOUBLE, int64_t : OPTION_INT64, bool : OPTION_BOOL, default : OPTION_ENUM)
/* A member of tn_METHOD_options. */
#define OPTION(method, member, range)                                                                                  \
    { #member, offsetof(tn_##method##_options, member), OPTION_TYPE((tn_##method##_options){0}.member), &(range) }

struct option_table {
    const struct option *at;
    int64_t count;
    const void *defaults;
    size_t size; /* of the struct */
};

#define OPTION_TABLE(options, defaults)                                                                                \
    { options, sizeof(options) / sizeof *(options), &(defaults), sizeof(defaults) }

/* The position of a name, or -1. */
int64_t option_index(const struct option_table *table, const char *name);
double option_get(const struct option *option, const void *options);
/* A value that the option does not take is an error, and changes nothing. */
bool option_set(const struct option *option, void *options, double value, const char *caller);

#endif
