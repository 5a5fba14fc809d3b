/* The module behind a handle. */
#ifndef NN_MODULE_H
#define NN_MODULE_H

#include "core/handle.h"

#include <tensor.h>

enum { DEEPEST_TREE = 256 };

enum member_kind { MEMBER_PARAMETER, MEMBER_BUFFER, MEMBER_CHILD, MEMBER_KINDS };

struct member {
    char *name;
    void *object; /* a counted tensor or module; NULL for a name that is only reserved */
};

struct members {
    struct member *at;
    int64_t count, capacity;
};

struct module {
    struct object object;
    char *type;
    bool training;
    struct members members[MEMBER_KINDS];

    /* At most one of these is set. A module with neither runs its children in order. */
    tn_forward_function forward;
    tn_list_forward_function list_forward;
    void *data;
    tn_destructor destroy_data;

    struct module *next_to_destroy;
};

/* A module whose `data` is its own copy of `settings`. */
tn_module *module_new_with_settings(const char *type, tn_forward_function forward, const void *settings, size_t size);

/* `prefix` is the module's path from the root, with a final dot; the root's is empty. */
typedef void (*module_visitor)(struct module *module, const char *prefix, void *data);

/* Visits each distinct module of a tree, parents first, until an error is recorded. `depth` is that of the root. */
tn_status module_walk(struct module *root, int depth, module_visitor visit, void *data, const char *caller);
/* Whether a module may lie at this depth, where a root has 1; otherwise it records an error. */
bool depth_is_allowed(int depth, const char *caller);

#endif
