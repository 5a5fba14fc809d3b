/* Embeddings. */
#ifndef TENSOR_EMBEDDING_H
#define TENSOR_EMBEDDING_H

#include <tensor/base.h>

#endif
