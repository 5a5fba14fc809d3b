/* Statistics. */
#ifndef TENSOR_STATISTICS_H
#define TENSOR_STATISTICS_H

#include <tensor/base.h>

#endif
