/* tensor-model quantize. */
#include "commands.h"

#include <string.h>
#include <sys/stat.h>

/* ---- Samples. They lie along dimension 0, and are run in batches of the example's size. ---- */

struct samples {
    tn_list *arrays;
    int64_t count, batch; /* both 1 if the first input has no dimensions */
    int64_t least;        /* the smallest batch that the model takes */
};

static struct samples load_samples(const struct request *request, tn_program *program) {
    struct samples samples = {load_inputs(request, program), 1, 1, 1};
    const tn_node *first = tn_program_input(program, 0);
    if (tn_error())
        return samples;
    int64_t at = tn_list_index(samples.arrays, first->name);
    tn_dims shape = tn_shape(tn_list_get(samples.arrays, at < 0 ? 0 : at));
    if (shape.count > 0 && first->input->shape.count == shape.count && first->input->shape.at[0] > 0) {
        samples.count = shape.at[0];
        samples.batch = first->input->shape.at[0];
        samples.least = first->input->ranges ? first->input->ranges[0].least : samples.batch;
    }
    return samples;
}

/* Those from `start` on; or NULL if too few are left. The first batch is always tried, so that a misfit is an error. */
static tn_list *batch_at(const struct samples *samples, int64_t start) {
    int64_t left = samples->count - start;
    if (tn_error() || (start > 0 && (left <= 0 || left < samples->least)))
        return NULL;
    tn_list *batch = tn_list_copy(samples->arrays);
    for (int64_t i = 0; i < tn_list_size(batch); i++) {
        tn_tensor *array = tn_list_get(batch, i);
        if (samples->count > samples->batch && tn_dim(array) > 0 && tn_size(array, 0) == samples->count)
            tn_list_set(batch, i, tn_slice(array, 0, start, start + samples->batch, 1));
    }
    return batch;
}

static void calibrate(tn_module *prepared, const struct samples *samples) {
    for (int64_t start = 0;; start += samples->batch) {
        tn_scope scope = tn_scope_begin();
        tn_list *batch = batch_at(samples, start);
        if (batch)
            tn_module_forward(prepared, batch);
        tn_scope_end(scope);
        if (!batch)
            break;
    }
}

/* Prints how close each real output stays, on the first batch. */
static void compare(tn_program *program, tn_program *quantized, const struct samples *samples) {
    tn_list *batch = batch_at(samples, 0);
    tn_list *before = tn_program_run(program, tn_list_clone(batch)), *after = tn_program_run(quantized, batch);
    for (int64_t i = 0; !tn_error() && i < tn_list_size(before); i++) {
        tn_tensor *a = tn_list_get(before, i), *b = tn_list_get(after, i);
        if (!a || !tn_dtype_is_floating_point(tn_tensor_dtype(a)) || !tn_dims_equal(tn_shape(a), tn_shape(b)))
            continue;
        a = tn_reshape(tn_to_dtype(a, TN_FLOAT64), TN_DIMS(-1));
        b = tn_reshape(tn_to_dtype(b, TN_FLOAT64), TN_DIMS(-1));
        printf("output %lld    cosine %.5f with the original, on the first batch\n", (long long)i,
               tn_item(tn_cosine_similarity(a, b, 0)));
    }
}

/* ---- Quantizing ---- */

/* Of the forms that need no samples, weight-only loses less, but leaves convolutions as they are. */
static enum form choose_form(const struct request *request, tn_program *program) {
    if (request->form != FORM_ANY)
        return request->form;
    return request->inputs.count > 0 ? FORM_STATIC : count_calls(program, "conv") > 0 ? FORM_DYNAMIC : FORM_WEIGHTS;
}

static tn_program *quantize(tn_program *program, enum form form, const struct request *request,
                            const struct samples *samples) {
    tn_observer_options observer = tn_observer_defaults();
    observer.kind = request->min_max ? TN_OBSERVER_MIN_MAX : TN_OBSERVER_HISTOGRAM;
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.activation = &observer;
    qconfig.per_channel = !request->per_tensor;
    qconfig.exclude = request->excluded.at;
    qconfig.exclude_count = request->excluded.count;
    if (form != FORM_STATIC)
        return (form == FORM_DYNAMIC ? tn_program_quantize_dynamic : tn_program_quantize_weights)(program, &qconfig);
    tn_module *prepared = tn_program_prepare_static(program, &qconfig);
    calibrate(prepared, samples);
    return tn_quantization_convert(prepared);
}

static double megabytes(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (double)status.st_size / 1e6 : 0;
}

const char *const form_names[FORM_COUNT] = {[FORM_STATIC] = "static", "dynamic", "weights"};

void quantize_model(const struct request *request) {
    if (request->form == FORM_STATIC && request->inputs.count == 0)
        tn_error_set(TN_ERROR_ARGUMENT, "the static form needs samples of the model's inputs, as .npy files");
    tn_list *extra_files;
    tn_program *program = tn_program_load_with(request->model, NULL, &extra_files);
    if (!program)
        return;
    double before = megabytes(request->model);
    enum form form = choose_form(request, program);
    struct samples samples = request->inputs.count > 0 ? load_samples(request, program) : (struct samples){0};
    tn_program *quantized = quantize(program, form, request, &samples);
    if (tn_program_save(quantized, request->outputs.at[0], extra_files) != TN_OK)
        return;
    printf("form        %s\ncalls       %lld on int8\nsize        %.2f MB, from %.2f\n", form_names[form],
           (long long)count_calls(quantized, "quantized_") + count_calls(quantized, "weight_only_"),
           megabytes(request->outputs.at[0]), before);
    if (samples.arrays)
        compare(program, quantized, &samples);
}
