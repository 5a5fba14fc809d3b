/* The registered ops and their kernels. Entries are never removed, so readers take no lock. */
#ifndef DISPATCH_REGISTRY_H
#define DISPATCH_REGISTRY_H

#include "core/device.h"
#include "dispatch/schema.h"

#include <tensor/op.h>

struct kernel {
    tn_kernel function;
    const void *data;
    bool built_in; /* a back end's own, which is tried after all of the users' */
    struct kernel *_Atomic next;
};

struct op_entry {
    const tn_op *descriptor;
    tn_op op; /* the descriptor, with zeros for the members that an older one lacks */
    struct kernel *_Atomic kernels[DEVICE_TYPES];
    struct schema schema;
};

/* The entry of a descriptor; or NULL, with an error. */
const struct op_entry *op_entry_get(const tn_op *op, const char *caller);
/* By any of its names; or NULL, with no error. */
const struct op_entry *op_entry_named(const char *name);

/* ---- Selective builds ---- */

/* Gives the names of the ops that were left out, with NULs between. Each op's own name lies where its descriptor was.
 */
void registry_set_left_out(const char *first, const char *end);
/* Whether this is a name of such an op, or of its in-place form. */
bool op_is_left_out(const char *name);
/* Records the error for a name that no op has. */
void op_not_found(const char *name, const char *caller);

#endif
