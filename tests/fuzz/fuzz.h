/* What the fuzz targets share. A target is one file that defines the first two functions; NAME.dict has its words.

   As in a test, an input runs in a scope of its own, from seed 0, and must leave no error pending, and no handle or
   byte allocated. The assertions of test.h work, and abort. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "support/test.h"

#include <stdlib.h>
#include <string.h>

#undef ck_abort_msg
#define ck_abort_msg(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), abort())

/* Gives one input to the library, and checks what comes of it. */
void try_input(const char *input, size_t size);
/* Calls add_seed for each input that a search starts from. */
void make_seeds(void);

void add_seed(const void *input, size_t size);
#define ADD_SEED(literal) add_seed(literal, sizeof(literal) - 1)

/* A target sets this while it keeps objects from one input to the next. Leaks are counted once it is false again. */
extern bool keeps_objects;

/* That a call either succeeded with no error, or failed with a message that has `fragment`. It clears the error, and
   gives its code. */
tn_status expect_outcome(bool succeeded, const char *fragment);
/* Whether ops on it end soon. A short file can hold a vast tensor whose strides are 0. */
bool is_small(tn_dims shape);
/* For what is printed only to see that it can be. */
FILE *nowhere(void);

#endif
