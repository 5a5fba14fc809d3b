/* How parts lie in a checkpoint's tensors and metadata. */
#include "resume/format.h"
#include "io/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <tensor/core.h>
#include <tensor/error.h>
#include <tensor/list.h>
#include <tensor/scope.h>
#include <zlib.h>

#define VERSION_KEY "libtensor.training_state"
#define VERSION "1"

struct text {
    char at[LONGEST_PART_NAME + 16];
};

/* "PART.suffix" */
static struct text key_of(const struct part *part, const char *suffix) {
    struct text key;
    snprintf(key.at, sizeof key.at, "%s.%s", part->name, suffix);
    return key;
}

/* ---- Checksums. Safetensors has none, so nothing else would notice a changed byte of data. ---- */

static uLong add_bytes(uLong crc, const void *bytes, size_t count) {
    /* zlib starts again when it is given NULL. */
    return count > 0 ? crc32_z(crc, bytes, count) : crc;
}

static uint32_t entry_checksum(const char *name, tn_tensor *tensor) {
    tn_tensor *dense = row_major_on_host(tensor);
    if (!dense)
        return 0;
    tn_dtype dtype = tn_tensor_dtype(dense);
    tn_dims shape = tn_shape(dense);
    uLong crc = add_bytes(0, name, strlen(name) + 1);
    crc = add_bytes(crc, tn_dtype_name(dtype), strlen(tn_dtype_name(dtype)) + 1);
    crc = add_bytes(crc, shape.at, (size_t)shape.count * sizeof *shape.at);
    return (uint32_t)add_bytes(crc, tn_data_ptr(dense), (size_t)row_major_bytes(dense));
}

/* A sum, since a file may hold the entries in any order. */
static struct text checksum(tn_list *state) {
    uint32_t sum = 0;
    for (int64_t i = 0; !tn_error() && i < tn_list_size(state); i++) {
        tn_scope scope = tn_scope_begin();
        sum += entry_checksum(tn_list_name(state, i), tn_list_get(state, i));
        tn_scope_end(scope);
    }
    struct text digits;
    snprintf(digits.at, sizeof digits.at, "%08" PRIx32, sum);
    return digits;
}

/* ---- Writing ---- */

struct contents contents_new(void) {
    struct contents contents = {tn_list_new(), tn_metadata_new()};
    tn_metadata_set(contents.metadata, VERSION_KEY, VERSION);
    return contents;
}

void contents_add(const struct contents *contents, const struct part *part, tn_list *state) {
    tn_metadata_set(contents->metadata, key_of(part, "kind").at, part_kind_name(part->kind));
    tn_metadata_set(contents->metadata, key_of(part, "checksum").at, checksum(state).at);
    tn_list_extend_with_prefix(contents->tensors, key_of(part, "").at, state);
}

/* ---- Reading ---- */

static const char *value_or_null(const struct contents *contents, const char *key) {
    return tn_metadata_has(contents->metadata, key) ? tn_metadata_get(contents->metadata, key) : NULL;
}

void contents_check_version(const struct contents *contents) {
    const char *version = value_or_null(contents, VERSION_KEY);
    if (!version)
        tn_error_set(TN_ERROR_IO, "it is not a training state: its metadata lacks \"" VERSION_KEY "\"");
    else if (strcmp(version, VERSION) != 0)
        tn_error_set(TN_ERROR_UNSUPPORTED, "its format version is %.20s, and libtensor %s reads only version " VERSION,
                     version, tn_version());
}

tn_list *contents_find(const struct contents *contents, const struct part *part) {
    const char *kind = value_or_null(contents, key_of(part, "kind").at);
    const char *saved = value_or_null(contents, key_of(part, "checksum").at);
    if (!kind)
        tn_error_set(TN_ERROR_NOT_FOUND, "the file has no such part");
    else if (strcmp(kind, part_kind_name(part->kind)) != 0)
        tn_error_set(TN_ERROR_ARGUMENT, "its kind should be \"%s\", but is \"%s\"", part_kind_name(part->kind), kind);
    tn_list *state = tn_list_select_prefix(contents->tensors, key_of(part, "").at);
    if (!saved || strcmp(saved, checksum(state).at) != 0)
        tn_error_set(TN_ERROR_IO, "the file is damaged: the part does not match its checksum");
    return tn_error() ? NULL : state;
}
