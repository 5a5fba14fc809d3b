/* Sharing tensors with other libraries through DLPack. */
#ifndef TENSOR_DLPACK_H
#define TENSOR_DLPACK_H

#include <tensor/base.h>

#endif
