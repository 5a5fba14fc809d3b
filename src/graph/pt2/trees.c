/* The trees of tuples, lists and dicts that an exported model takes and returns. Its graph has only their leaves. */
#include "graph/package/format.h"
#include "graph/pt2/pt2.h"

enum { DEEPEST_TREE = 64, PATH_ROOM = 200 };

static json_t *call_signature(const struct import *import) {
    json_t *calls = json_object_get(json_object_get(import->model, "graph_module"), "module_call_graph");
    return json_object_get(json_array_get(calls, 0), "signature");
}

/* A member that holds JSON as a string, for the caller to release; or NULL. */
static json_t *parse_member(json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    json_error_t error;
    return text ? parse_json(text, strlen(text), 0, &error) : NULL;
}

static bool is_leaf(json_t *tree) {
    return !json_is_string(json_object_get(tree, "type"));
}

/* ---- Inputs ---- */

struct placing {
    json_t *places;
    json_int_t leaf_count;
    char path[PATH_ROOM];
};

/* Adds a child's subscript to a path of this length, and gives the new length. One that cannot be said fills the room.
 */
static size_t add_subscript(char *path, size_t length, json_t *tree, json_t *key, size_t index) {
    if (length >= PATH_ROOM)
        return PATH_ROOM;
    const char *type = json_string_value(json_object_get(tree, "type"));
    char *end = path + length;
    size_t room = PATH_ROOM - length;
    if (json_is_string(key))
        return length + (size_t)snprintf(end, room, "['%s']", json_string_value(key));
    if (json_is_integer(key))
        return length + (size_t)snprintf(end, room, "[%lld]", (long long)json_integer_value(key));
    if (same_text(type, "builtins.tuple") || same_text(type, "builtins.list"))
        return length + (size_t)snprintf(end, room, "[%zu]", index);
    return PATH_ROOM;
}

/* `names`, if it is not NULL, replaces the tree's own keys. */
static void place_leaves(struct placing *placing, json_t *tree, json_t *names, size_t length, int depth) {
    if (is_leaf(tree)) {
        if (length < PATH_ROOM)
            put_json(placing->places, placing->path, json_integer(placing->leaf_count));
        placing->leaf_count++;
        return;
    }
    if (depth == DEEPEST_TREE)
        fault("its inputs nest more than %d deep", DEEPEST_TREE);
    json_t *keys = names ? json_incref(names) : parse_member(tree, "context"), *child;
    FOR_EACH_ITEM (i, child, json_object_get(tree, "children_spec"))
        place_leaves(placing, child, NULL, add_subscript(placing->path, length, tree, json_array_get(keys, i), i),
                     depth + 1);
    json_decref(keys);
}

/* The root holds a tuple of the positional arguments, and a dict of the others. */
json_t *input_places(const struct import *import) {
    json_t *signature = call_signature(import), *tree = parse_member(signature, "in_spec"), *arguments;
    struct placing placing = {.places = json_object()};
    FOR_EACH_ITEM (i, arguments, json_object_get(json_array_get(tree, 1), "children_spec"))
        place_leaves(&placing, arguments, i == 0 ? json_object_get(signature, "forward_arg_names") : NULL, 0, 0);
    json_decref(tree);
    return placing.places;
}

/* ---- Outputs ---- */

struct naming {
    json_t *names; /* a string for each leaf that lies in a dict, and null for the others */
    char path[PATH_ROOM];
};

/* `length` is that of the path so far, which past its room gives no name. */
static void name_leaves(struct naming *naming, json_t *tree, size_t length, bool has_key, int depth) {
    if (is_leaf(tree)) {
        bool named = has_key && length < sizeof naming->path;
        naming->names = appended(naming->names, named ? json_string(naming->path + 1) : json_null());
        return;
    }
    if (depth == DEEPEST_TREE)
        fault("its outputs nest more than %d deep", DEEPEST_TREE);
    json_t *keys = parse_member(tree, "context"), *child;
    FOR_EACH_ITEM (i, child, json_object_get(tree, "children_spec")) {
        const char *key = json_string_value(json_array_get(keys, i));
        size_t start = length < sizeof naming->path ? length : sizeof naming->path - 1,
               room = sizeof naming->path - start;
        int added =
            key ? snprintf(naming->path + start, room, ".%s", key) : snprintf(naming->path + start, room, ".%zu", i);
        name_leaves(naming, child, start + (size_t)added, has_key || key, depth + 1);
    }
    json_decref(keys);
}

json_t *output_names(const struct import *import) {
    json_t *tree = parse_member(call_signature(import), "out_spec");
    struct naming naming = {.names = json_array()};
    name_leaves(&naming, json_array_get(tree, 1), 0, false, 0);
    json_decref(tree);
    return naming.names;
}
