/* Reading JSON that may hold anything. */
#include "graph/package/fields.h"
#include "io/fault.h"

#include <math.h>

static json_t *of_type(json_t *value, json_type type, const char *type_name, const char *what) {
    if (value && json_typeof(value) == type)
        return value;
    if (value)
        fault("`%s` is not %s", what, type_name);
    else
        fault("`%s` is missing", what);
    return NULL;
}

json_t *as_array(json_t *value, const char *what) {
    return of_type(value, JSON_ARRAY, "an array", what);
}

const char *as_text(json_t *value, const char *what) {
    return of_type(value, JSON_STRING, "a string", what) ? json_string_value(value) : "";
}

int64_t as_int(json_t *value, const char *what) {
    return json_integer_value(of_type(value, JSON_INTEGER, "an integer", what));
}

double as_real(json_t *value, const char *what) {
    const char *word = json_is_string(value) ? json_string_value(value) : "";
    if (same_text(word, "Infinity"))
        return INFINITY;
    if (same_text(word, "-Infinity"))
        return -INFINITY;
    if (same_text(word, "NaN"))
        return NAN;
    return json_number_value(json_is_integer(value) ? value : of_type(value, JSON_REAL, "a number", what));
}

json_t *as_short_array(json_t *value, const char *what) {
    if (json_array_size(value) <= TN_MAX_DIMS)
        return as_array(value, what);
    fault("`%s` has %zu items, and the limit is %d", what, json_array_size(value), TN_MAX_DIMS);
    return NULL;
}

const char *as_union(json_t *value, json_t **content) {
    void *member = json_object_size(value) == 1 ? json_object_iter(value) : NULL;
    *content = json_object_iter_value(member);
    if (member)
        return json_object_iter_key(member);
    fault("a value is missing, or does not say what kind it is");
    return "";
}

json_t *object_field(json_t *object, const char *key) {
    return of_type(json_object_get(object, key), JSON_OBJECT, "an object", key);
}
