/* Finding the model in a .pt2 file, and checking its versions. */
#include "graph/pt2/pt2.h"

enum { SCHEMA_MAJOR = 8, LONGEST_MODEL_NAME = 200 };

/* Whether a short member, which may be absent, says this. If not, `found` has the start of what it says. */
static bool says(const struct bundle *bundle, const char *name, const char *expected, tn_text *found) {
    int64_t index = bundle_find(bundle, "", name);
    struct member member;
    *found = (tn_text){0};
    if (index < 0 || !member_open(&member, bundle->archive, index))
        return index < 0;
    reader_take(&member.reader, found->text, member.reader.left < 20 ? member.reader.left : 20, name);
    zip_fclose(member.file);
    return same_text(found->text, expected);
}

static void check_archive(const struct bundle *bundle) {
    tn_text found;
    if (!says(bundle, "archive_format", "pt2", &found))
        fault("its archive_format is \"%s\", and not \"pt2\"", found.text);
    if (!says(bundle, "archive_version", "0", &found))
        tn_error_set(TN_ERROR_UNSUPPORTED, "its archive_version is %s, and this library reads version 0", found.text);
    if (!says(bundle, "byteorder", "little", &found))
        tn_error_set(TN_ERROR_UNSUPPORTED, "its byte order is \"%s\", and only \"little\" is read", found.text);
}

/* "model.json", as torch.export.save names it, or else the only one. */
static const char *find_model(const struct bundle *bundle) {
    if (bundle_find(bundle, "models/", "model.json") >= 0)
        return "model.json";
    const char *found = "";
    int64_t count = 0;
    for (int64_t i = 0; i < zip_get_num_entries(bundle->archive, 0); i++) {
        const char *name = bundle_name_in(bundle, i, "models/"), *dot = name ? strrchr(name, '.') : NULL;
        if (dot && same_text(dot, ".json") && dot - name < LONGEST_MODEL_NAME) {
            found = name;
            count++;
        }
    }
    if (count == 0)
        fault("it has no exported graph in models/; code that AOTInductor compiled is not run");
    else if (count > 1)
        tn_error_set(TN_ERROR_UNSUPPORTED, "it has %lld models, and none is named \"model\"", (long long)count);
    return found;
}

/* A later minor version only adds to the schema, and whatever is new in a file is then refused by name. */
static void check_schema(json_t *model) {
    json_t *version = object_field(model, "schema_version");
    int64_t major = int_field(version, "major"), minor = int_field(version, "minor");
    if (major != SCHEMA_MAJOR)
        tn_error_set(TN_ERROR_UNSUPPORTED, "its schema version is %lld.%lld, and this library reads version %d",
                     (long long)major, (long long)minor, SCHEMA_MAJOR);
}

static void walk_model(const struct import *import) {
    json_t *module = object_field(import->model, "graph_module"), *signature = object_field(module, "signature");
    json_t *specs = array_field(signature, "input_specs");
    struct walk walk = {.import = import, .graph = object_field(module, "graph"), .vars = json_object()};
    *import->node_count = 0;
    add_state(&walk, specs);
    add_inputs(&walk, specs);
    add_guards(&walk, specs);
    add_nodes(&walk);
    add_outputs(&walk, signature);
    json_decref(walk.vars);
}

bool read_pt2(const struct bundle *bundle, tn_program *program) {
    check_archive(bundle);
    const char *file = find_model(bundle);
    if (tn_error())
        return false;
    char name[LONGEST_MODEL_NAME];
    snprintf(name, sizeof name, "%.*s", (int)(strlen(file) - strlen(".json")), file);
    struct import import = {bundle, NULL, name, bundle_json(bundle, "models/", file), json_object(), &(int64_t){0}};
    check_schema(import.model);
    find_written_values(object_field(object_field(import.model, "graph_module"), "graph"), import.written);
    walk_model(&import);
    import.program = program;
    if (!tn_error() && tn_list_size(bundle->missing) == 0)
        walk_model(&import);
    json_decref(import.written);
    json_decref(import.model);
    return !tn_error();
}
