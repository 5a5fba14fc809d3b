/* Programs without memory: importing, capturing, optimising, running, quantizing and packaging them. */
#include "faults/trainer.h"
#include "io/scratch.h"

#include <stdlib.h>

static tn_module *model, *prepared;
static tn_list *inputs, *outputs, *extra_files;
static tn_program *program, *derived;
static tn_runner *runner;

static void note_program(tn_program *noted) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    tn_program_fprint(file, noted);
    fclose(file);
    note_text(text);
    free(text);
    for (int64_t i = 0; i < tn_program_output_count(noted); i++)
        note_text(tn_program_output_name(noted, i));
    note_list(tn_program_run(noted, inputs));
}

static void note_first(void) {
    note_program(program);
}

static void note_derived(void) {
    note_program(derived);
}

static void note_model(void) {
    note_list(tn_module_state_dict(model));
}

/* ---- Importing ---- */

static void make_sample_inputs(void) {
    inputs = TN_LIST(random_floats(TN_DIMS(2, 2)), random_floats(TN_DIMS(4, 2)));
}

static bool import(void) {
    program = tn_program_load_with(SAMPLE_EXPORT, NULL, &extra_files);
    return program || extra_files;
}

static void note_import(void) {
    note_first();
    note_list(extra_files);
    /* These sizes break a guard of the export. */
    tn_program_run(program, TN_LIST(random_floats(TN_DIMS(2, 2)), random_floats(TN_DIMS(4, 3))));
    note_text(tn_error());
    tn_error_clear();
}

TEST(importing_a_pt2_file) {
    EXPECT_SURVIVES("a .pt2 import", make_sample_inputs, {{"loading", import}}, NULL, note_import, .uses_libzip = true);
}

/* ---- Capturing ---- */

static void make_cnn(void) {
    model = small_cnn();
    tn_module_eval(model);
    inputs = TN_LIST(random_floats(TN_DIMS(2, 1, 4, 4)));
}

static bool capture(void) {
    program = tn_program_capture_module(model, inputs);
    return program != NULL;
}

static bool capture_batched(void) {
    program = tn_program_capture_batched(model, inputs);
    return program != NULL;
}

static bool optimize(void) {
    derived = tn_program_optimize(program, NULL);
    return derived != NULL;
}

static void note_both(void) {
    note_first();
    note_derived();
}

TEST(capturing_and_optimizing) {
    EXPECT_SURVIVES("capturing and optimising a CNN", make_cnn, {{"capturing", capture}, {"optimising", optimize}},
                    note_model, note_both);
}

static void make_attention(void) {
    model = TN_SEQUENTIAL(self_attention(), tn_nn_gelu());
    inputs = TN_LIST(random_floats(TN_DIMS(2, 3, 4)));
}

TEST(capturing_for_any_batch_size) {
    EXPECT_SURVIVES("capturing and optimising attention", make_attention,
                    {{"capturing", capture_batched}, {"optimising", optimize}}, note_model, note_both);
}

static tn_optimizer *optimizer;

static tn_list *train(tn_list *batch, void *data) {
    (void)data;
    tn_tensor *loss = tn_mean(tn_square(tn_forward(model, tn_list_get(batch, 0))));
    tn_backward(loss);
    tn_list *losses = TN_LIST(tn_detach(loss));
    tn_optimizer_step(optimizer);
    tn_optimizer_zero_grad(optimizer);
    return losses;
}

static tn_list *model_before, *optimizer_before;

static void train_once(void) {
    model = tn_nn_linear(2, 1, true);
    optimizer = tn_adam(tn_module_parameters(model), NULL);
    inputs = TN_LIST(random_floats(TN_DIMS(3, 2)));
    train(inputs, NULL);
    model_before = tn_list_clone(tn_module_state_dict(model));
    optimizer_before = tn_list_clone(tn_optimizer_state_dict(optimizer));
}

static bool capture_training(void) {
    tn_program_capture_options options = tn_program_capture_defaults();
    options.training_step = true;
    program = tn_program_capture(train, inputs, NULL, &options);
    return program != NULL;
}

