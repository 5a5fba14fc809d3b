/* The operands of a node. */
#ifndef GRAPH_OPERANDS_H
#define GRAPH_OPERANDS_H

#include "graph/program.h"

/* Whether the variable is made before this position; otherwise it records an error. */
bool check_var(const struct program *program, tn_variable var, int64_t position, const char *caller);
/* Checks an operand for an argument of the node, and makes it point into `room`, which is to be released in any case.
 */
bool operand_keep(const struct program *program, const struct program_node *node, int arg, tn_operand *operand,
                  struct operand_room *room);
void operand_release(struct operand_room *room);

#endif
