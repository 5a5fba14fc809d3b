/* Defining ops. The built-in ones, in src/ops/, use this same interface.

   An op is one constant descriptor, of one of these forms:
     - composed: `compose` alone. It calls other ops, and so has every device and gradient that they have.
     - primitive: `shape`, a kernel for each device (<tensor/backend.h>), and `derivative`.
     - view: `shape` with tn_define_view, and `derivative`.
     - `compose` and `derivative`: the tape records one step, and not the ops inside.
     - `shape`, kernels and `compose`: the kernels run unless a gradient is needed or they all decline. This suits a
       fused backward kernel, whose composed twin gives the higher derivatives.

   The three callbacks report failure by recording an error. The library frees the handles that they make. */
#ifndef TENSOR_OP_H
#define TENSOR_OP_H

#include <tensor/autocast.h>
#include <tensor/backend.h>
#include <tensor/call.h>

typedef struct tn_backward_step tn_backward_step;

typedef enum tn_op_tag {
    TN_OP_POINTWISE = 1 << 0, /* kernels take any strides, and 0-d CPU tensors beside tensors on another device */
    TN_OP_REDUCTION = 1 << 1,
    TN_OP_RANDOM = 1 << 2,
    TN_OP_NO_GRADIENT = 1 << 3,   /* results never require a gradient */
    TN_OP_MIXES_DEVICES = 1 << 4, /* arguments on different devices go to `compose`, instead of being an error */
    TN_OP_VIEW = 1 << 5,          /* the result, or each item of it, is a view of argument 0 */
    TN_OP_LIKE_SELF = 1 << 6,     /* argument 0 gives its shape, dtype and device; its elements are not read */
    TN_OP_DYNAMIC_SHAPE = 1 << 7, /* the shape of a result depends on the values of a tensor */
    TN_OP_MAY_ALIAS = 1 << 8      /* a result may share memory with any argument; Tensor(a) says so of argument 0 */
} tn_op_tag;

/* What a batching rule is told. The library makes this, and may append members. */
typedef struct tn_batch {
    int64_t size;
    /* A bit for each argument that has the samples along a new dimension 0. In a list, every item then has. */
    uint32_t args;
    /* The results for one sample, if the op has a shape rule. That has then checked the arguments too. */
    const tn_array *results;
} tn_batch;

/* For `saves`. */
#define TN_SAVE_ARG(index) (UINT32_C(1) << (index))
#define TN_SAVE_RESULT(index) (UINT32_C(1) << (TN_MAX_ARGS + (index)))

struct tn_op {
    size_t size; /* sizeof(tn_op) */
    /* In ATen's notation: "add.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor".
       Types are Tensor, Tensor[], Scalar, bool, int, int[], int[N], float, float[], str, ScalarType, MemoryFormat,
       Device and Generator. A ? allows None. An int[N] takes N values, or one that is repeated, or none. Tensor(a!)
       and Tensor(a!)[] mark what the op writes. Results are (), Tensor, or a tuple of them.
       An op with no `shape` may return a Tensor[], or a bool, which it sets as a number. One with `compose` alone may
       take a Tensor?[], whose items can be NULL.
       A Tensor(cpu), or Tensor(cpu!) if it is written, lies on the CPU whatever the call's device. It suits lengths,
       since `shape` and the kernels of any device may read it. */
    const char *schema;
    const char *aliases; /* other names, with spaces between; or NULL */
    uint64_t tags;
    void (*shape)(tn_op_call *call);
    void (*compose)(tn_op_call *call);
    void (*derivative)(tn_backward_step *step);
    /* saves[i] names the tensors that the gradient of argument i reads. They are kept only if it is needed. */
    uint32_t saves[TN_MAX_ARGS];
    /* What autocast does to a call on each kind of device. Arguments that the op writes are never converted. */
    struct {
        tn_autocast_policy cpu, gpu;
    } autocast;
    /* Two optional rules, which make <tensor/transforms.h> faster. If the op has results, each may decline by setting
       none.

       `batch` sets the results for all samples, along dimension 0. They are then reshaped to fit the shape rule, if
       there is one. If there is none, the rule makes the arguments canonical, as `compose` would for one sample.
       Without it, vmap takes a composed op apart, broadcasts a pointwise one, and loops over any other.
     */
    void (*batch)(tn_op_call *call, const tn_batch *batch);
    /* `tangent` sets the tangent of each real or complex result, and any tensor for the others. tangents[i] is None if
       that of argument i is zero. Without it, forward mode transposes `derivative`. */
    void (*tangent)(tn_op_call *call, const tn_value *tangents, tn_list *results);
};

