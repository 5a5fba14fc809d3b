/* What attention and its primitives share. */
#ifndef OPS_ATTENTION_ATTENTION_H
#define OPS_ATTENTION_ATTENTION_H

#include "ops/ops.h"

/* Every op here starts with these arguments. */
enum { QUERY, KEY, VALUE, MASK };

/* The size of dimension -1, -2 and so on, where one that is missing has size 1. */
static inline int64_t size_from_end(const tn_array *array, int64_t dim) {
    return array->ndim + dim >= 0 ? array->shape[array->ndim + dim] : 1;
}

/* Checks the dtypes of those four, and the last two dimensions of the query, the key and the value. */
bool check_attention_operands(const tn_op_call *call);
/* Checks that any mask broadcasts to the scores of a query of this shape. */
bool check_attention_mask(const tn_op_call *call, tn_dims query);

/* Repeats each head (dimension -3) of a key or value, so that there are `heads` of them. */
tn_tensor *repeat_heads(tn_tensor *tensor, int64_t heads);

#endif
