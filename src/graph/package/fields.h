/* Reading JSON that may hold anything. A member that is missing or of another type is an error that names it, and gives
   NULL, "" or 0. Each function takes a NULL object, so calls nest and one check covers them. */
#ifndef GRAPH_PACKAGE_FIELDS_H
#define GRAPH_PACKAGE_FIELDS_H

#include "io/json.h"

#include <string.h>

/* These check a value, which `what` names. */
json_t *as_array(json_t *value, const char *what);
const char *as_text(json_t *value, const char *what);
int64_t as_int(json_t *value, const char *what);
/* A number, or one of the strings "Infinity", "-Infinity" and "NaN". */
double as_real(json_t *value, const char *what);
/* An array that fits a tn_dims or a tn_floats. */
json_t *as_short_array(json_t *value, const char *what);
/* An object with one member, whose key it gives. */
const char *as_union(json_t *value, json_t **content);

json_t *object_field(json_t *object, const char *key);

static inline json_t *array_field(json_t *object, const char *key) {
    return as_array(json_object_get(object, key), key);
}

static inline const char *text_field(json_t *object, const char *key) {
    return as_text(json_object_get(object, key), key);
}

static inline int64_t int_field(json_t *object, const char *key) {
    return as_int(json_object_get(object, key), key);
}

/* False if it is missing. */
static inline bool flag_field(json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

/* Visits the items of an array, until an error is pending. */
#define FOR_EACH_ITEM(index, item, array)                                                                              \
    for (size_t index = 0; !tn_error() && ((item) = json_array_get(array, index)); (index)++)

static inline bool same_text(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* What follows the prefix; or NULL, if the text does not start with it. */
static inline const char *after_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

#endif
