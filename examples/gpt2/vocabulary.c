/* Reads both of the forms in which transformers saves a tokenizer, and writes the older, which every version reads. */
#include "vocabulary.h"

#include <stdlib.h>
#include <string.h>

#define END_OF_TEXT "<|endoftext|>"
#define MERGES_HEADING "#version: 0.2\n"

enum { MOST_TOKENS = 1 << 24 };

/* A printable Latin-1 byte is its own symbol. The others, 0 to 0x20, 0x7F to 0xA0 and 0xAD, count on from 256. */
struct symbol symbol_of_byte(int byte) {
    int point = byte;
    if (byte <= 0x20)
        point = 0x100 + byte;
    else if (byte >= 0x7F && byte <= 0xA0)
        point = 0x121 + byte - 0x7F;
    else if (byte == 0xAD)
        point = SYMBOLS - 1;
    if (point < 0x80)
        return (struct symbol){point, {(char)point}};
    return (struct symbol){point, {(char)(0xC0 | point >> 6), (char)(0x80 | point % 64)}};
}

static void define_bytes(struct vocabulary *vocabulary) {
    vocabulary->tokens = allocated(json_object());
    for (int byte = 0; byte < BYTES; byte++)
        set_json(vocabulary->tokens, symbol_of_byte(byte).text, json_integer(byte));
    set_json(vocabulary->tokens, END_OF_TEXT, json_integer(BYTES));
    vocabulary->merges = allocated(strdup(MERGES_HEADING));
    vocabulary->size = BYTES + 1;
}

/* Returns `tokens`. */
static json_t *checked(struct vocabulary *vocabulary, json_t *tokens, const char *path) {
    const char *spelling;
    json_t *value;
    json_object_foreach(tokens, spelling, value) {
        json_int_t token = json_is_integer(value) ? json_integer_value(value) : -1;
        if (token < 0 || token >= MOST_TOKENS || !*spelling)
            tn_error_set(TN_ERROR_IO, "%s: \"%s\" must be some text with a number from 0 to %d", path, spelling,
                         MOST_TOKENS - 1);
        else if (token >= vocabulary->size)
            vocabulary->size = token + 1;
    }
    return tokens;
}

static void read_separate_files(struct vocabulary *vocabulary, const char *folder) {
    struct path path = path_in(folder, "vocab.json");
    vocabulary->tokens = checked(vocabulary, read_json(path.text), path.text);
    path = path_in(folder, "added_tokens.json");
    if (exists(folder, "added_tokens.json"))
        vocabulary->special = checked(vocabulary, read_json(path.text), path.text);
    size_t length;
    vocabulary->source = path_in(folder, "merges.txt");
    vocabulary->merges = read_text(vocabulary->source.text, &length);
    if (vocabulary->merges && strlen(vocabulary->merges) < length)
        tn_error_set(TN_ERROR_IO, "%s is not UTF-8 text", vocabulary->source.text);
}

/* ---- tokenizer.json ---- */

static json_t *added_tokens(json_t *list, const char *path) {
    json_t *tokens = allocated(json_object());
    for (size_t i = 0; i < json_array_size(list) && !tn_error(); i++) {
        const char *text;
        json_t *number;
        int left = 0, right = 0, word = 0;
        if (json_unpack(json_array_get(list, i), "{s:s, s:o, s?b, s?b, s?b}", "content", &text, "id", &number, "lstrip",
                        &left, "rstrip", &right, "single_word", &word) != 0)
            tn_error_set(TN_ERROR_IO, "%s: each of added_tokens needs a content and an id", path);
        else if (left || right || word)
            tn_error_set(TN_ERROR_UNSUPPORTED, "%s: \"%s\" has lstrip, rstrip or single_word set", path, text);
        else
            set_json(tokens, text, json_incref(number));
    }
    return tokens;
}

/* A merge is "a b" in older files, and ["a", "b"] in newer ones. Anything else gives a line that is refused later. */
static char *merge_lines(json_t *list) {
    char *lines = NULL;
    size_t length;
    FILE *stream = allocated(open_memstream(&lines, &length));
    if (!stream)
        return NULL;
    bool written = fputs(MERGES_HEADING, stream) != EOF;
    for (size_t i = 0; i < json_array_size(list) && written; i++) {
        json_t *merge = json_array_get(list, i);
        const char *left, *right;
        if (json_unpack(merge, "[ss!]", &left, &right) == 0)
            written = fprintf(stream, "%s %s\n", left, right) > 0;
        else
            written = fprintf(stream, "%s\n", json_is_string(merge) ? json_string_value(merge) : "?") > 0;
    }
    if (fclose(stream) != 0 || !written)
        allocated(NULL);
    return lines;
}

static void read_single_file(struct vocabulary *vocabulary, const char *folder) {
    vocabulary->source = path_in(folder, "tokenizer.json");
    const char *path = vocabulary->source.text, *splitter = "";
    json_t *root = read_json(path), *tokens = NULL, *merges = NULL, *normalizer = NULL;
    int prefix_space = 0, pattern = 1;
    json_unpack(root, "{s:{s:o, s:o}, s?o, s:{s:s, s?b, s?b}}", "model", "vocab", &tokens, "merges", &merges,
                "normalizer", &normalizer, "pre_tokenizer", "type", &splitter, "add_prefix_space", &prefix_space,
                "use_regex", &pattern);
    if (!json_is_object(tokens) || !json_is_array(merges))
        tn_error_set(TN_ERROR_IO, "%s: the model must have a vocab and merges", path);
    if (strcmp(splitter, "ByteLevel") != 0 || prefix_space || !pattern || json_is_object(normalizer))
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "%s: only GPT-2's pre_tokenizer is supported, with no add_prefix_space and no normalizer", path);
    vocabulary->tokens = checked(vocabulary, json_incref(tokens), path);
    vocabulary->special = checked(vocabulary, added_tokens(json_object_get(root, "added_tokens"), path), path);
    vocabulary->merges = merge_lines(merges);
    json_decref(root);
}

/* ---- Either form ---- */

struct vocabulary vocabulary_read(const char *folder) {
    struct vocabulary vocabulary = {0};
    if (!folder)
        define_bytes(&vocabulary);
    else if (!exists(folder, "vocab.json") && exists(folder, "tokenizer.json"))
        read_single_file(&vocabulary, folder);
    else
        read_separate_files(&vocabulary, folder);
    if (!vocabulary.special)
        vocabulary.special = allocated(json_object());
    json_t *end = json_object_get(vocabulary.tokens, END_OF_TEXT);
    if (end)
        set_json(vocabulary.special, END_OF_TEXT, json_incref(end));
    return vocabulary;
}

void vocabulary_save(const struct vocabulary *vocabulary, const char *folder) {
    write_json(path_in(folder, "vocab.json").text, vocabulary->tokens);
    write_text(path_in(folder, "merges.txt").text, vocabulary->merges);
    write_json(path_in(folder, "added_tokens.json").text, vocabulary->special);
}

void vocabulary_free(struct vocabulary *vocabulary) {
    json_decref(vocabulary->tokens);
    json_decref(vocabulary->special);
    free(vocabulary->merges);
}
