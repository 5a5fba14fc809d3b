/* The limits of docs/files.md. Input past one is refused at little cost, and below them the cost is linear. */
#include "io/documents.h"
#include "io/pickles.h"
#include "io/scratch.h"
#include "io/zips.h"
#include "support/caps.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MIB = 1 << 20, MANY = 50000 };

static void expect_refusal_within(double seconds, int64_t bytes, const char *fault) {
    caps_begin(seconds, bytes);
    tn_load("file");
    caps_end();
    EXPECT_ERROR(0, TN_ERROR_IO, fault);
}

static void expect_quick_refusal(const char *fault) {
    expect_refusal_within(0.5, 16 * MIB, fault);
}

/* Anything quadratic in MANY takes many times as long. */
static tn_list *load_in_linear_time(const char *path, tn_metadata **strings) {
    caps_begin(4, 200 * MIB);
    tn_list *loaded = tn_load_with(path, NULL, strings);
    caps_end();
    return loaded;
}

/* ---- Safetensors ---- */

/* It frees the header. */
static void write_header(char *header) {
    FILE *file = fopen("file", "wb");
    EXPECT(file);
    fwrite(&(uint64_t){strlen(header)}, sizeof(uint64_t), 1, file);
    fputs(requote(header), file);
    EXPECT(fclose(file) == 0);
    free(header);
}

TEST(a_header_or_an_index_past_its_size_is_not_read) {
    scratch_begin();
    write_file("file", "\x01\xe1\xf5\x05\0\0\0\0{}", 10);
    EXPECT(truncate("file", 200000000) == 0);
    expect_quick_refusal("header has 100000001 bytes, and the limit is 100000000");
    write_file("file", "\xff\xff\xff\xff\xff\xff\xff\xff{}", 10);
    expect_quick_refusal("the limit is");
    write_text("file", "{\"weight_map\": {}}");
    EXPECT(truncate("file", 100000001) == 0);
    expect_quick_refusal("index has 100000001 bytes, and the limit is 100000000");
}

TEST(json_nests_only_so_deep) {
    scratch_begin();
    write_header(repeated("{'x':", "[", MIB, ""));
    expect_quick_refusal("maximum parsing depth");
}

TEST(a_shape_has_only_so_many_dimensions) {
    scratch_begin();
    write_header(repeated("{'x':{'dtype':'U8','data_offsets':[0,0],'shape':[", "1,", MANY, "0]}}"));
    expect_quick_refusal("more than 16 dimensions");
}

TEST(the_cost_of_a_header_and_an_index_is_linear_in_their_entries) {
    scratch_begin();
    write_header(repeated("{", "'#':{'dtype':'U8','shape':[0],'data_offsets':[0,0]},", MANY, "'__metadata__':{}}"));
    char *index = requote(repeated("{'weight_map':{", "'@':'file',", MANY - 1, "'0':'file'}}"));
    write_text("index.json", index);
    free(index);
    EXPECT(tn_list_size(load_in_linear_time("index.json", NULL)) == MANY);

    tn_metadata *strings;
    write_header(repeated("{'__metadata__':{", "'@':'',", MANY - 1, "'0':''}}"));
    EXPECT(load_in_linear_time("file", &strings) && tn_metadata_size(strings) == MANY);
}

/* ---- NumPy, and zip archives ---- */

TEST(an_npy_header_past_its_size_is_not_read) {
    scratch_begin();
    write_file("file", "\x93NUMPY\2\0\0\0\1\0{", 13);
    expect_quick_refusal("has 65536 bytes, and the limit is 65535");
    write_file("file", "\x93NUMPY\2\0\xff\xff\xff\xff{", 13);
    expect_quick_refusal("has 4294967295 bytes, and the limit is 65535");
}

