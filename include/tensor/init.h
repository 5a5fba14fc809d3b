/* Initialising parameters. */
#ifndef TENSOR_INIT_H
#define TENSOR_INIT_H

#include <tensor/base.h>

#endif