/* The descriptor and its strings must last as long as the process. There can be 4096 ops. */
TN_API tn_status tn_register_op(const tn_op *op);

/* Loads a shared library for good, and calls its tn_library_open, which registers its ops and kernels. `path` is as
   dlopen takes it. Loading one again does nothing. */
TN_API tn_status tn_load_library(const char *path);
TN_API tn_status tn_library_open(void);

/* ---- Reading a call, in `shape`, `compose` or an interceptor ---- */

TN_API const tn_op *tn_call_op(const tn_op_call *call);
TN_API int tn_arg_count(const tn_op_call *call);
/* The device of the tensor arguments; failing those, the Device argument; failing that, the CPU. */
TN_API tn_device tn_call_device(const tn_op_call *call);
/* Records an error that starts with the op's name. */
TN_API void tn_call_fail(const tn_op_call *call, tn_status code, const char *format, ...) TN_PRINTF(3, 4);

/* Asking for an argument that the schema lacks, or as another type, is an error. Handles are borrowed. */
TN_API tn_value tn_arg_value(const tn_op_call *call, int index);
/* A Tensor or Scalar, as a handle or as metadata. NULL for None. Only a Scalar's data may be read in `shape`. */
TN_API tn_tensor *tn_arg_tensor(tn_op_call *call, int index);
TN_API const tn_array *tn_arg_array(const tn_op_call *call, int index);
/* Whether it is a number, such as tn_float makes, and not a tensor that merely has no dimensions. */
TN_API bool tn_arg_is_number(const tn_op_call *call, int index);
TN_API tn_list *tn_arg_list(const tn_op_call *call, int index);
/* A NULL item has the dtype TN_DTYPE_AUTO. */
TN_API const tn_array_list *tn_arg_arrays(const tn_op_call *call, int index);
/* Also a bool, a ScalarType or a MemoryFormat. None gives TN_NONE, TN_DTYPE_AUTO or TN_PRESERVE_FORMAT. */
TN_API int64_t tn_arg_int(const tn_op_call *call, int index);
/* None gives NaN. */
TN_API double tn_arg_float(const tn_op_call *call, int index);
/* For these two, None gives an empty list. */
TN_API tn_dims tn_arg_dims(const tn_op_call *call, int index);
TN_API tn_floats tn_arg_floats(const tn_op_call *call, int index);
TN_API const char *tn_arg_string(const tn_op_call *call, int index);
/* None gives `otherwise`. */
TN_API tn_device tn_arg_device(const tn_op_call *call, int index, tn_device otherwise);

/* These replace an argument with its canonical form, which is what kernels and the derivative then see. */
TN_API void tn_set_arg_int(tn_op_call *call, int index, int64_t value);
TN_API void tn_set_arg_dims(tn_op_call *call, int index, tn_dims dims);
/* Checks an int as a dimension of a tensor with `ndim` of them, and makes it non-negative. On failure it gives -1. */
TN_API int64_t tn_arg_dim(tn_op_call *call, int index, int64_t ndim);

/* ---- In `shape`. It allocates nothing, and defines every result. ---- */

TN_API void tn_define_result(tn_op_call *call, int index, tn_dtype dtype, tn_dims shape, tn_memory_format format);
/* With the shape and order in memory of an argument. */
TN_API void tn_define_result_like(tn_op_call *call, int index, tn_dtype dtype, int arg);
TN_API void tn_define_result_strided(tn_op_call *call, int index, tn_dtype dtype, tn_dims shape, tn_dims strides);
/* Result 0, as the broadcast of the first `count` arguments, in their order in memory. If they are all numbers, so
   is the result, and every dtype of the call widens to a number's. */
