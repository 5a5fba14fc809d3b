/* PyTorch's .pt format: a zip archive with one folder, in which data.pkl is a pickle of the saved object, and data/KEY
   holds the bytes of each storage that the pickle refers to. */
#ifndef IO_PT_H
#define IO_PT_H

#include "io/archive.h"
#include "io/load.h"
#include "io/pickle.h"

#include <jansson.h>

struct pt_file {
    const struct load *load;
    zip_t *archive;
    const char *pickle_name; /* the other members' names are relative to it */
    bool big_endian;
    tn_list *storages;      /* those read so far, as 1-d tensors */
    json_t *storage_places; /* and where each is in that list */
};

/* The index of a member, by its name within the folder; or -1, with no error. */
int64_t pt_locate(const struct pt_file *file, const char *name);

/* Adds all that the saved object holds to the load. */
bool pt_flatten(struct pt_file *file, const struct pickled *root, int64_t pickle_bytes);

/* From the arguments of torch._utils._rebuild_tensor, whose third version has a dtype among them. */
tn_tensor *pt_rebuild_tensor(struct pt_file *file, const struct pickled *arguments, bool has_dtype);

/* Bytes, or the calls that stand for them in the older protocols, as a uint8 tensor. */
tn_tensor *pt_rebuild_bytes(const struct pickled *value);
/* A pickled NumPy array, given as its parts; `shape` is NULL for a scalar. */
tn_tensor *pt_rebuild_array(const struct pickled *data, const struct pickled *dtype, const struct pickled *shape,
                            bool fortran_order);

#endif
