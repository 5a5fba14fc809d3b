/* What every part of libtensor_distributed uses. */
#ifndef DISTRIBUTED_SUPPORT_H
#define DISTRIBUTED_SUPPORT_H

/* These depend on nothing but the public API, and are compiled into both libraries. */
#include "core/heap.h"
#include "core/options.h"

#include <tensor.h>
#include <tensor/object.h>

/* Seconds on a clock that never goes back. */
double monotonic_seconds(void);

#endif
