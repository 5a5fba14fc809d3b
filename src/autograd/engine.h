/* A backward pass: from the gradients of some roots to leaves, or to chosen edges. */
#ifndef AUTOGRAD_ENGINE_H
#define AUTOGRAD_ENGINE_H

#include "autograd/node.h"

/* An edge and the gradient that belongs to it, which the holder owns. */
struct flow {
    struct edge edge;
    struct tensor *grad;
    bool reached; /* for a target: whether the roots depend on it */
};

struct pass {
    struct flow *roots; /* the engine takes their gradients */
    int64_t root_count;
    struct flow *targets; /* the engine fills in theirs, with NULL for zero; without targets, leaves accumulate */
    int64_t target_count;
    bool retain_graph, create_graph, allow_unused;
};

tn_status engine_run(const struct pass *pass);

#endif
