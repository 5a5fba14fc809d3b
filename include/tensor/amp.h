/* Mixed precision: autocast, and the gradient scaler. */
#ifndef TENSOR_AMP_H
#define TENSOR_AMP_H

#include <tensor/base.h>

#endif
