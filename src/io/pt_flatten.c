/* Flattening the object in a .pt file to dotted names. A table says which calls are plain data in disguise. */
#include "core/heap.h"
#include "io/fault.h"
#include "io/json.h"
#include "io/pt.h"

#include <limits.h>
#include <string.h>
#include <tensor/core.h>

/* A pickle can refer to one value many times, so a small one can describe a huge tree. Each visit to a value is paid
   for from a budget, by the bytes of its name and its contents. */
enum { DEEPEST = 64, BASE_BUDGET = 16 << 20, BUDGET_PER_BYTE = 64, COST_OF_VISIT = 32 };

#define SKIP_HINT "; the option skip_unsupported leaves such entries out"

struct walk {
    struct pt_file *file;
    char *name; /* of the value being visited; after an error, of the one at fault */
    int64_t length, capacity;
    int keys;  /* in the name, where some may be empty */
    int depth; /* which counts calls too */
    int64_t visits, budget;
    json_t *names; /* those given out */
};

static bool visit(struct walk *walk, const struct pickled *value);

static bool spend(struct walk *walk, int64_t bytes) {
    walk->budget -= bytes;
    return walk->budget >= 0 ||
           fault("the pickle flattens to more than %d MiB plus %d times its size, which is the limit",
                 BASE_BUDGET >> 20, BUDGET_PER_BYTE);
}

/* ---- Leaves ---- */

static bool add_tensor(struct walk *walk, tn_tensor *tensor) {
    return !tn_error() && put_json_once(walk->names, walk->name, json_null()) &&
           load_add(walk->file->load, walk->keys > 0 ? walk->name : NULL, tensor);
}

static bool add_number(struct walk *walk, const void *number, tn_dtype dtype) {
    return add_tensor(walk, tn_from_data(number, TN_NO_DIMS, dtype, tn_cpu()));
}

static bool add_string(struct walk *walk, const char *string) {
    return put_json_once(walk->names, walk->name, json_null()) &&
           tn_metadata_set(walk->file->load->metadata, walk->name, string) == TN_OK;
}

static bool add_bytes(struct walk *walk, const struct pickled *value) {
    tn_tensor *bytes = pt_rebuild_bytes(value);
    return bytes && spend(walk, tn_numel(bytes)) && add_tensor(walk, bytes);
}

/* Text that cannot be a C string in UTF-8 is kept as bytes. */
static bool add_text(struct walk *walk, const struct pickled *text) {
    if (!is_plain_text(text->bytes, (size_t)text->length))
        return add_bytes(walk, text);
    char *string = strndup(text->bytes, (size_t)text->length);
    bool done = string ? spend(walk, text->length) && add_string(walk, string) : fault_no_memory();
    free(string);
    return done;
}

/* Seeds and the states of generators are such numbers. */
static bool add_big_integer(struct walk *walk, const struct pickled *number) {
    struct pickled bytes = {.kind = PICKLED_BYTES, .bytes = number->bytes, .length = number->length};
    return add_bytes(walk, &bytes);
}

/* ---- Containers ---- */

static bool extend_name(struct walk *walk, const char *part, int64_t length) {
    char *name = heap_reserve(walk->name, &walk->capacity, walk->length + length + 2, 1);
    if (!name)
        return false;
    walk->name = name;
    if (walk->keys > 0)
        name[walk->length++] = '.';
    memcpy(name + walk->length, part, (size_t)length);
    walk->length += length;
    name[walk->length] = '\0';
    return true;
}

static bool visit_child(struct walk *walk, const char *key, int64_t key_length, const struct pickled *child) {
    int64_t length = walk->length;
    if (!extend_name(walk, key, key_length))
        return false;
    tn_scope scope = tn_scope_begin();
    walk->keys++;
    bool done = visit(walk, child) || load_skip(walk->file->load, walk->name);
    tn_scope_end(scope);
    if (done) {
        walk->keys--;
        walk->length = length;
        walk->name[length] = '\0';
    }
    return done;
}

static bool visit_numbered(struct walk *walk, int64_t number, const struct pickled *child) {
    char key[24];
    return visit_child(walk, key, snprintf(key, sizeof key, "%lld", (long long)number), child);
}

static bool visit_items(struct walk *walk, const struct pickled *sequence) {
    for (int64_t i = 0; i < sequence->count; i++)
        if (!visit_numbered(walk, i, sequence->items[i]))
            return false;
    return true;
}

static bool visit_pair(struct walk *walk, const struct pickled *key, const struct pickled *value) {
    if (key->kind == PICKLED_INT || key->kind == PICKLED_BOOL)
        return visit_numbered(walk, key->integer, value);
    if (!spend(walk, COST_OF_VISIT + (key->kind == PICKLED_TEXT ? key->length : 0)))
        return false;
    if (key->kind == PICKLED_TEXT && is_plain_text(key->bytes, (size_t)key->length))
        return visit_child(walk, key->bytes, key->length, value);
    if (!walk->file->load->options.skip_unsupported)
        tn_error_set(TN_ERROR_UNSUPPORTED, "it has a key that is neither plain text nor an integer" SKIP_HINT);
    return !tn_error();
}

