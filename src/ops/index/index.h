/* What the files of indexing ops share. */
#ifndef OPS_INDEX_INDEX_H
#define OPS_INDEX_INDEX_H

#include "ops/ops.h"

/* ---- Indices, in gather.c ---- */

/* Whether an argument is int64 or int32. */
bool check_index_dtype(const tn_op_call *call, int arg, const char *name);
/* Checks (self, dim, index) in arguments 0 to 2 as gather takes them, and gives `dim`; or -1. */
int64_t check_lanes(tn_op_call *call);
/* The index as int64, which must be in [0, size); if it `wraps`, in [-size, size), and is then made non-negative. A bad
   one is an error in the name of `op`. A GPU reports it later, and gives a value that every kernel skips. */
tn_tensor *checked_index(tn_tensor *index, int64_t size, bool wraps, const char *op);

/* The same elements as a vector: a view if the strides allow one. */
static inline tn_tensor *flattened(tn_tensor *tensor) {
    return tn_reshape(tensor, TN_DIMS(tn_numel(tensor)));
}

/* ---- In slices.c ---- */

/* An index of slices of `self`, as a view that is an index of their elements. */
tn_tensor *spread_index(tn_tensor *index, const tn_array *self, int64_t dim);
/* The `compose` of a primitive that selects slices of argument 0, for when that is empty. No kernel is called for an
   empty result, but the indices must be checked all the same. */
void select_from_empty(tn_op_call *call, int index_arg, int64_t dim);

/* ---- In advanced.c ---- */

/* The values of an assignment, as a view of this shape. They may have more dimensions, if those are of size 1. */
tn_tensor *broadcast_values(tn_tensor *values, tn_dims shape);

/* ---- In enumerations.c ---- */

/* For `total` positions, cut into runs that stop before each of `ends`: the run that each position lies in. */
tn_tensor *runs_of(tn_tensor *ends, int64_t total);
/* The coordinates of row-major positions, for each dimension of `shape`. A bad position gives a bad first one. */
tn_list *coordinates_in(tn_tensor *positions, tn_dims shape);

/* ---- In masks.c ---- */

/* [dimensions, count]: where the elements that are not zero lie. It waits for the count. */
tn_tensor *nonzero_coordinates(tn_tensor *self);

/* ---- Scattering, in scatter.c. Arguments 0 to 3 of these ops are (self, dim, index, source). ---- */

/* A tn_scatter_reduction, or this. */
enum { ASSIGN = TN_SCATTER_AMIN + 1 };
extern const char *const scatter_reductions[];

static inline tn_value scatter_reduction_value(const tn_op *op, tn_scatter_reduction reduction) {
    return choice_value(op, "tn_scatter_reduction", (int)reduction, scatter_reductions);
}

/* The tensors have at least one dimension, and one shape. */
struct scattering {
    tn_tensor *index, *source;
    int64_t dim;
    int reduction;
    bool include_self;
};

/* Whether a reduction can be done in the dtype of argument 0. */
bool check_scatter_reduction(const tn_op_call *call, int reduction);
/* In `compose`: the output, if that is argument 0, and otherwise a copy of that argument. */
tn_tensor *result_from_self(tn_op_call *call, tn_memory_format format);
/* An argument that must be a number or a 0-d tensor, as a 0-d tensor of the dtype of argument 0, on its own device. */
tn_tensor *single_value(tn_op_call *call, int arg);
/* The same on the call's device, broadcast to a shape. */
tn_tensor *repeated_value(tn_op_call *call, int arg, tn_dims shape);
/* A copy of a 0-d tensor. Unlike tn_to, it does not wait for a GPU. */
tn_tensor *value_on(tn_tensor *value, tn_dtype dtype, tn_device device);
/* The tape does not see this. */
void scatter_into(tn_tensor *self, struct scattering how);

/* ---- In scatter_gradients.c ---- */

/* What the gradients of a reduction may read. */
#define SAVES_ALL_THREE (TN_SAVE_ARG(0) | TN_SAVE_ARG(2) | TN_SAVE_ARG(3))

/* Sets the gradient of argument 0, and gives that of the source in the shape of the index; or NULL, if that is not
   needed. Only products and extremes read `how.source`, and argument 0. */
tn_tensor *scatter_gradients(tn_backward_step *step, struct scattering how);

#endif
