/* A variational autoencoder, which learns to draw pictures like those of Fashion-MNIST. */
#include "cli.h"
#include "fashion.h"

#include <unistd.h>

enum { PIXELS = FASHION_SIDE * FASHION_SIDE, BATCH = 128, SYNTHETIC_IMAGES = 512, SAMPLES = 64 };

struct settings {
    const char *folder, *checkpoint, *samples;
    int64_t epochs, hidden, latent, seed;
    bool synthetic;
    tn_device device;
};

#define AT(member) offsetof(struct settings, member)
static const struct cli_program program = {
    .usage = "usage: vae [OPTION...]\n",
    .options = {
        {"data", 0, CLI_TEXT, AT(folder), FASHION_FOLDER, 0, 0, "the data set's folder"},
        {"synthetic", 0, CLI_FLAG, AT(synthetic), NULL, 0, 0, "learn from made-up pictures of bars instead"},
        {"epochs", 0, CLI_WHOLE, AT(epochs), "10", 1, 1e6, "passes over the images, with those of a checkpoint"},
        {"hidden", 0, CLI_WHOLE, AT(hidden), "256", 1, 1e4, "the width of the hidden layers"},
        {"latent", 0, CLI_WHOLE, AT(latent), "16", 1, 1e4, "the numbers in a picture's code"},
        {"checkpoint", 0, CLI_TEXT, AT(checkpoint), NULL, 0, 0, "a file to save each epoch to, and to resume from"},
        {"samples", 0, CLI_TEXT, AT(samples), NULL, 0, 0, "an .npy file for new pictures"},
        {"seed", 0, CLI_WHOLE, AT(seed), "0", 0, CLI_MANY, "for all random numbers"},
        {"device", 0, CLI_DEVICE, AT(device), NULL, 0, 0, "cpu, cuda or cuda:N (a GPU if there is one)"}}};

/* ---- The model ---- */

/* Maps [images] to the two parts of the negative evidence lower bound, in nats for each image. */
static tn_list *vae_forward(tn_module *self, tn_list *inputs, void *unused) {
    (void)unused;
    tn_tensor *images = tn_list_get(inputs, 0);
    tn_list *halves = tn_chunk(tn_forward(tn_module_get_submodule(self, "encoder"), images), 2, 1);
    tn_distribution *posterior = tn_normal_distribution(tn_list_get(halves, 0), tn_softplus(tn_list_get(halves, 1)));
    tn_distribution *prior = tn_normal_distribution(tn_float(0), tn_float(1));
    tn_tensor *codes = tn_distribution_rsample(posterior, TN_NO_DIMS, NULL);
    tn_tensor *logits = tn_forward(tn_module_get_submodule(self, "decoder"), codes);

    /* A Bernoulli distribution would refuse grey pixels, which this loss takes. */
    tn_tensor *reconstruction = tn_binary_cross_entropy_with_logits(logits, images, TN_REDUCE_NONE);
    return TN_LIST(tn_sum_dim(reconstruction, TN_DIMS(1, 2, 3), false),
                   tn_sum_dim(tn_kl_divergence(posterior, prior), TN_DIMS(1), false));
}

static tn_module *new_vae(int64_t hidden, int64_t latent) {
    tn_module *self = tn_module_new_with_lists("VAE", vae_forward, NULL, NULL);
    tn_module *encoder = TN_SEQUENTIAL(tn_nn_flatten(), tn_nn_linear(PIXELS, hidden, true), tn_nn_relu());
    tn_module_append(encoder, tn_nn_linear(hidden, 2 * latent, true));
    tn_module *decoder = TN_SEQUENTIAL(tn_nn_linear(latent, hidden, true), tn_nn_relu());
    tn_module_append(decoder, tn_nn_linear(hidden, PIXELS, true));
    tn_module_append(decoder, tn_nn_unflatten(1, TN_DIMS(1, FASHION_SIDE, FASHION_SIDE)));
    tn_module_add_module(self, "encoder", encoder);
    tn_module_add_module(self, "decoder", decoder);
    return self;
}

/* ---- The data: uint8 of [count, 1, 28, 28] ---- */

