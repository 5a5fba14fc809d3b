/* Pickles, spelled as torch.save writes them. Their storage "0" is `six_floats`. */
#ifndef TESTS_IO_PICKLES_H
#define TESTS_IO_PICKLES_H

#include <stddef.h>

/* Lengths and small integers are one byte, given as a string such as "\3". */
#define TEXT(length, text) "\x8c" length text
#define KEY(letter) TEXT("\1", letter)
#define INT(byte) "K" byte
#define TUPLE(items) "(" items "t"
#define LIST(items) "](" items "e"
#define DICT(pairs) "}(" pairs "u"
#define GLOBAL(module, name) "c" module "\n" name "\n"
#define CALL(module, name, arguments) GLOBAL(module, name) TUPLE(arguments) "R"
#define PUT(place) "q" place
#define GET(place) "h" place
#define NONE "N"
#define YES "\x88"
#define NO "\x89"

#define STORAGE(class, key)                                                                                            \
    TUPLE(TEXT("\7", "storage") GLOBAL("torch", class) KEY(key) TEXT("\6", "cuda:0") INT("\6")) "Q"
#define VIEW(storage, offset, shape, strides)                                                                          \
    storage INT(offset) TUPLE(shape) TUPLE(strides) NO CALL("collections", "OrderedDict", "")
#define REBUILD(arguments) CALL("torch._utils", "_rebuild_tensor_v2", arguments)
#define FLOATS(offset, shape, strides) REBUILD(VIEW(STORAGE("FloatStorage", "0"), offset, shape, strides))
#define PAIR FLOATS("\0", INT("\2"), INT("\1"))
#define BYTES(length, characters) CALL("_codecs", "encode", TEXT(length, characters) TEXT("\6", "latin1"))
#define NUMPY_DTYPE(code, order) CALL("numpy", "dtype", TEXT("\2", code)) TUPLE(INT("\3") KEY(order)) "b"

struct pickle {
    const char *bytes;
    size_t size;
};

#define PICKLE(body)                                                                                                   \
    { "\x80\4" body ".", sizeof(body) + 2 }

static const float six_floats[] = {1, 2, 3, 4, 5, 6};

static const struct pickle views =
    PICKLE(CALL("collections", "OrderedDict", "") "("                      /* its items follow the call */
           KEY("w") FLOATS("\0", INT("\2") INT("\3"), INT("\3") INT("\1")) /* whole */
           KEY("t") FLOATS("\0", INT("\3") INT("\2"), INT("\1") INT("\3")) /* transposed */
           KEY("x") FLOATS("\4", INT("\2") INT("\2"), INT("\0") INT("\1")) /* expanded */
           KEY("e") FLOATS("\7", INT("\0"), INT("\1"))                     /* past the end */
           KEY("p") CALL("torch._utils", "_rebuild_parameter", FLOATS("\5", "", "") YES NONE) /* a parameter */
           "u" DICT(TEXT("\x09", "_metadata") DICT(KEY("v") INT("\1"))) "b");

static const struct pickle checkpoint =
    PICKLE(DICT(KEY("o") DICT(INT("\0") DICT(KEY("m") PAIR PUT("\1"))) //
                KEY("l") LIST(YES NONE "J\xfe\xff\xff\xff"
                                       "\x8a\5\0\0\0\0\1"
                                       "G\x3f\xe0\0\0\0\0\0\0" GET("\1"))                                     //
                TEXT("\0", "") CALL("argparse", "Namespace", "") DICT(KEY("s") TEXT("\2", "\xc3\xa9")) "b"    //
                KEY("d") CALL("torch", "device", TEXT("\4", "cuda") INT("\1"))                                //
                KEY("t") GLOBAL("torch", "bfloat16")                                                          //
                KEY("p") CALL("pathlib", "PosixPath", KEY("/") KEY("x") KEY("y"))                             //
                KEY("b") BYTES("\3", "\1\xc3\xbf")                                                            //
                KEY("n") CALL("numpy._core.multiarray", "scalar", NUMPY_DTYPE("i2", ">") BYTES("\2", "\1\2")) //
                KEY("a") CALL("numpy.core.multiarray", "_reconstruct", "")                                    //
                TUPLE(INT("\1") TUPLE(INT("\2") INT("\2")) NUMPY_DTYPE("u1", "|") YES BYTES("\4", "\1\3\2\4")) "b"));

#endif
