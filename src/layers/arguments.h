/* Running a layer: taking its arguments out of a list, and putting those of a typed call into one. */
#ifndef LAYERS_ARGUMENTS_H
#define LAYERS_ARGUMENTS_H

#include <tensor/core.h>
#include <tensor/error.h>
#include <tensor/list.h>
#include <tensor/nn.h>
#include <tensor/scope.h>

/* ---- Inside a layer's function ---- */

static inline tn_tensor *weight_of(tn_module *layer) {
    return tn_module_get_parameter(layer, "weight");
}

static inline tn_tensor *bias_of(tn_module *layer) {
    return tn_module_get_parameter(layer, "bias");
}

/* Records an error, with the layer's type before the message. */
void layer_fail(tn_module *layer, tn_status code, const char *format, ...) TN_PRINTF(3, 4);
/* Whether `input` has `least` or `most` dimensions, which are equal or neighbours; otherwise it records an error. */
bool check_rank(tn_module *layer, tn_tensor *input, const char *name, int least, int most);

/* Fills `count` arguments, with NULL for those left out. It fails if there are more, or if one of the first `required`
   is missing. */
bool take_arguments(tn_module *layer, tn_list *inputs, int required, int count, tn_tensor **arguments);
bool flag_argument(tn_tensor *flag, bool otherwise);

/* ---- Typed calls. The caller opens `scope` before it makes `inputs`, and these end it. ---- */

/* Hands the module's `count` results to the scope outside. A pointer may be NULL; on failure the others get NULL. */
tn_status call_for_results(tn_scope scope, tn_module *module, tn_list *inputs, tn_tensor **const *results, int count);
tn_tensor *call_for_result(tn_scope scope, tn_module *module, tn_list *inputs);

#endif
