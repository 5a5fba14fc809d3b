/* The methods whose update is one kernel. A step sorts the parameters into batches, which does all the allocating, and
   then makes one call for each. The kernel treats a parameter, its gradient and its state as flat arrays. */
#include "core/heap.h"
#include "optim/step.h"

void fused_make_state(tn_list *state, const struct state_request *request) {
    const struct method *method = request->optimizer->method;
    uint32_t unused = unused_slots(method, request->options);
    tn_device device = tn_tensor_device(request->parameter);
    for (int slot = 0; slot < FUSED_SLOTS; slot++) {
        const char *name = method->slots[slot];
        /* A slot that falls out of use keeps its values, for when the option comes back. */
        if (!name || (unused >> slot & 1 && tn_list_index(request->earlier, name) < 0))
            tn_list_append(state, NULL);
        else if (slot < STEP_COUNT)
            tn_list_append_named(state, name, tn_zeros_like(request->parameter));
        else
            tn_list_append_named(state, name, tn_zeros(TN_NO_DIMS, slot == STEP_COUNT ? TN_INT64 : TN_FLOAT64, device));
    }
}

/* The parameters of one group, device and dtype. The lists run in parallel. */
struct batch {
    int64_t group;
    tn_device device;
    tn_dtype dtype;
    tn_tensor *options, *skip;
    tn_list *parameters, *grads;
    tn_list *state[FUSED_SLOTS]; /* NULL for an unused slot */
};

struct batches {
    struct batch *at;
    int64_t count, capacity;
};

static void batch_begin(struct batch *batch, const struct step *step) {
    const struct method *method = step->optimizer->method;
    struct group *group = &step->optimizer->groups[batch->group];
    const struct device_options *options = group_options_on(method, group, batch->device);
    batch->options = options ? handle_share(options->vector) : NULL;
    batch->skip = step->skip ? tn_to_device(step->skip, batch->device) : NULL;
    batch->parameters = tn_list_new();
    batch->grads = tn_list_new();
    uint32_t unused = unused_slots(method, group->options);
    for (int slot = 0; slot < FUSED_SLOTS; slot++)
        if (method->slots[slot] && !(unused >> slot & 1))
            batch->state[slot] = tn_list_new();
}

/* The batch of a turn, which is begun if need be; or NULL, with an error. */
static struct batch *batch_for(struct batches *batches, const struct step *step, const struct turn *turn) {
    tn_device device = tn_tensor_device(turn->parameter);
    tn_dtype dtype = tn_tensor_dtype(turn->parameter);
    for (int64_t i = batches->count - 1; i >= 0 && batches->at[i].group == turn->group; i--)
        if (batches->at[i].dtype == dtype && tn_device_equal(batches->at[i].device, device))
            return &batches->at[i];
    struct batch *at = heap_reserve(batches->at, &batches->capacity, batches->count + 1, sizeof *at);
    if (!at)
        return NULL;
    batches->at = at;
    at[batches->count] = (struct batch){.group = turn->group, .device = device, .dtype = dtype};
    batch_begin(&at[batches->count], step);
    return &at[batches->count++];
}

static void batch_add(struct batch *batch, struct step *step, const struct turn *turn) {
    tn_tensor *parameter = turn->parameter, *grad = turn->grad;
    if (!tn_is_non_overlapping_and_dense(parameter)) {
        parameter = tn_clone(parameter);
        step_write(step, turn->parameter, parameter);
    }
    if (!is_laid_out_like(grad, parameter)) {
        grad = tn_empty_like(parameter);
        tn_copy_(grad, turn->grad);
    }
    tn_list_append(batch->parameters, parameter);
    tn_list_append(batch->grads, grad);
    for (int slot = 0; slot < FUSED_SLOTS; slot++)
        if (batch->state[slot])
            tn_list_append(batch->state[slot], tn_list_get(turn->state, slot));
}

static void batch_run(const struct batch *batch, const tn_op *op, const char *rule, tn_list *empty) {
    tn_value args[FUSED_SLOTS + 5] = {tn_value_list(batch->parameters), tn_value_list(batch->grads)};
    int count = 2;
    for (int slot = 0; slot < FUSED_SLOTS; slot++)
        args[count++] = tn_value_list(batch->state[slot] ? batch->state[slot] : empty);
    args[count++] = tn_value_string(rule);
    args[count++] = tn_value_tensor(batch->options);
    args[count++] = tn_value_tensor(batch->skip);
    tn_call(op, args, count, NULL, 0);
}

void fused_update(struct step *step) {
    struct batches batches = {0};
    for (int64_t i = 0; i < step->turn_count && !pending_error(); i++) {
        struct batch *batch = batch_for(&batches, step, &step->turns[i]);
        if (batch)
            batch_add(batch, step, &step->turns[i]);
    }
    const tn_op *op = tn_op_find("_optimizer_step_");
    tn_list *empty = tn_list_new();
    /* One call, with no write to follow it, cannot stop halfway. */
    if (batches.count > 1 || (!pending_error() && tn_list_size(step->targets) > 0))
        context_reserve((FUSED_SLOTS + 2) * step->turn_count);
    for (int64_t i = 0; i < batches.count; i++)
        batch_run(&batches.at[i], op, step->optimizer->method->name, empty);
    free(batches.at);
}
