/* See trainer.h. */
#include "faults/trainer.h"

#include <string.h>

tn_training_state training;

static tn_list *batch, *parameters, *saved_buffers;
static uint64_t saved_seed, saved_offset;

/* ---- Models ---- */

tn_tensor *random_floats(tn_dims shape) {
    return tn_randn(shape, TN_FLOAT32, tn_cpu());
}

static tn_module *around(const char *type, tn_forward_function forward, tn_module *layer) {
    tn_module *module = tn_module_new(type, forward, NULL, NULL);
    tn_module_add_module(module, "layer", layer);
    return module;
}

static tn_tensor *attend(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    tn_nn_mask_options masks = tn_nn_mask_defaults();
    masks.is_causal = true;
    return tn_nn_multihead_attention_forward(tn_module_child(self, 0), input, input, input, &masks);
}

tn_module *self_attention(void) {
    tn_nn_multihead_attention_options options = tn_nn_multihead_attention_defaults();
    options.batch_first = true;
    return around("SelfAttention", attend, tn_nn_multihead_attention(4, 2, &options));
}

static tn_tensor *recur(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    tn_tensor *output = NULL;
    tn_nn_lstm_forward(tn_module_child(self, 0), input, NULL, NULL, &output, NULL, NULL);
    return tn_select(output, 1, -1);
}

tn_module *last_of_lstm(void) {
    tn_nn_rnn_options options = tn_nn_rnn_defaults();
    options.batch_first = true;
    return around("LastOfLSTM", recur, tn_nn_lstm(4, 4, &options));
}

tn_module *small_cnn(void) {
    return TN_SEQUENTIAL(tn_nn_conv2d(1, 2, 3, 1, 1, true), tn_nn_batch_norm2d(2), tn_nn_relu(), tn_nn_max_pool2d(2),
                         tn_nn_flatten(), tn_nn_dropout(0.25), tn_nn_linear(8, CLASSES, true));
}

/* ---- The run ---- */

static void save_forward_state(void) {
    saved_buffers = tn_list_clone(tn_module_buffers(training.model));
    tn_generator_get_state(NULL, &saved_seed, &saved_offset);
}

void restore_forward_state(void) {
    tn_load_state_dict_options options = tn_load_state_dict_defaults();
    options.strict = false;
    tn_module_load_state_dict_with(training.model, saved_buffers, &options, NULL, NULL, NULL);
    tn_generator_set_state(NULL, saved_seed, saved_offset);
}

void training_begin(tn_module *model, tn_tensor *inputs) {
    training = tn_training_state_defaults();
    training.model = model;
    parameters = tn_module_parameters(model);
    training.optimizer = tn_adamw(parameters, NULL);
    training.scaler = tn_grad_scaler(tn_cpu(), NULL);
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = BATCH;
    options.shuffle = true;
    tn_tensor *labels = tn_randint(0, CLASSES, TN_DIMS(SAMPLES), TN_INT64, tn_cpu());
    training.loader = tn_loader_new(tn_tensor_dataset(TN_LIST(inputs, labels)), &options);
    save_forward_state();
}

void training_begin_small(void) {
    training_begin(TN_SEQUENTIAL(tn_nn_linear(3, CLASSES, false), tn_nn_batch_norm1d(CLASSES)),
                   random_floats(TN_DIMS(SAMPLES, 3)));
    training.scheduler = tn_one_cycle_lr(training.optimizer, 0.1, 10, NULL);
    training.average = tn_ema_model(training.model, 0.75, NULL);
}

bool take_batch(void) {
    batch = tn_loader_next(training.loader);
    return batch != NULL;
}

bool find_gradients(void) {
    tn_scope scope = tn_scope_begin();
    tn_optimizer_zero_grad(training.optimizer);
    tn_tensor *logits = tn_forward(training.model, tn_list_get(batch, 0));
    tn_tensor *loss = tn_cross_entropy(logits, tn_list_get(batch, 1), TN_REDUCE_MEAN);
    tn_status status = tn_backward(tn_scaler_scale(training.scaler, loss));
    tn_scope_end(scope);
    return status == TN_OK;
}

bool unscale_gradients(void) {
    return tn_scaler_unscale_(training.scaler, training.optimizer) == TN_OK;
}

bool clip_gradients(void) {
    return tn_clip_grad_norm_(parameters, 0.001) != NULL;
}

bool step_optimizer(void) {
    return tn_scaler_step(training.scaler, training.optimizer) == TN_OK;
}

bool update_scale(void) {
    return tn_scaler_update(training.scaler) == TN_OK;
}

bool step_scheduler(void) {
    return tn_scheduler_step(training.scheduler) == TN_OK;
}

bool update_average(void) {
    return tn_average_update_parameters(training.average, training.model) == TN_OK;
}

void take_step(void) {
    take_batch();
    find_gradients();
    unscale_gradients();
    clip_gradients();
    step_optimizer();
    update_scale();
    step_scheduler();
    update_average();
    training.step++;
    save_forward_state();
}

/* ---- Noting ---- */

/* By its count of steps, or without one by its values. */
static bool is_blank(tn_list *entries, const char *name) {
    if (strncmp(name, "state.", strlen("state.")) != 0)
        return false;
    char count_name[64];
    snprintf(count_name, sizeof count_name, "%.*s.step", (int)(strrchr(name, '.') - name), name);
    if (tn_list_index(entries, count_name) >= 0)
        return tn_item(tn_list_find(entries, count_name)) == 0;
    return !tn_is_nonzero(tn_any(tn_list_find(entries, name)));
}

void note_optimizer(tn_optimizer *optimizer) {
    tn_list *entries = tn_optimizer_state_dict(optimizer);
    for (int64_t i = 0; i < tn_list_size(entries); i++) {
        const char *name = tn_list_name(entries, i);
        if (!is_blank(entries, name)) {
            note_text(name);
            note_tensor(tn_list_get(entries, i));
        }
    }
}

void note_training(void) {
    note_bytes(&training.step, sizeof training.step);
    note_list(parameters);
    note_optimizer(training.optimizer);
    note_list(tn_scaler_state_dict(training.scaler));
    note_list(tn_loader_state_dict(training.loader));
    if (training.scheduler)
        note_list(tn_scheduler_state_dict(training.scheduler));
    if (training.average)
        note_list(tn_average_state_dict(training.average));
    if (training.extra)
        note_list(training.extra);
}

void note_forward_state(void) {
    uint64_t random[2];
    tn_generator_get_state(NULL, &random[0], &random[1]);
    note_bytes(random, sizeof random);
    note_list(tn_module_buffers(training.model));
}

void note_gradients(tn_list *list) {
    for (int64_t i = 0; i < tn_list_size(list); i++)
        note_tensor(tn_grad(tn_list_get(list, i)));
}
