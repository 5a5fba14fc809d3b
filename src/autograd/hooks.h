/* The hooks on a node's results. */
#ifndef AUTOGRAD_HOOKS_H
#define AUTOGRAD_HOOKS_H

#include "autograd/node.h"

/* Passes each gradient through its hooks, which may replace it. With `accumulate`, retained gradients grow too. */
void hooks_run(struct node *node, struct tensor **grads, bool accumulate);
void hooks_run_accumulated(struct node *leaf, struct tensor *grad);
void hooks_free(struct node *node);

/* What tn_retain_grad has gathered for this result, borrowed; or NULL. */
struct tensor *retained_grad(struct edge edge);
/* A tensor that is written in place retains the gradient of its new value. */
void retained_grad_move(struct edge from, struct edge to);

#endif
