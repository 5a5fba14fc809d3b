/* PyTorch's .pt files. */
#include "io/pickles.h"
#include "io/scratch.h"
#include "io/zips.h"

#include <stdlib.h>
#include <string.h>

static const char *write_pt(struct pickle pickle) {
    WRITE_ZIP("file", false, {"mod\xc3\xa8le/data.pkl", pickle.bytes, pickle.size},
              {"mod\xc3\xa8le/data/0", six_floats, sizeof six_floats});
    return "file";
}

#define PT_FILE(body) write_pt((struct pickle)PICKLE(body))

static tn_tensor *number(tn_dtype dtype, double value) {
    return TENSOR(dtype, TN_NO_DIMS, value);
}

/* ---- Tensors ---- */

TEST(views_have_their_logical_values_and_share_their_storage) {
    scratch_begin();
    tn_load_options options = tn_load_defaults();
    options.device = test_device();
    tn_list *loaded = tn_load_with(write_pt(views), &options, NULL);
    tn_tensor *whole = MATRIX(2, 3, 1, 2, 3, 4, 5, 6);
    EXPECT_SAME_LIST(loaded, NAMED("w", whole, "t", tn_t(whole), "x", MATRIX(2, 2, 5, 6), "e",
                                   TENSOR(TN_FLOAT32, TN_DIMS(0), 0), "p", SCALAR(6)));
    tn_tensor *parameter = tn_list_find(loaded, "p");
    EXPECT(tn_device_equal(tn_tensor_device(parameter), test_device()) && !tn_requires_grad(parameter));
    tn_zero_(parameter);
    EXPECT_EQUAL(tn_list_find(loaded, "t"), MATRIX(3, 2, 1, 4, 2, 5, 3, 0));
}

static const char *const storage_classes[] = {"Bool", "Byte",     "Char",  "Short",  "Int",          "Long",
                                              "Half", "BFloat16", "Float", "Double", "ComplexFloat", "ComplexDouble"};

TEST_LOOP(every_class_of_storage_loads, COUNT_OF(storage_classes)) {
    scratch_begin();
    tn_dtype dtype = (tn_dtype)(TN_BOOL + _i);
    tn_tensor *saved = tn_to_device(sample_of(dtype, TN_DIMS(6)), tn_cpu());
    struct bytes pickle = {0};
    BYTES_ADD(&pickle, "\x80\2" GLOBAL("torch._utils", "_rebuild_tensor") "((" NONE "ctorch\n");
    bytes_add(&pickle, storage_classes[_i], strlen(storage_classes[_i]));
    BYTES_ADD(&pickle, "Storage\n" KEY("0") "tQ" INT("\0") TUPLE(INT("\6")) TUPLE(INT("\1")) "tR.");
    WRITE_ZIP("file", true, {"a/data/0", tn_data_ptr(saved), 6 * tn_dtype_size(dtype)},
              {"a/data.pkl", pickle.at, pickle.size});
    EXPECT_SAME_LIST(tn_load("file"), TN_LIST(saved));
}

TEST(lazy_flags_and_a_separate_dtype_are_applied) {
    scratch_begin();
    tn_list *loaded = tn_load(PT_FILE(
        DICT(KEY("c") REBUILD(VIEW(STORAGE("ComplexFloatStorage", "0"), "\1", "", "") DICT(TEXT("\4", "conj") YES)) //
             KEY("n") REBUILD(VIEW(STORAGE("FloatStorage", "0"), "\1", "", "") DICT(TEXT("\3", "neg") YES))         //
             KEY("d") CALL("torch._utils", "_rebuild_tensor_v3",
                           VIEW(STORAGE("UntypedStorage", "0"), "\1", "", "") GLOBAL("torch", "float32")))));
    EXPECT_SAME_LIST(loaded, NAMED("c", tn_complex(SCALAR(3), SCALAR(-4)), "n", SCALAR(-2), "d", SCALAR(2)));
}

