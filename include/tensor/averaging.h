/* Running averages of a model's weights. */
#ifndef TENSOR_AVERAGING_H
#define TENSOR_AVERAGING_H

#include <tensor/base.h>

typedef struct tn_average tn_average;

#endif
