/* A plan's memory, its buffers and its steps. */
#include "graph/runner/plan.h"
#include "core/heap.h"

#include <stdarg.h>

/* Steps are replayed in the order that they were made, so packing them into large pieces keeps them in few lines. */
enum { PIECE_BYTES = 1 << 15, PIECE_ALIGNMENT = 16 };

struct piece {
    struct piece *next;
    size_t used, capacity;
    _Alignas(PIECE_ALIGNMENT) char bytes[];
};

void *plan_alloc(struct plan *plan, size_t bytes) {
    bytes += -bytes % PIECE_ALIGNMENT;
    struct piece *piece = plan->pieces;
    if (!piece || bytes > piece->capacity - piece->used) {
        size_t capacity = bytes > PIECE_BYTES ? bytes : PIECE_BYTES;
        piece = heap_zeroed(1, sizeof *piece + capacity);
        if (!piece)
            return NULL;
        piece->next = plan->pieces;
        piece->capacity = capacity;
        plan->pieces = piece;
    }
    piece->used += bytes;
    return piece->bytes + piece->used - bytes;
}

void *plan_keep(struct plan *plan, const void *data, size_t bytes) {
    void *copy = plan_alloc(plan, bytes);
    return copy && bytes > 0 ? memcpy(copy, data, bytes) : copy;
}

struct plan *plan_new(const struct signature *signature) {
    struct plan *plan = heap_zeroed(1, sizeof *plan);
    if (!plan)
        return NULL;
    plan->key = plan_keep(plan, signature->words, (size_t)signature->length * sizeof *plan->key);
    plan->key_length = signature->length;
    if (plan->key)
        return plan;
    plan_free(plan);
    return NULL;
}

void plan_free(struct plan *plan) {
    if (!plan)
        return;
    object_release(plan->graph);
    object_release(plan->graph_generator);
    for (int64_t i = 0; i < plan->step_count; i++)
        object_release(plan->steps[i].generator);
    for (int64_t i = 0; i < plan->buffer_count; i++)
        object_release(plan->buffers[i].storage);
    while (plan->pieces) {
        struct piece *piece = plan->pieces;
        plan->pieces = piece->next;
        free(piece);
    }
    free(plan->steps);
    free(plan->buffers);
    free(plan);
}

void plan_refuse(struct plan *plan, const char *format, ...) {
    if (plan_is_refused(plan))
        return;
    va_list values;
    va_start(values, format);
    vsnprintf(plan->refusal, sizeof plan->refusal, format, values);
    va_end(values);
}

/* ---- Buffers ---- */

int64_t plan_add_buffer(struct plan *plan, enum origin origin, struct device *device, int64_t bytes) {
    struct buffer *buffers =
        heap_reserve(plan->buffers, &plan->buffer_capacity, plan->buffer_count + 1, sizeof *buffers);
    if (!buffers)
        return NO_BUFFER;
    plan->buffers = buffers;
    buffers[plan->buffer_count] =
        (struct buffer){.origin = origin, .device = device, .bytes = bytes, .arena_offset = NOWHERE};
    return plan->buffer_count++;
}

static void note_life(struct plan *plan, int64_t index, int64_t step) {
    if (index == NO_BUFFER)
        return;
    struct buffer *buffer = &plan->buffers[index];
    if (buffer->first_step == NOWHERE)
        buffer->first_step = step;
    buffer->last_step = step;
}

void plan_find_lifetimes(struct plan *plan) {
    for (int64_t i = 0; i < plan->buffer_count; i++)
        plan->buffers[i].first_step = plan->buffers[i].last_step = NOWHERE;
    for (int64_t i = 0; i < plan->step_count; i++) {
        const struct step *step = &plan->steps[i];
        for (int64_t k = 0; k < step->array_count; k++)
            note_life(plan, step->uses[k].buffer, i);
        note_life(plan, step->scratch, i);
    }
    for (int64_t i = 0; i < plan->output_count; i++)
        note_life(plan, plan->outputs[i].use.buffer, plan->step_count);
}

/* ---- Steps ---- */

static int64_t count_arrays(const struct schema *schema, const tn_kernel_call *call) {
    int64_t count = call->result_count;
    for (int i = 0; i < call->arg_count; i++) {
        enum arg_type type = schema->parameters[i].type;
        if (type == ARG_TENSOR || type == ARG_SCALAR)
            count += call->args[i].array != NULL;
        else if (type == ARG_LIST && call->args[i].list)
            count += call->args[i].list->count;
    }
    return count;
}

