/* The norms' loops that compute in float. */
#define SCALAR float
#define TABLE ISA(cpu_norm_floats)

#include "cpu/loops/norm.inc"
