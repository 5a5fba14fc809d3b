/* The dtypes, shapes and strides that a program's variables have for its example inputs.

   Dtypes and ranks hold for any input, unless a squeeze meets a size that is only sometimes 1. Sizes may not, so a pass
   can use them only to choose between forms that are both right. */
#ifndef GRAPH_EXAMPLES_H
#define GRAPH_EXAMPLES_H

#include "graph/program.h"

/* Runs a copy of the program on the meta device. The examples last to the end of the scope, or until frame_end, which
   is due in any case. */
bool find_examples(tn_program *program, struct frame *examples);
/* A meta tensor or a number. NULL for a variable that depends on an op that reads values, or that was added later. */
tn_tensor *example_of(const struct frame *examples, tn_variable var);

#endif
