/* Saving and loading a training state, and what a load refuses. */
#include "resume/run.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static tn_training_state run_at(uint64_t seed, int64_t step) {
    tn_training_state run = run_new(seed, test_device(), 0, NULL);
    run_until(&run, step);
    return run;
}

static void save_at(int64_t step) {
    scratch_begin();
    tn_training_state run = run_at(1, step);
    EXPECT_OK(tn_save_training_state(&run, CHECKPOINT));
}

/* Before any step, at the end of an epoch, and after the skipped step in the middle of the next. */
TEST_LOOP(a_used_run_that_loads_goes_on_as_the_saved_one_does, 3) {
    int64_t step = ((const int64_t[]){0, 3, 5})[_i];
    scratch_begin();
    tn_training_state saved = run_at(UINT64_MAX, step);
    tn_save_training_state(&saved, CHECKPOINT);
    run_until(&saved, step + 2);
    tn_list *expected = run_snapshot(&saved);

    tn_training_state run = run_new(2, test_device(), 2, NULL);
    run_until(&run, 1);
    EXPECT_OK(tn_load_training_state(&run, CHECKPOINT));
    EXPECT(run.step == step && strcmp(scratch_names(), CHECKPOINT " ") == 0);
    run_until(&run, step + 2);
    expect_same_bits(run_snapshot(&run), expected);
}

TEST(a_checkpoint_loads_on_the_cpu_and_in_part) {
    scratch_begin();
    tn_training_state saved = run_at(1, 1);
    tn_save_training_state(&saved, CHECKPOINT);
    tn_list *expected = run_snapshot(&saved);
    tn_training_state run = run_new(2, tn_cpu(), 0, NULL);
    tn_load_training_state(&run, CHECKPOINT);
    expect_same_bits(run_snapshot(&run), expected);

    tn_training_state part = tn_training_state_defaults();
    part.model = run_at(3, 0).model;
    tn_load_training_state(&part, CHECKPOINT);
    expect_same_bits(tn_module_state_dict(part.model), tn_list_select_prefix(expected, "model."));
}

TEST(other_objects_are_saved_under_their_names) {
    scratch_begin();
    tn_training_state run = run_at(1, 0), second = run_at(2, 1), loaded = run_at(3, 0);
    tn_list *notes = tn_list_new();
    tn_tensor *best = tn_float(0.25), *turned = tn_transpose(MATRIX(2, 2, 1, 2, 3, 4), 0, 1);
    tn_list_append_named(notes, "best", best);
    tn_list_append_named(notes, "a \"turned\"\none", turned);
    tn_list_append_named(notes, "empty", tn_zeros(TN_DIMS(0, 3), TN_BOOL, test_device()));
    tn_training_part others[] = {
        {"model2", second.model}, {"optimizer_2", second.optimizer}, {"noise", tn_generator_new(7)}, {"notes", notes}};
    run.others = others;
    run.other_count = COUNT_OF(others);
    EXPECT_OK(tn_save_training_state(&run, CHECKPOINT));

    others[0].object = loaded.model;
    others[1].object = loaded.optimizer;
    others[2].object = tn_generator_new(8);
    tn_zero_(best);
    tn_zero_(turned);
    EXPECT_OK(tn_load_training_state(&run, CHECKPOINT));
    expect_same_bits(tn_module_state_dict(loaded.model), tn_module_state_dict(second.model));
    expect_same_bits(tn_optimizer_state_dict(loaded.optimizer), tn_optimizer_state_dict(second.optimizer));
    uint64_t seed = 0;
    tn_generator_get_state(others[2].object, &seed, NULL);
    EXPECT(seed == 7 && tn_item(best) == 0.25);
    EXPECT_EQUAL(turned, MATRIX(2, 2, 1, 3, 2, 4));
}

/* ---- Refusals ---- */

static void expect_refused(tn_training_state *run, tn_status code, const char *fragment) {
    tn_list *before = run_snapshot(run);
    EXPECT(tn_load_training_state(run, CHECKPOINT) == code);
    EXPECT(strstr(tn_error(), CHECKPOINT) && !strstr(tn_error(), "put back"));
    EXPECT_NO_PROBLEM(test_take_error(code, fragment));
    expect_same_bits(run_snapshot(run), before);
}

TEST_LOOP(a_refusal_by_the_last_object_undoes_all_the_others, 2) {
    save_at(2);
    tn_training_state twin = run_at(2, _i + 1), run = run_at(2, _i);
    tn_module_register_buffer(run.model, "surplus", VECTOR(1));
    expect_refused(&run, TN_ERROR_NOT_FOUND, "surplus");
    tn_module_remove(run.model, "surplus");
    run_until(&run, _i + 1);
    expect_same_bits(run_snapshot(&run), run_snapshot(&twin));
}

