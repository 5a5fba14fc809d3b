/* Short ways to make and call functions of one or two tensors. */
#ifndef TESTS_TRANSFORMS_FUNCS_H
#define TESTS_TRANSFORMS_FUNCS_H

#include "support/test.h"

/* Defines `name` as a tn_list_function of the tensors x and y, whose body follows and returns a tensor. It also has the
   function's `data`. */
#define FUNCTION(name)                                                                                                 \
    static tn_tensor *name##_body(tn_tensor *x, tn_tensor *y, void *data);                                             \
    static tn_list *name(tn_list *inputs, void *data) {                                                                \
        tn_tensor *y = tn_list_size(inputs) > 1 ? tn_list_get(inputs, 1) : NULL;                                       \
        return TN_LIST(name##_body(tn_list_get(inputs, 0), y, data));                                                  \
    }                                                                                                                  \
    static tn_tensor *name##_body(tn_tensor *x, tn_tensor *y __attribute__((unused)),                                  \
                                  void *data __attribute__((unused)))

#define FUNC(name) tn_func_new(name, NULL, NULL)
/* The first output. */
#define APPLY(func, ...) tn_list_get(tn_func_call(func, TN_LIST(__VA_ARGS__)), 0)

static inline tn_tensor *doubles(tn_dims shape) {
    return test_uniform(TN_FLOAT64, shape, -1, 1);
}

/* What vmap over dimension 0 of x must give. `y` is shared, and may be NULL. */
static inline tn_tensor *looped(tn_func *func, tn_tensor *x, tn_tensor *y) {
    tn_list *outputs = tn_list_new();
    for (int64_t i = 0; i < tn_size(x, 0); i++)
        tn_list_append(outputs, APPLY(func, tn_select(x, 0, i), y));
    return tn_stack(outputs, 0);
}

static inline tn_tensor *tape_gradient(tn_tensor *output, tn_tensor *input) {
    return tn_list_get(tn_autograd_grad(TN_LIST(output), TN_LIST(input), NULL, NULL), 0);
}

#endif
