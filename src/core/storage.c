/* Storages, and copies of their bytes between devices. */
#include "core/storage.h"
#include "core/record.h"
#include "core/stream.h"
#include "core/tracer.h"
#include "core/wrapping.h"

static void storage_destroy(struct object *object) {
    struct storage *storage = (struct storage *)object;
    if (storage->block)
        allocator_give(storage->block);
    if (storage->borrowed && storage->release)
        storage->release(storage->owner);
    object_release(storage->wrapping);
    record_free(storage, sizeof *storage);
}

static struct storage *storage_alloc(struct device *device, int64_t bytes) {
    struct storage *storage = device ? record_alloc(sizeof *storage) : NULL;
    if (!storage)
        return NULL;
    const struct context *context = context_get();
    uint64_t born = context->transform ? context->transform->serial : context->recorder_serial;
    *storage = (struct storage){.bytes = bytes, .device = device, .born = born};
    object_init(&storage->object, KIND_INTERNAL, storage_destroy);
    TRACE(context, made, storage);
    return storage;
}

static struct storage *with_block(struct storage *storage, struct block *block) {
    if (!block) {
        record_free(storage, sizeof *storage);
        return NULL;
    }
    storage->block = block;
    storage->data = block->address;
    return storage;
}

struct block *device_take_block(struct device *device, size_t bytes) {
    if (!device_is_async(device->id))
        return allocator_take(&device->allocator, bytes, NULL, 0);
    struct context *context = context_get();
    struct capture *capture = capture_on(context, device);
    return allocator_take(&device->allocator, bytes, stream_current(context, device), capture ? capture->pool : 0);
}

struct storage *storage_new(struct device *device, int64_t bytes) {
    struct storage *storage = storage_alloc(device, bytes);
    if (!storage || bytes == 0 || device->id.type == TN_DEVICE_META)
        return storage;
    return with_block(storage, device_take_block(device, (size_t)bytes));
}

struct storage *storage_new_pinned(int64_t bytes, const char *caller) {
    if (!pinned_allocator() && !device_get(tn_cuda(0), caller))
        return NULL;
    struct storage *storage = storage_alloc(device_get(tn_cpu(), caller), bytes);
    if (!storage)
        return NULL;
    storage->pinned = true;
    return bytes == 0 ? storage : with_block(storage, allocator_take(pinned_allocator(), (size_t)bytes, NULL, 0));
}

struct storage *storage_new_number(const void *value, size_t bytes) {
    struct storage *storage = storage_alloc(device_get(tn_cpu(), "number"), (int64_t)bytes);
    if (storage)
        storage->data = memcpy(&storage->number, value, bytes);
    return storage;
}

struct storage *storage_new_wrapped(struct device *device, int64_t bytes, struct wrapping *wrapping) {
    struct storage *storage = wrapping ? storage_alloc(device, bytes) : NULL;
    if (storage)
        storage->wrapping = wrapping;
    else
        object_release(wrapping);
    return storage;
}

struct storage *storage_borrow(struct device *device, void *data, int64_t bytes, void *owner, tn_destructor release) {
    struct storage *storage = storage_alloc(device, bytes);
    if (!storage)
        return NULL;
    storage->data = data;
    storage->borrowed = true;
    storage->owner = owner;
    storage->release = release;
    return storage;
}

tn_status storage_record_stream(struct storage *storage, struct stream *stream) {
    return storage->block ? allocator_record_stream(storage->block, stream) : TN_OK;
}

static tn_device device_of(struct place place) {
    return place.storage ? place.storage->device->id : tn_cpu();
}

static tn_status queue_copy(struct stream *stream, struct place to, struct place from, int64_t bytes) {
    const struct device *device = stream->device;
    return device->backend->copy(device->id.index, stream->native, to.data, device_of(to), from.data, device_of(from),
                                 (size_t)bytes);
}

/* The copy runs on the source's stream. It must follow earlier uses of the destination, and precede later ones. */
static tn_status transfer_between_gpus(struct place to, struct place from, int64_t bytes) {
    struct stream *source = stream_current(context_get(), from.storage->device);
    struct stream *destination = stream_current(context_get(), to.storage->device);
    if (stream_wait(source, destination) == TN_OK && queue_copy(source, to, from, bytes) == TN_OK)
        stream_wait(destination, source);
    return pending_error();
}

tn_status transfer(struct place to, struct place from, int64_t bytes, bool non_blocking, const char *caller) {
    bool to_gpu = to.storage && device_is_async(device_of(to));
    bool from_gpu = from.storage && device_is_async(device_of(from));
    if (bytes == 0)
        return TN_OK;
    TRACE(context_get(), transferred, to, from, bytes, non_blocking);
    if (to_gpu && from_gpu)
        return transfer_between_gpus(to, from, bytes);
    if (!to_gpu && !from_gpu) {
        memmove(to.data, from.data, (size_t)bytes);
        return TN_OK;
    }
    struct storage *host = to_gpu ? from.storage : to.storage;
    struct device *device = (to_gpu ? to : from).storage->device;
    struct stream *stream = stream_current(context_get(), device);
    bool wait = !(non_blocking && host && host->pinned);
    if (wait ? host_may_wait(device, true, caller) : storage_record_stream(host, stream))
        return pending_error();
    if (queue_copy(stream, to, from, bytes) == TN_OK && wait)
        device->backend->stream_synchronize(device->id.index, stream->native);
    return pending_error();
}