static const tn_array *append_arrays(struct step *step, struct plan *plan, const tn_array *arrays, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        size_t bytes = (size_t)arrays[i].ndim * sizeof(int64_t);
        tn_array *copy = &step->arrays[step->array_count];
        *copy = arrays[i];
        copy->shape = plan_keep(plan, arrays[i].shape, bytes);
        copy->strides = plan_keep(plan, arrays[i].strides, bytes);
        step->uses[step->array_count++].buffer = NO_BUFFER;
    }
    return step->arrays + step->array_count - count;
}

static tn_kernel_arg copy_arg(struct step *step, struct plan *plan, enum arg_type type, tn_kernel_arg arg) {
    if ((type == ARG_TENSOR || type == ARG_SCALAR) && arg.array) {
        arg.array = append_arrays(step, plan, arg.array, 1);
    } else if (type == ARG_LIST && arg.list) {
        tn_array_list list = {arg.list->count, append_arrays(step, plan, arg.list->at, arg.list->count)};
        arg.list = plan_keep(plan, &list, sizeof list);
    } else if (type == ARG_DIMS && arg.dims) {
        arg.dims = plan_keep(plan, arg.dims, sizeof *arg.dims);
    } else if (type == ARG_FLOATS && arg.floats) {
        arg.floats = plan_keep(plan, arg.floats, sizeof *arg.floats);
    } else if (type == ARG_STRING && arg.string) {
        arg.string = plan_keep(plan, arg.string, strlen(arg.string) + 1);
    } else if (type == ARG_GENERATOR) {
        arg.integer = 0;
    }
    return arg;
}

bool step_init(struct step *step, struct plan *plan, const struct op_entry *entry, struct device *device,
               const tn_kernel_call *call) {
    size_t count = (size_t)(entry ? count_arrays(&entry->schema, call) : call->result_count);
    *step = (struct step){.entry = entry, .device = device, .call = *call, .scratch = NO_BUFFER};
    step->arrays = plan_alloc(plan, count * sizeof *step->arrays);
    step->uses = plan_alloc(plan, count * sizeof *step->uses);
    tn_kernel_arg *args = plan_alloc(plan, (size_t)call->arg_count * sizeof *args);
    if (!step->arrays || !step->uses || !args)
        return false;
    step->call.args = args;
    step->call.results = append_arrays(step, plan, call->results, call->result_count);
    for (int i = 0; entry && i < call->arg_count; i++)
        args[i] = copy_arg(step, plan, entry->schema.parameters[i].type, call->args[i]);
    return !pending_error();
}

static struct place array_place(const struct plan *plan, const struct step *step, int index) {
    int64_t buffer = step->uses[index].buffer;
    return (struct place){step->arrays[index].data, buffer == NO_BUFFER ? NULL : plan->places[buffer].storage};
}

tn_kernel_result step_try(const struct plan *plan, struct step *step, struct context *context) {
    for (int64_t k = 0; k < step->array_count; k++) {
        const struct use *use = &step->uses[k];
        char *start = use->buffer == NO_BUFFER ? NULL : plan->places[use->buffer].data;
        if (start)
            step->arrays[k].data = start + use->offset;
    }
    if (!step->entry) {
        tn_status status = transfer(array_place(plan, step, 0), array_place(plan, step, 1), step->arrays[0].numel,
                                    step->non_blocking, "copy");
        return status == TN_OK ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
    }
    struct kernel_call call;
    kernel_call_init(&call, step->device);
    call.public = step->call;
    call.generator = step->generator;
    if (step->scratch != NO_BUFFER && plan->places[step->scratch].data) {
        call.reserve = plan->places[step->scratch].data;
        call.reserve_bytes = (size_t)plan->buffers[step->scratch].bytes;
    }
    return kernels_run(step->entry, context, &call);
}

bool step_replay(const struct plan *plan, struct step *step, struct context *context) {
    tn_kernel_result outcome = step_try(plan, step, context);
    if (outcome == TN_KERNEL_DECLINED)
        tn_kernel_fail(&step->call, TN_ERROR_STATE, "its kernel declined in a replay, with shapes that it took before");
    return outcome == TN_KERNEL_DONE;
}
