/* Comparisons. */
#ifndef TENSOR_COMPARE_H
#define TENSOR_COMPARE_H

#include <tensor/base.h>

#endif
