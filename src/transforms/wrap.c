/* Running a transform, and moving tensors into and out of it. */
#include "transforms/wrap.h"
#include "core/record.h"

/* ---- Transforms ---- */

static void transform_destroy(struct object *object) {
    object_release(((struct transform *)object)->outer);
    record_free(object, sizeof(struct transform));
}

struct transform *transform_begin(enum transform_kind kind) {
    struct context *context = context_get();
    struct transform *transform = pending_error() ? NULL : record_alloc(sizeof *transform);
    if (!transform)
        return NULL;
    *transform = (struct transform){.kind = kind,
                                    .serial = new_serial(),
                                    .outer = object_retain(context->transform),
                                    .records_below = kind != TRANSFORM_REVERSE || tn_is_grad_enabled()};
    object_init(&transform->object, KIND_INTERNAL, transform_destroy);
    context->transform = transform;
    context->modes.interceptors_on |= WRAPPER_INTERCEPTORS;
    return transform;
}

void transform_end(struct transform *transform) {
    if (!transform)
        return;
    transform->ended = true;
    context_get()->transform = transform->outer;
    object_release(transform);
}

/* ---- Layouts ---- */

static tn_array sample_of(const tn_array *batch) {
    tn_array sample = *batch;
    sample.ndim--;
    sample.shape++;
    sample.strides++;
    sample.numel = 1;
    for (int d = 0; d < sample.ndim; d++)
        sample.numel *= sample.shape[d];
    return sample;
}

/* The tensor itself if it has these strides already, and otherwise a copy that has. They must not overlap. */
static tn_tensor *with_strides(tn_tensor *handle, tn_dims strides) {
    struct tensor *tensor = tensor_use(handle, "transform");
    if (!tensor)
        return NULL;
    tn_array wanted = tensor->array;
    wanted.strides = strides.at;
    if (array_same_layout(&tensor->array, &wanted))
        return handle;
    tn_tensor *copy = tn_empty_strided(tn_array_shape(&wanted), strides, wanted.dtype, wanted.device);
    return tn_copy_(copy, handle) == TN_OK ? copy : NULL;
}

tn_tensor *with_sample_strides(tn_tensor *batch, tn_dims strides) {
    struct tensor *tensor = tensor_use(batch, "vmap");
    return tensor ? with_strides(batch, with_first(strides, sample_of(&tensor->array).numel)) : NULL;
}

/* ---- Windows ---- */

/* A view of `root`, `bytes` after its start. With `history`, the tape works out how it came from there when it is first
   asked, as it does for any view whose base has been written. */
static struct tensor *window(struct tensor *root, const tn_array *array, int64_t bytes, bool history) {
    if (history && bytes == 0 && array->dtype == root->array.dtype && array_same_layout(array, &root->array))
        return object_retain(root);
    int64_t offset = (root->offset * dtype_size(root->array.dtype) + bytes) / dtype_size(array->dtype);
    struct tensor *view = tensor_new(array, object_retain(root->storage), offset);
    if (!view || !history)
        return view;
    view->base = object_retain(origin_of(root));
    view->tracked = true;
    view->rewrites = view->base->rewrites - tensor_requires_grad(view->base);
    return view;
}

/* What a tensor over a wrapped storage shows of that storage's value or tangent. */
static tn_tensor *show(const struct tensor *tensor, struct tensor *root, bool batched) {
    if (!root || pending_error())
        return NULL;
    tn_array array = tensor->array;
    tn_dims shape, strides;
    int64_t size = dtype_size(array.dtype);
    if (batched) {
        int64_t count = root->array.shape[0], step = root->array.strides[0] * dtype_size(root->array.dtype);
        if (count > 1 && step % size != 0)
            tn_error_set(TN_ERROR_SHAPE, "vmap: the samples are not aligned for a view as %s; clone them first",
                         tn_dtype_name(array.dtype));
        shape = with_first(tn_array_shape(&array), count);
        strides = with_first(array_strides(&array), step / size);
        array = (tn_array){NULL, shape.at, strides.at, array.numel * count, array.ndim + 1, array.dtype, array.device};
    }
    bool history = !tensor->base || tensor->tracked;
    return pending_error() ? NULL : handle_new(window(root, &array, tensor->offset * size, history));
}

/* ---- Wrapping ---- */

static void wrapping_destroy(struct object *object) {
    struct wrapping *wrapping = (struct wrapping *)object;
    object_release(wrapping->transform);
    object_release(wrapping->value);
    object_release(wrapping->tangent);
    record_free(wrapping, sizeof *wrapping);
}

static struct wrapping *wrapping_new(struct transform *transform, struct tensor *value) {
    struct wrapping *wrapping = value && !pending_error() ? record_alloc(sizeof *wrapping) : NULL;
    if (wrapping) {
        *wrapping = (struct wrapping){.transform = object_retain(transform), .value = object_retain(value)};
        object_init(&wrapping->object, KIND_INTERNAL, wrapping_destroy);
    }
    return wrapping;
}

/* A window names elements by their address, so it cannot give a derivative to just one of several that share it. */
static bool needs_own_memory(struct tensor *value, bool has_tangent) {
    return (has_tangent && !array_is_dense(&value->array)) ||
           (tensor_requires_grad(value) && array_may_overlap_itself(&origin_of(value)->array));
}

