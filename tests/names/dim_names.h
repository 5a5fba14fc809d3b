/* Making tensors with names, and asserting a tensor's names. */
#ifndef TESTS_NAMES_DIM_NAMES_H
#define TESTS_NAMES_DIM_NAMES_H

#include "support/test.h"

#include <string.h>

#define NAMED(names, ...) tn_rename(test_uniform(TN_FLOAT32, TN_DIMS(__VA_ARGS__), 0.1, 0.9), names)

/* NULL if the names, joined by spaces and with "-" for none, are `expected`; otherwise those that were found. */
static inline const char *compare_dim_names(tn_tensor *tensor, const char *expected) {
    static char found[200];
    found[0] = '\0';
    for (int64_t d = 0; d < tn_dim(tensor); d++) {
        const char *name = tn_dim_name(tensor, d);
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s", d > 0 ? " " : "", name ? name : "-");
    }
    return tn_error() ? tn_error() : strcmp(found, expected) == 0 ? NULL : found;
}

#define EXPECT_NAMES(tensor, expected) EXPECT_NO_PROBLEM(compare_dim_names(tensor, expected))

#endif
