/* The dataset behind a handle. */
#ifndef DATA_DATASET_H
#define DATA_DATASET_H

#include "core/object.h"

#include <tensor/data.h>

/* Both functions take indices that are in range, and run in a scope that their caller ends. */
struct dataset {
    struct object object;
    int64_t length;
    int depth;
    tn_list *(*item)(int64_t index, void *data);
    /* One or more items, already collated; or NULL for a dataset that only has single ones. */
    tn_list *(*gather)(const int64_t *indices, int64_t count, void *data);
    void *data;
    tn_destructor destroy;
};

/* A handle to a copy of `description`. It takes over the data, even on failure or with an error pending. */
tn_dataset *dataset_new(struct dataset description, const char *caller);

/* These rows of each tensor. `indices` is an int64 vector on the CPU. */
tn_list *gather_rows(tn_list *tensors, tn_tensor *indices);
/* Joins the lists' first tensors along dimension 0, then their second and so on, by tn_stack or tn_cat. */
tn_list *join_entries(tn_list *const *lists, int64_t count, tn_tensor *(*join)(tn_list *tensors, int64_t dim),
                      const char *caller);

#endif
