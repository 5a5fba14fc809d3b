/* Measures how well a model predicts a text. */
#include "commands.h"

#include <math.h>

/* Each window starts afresh, at the token that the one before predicted last. */
void evaluate(const struct options *options, const struct config *config, struct tokenizer *tokenizer) {
    tn_no_grad();
    int64_t context = choose_context(options, config);
    tn_tensor *tokens = tokenizer_encode_file(tokenizer, options->text);
    config_check_tokens(config, tokens);
    int64_t count = tn_numel(tokens) - 1;
    if (count < 1)
        tn_error_set(TN_ERROR_USER, "%s needs at least two tokens", options->text);
    tn_module *model = model_for_inference(options, config);
    double loss = 0;
    for (int64_t start = 0; start < count && !tn_error(); start += context) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *window = tn_slice(tokens, 0, start, start + context + 1, 1);
        window = tn_to(window, options->device, TN_INT64, false, TN_PRESERVE_FORMAT);
        tn_tensor *logits = tn_select(tn_forward(model, tn_unsqueeze(tn_slice(window, 0, 0, -1, 1), 0)), 0, 0);
        tn_tensor *targets = tn_slice(window, 0, 1, TN_NONE, 1);
        loss += tn_item(tn_cross_entropy(tn_to_dtype(logits, TN_FLOAT32), targets, TN_REDUCE_SUM));
        tn_scope_end(scope);
    }
    if (!tn_error())
        printf("perplexity %.4f over %lld tokens\n", exp(loss / (double)count), (long long)count);
}
