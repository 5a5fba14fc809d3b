/* Every formula that special_list.h names. */
#ifndef KERNELS_MATH_SPECIAL_H
#define KERNELS_MATH_SPECIAL_H

#include "math/special/bessel.h"
#include "math/special/gamma.h"
#include "math/special/incomplete_gamma.h"
#include "math/special/polynomials.h"
#include "math/special/probability.h"

#endif
