/* Time, shapes and memory by op. */
#ifndef TENSOR_PROFILER_H
#define TENSOR_PROFILER_H

#include <tensor/base.h>

#endif
