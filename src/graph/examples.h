/* The dtypes, shapes and strides that a program's variables have for its example inputs.

   Dtypes and ranks hold for any input, unless a squeeze meets a size that is only sometimes 1. Sizes may not, so a pass
   can use them only to choose between forms that are both right. */
#ifndef GRAPH_EXAMPLES_H
#define GRAPH_EXAMPLES_H

#include "graph/program.h"

/* Runs a copy of the program on the meta device. The examples last to the end of the scope, or until frame_end, which
   is due in any case. */
bool find_examples(tn_program *program, struct frame *examples);
/* The same, with the inputs that a function makes. */
typedef tn_tensor *(*input_example)(const tn_input_spec *spec);
bool find_examples_for(tn_program *program, input_example input_for, struct frame *examples, const char *caller);
/* A meta tensor or a number. NULL for a variable that depends on an op that reads values, or that was added later. */
tn_tensor *example_of(const struct frame *examples, tn_variable var);
/* What a call with one result would give if it did not write that `into` another tensor; or NULL. */
tn_tensor *example_if_not_written(struct frame *examples, int32_t id);

#endif
