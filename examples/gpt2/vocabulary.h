/* A tokenizer as its files hold it. They spell a token with one printable character, a symbol, for each of its bytes.
 */
#ifndef GPT2_VOCABULARY_H
#define GPT2_VOCABULARY_H

#include "folder.h"

struct vocabulary {
    json_t *tokens;     /* from a spelling to its number */
    json_t *special;    /* the same for the tokens that are found before words are, which are spelled as plain text */
    char *merges;       /* the lines of merges.txt */
    struct path source; /* of the merges, for errors */
    int64_t size;       /* one more than the largest number */
};

enum { BYTES = 256, SYMBOLS = 324, LONGEST_SPECIAL = 255 };

/* Reads vocab.json, merges.txt and any added_tokens.json, or else tokenizer.json. With a NULL folder, the tokens are
   the 256 bytes and then the end of text. Free the result even after an error. */
struct vocabulary vocabulary_read(const char *folder);
void vocabulary_save(const struct vocabulary *vocabulary, const char *folder);
void vocabulary_free(struct vocabulary *vocabulary);

struct symbol {
    int code_point; /* below SYMBOLS */
    char text[3];
};

struct symbol symbol_of_byte(int byte);

#endif
