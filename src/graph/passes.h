/* The passes of tn_program_optimize, which each edit a program in place, and what they share. */
#ifndef GRAPH_PASSES_H
#define GRAPH_PASSES_H

#include <tensor.h>

/* ---- In the order that they run ---- */

/* Makes a write to a tensor that nothing else can see an ordinary call, and drops dropout that does nothing. */
bool remove_writes(tn_program *program);
bool merge_repeated_nodes(tn_program *program);
/* Turns parameters, and buffers that are never written, into constants. */
bool freeze_state(tn_program *program);
bool fold_constants(tn_program *program);
bool pack_quantized_weights(tn_program *program);
/* Each in a file of its own. Every weight that they take is a constant. */
bool fold_batch_norms(tn_program *program);
bool fuse_attention(tn_program *program);
bool fuse_products(tn_program *program);
bool pack_products(tn_program *program);

/* ---- Shared ---- */

/* Whether a node calls the op of this full name, and writes nothing. NULL gives false. */
bool is_call_of(const tn_node *node, const char *op);
/* The variable of a Tensor argument; or none, if it is None or a literal. */
tn_variable arg_var(const tn_node *node, int arg);
/* The tensor of an argument that is a constant; or NULL. */
tn_tensor *constant_arg(tn_program *program, const tn_node *node, int arg);
/* The node that has the one use of a variable; NULL if there are more, or if it is an output. */
const tn_node *only_user(tn_program *program, tn_variable var);

/* Which variables may share memory with one that some node writes. A pass must not move or merge a read of those. It
   describes the program as it was when it was made, and gives false for later variables. */
struct writes;
struct writes *find_writes(tn_program *program);
bool is_written(const struct writes *writes, tn_variable var);
/* The same for sharing memory with an output, which the caller may write. */
bool is_returned(const struct writes *writes, tn_variable var);
void writes_free(struct writes *writes);

#endif
