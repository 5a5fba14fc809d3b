/* The workloads, written as a user would write them. */
#include "workloads.h"
#include "models.h"
#include "science.h"

enum { SIDE = 4096, PRODUCT_SIDE = 2048 };

void take_step(const struct job *job) {
    tn_scope scope = tn_scope_begin();
    job->step(job);
    tn_scope_end(scope);
}

double bytes_of(tn_tensor *tensor) {
    return (double)tn_numel(tensor) * (double)tn_dtype_size(tn_tensor_dtype(tensor));
}

/* ---- The cost of a recorded op ---- */

static void chain_step(const struct job *job) {
    tn_tensor *w = job->input, *x = w;
    for (int i = 0; i < 500; i++)
        x = tn_tanh(tn_add(x, w));
    tn_autograd_grad(TN_LIST(tn_sum(x)), TN_LIST(w), NULL, NULL);
}

static struct job chain(struct variant variant) {
    tn_tensor *w = tn_rand(TN_DIMS(variant.batch), variant.dtype, variant.device);
    tn_requires_grad_(w, true);
    return (struct job){.step = chain_step, .input = w};
}

/* ---- Training ---- */

static bool is_mixed(struct variant variant) {
    return tn_dtype_size(variant.dtype) == 2;
}

static void training_step(const struct job *job) {
    tn_optimizer_zero_grad(job->optimizer);
    tn_scope forward = tn_scope_begin();
    if (is_mixed(job->variant))
        tn_autocast(job->variant.device.type, job->variant.dtype);
    tn_tensor *loss = tn_cross_entropy(tn_forward(job->model, job->input), job->other, TN_REDUCE_MEAN);
    tn_backward(tn_scope_end_with(forward, loss));
    tn_optimizer_step(job->optimizer);
}

struct job training(tn_module *model, tn_tensor *input, int64_t classes, struct variant variant) {
    bool tokens = tn_tensor_dtype(input) == TN_INT64;
    tn_dtype dtype = is_mixed(variant) ? TN_FLOAT32 : variant.dtype;
    tn_memory_format format = tn_dim(input) == 4 ? TN_CHANNELS_LAST : TN_PRESERVE_FORMAT;
    struct job job = {.step = training_step, .variant = variant, .model = model};
    job.input = tn_to(input, variant.device, tokens ? TN_INT64 : dtype, false, format);
    job.other = tn_randint(0, classes, TN_DIMS(tokens ? tn_numel(input) : tn_size(input, 0)), TN_INT64, variant.device);
    tn_module_to(model, variant.device, dtype, format);
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = 1e-4;
    job.optimizer = tn_adamw(tn_module_parameters(model), &options);
    return job;
}

static tn_tensor *samples(struct variant variant, tn_dims shape) {
    return tn_randn(shape, TN_FLOAT32, variant.device);
}

static struct job mlp_tiny(struct variant variant) {
    return training(perceptron(TN_DIMS(16, 64, 64, 4)), samples(variant, TN_DIMS(variant.batch, 16)), 4, variant);
}

static struct job mlp(struct variant variant) {
    return training(perceptron(TN_DIMS(784, 256, 128, 10)), samples(variant, TN_DIMS(variant.batch, 784)), 10, variant);
}

static struct job cnn(struct variant variant) {
    return training(small_cnn(), samples(variant, TN_DIMS(variant.batch, 1, 28, 28)), 10, variant);
}

static struct job lstm(struct variant variant) {
    return training(lstm_classifier(), samples(variant, TN_DIMS(variant.batch, 64, 128)), 10, variant);
}

static struct job resnet(struct variant variant) {
    return training(resnet18(64, 1000), samples(variant, TN_DIMS(variant.batch, 3, 224, 224)), 1000, variant);
}

static struct job language_model(struct gpt_shape shape, int64_t length, struct variant variant) {
    tn_tensor *tokens = tn_randint(0, shape.vocabulary, TN_DIMS(variant.batch, length), TN_INT64, variant.device);
    return training(gpt(shape), tokens, shape.vocabulary, variant);
}

