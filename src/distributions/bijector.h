/* A bijector is a flat list of steps, each of which runs one map forwards or backwards. So composing and inverting only
   rearrange steps, and nothing recurses. Built-in maps use the interface that users have. */
#ifndef DISTRIBUTIONS_BIJECTOR_H
#define DISTRIBUTIONS_BIJECTOR_H

#include "distributions/support.h"

struct bijector_step {
    void *handle; /* keeps `map` alive */
    const struct bijector_map *map;
    bool inverted;
};

struct bijector {
    struct placement placement; /* of the built-in maps' parameters */
    int64_t event_dim, count;
    struct bijector_step steps[];
};

enum direction { FORWARDS, BACKWARDS };

/* tn_bijector_new, for a map with parameters. */
tn_bijector *bijector_new(const tn_bijector_type *type, void *data, tn_destructor destroy, struct placement placement);
/* NULL, with an error, for a bad handle; and also while an error is pending. */
const struct bijector *bijector_use(tn_bijector *handle, const char *caller);

/* The image of `input`. If `log_det` is not NULL, it gets log |det d(result)/d(input)| for each event of the result. */
tn_tensor *bijector_apply(const struct bijector *bijector, enum direction direction, tn_tensor *input,
                          tn_tensor **log_det);
tn_dims bijector_shape(const struct bijector *bijector, enum direction direction, tn_dims shape);
/* Where a map of elements rises, as bools on `device`. */
tn_tensor *bijector_rises(const struct bijector *bijector, tn_device device);
/* Whether the two are known to be one function, without a look at any values. */
bool bijectors_match(const struct bijector *a, const struct bijector *b);

#endif
