/* What the rest of quantization needs of observers. */
#ifndef QUANT_OBSERVER_H
#define QUANT_OBSERVER_H

#include <tensor.h>

/* Overlays `given`, which may be NULL, on `options`, checks the result, and fills in the ends of its range. */
bool read_observer_options(tn_observer_options *options, const tn_observer_options *given, const char *caller);
/* tn_observer_qparams, whose errors say "`caller`: the observer`of` has seen...". */
bool observer_qparams(tn_module *observer, tn_tensor **scale, tn_tensor **zero_point, const char *caller,
                      const char *of);

#endif
