/* What the files of built-in ops share: the descriptors, shorthand for calling them, and common rules. */
#ifndef OPS_OPS_H
#define OPS_OPS_H

#include "core/dtype.h"
#include "core/geometry.h"
#include "dispatch/results.h"

#include <tensor/activation.h>
#include <tensor/attention.h>
#include <tensor/autograd.h>
#include <tensor/base.h>
#include <tensor/compare.h>
#include <tensor/complex.h>
#include <tensor/conv.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/device.h>
#include <tensor/embedding.h>
#include <tensor/error.h>
#include <tensor/function.h>
#include <tensor/gradcheck.h>
#include <tensor/half.h>
#include <tensor/hooks.h>
#include <tensor/index.h>
#include <tensor/list.h>
#include <tensor/loss.h>
#include <tensor/memory.h>
#include <tensor/norm.h>
#include <tensor/op.h>
#include <tensor/pointwise.h>
#include <tensor/pool.h>
#include <tensor/products.h>
#include <tensor/random.h>
#include <tensor/recurrent.h>
#include <tensor/reduce.h>
#include <tensor/resample.h>
#include <tensor/scan.h>
#include <tensor/scope.h>
#include <tensor/settings.h>
#include <tensor/shape.h>
#include <tensor/sort.h>
#include <tensor/statistics.h>

/* A selective build finds the descriptors by their being weak, and replaces those that it leaves out. */
#ifdef TN_SELECTIVE
#define OP(descriptor) extern __attribute__((weak, visibility("hidden"))) const tn_op descriptor;
#else
#define OP(descriptor) extern const tn_op descriptor;
#endif
#include "ops/op_list.h"
#undef OP

/* Registers every op in the list. */
void ops_open(void);

/* The first members of a descriptor. */
#ifdef TN_SELECTIVE
/* The linker can drop an array, but not one of the literals in a file. */
#define SCHEMA(text)                                                                                                   \
    .size = sizeof(tn_op), .schema = (const char[]) {                                                                  \
        text                                                                                                           \
    }
#else
#define SCHEMA(text) .size = sizeof(tn_op), .schema = (text)
#endif
/* Its autocast policies on the CPU and on a GPU, as in AUTOCAST(KEEP, FLOAT32). */
#define AUTOCAST(on_cpu, on_gpu) .autocast = {TN_AUTOCAST_##on_cpu, TN_AUTOCAST_##on_gpu}

/* ---- Calling ---- */

#define TENSOR tn_value_tensor
#define LIST tn_value_list
#define BOOL tn_value_bool
#define INT tn_value_int
#define FLOAT tn_value_float
#define DIMS tn_value_dims
#define FLOATS tn_value_floats
#define STRING tn_value_string
#define DEVICE tn_value_device
#define GENERATOR tn_value_generator
#define NONE ((tn_value){TN_VALUE_NONE, {0}})

#define CALL(op, ...) tn_call_tensor(&(op), TN_ARGS(__VA_ARGS__))
/* Calls an op into its first argument. */
#define CALL_IN_PLACE(op, ...) call_in_place(&(op), TN_ARGS(__VA_ARGS__))
/* In `compose`: the result of this other op is ours, and is written straight to any output. */
#define FORWARD(call, op, ...) forward_call(call, &(op), TN_ARGS(__VA_ARGS__))

static inline tn_status call_in_place(const tn_op *op, const tn_value *args, int count) {
    return tn_call_into(op, args, count, &args[0].as.tensor, 1);
}

void forward_call(tn_op_call *call, const tn_op *op, const tn_value *args, int count);
/* For an op with several results, of which `wanted` takes the first `wanted_count`. A NULL pointer skips one. */
tn_status call_for_tensors(const tn_op *op, const tn_value *args, int count, tn_tensor **const *wanted,
                           int wanted_count);
tn_status call_for_pair(const tn_op *op, const tn_value *args, int count, tn_tensor **first, tn_tensor **second);
tn_list *call_for_list(const tn_op *op, const tn_value *args, int count);
/* For an op that returns a bool. Failure gives false. */
bool call_for_bool(const tn_op *op, const tn_value *args, int count);

static inline bool arg_is_none(const tn_op_call *call, int arg) {
    return tn_arg_value(call, arg).kind == TN_VALUE_NONE;
}

/* ---- Choices: a str in a schema, and an enum in the typed function. `names` is indexed by that, and ends with NULL.
 */

