/* Safetensors files, and their metadata. */
#include "io/scratch.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void write_safetensors(const char *header, const void *data, size_t data_size) {
    struct bytes file = {0};
    uint64_t length = strlen(header);
    bytes_add(&file, &length, sizeof length);
    bytes_add(&file, header, length);
    bytes_add(&file, data, data_size);
    write_file("file", file.at, file.size);
}

static bool is_mapped(const char *name) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4400];
    bool found = false;
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, name) != NULL;
    fclose(maps);
    return found;
}

TEST(every_dtype_comes_back_in_order_and_aligned) {
    scratch_begin();
    tn_list *saved = tn_list_new();
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX64; dtype++)
        tn_list_append_named(saved, tn_dtype_name(dtype), sample_of(dtype, TN_DIMS(3, 5)));
    tn_list_append_named(saved, "number", tn_float(0.1));
    tn_list_append_named(saved, "empty", sample_of(TN_FLOAT32, TN_DIMS(0, 3)));
    tn_list_append_named(saved, "\"quoted\\\n\xc3\xa9", SCALAR(4));
    tn_save_safetensors(saved, "file", NULL);

    int64_t allocated = tn_memory_allocated(tn_cpu());
    tn_list *loaded = tn_load_safetensors("file", NULL);
    EXPECT_OK(tn_list_set(loaded, 0, NULL));
    EXPECT(tn_memory_allocated(tn_cpu()) == allocated);
    EXPECT_SAME_LIST(tn_load("file"), saved);
}

TEST(the_bytes_are_those_of_the_format) {
    scratch_begin();
    tn_metadata *metadata = tn_metadata_new();
    tn_metadata_set(metadata, "k", "v");
    EXPECT_OK(tn_save_safetensors(NAMED("b", VECTOR_OF(TN_UINT8, 7), "a", VECTOR(1)), "file", metadata));
    struct bytes file = read_file("file");
    const char header[] = "\xb8\0\0\0\0\0\0\0{\"__metadata__\":{\"k\":\"v\"},"
                          "\"b\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[4,5]},"
                          "\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,4]}}  ";
    EXPECT(file.size == 197 && memcmp(file.at, header, sizeof header - 1) == 0);
    EXPECT(memcmp(file.at + 191, " \0\0\x80\x3f\7", 6) == 0);
}

TEST(tied_strided_and_tracked_tensors_just_save) {
    scratch_begin();
    tn_tensor *weight = test_leaf(MATRIX(2, 3, 1, 2, 3, 4, 5, 6));
    tn_list *saved = NAMED("weight", weight, "tied", weight, "transposed", tn_t(weight), "column",
                           tn_select(weight, 1, 1), "expanded", tn_expand(VECTOR(7), TN_DIMS(2, 2)));
    tn_save_safetensors(saved, "file", NULL);
    tn_list *loaded = tn_load("file");
    EXPECT_SAME_LIST(loaded, saved);
    EXPECT(!tn_requires_grad(tn_list_get(loaded, 0)) && tn_is_grad_enabled());
    EXPECT_OK(tn_save_safetensors(tn_list_new(), "file", NULL));
    EXPECT(tn_list_size(tn_load("file")) == 0);
}

TEST(mapped_tensors_can_be_written_and_saved_over_and_outlive_the_file) {
    scratch_begin();
    tn_save_safetensors(NAMED("a", VECTOR(1, 2), "b", VECTOR(3)), "mapped-file", NULL);
    tn_scope scope = tn_scope_begin();
    tn_list *loaded = tn_load("mapped-file");
    tn_tensor *a = tn_list_find(loaded, "a"), *b = tn_list_find(loaded, "b");
    EXPECT(is_mapped("mapped-file"));
    tn_add_(a, tn_int(10));
    EXPECT(tn_tensor_version(b) == 0);
    EXPECT_EQUAL(tn_list_find(tn_load("mapped-file"), "a"), VECTOR(1, 2));

    tn_save_safetensors(NAMED("a", a), "mapped-file", NULL);
    EXPECT_SAME_LIST(tn_load("mapped-file"), NAMED("a", VECTOR(11, 12)));
    unlink("mapped-file");
    tn_free(loaded);
    EXPECT_EQUAL(b, VECTOR(3));
    tn_scope_end(scope);
    EXPECT(!is_mapped("mapped-file"));
}

