/* NumPy's .npy and .npz files. */
#include "io/scratch.h"
#include "io/zips.h"

#include <string.h>

#define HEADER(descr, order, shape) "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }\n"

static struct bytes npy_bytes(uint8_t version, const char *header, const void *data, size_t size) {
    struct bytes file = {0};
    uint32_t length = (uint32_t)strlen(header);
    BYTES_ADD(&file, "\x93NUMPY");
    bytes_add(&file, (uint8_t[]){version, 0}, 2);
    bytes_add(&file, &length, version == 1 ? 2 : 4);
    bytes_add(&file, header, length);
    bytes_add(&file, data, size);
    return file;
}

static tn_tensor *load_made(uint8_t version, const char *header, const void *data, size_t size) {
    struct bytes file = npy_bytes(version, header, data, size);
    write_file("file", file.at, file.size);
    return tn_load_npy("file");
}

static tn_list *every_dtype(void) {
    tn_list *list =
        NAMED("scalar", SCALAR(3), "empty", MATRIX(0, 3, 0), "folder/\xc3\xa9.npy", tn_t(MATRIX(2, 2, 1, 2, 3)));
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++)
        if (dtype != TN_BFLOAT16)
            tn_list_append_named(list, tn_dtype_name(dtype), sample_of(dtype, TN_DIMS(3, 5)));
    return list;
}

/* ---- .npy ---- */

TEST(every_dtype_comes_back_from_npy) {
    scratch_begin();
    tn_list *saved = every_dtype();
    for (int64_t i = 0; i < tn_list_size(saved); i++) {
        EXPECT_OK(tn_save_npy(tn_list_get(saved, i), "file"));
        EXPECT_SAME_LIST(tn_load("file"), TN_LIST(tn_list_get(saved, i)));
    }
}

TEST(the_bytes_are_those_of_npy) {
    scratch_begin();
    EXPECT_OK(tn_save_npy(VECTOR_OF(TN_INT16, 1, -2), "file"));
    struct bytes file = read_file("file");
    const char start[] = "\x93NUMPY\1\0\x76\0{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }  ";
    EXPECT(file.size == 132 && memcmp(file.at, start, sizeof start - 1) == 0);
    EXPECT(memcmp(file.at + 126, " \n\1\0\xfe\xff", 6) == 0);
}

TEST_LOOP(fortran_order_gives_the_logical_values, 3) {
    scratch_begin();
    tn_tensor *loaded = load_made((uint8_t)(_i + 1), HEADER("'|u1'", "True", "(2, 3)"), "\1\4\2\5\3\6", 6);
    EXPECT_EQUAL(loaded, TENSOR(TN_UINT8, TN_DIMS(2, 3), 1, 2, 3, 4, 5, 6));
    EXPECT_DIMS(tn_strides(loaded), TN_DIMS(1, 2));
}

TEST(big_endian_numbers_are_turned_part_by_part) {
    scratch_begin();
    EXPECT_EQUAL(load_made(1, HEADER("'>i2'", "False", "(2,)"), "\1\2\xff\xfe", 4), VECTOR_OF(TN_INT16, 258, -2));
    EXPECT_EQUAL(load_made(1, HEADER("'>c8'", "False", "()"), "\x3f\x80\0\0\xc0\0\0\0", 8),
                 tn_complex(SCALAR(1), SCALAR(-2)));
}

TEST(headers_of_other_writers_load) {
    scratch_begin();
    EXPECT_EQUAL(load_made(1, "{\"shape\":(1L,2L,),\"fortran_order\":False,\"descr\":\"i1\"}", "\1\xff", 2),
                 TENSOR(TN_INT8, TN_DIMS(1, 2), 1, -1));
}

TEST(arrays_that_were_appended_to_a_file_load_in_turn) {
    scratch_begin();
    struct bytes file = npy_bytes(1, HEADER("'|u1'", "False", "(1,)"), "\7", 1);
    struct bytes second = npy_bytes(1, HEADER("'|b1'", "False", "(2,)"), "\0\1", 2);
    bytes_add(&file, second.at, second.size);
    write_file("file", file.at, file.size);
    EXPECT_SAME_LIST(tn_load("file"), TN_LIST(VECTOR_OF(TN_UINT8, 7), VECTOR_OF(TN_BOOL, 0, 1)));
    EXPECT_EQUAL(tn_load_npy("file"), VECTOR_OF(TN_UINT8, 7));
}

