/* Text is cut at special tokens, and then into words by a pattern. Each byte of a word is a token, and the merges join
   them. */
#include "tokenizer.h"

#include "merges.h"
#include "word_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

enum { MISSING = -1 };

struct tokenizer {
    struct vocabulary vocabulary;
    struct merges *merges;

    const char **spellings; /* of each token; the vocabulary's own keys */
    int32_t token_of_byte[BYTES];
    int16_t byte_of_symbol[SYMBOLS];
    size_t longest_special[BYTES]; /* of those that start with each byte */

    pcre2_code *words;
    pcre2_match_data *match;
};

/* ---- Building the tables ---- */

static int32_t token_of(const json_t *tokens, const char *spelling) {
    const json_t *token = json_object_get(tokens, spelling);
    return token ? (int32_t)json_integer_value(token) : MISSING;
}

static void index_bytes(struct tokenizer *tokenizer) {
    memset(tokenizer->byte_of_symbol, MISSING, sizeof tokenizer->byte_of_symbol);
    for (int byte = 0; byte < BYTES; byte++) {
        struct symbol symbol = symbol_of_byte(byte);
        tokenizer->byte_of_symbol[symbol.code_point] = (int16_t)byte;
        tokenizer->token_of_byte[byte] = token_of(tokenizer->vocabulary.tokens, symbol.text);
    }
}

static void index_tokens(struct tokenizer *tokenizer) {
    tokenizer->spellings = allocated(calloc((size_t)tokenizer->vocabulary.size + 1, sizeof(char *)));
    if (!tokenizer->spellings)
        return;
    const char *spelling;
    json_t *token;
    json_object_foreach(tokenizer->vocabulary.tokens, spelling, token) {
        tokenizer->spellings[json_integer_value(token)] = spelling;
    }
    json_object_foreach(tokenizer->vocabulary.special, spelling, token) {
        tokenizer->spellings[json_integer_value(token)] = spelling;
        size_t length = strlen(spelling), *longest = &tokenizer->longest_special[(uint8_t)*spelling];
        if (length > LONGEST_SPECIAL)
            tn_error_set(TN_ERROR_UNSUPPORTED, "an added token has more than %d bytes: %s", LONGEST_SPECIAL, spelling);
        *longest = length > *longest ? length : *longest;
    }
}

/* A line is two spellings with a space between them. Returns whether it was. */
static bool add_merge(struct merges *merges, const json_t *tokens, char *line) {
    char *space = strchr(line, ' ');
    if (!space)
        return false;
    *space = '\0';
    int32_t left = token_of(tokens, line), right = token_of(tokens, space + 1);
    memmove(space, space + 1, strlen(space + 1) + 1);
    int32_t merged = token_of(tokens, line);
    if (left == MISSING || right == MISSING || merged == MISSING)
        return false;
    merges_add(merges, left, right, merged);
    return true;
}

static struct merges *parse_merges(const struct vocabulary *vocabulary) {
    size_t lines = 1;
    for (const char *at = vocabulary->merges; *at; at++)
        lines += *at == '\n';
    struct merges *merges = merges_new(lines);
    char *copy = allocated(strdup(vocabulary->merges)), *rest = copy;
    while (rest && !tn_error()) {
        char *line = strsep(&rest, "\n");
        int length = (int)strnlen(line, 100);
        if (*line && strncmp(line, "#version", 8) != 0 && !add_merge(merges, vocabulary->tokens, line))
            tn_error_set(TN_ERROR_IO, "%s: the merge \"%.*s\" is not two known tokens that join into a third",
                         vocabulary->source.text, length, vocabulary->merges + (line - copy));
    }
    free(copy);
    return merges;
}

static void compile_pattern(struct tokenizer *tokenizer) {
    int problem;
    PCRE2_SIZE where;
    tokenizer->words = pcre2_compile((PCRE2_SPTR)word_pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_ANCHORED,
                                     &problem, &where, NULL);
    if (!tokenizer->words)
        tn_error_set(TN_ERROR_UNSUPPORTED, "PCRE2 refuses the pattern for words, with error %d", problem);
    pcre2_jit_compile(tokenizer->words, PCRE2_JIT_COMPLETE); /* where it fails, the pattern is interpreted */
    tokenizer->match = allocated(pcre2_match_data_create(1, NULL));
}

struct tokenizer *tokenizer_open(const char *folder) {
    struct tokenizer *tokenizer = allocated(calloc(1, sizeof *tokenizer));
    if (!tokenizer)
        return NULL;
    tokenizer->vocabulary = vocabulary_read(folder);
    if (!tn_error()) {
        index_bytes(tokenizer);
        index_tokens(tokenizer);
        tokenizer->merges = parse_merges(&tokenizer->vocabulary);
        compile_pattern(tokenizer);
    }
    if (!tn_error())
        return tokenizer;
    tokenizer_close(tokenizer);
    return NULL;
}

void tokenizer_close(struct tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    vocabulary_free(&tokenizer->vocabulary);
    merges_free(tokenizer->merges);
    free(tokenizer->spellings);
    pcre2_code_free(tokenizer->words);
    pcre2_match_data_free(tokenizer->match);
    free(tokenizer);
}

