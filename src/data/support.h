/* What datasets, samplers and loaders share: index vectors, seeds, and the handling of callbacks. */
#ifndef DATA_SUPPORT_H
#define DATA_SUPPORT_H

#include <tensor/base.h>
#include <tensor/scope.h>

/* Nested datasets and samplers are read and freed by recursion. */
enum { MAX_NESTING = 256 };

/* These record an error that starts with `caller`, unless their condition holds, and return whether none is pending. */
bool check_range(int64_t value, int64_t least, int64_t most, const char *name, const char *caller);
bool check_at_least(int64_t value, int64_t least, const char *name, const char *caller);
bool check_nesting(int depth, const char *caller);
bool check_index_vector(tn_tensor *indices, const char *caller);
/* That each of `indices`, from copy_indices, is an item of a dataset of this length. */
bool check_indices_below(tn_tensor *indices, int64_t length, const char *caller);

/* A vector of integers as a new, contiguous int64 one on the CPU. */
tn_tensor *copy_indices(tn_tensor *indices, const char *caller);

/* A new list with the same names, and `function` of each tensor that is not NULL. */
tn_list *map_list(tn_list *list, tn_tensor *(*function)(tn_tensor *tensor, void *data), void *data);

/* Ends a callback's scope and passes its result on; or gives NULL, and makes sure that an error is pending. */
void *end_callback(tn_scope scope, void *result, const char *whose);
/* Puts text and a colon before the pending error's message, if there is one. */
void prefix_error(const char *format, ...) TN_PRINTF(1, 2);

/* A seed that depends on both numbers. For one `seed`, no two values give the same. */
uint64_t derive_seed(uint64_t seed, int64_t value);

#endif
