/* This folder has the formulas that only the pointwise kernels use, and builds on those of the one above. A back end
   includes integers.inc, complexes.inc, or for float and double this file. That also needs, for SCALAR, math_copysign,
   math_expm1, math_floor, math_fmod, math_logb, math_nextafter, math_rint, and LIBRARY(function) for C's others. */
#include "math/pointwise/ordered.inc"

#include "math/pointwise/elementary.inc"
#include "math/pointwise/representation.inc"
#include "math/pointwise/special.inc"

#include "math/pointwise/activation.inc"
