/* Without memory: building and changing modules, transforms, scientific ops, printing and the profiler. */
#include "faults/trainer.h"
#include "io/scratch.h"

#include <stdlib.h>

static tn_module *model, *copy;
static tn_list *inputs, *results;
static char text[10000];

static void note_module(tn_module *module) {
    tn_module_format(module, text, sizeof text);
    note_text(text);
    note_list(tn_module_state_dict(module));
}

static void note_model(void) {
    note_module(model);
}

static void note_results(void) {
    note_list(results);
}

/* A layer that could not be made may have drawn its first weights. */
static void reseed(void) {
    tn_seed(0);
}

/* ---- Modules ---- */

static bool build(void) {
    tn_scope scope = tn_scope_begin();
    model = tn_scope_end_with(scope, TN_SEQUENTIAL(small_cnn(), self_attention(), last_of_lstm()));
    return model != NULL;
}

TEST(building_modules) {
    EXPECT_SURVIVES("building modules", NULL, {{"building", build, reseed}}, NULL, note_model);
}

static tn_module *layer, *added;

static void make_small_model(void) {
    layer = tn_nn_linear(2, 2, true);
    added = tn_nn_tanh();
    model = TN_SEQUENTIAL(layer, tn_nn_batch_norm1d(2));
}

static bool clone_model(void) {
    copy = tn_module_clone(model);
    return copy != NULL;
}

static bool convert(void) {
    return tn_module_to_dtype(model, TN_FLOAT64) == TN_OK;
}

static bool insert(void) {
    return tn_module_insert(model, 0, added) == TN_OK;
}

static bool remove_first(void) {
    return tn_module_remove(model, "0") == TN_OK;
}

static bool parametrize(void) {
    return tn_parametrize_weight_norm(layer, "weight", 0) == TN_OK;
}

static bool unparametrize(void) {
    return tn_module_remove_parametrizations(layer, "weight", true) == TN_OK;
}

static void note_copy(void) {
    note_module(copy);
}

TEST(changing_modules) {
    EXPECT_SURVIVES("changing modules", make_small_model,
                    {{"cloning", clone_model},
                     {"converting", convert},
                     {"inserting", insert},
                     {"removing", remove_first},
                     {"parametrizing", parametrize},
                     {"removing that", unparametrize}},
                    note_model, note_copy);
}

/* ---- Transforms, and other ops ---- */

static void make_inputs(void) {
    inputs = TN_LIST(random_floats(TN_DIMS(2)), random_floats(TN_DIMS(2, 2)));
}

static tn_list *sample_loss(tn_list *arguments, void *data) {
    (void)data;
    return TN_LIST(tn_sum(tn_tanh(tn_mul(tn_list_get(arguments, 0), tn_list_get(arguments, 1)))));
}

static bool per_sample_gradients(void) {
    tn_scope scope = tn_scope_begin();
    tn_func *each = tn_func_vmap(tn_func_grad(tn_func_new(sample_loss, NULL, NULL), 1), 1);
    results = tn_scope_end_with(scope, tn_func_call(each, inputs));
    return results != NULL;
}

static bool hessian(void) {
    tn_scope scope = tn_scope_begin();
    results = tn_scope_end_with(scope, tn_func_call(tn_func_hessian(tn_func_new(sample_loss, NULL, NULL), 1), inputs));
    return results != NULL;
}

static bool scientific_ops(void) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *vector = tn_list_get(inputs, 0), *matrix = tn_list_get(inputs, 1), *values = NULL, *sorted = NULL;
    tn_linalg_svd(matrix, false, NULL, &values, NULL);
    tn_sort(vector, 0, true, &sorted, NULL);
    tn_tensor *named = tn_sum(tn_align_to(tn_rename(matrix, "N C"), "C N"));
    tn_tensor *density = tn_distribution_log_prob(tn_normal_distribution(vector, values), sorted);
    results = tn_scope_end_with(scope, TN_LIST(tn_linalg_solve(matrix, vector), tn_fft_rfft(matrix), named, density,
                                               tn_einsum("i,ij->j", inputs), tn_nonzero(matrix)));
    return results != NULL;
}

static const struct stage computations[] = {
    {"per-sample gradients", per_sample_gradients},
    {"a Hessian", hessian},
    {"scientific ops", scientific_ops},
};

TEST_LOOP(computing, COUNT_OF(computations)) {
    EXPECT_SURVIVES(computations[_i].name, make_inputs, {computations[_i]}, NULL, note_results);
}

/* ---- Text ---- */

static tn_tensor *printed;
static char tensor_text[200];

static void make_things_to_print(void) {
    make_small_model();
    /* Longer than the C library's first buffer for a text. */
    tn_module_set_description(layer, "%9000d", 1);
    printed = random_floats(TN_DIMS(2, 2));
}

static bool format_tensor(void) {
    return tn_format(printed, tensor_text, sizeof tensor_text) >= 0;
}

static bool format_module(void) {
    return tn_module_format(model, text, sizeof text) >= 0;
}

static void note_texts(void) {
    note_text(tensor_text);
    note_text(text);
}

TEST(formatting) {
    EXPECT_SURVIVES("formatting", make_things_to_print, {{"a tensor", format_tensor}, {"a module", format_module}},
                    NULL, note_texts);
}

/* ---- The profiler ---- */

static tn_profiler *profiler;
static tn_tensor *leaf;

static void make_leaf(void) {
    scratch_begin();
    leaf = test_leaf(random_floats(TN_DIMS(2)));
}

static bool profile(void) {
    tn_scope outer = tn_scope_begin();
    tn_profiler *started = tn_profiler_start(NULL);
    tn_scope scope = tn_scope_begin();
    tn_record_function("step");
    tn_set_grad(leaf, NULL);
    tn_backward(tn_sum(tn_tanh(leaf)));
    tn_scope_end(scope);
    if (started)
        tn_profiler_stop(started);
    profiler = tn_scope_end_with(outer, tn_error() ? NULL : started);
    return profiler != NULL;
}

static bool print_table(void) {
    static char buffer[BUFSIZ];
    static FILE *sink;
    if (!sink) {
        sink = fopen("/dev/null", "w");
        setvbuf(sink, buffer, _IOFBF, sizeof buffer);
    }
    return tn_profiler_fprint(sink, profiler, NULL) == TN_OK;
}

static bool export_trace(void) {
    return tn_profiler_export_chrome_trace(profiler, "trace.json") == TN_OK;
}

/* Events that find no memory are counted, and not kept. Times differ from run to run. */
static void note_profile(void) {
    int64_t events = tn_profiler_event_count(profiler) + tn_profiler_dropped_count(profiler);
    note_bytes(&events, sizeof events);
    note_tensor(tn_grad(leaf));
}

TEST(profiling) {
    scratch_begin();
    EXPECT_SURVIVES("the profiler", make_leaf,
                    {{"recording", profile}, {"the table", print_table}, {"the trace", export_trace}}, NULL,
                    note_profile);
}
