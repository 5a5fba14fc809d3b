/* One node's turn in a backward pass. */
#ifndef AUTOGRAD_STEP_H
#define AUTOGRAD_STEP_H

#include "autograd/node.h"

struct input_grad {
    struct tensor *grad; /* owned; NULL for zero */
    bool needed, set;
};

struct tn_backward_step {
    struct node *node;
    struct tensor **result_grads;
    struct input_grad *input_grads; /* one for each of the node's inputs */
    bool create_graph;
};

/* Calls the derivative, and checks that it gave every gradient that is needed. */
void step_run(tn_backward_step *step);
/* For anomaly mode. */
void step_check_for_nan(const tn_backward_step *step);

#endif
