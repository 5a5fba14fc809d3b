/* Datasets and loops that the tests of loaders share. */
#ifndef TESTS_DATA_FIXTURES_H
#define TESTS_DATA_FIXTURES_H

#include "support/test.h"

#define INDICES(...) VECTOR_OF(TN_INT64, __VA_ARGS__)
/* Loader options with these members; a `batch_size` must be among them. */
#define OPTIONS(...) (&(tn_loader_options){.size = sizeof(tn_loader_options), .prefetch_factor = 2, __VA_ARGS__})

/* Item i is the number `first` + i, from a tensor on the device under test. */
tn_dataset *numbers(int64_t first, int64_t length);
/* Item i is i and a random draw, from a callback. */
tn_list *noisy_item(int64_t index, void *unused);
tn_dataset *noisy_numbers(int64_t length);

/* One entry of the next batch. */
tn_tensor *next_entry(tn_loader *loader, int64_t entry);
/* One entry of each batch that is left in the epoch, joined. */
tn_tensor *rest_of_epoch(tn_loader *loader, int64_t entry);
/* The first entry of each item. */
tn_tensor *all_items(tn_dataset *dataset);

tn_tensor *sorted(tn_tensor *vector);
/* How many pairs of an element of `a` and one of `b` are equal. */
int64_t equal_pairs(tn_tensor *a, tn_tensor *b);

#endif
