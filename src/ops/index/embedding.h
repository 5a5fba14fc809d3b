/* What embeddings and their bags share. */
#ifndef OPS_INDEX_EMBEDDING_H
#define OPS_INDEX_EMBEDDING_H

#include "ops/index/index.h"

/* Checks (weight, indices) in arguments 0 and 1. */
bool check_table(const tn_op_call *call);
/* How often a vector of indices names each row. */
tn_tensor *count_lookups(tn_tensor *indices, int64_t rows);
/* Checks a `padding_idx`, and makes it non-negative. TN_NONE stays. */
int64_t padding_row(const char *op, int64_t padding_idx, int64_t rows);
/* Reads the options, with the padding made non-negative, and holds the rows that `input` names to `max_norm`. */
tn_embedding_options apply_options(const char *op, tn_tensor *input, tn_tensor *weight,
                                   const tn_embedding_options *given);

#endif
