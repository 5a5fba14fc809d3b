/* What the library knows of each dtype. */
#ifndef CORE_DTYPE_H
#define CORE_DTYPE_H

#include <tensor/backend.h>

/* In the order of promotion: a value may be written to a tensor of its own category or a later one. */
enum dtype_category { CATEGORY_BOOL, CATEGORY_INTEGER, CATEGORY_REAL, CATEGORY_COMPLEX };

struct dtype_facts {
    const char *name;
    uint8_t size;
    enum dtype_category category;
    int digits;             /* whole numbers up to 2^digits are exact */
    double lowest, highest; /* the finite range, of each part if complex */
};

extern const struct dtype_facts dtype_facts[TN_COMPLEX128 + 1];

static inline bool dtype_is_valid(int64_t dtype) {
    return dtype >= TN_BOOL && dtype <= TN_COMPLEX128;
}

static inline int64_t dtype_size(tn_dtype dtype) {
    return dtype_facts[dtype].size;
}

static inline enum dtype_category dtype_category(tn_dtype dtype) {
    return dtype_facts[dtype].category;
}

/* Real or complex: the dtypes that can have gradients. */
static inline bool dtype_is_inexact(tn_dtype dtype) {
    return dtype_category(dtype) >= CATEGORY_REAL;
}

/* What a Python number of this category becomes: bool, int64, float32 or complex64. */
tn_dtype dtype_default(enum dtype_category category);
/* The dtype that a number of the same category has. */
tn_dtype dtype_widest(tn_dtype dtype);
/* The dtype of a complex one's parts; any other is returned as it is. */
tn_dtype dtype_real(tn_dtype dtype);
bool dtype_check(tn_dtype dtype, const char *caller);

#endif
