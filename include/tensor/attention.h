/* Attention. */
#ifndef TENSOR_ATTENTION_H
#define TENSOR_ATTENTION_H

#include <tensor/base.h>

#endif
