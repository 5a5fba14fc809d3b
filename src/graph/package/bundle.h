/* An open archive that holds a program, in either format. A member's path is the root, a folder and a name. */
#ifndef GRAPH_PACKAGE_BUNDLE_H
#define GRAPH_PACKAGE_BUNDLE_H

#include "dispatch/registry.h"
#include "graph/package/fields.h"
#include "io/archive.h"
#include "io/fault.h"

#include <tensor.h>

struct bundle {
    zip_t *archive;
    const char *root; /* its first `root_length` bytes start each path */
    int root_length;
    tn_list *storages; /* those read so far */
    tn_list *missing;  /* the names of ops that it needs and we lack */
};

/* A member's index; or -1, with no error. */
int64_t bundle_find(const struct bundle *bundle, const char *folder, const char *name);
/* The name of the member at this index, if it is a file somewhere in that folder; otherwise NULL. */
const char *bundle_name_in(const struct bundle *bundle, int64_t index, const char *folder);

/* For the caller to release. */
json_t *bundle_json(const struct bundle *bundle, const char *folder, const char *name);
/* All of a member, as a vector. */
tn_tensor *bundle_elements(const struct bundle *bundle, int64_t index, tn_dtype dtype);

struct placement {
    tn_dtype dtype;
    tn_dims shape, strides;
    int64_t offset;
};

/* A leaf that lies in a member. Those in the same member share a storage, if they have the same dtype. */
tn_tensor *bundle_tensor(const struct bundle *bundle, const char *folder, const char *name,
                         const struct placement *placement);

/* Notes an op that is missing. A name with no namespace is ATen's. */
void bundle_lacks_op(const struct bundle *bundle, const char *name);
/* Records the error that lists them, unless there are none. It also appends them to `report`, which may be NULL. */
bool bundle_has_all_ops(const struct bundle *bundle, tn_list *report);

/* A short file can describe a vast graph, so there is a limit. */
enum { MOST_NODES = 1 << 20 };
static inline bool check_node_count(int64_t count) {
    return count <= MOST_NODES || fault("the program has more than %d nodes", MOST_NODES);
}

/* The readers, which fill an empty program. If ops are missing, they only note them. */
bool read_package(const struct bundle *bundle, tn_program *program);
bool read_pt2(const struct bundle *bundle, tn_program *program);

#endif
