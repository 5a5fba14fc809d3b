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

/* The gradient with which a pass starts from its output of that number: `given`, converted, or else ones. */
struct tensor *root_gradient(const tn_array *output, struct tensor *given, int64_t index, const char *caller);

/* ---- A pass whose roots come one by one. Its `pass` has only options. The caller keeps that and the roots alive. ----
 */

struct engine *engine_new(const struct pass *pass);
void engine_free(struct engine *engine);
bool engine_add_root(struct engine *engine, struct node *node);
bool engine_reaches(const struct engine *engine, const struct node *node);
/* Takes the gradient of a root that was added, and runs what is then ready. The last root ends the pass, as does an
   error, even one that was pending. The caller's scope must restore the modes. */
void engine_resume(struct engine *engine, struct flow *root, bool is_last);

#endif
