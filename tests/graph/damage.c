/* Files that are cut off or damaged. TN_TEST_DAMAGE_ROUNDS asks for a longer search. */
#include "graph/archives.h"
#include "io/documents.h"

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

/* ---- Damage that gets past the checksums: a value of the JSON is dropped, repeated or replaced ---- */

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
