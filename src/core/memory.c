/* The public controls and statistics of the caching allocator. */
#include "core/error.h"
#include "core/options.h"
#include "core/stream.h"
#include "core/tensor.h"
#include "core/thread_cache.h"

static struct allocator *allocator_get(tn_device id, const char *caller) {
    struct device *device = device_get(id, caller);
    return device ? &device->allocator : NULL;
}

static struct allocator *allocator_use(tn_device id, const char *caller) {
    return pending_error() ? NULL : allocator_get(id, caller);
}

tn_status tn_memory_get_stats(tn_device id, tn_memory_stats *out) {
    struct allocator *allocator = allocator_get(id, "memory_get_stats");
    if (!allocator || !require_pointer(out, "memory_get_stats", "stats"))
        return pending_error();
    if (out->size < sizeof out->size)
        return tn_error_set(TN_ERROR_ARGUMENT, "memory_get_stats: set `size` to sizeof(tn_memory_stats) first");
    int64_t cached = allocator->thread_caches ? thread_caches_bytes() : 0;
    pthread_mutex_lock(&allocator->lock);
    tn_memory_stats stats = allocator->stats;
    pthread_mutex_unlock(&allocator->lock);
    stats.allocated = stats.allocated > cached ? stats.allocated - cached : 0;
    return options_write(out, out->size, &stats, sizeof stats) ? TN_OK : pending_error();
}

int64_t tn_memory_allocated(tn_device id) {
    tn_memory_stats stats = {.size = sizeof stats};
    return tn_memory_get_stats(id, &stats) == TN_OK ? stats.allocated : -1;
}

int64_t tn_memory_reserved(tn_device id) {
    tn_memory_stats stats = {.size = sizeof stats};
    return tn_memory_get_stats(id, &stats) == TN_OK ? stats.reserved : -1;
}

tn_status tn_memory_reset_peaks(tn_device id) {
    struct allocator *allocator = allocator_use(id, "memory_reset_peaks");
    if (!allocator)
        return pending_error();
    if (allocator->thread_caches)
        thread_caches_drain();
    pthread_mutex_lock(&allocator->lock);
    allocator->stats.peak_allocated = allocator->stats.allocated;
    allocator->stats.peak_reserved = allocator->stats.reserved;
    pthread_mutex_unlock(&allocator->lock);
    return TN_OK;
}

tn_status tn_memory_info(tn_device id, int64_t *free_bytes, int64_t *total_bytes) {
    struct device *device = device_get(id, "memory_info");
    size_t available = 0, total = 0;
    if (!device || (device->backend->memory_info && device->backend->memory_info(id.index, &available, &total)))
        return pending_error();
    if (free_bytes)
        *free_bytes = (int64_t)available;
    if (total_bytes)
        *total_bytes = (int64_t)total;
    return TN_OK;
}

tn_status tn_memory_trim(tn_device id) {
    struct allocator *allocator = allocator_get(id, "memory_trim");
    if (!allocator)
        return pending_error();
    tn_status before = pending_error();
    allocator_trim(allocator);
    if (id.type == TN_DEVICE_CPU && pinned_allocator())
        allocator_trim(pinned_allocator());
    return before ? TN_OK : pending_error();
}

static tn_status set_bound(struct allocator *allocator, size_t *bound, int64_t bytes) {
    pthread_mutex_lock(&allocator->lock);
    *bound = bytes == TN_NONE ? SIZE_MAX : (size_t)bytes;
    pthread_mutex_unlock(&allocator->lock);
    return TN_OK;
}

tn_status tn_memory_set_limit(tn_device id, int64_t bytes) {
    struct allocator *allocator = allocator_use(id, "memory_set_limit");
    if (!allocator)
        return pending_error();
    if (bytes < 0 && bytes != TN_NONE)
        return tn_error_set(TN_ERROR_ARGUMENT, "memory_set_limit: %lld bytes is negative", (long long)bytes);
    return set_bound(allocator, &allocator->limit, bytes);
}

tn_status tn_memory_set_oversize(tn_device id, int64_t bytes) {
    struct allocator *allocator = allocator_use(id, "memory_set_oversize");
    if (!allocator)
        return pending_error();
    if (bytes <= (int64_t)CLOSE_MATCH && bytes != TN_NONE)
        return tn_error_set(TN_ERROR_ARGUMENT, "memory_set_oversize: %lld bytes is not over 20 MiB", (long long)bytes);
    return set_bound(allocator, &allocator->oversize, bytes);
}

bool tn_is_pinned(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "is_pinned");
    return tensor && tensor->storage->pinned;
}

tn_status tn_record_stream(tn_tensor *handle, tn_stream *stream_handle) {
    struct tensor *tensor = tensor_use(handle, "record_stream");
    struct stream *stream = stream_use(stream_handle, "record_stream");
    return tensor && stream ? storage_record_stream(tensor->storage, stream) : pending_error();
}

/* ---- Releasing and refilling ---- */

static struct storage *own_storage(tn_tensor *handle, const char *caller) {
    struct tensor *tensor = tensor_use(handle, caller);
    if (tensor && tensor->storage->data && !tensor->storage->block)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the tensor is a number, or its memory is borrowed", caller);
    return tensor && !pending_error() ? tensor->storage : NULL;
}

tn_status tn_storage_release(tn_tensor *handle) {
    struct storage *storage = own_storage(handle, "storage_release");
    if (!storage || !storage->block)
        return pending_error();
    allocator_give(storage->block);
    storage->block = NULL;
    storage->data = NULL;
    return TN_OK;
}

tn_status tn_storage_refill(tn_tensor *handle, tn_tensor *source) {
    const char *caller = "storage_refill";
    struct storage *to = own_storage(handle, caller), *from = own_storage(source, caller);
    if (!to || !from)
        return pending_error();
    if (to->block || storage_is_released(from))
        return tn_error_set(TN_ERROR_STATE, "%s: the tensor's storage must be released, and the source's not", caller);
    if (to->device != from->device || to->pinned != from->pinned)
        return tn_error_set(TN_ERROR_DEVICE, "%s: the two must be on one device, and both pinned or neither", caller);
    if (to->bytes != from->bytes)
        return tn_error_set(TN_ERROR_SHAPE, "%s: the storage had %lld bytes, but the source's has %lld", caller,
                            (long long)to->bytes, (long long)from->bytes);
    to->block = from->block;
    to->data = from->data;
    from->block = NULL;
    from->data = NULL;
    return TN_OK;
}

bool tn_storage_is_released(tn_tensor *handle) {
    struct tensor *tensor = tensor_get(handle, "storage_is_released");
    return tensor && storage_is_released(tensor->storage);
}
