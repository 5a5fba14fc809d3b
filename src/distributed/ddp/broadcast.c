/* Broadcasts of bytes, of many tensors, and of modules. */
#include "core/caller.h"
#include "distributed/ddp/replicas.h"

#include <errno.h>

/* Past this, a message costs little beside its bytes, and packing more would only take memory. */
enum { PARCEL_BYTES = 4 << 20 };

FILE *bytes_open(struct bytes *bytes) {
    *bytes = (struct bytes){0};
    errno = 0;
    FILE *stream = open_memstream(&bytes->at, &bytes->size);
    if (!stream)
        tn_error_set(TN_ERROR_MEMORY, "out of memory for a message to the other ranks");
    return stream;
}

bool bytes_close(FILE *stream) {
    if (!stream)
        return false;
    /* When glibc cannot enlarge the stream, only errno says so. */
    if (fclose(stream) != 0 || errno == ENOMEM)
        tn_error_set(TN_ERROR_MEMORY, "out of memory for a message to the other ranks");
    return !tn_error();
}

struct bytes broadcast_bytes(struct bytes own, int source, tn_device device, tn_process_group *group) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *length = tn_full(TN_NO_DIMS, tn_int((int64_t)own.size), TN_INT64, device);
    tn_broadcast(length, source, group);
    int64_t size = tn_item_int(length);
    tn_tensor *content = tn_get_rank(group) == source ? tn_from_data(own.at, TN_DIMS(size), TN_UINT8, device)
                                                      : tn_empty(TN_DIMS(size), TN_UINT8, device);
    char *copy = tn_broadcast(content, source, group) == TN_OK ? heap_zeroed((size_t)size + 1, 1) : NULL;
    tn_read(content, TN_UINT8, copy, size);
    tn_scope_end(scope);
    if (!tn_error())
        return (struct bytes){copy, (size_t)size};
    free(copy);
    return (struct bytes){0};
}

static int64_t size_in_bytes(tn_tensor *tensor) {
    return tn_numel(tensor) * (int64_t)tn_dtype_size(tn_tensor_dtype(tensor));
}

/* Moves the tensor at `first`, and later ones of its dtype and device, out of `waiting`. */
static tn_list *fill_parcel(tn_list *waiting, int64_t first) {
    tn_tensor *like = tn_list_get(waiting, first);
    tn_list *parcel = tn_list_new();
    int64_t bytes = 0;
    for (int64_t i = first; i < tn_list_size(waiting) && bytes < PARCEL_BYTES && !tn_error(); i++) {
        tn_tensor *tensor = tn_list_get(waiting, i);
        if (tensor && same_kind(tensor, like) && (i == first || size_in_bytes(tensor) < PARCEL_BYTES)) {
            bytes += size_in_bytes(tensor);
            tn_list_append(parcel, tensor);
            tn_list_set(waiting, i, NULL);
        }
    }
    return parcel;
}

static void broadcast_parcel(tn_list *parcel, int source, tn_process_group *group) {
    if (tn_list_size(parcel) == 1) {
        tn_broadcast(tn_list_get(parcel, 0), source, group);
        return;
    }
    tn_list *vectors = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(parcel); i++)
        tn_list_append(vectors, tn_ravel(tn_list_get(parcel, i)));
    tn_tensor *flat = tn_cat(vectors, 0);
    if (tn_broadcast(flat, source, group) != TN_OK || tn_get_rank(group) == source)
        return;
    for (int64_t i = 0, offset = 0; i < tn_list_size(parcel); i++) {
        tn_tensor *tensor = tn_list_get(parcel, i);
        tn_copy_(tensor, tn_view_as(tn_narrow(flat, 0, offset, tn_numel(tensor)), tensor));
        offset += tn_numel(tensor);
    }
}

tn_status broadcast_tensors(tn_list *tensors, int source, tn_process_group *group) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_no_autocast();
    tn_list *waiting = tn_list_copy(tensors);
    for (int64_t i = 0; !tn_error() && i < tn_list_size(waiting); i++) {
        tn_scope one = tn_scope_begin();
        if (tn_list_get(waiting, i))
            broadcast_parcel(fill_parcel(waiting, i), source, group);
        tn_scope_end(one);
    }
    abort_on_error(group);
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status broadcast_buffers(tn_module *module, int source, tn_process_group *group) {
    tn_scope scope = tn_scope_begin();
    tn_list *buffers = tn_module_buffers(module), *aliases = tn_list_new();
    for (int64_t i = 0; !tn_error() && i < tn_list_size(buffers); i++) {
        tn_tensor *buffer = tn_list_get(buffers, i);
        if (tn_numel(buffer) > 0)
            tn_list_append(aliases, tn_from_buffer_strided(tn_data_ptr(buffer), tn_shape(buffer), tn_strides(buffer),
                                                           tn_tensor_dtype(buffer), tn_tensor_device(buffer),
                                                           tn_keep(tn_ref(buffer)), free_handle));
    }
    broadcast_tensors(aliases, source, group);
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_broadcast_module(tn_module *module, int source, tn_process_group *group) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_list *tensors = tn_module_parameters(module);
    tn_list_extend(tensors, tn_module_buffers(module));
    broadcast_tensors(tensors, source, group);
    tn_scope_end(scope);
    return tn_error_code();
}