static bool visit_pairs(struct walk *walk, const struct pickled *dict) {
    for (int64_t i = 0; i < dict->count; i += 2)
        if (!visit_pair(walk, dict->items[i], pickled_item(dict, i + 1)))
            return false;
    return true;
}

/* ---- Calls ---- */

static const struct pickled *argument(const struct pickled *call, int64_t index) {
    return pickled_item(call->arguments, index);
}

static bool refuse_object(struct walk *walk, const struct pickled *object) {
    if (object->state && !spend(walk, COST_OF_VISIT * object->state->count))
        return false;
    tn_text class = object->kind == PICKLED_CALL ? pickled_text(object->callee) : (tn_text){"a bare storage"};
    if (pickled_find(object->state, "_modules"))
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "it is a whole module (%s), which only Python can rebuild; save its state_dict() instead",
                     class.text);
    else
        tn_error_set(TN_ERROR_UNSUPPORTED, "it needs %s, and only dense tensors and plain data are read%s", class.text,
                     walk->keys > 0 ? SKIP_HINT : "");
    return false;
}

static bool visit_argument(struct walk *walk, const struct pickled *call) {
    return visit(walk, argument(call, 0));
}

/* Python 3 fills one after the call. Items among the arguments would be lost, so they are refused. */
static bool visit_ordered_dict(struct walk *walk, const struct pickled *call) {
    return argument(call, 0) ? refuse_object(walk, call) : visit_pairs(walk, call);
}

static bool visit_state(struct walk *walk, const struct pickled *call) {
    return !call->state || visit(walk, call->state);
}

static bool visit_complex(struct walk *walk, const struct pickled *call) {
    if (!pickled_is(argument(call, 0), PICKLED_FLOAT) || !pickled_is(argument(call, 1), PICKLED_FLOAT))
        return fault("a complex number lacks a part");
    return add_number(walk, &(tn_complex128){argument(call, 0)->real, argument(call, 1)->real}, TN_COMPLEX128);
}

static bool visit_device(struct walk *walk, const struct pickled *call) {
    char name[64];
    int length = snprintf(name, sizeof name, "%.30s", pickled_text(argument(call, 0)).text);
    if (pickled_is(argument(call, 1), PICKLED_INT))
        snprintf(name + length, sizeof name - (size_t)length, ":%lld", (long long)argument(call, 1)->integer);
    return add_string(walk, name);
}

/* The arguments are the path's parts, of which the first may be "/". */
static bool visit_path(struct walk *walk, const struct pickled *call) {
    char path[PATH_MAX] = ".";
    size_t length = 0;
    for (int64_t i = 0; i < call->arguments->count; i++) {
        const struct pickled *part = argument(call, i);
        if (!pickled_is(part, PICKLED_TEXT) || part->length == 0 || length + (size_t)part->length + 2 > sizeof path)
            return refuse_object(walk, call);
        const char *slash = length > 0 && path[length - 1] != '/' ? "/" : "";
        length +=
            (size_t)snprintf(path + length, sizeof path - length, "%s%.*s", slash, (int)part->length, part->bytes);
        if (!spend(walk, part->length))
            return false;
    }
    return add_text(walk, &(struct pickled){.kind = PICKLED_TEXT, .bytes = path, .length = (int64_t)strlen(path)});
}

static bool visit_tensor(struct walk *walk, const struct pickled *call) {
    return add_tensor(walk, pt_rebuild_tensor(walk->file, call->arguments, false));
}

static bool visit_tensor_with_dtype(struct walk *walk, const struct pickled *call) {
    return add_tensor(walk, pt_rebuild_tensor(walk->file, call->arguments, true));
}

/* A subclass of Tensor, or one with attributes, has the arguments (function, class, its arguments, attributes). */
static bool visit_subclass(struct walk *walk, const struct pickled *call) {
    struct pickled inner = {.kind = PICKLED_CALL, .callee = argument(call, 0), .arguments = argument(call, 2)};
    return pickled_is(inner.arguments, PICKLED_TUPLE) ? visit(walk, &inner) : fault("a tensor lacks its arguments");
}

static bool add_array(struct walk *walk, const struct pickled *data, const struct pickled *dtype,
                      const struct pickled *shape, bool fortran_order) {
    tn_tensor *array = pt_rebuild_array(data, dtype, shape, fortran_order);
    return array && spend(walk, tn_numel(array) * (int64_t)tn_dtype_size(tn_tensor_dtype(array))) &&
           add_tensor(walk, array);
}

static bool visit_numpy_scalar(struct walk *walk, const struct pickled *call) {
    return add_array(walk, argument(call, 1), argument(call, 0), NULL, false);
}

/* Its state is (version, shape, dtype, whether in Fortran order, data). */
static bool visit_numpy_array(struct walk *walk, const struct pickled *call) {
    const struct pickled *state = call->state, *order = pickled_item(state, 3);
    return add_array(walk, pickled_item(state, 4), pickled_item(state, 2), pickled_item(state, 1),
                     pickled_is(order, PICKLED_BOOL) && order->integer);
}

