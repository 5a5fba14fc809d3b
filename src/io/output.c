/* Replacing a file atomically and durably. */
#include "io/output.h"
#include "core/heap.h"
#include "io/fault.h"
#include "io/input.h"
#include "io/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <unistd.h>

/* ---- The new file ---- */

#define OWN_DESCRIPTORS "/proc/self/fd"

static int create_named(const struct output *output, mode_t mode) {
    return openat(output->folder, output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

static int link_nameless(const struct output *output, mode_t unused) {
    (void)unused;
    char self[48];
    snprintf(self, sizeof self, OWN_DESCRIPTORS "/%d", output->file);
    return linkat(AT_FDCWD, self, output->folder, output->temporary, AT_SYMLINK_FOLLOW);
}

/* Tries temporary names until `claim` finds one free, and gives its result. */
static int claim_temporary_name(struct output *output, int (*claim)(const struct output *, mode_t), mode_t mode) {
    static atomic_uint serial;
    int result;
    do {
        snprintf(output->temporary, sizeof output->temporary, ".tensor-%d-%u.tmp", (int)getpid(), serial++);
        result = claim(output, mode);
    } while (result < 0 && errno == EEXIST);
    if (result < 0)
        output->temporary[0] = '\0';
    return result;
}

/* A file without a name vanishes even if the process is killed. Some file systems, such as NFS, cannot make one. */
static int create_new_file(struct output *output, mode_t mode) {
    bool can_link = access(OWN_DESCRIPTORS, X_OK) == 0;
    int descriptor = can_link ? openat(output->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode) : -1;
    return descriptor >= 0 ? descriptor : claim_temporary_name(output, create_named, mode);
}

static bool open_new_file(struct output *output) {
    struct stat old;
    bool exists = fstatat(output->folder, *output->name ? output->name : ".", &old, 0) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fault("it is not a regular file, so it will not be replaced");
    mode_t mode = exists ? old.st_mode & 0777 : 0666;
    output->file = create_new_file(output, mode);
    if (output->file < 0)
        return fault_from_system("create a file in its folder");
    /* This undoes the umask. A file system without permissions may refuse, which does no harm. */
    if (exists)
        fchmod(output->file, mode);
    return true;
}

bool output_begin(struct output *output, const char *path) {
    *output = (struct output){.file = -1, .name = path_last_part(path)};
    char *folder = tn_error() ? NULL : path_beside(path, ".");
    if (!folder)
        return false;
    output->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (output->folder < 0)
        fault_from_system("open its folder");
    free(folder);
    return output->folder >= 0 && (open_new_file(output) || output_end(output));
}

static bool put_in_place(struct output *output) {
    if (TEMP_FAILURE_RETRY(fsync(output->file)) != 0)
        return fault_from_system("write the file");
    if (!*output->temporary && claim_temporary_name(output, link_nameless, 0) != 0)
        return fault_from_system("name the new file");
    if (renameat(output->folder, output->temporary, output->folder, output->name) != 0)
        return fault_from_system("put the new file in place");
    output->replaced = true;
    /* EINVAL comes from a file system that has no way to sync a folder. */
    return TEMP_FAILURE_RETRY(fsync(output->folder)) == 0 || errno == EINVAL ||
           fault_from_system("sync the folder, though the new file is in place");
}

bool output_end(struct output *output) {
    bool done = !tn_error() && put_in_place(output);
    if (output->file >= 0)
        close(output->file);
    if (*output->temporary && !output->replaced)
        unlinkat(output->folder, output->temporary, 0);
    close(output->folder);
    return done;
}

/* ---- Its contents ---- */

bool output_write(struct output *output, const void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes && !tn_error();) {
        ssize_t count = write(output->file, (const char *)data + done, (size_t)(bytes - done));
        if (count >= 0)
            done += count;
        else if (errno != EINTR)
            fault_from_system("write the file");
    }
    return !tn_error();
}

bool output_write_tensor(struct output *output, tn_tensor *tensor) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *dense = row_major_on_host(tensor);
    bool done = dense && output_write(output, tn_data_ptr(dense), row_major_bytes(dense));
    tn_scope_end(scope);
    return done;
}

bool can_be_saved(tn_tensor *tensor) {
    if (!tensor)
        tn_error_set(TN_ERROR_HANDLE, "the tensor is NULL");
    else if (tn_tensor_device(tensor).type == TN_DEVICE_META)
        tn_error_set(TN_ERROR_DEVICE, "a tensor on the meta device has no data");
    return !tn_error();
}

tn_tensor *row_major_on_host(tn_tensor *tensor) {
    /* Detaching is an op, and so refuses a released storage. */
    return tn_contiguous(tn_to(tn_detach(tensor), tn_cpu(), TN_DTYPE_AUTO, false, TN_CONTIGUOUS_FORMAT));
}

int64_t row_major_bytes(tn_tensor *tensor) {
    return shape_bytes(tn_shape(tensor), tn_tensor_dtype(tensor));
}