/* The function runs with all its effects, which a capture that fails afterwards does not undo. */
static void undo_training(void) {
    tn_optimizer_zero_grad(optimizer);
    tn_module_load_state_dict(model, model_before);
    tn_optimizer_load_state_dict(optimizer, optimizer_before);
}

static void note_captured_training(void) {
    note_first();
    note_model();
}

TEST(capturing_a_training_step) {
    EXPECT_SURVIVES("capturing a training step", train_once, {{"capturing", capture_training, undo_training}}, NULL,
                    note_captured_training);
}

/* ---- Runners ---- */

static void capture_a_chain(void) {
    make_cnn();
    tn_module_append(model, tn_nn_tanh());
    tn_module_append(model, tn_nn_softsign());
    capture();
}

static bool make_runner(void) {
    runner = tn_runner_new(program, NULL);
    return runner != NULL;
}

static bool run(void) {
    outputs = tn_runner_run(runner, inputs);
    return outputs != NULL;
}

static void note_outputs(void) {
    note_list(outputs);
}

TEST(a_runner) {
    EXPECT_SURVIVES("a runner", capture_a_chain, {{"making it", make_runner}, {"planning", run}, {"replaying", run}},
                    note_model, note_outputs);
}

/* ---- Quantizing ---- */

static void capture_two_layers(void) {
    model = TN_SEQUENTIAL(tn_nn_conv2d(1, 2, 2, 1, 0, true), tn_nn_relu(), tn_nn_flatten(), tn_nn_linear(2, 2, true));
    inputs = TN_LIST(random_floats(TN_DIMS(2, 1, 2, 2)));
    capture();
}

static bool quantize_dynamically(void) {
    derived = tn_program_quantize_dynamic(program, NULL);
    return derived != NULL;
}

static bool quantize_the_module(void) {
    return tn_module_quantize_weights(model, NULL) == TN_OK;
}

static void note_quantized(void) {
    note_derived();
    note_list(tn_module_forward(model, inputs));
}

static void capture_two_linear_layers(void) {
    model = TN_SEQUENTIAL(tn_nn_linear(2, 2, true), tn_nn_linear(2, 1, false));
    inputs = TN_LIST(random_floats(TN_DIMS(2, 2)));
    capture();
}

TEST(quantizing_without_data) {
    EXPECT_SURVIVES("dynamic and weight-only quantization", capture_two_linear_layers,
                    {{"a program", quantize_dynamically}, {"a module", quantize_the_module}}, note_model,
                    note_quantized);
}

static bool prepare_static(void) {
    tn_observer_options observer = tn_observer_defaults();
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.activation = &observer;
    prepared = tn_program_prepare_static(program, &qconfig);
    return prepared != NULL;
}

static bool calibrate(void) {
    return tn_module_forward(prepared, inputs) != NULL;
}

static bool convert(void) {
    derived = tn_quantization_convert(prepared);
    return derived != NULL;
}

TEST(quantizing_with_fixed_ranges) {
    EXPECT_SURVIVES("static quantization", capture_two_layers,
                    {{"preparing", prepare_static}, {"calibrating", calibrate}, {"converting", convert}}, note_model,
                    note_derived);
}

/* ---- Packages ---- */

static void capture_beside_an_older_file(void) {
    scratch_begin();
    write_text("package", "an older one");
    capture_two_layers();
    extra_files = NAMED("labels.txt", sample_of(TN_UINT8, TN_DIMS(5)));
}

static bool save_package(void) {
    return tn_program_save(program, "package", extra_files) == TN_OK;
}

static bool load_package(void) {
    derived = tn_program_load_with("package", NULL, &outputs);
    return derived || outputs;
}

static void note_package(void) {
    note_derived();
    note_outputs();
}

TEST(a_package) {
    scratch_begin();
    EXPECT_SURVIVES("a package", capture_beside_an_older_file, {{"saving", save_package}, {"loading", load_package}},
                    note_files, note_package, .uses_libzip = true);
}