TN_API void tn_define_pointwise_result(tn_op_call *call, tn_dtype dtype, int count);
/* Result 0, as a view that starts `offset` elements after the first one of argument 0. */
TN_API void tn_define_view(tn_op_call *call, tn_dims shape, tn_dims strides, int64_t offset);
/* The same with another dtype, whose elements the strides and the offset count. */
TN_API void tn_define_view_as(tn_op_call *call, tn_dtype dtype, tn_dims shape, tn_dims strides, int64_t offset);

/* PyTorch's result type for `count` arguments, from `first` on. */
TN_API tn_dtype tn_promote_args(const tn_op_call *call, int first, int count);
/* Sets the `dtype` that kernels see in their call. */
TN_API void tn_set_call_dtype(tn_op_call *call, tn_dtype dtype);
/* Kernels get this Tensor argument in `dtype` and dense in `format`, through a copy if need be. With
   TN_PRESERVE_FORMAT, any dense order serves. It does nothing for None. */
TN_API void tn_require_arg(tn_op_call *call, int index, tn_dtype dtype, tn_memory_format format);
/* Sends this call to `compose`, for arguments that the kernels are not meant to take. */
TN_API void tn_skip_kernels(tn_op_call *call);
/* Channels-last if the strides look that way, and otherwise contiguous. */
TN_API tn_memory_format tn_array_memory_format(const tn_array *array);

/* ---- In `compose` or an interceptor ---- */

TN_API void tn_set_result(tn_op_call *call, int index, tn_tensor *result);
/* A new, uninitialised tensor as the shape rule defined this result. */
TN_API tn_tensor *tn_empty_result(const tn_op_call *call, int index);
TN_API void tn_set_list_result(tn_op_call *call, tn_list *result);
/* The tensor that tn_call_into gave for a result, or NULL. Results are copied there afterwards, unless you write to
   it yourself and set it as the result. */
TN_API tn_tensor *tn_call_output(const tn_op_call *call, int index);
/* A result's metadata, after tn_call_next; or NULL. */
TN_API const tn_array *tn_result_array(const tn_op_call *call, int index);

/* ---- In `derivative`. Write it with ops, so that it can be differentiated in turn. ---- */

/* The number of results, or of items if the op returns a list. */
TN_API int tn_result_grad_count(const tn_backward_step *step);
/* NULL if nothing used that result. At least one is not NULL. */
TN_API tn_tensor *tn_result_grad(tn_backward_step *step, int index);
TN_API bool tn_needs_grad(const tn_backward_step *step, int arg);
/* The gradient is summed over broadcast dimensions, and converted to the argument's dtype and device. It is an error
   not to set one that is needed; NULL says that it is zero. */
TN_API void tn_set_arg_grad(tn_backward_step *step, int arg, tn_tensor *grad);

/* A Scalar, or a tensor that `saves` names; NULL for None. It is an error if it was written to since. */
TN_API tn_tensor *tn_saved_arg(tn_backward_step *step, int arg);
TN_API tn_tensor *tn_saved_result(tn_backward_step *step, int index);
/* The metadata of any Tensor argument, with no data. */
TN_API const tn_array *tn_saved_array(const tn_backward_step *step, int arg);
TN_API int64_t tn_saved_storage_offset(const tn_backward_step *step, int arg);
TN_API int64_t tn_saved_int(const tn_backward_step *step, int arg);
/* Also a Scalar. None, and a complex Scalar, give NaN. */
TN_API double tn_saved_float(const tn_backward_step *step, int arg);
TN_API tn_dims tn_saved_dims(const tn_backward_step *step, int arg);
TN_API tn_floats tn_saved_floats(const tn_backward_step *step, int arg);
TN_API const char *tn_saved_string(const tn_backward_step *step, int arg);

/* The same for the items of a Tensor[] argument. */
TN_API int64_t tn_saved_item_count(const tn_backward_step *step, int arg);
TN_API bool tn_item_needs_grad(const tn_backward_step *step, int arg, int64_t item);
TN_API void tn_set_item_grad(tn_backward_step *step, int arg, int64_t item, tn_tensor *grad);
TN_API tn_tensor *tn_saved_item(tn_backward_step *step, int arg, int64_t item);
TN_API const tn_array *tn_saved_item_array(const tn_backward_step *step, int arg, int64_t item);

#endif
