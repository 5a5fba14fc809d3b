/* Writing an .npz file. */
#include "io/archive.h"
#include "io/fault.h"
#include "io/json.h"
#include "io/npy.h"

#include <stdlib.h>
#include <tensor/files.h>
#include <tensor/list.h>

static void add_array(struct new_archive *archive, const char *name, tn_tensor *tensor, bool deflate) {
    struct npy_header header;
    char *member_name;
    if (!require_utf8(name, "the name") || !npy_describe(tensor, &header))
        return;
    if (asprintf(&member_name, "%s.npy", name) < 0) {
        fault_no_memory();
        return;
    }
    archive_add(archive, member_name, header.bytes, header.length, tensor, deflate);
    free(member_name);
}

static void add_arrays(struct new_archive *archive, tn_list *tensors, bool deflate) {
    long long unnamed = 0;
    for (int64_t i = 0; i < tn_list_size(tensors) && !tn_error(); i++) {
        char numbered[32];
        const char *name = tn_list_name(tensors, i);
        if (!name) {
            snprintf(numbered, sizeof numbered, "arr_%lld", unnamed++);
            name = numbered;
        }
        add_array(archive, name, tn_list_get(tensors, i), deflate);
        fault_within(name);
    }
}

static tn_status save_npz(const char *caller, tn_list *tensors, const char *path, bool deflate) {
    struct file_call call;
    if (!file_call_begin(&call, caller, path))
        return tn_error_code();
    struct new_archive archive;
    if (archive_begin(&archive, path)) {
        add_arrays(&archive, tensors, deflate);
        archive_end(&archive);
    }
    return file_call_end(&call);
}

tn_status tn_save_npz(tn_list *tensors, const char *path) {
    return save_npz("save_npz", tensors, path, false);
}

tn_status tn_save_npz_compressed(tn_list *tensors, const char *path) {
    return save_npz("save_npz_compressed", tensors, path, true);
}
