/* Changing one member of a listing. Changed bytes are seldom JSON any more, so a document changes by its values. */
#include "fuzz/libfuzzer.h"
#include "fuzz/listing.h"
#include "io/documents.h"

enum { LONGEST_STRING = 1000, MOST_GROWTH = 256 };

/* ---- Documents ---- */

/* libFuzzer knows the dictionary, and the strings that the library has compared. */
static void mutate_string(json_t *document, unsigned *seed) {
    json_t *like = json_string("");
    struct place place = any_place(document, like, NULL, seed);
    json_decref(like);
    if (!place.value)
        return;
    bool changes_key = json_is_object(place.container) && rand_r(seed) % 4 == 0;
    char text[LONGEST_STRING];
    snprintf(text, sizeof text, "%s", changes_key ? place.key : json_string_value(place.value));
    text[LLVMFuzzerMutate((uint8_t *)text, strlen(text), sizeof text - 1)] = '\0';
    /* Jansson refuses what is not UTF-8. */
    if (changes_key)
        json_object_set(place.container, text, place.value);
    else
        json_string_set(place.value, text);
}

/* A package has an op's name under "op", and a .pt2 file under "target". */
static void swap_op(json_t *document, unsigned *seed) {
    const char *name = tn_op_name(tn_op_at(rand_r(seed) % tn_op_count()));
    struct place op = any_place(document, NULL, "op", seed), target = any_place(document, NULL, "target", seed);
    if (op.value)
        replace_value(op, json_string(name));
    else if (target.value)
        replace_value(target, json_sprintf("torch.ops.aten.%s", name));
    else
        damage_json(document, seed);
}

static struct blob mutated_document(json_t *document, unsigned *seed) {
    int choice = rand_r(seed) % 8;
    if (choice == 0)
        mutate_string(document, seed);
    else if (choice == 1)
        swap_op(document, seed);
    else
        damage_json(document, seed);
    char *text = json_dumps(document, JSON_COMPACT);
    return (struct blob){text, strlen(text)};
}

/* ---- Members ---- */

/* Elements must keep their size to be read at all, so half the time they do. */
static struct blob mutated_bytes(const struct zip_member *member, unsigned *seed) {
    bool keeps_size = member->size > 0 && rand_r(seed) % 2;
    size_t room = member->size + (keeps_size ? 0 : MOST_GROWTH);
    char *bytes = malloc(room);
    EXPECT(bytes);
    size_t size = LLVMFuzzerMutate(memcpy(bytes, member->data, member->size), member->size, room);
    return (struct blob){bytes, keeps_size ? member->size : size};
}

static struct blob mutated_member(const struct zip_member *member, unsigned *seed) {
    json_t *document = rand_r(seed) % 16 ? json_loadb(member->data, member->size, 0, NULL) : NULL;
    struct blob blob = document ? mutated_document(document, seed) : mutated_bytes(member, seed);
    json_decref(document);
    return blob;
}

size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t size, size_t room, unsigned seed) {
    struct listing listing;
    listing_read(&listing, (char *)input, size);
    if (listing.count == 0 || rand_r(&seed) % 16 == 0)
        return LLVMFuzzerMutate(input, size, room);
    /* A member's chance goes by its size. */
    const void *byte = input + (size_t)rand_r(&seed) % size;
    const struct zip_member *member = listing.at;
    while (member[1].name && member[1].data <= byte)
        member++;
    struct blob blob = mutated_member(member, &seed);
    size_t start = (size_t)((const uint8_t *)member->data - input), rest = size - start - member->size;
    if (start + blob.size + rest <= room) {
        memmove(input + start + blob.size, input + start + member->size, rest);
        memcpy(input + start, blob.data, blob.size);
        size = start + blob.size + rest;
    }
    free(blob.data);
    return size;
}
