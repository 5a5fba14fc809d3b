/* A load in progress, and the reader of each format. */
#ifndef IO_LOAD_H
#define IO_LOAD_H

#include "io/input.h"

#include <tensor/files.h>
#include <zip.h>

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
/* Clears the pending error if it says that the entry `name` is unsupported, and the options allow leaving it out.
   Returns whether none is pending. In a shard, a NULL item keeps the entry's place, so that the index finds it. */
bool load_skip(const struct load *load, const char *name);

bool read_safetensors(const struct load *load, const struct input *input);
bool read_shard_index(const struct load *load, const struct input *input, const char *path);
bool read_npy(const struct load *load, const struct input *input);
bool read_npz(const struct load *load, zip_t *archive);
/* The index of a .pt file's pickle, or -1 if the archive is not such a file. */
int64_t find_pt_pickle(zip_t *archive);
bool read_pt(const struct load *load, zip_t *archive, int64_t pickle_index);

#endif
