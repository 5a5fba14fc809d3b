/* usage: selective-models OPS
   Writes what the selective library is tested on, with the whole library. It fails unless OPS lists the CNN's ops. */
#include <string.h>
#include <tensor.h>

static tn_tensor *weights(tn_dtype dtype, tn_dims shape) {
    return tn_mul(tn_randn(shape, dtype, tn_cpu()), tn_float(0.2));
}

static tn_tensor *conv_and_norm(tn_tensor *x, tn_list *state, int64_t first, int64_t stride) {
    tn_tensor *weight = tn_list_get(state, first), *mean = tn_list_get(state, first + 1);
    x = tn_conv2d(x, weight, NULL, stride, tn_size(weight, 2) / 2);
    return tn_batch_norm(x, mean, tn_list_get(state, first + 2), mean, mean, false);
}

static tn_list *cnn(tn_list *inputs, void *state) {
    tn_tensor *x = tn_max_pool2d(tn_relu(conv_and_norm(tn_list_get(inputs, 0), state, 0, 2)), 2);
    tn_tensor *y = conv_and_norm(tn_relu(conv_and_norm(x, state, 3, 1)), state, 6, 1);
    tn_add_(y, x);
    tn_tensor *features = tn_flatten(tn_adaptive_avg_pool2d(tn_relu(y), TN_DIMS(1, 1)), 1, -1);
    tn_tensor *logits = tn_linear(features, tn_list_get(state, 9), NULL);
    return TN_LIST(logits, tn_softmax(tn_add(tn_relu(logits), logits), 1));
}

static tn_program *write_cnn(tn_dtype dtype, const char *package, const char *data) {
    tn_list *state = tn_list_new();
    const tn_dims filters[] = {TN_DIMS(64, 3, 7, 7), TN_DIMS(64, 64, 3, 3), TN_DIMS(64, 64, 1, 1)};
    for (int i = 0; i < 3; i++) {
        tn_list_append(state, weights(dtype, filters[i]));
        tn_list_append(state, weights(dtype, TN_DIMS(64)));
        tn_list_append(state, tn_exp(weights(dtype, TN_DIMS(64))));
    }
    tn_list_append(state, weights(dtype, TN_DIMS(10, 64)));
    tn_tensor *images = weights(dtype, TN_DIMS(2, 3, 64, 64));
    tn_program *program = tn_program_capture(cnn, TN_LIST(images), state, NULL);
    tn_program_save(program, package, NULL);
    tn_list *outputs = cnn(TN_LIST(images), state);
    tn_save_npz(TN_LIST(images, tn_list_get(outputs, 0), tn_list_get(outputs, 1)), data);
    return program;
}

static tn_list *waves(tn_list *inputs, void *data) {
    (void)data;
    return TN_LIST(tn_relu(tn_cos(tn_sin(tn_list_get(inputs, 0)))));
}

static void check_list(tn_list *names, const char *path) {
    FILE *file = fopen(path, "r");
    char word[100];
    int64_t count = 0;
    while (file && fscanf(file, "%99s", word) == 1 && count < tn_list_size(names) &&
           strcmp(word, tn_list_name(names, count)) == 0)
        count++;
    if (!file || count < tn_list_size(names) || !feof(file))
        tn_error_set(TN_ERROR_ARGUMENT, "line %lld of %s is not what the CNN calls", (long long)count + 1, path);
    if (file)
        fclose(file);
}

int main(int argc, char **argv) {
    tn_scope scope = tn_scope_begin();
    tn_seed(0);
    tn_program *program = write_cnn(TN_FLOAT32, "cnn.zip", "cnn.npz");
    check_list(tn_program_op_names(program), argc > 1 ? argv[1] : "");
    write_cnn(TN_FLOAT64, "cnn64.zip", "cnn64.npz");
    tn_program_save(tn_program_capture(waves, TN_LIST(weights(TN_FLOAT32, TN_DIMS(3))), NULL, NULL), "waves.zip", NULL);
    tn_scope_end(scope);
    if (tn_error())
        fprintf(stderr, "%s\n", tn_error());
    return tn_error() != NULL;
}
