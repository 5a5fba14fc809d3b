/* The byte-pair algorithm: a ranked table of pairs of tokens, each of which merges into one. */
#ifndef GPT2_MERGES_H
#define GPT2_MERGES_H

#include <stddef.h>
#include <stdint.h>

struct merges;

/* A table with room for `count` pairs. */
struct merges *merges_new(size_t count);
void merges_free(struct merges *merges);
/* A pair that is added earlier merges earlier. */
void merges_add(struct merges *merges, int32_t left, int32_t right, int32_t merged);

/* Merges the best-ranked pair, leftmost first, until no pair is left, in O(count log count). It rewrites `tokens`, and
   returns how many remain. */
int32_t merges_apply(struct merges *merges, int32_t *tokens, int32_t count);

#endif