tn_tensor *wrap(struct transform *transform, struct parts parts) {
    struct tensor *value = tensor_or_null(parts.value);
    if (value && needs_own_memory(value, parts.tangent != NULL))
        value = tensor_or_null(tn_clone(parts.value));
    if (!value)
        return NULL;
    struct tensor *tangent =
        parts.tangent ? tensor_or_null(with_strides(parts.tangent, array_strides(&value->array))) : NULL;
    struct wrapping *wrapping = wrapping_new(transform, value);
    if (!wrapping)
        return NULL;
    wrapping->tangent = object_retain(tangent);
    wrapping->batched = parts.batched;
    tn_array array = parts.batched ? sample_of(&value->array) : value->array;
    int64_t bytes = array_span(&array) * dtype_size(array.dtype);
    struct tensor *tensor = tensor_new(&array, storage_new_wrapped(value->storage->device, bytes, wrapping), 0);
    if (tensor)
        tensor->is_number = value->is_number;
    return handle_new(tensor);
}

struct parts unwrap(const struct transform *transform, struct tensor *tensor) {
    if (!tensor || tensor_transform(tensor) != transform)
        return (struct parts){.value = handle_share(tensor)};
    const struct wrapping *wrapping = tensor->storage->wrapping;
    return (struct parts){show(tensor, wrapping->value, wrapping->batched), show(tensor, wrapping->tangent, false),
                          wrapping->batched};
}

tn_tensor *unwrap_ended(tn_tensor *handle) {
    for (;;) {
        struct tensor *tensor = tensor_or_null(handle);
        const struct transform *transform = tensor_transform(tensor);
        if (!transform || !transform->ended)
            return handle;
        if (tensor->storage->wrapping->batched) {
            tn_error_set(TN_ERROR_STATE, "a tensor of vmap was used after its function had returned");
            return NULL;
        }
        handle = show(tensor, tensor->storage->wrapping->value, false);
    }
}

/* ---- Writes ---- */

bool is_made_inside(const struct transform *transform, const struct tensor *tensor) {
    return tensor->storage->born >= transform->serial && !tensor->storage->borrowed && !tensor->is_number;
}

/* All of a tensor's storage: as the tensor lies in it if that is all, and otherwise flat. */
static void describe_whole(const struct tensor *tensor, struct layout *whole) {
    const tn_array *array = &tensor->array;
    int64_t count = tensor->storage->bytes / dtype_size(array->dtype);
    if (array->numel == count && array_is_dense(array)) {
        layout_init(whole, array->ndim, array->shape, array->dtype, array->device, "transform");
        layout_like(whole, array);
    } else if (layout_init(whole, 1, &count, array->dtype, array->device, "transform")) {
        layout_set_format(whole, TN_CONTIGUOUS_FORMAT);
    }
}

/* The bytes move to a new storage, and the base's history to a tensor over that. */
bool adopt(struct transform *transform, struct tensor *tensor) {
    struct tensor *base = tensor->base ? tensor->base : tensor;
    struct storage *old = tensor->storage;
    struct layout whole;
    describe_whole(base, &whole);
    struct tensor *twin = tensor_new(&base->array, storage_new(old->device, 0), base->offset);
    if (!handle_new(twin))
        return false;
    tensor_set_edge(twin, base->edge);
    struct tensor *value = window(twin, &whole.array, -base->offset * dtype_size(base->array.dtype), true);
    struct wrapping *wrapping = handle_new(value) ? wrapping_new(transform, value) : NULL;
    if (!wrapping)
        return false;
    struct storage *moved = twin->storage;
    moved->data = old->data;
    moved->bytes = old->bytes;
    moved->block = old->block;
    moved->wrapping = old->wrapping;
    moved->born = old->born;
    old->data = NULL;
    old->block = NULL;
    old->wrapping = wrapping;
    tensor_set_edge(base, (struct edge){NULL, 0});
    base->rewrites++;
    return true;
}

static tn_tensor *show_whole(const struct tensor *tensor, struct tensor *root) {
    struct layout whole;
    describe_whole(tensor->base ? tensor->base : tensor, &whole);
    return pending_error() ? NULL : handle_new(window(root, &whole.array, 0, true));
}

static bool replace(struct tensor **slot, tn_tensor *handle) {
    struct tensor *tensor = tensor_use(handle, "transform");
    if (tensor) {
        object_release(*slot);
        *slot = object_retain(tensor);
    }
    return tensor != NULL;
}

bool make_room_for_batch(struct tensor *tensor) {
    struct wrapping *wrapping = tensor->storage->wrapping;
    if (wrapping->batched)
        return true;
    int64_t version = storage_version(tensor->storage);
    tn_tensor *shared = show_whole(tensor, wrapping->value);
    tn_tensor *batch =
        with_sample_strides(repeat_for_batch(shared, wrapping->transform->batch_size), tn_strides(shared));
    /* A batch of one has the right strides already, but shares the memory. */
    wrapping->batched = replace(&wrapping->value, wrapping->transform->batch_size == 1 ? tn_clone(batch) : batch);
    tensor->storage->version += version - storage_version(tensor->storage);
    return wrapping->batched;
}

bool make_room_for_tangent(struct tensor *tensor) {
    struct wrapping *wrapping = tensor->storage->wrapping;
    if (wrapping->owns_tangent)
        return true;
    const tn_array *value = &wrapping->value->array;
    tn_tensor *flat = tn_zeros(TN_DIMS(array_span(value)), value->dtype, value->device);
    tn_tensor *room = tn_as_strided(flat, tn_array_shape(value), array_strides(value), 0);
    if (wrapping->tangent)
        tn_copy_(room, handle_share(wrapping->tangent));
    wrapping->owns_tangent = replace(&wrapping->tangent, room);
    return wrapping->owns_tangent;
}
