/* The sample files, and changed copies of them. */
#include "graph/archives.h"
#include "io/documents.h"
#include "io/zips.h"

#include <zip.h>

enum { MOST_MEMBERS = 20 };

/* An archive's members, which end with one that has no name. */
struct contents {
    struct zip_member at[MOST_MEMBERS];
};

static struct contents read_contents(const char *path) {
    struct contents contents = {0};
    zip_t *archive = zip_open(path, ZIP_RDONLY, NULL);
    EXPECT(archive && zip_get_num_entries(archive, 0) < MOST_MEMBERS);
    zip_stat_t status;
    for (zip_uint64_t i = 0; zip_stat_index(archive, i, 0, &status) == 0; i++) {
        char *data = calloc(status.size + 1, 1);
        zip_file_t *file = zip_fopen_index(archive, i, 0);
        contents.at[i] = (struct zip_member){strdup(status.name), data, (size_t)zip_fread(file, data, status.size)};
        zip_fclose(file);
    }
    zip_discard(archive);
    return contents;
}

static void contents_free(const struct contents *contents) {
    for (const struct zip_member *member = contents->at; member->name; member++) {
        free((char *)member->name);
        free((void *)member->data);
    }
}

static int find_member(const struct contents *contents, const char *end) {
    for (int i = 0; contents->at[i].name; i++) {
        const char *name = contents->at[i].name;
        if (strlen(name) >= strlen(end) && strcmp(name + strlen(name) - strlen(end), end) == 0)
            return i;
    }
    ck_abort_msg("there is no member %s", end);
    return 0;
}

char *read_member(const char *path, const char *member) {
    struct contents contents = read_contents(path);
    struct zip_member *found = &contents.at[find_member(&contents, member)];
    char *text = (char *)found->data;
    found->data = NULL;
    contents_free(&contents);
    return text;
}

const char *with_member(const char *path, const char *member, const void *data, size_t size) {
    struct contents contents = read_contents(path), changed = contents;
    struct zip_member *found = &changed.at[find_member(&contents, member)];
    *found = (struct zip_member){data ? found->name : "something else", data ? data : "", size};
    write_zip("changed", changed.at, false);
    contents_free(&contents);
    return "changed";
}

const char *with_edit(const char *path, const char *member, const char *from, const char *to) {
    char *text = read_member(path, member), *old = requote(strdup(from)), *new = requote(strdup(to)), *edited;
    size_t size;
    ck_assert_msg(strstr(text, old), "%s does not have %s", member, old);
    FILE *stream = open_memstream(&edited, &size);
    const char *rest = text;
    for (const char *at; (at = strstr(rest, old)); rest = at + strlen(old))
        fprintf(stream, "%.*s%s", (int)(at - rest), rest, new);
    fputs(rest, stream);
    fclose(stream);
    const char *copy = with_member(path, member, edited, size);
    free(edited);
    free(new);
    free(old);
    free(text);
    return copy;
}

tn_program *load_for_test(const char *path) {
    tn_program_load_options options = tn_program_load_defaults();
    options.device = test_device();
    return tn_program_load_with(path, &options, NULL);
}

void expect_sample_results(tn_program *program, int64_t rows, int64_t columns, int steps) {
    tn_tensor *x = tn_round(test_uniform(TN_FLOAT32, TN_DIMS(rows, 2), -9, 9));
    tn_tensor *y = test_uniform(TN_FLOAT32, TN_DIMS(2 * rows, columns), -1, 1), *weight = MATRIX(2, 2, 1, 2, 3, -4);
    tn_list *outputs = tn_program_run(program, TN_LIST(x, y));
    tn_tensor *hidden = tn_mul(tn_linear(tn_relu(tn_linear(x, weight, VECTOR(0.5, -1))), weight, NULL), tn_int(2));
    tn_tensor *shift = tn_sum_dim(tn_sub(tn_narrow(y, 0, 0, rows), tn_narrow(y, 0, rows, rows)), TN_DIMS(1), true);
    tn_tensor *sum = tn_add(tn_add(tn_maximum(hidden, VECTOR(-INFINITY, -100)), shift), tn_int(steps + 1));
    EXPECT_CLOSE(tn_list_find(outputs, "sum"), sum);
    EXPECT_EQUAL(tn_list_find(outputs, "low"), tn_to_dtype(tn_linear(x, weight, NULL), TN_BFLOAT16));
}
