/* The loops for small matrices of float. */
#define SCALAR float
#define WORD int32_t
#define SQRT sqrtf
#define TABLE ISA(small_float_loops)

#include "cpu/loops/small_matrices.inc"
