/* Noting the kernels and transfers of one run. Nothing is kept alive for that, so the run takes no more memory than any
   other. A buffer varies once something that varies has gone into it; the host may read any other. */
#include "core/heap.h"
#include "core/tracer.h"
#include "graph/runner/plan.h"
#include "nn/address_map.h"

struct recording {
    struct tracer tracer;
    struct plan *plan;
    const struct signature *signature;
    /* To 1 more than a buffer's number. A storage that the run made may die, and a later one then takes its entry. */
    struct address_map storages;
    const char *op; /* the last that was called */
};

static bool is_live(const struct recording *recording) {
    return !plan_is_refused(recording->plan) && !pending_error();
}

/* ---- From storages to buffers ---- */

/* NULL means that an error has been recorded. */
static struct buffer *add_buffer(struct recording *recording, const struct storage *storage, enum origin origin) {
    int64_t index = plan_add_buffer(recording->plan, origin, storage->device, storage->bytes);
    if (index != NO_BUFFER)
        address_map_set(&recording->storages, storage, (void *)(intptr_t)(index + 1));
    return pending_error() ? NULL : &recording->plan->buffers[index];
}

static struct buffer *find_buffer(const struct recording *recording, const struct storage *storage) {
    intptr_t found = (intptr_t)address_map_get(&recording->storages, storage);
    return found ? &recording->plan->buffers[found - 1] : NULL;
}

static void add_outside(struct recording *recording, struct storage *storage, bool varies) {
    struct buffer *buffer = add_buffer(recording, storage, FROM_OUTSIDE);
    if (buffer) {
        buffer->storage = object_retain(storage);
        buffer->version = storage_version(storage);
        buffer->varies = varies;
    }
}

static void add_states(struct recording *recording, const struct state *states, int64_t count) {
    for (int64_t i = 0; i < count && !pending_error(); i++) {
        const struct tensor *tensor = states[i].tensor;
        if (!find_buffer(recording, tensor->storage))
            add_outside(recording, tensor->storage, false);
        struct buffer *buffer = find_buffer(recording, tensor->storage);
        /* Any op may read a number's value, unseen. */
        if (buffer && tensor->is_number)
            buffer->relied_on = true;
        else if (buffer && !states[i].is_constant)
            buffer->varies = true;
    }
}

static void add_inputs(struct recording *recording) {
    const struct input *inputs = recording->signature->inputs;
    for (int64_t i = 0; i < recording->signature->input_count; i++) {
        const struct tensor *tensor = inputs[i].tensor;
        struct buffer *buffer = inputs[i].leader == i ? add_buffer(recording, tensor->storage, FROM_INPUT) : NULL;
        if (buffer) {
            buffer->input = i;
            buffer->bytes = inputs[i].end - inputs[i].start;
            buffer->varies = !tensor->is_number;
        }
    }
}

/* ---- Steps ---- */

static void append_step(struct recording *recording, struct step *step) {
    struct plan *plan = recording->plan;
    struct step *steps = heap_reserve(plan->steps, &plan->step_capacity, plan->step_count + 1, sizeof *steps);
    if (!steps)
        return;
    for (int64_t k = 0; k < step->array_count; k++)
        step->varies |= step->uses[k].reads && plan->buffers[step->uses[k].buffer].varies;
    for (int64_t k = 0; k < step->array_count; k++) {
        if (step->uses[k].reads && !step->varies)
            plan->buffers[step->uses[k].buffer].relied_on = true;
        struct buffer *buffer = step->uses[k].writes ? &plan->buffers[step->uses[k].buffer] : NULL;
        if (buffer && buffer->origin != FROM_RUN && !buffer->varies)
            plan_refuse(plan, "%s writes to a constant or a number", step->call.op);
        if (buffer) {
            buffer->written = true;
            buffer->varies |= step->varies;
        }
    }
    object_retain(step->generator);
    plan->steps = steps;
    steps[plan->step_count++] = *step;
}

