/* A small training run, and other work for the tests of hosts. */
#include "hosts/training.h"

#include <stdio.h>

tn_module *classifier_new(void) {
    tn_module *model = tn_nn_sequential();
    tn_module_append(model, tn_nn_unflatten(1, TN_DIMS(1, 4, 4)));
    tn_module_append(model, tn_nn_conv2d(1, 2, 3, 1, 0, false));
    tn_module_append(model, tn_nn_batch_norm2d(2));
    tn_module_append(model, tn_nn_relu());
    tn_module_append(model, tn_nn_flatten());
    tn_module_append(model, tn_nn_dropout(0.1));
    tn_module_append(model, tn_nn_linear(8, CLASSES, true));
    return model;
}

tn_tensor *random_inputs(int64_t rows) {
    return tn_randn(TN_DIMS(rows, FEATURES), TN_FLOAT32, tn_cpu());
}

tn_training_state training_new(int workers) {
    tn_training_state run = tn_training_state_defaults();
    run.model = classifier_new();
    tn_adamw_options adamw = tn_adamw_defaults();
    adamw.lr = 0.02;
    run.optimizer = tn_adamw(tn_module_parameters(run.model), &adamw);
    run.scheduler = tn_step_lr(run.optimizer, 1000, 0.99);

    tn_tensor *inputs = random_inputs((int64_t)BATCH_SIZE * STEPS_IN_EPOCH);
    tn_tensor *labels = tn_argmax(tn_narrow(inputs, 1, 5, 2), 1, false);
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = BATCH_SIZE;
    options.shuffle = true;
    options.num_workers = workers;
    run.loader = tn_loader_new(tn_tensor_dataset(TN_LIST(inputs, labels)), &options);
    return run;
}

double train(tn_training_state *run, int steps) {
    double last = NAN;
    for (int i = 0; i < steps && !tn_error(); i++, run->step++) {
        tn_scope scope = tn_scope_begin();
        tn_list *batch = tn_loader_next(run->loader);
        batch = batch ? batch : tn_loader_next(run->loader);
        tn_tensor *scores = tn_forward(run->model, tn_list_get(batch, 0));
        tn_tensor *loss = tn_cross_entropy(scores, tn_list_get(batch, 1), TN_REDUCE_MEAN);
        tn_optimizer_zero_grad(run->optimizer);
        tn_backward(loss);
        tn_optimizer_step(run->optimizer);
        tn_scheduler_step(run->scheduler);
        last = tn_item(loss);
        tn_scope_end(scope);
    }
    return last;
}

static tn_tensor *joined(tn_list *tensors) {
    tn_list *parts = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        tn_list_append(parts, tn_to_dtype(tn_reshape(tn_list_get(tensors, i), TN_DIMS(-1)), TN_FLOAT32));
    return tn_cat(parts, 0);
}

tn_tensor *weights_of(tn_module *model) {
    return joined(tn_module_state_dict(model));
}

static tn_list *run_model(tn_list *inputs, void *model) {
    return TN_LIST(tn_forward(model, tn_list_get(inputs, 0)));
}

static bool package_keeps(tn_module *model, const char *path) {
    tn_module *copy = tn_module_clone(model);
    tn_module_eval(copy);
    tn_list *inputs = TN_LIST(random_inputs(2));
    tn_program_save(tn_program_capture(run_model, inputs, copy, NULL), path, NULL);
    tn_list *outputs = tn_program_run(tn_program_load(path), inputs);
    return tn_allclose(tn_list_get(outputs, 0), tn_list_get(run_model(inputs, copy), 0));
}

const char *save_and_load(tn_training_state *run, const char *stem) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *weights = weights_of(run->model);
    char path[100];
    snprintf(path, sizeof path, "%s.npz", stem);
    tn_save_npz(tn_module_state_dict(run->model), path);
    bool same = tn_equal(joined(tn_load(path)), weights);
    snprintf(path, sizeof path, "%s.zip", stem);
    same &= package_keeps(run->model, path);
    snprintf(path, sizeof path, "%s.safetensors", stem);
    tn_save_training_state(run, path);
    train(run, 1);
    tn_load_training_state(run, path);
    same &= tn_equal(weights_of(run->model), weights);
    tn_scope_end(scope);
    return same ? NULL : "what was loaded is not what was saved";
}

static bool near(tn_tensor *actual, tn_tensor *expected) {
    return tn_item(tn_max(tn_abs(tn_sub(actual, expected)))) < 1e-9;
}

const char *use_kernels(int variant) {
    tn_scope scope = tn_scope_begin();
    /* More lengths than there are cached plans. */
    int64_t length = 2 + variant % 90, order = 18 + variant % 5;
    tn_tensor *signal = tn_rand(TN_DIMS(length), TN_FLOAT64, tn_cpu());
    bool right = near(tn_fft_irfft(tn_fft_rfft(signal), length), signal);
    tn_tensor *noise = tn_rand(TN_DIMS(order, order), TN_FLOAT64, tn_cpu());
    tn_tensor *matrix = tn_add(noise, tn_diag(tn_full(TN_DIMS(order), tn_int(order), TN_FLOAT64, tn_cpu()), 0));
    right &= near(tn_matmul(matrix, tn_linalg_solve(matrix, noise)), noise);
    right &= near(tn_rename(tn_neg(tn_rename(signal, "time")), NULL), tn_neg(signal));
    tn_scope_end(scope);
    return right ? NULL : "a kernel gave a wrong result";
}
