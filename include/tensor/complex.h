/* Complex numbers. */
#ifndef TENSOR_COMPLEX_H
#define TENSOR_COMPLEX_H

#include <tensor/base.h>

#endif
