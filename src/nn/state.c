/* Finding and reporting the missing, unexpected and misshapen entries of a state dict. */
#include "nn/state.h"
#include "core/handle.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <tensor/core.h>
#include <tensor/error.h>
#include <tensor/list.h>
#include <tensor/scope.h>

static tn_tensor *item_named(tn_list *list, const char *name) {
    int64_t index = tn_list_index(list, name);
    return index < 0 ? NULL : tn_list_get(list, index);
}

static void compare_given(tn_list *expected, tn_list *given, int64_t index, const struct state_faults *faults,
                          const char *caller) {
    const char *name = tn_list_name(given, index);
    if (!name) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: entry %" PRId64 " has no name", caller, index);
        return;
    }
    tn_tensor *entry = tn_list_get(given, index), *own = item_named(expected, name);
    if (entry && (!own || tn_list_index(given, name) != index))
        tn_list_append_named(faults->unexpected, name, entry);
    else if (entry && !tn_dims_equal(tn_shape(entry), tn_shape(own)))
        tn_list_append_named(faults->misshapen, name, entry);
}

void state_compare(tn_list *expected, tn_list *given, const struct state_faults *faults, const char *caller) {
    if (!handle_use(expected, KIND_LIST, caller) || !handle_use(given, KIND_LIST, caller))
        return;
    tn_scope scope = tn_scope_begin();
    for (int64_t i = 0; i < tn_list_size(given) && !pending_error(); i++)
        compare_given(expected, given, i, faults, caller);
    for (int64_t i = 0; i < tn_list_size(expected) && !pending_error(); i++) {
        const char *name = tn_list_name(expected, i);
        tn_tensor *own = tn_list_get(expected, i);
        if (own && !item_named(given, name))
            tn_list_append_named(faults->missing, name, own);
    }
    tn_scope_end(scope);
}

/* ---- The message ---- */

/* The kinds of fault share ROOM. The rest of an error's room is for the caller, and for one who adds a file's name. */
enum { ROOM = 720 };

struct text {
    char at[TN_ERROR_MESSAGE_SIZE];
    size_t length;
};

TN_PRINTF(2, 3) static void text_add(struct text *text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(text->at + text->length, sizeof text->at - text->length, format, values);
    va_end(values);
    text->length += strlen(text->at + text->length);
}

static int64_t fault_count(tn_list *faults) {
    return faults ? tn_list_size(faults) : 0;
}

/* With `expected`, each name comes with both shapes. The first is always given, if need be cut short. */
static void describe(struct text *message, const char *kind, tn_list *faults, tn_list *expected, size_t room) {
    int64_t count = fault_count(faults), named = 0;
    if (count == 0)
        return;
    size_t end = message->length + room;
    text_add(message, "%s%" PRId64 " %s: ", message->length ? "; " : "", count, kind);
    for (; named < count; named++) {
        const char *name = tn_list_name(faults, named);
        struct text entry = {0};
        text_add(&entry, "%s\"%.160s\"", named ? ", " : "", name);
        if (expected)
            text_add(&entry, " (%s, expected %s)", tn_dims_text(tn_shape(tn_list_get(faults, named))).text,
                     tn_dims_text(tn_shape(item_named(expected, name))).text);
        if (named > 0 && message->length + entry.length > end)
            break;
        text_add(message, "%s", entry.at);
    }
    if (named < count)
        text_add(message, " and %" PRId64 " more", count - named);
}

void state_report(tn_list *expected, const struct state_faults *faults, const char *caller) {
    if (pending_error())
        return;
    size_t misnamed = (size_t)(fault_count(faults->missing) > 0) + (fault_count(faults->unexpected) > 0);
    size_t kinds = misnamed + (fault_count(faults->misshapen) > 0);
    if (kinds == 0)
        return;
    tn_scope scope = tn_scope_begin();
    struct text message = {0};
    describe(&message, "missing", faults->missing, NULL, ROOM / kinds);
    describe(&message, "unexpected", faults->unexpected, NULL, ROOM / kinds);
    describe(&message, "misshapen", faults->misshapen, expected, ROOM / kinds);
    tn_error_set(misnamed ? TN_ERROR_NOT_FOUND : TN_ERROR_SHAPE, "%s: %s", caller, message.at);
    tn_scope_end(scope);
}

bool state_fits(tn_list *expected, tn_list *given, const char *caller) {
    tn_scope scope = tn_scope_begin();
    struct state_faults faults = {tn_list_new(), tn_list_new(), tn_list_new()};
    state_compare(expected, given, &faults, caller);
    state_report(expected, &faults, caller);
    tn_scope_end(scope);
    return !pending_error();
}
