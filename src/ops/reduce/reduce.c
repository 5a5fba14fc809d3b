/* The helpers that reductions and scans share. */
#include "ops/reduce/reduce.h"

bool list_reduced_dims(const tn_op_call *call, tn_dims *dims, int64_t ndim) {
    tn_dims given = *dims;
    if (!wrap_dims(call, &given, ndim))
        return false;
    dims->count = 0;
    for (int d = 0; d < ndim; d++)
        if (given.count == 0 || dims_contain(&given, d))
            dims->at[dims->count++] = d;
    return true;
}

int64_t term_count(const tn_array *self, const tn_dims *dims) {
    int64_t count = 1;
    for (int i = 0; i < dims->count; i++)
        count *= self->shape[dims->at[i]];
    return count;
}

void define_statistics(tn_op_call *call, int count) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_dims dims;
    if (!check_dtype(call, self->dtype, REALS) || !reduced_dims(call, &dims))
        return;
    tn_dims shape = reduced_shape(self, &dims, tn_arg_int(call, 2));
    for (int i = 0; i < count; i++)
        tn_define_result(call, i, compute_dtype(self->dtype), shape, TN_CONTIGUOUS_FORMAT);
}

tn_tensor *bounded(tn_tensor *tensor) {
    tn_dtype dtype = tn_tensor_dtype(tensor);
    if (!tn_dtype_is_floating_point(dtype))
        return tensor;
    return tn_clamp(tensor, tn_float(dtype_facts[dtype].lowest), tn_float(dtype_facts[dtype].highest));
}
