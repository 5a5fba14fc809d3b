/* The .pt files of torch.save. An input is such a file, or the listing of one. */
#include "fuzz/files.h"
#include "io/pickles.h"

void try_input(const char *input, size_t size) {
    try_archive(input, size);
}

static const struct pickle others[] = {
    PICKLE(LIST(REBUILD(VIEW(STORAGE("ComplexFloatStorage", "0"), "\1", "", "")
                            DICT(TEXT("\4", "conj") YES TEXT("\3", "neg") YES)))),
    PICKLE(CALL("torch._utils", "_rebuild_tensor_v3",
                VIEW(STORAGE("UntypedStorage", "0"), "\1", "", "") GLOBAL("torch", "bool"))),
    PICKLE(CALL("torch._tensor", "_rebuild_from_type_v2",
                GLOBAL("torch._utils", "_rebuild_tensor") NONE TUPLE(VIEW(STORAGE("HalfStorage", "0"), "\0", "", "")))),
    PICKLE(LIST(CALL("torch", "Size", TUPLE(INT("\2"))) CALL("__builtin__", "set", LIST(YES))
                    CALL("collections", "deque", "") NO "a")),
    PICKLE(CALL("collections", "defaultdict", NONE) KEY("c") CALL("builtins", "complex", "G12345678G12345678") "s"),
    PICKLE(LIST(CALL("builtins", "bytearray", BYTES("\2", "ab")) CALL("builtins", "bytes", "") "C\2ab\x8a\x09"
                                                                                               "123456789")),
    PICKLE(CALL("numpy._core.numeric", "_frombuffer",
                "\x96\4\0\0\0\0\0\0\0abcd" NUMPY_DTYPE("i2", "<") TUPLE(INT("\2") INT("\1")) KEY("F"))),
    PICKLE("\x95\0\0\0\0\0\0\0\0" TEXT("\5", "types")
               TEXT("\x0f", "SimpleNamespace") "\x93\x94)\x81" DICT(KEY("x") PAIR) "b"),
    PICKLE(DICT(KEY("m") CALL("models", "Net", "") DICT(TEXT("\x08", "_modules") "}") "b" NONE PAIR)),
    PICKLE("\x8f(" YES NO "\x90" PUT("\1") GET("\1") "\x86(" NONE "1" NONE "0("
                                                     "M\1\1\x91" YES "\x87"),
};

static void add_pickle_seed(struct pickle pickle) {
    ADD_LISTING_SEED({"a/data/0", six_floats, sizeof six_floats}, {"a/data.pkl", pickle.bytes, pickle.size});
}

void make_seeds(void) {
    add_pickle_seed(views);
    add_pickle_seed(checkpoint);
    for (int i = 0; i < COUNT_OF(others); i++)
        add_pickle_seed(others[i]);
    scratch_begin();
    WRITE_ZIP("seed", true, MEMBER("a/byteorder", "big"), MEMBER("a/data/0", "12345678"),
              MEMBER("a/data.pkl", "\x80\2" PAIR "."));
    add_archive_seed("seed");
    add_file_seed("seed");
}
