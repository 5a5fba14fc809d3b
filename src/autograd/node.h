/* The tape: counted nodes, each owned by the tensors that it made and by the nodes that used them. */
#ifndef AUTOGRAD_NODE_H
#define AUTOGRAD_NODE_H

#include "dispatch/call.h"

/* What a node remembers of one tensor. It keeps the storage and not the tensor, so that a saved result makes no
   cycle, and so that nodes lead only to nodes. */
struct memo {
    struct edge edge; /* for an input that needs a gradient */
    tn_array array;   /* without data */
    int64_t offset;
    struct storage *storage; /* if a gradient reads it */
    struct packed *packed;   /* in place of that, under saved-tensor hooks */
    int64_t version;
    bool is_number;
};

/* A Tensor is one input, and a Tensor[] is `count` of them. Anything else is in `value`. */
struct node_arg {
    tn_value value;
    int32_t first, count;
};

struct node {
    struct object object;
    const struct op_entry *entry;     /* NULL for a leaf */
    uint64_t sequence;                /* the later, the higher */
    struct stream *stream;            /* on a GPU, where the op ran */
    const struct op_entry *enclosing; /* the composed op that called it, or NULL */
    struct hook *hooks;
    struct object *attachment; /* what a custom function keeps, `entry` included */
    struct node *next_dead;
    size_t bytes;
    bool enabled; /* false for a leaf that keeps a gradient but requires none */
    bool spent;   /* a backward pass has dropped the saved tensors */
    int32_t input_count, result_count;
    struct memo *inputs, *results; /* one array; the results are there only if the op saves any */
    int32_t memo_count;
    struct node_arg *args;
};

/* A node for a call that has been bound, and has run if the op saves results. `attachment` may be NULL. */
struct node *node_new(const tn_op_call *call, struct object *attachment);
/* The arguments and results that the needed gradients read, as TN_SAVE_ARG and TN_SAVE_RESULT bits. */
uint32_t call_saves(const tn_op_call *call);

/* ---- Saved tensors, in saved.c ---- */

/* Passes them through the hooks of the present mode. */
void node_pack_saved(struct node *node);
/* A new tensor without history; or NULL, with an error about the argument `name`. `memo` may be NULL. */
struct tensor *node_load_saved(const struct node *node, const struct memo *memo, const char *name);
void node_drop_saved(struct node *node);

/* ---- Edges ---- */

/* Brings a view's edge up to date with the writes to its base. */
void view_refresh(struct tensor *view);

/* Where this tensor's gradient goes; the node is NULL if it needs none. */
static inline struct edge tensor_edge(struct tensor *tensor) {
    if (tensor->tracked && __atomic_load_n(&tensor->rewrites, __ATOMIC_ACQUIRE) != tensor->base->rewrites)
        view_refresh(tensor);
    return tensor->edge.node && tensor->edge.node->enabled ? tensor->edge : (struct edge){NULL, 0};
}

static inline bool tensor_requires_grad(struct tensor *tensor) {
    return tensor && tensor_edge(tensor).node;
}

static inline bool is_trainable_leaf(struct tensor *tensor) {
    const struct node *node = tensor_edge(tensor).node;
    return node && !node->entry;
}

/* Takes its own reference to the node. */
static inline void tensor_set_edge(struct tensor *tensor, struct edge edge) {
    struct node *before = tensor->edge.node;
    object_retain(edge.node);
    tensor->edge = edge;
    object_release(before);
}

/* Whether what a tensor wraps has a tangent, or with `recording` a history. It is in wrapped.c. NULL gives false. */
bool wrapped_needs_derivative(const struct tensor *tensor, bool recording);

/* ---- Writes, in rewrite.c ---- */

/* Whether the tape can record a write to this tensor; otherwise it records an error. */
bool write_check(const tn_op_call *call, struct tensor *tensor);
/* Records that the tensor, and so part of any base, now holds the value that `edge` leads to. */
void write_record(struct tensor *tensor, struct edge edge);

/* ---- Leaves, in leaf.c ---- */

/* Adds a gradient, and takes over one reference to it. NULL stands for zeros. */
void leaf_accumulate(struct node *leaf, struct tensor *grad);
void leaf_mark_incomplete(struct node *leaf);

/* The sum of two gradients, in the memory of one of them if nothing else can see it. It takes over a reference to
   each, and gives NULL on failure. */
struct tensor *gradient_sum(struct tensor *a, struct tensor *b);
/* Trades a handle, or NULL, for a reference to its tensor. */
struct tensor *tensor_from_handle(tn_tensor *handle);

/* Registers the tape's interceptor. */
void tape_open(void);

/* The tensor whose history this one follows: itself, or the base of a view. */
static inline struct tensor *origin_of(struct tensor *tensor) {
    return tensor->tracked && !is_trainable_leaf(tensor) ? tensor->base : tensor;
}

#endif
