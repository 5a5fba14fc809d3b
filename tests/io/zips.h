/* Building zip archives by hand, as .npz and .pt files are. */
#ifndef TESTS_IO_ZIPS_H
#define TESTS_IO_ZIPS_H

#include <stdbool.h>
#include <stddef.h>

struct zip_member {
    const char *name;
    const void *data;
    size_t size;
};

/* A member from a string literal, which may hold zeros. */
#define MEMBER(name, literal)                                                                                          \
    { name, literal, sizeof(literal) - 1 }

/* The last of `members` has a NULL name. */
void write_zip(const char *path, const struct zip_member *members, bool deflate);
#define WRITE_ZIP(path, deflate, ...) write_zip(path, (const struct zip_member[]){__VA_ARGS__, {0}}, deflate)

/* Writes two members, of which the second claims in the directory to expand to 100,000,001 bytes, as it well might. */
void write_zip_with_vast_member(const char *path, struct zip_member first, const char *second_name);

/* Overwrites the bytes that lie `offset` past the first `landmark` in a file. */
void patch_file(const char *path, const char *landmark, size_t offset, const void *data, size_t size);

#endif
