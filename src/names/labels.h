/* The names of a tensor's dimensions, as a value to work on. */
#ifndef NAMES_LABELS_H
#define NAMES_LABELS_H

#include "core/tensor.h"

enum { NAME_SIZE = 64 };

/* The texts are borrowed. NULL is a dimension without a name. */
struct labels {
    int64_t count;
    const char *at[TN_MAX_DIMS];
};

struct labels_text {
    char text[TN_MAX_DIMS * (NAME_SIZE + 1) + 2];
};

/* NULL, which is how a call holds a literal number, has no dimensions. */
struct labels labels_of(const struct tensor *tensor);
/* "[N, None, W]" */
struct labels_text labels_text(const struct labels *labels);
/* The first position of a name; or -1. */
int64_t labels_find(const struct labels *labels, const char *name);
/* A name that occurs twice; or NULL. */
const char *labels_repeat(const struct labels *labels);
bool labels_equal(const struct labels *a, const struct labels *b);
/* Appends the items of `from` from `first` up to and without `end`. The caller knows that they fit. */
void labels_extend(struct labels *labels, const struct labels *from, int64_t first, int64_t end);

/* A counted copy for a tensor to hold. NULL if there is no name at all, or with an error. */
struct dim_names *dim_names_new(const struct labels *labels);
/* Gives a tensor these names, one for each dimension, unless an error is pending. */
void tensor_set_labels(struct tensor *tensor, const struct labels *labels);

/* ---- Lists of names in text ---- */

enum { ALLOW_NONE = 1, ALLOW_ELLIPSIS = 2 };

struct parsed_names {
    struct labels labels; /* without the "...", and pointing into `texts` */
    int64_t ellipsis;     /* how many items come before it; or -1 */
    char texts[TN_MAX_DIMS][NAME_SIZE];
};

/* Whether the text is a list of distinct names; otherwise it records an error. */
bool parse_names(struct parsed_names *parsed, const char *text, unsigned allowed, const char *caller);

#endif
