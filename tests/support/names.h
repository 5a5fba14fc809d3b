/* Asserting the names of a list's items. */
#ifndef TESTS_SUPPORT_NAMES_H
#define TESTS_SUPPORT_NAMES_H

#include "support/test.h"

#include <string.h>

/* NULL if the names, joined by spaces and with "-" for none, are `expected`; otherwise those that were found. */
static inline const char *test_compare_names(tn_list *list, const char *expected) {
    static char found[4000];
    found[0] = '\0';
    for (int64_t i = 0; i < tn_list_size(list); i++) {
        const char *name = tn_list_name(list, i);
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s", i > 0 ? " " : "", name ? name : "-");
    }
    return tn_error() ? tn_error() : strcmp(found, expected) == 0 ? NULL : found;
}

#define EXPECT_LIST_NAMES(list, expected) EXPECT_NO_PROBLEM(test_compare_names(list, expected))

#endif
