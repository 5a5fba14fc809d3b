/* What the transformers share with multi-head attention. */
#ifndef LAYERS_ATTENTION_H
#define LAYERS_ATTENTION_H

#include <tensor/transformer.h>

/* The caller's masks, which may be NULL, over the defaults. */
tn_nn_mask_options read_masks(const tn_nn_mask_options *given, const char *caller);

#endif
