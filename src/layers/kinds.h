/* Telling the library's layers from a user's, which may have the same type name. */
#ifndef LAYERS_KINDS_H
#define LAYERS_KINDS_H

#include "nn/module.h"

bool is_linear_layer(const struct module *module);
/* An Embedding whose lookups leave the table as it is. */
bool is_plain_embedding(const struct module *module);

#endif
