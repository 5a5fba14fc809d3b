/* Making, filling, copying and converting tensors. TN_DTYPE_AUTO means float32 unless a comment says otherwise.

   Converting a real tensor to an integer dtype rounds toward zero. An element that the dtype cannot hold, such as NaN,
   an infinity or one out of range, gives an unspecified value, which may differ between devices, and is no error. */
#ifndef TENSOR_CREATION_H
#define TENSOR_CREATION_H

#include <tensor/base.h>

/* The elements are not initialised. */
TN_API tn_tensor *tn_empty(tn_dims shape, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_empty_strided(tn_dims shape, tn_dims strides, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_zeros(tn_dims shape, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_ones(tn_dims shape, tn_dtype dtype, tn_device device);
/* `value` is a number. With TN_DTYPE_AUTO it picks bool, int64, float32 or complex64. A value that the dtype cannot
   hold is an error. */
TN_API tn_tensor *tn_full(tn_dims shape, tn_tensor *value, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_eye(int64_t rows, int64_t columns, tn_dtype dtype, tn_device device);

/* With the shape, dtype, device and order in memory of `like`. */
TN_API tn_tensor *tn_empty_like(tn_tensor *like);
TN_API tn_tensor *tn_zeros_like(tn_tensor *like);
TN_API tn_tensor *tn_ones_like(tn_tensor *like);
TN_API tn_tensor *tn_full_like(tn_tensor *like, tn_tensor *value);

/* With the dtype and device of `like`. */
TN_API tn_tensor *tn_new_empty(tn_tensor *like, tn_dims shape);
TN_API tn_tensor *tn_new_zeros(tn_tensor *like, tn_dims shape);
TN_API tn_tensor *tn_new_ones(tn_tensor *like, tn_dims shape);
TN_API tn_tensor *tn_new_full(tn_tensor *like, tn_dims shape, tn_tensor *value);

/* start, start + step and so on, up to and without `end`. TN_DTYPE_AUTO means int64. */
TN_API tn_tensor *tn_arange(int64_t start, int64_t end, int64_t step, tn_dtype dtype, tn_device device);
/* The same with any real numbers, which are truncated for an integer dtype. TN_DTYPE_AUTO means float32 unless all
   three are integers. */
TN_API tn_tensor *tn_arange_with(tn_tensor *start, tn_tensor *end, tn_tensor *step, tn_dtype dtype, tn_device device);
/* `steps` evenly spaced points from `start` to `end`, both included. They are computed in double precision. */
TN_API tn_tensor *tn_linspace(double start, double end, int64_t steps, tn_dtype dtype, tn_device device);
/* The same between numbers or 0-d tensors, which may be complex, and get no gradient. */
TN_API tn_tensor *tn_linspace_with(tn_tensor *start, tn_tensor *end, int64_t steps, tn_dtype dtype, tn_device device);
/* `base` to the power of each such point. */
TN_API tn_tensor *tn_logspace(double start, double end, int64_t steps, double base, tn_dtype dtype, tn_device device);

/* `value` is a number or a 0-d tensor. */
TN_API tn_status tn_fill_(tn_tensor *self, tn_tensor *value);
TN_API tn_status tn_zero_(tn_tensor *self);

/* Copies `source`, broadcast and converted, from any device. Between the host and a GPU it waits for the copy. With
   `non_blocking` and pinned host memory it does not: synchronise before you touch that memory again. */
TN_API tn_status tn_copy_(tn_tensor *self, tn_tensor *source);
TN_API tn_status tn_copy_with_(tn_tensor *self, tn_tensor *source, bool non_blocking);

TN_API tn_tensor *tn_clone(tn_tensor *self);
TN_API tn_tensor *tn_clone_with(tn_tensor *self, tn_memory_format format);

/* These give another handle to `self` when nothing has to change. Gradients flow back through them. */
TN_API tn_tensor *tn_to_dtype(tn_tensor *self, tn_dtype dtype);
TN_API tn_tensor *tn_to_device(tn_tensor *self, tn_device device);
/* TN_DTYPE_AUTO keeps the dtype. A non-blocking copy from a GPU lands in pinned memory. */
TN_API tn_tensor *tn_to(tn_tensor *self, tn_device device, tn_dtype dtype, bool non_blocking, tn_memory_format format);
TN_API tn_tensor *tn_contiguous(tn_tensor *self);
TN_API tn_tensor *tn_contiguous_with(tn_tensor *self, tn_memory_format format);

#endif
