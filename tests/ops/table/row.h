/* The test table: one row for each registered op. An op without a row fails the suite.

       POINTWISE("exp", ALL, exp(a), {"x"}, .results = {FLOATING});
       ROW("mm", NUMBERS, {"<2,3> <3,4>", "<2,0> <0,4>", "<2,3> <4,5> ! SHAPE cannot multiply"}, .model = product);

   A row gives the op's name, the dtypes that it takes, and sample calls. Each sample is run in every one of those
   dtypes, in several layouts, in place, into given outputs, and on the meta device; its first and second derivatives
   are checked against finite differences, forward mode against reverse, vmap against a loop, and a runner against the
   interpreter; and any other dtype must be refused. CK_RUN_CASE=mm runs one row.

   A sample is the op's arguments, with spaces between:

       <2,3>  <>          a random tensor of the dtype under test, in (-2, 2); integers are four times as large
       +<2,3>             the same, in (0.5, 2)
       x  +x              the same, once for each of a set of shapes that broadcast, and once with NaN and its like
       <2,3>{1,2}         with these values, repeated; {..} counts from 0
       int64<3>           with a dtype of its own
       const <3>          one that has no gradient; tensors with given values have none either
       (<2> None)  [2,3]  a Tensor[] and an int[]; and [0.5,2] is a float[]
       2  0.5  True  None  'tanh'  float64  channels_last  contiguous_format
       dtype  device      the ones under test

   It may start with the name of a set of dtypes to keep to, as in "inexact: x x 0.5". It may end with "->" and its
   results, as tensors with or without values; or with "!", an error's code, and part of its message. The tensors that
   an op writes count as further results.

   Expected values are the sample's own if it has them, and otherwise those of the row's formula or model. Failing
   both, they are the op's own in double precision on the CPU, and some other sample must have values. */
#ifndef TESTS_OPS_TABLE_ROW_H
#define TESTS_OPS_TABLE_ROW_H

#include "support/test.h"

#include <tensor/op.h>
#include <tgmath.h>

enum dtype_set {
    BOOL = 1 << TN_BOOL,
    SIGNED = 1 << TN_INT8 | 1 << TN_INT16 | 1 << TN_INT32 | 1 << TN_INT64,
    INTEGER = 1 << TN_UINT8 | SIGNED,
    REAL = 1 << TN_FLOAT16 | 1 << TN_BFLOAT16 | 1 << TN_FLOAT32 | 1 << TN_FLOAT64,
    COMPLEX = 1 << TN_COMPLEX64 | 1 << TN_COMPLEX128,
    INEXACT = REAL | COMPLEX,
    ORDERED = INTEGER | REAL,
    NUMBERS = INTEGER | INEXACT,
    ALL = BOOL | NUMBERS
};

/* A result's dtype, given the one under test. */
enum result_rule {
    SAME,
    FLOATING,   /* float32 for bool and the integers */
    SUMMED,     /* int64 for bool and the integers */
    REAL_PART,  /* the real dtype of a complex one */
    AS_COMPLEX, /* complex128 for it and float64, and otherwise complex64 */
    AS_REAL,    /* the real dtype of that */
    STATISTIC,  /* float32 for the 16-bit reals */
    TRUTH,      /* bool */
    OLD_TRUTH,  /* bool, but uint8 for uint8 */
    INFO,       /* int32 */
    INDEX,      /* int64 */
    HOST_INDEX, /* int64, on the CPU whatever the device */
    HOST_TRUTH, /* bool, likewise */
    HOST_NUMBER /* the widest dtype of its kind, likewise */
};

enum row_flag {
    VIEW = 1 << 0,          /* the results share the memory of a contiguous input */
    MAY_ALIAS = 1 << 1,     /* they share it for some arguments */
    RANDOM = 1 << 2,        /* values can be compared only with the CPU's, in the same dtype and layout */
    UNINITIALISED = 1 << 3, /* values cannot be compared */
    CONTIGUOUS = 1 << 4,    /* other layouts are errors, or mean something else */
    FINITE = 1 << 5,        /* the formula does not say what NaN and the infinities give */
    NO_DERIVATIVE = 1 << 6, /* asking for a gradient is an error */
    CUTS_GRADIENT = 1 << 7, /* the results do not require a gradient, although they depend on the inputs */
    ONE_GRADIENT = 1 << 8,  /* only the first result has a derivative */
    READS_VALUES = 1 << 9,  /* it needs elements on the host, so it waits for a GPU, and may fail on the meta device */
    FIRST_ORDER = 1 << 10,  /* asking for a second derivative is an error, and forward mode may be */
    REVERSE_ONLY = 1 << 11  /* forward mode is an error */
};

enum { MAX_SAMPLES = 24, MAX_OPERANDS = 4 };

typedef double complex number;
struct model;

struct row {
    TTest test; /* its name is the op's */
    unsigned dtypes;
    const char *samples[MAX_SAMPLES];
    enum result_rule results[TN_MAX_RESULTS];
    unsigned flags;
    /* An independent account of the op: a formula for one element, or plain loops over whole arrays (model.h). */
    double (*real_formula)(double a, double b, double c, double d);
    number (*complex_formula)(number a, number b, number c, number d);
    void (*model)(const struct model *model);
    /* Replaces arguments that have to agree with the others, just before each call. */
    void (*prepare)(tn_value *args);
    /* Replaces results that are not unique, such as eigenvectors, with a form that is. It is written in ops. */
    void (*settle)(tn_list *results);
};

void row_add(const struct row *row);
/* The row of the op with this name, or NULL. */
const struct row *row_find(const char *name);
void row_run(int index);

#define ROW_JOIN(prefix, line) prefix##line
#define ROW_NAME(prefix, line) ROW_JOIN(prefix, line)

#define ROW(op, ...)                                                                                                   \
    static const struct row ROW_NAME(row_, __LINE__);                                                                  \
    __attribute__((constructor)) static void ROW_NAME(add_row_, __LINE__)(void) {                                      \
        row_add(&ROW_NAME(row_, __LINE__));                                                                            \
    }                                                                                                                  \
    static const struct row ROW_NAME(row_, __LINE__) = {{op, row_run, __FILE__, __LINE__}, .dtypes = __VA_ARGS__}

#define ROW_FORMULA(type, prefix, formula)                                                                             \
    static type ROW_NAME(prefix, __LINE__)(type a, type b, type c, type d) {                                           \
        (void)a, (void)b, (void)c, (void)d;                                                                            \
        return (formula);                                                                                              \
    }

/* `formula` is a type-generic expression in the op's arguments a, b, c and d. One that is left out counts as 1. */
#define REAL_POINTWISE(op, dtypes, formula, ...)                                                                       \
    ROW_FORMULA(double, real_, formula)                                                                                \
    ROW(op, dtypes, __VA_ARGS__, .real_formula = ROW_NAME(real_, __LINE__))
#define POINTWISE(op, dtypes, formula, ...)                                                                            \
    ROW_FORMULA(number, complex_, formula)                                                                             \
    REAL_POINTWISE(op, dtypes, formula, __VA_ARGS__, .complex_formula = ROW_NAME(complex_, __LINE__))

#endif