/* A source with no buffer is host memory at `literal`, which is copied. */
static void append_transfer(struct recording *recording, struct use to, struct use from, const void *literal,
                            bool non_blocking) {
    tn_array bytes = {.shape = &to.bytes, .strides = &(int64_t){1}, .numel = to.bytes, .ndim = 1, .dtype = TN_UINT8};
    tn_kernel_call call = {.op = "transfer", .results = (tn_array[]){bytes, bytes}, .result_count = 2};
    struct step step;
    if (!is_live(recording) ||
        !step_init(&step, recording->plan, NULL, recording->plan->buffers[to.buffer].device, &call))
        return;
    to.writes = true;
    from.reads = from.buffer != NO_BUFFER;
    step.uses[0] = to;
    step.uses[1] = from;
    step.arrays[1].data = from.reads ? NULL : plan_keep(recording->plan, literal, (size_t)to.bytes);
    step.non_blocking = non_blocking;
    append_step(recording, &step);
}

/* A storage that the run made can come with values that no step put there. */
static void meet(struct recording *recording, const struct storage *storage, int64_t index) {
    struct plan *plan = recording->plan;
    struct device **device = &plan->devices[side_of(storage->device)];
    plan->buffers[index].met = true;
    if (*device && *device != storage->device)
        plan_refuse(plan, "it uses more than one GPU");
    *device = storage->device;
    if (plan->buffers[index].origin != FROM_RUN)
        return;
    if (storage->borrowed)
        plan_refuse(plan, "%s uses host memory that is not a tensor's", recording->op);
    else if (!storage->block)
        append_transfer(recording, (struct use){.buffer = index, .bytes = storage->bytes},
                        (struct use){.buffer = NO_BUFFER}, storage->data, false);
}

/* It has no buffer if there is no data, or if the recording has failed. */
static struct use use_of(struct recording *recording, struct place place, int64_t bytes) {
    if (place.storage && place.data && !find_buffer(recording, place.storage))
        add_outside(recording, place.storage, true);
    if (!place.storage || !place.data || pending_error())
        return (struct use){.buffer = NO_BUFFER};
    const struct buffer *buffer = find_buffer(recording, place.storage);
    int64_t index = buffer - recording->plan->buffers;
    if (!buffer->met)
        meet(recording, place.storage, index);
    int64_t start = buffer->origin == FROM_INPUT ? recording->signature->inputs[buffer->input].start : 0;
    int64_t offset = (char *)place.data - place.storage->data - start;
    if (offset < 0 || offset + bytes > buffer->bytes)
        plan_refuse(recording->plan, "%s reaches beyond an input, through a view", recording->op);
    return (struct use){.buffer = index, .offset = offset, .bytes = bytes};
}

static struct use tensor_use_of(struct recording *recording, const struct tensor *tensor) {
    return use_of(recording, tensor_place(tensor), array_span(&tensor->array) * dtype_size(tensor->array.dtype));
}

static void note_host_read(struct recording *recording, struct use use) {
    if (use.buffer == NO_BUFFER)
        return;
    recording->plan->buffers[use.buffer].relied_on = true;
    if (recording->plan->buffers[use.buffer].varies)
        plan_refuse(recording->plan, "the host reads the values that %s gives or takes", recording->op);
}

/* ---- The tracer ---- */

static void made(struct tracer *tracer, const struct storage *storage) {
    struct recording *recording = (struct recording *)tracer;
    if (is_live(recording))
        add_buffer(recording, storage, FROM_RUN);
}

static void transferred(struct tracer *tracer, struct place to, struct place from, int64_t bytes, bool non_blocking) {
    struct recording *recording = (struct recording *)tracer;
    if (!is_live(recording))
        return;
    struct use source = use_of(recording, from, bytes);
    if (to.storage)
        append_transfer(recording, use_of(recording, to, bytes), source, from.data, non_blocking);
    else
        note_host_read(recording, source);
}

static void exposed(struct tracer *tracer) {
    struct recording *recording = (struct recording *)tracer;
    plan_refuse(recording->plan, "the host takes the address of a tensor that %s gives or takes", recording->op);
}

static void called(struct tracer *tracer, const tn_op_call *call) {
    struct recording *recording = (struct recording *)tracer;
    const struct schema *schema = &call->entry->schema;
    recording->op = schema->label;
    FOR_EACH_BIT (i, schema->tensors)
        if (schema->parameters[i].on_host && call->args[i].tensor && is_live(recording))
            note_host_read(recording, tensor_use_of(recording, call->args[i].tensor));
}

