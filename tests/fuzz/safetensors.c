/* Safetensors files, their indexes, and checkpoints. An input is a file, or a listing of its header, its data and
   perhaps an index, in which the file is named "input". */
#include "fuzz/checkpoints.h"
#include "fuzz/files.h"

enum { HEADER, DATA, INDEX };

static void write_listed(const struct listing *listing) {
    const struct zip_member *header = &listing->at[HEADER], *data = &listing->at[DATA];
    FILE *file = fopen("input", "wb");
    EXPECT(file);
    fwrite(&(uint64_t){header->size}, sizeof(uint64_t), 1, file);
    fwrite(header->data, 1, header->size, file);
    fwrite(data->data, 1, data->size, file);
    EXPECT(fclose(file) == 0);
}

static void expect_to_come_back(tn_list *tensors, tn_metadata *strings) {
    tn_metadata *saved_strings;
    EXPECT_OK(tn_save_safetensors(tensors, "saved", strings));
    tn_list *saved = tn_load_safetensors("saved", &saved_strings), *in_order = tn_list_new();
    EXPECT(tn_list_size(saved) == tn_list_size(tensors) &&
           tn_metadata_size(saved_strings) == tn_metadata_size(strings));
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        tn_list_append_named(in_order, tn_list_name(tensors, i), tn_list_find(saved, tn_list_name(tensors, i)));
    expect_identical(in_order, tensors);
}

void try_input(const char *input, size_t size) {
    struct listing listing;
    listing_read(&listing, input, size);
    scratch_begin();
    if (listing.count > DATA)
        write_listed(&listing);
    else
        write_file("input", input, size);
    if (listing.count > INDEX) {
        write_file("model.safetensors.index.json", listing.at[INDEX].data, listing.at[INDEX].size);
        try_file(".");
        return;
    }
    tn_metadata *strings;
    tn_list *tensors = tn_load_safetensors("input", &strings);
    expect_outcome(tensors != NULL, "load_safetensors: input: ");
    if (tensors && tn_metadata_has(strings, "libtensor.training_state"))
        try_checkpoint("input", tensors);
    else if (try_file("input") && tensors)
        expect_to_come_back(tensors, strings);
}

/* `index` may be NULL. */
static void add_listed_seed(const char *path, const char *index) {
    struct blob file = blob_of_file(path);
    uint64_t header_size;
    memcpy(&header_size, file.data, sizeof header_size);
    const char *header = file.data + sizeof header_size, *data = header + header_size;
    ADD_LISTING_SEED({"header", header, header_size}, {"data", data, (size_t)(file.data + file.size - data)},
                     {index ? "index" : NULL, index, index ? strlen(index) : 0});
    free(file.data);
}

void make_seeds(void) {
    scratch_begin();
    tn_metadata *strings = tn_metadata_new();
    tn_metadata_set(strings, "format", "pt");
    tn_save_safetensors(sample_tensors(TN_COMPLEX128), "seed", strings);
    add_listed_seed("seed", NULL);
    tn_save_safetensors(NAMED("a", MATRIX(2, 2, 1, 2), "b", VECTOR_OF(TN_BOOL, 1, 0)), "seed", strings);
    add_file_seed("seed");
    add_listed_seed("seed", NULL);
    add_listed_seed("seed", "{\"weight_map\": {\"b\": \"input\", \"a\": \"./input\"}}");
    for (int kind = 0; kind < CHECKPOINT_KINDS; kind++) {
        save_checkpoint("seed", kind);
        add_listed_seed("seed", NULL);
    }
}
