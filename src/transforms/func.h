/* The function behind a tn_func. */
#ifndef TRANSFORMS_FUNC_H
#define TRANSFORMS_FUNC_H

#include "transforms/passes.h"

struct func {
    struct object object;
    struct callable callable;
    tn_destructor destroy;
    struct func *inner; /* what it transforms, or NULL */
    union {
        tn_vmap_options vmap; /* its `in_dims` lie in `tail` */
        tn_derivative_options derivative;
    } options;
    int64_t tail[];
};

/* A function that transforms `inner`, and is its own callable's data. The caller sets its options and makes the handle.
 */
struct func *func_around(tn_func *inner, tn_list_function function, int64_t tail_count, const char *caller);

/* In derivatives.c. */
tn_func *derivative_of(tn_func *inner, tn_list_function function, const tn_derivative_options *options,
                       const char *caller);
tn_derivative_options options_for_first(int64_t count);
/* How many inputs the derivatives are for, once those are checked; or -1, with an error. */
int64_t count_variables(const struct func *func, tn_list *inputs, bool may_be_complex, const char *caller);
/* How many outputs are differentiated; or -1, with an error. */
int64_t count_values(const struct func *func, tn_list *outputs, const char *caller);
/* Appends the outputs that the options ask for. */
tn_list *with_outputs(const struct func *func, tn_list *derivatives, tn_list *outputs);

/* In vmap.c. */
tn_list *run_batched(struct callable callable, tn_list *inputs, const tn_vmap_options *options);

#endif
