/* Naming the function that the user called, in an error that one of its own calls recorded. */
#ifndef CORE_CALLER_H
#define CORE_CALLER_H

#include <stdio.h>
#include <string.h>
#include <tensor/error.h>

/* The enclosing exported function, as messages name it. */
#define THIS_FUNCTION (&__func__[sizeof "tn_" - 1])

static inline void name_handle_error(const char *const *caller) {
    if (!*caller || tn_error_code() != TN_ERROR_HANDLE)
        return;
    /* The forms of one function may share its name. */
    size_t own_length = strlen(*caller), other_length = strcspn(tn_error(), ":");
    if (strncmp(tn_error(), *caller, own_length < other_length ? own_length : other_length) == 0)
        return;
    tn_saved_error inner, named = {.code = TN_ERROR_HANDLE};
    tn_error_take(&inner);
    snprintf(named.message, sizeof named.message, "%.100s: %.900s", *caller, inner.message);
    tn_error_restore(&named);
}

/* For the start of an exported function that leaves its handles for other public functions to check. If one is refused,
   the function's name goes before the message as it returns: "ddp: get_rank: expected a process group, but got NULL".
 */
#define NAME_HANDLE_ERRORS()                                                                                           \
    const char *const named_caller __attribute__((cleanup(name_handle_error), unused)) =                               \
        tn_error() ? NULL : THIS_FUNCTION

#endif