TEST(no_memory_is_taken_for_data_that_the_file_cannot_hold) {
    scratch_begin();
    tn_memory_trim(tn_cpu());
    tn_memory_set_limit(tn_cpu(), 16 * MIB);
    write_file("file", "\x93NUMPY\1\0\x3c\0{'descr':'<f8','fortran_order':False,'shape':(4000000000,)} ", 70);
    expect_quick_refusal("it needs 32000000000 bytes, and 0 are left");
    tn_save_npz_compressed(NAMED("a", VECTOR(1)), "file");
    patch_file("file", "PK\1\2", 24, &(uint32_t){4000000000}, sizeof(uint32_t));
    expect_quick_refusal("cannot expand to 4000000000");
}

TEST(the_cost_of_an_archive_is_linear_in_its_members) {
    enum { MEMBERS = 20000 };
    static struct zip_member members[MEMBERS + 1];
    static char names[MEMBERS][16];
    scratch_begin();
    tn_save_npy(VECTOR(1), "array");
    struct bytes array = read_file("array");
    for (int i = 0; i < MEMBERS; i++) {
        snprintf(names[i], sizeof *names, "%d.npy", i);
        members[i] = (struct zip_member){names[i], array.at, array.size};
    }
    write_zip("file", members, false);
    EXPECT(tn_list_size(load_in_linear_time("file", NULL)) == MEMBERS);
}

/* ---- Pickles ---- */

/* A pickle of `first`, `count` times `each`, and `last`. None has a zero. */
static void write_pickle(const char *first, const char *each, int count, const char *last) {
    char *start = repeated("\x80\2", first, 1, ""), *pickle = repeated(start, each, count, last);
    WRITE_ZIP("file", false, {"a/data.pkl", pickle, strlen(pickle)}, {"a/data/0", six_floats, sizeof six_floats});
    free(pickle);
    free(start);
}

#define WRAP "\x85"
#define TWICE PUT("\1") GET("\1") "\x86"

TEST(a_pickle_past_its_size_is_not_read) {
    scratch_begin();
    write_zip_with_vast_member("file", (struct zip_member)MEMBER("a/byteorder", "little"), "a/data.pkl");
    expect_quick_refusal("has 100000001 bytes, and the limit is 100000000");
}

TEST(a_pickle_nests_only_so_deep) {
    scratch_begin();
    write_pickle(YES, WRAP, 64, ".");
    EXPECT(tn_list_size(tn_load("file")) == 1);
    write_pickle(YES, WRAP, 65, ".");
    expect_quick_refusal("nests more than 64 deep");
    write_pickle(YES, WRAP, 200000, ".");
    expect_refusal_within(0.5, 64 * MIB, "nests more than 64 deep");
}

TEST(a_pickle_makes_only_so_many_values) {
    scratch_begin();
    write_pickle(NONE, "(", 1 << 22, ".");
    expect_refusal_within(2, 100 * MIB, "makes more than 4194304 values");
}

TEST(a_pickle_flattens_to_only_so_much) {
    scratch_begin();
    write_pickle(YES, TWICE, 10, ".");
    EXPECT(tn_list_size(tn_load("file")) == 1024);
    write_pickle(NONE, TWICE, 60, ".");
    expect_quick_refusal("flattens to more than 16 MiB plus 64 times its size");

    /* Padding buys bytes, but no more values. */
    char *doubled = repeated(NONE, TWICE, 23, "");
    write_pickle(doubled, "\x95ignored!", 600000, ".");
    free(doubled);
    expect_refusal_within(8, 16 * MIB, "flattens to more than 4194304 values");
}

TEST(the_cost_of_a_pickle_is_linear_in_its_values) {
    scratch_begin();
    write_pickle("]" FLOATS("\1", "", "") PUT("\1") "a",
                 GET("\1") "\x94"
                           "a" KEY("s") "a",
                 MANY, ".");
    tn_metadata *strings;
    EXPECT(tn_list_size(load_in_linear_time("file", &strings)) == MANY + 1 && tn_metadata_size(strings) == MANY);
}
