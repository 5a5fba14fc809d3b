/* See documents.h. */
#include "io/documents.h"
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

char *requote(char *text) {
    for (char *at = text; at && *at; at++)
        *at = (char)(*at == '\'' ? '"' : *at == '`' ? '\'' : *at);
    return text;
}

char *repeated(const char *before, const char *each, int count, const char *after) {
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    fputs(before, stream);
    for (int i = 0; i < count; i++) {
        for (const char *at = each; *at; at++) {
            if (*at == '#' || *at == '@')
                fprintf(stream, "%d", i + (*at == '@'));
            else
                putc_unlocked(*at, stream);
        }
    }
    fputs(after, stream);
    EXPECT(fclose(stream) == 0);
    return text;
}

/* ---- Damage ---- */

struct search {
    const json_t *like;
    const char *key;
    unsigned seed;
    int matches;
    struct place chosen;
};

static void search_within(struct search *search, json_t *container, const char *container_key);

/* The nth match takes over from the earlier ones with a chance of 1 in n, which gives them all the same chance. */
static void consider(struct search *search, struct place place) {
    bool matches = (!search->like || json_typeof(place.value) == json_typeof(search->like)) &&
                   (!search->key || strcmp(place.key, search->key) == 0);
    if (matches && rand_r(&search->seed) % ++search->matches == 0)
        search->chosen = place;
    search_within(search, place.value, place.key);
}

static void search_within(struct search *search, json_t *container, const char *container_key) {
    const char *key;
    size_t index;
    json_t *value;
    json_object_foreach(container, key, value) {
        consider(search, (struct place){value, container, key, 0});
    }
    json_array_foreach(container, index, value) {
        consider(search, (struct place){value, container, container_key, index});
    }
}

struct place any_place(json_t *document, const json_t *like, const char *key, unsigned *seed) {
    struct search search = {.like = like, .key = key, .seed = (unsigned)rand_r(seed)};
    search_within(&search, document, "");
    return search.chosen;
}

void replace_value(struct place place, json_t *value) {
    if (json_is_object(place.container) && value)
        json_object_set_new(place.container, place.key, value);
    else if (json_is_object(place.container))
        json_object_del(place.container, place.key);
    else if (value)
        json_array_set_new(place.container, place.index, value);
    else
        json_array_remove(place.container, place.index);
}

static json_t *telling_integer(unsigned *seed) {
    static const json_int_t extremes[] = {
        -3, 17, 256, 65536, INT32_MAX, INT32_MIN, INT64_C(1) << 32, INT64_C(1) << 62, INT64_MAX, INT64_MIN};
    return json_integer(rand_r(seed) % 3 ? rand_r(seed) % 15 - 2 : extremes[rand_r(seed) % COUNT_OF(extremes)]);
}

/* Mostly one of the same type, and often from under the same key, since those get further. */
static json_t *replacement_for(json_t *document, struct place place, unsigned *seed) {
    int choice = rand_r(seed) % 8;
    if (choice > 1 && json_is_integer(place.value))
        return telling_integer(seed);
    if (choice > 0 && json_is_boolean(place.value))
        return json_boolean(json_is_false(place.value));
    return json_deep_copy(
        any_place(document, choice > 0 ? place.value : NULL, choice > 3 ? place.key : NULL, seed).value);
}

void damage_json(json_t *document, unsigned *seed) {
    struct place place = any_place(document, NULL, NULL, seed);
    int choice = rand_r(seed) % 8;
    if (!place.value)
        return;
    if (choice == 0)
        replace_value(place, NULL);
    else if (choice < 3 && json_is_array(place.container))
        json_array_insert_new(place.container, place.index, replacement_for(document, place, seed));
    else
        replace_value(place, replacement_for(document, place, seed));
}
