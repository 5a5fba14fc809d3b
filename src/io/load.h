/* A load in progress, and the reader of each format. */
#ifndef IO_LOAD_H
#define IO_LOAD_H

#include "io/input.h"

#include <tensor/files.h>

struct load {
    tn_load_options options;
    tn_list *tensors;
    tn_metadata *metadata;
    bool is_shard; /* which must not be another index */
};

/* Adds the contents of a file of any format. */
bool load_any_file(const struct load *load, const char *path);
/* Adds one tensor, moved to the load's device. `name` may be NULL. */
bool load_add(const struct load *load, const char *name, tn_tensor *tensor);

bool read_safetensors(const struct load *load, const struct input *input);
bool read_shard_index(const struct load *load, const struct input *input, const char *path);

#endif
