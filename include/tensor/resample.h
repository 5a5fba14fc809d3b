/* Resampling. */
#ifndef TENSOR_RESAMPLE_H
#define TENSOR_RESAMPLE_H

#include <tensor/base.h>

#endif
