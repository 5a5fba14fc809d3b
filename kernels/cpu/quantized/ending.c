/* Reading scales, zero points and a cpu_ending from a call. */
#include <math.h>
#include <string.h>

#include "cpu/quantized/quantized.h"

bool read_zero_point(const tn_kernel_call *call, int arg, tn_dtype dtype, int32_t *zero_point) {
    const tn_array *given = call->args[arg].array;
    int64_t value = given ? tn_array_int(given) : 0, least = dtype == TN_INT8 ? INT8_MIN : 0;
    *zero_point = (int32_t)value;
    if (value >= least && value <= least + UINT8_MAX)
        return true;
    tn_kernel_fail(call, TN_ERROR_ARGUMENT, "%s cannot hold the zero point %lld", tn_dtype_name(dtype),
                   (long long)value);
    return false;
}

void *laid_like_result(const tn_kernel_call *call, const tn_array *array) {
    tn_array copy = call->results[0];
    bool fits = array->ndim == copy.ndim;
    for (int d = 0; d < copy.ndim && fits; d++)
        fits = copy.shape[d] == 1 || (array->shape[d] == copy.shape[d] && array->strides[d] == copy.strides[d]);
    if (fits)
        return array->data;
    copy.dtype = array->dtype;
    copy.data = tn_kernel_scratch(call, (size_t)copy.numel * (size_t)element_size(copy.dtype));
    if (copy.data)
        cpu_copy(&copy, array);
    return copy.data;
}

/* The scale is argument `arg`, and the zero point is the next. */
static bool read_coded(const tn_kernel_call *call, int arg, void *data, tn_dtype dtype, cpu_coded *coded) {
    const tn_array *scale = call->args[arg].array;
    *coded = (cpu_coded){data, dtype, 0, scale ? (float)tn_array_float(scale) : 1};
    return data && read_zero_point(call, arg + 1, dtype, &coded->zero_point);
}

bool read_ending(const tn_kernel_call *call, cpu_ending *ending) {
    const tn_array *result = &call->results[0], *residual = call->args[CODED_RESIDUAL].array;
    const char *activation = call->args[CODED_ACTIVATION].string;
    int32_t least = result->dtype == TN_INT8 ? INT8_MIN : 0;
    *ending = (cpu_ending){.floor = strcmp(activation, "none") == 0 ? -INFINITY : 0,
                           .ceiling = strcmp(activation, "relu6") == 0 ? 6 : INFINITY,
                           .least = least,
                           .most = least + UINT8_MAX};
    if (!read_coded(call, CODED_RESULT, result->data, result->dtype, &ending->result))
        return false;
    /* NaN is let through: it comes from the data, under dynamic quantization. */
    if (ending->result.scale <= 0) {
        tn_kernel_fail(call, TN_ERROR_ARGUMENT, "a scale must be positive, but is %g", ending->result.scale);
        return false;
    }
    return !residual ||
           read_coded(call, CODED_RESIDUAL + 1, laid_like_result(call, residual), residual->dtype, &ending->residual);
}
