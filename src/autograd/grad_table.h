/* Where the gradient of a leaf is kept: in the leaf, or in the table of the present mode. */
#ifndef AUTOGRAD_GRAD_TABLE_H
#define AUTOGRAD_GRAD_TABLE_H

#include "autograd/node.h"

struct leaf_gradient {
    struct tensor *grad; /* under the leaf's lock */
    atomic_bool incomplete;
};

/* The leaf's entry in the current table, which is made if need be, or `own` if no table is set. It lasts as long as the
   mode. NULL comes with an error. */
struct leaf_gradient *grad_table_entry(struct node *leaf, struct leaf_gradient *own);

#endif
