/* tensor-model run. */
#include "commands.h"

#include <string.h>

tn_program *load_model(const struct request *request, tn_list **extra_files) {
    tn_program_load_options options = tn_program_load_defaults();
    options.device = request->device;
    tn_program *loaded = tn_program_load_with(request->model, &options, extra_files);
    if (!request->optimize)
        return loaded;
    tn_program *optimized = tn_program_optimize(loaded, NULL);
    tn_free(loaded);
    return optimized;
}

static bool names_every_input(tn_list *arrays, tn_program *program) {
    for (int64_t i = 0; i < tn_program_input_count(program); i++)
        if (tn_list_index(arrays, tn_program_input(program, i)->name) < 0)
            return false;
    return true;
}

tn_list *load_inputs(const struct request *request, tn_program *program) {
    tn_load_options options = tn_load_defaults();
    options.device = request->device;
    tn_list *named = tn_list_new(), *plain = tn_list_new();
    for (int i = 0; i < request->inputs.count; i++)
        tn_list_extend(named, tn_load_with(request->inputs.at[i], &options, NULL));
    if (tn_error() || names_every_input(named, program))
        return named;
    for (int64_t i = 0; i < tn_list_size(named); i++)
        tn_list_append(plain, tn_list_get(named, i));
    return plain;
}

/* NumPy has no bfloat16. */
static tn_tensor *for_numpy(tn_tensor *tensor) {
    return tn_tensor_dtype(tensor) == TN_BFLOAT16 ? tn_to_dtype(tensor, TN_FLOAT32) : tensor;
}

static bool is_npz(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ".npz") == 0;
}

static int64_t count_npy_files(const struct words *paths) {
    int64_t count = 0;
    for (int i = 0; i < paths->count; i++)
        count += !is_npz(paths->at[i]);
    return count;
}

void run_model(const struct request *request) {
    tn_program *program = load_model(request, NULL);
    int64_t count = tn_program_output_count(program), wanted = count_npy_files(&request->outputs), written = 0;
    if (wanted > count)
        tn_error_set(TN_ERROR_ARGUMENT, "there are %lld files to write, but the model gives %lld", (long long)wanted,
                     (long long)count);
    tn_list *outputs = tn_program_run(program, load_inputs(request, program));
    for (int64_t i = 0; i < count && !tn_error(); i++)
        tn_list_set(outputs, i, for_numpy(tn_list_get(outputs, i)));
    for (int i = 0; i < request->outputs.count; i++) {
        const char *path = request->outputs.at[i];
        if (is_npz(path))
            tn_save_npz(outputs, path);
        else
            tn_save_npy(tn_list_get(outputs, written++), path);
    }
    if (!tn_error() && wanted == request->outputs.count && wanted < count)
        fprintf(stderr, "tensor-model: wrote %lld of %lld outputs; give -o again, or an .npz file, for the rest\n",
                (long long)wanted, (long long)count);
}