static struct job gpt_small(struct variant variant) {
    return language_model((struct gpt_shape){256, 256, 128, 4, 4}, 256, variant);
}

static struct job gpt2(struct variant variant) {
    return language_model(gpt2_shape, 64, variant);
}

static struct job gpt2_long(struct variant variant) {
    return language_model(gpt2_shape, gpt2_shape.context, variant);
}

/* ---- Decoding ---- */

static void decoding_step(const struct job *job) {
    tn_no_grad();
    tn_argmax(gpt_decode(job->model, job->input, job->other, 64), 1, false);
}

static struct job gpt2_decode(struct variant variant) {
    struct gpt_shape shape = gpt2_shape;
    struct job job = {.step = decoding_step, .model = gpt(shape)};
    tn_module_to(job.model, variant.device, variant.dtype, TN_PRESERVE_FORMAT);
    tn_module_eval(job.model);
    job.input = tn_randint(0, shape.vocabulary, TN_DIMS(variant.batch, 1), TN_INT64, variant.device);
    job.other = tn_randn(TN_DIMS(shape.layers, 2, variant.batch, shape.heads, 128, shape.width / shape.heads),
                         variant.dtype, variant.device);
    job.bytes = (double)tn_module_parameter_count(job.model, false) * (double)tn_dtype_size(variant.dtype);
    return job;
}

/* ---- Single ops on large matrices ---- */

/* `passes` is how many matrices of the input's size the op reads and writes. */
static struct job operation(void (*step)(const struct job *), int passes, int64_t columns, struct variant variant) {
    tn_tensor *input = tn_randn(TN_DIMS(variant.batch, columns), variant.dtype, variant.device);
    return (struct job){.step = step, .input = input, .bytes = passes * bytes_of(input)};
}

static void matmul_step(const struct job *job) {
    tn_matmul(job->input, job->other);
}

static struct job matmul(struct variant variant) {
    struct job job = operation(matmul_step, 0, PRODUCT_SIDE, variant);
    job.other = tn_randn(TN_DIMS(PRODUCT_SIDE, PRODUCT_SIDE), variant.dtype, variant.device);
    return job;
}

static void add_step(const struct job *job) {
    tn_add(job->input, job->other);
}

static struct job add(struct variant variant) {
    struct job job = operation(add_step, 3, SIDE, variant);
    job.other = tn_randn_like(job.input);
    return job;
}

static void gelu_step(const struct job *job) {
    tn_gelu(job->input);
}

static struct job gelu(struct variant variant) {
    return operation(gelu_step, 2, SIDE, variant);
}

static void softmax_step(const struct job *job) {
    tn_softmax(job->input, 1);
}

static struct job softmax(struct variant variant) {
    return operation(softmax_step, 2, SIDE, variant);
}

static void layer_norm_step(const struct job *job) {
    tn_layer_norm(job->input, TN_DIMS(SIDE), tn_select(job->other, 0, 0), tn_select(job->other, 0, 1));
}

static struct job layer_norm(struct variant variant) {
    struct job job = operation(layer_norm_step, 2, SIDE, variant);
    job.other = tn_randn(TN_DIMS(2, SIDE), variant.dtype, variant.device);
    return job;
}

static void sum_dim0_step(const struct job *job) {
    tn_sum_dim(job->input, TN_DIMS(0), false);
}

static struct job sum_dim0(struct variant variant) {
    return operation(sum_dim0_step, 1, SIDE, variant);
}

static void transpose_step(const struct job *job) {
    tn_contiguous(tn_t(job->input));
}

static struct job transpose(struct variant variant) {
    return operation(transpose_step, 2, SIDE, variant);
}

