/* Per-sample gradients, as differentially private training needs them: each sample's gradient is clipped before they
   are averaged, and noise is added. One call of vmap(grad(loss)) gives them all. The program teaches a perceptron which
   of four directions a point lies in, and fails if it does not learn. */
#include <stdlib.h>
#include <tensor.h>

enum { FEATURES = 16, HIDDEN = 32, CLASSES = 4, BATCH = 256, STEPS = 150 };
static const double MOST_NORM = 1, NOISE = 1, LEARNING_RATE = 0.5;

/* The inputs are the named parameters, then one point and its class. */
static tn_list *sample_loss(tn_list *inputs, void *model) {
    tn_tensor *point = tn_list_get(inputs, -2), *class = tn_list_get(inputs, -1);
    tn_tensor *logits = tn_list_get(tn_functional_call(model, inputs, TN_LIST(point)), 0);
    return TN_LIST(tn_cross_entropy(logits, class, TN_REDUCE_MEAN));
}

/* For each sample, the factor that brings its whole gradient within MOST_NORM. */
static tn_tensor *clipping_factors(tn_list *gradients) {
    tn_tensor *squares = tn_int(0);
    for (int64_t i = 0; i < tn_list_size(gradients); i++) {
        tn_tensor *rows = tn_flatten(tn_list_get(gradients, i), 1, -1);
        squares = tn_add(squares, tn_sum_dim(tn_square(rows), TN_DIMS(1), false));
    }
    return tn_clamp_max(tn_div(tn_float(MOST_NORM), tn_sqrt(squares)), tn_int(1));
}

static void take_step(tn_func *per_sample, tn_list *parameters, tn_tensor *points, tn_tensor *classes) {
    tn_list *inputs = tn_list_copy(parameters);
    tn_list_extend(inputs, TN_LIST(points, classes));
    tn_list *gradients = tn_func_call(per_sample, inputs);
    tn_tensor *factors = clipping_factors(gradients);
    for (int64_t i = 0; i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i);
        tn_tensor *sum = tn_view_as(tn_matmul(factors, tn_flatten(tn_list_get(gradients, i), 1, -1)), parameter);
        tn_tensor *noisy = tn_add_with(sum, tn_randn_like(sum), tn_float(NOISE * MOST_NORM));
        tn_sub_(parameter, tn_mul(noisy, tn_float(LEARNING_RATE / BATCH)));
    }
}

static tn_tensor *classes_of(tn_tensor *points, tn_tensor *directions) {
    return tn_argmax(tn_matmul(points, directions), 1, false);
}

int main(void) {
    tn_scope scope = tn_scope_begin();
    /* grad records its own function whatever the mode, and nothing else here needs the tape. */
    tn_no_grad();
    tn_module *model =
        TN_SEQUENTIAL(tn_nn_linear(FEATURES, HIDDEN, true), tn_nn_tanh(), tn_nn_linear(HIDDEN, CLASSES, true));
    tn_list *parameters = tn_module_parameters(model);
    int64_t count = tn_list_size(parameters);
    tn_func *per_sample = tn_func_vmap(tn_func_grad(tn_func_new(sample_loss, model, NULL), count), count);

    tn_tensor *directions = tn_randn(TN_DIMS(FEATURES, CLASSES), TN_FLOAT32, tn_cpu());
    for (int step = 0; step < STEPS; step++) {
        tn_scope inner = tn_scope_begin();
        tn_tensor *points = tn_randn(TN_DIMS(BATCH, FEATURES), TN_FLOAT32, tn_cpu());
        take_step(per_sample, parameters, points, classes_of(points, directions));
        tn_scope_end(inner);
    }

    tn_tensor *points = tn_randn(TN_DIMS(4096, FEATURES), TN_FLOAT32, tn_cpu());
    tn_tensor *right = tn_eq(tn_argmax(tn_forward(model, points), 1, false), classes_of(points, directions));
    double accuracy = tn_item(tn_mean(tn_to_dtype(right, TN_FLOAT32)));
    tn_scope_end(scope);
    if (tn_error())
        fprintf(stderr, "per_sample_gradients: %s\n", tn_error());
    else
        printf("accuracy %.3f after %d private steps\n", accuracy, STEPS);
    return accuracy >= 0.85 ? EXIT_SUCCESS : EXIT_FAILURE;
}
