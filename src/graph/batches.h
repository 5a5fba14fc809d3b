/* Capturing a module so that it takes any batch size. */
#ifndef GRAPH_BATCHES_H
#define GRAPH_BATCHES_H

#include <tensor.h>

/* As tn_program_capture_batched, but a module that depends on its batch size keeps that size, with no error. */
tn_program *capture_for_any_batch(tn_module *module, tn_list *inputs, const char *caller);

#endif
