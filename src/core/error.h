/* Errors and warnings, as the library's own code raises them. */
#ifndef CORE_ERROR_H
#define CORE_ERROR_H

#include "core/context.h"

#include <stdarg.h>

/* tn_error_set, with "caller: " before the message if `caller` is not NULL. */
tn_status error_set_in(const char *caller, tn_status code, const char *format, va_list values) TN_PRINTF(3, 0);
void warn(const char *format, ...) TN_PRINTF(1, 2);

/* Whether `pointer` is given; otherwise it records "caller: `name` is NULL". */
static inline bool require_pointer(const void *pointer, const char *caller, const char *name) {
    if (!pointer)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` is NULL", caller, name);
    return pointer != NULL;
}

/* Between these two, errors are recorded without reaching the handler, and then dropped or kept by the caller.
   That suits a probe, whose failure is an answer, and clean-up that must not disturb a pending error. */
void error_probe_begin(tn_saved_error *outer);
void error_probe_end(const tn_saved_error *outer, tn_saved_error *found);
/* Ends a probe and says whether it succeeded. Running out of memory is no answer, so that error alone is kept. */
bool error_probe_passed(const tn_saved_error *outer);

#endif
