/* Strings by key, as safetensors files hold them. */
#include "io/metadata.h"
#include "core/error.h"
#include "core/handle.h"
#include "core/heap.h"
#include "io/fault.h"
#include "io/json.h"

struct metadata {
    struct object object;
    json_t *strings;
    const char **keys; /* those of `strings`, in order */
    int64_t capacity;
};

static void metadata_destroy(struct object *object) {
    struct metadata *metadata = (struct metadata *)object;
    json_decref(metadata->strings);
    free(metadata->keys);
    free(metadata);
}

tn_metadata *tn_metadata_new(void) {
    struct metadata *metadata = tn_error() ? NULL : heap_zeroed(1, sizeof *metadata);
    if (!metadata)
        return NULL;
    object_init(&metadata->object, KIND_METADATA, metadata_destroy);
    metadata->strings = json_object();
    if (metadata->strings)
        return handle_new(metadata);
    free(metadata);
    fault_no_memory();
    return NULL;
}

json_t *metadata_strings(tn_metadata *handle, const char *caller) {
    struct metadata *metadata = handle_get(handle, KIND_METADATA, caller);
    return metadata ? metadata->strings : NULL;
}

tn_status tn_metadata_set(tn_metadata *handle, const char *key, const char *value) {
    struct metadata *metadata = handle_use(handle, KIND_METADATA, "metadata_set");
    if (!metadata || !require_pointer(key, "metadata_set", "key") || !require_pointer(value, "metadata_set", "value") ||
        !require_utf8(key, "metadata_set: the key") || !require_utf8(value, "metadata_set: the value"))
        return tn_error_code();
    int64_t count = (int64_t)json_object_size(metadata->strings);
    const char **keys = heap_reserve(metadata->keys, &metadata->capacity, count + 1, sizeof *keys);
    if (!keys)
        return tn_error_code();
    metadata->keys = keys;
    bool is_new = !json_object_get(metadata->strings, key);
    if (put_json(metadata->strings, key, json_string_nocheck(value)) && is_new)
        keys[count] = json_object_iter_key(json_object_iter_at(metadata->strings, key));
    return tn_error_code();
}

static const char *find_value(tn_metadata *handle, const char *key, const char *caller) {
    json_t *strings = metadata_strings(handle, caller);
    return strings && require_pointer(key, caller, "key") ? json_string_value(json_object_get(strings, key)) : NULL;
}

bool tn_metadata_has(tn_metadata *handle, const char *key) {
    return find_value(handle, key, "metadata_has") != NULL;
}

const char *tn_metadata_get(tn_metadata *handle, const char *key) {
    const char *value = find_value(handle, key, "metadata_get");
    if (!value && key)
        tn_error_set(TN_ERROR_NOT_FOUND, "metadata_get: there is no key \"%s\"", key);
    return value;
}

int64_t tn_metadata_size(tn_metadata *handle) {
    json_t *strings = metadata_strings(handle, "metadata_size");
    return strings ? (int64_t)json_object_size(strings) : -1;
}

const char *tn_metadata_key(tn_metadata *handle, int64_t index) {
    struct metadata *metadata = handle_get(handle, KIND_METADATA, "metadata_key");
    if (!metadata)
        return NULL;
    int64_t count = (int64_t)json_object_size(metadata->strings);
    if (index >= -count && index < count)
        return metadata->keys[index < 0 ? index + count : index];
    tn_error_set(TN_ERROR_INDEX, "metadata_key: index %lld is out of range for %lld keys", (long long)index,
                 (long long)count);
    return NULL;
}
