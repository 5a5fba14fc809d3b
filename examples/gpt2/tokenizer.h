/* GPT-2's byte-level BPE: from UTF-8 text to tokens, and back. */
#ifndef GPT2_TOKENIZER_H
#define GPT2_TOKENIZER_H

#include "vocabulary.h"

struct tokenizer;

/* `folder` is as for vocabulary_read. */
struct tokenizer *tokenizer_open(const char *folder);
void tokenizer_close(struct tokenizer *tokenizer);
const struct vocabulary *tokenizer_vocabulary(const struct tokenizer *tokenizer);

/* These give an int32 vector on the CPU. */
tn_tensor *tokenizer_encode_prompt(struct tokenizer *tokenizer, const char *prompt);
tn_tensor *tokenizer_encode_file(struct tokenizer *tokenizer, const char *path);

/* Passes on each byte of a token, which may begin or end inside a character. An unknown token has none. */
void tokenizer_decode(const struct tokenizer *tokenizer, int64_t token, void (*take)(uint8_t byte, void *data),
                      void *data);

#endif
