/* Saving a training run to one file, and resuming it. */
#ifndef TENSOR_RESUME_H
#define TENSOR_RESUME_H

#include <tensor/base.h>

#endif
