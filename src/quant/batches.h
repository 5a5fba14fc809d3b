/* Capturing a module so that it takes any batch size. */
#ifndef QUANT_BATCHES_H
#define QUANT_BATCHES_H

#include <tensor.h>

/* As tn_module_prepare_static describes. */
tn_program *capture_for_any_batch(tn_module *module, tn_list *inputs, const char *caller);

#endif
