/* The parameters, buffers and constants of a .pt2 file. Each of two folders has whole storages, and a JSON file that
   places tensors in them. */
#include "graph/pt2/pt2.h"

struct store {
    const char *folder, *noun;
    json_t *config;
};

struct state_reader {
    const struct walk *walk;
    struct store weights, constants;
    tn_list *tensors; /* by where they lie, so that tied names get one tensor */
};

static void open_store(const struct import *import, struct store *store) {
    char name[300];
    snprintf(name, sizeof name, "%s_%s_config.json", import->model_name, store->noun);
    if (bundle_find(import->bundle, store->folder, name) < 0 &&
        bundle_find(import->bundle, store->folder, "model.pt") >= 0)
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "its weights are pickled, as before PyTorch 2.9; export it with a later one");
    store->config = bundle_json(import->bundle, store->folder, name);
}

static struct placement read_placement(json_t *payload) {
    if (flag_field(payload, "use_pickle"))
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "it is a pickled object, such as a subclass of Tensor, and pickles are not run");
    json_t *record = object_field(payload, "tensor_meta");
    return (struct placement){dtype_from_code(int_field(record, "dtype")), example_sizes(record, "sizes"),
                              example_sizes(record, "strides"),
                              int_field(object_field(record, "storage_offset"), "as_int")};
}

static void check_against_graph(const struct placement *placement, json_t *record) {
    tn_dims shape = example_sizes(record, "sizes");
    tn_dtype dtype = dtype_from_code(int_field(record, "dtype"));
    if (!tn_error() && (dtype != placement->dtype || !tn_dims_equal(shape, placement->shape)))
        fault("it is stored as %s %s, but the graph takes %s %s", tn_dtype_name(placement->dtype),
              tn_dims_text(placement->shape).text, tn_dtype_name(dtype), tn_dims_text(shape).text);
}

static tn_tensor *read_tensor(const struct state_reader *reader, const char *path, json_t *record, bool is_parameter) {
    const struct store *store = &reader->weights;
    if (!json_object_get(object_field(store->config, "config"), path))
        store = &reader->constants;
    json_t *payload = json_object_get(object_field(store->config, "config"), path);
    if (!payload)
        fault("the graph takes it, but the file does not hold it");
    struct placement placement = read_placement(payload);
    check_against_graph(&placement, record);
    const char *member = text_field(payload, "path_name");
    bool requires_grad = is_parameter && flag_field(object_field(payload, "tensor_meta"), "requires_grad");
    char key[1000];
    snprintf(key, sizeof key, "%lld %d %d %lld %s %s",
             (long long)bundle_find(reader->walk->import->bundle, store->folder, member), placement.dtype,
             requires_grad, (long long)placement.offset, tn_dims_text(placement.shape).text,
             tn_dims_text(placement.strides).text);
    if (tn_list_index(reader->tensors, key) >= 0)
        return tn_list_find(reader->tensors, key);
    tn_tensor *tensor = bundle_tensor(reader->walk->import->bundle, store->folder, member, &placement);
    tn_requires_grad_(tensor, requires_grad);
    tn_list_append_named(reader->tensors, key, tensor);
    return tensor;
}

static void add_one(const struct state_reader *reader, json_t *spec, const char *path_key, tn_node_kind kind) {
    const struct import *import = reader->walk->import;
    const char *name = text_field(object_field(spec, "arg"), "name"), *path = text_field(spec, path_key);
    if (kind == TN_NODE_CONSTANT && json_object_get(import->written, name))
        kind = TN_NODE_BUFFER;
    tn_variable var = STAND_IN;
    if (admit_node(import)) {
        tn_tensor *tensor = read_tensor(reader, path, tensor_record(reader->walk, name), kind == TN_NODE_PARAMETER);
        var = tn_program_add_state(import->program, kind, path, tensor);
    }
    define_value(reader->walk, name, var);
    fault_within(path);
}

void add_state(const struct walk *walk, json_t *specs) {
    struct state_reader reader = {
        walk, {"data/weights/", "weights", NULL}, {"data/constants/", "constants", NULL}, tn_list_new()};
    if (walk->import->program) {
        open_store(walk->import, &reader.weights);
        open_store(walk->import, &reader.constants);
    }
    json_t *item, *spec;
    FOR_EACH_ITEM (i, item, specs) {
        const char *tag = as_union(item, &spec);
        if (same_text(tag, "parameter"))
            add_one(&reader, spec, "parameter_name", TN_NODE_PARAMETER);
        else if (same_text(tag, "buffer"))
            add_one(&reader, spec, "buffer_name", TN_NODE_BUFFER);
        else if (same_text(tag, "tensor_constant"))
            add_one(&reader, spec, "tensor_constant_name", TN_NODE_CONSTANT);
        else if (!same_text(tag, "user_input") && !same_text(tag, "constant_input") && !same_text(tag, "token"))
            tn_error_set(TN_ERROR_UNSUPPORTED, "input %zu is a \"%.40s\", which this library cannot take", i, tag);
    }
    json_decref(reader.weights.config);
    json_decref(reader.constants.config);
}
