/* The functions that load, and telling a file's format from its first bytes. */
#include "io/load.h"
#include "core/options.h"
#include "io/archive.h"
#include "io/fault.h"
#include "io/npy.h"
#include "io/path.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tensor/creation.h>
#include <tensor/list.h>

bool load_add(const struct load *load, const char *name, tn_tensor *tensor) {
    return tn_list_append_named(load->tensors, name, tn_to_device(tensor, load->options.device)) == TN_OK;
}

bool load_skip(const struct load *load, const char *name) {
    tn_status code = tn_error_code();
    if (load->options.skip_unsupported && (code == TN_ERROR_DTYPE || code == TN_ERROR_UNSUPPORTED)) {
        tn_error_clear();
        if (load->is_shard)
            tn_list_append_named(load->tensors, name, NULL);
    }
    return !tn_error();
}

/* ---- Formats ---- */

enum format { FORMAT_ANY, FORMAT_SAFETENSORS, FORMAT_INDEX, FORMAT_NPY, FORMAT_ZIP, FORMAT_PICKLE, FORMAT_LFS_POINTER };

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Safetensors has no magic number, and its first four bytes, a length, can be anything. `head` is padded with zeros. */
static enum format guess_format(const char *head, const char *path) {
    if (starts_with(head, NPY_MAGIC))
        return FORMAT_NPY;
    if (head[7] == 0 && head[8] == '{')
        return FORMAT_SAFETENSORS;
    if (starts_with(head, "PK\3\4") || starts_with(head, "PK\5\6"))
        return FORMAT_ZIP;
    if (head[0] == '\x80' && head[1] >= 2 && head[1] <= 5 && head[2] != 0)
        return FORMAT_PICKLE;
    if (starts_with(head, "version https://git-lfs"))
        return FORMAT_LFS_POINTER;
    if ((head[strspn(head, " \t\r\n")] == '{' && head[7]) || path_ends_with(path, ".json"))
        return FORMAT_INDEX;
    return head[7] == 0 || head[8] == '{' ? FORMAT_SAFETENSORS : FORMAT_ANY;
}

static bool read_archive(const struct load *load, const struct input *input) {
    zip_t *archive = archive_open(input);
    if (!archive)
        return false;
    int64_t pickle = find_pt_pickle(archive);
    bool done = pickle >= 0 ? read_pt(load, archive, pickle)
                : zip_name_locate(archive, "package.json", ZIP_FL_ENC_RAW) >= 0
                    ? fault("it is a package with a program; open it with tn_program_load")
                    : read_npz(load, archive);
    zip_discard(archive);
    return done;
}

static bool read_format(const struct load *load, const struct input *input, const char *path, enum format wanted) {
    char head[64] = {0};
    struct reader reader = reader_of_input(input, 0);
    if (input->size == 0)
        return fault("the file is empty");
    if (!reader_take(&reader, head, input->size < (int64_t)sizeof head ? input->size : (int64_t)sizeof head - 1, "it"))
        return false;
    enum format format = guess_format(head, path);
    if (format == FORMAT_LFS_POINTER)
        return fault("it is a Git LFS pointer; fetch the real file with `git lfs pull`");
    if (wanted != FORMAT_ANY && format != wanted)
        return fault("it is not %s file", wanted == FORMAT_NPY ? "an .npy" : "a safetensors");
    switch (format) {
    case FORMAT_SAFETENSORS:
        return read_safetensors(load, input);
    case FORMAT_INDEX:
        return read_shard_index(load, input, path);
    case FORMAT_NPY:
        return read_npy(load, input);
    case FORMAT_ZIP:
        return read_archive(load, input);
    case FORMAT_PICKLE:
        tn_error_set(TN_ERROR_UNSUPPORTED, "it is a bare pickle, as in PyTorch's legacy format from before 1.6; in "
                                           "Python, write it again with torch.save(torch.load(path), new_path)");
        return false;
    default:
        return fault("it is not a safetensors, index, .npy, .npz or .pt file");
    }
}

static bool load_file(const struct load *load, const char *path, enum format wanted) {
    struct input input;
    if (!input_open(&input, path))
        return false;
    bool done = read_format(load, &input, path, wanted);
    input_close(&input);
    fault_blame_file();
    return done;
}

bool load_any_file(const struct load *load, const char *path) {
    return load_file(load, path, FORMAT_ANY);
}

static bool load_folder(const struct load *load, const char *folder) {
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                                        "pytorch_model.bin.index.json"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char path[PATH_MAX + 32];
        struct stat status;
        snprintf(path, sizeof path, "%s/%s", folder, names[i]);
        if (lstat(path, &status) == 0 || errno != ENOENT)
            return load_any_file(load, path) || fault_within(names[i]);
    }
    return fault("the folder has no model.safetensors or pytorch_model.bin, nor an index of either");
}

/* ---- The public functions ---- */

void tn_load_options_init(tn_load_options *options, size_t size) {
    tn_load_options defaults = {.size = sizeof defaults, .device = tn_cpu(), .mmap = true};
    options_write(options, size, &defaults, sizeof defaults);
}

static tn_list *load_path(const char *caller, const char *path, enum format wanted, const tn_load_options *options,
                          tn_metadata **metadata) {
    struct load load = {.options = tn_load_defaults(), .tensors = tn_list_new(), .metadata = tn_metadata_new()};
    struct file_call call;
    if (options_read(&load.options, sizeof load.options, options, caller) && file_call_begin(&call, caller, path)) {
        /* A bad device is the caller's fault and not the file's, so it is found first. */
        bool has_device = tn_empty(TN_DIMS(0), TN_UINT8, load.options.device) != NULL;
        struct stat status;
        if (has_device && wanted == FORMAT_ANY && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
            load_folder(&load, path);
        else if (has_device)
            load_file(&load, path, wanted);
        file_call_end(&call);
    }
    if (metadata)
        *metadata = tn_error() ? NULL : load.metadata;
    if (!metadata || tn_error())
        tn_free(load.metadata);
    if (!tn_error())
        return load.tensors;
    tn_free(load.tensors);
    return NULL;
}

tn_list *tn_load(const char *path) {
    return load_path("load", path, FORMAT_ANY, NULL, NULL);
}

tn_list *tn_load_with(const char *path, const tn_load_options *options, tn_metadata **metadata) {
    return load_path("load", path, FORMAT_ANY, options, metadata);
}

tn_list *tn_load_safetensors(const char *path, tn_metadata **metadata) {
    return load_path("load_safetensors", path, FORMAT_SAFETENSORS, NULL, metadata);
}

tn_tensor *tn_load_npy(const char *path) {
    tn_list *loaded = load_path("load_npy", path, FORMAT_NPY, NULL, NULL);
    tn_tensor *tensor = loaded ? tn_list_get(loaded, 0) : NULL;
    tn_free(loaded);
    return tensor;
}
