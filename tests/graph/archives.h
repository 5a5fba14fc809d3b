/* The sample files, and changed copies of them. files/make_sample.py has the model that both hold. */
#ifndef TESTS_GRAPH_ARCHIVES_H
#define TESTS_GRAPH_ARCHIVES_H

#include "graph/programs.h"
#include "io/scratch.h"

#define SAMPLE FILES "sample.pt2"
/* It must load for ever, so it is never written again. */
#define VERSION_1 FILES "version_1.zip"

/* Members go by the ends of their paths. This gives one with a zero after it, for the caller to free. */
char *read_member(const char *path, const char *member);
/* Writes a copy in which a member has other bytes, or with NULL is left out. It returns the copy's path. */
const char *with_member(const char *path, const char *member, const void *data, size_t size);
/* The same, with each `from` in the member replaced. There must be one. Both have ' for ", and ` for '. */
const char *with_edit(const char *path, const char *member, const char *from, const char *to);

/* On test_device(). */
tn_program *load_for_test(const char *path);
/* Runs the sample's program, which has run `steps` times before, and checks both outputs. */
void expect_sample_results(tn_program *program, int64_t rows, int64_t columns, int steps);

#endif
