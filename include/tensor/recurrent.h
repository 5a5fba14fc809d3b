/* Recurrent layers. */
#ifndef TENSOR_RECURRENT_H
#define TENSOR_RECURRENT_H

#include <tensor/base.h>

#endif