static void note_array(struct recording *recording, struct step *step, const tn_array *array,
                       const struct tensor *tensor, bool reads, bool writes) {
    struct use *use = step_use(step, array);
    void **data = &step->arrays[use - step->uses].data;
    if (!tensor) {
        *data = *data ? plan_keep(recording->plan, *data, (size_t)dtype_size(array->dtype)) : NULL;
        return;
    }
    *data = NULL;
    if (reads || writes)
        *use = tensor_use_of(recording, tensor);
    use->reads = reads && use->buffer != NO_BUFFER;
    use->writes = writes && use->buffer != NO_BUFFER;
}

static void note_arg(struct recording *recording, struct step *step, const tn_op_call *call, int index) {
    const struct arg *arg = &call->args[index];
    tn_kernel_arg copy = step->call.args[index];
    enum arg_type type = call->entry->schema.parameters[index].type;
    bool writes = call->entry->schema.written >> index & 1;
    bool reads = index > 0 || !(call->entry->op.tags & TN_OP_LIKE_SELF);
    if ((type == ARG_TENSOR || type == ARG_SCALAR) && copy.array) {
        bool is_staged = arg->tensor && arg->array.data != tensor_data(arg->tensor);
        note_array(recording, step, copy.array, is_staged ? arg->staged : arg->tensor, reads, writes);
    }
    for (int64_t i = 0; type == ARG_LIST && copy.list && i < copy.list->count; i++)
        note_array(recording, step, &copy.list->at[i], arg->list->items[i].tensor, true, writes);
}

static void ran(struct tracer *tracer, const struct kernel_call *kernel) {
    struct recording *recording = (struct recording *)tracer;
    const tn_op_call *call = kernel->call;
    struct step step;
    if (!is_live(recording) || !step_init(&step, recording->plan, call->entry, call->device, &kernel->public))
        return;
    for (int i = 0; i < step.call.result_count; i++)
        note_array(recording, &step, &step.call.results[i], call->results[i], false, true);
    for (int i = 0; i < step.call.arg_count; i++)
        note_arg(recording, &step, call, i);
    if (kernel->most_scratch_bytes > 0)
        step.scratch = plan_add_buffer(recording->plan, FROM_RUN, call->device, (int64_t)kernel->most_scratch_bytes);
    recording->plan->devices[side_of(call->device)] = call->device;
    step.generator = kernel_call_generator(kernel);
    step.draws = kernel->drew;
    /* A user's kernel may have state or effects of its own. */
    step.varies = kernel->drew || kernel->by_user;
    append_step(recording, &step);
    for (int i = 0; i < step.call.result_count; i++)
        if (step.varies && call->results[i]->is_number)
            plan_refuse(recording->plan, "%s gives a number that may change", step.call.op);
}

/* ---- The run ---- */

static void note_outputs(struct recording *recording, const struct list *list) {
    struct plan *plan = recording->plan;
    plan->outputs = plan_alloc(plan, (size_t)list->count * sizeof *plan->outputs);
    for (int64_t i = 0; plan->outputs && i < list->count; i++) {
        const struct tensor *tensor = list->items[i].tensor;
        struct output *output = &plan->outputs[plan->output_count++];
        output->use.buffer = NO_BUFFER;
        if (!tensor)
            continue;
        const tn_array *array = &tensor->array;
        layout_init(&output->layout, array->ndim, array->shape, array->dtype, array->device, "runner_run");
        memcpy(output->layout.strides, array->strides, (size_t)array->ndim * sizeof *array->strides);
        output->use = tensor_use_of(recording, tensor);
        output->device = tensor->storage->device;
        output->is_number = tensor->is_number;
        if (output->use.buffer != NO_BUFFER)
            plan->buffers[output->use.buffer].is_output = true;
    }
}

tn_list *plan_record(struct plan *plan, tn_program *program, tn_list *inputs, const struct signature *signature,
                     const struct state *states, int64_t state_count) {
    struct recording recording = {
        .tracer = {made, transferred, exposed, called, ran}, .plan = plan, .signature = signature, .op = "the program"};
    add_states(&recording, states, state_count);
    add_inputs(&recording);
    struct context *context = context_get();
    /* A cached cast would pass for state, and go stale. */
    void *casts = context->autocast_cache;
    context->autocast_cache = NULL;
    context->tracer = &recording.tracer;
    tn_list *outputs = tn_program_run(program, inputs);
    context->tracer = NULL;
    context->autocast_cache = casts;
    if (is_live(&recording))
        note_outputs(&recording, handle_get(outputs, KIND_LIST, "runner_run"));
    address_map_free(&recording.storages);
    return pending_error() ? NULL : outputs;
}
