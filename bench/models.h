/* The networks that the workloads run. twins.py holds the same ones in PyTorch. */
#ifndef BENCH_MODELS_H
#define BENCH_MODELS_H

#include <tensor.h>

/* Linear layers from each width to the next, with ReLU between them. */
tn_module *perceptron(tn_dims widths);
/* Two convolutions and two linear layers, from [N, 1, 28, 28] to 10 classes. */
tn_module *small_cnn(void);
/* Two LSTM layers of 256 units, from [N, steps, 128] to 10 classes. */
tn_module *lstm_classifier(void);
/* The usual network has a `width` of 64. */
tn_module *resnet18(int64_t width, int64_t classes);

struct gpt_shape {
    int64_t vocabulary, context, width, heads, layers;
};

extern const struct gpt_shape gpt2_shape;

/* Maps tokens of [N, T] to logits of [N * T, vocabulary]. */
tn_module *gpt(struct gpt_shape shape);
/* The logits after one more token, of [N, 1]. `caches` is [layers, 2, N, heads, capacity, head width], and gets the
   token's keys and values at `position`. */
tn_tensor *gpt_decode(tn_module *model, tn_tensor *token, tn_tensor *caches, int64_t position);

#endif
