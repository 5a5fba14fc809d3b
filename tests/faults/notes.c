/* Hashes of tensors and files, by which runs are compared. */
#include "faults/sweep.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t hash;

/* FNV-1a. */
void note_bytes(const void *bytes, size_t size) {
    uint64_t mixed = hash;
    for (size_t i = 0; i < size; i++)
        mixed = (mixed ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    hash = mixed;
}

void note_text(const char *text) {
    note_bytes(text ? text : "", text ? strlen(text) + 1 : 1);
}

void note_tensor(tn_tensor *tensor) {
    note_text(tensor ? tn_dtype_name(tn_tensor_dtype(tensor)) : NULL);
    tn_tensor *dense = !tensor || tn_is_contiguous(tensor) ? tensor : tn_contiguous(tensor);
    if (!dense)
        return;
    tn_dims shape = tn_shape(dense);
    note_bytes(shape.at, (size_t)shape.count * sizeof *shape.at);
    note_bytes(tn_data_ptr(dense), (size_t)tn_numel(dense) * tn_dtype_size(tn_tensor_dtype(dense)));
}

void note_list(tn_list *list) {
    for (int64_t i = 0; i < tn_list_size(list); i++) {
        note_text(tn_list_name(list, i));
        note_tensor(tn_list_get(list, i));
    }
}

static void note_file(const char *name) {
    char bytes[4096];
    note_text(name);
    int file = open(name, O_RDONLY);
    for (ssize_t count; (count = read(file, bytes, sizeof bytes)) > 0;)
        note_bytes(bytes, (size_t)count);
    close(file);
}

void note_files(void) {
    struct dirent **entries = NULL;
    int count = scandir(".", &entries, NULL, alphasort);
    if (count < 0)
        tn_error_set(TN_ERROR_IO, "the working directory cannot be listed");
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_type != DT_DIR)
            note_file(entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

uint64_t hash_of(void (*note)(void)) {
    hash = UINT64_C(0xcbf29ce484222325);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    if (note)
        note();
    tn_scope_end(scope);
    return hash;
}
