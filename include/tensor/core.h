/* Tensors: what they hold, and getting data in and out.

   A tensor is a dtype, a shape, strides and an offset into a storage that its views share. The functions that inspect
   one work while an error is pending. For a bad handle they record an error, and give -1, a count of -1, false,
   NULL, TN_DTYPE_AUTO or the CPU. */
#ifndef TENSOR_CORE_H
#define TENSOR_CORE_H

#include <stdio.h>
#include <tensor/base.h>

/* ---- Numbers ----

   A number is a 0-d tensor that promotes as a Python number does in PyTorch, and works beside tensors on any device:
   tn_mul(x, tn_float(0.5)) keeps a float16 x in float16, and makes an integer x float32. Arithmetic on numbers alone
   gives a number, in double precision. */
TN_API tn_tensor *tn_bool(bool value);
TN_API tn_tensor *tn_int(int64_t value);
TN_API tn_tensor *tn_float(double value);
TN_API tn_tensor *tn_complex_number(double real, double imag);
/* Whether it is a number, and not an ordinary tensor. */
TN_API bool tn_is_number(tn_tensor *tensor);

/* ---- Inspecting ---- */

TN_API int64_t tn_dim(tn_tensor *tensor);
TN_API tn_dims tn_shape(tn_tensor *tensor);
/* A negative `dim` counts from the end, here and everywhere. */
TN_API int64_t tn_size(tn_tensor *tensor, int64_t dim);
TN_API int64_t tn_numel(tn_tensor *tensor);
/* In elements. */
TN_API tn_dims tn_strides(tn_tensor *tensor);
TN_API int64_t tn_storage_offset(tn_tensor *tensor);
TN_API tn_dtype tn_tensor_dtype(tn_tensor *tensor);
TN_API tn_device tn_tensor_device(tn_tensor *tensor);
TN_API bool tn_is_contiguous(tn_tensor *tensor);
TN_API bool tn_is_contiguous_with(tn_tensor *tensor, tn_memory_format format);
/* Whether the elements fill their stretch of memory, in some order of the dimensions. */
TN_API bool tn_is_non_overlapping_and_dense(tn_tensor *tensor);
/* Equal for two handles to one tensor, and different for any two tensors that are alive at once. */
TN_API int64_t tn_tensor_id(tn_tensor *tensor);
/* How many in-place ops have written to the storage. */
TN_API int64_t tn_tensor_version(tn_tensor *tensor);
/* Counts a write that you made through tn_data_ptr, so that the tape refuses the values that it saved before. */
TN_API tn_status tn_increment_version(tn_tensor *tensor);
/* The first element, in the memory of the tensor's device; NULL if there is none. Autograd does not see writes
   through it. */
TN_API void *tn_data_ptr(tn_tensor *tensor);

/* ---- Data in ---- */

/* Copies row-major elements of `dtype` from host memory, which is free for reuse on return. */
TN_API tn_tensor *tn_from_data(const void *data, tn_dims shape, tn_dtype dtype, tn_device device);

/* Borrows memory that is already on `device`, aligned for the dtype. `release(owner)` is called once the last tensor
   that uses it is gone, or at once if this call fails. */
TN_API tn_tensor *tn_from_buffer(void *data, tn_dims shape, tn_dtype dtype, tn_device device, void *owner,
                                 tn_destructor release);
/* Strides are in elements, and not negative. */
TN_API tn_tensor *tn_from_buffer_strided(void *data, tn_dims shape, tn_dims strides, tn_dtype dtype, tn_device device,
                                         void *owner, tn_destructor release);

/* Makes `tensor` share the storage, strides, dtype and device of `data`, which has the same shape. Every handle and
   list that refers to `tensor` sees the change; autograd does not. A leaf keeps its gradient, converted to match. */
TN_API tn_status tn_set_data(tn_tensor *tensor, tn_tensor *data);

/* ---- Data out. These wait for the device. ---- */

/* Copies the elements to host memory in row-major order, converted to `dtype`. `count` is the room there, in
   elements, and must be at least tn_numel. */
TN_API tn_status tn_read(tn_tensor *tensor, tn_dtype dtype, void *buffer, int64_t count);

/* The value of a tensor with one element. On failure they give NaN, -1 and NaN. The first two refuse complex. */
TN_API double tn_item(tn_tensor *tensor);
TN_API int64_t tn_item_int(tn_tensor *tensor);
TN_API tn_complex128 tn_item_complex(tn_tensor *tensor);

/* Writes the tensor as PyTorch prints it, in any locale, and without a final newline. Like snprintf, it returns the
   whole text's length, and writes at most `size` bytes, the terminator included. */
TN_API int64_t tn_format(tn_tensor *tensor, char *buffer, size_t size);
/* The same text and a newline, to standard output or to a file. */
TN_API tn_status tn_print(tn_tensor *tensor);
TN_API tn_status tn_fprint(FILE *file, tn_tensor *tensor);

#endif
