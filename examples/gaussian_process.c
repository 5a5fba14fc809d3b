/* Gaussian-process regression on noisy samples of a known curve. L-BFGS fits the kernel by its marginal likelihood,
   whose gradient comes through a Cholesky factorization. */
#include "cli.h"

#include <math.h>
#include <stddef.h>

struct settings {
    int64_t points, seed;
    double noise;
    tn_device device;
};

static const struct cli_program program = {
    .usage = "usage: gaussian_process [OPTION...]\n",
    .options = {
        {"points", 0, CLI_WHOLE, offsetof(struct settings, points), "200", 10, 10000, "samples to fit"},
        {"noise", 0, CLI_REAL, offsetof(struct settings, noise), "0.1", 0, 10, "their standard deviation"},
        {"seed", 0, CLI_WHOLE, offsetof(struct settings, seed), "0", 0, CLI_MANY, "of the random numbers"},
        {"device", 0, CLI_DEVICE, offsetof(struct settings, device), NULL, 0, 0,
         "cpu, cuda or cuda:N (a GPU if there is one)"},
    }};

enum { TEST_POINTS = 1000, MOST_ITERATIONS = 100 };
/* A share of the signal's variance that counts as noise, so that the covariance can be factored even without any. */
static const double jitter = 1e-8;

/* ---- The data: columns of float64 ---- */

struct samples {
    tn_tensor *x, *curve, *y;
};

static struct samples draw_samples(int64_t count, const struct settings *settings) {
    tn_tensor *x = tn_mul(tn_rand(TN_DIMS(count, 1), TN_FLOAT64, settings->device), tn_float(10));
    tn_tensor *curve = tn_add(tn_sin(x), tn_mul(tn_cos(tn_mul(x, tn_float(2.5))), tn_float(0.5)));
    return (struct samples){x, curve, tn_add(curve, tn_mul(tn_randn_like(x), tn_float(settings->noise)))};
}

/* ---- The kernel: three parameters, which are trained as logarithms and so stay positive ---- */

static const char *const parameter_names[] = {"length", "amplitude", "noise"};

static tn_tensor *exponential(tn_module *self, tn_tensor *logarithm, void *data) {
    (void)self, (void)data;
    return tn_exp(logarithm);
}

static tn_module *new_kernel(tn_device device) {
    tn_module *kernel = tn_nn_parameter_dict();
    for (int i = 0; i < 3; i++) {
        tn_module_register_parameter(kernel, parameter_names[i], tn_zeros(TN_NO_DIMS, TN_FLOAT64, device));
        tn_module_register_parametrization(kernel, parameter_names[i], tn_module_new("Exp", exponential, NULL, NULL));
    }
    return kernel;
}

static tn_tensor *squared(tn_module *kernel, const char *name) {
    return tn_square(tn_module_get_parameter(kernel, name));
}

/* amplitude^2 exp(-(a - b)^2 / (2 length^2)), for each pair of points. */
static tn_tensor *covariance(tn_module *kernel, tn_tensor *a, tn_tensor *b) {
    tn_tensor *exponent = tn_div(tn_square(tn_sub(a, tn_t(b))), tn_mul(squared(kernel, "length"), tn_float(-2)));
    return tn_mul(squared(kernel, "amplitude"), tn_exp(exponent));
}

static tn_tensor *noise_variance(tn_module *kernel) {
    return tn_add(squared(kernel, "noise"), tn_mul(squared(kernel, "amplitude"), tn_float(jitter)));
}

/* L, where L L^T is the covariance of the observations at x. */
static tn_tensor *factor_at(tn_module *kernel, tn_tensor *x) {
    tn_tensor *identity = tn_eye(tn_size(x, 0), tn_size(x, 0), TN_FLOAT64, tn_tensor_device(x));
    return tn_linalg_cholesky(tn_add(covariance(kernel, x, x), tn_mul(noise_variance(kernel), identity)), false);
}

/* ---- Fitting ---- */

struct fit {
    tn_module *kernel;
    struct samples train;
    int evaluations;
};

/* For each point, -log p(y) is the mean of (L^-1 y)^2 / 2 + log diag(L), plus log(2 pi) / 2. */
static tn_tensor *negative_log_likelihood(const struct fit *fit) {
    tn_tensor *factor = factor_at(fit->kernel, fit->train.x);
    tn_tensor *misfit = tn_mean(tn_square(tn_linalg_solve_triangular(factor, fit->train.y, false)));
    tn_tensor *volume = tn_mean(tn_log(tn_diagonal(factor, 0, 0, 1)));
    return tn_add(tn_mul(tn_add(misfit, tn_float(log(2 * M_PI))), tn_float(0.5)), volume);
}

static tn_tensor *closure(void *data) {
    struct fit *fit = data;
    fit->evaluations++;
    tn_module_zero_grad(fit->kernel);
    tn_tensor *loss = negative_log_likelihood(fit);
    tn_backward(loss);
    return loss;
}

static void fit_kernel(struct fit *fit) {
    tn_lbfgs_options options = tn_lbfgs_defaults();
    options.max_iter = MOST_ITERATIONS;
    options.line_search_fn = TN_LINE_SEARCH_STRONG_WOLFE;
    tn_optimizer *optimizer = tn_lbfgs(tn_module_parameters(fit->kernel), &options);
    double before = tn_item(tn_optimizer_step_with(optimizer, closure, fit));
    double after = tn_item(negative_log_likelihood(fit));
    if (!tn_error())
        printf("negative log-likelihood per point %.4f, then %.4f after %d evaluations\n", before, after,
               fit->evaluations);
    for (int i = 0; i < 3 && !tn_error(); i++)
        printf("%s %.4f\n", parameter_names[i], tn_item(tn_module_get_parameter(fit->kernel, parameter_names[i])));
}

/* ---- Predicting. With V = L^-1 k(x, new), the mean is V^T L^-1 y, and the data explain V^T V of the variance. ---- */

static void predict(const struct fit *fit, struct samples test) {
    tn_no_grad();
    tn_tensor *factor = factor_at(fit->kernel, fit->train.x);
    tn_tensor *v = tn_t(tn_linalg_solve_triangular(factor, covariance(fit->kernel, fit->train.x, test.x), false));
    tn_tensor *mean = tn_matmul(v, tn_linalg_solve_triangular(factor, fit->train.y, false));
    tn_tensor *prior = tn_add(squared(fit->kernel, "amplitude"), noise_variance(fit->kernel));
    tn_tensor *deviation = tn_sqrt(tn_sub(prior, tn_sum_dim(tn_square(v), TN_DIMS(1), true)));

    double error = sqrt(tn_item(tn_mean(tn_square(tn_sub(mean, test.curve)))));
    double covered = tn_item(tn_sum(tn_le(tn_abs(tn_sub(test.y, mean)), tn_mul(deviation, tn_float(1.96)))));
    if (!tn_error())
        printf("error against the curve %.4f; the 95%% intervals hold %.1f%% of new samples\n", error,
               100 * covered / TEST_POINTS);
}

int main(int argc, char **argv) {
    struct settings settings = {0};
    struct cli_call call = cli_parse(&program, argc, argv, &settings);
    cli_expect_arguments(&call, 0, 0, "");
    tn_scope scope = tn_scope_begin();
    tn_seed((uint64_t)settings.seed);
    struct fit fit = {.kernel = new_kernel(settings.device), .train = draw_samples(settings.points, &settings)};
    fit_kernel(&fit);
    predict(&fit, draw_samples(TEST_POINTS, &settings));
    tn_scope_end(scope);
    return cli_finish("gaussian_process");
}
