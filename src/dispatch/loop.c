/* The loop planner, which turns several strided arrays into as few nested loops as their strides allow. */
#include "core/dtype.h"
#include "core/error.h"

/* Puts the dimensions that have more than one element into `order`, innermost first, and counts them. */
static int order_dims(const tn_array *first, int *order) {
    int count = 0;
    for (int d = first->ndim - 1; d >= 0; d--) {
        if (first->shape[d] == 1)
            continue;
        int at = count++;
        for (; at > 0 && first->strides[order[at - 1]] > first->strides[d]; at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    return count;
}

static int64_t byte_stride(const tn_array *operand, int dim, int ndim) {
    int d = dim - (ndim - operand->ndim);
    return d < 0 || operand->shape[d] == 1 ? 0 : operand->strides[d] * dtype_size(operand->dtype);
}

static bool operands_check(const tn_array *const *operands, int count) {
    bool given = operands && count >= 1 && count <= TN_LOOP_MAX_OPERANDS;
    for (int i = 0; given && i < count; i++)
        given = operands[i] != NULL;
    if (!given)
        tn_error_set(TN_ERROR_ARGUMENT, "loop_plan: needs from 1 to %d operands, none of them NULL",
                     TN_LOOP_MAX_OPERANDS);
    return given;
}

void tn_loop_plan(tn_loop *loop, const tn_array *const *operands, int count) {
    if (!require_pointer(loop, "loop_plan", "loop"))
        return;
    if (!operands_check(operands, count)) {
        *loop = (tn_loop){.ndim = 1};
        return;
    }
    const tn_array *first = operands[0];
    loop->numel = first->numel;
    loop->operand_count = count;
    loop->shape[0] = first->numel;
    for (int i = 0; i < count; i++) {
        loop->data[i] = operands[i]->data;
        loop->strides[0][i] = 0;
    }
    int order[TN_MAX_DIMS];
    int dims = first->numel > 0 ? order_dims(first, order) : 0, ndim = 0;
    for (int k = 0; k < dims; k++) {
        int64_t *strides = loop->strides[ndim];
        bool merges = ndim > 0;
        for (int i = 0; i < count; i++) {
            strides[i] = byte_stride(operands[i], order[k], first->ndim);
            merges = merges && strides[i] == loop->strides[ndim - 1][i] * loop->shape[ndim - 1];
        }
        if (merges)
            loop->shape[ndim - 1] *= first->shape[order[k]];
        else
            loop->shape[ndim++] = first->shape[order[k]];
    }
    loop->ndim = ndim > 0 ? ndim : 1;
}
