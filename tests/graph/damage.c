/* Files that are cut off, damaged or too large. TN_TEST_DAMAGE_ROUNDS asks for a longer search. */
#include "graph/archives.h"
#include "io/zips.h"

#include <jansson.h>

static const char *const files[] = {SAMPLE, VERSION_1};

/* Returns whether it loaded. If so it is also run, which may fail. */
static bool try_bytes(const char *data, size_t size) {
    tn_scope scope = tn_scope_begin();
    tn_list *extra_files;
    tn_program *program = tn_program_load_from_memory(data, size, NULL, &extra_files);
    tn_status code = tn_error_code();
    if (!program) {
        bool is_fitting = code == TN_ERROR_DTYPE || code == TN_ERROR_UNSUPPORTED || code == TN_ERROR_NOT_FOUND;
        EXPECT_ERROR(0, is_fitting ? code : TN_ERROR_IO, "program_load: memory: ");
    } else {
        tn_program_run(program, tn_program_example_inputs(program));
        tn_error_clear();
    }
    tn_scope_end(scope);
    return program != NULL;
}

TEST_LOOP(a_file_that_is_cut_off_or_has_other_bytes_is_handled, COUNT_OF(files)) {
    struct bytes whole = read_file(files[_i]);
    EXPECT(try_bytes(whole.at, whole.size));
    for (size_t size = 0; size < whole.size; size++)
        EXPECT(!try_bytes(whole.at, size));
    unsigned seed = 1;
    int refused = 0;
    for (int round = damage_rounds(); round > 0; round--) {
        struct bytes damaged = whole;
        damage_bytes(&damaged, &seed);
        refused += !try_bytes(damaged.at, damaged.size);
    }
    EXPECT(refused > damage_rounds() / 4);
}

/* ---- Damage that gets past the checksums: a value of the JSON is dropped, or replaced ---- */

/* Appends [container, key or index] for each value in a document. */
static void list_places(json_t *container, json_t *places) {
    const char *key;
    size_t index;
    json_t *value;
    json_object_foreach(container, key, value) {
        json_array_append_new(places, json_pack("[Os]", container, key));
        list_places(value, places);
    }
    json_array_foreach(container, index, value) {
        json_array_append_new(places, json_pack("[Oi]", container, (int)index));
        list_places(value, places);
    }
}

static json_t *value_at(json_t *place) {
    json_t *container = json_array_get(place, 0), *key = json_array_get(place, 1);
    return json_is_string(key) ? json_object_get(container, json_string_value(key))
                               : json_array_get(container, (size_t)json_integer_value(key));
}

static json_t *any_place(json_t *places, unsigned *seed) {
    return json_array_get(places, (size_t)rand_r(seed) % json_array_size(places));
}

/* Mostly one of the same type, which gets further. NULL drops the value. */
static json_t *replacement_for(json_t *value, json_t *places, unsigned *seed) {
    static const json_int_t integers[] = {0, 1, 2, 3, -1, -3, 17, INT32_MAX, INT64_MAX, INT64_MIN};
    int choice = rand_r(seed) % 8;
    if (choice == 0)
        return NULL;
    if (choice > 1 && json_is_integer(value))
        return json_integer(integers[rand_r(seed) % COUNT_OF(integers)]);
    json_t *other = value_at(any_place(places, seed));
    while (choice > 1 && json_typeof(other) != json_typeof(value))
        other = value_at(any_place(places, seed));
    return json_deep_copy(other);
}

static void damage_json(json_t *document, unsigned *seed) {
    json_t *places = json_array();
    list_places(document, places);
    json_t *place = any_place(places, seed), *container = json_array_get(place, 0), *key = json_array_get(place, 1);
    json_t *replacement = replacement_for(value_at(place), places, seed);
    if (json_is_string(key) && replacement)
        json_object_set_new(container, json_string_value(key), replacement);
    else if (json_is_string(key))
        json_object_del(container, json_string_value(key));
    else if (replacement)
        json_array_set_new(container, (size_t)json_integer_value(key), replacement);
    else
        json_array_remove(container, (size_t)json_integer_value(key));
    json_decref(places);
}