TEST(options_choose_the_device_and_a_copy) {
    scratch_begin();
    tn_save_safetensors(NAMED("a", VECTOR(1, 2)), "file", NULL);
    tn_load_options options = tn_load_defaults();
    options.device = tn_meta();
    EXPECT(tn_tensor_device(tn_list_get(tn_load_with("file", &options, NULL), 0)).type == TN_DEVICE_META);
    options.device = tn_cuda(TN_MAX_DEVICES - 1);
    EXPECT_FAILURE(tn_load_with("file", &options, NULL), NULL, TN_ERROR_DEVICE, "file");

    options.device = test_device();
    options.mmap = false;
    tn_tensor *copy = tn_list_get(tn_load_with("file", &options, NULL), 0);
    write_text("file", "");
    EXPECT(tn_device_equal(tn_tensor_device(copy), test_device()));
    EXPECT_EQUAL(copy, VECTOR(1, 2));
    options.size = 0;
    EXPECT_FAILURE(tn_load_with("file", &options, NULL), NULL, TN_ERROR_ARGUMENT, "size");
}

TEST(empty_tensors_unaligned_data_and_odd_bools_load) {
    scratch_begin();
    write_safetensors("{\"__metadata__\":null,\"x\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[3,11]},"
                      "\"none\":{\"dtype\":\"F32\",\"shape\":[0,3],\"data_offsets\":[3,3]},"
                      "\"flags\":{\"dtype\":\"BOOL\",\"shape\":[3],\"data_offsets\":[0,3],\"more\":1}}",
                      "\0\1\xff\0\0\x80\x3f\0\0\0\xc0", 11);
    EXPECT((read_file("file").size - 8) % 4 != 0);
    tn_list *loaded = tn_load("file");
    EXPECT_SAME_LIST(loaded, NAMED("x", VECTOR(1, -2), "none", MATRIX(0, 3, 0), "flags", VECTOR_OF(TN_BOOL, 0, 1, 1)));
    EXPECT(((uint8_t *)tn_data_ptr(tn_list_find(loaded, "flags")))[2] == 1);
}

/* A header's length can spell the start of a pickle, or of JSON. */
TEST(any_header_length_is_recognised) {
    scratch_begin();
    const int lengths[] = {'{', 0x0280, 0x0580, 0x0a20};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        char header[4096];
        snprintf(header, sizeof header, "%-*s", lengths[i], "{}");
        write_safetensors(header, "", 0);
        EXPECT(tn_list_size(tn_load("file")) == 0);
    }
}

#define ENTRY(name, dtype, shape, offsets)                                                                             \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

