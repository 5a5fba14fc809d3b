/* Telling the ops whose weights are laid out for one machine's kernels. They cannot be saved, loaded or quantized. */
#ifndef GRAPH_PACKED_OP_H
#define GRAPH_PACKED_OP_H

#include "dispatch/registry.h"

#include <string.h>

static inline bool is_packed_op(const struct op_entry *entry) {
    return strncmp(entry->schema.name, "_packed_", strlen("_packed_")) == 0;
}

#endif