TEST(objects_that_do_not_suit_the_file_are_refused) {
    save_at(1);
    tn_training_state fresh = run_at(2, 0), run = fresh;
    run.scheduler = tn_exponential_lr(run.optimizer, 0.5);
    expect_refused(&run, TN_ERROR_ARGUMENT, "`scheduler`: scheduler_load_state_dict: `kind`");
    run = fresh;
    run.extra = tn_list_new();
    tn_list_append_named(run.extra, "losses", VECTOR(1, 2));
    expect_refused(&run, TN_ERROR_SHAPE, "losses");
    tn_list_set(run.extra, 0, tn_expand(VECTOR(1), TN_DIMS(RUN_STEPS)));
    expect_refused(&run, TN_ERROR_ARGUMENT, "`extra`");

    run = fresh;
    tn_training_part other = {"noise", tn_generator_new(1)};
    run.others = &other;
    run.other_count = 1;
    expect_refused(&run, TN_ERROR_NOT_FOUND, "`noise`: the file has no such part");
    tn_save_training_state(&run, CHECKPOINT);
    other.object = run.scaler;
    expect_refused(&run, TN_ERROR_ARGUMENT, "should be \"scaler\", but is \"generator\"");
}

TEST(files_of_another_format_or_version_are_refused) {
    save_at(1);
    tn_training_state run = run_at(2, 0);
    tn_metadata *metadata = NULL;
    tn_list *tensors = tn_load_safetensors(CHECKPOINT, &metadata);
    tn_save_safetensors(tn_list_exclude_prefix(tensors, "optimizer.state.0."), CHECKPOINT, metadata);
    expect_refused(&run, TN_ERROR_IO, "`optimizer`: the file is damaged");
    tn_metadata_set(metadata, "libtensor.training_state", "2");
    tn_save_safetensors(tensors, CHECKPOINT, metadata);
    expect_refused(&run, TN_ERROR_UNSUPPORTED, "format version is 2");
    tn_save_safetensors(tensors, CHECKPOINT, NULL);
    expect_refused(&run, TN_ERROR_IO, "not a training state");
    unlink(CHECKPOINT);
    expect_refused(&run, TN_ERROR_IO, "No such file");
}

static void flip_bit(const char *path, long offset) {
    FILE *file = fopen(path, "r+b");
    EXPECT(file && fseek(file, offset, SEEK_SET) == 0);
    int byte = fgetc(file);
    EXPECT(fseek(file, offset, SEEK_SET) == 0 && fputc(byte ^ 4, file) != EOF && fclose(file) == 0);
}

TEST(a_changed_bit_or_a_lost_end_is_noticed) {
    save_at(1);
    tn_training_state run = run_at(2, 0);
    tn_list *before = run_snapshot(&run);
    struct stat status;
    EXPECT(stat(CHECKPOINT, &status) == 0);
    for (long offset = status.st_size - 1; offset >= 0; offset -= 211) {
        flip_bit(CHECKPOINT, offset);
        EXPECT(tn_load_training_state(&run, CHECKPOINT) != TN_OK);
        EXPECT_NO_PROBLEM(test_take_error(tn_error_code(), CHECKPOINT));
        flip_bit(CHECKPOINT, offset);
    }
    expect_same_bits(run_snapshot(&run), before);
    for (off_t size = status.st_size - 1; size >= 0; size = size > 0 ? size / 64 : -1) {
        EXPECT(truncate(CHECKPOINT, size) == 0);
        expect_refused(&run, TN_ERROR_IO, CHECKPOINT);
    }
}

TEST(running_out_of_memory_changes_nothing) {
    scratch_begin();
    tn_training_state run = run_at(1, 0);
    tn_save_training_state(&run, CHECKPOINT);
    run_until(&run, 1);
    tn_list *before = run_snapshot(&run);
    tn_memory_trim(tn_cpu());
    tn_memory_set_limit(tn_cpu(), 0);
    tn_scope hoard = tn_scope_begin();
    while (tn_empty(TN_DIMS(1), TN_UINT8, tn_cpu()))
        continue;
    tn_error_clear();
    EXPECT_ERROR(tn_load_training_state(&run, CHECKPOINT), TN_ERROR_MEMORY, "out of memory");
    tn_scope_end(hoard);
    tn_memory_set_limit(tn_cpu(), TN_NONE);
    expect_same_bits(run_snapshot(&run), before);
}

static void count_error(tn_status code, const char *message, void *count) {
    (void)code;
    (void)message;
    test_count_call(count);
}