const struct workload workloads[WORKLOAD_COUNT] = {
    {"chain", "1,000 recorded ops on a small vector, and their gradient", chain, 8, false},
    {"mlp_tiny", "AdamW step of a 16-64-64-4 perceptron", mlp_tiny, 32, false},
    {"mlp", "AdamW step of a 784-256-128-10 perceptron", mlp, 128, false},
    {"cnn", "AdamW step of a two-layer CNN on 28 x 28 images", cnn, 128, false},
    {"lstm", "AdamW step of a two-layer LSTM of 256 units, over 64 steps", lstm, 32, false},
    {"gpt_small", "AdamW step of a four-layer GPT of width 128, over 256 tokens", gpt_small, 16, false},
    {"resnet18", "AdamW step of ResNet-18 on 224 x 224 images", resnet, 8, false},
    {"gpt2", "AdamW step of GPT-2 (124M) over 64 tokens", gpt2, 4, false},
    {"gpt2_decode", "one token from GPT-2 (124M), with 64 in its cache", gpt2_decode, 1, false},
    {"matmul", "product with a 2048 x 2048 matrix", matmul, PRODUCT_SIDE, false},
    {"add", "sum of two matrices of 4096 columns", add, SIDE, false},
    {"gelu", "GELU of a matrix of 4096 columns", gelu, SIDE, false},
    {"softmax", "softmax of rows of 4096", softmax, SIDE, false},
    {"layer_norm", "layer norm of rows of 4096", layer_norm, SIDE, false},
    {"sum_dim0", "sum of each of 4096 columns", sum_dim0, SIDE, false},
    {"transpose", "transposed copy of a matrix of 4096 columns", transpose, SIDE, false},
    {"ten_ops", "ten pointwise ops on matrices of 4096 columns, captured and replayed", ten_ops, SIDE, false},
    {"ten_ops_eager", "the same, one op after another", ten_ops_eager, SIDE, false},
    {"chol", "Cholesky factor of one 1024 x 1024 matrix", chol, 1024, false},
    {"chol_batch", "Cholesky factor of 8 x 8 matrices", chol_batch, 10000, false},
    {"lu", "LU factors of one 1024 x 1024 matrix", lu, 1024, false},
    {"lu_batch", "LU factors of 8 x 8 matrices", lu_batch, 10000, false},
    {"solve", "A X = B for two 1024 x 1024 matrices", solve, 1024, false},
    {"solve_batch", "A X = B for 8 x 8 matrices", solve_batch, 10000, false},
    {"inv", "inverse of one 1024 x 1024 matrix", inv, 1024, false},
    {"inv_batch", "inverse of 8 x 8 matrices", inv_batch, 10000, false},
    {"fft_short", "Fourier transforms of 1,024 complex points", fft_short, 1024, false},
    {"fft_prime", "Fourier transforms of 65,537 complex points", fft_prime, 16, false},
    {"fft_long", "Fourier transforms of 2^20 complex points", fft_long, 4, false},
    {"qr", "QR of one 1024 x 1024 matrix", qr, 1024, false},
    {"qr_batch", "QR of 8 x 8 matrices", qr_batch, 10000, false},
    {"svd", "SVD of one 1024 x 1024 matrix", svd, 1024, false},
    {"svd_batch", "SVD of 8 x 8 matrices", svd_batch, 10000, false},
    {"eigh", "symmetric eigenvectors of one 1024 x 1024 matrix", eigh, 1024, false},
    {"eigh_batch", "symmetric eigenvectors of 8 x 8 matrices", eigh_batch, 10000, false},
    {"eig", "general eigenvectors of one 1024 x 1024 matrix", eig, 1024, false},
    {"eig_batch", "general eigenvectors of 8 x 8 matrices", eig_batch, 10000, false},
    {"per_sample", "per-sample gradients of a 16-64-64-4 perceptron, by vmap", per_sample, 128, false},
    {"per_sample_loop", "the same by a loop", per_sample_loop, 128, false},
    {"gpt2_gpu", "AdamW step of GPT-2 (124M) over 1,024 tokens, in bfloat16", gpt2_long, 32, true},
    {"resnet18_gpu", "AdamW step of ResNet-18 on 224 x 224 images, in bfloat16", resnet, 256, true},
};
