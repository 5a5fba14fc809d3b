/* Specimens of tensors and lists.

   "0.5" and "2" are numbers. "f[2,3]" is float32 of that shape, and "i[2]=1,0" is int64 with those values. Without
   values, a real matrix is positive definite and within (0, 1), and integers are 0 and 1. A list is "f[2]+f[2]", or
   with names "a:f[2]+b:f[2]". */
#include "misuse/misuse.h"

#include <stdlib.h>

enum { MOST_ELEMENTS = 256 };

static tn_dtype dtype_for(char letter) {
    static const tn_dtype dtypes[128] = {
        ['b'] = TN_BOOL,    ['u'] = TN_UINT8,   ['q'] = TN_INT8,      ['j'] = TN_INT32,   ['i'] = TN_INT64,
        ['f'] = TN_FLOAT32, ['d'] = TN_FLOAT64, ['c'] = TN_COMPLEX64, ['m'] = TN_FLOAT32, /* on the meta device */
        ['r'] = TN_FLOAT32, /* with its storage released */
        ['g'] = TN_FLOAT32, /* a leaf that requires a gradient, and has one */
        ['G'] = TN_FLOAT64, /* the same */
        ['h'] = TN_FLOAT32, /* the result of an op on such a leaf */
        ['n'] = TN_FLOAT32  /* with the names "a, b" */
    };
    return dtypes[letter & 127];
}

static void fill(double *values, tn_dims shape, tn_dtype dtype, const char *given) {
    int64_t count = 1, columns = shape.count ? shape.at[shape.count - 1] : 1;
    for (int i = 0; i < shape.count; i++)
        count *= shape.at[i];
    if (count > MOST_ELEMENTS)
        abort();
    for (int64_t i = 0; i < count; i++) {
        bool on_diagonal = i % columns == i / columns % columns;
        values[i] = dtype < TN_FLOAT16 ? on_diagonal : on_diagonal ? 0.75 : 0.25;
        if (given && *given) {
            char *end;
            values[i] = strtod(given + 1, &end);
            given = *end == ',' ? end : NULL;
        }
    }
}

static void *find_tensor(const char *specimen) {
    char letter = specimen[0];
    if (is(specimen, "shard"))
        return tn_module_get_parameter(object_for(&type_tn_module_p, "sharded"), "weight");
    if (specimen[1] != '[')
        return strchr(specimen, '.') ? tn_float(strtod(specimen, NULL)) : tn_int(strtol(specimen, NULL, 10));
    tn_dims shape;
    type_tn_dims.make(specimen + 1, &shape);
    double values[MOST_ELEMENTS];
    fill(values, shape, dtype_for(letter), strchr(specimen, '='));
    tn_tensor *tensor = tn_to_dtype(tn_from_data(values, shape, TN_FLOAT64, tn_cpu()), dtype_for(letter));
    if (strchr("gGh", letter)) {
        tn_requires_grad_(tensor, true);
        tn_set_grad(tensor, tn_ones_like(tensor));
    } else if (letter == 'r') {
        tn_storage_release(tensor);
    } else if (letter == 'n') {
        tn_rename_(tensor, "a, b");
    }
    return letter == 'm' ? tn_to_device(tensor, tn_meta()) : letter == 'h' ? tn_exp(tensor) : tensor;
}

static void *find_list(const char *specimen) {
    tn_list *list = tn_list_new();
    char copy[SPECIMEN_ROOM], *rest = copy;
    snprintf(copy, sizeof copy, "%s", specimen);
    while (rest && !is(specimen, "empty")) {
        char *item = strsep(&rest, "+");
        const char *name = strchr(item, ':') ? strsep(&item, ":") : NULL;
        tn_tensor *tensor = is(item, "NULL") ? NULL : find_tensor(item);
        if (name)
            tn_list_append_named(list, name, tensor);
        else
            tn_list_append(list, tensor);
    }
    return list;
}

static void *answer_with_tensor(void *like, const void *first) {
    (void)first;
    return like ? tn_clone(like) : find_tensor("i[2]");
}

static void *answer_with_list(void *like, const void *first) {
    (void)first;
    return like ? tn_list_clone(like) : find_list("i[2]");
}

const struct type type_tn_tensor_p = {
    .form = FORM_HANDLE,
    .size = sizeof(void *),
    .good = "f[2,2]|f[2]|f[2,2,2]|f[2,2,2,2]|f[2,2,2,2,2]|i[2]|i[2,2]|0.5|f[]|b[2,2]|c[2,2]|g[2,2]",
    .odd = "NULL|f[0]|2|m[2,2]|r[2,2]",
    .bad = "stale|wrong",
    .find = find_tensor,
    .answer = answer_with_tensor};

const struct type type_tn_list_p = {.form = FORM_HANDLE,
                                    .size = sizeof(void *),
                                    .good = "f[2,2]+f[2,2]|f[2,2]|f[2]+f[2]|weight:g[2,2]+bias:g[2,2]",
                                    .odd = "NULL|empty|NULL+NULL|weight:m[2,2]+2|f[0]+r[2,2]",
                                    .bad = "stale|wrong",
                                    .find = find_list,
                                    .answer = answer_with_list};

/* ---- Tensors as kernels and other libraries see them ---- */

static void *find_array(const char *specimen) {
    static const int64_t shape[] = {2, 2}, strides[] = {2, 1};
    static float values[4];
    static const tn_array array = {values, shape, strides, 4, 2, TN_FLOAT32, {TN_DEVICE_CPU, 0}};
    (void)specimen;
    return (void *)&array;
}

const struct type type_tn_array_p = {ADDRESS("matrix"), .find = find_array};

static void take_over(void *managed) {
    tn_from_dlpack(managed, NULL);
}

static void take_over_legacy(void *managed) {
    tn_from_dlpack_legacy(managed, NULL);
}

const struct type type_DLManagedTensorVersioned_p = {ADDRESS("tn_to_dlpack"), .use = take_over};
const struct type type_DLManagedTensor_p = {ADDRESS("tn_to_dlpack_legacy"), .use = take_over_legacy};
