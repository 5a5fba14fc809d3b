/* Sharded models, and the folders that hold them. */
#include "io/scratch.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define INDEX "model.safetensors.index.json"

static tn_list *small_model(void) {
    return NAMED("large", sample_of(TN_FLOAT32, TN_DIMS(9)), "z", VECTOR(1, 2), "y", VECTOR(3, 4), "x", VECTOR(5));
}

TEST(shards_are_filled_in_order_and_load_as_one_list) {
    scratch_begin();
    tn_list *saved = small_model();
    tn_metadata *metadata = tn_metadata_new();
    tn_metadata_set(metadata, "format", "pt");
    EXPECT_OK(tn_save_safetensors_sharded(saved, INDEX, metadata, 16));
    ck_assert_str_eq(scratch_names(), "model-00001-of-00003.safetensors model-00002-of-00003.safetensors "
                                      "model-00003-of-00003.safetensors " INDEX " ");
    EXPECT(strstr(read_file(INDEX).at, "\"total_size\": 56"));
    EXPECT_SAME_LIST(tn_load("model-00002-of-00003.safetensors"), NAMED("z", VECTOR(1, 2), "y", VECTOR(3, 4)));
    EXPECT_SAME_LIST(tn_load_with(INDEX, NULL, &metadata), saved);
    ck_assert_str_eq(tn_metadata_get(metadata, "format"), "pt");
    EXPECT_SAME_LIST(tn_load("."), saved);

    EXPECT_OK(tn_save_safetensors_sharded(tn_list_new(), INDEX, NULL, 16));
    EXPECT(tn_list_size(tn_load(INDEX)) == 0);
}

TEST(saving_again_removes_the_old_shards_and_nothing_else) {
    scratch_begin();
    write_text("model-00007-of-00009.3.safetensors", "of a save that was killed");
    write_text("model-v2-00001-of-00001.safetensors", "of another model");
    tn_save_safetensors_sharded(NAMED("a", VECTOR(1)), INDEX, NULL, 100);
    tn_list *first = tn_load(INDEX);
    EXPECT_OK(tn_save_safetensors_sharded(NAMED("a", VECTOR(2)), INDEX, NULL, 100));
    ck_assert_str_eq(scratch_names(),
                     "model-00001-of-00001.2.safetensors model-v2-00001-of-00001.safetensors " INDEX " ");
    EXPECT_SAME_LIST(tn_load(INDEX), NAMED("a", VECTOR(2)));
    EXPECT_OK(tn_save_safetensors_sharded(first, INDEX, NULL, 100));
    ck_assert_str_eq(scratch_names(),
                     "model-00001-of-00001.safetensors model-v2-00001-of-00001.safetensors " INDEX " ");
    EXPECT_SAME_LIST(tn_load(INDEX), NAMED("a", VECTOR(1)));
}

TEST(bad_arguments_to_a_sharded_save_are_refused) {
    scratch_begin();
    tn_list *model = small_model();
    EXPECT_ERROR(tn_save_safetensors_sharded(model, "model.json", NULL, 8), TN_ERROR_ARGUMENT, "must end in");
    EXPECT_ERROR(tn_save_safetensors_sharded(model, INDEX, NULL, 0), TN_ERROR_ARGUMENT, "must be positive");
    EXPECT_ERROR(tn_save_safetensors_sharded(model, "absent/" INDEX, NULL, 8), TN_ERROR_IO, "cannot open its folder");
    tn_list_append_named(model, "large", VECTOR(1));
    EXPECT_ERROR(tn_save_safetensors_sharded(model, INDEX, NULL, 8), TN_ERROR_ARGUMENT, "used twice");
    ck_assert_str_eq(scratch_names(), "");
}

TEST(the_links_of_a_hugging_face_cache_are_followed) {
    scratch_begin();
    EXPECT(mkdir("blobs", 0700) == 0 && mkdir("snapshot", 0700) == 0);
    tn_save_safetensors(NAMED("a", VECTOR(1), "unlisted", VECTOR(2), "b", VECTOR(3)), "blobs/11", NULL);
    write_text("blobs/22", "{\"weight_map\": {\"b\": \"..shard\", \"a\": \"./..shard\"}}");
    EXPECT(symlink("../blobs/11", "snapshot/..shard") == 0 && symlink("../blobs/22", "snapshot/" INDEX) == 0);
    EXPECT_SAME_LIST(tn_load("snapshot"), NAMED("b", VECTOR(3), "a", VECTOR(1)));
    unlink("blobs/22");
    EXPECT_ERROR(tn_load("snapshot/"), TN_ERROR_IO, "\"" INDEX "\": cannot open the file");
}

static const struct {
    const char *text, *fault;
} bad_indexes[] = {
    {"{\"weight_map\": {\"a\": \"../outside\"}}", "\"../outside\": a shard must lie in the index's folder"},
    {"{\"weight_map\": {\"a\": \".//../outside\"}}", "must lie in"},
    {"{\"weight_map\": {\"a\": \"/outside\"}}", "must lie in"},
    {"{\"weight_map\": {\"a\": \"\"}}", "must lie in"},
    {"{\"weight_map\": {\"a\": \"absent\"}}", "\"absent\": cannot open the shard"},
    {"{\"weight_map\": {\"b\": \"shard\"}}", "puts \"b\" in this shard, which does not have it"},
    {"{\"weight_map\": {\"a\": \"index\"}}", "cannot be another index"},
    {"{\"weight_map\": {\"a\": \".\"}}", "not a regular file"},
    {"{\"weight_map\": {\"a\": 1}}", "not a string"},
    {"{\"weight_map\": {\"a\": \"shard\", \"a\": \"shard\"}}", "duplicate"},
    {"{\"model_type\": \"gpt2\"}", "no \"weight_map\""},
};

TEST_LOOP(a_bad_index_is_an_error_that_names_the_fault, COUNT_OF(bad_indexes)) {
    scratch_begin();
    EXPECT(mkdir("model", 0700) == 0);
    tn_save_safetensors(NAMED("a", VECTOR(1)), "model/shard", NULL);
    EXPECT(link("model/shard", "outside") == 0);
    write_text("model/index", bad_indexes[_i].text);
    EXPECT_FAILURE(tn_load("model/index"), NULL, TN_ERROR_IO, bad_indexes[_i].fault);
}

TEST(damaged_indexes_and_shards_are_errors) {
    scratch_begin();
    tn_save_safetensors_sharded(small_model(), INDEX, NULL, 40);
    struct bytes index = read_file(INDEX);
    expect_damage_is_handled(INDEX);
    write_file(INDEX, index.at, index.size);
    EXPECT(truncate("model-00002-of-00002.safetensors", 20) == 0);
    EXPECT_ERROR(tn_load(INDEX), TN_ERROR_IO, "\"model-00002-of-00002.safetensors\": the safetensors header is cut");
}
