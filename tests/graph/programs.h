/* Short ways to capture, run and look at programs. */
#ifndef TESTS_GRAPH_PROGRAMS_H
#define TESTS_GRAPH_PROGRAMS_H

#include "transforms/funcs.h"

#include <stdlib.h>
#include <string.h>

#define CAPTURE(function, data, ...) tn_program_capture(function, TN_LIST(__VA_ARGS__), data, NULL)
/* The first output. */
#define RUN(program, ...) tn_list_get(tn_program_run(program, TN_LIST(__VA_ARGS__)), 0)

/* The names of its calls in order, with spaces between, and "_" after each that writes.
   It lasts until the next call. */
static inline const char *calls_of(tn_program *program) {
    static char text[1000];
    *text = '\0';
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next))
        if (node->op)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s%.*s%s", *text ? " " : "",
                     (int)strcspn(tn_op_name(node->op), "."), tn_op_name(node->op), node->into ? "_" : "");
    return tn_error() ? tn_error() : text;
}

#define EXPECT_CALLS(program, expected) ck_assert_str_eq(calls_of(program), expected)

#endif
