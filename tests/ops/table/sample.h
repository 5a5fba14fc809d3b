/* A sample call, read from the notation that row.h describes. */
#ifndef TESTS_OPS_TABLE_SAMPLE_H
#define TESTS_OPS_TABLE_SAMPLE_H

#include "ops/table/row.h"

/* The sets of shapes that `x` stands for. The last holds NaN and its like. */
enum { SHAPE_SETS = 9, SPECIAL_SET = SHAPE_SETS - 1, MAX_TENSORS = 32 };

struct argument {
    tn_value value;   /* only its kind, for those that the members below describe, and for a device */
    bool follows;     /* it is `dtype` */
    int first, count; /* its tensors, in the sample's `inputs` */
    tn_dims dims;
    tn_floats floats;
    uint32_t gaps; /* a bit for each item of a list that is None */
    char string[24];
};

struct tensors {
    tn_list *list; /* contiguous, on the CPU */
    struct {
        bool follows;  /* it has the dtype under test */
        bool given;    /* it has given values */
        bool variable; /* it is random and inexact, and has a gradient */
    } at[MAX_TENSORS];
};

struct sample {
    tn_dtype dtype;
    unsigned dtypes; /* those that it keeps to */
    int count;
    struct argument args[TN_MAX_ARGS];
    struct tensors inputs, results;
    int placeholders; /* how many times `x` appears */
    bool rounded;     /* the dtype under test cannot hold some given input */
    tn_status error;
    const char *message;
};

void sample_read(struct sample *sample, const char *text, tn_dtype dtype, int shape_set);

/* Fills `values` for a call with these tensors, which stand for the sample's inputs. */
void sample_values(const struct sample *sample, tn_list *inputs, tn_dtype dtype, tn_device device, tn_value *values);

/* A contiguous CPU tensor, drawn as <...> or +<...> is. */
tn_tensor *random_tensor(tn_dims shape, tn_dtype dtype, bool positive);

static inline bool dtype_in(tn_dtype dtype, unsigned set) {
    return set >> dtype & 1;
}

#endif
