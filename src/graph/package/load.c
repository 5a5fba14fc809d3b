/* The functions that load a program, and telling the two formats apart. */
#include "core/error.h"
#include "core/handle.h"
#include "core/options.h"
#include "graph/package/format.h"

struct request {
    tn_program_load_options options;
    tn_program *program;
    tn_list *extra_files; /* NULL if they are not wanted */
};

static bool check_total_size(zip_t *archive, int64_t limit) {
    uint64_t total = 0;
    for (int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        zip_stat_t status;
        if (zip_stat_index(archive, (zip_uint64_t)i, 0, &status) == 0)
            total += status.size;
    }
    return total <= (uint64_t)limit ||
           fault("its contents have %llu bytes, and the limit is %lld", (unsigned long long)total, (long long)limit);
}

/* A .pt2 file keeps everything in one folder, which has the name that the file was first given. */
static bool find_root(struct bundle *bundle, const char *landmark) {
    for (int64_t i = 0; i < zip_get_num_entries(bundle->archive, 0); i++) {
        const char *path = archive_name(bundle->archive, i), *slash = strchr(path, '/');
        const char *name = slash ? slash + 1 : path;
        if (same_text(name, landmark)) {
            bundle->root = path;
            bundle->root_length = (int)(name - path);
            return true;
        }
    }
    return false;
}

static bool read_either_format(struct bundle *bundle, tn_program *program) {
    if (bundle_find(bundle, "", PACKAGE_DOCUMENT) >= 0)
        return read_package(bundle, program);
    if (find_root(bundle, "archive_format"))
        return read_pt2(bundle, program);
    if (find_root(bundle, "serialized_exported_program.json"))
        tn_error_set(TN_ERROR_UNSUPPORTED, "it has the layout of an early PyTorch; export it with 2.9 or later");
    else if (find_root(bundle, "constants.pkl"))
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "it is a TorchScript program; use torch.export.export and torch.export.save");
    else if (find_root(bundle, "data.pkl"))
        fault("it comes from torch.save, and has no program; tn_load reads its tensors");
    return fault("it is a zip archive, but neither a .pt2 file nor a package");
}

static void read_extra_files(const struct bundle *bundle, tn_list *files) {
    for (int64_t i = 0; i < zip_get_num_entries(bundle->archive, 0) && !tn_error(); i++) {
        const char *name = bundle_name_in(bundle, i, EXTRA_FOLDER);
        if (name)
            tn_list_append_named(files, name, bundle_elements(bundle, i, TN_UINT8));
    }
}

/* Whatever an op or the graph refused came from the file. */
static void blame_file(void) {
    tn_saved_error found;
    tn_error_take(&found);
    if (found.code != TN_ERROR_MEMORY && found.code != TN_ERROR_DTYPE && found.code != TN_ERROR_UNSUPPORTED)
        found.code = TN_ERROR_IO;
    tn_error_restore(&found);
}

/* Takes over the archive, which may be NULL. */
static void read_archive(const struct request *request, zip_t *archive) {
    if (!archive)
        return;
    struct bundle bundle = {.archive = archive, .root = "", .storages = tn_list_new(), .missing = tn_list_new()};
    if (!check_total_size(archive, request->options.max_bytes) || !read_either_format(&bundle, request->program))
        blame_file();
    else if (bundle_has_all_ops(&bundle, request->options.missing_ops) && request->extra_files)
        read_extra_files(&bundle, request->extra_files);
    zip_discard(archive);
}

static bool starts_like_zip(struct reader reader) {
    char start[2] = {0};
    if (reader.left == 0)
        return fault("the file is empty");
    reader_take(&reader, start, sizeof start, "it");
    return memcmp(start, "PK", sizeof start) == 0 ||
           fault("it is not a .pt2 file or a package, which are zip archives");
}

/* ---- The public functions ---- */

void tn_program_load_options_init(tn_program_load_options *options, size_t size) {
    tn_program_load_options defaults = {.size = sizeof defaults, .device = tn_cpu(), .max_bytes = INT64_MAX};
    options_write(options, size, &defaults, sizeof defaults);
}

static bool request_begin(struct request *request, const tn_program_load_options *options, tn_list **extra_files) {
    *request = (struct request){tn_program_load_defaults(), tn_program_new(), extra_files ? tn_list_new() : NULL};
    if (!options_read(&request->options, sizeof request->options, options, "program_load"))
        return false;
    if (request->options.max_bytes < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "program_load: `max_bytes` is negative");
    if (request->options.missing_ops)
        handle_get(request->options.missing_ops, KIND_LIST, "program_load");
    /* A bad device is the caller's fault and not the file's, so it is found first. */
    if (!tn_device_equal(request->options.device, tn_cpu()))
        tn_free(tn_empty(TN_DIMS(0), TN_UINT8, request->options.device));
    return !tn_error();
}

static tn_program *request_end(const struct request *request, tn_list **extra_files) {
    tn_program *program = request->program;
    if (tn_error() || request->options.device.type != TN_DEVICE_CPU) {
        program = tn_error() ? NULL : tn_program_to(program, request->options.device);
        tn_free(request->program);
    }
    if (!program)
        tn_free(request->extra_files);
    if (extra_files)
        *extra_files = program ? request->extra_files : NULL;
    return program;
}

tn_program *tn_program_load(const char *path) {
    return tn_program_load_with(path, NULL, NULL);
}

tn_program *tn_program_load_with(const char *path, const tn_program_load_options *options, tn_list **extra_files) {
    struct request request;
    struct file_call call;
    if (request_begin(&request, options, extra_files) && file_call_begin(&call, "program_load", path)) {
        struct input input;
        if (input_open(&input, path)) {
            if (starts_like_zip(reader_of_input(&input, 0)))
                read_archive(&request, archive_open(&input));
            input_close(&input);
        }
        file_call_end(&call);
    }
    return request_end(&request, extra_files);
}

tn_program *tn_program_load_from_memory(const void *data, size_t bytes, const tn_program_load_options *options,
                                        tn_list **extra_files) {
    struct request request;
    struct file_call call;
    if (request_begin(&request, options, extra_files) && require_pointer(data, "program_load", "data") &&
        file_call_begin(&call, "program_load", "memory")) {
        if (starts_like_zip(reader_of_memory(data, (int64_t)bytes)))
            read_archive(&request, archive_open_memory(data, bytes));
        file_call_end(&call);
    }
    return request_end(&request, extra_files);
}