const struct vocabulary *tokenizer_vocabulary(const struct tokenizer *tokenizer) {
    return &tokenizer->vocabulary;
}

/* ---- Encoding ---- */

struct encoding {
    const char *text, *source;
    int32_t *tokens; /* with room for one for each byte */
    int64_t count;
};

static void fail_at(const struct encoding *encoding, size_t offset, const char *problem) {
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += encoding->text[i] == '\n';
    tn_error_set(TN_ERROR_USER, "%s, line %zu: byte 0x%02X %s", encoding->source, line, (uint8_t)encoding->text[offset],
                 problem);
}

/* Encodes the text from `at` to `end`, which holds no special token. */
static void encode_words(struct tokenizer *tokenizer, struct encoding *encoding, size_t at, size_t end) {
    /* PCRE2 checks all the remaining text on each call, unless it is told not to. */
    for (uint32_t options = 0; at < end && !tn_error(); options = PCRE2_NO_UTF_CHECK) {
        PCRE2_SPTR word = (PCRE2_SPTR)encoding->text + at;
        int status = pcre2_match(tokenizer->words, word, end - at, 0, options, tokenizer->match, NULL);
        if (status <= PCRE2_ERROR_UTF8_ERR1 && status >= PCRE2_ERROR_UTF8_ERR21) {
            fail_at(encoding, at + pcre2_get_startchar(tokenizer->match),
                    "is not valid UTF-8; convert the text to that");
            return;
        }
        size_t length = pcre2_get_ovector_pointer(tokenizer->match)[1];
        if (status < 0 || length > INT32_MAX) {
            fail_at(encoding, at, "starts a word that is too long");
            return;
        }
        int32_t *tokens = encoding->tokens + encoding->count;
        for (size_t i = 0; i < length; i++) {
            tokens[i] = tokenizer->token_of_byte[word[i]];
            if (tokens[i] == MISSING) {
                fail_at(encoding, at + i, "has no token in the vocabulary");
                return;
            }
        }
        encoding->count += merges_apply(tokenizer->merges, tokens, (int32_t)length);
        at += length;
    }
}

/* The length of the longest special token that `text` starts with, or 0. */
static size_t match_special(const struct tokenizer *tokenizer, const char *text, int32_t *token) {
    char start[LONGEST_SPECIAL + 1];
    size_t length = strnlen(text, tokenizer->longest_special[(uint8_t)*text]);
    memcpy(start, text, length);
    for (; length > 0; length--) {
        start[length] = '\0';
        *token = token_of(tokenizer->vocabulary.special, start);
        if (*token != MISSING)
            break;
    }
    return length;
}

/* `text` has a terminator, and may have other zeros before that. */
static tn_tensor *encode(struct tokenizer *tokenizer, const char *text, size_t length, const char *source) {
    struct encoding encoding = {text, source, tn_error() ? NULL : allocated(calloc(length + 1, sizeof(int32_t))), 0};
    if (!encoding.tokens)
        return NULL;
    size_t done = 0;
    for (size_t at = 0; at < length; at++) {
        int32_t token = MISSING;
        size_t size = at >= done ? match_special(tokenizer, text + at, &token) : 0;
        if (size == 0)
            continue;
        encode_words(tokenizer, &encoding, done, at);
        encoding.tokens[encoding.count++] = token;
        done = at + size;
    }
    encode_words(tokenizer, &encoding, done, length);
    return tn_from_buffer(encoding.tokens, TN_DIMS(encoding.count), TN_INT32, tn_cpu(), encoding.tokens, free);
}

tn_tensor *tokenizer_encode_prompt(struct tokenizer *tokenizer, const char *prompt) {
    return encode(tokenizer, prompt, strlen(prompt), "the prompt");
}

tn_tensor *tokenizer_encode_file(struct tokenizer *tokenizer, const char *path) {
    size_t length;
    char *text = read_text(path, &length);
    tn_tensor *tokens = text ? encode(tokenizer, text, length, path) : NULL;
    free(text);
    return tokens;
}

/* ---- Decoding ---- */

void tokenizer_decode(const struct tokenizer *tokenizer, int64_t token, void (*take)(uint8_t byte, void *data),
                      void *data) {
    const char *spelling = token >= 0 && token < tokenizer->vocabulary.size ? tokenizer->spellings[token] : NULL;
    if (!spelling)
        return;
    bool special = json_object_get(tokenizer->vocabulary.special, spelling);
    for (const uint8_t *at = (const uint8_t *)spelling; *at; at++) {
        /* Jansson has checked the UTF-8. Symbols past ASCII take two bytes; anything else stands for itself. */
        int symbol = !special && *at >> 5 == 6 ? at[0] % 32 << 6 | at[1] % 64 : SYMBOLS;
        if (symbol < SYMBOLS && tokenizer->byte_of_symbol[symbol] != MISSING) {
            take((uint8_t)tokenizer->byte_of_symbol[symbol], data);
            at++;
        } else {
            take(*at, data);
        }
    }
}
