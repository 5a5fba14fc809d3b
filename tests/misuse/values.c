/* Specimens of the types that are not handles. */
#include "misuse/misuse.h"

#include <stdlib.h>
#include <unistd.h>

#define NUMBER(type, kind, maker) .form = (kind), .size = sizeof(type), .make = (maker)

/* ---- Numbers: as in C, or "min", "max", "-max" or a power such as "2^31" ---- */

static int64_t integer_from(const char *specimen, int64_t most) {
    if (strncmp(specimen, "2^", 2) == 0)
        return INT64_C(1) << strtol(specimen + 2, NULL, 10);
    if (is(specimen, "min"))
        return -most - 1;
    return is(specimen, "max") ? most : is(specimen, "-max") ? -most : strtoll(specimen, NULL, 10);
}

static void make_bool(const char *specimen, void *value) {
    *(bool *)value = is(specimen, "true");
}

void make_int32(const char *specimen, void *value) {
    *(int32_t *)value = (int32_t)integer_from(specimen, INT32_MAX);
}

static void make_int64(const char *specimen, void *value) {
    *(int64_t *)value = integer_from(specimen, INT64_MAX);
}

static void make_double(const char *specimen, void *value) {
    *(double *)value = strtod(specimen, NULL);
}

/* The least int64 is TN_NONE, so its neighbour is tried too. */
#define EXTREME_INT64S "min|-max|-1|0|2^31|2^62|max"

const struct type type_bool = {NUMBER(bool, FORM_VALUE, make_bool), .good = "true|false", .odd = "true|false"};
const struct type type_int = {NUMBER(int, FORM_INTEGER, make_int32), .good = "0|1|2", .odd = "min|-1|0|max"};
const struct type type_int32_t = {NUMBER(int32_t, FORM_INTEGER, make_int32), .good = "1|2|3|0", .odd = "min|-1|0|max"};
const struct type type_int64_t = {NUMBER(int64_t, FORM_INTEGER, make_int64), .good = "2|1|0", .odd = EXTREME_INT64S};
const struct type type_uint64_t = {NUMBER(uint64_t, FORM_INTEGER, make_int64), .good = "1", .odd = "0|min|-1"};
const struct type type_size_t = {NUMBER(size_t, FORM_INTEGER, make_int64), .good = "8", .odd = "0|2^31|max|-1"};
const struct type type_struct_size = {NUMBER(size_t, FORM_INTEGER, make_int64), .good = "8", .odd = "8",
                                      .bad = "0|7|2^31|-1"};
const struct type type_double = {NUMBER(double, FORM_VALUE, make_double), .good = "0.5|2|1|0",
                                 .odd = "nan|inf|-inf|1e308|-1e308|-1|0|5e-324|1e19"};

/* ---- Lists of numbers: "[2,3]"; or "count:17", "first:max", "last:max" or "all:max", which change the good one ----
 */

static void make_numbers(const char *specimen, int64_t *count, char *items, void (*make)(const char *, void *)) {
    const char *colon = strchr(specimen, ':');
    if (!colon) {
        *count = 0;
        for (const char *item = specimen; *item != ']' && item[1] != ']'; item += 1 + strcspn(item + 1, ",]"))
            make(item + 1, items + sizeof(int64_t) * (size_t)(*count)++);
    } else if (specimen[0] == 'c') {
        for (int64_t i = *count; i < TN_MAX_DIMS; i++)
            make("1", items + sizeof(int64_t) * (size_t)i);
        *count = integer_from(colon + 1, INT64_MAX);
    } else {
        *count += *count == 0;
        for (int64_t i = specimen[0] == 'l' ? *count - 1 : 0; i < (specimen[0] == 'f' ? 1 : *count); i++)
            make(colon + 1, items + sizeof(int64_t) * (size_t)i);
    }
}

static void make_dims(const char *specimen, void *value) {
    tn_dims *dims = value;
    make_numbers(specimen, &dims->count, (char *)dims->at, make_int64);
}

static void make_floats(const char *specimen, void *value) {
    tn_floats *floats = value;
    make_numbers(specimen, &floats->count, (char *)floats->at, make_double);
}

#define BAD_COUNTS "count:-1|count:17|count:min|count:max"

const struct type type_tn_dims = {
    NUMBER(tn_dims, FORM_VALUE, make_dims), .good = "[2,2]|[2]|[1]|[0]|[0,1]|[]|[2,2,2]",
    .odd = "count:0|count:16|all:min|all:-max|all:-1|all:0|all:2^31|all:2^62|all:max|first:2^31|first:max|last:max",
    .bad = BAD_COUNTS};
