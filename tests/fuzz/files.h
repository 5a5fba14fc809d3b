/* What the targets for files of tensors share. They work in the scratch folder. */
#ifndef TESTS_FUZZ_FILES_H
#define TESTS_FUZZ_FILES_H

#include "fuzz/listing.h"
#include "io/scratch.h"

/* Loads a file with each set of options, and checks that they agree. Gives its tensors, which it has read; or NULL. */
tn_list *try_file(const char *path);
/* The same for the archive of an input. */
tn_list *try_archive(const char *input, size_t size);
/* The same names, dtypes, shapes and bits, in order. */
void expect_identical(tn_list *actual, tn_list *expected);

/* A matrix of each dtype but one, an empty tensor and one with no dimensions. */
tn_list *sample_tensors(tn_dtype left_out);

#endif
