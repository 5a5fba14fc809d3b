/* Lists of dimensions' names: comparing, storing and parsing them. */
#include "names/labels.h"
#include "core/error.h"
#include "core/heap.h"

#include <stdio.h>
#include <string.h>

struct labels labels_of(const struct tensor *tensor) {
    struct labels labels = {.count = tensor ? tensor->array.ndim : 0};
    if (tensor && tensor->names)
        memcpy(labels.at, tensor->names->at, sizeof labels.at);
    return labels;
}

struct labels_text labels_text(const struct labels *labels) {
    struct labels_text out = {"["};
    size_t length = 1;
    for (int64_t d = 0; d < labels->count; d++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%s", d > 0 ? ", " : "",
                                   labels->at[d] ? labels->at[d] : "None");
    out.text[length] = ']';
    return out;
}

int64_t labels_find(const struct labels *labels, const char *name) {
    for (int64_t d = 0; name && d < labels->count; d++)
        if (labels->at[d] && strcmp(labels->at[d], name) == 0)
            return d;
    return -1;
}

const char *labels_repeat(const struct labels *labels) {
    for (int64_t d = 0; d < labels->count; d++)
        if (labels->at[d] && labels_find(labels, labels->at[d]) != d)
            return labels->at[d];
    return NULL;
}

bool labels_equal(const struct labels *a, const struct labels *b) {
    bool equal = a->count == b->count;
    for (int64_t d = 0; equal && d < a->count; d++)
        equal = a->at[d] && b->at[d] ? strcmp(a->at[d], b->at[d]) == 0 : a->at[d] == b->at[d];
    return equal;
}

void labels_extend(struct labels *labels, const struct labels *from, int64_t first, int64_t end) {
    for (int64_t d = first; d < end; d++)
        labels->at[labels->count++] = from->at[d];
}

/* ---- Storing. The texts follow the struct, in its block. ---- */

static void dim_names_destroy(struct object *object) {
    free(object);
}

struct dim_names *dim_names_new(const struct labels *labels) {
    size_t bytes = 0;
    for (int64_t d = 0; d < labels->count; d++)
        bytes += labels->at[d] ? strlen(labels->at[d]) + 1 : 0;
    struct dim_names *names = bytes > 0 ? heap_zeroed(1, sizeof *names + bytes) : NULL;
    if (!names)
        return NULL;
    object_init(&names->object, KIND_INTERNAL, dim_names_destroy);
    char *room = (char *)(names + 1);
    for (int64_t d = 0; d < labels->count; d++) {
        if (labels->at[d]) {
            names->at[d] = room;
            room = stpcpy(room, labels->at[d]) + 1;
        }
    }
    return names;
}

void tensor_set_labels(struct tensor *tensor, const struct labels *labels) {
    struct dim_names *names = pending_error() ? NULL : dim_names_new(labels);
    if (pending_error())
        return;
    object_release(tensor->names);
    tensor->names = names;
}

/* ---- Parsing ---- */

#define NAME_STARTS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool word_is(const char *word, size_t length, const char *text) {
    return length == strlen(text) && memcmp(word, text, length) == 0;
}

/* NULL, or what is wrong with the word. */
static const char *add_word(struct parsed_names *parsed, const char *word, size_t length, unsigned allowed) {
    struct labels *labels = &parsed->labels;
    if (word_is(word, length, "...")) {
        if (!(allowed & ALLOW_ELLIPSIS) || parsed->ellipsis >= 0)
            return allowed & ALLOW_ELLIPSIS ? "has more than one \"...\"" : "may not have a \"...\"";
        parsed->ellipsis = labels->count;
        return NULL;
    }
    bool is_none = word_is(word, length, "None");
    if (is_none && !(allowed & ALLOW_NONE))
        return "may not have a None";
    if (strspn(word, NAME_STARTS) == 0 || strspn(word, NAME_STARTS "0123456789") != length || length >= NAME_SIZE)
        return "has an invalid name; one is up to 63 letters, digits and underscores, and starts with no digit";
    if (labels->count == TN_MAX_DIMS)
        return "has more items than a tensor can have dimensions";
    char *copy = memcpy(parsed->texts[labels->count], word, length);
    copy[length] = '\0';
    labels->at[labels->count++] = is_none ? NULL : copy;
    return labels_repeat(labels) ? "repeats a name" : NULL;
}

bool parse_names(struct parsed_names *parsed, const char *text, unsigned allowed, const char *caller) {
    static const char separators[] = ", ";
    parsed->labels.count = 0;
    parsed->ellipsis = -1;
    if (!require_pointer(text, caller, "names"))
        return false;
    const char *fault = NULL;
    for (const char *word = text + strspn(text, separators); *word && !fault; word += strspn(word, separators)) {
        size_t length = strcspn(word, separators);
        fault = add_word(parsed, word, length, allowed);
        word += length;
    }
    if (fault)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: \"%.200s\" %s", caller, text, fault);
    return !fault;
}
