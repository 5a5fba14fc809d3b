/* An input that lists the members of an archive, or other parts, with no length or checksum for a change to spoil:

       --- archive/byteorder
       little
       --- archive/data.pkl
       ...

   A target that links this changes one member at a time, and one that is JSON mostly by its values. */
#ifndef TESTS_FUZZ_LISTING_H
#define TESTS_FUZZ_LISTING_H

#include "fuzz/fuzz.h"
#include "io/zips.h"

enum { MOST_MEMBERS = 40 };

/* The members end with one that has no name. Their data points into the input. */
struct listing {
    int count;
    struct zip_member at[MOST_MEMBERS + 1];
    char names[MOST_MEMBERS][64];
};

/* An input that is not a listing has no members. */
void listing_read(struct listing *listing, const char *input, size_t size);

/* Bytes for the caller to free. */
struct blob {
    char *data;
    size_t size;
};

struct blob blob_of_file(const char *path);
/* A stored zip archive of a listing. Any other input is taken as it is, so that archives themselves get damaged too. */
struct blob archive_of(const char *input, size_t size);

void add_listing_seed(const struct zip_member *members);
#define ADD_LISTING_SEED(...) add_listing_seed((const struct zip_member[]){__VA_ARGS__, {0}})
/* The listing of a zip file. */
void add_archive_seed(const char *path);
void add_file_seed(const char *path);

#endif
