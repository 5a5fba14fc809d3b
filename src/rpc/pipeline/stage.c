/* A stage follows its schedule, whatever the order in which its messages come. It holds no thread while it waits: the
   thread that brings what was missing runs the passes that can then run. */
#include "rpc/pipeline/stage.h"

static void microbatch_clear(struct microbatch *microbatch) {
    tn_free(microbatch->inputs);
    tn_free(microbatch->outputs);
    tn_free(microbatch->returned);
    tn_free(microbatch->answer);
    *microbatch = (struct microbatch){0};
}

static void stage_destroy(void *data) {
    struct stage *stage = data;
    for (int64_t i = 0; i < stage->count; i++)
        microbatch_clear(&stage->microbatches[i]);
    tn_free(stage->module);
    tn_free(stage->loss);
    tn_free(stage->targets);
    tn_free(stage->next);
    tn_free(stage->gradients);
    pthread_mutex_destroy(&stage->lock);
    free(stage);
}

static const tn_object_type stage_type = {sizeof stage_type, "a stage of a pipeline", stage_destroy};

static struct stage *stage_of(void *handle) {
    return tn_object_data(handle, &stage_type, "pipeline");
}

/* ---- Failing ---- */

/* Takes the pending error, and answers with the stage's first one from now on. */
static void stage_fail(struct stage *stage) {
    tn_saved_error error;
    tn_error_take(&error);
    pthread_mutex_lock(&stage->lock);
    bool is_first = stage->failure.code == TN_OK;
    if (is_first)
        stage->failure = error;
    pthread_mutex_unlock(&stage->lock);
    for (int64_t i = 0; is_first && i < stage->count; i++) {
        pthread_mutex_lock(&stage->lock);
        tn_future *answer = stage->microbatches[i].answer;
        stage->microbatches[i].answer = NULL;
        pthread_mutex_unlock(&stage->lock);
        if (answer)
            tn_future_set_error(answer, error.code, error.message);
        tn_free(answer);
    }
}

/* ---- The schedule ---- */

enum action { WAIT, FORWARD, BACKWARD };

/* It needs the lock. */
static enum action next_action(const struct stage *stage) {
    if (stage->failure.code != TN_OK || stage->backwards == stage->count)
        return WAIT;
    if (stage->forwards < stage->count && stage->forwards - stage->backwards < stage->lead)
        return stage->microbatches[stage->forwards].inputs ? FORWARD : WAIT;
    return !stage->next || stage->microbatches[stage->backwards].returned ? BACKWARD : WAIT;
}

struct errand {
    void *stage; /* a handle */
    int64_t index;
};

static void errand_destroy(void *data) {
    tn_free(((struct errand *)data)->stage);
    free(data);
}

static tn_rpc_values *hear_answer(tn_future *done, void *data);

static void run_forward(void *handle, int64_t index) {
    struct stage *stage = stage_of(handle);
    stage_forward(stage, index);
    struct errand *errand = stage->next ? heap_alloc(sizeof *errand) : NULL;
    if (!errand)
        return;
    *errand = (struct errand){tn_keep(tn_ref(handle)), index};
    tn_rpc_values *args = TN_RPC_VALUES(stage->next, tn_int(index), stage->microbatches[index].outputs);
    tn_future *call = tn_rpc_async_with(tn_rref_rpc(stage->next), tn_rref_owner(stage->next), "tensor.pipeline.feed",
                                        args, &stage->call);
    tn_future_then(call, hear_answer, errand, errand_destroy);
}

static void run_backward(struct stage *stage, int64_t index) {
    tn_rpc_values *values = stage_backward(stage, index);
    if (tn_error())
        return;
    pthread_mutex_lock(&stage->lock);
    struct microbatch finished = stage->microbatches[index];
    stage->microbatches[index] = (struct microbatch){0};
    pthread_mutex_unlock(&stage->lock);
    if (finished.answer)
        tn_future_set_result(finished.answer, values);
    microbatch_clear(&finished);
}

/* Runs the passes that are ready, unless another thread is doing so. */
static void advance(void *handle) {
    struct stage *stage = stage_of(handle);
    pthread_mutex_lock(&stage->lock);
    for (enum action action; !stage->busy && (action = next_action(stage)) != WAIT;) {
        int64_t index = action == FORWARD ? stage->forwards++ : stage->backwards++;
        stage->busy = true;
        pthread_mutex_unlock(&stage->lock);
        tn_scope scope = tn_scope_begin();
        if (action == FORWARD)
            run_forward(handle, index);
        else
            run_backward(stage, index);
        if (tn_error())
            stage_fail(stage);
        tn_scope_end(scope);
        pthread_mutex_lock(&stage->lock);
        stage->busy = false;
    }
    pthread_mutex_unlock(&stage->lock);
}

