/* Looking through wrapped storages. */
#include "core/wrapping.h"

uint64_t new_serial(void) {
    static _Atomic uint64_t last;
    return ++last;
}

int64_t wrapping_version(const struct wrapping *wrapping) {
    return storage_version(wrapping->value->storage);
}

struct tensor *tensor_revealed(struct tensor *tensor, const char *caller) {
    if (tensor && !tensor->is_number && is_recording_program()) {
        tn_error_set(TN_ERROR_STATE,
                     "%s: cannot read a tensor during a capture, since the program would go on using this "
                     "one value for every input; use ops such as tn_where",
                     caller);
        return NULL;
    }
    if (!tensor || !tensor->storage->wrapping)
        return tensor_if_present(tensor, caller);
    int64_t size = dtype_size(tensor->array.dtype), bytes = tensor->offset * size;
    struct storage *storage = tensor->storage;
    for (; storage->wrapping; storage = storage->wrapping->value->storage) {
        const struct wrapping *wrapping = storage->wrapping;
        if (wrapping->batched) {
            wrapping->transform->refused_read = true;
            tn_error_set(TN_ERROR_UNSUPPORTED,
                         "%s: cannot read a tensor of vmap, which has other values for each sample", caller);
            return NULL;
        }
        bytes += wrapping->value->offset * dtype_size(wrapping->value->array.dtype);
    }
    struct tensor *plain = tensor_new(&tensor->array, object_retain(storage), bytes / size);
    return handle_new(plain) ? tensor_if_present(plain, caller) : NULL;
}
