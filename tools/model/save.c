/* tensor-model save. */
#include "commands.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static tn_tensor *read_bytes(const char *path) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        tn_error_set(TN_ERROR_IO, "%s: it is not a regular file", path);
    FILE *file = exists && !tn_error() ? fopen(path, "rb") : NULL;
    if (!file) {
        tn_error_set(TN_ERROR_IO, "%s: %s", path, strerror(errno));
        return NULL;
    }
    size_t size = (size_t)status.st_size;
    tn_tensor *bytes = tn_empty(TN_DIMS(status.st_size), TN_UINT8, tn_cpu());
    if (bytes && size > 0 && fread(tn_data_ptr(bytes), 1, size, file) != size)
        tn_error_set(TN_ERROR_IO, "%s: cannot read all of it", path);
    fclose(file);
    return bytes;
}

void save_package(const struct request *request) {
    tn_list *extra_files;
    tn_program *program = tn_program_load_with(request->model, NULL, &extra_files);
    for (int i = 0; i < request->extra_files.count && !tn_error(); i++) {
        const char *path = request->extra_files.at[i], *slash = strrchr(path, '/');
        tn_list_set_named(extra_files, slash ? slash + 1 : path, read_bytes(path));
    }
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.pack = false;
    tn_program_save(request->optimize ? tn_program_optimize(program, &options) : program, request->outputs.at[0],
                    extra_files);
}
