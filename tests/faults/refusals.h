/* The C library's allocation functions, replaced for the whole process by ones that can be told to refuse. */
#ifndef TESTS_FAULTS_REFUSALS_H
#define TESTS_FAULTS_REFUSALS_H

#include <stdbool.h>
#include <stdint.h>

/* Allocations are numbered from 0, on all threads together. Those of OpenMP, OpenBLAS and ZeroMQ are left out, since
   these end the process if one fails. */
struct refusal_plan {
    int64_t first, last;   /* the numbers to refuse */
    const void *growth_of; /* unless it is NULL, resizing this block is refused too */
    /* Unless it is NULL, it is told of each allocation, on the thread that asks. What it allocates is left out. */
    void (*watch)(int64_t number, bool refused);
};

struct refusal_tally {
    int64_t asked, refused;
    const void *resized; /* the block of the last refusal, if that was to resize one */
};

void refusals_begin(struct refusal_plan plan);
struct refusal_tally refusals_end(void);
bool refusals_are_planned(void);

/* The blocks of the heap that the process holds, plus the pages that it mapped itself. */
int64_t pieces_held(void);

#endif
