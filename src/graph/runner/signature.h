/* All that decides which kernels a program reaches: its inputs' metadata, and the modes and settings in force. */
#ifndef GRAPH_RUNNER_SIGNATURE_H
#define GRAPH_RUNNER_SIGNATURE_H

#include "core/list.h"

#include <tensor/program.h>

struct input {
    const char *name;
    struct tensor *tensor; /* borrowed for one run */
    int64_t leader;        /* the first input in the same storage */
    /* For a leader, the bytes of that storage that its inputs span, and whether they may leave gaps or mix dtypes. */
    int64_t start, end;
    bool is_irregular;
};

struct signature {
    struct input *inputs;
    int64_t input_count;
    int64_t *words;
    int64_t length;
};

/* The names are borrowed from the program. A signature is to be freed even if this fails. */
bool signature_init(struct signature *signature, tn_program *program);
void signature_free(struct signature *signature);
/* Describes a call. It gives NULL, or why no plan can serve it; it records no error. */
const char *signature_read(struct signature *signature, const struct list *inputs, const struct context *context);

static inline struct place input_place(const struct input *leader) {
    struct storage *storage = leader->tensor->storage;
    return (struct place){storage->data ? storage->data + leader->start : NULL, storage};
}

#endif
