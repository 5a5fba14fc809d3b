/* The tensors of a package. Those that share a storage and a dtype are saved as one stretch of it. */
#include "core/heap.h"
#include "core/tensor.h"
#include "graph/package/format.h"

/* ---- Writing ---- */

struct stretch {
    int64_t first;      /* the place of its first tensor in the list */
    int64_t count;      /* of its tensors */
    int64_t start, end; /* in elements of the storage */
};

struct layout_plan {
    tn_list *tensors;
    struct stretch *stretches;
    int64_t stretch_count;
    json_t *places; /* of the stretches, by storage and dtype */
};

static json_t *number_to_json(tn_tensor *number) {
    tn_dtype dtype = tn_tensor_dtype(number);
    if (dtype == TN_COMPLEX128) {
        tn_complex128 value = tn_item_complex(number);
        return json_pack("[oo]", real_to_json(value.real), real_to_json(value.imag));
    }
    if (dtype == TN_FLOAT64)
        return literal_to_json(tn_value_float(tn_item(number)));
    return literal_to_json(dtype == TN_BOOL ? tn_value_bool(tn_item_int(number)) : tn_value_int(tn_item_int(number)));
}

/* The stretch that holds an item, widened to hold it; or NULL, if the item needs none. */
static struct stretch *stretch_for(struct layout_plan *plan, int64_t index, const struct tensor *tensor) {
    if (tensor->is_number || tensor->array.numel == 0)
        return NULL;
    char key[48];
    snprintf(key, sizeof key, "%p %d", (void *)tensor->storage, tensor->array.dtype);
    json_t *place = json_object_get(plan->places, key);
    struct stretch *stretch = &plan->stretches[place ? json_integer_value(place) : plan->stretch_count];
    if (!place) {
        *stretch = (struct stretch){.first = index, .start = tensor->offset};
        put_json(plan->places, key, json_integer(plan->stretch_count++));
    }
    int64_t end = tensor->offset + array_span(&tensor->array);
    stretch->start = tensor->offset < stretch->start ? tensor->offset : stretch->start;
    stretch->end = end > stretch->end ? end : stretch->end;
    return stretch;
}

static void plan_stretches(struct layout_plan *plan) {
    for (int64_t i = 0; i < tn_list_size(plan->tensors) && !tn_error(); i++) {
        tn_tensor *handle = tn_list_get(plan->tensors, i);
        struct stretch *stretch = can_be_saved(handle) ? stretch_for(plan, i, tensor_get(handle, "save")) : NULL;
        if (stretch)
            stretch->count++;
    }
}

/* A lone tensor with gaps is saved without them, since they hold other data. */
static bool is_compacted(const struct stretch *stretch, tn_tensor *tensor) {
    return stretch->count == 1 && stretch->end - stretch->start > tn_numel(tensor);
}

static json_t *describe_tensor(struct layout_plan *plan, int64_t index) {
    tn_tensor *handle = tn_list_get(plan->tensors, index);
    const struct tensor *tensor = tensor_get(handle, "save");
    if (!tensor || tensor->is_number)
        return json_pack("{so}", "number", number_to_json(handle));
    const struct stretch *stretch = stretch_for(plan, index, tensor);
    tn_dims shape = tn_shape(handle), strides = tn_strides(handle);
    if (stretch && is_compacted(stretch, handle))
        strides = tn_strides(tn_empty(shape, tensor->array.dtype, tn_meta()));
    json_int_t storage = stretch ? stretch - plan->stretches : 0,
               offset = stretch ? tensor->offset - stretch->start : 0;
    return json_pack("{sI ss so so sI sb}", "storage", storage, "dtype", tn_dtype_name(tensor->array.dtype), "shape",
                     dims_to_json(shape), "strides", dims_to_json(strides), "offset", offset, "requires_grad",
                     tn_requires_grad(handle));
}

static void add_storage(struct new_archive *archive, const struct layout_plan *plan, int64_t index) {
    const struct stretch *stretch = &plan->stretches[index];
    tn_tensor *elements = tn_list_get(plan->tensors, stretch->first);
    if (!is_compacted(stretch, elements))
        elements =
            tn_as_strided(tn_detach(elements), TN_DIMS(stretch->end - stretch->start), TN_DIMS(1), stretch->start);
    char name[48];
    snprintf(name, sizeof name, STORAGE_FOLDER "%lld", (long long)index);
    archive_add(archive, name, NULL, 0, elements, false);
}

json_t *write_tensors(struct new_archive *archive, tn_list *tensors) {
    int64_t count = tn_list_size(tensors);
    struct stretch *stretches = tn_error() ? NULL : heap_zeroed((size_t)count + 1, sizeof *stretches);
    if (!stretches)
        return NULL;
    struct layout_plan plan = {.tensors = tensors, .stretches = stretches, .places = json_object()};
    plan_stretches(&plan);
    json_t *descriptions = json_array();
    for (int64_t i = 0; i < count && !tn_error(); i++)
        descriptions = appended(descriptions, describe_tensor(&plan, i));
    for (int64_t i = 0; i < plan.stretch_count && !tn_error(); i++)
        add_storage(archive, &plan, i);
    json_decref(plan.places);
    free(stretches);
    return descriptions;
}

/* ---- Reading ---- */

static tn_tensor *read_number(json_t *number) {
    if (json_is_boolean(number))
        return tn_bool(json_is_true(number));
    if (json_is_integer(number))
        return tn_int(json_integer_value(number));
    if (json_is_array(number))
        return tn_complex_number(as_real(json_array_get(number, 0), "number"),
                                 as_real(json_array_get(number, 1), "number"));
    return tn_float(as_real(json_object_get(number, "real"), "number"));
}

static tn_tensor *read_tensor(const struct bundle *bundle, json_t *description) {
    json_t *number = json_object_get(description, "number");
    if (number)
        return read_number(number);
    char name[24];
    snprintf(name, sizeof name, "%lld", (long long)int_field(description, "storage"));
    struct placement placement = {dtype_field(description), shape_field(description, "shape"),
                                  shape_field(description, "strides"), int_field(description, "offset")};
    tn_tensor *tensor = bundle_tensor(bundle, STORAGE_FOLDER, name, &placement);
    if (flag_field(description, "requires_grad"))
        tn_requires_grad_(tensor, true);
    return tensor;
}

tn_list *read_tensors(const struct bundle *bundle, json_t *descriptions) {
    tn_list *tensors = tn_list_new();
    json_t *description;
    FOR_EACH_ITEM (i, description, descriptions) {
        char label[32];
        snprintf(label, sizeof label, "tensor %zu", i);
        tn_list_append(tensors, read_tensor(bundle, description));
        fault_within(label);
    }
    return tensors;
}
