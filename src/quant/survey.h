/* What can be known of a program's variables without running it. */
#ifndef QUANT_SURVEY_H
#define QUANT_SURVEY_H

#include "graph/program.h"

struct fact {
    tn_dims shape;  /* at the sizes of an example */
    tn_dtype dtype; /* TN_DTYPE_AUTO, with no dimensions, after an op that needs values */
    bool contiguous;
    bool written; /* it may share memory with what some node writes */
    bool fixed;   /* it depends only on state that nothing writes, so freezing makes it a constant */
};

struct survey {
    const struct program *program;
    struct fact *facts; /* by slot */
    int64_t slot_count;
};

/* The caller frees `facts`, which is NULL on failure. */
struct survey take_survey(tn_program *program, const char *caller);
/* All zeros for no variable, and for one that was added later. */
const struct fact *fact_of(const struct survey *survey, tn_variable var);

#endif
