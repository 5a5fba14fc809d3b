/* One sample of a row in one dtype: laying out its inputs, calling it, and the checks that are made of it. */
#ifndef TESTS_OPS_TABLE_TRIAL_H
#define TESTS_OPS_TABLE_TRIAL_H

#include "ops/table/sample.h"

enum layout {
    PLAIN,
    SHIFTED,  /* contiguous, from an odd element of the storage */
    PERMUTED, /* dense: channels-last in four dimensions, and otherwise column-major */
    MIXED,    /* the first tensor is permuted, and the others are plain */
    GAPPED,   /* every other element */
    EXPANDED, /* one dimension of each random tensor has stride 0 */
    LAYOUTS
};

struct trial {
    const struct row *row;
    const tn_op *op;
    const char *text;
    struct sample sample;
    /* What is being checked, for messages. */
    enum layout layout;
    const char *stage;
    /* Over the whole row: how often values met an independent source, and gradients met finite differences. */
    int value_checks, derivative_checks;
};

/* Fails the test, and says which call it was, if there is a problem or a pending error. */
void trial_expect(const struct trial *trial, const char *problem);

/* The same values in the trial's layout on `device`. */
tn_tensor *lay_out(tn_tensor *tensor, enum layout layout, tn_device device);
tn_list *trial_inputs(const struct trial *trial, tn_device device);
/* Contiguous CPU copies, in double precision where they follow the dtype under test. */
tn_list *trial_widen(const struct trial *trial, tn_list *inputs);
tn_dtype trial_wide_dtype(const struct trial *trial);

/* While this is on, waiting for a GPU is an error, so an op cannot pass by running on a copy on the CPU. */
void forbid_waiting(bool forbidden);

bool trial_writes_arg(const struct trial *trial, int arg);
bool trial_writes(const struct trial *trial);
/* Fills all TN_MAX_ARGS values, and restarts the random numbers. */
void trial_values(const struct trial *trial, tn_list *inputs, tn_dtype dtype, tn_device device, tn_value *values);
/* The results, and then the tensors that were written. It leaves an error pending if the call fails. */
tn_list *trial_call(const struct trial *trial, tn_list *inputs, tn_dtype dtype, tn_device device);

/* In values.c. */
void check_values(struct trial *trial);
void check_outputs(struct trial *trial);
void check_meta(struct trial *trial);
/* Whether these results could be written to the first argument; and the call that does so. */
bool fits_in_place(const struct trial *trial, tn_list *results);
tn_tensor *call_in_place(const struct trial *trial, tn_list *inputs);
/* In derivatives.c. */
void check_derivatives(struct trial *trial);
void check_gradients(struct trial *trial);
/* In replay.c. */
void check_replay(struct trial *trial);
/* In transforms.c. */
void check_transforms(struct trial *trial);

#endif
