/* What the tests of files share. */
#include "io/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[4096];
static pid_t folder_owner;

static int remove_inner(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type;
    return place->level > 0 ? remove(path) : 0;
}

static int empty_folder(void) {
    return nftw(folder, remove_inner, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_folder(void) {
    if (getpid() == folder_owner && empty_folder() == 0)
        rmdir(folder);
}

void scratch_begin(void) {
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/tensor-io-XXXXXX", parent ? parent : "/tmp");
        EXPECT(mkdtemp(folder));
        folder_owner = getpid();
        atexit(remove_folder);
    }
    EXPECT(chdir(folder) == 0 && empty_folder() == 0);
}

const char *scratch_names(void) {
    static struct bytes names;
    names = (struct bytes){0};
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            bytes_add(&names, name, strlen(name));
            BYTES_ADD(&names, " ");
        }
        free(entries[i]);
    }
    free(entries);
    return names.at;
}

/* ---- Bytes ---- */

void bytes_add(struct bytes *bytes, const void *data, size_t size) {
    EXPECT(bytes->size + size < sizeof bytes->at);
    memcpy(bytes->at + bytes->size, data, size);
    bytes->size += size;
}

/* Truncating to nothing first would make ext4 flush each version to the disk. */
void write_file(const char *path, const void *data, size_t size) {
    int file = open(path, O_WRONLY | O_CREAT, 0666);
    EXPECT(write(file, data, size) == (ssize_t)size && ftruncate(file, (off_t)size) == 0 && close(file) == 0);
}

void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

struct bytes read_file(const char *path) {
    struct bytes bytes = {0};
    int file = open(path, O_RDONLY);
    bytes.size = (size_t)read(file, bytes.at, sizeof bytes.at);
    EXPECT(close(file) == 0 && bytes.size < sizeof bytes.at);
    return bytes;
}

/* ---- Lists ---- */

tn_list *named_list(const void *const *pairs, int count) {
    tn_list *list = tn_list_new();
    for (int i = 0; i + 1 < count; i += 2)
        tn_list_append_named(list, pairs[i], (tn_tensor *)pairs[i + 1]);
    return list;
}

tn_tensor *sample_of(tn_dtype dtype, tn_dims shape) {
    if (tn_dtype_is_complex(dtype))
        return test_uniform(dtype, shape, 0, 99);
    return tn_to_dtype(tn_floor(test_uniform(TN_FLOAT32, shape, 0, dtype == TN_BOOL ? 2 : 99)), dtype);
}

const char *compare_lists(tn_list *actual, tn_list *expected) {
    static char problem[1400];
    if (tn_error())
        return tn_error();
    if (tn_list_size(actual) != tn_list_size(expected))
        return "the lists differ in size";
    for (int64_t i = 0; i < tn_list_size(expected); i++) {
        const char *name = tn_list_name(actual, i), *wanted = tn_list_name(expected, i);
        bool same_name = name && wanted ? strcmp(name, wanted) == 0 : name == wanted;
        const char *found = same_name ? test_compare(tn_list_get(actual, i), tn_list_get(expected, i), 0) : "its name";
        if (found) {
            snprintf(problem, sizeof problem, "item %d, %s: %s", (int)i, name ? name : "unnamed", found);
            return problem;
        }
    }
    return NULL;
}

tn_list *load_skipping(const char *path) {
    tn_load_options options = tn_load_defaults();
    options.skip_unsupported = true;
    return tn_load_with(path, &options, NULL);
}

/* ---- Damage ---- */

bool try_loading(const char *path) {
    tn_scope scope = tn_scope_begin();
    tn_list *loaded = tn_load(path);
    for (int64_t i = 0; loaded && i < tn_list_size(loaded); i++) {
        tn_tensor *tensor = tn_list_get(loaded, i);
        if (tn_numel(tensor) < 1000)
            EXPECT_OK(tn_clone(tensor));
    }
    tn_scope_end(scope);
    tn_status code = tn_error_code();
    if (!loaded)
        EXPECT_ERROR(0, code == TN_ERROR_DTYPE || code == TN_ERROR_UNSUPPORTED ? code : TN_ERROR_IO, path);
    return loaded != NULL;
}

void damage_bytes(struct bytes *bytes, unsigned *seed) {
    static const char telling[] = "\0\1\x7f\x80\xff-9[](){}\"',";
    for (int count = 1 + rand_r(seed) % 3; count > 0 && bytes->size > 0; count--) {
        char *byte = &bytes->at[(size_t)rand_r(seed) % bytes->size];
        int draw = rand_r(seed) >> 4;
        if (draw % 3 == 0)
            *byte = telling[draw / 3 % (int)(sizeof telling - 1)];
        else
            *byte = (char)(*byte ^ (draw % 3 == 1 ? 1 << (draw / 3 % 8) : draw / 3));
    }
}

int damage_rounds(void) {
    const char *rounds = getenv("TN_TEST_DAMAGE_ROUNDS");
    return rounds ? (int)strtol(rounds, NULL, 10) : 500;
}

void expect_damage_is_handled(const char *path) {
    struct bytes whole = read_file(path);
    EXPECT(try_loading(path));
    for (size_t size = 0; size < whole.size; size++) {
        write_file(path, whole.at, size);
        EXPECT(!try_loading(path));
    }
    unsigned seed = 1;
    int refused = 0;
    for (int round = damage_rounds(); round > 0; round--) {
        struct bytes damaged = whole;
        damage_bytes(&damaged, &seed);
        write_file(path, damaged.at, damaged.size);
        refused += !try_loading(path);
    }
    EXPECT(refused > damage_rounds() / 4);
}
