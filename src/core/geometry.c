/* Arithmetic on shapes and strides. */
#include "core/geometry.h"
#include "core/dtype.h"
#include "core/error.h"

#include <stdio.h>
#include <tensor/op.h>

/* The dimensions of a channels-last tensor, innermost first. */
static const int channels_last_order[] = {1, 3, 2, 0};
static const int channels_last_3d_order[] = {1, 4, 3, 2, 0};

/* The number of dimensions that a format needs, or 0 if it suits any. */
static int format_dims(tn_memory_format format) {
    return format == TN_CHANNELS_LAST ? 4 : format == TN_CHANNELS_LAST_3D ? 5 : 0;
}

/* NULL for row-major. */
static const int *format_order(tn_memory_format format) {
    return format == TN_CHANNELS_LAST      ? channels_last_order
           : format == TN_CHANNELS_LAST_3D ? channels_last_3d_order
                                           : NULL;
}

static bool count_check(int64_t count, const char *caller) {
    if (count >= 0 && count <= TN_MAX_DIMS)
        return true;
    tn_error_set(TN_ERROR_SHAPE, "%s: %lld dimensions, where there can be 0 to %d", caller, (long long)count,
                 TN_MAX_DIMS);
    return false;
}

bool dims_check(const tn_dims *dims, const char *caller) {
    return count_check(dims->count, caller);
}

tn_dims tn_dims_from(const int64_t *values, int64_t count) {
    tn_dims dims = {-1, {0}};
    if (!count_check(count, "dims_from") || (count > 0 && !require_pointer(values, "dims_from", "values")))
        return dims;
    for (dims.count = 0; dims.count < count; dims.count++)
        dims.at[dims.count] = values[dims.count];
    return dims;
}

bool tn_dims_equal(tn_dims a, tn_dims b) {
    return a.count == b.count && a.count >= 0 && a.count <= TN_MAX_DIMS &&
           memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at) == 0;
}

tn_text tn_dims_text(tn_dims dims) {
    if (dims.count < 0 || dims.count > TN_MAX_DIMS)
        return (tn_text){"[invalid]"};
    tn_text out = {"["};
    size_t length = 1;
    for (int d = 0; d < dims.count; d++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%lld", d ? ", " : "",
                                   (long long)dims.at[d]);
    out.text[length] = ']';
    return out;
}

tn_dims tn_array_shape(const tn_array *array) {
    return require_pointer(array, "array_shape", "array") ? tn_dims_from(array->shape, array->ndim)
                                                          : (tn_dims){.count = -1};
}

tn_dims array_strides(const tn_array *array) {
    return tn_dims_from(array->strides, array->ndim);
}

tn_text array_shape_text(const tn_array *array) {
    return tn_dims_text(tn_array_shape(array));
}

tn_text array_kind_text(const tn_array *array) {
    tn_text out;
    snprintf(out.text, sizeof out.text, "%.300s %s on %.20s", array_shape_text(array).text, tn_dtype_name(array->dtype),
             tn_device_text(array->device).text);
    return out;
}

int64_t wrap_dim(int64_t dim, int64_t ndim, const char *caller) {
    int64_t count = ndim > 0 ? ndim : 1;
    if (dim >= -count && dim < count)
        return dim < 0 ? dim + count : dim;
    tn_error_set(TN_ERROR_INDEX, "%s: dimension %lld is out of range; expected %lld to %lld", caller, (long long)dim,
                 (long long)-count, (long long)count - 1);
    return -1;
}

static int64_t at_least_one(int64_t size) {
    return size > 1 ? size : 1;
}

bool layout_init(struct layout *layout, int64_t ndim, const int64_t *shape, tn_dtype dtype, tn_device device,
                 const char *caller) {
    if (!count_check(ndim, caller) || (!dtype_is_valid(dtype) && !dtype_check(dtype, caller)))
        return false;
    /* Zero sizes count as 1 here, since strides are products of the other sizes even when there are no elements. */
    int64_t bytes = dtype_size(dtype), numel = 1;
    for (int d = 0; d < ndim; d++) {
        if (shape[d] < 0 || __builtin_mul_overflow(bytes, at_least_one(shape[d]), &bytes)) {
            tn_error_set(TN_ERROR_SHAPE, "%s: the shape %s %s", caller, tn_dims_text(tn_dims_from(shape, ndim)).text,
                         shape[d] < 0 ? "has a negative size" : "is too large: its size in bytes overflows");
            return false;
        }
        numel *= shape[d];
        layout->shape[d] = shape[d];
    }
    layout->array = (tn_array){NULL, layout->shape, layout->strides, numel, (int32_t)ndim, dtype, device};
    return true;
}