TEST(a_big_endian_file_is_turned) {
    scratch_begin();
    struct zip_member members[] = {MEMBER("a/byteorder", "big"),
                                   MEMBER("a/data.pkl", "\x80\2" PAIR "."),
                                   MEMBER("a/data/0", "\x3f\x80\0\0\xc0\0\0\0"),
                                   {0}};
    write_zip("file", members, false);
    EXPECT_SAME_LIST(tn_load("file"), TN_LIST(VECTOR(1, -2)));
    members[0].data = "odd";
    write_zip("file", members, false);
    EXPECT_ERROR(tn_load("file"), TN_ERROR_IO, "its byte order is \"odd\"");
}

/* ---- Checkpoints ---- */

TEST(a_nested_checkpoint_gives_dotted_names_and_strings) {
    scratch_begin();
    tn_metadata *strings;
    EXPECT_SAME_LIST(tn_load_with(write_pt(checkpoint), NULL, &strings),
                     NAMED("o.0.m", VECTOR(1, 2), "l.0", number(TN_BOOL, 1), "l.2", number(TN_INT64, -2), "l.3",
                           number(TN_INT64, 0x1p32), "l.4", number(TN_FLOAT64, 0.5), "l.5", VECTOR(1, 2), "b",
                           VECTOR_OF(TN_UINT8, 1, 255), "n", number(TN_INT16, 258), "a",
                           TENSOR(TN_UINT8, TN_DIMS(2, 2), 1, 2, 3, 4)));
    EXPECT(tn_metadata_size(strings) == 4);
    ck_assert_str_eq(tn_metadata_get(strings, ".s"), "\xc3\xa9");
    ck_assert_str_eq(tn_metadata_get(strings, "d"), "cuda:1");
    ck_assert_str_eq(tn_metadata_get(strings, "t"), "torch.bfloat16");
    ck_assert_str_eq(tn_metadata_get(strings, "p"), "/x/y");
}

TEST(nothing_is_executed_and_what_is_unsupported_can_be_skipped) {
    scratch_begin();
    PT_FILE(DICT(KEY("h") LIST(CALL("posix", "mkdir", TEXT("\4", "made")) PAIR) //
                 KEY("q") REBUILD(VIEW(STORAGE("QInt8Storage", "0"), "\0", "", "")) NONE PAIR));
    EXPECT_ERROR(tn_load("file"), TN_ERROR_UNSUPPORTED, "load: file: \"h.0\": it needs posix.mkdir");
    EXPECT_SAME_LIST(load_skipping("file"), NAMED("h.1", VECTOR(1, 2)));
    EXPECT_ERROR(load_skipping(PT_FILE(CALL("posix", "mkdir", TEXT("\4", "made")))), TN_ERROR_UNSUPPORTED, "mkdir");
    ck_assert_str_eq(scratch_names(), "file ");
}

TEST(other_kinds_of_file_say_what_to_do) {
    scratch_begin();
    WRITE_ZIP("file", false, MEMBER("a/data.pkl", "\x80\2N."), MEMBER("a/constants.pkl", "\x80\2)."));
    EXPECT_ERROR(tn_load("file"), TN_ERROR_UNSUPPORTED, "TorchScript");
    WRITE_ZIP("file", false, MEMBER("a/data.pkl", "(dp0\n."));
    EXPECT_ERROR(tn_load("file"), TN_ERROR_UNSUPPORTED, "protocol 2 to 5");
    write_text("file", "\x80\2\x8a\x0a and so on");
    EXPECT_ERROR(tn_load("file"), TN_ERROR_UNSUPPORTED, "legacy format");
}

/* ---- Faults ---- */

