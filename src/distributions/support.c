/* What distributions and bijectors share. */
#include "distributions/support.h"
#include "core/handle.h"

#include <float.h>
#include <stdatomic.h>

/* ---- Placement ---- */

static bool goes_anywhere(tn_tensor *tensor) {
    return tn_dim(tensor) == 0 && tn_tensor_device(tensor).type == TN_DEVICE_CPU;
}

/* A real number is a 0-d float64 that, unlike a tensor, gives way to a narrower dtype. */
static bool is_real_number(tn_tensor *tensor) {
    if (!goes_anywhere(tensor) || tn_tensor_dtype(tensor) != TN_FLOAT64)
        return false;
    tn_tensor *product = tn_mul(tensor, tn_ones(TN_NO_DIMS, TN_FLOAT32, tn_cpu()));
    return product && tn_tensor_dtype(product) == TN_FLOAT32;
}

bool placement_merge(struct placement *placement, struct placement other, const char *caller) {
    if (placement->has_device && other.has_device && !tn_device_equal(placement->device, other.device))
        tn_error_set(TN_ERROR_DEVICE, "%s: expected tensors on one device, but got %s and %s", caller,
                     tn_device_text(placement->device).text, tn_device_text(other.device).text);
    if (other.has_device) {
        placement->device = other.device;
        placement->has_device = true;
    }
    if (other.dtype != TN_DTYPE_AUTO)
        placement->dtype =
            placement->dtype == TN_DTYPE_AUTO ? other.dtype : tn_promote_types(placement->dtype, other.dtype);
    return !tn_error();
}

bool placement_add(struct placement *placement, tn_tensor *tensor, const char *caller, const char *name) {
    if (!tensor)
        tn_error_set(TN_ERROR_HANDLE, "%s: `%s` is NULL", caller, name);
    tn_dtype dtype = handle_get(tensor, KIND_TENSOR, caller) ? tn_tensor_dtype(tensor) : TN_DTYPE_AUTO;
    if (tn_dtype_is_complex(dtype))
        tn_error_set(TN_ERROR_DTYPE, "%s: `%s` must be real, but is %s", caller, name, tn_dtype_name(dtype));
    if (tn_error())
        return false;
    struct placement own = {.device = tn_tensor_device(tensor), .has_device = !goes_anywhere(tensor)};
    if (tn_dtype_is_floating_point(dtype) && !is_real_number(tensor))
        own.dtype = dtype;
    return placement_merge(placement, own, caller);
}

tn_tensor *placed(tn_tensor *tensor, tn_dtype dtype, tn_device device) {
    if (goes_anywhere(tensor))
        tensor = tn_add(tn_zeros(TN_NO_DIMS, dtype, device), tensor);
    return tn_to_dtype(tensor, dtype);
}

double smallest_normal_of(tn_dtype dtype) {
    return dtype == TN_FLOAT64 ? DBL_MIN : dtype == TN_FLOAT16 ? 0x1p-14 : FLT_MIN;
}

double gap_below_one(tn_dtype dtype) {
    return dtype == TN_FLOAT64 ? 0x1p-53 : dtype == TN_FLOAT32 ? 0x1p-24 : dtype == TN_FLOAT16 ? 0x1p-11 : 0x1p-8;
}

/* ---- Shapes ---- */

static const tn_dims no_shape = {.count = -1};

tn_dims shape_head(tn_dims shape, int64_t count) {
    return count < 0 || count > shape.count ? no_shape : tn_dims_from(shape.at, count);
}

tn_dims shape_tail(tn_dims shape, int64_t count) {
    return count < 0 || count > shape.count ? no_shape : tn_dims_from(shape.at + shape.count - count, count);
}

tn_dims shape_join(tn_dims first, tn_dims second, const char *caller) {
    if (first.count < 0 || second.count < 0)
        return no_shape;
    if (first.count + second.count > TN_MAX_DIMS) {
        tn_error_set(TN_ERROR_SHAPE, "%s: %s followed by %s is more than %d dimensions", caller,
                     tn_dims_text(first).text, tn_dims_text(second).text, TN_MAX_DIMS);
        return no_shape;
    }
    for (int64_t i = 0; i < second.count; i++)
        first.at[first.count++] = second.at[i];
    return first;
}

tn_dims shape_broadcast(tn_dims a, tn_dims b, const char *caller) {
    if (a.count < 0 || b.count < 0)
        return no_shape;
    tn_dims longer = a.count >= b.count ? a : b, shorter = a.count >= b.count ? b : a;
    for (int64_t i = 0; i < shorter.count; i++) {
        int64_t *size = &longer.at[longer.count - shorter.count + i];
        if (*size == 1)
            *size = shorter.at[i];
        if (shorter.at[i] != 1 && shorter.at[i] != *size) {
            tn_error_set(TN_ERROR_SHAPE, "%s: the shapes %s and %s do not broadcast", caller, tn_dims_text(a).text,
                         tn_dims_text(b).text);
            return no_shape;
        }
    }
    return longer;
}

bool check_sizes_of(tn_dims shape, const char *caller, const char *name) {
    bool valid = shape.count >= 0 && shape.count <= TN_MAX_DIMS;
    for (int64_t i = 0; valid && i < shape.count; i++)
        valid = shape.at[i] >= 0;
    if (!valid)
        tn_error_set(TN_ERROR_SHAPE, "%s: `%s` must be up to %d sizes that are not negative", caller, name,
                     TN_MAX_DIMS);
    return valid;
}

bool shape_expands_to(tn_dims shape, tn_dims target) {
    bool fits = shape.count >= 0 && shape.count <= target.count;
    for (int64_t i = 0; fits && i < shape.count; i++)
        fits = shape.at[i] == 1 || shape.at[i] == target.at[target.count - shape.count + i];
    return fits;
}

static tn_dims last_dims(int64_t count) {
    tn_dims dims = {.count = count};
    for (int64_t i = 0; i < count; i++)
        dims.at[i] = i - count;
    return dims;
}

tn_tensor *sum_last(tn_tensor *tensor, int64_t count) {
    return count > 0 ? tn_sum_dim(tensor, last_dims(count), false) : tensor;
}

tn_tensor *all_last(tn_tensor *tensor, int64_t count) {
    return count > 0 ? tn_all_dim(tensor, last_dims(count), false) : tensor;
}

/* ---- Values ---- */

static atomic_bool validates = true;

void tn_set_distribution_validation_enabled(bool enabled) {
    atomic_store(&validates, enabled);
}

bool tn_is_distribution_validation_enabled(void) {
    return atomic_load(&validates);
}

bool require_all(tn_tensor *valid, const char *caller, const char *name, const char *rule) {
    char message[TN_ERROR_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s: `%s` must be %s", caller, name, rule);
    tn_value all = tn_value_tensor(tn_all(valid));
    return tn_call_by_name("_assert_async.msg", TN_ARGS(all, tn_value_string(message)), NULL, 0) == TN_OK;
}

tn_tensor *lies_on_simplex(tn_tensor *vectors, tn_dtype dtype) {
    tn_tensor *excess = tn_abs(plus(sum_last(vectors, 1), -1));
    return tn_logical_and(all_last(tn_ge(vectors, tn_int(0)), 1),
                          tn_le(excess, tn_float(1e-6 + 16 * gap_below_one(dtype))));
}