static const struct {
    const char *header, *fault;
} bad_headers[] = {
    {"{" ENTRY("x", "F32", "[3]", "[0,12]") "}", "file: \"x\": the data is cut short"},
    {"{" ENTRY("x", "F32", "[1]", "[0,4]") "}", "4 bytes follow the last tensor"},
    {"{" ENTRY("x", "F32", "[1]", "[4,8]") "}", "follows a gap"},
    {"{" ENTRY("x", "F32", "[2]", "[0,8]") "," ENTRY("y", "F32", "[1]", "[4,8]") "}", "\"y\": its data overlaps"},
    {"{" ENTRY("x", "F32", "[1]", "[0,4]") "," ENTRY("x", "F32", "[1]", "[4,8]") "}", "duplicate"},
    {"{" ENTRY("x", "F32", "[3]", "[0,8]") "}", "takes 12 bytes, but its offsets span 8"},
    {"{" ENTRY("x", "F32", "[-2]", "[0,8]") "}", "negative"},
    {"{" ENTRY("x", "F32", "[2.0]", "[0,8]") "}", "not an integer"},
    {"{" ENTRY("x", "F32", "2", "[0,8]") "}", "not an array"},
    {"{" ENTRY("x", "F32", "[4611686018427387906]", "[0,8]") "}", "too large"},
    {"{" ENTRY("x", "F32", "[2,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "[0,8]") "}", "more than 16 dimensions"},
    {"{" ENTRY("x", "F32", "[2]", "[8,0]") "}", "not a start and an end"},
    {"{" ENTRY("x", "F32", "[2]", "[-8,0]") "}", "not a start and an end"},
    {"{" ENTRY("x", "F32", "[2]", "[0,8,8]") "}", "not a start and an end"},
    {"{\"x\":3}", "\"dtype\" is missing"},
    {"{\"__metadata__\":{\"epoch\":3}}", "the value of \"epoch\" is not a string"},
    {"{\"__metadata__\":[]}", "not an object"},
    {"[]", "not a JSON object"},
    {"{\"\xff\":1}", "not valid JSON"},
};

TEST_LOOP(a_bad_header_is_an_error_that_names_the_fault, COUNT_OF(bad_headers)) {
    scratch_begin();
    write_safetensors(bad_headers[_i].header, "12345678", 8);
    tn_metadata *metadata = tn_metadata_new();
    EXPECT_FAILURE(tn_load_safetensors("file", &metadata), NULL, TN_ERROR_IO, bad_headers[_i].fault);
    EXPECT(!metadata);
}

TEST(a_dtype_that_one_side_lacks_is_named) {
    scratch_begin();
    write_safetensors("{" ENTRY("x", "F8_E4M3", "[1]", "[0,1]") "}", "1", 1);
    EXPECT_ERROR(tn_load("file"), TN_ERROR_DTYPE, "load: file: \"x\": the dtype F8_E4M3 is not supported");
    EXPECT_ERROR(tn_save_safetensors(NAMED("z", VECTOR_OF(TN_COMPLEX128, 1)), "file", NULL), TN_ERROR_DTYPE,
                 "\"z\": safetensors has no complex128");
}

TEST(other_dtypes_can_be_skipped_in_a_file_or_a_shard) {
    scratch_begin();
    const char *header = "{" ENTRY("x", "U16", "[1]", "[0,2]") "," ENTRY("y", "U8", "[1]", "[2,3]") "}";
    write_safetensors(header, "\1\2\3", 3);
    write_text("index.json", "{\"weight_map\": {\"x\": \"file\", \"y\": \"file\"}}");
    EXPECT_SAME_LIST(load_skipping("file"), NAMED("y", VECTOR_OF(TN_UINT8, 3)));
    EXPECT_SAME_LIST(load_skipping("index.json"), NAMED("y", VECTOR_OF(TN_UINT8, 3)));
    write_safetensors(header, "\1", 1);
    EXPECT_ERROR(load_skipping("file"), TN_ERROR_IO, "\"x\": the data is cut short");
}

TEST(damaged_safetensors_files_are_errors) {
    scratch_begin();
    tn_metadata *metadata = tn_metadata_new();
    tn_metadata_set(metadata, "format", "pt");
    tn_save_safetensors(NAMED("a", MATRIX(2, 2, 1, 2), "b", VECTOR_OF(TN_BOOL, 1, 0)), "damaged", metadata);
    expect_damage_is_handled("damaged");
}

TEST(lists_that_cannot_be_saved_are_refused) {
    scratch_begin();
    tn_tensor *x = VECTOR(1), *meta = tn_empty(TN_DIMS(1), TN_FLOAT32, tn_meta());
    EXPECT_ERROR(tn_save_safetensors(TN_LIST(x), "file", NULL), TN_ERROR_ARGUMENT, "item 0 has no name");
    EXPECT_ERROR(tn_save_safetensors(NAMED("a", x, "a", x), "file", NULL), TN_ERROR_ARGUMENT, "used twice");
    EXPECT_ERROR(tn_save_safetensors(NAMED("__metadata__", x), "file", NULL), TN_ERROR_ARGUMENT, "keeps this name");
    EXPECT_ERROR(tn_save_safetensors(NAMED("\xff", x), "file", NULL), TN_ERROR_ARGUMENT, "not UTF-8");
    EXPECT_ERROR(tn_save_safetensors(NAMED("a", NULL), "file", NULL), TN_ERROR_HANDLE, "\"a\": the tensor is NULL");
    EXPECT_ERROR(tn_save_safetensors(NAMED("a", meta), "file", NULL), TN_ERROR_DEVICE, "no data");
    EXPECT_ERROR(tn_save_safetensors(NULL, "file", NULL), TN_ERROR_HANDLE, "expected a list");
    EXPECT_ERROR(tn_save_safetensors(NAMED("a", x), "file", (tn_metadata *)x), TN_ERROR_HANDLE, "metadata");
    EXPECT_ERROR(tn_save_safetensors(NAMED("a", x), NULL, NULL), TN_ERROR_ARGUMENT, "`path` is NULL");
    ck_assert_str_eq(scratch_names(), "");
}

TEST(paths_that_hold_no_tensors_are_explained) {
    scratch_begin();
    EXPECT_FAILURE(tn_load("absent"), NULL, TN_ERROR_IO, "load: absent: cannot open the file: No such file");
    EXPECT_ERROR(tn_load(NULL), TN_ERROR_ARGUMENT, "`path` is NULL");
    EXPECT_ERROR(tn_load("."), TN_ERROR_IO, "the folder has no model.safetensors");
    EXPECT_ERROR(tn_load_safetensors(".", NULL), TN_ERROR_IO, "not a regular file");
    EXPECT(mkfifo("pipe", 0600) == 0);
    EXPECT_ERROR(tn_load("pipe"), TN_ERROR_IO, "not a regular file");
    write_text("file", "");
    EXPECT_ERROR(tn_load("file"), TN_ERROR_IO, "the file is empty");
    write_text("file", "<!DOCTYPE html><title>404</title>");
    EXPECT_ERROR(tn_load("file"), TN_ERROR_IO, "it is not a safetensors, index, .npy, .npz or .pt file");
    EXPECT_ERROR(tn_load_safetensors("file", NULL), TN_ERROR_IO, "it is not a safetensors file");
    write_text("file", "version https://git-lfs.github.com/spec/v1\n");
    EXPECT_ERROR(tn_load_safetensors("file", NULL), TN_ERROR_IO, "git lfs pull");
    char long_path[2000] = "";
    memset(long_path, 'x', sizeof long_path - 1);
    EXPECT_ERROR(tn_load(long_path), TN_ERROR_IO, "xxx: cannot open the file");
}

static void keep_message(tn_status code, const char *message, void *messages) {
    (void)code;
    bytes_add(messages, message, strlen(message));
}

TEST(the_handler_sees_one_whole_message_and_a_pending_error_stops_everything) {
    scratch_begin();
    tn_list *tensors = NAMED("a", VECTOR(1));
    write_safetensors("{\"x\":3}", "", 0);
    struct bytes messages = {0};
    tn_set_error_handler(keep_message, &messages, NULL);
    tn_load("file");
    tn_set_error_handler(NULL, NULL, NULL);
    ck_assert_str_eq(messages.at, tn_error());
    EXPECT(tn_save_safetensors(tensors, "other", NULL) == TN_ERROR_IO);
    EXPECT_FAILURE(tn_load("other"), NULL, TN_ERROR_IO, "load: file: \"x\"");
    ck_assert_str_eq(scratch_names(), "file ");
}

TEST(metadata_keeps_its_order_and_its_text) {
    scratch_begin();
    tn_metadata *saved = tn_metadata_new(), *loaded;
    tn_metadata_set(saved, "z", "first");
    tn_metadata_set(saved, "", "\"\\\n\xe2\x82\xac");
    tn_metadata_set(saved, "z", "second");
    tn_save_safetensors(NAMED("a", VECTOR(1)), "file", saved);
    EXPECT_OK(tn_load_safetensors("file", &loaded));
    EXPECT(tn_metadata_size(loaded) == 2 && tn_metadata_has(loaded, "z") && !tn_metadata_has(loaded, "y"));
    ck_assert_str_eq(tn_metadata_key(saved, 0), "z");
    ck_assert_str_eq(tn_metadata_key(loaded, -1), "");
    ck_assert_str_eq(tn_metadata_get(loaded, "z"), "second");
    ck_assert_str_eq(tn_metadata_get(loaded, ""), "\"\\\n\xe2\x82\xac");

    EXPECT_FAILURE(tn_metadata_get(loaded, "y"), NULL, TN_ERROR_NOT_FOUND, "no key \"y\"");
    EXPECT_FAILURE(tn_metadata_key(loaded, 2), NULL, TN_ERROR_INDEX, "out of range");
    EXPECT_FAILURE(tn_metadata_size(NULL), -1, TN_ERROR_HANDLE, "metadata_size");
    EXPECT_ERROR(tn_metadata_set(loaded, "k", "\xff"), TN_ERROR_ARGUMENT, "the value is not UTF-8");
    EXPECT_ERROR(tn_metadata_set(loaded, NULL, ""), TN_ERROR_ARGUMENT, "`key` is NULL");
    EXPECT(tn_metadata_size(loaded) == 2);
}

TEST_LOOP(bad_json_is_placed_whatever_the_length_of_its_tokens, 40) {
    scratch_begin();
    char header[100], place[40];
    int length = snprintf(header, sizeof header, " {\"%.*d\\\"\":}", _i, 0);
    snprintf(place, sizeof place, "not valid JSON: at byte %d,", length);
    write_safetensors(header, "", 0);
    EXPECT_ERROR(tn_load_safetensors("file", NULL), TN_ERROR_IO, place);
}
