/* JSON documents: spelling them in C, and changing them at random so that they are still JSON. */
#ifndef TESTS_IO_DOCUMENTS_H
#define TESTS_IO_DOCUMENTS_H

#include <jansson.h>
#include <stdbool.h>

/* Turns each ' into ", and each ` into '. It returns the text. */
char *requote(char *text);

/* `before`, `count` times `each`, and `after`, for the caller to free. In `each`, # stands for the number of copies
   before it, and @ for one more. */
char *repeated(const char *before, const char *each, int count, const char *after);

/* Where a value lies in a document. */
struct place {
    json_t *value; /* NULL if there is no such place */
    json_t *container;
    const char *key; /* of the value; or in an array, of the array */
    size_t index;    /* in an array */
};

/* Any place whose value has the type of `like`, and which has this key. Either may be NULL, for all. */
struct place any_place(json_t *document, const json_t *like, const char *key, unsigned *seed);
/* Takes over the value. NULL drops the one that is there. */
void replace_value(struct place place, json_t *value);
/* Drops, repeats or replaces one value. */
void damage_json(json_t *document, unsigned *seed);

#endif
