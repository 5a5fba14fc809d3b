/* The caller's side of a pipeline: it opens the stages for a batch, and feeds the first. */
#include "core/caller.h"
#include "rpc/autograd/context.h"
#include "rpc/pipeline/stage.h"

#include <string.h>

struct pipeline {
    tn_pipeline_options options;
    tn_rpc *rpc;
    tn_module *loss;
    int64_t count;
    tn_module *stages[];
};

struct batch {
    const struct pipeline *pipeline;
    tn_list *inputs, *targets; /* the second is NULL without training */
    int64_t rows, microbatches;
    tn_rpc_call_options call;
};

/* ---- Making one ---- */

static const tn_pipeline_options defaults = {.size = sizeof defaults, .microbatches = 4, .mean_loss = true};

void tn_pipeline_options_init(tn_pipeline_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static void pipeline_destroy(void *data) {
    struct pipeline *pipeline = data;
    for (int64_t i = 0; i < pipeline->count; i++)
        tn_free(pipeline->stages[i]);
    tn_free(pipeline->loss);
    tn_free(pipeline->rpc);
    free(pipeline);
}

static const tn_object_type pipeline_type = {sizeof pipeline_type, "a pipeline", pipeline_destroy};

static void check_options(const tn_pipeline_options *options) {
    if (options->microbatches < 1 || options->microbatches > TN_PIPELINE_MAX_MICROBATCHES)
        tn_error_set(TN_ERROR_ARGUMENT, "pipeline_new: `microbatches` must be from 1 to %d, but is %lld",
                     TN_PIPELINE_MAX_MICROBATCHES, (long long)options->microbatches);
    if (options->schedule != TN_PIPELINE_1F1B && options->schedule != TN_PIPELINE_GPIPE)
        tn_error_set(TN_ERROR_ARGUMENT, "pipeline_new: there is no schedule %d", (int)options->schedule);
    if (!(options->timeout >= 0))
        tn_error_set(TN_ERROR_ARGUMENT, "pipeline_new: `timeout` must be 0 or more, but is %g", options->timeout);
}

static void check_modules(tn_module *const *stages, int64_t count, tn_module *loss) {
    tn_rref *last = NULL;
    for (int64_t i = 0; i < count; i++)
        last = tn_remote_module_rref(stages[i]);
    tn_rref *judge = loss ? tn_remote_module_rref(loss) : last;
    if (!tn_error() && strcmp(tn_rref_owner(judge), tn_rref_owner(last)) != 0)
        tn_error_set(TN_ERROR_ARGUMENT, "pipeline_new: the loss is on %s, but the last stage is on %s",
                     tn_rref_owner(judge), tn_rref_owner(last));
}

tn_pipeline *tn_pipeline_new(tn_module *const *stages, int64_t count, tn_module *loss,
                             const tn_pipeline_options *given) {
    NAME_HANDLE_ERRORS();
    if (!stages || count < 1) {
        tn_error_set(TN_ERROR_ARGUMENT, "pipeline_new: there are no stages");
        return NULL;
    }
    tn_scope scope = tn_scope_begin();
    tn_pipeline_options options = defaults;
    options_read(&options, sizeof options, given, "pipeline_new");
    check_options(&options);
    check_modules(stages, count, loss);
    struct pipeline *pipeline =
        tn_error() ? NULL : heap_zeroed(1, sizeof *pipeline + (size_t)count * sizeof *pipeline->stages);
    if (pipeline) {
        pipeline->options = options;
        pipeline->rpc = tn_keep(tn_rref_rpc(tn_remote_module_rref(*stages)));
        pipeline->loss = tn_keep(tn_ref(loss));
        for (; pipeline->count < count; pipeline->count++)
            pipeline->stages[pipeline->count] = tn_keep(tn_ref(stages[pipeline->count]));
    }
    return tn_scope_end_with(scope, pipeline ? tn_object_new(&pipeline_type, pipeline) : NULL);
}

/* ---- Running a batch ---- */

/* Sets the batch's rows, or checks them once they are known. */
static void measure(struct batch *batch, tn_list *tensors, const char *role, const char *caller) {
    for (long long i = 0; i < tn_list_size(tensors); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        if (tensor && batch->targets && tn_requires_grad(tensor))
            tn_error_set(TN_ERROR_AUTOGRAD, "%s: %s %lld requires a gradient; make its source a stage, or detach it",
                         caller, role, i);
        if (!tensor || tn_dim(tensor) == 0)
            continue;
        if (batch->rows >= 0 && tn_size(tensor, 0) != batch->rows)
            tn_error_set(TN_ERROR_SHAPE, "%s: %s %lld has %lld rows, but the batch has %lld", caller, role, i,
                         (long long)tn_size(tensor, 0), (long long)batch->rows);
        batch->rows = tn_size(tensor, 0);
    }
}

static bool batch_init(struct batch *batch, tn_pipeline *handle, tn_list *inputs, tn_list *targets,
                       const char *caller) {
    const struct pipeline *pipeline = tn_error() ? NULL : tn_object_data(handle, &pipeline_type, caller);
    if (!pipeline)
        return false;
    *batch = (struct batch){pipeline, inputs, targets, .rows = -1, .call = tn_rpc_call_defaults()};
    batch->call.timeout = pipeline->options.timeout;
    measure(batch, inputs, "input", caller);
    if (targets)
        measure(batch, targets, "target", caller);
    if (batch->rows < 1)
        tn_error_set(TN_ERROR_SHAPE, "%s: the batch has no rows", caller);
    if (targets && !pipeline->loss)
        tn_error_set(TN_ERROR_STATE, "%s: the pipeline was made without a loss", caller);
    batch->microbatches = batch->rows < pipeline->options.microbatches ? batch->rows : pipeline->options.microbatches;
    return !tn_error();
}

static tn_rref *open_stage(const struct batch *batch, int64_t index, tn_rref *next) {
    const struct pipeline *pipeline = batch->pipeline;
    const tn_pipeline_options *options = &pipeline->options;
    int64_t lead =
        batch->targets && options->schedule == TN_PIPELINE_1F1B ? pipeline->count - index : batch->microbatches;
    void *const settings[] = {
        [OPEN_NEXT] = next,
        [OPEN_TRAINS] = tn_bool(batch->targets != NULL),
        [OPEN_CHECKPOINT] = tn_bool(options->checkpoint),
        [OPEN_MEAN_LOSS] = tn_bool(options->mean_loss),
        [OPEN_TIMEOUT] = tn_float(options->timeout),
        [OPEN_ROWS] = tn_int(batch->rows),
        [OPEN_COUNT] = tn_int(batch->microbatches),
        [OPEN_LEAD] = tn_int(lead),
    };
    tn_rpc_values *args = tn_rpc_values_new();
    append_module(args, pipeline->stages[index]);
    for (int i = OPEN_NEXT; i < OPEN_LOSS; i++)
        tn_rpc_values_append(args, settings[i]);
    if (batch->targets && !next) {
        append_module(args, pipeline->loss);
        tn_rpc_values_append(args, batch->targets);
    }
    const char *owner = tn_rref_owner(tn_remote_module_rref(pipeline->stages[index]));
    return tn_rpc_remote_with(pipeline->rpc, owner, "tensor.pipeline.open", args, &batch->call);
}

/* The answers to the micro-batches, one after another. */
static tn_rpc_values *feed(const struct batch *batch, tn_rref *first) {
    tn_future **answers = heap_zeroed((size_t)batch->microbatches, sizeof *answers);
    for (int64_t i = 0; answers && i < batch->microbatches && !tn_error(); i++) {
        tn_list *inputs = microbatch_of(batch->inputs, batch->rows, i, batch->microbatches);
        answers[i] = tn_rpc_async_with(batch->pipeline->rpc, tn_rref_owner(first), "tensor.pipeline.feed",
                                       TN_RPC_VALUES(first, tn_int(i), inputs), &batch->call);
    }
    tn_future *all = tn_future_collect_all(answers, batch->microbatches);
    free(answers);
    return tn_future_wait(all);
}

/* The stages after a failure would wait for micro-batches that never come. */
static void cancel(const struct batch *batch, tn_rref *const *stages) {
    tn_saved_error saved;
    tn_error_take(&saved);
    for (int64_t i = 0; i < batch->pipeline->count; i++) {
        if (stages[i])
            tn_rpc_async_with(batch->pipeline->rpc, tn_rref_owner(stages[i]), "tensor.pipeline.cancel",
                              TN_RPC_VALUES(stages[i]), &batch->call);
        tn_error_clear();
    }
    tn_error_restore(&saved);
}

static tn_rpc_values *run_batch(const struct batch *batch) {
    int64_t count = batch->pipeline->count;
    tn_rref **stages = heap_zeroed((size_t)count + 1, sizeof *stages);
    if (!stages)
        return NULL;
    for (int64_t i = count - 1; i >= 0; i--)
        stages[i] = open_stage(batch, i, stages[i + 1]);
    /* The stages carry their gradients themselves, so the context has nothing to record. */
    tn_set_mode_tag(0);
    references_wait(stages, count, &batch->call);
    tn_rpc_values *answers = feed(batch, *stages);
    if (!answers)
        cancel(batch, stages);
    free(stages);
    return answers;
}

tn_tensor *tn_pipeline_step(tn_pipeline *pipeline, tn_list *inputs, tn_list *targets) {
    NAME_HANDLE_ERRORS();
    const char *caller = "pipeline_step";
    tn_scope scope = tn_scope_begin();
    struct batch batch;
    struct context *context = batch_init(&batch, pipeline, inputs, targets ? targets : tn_list_new(), caller)
                                  ? context_sound(batch.pipeline->rpc, caller)
                                  : NULL;
    tn_rpc_values *answers = context ? run_batch(&batch) : NULL;
    if (context && !answers)
        context->failed = true;
    tn_list *losses = tn_list_new();
    for (int64_t i = 0; answers && i < batch.microbatches; i++)
        tn_list_append(losses, tn_rpc_get_tensor(answers, 2 * i + 1));
    return tn_scope_end_with(scope, tn_sum(tn_stack(losses, 0)));
}

static tn_tensor *join_output(tn_rpc_values *answers, int64_t item) {
    tn_list *parts = tn_list_new();
    for (int64_t i = 0; i < tn_rpc_values_size(answers); i++)
        tn_list_append(parts, tn_list_get(tn_rpc_get_list(answers, i), item));
    return tn_cat(parts, 0);
}

tn_list *tn_pipeline_forward(tn_pipeline *pipeline, tn_list *inputs) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_set_mode_tag(0);
    struct batch batch;
    tn_rpc_values *answers = batch_init(&batch, pipeline, inputs, NULL, "pipeline_forward") ? run_batch(&batch) : NULL;
    tn_list *outputs = tn_list_copy(tn_rpc_get_list(answers, 0));
    for (int64_t item = 0; outputs && item < tn_list_size(outputs); item++)
        if (tn_list_get(outputs, item))
            tn_list_set(outputs, item, join_output(answers, item));
    return tn_scope_end_with(scope, tn_error() ? NULL : outputs);
}
