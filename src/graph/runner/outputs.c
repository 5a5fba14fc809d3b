/* Writing outputs to the tensors that the caller gave for them. */
#include "graph/runner/runner.h"

#include <tensor.h>

bool targets_count_fits(const struct runner *runner, const struct list *targets) {
    if (targets->count != runner->output_count)
        tn_error_set(TN_ERROR_ARGUMENT, "runner_run_into: the program has %lld outputs, but got %lld tensors for them",
                     (long long)runner->output_count, (long long)targets->count);
    return !pending_error();
}

bool target_fits(const struct list *targets, int64_t index, const tn_array *output) {
    struct tensor *target = targets->items[index].tensor;
    if (!target)
        return true;
    if (!output || !array_same_kind(output, &target->array)) {
        tn_status code = !output || !array_same_shape(output, &target->array) ? TN_ERROR_SHAPE
                         : output->dtype != target->array.dtype               ? TN_ERROR_DTYPE
                                                                              : TN_ERROR_DEVICE;
        tn_error_set(code, "runner_run_into: output %lld is %s, but its tensor is %s", (long long)index,
                     output ? array_kind_text(output).text : "None", array_kind_text(&target->array).text);
    } else if (array_is_expanded(&target->array)) {
        tn_error_set(TN_ERROR_ARGUMENT, "runner_run_into: the elements of the tensor for output %lld share an address",
                     (long long)index);
    }
    return tensor_if_present(target, "runner_run_into") && !pending_error();
}

static bool is_in_place(const struct tensor *output, const struct tensor *target) {
    return tensor_data(output) == tensor_data(target) && array_same_layout(&output->array, &target->array) &&
           !output->storage->wrapping && !target->storage->wrapping;
}

/* An output can be a view of an input, which may be the target of an earlier one. */
static bool is_overwritten(struct tensor *const *outputs, const struct list *targets, int64_t index) {
    for (int64_t i = 0; i < index; i++) {
        const struct tensor *target = targets->items[i].tensor;
        if (target && !is_in_place(outputs[i], target) && tensors_may_overlap(outputs[index], target))
            return true;
    }
    return false;
}

void outputs_deliver(struct tensor **outputs, const struct list *targets) {
    for (int64_t i = 0; i < targets->count && !pending_error(); i++) {
        if (targets->items[i].tensor && is_overwritten(outputs, targets, i)) {
            struct tensor *clone = tensor_clone(outputs[i], outputs[i]->array.dtype, TN_PRESERVE_FORMAT);
            object_release(outputs[i]);
            outputs[i] = clone;
        }
    }
    for (int64_t i = 0; i < targets->count && !pending_error(); i++) {
        struct tensor *target = targets->items[i].tensor;
        if (target && !is_in_place(outputs[i], target))
            tn_copy_(handle_share(target), handle_share(outputs[i]));
    }
}