static const struct {
    const char *header;
    tn_status code;
    const char *fault;
} bad_headers[] = {
    {HEADER("'<u4'", "False", "(2,)"), TN_ERROR_DTYPE, "load_npy: file: the dtype uint32 (u4) is not supported"},
    {HEADER("'|O'", "False", "(1,)"), TN_ERROR_DTYPE, "the dtype object"},
    {HEADER("'<U2'", "False", "(1,)"), TN_ERROR_DTYPE, "the dtype str (U2)"},
    {HEADER("[('x', '<f8')]", "False", "(1,)"), TN_ERROR_DTYPE, "the structured dtype [('x', '<f8')]"},
    {HEADER("'<f4'", "False", "(3,)"), TN_ERROR_IO, "the data is cut short: it needs 12 bytes, and 8 are left"},
    {HEADER("'<f4'", "False", "(1,)"), TN_ERROR_IO, "4 bytes follow its data"},
    {HEADER("'<f4'", "False", "(1000000000000,)"), TN_ERROR_IO, "the data is cut short"},
    {HEADER("'<f4'", "False", "(4294967296, 4294967296)"), TN_ERROR_IO, "too large"},
    {HEADER("'<f4'", "False", "(-2,)"), TN_ERROR_IO, "negative"},
    {HEADER("'<f4'", "False", "(2,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), TN_ERROR_IO, "more than 16 dimensions"},
    {HEADER("'<f4'", "False", "(99999999999999999999,)"), TN_ERROR_IO, "malformed"},
    {HEADER("'<f4'", "maybe", "(2,)"), TN_ERROR_IO, "malformed at its byte 34"},
    {"{'descr': '<f4', 'shape': (2,)}", TN_ERROR_IO, "malformed"},
    {"{'descr': '<f4', 'shape': (2,), 'shape': (1,)}", TN_ERROR_IO, "malformed"},
    {"{'descr", TN_ERROR_IO, "malformed"},
};

TEST_LOOP(a_bad_npy_header_is_an_error_that_names_the_fault, COUNT_OF(bad_headers)) {
    scratch_begin();
    EXPECT_FAILURE(load_made(1, bad_headers[_i].header, "12345678", 8), NULL, bad_headers[_i].code,
                   bad_headers[_i].fault);
}

TEST(other_versions_and_other_formats_are_refused) {
    scratch_begin();
    EXPECT_ERROR(load_made(4, HEADER("'|u1'", "False", "()"), "1", 1), TN_ERROR_UNSUPPORTED, "version 4.0");
    tn_save_npz(TN_LIST(VECTOR(1)), "file");
    EXPECT_ERROR(tn_load_npy("file"), TN_ERROR_IO, "it is not an .npy file");
}

/* ---- .npz ---- */

static tn_status (*const save_npz[])(tn_list *, const char *) = {tn_save_npz, tn_save_npz_compressed};

TEST_LOOP(every_dtype_comes_back_from_npz, COUNT_OF(save_npz)) {
    scratch_begin();
    tn_list *saved = every_dtype();
    tn_list_append_named(saved, "many buffers long", sample_of(TN_FLOAT32, TN_DIMS(20000)));
    EXPECT_OK(save_npz[_i](saved, "file"));
    EXPECT_SAME_LIST(tn_load("file"), saved);
    EXPECT_OK(save_npz[_i](tn_list_new(), "file"));
    EXPECT(tn_list_size(tn_load("file")) == 0);
}

TEST(items_without_names_are_numbered_and_compression_shrinks) {
    scratch_begin();
    tn_tensor *zeros = MATRIX(30, 30, 0);
    tn_list *saved = NAMED("a", VECTOR(1));
    tn_list_append(saved, zeros);
    tn_save_npz(saved, "stored");
    tn_save_npz_compressed(saved, "deflated");
    EXPECT_SAME_LIST(tn_load("deflated"), NAMED("a", VECTOR(1), "arr_0", zeros));
    EXPECT(read_file("stored").size > 3600 && read_file("deflated").size < 500);
}

TEST(the_memory_limit_bounds_what_an_archive_expands_to) {
    scratch_begin();
    tn_scope scope = tn_scope_begin();
    tn_save_npz_compressed(NAMED("zeros", tn_zeros(TN_DIMS(3 << 20), TN_UINT8, tn_cpu())), "file");
    tn_scope_end(scope);
    tn_memory_trim(tn_cpu());
    EXPECT_OK(tn_memory_set_limit(tn_cpu(), 2 << 20));
    EXPECT_FAILURE(tn_load("file"), NULL, TN_ERROR_MEMORY, "load: file: \"zeros.npy\": ");
}

TEST(what_numpy_cannot_hold_is_refused) {
    scratch_begin();
    tn_tensor *x = VECTOR(1), *brain = VECTOR_OF(TN_BFLOAT16, 1);
    EXPECT_ERROR(tn_save_npy(brain, "file"), TN_ERROR_DTYPE, "save_npy: file: NumPy has no bfloat16");
    EXPECT_ERROR(tn_save_npy(NULL, "file"), TN_ERROR_HANDLE, "the tensor is NULL");
    EXPECT_ERROR(tn_save_npz(NAMED("a", x, "b", brain), "file"), TN_ERROR_DTYPE, "\"b\": NumPy has no bfloat16");
    EXPECT_ERROR(tn_save_npz(NAMED("a", x, "a", x), "file"), TN_ERROR_ARGUMENT, "used twice");
    EXPECT_ERROR(tn_save_npz(NAMED("\xff", x), "file"), TN_ERROR_ARGUMENT, "not UTF-8");
    EXPECT_ERROR(tn_save_npz(NULL, "file"), TN_ERROR_HANDLE, "expected a list");
    static char long_name[65533];
    memset(long_name, 'x', sizeof long_name - 1);
    EXPECT_ERROR(tn_save_npz(NAMED(long_name, x), "file"), TN_ERROR_ARGUMENT, "too long");
    ck_assert_str_eq(scratch_names(), "");
}

TEST(members_of_other_dtypes_are_named_or_skipped) {
    scratch_begin();
    struct bytes text = npy_bytes(1, HEADER("'|S2'", "False", "(1,)"), "ab", 2);
    struct bytes number = npy_bytes(1, HEADER("'|u1'", "False", "(1,)"), "\7", 1);
    WRITE_ZIP("file", true, MEMBER("set/", ""), {"names.npy", text.at, text.size},
              {"set/x.npy", number.at, number.size});
    EXPECT_ERROR(tn_load("file"), TN_ERROR_DTYPE, "file: \"names.npy\": the dtype bytes (S2)");
    EXPECT_SAME_LIST(load_skipping("file"), NAMED("set/x", VECTOR_OF(TN_UINT8, 7)));

    WRITE_ZIP("file", true, {"x.npy", number.at, number.size}, {"x", number.at, number.size});
    EXPECT_ERROR(load_skipping("file"), TN_ERROR_IO, "\"x\": the name is used twice");
    WRITE_ZIP("file", true, MEMBER("readme.txt", "no array here"));
    EXPECT_ERROR(load_skipping("file"), TN_ERROR_IO, "\"readme.txt\": it is not an .npy file");
}

/* The offsets are those of a member's entry in the directory, which starts with this. */
#define ENTRY "PK\1\2"

static const struct {
    const char *landmark;
    size_t offset;
    uint32_t value;
    tn_status code;
    const char *fault;
} bad_archives[] = {
    {"\x93NUMPY", 128, 0x12345678, TN_ERROR_IO, "\"a.npy\": cannot read it: CRC error"},
    {ENTRY, 10, 12, TN_ERROR_UNSUPPORTED, "compressed by method 12"},
    {ENTRY, 20, 5000, TN_ERROR_IO, "claim more bytes than the archive has"},
    {ENTRY, 24, 4000000000, TN_ERROR_IO, "132 bytes cannot expand to 4000000000"},
    {"PK\5\6", 0, 0, TN_ERROR_IO, "the zip archive is cut short"},
};

TEST_LOOP(a_bad_archive_is_an_error_that_names_the_fault, COUNT_OF(bad_archives)) {
    scratch_begin();
    tn_save_npz(NAMED("a", VECTOR(1)), "file");
    patch_file("file", bad_archives[_i].landmark, bad_archives[_i].offset, &bad_archives[_i].value, sizeof(uint32_t));
    EXPECT_FAILURE(tn_load("file"), NULL, bad_archives[_i].code, bad_archives[_i].fault);
}

TEST(damaged_numpy_files_are_errors) {
    scratch_begin();
    tn_save_npy(MATRIX(2, 2, 1, 2), "damaged.npy");
    expect_damage_is_handled("damaged.npy");
    for (int i = 0; i < COUNT_OF(save_npz); i++) {
        save_npz[i](NAMED("a", MATRIX(2, 2, 1, 2), "b", VECTOR_OF(TN_BOOL, 1, 0)), "damaged.npz");
        expect_damage_is_handled("damaged.npz");
    }
}