static bool try_file(const char *path) {
    static char data[100000];
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(data, 1, sizeof data, file) : 0;
    EXPECT(file && fclose(file) == 0 && size < sizeof data);
    return try_bytes(data, size);
}

static const char *const documents[][2] = {
    {SAMPLE, "model.json"}, {SAMPLE, "weights_config.json"}, {VERSION_1, "package.json"}};

TEST_LOOP(a_document_with_other_values_is_handled, COUNT_OF(documents)) {
    scratch_begin();
    tn_memory_set_limit(tn_cpu(), 64 << 20);
    const char *path = documents[_i][0], *member = documents[_i][1];
    char *text = read_member(path, member);
    unsigned seed = 1;
    int rounds = damage_rounds() / 2, refused = 0;
    for (int round = 0; round < rounds; round++) {
        json_t *document = json_loads(text, 0, NULL);
        damage_json(document, &seed);
        char *damaged = json_dumps(document, JSON_COMPACT);
        refused += !try_file(with_member(path, member, damaged, strlen(damaged)));
        free(damaged);
        json_decref(document);
    }
    free(text);
    EXPECT(refused > rounds / 10 && refused < rounds);
}

/* ---- Size ---- */

TEST_LOOP(a_file_over_the_callers_limit_is_refused, COUNT_OF(files)) {
    tn_program_load_options options = tn_program_load_defaults();
    options.max_bytes = 1000;
    EXPECT_FAILURE(tn_program_load_with(files[_i], &options, NULL), NULL, TN_ERROR_IO, "bytes, and the limit is 1000");
    options.max_bytes = 100000;
    EXPECT(tn_program_load_with(files[_i], &options, NULL));
}

TEST(a_member_that_claims_to_be_vast_is_refused) {
    scratch_begin();
    enum { SIZE_IN_DIRECTORY = 24 };
    WRITE_ZIP("package", true, MEMBER("package.json", "{}"));
    patch_file("package", "PK\1\2", SIZE_IN_DIRECTORY, "\0\0\0\x7f", 4);
    EXPECT_ERROR(tn_program_load("package"), TN_ERROR_IO, "cannot expand");
}

TEST(weights_that_do_not_fit_in_memory_are_an_error) {
    scratch_begin();
    enum { BYTES = 8 << 20 };
    char *zeros = calloc(BYTES, 1);
    const char *path = with_member(SAMPLE, "weight_0", zeros, BYTES);
    free(zeros);
    tn_memory_trim(tn_cpu());
    tn_memory_set_limit(tn_cpu(), BYTES / 2);
    EXPECT_FAILURE(tn_program_load(path), NULL, TN_ERROR_MEMORY, "weight_0");
}

TEST(subgraphs_nest_only_so_deep) {
    scratch_begin();
    char *nested;
    size_t size;
    FILE *stream = open_memstream(&nested, &size);
    for (int depth = 0; depth < 40; depth++)
        fputs("'nodes': [{'target': 'torch.ops.higher_order.wrap_with_set_grad_enabled', 'outputs': [], 'inputs': ["
              "{'arg': {'as_bool': true}}, {'arg': {'as_graph': {'graph': {'inputs': [], 'outputs': [], ",
              stream);
    fputs("'nodes': [", stream);
    for (int depth = 0; depth < 40; depth++)
        fputs("]}}}}]}", stream);
    fputs(", ", stream);
    fclose(stream);
    const char *path = with_edit(SAMPLE, "model.json", "'nodes': [", nested);
    free(nested);
    EXPECT_ERROR(tn_program_load(path), TN_ERROR_IO, "subgraphs nest more than 32 deep");
}
