/* The training step that the tests of training and of graphs share. */
#include "cuda/trainer.h"

/* The second convolution goes to cuDNN, and the linear layer to cuBLASLt. */
enum { BATCH = 8, SIDE = 8, PIXELS = SIDE * SIDE / 4, FEATURES = CUBLAS_DEPTH / PIXELS, CLASSES = 4, PERIOD = 40 };

struct trainer trainer_new(tn_device device, tn_dtype dtype, tn_memory_format format) {
    tn_seed(7);
    struct trainer trainer = {.model = tn_nn_sequential()};
    tn_module_append(trainer.model, tn_nn_conv2d(1, CUDNN_CHANNELS, 3, 1, 1, true));
    tn_module_append(trainer.model, tn_nn_relu());
    tn_module_append(trainer.model, tn_nn_max_pool2d(2));
    tn_module_append(trainer.model, tn_nn_conv2d(CUDNN_CHANNELS, FEATURES, 1, 1, 0, true));
    tn_module_append(trainer.model, tn_nn_gelu());
    tn_module_append(trainer.model, tn_nn_flatten());
    tn_module_append(trainer.model, tn_nn_dropout(0.25));
    tn_module_append(trainer.model, tn_nn_linear(FEATURES * PIXELS, CLASSES, true));
    tn_module_to_dtype(trainer.model, dtype);
    tn_module_to_memory_format(trainer.model, format);
    tn_module_to_device(trainer.model, device);

    /* With the usual eps, a gradient that is only rounding error would take a full step of its own on each device. */
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = 0.005;
    options.eps = 1e-3;
    trainer.optimizer = tn_adamw(tn_module_parameters(trainer.model), &options);
    trainer.scheduler = tn_cosine_annealing_lr(trainer.optimizer, PERIOD, 0);
    trainer.images = tn_empty(TN_DIMS(BATCH, 1, SIDE, SIDE), dtype, device);
    trainer.labels = tn_empty(TN_DIMS(BATCH), TN_INT64, device);
    EXPECT(!tn_error());
    return trainer;
}

/* An image is noise, with a bright band of rows whose place is the label. */
void trainer_load(const struct trainer *trainer, int step) {
    tn_scope scope = tn_scope_begin();
    tn_generator *generator = tn_generator_new((uint64_t)step);
    tn_tensor *labels = tn_empty(TN_DIMS(BATCH, 1, 1, 1), TN_INT64, tn_cpu());
    tn_tensor *noise = tn_empty(tn_shape(trainer->images), TN_FLOAT32, tn_cpu());
    tn_random_(labels, 0, CLASSES, generator);
    tn_normal_(noise, 0, 0.5, generator);
    tn_tensor *rows = tn_unsqueeze(tn_arange(0, SIDE, 1, TN_INT64, tn_cpu()), 1);
    tn_copy_(trainer->images, tn_add(noise, tn_eq(tn_floor_divide(rows, tn_int(SIDE / CLASSES)), labels)));
    tn_copy_(trainer->labels, tn_squeeze(labels));
    tn_scope_end(scope);
}

tn_tensor *trainer_step(const struct trainer *trainer) {
    tn_scope scope = tn_scope_begin();
    tn_optimizer_zero_grad(trainer->optimizer);
    tn_tensor *loss = tn_cross_entropy(tn_forward(trainer->model, trainer->images), trainer->labels, TN_REDUCE_MEAN);
    tn_backward(loss);
    tn_optimizer_step(trainer->optimizer);
    return tn_scope_end_with(scope, tn_detach(loss));
}

void expect_same_weights(const struct trainer *actual, const struct trainer *expected, double tolerance) {
    tn_list *weights = tn_module_parameters(actual->model), *expected_weights = tn_module_parameters(expected->model);
    EXPECT(tn_list_size(weights) == 6);
    for (int64_t i = 0; i < tn_list_size(weights); i++)
        EXPECT_NO_PROBLEM(compare_with_cpu(tn_list_get(weights, i), tn_list_get(expected_weights, i), tolerance));
}
