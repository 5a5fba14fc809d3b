/* Normalisation. */
#ifndef TENSOR_NORM_H
#define TENSOR_NORM_H

#include <tensor/base.h>

#endif
