/* Products of runs of rows with a matrix each, as a mixture of experts makes. */
#include "ops/ops.h"

/* Rows after the last run give zeros. */
static tn_tensor *multiply_runs(tn_op_call *call, tn_tensor *rows, tn_tensor *matrices) {
    int64_t count = tn_size(matrices, 0), start = 0;
    if (!check_shape(call, 2, "offsets", TN_DIMS(count)) || !check_dtype(call, tn_arg_array(call, 2)->dtype, INTEGERS))
        return NULL;
    tn_tensor *ends = tn_to_device(tn_arg_tensor(call, 2), tn_cpu());
    tn_list *products = tn_list_new();
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        int64_t end = tn_item_int(tn_select(ends, 0, i));
        if (end < start || end > tn_size(rows, 0))
            tn_call_fail(call, TN_ERROR_INDEX, "run %lld cannot go from row %lld to %lld, of %lld", (long long)i,
                         (long long)start, (long long)end, (long long)tn_size(rows, 0));
        else
            tn_list_append(products, tn_mm(tn_narrow(rows, 0, start, end - start), tn_select(matrices, 0, i)));
        start = end;
    }
    if (tn_error())
        return NULL;
    tn_list_append(products, tn_new_zeros(rows, TN_DIMS(tn_size(rows, 0) - start, tn_size(matrices, 2))));
    return tn_cat(products, 0);
}

static void grouped_mm_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0), *matrices = tn_arg_array(call, 1);
    bool has_runs = !arg_is_none(call, 2);
    if (matrices->ndim != 3 || self->ndim != (has_runs ? 2 : 3) || !arg_is_none(call, 3)) {
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "takes a matrix with `offs` or a batch without, a batch, and no bias; "
                     "but got %s and %s",
                     array_shape_text(self).text, array_shape_text(matrices).text);
        return;
    }
    tn_tensor *left = tn_arg_tensor(call, 0), *right = tn_arg_tensor(call, 1);
    tn_tensor *product = has_runs ? multiply_runs(call, left, right) : tn_bmm(left, right);
    tn_set_result(call, 0, tn_to_dtype(product, arg_dtype(call, 4, self->dtype)));
}

const tn_op grouped_mm_op = {
    SCHEMA("_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, ScalarType? out_dtype=None) "
           "-> Tensor"),
    .compose = grouped_mm_compose,
};