bool layout_set_strides(struct layout *layout, const tn_dims *strides, const char *caller) {
    const tn_array *array = &layout->array;
    const char *fault = strides->count != array->ndim ? "differ in length" : NULL;
    int64_t span = 1;
    for (int d = 0; d < array->ndim && !fault; d++) {
        int64_t reach;
        layout->strides[d] = strides->at[d];
        if (strides->at[d] < 0)
            fault = "have a negative stride";
        else if (__builtin_mul_overflow(strides->at[d], at_least_one(array->shape[d] - 1), &reach) ||
                 __builtin_add_overflow(span, reach, &span) || span > INT64_MAX / dtype_size(array->dtype))
            fault = "are too large: their size in bytes overflows";
    }
    if (fault)
        tn_error_set(TN_ERROR_SHAPE, "%s: the shape %s and strides %s %s", caller, array_shape_text(array).text,
                     tn_dims_text(*strides).text, fault);
    return !fault;
}

static void set_order(struct layout *layout, const int *innermost_first) {
    int64_t stride = 1;
    for (int i = 0; i < layout->array.ndim; i++) {
        int d = innermost_first ? innermost_first[i] : layout->array.ndim - 1 - i;
        layout->strides[d] = stride;
        stride *= at_least_one(layout->shape[d]);
    }
}

void layout_set_format(struct layout *layout, tn_memory_format format) {
    set_order(layout, layout->array.ndim == format_dims(format) ? format_order(format) : NULL);
}

/* An operand's stride along a dimension of the layout, or 0 where it is broadcast. */
static int64_t broadcast_stride(const struct layout *layout, const tn_array *operand, int dim) {
    int d = dim - (layout->array.ndim - operand->ndim);
    return d < 0 || operand->shape[d] != layout->shape[dim] ? 0 : operand->strides[d];
}

/* Positive if `inner` should rather lie outside `outer`, negative if not, and 0 if no operand can tell. */
static int compare_dims(const struct layout *layout, const tn_array *const *operands, int count, int inner, int outer) {
    for (int i = 0; i < count; i++) {
        int64_t a = broadcast_stride(layout, operands[i], inner), b = broadcast_stride(layout, operands[i], outer);
        if (a == 0 || b == 0)
            continue;
        if (a != b)
            return a > b ? 1 : -1;
        if (layout->shape[inner] > layout->shape[outer])
            return 1;
    }
    return 0;
}

void layout_follow(struct layout *layout, const tn_array *const *operands, int count) {
    int ndim = layout->array.ndim, order[TN_MAX_DIMS];
    for (int i = 0; i < ndim; i++)
        order[i] = ndim - 1 - i;
    /* An insertion sort that steps over the pairs that nothing orders. */
    for (int i = 1; i < ndim; i++) {
        for (int moving = i, other = i - 1; other >= 0; other--) {
            int verdict = compare_dims(layout, operands, count, order[other], order[moving]);
            if (verdict < 0)
                break;
            if (verdict > 0) {
                int displaced = order[other];
                order[other] = order[moving];
                order[moving] = displaced;
                moving = other;
            }
        }
    }
    set_order(layout, order);
}

void layout_like(struct layout *layout, const tn_array *like) {
    if (!array_is_dense(like)) {
        layout_follow(layout, &like, 1);
        return;
    }
    for (int d = 0; d < like->ndim; d++)
        layout->strides[d] = like->strides[d];
}

int64_t array_span(const tn_array *array) {
    if (array->numel == 0)
        return 0;
    int64_t span = 1;
    for (int d = 0; d < array->ndim; d++)
        span += (array->shape[d] - 1) * array->strides[d];
    return span;
}

