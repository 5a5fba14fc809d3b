/* The parts of a checkpoint: each is an object with a name, whose state is a list of tensors. */
#ifndef RESUME_PARTS_H
#define RESUME_PARTS_H

#include "nn/changes.h"

#include <tensor/resume.h>

enum { LONGEST_PART_NAME = 64, MOST_OTHERS = 1024 };

/* In the order of loading. */
enum part_kind {
    PART_TENSORS,
    PART_GENERATOR,
    PART_SCALER,
    PART_SCHEDULER,
    PART_LOADER,
    PART_AVERAGE,
    PART_OPTIMIZER,
    PART_MODULE,
    PART_KINDS
};

struct part {
    const char *name;
    void *object;
    enum part_kind kind;
    tn_list *incoming; /* during a load */
};

/* The handles that it makes belong to the innermost scope. The caller frees `at`. */
struct parts {
    struct part *at; /* in the order of loading */
    int64_t count;
    tn_tensor *step;
};

/* Checks a caller's struct, and lists its objects, with the step and the default generator. */
struct parts parts_of(const tn_training_state *state, const char *caller);

/* The name of a kind in the file. */
const char *part_kind_name(enum part_kind kind);
/* It may share the object's memory. */
tn_list *part_state(const struct part *part);
/* Checks `incoming`, and leaves the writes that load it in `changes`. */
void part_stage(const struct part *part, struct changes *changes);

#endif
