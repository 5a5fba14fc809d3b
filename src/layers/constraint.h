/* What the ready-made parametrizations share. */
#ifndef LAYERS_CONSTRAINT_H
#define LAYERS_CONSTRAINT_H

#include "layers/draft.h"

#include <tensor.h>

/* The present value of the parameter or buffer that is to be parametrized, which is real or complex; or NULL, with an
   error. The draft's scope is left without gradients and autocast. */
tn_tensor *constraint_subject(const struct draft *draft, tn_module *module, const char *name);
/* Registers the parametrization, and ends the draft's scope. */
tn_status constraint_finish(const struct draft *draft, tn_module *module, const char *name, tn_module *map);

#endif
