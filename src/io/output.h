/* Replacing a file atomically and durably. The new bytes go to a file beside it, which is synced and then renamed. */
#ifndef IO_OUTPUT_H
#define IO_OUTPUT_H

#include <tensor/base.h>

struct output {
    int file; /* not a FILE, whose buffer a forked child would write again when it exits */
    int folder;
    const char *name;   /* the last part of the path */
    char temporary[48]; /* empty while the new file has no name */
    bool replaced;      /* whether the rename has happened, even if an error followed it */
};

/* If it returns false, there is nothing to end. */
bool output_begin(struct output *output, const char *path);
/* Puts the new file in place or, if an error is pending, drops it. */
bool output_end(struct output *output);

bool output_write(struct output *output, const void *data, int64_t bytes);
/* The elements in row-major order. */
bool output_write_tensor(struct output *output, tn_tensor *tensor);

/* Whether an item of a list is a tensor that has data, and so can be saved. */
bool can_be_saved(tn_tensor *tensor);
/* The tensor itself if it is contiguous and on the CPU, and otherwise a copy that is. */
tn_tensor *row_major_on_host(tn_tensor *tensor);
int64_t row_major_bytes(tn_tensor *tensor);

#endif
