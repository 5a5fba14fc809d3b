/* A search along a line for a step that meets the strong Wolfe conditions. */
#ifndef OPTIM_LINE_SEARCH_H
#define OPTIM_LINE_SEARCH_H

#include <tensor/base.h>

/* The objective after a step of some length along the line. */
struct point {
    double length, loss, slope;
    tn_tensor *grad;
};

struct line {
    struct point (*evaluate)(double length, void *data);
    void *data;
    struct point origin; /* where the slope is negative */
    double reach;        /* the most that a step of length 1 moves any element */
    int64_t retries;     /* how many evaluations may follow the first */
};

/* Starts from a step of `length`. If it runs out of retries or of precision, it gives the best point of its bracket.
   It stops at an error. */
struct point strong_wolfe_search(struct line line, double length);

#endif
