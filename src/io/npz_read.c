/* Reading an .npz file: a zip archive of .npy files. */
#include "core/heap.h"
#include "io/archive.h"
#include "io/fault.h"
#include "io/json.h"
#include "io/load.h"
#include "io/npy.h"
#include "io/path.h"

#include <string.h>

static void add_array(const struct load *load, zip_t *archive, int64_t index, const char *name) {
    struct member member;
    if (!member_open(&member, archive, index))
        return;
    tn_scope scope = tn_scope_begin();
    tn_tensor *tensor = npy_take(&member.reader);
    if (member_close(&member))
        load_add(load, name, tensor);
    else
        load_skip(load, name);
    tn_scope_end(scope);
}

bool read_npz(const struct load *load, zip_t *archive) {
    json_t *names = json_object();
    for (int64_t i = 0; i < zip_get_num_entries(archive, 0) && !tn_error(); i++) {
        const char *member = archive_name(archive, i);
        char *name = path_ends_with(member, "/") ? NULL : heap_string(member);
        if (name && path_ends_with(name, ".npy"))
            *strrchr(name, '.') = '\0';
        if (name && put_json_once(names, name, json_null()))
            add_array(load, archive, i, name);
        free(name);
        fault_within(member);
    }
    json_decref(names);
    return !tn_error();
}