static bool has_order(const tn_array *array, const int *innermost_first) {
    int64_t stride = 1;
    for (int i = 0; i < array->ndim; i++) {
        int d = innermost_first ? innermost_first[i] : array->ndim - 1 - i;
        if (array->shape[d] != 1 && array->strides[d] != stride)
            return array->numel == 0;
        stride *= array->shape[d];
    }
    return true;
}

bool tn_array_is_contiguous(const tn_array *array) {
    return require_pointer(array, "array_is_contiguous", "array") && has_order(array, NULL);
}

bool array_has_format(const tn_array *array, tn_memory_format format) {
    if (format_dims(format))
        return array->ndim == format_dims(format) && has_order(array, format_order(format));
    return format == TN_PRESERVE_FORMAT ? array_is_dense(array) : has_order(array, NULL);
}

tn_memory_format tn_array_memory_format(const tn_array *array) {
    if (!require_pointer(array, "array_memory_format", "array") || array->ndim != 4 || array->strides[1] == 0 ||
        array->numel == 0)
        return TN_CONTIGUOUS_FORMAT;
    int64_t least = 0;
    for (int i = 0; i < 4; i++) {
        int d = channels_last_order[i];
        /* [N, 1, 1, 1] with equal strides is both, and counts as contiguous. */
        if (array->strides[d] < least || (d == 0 && least == array->strides[1]))
            return TN_CONTIGUOUS_FORMAT;
        if (__builtin_mul_overflow(array->strides[d], array->shape[d], &least))
            least = INT64_MAX;
    }
    return TN_CHANNELS_LAST;
}

bool array_may_overlap_itself(const tn_array *array) {
    /* Each stride must step past all that the smaller strides reach. */
    for (int d = 0; d < array->ndim && array->numel > 0; d++) {
        int64_t reach = 0;
        for (int other = 0; other < array->ndim; other++)
            if (other != d && array->strides[other] <= array->strides[d])
                reach += (array->shape[other] - 1) * array->strides[other];
        if (array->shape[d] > 1 && array->strides[d] <= reach)
            return true;
    }
    return false;
}

bool array_is_dense(const tn_array *array) {
    return has_order(array, NULL) || (array_span(array) == array->numel && !array_may_overlap_itself(array));
}

bool array_is_expanded(const tn_array *array) {
    for (int d = 0; d < array->ndim; d++)
        if (array->strides[d] == 0 && array->shape[d] > 1)
            return array->numel > 0;
    return false;
}

bool array_broadcasts_to(const tn_array *array, const tn_array *target) {
    int extra = target->ndim - array->ndim;
    for (int d = 0; d < array->ndim && extra >= 0; d++)
        if (array->shape[d] != 1 && array->shape[d] != target->shape[d + extra])
            return false;
    return extra >= 0;
}

bool format_check(const tn_array *array, tn_memory_format format, const char *caller) {
    if ((unsigned)format > TN_CHANNELS_LAST_3D) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is not a memory format", caller, format);
        return false;
    }
    if (!format_dims(format) || array->ndim == format_dims(format))
        return true;
    tn_error_set(TN_ERROR_SHAPE, "%s: channels-last needs %d dimensions, but the shape is %s", caller,
                 format_dims(format), array_shape_text(array).text);
    return false;
}

bool layout_choose_format(struct layout *layout, tn_memory_format format, const char *caller) {
    if (!format_check(&layout->array, format, caller))
        return false;
    layout_set_format(layout, format);
    return true;
}

bool dims_broadcast(tn_dims *shape, const int64_t *sizes, int64_t count) {
    int64_t had = shape->count, ndim = had > count ? had : count;
    for (int64_t back = 1; back <= had && back <= count; back++)
        if (shape->at[had - back] != sizes[count - back] && shape->at[had - back] != 1 && sizes[count - back] != 1)
            return false;
    for (int64_t back = 1; back <= ndim; back++) {
        int64_t own = back <= had ? shape->at[had - back] : 1;
        shape->at[ndim - back] = own == 1 && back <= count ? sizes[count - back] : own;
    }
    shape->count = ndim;
    return true;
}