TEST(the_error_handler_hears_of_a_refusal_once) {
    save_at(0);
    tn_training_state run = tn_training_state_defaults();
    run.model = tn_nn_relu();
    int count = 0;
    tn_set_error_handler(count_error, &count, NULL);
    tn_load_training_state(&run, CHECKPOINT);
    tn_set_error_handler(NULL, NULL, NULL);
    EXPECT_NO_PROBLEM(test_take_error(TN_ERROR_NOT_FOUND, "`model`"));
    EXPECT(count == 1);
}

static tn_status save_with(const char *name, void *object) {
    tn_training_part others[] = {{"first", tn_list_new()}, {name, object}};
    tn_training_state run = {.size = sizeof run, .others = others, .other_count = 2};
    return tn_save_training_state(&run, CHECKPOINT);
}

TEST(bad_states_write_no_file) {
    scratch_begin();
    tn_list *empty = tn_list_new(), *twice = tn_list_new();
    tn_list_append_named(twice, "x", VECTOR(1));
    tn_list_append_named(twice, "x", VECTOR(2));
    EXPECT_ERROR(save_with("a.b", empty), TN_ERROR_ARGUMENT, "unlike \"a.b\"");
    EXPECT_ERROR(save_with(NULL, empty), TN_ERROR_ARGUMENT, "a part's name");
    EXPECT_ERROR(save_with("first", empty), TN_ERROR_ARGUMENT, "`first` is taken");
    EXPECT_ERROR(save_with("scaler", empty), TN_ERROR_ARGUMENT, "`scaler` is taken");
    EXPECT_ERROR(save_with("x", VECTOR(1)), TN_ERROR_HANDLE, "`x` is not a live handle");
    EXPECT_ERROR(save_with("x", NULL), TN_ERROR_HANDLE, "`x` is not a live handle");
    EXPECT_ERROR(save_with("x", TN_LIST(VECTOR(1))), TN_ERROR_ARGUMENT, "item 0 of `x`");
    EXPECT_ERROR(save_with("x", twice), TN_ERROR_ARGUMENT, "item 1 of `x`");
    EXPECT_ERROR(tn_save_training_state(&(tn_training_state){0}, NULL), TN_ERROR_ARGUMENT, "`path` is NULL");
    EXPECT_ERROR(tn_save_training_state(NULL, CHECKPOINT), TN_ERROR_ARGUMENT, "`state` is NULL");

    tn_training_state run = {.size = sizeof run, .other_count = 1};
    EXPECT_ERROR(tn_save_training_state(&run, CHECKPOINT), TN_ERROR_ARGUMENT, "`others` is NULL");
    run.other_count = 1025;
    EXPECT_ERROR(tn_load_training_state(&run, CHECKPOINT), TN_ERROR_ARGUMENT, "`other_count`");
    run = (tn_training_state){.size = sizeof run, .model = (tn_module *)empty};
    EXPECT_ERROR(tn_save_training_state(&run, CHECKPOINT), TN_ERROR_HANDLE, "expected a module");
    run.model = tn_nn_linear(1, 1, false);
    tn_error_set(TN_ERROR_USER, "the step failed");
    EXPECT_ERROR(tn_save_training_state(&run, CHECKPOINT), TN_ERROR_USER, "the step failed");
    tn_module_to_device(run.model, tn_meta());
    EXPECT_ERROR(tn_save_training_state(&run, CHECKPOINT), TN_ERROR_DEVICE, "`model`");
    ck_assert_str_eq(scratch_names(), "");
}

static tn_list *prefix_extras(const tn_training_part *part, const char *kind, tn_list *entries, void *prefix) {
    if (strcmp(part->name, "extra") != 0 || strcmp(kind, "tensors") != 0)
        return NULL;
    tn_list *renamed = tn_list_new();
    tn_list_extend_with_prefix(renamed, prefix, entries);
    return renamed;
}

TEST(a_converter_changes_parts_on_their_way) {
    scratch_begin();
    tn_training_state run = tn_training_state_defaults();
    run.extra = NAMED("x", VECTOR(1, 2));
    EXPECT_OK(tn_save_training_state_with(&run, NULL, prefix_extras, "saved_"));
    EXPECT(strcmp(scratch_names(), "") == 0);
    EXPECT_OK(tn_save_training_state_with(&run, CHECKPOINT, prefix_extras, "saved_"));
    run.extra = NAMED("loaded_saved_x", VECTOR(0, 0));
    EXPECT_ERROR(tn_load_training_state(&run, CHECKPOINT), TN_ERROR_NOT_FOUND, "loaded_saved_x");
    EXPECT_OK(tn_load_training_state_with(&run, CHECKPOINT, prefix_extras, "loaded_"));
    EXPECT_EQUAL(tn_list_get(run.extra, 0), VECTOR(1, 2));
}
