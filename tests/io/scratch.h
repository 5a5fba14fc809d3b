/* What the tests of files share: a scratch folder, and bytes to build files from. */
#ifndef TESTS_IO_SCRATCH_H
#define TESTS_IO_SCRATCH_H

#include "support/test.h"

/* Empties the scratch folder, and makes it the working directory. It is removed when the program ends. */
void scratch_begin(void);
/* The names in the scratch folder, hidden ones too, sorted and with a space after each. */
const char *scratch_names(void);

/* Room for any file that a test builds by hand. */
struct bytes {
    size_t size;
    char at[8192];
};

void bytes_add(struct bytes *bytes, const void *data, size_t size);
/* A string literal, which may hold zeros. */
#define BYTES_ADD(bytes, literal) bytes_add(bytes, literal, sizeof(literal) - 1)

void write_file(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);
struct bytes read_file(const char *path);

/* NAMED("weight", w, "bias", b) makes a named list. */
tn_list *named_list(const void *const *pairs, int count);
#define NAMED(...) named_list((const void *[]){__VA_ARGS__}, COUNT_OF(((const void *[]){__VA_ARGS__})))

/* Whole numbers from 0 to 99; complex ones have two different parts. */
tn_tensor *sample_of(tn_dtype dtype, tn_dims shape);

/* The same names, in order, with equal tensors. */
const char *compare_lists(tn_list *actual, tn_list *expected);
#define EXPECT_SAME_LIST(actual, expected) EXPECT_NO_PROBLEM(compare_lists(actual, expected))

/* With the option skip_unsupported. */
tn_list *load_skipping(const char *path);

/* Returns whether the file loaded, and then reads its elements. Otherwise it clears the error, which must name the
 * file. */
bool try_loading(const char *path);
/* Changes up to three bytes. */
void damage_bytes(struct bytes *bytes, unsigned *seed);
/* How many damaged copies of each file to try. TN_TEST_DAMAGE_ROUNDS asks for a longer search. */
int damage_rounds(void);
/* Loads the file cut at every length, which must fail, and with seeded damage, which may. Errors must name the file. */
void expect_damage_is_handled(const char *path);

#endif
