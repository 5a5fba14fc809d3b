/* Reading a tensor's values on the host. */
#include "core/error.h"
#include "core/wrapping.h"
#include "ops/ops.h"

#include <math.h>

static struct tensor *tensor_with_data(tn_tensor *handle, const char *caller) {
    struct tensor *tensor = tensor_revealed(tensor_use(handle, caller), caller);
    if (!tensor || tensor->array.device.type != TN_DEVICE_META)
        return tensor;
    tn_error_set(TN_ERROR_DEVICE, "%s: a tensor on the meta device has no data", caller);
    return NULL;
}

tn_status tn_read(tn_tensor *handle, tn_dtype dtype, void *buffer, int64_t count) {
    struct tensor *tensor = tensor_with_data(handle, "read");
    if (!tensor || !dtype_check(dtype, "read"))
        return pending_error();
    if (count < tensor->array.numel)
        return tn_error_set(TN_ERROR_ARGUMENT, "read: the tensor has %lld elements, but the buffer has room for %lld",
                            (long long)tensor->array.numel, (long long)count);
    if (tensor->array.numel == 0 || !require_pointer(buffer, "read", "buffer"))
        return pending_error();
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_copy_(tn_from_buffer(buffer, tn_array_shape(&tensor->array), dtype, tn_cpu(), NULL, NULL), handle_share(tensor));
    tn_scope_end(scope);
    return pending_error();
}

/* Fetches the only element into `room`, and describes it there. */
static bool fetch_item(tn_tensor *handle, bool complex_allowed, tn_complex128 *room, tn_array *item) {
    struct tensor *tensor = tensor_with_data(handle, "item");
    if (!tensor)
        return false;
    *item = (tn_array){.data = room, .numel = 1, .dtype = tensor->array.dtype};
    if (tensor->array.numel != 1)
        tn_error_set(TN_ERROR_SHAPE, "item: expected one element, but the shape is %s",
                     array_shape_text(&tensor->array).text);
    else if (tn_dtype_is_complex(item->dtype) && !complex_allowed)
        tn_error_set(TN_ERROR_DTYPE, "item: the tensor is %s; use tn_item_complex", tn_dtype_name(item->dtype));
    else
        transfer((struct place){room, NULL}, tensor_place(tensor), dtype_size(item->dtype), false, "item");
    return !pending_error();
}

double tn_item(tn_tensor *tensor) {
    tn_complex128 room;
    tn_array item;
    return fetch_item(tensor, false, &room, &item) ? tn_array_float(&item) : NAN;
}

int64_t tn_item_int(tn_tensor *tensor) {
    tn_complex128 room;
    tn_array item;
    if (!fetch_item(tensor, false, &room, &item))
        return -1;
    double value = tn_array_float(&item);
    if (!dtype_is_inexact(item.dtype) || (value >= -0x1p63 && value < 0x1p63))
        return tn_array_int(&item);
    tn_error_set(TN_ERROR_ARGUMENT, "item: int64 cannot hold %g", value);
    return -1;
}

tn_complex128 tn_item_complex(tn_tensor *tensor) {
    tn_complex128 room;
    tn_array item;
    return fetch_item(tensor, true, &room, &item) ? tn_array_complex(&item) : (tn_complex128){NAN, NAN};
}
