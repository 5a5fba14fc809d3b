/* Saving and loading without memory, in each format. A save goes over an older file, which a failure must leave. */
#include "faults/trainer.h"
#include "io/scratch.h"
#include "io/zips.h"

/* Longer than the buffer that Jansson's parser starts with, and than its first two enlargements. */
#define LONG_NAME "encoder.layers.0.self_attention.output_projection.weight.original"

static tn_list *tensors, *loaded;
static tn_metadata *metadata, *loaded_metadata;

/* ---- Lists of tensors ---- */

static bool save_safetensors(void) {
    return tn_save_safetensors(tensors, "file", metadata) == TN_OK;
}

static bool save_shards(void) {
    return tn_save_safetensors_sharded(tensors, "model.safetensors.index.json", metadata, 24) == TN_OK;
}

static bool save_npy(void) {
    tn_tensor *tensor = tn_list_get(tensors, 0);
    tn_status status = tn_save_npy(tensor, "file");
    tn_free(tensor);
    return status == TN_OK;
}

static bool save_npz(void) {
    return tn_save_npz(tensors, "file") == TN_OK;
}

static bool save_compressed_npz(void) {
    return tn_save_npz_compressed(tensors, "file") == TN_OK;
}

static const struct format {
    const char *name, *path;
    bool (*save)(void);
} formats[] = {{"safetensors", "file", save_safetensors},
               {"sharded safetensors", ".", save_shards},
               {"npy", "file", save_npy},
               {"npz", "file", save_npz},
               {"compressed npz", "file", save_compressed_npz}},
  *format;

static void make_tensors(void) {
    /* The keys of 14 and 15 bytes put a closing quote at the end of that buffer. */
    tensors = NAMED("fourteen.bytes", tn_t(random_floats(TN_DIMS(2, 3))), LONG_NAME, sample_of(TN_INT64, TN_DIMS(2)));
}

static void save_an_older_file(void) {
    scratch_begin();
    metadata = tn_metadata_new();
    tn_metadata_set(metadata, "fifteen.bytes.x", "caf\xc3\xa9");
    make_tensors();
    format->save();
    make_tensors();
}

static bool load(void) {
    loaded = tn_load_with(format->path, NULL, &loaded_metadata);
    return loaded || loaded_metadata;
}

static void note_loaded(void) {
    note_list(loaded);
    for (int64_t i = 0; i < tn_metadata_size(loaded_metadata); i++) {
        note_text(tn_metadata_key(loaded_metadata, i));
        note_text(tn_metadata_get(loaded_metadata, tn_metadata_key(loaded_metadata, i)));
    }
}

TEST_LOOP(a_save_and_a_load, COUNT_OF(formats)) {
    scratch_begin();
    format = &formats[_i];
    EXPECT_SURVIVES(format->name, save_an_older_file, {{"saving", format->save}, {"loading", load}}, note_files,
                    note_loaded, .uses_libzip = true);
}

/* ---- A .pt file, which the library reads but does not write ---- */

#define VIEW_OF_FLOATS(offset)                                                                                         \
    "ctorch._utils\n_rebuild_tensor_v2\n((\x8c\7storagectorch\nFloatStorage\n\x8c\0010\x8c\3cpuK\4tQ"                  \
    "K" offset "(K\2t(K\1t\x89}tR"

TEST(loading_a_pt_file) {
    /* {"w": a view, "more": {"b": another of that storage, "note": "hello", 7: [1, 2.0]}} */
    static const char pickle[] = "\x80\4}q\0(\x8c\1w" VIEW_OF_FLOATS("\0") "\x8c\4more}(\x8c\1b" VIEW_OF_FLOATS(
        "\2") "\x8c\4note\x8c\5helloK\7](K\1G\x40\0\0\0\0\0\0\0euu.";
    static const float floats[] = {1, 2, 3, 4};
    scratch_begin();
    WRITE_ZIP("file", true, MEMBER("a/data.pkl", pickle), {"a/data/0", floats, sizeof floats},
              MEMBER("a/byteorder", "little"));
    format = &formats[0];
    EXPECT_SURVIVES("pt", NULL, {{"loading", load}}, note_files, note_loaded, .uses_libzip = true);
}

/* ---- Into modules ---- */

static tn_module *module;

static tn_module *linear_and_norm(void) {
    return TN_SEQUENTIAL(tn_nn_linear(2, 2, true), tn_nn_batch_norm1d(2));
}

static void make_two_modules(void) {
    tn_module *other = linear_and_norm();
    tn_forward(other, random_floats(TN_DIMS(3, 2)));
    tn_module_to_dtype(other, TN_FLOAT64);
    tensors = tn_module_state_dict(other);
    module = linear_and_norm();
    /* An entry that the load itself overwrites is copied first. */
    tn_list_set_named(tensors, "1.weight", tn_detach(tn_module_get_parameter(module, "0.bias")));
}

static bool copy_state(void) {
    return tn_module_load_state_dict(module, tensors) == TN_OK;
}

static bool assign_state(void) {
    tn_load_state_dict_options options = tn_load_state_dict_defaults();
    options.assign = true;
    return tn_module_load_state_dict_with(module, tensors, &options, NULL, NULL, NULL) == TN_OK;
}

static void note_module(void) {
    note_list(tn_module_state_dict(module));
}

TEST(loading_a_state_dict) {
    EXPECT_SURVIVES("a module's state dict", make_two_modules, {{"copying", copy_state}, {"assigning", assign_state}},
                    note_module);
}

/* ---- Checkpoints ---- */

static void begin_training(void) {
    training_begin_small();
    training.extra = NAMED("best", random_floats(TN_DIMS(1)), "worst", random_floats(TN_DIMS(1)));
    take_step();
}

static bool save_checkpoint(void) {
    return tn_save_training_state(&training, "checkpoint") == TN_OK;
}

static bool load_checkpoint(void) {
    return tn_load_training_state(&training, "checkpoint") == TN_OK;
}

static void train_past_a_file(void) {
    scratch_begin();
    write_text("checkpoint", "an older one");
    begin_training();
}

static void note_run(void) {
    note_training();
    note_forward_state();
}

TEST(saving_a_checkpoint) {
    scratch_begin();
    EXPECT_SURVIVES("saving a checkpoint", train_past_a_file, {{"saving", save_checkpoint}}, note_files);
}

static void note_one_more_step(void) {
    tn_set_grad_enabled(true);
    take_step();
    note_run();
}

TEST(resuming_from_a_checkpoint) {
    scratch_begin();
    tn_seed(1);
    begin_training();
    tn_scaler_set_scale(training.scaler, 1024);
    take_step();
    EXPECT_OK(save_checkpoint());
    EXPECT_SURVIVES("resuming from a checkpoint", begin_training, {{"loading", load_checkpoint}}, note_run,
                    note_one_more_step);
}
