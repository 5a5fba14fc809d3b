/* The loops for small matrices of double. */
#define SCALAR double
#define WORD int64_t
#define SQRT sqrt
#define TABLE ISA(small_double_loops)

#include "cpu/loops/small_matrices.inc"
