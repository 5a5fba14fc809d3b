/* One run of a function in reverse or forward mode. */
#ifndef TRANSFORMS_PASSES_H
#define TRANSFORMS_PASSES_H

#include "transforms/wrap.h"

struct callable {
    tn_list_function function;
    void *data;
};

/* What a run in reverse mode leaves: handles to the transform's own tensors, with their histories. */
struct recording {
    tn_list *leaves;  /* one for each input, or NULL where no gradient is wanted */
    tn_list *outputs; /* the same for each output that has a history */
};

/* Returns the outputs. Gradients can be taken for the real and complex inputs from `first` on, `count` of them. */
tn_list *run_recorded(struct callable callable, tn_list *inputs, int64_t first, int64_t count,
                      struct recording *recording);
/* A gradient for each leaf, or NULL in the place of none. Cotangents that are NULL, or past the list, are zero. */
tn_list *pull_back(const struct recording *recording, tn_list *cotangents, const char *caller);

/* Returns the outputs' tangents. `outputs` may be NULL. */
tn_list *run_with_tangents(struct callable callable, tn_list *inputs, tn_list *tangents, tn_list **outputs);

/* Calls it in a scope of its own, and gives a copy of what it returned. */
tn_list *run_callable(struct callable callable, tn_list *inputs);
/* Items `begin` up to and without `end`, with their names. */
tn_list *list_part(tn_list *list, int64_t begin, int64_t end);

#endif
