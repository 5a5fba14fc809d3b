/* The workloads, written as a user would write them. All are float32. */
#include "workloads.h"

/* ---- The cost of a recorded op ---- */

static void chain_step(const struct job *job) {
    tn_tensor *w = job->input, *x = w;
    for (int i = 0; i < 500; i++)
        x = tn_tanh(tn_add(x, w));
    tn_autograd_grad(TN_LIST(tn_sum(x)), TN_LIST(w), NULL, NULL);
}

static struct job chain(tn_device device) {
    tn_tensor *w = tn_rand(TN_DIMS(8), TN_FLOAT32, device);
    tn_requires_grad_(w, true);
    return (struct job){.step = chain_step, .input = w};
}

/* ---- Training ---- */

static void training_step(const struct job *job) {
    tn_optimizer_zero_grad(job->optimizer);
    tn_backward(tn_cross_entropy(tn_forward(job->model, job->input), job->other, TN_REDUCE_MEAN));
    tn_optimizer_step(job->optimizer);
}

static struct job training(tn_module *model, tn_dims input_shape, int64_t classes, tn_device device) {
    struct job job = {.step = training_step, .model = model};
    job.input = tn_randn(input_shape, TN_FLOAT32, device);
    job.other = tn_randint(0, classes, TN_DIMS(input_shape.at[0]), TN_INT64, device);
    tn_module_to_device(model, device);
    if (input_shape.count == 4) {
        tn_module_to_memory_format(model, TN_CHANNELS_LAST);
        job.input = tn_contiguous_with(job.input, TN_CHANNELS_LAST);
    }
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = 1e-4;
    job.optimizer = tn_adamw(tn_module_parameters(model), &options);
    return job;
}

/* Linear layers from each width to the next, with ReLU between them. */
static void append_perceptron(tn_module *model, tn_dims widths) {
    for (int64_t i = 1; i < widths.count; i++) {
        if (i > 1)
            tn_module_append(model, tn_nn_relu());
        tn_module_append(model, tn_nn_linear(widths.at[i - 1], widths.at[i], true));
    }
}

static struct job perceptron(int64_t batch, tn_dims widths, tn_device device) {
    tn_module *model = tn_nn_sequential();
    append_perceptron(model, widths);
    return training(model, TN_DIMS(batch, widths.at[0]), widths.at[widths.count - 1], device);
}

static struct job mlp_tiny(tn_device device) {
    return perceptron(32, TN_DIMS(16, 64, 64, 4), device);
}

static struct job mlp(tn_device device) {
    return perceptron(128, TN_DIMS(784, 256, 128, 10), device);
}

static struct job cnn(tn_device device) {
    const int64_t channels[] = {1, 32, 64};
    tn_module *model = tn_nn_sequential();
    for (int i = 0; i < 2; i++) {
        tn_module_append(model, tn_nn_conv2d(channels[i], channels[i + 1], 3, 1, 1, true));
        tn_module_append(model, tn_nn_relu());
        tn_module_append(model, tn_nn_max_pool2d(2));
    }
    tn_module_append(model, tn_nn_flatten());
    append_perceptron(model, TN_DIMS(3136, 128, 10));
    return training(model, TN_DIMS(128, 1, 28, 28), 10, device);
}

/* ---- Single ops on large matrices ---- */

static struct job operation(void (*step)(const struct job *), int operands, int64_t side, tn_device device) {
    struct job job = {.step = step, .input = tn_randn(TN_DIMS(side, side), TN_FLOAT32, device)};
    if (operands == 2)
        job.other = tn_randn_like(job.input);
    return job;
}

static void matmul_step(const struct job *job) {
    tn_matmul(job->input, job->other);
}

static struct job matmul(tn_device device) {
    return operation(matmul_step, 2, 2048, device);
}

static void add_step(const struct job *job) {
    tn_add(job->input, job->other);
}

static struct job add(tn_device device) {
    return operation(add_step, 2, 4096, device);
}

static void gelu_step(const struct job *job) {
    tn_gelu(job->input);
}

static struct job gelu(tn_device device) {
    return operation(gelu_step, 1, 4096, device);
}

static void softmax_step(const struct job *job) {
    tn_softmax(job->input, 1);
}

static struct job softmax(tn_device device) {
    return operation(softmax_step, 1, 4096, device);
}

static void sum_dim0_step(const struct job *job) {
    tn_sum_dim(job->input, TN_DIMS(0), false);
}

static struct job sum_dim0(tn_device device) {
    return operation(sum_dim0_step, 1, 4096, device);
}

static void transpose_step(const struct job *job) {
    tn_contiguous(tn_t(job->input));
}

static struct job transpose(tn_device device) {
    return operation(transpose_step, 1, 4096, device);
}

const struct workload workloads[] = {
    {"chain", "1,000 recorded ops on 8 elements, and their gradient", chain},
    {"mlp_tiny", "AdamW step of a 16-64-64-4 perceptron, batch 32", mlp_tiny},
    {"mlp", "AdamW step of a 784-256-128-10 perceptron, batch 128", mlp},
    {"cnn", "AdamW step of a two-layer CNN on 28 x 28 images, batch 128", cnn},
    {"matmul", "product of two 2048 x 2048 matrices", matmul},
    {"add", "sum of two 4096 x 4096 matrices", add},
    {"gelu", "GELU of a 4096 x 4096 matrix", gelu},
    {"softmax", "softmax of each row of a 4096 x 4096 matrix", softmax},
    {"sum_dim0", "sum of each column of a 4096 x 4096 matrix", sum_dim0},
    {"transpose", "transposed copy of a 4096 x 4096 matrix", transpose},
};
const int workload_count = sizeof workloads / sizeof workloads[0];
