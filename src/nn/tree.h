/* A tree of modules as a flat list. Work on the list cannot fail halfway for depth, and callbacks cannot upset it. */
#ifndef NN_TREE_H
#define NN_TREE_H

#include "nn/module.h"

enum { DEEPEST_TREE = 256, MOST_REPEATS = 1 << 20 };

struct place {
    struct module *module; /* counted */
    const char *name;      /* in the parent */
    int64_t parent;        /* its index; -1 for the root */
};

/* Parents come before their children. A listing that fails is empty. */
struct tree {
    struct place *at;
    int64_t count, capacity;
};

enum tree_reach { ROOT_ONLY, EACH_MODULE, EACH_PATH };

struct tree tree_list(tn_module *root, enum tree_reach reach, const char *caller);
/* Each module, for a root that is about to become a child. */
struct tree tree_list_below(struct module *root, const char *caller);
void tree_free(struct tree *tree);

/* Appends a tensor of the module at this place to a list, named by its path. */
void tree_append_member(const struct tree *tree, int64_t place, const struct member *member, tn_list *list);

/* Whether a module may lie at this depth, where a root has 1; otherwise it records an error. */
bool depth_is_allowed(int depth, const char *caller);

#endif
