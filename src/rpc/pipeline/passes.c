/* What a stage computes for one micro-batch. */
#include "rpc/autograd/context.h"
#include "rpc/pipeline/stage.h"

/* As in tn_tensor_split, the first parts take the rows that are left over. */
static int64_t first_row(int64_t rows, int64_t index, int64_t count) {
    return index * (rows / count) + (index < rows % count ? index : rows % count);
}

static int64_t row_count(int64_t rows, int64_t index, int64_t count) {
    return rows / count + (index < rows % count);
}

tn_list *microbatch_of(tn_list *batch, int64_t rows, int64_t index, int64_t count) {
    tn_list *part = tn_list_copy(batch);
    for (int64_t i = 0; part && i < tn_list_size(part); i++) {
        tn_tensor *tensor = tn_list_get(part, i);
        if (tensor && tn_dim(tensor) > 0)
            tn_list_set(part, i, tn_narrow(tensor, 0, first_row(rows, index, count), row_count(rows, index, count)));
    }
    return part;
}

/* ---- Forward ---- */

static tn_list *run_module(tn_list *inputs, void *module) {
    return tn_module_forward(module, inputs);
}

/* A checkpoint needs its inputs again, so the module gets copies, which it may write to. */
static tn_list *run_module_on_copies(tn_list *inputs, void *module) {
    return run_module(tn_list_clone(inputs), module);
}

static tn_list *writable(tn_list *leaves) {
    tn_list *inputs = tn_list_copy(leaves);
    for (int64_t i = 0; inputs && i < tn_list_size(inputs); i++) {
        tn_tensor *leaf = tn_list_get(inputs, i);
        if (leaf && tn_requires_grad(leaf))
            tn_list_set(inputs, i, writable_alias(leaf));
    }
    return inputs;
}

static tn_tensor *loss_of(const struct stage *stage, tn_list *outputs, int64_t index) {
    tn_list *inputs = tn_list_copy(outputs);
    tn_list_extend(inputs, microbatch_of(stage->targets, stage->rows, index, stage->count));
    tn_list *results = tn_module_forward(stage->loss, inputs);
    tn_tensor *loss = tn_list_size(results) == 1 ? tn_list_get(results, 0) : NULL;
    if (!loss || tn_numel(loss) != 1)
        tn_error_set(TN_ERROR_SHAPE, "pipeline_step: the loss must be one tensor of one element");
    double share = (double)row_count(stage->rows, index, stage->count) / (double)stage->rows;
    return tn_mul(tn_reshape(loss, TN_NO_DIMS), tn_float(stage->mean_loss ? share : 1));
}

void stage_forward(struct stage *stage, int64_t index) {
    struct microbatch *microbatch = &stage->microbatches[index];
    tn_scope scope = tn_scope_begin();
    tn_set_grad_enabled(stage->gradients != NULL);
    /* In the context, a call that the module makes fails the backward pass, and does not silently cut it short. */
    tn_set_mode_tag(stage->context);
    tn_list *inputs = beside_module(stage->module, writable(microbatch->inputs));
    tn_list *outputs = stage->checkpoint && stage->gradients
                           ? tn_checkpoint(run_module_on_copies, inputs, stage->module, NULL)
                           : run_module(inputs, stage->module);
    microbatch->outputs = tn_keep(stage->loss ? TN_LIST(loss_of(stage, outputs, index)) : tn_list_copy(outputs));
    tn_scope_end(scope);
}

/* ---- Backward ---- */

static void run_backward(const struct stage *stage, const struct microbatch *microbatch) {
    if (stage->loss) {
        tn_backward_with(microbatch->outputs, NULL, NULL);
        return;
    }
    tn_list *returned = tn_rpc_get_list(microbatch->returned, 0), *outputs = tn_list_new(), *grads = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(microbatch->outputs); i++) {
        tn_tensor *output = tn_list_get(microbatch->outputs, i), *grad = tn_list_get(returned, i);
        if (grad) {
            tn_list_append(outputs, output);
            tn_list_append(grads, tn_to_device(grad, tn_tensor_device(output)));
        }
    }
    if (tn_list_size(outputs) > 0)
        tn_backward_with(outputs, grads, NULL);
}

/* The pass runs the module again, which must not count a second time in its buffers. */
static void run_backward_keeping_buffers(const struct stage *stage, const struct microbatch *microbatch) {
    tn_no_grad();
    tn_list *buffers = tn_module_buffers(stage->module), *before = tn_list_clone(buffers);
    int64_t count = tn_error() ? 0 : tn_list_size(buffers), *versions = heap_zeroed((size_t)count, sizeof *versions);
    for (int64_t i = 0; versions && i < count; i++)
        versions[i] = tn_tensor_version(tn_list_get(buffers, i));
    run_backward(stage, microbatch);
    for (int64_t i = 0; versions && i < count; i++)
        if (tn_tensor_version(tn_list_get(buffers, i)) != versions[i])
            tn_copy_(tn_list_get(buffers, i), tn_list_get(before, i));
    free(versions);
}

static tn_list *take_gradients(tn_list *leaves) {
    tn_list *grads = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(leaves); i++) {
        tn_tensor *leaf = tn_list_get(leaves, i), *grad = leaf ? tn_grad(leaf) : NULL;
        tn_list_append(grads, grad);
        if (grad)
            tn_set_grad(leaf, NULL);
    }
    return grads;
}

tn_rpc_values *stage_backward(struct stage *stage, int64_t index) {
    const struct microbatch *microbatch = &stage->microbatches[index];
    if (!stage->gradients)
        return stage->next ? tn_ref(microbatch->returned) : TN_RPC_VALUES(microbatch->outputs);
    tn_scope scope = tn_scope_begin();
    tn_set_grad_table(stage->gradients);
    if (stage->checkpoint)
        run_backward_keeping_buffers(stage, microbatch);
    else
        run_backward(stage, microbatch);
    tn_tensor *loss =
        stage->loss ? tn_detach(tn_list_get(microbatch->outputs, 0)) : tn_rpc_get_tensor(microbatch->returned, 1);
    return tn_scope_end_with(scope, TN_RPC_VALUES(take_gradients(microbatch->inputs), loss));
}