/* The position of a str argument among the names; or -1, with an error that lists them. */
int arg_choice(const tn_op_call *call, int arg, const char *const *names);
/* The same in a derivative, where it has been checked. */
int saved_choice(const tn_backward_step *step, int arg, const char *const *names);
/* The str for an enum's value; or None, with an error such as "pad: 7 is not a tn_pad_mode". */
tn_value choice_value(const tn_op *op, const char *type, int value, const char *const *names);

/* ---- Precision. A chain of ops on 16-bit reals would round at each link, so it runs in float32. ---- */

static inline tn_dtype compute_dtype(tn_dtype dtype) {
    return dtype == TN_FLOAT16 || dtype == TN_BFLOAT16 ? TN_FLOAT32 : dtype;
}

/* The tensor in its compute_dtype. NULL stays NULL. */
tn_tensor *widened(tn_tensor *tensor);

/* A tensor's metadata, for a function that computes; or NULL, if an error is pending or has just been recorded. */
const tn_array *array_of(tn_tensor *tensor, const char *caller);
/* An op's name as messages give it. */
const char *op_label(const tn_op *op);

/* ---- New tensors, in creation.c ---- */

/* The last arguments of an op that makes a tensor, and of one that makes it like another. */
#define OPTIONS "*, ScalarType? dtype=None, Device? device=None"
#define LIKE_OPTIONS OPTIONS ", MemoryFormat? memory_format=None"

tn_dtype arg_dtype(const tn_op_call *call, int arg, tn_dtype otherwise);
/* Uninitialised, on the call's device, with the shape that an int[] argument gives. */
tn_tensor *new_sized(const tn_op_call *call, int size_arg, tn_dtype dtype, tn_memory_format format);
/* Uninitialised, with the shape of argument 0, and by default its dtype. */
tn_tensor *new_like(const tn_op_call *call, tn_dtype dtype, tn_device device, tn_memory_format format);
/* The same, by the LIKE_OPTIONS that start at argument `first`. */
tn_tensor *new_like_with_options(const tn_op_call *call, int first);

/* ---- Checks. Each records an error in the op's name when it gives false. ---- */

enum dtype_set {
    BOOLS = 1 << CATEGORY_BOOL,
    INTEGERS = 1 << CATEGORY_INTEGER,
    REALS = 1 << CATEGORY_REAL,
    COMPLEXES = 1 << CATEGORY_COMPLEX,
    INEXACT = REALS | COMPLEXES,
    SIGNED_ORDERED = INTEGERS | REALS,
    ORDERED = BOOLS | INTEGERS | REALS,
    NUMERIC = INTEGERS | INEXACT,
    ANY_DTYPE = BOOLS | NUMERIC
};

bool check_dtype(const tn_op_call *call, tn_dtype dtype, enum dtype_set allowed);
/* Whether argument `other` is None or has the dtype of argument `first`. */
bool check_same_dtype(const tn_op_call *call, int first, int other);
/* Whether an argument is None or has this shape. `name` is for the message. */
bool check_shape(const tn_op_call *call, int arg, const char *name, tn_dims shape);
/* Whether `dtype` can hold the value of a number. */
bool check_number_fits(const tn_op_call *call, const tn_array *number, tn_dtype dtype);
/* Whether a result can have this many dimensions. */
bool check_ndim(const tn_op_call *call, int64_t ndim);
/* Whether the list in argument 0 is not empty, and no error is pending. */
bool check_has_items(const tn_op_call *call);
bool check_probability(const tn_op_call *call, int arg);
/* For a `compose` that serves some arguments only, and has been reached because no kernel took the others. */
bool check_composable(const tn_op_call *call, bool composable);
/* Makes a list of dimensions non-negative, and checks that none repeats. */
bool wrap_dims(const tn_op_call *call, tn_dims *dims, int64_t ndim);

/* ---- Pointwise shape rules ---- */

/* The first `count` arguments broadcast and promote. Returns the dtype, or TN_DTYPE_AUTO after an error. */
tn_dtype define_promoted(tn_op_call *call, int count, enum dtype_set allowed);
/* The same, where bool and integers give float32. */
void define_inexact(tn_op_call *call, int count, enum dtype_set allowed);

/* ---- Derivatives ---- */

