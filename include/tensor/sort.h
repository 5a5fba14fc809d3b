/* Sorting, searching and counting. */
#ifndef TENSOR_SORT_H
#define TENSOR_SORT_H

#include <tensor/base.h>

#endif
