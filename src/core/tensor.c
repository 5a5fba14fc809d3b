/* Making tensors, and the public functions that inspect one. */
#include "core/tensor.h"
#include "core/error.h"
#include "core/record.h"
#include "core/tracer.h"
#include "core/wrapping.h"

#include <tensor/core.h>

static size_t tensor_bytes(int ndim) {
    return sizeof(struct tensor) + 2 * sizeof(int64_t) * (size_t)ndim;
}

static void tensor_destroy(struct object *object) {
    struct tensor *tensor = (struct tensor *)object;
    object_release(tensor->edge.node);
    object_release(tensor->base);
    object_release(tensor->names);
    object_release(tensor->storage);
    record_free(tensor, tensor_bytes(tensor->array.ndim));
}

static void set_metadata(struct tensor *tensor, const tn_array *like, struct storage *storage, int64_t offset) {
    int ndim = like->ndim;
    for (int d = 0; d < ndim; d++) {
        tensor->sizes[d] = like->shape[d];
        tensor->sizes[ndim + d] = like->strides[d];
    }
    tensor->array =
        (tn_array){NULL, tensor->sizes, tensor->sizes + ndim, like->numel, ndim, like->dtype, storage->device->id};
    tensor->storage = storage;
    tensor->offset = offset;
    tensor->is_number = tensor->tracked = false;
    tensor->base = NULL;
}

struct tensor *tensor_new(const tn_array *like, struct storage *storage, int64_t offset) {
    struct tensor *tensor = storage ? record_alloc(tensor_bytes(like->ndim)) : NULL;
    if (!tensor) {
        object_release(storage);
        return NULL;
    }
    object_init(&tensor->object, KIND_TENSOR, tensor_destroy);
    set_metadata(tensor, like, storage, offset);
    tensor->edge = (struct edge){NULL, 0};
    tensor->rewrites = 0;
    tensor->names = NULL;
    return tensor;
}

struct tensor *tensor_empty(const tn_array *like, struct device *device) {
    return tensor_new(like, storage_new(device, array_span(like) * dtype_size(like->dtype)), 0);
}

struct tensor *tensor_alias(const struct tensor *source) {
    struct tensor *alias = tensor_new(&source->array, object_retain(source->storage), source->offset);
    if (alias) {
        alias->is_number = source->is_number;
        alias->names = object_retain(source->names);
    }
    return alias;
}

struct tensor *tensor_number(const void *value, tn_dtype dtype) {
    tn_array like = {.numel = 1, .dtype = dtype};
    struct tensor *number = tensor_new(&like, storage_new_number(value, (size_t)dtype_size(dtype)), 0);
    if (number)
        number->is_number = true;
    return number;
}

void tensor_replace_data(struct tensor *tensor, const struct tensor *source) {
    struct storage *storage = tensor->storage;
    struct tensor *base = tensor->base;
    set_metadata(tensor, &source->array, object_retain(source->storage), source->offset);
    object_release(base);
    object_release(storage);
}

bool tensor_is_exclusive(const struct tensor *tensor) {
    const struct tensor *base = tensor->base;
    return object_references(tensor) == 1 && (!base || object_references(base) == 1) && tensor->storage->block &&
           object_references(tensor->storage) == (base && base->storage == tensor->storage ? 2 : 1);
}

bool tensors_may_overlap(const struct tensor *a, const struct tensor *b) {
    /* Addresses, and not storages, are compared where two storages may borrow the same memory. */
    if (a->storage != b->storage && !a->storage->borrowed && !b->storage->borrowed)
        return false;
    uintptr_t a_start = (uintptr_t)tensor_data(a), b_start = (uintptr_t)tensor_data(b);
    return a_start && b_start && a_start < b_start + (uintptr_t)(array_span(&b->array) * dtype_size(b->array.dtype)) &&
           b_start < a_start + (uintptr_t)(array_span(&a->array) * dtype_size(a->array.dtype));
}

struct tensor *tensor_refuse_released(const struct tensor *tensor, const char *caller) {
    tn_error_set(TN_ERROR_STATE, "%s: the storage of a tensor of shape %s has been released", caller,
                 array_shape_text(&tensor->array).text);
    return NULL;
}

/* ---- Numbers ---- */

static tn_tensor *number_new(const void *value, tn_dtype dtype) {
    return pending_error() ? NULL : handle_new(tensor_number(value, dtype));
}

tn_tensor *tn_bool(bool value) {
    return number_new(&(uint8_t){value}, TN_BOOL);
}

tn_tensor *tn_int(int64_t value) {
    return number_new(&value, TN_INT64);
}

tn_tensor *tn_float(double value) {
    return number_new(&value, TN_FLOAT64);
}

tn_tensor *tn_complex_number(double real, double imag) {
    return number_new(&(tn_complex128){real, imag}, TN_COMPLEX128);
}

/* ---- Host data and borrowed memory ---- */

