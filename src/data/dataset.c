/* Datasets, and the three kinds that items come from: tensors, a function of an item, and a function of a batch. */
#include "data/dataset.h"
#include "core/error.h"
#include "core/handle.h"
#include "core/heap.h"
#include "data/support.h"

#include <inttypes.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/index.h>
#include <tensor/list.h>
#include <tensor/memory.h>
#include <tensor/shape.h>

static void dataset_destroy(struct object *object) {
    struct dataset *dataset = (struct dataset *)object;
    destroy_data(dataset->data, dataset->destroy);
    free(dataset);
}

tn_dataset *dataset_new(struct dataset description, const char *caller) {
    bool valid = check_at_least(description.length, 0, "length", caller) && check_nesting(description.depth, caller);
    struct dataset *dataset = valid ? heap_alloc(sizeof *dataset) : NULL;
    if (!dataset) {
        destroy_data(description.data, description.destroy);
        return NULL;
    }
    *dataset = description;
    object_init(&dataset->object, KIND_DATASET, dataset_destroy);
    return handle_new(dataset);
}

int64_t tn_dataset_size(tn_dataset *handle) {
    struct dataset *dataset = handle_get(handle, KIND_DATASET, "dataset_size");
    return dataset ? dataset->length : -1;
}

tn_list *tn_dataset_get(tn_dataset *handle, int64_t index) {
    struct dataset *dataset = handle_use(handle, KIND_DATASET, "dataset_get");
    if (!dataset)
        return NULL;
    if (index < -dataset->length || index >= dataset->length) {
        tn_error_set(TN_ERROR_INDEX, "dataset_get: index %" PRId64 " is out of range for %" PRId64 " items", index,
                     dataset->length);
        return NULL;
    }
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, dataset->item(index < 0 ? index + dataset->length : index, dataset->data));
}

/* That each tensor has `rows` rows. */
static bool check_rows(tn_list *tensors, int64_t rows, const char *caller) {
    for (int64_t i = 0; !tn_error() && i < tn_list_size(tensors); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        if (tensor && (tn_dim(tensor) < 1 || tn_size(tensor, 0) != rows))
            tn_error_set(TN_ERROR_SHAPE, "%s: tensor %" PRId64 " has shape %s, but needs %" PRId64 " rows", caller, i,
                         tn_dims_text(tn_shape(tensor)).text, rows);
        tn_free(tensor);
    }
    return !tn_error();
}

/* ---- Tensors. The data is a kept list. ---- */

static tn_tensor *select_row(tn_tensor *tensor, void *index) {
    return tn_select(tensor, 0, *(const int64_t *)index);
}

static tn_list *tensors_item(int64_t index, void *tensors) {
    return map_list(tensors, select_row, &index);
}

static tn_tensor *select_rows(tn_tensor *tensor, void *indices) {
    tn_device device = tn_tensor_device(tensor);
    /* From pinned memory, the copy does not make the host wait. */
    tn_tensor *source = device.type == TN_DEVICE_CUDA ? tn_pin_memory(indices) : indices;
    return tn_index_select(tensor, 0, tn_to(source, device, TN_DTYPE_AUTO, true, TN_PRESERVE_FORMAT));
}

tn_list *gather_rows(tn_list *tensors, tn_tensor *indices) {
    return map_list(tensors, select_rows, indices);
}

static tn_list *tensors_gather(const int64_t *indices, int64_t count, void *tensors) {
    return gather_rows(tensors, tn_from_data(indices, TN_DIMS(count), TN_INT64, tn_cpu()));
}

static void tensors_destroy(void *tensors) {
    tn_free(tensors);
}

tn_dataset *tn_tensor_dataset(tn_list *tensors) {
    const char *caller = "tensor_dataset";
    if (!handle_use(tensors, KIND_LIST, caller))
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_tensor *first = tn_list_size(tensors) > 0 ? tn_list_get(tensors, 0) : NULL;
    if (!first || tn_dim(first) < 1)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the list must start with a tensor of one or more dimensions", caller);
    struct dataset dataset = {.item = tensors_item, .gather = tensors_gather, .destroy = tensors_destroy};
    dataset.length = tn_size(first, 0);
    check_rows(tensors, dataset.length, caller);
    dataset.data = tn_keep(tn_list_copy(tensors));
    return tn_scope_end_with(scope, dataset_new(dataset, caller));
}

/* ---- Callbacks ---- */

struct callback {
    tn_item_function get_item; /* one of these two */
    tn_batch_function get_batch;
    void *data;
    tn_destructor destroy;
};

static tn_list *callback_item(int64_t index, void *data) {
    if (tn_error())
        return NULL;
    const struct callback *callback = data;
    tn_scope scope = tn_scope_begin();
    tn_list *item = end_callback(scope, callback->get_item(index, callback->data), "dataset's");
    handle_use(item, KIND_LIST, "the function's result");
    prefix_error("item %" PRId64, index);
    return tn_error() ? NULL : item;
}

static tn_list *callback_gather(const int64_t *indices, int64_t count, void *data) {
    const struct callback *callback = data;
    tn_scope scope = tn_scope_begin();
    tn_tensor *vector = tn_from_data(indices, TN_DIMS(count), TN_INT64, tn_cpu());
    tn_list *batch = end_callback(scope, vector ? callback->get_batch(vector, callback->data) : NULL, "dataset's");
    handle_use(batch, KIND_LIST, "the function's result");
    return check_rows(batch, count, "the function's result") ? batch : NULL;
}

static tn_list *callback_gather_one(int64_t index, void *data) {
    return map_list(callback_gather(&index, 1, data), select_row, &(int64_t){0});
}

static void callback_destroy(void *data) {
    struct callback *callback = data;
    destroy_data(callback->data, callback->destroy);
    free(callback);
}

static tn_dataset *callback_dataset(struct dataset dataset, struct callback callback, const char *caller) {
    if (!callback.get_item && !callback.get_batch)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `get` is NULL", caller);
    struct callback *copy = heap_alloc(sizeof *copy);
    if (!copy) {
        destroy_data(callback.data, callback.destroy);
        return NULL;
    }
    *copy = callback;
    dataset.data = copy;
    dataset.destroy = callback_destroy;
    return dataset_new(dataset, caller);
}

tn_dataset *tn_dataset_new(int64_t length, tn_item_function get, void *data, tn_destructor destroy) {
    struct dataset dataset = {.length = length, .item = callback_item};
    return callback_dataset(dataset, (struct callback){get, NULL, data, destroy}, "dataset_new");
}

tn_dataset *tn_dataset_new_batched(int64_t length, tn_batch_function get, void *data, tn_destructor destroy) {
    struct dataset dataset = {.length = length, .item = callback_gather_one, .gather = callback_gather};
    return callback_dataset(dataset, (struct callback){NULL, get, data, destroy}, "dataset_new_batched");
}
