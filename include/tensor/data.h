/* Datasets, samplers and loaders. */
#ifndef TENSOR_DATA_H
#define TENSOR_DATA_H

#include <tensor/base.h>

#endif
