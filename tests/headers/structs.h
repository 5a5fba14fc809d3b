/* The public structs that start with their size. list-structs writes the table from the headers. */
#ifndef TESTS_HEADERS_STRUCTS_H
#define TESTS_HEADERS_STRUCTS_H

#include <stddef.h>

struct sized_struct {
    const char *name;
    size_t size;
    size_t size_offset; /* of the member `size` */
    size_t end;         /* of the last member */
    /* NULL unless it is an options struct. */
    void (*init)(void *options, size_t size);
    size_t (*default_size)(void);
};

/* It ends with a row of zeros. */
extern const struct sized_struct sized_structs[];

#define OPTIONS_FUNCTIONS(type, defaults)                                                                              \
    static void init_##type(void *options, size_t size) {                                                              \
        type##_init(options, size);                                                                                    \
    }                                                                                                                  \
    static size_t default_size_##type(void) {                                                                          \
        return defaults().size;                                                                                        \
    }

#define LAYOUT_OF(type, last)                                                                                          \
#type, sizeof(type), offsetof(type, size), offsetof(type, last) + sizeof(((type *)NULL)->last)
#define SIZED_ROW(type, last)                                                                                          \
    { LAYOUT_OF(type, last), NULL, NULL }
#define OPTIONS_ROW(type, last)                                                                                        \
    { LAYOUT_OF(type, last), init_##type, default_size_##type }

#endif