static tn_rpc_values *hear_answer(tn_future *done, void *data) {
    const struct errand *errand = data;
    struct stage *stage = stage_of(errand->stage);
    tn_rpc_values *returned = tn_keep(tn_future_wait(done));
    if (!returned) {
        stage_fail(stage);
        return NULL;
    }
    pthread_mutex_lock(&stage->lock);
    stage->microbatches[errand->index].returned = returned;
    pthread_mutex_unlock(&stage->lock);
    advance(errand->stage);
    return NULL;
}

/* ---- The functions. All but the first take the stage's reference first. ---- */

static tn_rpc_values *open_stage(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    int64_t count = tn_rpc_get_int(args, OPEN_COUNT), lead = tn_rpc_get_int(args, OPEN_LEAD);
    if (count < 1 || count > TN_PIPELINE_MAX_MICROBATCHES || lead < 1 || tn_rpc_get_int(args, OPEN_ROWS) < count)
        tn_error_set(TN_ERROR_ARGUMENT, "pipeline: the schedule is malformed");
    struct stage *stage =
        tn_error() ? NULL : heap_zeroed(1, sizeof *stage + (size_t)count * sizeof *stage->microbatches);
    if (!stage)
        return NULL;
    pthread_mutex_init(&stage->lock, NULL);
    stage->count = count;
    stage->lead = lead;
    stage->rows = tn_rpc_get_int(args, OPEN_ROWS);
    stage->checkpoint = tn_rpc_get_int(args, OPEN_CHECKPOINT) != 0;
    stage->mean_loss = tn_rpc_get_int(args, OPEN_MEAN_LOSS) != 0;
    stage->call = tn_rpc_call_defaults();
    stage->call.timeout = tn_rpc_get_float(args, OPEN_TIMEOUT);
    stage->context = tn_get_mode_tag();
    stage->module = tn_keep(owned_module(rpc, args, OPEN_MODULE));
    if (tn_rpc_get_kind(args, OPEN_NEXT) != TN_RPC_NONE)
        stage->next = tn_keep(tn_rpc_get_rref(args, OPEN_NEXT));
    if (tn_rpc_get_int(args, OPEN_TRAINS))
        stage->gradients = tn_keep(tn_rpc_grad_table(rpc));
    if (stage->gradients && !stage->next) {
        stage->loss = tn_keep(owned_module(rpc, args, OPEN_LOSS));
        stage->targets = tn_keep(beside_module(stage->module, tn_rpc_get_list(args, OPEN_TARGETS)));
    }
    return TN_RPC_VALUES(tn_object_new(&stage_type, stage));
}

/* It takes a micro-batch's number and its inputs. The passes run under a call of their own, since no answer can leave
   before this function has returned its future. */
static tn_future *feed_stage(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    struct stage *stage = stage_of(owned_value(args, 0));
    int64_t index = tn_rpc_get_int(args, 1);
    tn_list *inputs = tn_rpc_get_list(args, 2);
    tn_future *answer = tn_future_new();
    if (!stage || tn_error())
        return NULL;
    pthread_mutex_lock(&stage->lock);
    tn_error_restore(&stage->failure);
    if (index < stage->forwards || index >= stage->count || stage->microbatches[index].inputs)
        tn_error_set(TN_ERROR_ARGUMENT, "pipeline: the stage does not expect micro-batch %lld", (long long)index);
    if (!tn_error()) {
        stage->microbatches[index].inputs = tn_keep(inputs);
        stage->microbatches[index].answer = tn_keep(tn_ref(answer));
    }
    bool can_run = !stage->busy && next_action(stage) == FORWARD && stage->forwards == index;
    pthread_mutex_unlock(&stage->lock);
    if (can_run)
        tn_rpc_async_with(rpc, tn_rpc_name(rpc), "tensor.pipeline.advance", TN_RPC_VALUES(tn_rpc_get(args, 0)),
                          &stage->call);
    return answer;
}

static tn_rpc_values *advance_stage(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc;
    (void)unused;
    void *handle = owned_value(args, 0);
    if (stage_of(handle))
        advance(handle);
    return NULL;
}

static tn_rpc_values *cancel_stage(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc;
    (void)unused;
    struct stage *stage = stage_of(owned_value(args, 0));
    if (stage) {
        tn_error_set(TN_ERROR_STATE, "pipeline: the batch has failed elsewhere");
        stage_fail(stage);
    }
    return NULL;
}

void pipeline_install(tn_rpc *rpc) {
    rpc_register_builtin(rpc, "tensor.pipeline.open", open_stage, NULL, NULL, NULL);
    rpc_register_builtin(rpc, "tensor.pipeline.feed", NULL, feed_stage, NULL, NULL);
    rpc_register_builtin(rpc, "tensor.pipeline.advance", advance_stage, NULL, NULL, NULL);
    rpc_register_builtin(rpc, "tensor.pipeline.cancel", cancel_stage, NULL, NULL, NULL);
}
