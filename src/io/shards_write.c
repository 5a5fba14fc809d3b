/* Writing a sharded model. Renaming the index is the one step that replaces the old set, so the new shards must not
   disturb the old ones: the second save's are named model-00001-of-00002.2.safetensors, the third's as the first's. */
#include "core/heap.h"
#include "io/fault.h"
#include "io/json.h"
#include "io/output.h"
#include "io/path.h"
#include "io/safetensors.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <tensor/list.h>
#include <unistd.h>

#define INDEX_SUFFIX ".safetensors.index.json"
#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"

enum { MOST_SHARDS = 99999 };

struct plan {
    tn_list *tensors;
    const char *index_path;
    int stem_length; /* of the index's name, without its suffix */
    int64_t *starts; /* each shard's first item, and then the list's size */
    int count;       /* of shards */
    int generation;  /* from 1 */
    int64_t total_bytes;
};

struct shard_name {
    char text[NAME_MAX + 64];
};

static struct shard_name shard_name(const struct plan *plan, int shard) {
    char generation[16] = "";
    if (plan->generation > 1)
        snprintf(generation, sizeof generation, ".%d", plan->generation);
    struct shard_name name;
    snprintf(name.text, sizeof name.text, "%.*s-%05d-of-%05d%s.safetensors", plan->stem_length,
             path_last_part(plan->index_path), shard + 1, plan->count, generation);
    return name;
}

/* Whether some save through this index could have written the file. */
static bool is_shard_name(const struct plan *plan, const char *name) {
    if (strncmp(name, path_last_part(plan->index_path), (size_t)plan->stem_length) != 0)
        return false;
    /* An extended pattern would allocate, and this runs when the save can no longer fail. */
    const char *rest = name + plan->stem_length;
    if (fnmatch("-" FIVE_DIGITS "-of-" FIVE_DIGITS ".*", rest, 0) != 0)
        return false;
    rest += strlen("-00001-of-00002");
    size_t digits = strspn(rest + 1, "0123456789");
    return strcmp(digits > 0 ? rest + 1 + digits : rest, ".safetensors") == 0;
}

/* ---- Planning ---- */

static bool find_stem(struct plan *plan) {
    const char *name = path_last_part(plan->index_path);
    size_t length = strlen(name), suffix = strlen(INDEX_SUFFIX);
    if (length <= suffix || length > NAME_MAX || !path_ends_with(name, INDEX_SUFFIX)) {
        tn_error_set(TN_ERROR_ARGUMENT, "the path must end in a name such as model" INDEX_SUFFIX);
        return false;
    }
    plan->stem_length = (int)(length - suffix);
    return require_utf8(name, "the index's name");
}

static bool divide(struct plan *plan, int64_t max_shard_bytes) {
    if (max_shard_bytes <= 0) {
        tn_error_set(TN_ERROR_ARGUMENT, "`max_shard_bytes` must be positive, but is %lld", (long long)max_shard_bytes);
        return false;
    }
    int64_t size = tn_list_size(plan->tensors), room = max_shard_bytes;
    plan->starts = heap_zeroed((size_t)size + 2, sizeof *plan->starts);
    if (!plan->starts)
        return false;
    plan->count = 1;
    for (int64_t i = 0; i < size && !tn_error(); i++) {
        tn_tensor *tensor = tn_list_get(plan->tensors, i);
        int64_t bytes = row_major_bytes(tensor);
        tn_free(tensor);
        if (bytes > room && i > 0) {
            plan->starts[plan->count++] = i;
            room = max_shard_bytes;
        }
        room -= bytes;
        if (__builtin_add_overflow(plan->total_bytes, bytes, &plan->total_bytes) || plan->count > MOST_SHARDS)
            tn_error_set(TN_ERROR_ARGUMENT, "the tensors need more than %d shards, or 2^63 bytes", MOST_SHARDS);
    }
    plan->starts[plan->count] = size;
    return !tn_error();
}

static bool names_are_free(const struct plan *plan, DIR *folder) {
    struct stat status;
    for (int shard = 0; shard < plan->count; shard++)
        if (fstatat(dirfd(folder), shard_name(plan, shard).text, &status, AT_SYMLINK_NOFOLLOW) == 0)
            return false;
    return true;
}

/* ---- Writing ---- */

static void write_shards(const struct plan *plan, tn_metadata *metadata) {
    for (int shard = 0; shard < plan->count && !tn_error(); shard++) {
        struct shard_name name = shard_name(plan, shard);
        char *path = path_beside(plan->index_path, name.text);
        if (path)
            safetensors_write(plan->tensors, plan->starts[shard], plan->starts[shard + 1], path, metadata);
        free(path);
        fault_within(name.text);
    }
}

static char *index_text(const struct plan *plan) {
    json_t *index = json_pack("{s:{s:I}, s:{}}", "metadata", "total_size", (json_int_t)plan->total_bytes, "weight_map");
    json_t *map = json_object_get(index, "weight_map");
    for (int shard = 0; shard < plan->count; shard++)
        for (int64_t i = plan->starts[shard]; i < plan->starts[shard + 1]; i++)
            put_json(map, tn_list_name(plan->tensors, i), json_string(shard_name(plan, shard).text));
    char *text = dump_json(index, JSON_INDENT(2), "the index");
    json_decref(index);
    return text;
}

/* Returns whether the new index is in place. */
static bool write_index(const struct plan *plan) {
    struct output output = {0};
    char *text = index_text(plan);
    if (text && output_begin(&output, plan->index_path)) {
        output_write(&output, text, (int64_t)strlen(text));
        output_end(&output);
    }
    free(text);
    return output.replaced;
}

/* Those of a save that was killed go too. */
static void remove_other_shards(const struct plan *plan, DIR *folder) {
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if (!is_shard_name(plan, entry->d_name))
            continue;
        int shard = (int)strtol(entry->d_name + plan->stem_length + 1, NULL, 10) - 1;
        if (shard < 0 || shard >= plan->count || strcmp(entry->d_name, shard_name(plan, shard).text) != 0)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
}

static void replace_set(struct plan *plan, tn_metadata *metadata, DIR *folder) {
    plan->generation = 1;
    while (!names_are_free(plan, folder))
        plan->generation++;
    write_shards(plan, metadata);
    if (!write_index(plan)) {
        for (int shard = 0; shard < plan->count; shard++)
            unlinkat(dirfd(folder), shard_name(plan, shard).text, 0);
    } else if (!tn_error()) {
        /* After a failed sync, a crash could still bring back the old index, which needs its shards. */
        remove_other_shards(plan, folder);
    }
}

tn_status tn_save_safetensors_sharded(tn_list *tensors, const char *index_path, tn_metadata *metadata,
                                      int64_t max_shard_bytes) {
    struct file_call call;
    if (!file_call_begin(&call, "save_safetensors_sharded", index_path))
        return tn_error_code();
    struct plan plan = {.tensors = tensors, .index_path = index_path};
    bool planned = find_stem(&plan) && safetensors_check(tensors) && divide(&plan, max_shard_bytes);
    char *folder_path = planned ? path_beside(index_path, ".") : NULL;
    DIR *folder = folder_path ? opendir(folder_path) : NULL;
    if (folder) {
        replace_set(&plan, metadata, folder);
        closedir(folder);
    } else if (folder_path) {
        fault_from_system("open its folder");
    }
    free(folder_path);
    free(plan.starts);
    return file_call_end(&call);
}