/* Each picture is black but for one of four upright bars. */
static tn_tensor *draw_bars(void) {
    tn_tensor *bar = tn_randint(0, 4, TN_DIMS(SYNTHETIC_IMAGES, 1, 1, 1), TN_INT64, tn_cpu());
    tn_tensor *column = tn_floor_divide(tn_arange(0, FASHION_SIDE, 1, TN_INT64, tn_cpu()), tn_int(FASHION_SIDE / 4));
    tn_tensor *row = tn_mul(tn_to_dtype(tn_eq(column, bar), TN_UINT8), tn_int(255));
    return tn_expand(row, TN_DIMS(SYNTHETIC_IMAGES, 1, FASHION_SIDE, FASHION_SIDE));
}

static tn_loader *new_loader(const struct settings *settings) {
    tn_tensor *images =
        settings->synthetic ? draw_bars() : tn_list_find(fashion_read(settings->folder, "train"), "images");
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = BATCH;
    options.shuffle = true;
    return tn_loader_new(tn_tensor_dataset(TN_LIST(tn_to_device(images, settings->device))), &options);
}

/* ---- Training ---- */

static tn_training_state new_run(const struct settings *settings) {
    tn_training_state run = tn_training_state_defaults();
    run.loader = new_loader(settings);
    run.model = new_vae(settings->hidden, settings->latent);
    tn_module_to_device(run.model, settings->device);
    tn_adam_options options = tn_adam_defaults();
    options.lr = 5e-3;
    run.optimizer = tn_adam(tn_module_parameters(run.model), &options);
    /* This schedule has no set end, so a finished run can be resumed for more epochs. */
    run.scheduler = tn_exponential_lr(run.optimizer, 0.9);
    return run;
}

static void train_epoch(tn_training_state *run, tn_device device) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *sums = tn_zeros(TN_DIMS(2), TN_FLOAT32, device);
    int64_t count = 0;
    for (tn_list *batch; (batch = tn_loader_next(run->loader)); tn_free(batch)) {
        tn_scope step = tn_scope_begin();
        tn_tensor *images = tn_div(tn_list_get(batch, 0), tn_float(255));
        tn_tensor *parts = tn_stack(tn_module_forward(run->model, TN_LIST(images)), 1);
        tn_optimizer_zero_grad(run->optimizer);
        tn_backward(tn_mean(tn_sum_dim(parts, TN_DIMS(1), false)));
        tn_optimizer_step(run->optimizer);
        tn_add_(sums, tn_sum_dim(tn_detach(parts), TN_DIMS(0), false));
        count += tn_size(images, 0);
        tn_scope_end(step);
    }
    tn_scheduler_step(run->scheduler);
    double means[2];
    if (tn_read(tn_div(sums, tn_int(count)), TN_FLOAT64, means, 2) == TN_OK)
        printf("epoch %lld  loss %.1f  reconstruction %.1f  KL %.1f\n", (long long)tn_loader_epoch(run->loader),
               means[0] + means[1], means[0], means[1]);
    tn_scope_end(scope);
}

static void save_samples(tn_module *model, const struct settings *settings) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *codes = tn_randn(TN_DIMS(SAMPLES, settings->latent), TN_FLOAT32, settings->device);
    tn_save_npy(tn_sigmoid(tn_forward(tn_module_get_submodule(model, "decoder"), codes)), settings->samples);
    tn_scope_end(scope);
}

int main(int argc, char **argv) {
    struct settings settings = {0};
    struct cli_call call = cli_parse(&program, argc, argv, &settings);
    cli_expect_arguments(&call, 0, 0, "");
    tn_scope scope = tn_scope_begin();
    tn_seed((uint64_t)settings.seed);
    tn_training_state run = new_run(&settings);
    if (settings.checkpoint && access(settings.checkpoint, F_OK) == 0 &&
        tn_load_training_state(&run, settings.checkpoint) == TN_OK)
        printf("resuming after epoch %lld\n", (long long)tn_loader_epoch(run.loader));
    while (tn_loader_epoch(run.loader) < settings.epochs && flush_output()) {
        train_epoch(&run, settings.device);
        if (settings.checkpoint)
            tn_save_training_state(&run, settings.checkpoint);
    }
    if (settings.samples)
        save_samples(run.model, &settings);
    tn_scope_end(scope);
    return cli_finish("vae");
}
