/* Reading a sharded model through its index: {"weight_map": {"bias": "model-00001-of-00002.safetensors"}}.
   The index says which tensors there are, and in what order. Each shard is read once. */
#include "io/fault.h"
#include "io/json.h"
#include "io/load.h"
#include "io/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tensor/list.h>

struct shards {
    struct load all; /* the tensors of every shard read so far */
    const char *index_path;
    json_t *places; /* for each such shard, the places of its tensors in `all`, by name */
};

/* This looks only at the name, since the files of a Hugging Face cache are links that lead out of their folder. */
static bool stays_in_folder(const char *name) {
    if (*name == '/' || *name == '\0')
        return false;
    for (const char *part = name; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return true;
}

static json_t *read_shard(struct shards *shards, const char *path, const char *identity) {
    int64_t first = tn_list_size(shards->all.tensors);
    if (!load_any_file(&shards->all, path) || !put_json(shards->places, identity, json_object()))
        return NULL;
    json_t *places = json_object_get(shards->places, identity);
    for (int64_t i = first; i < tn_list_size(shards->all.tensors); i++) {
        const char *name = tn_list_name(shards->all.tensors, i);
        if (name && !put_json(places, name, json_integer(i)))
            return NULL;
    }
    return places;
}

/* Shards are known by their inodes, so that no spelling of a name makes us read one again. */
static json_t *places_in_shard(struct shards *shards, const char *shard) {
    if (!stays_in_folder(shard)) {
        fault("a shard must lie in the index's folder");
        return NULL;
    }
    char *path = path_beside(shards->index_path, shard);
    struct stat status;
    json_t *places = NULL;
    if (path && (stat(path, &status) == 0 || fault_from_system("open the shard"))) {
        char identity[48];
        snprintf(identity, sizeof identity, "%jx %jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
        places = json_object_get(shards->places, identity);
        if (!places)
            places = read_shard(shards, path, identity);
    }
    free(path);
    return places;
}

static bool add_from_shard(const struct load *load, struct shards *shards, const char *name, const char *shard) {
    if (!shard)
        return fault("the shard of \"%.160s\" is not a string", name);
    json_t *place = json_object_get(places_in_shard(shards, shard), name);
    if (!place) {
        fault("the index puts \"%.160s\" in this shard, which does not have it", name);
        return fault_within(shard);
    }
    tn_tensor *tensor = tn_list_get(shards->all.tensors, json_integer_value(place));
    if (tensor)
        load_add(load, name, tensor);
    tn_free(tensor);
    return !tn_error();
}

bool read_shard_index(const struct load *load, const struct input *input, const char *path) {
    if (load->is_shard)
        return fault("a shard cannot be another index");
    struct reader reader = reader_of_input(input, 0);
    json_t *index = read_json_object(&reader, (uint64_t)input->size, "the index");
    json_t *map = json_object_get(index, "weight_map");
    if (!json_is_object(map))
        fault("it has no \"weight_map\" object, so it is not the index of a sharded model");

    struct shards shards = {.all = *load, .index_path = path, .places = json_object()};
    shards.all.tensors = tn_list_new();
    shards.all.is_shard = true;
    for (void *at = json_object_iter(map); at && !tn_error(); at = json_object_iter_next(map, at))
        add_from_shard(load, &shards, json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    json_decref(shards.places);
    json_decref(index);
    return !tn_error();
}
