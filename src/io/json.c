/* Jansson, with its failures recorded as errors. */
#include "io/json.h"
#include "io/fault.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Jansson would do this for its first object, while other threads spin; as would, for ever, a child forked meanwhile.
 */
__attribute__((constructor)) static void seed_hashes(void) {
    json_object_seed(0);
}

json_t *read_json_object(struct reader *reader, uint64_t bytes, const char *what) {
    char *text = reader_take_text(reader, bytes, LARGEST_HEADER, what);
    if (!text)
        return NULL;
    json_error_t error;
    json_t *parsed = parse_json(text, bytes, JSON_REJECT_DUPLICATES, &error);
    free(text);
    if (json_is_object(parsed))
        return parsed;
    if (parsed)
        fault("%s is not a JSON object", what);
    else
        fault("%s is not valid JSON: at byte %d, %s", what, error.position, error.text);
    json_decref(parsed);
    return NULL;
}

char *dump_json(const json_t *object, size_t flags, const char *what) {
    /* Jansson's own buffer would come from whatever allocator the program gave it. */
    size_t length = tn_error() ? 0 : json_dumpb(object, NULL, 0, flags);
    if (length > LARGEST_HEADER) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s would have %zu bytes, and the limit is %d", what, length, LARGEST_HEADER);
        return NULL;
    }
    char *text = length ? calloc(length + 1, 1) : NULL;
    if (text && json_dumpb(object, text, length, flags) == length)
        return text;
    free(text);
    fault_no_memory();
    return NULL;
}

bool put_json(json_t *object, const char *key, json_t *value) {
    return json_object_set_new_nocheck(object, key, value) == 0 || fault_no_memory();
}

bool put_json_once(json_t *object, const char *key, json_t *value) {
    if (!json_object_get(object, key))
        return put_json(object, key, value);
    json_decref(value);
    tn_error_set(TN_ERROR_ARGUMENT, "the name is used twice");
    return false;
}

bool is_plain_text(const char *bytes, size_t length) {
    errno = 0;
    json_t *checked = memchr(bytes, 0, length) ? NULL : json_stringn(bytes, length);
    bool plain = checked != NULL;
    if (!plain && errno == ENOMEM)
        fault_no_memory();
    json_decref(checked);
    return plain;
}

bool require_utf8(const char *text, const char *what) {
    if (is_plain_text(text, strlen(text)))
        return true;
    tn_error_set(TN_ERROR_ARGUMENT, "%s is not UTF-8", what);
    return false;
}
