/* Reading and writing files of tensors. */
#ifndef TENSOR_FILES_H
#define TENSOR_FILES_H

#include <tensor/base.h>

#endif
