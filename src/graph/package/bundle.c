/* An open archive that holds a program. */
#include "graph/package/bundle.h"
#include "core/heap.h"
#include "dispatch/registry.h"

int64_t bundle_find(const struct bundle *bundle, const char *folder, const char *name) {
    char *path;
    if (asprintf(&path, "%.*s%s%s", bundle->root_length, bundle->root, folder, name) < 0) {
        fault_no_memory();
        return -1;
    }
    int64_t index = zip_name_locate(bundle->archive, path, 0);
    free(path);
    return index;
}

const char *bundle_name_in(const struct bundle *bundle, int64_t index, const char *folder) {
    const char *path = archive_name(bundle->archive, index);
    if (strncmp(path, bundle->root, (size_t)bundle->root_length) != 0)
        return NULL;
    const char *name = after_prefix(path + bundle->root_length, folder);
    return name && *name && name[strlen(name) - 1] != '/' ? name : NULL;
}

static int64_t require_member(const struct bundle *bundle, const char *folder, const char *name) {
    int64_t index = tn_error() ? -1 : bundle_find(bundle, folder, name);
    if (index < 0)
        fault("the archive has no \"%s%.160s\"", folder, name);
    return index;
}

json_t *bundle_json(const struct bundle *bundle, const char *folder, const char *name) {
    int64_t index = require_member(bundle, folder, name);
    if (index < 0)
        return NULL;
    struct member member;
    json_t *object = NULL;
    if (member_open(&member, bundle->archive, index)) {
        object = read_json_object(&member.reader, (uint64_t)member.reader.left, "it");
        member_close(&member);
    }
    if (fault_within(name))
        return object;
    json_decref(object);
    return NULL;
}

tn_tensor *bundle_elements(const struct bundle *bundle, int64_t index, tn_dtype dtype) {
    struct member member;
    tn_tensor *elements = NULL;
    if (member_open(&member, bundle->archive, index)) {
        tn_dims shape = TN_DIMS(member.reader.left / (int64_t)tn_dtype_size(dtype));
        elements = reader_take_tensor(&member.reader, shape, dtype, false);
        member_close(&member);
    }
    return fault_within(archive_name(bundle->archive, index) + bundle->root_length) ? elements : NULL;
}

static tn_tensor *shared_storage(const struct bundle *bundle, int64_t index, tn_dtype dtype) {
    char key[48];
    snprintf(key, sizeof key, "%lld %d", (long long)index, dtype);
    if (tn_list_index(bundle->storages, key) < 0)
        tn_list_append_named(bundle->storages, key, bundle_elements(bundle, index, dtype));
    return tn_list_find(bundle->storages, key);
}

tn_tensor *bundle_tensor(const struct bundle *bundle, const char *folder, const char *name,
                         const struct placement *placement) {
    if (placement->offset < 0)
        fault("its offset is negative: %lld", (long long)placement->offset);
    if (tn_error())
        return NULL;
    /* An empty view may start past the end of its storage. */
    if (shape_bytes(placement->shape, placement->dtype) == 0)
        return tn_empty(placement->shape, placement->dtype, tn_cpu());
    int64_t index = require_member(bundle, folder, name);
    if (index < 0)
        return NULL;
    tn_tensor *storage = shared_storage(bundle, index, placement->dtype);
    return tn_detach(tn_as_strided(storage, placement->shape, placement->strides, placement->offset));
}

/* ---- Missing ops ---- */

void bundle_lacks_op(const struct bundle *bundle, const char *name) {
    char full[200];
    snprintf(full, sizeof full, "%s%s", strstr(name, "::") ? "" : "aten::", name);
    tn_list_set_named(bundle->missing, full, NULL);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool bundle_has_all_ops(const struct bundle *bundle, tn_list *report) {
    int64_t count = tn_list_size(bundle->missing), shown = 0;
    const char **names = count > 0 && !tn_error() ? heap_zeroed((size_t)count, sizeof *names) : NULL;
    if (!names)
        return !tn_error();
    int64_t left_out = 0;
    for (int64_t i = 0; i < count; i++) {
        names[i] = tn_list_name(bundle->missing, i);
        left_out += op_is_left_out(names[i]);
    }
    qsort(names, (size_t)count, sizeof *names, compare_names);
    for (int64_t i = 0; report && i < count; i++)
        tn_list_append_named(report, names[i], NULL);
    /* The rest of a message is for the path. */
    char text[TN_ERROR_MESSAGE_SIZE - 200];
    size_t length = 0;
    for (; shown < count && length + strlen(names[shown]) + 32 < sizeof text; shown++)
        length += (size_t)sprintf(text + length, "%s%s", shown > 0 ? ", " : "", names[shown]);
    if (shown < count)
        sprintf(text + length, ", and %lld more", (long long)(count - shown));
    const char *lack = left_out == count ? "TN_OPS left out of this build"
                       : left_out > 0    ? "this library lacks, or that TN_OPS left out of this build"
                                         : "this library lacks";
    tn_error_set(TN_ERROR_NOT_FOUND, "it needs %lld op%s that %s: %s", (long long)count, count > 1 ? "s" : "", lack,
                 text);
    free(names);
    return false;
}
