/* Making a program indifferent to the order in memory of some results. */
#ifndef GRAPH_LAYOUTS_H
#define GRAPH_LAYOUTS_H

#include "graph/examples.h"

/* Lets the nodes for which `may_change` is true give their results in any dense layout: views that follow them become
   reshapes, and outputs that were contiguous stay so. It gives false, and edits nothing, if what the program computes
   depends on such a layout. */
bool allow_any_layout(tn_program *program, const struct frame *examples,
                      bool (*may_change)(tn_program *program, const tn_node *node));

#endif
