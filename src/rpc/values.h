/* Values, from the inside. */
#ifndef RPC_VALUES_H
#define RPC_VALUES_H

#include "rpc/extension.h"

struct values {
    void **handles; /* kept; or NULL */
    int64_t count, capacity;
};

/* NULL gives none at all. A bad handle gives NULL, with an error. */
struct values *values_of(tn_rpc_values *values, const char *caller);
tn_rpc_kind kind_of(const void *handle);
const char *text_of(tn_rpc_text *text);

#endif
