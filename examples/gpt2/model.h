/* GPT-2 as a tree of modules, with the names of transformers' GPT2LMHeadModel. */
#ifndef GPT2_MODEL_H
#define GPT2_MODEL_H

#include "config.h"

/* The weights have shapes and no values, until one of the next two functions gives them some. */
tn_module *model_new(const struct config *config);
void model_initialise(tn_module *model, const struct config *config, tn_device device);
void model_load(tn_module *model, const char *folder, tn_device device, tn_dtype dtype);
void model_save(tn_module *model, const char *folder);
/* Makes every matrix int8, for inference. */
void model_quantize(tn_module *model);

#define CHECKPOINT "checkpoint.safetensors"

/* Makes the folder that a run saves to, unless it holds another run or model. Returns whether it has a checkpoint,
   which is an error without `resume`. */
bool claim_output(const char *output, bool resume);

/* From tokens, [batch, length], tn_forward(model, tokens) gives logits, [batch, length, vocab_size].

   This gives the logits of only the token to come, [batch, vocab_size], and keeps keys and values in `cache`, which is
   [n_layer, 2, batch, n_head, positions, n_embd / n_head]. `tokens` take the last of those positions, and are either
   all of them or one. Earlier calls have filled the others. */
tn_tensor *model_predict(tn_module *model, tn_tensor *tokens, tn_tensor *cache);

#endif
