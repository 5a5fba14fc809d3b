/* Reading files, and making tensors of their bytes. */
#include "io/input.h"
#include "core/heap.h"
#include "io/fault.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <unistd.h>

bool input_open(struct input *input, const char *path) {
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    input->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (input->descriptor < 0)
        return fault_from_system("open the file");
    struct stat status;
    if (fstat(input->descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        input_close(input);
        return fault("it is not a regular file");
    }
    input->size = status.st_size;
    return true;
}

void input_close(const struct input *input) {
    close(input->descriptor);
}

/* ---- Readers ---- */

static bool fetch_from_input(const struct reader *reader, void *to, int64_t bytes) {
    const struct input *input = reader->source;
    for (int64_t done = 0; done < bytes;) {
        ssize_t count = pread(input->descriptor, (char *)to + done, (size_t)(bytes - done), reader->position + done);
        if (count > 0)
            done += count;
        else if (count == 0)
            return fault("the file shrank while it was being read");
        else if (errno != EINTR)
            return fault_from_system("read the file");
    }
    return true;
}

struct reader reader_of_input(const struct input *input, int64_t start) {
    return (struct reader){fetch_from_input, input, start, input->size - start};
}

static bool fetch_from_memory(const struct reader *reader, void *to, int64_t bytes) {
    memcpy(to, (const char *)reader->source + reader->position, (size_t)bytes);
    return true;
}

struct reader reader_of_memory(const void *memory, int64_t bytes) {
    return (struct reader){fetch_from_memory, memory, 0, bytes};
}

static bool reader_has(const struct reader *reader, int64_t bytes, const char *what) {
    return bytes <= reader->left || fault("%s is cut short: it needs %lld bytes, and %lld are left", what,
                                          (long long)bytes, (long long)reader->left);
}

bool reader_take(struct reader *reader, void *to, int64_t bytes, const char *what) {
    if (!reader_has(reader, bytes, what) || (bytes > 0 && !reader->fetch(reader, to, bytes)))
        return false;
    reader->position += bytes;
    reader->left -= bytes;
    return true;
}

char *reader_take_text(struct reader *reader, uint64_t bytes, int64_t limit, const char *what) {
    if (bytes > (uint64_t)limit) {
        fault("%s has %llu bytes, and the limit is %lld", what, (unsigned long long)bytes, (long long)limit);
        return NULL;
    }
    char *text = reader_has(reader, (int64_t)bytes, what) ? heap_alloc(bytes + 1) : NULL;
    if (!text || !reader_take(reader, text, (int64_t)bytes, what)) {
        free(text);
        return NULL;
    }
    text[bytes] = '\0';
    return text;
}

bool reader_is_finished(const struct reader *reader) {
    return reader->left == 0 || fault("%lld bytes follow its data", (long long)reader->left);
}

/* ---- Tensors ---- */

static void reverse_each(uint8_t *data, int64_t bytes, int64_t width) {
    for (int64_t start = 0; start < bytes; start += width) {
        for (int64_t low = start, high = start + width - 1; low < high; low++, high--) {
            uint8_t byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

tn_tensor *reader_take_tensor(struct reader *reader, tn_dims shape, tn_dtype dtype, bool big_endian) {
    int64_t bytes = shape_bytes(shape, dtype);
    tn_tensor *tensor = bytes >= 0 && reader_has(reader, bytes, "the data") ? tn_empty(shape, dtype, tn_cpu()) : NULL;
    if (!tensor)
        return NULL;
    uint8_t *data = tn_data_ptr(tensor);
    if (!reader_take(reader, data, bytes, "the data"))
        return NULL;
    if (big_endian)
        reverse_each(data, bytes, (int64_t)tn_dtype_size(dtype) / (tn_dtype_is_complex(dtype) ? 2 : 1));
    /* Kernels count on 0 or 1, where other libraries take any other byte as true. */
    for (int64_t i = 0; dtype == TN_BOOL && i < bytes; i++)
        data[i] = data[i] != 0;
    return tensor;
}

bool shape_append(tn_dims *shape, int64_t size) {
    if (size < 0)
        return fault("a size or a stride is negative: %lld", (long long)size);
    if (shape->count == TN_MAX_DIMS)
        return fault("the shape has more than %d dimensions", TN_MAX_DIMS);
    shape->at[shape->count++] = size;
    return true;
}

int64_t shape_bytes(tn_dims shape, tn_dtype dtype) {
    int64_t bytes = (int64_t)tn_dtype_size(dtype);
    for (int64_t d = 0; d < shape.count; d++) {
        if (__builtin_mul_overflow(bytes, shape.at[d], &bytes)) {
            fault("the shape %s is too large", tn_dims_text(shape).text);
            return -1;
        }
    }
    return bytes;
}
