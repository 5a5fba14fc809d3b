/* Errors that say where they arose. */
#include "io/fault.h"
#include "core/error.h"

#include <errno.h>
#include <string.h>
#include <tensor/autograd.h>

/* A message must keep room for its fault, so a long path or name loses its start. */
enum { LONGEST_PATH = 400, LONGEST_NAME = 160 };

static const char *last_bytes(const char *text, size_t most) {
    size_t length = strlen(text);
    return length > most ? text + length - most : text;
}

bool file_call_begin(struct file_call *call, const char *name, const char *path) {
    if (tn_error() || !require_pointer(path, name, "path"))
        return false;
    call->name = name;
    call->path = path;
    call->scope = tn_scope_begin();
    tn_no_grad();
    error_probe_begin(&call->outer);
    errno = 0;
    return true;
}

tn_status file_call_end(struct file_call *call) {
    tn_saved_error found;
    error_probe_end(&call->outer, &found);
    tn_scope_end(call->scope);
    if (found.code) {
        const char *path = last_bytes(call->path, LONGEST_PATH);
        tn_error_set(found.code, "%s: %s%s: %s", call->name, path == call->path ? "" : "...", path, found.message);
    }
    return tn_error_code();
}

bool fault(const char *format, ...) {
    va_list values;
    va_start(values, format);
    error_set_in(NULL, TN_ERROR_IO, format, values);
    va_end(values);
    return false;
}

bool fault_from_system(const char *attempt) {
    int number = errno;
    tn_error_set(number == ENOMEM ? TN_ERROR_MEMORY : TN_ERROR_IO, "cannot %s: %s", attempt, strerror(number));
    return false;
}

bool fault_no_memory(void) {
    tn_error_set(TN_ERROR_MEMORY, "out of memory");
    return false;
}

bool fault_within(const char *name) {
    if (!tn_error())
        return true;
    tn_saved_error found;
    tn_error_take(&found);
    const char *end = last_bytes(name, LONGEST_NAME);
    tn_error_set(found.code, "\"%s%s\": %s", end == name ? "" : "...", end, found.message);
    return false;
}

void fault_blame_file(void) {
    tn_status code = tn_error_code();
    if (code != TN_ERROR_SHAPE && code != TN_ERROR_INDEX && code != TN_ERROR_ARGUMENT)
        return;
    tn_saved_error found;
    tn_error_take(&found);
    found.code = TN_ERROR_IO;
    tn_error_restore(&found);
}