/* Protocol 5 gives (data, dtype, shape, order). Only "C" and "F" need no further argument. */
static bool visit_numpy_buffer(struct walk *walk, const struct pickled *call) {
    bool fortran_order = pickled_text_is(argument(call, 3), "F");
    if (!fortran_order && !pickled_text_is(argument(call, 3), "C"))
        return refuse_object(walk, call);
    return add_array(walk, argument(call, 0), argument(call, 1), argument(call, 2), fortran_order);
}

static const struct {
    const char *name;
    bool (*visit)(struct walk *walk, const struct pickled *call);
} plain_calls[] = {
    {"torch._utils._rebuild_tensor_v2", visit_tensor},
    {"torch._utils._rebuild_tensor", visit_tensor},
    {"torch._utils._rebuild_qtensor", visit_tensor}, /* for the error that names its dtype */
    {"torch._utils._rebuild_tensor_v3", visit_tensor_with_dtype},
    {"torch._utils._rebuild_parameter", visit_argument},
    {"torch._utils._rebuild_parameter_with_state", visit_argument},
    {"torch._tensor._rebuild_from_type_v2", visit_subclass},
    {"torch.Size", visit_argument},
    {"torch.device", visit_device},
    {"torch.torch_version.TorchVersion", visit_argument},
    {"collections.OrderedDict", visit_ordered_dict},
    {"collections.defaultdict", visit_pairs},
    {"collections.Counter", visit_argument},
    {"collections.deque", visit_items},
    {"argparse.Namespace", visit_state},
    {"types.SimpleNamespace", visit_state},
    {"builtins.set", visit_argument},
    {"builtins.frozenset", visit_argument},
    {"builtins.complex", visit_complex},
    {"builtins.bytes", add_bytes},
    {"builtins.bytearray", add_bytes},
    {"_codecs.encode", add_bytes},
    {"pathlib.PosixPath", visit_path},
    {"pathlib._local.PosixPath", visit_path},
    {"numpy.core.multiarray.scalar", visit_numpy_scalar},
    {"numpy._core.multiarray.scalar", visit_numpy_scalar},
    {"numpy.core.multiarray._reconstruct", visit_numpy_array},
    {"numpy._core.multiarray._reconstruct", visit_numpy_array},
    {"numpy.core.numeric._frombuffer", visit_numpy_buffer},
    {"numpy._core.numeric._frombuffer", visit_numpy_buffer},
};

static bool visit_call(struct walk *walk, const struct pickled *call) {
    tn_text name = pickled_text(call->callee);
    for (size_t i = 0; i < sizeof plain_calls / sizeof *plain_calls; i++)
        if (strcmp(name.text, plain_calls[i].name) == 0)
            return plain_calls[i].visit(walk, call);
    return refuse_object(walk, call);
}

/* ---- Any value ---- */

static bool visit_by_kind(struct walk *walk, const struct pickled *value) {
    switch (value->kind) {
    case PICKLED_NONE:
        return true;
    case PICKLED_BOOL:
        return add_number(walk, &(uint8_t){value->integer != 0}, TN_BOOL);
    case PICKLED_INT:
        return add_number(walk, &value->integer, TN_INT64);
    case PICKLED_FLOAT:
        return add_number(walk, &value->real, TN_FLOAT64);
    case PICKLED_BIG_INT:
        return add_big_integer(walk, value);
    case PICKLED_TEXT:
        return add_text(walk, value);
    case PICKLED_BYTES:
        return add_bytes(walk, value);
    case PICKLED_TUPLE:
    case PICKLED_LIST:
        return visit_items(walk, value);
    case PICKLED_DICT:
        return visit_pairs(walk, value);
    case PICKLED_GLOBAL:
        return add_string(walk, pickled_text(value).text);
    case PICKLED_CALL:
        return visit_call(walk, value);
    default:
        return refuse_object(walk, value);
    }
}

static bool visit(struct walk *walk, const struct pickled *value) {
    if (!value)
        return fault("the pickle lacks a value here");
    if (walk->depth > DEEPEST)
        return fault("it nests more than %d deep, which is the limit, or holds itself", DEEPEST);
    if (++walk->visits > MOST_VALUES)
        return fault("the pickle flattens to more than %d values, which is the limit", MOST_VALUES);
    walk->depth++;
    bool done = spend(walk, COST_OF_VISIT + walk->length) && visit_by_kind(walk, value);
    walk->depth--;
    return done;
}

bool pt_flatten(struct pt_file *file, const struct pickled *root, int64_t pickle_bytes) {
    struct walk walk = {.file = file, .budget = BASE_BUDGET + BUDGET_PER_BYTE * pickle_bytes, .names = json_object()};
    if (extend_name(&walk, "", 0) && !visit(&walk, root) && walk.keys > 0)
        fault_within(walk.name);
    json_decref(walk.names);
    free(walk.name);
    return !tn_error();
}
