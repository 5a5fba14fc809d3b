/* Reading files, and making tensors of their bytes. Every length is checked before memory is taken for it. */
#ifndef IO_INPUT_H
#define IO_INPUT_H

#include <tensor/base.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the file formats are read as a little-endian host would");

/* The most bytes of a header, an index or a pickle. The safetensors library has the same limit. */
enum { LARGEST_HEADER = 100000000 };

struct input {
    int descriptor;
    int64_t size;
};

/* Opens a regular file. */
bool input_open(struct input *input, const char *path);
void input_close(const struct input *input);

/* The next `left` bytes of a file, of memory, or of a member of an archive. */
struct reader {
    bool (*fetch)(const struct reader *reader, void *to, int64_t bytes);
    const void *source;
    int64_t position, left;
};

struct reader reader_of_input(const struct input *input, int64_t start);
struct reader reader_of_memory(const void *memory, int64_t bytes);

/* `what` names the bytes in an error, as in "the header". */
bool reader_take(struct reader *reader, void *to, int64_t bytes, const char *what);
/* At most `limit` bytes, with a zero after them, for the caller to free. */
char *reader_take_text(struct reader *reader, uint64_t bytes, int64_t limit, const char *what);
/* It is an error if any bytes are left. */
bool reader_is_finished(const struct reader *reader);
/* Row-major elements, in a new CPU tensor. */
tn_tensor *reader_take_tensor(struct reader *reader, tn_dims shape, tn_dtype dtype, bool big_endian);

/* Adds a size from a file to a shape. */
bool shape_append(tn_dims *shape, int64_t size);
/* The bytes of a row-major tensor; or -1, with an error, if they overflow. */
int64_t shape_bytes(tn_dims shape, tn_dtype dtype);

#endif