static const struct {
    struct pickle pickle;
    tn_status code;
    const char *fault;
} bad_pickles[] = {
    {PICKLE(DICT(KEY("q") CALL("torch._utils", "_rebuild_qtensor", VIEW(STORAGE("QInt8Storage", "0"), "\0", "", "")))),
     TN_ERROR_DTYPE, "\"q\": the dtype torch.QInt8Storage is not supported"},
    {PICKLE(CALL("numpy.core.multiarray", "scalar", NUMPY_DTYPE("u4", "<") BYTES("\4", "1234"))), TN_ERROR_DTYPE,
     "uint32"},
    {PICKLE(CALL("models", "Net", "") DICT(TEXT("\x08", "_modules") "}") "b"), TN_ERROR_UNSUPPORTED,
     "a whole module (models.Net)"},
    {PICKLE(CALL("collections", "OrderedDict", LIST(TUPLE(KEY("x") PAIR)))), TN_ERROR_UNSUPPORTED, "OrderedDict"},
    {PICKLE(STORAGE("FloatStorage", "0")), TN_ERROR_UNSUPPORTED, "a bare storage"},
    {PICKLE(DICT(NONE PAIR)), TN_ERROR_UNSUPPORTED, "a key that is neither"},
    {PICKLE(DICT(KEY("x") FLOATS("\5", INT("\2"), INT("\1")))), TN_ERROR_IO, "\"x\": as_strided"},
    {PICKLE(FLOATS("\0", INT("\2"), "")), TN_ERROR_IO, "as_strided"},
    {PICKLE(FLOATS("\5", INT("\2"), "J\xff\xff\xff\xff")), TN_ERROR_IO, "negative"},
    {PICKLE(FLOATS("\0", NONE, INT("\1"))), TN_ERROR_IO, "not an integer"},
    {PICKLE(REBUILD(VIEW(STORAGE("FloatStorage", "1"), "\0", "", ""))), TN_ERROR_IO, "\"data/1\": the archive lacks"},
    {PICKLE(REBUILD(VIEW(STORAGE("ComplexDoubleStorage", "0"), "\0", "", ""))), TN_ERROR_IO, "8 bytes follow its data"},
    {PICKLE(REBUILD(NONE)), TN_ERROR_IO, "lacks its storage"},
    {PICKLE(DICT(KEY("0") PAIR INT("\0") PAIR)), TN_ERROR_IO, "\"0\": the name is used twice"},
    {PICKLE(BYTES("\3", "\xe2\x82\xac")), TN_ERROR_IO, "not Latin-1"},
    {PICKLE("]" PUT("\0") GET("\0") "a"), TN_ERROR_IO, "or holds itself"},
    {PICKLE(GET("\0")), TN_ERROR_IO, "the pickle recalls a value that it never stored at its byte 2"},
    {PICKLE(NONE "r\xff\xff\x3f\0"), TN_ERROR_IO, "too large a memo"},
    {PICKLE(NONE "r\xff\xff\xff\xff"), TN_ERROR_IO, "too large a memo"},
    {PICKLE("X\xff\xff\xff\xff"), TN_ERROR_IO, "is cut short"},
    {PICKLE(""), TN_ERROR_IO, "lacks an operand"},
    {PICKLE(NONE "t"), TN_ERROR_IO, "lacks a mark"},
    {PICKLE(DICT(NONE)), TN_ERROR_IO, "a key without a value"},
    {PICKLE(NONE NONE "a"), TN_ERROR_IO, "a value of the wrong kind"},
    {PICKLE(NONE NONE "R"), TN_ERROR_IO, "not a tuple"},
    {PICKLE("\xff"), TN_ERROR_IO, "an unknown instruction"},
};

TEST_LOOP(a_bad_pickle_is_an_error_that_names_the_fault, COUNT_OF(bad_pickles)) {
    scratch_begin();
    EXPECT_FAILURE(tn_load(write_pt(bad_pickles[_i].pickle)), NULL, bad_pickles[_i].code, bad_pickles[_i].fault);
}

/* The archive's checksum would catch damage to the pickle, so it is done before the archive is made. */
TEST(damaged_pt_files_are_errors) {
    scratch_begin();
    expect_damage_is_handled(PT_FILE(DICT(KEY("x") PAIR)));
    unsigned seed = 1;
    int refused = 0;
    for (int round = 0; round < damage_rounds(); round++) {
        const struct pickle *whole = round % 2 ? &views : &checkpoint;
        struct bytes damaged = {0};
        bytes_add(&damaged, whole->bytes, whole->size);
        damage_bytes(&damaged, &seed);
        refused += !try_loading(write_pt((struct pickle){damaged.at, damaged.size}));
    }
    EXPECT(refused > damage_rounds() / 2);
}
