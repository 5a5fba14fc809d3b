/* Reads the IDX files that MNIST and its relatives come in. */
#ifndef EXAMPLES_IDX_H
#define EXAMPLES_IDX_H

#include <tensor.h>

/* The bytes of `folder`/`name`, or failing that of `name`.gz, as a uint8 tensor on the CPU. The file must hold one or
   more items of `item_shape`. Otherwise it gives NULL, with an error that names the file. */
tn_tensor *idx_read(const char *folder, const char *name, tn_dims item_shape);

#endif