const struct type type_tn_floats = {
    NUMBER(tn_floats, FORM_VALUE, make_floats), .good = "[0.5,0.5]|[]",
    .odd = "count:0|count:16|all:nan|all:inf|first:-inf|all:1e308|all:-1|all:0|all:1e19", .bad = BAD_COUNTS};

/* ---- Other values ---- */

/* A type and an index: "2:0" is the first GPU. */
static void make_device(const char *specimen, void *value) {
    tn_device *device = value;
    device->type = (tn_device_type)strtol(specimen, NULL, 10);
    make_int32(strchr(specimen, ':') + 1, &device->index);
}

const struct type type_tn_device = {NUMBER(tn_device, FORM_VALUE, make_device), .good = "0:0", .odd = "1:0|0:1|1:-1",
                                    .bad = "-1:0|3:0|2147483647:0|2:-1|2:max|0:min"};

static void make_scope(const char *specimen, void *value) {
    tn_scope *scope = value;
    if (is(specimen, "open"))
        *scope = tn_scope_begin();
    else if (is(specimen, "ended"))
        tn_scope_end(*scope);
    else
        make_int64(specimen, &scope->token);
}

const struct type type_tn_scope = {NUMBER(tn_scope, FORM_VALUE, make_scope), .good = "open", .bad = "ended|0|-1|max"};

/* A tensor; or "kind:5" for zeros with that tag. */
static void make_value(const char *specimen, void *out) {
    tn_value *value = out;
    if (is(specimen, "stale")) {
        tn_free(value->as.tensor);
    } else if (is(specimen, "wrong")) {
        value->as.list = tn_list_new();
    } else if (strncmp(specimen, "kind:", 5) == 0) {
        memset(value, 0, sizeof *value);
        value->kind = (tn_value_kind)integer_from(specimen + 5, INT32_MAX);
    } else {
        *value = tn_value_tensor(object_for(&type_tn_tensor_p, specimen));
    }
}

const struct type type_tn_value = {
    NUMBER(tn_value, FORM_VALUE, make_value), .good = "f[2,2]",
    .odd = "NULL|kind:0|kind:1|kind:2|kind:3|kind:4|kind:6|kind:7|kind:8|kind:9|kind:10|kind:11",
    .bad = "stale|wrong|kind:-1|kind:12|kind:max"};

atomic_int destructors_owed;

static void count_destruction(void *data) {
    (void)data;
    destructors_owed--;
}

const struct type type_tn_destructor = {CALLBACK(count_destruction)};

/* ---- Addresses ---- */

/* In the text, _ alone is empty, @ is the scratch folder and a slash, and # is a number that is new each time. */
static void *find_string(const char *specimen) {
    enum { LONG = 5000 };
    static int serial;
    char text[LONG + 1] = "";
    if (is(specimen, "long"))
        memset(text, 'x', LONG);
    size_t length = strlen(text);
    for (const char *letter = length || is(specimen, "_") ? "" : specimen; *letter; letter++) {
        if (*letter == '@')
            length += (size_t)snprintf(text + length, LONG - length, "%s/", scratch_folder);
        else if (*letter == '#')
            length += (size_t)snprintf(text + length, LONG - length, "%d_%d", (int)getpid(), ++serial);
        else
            text[length++] = *letter;
    }
    return memcpy(argument_memory(length + 1), text, length);
}

const struct type type_const_char_p = {
    .form = FORM_ADDRESS, .size = sizeof(void *), .good = "text", .odd = "NULL|_|long|\xff.\xfe", .find = find_string};

/* Zeros, or the bytes of a file and then zeros. They outlast the call, as a callback's data must. */
static void *find_buffer(const char *specimen) {
    static _Alignas(64) char buffer[4096];
    memset(buffer, 0, sizeof buffer);
    FILE *file = specimen[0] == '@' ? fopen(find_string(specimen), "r") : NULL;
    if (file && (fread(buffer, 1, sizeof buffer, file) == sizeof buffer || fclose(file) != 0))
        abort();
    return buffer;
}

static void *answer_with_address(void *like, const void *first) {
    static char anything;
    (void)first;
    return like ? like : &anything;
}

const struct type type_char_p = {ADDRESS("buffer"), .find = find_buffer};
const struct type type_void_p = {ADDRESS("buffer"), .find = find_buffer, .answer = answer_with_address};

static void *find_file(const char *specimen) {
    static FILE *file;
    file = file ? file : fopen(find_string(specimen), "w");
    return file;
}

const struct type type_FILE_p = {ADDRESS("@printed"), .find = find_file};
