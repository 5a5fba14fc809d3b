/* Jansson, with its failures recorded as errors. Its objects are also this folder's hash tables. */
#ifndef IO_JSON_H
#define IO_JSON_H

#include "io/input.h"

#include <jansson.h>

/* json_loadb, which records an error only for a lack of memory. Nothing else may call Jansson's parser. */
json_t *parse_json(const char *text, size_t bytes, size_t flags, json_error_t *error);
/* Parses the next `bytes` as one object, which the caller releases. */
json_t *read_json_object(struct reader *reader, uint64_t bytes, const char *what);
/* The text of a header or an index, for the caller to free. It is an error if we could not read it back. */
char *dump_json(const json_t *object, size_t flags, const char *what);

/* Sets a member, and takes over `value`. A NULL object or value counts as a failed allocation. */
bool put_json(json_t *object, const char *key, json_t *value);
/* The same for a key that must be new: the name of a tensor. */
bool put_json_once(json_t *object, const char *key, json_t *value);

/* Whether the bytes are UTF-8 without a zero, and so can be both a C string and a JSON string. Without the
   memory to tell, it gives false with an error. */
bool is_plain_text(const char *bytes, size_t length);
/* The same for text from the caller, with an error that starts with `what`. */
bool require_utf8(const char *text, const char *what);

#endif
