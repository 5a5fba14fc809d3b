/* Making a layer: checking its settings, describing it, and giving it parameters.

       struct draft draft = draft_begin("Conv", 2);
       ...check the settings, and describe them...
       tn_module *layer = draft_layer(&draft, forward, &settings, sizeof settings);
       ...register its members...
       return draft_finish(&draft, layer);

   Errors stick, so no step between the first and the last needs a check of its own. */
#ifndef LAYERS_DRAFT_H
#define LAYERS_DRAFT_H

#include <tensor/error.h>
#include <tensor/nn.h>
#include <tensor/scope.h>

/* The most layers of a recurrent network or a transformer's stack. */
enum { MOST_LAYERS = 1024 };
/* The most features of a layer whose shapes hold a multiple of them. */
enum { MOST_FEATURES = INT32_MAX };

struct draft {
    tn_scope scope; /* owns all that is made on the way */
    char type[32];
    char description[512];
};

/* The type is `name`, followed by "1d", "2d" or "3d" unless `axes` is 0. */
struct draft draft_begin(const char *name, int axes);
/* The function gets the module's own copy of `settings`, which may be NULL. */
tn_module *draft_layer(const struct draft *draft, tn_forward_function forward, const void *settings, size_t size);
tn_module *draft_list_layer(const struct draft *draft, tn_list_forward_function forward, const void *settings,
                            size_t size);
/* Passes the layer to the caller's scope; or frees it, and gives NULL, if anything failed. */
tn_module *draft_finish(const struct draft *draft, tn_module *layer);

/* ---- Settings ---- */

/* Records TN_ERROR_ARGUMENT, with the layer's type before the message. */
void refuse(const struct draft *draft, const char *format, ...) TN_PRINTF(2, 3);
void require_at_least(const struct draft *draft, int64_t value, int64_t least, const char *name);
void require_within(const struct draft *draft, int64_t value, int64_t least, int64_t most, const char *name);
void require_probability(const struct draft *draft, double p, const char *name);
/* Whether `value` is one of the first `count` of the enum `type`. */
bool require_choice(const struct draft *draft, int value, int count, const char *type);
/* Checks that `values` has one for all axes or one for each, and gives one for each. They are ones after an error. */
tn_dims per_axis(const struct draft *draft, tn_dims values, int axes, int64_t least, const char *name);
/* Overlays the caller's options on ours, which hold the defaults. Ours keep their own size, so an op can take them. */
void read_options(const struct draft *draft, void *ours, size_t size, const void *given);

/* ---- Descriptions, in Python's notation ---- */

/* Adds an item, after a comma if there are others. */
void describe(struct draft *draft, const char *format, ...) TN_PRINTF(2, 3);
const char *bool_text(bool value);
tn_text real_text(double value);      /* "2.0", "1e-05"; NaN is "None" */
tn_text tuple_text(tn_dims values);   /* "(3,)", "(3, 4)"; TN_NONE is "None" */
tn_text sizes_text(tn_dims values);   /* the same, but "3" for one value */
tn_text reals_text(tn_floats values); /* "0.5", "(0.5, 2.0)" */

/* ---- Parameters ---- */

/* A float32 tensor on the CPU. */
tn_tensor *filled_with(tn_dims shape, double value);
/* The same, uniform within 1 / sqrt(fan_in), which is what PyTorch's Kaiming rule with a = sqrt(5) comes to. */
tn_tensor *uniform_for_fan(tn_dims shape, double fan_in);
/* Registers "weight" and "bias" of that kind; without `bias`, it only reserves the second name. */
void add_weight_and_bias(tn_module *layer, tn_dims weight_shape, bool bias, int64_t outputs, double fan_in);
/* Registers a "weight" of ones and a "bias" of zeros, or reserves their names. */
void add_scale_and_shift(tn_module *layer, tn_dims shape, bool affine, bool bias);

#endif
