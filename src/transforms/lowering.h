/* One call of an op on a transform's tensors, turned into calls on what they wrap. */
#ifndef TRANSFORMS_LOWERING_H
#define TRANSFORMS_LOWERING_H

#include "transforms/wrap.h"

struct lowering {
    tn_op_call *call;
    struct transform *transform;
    /* The call's tensors in order, with the items of its lists, and NULL for None and for literals. */
    int64_t count;
    struct parts *inputs;
    int64_t first[TN_MAX_ARGS + 1]; /* where each argument starts among them */
    bool any_batched, any_tangent;
};

static inline int64_t tensor_count(const tn_op_call *call, int arg) {
    return call->lists >> arg & 1 ? call->args[arg].list->count : call->entry->schema.tensors >> arg & 1;
}

static inline struct tensor *tensor_at(const tn_op_call *call, int arg, int64_t item) {
    return call->lists >> arg & 1 ? call->args[arg].list->items[item].tensor : call->args[arg].tensor;
}

tn_list *lowering_values(const struct lowering *lowering);
/* Calls the op on these tensors, and gives its results or the items of its list. It is a tn_list_function. */
tn_list *lowering_call(tn_list *tensors, void *lowering);

struct lowered_call {
    tn_op_call call;
    tn_value args[TN_MAX_ARGS];
    bool bound;
};

/* Binds the op to these tensors, to run it or one of its rules. lowering_end follows in any case, and gives the
   results; or NULL if none were set. */
bool lowering_begin(const struct lowering *lowering, tn_list *tensors, struct lowered_call *lowered);
tn_list *lowering_end(const struct lowering *lowering, struct lowered_call *lowered);

/* In batching.c: the results for all samples. */
tn_list *call_batched(struct lowering *lowering);
/* In tangents.c: the results, and in `tangents` theirs. */
tn_list *call_with_tangents(struct lowering *lowering, tn_list **tangents);

/* Registers the two interceptors. */
void transforms_open(void);

#endif
