/* Sticky errors, warnings, and their handlers. */
#include "core/error.h"
#include "core/c_locale.h"
#include "core/heap.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct handler_data {
    void *data;
    tn_destructor destroy;
};

static tn_error_handler error_handler;
static tn_warning_handler warning_handler;
static struct handler_data error_data, warning_data;
static _Thread_local int probes_open;

const char *tn_error(void) {
    const tn_saved_error *error = &context_get()->error;
    return error->code ? error->message : NULL;
}

tn_status tn_error_code(void) {
    return pending_error();
}

void tn_error_clear(void) {
    context_get()->error.code = TN_OK;
}

static void announce(const tn_saved_error *error) {
    if (error_handler)
        error_handler(error->code, error->message, error_data.data);
    const char *action = getenv("TN_ON_ERROR");
    if (action && strcmp(action, "abort") == 0) {
        fprintf(stderr, "libtensor: %s\n", error->message);
        abort();
    }
}

tn_status error_set_in(const char *caller, tn_status code, const char *format, va_list values) {
    tn_saved_error *pending = &context_get()->error;
    if (pending->code)
        return pending->code;
    /* Built aside, since one of the values may be the text of an error that was just cleared. */
    tn_saved_error error = {.code = code ? code : TN_ERROR_USER};
    int length = caller ? snprintf(error.message, sizeof error.message, "%.200s: ", caller) : 0;
    c_locale_format(error.message + length, sizeof error.message - (size_t)length,
                    format ? format : "an error with no message", values);
    *pending = error;
    if (!probes_open)
        announce(&error);
    return error.code;
}

tn_status tn_error_set(tn_status code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    code = error_set_in(NULL, code, format, values);
    va_end(values);
    return code;
}

void tn_error_take(tn_saved_error *saved) {
    tn_saved_error *pending = &context_get()->error;
    if (saved && pending->code) {
        *saved = *pending;
    } else if (saved) {
        saved->code = TN_OK;
        saved->message[0] = '\0';
    }
    pending->code = TN_OK;
}

void tn_error_restore(const tn_saved_error *saved) {
    if (!saved || !saved->code)
        return;
    tn_saved_error *pending = &context_get()->error;
    *pending = *saved;
    pending->message[sizeof pending->message - 1] = '\0';
}

void error_probe_begin(tn_saved_error *outer) {
    tn_error_take(outer);
    probes_open++;
}

void error_probe_end(const tn_saved_error *outer, tn_saved_error *found) {
    probes_open--;
    tn_error_take(found);
    tn_error_restore(outer);
}

bool error_probe_passed(const tn_saved_error *outer) {
    tn_saved_error found;
    error_probe_end(outer, &found);
    if (found.code == TN_ERROR_MEMORY)
        tn_error_set(found.code, "%s", found.message);
    return found.code == TN_OK;
}

void warn(const char *format, ...) {
    char message[TN_ERROR_MESSAGE_SIZE];
    va_list values;
    va_start(values, format);
    c_locale_format(message, sizeof message, format, values);
    va_end(values);
    if (warning_handler)
        warning_handler(message, warning_data.data);
    else
        fprintf(stderr, "libtensor: warning: %s\n", message);
}

static void replace_data(struct handler_data *current, void *data, tn_destructor destroy) {
    struct handler_data before = *current;
    *current = (struct handler_data){data, destroy};
    destroy_data(before.data, before.destroy);
}

void tn_set_error_handler(tn_error_handler handler, void *data, tn_destructor destroy) {
    error_handler = handler;
    replace_data(&error_data, data, destroy);
}

void tn_set_warning_handler(tn_warning_handler handler, void *data, tn_destructor destroy) {
    warning_handler = handler;
    replace_data(&warning_data, data, destroy);
}
