/* Turning a call into the words that find its plan. */
#include "graph/runner/signature.h"
#include "core/heap.h"
#include "dispatch/call.h"

enum { MODE_WORDS = 3, INPUT_WORDS = 5 + 2 * TN_MAX_DIMS };

bool signature_init(struct signature *signature, tn_program *program) {
    int64_t count = signature->input_count = tn_program_input_count(program);
    signature->inputs = heap_zeroed((size_t)count + 1, sizeof *signature->inputs);
    signature->words = heap_zeroed((size_t)(MODE_WORDS + count * INPUT_WORDS), sizeof *signature->words);
    for (int64_t i = 0; signature->inputs && i < count; i++)
        signature->inputs[i].name = tn_program_input(program, i)->name;
    return !pending_error();
}

void signature_free(struct signature *signature) {
    free(signature->inputs);
    free(signature->words);
}

static const char *take_inputs(struct signature *signature, const struct list *list) {
    const char *const misfit = "the inputs do not fit the program";
    if (list->count != signature->input_count)
        return misfit;
    bool by_name = true;
    for (int64_t i = 0; i < signature->input_count; i++)
        by_name = by_name && list->items[i].name;
    for (int64_t i = 0; i < signature->input_count; i++) {
        struct input *input = &signature->inputs[i];
        int64_t item = by_name ? names_find(&list->names, input->name, strlen(input->name)) : i;
        input->tensor = item < 0 ? NULL : list->items[item].tensor;
        if (!input->tensor || storage_is_released(input->tensor->storage))
            return misfit;
        if (input->tensor->storage->wrapping)
            return "an input belongs to a transform";
        if (input->tensor->names)
            return "an input has named dimensions";
    }
    return NULL;
}

static int64_t first_byte(const struct tensor *tensor) {
    return tensor->array.numel > 0 ? tensor->offset * dtype_size(tensor->array.dtype) : 0;
}

static void join_leader(struct input *inputs, int64_t index) {
    struct input *input = &inputs[index], *leader = inputs;
    while (leader->tensor->storage != input->tensor->storage)
        leader++;
    input->leader = leader - inputs;
    input->start = input->end = 0;
    input->is_irregular = false;
    const tn_array *array = &input->tensor->array;
    if (array->numel == 0)
        return;
    int64_t span = array_span(array), start = first_byte(input->tensor), end = start + span * dtype_size(array->dtype);
    bool is_first = leader->start == leader->end;
    leader->is_irregular |= span > array->numel || array->dtype != leader->tensor->array.dtype ||
                            (!is_first && (start > leader->end || end < leader->start));
    leader->start = is_first || start < leader->start ? start : leader->start;
    leader->end = end > leader->end ? end : leader->end;
}

static int64_t *describe_input(int64_t *word, const struct input *input, const struct input *leader) {
    const struct tensor *tensor = input->tensor;
    const tn_array *array = &tensor->array;
    /* The interpreter copies an input that is not at the start of its storage, so no op can tell where else it is. */
    *word++ = array->dtype | array->ndim << 8 | array->device.type << 16 | array->device.index << 24 |
              (int64_t)tensor->is_number << 32 | (int64_t)(tensor->offset != 0) << 33;
    *word++ = input->leader;
    *word++ = array->numel > 0 ? first_byte(tensor) - leader->start : 0;
    for (int d = 0; d < array->ndim; d++) {
        *word++ = array->shape[d];
        *word++ = array->strides[d];
    }
    /* Ops choose their kernels by the values of numbers. */
    if (tensor->is_number) {
        word[0] = word[1] = 0;
        memcpy(word, tensor_data(tensor), (size_t)dtype_size(array->dtype));
        word += 2;
    }
    return word;
}

static int64_t *describe_modes(int64_t *word, const struct modes *modes) {
    bool casts = active_interceptors(modes) >> TN_LEVEL_AUTOCAST & 1;
    *word++ = casts ? modes->autocast[TN_DEVICE_CPU] | modes->autocast[TN_DEVICE_CUDA] << 8 : 0;
    *word++ = tn_get_num_threads();
    *word = tn_get_setting(TN_SETTING_CONV_WINOGRAD) << TN_SETTING_CONV_WINOGRAD;
    for (int setting = TN_SETTING_MATMUL_TF32; setting <= TN_SETTING_VENDOR_KERNELS; setting++)
        *word |= tn_get_setting((tn_setting)setting) << setting;
    return word + 1;
}

const char *signature_read(struct signature *signature, const struct list *inputs, const struct context *context) {
    const char *problem = take_inputs(signature, inputs);
    if (problem)
        return problem;
    for (int64_t i = 0; i < signature->input_count; i++)
        join_leader(signature->inputs, i);
    int64_t *word = describe_modes(signature->words, &context->modes);
    for (int64_t i = 0; i < signature->input_count; i++)
        word = describe_input(word, &signature->inputs[i], &signature->inputs[signature->inputs[i].leader]);
    signature->length = word - signature->words;
    return NULL;
}
