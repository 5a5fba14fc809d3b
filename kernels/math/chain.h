/* The arguments of _pointwise_chain_, which its shape rule, its kernels and the runner share. docs/kernels/pointwise.md
   has the contract. */
#ifndef KERNELS_MATH_CHAIN_H
#define KERNELS_MATH_CHAIN_H

#include <tensor/backend.h>

enum { CHAIN_RESULTS, CHAIN_OPERANDS, CHAIN_LINKS, CHAIN_NUMBERS, CHAIN_DTYPE, CHAIN_PREPARE, CHAIN_ARGS };

enum {
    CHAIN_MOST_ARRAYS = TN_LOOP_MAX_OPERANDS, /* results and operands together */
    CHAIN_MOST_NUMBERS = 24,
    CHAIN_MOST_LINKS = 32,
    CHAIN_MOST_INPUTS = 4,
    /* Values are numbered: the operands from 0, then the numbers and the links from these. */
    CHAIN_FIRST_NUMBER = CHAIN_MOST_ARRAYS,
    CHAIN_FIRST_LINK = CHAIN_FIRST_NUMBER + CHAIN_MOST_NUMBERS,
    CHAIN_VALUES = CHAIN_FIRST_LINK + CHAIN_MOST_LINKS,
    CHAIN_NOT_STORED = -1
};

/* A row of `links`. */
typedef struct chain_link {
    int32_t formula;
    int32_t dtype;  /* that its value is rounded to; for bool, the formula must give 0 or 1 */
    int32_t result; /* the item of `results` that gets it, or CHAIN_NOT_STORED */
    int32_t inputs[CHAIN_MOST_INPUTS];
} chain_link;

enum { CHAIN_LINK_WORDS = sizeof(chain_link) / sizeof(int32_t) };

/* Formula 0 passes its input on, and the others follow pointwise_list.h. */
enum {
    CHAIN_COPY,
#define POINTWISE(op, name, inputs, types, tier) CHAIN_FORMULA_##name,
#include "math/pointwise_list.h"
#undef POINTWISE
    CHAIN_FORMULAS
};

typedef struct chain_formula_facts {
    const char *op, *name;
    int inputs;
    bool takes_reals;
} chain_formula_facts;

static inline const chain_formula_facts *chain_formula(int formula) {
    enum { HAS_INTEGER = 0, HAS_COMPLEX = 0, HAS_REAL = 1, HAS_ORDERED = 1, HAS_INEXACT = 1, HAS_ALL = 1 };
    static const chain_formula_facts facts[] = {
        {"copy", "", 1, true},
#define POINTWISE(op, name, inputs, types, tier) {op, #name, inputs, HAS_##types != 0},
#include "math/pointwise_list.h"
#undef POINTWISE
    };
    return &facts[formula];
}

/* Whether a link can have this dtype. */
static inline bool chain_stores(int32_t dtype) {
    return dtype == TN_BOOL || (dtype >= TN_FLOAT16 && dtype <= TN_FLOAT64);
}

#endif
