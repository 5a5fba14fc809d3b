/* What the files of autocast share. */
#ifndef AMP_AUTOCAST_H
#define AMP_AUTOCAST_H

#include "core/list.h"

#include <tensor/autocast.h>

/* Registers the interceptor. */
void autocast_open(void);

/* A bit for each dtype among the tensors that the present mode could convert. An item may be NULL. */
uint32_t convertible_dtypes(const struct list *list);
/* A new list with the items converted as a policy says. `dtypes` has the bits of all the call's tensors. */
tn_list *convert_items(const struct list *list, tn_autocast_policy policy, uint32_t dtypes);

/* ---- In cast_cache.c ---- */

/* Gives the context a cache until the innermost scope ends, unless it has one. */
void cast_cache_open(struct context *context);
/* tn_to_dtype, through the cache if the tensor is a parameter and `dtype` has 16 bits. */
tn_tensor *cast(struct tensor *tensor, tn_dtype dtype);

#endif
