/* An index from names to positions in an array. It is a balanced tree, so no choice of names in a file can slow it. */
#ifndef CORE_NAMES_H
#define CORE_NAMES_H

#include <stddef.h>
#include <stdint.h>

/* Empty when zeroed. */
struct names {
    void *tree;
};

/* The index's own copy of `text`, which lasts until names_free; or NULL, with an error. A name that has a position
   already keeps it. */
const char *names_add(struct names *names, const char *text, int64_t position);
/* The position of the name that is the first `length` bytes of `text`; or -1. */
int64_t names_find(const struct names *names, const char *text, size_t length);
void names_free(struct names *names);

/* Gives a result of names_add another position, or with -1 none. NULL is fine. */
void name_move(const char *name, int64_t position);

/* The two texts in one, which the caller frees; or NULL, with an error. */
char *name_join(const char *prefix, const char *name);

#endif
