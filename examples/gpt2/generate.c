/* Continues a prompt, one token at a time. */
#include "commands.h"

#include <math.h>
#include <unistd.h>

/* ---- Printing. A token may end inside a character, so bytes wait until theirs is whole. ---- */

struct character {
    uint8_t bytes[4];
    size_t length;
};

/* As in transformers, U+FFFD stands for what is not UTF-8. */
static void abandon(struct character *pending) {
    if (pending->length > 0)
        fputs("\uFFFD", stdout);
    pending->length = 0;
}

/* The second byte's range rules out overlong forms, surrogates, and anything past U+10FFFF. */
static bool continues(const struct character *pending, uint8_t byte) {
    uint8_t lead = pending->length == 1 ? pending->bytes[0] : 0;
    int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    return byte >= least && byte <= most;
}

static void print_byte(uint8_t byte, void *data) {
    struct character *pending = data;
    if (!continues(pending, byte))
        abandon(pending);
    pending->bytes[pending->length++] = byte;
    uint8_t lead = pending->bytes[0];
    if ((lead >= 0x80 && lead < 0xC2) || lead > 0xF4) {
        abandon(pending);
    } else if (pending->length == 1U + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)) {
        fwrite(pending->bytes, 1, pending->length, stdout);
        pending->length = 0;
    }
}

/* ---- Choosing ---- */

/* From logits, [vocab_size], to a token, [1]. The order is that of transformers: temperature, top-k, top-p. */
static tn_tensor *choose(tn_tensor *logits, const struct options *options) {
    if (!options->sample || options->temperature == 0)
        return tn_argmax(logits, 0, true);
    tn_tensor *candidates = NULL;
    int64_t count = tn_size(logits, 0);
    if (options->top_k > 0 && options->top_k < count)
        tn_topk(logits, options->top_k, 0, true, &logits, &candidates);
    else if (options->top_p < 1)
        tn_sort(logits, 0, true, &logits, &candidates);

    /* With the best at 0, no temperature is small enough to overflow. */
    logits = tn_to_dtype(logits, TN_FLOAT64);
    tn_tensor *weights = tn_softmax(tn_div(tn_sub(logits, tn_max(logits)), tn_float(options->temperature)), 0);
    if (options->top_p < 1) {
        tn_tensor *before = tn_sub(tn_cumsum(weights, 0), weights);
        tn_masked_fill_(weights, tn_gt(before, tn_float(options->top_p)), tn_float(0));
    }
    tn_tensor *drawn = tn_multinomial(weights, 1, true, NULL);
    return candidates ? tn_index_select(candidates, 0, drawn) : drawn;
}

/* ---- Generating ---- */

struct window {
    tn_tensor *tokens, *cache;
    int64_t room;   /* the positions of both */
    int64_t length; /* the tokens so far */
    int64_t cached; /* those of them that the model has seen */
};

static struct window window_new(tn_tensor *prompt, const struct options *options, const struct config *config) {
    prompt = tn_slice(prompt, 0, -config->n_positions, TN_NONE, 1);
    int64_t length = tn_size(prompt, 0), wanted = length + options->tokens;
    int64_t room = wanted < config->n_positions ? wanted : config->n_positions;
    tn_tensor *tokens = tn_empty(TN_DIMS(room), TN_INT64, options->device);
    tn_copy_(tn_narrow(tokens, 0, 0, length), prompt);
    tn_dims shape = TN_DIMS(config->n_layer, 2, 1, config->n_head, room, config->n_embd / config->n_head);
    return (struct window){tokens, tn_empty(shape, options->dtype, options->device), room, length, 0};
}

static tn_tensor *next_logits(tn_module *model, struct window *window) {
    tn_tensor *unseen = tn_unsqueeze(tn_slice(window->tokens, 0, window->cached, window->length, 1), 0);
    window->cached = window->length;
    return tn_select(model_predict(model, unseen, tn_narrow(window->cache, -2, 0, window->length)), 0, 0);
}

/* Keys and values depend on absolute positions, so a window that moves must be computed again. Dropping half at once
   spreads that cost over many tokens. */
static void append(struct window *window, tn_tensor *token) {
    if (window->length == window->room) {
        int64_t kept = window->room / 2;
        tn_copy_(tn_narrow(window->tokens, 0, 0, kept), tn_narrow(window->tokens, 0, window->room - kept, kept));
        window->length = kept;
        window->cached = 0;
    }
    tn_copy_(tn_narrow(window->tokens, 0, window->length++, 1), token);
}

static tn_tensor *encode_prompt(const char *prompt, const struct config *config, struct tokenizer *tokenizer) {
    if (*prompt) {
        tn_tensor *tokens = tokenizer_encode_prompt(tokenizer, prompt);
        config_check_tokens(config, tokens);
        return tokens;
    }
    if (config->bos_token_id < 0 || config->bos_token_id >= config->vocab_size)
        tn_error_set(TN_ERROR_USER, "an empty prompt needs a bos_token_id below vocab_size in config.json");
    return tn_full(TN_DIMS(1), tn_int(config->bos_token_id), TN_INT64, tn_cpu());
}

tn_module *model_for_inference(const struct options *options, const struct config *config) {
    tn_module *model = model_new(config);
    model_load(model, options->folder, options->device, options->dtype);
    if (options->int8)
        model_quantize(model);
    tn_module_eval(model);
    return model;
}

void generate(const struct options *options, const struct config *config, struct tokenizer *tokenizer) {
    tn_no_grad();
    struct window window = window_new(encode_prompt(options->prompt, config, tokenizer), options, config);
    tn_module *model = model_for_inference(options, config);
    if (tn_error())
        return;

    struct character pending = {0};
    fputs(options->prompt, stdout);
    for (int64_t i = 0; i < options->tokens && flush_output(); i++) {
        tn_scope step = tn_scope_begin();
        tn_tensor *logits = next_logits(model, &window), *token = choose(logits, options);
        if (!isfinite(tn_item(tn_max(logits))))
            tn_error_set(TN_ERROR_USER, "the model's logits are not finite in %s", tn_dtype_name(options->dtype));
        append(&window, token);
        tokenizer_decode(tokenizer, tn_item_int(token), print_byte, &pending);
        tn_scope_end(step);
    }
    abandon(&pending);
    if (isatty(STDOUT_FILENO))
        putchar('\n');
}
