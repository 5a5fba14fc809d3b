/* The sliding window of a convolution or a pooling, and the sizes that undo it. */
#ifndef LAYERS_WINDOW_H
#define LAYERS_WINDOW_H

#include "layers/draft.h"

/* Each list has a value for each axis. */
struct layer_window {
    tn_dims kernel, stride, padding, dilation;
};

/* Checks the settings, of which each has one value for all axes or one for each. */
struct layer_window window_from(const struct draft *draft, int axes, tn_dims kernel, tn_dims stride, tn_dims padding,
                                tn_dims dilation);

/* The least spatial sizes over which the window has as many positions as `input`, of [N, C, ...] or [C, ...], has
   elements along each axis. */
tn_dims window_source_sizes(tn_module *layer, const struct layer_window *window, tn_tensor *input);

/* An `output_size` as an item of a list; NULL for TN_NO_DIMS. */
tn_tensor *output_size_argument(tn_dims output_size);
/* The spatial sizes that such an item asks for. Each must exceed the one in `least` by less than the stride; or with
   `may_fall_short`, differ from it by less. */
tn_dims requested_sizes(tn_module *layer, const struct layer_window *window, tn_tensor *output_size, tn_dims least,
                        bool may_fall_short);

#endif