/* The gradient of argument 0 is the result's, once it has been summed and converted to fit. */
void pass_gradient(tn_backward_step *step);
/* The gradient of argument 0 is zero. */
void zero_gradient(tn_backward_step *step);
/* Zeros with the shape, dtype and device of argument 0. */
tn_tensor *zeros_for_self(const tn_backward_step *step);

/* ---- Rules for transforms, in transform_rules.c ---- */

/* For an op that acts along the argument named `dim` or `dims`, and whose tensors all have one rank. */
void batch_along_dim(tn_op_call *call, const tn_batch *batch);
/* For an op that acts on the last dimensions of its tensors, whatever comes before. */
void batch_leading(tn_op_call *call, const tn_batch *batch);
/* For an op with a shape rule, whose tensors all start with a dimension of independent items. */
void batch_items(tn_op_call *call, const tn_batch *batch);
/* For a composed op that vmap must not take apart. */
void batch_by_loop(tn_op_call *call, const tn_batch *batch);
/* For an op with one result, which is linear in all its tensors together. Unless it is pointwise, integers are
   positions. */
void tangent_of_linear(tn_op_call *call, const tn_value *tangents, tn_list *results);
/* For one that is linear in each of arguments 0 and 1, and may add any other tensor. */
void tangent_of_bilinear(tn_op_call *call, const tn_value *tangents, tn_list *results);

static inline bool is_batched(const tn_batch *batch, int arg) {
    return batch->args >> arg & 1;
}

/* A Tensor argument with the samples along dimension 0, expanded if they share it. NULL for None. */
tn_tensor *batched_arg(tn_op_call *call, const tn_batch *batch, int arg);
/* The same, with that dimension merged into the next. */
tn_tensor *merged_arg(tn_op_call *call, const tn_batch *batch, int arg);
/* A Tensor argument that broadcasts against a batch whose samples have `ndim` dimensions, as each sample would. */
tn_tensor *aligned_arg(tn_op_call *call, const tn_batch *batch, int arg, int64_t ndim);
/* The rank of one sample of a Tensor argument; or of a list's items, or at most 0 if they differ. */
int64_t sample_ndim(const tn_op_call *call, const tn_batch *batch, int arg);
/* Fills TN_MAX_ARGS values with the call's own. */
void arg_values(const tn_op_call *call, tn_value *values);
/* The same, with each Tensor as merged_arg gives it. */
void merged_values(tn_op_call *call, const tn_batch *batch, tn_value *values);
/* Calls the op with these values, and makes its results the call's. */
void call_again(tn_op_call *call, const tn_value *values);

/* ---- Reductions ---- */

/* Reads (self, dim, keepdim) from arguments 0 to 2, and makes `dim` the sorted list of all that are reduced. */
bool reduced_dims(tn_op_call *call, tn_dims *dims);
tn_dims reduced_shape(const tn_array *self, const tn_dims *dims, bool keepdim);
/* Gives a reduction's result, or its gradient, a size of 1 wherever a dimension was reduced. */
tn_tensor *keep_dims(const tn_backward_step *step, tn_tensor *reduced, tn_dims dims);

/* ---- Shapes ---- */

void dims_insert(tn_dims *dims, int64_t at, int64_t value);
void dims_remove(tn_dims *dims, int64_t at);
bool dims_contain(const tn_dims *dims, int64_t value);
/* The product of the sizes from `first` up to and without `end`. */
int64_t dims_product(const tn_dims *dims, int64_t first, int64_t end);
/* Reads a shape for the elements of `self` from an argument, and works out its -1. */
bool resolve_shape(const tn_op_call *call, const tn_array *self, int arg, tn_dims *shape);
/* tn_arg_dim for a dimension of argument 0, which must have one. */
int64_t arg_existing_dim(tn_op_call *call, int arg);
/* The size along a dimension, where a 0-d array counts as having one of size 1. */
static inline int64_t size_along(const tn_array *array, int64_t dim) {
    return array->ndim > 0 ? array->shape[dim] : 1;
}

/* A view with at least 1, 2 or 3 dimensions, by NumPy's rules. */
tn_tensor *at_least(tn_tensor *tensor, int ndim);
/* A vector, as a view along `dim` of `ndim` dimensions whose other sizes are 1. */
tn_tensor *lay_along(tn_tensor *vector, int64_t dim, int64_t ndim);
/* The same for 0, 1 ... count - 1. */
tn_tensor *positions_along(int64_t count, int64_t dim, int64_t ndim, tn_device device);

#endif