/* Fills in a contiguous layout, and opens its device. */
static struct device *describe(struct layout *layout, const void *data, const tn_dims *shape, tn_dtype dtype,
                               tn_device id, const char *caller) {
    if (pending_error() || !layout_init(layout, shape->count, shape->at, dtype, id, caller))
        return NULL;
    layout_set_format(layout, TN_CONTIGUOUS_FORMAT);
    if (layout->array.numel > 0 && id.type != TN_DEVICE_META && !require_pointer(data, caller, "data"))
        return NULL;
    return device_get(id, caller);
}

tn_tensor *tn_from_data(const void *data, tn_dims shape, tn_dtype dtype, tn_device id) {
    struct layout layout;
    struct device *device = describe(&layout, data, &shape, dtype, id, "from_data");
    struct tensor *tensor = device ? tensor_empty(&layout.array, device) : NULL;
    if (tensor && id.type != TN_DEVICE_META &&
        transfer(tensor_place(tensor), (struct place){(void *)data, NULL}, tensor->storage->bytes, false,
                 "from_data")) {
        object_release(tensor);
        return NULL;
    }
    return handle_new(tensor);
}

static tn_tensor *borrow(void *data, const tn_dims *shape, const tn_dims *strides, tn_dtype dtype, tn_device id,
                         void *owner, tn_destructor release) {
    struct layout layout;
    struct device *device = describe(&layout, data, shape, dtype, id, "from_buffer");
    struct storage *storage = NULL;
    if (device && (uintptr_t)data % (uintptr_t)dtype_size(dtype_real(dtype)) != 0)
        tn_error_set(TN_ERROR_ARGUMENT, "from_buffer: %p is not aligned for %s", data, tn_dtype_name(dtype));
    else if (device && (!strides || layout_set_strides(&layout, strides, "from_buffer")))
        storage = storage_borrow(device, id.type == TN_DEVICE_META ? NULL : data,
                                 array_span(&layout.array) * dtype_size(dtype), owner, release);
    if (storage)
        return handle_new(tensor_new(&layout.array, storage, 0));
    destroy_data(owner, release);
    return NULL;
}

tn_tensor *tn_from_buffer(void *data, tn_dims shape, tn_dtype dtype, tn_device device, void *owner,
                          tn_destructor release) {
    return borrow(data, &shape, NULL, dtype, device, owner, release);
}

tn_tensor *tn_from_buffer_strided(void *data, tn_dims shape, tn_dims strides, tn_dtype dtype, tn_device device,
                                  void *owner, tn_destructor release) {
    return borrow(data, &shape, &strides, dtype, device, owner, release);
}

/* ---- Inspecting ---- */

bool tn_is_number(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "is_number");
    return tensor && tensor->is_number;
}

int64_t tn_dim(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "dim");
    return tensor ? tensor->array.ndim : -1;
}

tn_dims tn_shape(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "shape");
    return tensor ? tn_array_shape(&tensor->array) : (tn_dims){.count = -1};
}

int64_t tn_size(tn_tensor *handle, int64_t dim) {
    struct tensor *tensor = tensor_get(handle, "size");
    if (tensor && tensor->array.ndim == 0)
        tn_error_set(TN_ERROR_INDEX, "size: asked for dimension %lld of a tensor with none", (long long)dim);
    dim = tensor && tensor->array.ndim > 0 ? wrap_dim(dim, tensor->array.ndim, "size") : -1;
    return dim < 0 ? -1 : tensor->array.shape[dim];
}

int64_t tn_numel(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "numel");
    return tensor ? tensor->array.numel : -1;
}

tn_dims tn_strides(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "strides");
    return tensor ? array_strides(&tensor->array) : (tn_dims){.count = -1};
}

int64_t tn_storage_offset(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "storage_offset");
    return tensor ? tensor->offset : -1;
}

tn_dtype tn_tensor_dtype(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "tensor_dtype");
    return tensor ? tensor->array.dtype : TN_DTYPE_AUTO;
}

tn_device tn_tensor_device(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "tensor_device");
    return tensor ? tensor->array.device : tn_cpu();
}

bool tn_is_contiguous(tn_tensor *handle) {
    return tn_is_contiguous_with(handle, TN_CONTIGUOUS_FORMAT);
}

bool tn_is_contiguous_with(tn_tensor *handle, tn_memory_format format) {
    struct tensor *tensor = tensor_get(handle, "is_contiguous");
    if (tensor && (unsigned)format > TN_CHANNELS_LAST_3D)
        return format_check(&tensor->array, format, "is_contiguous");
    return tensor && array_has_format(&tensor->array, format);
}

bool tn_is_non_overlapping_and_dense(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "is_non_overlapping_and_dense");
    return tensor && array_is_dense(&tensor->array);
}

int64_t tn_tensor_id(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "tensor_id");
    return tensor ? (int64_t)(uintptr_t)tensor : -1;
}

int64_t tn_tensor_version(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "tensor_version");
    return tensor ? storage_version(tensor->storage) : -1;
}

tn_status tn_increment_version(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "increment_version");
    if (tensor && !pending_error())
        storage_count_write(tensor->storage);
    return pending_error();
}

void *tn_data_ptr(tn_tensor *handle) {
    struct tensor *tensor = tensor_revealed(tensor_get(handle, "data_ptr"), "data_ptr");
    TRACE(context_get(), exposed);
    return tensor ? tensor_data(tensor) : NULL;
}
